//! What a server gives away in its replies and logs. No finding here shows the text it is about.

use std::rc::Rc;

use super::patterns::{INTERNAL_ADDRESSES, SECRETS, STACK_TRACES, pseudonyms};
use super::withheld;
use crate::capture::record::End;
use crate::capture::redact::{SECRET_KINDS, is_example, may_hold_secret};
use crate::protocol::Side;
use crate::rulebook::{Level, Rule};
use crate::rules::logging::{LOG, log_holds_personal_data, log_holds_secret};
use crate::rules::tools::is_error;
use crate::rules::{Check, Findings};
use crate::state::{Context, Exchange, Locate, Message, MessageKind, WireLocation};
use crate::syntax::json::Value;
use crate::syntax::pseudonym;

#[derive(Default)]
pub struct Leaks;

impl Check for Leaks {
    fn message(&mut self, message: &Rc<Message>, cx: &Context, out: &mut Findings) {
        let carrier = match message.kind {
            _ if message.location.from != Side::Server => return,
            MessageKind::Batch => return,
            MessageKind::Notification if message.method() == LOG => Carrier::Log,
            MessageKind::Error => Carrier::Failure,
            _ if message.result().is_some_and(is_error) => Carrier::Failure,
            _ => Carrier::Result,
        };
        let is_clean =
            carrier == Carrier::Result && (message.is_free_of_secrets || !may_hold_secret(message.value().bytes()));
        Scan { carrier, source: Source::Message(message, is_clean), request: message.request.as_ref(), cx }.judge(out);
    }

