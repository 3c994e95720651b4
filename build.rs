//! Compiles the front matter of `rules/<area>/<name>.md`, and each area's `waivers.toml`, into tables.

use std::collections::BTreeMap;
use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use serde::Deserialize;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FrontMatter {
    class: String,
    summary: String,
    side: String,
    must: Option<String>,
    should: Option<String>,
    advice: Option<String>,
    source: Option<String>,
    #[serde(default)]
    after: Vec<String>,
    #[serde(default)]
    clauses: BTreeMap<String, Vec<String>>,
}

#[derive(Default)]
struct Tables {
    variants: String,
    rules: String,
    rule_count: usize,
    waivers: String,
}

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=rules");
    println!("cargo::rerun-if-changed=src/rules");
    let mut tables = Tables::default();
    for area in sorted_entries(Path::new("rules"))?.iter().filter(|path| path.is_dir()) {
        let sources = sources_of(stem(area)?)?;
        for file in sorted_entries(area)? {
            let added = if file.extension().is_some_and(|extension| extension == "md") {
                tables.add_page(area, &file, &sources)
            } else if file.ends_with("waivers.toml") {
                tables.add_waivers(&file)
            } else {
                Ok(())
            };
            added.map_err(|error| format!("{}: {error}", file.display()))?;
        }
    }
    let Tables { variants, rules, rule_count, waivers } = tables;
    let code = format!(
        "/// One for each page under `rules/`.\n\
         #[derive(Clone, Copy, Debug, PartialEq, Eq)]\n\
         pub enum Rule {{ {variants} }}\n\
         pub static RULES: [RuleInfo; {rule_count}] = [{rules}];\n\
         static WAIVERS: &[(ClauseId, &str)] = &[{waivers}];\n"
    );
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("rules.rs"), code)?)
}

impl Tables {
    fn add_page(&mut self, area: &Path, file: &Path, sources: &[(String, String)]) -> Result<()> {
        let text = fs::read_to_string(file)?.replace("\r\n", "\n");
        let (front, page) = text
            .strip_prefix("+++\n")
            .and_then(|rest| rest.split_once("\n+++\n"))
            .ok_or("a page starts with TOML between two `+++` lines")?;
        let front: FrontMatter = toml::from_str(front)?;
        let (area, name) = (stem(area)?, stem(file)?);
        let sides = front.side.replace("both", "client, server");
        let sides: String = sides.split(", ").map(|side| format!("Side::{},", camel_case(side))).collect();
        let class = camel_case(&front.class);
        let function = format!("fn {}", name.replace('-', "_"));
        let defines = |text: &str| ['(', '<'].iter().any(|next| text.contains(&format!("{function}{next}")));
        let code = sources.iter().find(|(_, text)| defines(text)).map(|(path, _)| path);
        let mut clauses = String::new();
        for (inventory, ids) in &front.clauses {
            for id in ids {
                write!(clauses, "{},", clause_id(inventory, id))?;
            }
        }
        writeln!(self.variants, "{},", camel_case(name))?;
        writeln!(
            self.rules,
            "RuleInfo {{ index: {}, name: {name:?}, area: {area:?}, summary: {:?}, sides: &[{sides}], \
             must: {}, should: {}, advice: {}, source: {:?}, class: Class::{class}, after: &{:?}, code: {code:?}, \
             clauses: &[{clauses}], page: {page:?} }},",
            self.rule_count,
            front.summary,
            revisions(front.must.as_deref()),
            revisions(front.should.as_deref()),
            revisions(front.advice.as_deref()),
            front.source,
            front.after,
        )?;
        self.rule_count += 1;
        Ok(())
    }

    fn add_waivers(&mut self, file: &Path) -> Result<()> {
        let inventories: BTreeMap<String, BTreeMap<String, String>> = toml::from_str(&fs::read_to_string(file)?)?;
        for (inventory, reasons) in &inventories {
            for (id, reason) in reasons {
                writeln!(self.waivers, "({}, {reason:?}),", clause_id(inventory, id))?;
            }
        }
        Ok(())
    }
}

/// The path and text of each file of an area's code.
fn sources_of(area: &str) -> Result<Vec<(String, String)>> {
    let folder = format!("src/rules/{area}");
    let parts = sorted_entries(Path::new(&folder)).unwrap_or_default();
    let parts = parts.iter().map(|part| Ok(format!("{folder}/{}.rs", stem(part)?)));
    let paths = parts.chain([Ok(format!("{folder}.rs"))]).collect::<Result<Vec<_>>>()?;
    Ok(paths.into_iter().filter_map(|path| Some((path.clone(), fs::read_to_string(path).ok()?))).collect())
}

fn clause_id(inventory: &str, id: &str) -> String {
    format!("ClauseId {{ inventory: {inventory:?}, id: {id:?} }}")
}

/// `all`, one revision, or an inclusive range with either end left open.
fn revisions(range: Option<&str>) -> String {
    let one = |name: &str| format!("Revision::V{}", name.replace('-', "_"));
    match range.map(|range| (range, range.split_once(".."))) {
        None => "Revisions::NONE".to_owned(),
        Some(("all", _)) => "Revisions::ALL".to_owned(),
        Some((only, None)) => format!("Revisions::only({})", one(only)),
        Some((_, Some(("", last)))) => format!("Revisions::until({})", one(last)),
        Some((_, Some((first, "")))) => format!("Revisions::since({})", one(first)),
        Some((_, Some((first, last)))) => format!("Revisions::between({}, {})", one(first), one(last)),
    }
}

fn camel_case(name: &str) -> String {
    let capitalized =
        |word: &str| word.chars().take(1).flat_map(char::to_uppercase).chain(word.chars().skip(1)).collect::<String>();
    name.split('-').map(capitalized).collect()
}

fn stem(path: &Path) -> Result<&str> {
    Ok(path.file_stem().and_then(|stem| stem.to_str()).ok_or("the name is not UTF-8")?)
}

fn sorted_entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}
