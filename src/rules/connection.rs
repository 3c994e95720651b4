//! Whether a server worked, judged from what the engine has tracked of it.
//!
//! Most of these rules can speak only when the run is over, since a later success excuses an earlier refusal.

pub mod browser;
pub mod exit;
pub mod redirects;
pub mod refusals;
pub mod silence;
pub mod stderr;

use super::Findings;
use crate::capture::record::{Gap, GapReason};
use crate::protocol::Revision;
use crate::rulebook::{Rule, RuleInfo};
use crate::state::{
    Attempt, AttemptRank, Diagnosis, Head, Interruption, ListKind, Locate, LoginStep, Message, Refusal, RefusalKind,
    Server, Stage, StepResult, WireLocation,
};
use crate::syntax::json::Value;
use crate::syntax::text::quote;

/// What a rule that does not wait for the end of the run is asked to judge.
pub enum Trigger<E> {
    Event(E),
    RunEnd,
}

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

    pub fn doubtful_if(self, is_doubtful: bool) -> Failure {
        Failure { is_doubtful: self.is_doubtful || is_doubtful, ..self }
    }

    pub fn unless(self, goal: Goal, is_any_launch: bool) -> Failure {
        Failure { excuse: Some(Excuse { goal, is_any_launch }), ..self }
    }

    /// Returns true if the server did not work, and false if it only may not have.
    pub fn is_certain(&self) -> bool {
        <&RuleInfo>::from(self.rule).is_failure() && !self.is_doubtful
    }

    pub fn report(&self, out: &mut Findings) {
        let Diagnosis { topic, side, cause, cure, evidence, related } = &self.diagnosis;
        let draft = out.report(self.rule, evidence.against(*side), cause).topic(*topic).help(cure);
        related.iter().fold(draft.doubtful_if(self.is_doubtful), |draft, (place, label)| draft.related(place, label));
    }
}

/// Returns the first step at which the server failed, and leaves out what follows from it. Every rule is asked, so
/// that each one notes whether it was exercised.
pub fn first_failure(server: &Server, out: &mut Findings) -> Option<Failure> {
    exit::server_exited(Trigger::RunEnd, server, out);
    call_timed_out(Trigger::RunEnd, server, out);
    connection_dropped(Trigger::RunEnd, server, out);
    let (cors, login) = (cors_blocks_client(Trigger::RunEnd, server, out), login_failed(server, out));
    let (reach, open) = (server_unreachable(Trigger::RunEnd, server, out), open_failed(server, out));
    let (list, calls, offer) = (list_failed(server, out), calls_failed(server, out), nothing_offered(server, out));
    let lost = session_lost(server, out).or(login_lost(server, out));
    match server.is_established {
        true => cors.or(list).or(reach).or(calls).or(lost).or(open).or(offer),
        false if server.has_gap || server.attempt.as_ref().is_some_and(|last| server.is_retrying(&last.refusal)) => {
            None
        }
        false => cors.or(login).or(reach).or(open).or(offer),
    }
}

/// Counts `rule` as exercised at the server's latest result, if its successes have put the rule to the test.
fn exercised_if(is_tested: bool, rule: Rule, server: &Server, out: &mut Findings) {
    server.last_result.into_iter().filter(|_| is_tested).for_each(|place| out.exercised(rule, place));
}

/// The event is a response to a web page. It is `None` where the server shuts out a page that is not its client.
pub fn cors_blocks_client(trigger: Trigger<Option<Head>>, server: &Server, out: &mut Findings) -> Option<Failure> {
    let (rule, stage) = (Rule::CorsBlocksClient, if server.is_established { Stage::Call } else { Stage::Open });
    match trigger {
        Trigger::Event(Some(admitted)) => out.exercised(rule, admitted),
        Trigger::Event(None) => out.abstained(rule),
        Trigger::RunEnd => return Some(Failure::new(rule, stage, server.cors.as_deref()?.clone())),
    }
    None
}

pub fn message_too_large(gap: &Gap, location: WireLocation, server: &Server, out: &mut Findings) -> Option<Failure> {
    /// V8 holds no string of this size.
    const UNREADABLE_MIB: u64 = 512;
    let (rule, stage) = (Rule::MessageTooLarge, if server.is_established { Stage::Call } else { Stage::Open });
    let Some(size) = gap.size.filter(|_| gap.reason == GapReason::TooLarge).map(|bytes| bytes >> 20) else {
        out.abstained(rule);
        return None;
    };
    out.exercised(rule, location);
    let cause = format!("the {} sent a message of {size} MiB, which no JavaScript peer can read", location.from);
    let diagnosis = Diagnosis::new("", location, cause, <&RuleInfo>::from(rule).help()).against(location.from);
    (size >= UNREADABLE_MIB).then(|| Failure::new(rule, stage, diagnosis))
}

