//! A file of house rules. `docs/schemas/house-rules.json` describes the same keys.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::bail;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json_path::JsonPath;
use toml::Spanned;

use super::house_schema;
use super::source::Source;
use super::words::{Many, One, Word};
use crate::engine::{Selector, Severity};
use crate::protocol::methods::{self, METHODS};
use crate::protocol::{Revisions, Side};
use crate::rulebook::{Class, RULES, RuleInfo, house};
use crate::rules::{HouseRule, Part};
use crate::state::MessageKind;
use crate::syntax::pattern::Pattern;
use crate::syntax::text::{is_invisible, nearest, quote};

/// More house rules are refused.
const MAX_RULES: usize = 1000;
const LONGEST_NAME: usize = 64;
const ROOTS: &str = "paths start at `$.message`, `$.request`, `$.tool` or `$.headers`, as in `$.message.params.name`";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default, rename = "version")]
    _version: IgnoredAny,
    rule: Vec<RuleTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table under [[rule]]")]
struct RuleTable {
    name: Spanned<String>,
    message: One<String>,
    help: Option<One<String>>,
    link: Option<One<Link>>,
    severity: Option<One<Severity>>,
    on: Spanned<Many<MessageKind>>,
    side: Option<Spanned<One<Side>>>,
    #[serde(default)]
    method: Many<Method>,
    #[serde(default)]
    tool: Many<Pattern>,
    when: Option<One<Condition>>,
    path: One<Query>,
    schema: Spanned<serde_json::Value>,
}

/// Reads the files, and enters their rules in the rule book.
pub fn adopt(files: &[PathBuf]) -> anyhow::Result<Vec<(HouseRule, Severity)>> {
    let (mut rules, mut seen) = (Vec::<(HouseRule, Severity)>::new(), BTreeSet::new());
    for path in files.iter().filter(|path| seen.insert(path.canonicalize().unwrap_or_else(|_| path.to_path_buf()))) {
        let source = Source::read(path, "check the path of these house rules")?;
        for table in source.parse::<File>()?.rule {
            if rules.len() == MAX_RULES {
                bail!("there are more than {MAX_RULES} house rules; join some, since one schema can ask many things");
            }
            let is_taken = rules.iter().any(|(rule, _)| rule.info.name == table.name.get_ref());
            check_name(table.name.get_ref(), is_taken).map_err(|problem| source.error_in(&table.name, problem))?;
            let severity = table.severity.as_ref().map_or(Severity::Error, |One(severity)| *severity);
            rules.push((table.into_rule(RULES.len() + rules.len(), &source)?, severity));
        }
    }
    house::adopt(rules.iter().map(|(rule, _)| rule.info).collect());
    Ok(rules)
}

fn check_name(name: &str, is_taken: bool) -> Result<(), String> {
    let is_word = |word: &str| !word.is_empty() && word.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9'));
    if name.len() > LONGEST_NAME || !name.split('-').all(is_word) {
        return Err(format!("name a rule with up to {LONGEST_NAME} of a-z, 0-9 and hyphens, as in `tool-undescribed`"));
    }
    if is_taken || Selector::parse(name).is_ok() {
        return Err(format!("{} names another rule or an area; choose a new name", quote(name)));
    }
    Ok(())
}

impl RuleTable {
    fn into_rule(self, index: usize, source: &Source) -> anyhow::Result<HouseRule> {
        if self.on.get_ref().0.is_empty() {
            return Err(source.error_in(&self.on, "the rule would never apply; name a kind of message"));
        }
        let One(path) = &self.path;
        let schema = house_schema::checked(self.schema.get_ref(), path.text.starts_with("$.headers"))
            .map_err(|problem| source.error_in(&self.schema, problem))?;
        let info = Box::leak(Box::new(self.info(index, &schema, source)?));
        let (One(path), when) = (self.path, self.when.map(|One(Condition(query))| query));
        let queries = || when.iter().chain([&path]);
        let wording = queries().fold(schema.clone(), |wording, query| wording + &query.text).to_lowercase();
        let parts = queries().flat_map(|query| query.parts.iter().copied()).collect();
        let (kinds, methods, tools) =
            (self.on.into_inner().0, self.method.0.into_iter().map(|Method(pattern)| pattern).collect(), self.tool.0);
        Ok(HouseRule {
            info,
            kinds,
            methods,
            tools,
            when: when.map(|when| when.path),
            path: path.path,
            schema,
            parts,
            wording,
        })
    }

