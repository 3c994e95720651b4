//! The log messages that a server sends, and the level that its client asks for.

use std::rc::Rc;
use std::time::Duration;

use super::refusal::expect_invalid_params;
use super::registry::{PerSession, SkipPlainCalls};
use super::security::leaks::{Scan, start_of};
use super::security::patterns::{PERSONAL_DATA, is_impersonal};
use super::{Check, Findings};
use crate::protocol::Side;
use crate::protocol::names::{header, meta};
use crate::rulebook::{Level, Rule};
use crate::state::{Burst, Call, Context, Exchange, Id, Message, Purpose, Table, WireLocation};
use crate::syntax::json::Value;

pub const LOG: &str = "notifications/message";
const SET_LEVEL: &str = "logging/setLevel";
const LEVELS: [&str; 8] = ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];
const MOST_PER_SECOND: u32 = 200;

pub type Checks = SkipPlainCalls<PerSession<Logging>>;

#[derive(Default)]
pub struct Logging {
    /// The unanswered stateless requests that asked for logs. Once one is forgotten, the rule abstains or reports
    /// lower.
    listening: Table<Id, (), 1024>,
    /// Whether any request has asked for logs.
    asked: bool,
    logs: Burst,
    /// The level that the server last agreed to, and its answer. `None` while another is asked for.
    floor: Option<(usize, WireLocation)>,
}

impl Check for Logging {
    fn request(&mut self, request: &Rc<Message>, _: &Context, out: &mut Findings) {
        self.floor.take_if(|_| request.method() == SET_LEVEL);
        let (Some(_), Some(id)) = (request.meta(meta::LOG_LEVEL), &request.id) else { return };
        self.logging_deprecated(request, out);
        self.asked = true;
        if request.method() != "subscriptions/listen" {
            self.listening.insert(id.clone(), ());
        }
    }

    fn notification(&mut self, log: &Rc<Message>, cx: &Context, out: &mut Findings) {
        if log.method() != LOG || log.location.from != Side::Server {
            return;
        }
        // A stateless server on HTTP sends logs only in answer to a POST.
        let is_on_post = |exchange: &Exchange| exchange.purpose == Purpose::Post && !exchange.posted.is_empty();
        if let Some(duty) = cx.stateless_duty(log).filter(|_| cx.exchange.is_none_or(is_on_post)) {
            let request = cx.exchange.and_then(|exchange| exchange.posted.first()).map(Rc::as_ref);
            if !log_on_subscription(log, request, out) {
                self.log_not_requested(log, request, duty, cx, out);
            }
        }
        self.log_below_level(log, cx, out);
        self.log_flood(log, cx, out);
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        if call.sender() != Side::Client {
            return;
        }
        self.listening.remove(&call.id);
        if response.method() == SET_LEVEL {
            let level = call.request.param("level").filter(|_| response.result().is_some());
            self.floor = level.and_then(rank).map(|rank| (rank, response.location));
        }
        log_level_unchecked(&call.request, response, cx, out);
        self.logging_deprecated(response, out);
    }
}

impl Logging {
    /// `message` is a request that sets a `logLevel`, or any response of the server's.
    fn logging_deprecated(&self, message: &Message, out: &mut Findings) {
        let (used, text) = match message.result() {
            Some(result) if message.method() == "server/discover" => (
                result.path(&["capabilities", "logging"]),
                "the server declares the `logging` capability, which is deprecated",
            ),
            None if !self.asked && !message.kind.is_response() => {
                (message.meta(meta::LOG_LEVEL), "the client asks for logs, which are deprecated")
            }
            _ => return out.abstained(Rule::LoggingDeprecated),
        };
        out.report_if(used.is_some(), Rule::LoggingDeprecated, message.at(used.unwrap_or(message.value())), || text);
    }

    fn log_flood(&mut self, log: &Message, cx: &Context, out: &mut Findings) {
        // A resumed stream replays its backlog at once.
        let is_replay = cx.exchange.and_then(|exchange| exchange.request_head().get(header::LAST_EVENT_ID)).is_some();
        if !is_replay && !cx.session.shared && cx.now.is_some() {
            let overflows = self.logs.count(&log.location, Duration::from_secs(1)) == MOST_PER_SECOND + 1;
            let text = || format!("the server sent more than {MOST_PER_SECOND} log messages in a second");
            out.report_if(overflows, Rule::LogFlood, log, text);
        }
    }

