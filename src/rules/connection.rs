//! Whether a server worked. These rules read what the engine has tracked of it, and most can speak only
//! when the run is over, since a later success excuses an earlier refusal.

pub mod browser;
pub mod exit;
pub mod redirects;
pub mod refusals;
pub mod silence;
pub mod stderr;

use super::Findings;
use crate::protocol::Revision;
use crate::rulebook::{Rule, RuleInfo};
use crate::state::{
    Attempt, AttemptRank, Diagnosis, Interruption, ListKind, Locate, LoginStep, Message, Refusal, RefusalKind, Server,
    Stage, StepResult,
};
use crate::syntax::json::Value;
use crate::syntax::text::quote;

/// A verdict of one of this area's rules.
pub struct Failure {
    pub rule: Rule,
    pub stage: Stage,
    pub diagnosis: Diagnosis,
    /// The traffic leaves room for a harmless reading, so it is only a warning.
    pub is_doubtful: bool,
    pub excuse: Option<Excuse>,
}

/// What another launch of the same stdio server has to achieve for a failure to count for nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Excuse {
    pub goal: Goal,
    /// The failure may be a deliberate test, so an earlier launch will do as well as a later one.
    pub is_any_launch: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    Open,
    List(ListKind),
    Call,
    /// Any list or call.
    Use,
}

impl Failure {
    pub fn new(rule: Rule, stage: Stage, diagnosis: Diagnosis) -> Failure {
        Failure { rule, stage, diagnosis, is_doubtful: false, excuse: None }
    }

    pub fn unless(self, goal: Goal, is_any_launch: bool) -> Failure {
        Failure { excuse: Some(Excuse { goal, is_any_launch }), ..self }
    }

    /// Whether the server did not work, rather than may not have.
    pub fn is_certain(&self) -> bool {
        <&RuleInfo>::from(self.rule).is_failure() && !self.is_doubtful
    }

    pub fn report(&self, out: &mut Findings) {
        let Diagnosis { topic, side, cause, cure, evidence, related } = &self.diagnosis;
        let draft = out.report(self.rule, evidence.against(*side), cause).topic(*topic).help(cure);
        related.iter().fold(draft.doubtful_if(self.is_doubtful), |draft, (place, label)| draft.related(place, label));
    }
}

/// The first step at which the server failed, when the run is over. What follows from it is left out.
pub fn first_failure(server: &Server) -> Option<Failure> {
    if !server.is_established {
        return not_established(server);
    }
    cors_blocks_client(server)
        .or_else(|| list_failed(server))
        .or_else(|| server_gone(server))
        .or_else(|| calls_failed(server))
        .or_else(|| session_lost(server))
        .or_else(|| login_lost(server))
        .or_else(|| next_client_refused(server))
        .or_else(|| nothing_offered(server))
}

/// Counts the rules that the server's successes put to the test.
pub fn note_exercised(server: &Server, out: &mut Findings) {
    let Some(place) = server.last_result else { return };
    let (is_http, has_results) = (place.exchange.is_some(), server.calls.results() > 0);
    let tested = [
        (Rule::ServerUnreachable, true),
        (Rule::OpenFailed, server.opening.is_some()),
        (Rule::NothingOffered, server.opening.is_some()),
        (Rule::ListFailed, server.has_listed()),
        (Rule::CallsFailed, has_results),
        (Rule::CallTimedOut, has_results),
        (Rule::ServerExited, !is_http),
        (Rule::ConnectionDropped, is_http),
        (Rule::EndpointRedirected, is_http),
        (Rule::SessionLost, is_http && has_results),
        (Rule::LoginFailed, server.is_logged_in),
        (Rule::LoginLost, server.is_logged_in),
    ];
    tested.into_iter().filter(|(_, is_tested)| *is_tested).for_each(|(rule, _)| out.exercised(rule, place));
}

fn not_established(server: &Server) -> Option<Failure> {
    if server.has_gap {
        return None;
    }
    let attempt = server.attempt.as_ref();
    if attempt.is_some_and(|attempt| server.is_retrying(&attempt.refusal)) {
        return None;
    }
    cors_blocks_client(server)
        .or_else(|| login_failed(server))
        .or_else(|| server_unreachable(attempt?))
        .or_else(|| open_failed(server))
        .or_else(|| nothing_offered(server))
}

fn cors_blocks_client(server: &Server) -> Option<Failure> {
    let stage = if server.is_established { Stage::Call } else { Stage::Open };
    Some(Failure::new(Rule::CorsBlocksClient, stage, (**server.cors.as_ref()?).clone()))
}

