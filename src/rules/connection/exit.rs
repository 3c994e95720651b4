//! Explains a server's process that could not start, or that ended by itself.

use super::refusals::{quote_words, request_name};
use super::stderr::ErrorLine;
use super::{Failure, Goal, Trigger, exercised_if};
use crate::capture::record::End;
use crate::rulebook::Rule;
use crate::rules::Findings;
use crate::state::{Diagnosis, Locate, Message, Server, Stage, WireLocation};
use crate::syntax::text::quote;

pub const SIGKILL: i32 = 9;

/// Returns the signal that ended the process. A shell that stands between reports it as 128 more.
pub fn signal_of(end: &End) -> Option<i32> {
    end.signal.or(end.code.filter(|code| (129..=159).contains(code)).map(|code| code - 128))
}

/// Returns words such as "exited with code 1".
pub fn how(end: Option<&End>) -> String {
    match end.map_or((None, None), |end| (end.code, end.signal)) {
        (Some(code), _) => format!("exited with code {code}"),
        (_, Some(signal)) => format!("was killed by signal {signal}"),
        _ => "closed its stdout".to_owned(),
    }
}

pub fn not_started(end: &End, place: WireLocation) -> Diagnosis {
    let cause = format!("cannot start {}", end.detail.as_deref().unwrap_or("the command"));
    Diagnosis::new("start", place, cause, FULL_PATH)
}

const FULL_PATH: &str = "Give the program's full path, since a host's PATH is often shorter than your shell's, and check \
    that it may be run.";

/// How a server ended by itself.
pub struct Exit<'a> {
    /// `None` if it only closed its stdout.
    pub end: Option<&'a End>,
    pub place: WireLocation,
    /// The oldest request that it left unanswered.
    pub pending: Option<&'a Message>,
    pub stderr: Option<ErrorLine>,
    pub has_written: bool,
    /// Its answers may be in a gap of the capture.
    pub may_have_answered: bool,
    /// It is an HTTP server that `proxy --start` launched.
    pub is_http: bool,
}

pub fn server_exited(trigger: Trigger<Exit>, server: &Server, out: &mut Findings) -> Option<Failure> {
    let Trigger::Event(Exit { end, place, pending, stderr, has_written, may_have_answered, is_http }) = trigger else {
        exercised_if(!server.is_http(), Rule::ServerExited, server, out);
        return None;
    };
    let stage = if server.opened.is_some() { Stage::Call } else { Stage::Open };
    // A server that has refused the opening may well exit, and the refusal says more.
    if may_have_answered || stage == Stage::Open && has_written && server.attempt.is_some() && pending.is_none() {
        return None;
    }
    let (topic, when) = match pending {
        _ if stage == Stage::Open => ("start-up", "at start-up".to_owned()),
        Some(request) => ("pending", format!("with {} pending", request_name(request))),
        None if is_http => ("idle", "during the run".to_owned()),
        None => ("idle", "while the client was still connected".to_owned()),
    };
    let said = stderr.as_ref().filter(|line| line.is_error || stage == Stage::Open);
    let words = said.map(|line| format!(": {}", quote_words(&line.text))).unwrap_or_default();
    let cause = format!("the server {} {when}{words}", how(end));
    let variable = said.and_then(|line| variable_in(&line.text));
    let cure = match (end.and_then(|end| end.code), variable) {
        _ if end.and_then(signal_of) == Some(SIGKILL) => {
            "Something killed it, most likely for using too much memory. Look in the system's log.".to_owned()
        }
        _ if stage != Stage::Open => {
            "Catch errors in the handler and answer with an error, so that one call cannot end the process.".to_owned()
        }
        (Some(0), _) if is_http => "Give --start a command that keeps the server in the foreground.".to_owned(),
        _ if is_http => "Run the command of --start by hand, and fix the error that it prints.".to_owned(),
        (Some(126 | 127), _) => FULL_PATH.to_owned(),
        (_, Some(name)) => format!(
            "If {} is an environment variable, set it under `env` in the host's configuration. Hosts pass on few of \
             your shell's variables.",
            quote(name)
        ),
        (Some(0), _) => {
            "Check that the program starts its stdio transport and keeps running. `docker run` needs `-i`.".to_owned()
        }
        _ => "Run the command by hand from another folder, with only HOME and PATH set, as a host does. Use full \
              paths to the interpreter that has its packages."
            .to_owned(),
    };
    let line = said.map(|line| line.evidence.clone());
    let (evidence, related) = match pending {
        Some(request) => (request.at_path(&["method"]).evidence(), line.map(|line| (line, "its stderr"))),
        None => (line.unwrap_or(place.evidence()), None),
    };
    let diagnosis = Diagnosis { related, ..Diagnosis::new(topic, evidence, cause, cure) };
    let failure = Failure::new(Rule::ServerExited, stage, diagnosis);
    // Some older servers exit on this request, so clients send it to a process of its own.
    let is_discovery = stage == Stage::Open && pending.is_some_and(|request| request.method() == "server/discover");
    Some(if is_discovery { failure.unless(Goal::Open, false) } else { failure })
}

/// Returns a word that is spelled as environment variables are, and is no error code.
fn variable_in(line: &str) -> Option<&str> {
    let words = line.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let is_code = |word: &str| {
        word.starts_with("ERR_") || ["_NOT_FOUND", "_FAILED", "_ERROR"].iter().any(|end| word.ends_with(end))
    };
    words.filter(|word| word.contains('_') && !is_code(word)).find(|word| {
        word.starts_with(|c: char| c.is_ascii_uppercase()) && !word.contains(|c: char| c.is_ascii_lowercase())
    })
}
