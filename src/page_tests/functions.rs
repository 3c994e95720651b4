//! Holds each rule to one function of its name, and to the dependencies that its page declares.

use std::collections::BTreeSet;
use std::fs;

use regex::Regex;

use super::{assert_none, selected_rules};
use crate::rulebook::{RULES, RuleInfo};

/// The names of the rules that `code` mentions, and `*` if it asks whether a request has broken any.
fn mentions(code: &str) -> BTreeSet<&'static str> {
    let named = |variant: &str| RULES.iter().find(|rule| rule.name.replace('-', "").eq_ignore_ascii_case(variant));
    let variants = code.split("Rule::").skip(1).filter_map(|rest| rest.split(|c: char| !c.is_alphanumeric()).next());
    let asks_any = ["cx.is_valid(", ".has_must_violation(", ".first_must(", "faults.is_empty("];
    let any = asks_any.iter().any(|call| code.contains(call)).then_some("*");
    variants.filter_map(named).map(|rule| rule.name).chain(any).collect()
}

/// It ends at the first brace that is indented as far as its `fn`.
fn function_of<'a>(rule: &RuleInfo, code: &'a str) -> &'a str {
    let start = Regex::new(&format!(r"(?m)^( *)[a-z() ]*fn {}[(<]", rule.name.replace('-', "_"))).unwrap();
    let found = start.captures(code).unwrap();
    let rest = &code[found.get(0).unwrap().start()..];
    &rest[..rest.find(&format!("\n{}}}\n", &found[1])).unwrap()]
}

#[test]
fn each_rule_is_one_function_of_its_name() {
    let mut problems = Vec::new();
    for rule in selected_rules() {
        let Some(path) = rule.code else {
            problems.push(format!("{} has no function of its name under src/rules/{}", rule.name, rule.area));
            continue;
        };
        let file = fs::read_to_string(path).unwrap();
        let mut mentioned = mentions(function_of(rule, &file));
        if !mentioned.remove(rule.name) {
            problems.push(format!("the function of {} gives no verdict", rule.name));
        }
        let undeclared = mentioned.into_iter().filter(|other| !rule.after.contains(other));
        problems.extend(undeclared.map(|other| format!("{} depends on {other}, which `after` lacks", rule.name)));
        let unknown = rule.after.iter().filter(|other| **other != "*" && RuleInfo::named(other).is_none());
        problems.extend(unknown.map(|other| format!("{} comes after {other}, which is no rule", rule.name)));
    }
    assert_none(&problems);
}

/// Hooks and helpers may read an earlier finding for the rules beside them, but may give no verdict.
#[test]
fn other_code_mentions_only_declared_dependencies() {
    let mut problems = Vec::new();
    for path in walkdir::WalkDir::new("src/rules").into_iter().flatten().map(walkdir::DirEntry::into_path) {
        let area = path.iter().nth(2).map(|name| name.to_str().unwrap().trim_end_matches(".rs"));
        let Some(mut code) =
            fs::read_to_string(&path).ok().filter(|_| selected_rules().any(|rule| Some(rule.area) == area))
        else {
            continue;
        };
        let own = Vec::from_iter(RULES.iter().filter(|rule| rule.code.is_some_and(|code| path.ends_with(code))));
        own.iter().for_each(|rule| code = code.replace(function_of(rule, &code), ""));
        let served = if own.is_empty() { RULES.iter().filter(|rule| Some(rule.area) == area).collect() } else { own };
        let undeclared =
            mentions(&code).into_iter().filter(|name| served.iter().all(|rule| !rule.after.contains(name)));
        problems.extend(undeclared.map(|name| format!("{} mentions {name} outside its function", path.display())));
    }
    assert_none(&problems);
}
