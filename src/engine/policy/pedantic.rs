//! Which violations do no harm to a correct client, and so are set aside unless the run is strict.

use std::ops::Range;

use crate::capture::provocation;
use crate::capture::record::Action;
use crate::protocol::Side;
use crate::protocol::names::header;
use crate::rulebook::{Class, Level, Rule};
use crate::rules::{Violation, parser_trap};
use crate::state::{Message, MessageKind, Session};

/// The probe cases that send what no correct client sends, or use a feature that later revisions removed.
pub const WRONG_INPUT_CASES: [&str; 25] = [
    "conformance/batch",
    "conformance/batch-refusal",
    "conformance/header-mismatch",
    "conformance/header-missing",
    "conformance/input-extra",
    "conformance/input-malformed",
    "conformance/input-missing",
    "conformance/input-off-schema",
    "conformance/invalid-cursor",
    "conformance/invalid-version-header",
    "conformance/malformed-completion",
    "conformance/missing-meta",
    "conformance/missing-session",
    "conformance/missing-tool-name",
    "conformance/removed-headers",
    "conformance/removed-methods",
    "conformance/second-initialize",
    "conformance/unknown-log-level",
    "conformance/unsupported-version-later",
    "robustness/broken-envelope",
    "robustness/broken-json",
    "robustness/deep-nesting",
    "robustness/invalid-utf8",
    "robustness/non-object-arguments",
    "robustness/null-id",
];

/// Whatever provoked them, the first lets a request past a gateway, and the second may come from a timer.
const ALWAYS_HARMFUL: [Rule; 2] = [Rule::BadHeadersServed, Rule::StrayOutput];

/// The topics that are pedantic in rules that otherwise are not.
const PEDANTIC_TOPICS: [(Rule, &str); 4] = [
    (Rule::PromptArgumentUnchecked, "code"),
    (Rule::UnknownPromptNotRefused, "code"),
    (Rule::RequestUnanswered, "which is nested very deeply"),
    (Rule::RequestUnanswered, "which holds a huge number"),
];

/// The reverse: a crash, and a listed resource that cannot be read.
const HARMFUL_TOPICS: [(Rule, &str); 2] =
    [(Rule::MalformedRequestIgnored, "exit"), (Rule::ResourceNotFoundCode, "listed")];

const MAX_SPANS: usize = 4096;

/// The parts of a probe's capture, as ranges of `WireLocation::sequence`, that belong to [`WRONG_INPUT_CASES`].
#[derive(Default)]
pub struct Pedantry {
    wrong_input: Vec<Range<u64>>,
    case_start: u64,
}

impl Pedantry {
    pub fn note_action(&mut self, action: &Action, sequence: u64) {
        if action.subject != provocation::CASE {
            return;
        }
        self.case_start = sequence;
        self.wrong_input.last_mut().into_iter().for_each(|span| span.end = span.end.min(sequence));
        let is_wrong = action.detail.as_deref().is_some_and(|case| WRONG_INPUT_CASES.contains(&case));
        if is_wrong && self.wrong_input.len() < MAX_SPANS {
            self.wrong_input.push(sequence..u64::MAX);
        }
    }

    /// Marks a violation that is pedantic or in doubt. `message` is the one being judged, if any.
    pub fn soften(&self, violation: &mut Violation, is_probed: bool, message: Option<&Message>, session: &Session) {
        let (rule, topic) = (violation.rule, violation.topic.as_str());
        // I-JSON forbids such a string, yet JavaScript sends one that it has cut inside an emoji.
        violation.is_doubtful |=
            is_probed && rule.is(Rule::RequestUnanswered) && topic == "which holds an unpaired surrogate";
        // A broken MUST in real traffic has met a real peer.
        let may_be_pedantic = is_probed || violation.level < Level::Must;
        violation.is_pedantic = may_be_pedantic
            && match rule.class {
                Class::Pedantic => !HARMFUL_TOPICS.iter().any(|(of, harmful)| rule.is(*of) && topic == *harmful),
                Class::Conformance if rule.is_house_rule() || violation.harm.is_some() => false,
                Class::Conformance => {
                    violation.is_for_other_hosts
                        || PEDANTIC_TOPICS.iter().any(|(of, pedantic)| rule.is(*of) && topic == *pedantic)
                        || is_probed && self.is_provoked(violation, message, session)
                }
                Class::Failure | Class::Disruption | Class::Crash | Class::Security => false,
            };
    }

    fn is_provoked(&self, violation: &Violation, message: Option<&Message>, session: &Session) -> bool {
        let Violation { rule, level, evidence, .. } = violation;
        // A gateway does not trust the headers of an older version, so serving the request in that version fools none.
        let is_served_as_older = violation.topic == header::PROTOCOL_VERSION
            && message.and_then(Message::result).is_some_and(|result| result.get("resultType").is_none());
        let is_harmful = ALWAYS_HARMFUL.iter().any(|harmful| rule.is(*harmful)) && !is_served_as_older;
        // A definition in a list is the same whoever asks.
        if evidence.entry.is_some() || is_harmful {
            return false;
        }
        let message = message.filter(|message| message.location.sequence == evidence.location.sequence);
        let Some(message) = message.filter(|message| message.location.from == Side::Server) else {
            return self.is_wrong_input(evidence.location.sequence);
        };
        match (&message.request, message.kind) {
            // As a SHOULD, this is an empty list for a feature that no correct client asks for.
            (Some(_), _) if rule.is(Rule::CapabilityNotDeclared) && *level < Level::Must => true,
            // A late response belongs to the case of its request.
            (Some(request), _) => self.is_wrong_input(request.location.sequence),
            // A server sends these of its own accord, apart from the log of input that it could not read.
            (None, MessageKind::Request | MessageKind::Notification) => {
                let is_error_log = message.method() == "notifications/message"
                    && message.param("level").and_then(|level| level.as_str()) == Some("error");
                is_error_log && (self.is_wrong_input(message.location.sequence) || self.has_open_trap(session))
            }
            (None, _) => self.is_wrong_input(message.location.sequence),
        }
    }

    fn is_wrong_input(&self, sequence: u64) -> bool {
        let next = self.wrong_input.partition_point(|span| span.end <= sequence);
        self.wrong_input.get(next).is_some_and(|span| span.contains(&sequence))
    }

    /// Returns true if the current case has an unanswered request on which common parsers give up.
    fn has_open_trap(&self, session: &Session) -> bool {
        let mut own = session.calls.open().rev().take_while(|call| call.request.location.sequence > self.case_start);
        own.any(|call| parser_trap(call.request.value()).is_some())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_manual_lists_the_cases_with_wrong_input() {
        let manual = include_str!("../../../docs/probe.md");
        let section = manual.split("\n## ").find(|section| section.starts_with("What is pedantic")).unwrap();
        let listed = section.lines().filter(|line| line.starts_with("| `")).flat_map(|row| {
            let mut names = row.split('`').skip(1).step_by(2);
            let suite = names.next().unwrap();
            names.map(move |name| format!("{suite}/{name}"))
        });
        assert_eq!(Vec::from_iter(listed), super::WRONG_INPUT_CASES);
    }
}
