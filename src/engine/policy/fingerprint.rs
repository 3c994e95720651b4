//! What stays the same about a fault from run to run, whatever the ids, ports, times and order.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::capture::record::PSEUDONYM_PREFIX;
use crate::protocol::Side;
use crate::rulebook::RuleInfo;
use crate::rules::Violation;
use crate::syntax::text::tidy;

const LONGEST_PART: usize = 200;
const ANY: &str = "*";

/// Baselines store these, so a change to how one is made needs a new version of their format.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fingerprint {
    pub rule: String,
    pub side: Side,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub topic: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub method: String,
    /// A tool's or prompt's name, or the scheme of a resource's URI.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub target: String,
    /// A header's name, or a pointer into the message.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub at: String,
}

impl Fingerprint {
    pub fn of(Violation { rule, side, topic, evidence, hosts, .. }: &Violation) -> Fingerprint {
        let has_place = evidence.entry.is_some() || !is_plumbing(rule);
        let method = evidence.method.as_deref().filter(|_| has_place).unwrap_or_default();
        let target = evidence.entry.as_ref().or(evidence.target.as_ref()).filter(|_| has_place);
        let target = target.map_or("", |name| if method.starts_with("resources/") { scheme(name) } else { name });
        let at = match &evidence.header {
            Some(header) => header.to_ascii_lowercase(),
            None if has_place => general(&evidence.pointer),
            None => String::new(),
        };
        // Such a topic lists the hosts, which change as we learn of more.
        let topic = if hosts.is_empty() { topic } else { "" };
        let [topic, method, target, at] = [topic, method, target, &at].map(steady);
        Fingerprint { rule: rule.name.to_owned(), side: *side, topic, method, target, at }
    }

    /// The tool or prompt that must be called for the fault to show.
    pub fn callee(&self) -> Option<&str> {
        let is_call = matches!(self.method.as_str(), "tools/call" | "prompts/get");
        Some(self.target.as_str()).filter(|name| is_call && !name.is_empty() && *name != ANY)
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [self.side.name(), &self.topic, &self.method, &self.target, &self.at];
        let parts: Vec<&str> = parts.into_iter().filter(|part| !part.is_empty()).collect();
        write!(f, "{} ({})", self.rule, parts.join(", "))
    }
}

/// Whether the fault lies in code that all messages pass through, so that the one which shows it
/// is a matter of chance.
fn is_plumbing(rule: &RuleInfo) -> bool {
    matches!(rule.area, "authorization" | "headers" | "http" | "lifecycle" | "sessions" | "stdio" | "streams")
        || matches!(rule.name, "jsonrpc-version-wrong" | "request-id-invalid" | "request-id-reused")
}

/// The rest of a URI tends to hold ids, ports and temporary folders.
fn scheme(uri: &str) -> &str {
    uri.split_inclusive(':').next().filter(|start| start.ends_with(':')).unwrap_or(ANY)
}

/// The pointer without its place in a batch, its indexes, or keys that look generated.
fn general(pointer: &str) -> String {
    const DIGITS_OF_AN_ID: usize = 4;
    let is_index = |step: &&str| step.parse::<usize>().is_ok();
    let (mut general, mut parent) = (String::new(), "");
    for step in pointer.split('/').skip(1).skip_while(is_index) {
        let varies = is_index(&step)
            || matches!(parent, "inputRequests" | "inputResponses")
            || step.bytes().filter(u8::is_ascii_digit).count() >= DIGITS_OF_AN_ID;
        general.extend(["/", if varies { ANY } else { step }]);
        parent = step;
    }
    general
}

/// Pseudonyms differ in every run.
fn steady(text: &str) -> String {
    if text.contains(PSEUDONYM_PREFIX) { ANY.to_owned() } else { tidy(text, LONGEST_PART) }
}
