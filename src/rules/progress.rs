use std::rc::Rc;
use std::time::Duration;

use super::registry::PerSession;
use super::{Check, Findings};
use crate::protocol::Side;
use crate::protocol::names::meta;
use crate::rulebook::Rule;
use crate::state::{
    Burst, Call, Context, Evidence, Exchange, Id, Locate, Message, Purpose, Table, Transport, WireLocation,
    created_task,
};
use crate::syntax::json::{Kind, Value};

/// More than any screen can show.
const MOST_UPDATES_A_SECOND: u32 = 200;

pub type Checks = PerSession<Progress>;

/// The side that reports, the exchange if the session has several clients, and the token.
type Key = (Side, Option<u64>, Id);

#[derive(Default)]
pub struct Progress {
    tokens: Table<Key, Token, 1024>,
}

#[derive(Default)]
struct Token {
    /// The id of the request that supplied it, and where.
    request: Option<(Id, Evidence)>,
    /// An earlier request that still held it, which makes its updates impossible to attribute.
    rival: Option<(Id, Evidence)>,
    latest: Option<(f64, Evidence)>,
    response: Option<WireLocation>,
    burst: Burst,
}

fn key(reporter: Side, location: &WireLocation, token: Value, cx: &Context) -> Key {
    (reporter, location.exchange.filter(|_| cx.session.shared), Id::of(token))
}

impl Check for Progress {
    fn request(&mut self, request: &Rc<Message>, cx: &Context, out: &mut Findings) {
        let (Some(token), Some(id)) = (request.meta(meta::PROGRESS_TOKEN), &request.id) else { return };
        let (from, place) = (request.location.from, request.at(token).evidence());
        let key = key(from.peer(), &request.location, token, cx);
        let is_running = |(holder, supplied): &(Id, Evidence)| {
            let mut calls = cx.session.calls.open_with_id(from, holder);
            holder != id
                && !cx.session.missed_since(from.peer(), &supplied.location)
                && calls.any(|call| {
                    call.request.location.sequence == supplied.location.sequence
                        && call.cancelled.get().is_none()
                        && call.disconnected.get().is_none()
                })
        };
        let rival = self.tokens.remove(&key).and_then(|token| token.request).filter(is_running);
        match &rival {
            // Over HTTP, only the earlier request's answer shows that it was accepted and still running.
            Some((_, earlier)) if cx.session.transport == Transport::Stdio => {
                progress_token_reused(&place, earlier, out)
            }
            Some(_) => {}
            None => out.exercised(Rule::ProgressTokenReused, &place),
        }
        self.tokens.insert(key, Token { request: Some((id.clone(), place)), rival, ..Token::default() });
    }

    fn notification(&mut self, update: &Rc<Message>, cx: &Context, out: &mut Findings) {
        if update.method() != "notifications/progress" || update.faults.has(Rule::MethodWrongDirection) {
            return;
        }
        let Some(token) =
            update.param("progressToken").filter(|token| matches!(token.kind(), Kind::String | Kind::Number))
        else {
            return;
        };
        let forgot = self.tokens.forgot();
        let state =
            self.tokens.get_or_insert_with(key(update.location.from, &update.location, token, cx), Token::default);
        if progress_token_unknown(update, token, state.request.is_some(), forgot, cx, out) || state.rival.is_some() {
            return;
        }
        state.progress_after_response(update, cx, out);
        state.progress_not_increasing(update, cx, out);
        if cx.now.is_some() {
            let count = state.burst.count(&update.location, Duration::from_secs(1));
            out.report_if(count == MOST_UPDATES_A_SECOND + 1, Rule::ProgressFlood, update, || {
                format!("one request got more than {MOST_UPDATES_A_SECOND} progress updates within a second")
            });
        }
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        let Some(token) = call.request.meta(meta::PROGRESS_TOKEN) else { return };
        let Some(state) = self.tokens.get_mut(&key(response.location.from, &call.request.location, token, cx)) else {
            return;
        };
        let Some((holder, supplied)) = &state.request else { return };
        if *holder == call.id {
            // A task keeps its token, and progress may cross a cancellation.
            let is_over = created_task(response).is_none() && call.cancelled.get().is_none();
            state.response = is_over.then_some(response.location);
        } else if let Some((_, earlier)) = state.rival.as_ref().filter(|(rival, _)| *rival == call.id)
            && cx.session.transport != Transport::Stdio
            && !cx.is_refused()
            && supplied.location.precedes(&response.location)
        {
            progress_token_reused(supplied, earlier, out);
        }
    }
}

impl Token {
    fn progress_after_response(&self, update: &Message, cx: &Context, out: &mut Findings) {
        let Some((id, supplied)) = &self.request else { return };
        // Order holds only within one stream.
        let response = self.response.filter(|response| response.exchange == update.location.exchange);
        match response.filter(|_| !cx.session.missed_since(update.location.from.peer(), &supplied.location)) {
            Some(response) => {
                out.report(
                    Rule::ProgressAfterResponse,
                    update,
                    format!("progress for request {id} came after its response"),
                )
                .related(response, "the response");
            }
            None => out.exercised(Rule::ProgressAfterResponse, update),
        }
    }

    fn progress_not_increasing(&mut self, update: &Message, cx: &Context, out: &mut Findings) -> Option<()> {
        let progress = update.param("progress")?;
        let (value, place) = (progress.as_f64()?, update.at(progress));
        let (before, earlier) = self.latest.replace((value, place.evidence()))?;
        let may_be_reused = cx.session.missed_since(update.location.from.peer(), &earlier.location);
        if earlier.location.exchange == update.location.exchange && self.response.is_none() && !may_be_reused {
            out.report_if(value <= before, Rule::ProgressNotIncreasing, place, || {
                format!("progress went from {before} to {value}")
            })
            .related(earlier, "the previous update for this token");
        }
        Some(())
    }
}

fn progress_token_reused(place: &Evidence, earlier: &Evidence, out: &mut Findings) {
    let text = format!("the {} used the progress token of a request that is still running", place.location.from);
    out.report(Rule::ProgressTokenReused, place, text).related(earlier, "the earlier request");
}

/// Whether it is.
fn progress_token_unknown(
    update: &Message,
    token: Value,
    supplied: bool,
    forgot: bool,
    cx: &Context,
    out: &mut Findings,
) -> bool {
    let from = update.location.from;
    let knows_tokens = match cx.exchange {
        // Among several clients, only the requests of this POST are known to be this one's.
        Some(post) if cx.session.shared => {
            // Other rules judge progress on a subscription, or on another request's stream.
            let holds = |call: &Rc<Call>| call.request.meta(meta::PROGRESS_TOKEN).is_some_and(|own| own.same_as(token));
            post.purpose == Purpose::Post
                && post.calls.first().is_some_and(|call| !call.request.method().starts_with("subscriptions/"))
                && (supplied
                    || !is_about_tasks(post, cx)
                        && !post.calls.iter().chain(cx.session.calls.open().rev().take(256)).any(holds))
        }
        _ => {
            cx.session.heard_all_from(from.peer()) && !forgot && (from == Side::Server || !update.location.approximate)
        }
    };
    if knows_tokens {
        out.report_if(!supplied, Rule::ProgressTokenUnknown, update.at(token), || {
            format!("the {from} reported progress for the token {}, which no request supplied", Id::of(token))
        });
    }
    knows_tokens && !supplied
}

/// A task keeps its token after its first response, and may report on any later stream.
fn is_about_tasks(post: &Exchange, cx: &Context) -> bool {
    !cx.session.tasks.is_empty() || post.calls.iter().any(|call| call.request.method().starts_with("tasks/"))
}
