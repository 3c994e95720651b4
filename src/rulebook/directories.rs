//! The checklists of the directories that `--host` can name, from `rules/directories/checklists.toml`.

use std::sync::LazyLock;

use serde::Deserialize;

use super::RuleInfo;

/// The area of the rules that run only for a directory.
pub const AREA: &str = "directories";

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Directory {
    /// What `--host` takes.
    pub name: String,
    pub title: String,
    pub sources: Vec<Source>,
}

/// A page of a review's criteria, and the items that rest on it.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Source {
    pub url: String,
    /// The day on which it was read, since the pages have no dates of their own.
    pub date: jiff::civil::Date,
    /// The page does not say so itself, or was read only as someone else quotes it.
    #[serde(default)]
    pub second_hand: bool,
    pub items: Vec<Item>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Item {
    pub text: String,
    /// Any of them fails it, and the first shows that it was judged. With none, the wire cannot show it.
    #[serde(default)]
    pub rules: Vec<String>,
    /// What a run needs in order to judge it.
    pub needs: Option<String>,
    /// It is met only if the run showed every one of these.
    pub every: Option<Subject>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Subject {
    Tool,
    View,
}

static DIRECTORIES: LazyLock<Vec<Directory>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct File {
        directories: Vec<Directory>,
    }
    let text = include_str!("../../rules/directories/checklists.toml");
    toml::from_str::<File>(text).expect("a test reads this file").directories
});

impl Directory {
    pub fn all() -> &'static [Directory] {
        &DIRECTORIES
    }

    /// Those among the names that `--host` was given.
    pub fn named_in(hosts: &[String]) -> impl Iterator<Item = &'static Directory> {
        hosts.iter().filter_map(|host| DIRECTORIES.iter().find(|directory| directory.name.eq_ignore_ascii_case(host)))
    }

    pub fn items(&self) -> impl Iterator<Item = (&Item, &Source)> {
        self.sources.iter().flat_map(|source| source.items.iter().map(move |item| (item, source)))
    }

    pub fn demands(&self, rule: &RuleInfo) -> bool {
        self.items().any(|(item, _)| item.rules.iter().any(|name| name == rule.name))
    }
}