    fn log_below_level(&self, log: &Message, cx: &Context, out: &mut Findings) {
        let Some((floor, asked)) = self.floor_for(log, cx) else { return out.abstained(Rule::LogBelowLevel) };
        let Some((level, sent)) = log.param("level").and_then(|level| Some((level, rank(level)?))) else { return };
        out.report_if(sent < floor, Rule::LogBelowLevel, log.at(level), || {
            format!("the server logs at {}, though the client asked for `{}` and above", Id::of(level), LEVELS[floor])
        })
        .related(asked, "the level was set here");
    }

    /// Returns the lowest level that the client is known to want for `log`, and where it was set.
    fn floor_for(&self, log: &Message, cx: &Context) -> Option<(usize, WireLocation)> {
        if log.location.revisions.is_stateless() {
            let request = cx.exchange?.sole_request()?;
            return Some((rank(request.meta(meta::LOG_LEVEL)?)?, request.location));
        }
        // On another stream, the log may be older than the answer.
        let begun = cx.exchange.map_or(log.location, |exchange| exchange.request.0);
        let is_known = !cx.session.shared && cx.exchange.is_none_or(|exchange| exchange.purpose == Purpose::Post);
        self.floor.filter(|(_, set)| is_known && set.precedes(&begun) && !cx.session.missed_since(Side::Client, set))
    }

    fn log_not_requested(
        &self,
        log: &Message,
        request: Option<&Message>,
        duty: Level,
        cx: &Context,
        out: &mut Findings,
    ) {
        let rule = Rule::LogNotRequested;
        if let Some(request) = request {
            let text = || "the server sent a log message for a request that set no `logLevel`";
            let is_unwanted = request.meta(meta::LOG_LEVEL).is_none();
            out.report_if(is_unwanted, rule, log, text).at_most(duty).related(request, "the request");
        } else if cx.session.is_seen_whole() && cx.session.unreadable[0].is_none() && !self.listening.forgot() {
            // On stdio a log names no request, so any pending one that asked may account for it.
            let text = || "the server sent a log message although no pending request set a `logLevel`";
            out.report_if(self.listening.is_empty(), rule, log, text).at_most(duty);
        }
    }
}

/// Returns true if it reported `log`.
fn log_on_subscription(log: &Message, request: Option<&Message>, out: &mut Findings) -> bool {
    let is_on_subscription = log.meta(meta::SUBSCRIPTION_ID).is_some()
        || request.is_some_and(|request| request.method() == "subscriptions/listen");
    let text = || "the server sent a log message on a `subscriptions/listen` stream";
    out.report_if(is_on_subscription, Rule::LogOnSubscription, log, text);
    is_on_subscription
}

fn log_level_unchecked(request: &Message, response: &Message, cx: &Context, out: &mut Findings) {
    let is_stateless = request.location.revisions.is_stateless();
    let level = if is_stateless {
        request.meta(meta::LOG_LEVEL).filter(|_| cx.stateless_duty(response).is_some())
    } else {
        request.param("level").filter(|_| request.method() == SET_LEVEL)
    };
    let Some(level) = level else { return };
    let None = rank(level) else { return out.abstained(Rule::LogLevelUnchecked) };
    // A stateless server without logging may ignore the key.
    let lacks_logging = cx.capabilities(Side::Server, response).is_some_and(|all| all.get("logging").is_none());
    let if_served = if is_stateless && lacks_logging { Level::Advice } else { Level::Should };
    let described = format!("a request with the unknown log level {}", Id::of(level));
    expect_invalid_params(Rule::LogLevelUnchecked, response, (&described, request.at(level)), if_served, cx, out);
}

pub fn log_holds_secret(log: &Scan, out: &mut Findings) {
    log.report_first(Rule::LogHoldsSecret, true, |text| log.credential_in(text).or_else(|| log.secret_in(text)), out);
}

pub fn log_holds_personal_data(log: &Scan, out: &mut Findings) {
    let find = |text: &str| {
        let (name, _) = PERSONAL_DATA.find(start_of(text), |found| !is_impersonal(found))?;
        log.secret_in(text).is_none().then(|| (Level::Advice, format!("what looks like {name}")))
    };
    log.report_first(Rule::LogHoldsPersonalData, true, find, out);
}

fn rank(level: Value) -> Option<usize> {
    LEVELS.iter().position(|name| level.as_str() == Some(name))
}
