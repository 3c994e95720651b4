//! Helpers for the rules about the tools, prompts and resources that a server lists.

use super::Findings;
use crate::protocol::Revisions;
use crate::rulebook::Level;
use crate::state::{Id, ListKind, Message, Table};
use crate::syntax::json::Value;
use crate::syntax::text::quote;

/// Past this many, the oldest are judged again.
const REMEMBERED_DEFINITIONS: usize = 8192;
const REMEMBERED_PAGE_BYTES: usize = 1024 * 1024;

/// The array of definitions in a list result of that kind.
#[inline(always)]
pub fn listed(response: &Message, kind: ListKind) -> Option<Value<'_>> {
    (response.method() == kind.method()).then(|| response.result()?.get(kind.members().0))?
}

/// A definition's name, as it appears in a finding.
pub fn name_of(definition: Value<'_>) -> String {
    quote(definition.get_str("name").unwrap_or_default())
}

/// The definitions that a check need not judge again. Large lists come back unchanged thousands of
/// times; advice on a definition is given once, and anything worse every time.
#[derive(Default)]
pub struct DefinitionCache {
    definitions: Table<u64, Revisions, REMEMBERED_DEFINITIONS>,
    /// The latest page on which every definition passed, since comparing is cheaper than hashing.
    page: Option<(String, Revisions)>,
}

impl DefinitionCache {
    pub fn judge_each<'a>(
        &mut self,
        page: Value<'a>,
        revisions: Revisions,
        out: &mut Findings,
        mut judge: impl FnMut(Value<'a>, &mut Findings),
    ) {
        if self.page.as_ref().is_some_and(|(text, under)| *under == revisions && text == page.raw()) {
            return;
        }
        let at_start = violations(out);
        for definition in page.items() {
            let (digest, before) = (Id::digest(definition.raw()), violations(out));
            if self.definitions.get(&digest) != Some(&revisions) {
                judge(definition, out);
                if violations(out) == before {
                    self.definitions.insert(digest, revisions);
                }
            }
        }
        if violations(out) == at_start && page.raw().len() <= REMEMBERED_PAGE_BYTES {
            self.page = Some((page.raw().to_owned(), revisions));
        }
    }
}

fn violations(out: &Findings) -> u64 {
    out.violations.iter().filter(|violation| violation.level > Level::Advice).map(|violation| violation.count).sum()
}