    fn http_end(&mut self, exchange: &Exchange, _: &End, _: WireLocation, cx: &Context, out: &mut Findings) {
        let Some(body) = exchange.response_text.as_ref().filter(|_| exchange.answer.is_none()) else { return };
        let source = Source::Body(&body.text, body.location);
        Scan { carrier: Carrier::Failure, source, request: exchange.posted.first(), cx }.judge(out);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Carrier {
    Result,
    Failure,
    Log,
}

enum Source<'a> {
    /// A message, and whether a quick search has ruled out any leak in it.
    Message(&'a Message, bool),
    /// An HTTP body that holds no response.
    Body(&'a str, WireLocation),
}

/// The level of a leak, and what it gives away.
type Leak = (Level, String);

/// Text from the server that is to be searched for leaks.
pub struct Scan<'a> {
    carrier: Carrier,
    source: Source<'a>,
    request: Option<&'a Rc<Message>>,
    cx: &'a Context<'a>,
}

impl Scan<'_> {
    #[inline(always)]
    fn judge(&self, out: &mut Findings) {
        if self.carrier == Carrier::Log {
            log_holds_secret(self, out);
            log_holds_personal_data(self, out);
        } else {
            self.credential_echoed(out);
            self.secret_in_reply(out);
        }
        self.stack_trace_exposed(out);
        self.internal_address_exposed(out);
    }

    fn credential_echoed(&self, out: &mut Findings) {
        self.report_first(Rule::CredentialEchoed, true, |text| self.credential_in(text), out);
    }

    fn secret_in_reply(&self, out: &mut Findings) {
        self.report_first(Rule::SecretInReply, true, |text| self.secret_in(text), out);
    }

    fn stack_trace_exposed(&self, out: &mut Findings) {
        let (Carrier::Failure | Carrier::Log) = self.carrier else { return out.abstained(Rule::StackTraceExposed) };
        let leak = |(language, _): (&str, &str)| (Level::Advice, format!("a {language} stack trace"));
        let find = |text: &str| STACK_TRACES.find(start_of(text), |_| true).map(leak);
        self.report_first(Rule::StackTraceExposed, self.carrier == Carrier::Failure, find, out);
    }

    fn internal_address_exposed(&self, out: &mut Findings) {
        let (Carrier::Failure | Carrier::Log) = self.carrier else { return };
        let host = self.cx.endpoint.url.as_ref().and_then(|url| url.host_str());
        let counts = |found: &str| self.is_new(found) && host.is_none_or(|host| !found.contains(host));
        let find = |text: &str| Some((Level::Advice, INTERNAL_ADDRESSES.find(start_of(text), counts)?.0.to_owned()));
        self.report_first(Rule::InternalAddressExposed, self.carrier == Carrier::Failure, find, out);
    }

    /// Reports the first string in which `find` sees a leak. If `may_pass`, a message without one passes the rule.
    #[inline]
    pub fn report_first(&self, rule: Rule, may_pass: bool, find: impl Fn(&str) -> Option<Leak>, out: &mut Findings) {
        let found = match self.source {
            Source::Message(message, true) => return out.exercised(rule, message),
            Source::Message(message, false) => {
                let leak_in = |value: Value| Some((find(value.as_str()?)?, withheld(message, value).evidence()));
                match message.value().descendants().find_map(leak_in) {
                    None if may_pass => return out.exercised(rule, message),
                    found => found,
                }
            }
            Source::Body(text, location) => find(text).map(|leak| (leak, location.evidence())),
        };
        let Some(((level, what), place)) = found else { return };
        let subject = match self.carrier {
            Carrier::Result => "a message",
            Carrier::Failure => "an error",
            Carrier::Log => "a log message",
        };
        out.report(rule, place, format!("{subject} from the server contains {what}")).at_most(level);
    }

    pub fn credential_in(&self, text: &str) -> Option<Leak> {
        let role = pseudonyms(text).find_map(|pseudonym| credential_role(pseudonym, self.cx))?;
        Some((Level::Must, format!("the client's `{role}` credential")))
    }

    pub fn secret_in(&self, text: &str) -> Option<Leak> {
        // With `--keep-secrets` the text has the secret itself, and otherwise a pseudonym that says what it was.
        let kept = SECRETS.find(text, |found| !is_example(found) && self.is_new(found));
        let replaced = || labelled(text).find(|(_, it)| self.is_new(it) && credential_role(it, self.cx).is_none());
        let name = kept.or_else(replaced).map(|(name, _)| name).or_else(|| {
            let has_key = pseudonyms(text).any(|found| self.is_new(found) && is_key(found, self.cx));
            (has_key && self.credential_in(text).is_none()).then_some("a key or token seen elsewhere in the run")
        })?;
        Some((Level::Should, format!("what looks like {name}")))
    }

    /// Repeating what the client wrote in its request gives nothing away.
    fn is_new(&self, found: &str) -> bool {
        !self.request.map_or("", |request| request.value().raw()).contains(found.trim_start_matches("://"))
    }
}

/// Returns as much of an error or a log as is given to the searches that cannot skip ahead.
pub fn start_of(text: &str) -> &str {
    &text[..text.floor_char_boundary(64 * 1024)]
}

/// The kind and the pseudonym of each well-known secret that redaction replaced.
fn labelled(text: &str) -> impl Iterator<Item = (&'static str, &str)> {
    text.match_indices(pseudonym::PREFIX).filter_map(|(at, _)| {
        let (found, rest) = pseudonym::split(&text[at..])?;
        Some((SECRET_KINDS.iter().find(|kind| rest.starts_with(kind.label))?.name, found))
    })
}

/// Where the secret behind a pseudonym was first seen, if it is one that the client logs in with.
fn credential_role<'a>(pseudonym: &str, cx: &Context<'a>) -> Option<&'a str> {
    /// A shorter value may turn up in a reply by chance.
    const SHORTEST: usize = 8;
    let secret = cx.secrets.get(pseudonym).filter(|secret| secret.length >= SHORTEST)?;
    let role = secret.role.as_str();
    let is_sent_as_header = cx.exchange.is_some_and(|exchange| {
        let request = &exchange.request.1;
        let mut headers = request.added_headers.iter().chain(&request.headers);
        headers.any(|header| header.value.contains(pseudonym) && is_credential_header(&header.name))
    });
    (is_sent_as_header || role == "authorization").then_some(role)
}

/// Whether a secret was learned under a name that suggests it opens something, as a server's
/// environment or an OAuth exchange gives them.
fn is_key(pseudonym: &str, cx: &Context) -> bool {
    let role = cx.secrets.get(pseudonym).map(|secret| secret.role.to_ascii_lowercase());
    role.is_some_and(|role| ["token", "secret", "key", "password"].iter().any(|word| role.contains(word)))
}

/// Cookies also hold settings and names, and MCP's own headers mirror what the body says.
fn is_credential_header(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    name != "cookie" && !name.starts_with("mcp-")
}
