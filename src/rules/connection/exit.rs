//! Explains a stdio server that could not start, or that ended by itself.

use super::refusals::{quote_words, request_name};
use super::stderr::ErrorLine;
use super::{Failure, Goal};
use crate::capture::record::End;
use crate::rulebook::Rule;
use crate::state::{Diagnosis, Locate, Message, Stage, WireLocation};
use crate::syntax::text::quote;

pub const SIGKILL: i32 = 9;

/// The signal that ended the process. A shell that stands between reports it as 128 more.
pub fn signal_of(end: &End) -> Option<i32> {
    end.signal.or(end.code.filter(|code| (129..=159).contains(code)).map(|code| code - 128))
}

/// Such as "exited with code 1".
pub fn how(end: Option<&End>) -> String {
    match end.map_or((None, None), |end| (end.code, end.signal)) {
        (Some(code), _) => format!("exited with code {code}"),
        (_, Some(signal)) => format!("was killed by signal {signal}"),
        _ => "closed its stdout".to_owned(),
    }
}

pub fn not_started(end: &End, place: WireLocation) -> Failure {
    let cause = format!("cannot start {}", end.detail.as_deref().unwrap_or("the command"));
    Failure::new(Rule::ServerUnreachable, Stage::Reach, Diagnosis::new("start", place, cause, FULL_PATH))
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
}

/// `stage` is how far the server had got; `Open` means that it never answered.
pub fn server_exited(Exit { end, place, pending, stderr }: Exit, stage: Stage) -> Failure {
    let (topic, when) = match pending {
        _ if stage == Stage::Open => ("start-up", "at start-up".to_owned()),
        Some(request) => ("pending", format!("with {} pending", request_name(request))),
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
    let line = said.map(|line| (&line.evidence, "its stderr"));
    let diagnosis = match pending {
        Some(request) => Diagnosis::new(topic, request.at_path(&["method"]), cause, cure),
        None => Diagnosis::new(topic, line.map_or(place.evidence(), |(line, _)| line.clone()), cause, cure),
    };
    let diagnosis = line
        .filter(|_| pending.is_some())
        .into_iter()
        .fold(diagnosis, |found, (line, label)| found.related(line, label));
    let failure = Failure::new(Rule::ServerExited, stage, diagnosis);
    // Some older servers exit on this request, so clients send it to a process of its own.
    let is_discovery = stage == Stage::Open && pending.is_some_and(|request| request.method() == "server/discover");
    if is_discovery { failure.unless(Goal::Open, false) } else { failure }
}

/// A word that is spelled as environment variables are, and is no error code.
fn variable_in(line: &str) -> Option<&str> {
    let words = line.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let is_code = |word: &str| {
        word.starts_with("ERR_") || ["_NOT_FOUND", "_FAILED", "_ERROR"].iter().any(|end| word.ends_with(end))
    };
    words.filter(|word| word.contains('_') && !is_code(word)).find(|word| {
        word.starts_with(|c: char| c.is_ascii_uppercase()) && !word.contains(|c: char| c.is_ascii_lowercase())
    })
}
