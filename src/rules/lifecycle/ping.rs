use std::rc::Rc;
use std::time::Duration;

use crate::protocol::Side;
use crate::protocol::names::code;
use crate::rulebook::{Level, Rule};
use crate::rules::{Check, Findings};
use crate::state::{Burst, Call, Context, Message};
use crate::syntax::text::quote;

const MOST_PINGS: u32 = 60;
const WINDOW: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Pings([Burst; 2]);

impl Check for Pings {
    fn request(&mut self, ping: &Rc<Message>, cx: &Context, out: &mut Findings) {
        let from = ping.location.from;
        if ping.method() == "ping" && !cx.session.shared && cx.now.is_some() {
            let count = self.0[usize::from(from != Side::Client)].count(&ping.location, WINDOW);
            out.report_if(count == MOST_PINGS + 1, Rule::PingFlood, ping, || {
                format!("the {from} sent more than {MOST_PINGS} pings within {} s", WINDOW.as_secs())
            });
        }
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        if response.method() != "ping" || cx.is_refused() || !cx.is_valid(&call.request) {
            return;
        }
        let from = response.location.from;
        let mut members = response.result().into_iter().flat_map(|result| result.members());
        if let Some((name, value)) = members.find(|(name, _)| !matches!(*name, "_meta" | "resultType")) {
            let text = format!("the result of `ping` holds {}, but has to be empty", quote(name));
            out.report(Rule::PingAnswerWrong, response.at(value.key()), text).topic("not empty");
        } else if response.error_code() == Some(code::INVALID_PARAMS) && is_plain(&call.request, cx) {
            out.report(Rule::PingAnswerWrong, response, format!("the {from} refuses a `ping` for its `_meta`"))
                .topic("_meta")
                .at_most(Level::Should);
        } else {
            out.report_if(
                response.error_code() == Some(code::METHOD_NOT_FOUND),
                Rule::PingAnswerWrong,
                response,
                || format!("the {from} does not know `ping`"),
            );
        }
    }
}

/// After the handshake, with a small `_meta` and nothing else that its receiver could object to.
fn is_plain(ping: &Message, cx: &Context) -> bool {
    const SMALL_BYTES: usize = 256;
    let is_small = ping.param("_meta").is_some_and(|fields| fields.raw().len() < SMALL_BYTES);
    is_small
        && ping.params().is_some_and(|params| params.members().count() == 1)
        && cx.session.handshake.initialized.is_some()
}
