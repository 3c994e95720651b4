//! What a server gives away in its replies and logs. No finding here shows the text it is about.

use std::rc::Rc;

use super::patterns::{INTERNAL_ADDRESSES, PERSONAL_DATA, SECRETS, STACK_TRACES, is_impersonal, pseudonyms};
use super::withheld;
use crate::capture::record::End;
use crate::capture::redact::{SECRET_KINDS, is_example, may_hold_secret};
use crate::protocol::Side;
use crate::rulebook::{Level, Rule};
use crate::rules::logging::LOG;
use crate::rules::{Check, Findings};
use crate::state::{Context, Exchange, Locate, Message, MessageKind, WireLocation};
use crate::syntax::json::Value;
use crate::syntax::pseudonym;

/// Of an error or a log, for the searches that cannot skip ahead.
const SEARCHED_BYTES: usize = 64 * 1024;

#[derive(Default)]
pub struct Leaks;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Carrier {
    Result,
    Failure,
    Log,
}

struct Leak {
    rule: Rule,
    level: Level,
    what: String,
}

impl Check for Leaks {
    fn message(&mut self, message: &Rc<Message>, cx: &Context, out: &mut Findings) {
        if message.location.from != Side::Server || message.kind == MessageKind::Batch {
            return;
        }
        let carrier = Carrier::of(message);
        carrier.rules().iter().for_each(|rule| out.exercised(*rule, message));
        if carrier == Carrier::Result && !may_hold_secret(message.value().bytes()) {
            return;
        }
        let asked = message.request.as_ref().map_or("", |request| request.value().raw());
        let mut reported = Vec::new();
        for value in message.value().descendants() {
            for leak in value.as_str().into_iter().flat_map(|text| carrier.leaks(text, asked, cx)) {
                if !reported.contains(&leak.rule) {
                    reported.push(leak.rule);
                    leak.report(carrier, withheld(message, value), out);
                }
            }
        }
    }

    fn http_end(&mut self, exchange: &Exchange, _: &End, _: WireLocation, cx: &Context, out: &mut Findings) {
        let Some(body) = exchange.response_text.as_ref().filter(|_| exchange.answer.is_none()) else { return };
        let asked = exchange.posted.first().map_or("", |request| request.value().raw());
        for leak in Carrier::Failure.leaks(&body.text, asked, cx) {
            leak.report(Carrier::Failure, body.location, out);
        }
    }
}

impl Carrier {
    fn of(message: &Message) -> Carrier {
        let is_tool_error = || message.result()?.get("isError").and_then(Value::as_bool);
        match message.kind {
            MessageKind::Notification if message.method() == LOG => Carrier::Log,
            MessageKind::Error => Carrier::Failure,
            _ if is_tool_error() == Some(true) => Carrier::Failure,
            _ => Carrier::Result,
        }
    }

    fn rules(self) -> &'static [Rule] {
        match self {
            Carrier::Result => &[Rule::CredentialEchoed, Rule::SecretInReply],
            Carrier::Failure => {
                &[Rule::CredentialEchoed, Rule::SecretInReply, Rule::StackTraceExposed, Rule::InternalAddressExposed]
            }
            Carrier::Log => &[Rule::LogHoldsSecret, Rule::LogHoldsPersonalData],
        }
    }

    /// `asked` is the request: repeating what the client wrote there gives nothing away.
    fn leaks(self, text: &str, asked: &str, cx: &Context) -> impl Iterator<Item = Leak> + use<> {
        let leak = |rule, level, what| Leak { rule, level, what };
        let or_log = |rule| if self == Carrier::Log { Rule::LogHoldsSecret } else { rule };
        let is_news = |found: &str| !asked.contains(found.trim_start_matches("://"));
        let credential = pseudonyms(text).find_map(|pseudonym| credential_role(pseudonym, cx));
        let credential = credential
            .map(|role| leak(or_log(Rule::CredentialEchoed), Level::Must, format!("the client's `{role}` credential")));
        // With `--keep-secrets` the text has the secret itself, and otherwise a pseudonym that says what it was.
        let replaced = || labelled(text).find(|(_, found)| is_news(found) && credential_role(found, cx).is_none());
        let secret = SECRETS.find(text, |found| !is_example(found) && is_news(found)).or_else(replaced).or_else(|| {
            pseudonyms(text)
                .find(|found| credential.is_none() && is_news(found) && is_key(found, cx))
                .map(|found| ("a key or token seen elsewhere in the run", found))
        });
        let secret =
            secret.map(|(name, _)| leak(or_log(Rule::SecretInReply), Level::Should, format!("what looks like {name}")));

        let start = if self == Carrier::Result { "" } else { &text[..text.floor_char_boundary(SEARCHED_BYTES)] };
        let host = cx.endpoint.url.as_ref().and_then(|url| url.host_str());
        let trace = STACK_TRACES.find(start, |_| true);
        let trace = trace
            .map(|(language, _)| leak(Rule::StackTraceExposed, Level::Advice, format!("a {language} stack trace")));
        let address =
            INTERNAL_ADDRESSES.find(start, |found| is_news(found) && host.is_none_or(|host| !found.contains(host)));
        let address = address.map(|(name, _)| leak(Rule::InternalAddressExposed, Level::Advice, name.to_owned()));
        let person = (self == Carrier::Log && secret.is_none())
            .then(|| PERSONAL_DATA.find(start, |found| !is_impersonal(found)));
        let person = person
            .flatten()
            .map(|(name, _)| leak(Rule::LogHoldsPersonalData, Level::Advice, format!("what looks like {name}")));
        [credential, secret, trace, address, person].into_iter().flatten()
    }
}

impl Leak {
    fn report(self, carrier: Carrier, place: impl Locate, out: &mut Findings) {
        let subject = match carrier {
            Carrier::Result => "a message",
            Carrier::Failure => "an error",
            Carrier::Log => "a log message",
        };
        out.report(self.rule, place, format!("{subject} from the server contains {}", self.what)).at_most(self.level);
    }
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
