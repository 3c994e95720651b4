//! The servers of all of a host's files, and which entry counts when two have one name.

use serde_json::{Map, Value};

use super::disabled::Switches;
use super::entry::Entry;
use super::locations::Host;
use super::source::{Scope, Source};

/// The members that say what is started or dialled.
const LAUNCH_KEYS: [&str; 8] =
    ["command", "args", "url", "httpUrl", "headers", "http_headers", "env_http_headers", "bearer_token_env_var"];

pub struct Configuration {
    pub sources: Vec<Source>,
    /// Of two with one name, the first counts.
    pub entries: Vec<Entry>,
    pub unreadable: Vec<(Source, anyhow::Error)>,
}

impl Host {
    pub fn configuration(self) -> anyhow::Result<Configuration> {
        let (sources, mut all, mut unreadable) = (self.sources()?, Vec::new(), Vec::new());
        for source in &sources {
            match source.entries() {
                Ok(entries) => all.extend(entries),
                Err(error) => unreadable.push((source.clone(), error)),
            }
        }
        all.sort_by_key(|entry| entry.scope != Scope::Local);
        let (switches, mut entries) = (Switches::read(self, &sources), Vec::<Entry>::new());
        for found in &all {
            let layers = Vec::from_iter(all.iter().filter(|other| self.merges(found, other)));
            // An entry that only adjusts another is no server of its own.
            if !starts_something(found) && layers.iter().copied().any(starts_something) {
                continue;
            }
            let mut entry = if layers.len() > 1 { merged(found, &layers) } else { found.clone() };
            let winner = entries.iter().find(|other| other.name == entry.name && self.can_outrank(other));
            let outranked = winner.map(|winner| format!("an entry in {} overrides it", winner.source.path.display()));
            entry.disabled = outranked.or(entry.disabled).or_else(|| switches.reason(found));
            entries.push(entry);
        }
        Ok(Configuration { sources, entries, unreadable })
    }

    /// Returns true if the host makes one entry of the two.
    fn merges(self, one: &Entry, other: &Entry) -> bool {
        let has_extension = (one.scope == Scope::Extension) != (other.scope == Scope::Extension);
        let is_read = [one, other].iter().all(|entry| !entry.source.is_elsewhere && !entry.is_replaced);
        let merges = matches!(self, Host::Codex | Host::Opencode) || self == Host::Gemini && has_extension;
        std::ptr::eq(one, other) || one.name == other.name && is_read && merges
    }

    /// Claude Code passes over a project's server that the user declined, and starts the user's own.
    fn can_outrank(self, entry: &Entry) -> bool {
        !entry.source.is_elsewhere && !entry.is_replaced && (self != Host::ClaudeCode || entry.disabled.is_none())
    }
}

fn starts_something(entry: &Entry) -> bool {
    entry.command.is_some() || entry.url.is_some()
}

fn merged(own: &Entry, layers: &[&Entry]) -> Entry {
    let mut raw = Map::new();
    layers.iter().rev().for_each(|layer| overlay(&mut raw, &layer.raw));
    let has_a_part = |layer: &&&Entry| LAUNCH_KEYS.iter().any(|key| layer.raw.contains_key(*key));
    let is_whole = |layer: &&Entry| {
        layer.raw.get("command").is_some_and(|command| command.is_array() || layer.raw.contains_key("args"))
    };
    let parts = Vec::from_iter(layers.iter().filter(has_a_part).copied());
    Entry {
        wrapper: own.wrapper.clone(),
        is_split: parts.len() > 1 && !parts.iter().all(is_whole),
        ..Entry::new(&own.name, &own.source, own.scope, raw)
    }
}

fn overlay(lower: &mut Map<String, Value>, upper: &Map<String, Value>) {
    for (key, value) in upper {
        match (lower.get_mut(key), value) {
            (Some(Value::Object(lower)), Value::Object(upper)) => overlay(lower, upper),
            _ => drop(lower.insert(key.clone(), value.clone())),
        }
    }
}
