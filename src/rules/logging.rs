use std::rc::Rc;
use std::time::Duration;

use super::refusal::expect_invalid_params;
use super::registry::PerSession;
use super::{Check, Findings};
use crate::protocol::Side;
use crate::protocol::names::{header, meta};
use crate::rulebook::{Level, Rule};
use crate::state::{Burst, Call, Context, Id, Message, Purpose, Table, WireLocation};
use crate::syntax::json::Value;

pub const LOG: &str = "notifications/message";
const SET_LEVEL: &str = "logging/setLevel";
const LEVELS: [&str; 8] = ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];
const MOST_PER_SECOND: u32 = 200;
const REMEMBERED_REQUESTS: usize = 1024;

pub type Checks = PerSession<Logging>;

#[derive(Default)]
pub struct Logging {
    /// The unanswered stateless requests that asked for logs.
    listening: Table<Id, (), REMEMBERED_REQUESTS>,
    /// Whether any request did.
    asked: bool,
    logs: Burst,
    /// The level that the server last agreed to, and its answer. `None` while another is asked for.
    floor: Option<(usize, WireLocation)>,
}

impl Check for Logging {
    fn request(&mut self, request: &Rc<Message>, _: &Context, out: &mut Findings) {
        self.floor.take_if(|_| request.method() == SET_LEVEL);
        let (Some(level), Some(id)) = (request.meta(meta::LOG_LEVEL), &request.id) else { return };
        if !std::mem::replace(&mut self.asked, true) {
            out.report(Rule::LoggingDeprecated, request.at(level), "the client asks for logs, which are deprecated");
        }
        if request.method() != "subscriptions/listen" {
            self.listening.insert(id.clone(), ());
        }
    }

    fn notification(&mut self, log: &Rc<Message>, cx: &Context, out: &mut Findings) {
        if log.method() != LOG || log.location.from != Side::Server {
            return;
        }
        if let Some(duty) = cx.stateless_duty(log) {
            self.unwanted(log, duty, cx, out);
        }
        self.below_level(log, cx, out);
        // A resumed stream replays its backlog at once.
        let is_replay =
            cx.exchange.is_some_and(|exchange| exchange.request_head().get(header::LAST_EVENT_ID).is_some());
        if !is_replay && !cx.session.shared && cx.now.is_some() {
            let overflows = self.logs.count(&log.location, Duration::from_secs(1)) == MOST_PER_SECOND + 1;
            out.report_if(overflows, Rule::LogFlood, log, || {
                format!("the server sent more than {MOST_PER_SECOND} log messages in a second")
            });
        }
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
        unknown_level(&call.request, response, cx, out);
        if let Some(declared) = response.result().filter(|_| response.method() == "server/discover") {
            let logging = declared.path(&["capabilities", "logging"]);
            out.report_if(
                logging.is_some(),
                Rule::LoggingDeprecated,
                response.at(logging.unwrap_or(declared)),
                || "the server declares the `logging` capability, which is deprecated",
            );
        }
    }
}

impl Logging {
    fn below_level(&self, log: &Message, cx: &Context, out: &mut Findings) -> Option<()> {
        let (floor, asked) = if log.location.revisions.is_stateless() {
            let request = cx.exchange?.sole_request()?;
            (rank(request.meta(meta::LOG_LEVEL)?)?, request.location)
        } else {
            // On another stream, the log may be older than the answer.
            let begun = cx.exchange.map_or(log.location, |exchange| exchange.request.0);
            let is_in_force = |(_, set): &(usize, WireLocation)| {
                set.precedes(&begun) && !cx.session.shared && !cx.session.missed_since(Side::Client, set)
            };
            self.floor
                .filter(is_in_force)
                .filter(|_| cx.exchange.is_none_or(|exchange| exchange.purpose == Purpose::Post))?
        };
        let level = log.param("level")?;
        out.report_if(rank(level)? < floor, Rule::LogBelowLevel, log.at(level), || {
            format!("the server logs at {}, though the client asked for `{}` and above", Id::of(level), LEVELS[floor])
        })
        .related(asked, "the level was set here");
        Some(())
    }

    fn unwanted(&self, log: &Message, duty: Level, cx: &Context, out: &mut Findings) -> Option<()> {
        let carrier = match cx.exchange {
            Some(exchange) if exchange.purpose == Purpose::Post => Some(exchange.posted.first()?),
            Some(_) => return None,
            None => None,
        };
        let on_subscription = log.meta(meta::SUBSCRIPTION_ID).is_some()
            || carrier.is_some_and(|request| request.method() == "subscriptions/listen");
        out.report_if(
            on_subscription,
            Rule::LogOnSubscription,
            log,
            || "the server sent a log message on a `subscriptions/listen` stream",
        );
        if on_subscription {
            return None;
        }
        let session = cx.session;
        match carrier {
            Some(request) => {
                out.report_if(
                    request.meta(meta::LOG_LEVEL).is_none(),
                    Rule::LogNotRequested,
                    log,
                    || "the server sent a log message for a request that set no `logLevel`",
                )
                .at_most(duty)
                .related(request, "the request");
            }
            // On stdio a log names no request, so any pending one that asked may account for it.
            None if session.is_seen_whole() && session.unreadable[0].is_none() && !self.listening.forgot() => {
                out.report_if(
                    self.listening.is_empty(),
                    Rule::LogNotRequested,
                    log,
                    || "the server sent a log message although no pending request set a `logLevel`",
                )
                .at_most(duty);
            }
            None => {}
        }
        Some(())
    }
}

fn unknown_level(request: &Message, response: &Message, cx: &Context, out: &mut Findings) -> Option<()> {
    let (level, if_served) = if request.location.revisions.is_stateless() {
        let level = request.meta(meta::LOG_LEVEL).filter(|_| cx.stateless_duty(response).is_some())?;
        // A server without logging may ignore the key.
        let logs = cx.capabilities(Side::Server, response).is_none_or(|declared| declared.get("logging").is_some());
        (level, if logs { Level::Should } else { Level::Advice })
    } else {
        (request.param("level").filter(|_| request.method() == SET_LEVEL)?, Level::Should)
    };
    if rank(level).is_none() {
        let described = format!("a request with the unknown log level {}", Id::of(level));
        expect_invalid_params(Rule::LogLevelUnchecked, response, (&described, request.at(level)), if_served, cx, out);
    }
    Some(())
}

fn rank(level: Value) -> Option<usize> {
    LEVELS.iter().position(|name| level.as_str() == Some(name))
}
