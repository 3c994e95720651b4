//! Says which SDK or host is known to cause a finding, and what cures it. It never changes a severity.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::engine::{Finding, Occurrence, Report};
use crate::protocol::Side;
use crate::rulebook::known::{Behaviour, SOFTWARE, Sign, Software, Transport};

/// Software that the peer may be built on, with the signs of it that were seen.
struct Candidate {
    name: &'static str,
    software: &'static Software,
    signs: BTreeSet<&'static Sign>,
}

/// Such as "known behaviour of rmcp (3.17.1); to cure it, call …".
pub fn note(report: &Report, finding: &Finding) -> Option<String> {
    let owners = owners(report, finding);
    let named = owners.iter().map(|(owner, _)| format!("{} ({})", owner.software.title, owner.software.version));
    let names = named.reduce(|names, name| format!("{names} and {name}"))?;
    let cures = owners.iter().filter_map(|(owner, behaviour)| {
        let place = if owners.len() > 1 { format!(" in {}", owner.software.title) } else { String::new() };
        Some(format!("; to cure it{place}, {}", cure(behaviour)?))
    });
    Some(format!("known behaviour of {names}{}", String::from_iter(cures)))
}

/// Returns true if [`note`] names a cure for everyone that it names.
pub fn has_cure(report: &Report, finding: &Finding) -> bool {
    let owners = owners(report, finding);
    !owners.is_empty() && owners.iter().all(|(_, behaviour)| cure(behaviour).is_some())
}

/// One object for each SDK or host that [`note`] names.
pub fn json(report: &Report, finding: &Finding) -> Value {
    let fields = |(Candidate { name, software, .. }, behaviour)| {
        let Software { title, version, date, method, .. } = software;
        json!({ "name": name, "title": title, "version": version, "date": date, "method": method, "cure": cure(behaviour) })
    };
    owners(report, finding).into_iter().map(fields).collect()
}

fn cure(behaviour: &Behaviour) -> Option<String> {
    let successor = behaviour.fixed_in.as_ref().and_then(|name| SOFTWARE.get(name));
    behaviour.setting.clone().or(successor.map(|next| format!("move to {} ({})", next.title, next.version)))
}

/// Where the signs leave several candidates, the finding must be known of each, or nobody is named.
fn owners(report: &Report, finding: &Finding) -> Vec<(Candidate, &'static Behaviour)> {
    let with_behaviour = |candidate: Candidate| {
        let known = finding.occurrences.iter().map(|seen| candidate.behaviour(finding, seen));
        let first = *known.collect::<Option<Vec<_>>>()?.first()?;
        Some((candidate, first))
    };
    candidates(report, finding.side).into_iter().map(with_behaviour).collect::<Option<_>>().unwrap_or_default()
}

/// Signs belong to the whole report, so they tell nothing if it has several peers on that side.
fn candidates(report: &Report, side: Side) -> Vec<Candidate> {
    let names = Vec::from_iter(report.peers.iter().filter(|peer| peer.side == side).map(|peer| &peer.name));
    let is_named = |sign: &Sign, name: &str| sign.name.as_ref().is_some_and(|pattern| pattern.matches(name));
    let is_seen = |sign: &&'static Sign| report.signs.contains(sign) || names.iter().any(|name| is_named(sign, name));
    let is_alone = |software: &Software| match side {
        Side::Client => names
            .iter()
            .all(|name| software.other_names.contains(name) || software.signs.iter().any(|sign| is_named(sign, name))),
        _ => report.outcomes.len() <= 1,
    };
    let mut found = Vec::new();
    for (name, software) in SOFTWARE.iter().filter(|(_, software)| software.side == side.name() && is_alone(software)) {
        found.push(Candidate { name, software, signs: software.signs.iter().filter(is_seen).collect() });
    }
    // A sign that two SDKs share does not speak for the first, once a further sign tells that it is the second.
    let seen = Vec::from_iter(found.iter().map(|candidate| candidate.signs.clone()));
    found.retain(|Candidate { signs, .. }| {
        !signs.is_empty() && !seen.iter().any(|other| other.len() > signs.len() && other.is_superset(signs))
    });
    found
}

impl Candidate {
    fn behaviour(&self, finding: &Finding, seen: &Occurrence) -> Option<&'static Behaviour> {
        let transport = if seen.evidence.location.exchange.is_some() { Transport::Http } else { Transport::Stdio };
        let speaks_http = finding.side == Side::Client || self.signs.iter().any(|sign| sign.http);
        self.software.behaviours.iter().find(|known| {
            known.rule == finding.rule.name
                && known.transport.is_none_or(|only| only == transport)
                && (known.transport != Some(Transport::Http) || speaks_http || known.shows.is_some())
                && known.says.as_ref().is_none_or(|says| says.matches(&seen.message))
                && known.shows.as_ref().is_none_or(|shows| shows.matches(&seen.evidence.excerpt.text))
        })
    }
}
