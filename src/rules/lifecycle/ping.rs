//! How often a peer pings, and what it answers.

use std::rc::Rc;
use std::time::Duration;

use crate::protocol::Side;
use crate::protocol::names::code;
use crate::rulebook::{Level, Rule};
use crate::rules::{Check, Findings};
use crate::state::{Burst, Call, Context, ErrorCause, Message};
use crate::syntax::text::quote;

const MOST_PINGS: u32 = 60;
const WINDOW: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Pings([Burst; 2]);

impl Check for Pings {
    fn request(&mut self, request: &Rc<Message>, cx: &Context, out: &mut Findings) {
        if request.method() == "ping" && !cx.session.shared && cx.now.is_some() {
            ping_flood(request, &mut self.0[usize::from(request.location.from != Side::Client)], out);
        }
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        if response.method() == "ping"
            && !cx.is_refused()
            && call.cancelled.get().is_none()
            && cx.is_valid(&call.request)
        {
            ping_answer_wrong(response, &call.request, cx, out);
        }
    }
}

fn ping_flood(ping: &Message, burst: &mut Burst, out: &mut Findings) {
    let text = || format!("the {} sent more than {MOST_PINGS} pings within {} s", ping.location.from, WINDOW.as_secs());
    out.report_if(burst.count(&ping.location, WINDOW) == MOST_PINGS + 1, Rule::PingFlood, ping, text);
}

fn ping_answer_wrong(response: &Message, ping: &Message, cx: &Context, out: &mut Findings) {
    let (rule, from, code) = (Rule::PingAnswerWrong, response.location.from, response.error_code());
    let mut members = response.result().into_iter().flat_map(|result| result.members());
    if let Some((name, value)) = members.find(|(name, _)| !matches!(*name, "_meta" | "resultType")) {
        let text = format!("the result of `ping` holds {}, but has to be empty", quote(name));
        out.report(rule, response.at(value.key()), text).topic("not empty");
    } else if code == Some(code::METHOD_NOT_FOUND) {
        out.report(rule, response, format!("the {from} does not know `ping`"));
    } else if let Some(code) = code {
        let is_excused =
            matches!(ErrorCause::of(response), ErrorCause::RateLimit | ErrorCause::Cancelled | ErrorCause::Token);
        if is_excused || !is_plain(ping) {
            return out.undecided(rule);
        }
        // Many servers turn down everything until the handshake is over.
        let is_early = cx.session.handshake.request.is_some() && cx.session.handshake.initialized.is_none();
        if code == code::INVALID_PARAMS && ping.param("_meta").is_some() && !is_early {
            let text = format!("the {from} refuses a `ping` for its `_meta`");
            out.report(rule, response, text).topic("_meta").at_most(Level::Should);
        } else {
            let text = format!("the {from} answered `ping` with error {code} instead of an empty result");
            // Some servers refuse credentials with a code of their own, and the status 200.
            let may_be_login = code > code::INVALID_REQUEST && cx.exchange.is_some_and(|it| it.credential().is_some());
            out.report(rule, response, text).topic("error").should_unless(!is_early && !may_be_login);
        }
    } else {
        out.exercised(rule, response);
    }
}

/// Returns true if the ping is short, stands alone and has no params but `_meta`.
fn is_plain(ping: &Message) -> bool {
    const SHORT_BYTES: usize = 400;
    ping.is_bare() && !ping.is_batched() && ping.value().raw().len() < SHORT_BYTES
}