fn login_failed(server: &Server, out: &mut Findings) -> Option<Failure> {
    exercised_if(server.is_logged_in, Rule::LoginFailed, server, out);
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

/// The event is a command that could not be started.
pub fn server_unreachable(trigger: Trigger<Diagnosis>, server: &Server, out: &mut Findings) -> Option<Failure> {
    let rule = Rule::ServerUnreachable;
    if let Trigger::Event(diagnosis) = trigger {
        return Some(Failure::new(rule, Stage::Reach, diagnosis));
    }
    exercised_if(true, rule, server, out);
    if !server.is_established {
        let Refusal { kind, diagnosis } = &server.attempt.as_ref()?.refusal;
        return (*kind == RefusalKind::Unreachable).then(|| Failure::new(rule, Stage::Reach, diagnosis.clone()));
    }
    let (mut diagnosis, is_certain) = match server.interruption.as_ref()? {
        Interruption::Unreachable(diagnosis) => ((**diagnosis).clone(), true),
        Interruption::Gateway { diagnosis, is_certain } => ((**diagnosis).clone(), *is_certain),
        _ => return None,
    };
    if is_certain {
        diagnosis.cause.insert_str(0, "the server went away after it had opened: ");
        diagnosis.cure = "Look in the server's log for why it stopped.".to_owned();
    } else {
        diagnosis.cause.insert_str(0, "the last request did not get through: ");
    }
    Some(Failure::new(rule, Stage::Call, diagnosis).doubtful_if(!is_certain))
}

fn open_failed(server: &Server, out: &mut Findings) -> Option<Failure> {
    exercised_if(server.opening.is_some(), Rule::OpenFailed, server, out);
    let failure = |diagnosis| Failure::new(Rule::OpenFailed, Stage::Open, diagnosis);
    if server.is_established {
        let diagnosis = server.refused_opening.as_deref()?;
        let cause = format!("the server served one client, but refused the next: {}", diagnosis.cause);
        let cure = "Create a transport and a server object for each session, instead of sharing one among all.".into();
        // The server did open in this run, so this is only a warning.
        return Some(failure(Diagnosis { topic: "next client", cause, cure, ..diagnosis.clone() }).doubtful_if(true));
    }
    let Some(attempt) = &server.attempt else {
        // Without an answer yet, the recording may only have stopped too soon.
        out.abstained(Rule::OpenFailed);
        let diagnosis = other_revision_offered(server.opening.as_ref()?)?;
        return Some(failure(diagnosis).unless(Goal::Open, true).doubtful_if(server.abandoned.is_none()));
    };
    let Refusal { kind, diagnosis } = &attempt.refusal;
    let may_be_test =
        attempt.rank == AttemptRank::Discovery || matches!(kind, RefusalKind::Deserved | RefusalKind::Revision);
    let is_login = *kind == RefusalKind::Unauthorized && server.login.is_some();
    (!is_login).then(|| failure(diagnosis.clone()).unless(Goal::Open, may_be_test))
}

/// Explains a client that said no more, if the server answered its `initialize` with another revision.
fn other_revision_offered(opening: &Message) -> Option<Diagnosis> {
    let (request, chosen) = (opening.request.as_ref()?, opening.result()?.get("protocolVersion")?);
    let (asked, name) = (request.param("protocolVersion")?, chosen.as_str()?);
    let wanted = asked.as_str().and_then(Revision::parse).filter(|wanted| wanted.name() != name)?;
    let cause = format!("the client asked for {wanted}, the server offered {}, and the client stopped", quote(name));
    let cure = "Upgrade the MCP SDK of the older side, so that both speak one revision.";
    Some(Diagnosis::new("revision", opening.at(chosen), cause, cure).related(request.at(asked), "asked for"))
}

fn list_failed(server: &Server, out: &mut Findings) -> Option<Failure> {
    exercised_if(server.has_listed(), Rule::ListFailed, server, out);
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
            out.abstained(Rule::ListFailed);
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

fn calls_failed(server: &Server, out: &mut Findings) -> Option<Failure> {
    exercised_if(server.calls.results() > 0, Rule::CallsFailed, server, out);
    let refusal = server.refused_call.as_ref().filter(|_| server.calls.results() == 0 && !server.has_gap);
    // The tracker keeps no refusal that a call deserved.
    let Some(refusal) = refusal.filter(|refusal| !server.is_retrying(refusal)) else {
        if server.calls.failed > 0 {
            out.abstained(Rule::CallsFailed);
        }
        return None;
    };
    // Beside a list that works, or in a recording that began late, the call may have been a test of an error.
    let is_lone_error = server.opening.is_none() && server.calls.failed == 1 && refusal.diagnosis.topic == "error";
    let login = server.login.as_ref().filter(|_| refusal.kind == RefusalKind::Unauthorized);
    let is_login_stuck =
        login.is_some_and(|login| login.step > LoginStep::Challenge && login.result != StepResult::Passed);
    let is_doubtful = (server.has_listed() || is_lone_error) && !is_login_stuck;
    if is_doubtful && server.interruption.is_some() {
        return None;
    }
    let diagnosis = explained(refusal, server);
    let cause = format!("no call succeeded: {}", diagnosis.cause);
    let failure = Failure::new(Rule::CallsFailed, Stage::Call, Diagnosis { cause, ..diagnosis });
    Some(failure.unless(Goal::Call, true).doubtful_if(is_doubtful))
}

/// The event is a request that the client gave up on, and whether it had waited long enough for a timeout.
/// It casts doubt on the server only if no other call succeeds.
pub fn call_timed_out(trigger: Trigger<(Diagnosis, bool)>, server: &Server, out: &mut Findings) -> Option<Failure> {
    match trigger {
        Trigger::Event((diagnosis, true)) => return Some(Failure::new(Rule::CallTimedOut, Stage::Call, diagnosis)),
        Trigger::Event(_) => out.abstained(Rule::CallTimedOut),
        Trigger::RunEnd => exercised_if(server.calls.results() > 0, Rule::CallTimedOut, server, out),
    }
    None
}

/// The event is a dropped request that no retry has saved, and whether its stream is broken rather than resumable.
pub fn connection_dropped(trigger: Trigger<(Diagnosis, bool)>, server: &Server, out: &mut Findings) -> Option<Failure> {
    match trigger {
        Trigger::Event((diagnosis, true)) => {
            return Some(Failure::new(Rule::ConnectionDropped, Stage::Call, diagnosis));
        }
        Trigger::Event(_) => out.abstained(Rule::ConnectionDropped),
        Trigger::RunEnd => exercised_if(server.is_http(), Rule::ConnectionDropped, server, out),
    }
    None
}

/// The client got through all the same, so this is no part of the outcome.
pub fn endpoint_redirected(server: &Server, out: &mut Findings) {
    exercised_if(server.is_http(), Rule::EndpointRedirected, server, out);
    if let Some(diagnosis) = server.redirect.as_deref().filter(|_| server.is_established) {
        Failure::new(Rule::EndpointRedirected, Stage::Open, diagnosis.clone()).report(out);
    }
}

fn session_lost(server: &Server, out: &mut Findings) -> Option<Failure> {
    exercised_if(server.is_http() && server.calls.results() > 0, Rule::SessionLost, server, out);
    let Some(Interruption::SessionLost(diagnosis)) = &server.interruption else { return None };
    Some(Failure::new(Rule::SessionLost, Stage::Call, (**diagnosis).clone()))
}

fn login_lost(server: &Server, out: &mut Findings) -> Option<Failure> {
    exercised_if(server.is_logged_in, Rule::LoginLost, server, out);
    let login = server.login.as_ref().filter(|_| matches!(server.interruption, Some(Interruption::TokenRefused)))?;
    Some(Failure::new(Rule::LoginLost, Stage::Call, login.diagnosis.clone()))
}

fn nothing_offered(server: &Server, out: &mut Findings) -> Option<Failure> {
    exercised_if(server.opening.is_some(), Rule::NothingOffered, server, out);
    let opening = server.opening.as_ref().filter(|_| server.calls.results() == 0 && !server.has_gap)?;
    if server.lists.iter().any(|list| list.entries > Some(0) || list.is_faulty) {
        return None;
    }
    let capabilities = opening.result()?.get("capabilities").filter(|declared| declared.is_object())?;
    let has_members = |name| capabilities.get(name).into_iter().flat_map(Value::members).next().is_some();
    let declares_any = ["tools", "prompts", "resources"].into_iter().any(|name| server.declares(name));
    let (topic, cause, cure) = if server.list(ListKind::Tools).entries == Some(0) {
        (
            "empty list",
            "the server opened, but its list of tools is empty and it listed nothing else",
            "Register the tools before the server starts to serve, on the server object that is connected. If the \
             list depends on the caller, check this client's credentials and scopes.",
        )
    } else if !declares_any && !has_members("experimental") && !has_members("extensions") {
        (
            "no capabilities",
            "the server declares no tools, resources or prompts, so clients ask it for none",
            "Declare each feature under `capabilities`, such as `\"tools\": {}`. Most SDKs do that for what is \
             registered before the server connects.",
        )
    } else {
        return None;
    };
    let diagnosis = Diagnosis::new(topic, opening.at(capabilities), cause, cure);
    Some(Failure::new(Rule::NothingOffered, Stage::List, diagnosis).unless(Goal::Call, true))
}

/// A 401 says little, and the login that followed says why the client never came back.
fn explained(refusal: &Refusal, server: &Server) -> Diagnosis {
    let login = server.login.as_ref().filter(|_| refusal.kind == RefusalKind::Unauthorized);
    login.map_or(&refusal.diagnosis, |login| &login.diagnosis).clone()
}