    /// Views hold rules for the life of the process, so the texts are leaked.
    fn info(&self, index: usize, schema: &str, source: &Source) -> anyhow::Result<RuleInfo> {
        let sides: &[Side] = match self.side.as_ref().map(|side| (side, side.get_ref().0)) {
            None => &[Side::Client, Side::Server],
            Some((_, Side::Client)) => &[Side::Client],
            Some((_, Side::Server)) => &[Side::Server],
            Some((side, Side::AuthServer)) => {
                return Err(source.error_in(side, "house rules judge MCP messages; use `client` or `server`"));
            }
        };
        Ok(RuleInfo {
            index,
            name: self.name.get_ref().clone().leak(),
            area: house::AREA,
            summary: self.message.0.clone().leak(),
            sides,
            must: Revisions::NONE,
            should: Revisions::NONE,
            advice: Revisions::ALL,
            source: self.link.as_ref().map(|One(Link(url))| &*url.clone().leak()),
            class: Class::Conformance,
            after: &[],
            code: None,
            clauses: &[],
            page: self.page(schema, source).leak(),
        })
    }

    fn page(&self, schema: &str, source: &Source) -> String {
        let (file, path) = (source.path.file_name().unwrap_or_default().display(), &self.path.0.text);
        let when = self.when.as_ref().map(|One(Condition(query))| format!(" where `{}` holds", query.text));
        let demand = format!("Whatever `{path}` selects{} has to satisfy `{schema}`.", when.unwrap_or_default());
        let explanation = format!("A house rule from `{file}`. {demand}").replace(is_invisible, " ");
        let help =
            self.help.as_ref().map_or("Follow the house rule, or add an exception to `mcplint.toml`.", |help| &help.0);
        format!("{explanation}\n\n## Fix\n\n{help}\n")
    }
}

/// A slip in one would leave the rule with nothing to judge, for ever.
struct Method(Pattern);

impl Word for Method {
    fn parse(text: &str) -> Result<Method, String> {
        let pattern = Pattern::parse(text)?;
        let is_as_meant = pattern.0.contains('*') || methods::Method::named(&pattern.0).is_some();
        match nearest(&pattern.0, METHODS.iter().map(|method| method.name)).filter(|_| !is_as_meant) {
            Some(meant) => Err(format!("did you mean `{meant}`? If the method is your own, put `*` after it")),
            None => Ok(Method(pattern)),
        }
    }
}

struct Link(String);

impl Word for Link {
    fn parse(text: &str) -> Result<Link, String> {
        let url = url::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.map(|url| Link(url.into())).ok_or_else(|| "give a URL that starts with https:// or http://".to_owned())
    }
}

/// A JSONPath, and the parts of the view that it names.
struct Query {
    text: String,
    path: JsonPath,
    parts: Vec<Part>,
}

impl Query {
    fn new(text: &str, path: JsonPath) -> Result<Query, String> {
        let roots = text.split('$').skip(1).filter(|rest| rest.starts_with(['.', '[']));
        let parts: Option<Vec<Part>> =
            roots.map(|rest| Part::named(rest[1..].split(|c: char| !c.is_alphanumeric()).next()?)).collect();
        let parts = parts.filter(|parts| !parts.is_empty()).ok_or(ROOTS)?;
        let mut header_paths =
            text.split("$.headers").skip(1).filter_map(|rest| rest.split([' ', ',', '=', '?']).next());
        if header_paths.any(|steps| steps.contains(char::is_uppercase)) {
            return Err(house_schema::LOWER_CASE.to_owned());
        }
        Ok(Query { text: text.trim().to_owned(), path, parts })
    }
}

impl Word for Query {
    fn parse(text: &str) -> Result<Query, String> {
        Query::new(text, Word::parse(text)?)
    }
}

/// What stands after the `?` of a JSONPath filter.
struct Condition(Query);

impl Word for Condition {
    fn parse(text: &str) -> Result<Condition, String> {
        let filter = JsonPath::parse(&format!("$[?{}]", text.trim()));
        let example = "this is not a JSONPath condition such as `$.tool.annotations.readOnlyHint == true`";
        Query::new(text, filter.map_err(|_| example)?).map(Condition)
    }
}
