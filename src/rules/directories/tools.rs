//! What the directories ask of every tool.

use crate::protocol::json_schema::subschemas;
use crate::rulebook::Rule;
use crate::rules::Findings;
use crate::rules::definitions::name_of;
use crate::state::Message;
use crate::syntax::json::Value;

const LONGEST_NAME: usize = 64;

pub fn judge(definition: Value, message: &Message, out: &mut Findings) {
    let tool = Tool { definition, message };
    tool.directory_title_missing(out);
    tool.directory_description_missing(out);
    tool.claude_hints_missing(out);
    tool.chatgpt_hints_missing(out);
    tool.claude_tool_name_too_long(out);
    tool.claude_tool_reads_and_writes(out);
}

struct Tool<'a> {
    definition: Value<'a>,
    message: &'a Message,
}

impl Tool<'_> {
    fn has_text(&self, path: &[&str]) -> bool {
        self.definition.path(path).and_then(Value::as_str).is_some_and(|text| !text.trim().is_empty())
    }

    fn hint(&self, name: &str) -> Option<bool> {
        self.definition.path(&["annotations", name])?.as_bool()
    }

    /// `problem` completes "tool NAME …", and `member` is where it shows.
    fn check(&self, rule: Rule, member: &str, problem: Option<String>, out: &mut Findings) {
        let place = self.definition.get(member).or(self.definition.get("name")).unwrap_or(self.definition);
        let text = problem.map(|problem| format!("tool {} {problem}", name_of(self.definition)));
        out.report_some(text, rule, self.message.at(place));
    }

    fn directory_title_missing(&self, out: &mut Findings) {
        let is_missing = !self.has_text(&["title"]) && !self.has_text(&["annotations", "title"]);
        self.check(Rule::DirectoryTitleMissing, "title", is_missing.then(|| "has no `title`".to_owned()), out);
    }

    fn directory_description_missing(&self, out: &mut Findings) {
        let problem = (!self.has_text(&["description"])).then(|| "has no `description`".to_owned());
        self.check(Rule::DirectoryDescriptionMissing, "description", problem, out);
    }

    fn claude_hints_missing(&self, out: &mut Findings) {
        let is_missing = self.hint("readOnlyHint") != Some(true) && self.hint("destructiveHint").is_none();
        let problem = is_missing.then(|| "has neither `readOnlyHint: true` nor a `destructiveHint`".to_owned());
        self.check(Rule::ClaudeHintsMissing, "annotations", problem, out);
    }

    fn chatgpt_hints_missing(&self, out: &mut Findings) {
        let hints = ["readOnlyHint", "destructiveHint", "openWorldHint"].into_iter();
        let missing = Vec::from_iter(hints.filter(|name| self.hint(name).is_none()));
        let problem =
            (!missing.is_empty()).then(|| format!("does not set `{}` to true or false", missing.join("`, `")));
        self.check(Rule::ChatgptHintsMissing, "annotations", problem, out);
    }

    fn claude_tool_name_too_long(&self, out: &mut Findings) {
        let length = self.definition.get_str("name").unwrap_or_default().chars().count();
        let problem =
            (length > LONGEST_NAME).then(|| format!("has a name of {length} characters, more than {LONGEST_NAME}"));
        self.check(Rule::ClaudeToolNameTooLong, "name", problem, out);
    }

    /// Only a parameter that offers a choice of HTTP methods shows this. Words such as `get` and `delete` are not those.
    fn claude_tool_reads_and_writes(&self, out: &mut Findings) {
        let schemas = self.definition.get("inputSchema").into_iter().flat_map(subschemas);
        let is_mixed = |choices: Value| {
            let has = |names: &[&str]| choices.items().any(|choice| names.iter().any(|name| choice.spells(name)));
            has(&["GET", "HEAD", "OPTIONS"]) && has(&["POST", "PUT", "PATCH", "DELETE"])
                || has(&["get"]) && has(&["post"])
        };
        let mut parameters = schemas.filter_map(|schema| schema.get("enum"));
        let problem = parameters.any(is_mixed).then(|| "takes both safe and unsafe HTTP methods".to_owned());
        self.check(Rule::ClaudeToolReadsAndWrites, "inputSchema", problem, out);
    }
}
