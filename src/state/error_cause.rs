//! The one place that reads the words of a peer's error.
//!
//! Rules decide from codes, statuses and state wherever they can, and ask here only for what is left. Peers word their
//! errors as they like, so a match is never more than a warning, and no match is never a pass.

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexSet};

use super::{Exchange, Message};

/// A cause is stated at the start of an error, before any stack trace.
const SEARCHED_BYTES: usize = 2048;
/// What LSP, and the SDKs that borrow from it, answer to a cancelled request.
const REQUEST_CANCELLED: i64 = -32800;

/// Why a request most likely failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorCause {
    /// The request did not fail.
    None,
    Unknown,
    RateLimit,
    UserRejected,
    Cancelled,
    Origin,
    Accept,
    HeaderMismatch,
    ProtocolVersion,
    NotInitialized,
    SessionGone,
    Session,
    EventId,
    Cursor,
    TaskMissing,
    TaskUnfinished,
    PromptMissing,
    ResourceMissing,
    ModeMissing,
    Token,
    UnknownParameter,
    RedirectUri,
}

/// The first match decides. A `[^:]*` keeps a match within one sentence, since libraries join theirs with colons.
const WORDINGS: &[(ErrorCause, &str)] = &[
    (ErrorCause::RateLimit, "rate limit|too many requests"),
    (
        ErrorCause::UserRejected,
        "user (rejected|denied|declined)|(rejected|denied|declined) by user|user.*cancel|cancel.*user",
    ),
    (ErrorCause::Origin, r"(header|allow|invalid|forbidden|denied|reject|trust|cors|cross).*\borigin\b"),
    (ErrorCause::Origin, r"\borigin\b.*(header|allow|invalid|forbidden|denied|reject|trust|cors|cross)"),
    (ErrorCause::Accept, "text/event-stream"),
    (ErrorCause::HeaderMismatch, "mcp-(method|name|param)|mismatch|does not match"),
    // A tool's database or language server can be uninitialized too, so the subject counts.
    (
        ErrorCause::NotInitialized,
        "(^|[:.,] |mcp |the )((server|session|connection) (is |was |has )?)?not (yet |been )?initiali[sz]ed",
    ),
    (ErrorCause::NotInitialized, "initiali[sz]e.? first|request[^:]* before initiali[sz]|during session initiali[sz]"),
    (ErrorCause::NotInitialized, "(^|: )(initiali[sz]ation|handshake) (is )?(required|not complete)"),
    (ErrorCause::SessionGone, "(no valid|invalid|unknown|or expired) session|session (not found|(has )?expired)"),
    (ErrorCause::Session, "session"),
    (ErrorCause::ProtocolVersion, "protocol[ -]version|unsupported version"),
    (
        ErrorCause::Cursor,
        "(invalid|unknown|malformed|bad|expired).*cursor|cursor.*(invalid|unknown|malformed|expired|not found)",
    ),
    (ErrorCause::TaskUnfinished, "still (working|running)|not (yet complete|completed yet|finished|in a terminal)"),
    (
        ErrorCause::TaskMissing,
        "task[^:]*(not found|does not exist)|(unknown|no such) task|no task (with|for|found)|invalid task ?id|(^|: )not found$",
    ),
    (ErrorCause::PromptMissing, "(^|: )prompt(: )?[^:]*(: )?(not found|does not exist)|(unknown|no such) prompt"),
    (
        ErrorCause::ResourceMissing,
        "(^|: )resource(: )?([^:]|:[^ ])*(: )?(not found|does not exist)|(unknown|no such) resource",
    ),
    (ErrorCause::ModeMissing, "missing mode|mode is (required|missing)|mode: undefined"),
    (ErrorCause::UnknownParameter, "(unknown|unrecognized|unexpected|extra) (param|field|propert|key|member)"),
    (ErrorCause::RedirectUri, "redirect"),
    (ErrorCause::Token, "token.*(expired|invalid)|(expired|invalid).*token"),
    (ErrorCause::Cancelled, "cancel"),
    (ErrorCause::EventId, r"\bevent"),
];

/// What runtimes say of a bug, and no tool says on purpose.
const EXCEPTIONS: [&str; 14] = [
    "Cannot read properties of ",
    "is not a function",
    "'NoneType' object ",
    "' object has no attribute ",
    "' object is not subscriptable",
    "unsupported operand type",
    "got an unexpected keyword argument",
    "index out of range",
    "IndexOutOfBoundsException",
    "called `Option::unwrap()`",
    "cannot access local variable",
    "NullPointerException",
    "nil pointer dereference",
    "Object reference not set",
];

