//! A login happens before the revision is agreed, so a verdict that depends on the revision waits here.

use std::collections::BTreeMap;

use crate::protocol::{Revision, Revisions, Side};
use crate::rules::findings::{Deferred, Findings};
use crate::state::WireLocation;
use crate::state::credentials::{Credentials, Resource, UNSEEN};

/// Past this many, the waiting verdicts are given under the revision that the client offered.
const MAX_WAITING: usize = 256;

pub const SINCE_MARCH_2025: Revisions = Revisions::since(Revision::V2025_03_26);
pub const SINCE_JUNE_2025: Revisions = Revisions::since(Revision::V2025_06_18);
pub const SINCE_NOVEMBER_2025: Revisions = Revisions::since(Revision::V2025_11_25);
pub const MARCH_2025: Revisions = Revisions::only(Revision::V2025_03_26);
pub const JUNE_2025: Revisions = Revisions::only(Revision::V2025_06_18);

pub struct Waiting {
    /// What the rules report to. It defers every verdict.
    pub scratch: Findings,
    /// Only for the servers that the store still holds.
    by_resource: BTreeMap<u64, Vec<Deferred>>,
}

impl Default for Waiting {
    fn default() -> Waiting {
        let mut scratch = Findings::default();
        scratch.deferred = Some(Vec::new());
        Waiting { scratch, by_resource: BTreeMap::new() }
    }
}

impl Waiting {
    pub fn adopt_unseen(&mut self, key: u64) {
        let unseen = self.by_resource.remove(&UNSEEN);
        self.by_resource.extend(unseen.map(|verdicts| (key, verdicts)));
    }

    /// Takes over the scratch verdicts, and gives each one of the server `key` that nothing can change any more.
    pub fn release_decided(&mut self, key: u64, store: &Credentials, out: &mut Findings) {
        out.undecided.append(&mut self.scratch.undecided);
        let new = self.scratch.deferred.get_or_insert_default();
        if new.is_empty() && self.by_resource.is_empty() {
            return;
        }
        let Some(resource) = store.resources.get(&key) else { return };
        let mut waiting = self.by_resource.remove(&key).unwrap_or_default();
        let is_full = waiting.len() >= MAX_WAITING;
        let mut stays = |verdict: &Deferred| {
            let is_due = is_full || is_decided(verdict, resource);
            if is_due {
                out.release(verdict, likely(resource, side(verdict)));
            }
            !is_due
        };
        waiting.retain(&mut stays);
        let kind = |verdict: &Deferred| (verdict.rule.index, side(verdict), verdict.only_in);
        for verdict in new.drain(..).filter(stays) {
            if verdict.violation.is_some() || waiting.iter().all(|other| kind(other) != kind(&verdict)) {
                waiting.push(verdict);
            }
        }
        if !waiting.is_empty() {
            self.by_resource.retain(|key, _| store.resources.contains(key));
            self.by_resource.insert(key, waiting);
        }
    }

    /// Gives all the verdicts of each server whose oldest one `is_overdue`.
    pub fn release_all(&mut self, is_overdue: impl Fn(&WireLocation) -> bool, store: &Credentials, out: &mut Findings) {
        for (key, resource) in store.resources.iter() {
            if self.by_resource.get(key).and_then(|all| all.first()).is_some_and(|first| is_overdue(&first.location)) {
                let verdicts = self.by_resource.remove(key).unwrap_or_default();
                verdicts.iter().for_each(|verdict| out.release(verdict, likely(resource, side(verdict))));
            }
        }
    }
}

fn side(verdict: &Deferred) -> Side {
    if let [only] = verdict.rule.sides { *only } else { verdict.location.accused }
}

fn is_decided(verdict: &Deferred, resource: &Resource) -> bool {
    let level = |revisions: Revisions| verdict.rule.level(revisions).filter(|_| revisions.within(verdict.only_in));
    resource.agreed.is_some() || possible(resource).iter().all(|one| level(one.into()) == level(possible(resource)))
}

/// Returns the revisions that may yet be agreed.
fn possible(resource: &Resource) -> Revisions {
    let floor = if resource.has_metadata == Some(true) { SINCE_JUNE_2025 } else { SINCE_MARCH_2025 };
    resource
        .offered
        .map_or(resource.assumed.unwrap_or(floor), |offered| floor.and(Revisions::until(offered)).or(offered.into()))
}

/// Returns the revisions to judge by if nothing more is seen. A client that finds no resource metadata rightly
/// logs in as 2025-03-26 says, whatever the messages are in, and that search may precede the capture.
/// A server that takes a key and shows no sign of OAuth has a scheme of its own, and owes no metadata either.
fn likely(resource: &Resource, side: Side) -> Revisions {
    let is_excused = side != Side::Server || resource.took_key && !resource.uses_oauth();
    match (resource.agreed, resource.offered, resource.has_metadata) {
        (Some(agreed), _, None | Some(false)) if is_excused => MARCH_2025.or(agreed.into()),
        (Some(revision), _, _) | (None, Some(revision), Some(true)) => revision.into(),
        _ => possible(resource),
    }
}