fn login_failed(server: &Server) -> Option<Failure> {
    let login = server.login.as_ref()?;
    // A command that only logs in stores its token for later, and asks for nothing.
    let is_only_login = login.step == LoginStep::Token && login.result == StepResult::Passed;
    let is_the_cause = match &server.attempt {
        Some(Attempt { rank: AttemptRank::Get, .. }) if is_only_login => false,
        Some(attempt) => attempt.refusal.kind == RefusalKind::Unauthorized,
        None => login.result == StepResult::Refused && server.opened.is_none() && server.awaited.is_none(),
    };
    is_the_cause.then(|| Failure::new(Rule::LoginFailed, Stage::Login, login.diagnosis.clone()))
}

fn server_unreachable(Attempt { refusal, .. }: &Attempt) -> Option<Failure> {
    (refusal.kind == RefusalKind::Unreachable)
        .then(|| Failure::new(Rule::ServerUnreachable, Stage::Reach, refusal.diagnosis.clone()))
}

fn open_failed(server: &Server) -> Option<Failure> {
    let Some(Attempt { rank, refusal }) = &server.attempt else { return handshake_abandoned(server) };
    if refusal.kind == RefusalKind::Unauthorized && server.login.is_some() {
        return None;
    }
    let may_be_test =
        *rank == AttemptRank::Discovery || matches!(refusal.kind, RefusalKind::Deserved | RefusalKind::Revision);
    Some(Failure::new(Rule::OpenFailed, Stage::Open, refusal.diagnosis.clone()).unless(Goal::Open, may_be_test))
}

/// The server answered `initialize` with another revision, and the client said no more.
fn handshake_abandoned(server: &Server) -> Option<Failure> {
    let opening: &Message = server.opening.as_ref()?;
    let (request, chosen) = (opening.request.as_ref()?, opening.result()?.get("protocolVersion")?);
    let (asked, name) = (request.param("protocolVersion")?, chosen.as_str()?);
    let wanted = asked.as_str().and_then(Revision::parse).filter(|wanted| wanted.name() != name)?;
    let cause = format!("the client asked for {wanted}, the server offered {}, and the client stopped", quote(name));
    let cure = "Upgrade the MCP SDK of the older side, so that both speak one revision.";
    let diagnosis = Diagnosis::new("revision", opening.at(chosen), cause, cure).related(request.at(asked), "asked for");
    let failure = Failure::new(Rule::OpenFailed, Stage::Open, diagnosis).unless(Goal::Open, true);
    Some(Failure { is_doubtful: server.abandoned.is_none(), ..failure })
}

/// The server did open in this run, so this is only a warning.
fn next_client_refused(server: &Server) -> Option<Failure> {
    let diagnosis = server.refused_opening.as_deref()?;
    let cause = format!("the server served one client, but refused the next: {}", diagnosis.cause);
    let cure = "Create a transport and a server object for each session, instead of sharing one among all.".to_owned();
    let diagnosis = Diagnosis { topic: "next client", cause, cure, ..diagnosis.clone() };
    Some(Failure { is_doubtful: true, ..Failure::new(Rule::OpenFailed, Stage::Open, diagnosis) })
}

fn list_failed(server: &Server) -> Option<Failure> {
    // Servers that declare resources commonly have no templates to list, and clients expect that.
    let declared = [(ListKind::Tools, "tools"), (ListKind::Prompts, "prompts"), (ListKind::Resources, "resources")];
    declared.into_iter().filter(|(_, name)| server.declares(name) && !server.has_gap).find_map(|(kind, _)| {
        let list = server.list(kind);
        let refusal = list.refusal.as_ref().filter(|_| list.entries.is_none() || list.is_cut_short)?;
        // Tests of a server's guards tend to send a list, since it needs no arguments.
        let may_be_test = match refusal.kind {
            RefusalKind::Failed | RefusalKind::Unanswered | RefusalKind::Unreachable => false,
            RefusalKind::Deserved => server.calls.results() > 0 || server.has_listed(),
            _ => server.calls.results() > 0,
        };
        if may_be_test || server.is_retrying(refusal) {
            return None;
        }
        let diagnosis = explained(refusal, server);
        let cause = match diagnosis.cause.contains(kind.method()) {
            _ if list.is_cut_short => format!("a later page of the list never came: {}", diagnosis.cause),
            true => diagnosis.cause,
            false => format!("`{}` never succeeded: {}", kind.method(), diagnosis.cause),
        };
        let failure = Failure::new(Rule::ListFailed, Stage::List, Diagnosis { cause, ..diagnosis });
        Some(match refusal.kind {
            RefusalKind::Deserved => failure.unless(Goal::Use, true),
            _ => failure.unless(Goal::List(kind), false),
        })
    })
}

