//! What particular hosts refuse although the specification allows it, from `rules/hosts/limits.toml`.

use std::sync::LazyLock;

use serde::Deserialize;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Host {
    /// What `--host` takes.
    pub name: String,
    pub title: String,
    pub limits: Vec<Limit>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Limit {
    pub on: Trait,
    /// 0 for a trait that is refused outright.
    #[serde(default)]
    pub max: usize,
    /// The public report that it rests on, and that report's day.
    pub source: String,
    pub date: jiff::civil::Date,
}

/// Something about a server's tools on which a host can set a limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Trait {
    ToolCount,
    ToolNameLength,
    ToolNamePunctuation,
    PropertyNameLength,
    PropertyNamePunctuation,
    TopLevelCombinator,
    ArrayWithoutItems,
    Reference,
    Const,
    TypeList,
    EmptyEnumValue,
    IntegerBeyondDouble,
}

impl Trait {
    pub fn described(self) -> &'static str {
        match self {
            Trait::ToolCount => "number of tools",
            Trait::ToolNameLength => "length of a tool's name",
            Trait::ToolNamePunctuation => "punctuation in a tool's name",
            Trait::PropertyNameLength => "length of a parameter's name",
            Trait::PropertyNamePunctuation => "punctuation in a parameter's name",
            Trait::TopLevelCombinator => "top-level combinator",
            Trait::ArrayWithoutItems => "array without items",
            Trait::Reference => "$ref",
            Trait::Const => "const",
            Trait::TypeList => "list of types",
            Trait::EmptyEnumValue => "empty enum value",
            Trait::IntegerBeyondDouble => "large integer",
        }
    }
}

static HOSTS: LazyLock<Vec<Host>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct File {
        hosts: Vec<Host>,
    }
    toml::from_str::<File>(include_str!("../../rules/hosts/limits.toml")).expect("a test reads this file").hosts
});

impl Host {
    pub fn all() -> &'static [Host] {
        &HOSTS
    }

    pub fn refusing(found: Trait, amount: usize) -> impl Iterator<Item = &'static Host> {
        Host::all().iter().filter(move |host| host.limit(found).is_some_and(|limit| amount > limit.max))
    }

    pub fn limit(&self, on: Trait) -> Option<&Limit> {
        self.limits.iter().find(|limit| limit.on == on)
    }
}

#[cfg(test)]
mod tests {
    use super::Host;

    #[test]
    fn the_manual_cites_every_limit() {
        let manual = include_str!("../../docs/hosts.md");
        for host in Host::all() {
            for limit in &host.limits {
                let cited = [&format!("`{}`", host.name), &format!("({})", limit.source), &limit.date.to_string()];
                let has_row = manual.lines().any(|row| cited.iter().all(|part| row.contains(*part)));
                assert!(has_row, "docs/hosts.md has no row for {:?} of {}", limit.on, host.name);
            }
        }
    }
}
