//! The inventories of clauses under `rules/ledger/`, and which rules decide each.

use std::sync::LazyLock;

use super::{RULES, RuleInfo, WAIVERS};
use crate::protocol::{Revision, Revisions};

const INVENTORIES: [(&str, &str); 4] = [
    ("2026-07-28", include_str!("../../rules/ledger/2026-07-28.tsv")),
    ("handshake-era", include_str!("../../rules/ledger/handshake-era.tsv")),
    ("authorization", include_str!("../../rules/ledger/authorization.tsv")),
    ("apps", include_str!("../../rules/ledger/apps.tsv")),
];

/// Documents of `ext-auth` that are proposals or may move, each with a commit that has the sections named here.
const PINNED: [(&str, &str); 3] = [
    ("draft/dpop-extension", "f2f94539fe4dc28aa53b7caed88f929aba02aec6"),
    ("draft/workload-identity-federation", "bfbd9781cf274cff16971a1e7069dd7dca78cc1e"),
    ("stable/enterprise-managed-authorization", "5dbc49f02d7e5a1a6d654f6992b0a57e1fdaee6c"),
];

pub static CLAUSES: LazyLock<Vec<Clause>> =
    LazyLock::new(|| INVENTORIES.into_iter().flat_map(|(name, table)| read_inventory(name, table)).collect());

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClauseId {
    pub inventory: &'static str,
    pub id: &'static str,
}

impl ClauseId {
    pub fn clause(self) -> Option<&'static Clause> {
        CLAUSES.iter().find(|clause| clause.id == self)
    }
}

/// One row of an inventory.
#[derive(Debug)]
pub struct Clause {
    pub id: ClauseId,
    pub revisions: Revisions,
    pub side: &'static str,
    /// `must`, `should`, `deprecated` or, for what a host asks, `advice`.
    pub level: &'static str,
    /// `passive`, `provoked` or `no`.
    pub seen: &'static str,
    /// The newest, then any older ones as `..REVISION=SECTION`, oldest first.
    section: &'static str,
    pub obligation: &'static str,
}

impl Clause {
    pub fn is_wire_visible(&self) -> bool {
        self.seen != "no"
    }

    pub fn rules(&self) -> impl Iterator<Item = &'static RuleInfo> {
        RULES.iter().filter(|rule| rule.clauses.contains(&self.id))
    }

    /// Why no rule can decide it.
    pub fn waiver(&self) -> Option<&'static str> {
        WAIVERS.iter().find(|(id, _)| *id == self.id).map(|(_, reason)| *reason)
    }

    pub fn link(&self, revision: Revision) -> String {
        const SITE: &str = "https://modelcontextprotocol.io";
        const REPOSITORIES: &str = "https://github.com/modelcontextprotocol";
        let section = self.section_in(revision);
        let (page, anchor) = section.split_at(section.find('#').unwrap_or(section.len()));
        let page = match page.split_once('/') {
            Some(("extensions", _)) => format!("{SITE}/{page}"),
            _ if self.id.inventory == "apps" => return apps_link(page, anchor),
            Some(("seps", _)) => format!("{SITE}/{page}"),
            Some(("ext-tasks", path)) => format!("{REPOSITORIES}/ext-tasks/blob/main/{path}.md"),
            Some(("draft" | "stable", _)) => {
                let commit = PINNED.iter().find(|(pinned, _)| *pinned == page).map_or("main", |(_, commit)| commit);
                format!("{REPOSITORIES}/ext-auth/blob/{commit}/specification/{page}.mdx")
            }
            Some(("basic", guide @ "security_best_practices")) => {
                format!("{SITE}/docs/{revision}/tutorials/security/{guide}")
            }
            // Authorization was one page until the stateless era split it.
            _ if page.starts_with("basic/authorization") && !revision.is_stateless() => {
                format!("{SITE}/specification/{revision}/basic/authorization")
            }
            // The schema has had a page only since 2025-06-18.
            _ if page == "schema" && revision < Revision::V2025_06_18 => {
                return format!("{REPOSITORIES}/modelcontextprotocol/blob/main/schema/{revision}/schema.ts");
            }
            _ => format!("{SITE}/specification/{revision}/{}", page.trim_end_matches("/index")),
        };
        page + anchor
    }

    fn section_in(&self, revision: Revision) -> &'static str {
        let mut sections = self.section.split(' ');
        let newest = sections.next().unwrap_or_default();
        let mut older = sections.filter_map(|section| section.strip_prefix("..")?.split_once('='));
        older.find(|(last, _)| revision.name() <= *last).map_or(newest, |(_, section)| section)
    }
}

/// A row of MCP Apps rests on the extension's text, on the types of its SDK, or on a host's documentation.
fn apps_link(page: &str, anchor: &str) -> String {
    const TEXTS: &str = "https://github.com/modelcontextprotocol/ext-apps/blob/main/specification";
    match page {
        "apps" => format!("{TEXTS}/2026-01-26/apps.mdx{anchor}"),
        "sdk" => {
            let name = anchor.trim_start_matches('#');
            format!("https://modelcontextprotocol.github.io/ext-apps/api/interfaces/app.{name}.html")
        }
        "host:claude" => "https://claude.com/docs/connectors/building/mcp-apps/getting-started".to_owned(),
        "host:chatgpt" => "https://developers.openai.com/plugins/reference".to_owned(),
        _ => format!("{TEXTS}/{page}.mdx{anchor}"),
    }
}

fn read_inventory(inventory: &'static str, table: &'static str) -> impl Iterator<Item = Clause> {
    let mut rows = table.lines().map(|line| line.split('\t').collect::<Vec<_>>());
    let columns = rows.next().unwrap_or_default();
    rows.map(move |row| {
        let cell = |name: &str| row.get(columns.iter().position(|column| *column == name)?).copied();
        let text = |name: &str| cell(name).unwrap_or_default();
        Clause {
            id: ClauseId { inventory, id: text("id") },
            revisions: read_revisions(cell("revisions").unwrap_or(inventory)),
            side: text("side"),
            level: text("level"),
            seen: text("seen"),
            section: text("section"),
            obligation: text("obligation"),
        }
    })
}

/// An extension, written `ext:NAME` or with an inventory of its own, is tied to no revision.
fn read_revisions(list: &str) -> Revisions {
    let named = |name| Revision::parse(name).map_or(Revisions::ALL, Revisions::only);
    list.split(',').map(named).fold(Revisions::NONE, Revisions::or)
}
