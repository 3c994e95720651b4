use std::rc::Rc;
use std::time::Duration;

use crate::conversation::{Call, Context, Message};
use crate::protocol::Side;
use crate::protocol::names::code;
use crate::rulebook::Rule;
use crate::rules::progress::Burst;
use crate::rules::{Check, Findings};
use crate::syntax::text::quote;

const MOST_PINGS: u32 = 60;
const WINDOW: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Pings([Burst; 2]);

impl Check for Pings {
    fn request(&mut self, ping: &Rc<Message>, cx: &Context, out: &mut Findings) {
        let from = ping.origin.from;
        if ping.method() == "ping" && !cx.session.shared && cx.now.is_some() {
            let count = self.0[usize::from(from != Side::Client)].count(&ping.origin, WINDOW);
            out.report_if(count == MOST_PINGS + 1, Rule::PingFlood, ping, || {
                format!("the {from} sent more than {MOST_PINGS} pings within {} s", WINDOW.as_secs())
            });
        }
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        if response.method() != "ping" || cx.is_refused() || !cx.is_sound(&call.request) {
            return;
        }
        let from = response.origin.from;
        let mut members = response.result().into_iter().flat_map(|result| result.members());
        if let Some((name, value)) = members.find(|(name, _)| !matches!(*name, "_meta" | "resultType")) {
            let text = format!("the result of `ping` holds {}, but has to be empty", quote(name));
            out.report(Rule::PingAnswerWrong, response.at(value.key()), text).topic("not empty");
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