/// The server was open, and then could not be reached again.
fn server_gone(server: &Server) -> Option<Failure> {
    let (diagnosis, is_certain) = match server.interruption.as_ref()? {
        Interruption::Unreachable(diagnosis) => (diagnosis, true),
        Interruption::Gateway { diagnosis, is_certain } => (diagnosis, *is_certain),
        _ => return None,
    };
    let what =
        if is_certain { "the server went away after it had opened" } else { "the last request did not get through" };
    let cause = format!("{what}: {}", diagnosis.cause);
    let mut diagnosis = Diagnosis { cause, ..(**diagnosis).clone() };
    if is_certain {
        diagnosis.cure = "Look in the server's log for why it stopped.".to_owned();
    }
    Some(Failure { is_doubtful: !is_certain, ..Failure::new(Rule::ServerUnreachable, Stage::Call, diagnosis) })
}

fn calls_failed(server: &Server) -> Option<Failure> {
    let refusal = server.refused_call.as_ref().filter(|_| server.calls.results() == 0 && !server.has_gap)?;
    if server.is_retrying(refusal) {
        return None;
    }
    // Beside a list that works, or in a recording that began late, the call may have been a test of an error.
    let is_lone_error = server.opening.is_none() && server.calls.failed == 1 && refusal.diagnosis.topic == "error";
    let is_login_stuck = refusal.kind == RefusalKind::Unauthorized
        && server
            .login
            .as_ref()
            .is_some_and(|login| login.step > LoginStep::Challenge && login.result != StepResult::Passed);
    let is_doubtful = (server.has_listed() || is_lone_error) && !is_login_stuck;
    if is_doubtful && server.interruption.is_some() {
        return None;
    }
    let diagnosis = explained(refusal, server);
    let cause = format!("no call succeeded: {}", diagnosis.cause);
    let failure = Failure::new(Rule::CallsFailed, Stage::Call, Diagnosis { cause, ..diagnosis });
    Some(Failure { is_doubtful, ..failure.unless(Goal::Call, true) })
}

/// It casts doubt on the server only if no other call succeeds.
pub fn call_timed_out(diagnosis: Diagnosis) -> Failure {
    Failure::new(Rule::CallTimedOut, Stage::Call, diagnosis)
}

pub fn connection_dropped(diagnosis: Diagnosis) -> Failure {
    Failure::new(Rule::ConnectionDropped, Stage::Call, diagnosis)
}

/// The client got through all the same, so this is no part of the outcome.
pub fn endpoint_redirected(diagnosis: Diagnosis) -> Failure {
    Failure::new(Rule::EndpointRedirected, Stage::Open, diagnosis)
}

fn session_lost(server: &Server) -> Option<Failure> {
    let Some(Interruption::SessionLost(diagnosis)) = &server.interruption else { return None };
    Some(Failure::new(Rule::SessionLost, Stage::Call, (**diagnosis).clone()))
}

fn login_lost(server: &Server) -> Option<Failure> {
    let login = server.login.as_ref().filter(|_| matches!(server.interruption, Some(Interruption::TokenRefused)))?;
    Some(Failure::new(Rule::LoginLost, Stage::Call, login.diagnosis.clone()))
}

fn nothing_offered(server: &Server) -> Option<Failure> {
    let opening = server.opening.as_ref().filter(|_| server.calls.results() == 0 && !server.has_gap)?;
    if server.lists.iter().any(|list| list.entries > Some(0) || list.is_faulty) {
        return None;
    }
    let capabilities = opening.result()?.get("capabilities").filter(|declared| declared.is_object())?;
    let has_members = |name| capabilities.get(name).into_iter().flat_map(Value::members).next().is_some();
    let declares_any = ["tools", "prompts", "resources"].into_iter().any(|name| server.declares(name));
    let diagnosis = if server.list(ListKind::Tools).entries == Some(0) {
        Diagnosis::new(
            "empty list",
            opening.at(capabilities),
            "the server opened, but its list of tools is empty and it listed nothing else",
            "Register the tools before the server starts to serve, on the server object that is connected. If the \
             list depends on the caller, check this client's credentials and scopes.",
        )
    } else if !declares_any && !has_members("experimental") && !has_members("extensions") {
        Diagnosis::new(
            "no capabilities",
            opening.at(capabilities),
            "the server declares no tools, resources or prompts, so clients ask it for none",
            "Declare each feature under `capabilities`, such as `\"tools\": {}`. Most SDKs do that for what is \
             registered before the server connects.",
        )
    } else {
        return None;
    };
    let failure = Failure::new(Rule::NothingOffered, Stage::List, diagnosis);
    Some(failure.unless(Goal::Call, true))
}

/// A 401 says little, and the login that followed says why the client never came back.
fn explained(refusal: &Refusal, server: &Server) -> Diagnosis {
    let login = server.login.as_ref().filter(|_| refusal.kind == RefusalKind::Unauthorized);
    login.map_or(&refusal.diagnosis, |login| &login.diagnosis).clone()
}