/// What runtimes say when another service cannot be reached.
const UNREACHABLE: [&str; 10] = [
    "getaddrinfo",
    "ECONNREFUSED",
    "ECONNRESET",
    "ENETUNREACH",
    "ETIMEDOUT",
    "fetch failed",
    "onnection refused",
    "name resolution",
    "no such host",
    "All connection attempts failed",
];

/// How pydantic, jsonschema, Ajv and two generations of zod name a missing member.
const MISSING_MEMBER: [&str; 5] = [
    r"\n([A-Za-z0-9_-]+)\n +(?:Field required|Missing required argument)",
    r"'([A-Za-z0-9_-]+)' is a required property",
    r"must have required property '([A-Za-z0-9_-]+)'",
    r"(?:Required|received undefined) at ([A-Za-z0-9_-]+)(?:[\n,;]|$)",
    r#""path": \[[ \n]*"([A-Za-z0-9_-]+)"[ \n]*\],[ \n]*"message": "(?:Required|[^"]*received undefined)"#,
];

impl ErrorCause {
    pub fn of(response: &Message) -> ErrorCause {
        match response.error_code() {
            Some(REQUEST_CANCELLED) => ErrorCause::Cancelled,
            _ => ErrorText::of(response).map_or(ErrorCause::None, ErrorText::cause),
        }
    }

    /// Returns `None` for any other error, whose words may be hiding the `wanted` cause.
    pub fn is(self, wanted: ErrorCause) -> Option<bool> {
        (self == wanted || self == ErrorCause::None).then_some(self == wanted)
    }

    pub fn is_about_session(self) -> bool {
        matches!(self, ErrorCause::NotInitialized | ErrorCause::SessionGone | ErrorCause::Session)
    }
}

/// The words of an error, which no rule may search for itself.
#[derive(Clone, Copy)]
pub struct ErrorText<'a>(&'a str);

impl<'a> ErrorText<'a> {
    pub fn new(text: &'a str) -> Self {
        ErrorText(&text[..text.floor_char_boundary(SEARCHED_BYTES)])
    }

    /// Returns `None` unless `response` is an error.
    pub fn of(response: &'a Message) -> Option<Self> {
        Some(ErrorText::new(response.error()?.get_str("message").unwrap_or_default()))
    }

    /// Takes the message of the exchange's JSON-RPC error, or else its body.
    pub fn of_refusal(exchange: &'a Exchange) -> Self {
        let body = || ErrorText::new(exchange.response_text.as_ref().map_or("", |body| &body.text));
        exchange.answer.as_deref().and_then(ErrorText::of).unwrap_or_else(body)
    }

    pub fn cause(self) -> ErrorCause {
        static PATTERNS: LazyLock<RegexSet> = LazyLock::new(|| {
            RegexSet::new(WORDINGS.iter().map(|(_, pattern)| format!("(?s-u){pattern}"))).expect("tests run these")
        });
        // HTTP calls the server behind any proxy the origin server, and stock error pages repeat that.
        let words = self.0.to_ascii_lowercase().replace("origin server", "server");
        let first = PATTERNS.matches(words.as_bytes()).iter().next();
        first.map_or(ErrorCause::Unknown, |index| WORDINGS[index].0)
    }

    /// Returns true if `name`, that of a header or a parameter, stands in it as a word.
    pub fn names(self, name: &str) -> bool {
        let mut words = self.0.split(|c: char| !c.is_alphanumeric() && !matches!(c, '-' | '_'));
        words.any(|word| word.eq_ignore_ascii_case(name))
    }

    /// Returns the words that show an exception which `tool` did not mean to raise.
    pub fn unhandled_exception(self, tool: &str) -> Option<&'static str> {
        // From version 2, this and the tool's name are all that the Python SDK says of one.
        const MASKED: &str = "Error executing tool ";
        let is_masked = self.0.strip_prefix(MASKED) == Some(tool);
        is_masked.then_some(MASKED).or_else(|| EXCEPTIONS.into_iter().find(|words| self.0.contains(words)))
    }

    /// Returns true if it says that the server could not reach another service.
    pub fn blames_network(self) -> bool {
        UNREACHABLE.iter().any(|words| self.0.contains(words))
    }

    /// Tells errors apart without keeping their words.
    pub fn digest(self) -> u64 {
        super::Id::digest(self.0)
    }

    /// Returns true if it reads like an SDK's refusal of a tool's arguments.
    pub fn blames_arguments(self) -> bool {
        ["rguments", "Input validation", "call["].iter().any(|words| self.0.contains(words))
    }

    /// Returns the member that a validator says is required.
    pub fn missing_member(self) -> Option<&'a str> {
        static PATTERN: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(&MISSING_MEMBER.join("|")).expect("tests run this"));
        self.0.get(PATTERN.captures(self.0.as_bytes())?.iter().skip(1).flatten().next()?.range())
    }
}
