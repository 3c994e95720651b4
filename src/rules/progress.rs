//! Progress tokens, and the notifications that use them.

use std::rc::Rc;
use std::time::Duration;

use super::registry::PerSession;
use super::{Check, Findings};
use crate::protocol::Side;
use crate::rulebook::{Level, Rule};
use crate::state::progress::{MAX_TOKENS, Token, TokenKey};
use crate::state::{Burst, Call, Context, Evidence, Id, Locate, Message, Purpose, Table, Transport};
use crate::syntax::json::{Kind, Value};

/// More than any screen can show.
const MOST_UPDATES_A_SECOND: u32 = 200;

pub type Checks = PerSession<Progress>;

#[derive(Default)]
pub struct Progress(Table<TokenKey, Updates, MAX_TOKENS>);

/// The latest value and the rate of a token's updates, since a request last supplied it.
#[derive(Default)]
struct Updates {
    latest: Option<(f64, Evidence)>,
    burst: Burst,
}

impl Check for Progress {
    fn request(&mut self, request: &Rc<Message>, cx: &Context, out: &mut Findings) {
        if let Some(token) = request.progress_token().filter(|_| request.id.is_some()) {
            progress_token_reused(request, token, cx, out);
            self.0.remove(&cx.session.token_key(request, token));
        }
    }

    fn notification(&mut self, update: &Rc<Message>, cx: &Context, out: &mut Findings) {
        if update.method() != "notifications/progress" || update.faults.has(Rule::MethodWrongDirection) {
            return;
        }
        let is_token = |token: &Value| matches!(token.kind(), Kind::String | Kind::Number);
        let Some(token) = update.param("progressToken").filter(is_token) else { return };
        let (key, tokens) = (cx.session.token_key(update, token), &cx.session.progress.supplied);
        let (supplied, forgot) = (tokens.get(&key), tokens.forgot() || self.0.forgot());
        let is_unknown = progress_token_unknown(update, token, supplied.is_some(), forgot, cx, out);
        let updates = self.0.get_or_insert_with(key, Updates::default);
        if !is_unknown && supplied.is_none_or(|token| !token.is_contested) {
            progress_after_response(update, supplied, cx, out);
            progress_not_increasing(update, supplied, updates, cx, out);
            progress_flood(update, &mut updates.burst, cx, out);
        }
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        if let Some(token) = call.request.progress_token() {
            progress_token_reused(response, token, cx, out);
        }
    }
}

/// On stdio the later request shows it. Over HTTP, only the earlier request's response shows that this was accepted
/// and still running.
fn progress_token_reused(message: &Message, token: Value, cx: &Context, out: &mut Findings) {
    let (rule, session, is_stdio) = (Rule::ProgressTokenReused, cx.session, cx.session.transport == Transport::Stdio);
    let (place, earlier) = match &message.request {
        None => match session.rival_holder(message, token) {
            None => {
                let Some(handle) = running_task(message, token, cx) else { return out.exercised(rule, message) };
                let text = format!("the {} used the progress token of an unfinished task", message.location.from);
                out.report(rule, message.at(token), text).related(handle, "the task").at_most(Level::Should);
                return;
            }
            Some((_, earlier)) if is_stdio => (message.at(token).evidence(), earlier),
            Some(_) => return out.abstained(rule),
        },
        Some(request) if !is_stdio && !cx.is_refused() => {
            let state = session.progress.supplied.get(&session.token_key(request, token));
            let Some(Token { holder: (_, later), rival: Some((id, earlier)), .. }) = state else { return };
            if request.id.as_ref() != Some(id) || !later.location.precedes(&message.location) {
                return;
            }
            (later.clone(), earlier)
        }
        Some(_) => return,
    };
    let text = format!("the {} used the progress token of a request that is still running", place.location.from);
    out.report(rule, place, text).related(earlier, "the earlier request");
}

/// The handle of a task of 2025-11-25 that, for all the sender of `request` has been told, still holds `token`.
fn running_task(request: &Message, token: Value, cx: &Context) -> Option<Evidence> {
    let is_unsure = || cx.session.shared || request.location.may_lack_streams();
    if cx.session.tasks.is_empty() || is_unsure() || request.method().starts_with("tasks/") {
        return None;
    }
    let tasks = cx.endpoint.tasks.borrow();
    let task = tasks.with_token(request.location.from.peer(), token, cx).filter(|task| task.is_legacy())?;
    let is_running = task.ended.is_none() && !task.polling.is_excused && task.is_retained(cx);
    (is_running && task.is_followed_here(cx)).then(|| task.handle.clone())
}

/// Returns true if the client reports on a request that may have come on a stream which the file lacks.
fn may_be_for_unseen_request(update: &Message) -> bool {
    update.location.from == Side::Client && update.location.may_lack_streams()
}

/// Returns true if it is certain that no request supplied the token.
fn progress_token_unknown(
    update: &Message,
    token: Value,
    is_supplied: bool,
    forgot: bool,
    cx: &Context,
    out: &mut Findings,
) -> bool {
    let (from, session) = (update.location.from, cx.session);
    let knows_tokens = match cx.exchange {
        // Among several clients, only the requests of this POST are known to be this one's.
        Some(post) if session.shared => {
            let is_for = |call: &Rc<Call>, prefix| call.request.method().starts_with(prefix);
            // In the handshake era a task keeps its token after its first response, and may report on any stream.
            let may_be_tasks = || !session.tasks.is_empty() || post.calls.iter().any(|call| is_for(call, "tasks/"));
            // Other rules judge progress on a subscription, or in that era on another request's stream.
            let mut recent = post.calls.iter().chain(session.calls.open().rev().take(256));
            post.purpose == Purpose::Post
                && post.calls.first().is_some_and(|call| !is_for(call, "subscriptions/"))
                && (is_supplied
                    || update.location.revisions.is_stateless()
                    || !may_be_tasks() && !recent.any(|call| call.holds_token(token)))
        }
        _ => session.heard_all_from(from.peer()) && !forgot && (from == Side::Server || !update.location.approximate),
    };
    if knows_tokens && !is_supplied && from == Side::Client && cx.may_lack_server_requests(&update.location) {
        out.undecided(Rule::ProgressTokenUnknown);
        return false;
    } else if knows_tokens {
        let (id, requests) = (Id::of(token), if session.shared { "request of this stream" } else { "request" });
        let text = || format!("the {from} reported progress for the token {id}, which no {requests} supplied");
        out.report_if(!is_supplied, Rule::ProgressTokenUnknown, update.at(token), text)
            .should_unless(!may_be_for_unseen_request(update));
    } else {
        out.abstained(Rule::ProgressTokenUnknown);
    }
    knows_tokens && !is_supplied
}

fn progress_after_response(update: &Message, token: Option<&Token>, cx: &Context, out: &mut Findings) {
    let Some(Token { holder: (id, supplied), response, .. }) = token else { return };
    let may_be_reused = cx.session.missed_since(update.location.from.peer(), &supplied.location);
    // The rules of subscriptions judge progress that is sent on one.
    let is_subscribed = || cx.session.subscription_of(update, cx.exchange).is_some();
    let response = response.filter(|_| !may_be_reused && !is_subscribed());
    let Some((response, level)) = response.and_then(|response| Some((response, cx.sent_after(&response, update)?)))
    else {
        return out.exercised(Rule::ProgressAfterResponse, update);
    };
    out.report(Rule::ProgressAfterResponse, update, format!("progress for request {id} came after its response"))
        .related(response, "the response")
        .at_most(level)
        .should_unless(!may_be_for_unseen_request(update));
}

fn progress_not_increasing(
    update: &Message,
    token: Option<&Token>,
    seen: &mut Updates,
    cx: &Context,
    out: &mut Findings,
) {
    let Some(progress) = update.param("progress") else { return };
    let (Some(value), place) = (progress.as_f64(), update.at(progress)) else { return };
    let Some((before, earlier)) = seen.latest.replace((value, place.evidence())) else {
        return out.abstained(Rule::ProgressNotIncreasing);
    };
    let is_over = token.is_some_and(|token| token.response.is_some());
    let may_be_reused = cx.session.missed_since(update.location.from.peer(), &earlier.location);
    if cx.sent_after(&earlier.location, update) == Some(Level::Must) && !is_over && !may_be_reused {
        let text = || format!("progress went from {before} to {value}");
        out.report_if(value <= before, Rule::ProgressNotIncreasing, place, text)
            .related(earlier, "the previous update for this token")
            .should_unless(token.is_some() || !may_be_for_unseen_request(update));
    }
}

fn progress_flood(update: &Message, burst: &mut Burst, cx: &Context, out: &mut Findings) {
    if cx.now.is_some() {
        let count = burst.count(&update.location, Duration::from_secs(1));
        let text = || format!("one request got more than {MOST_UPDATES_A_SECOND} progress updates within a second");
        out.report_if(count == MOST_UPDATES_A_SECOND + 1, Rule::ProgressFlood, update, text);
    }
}
