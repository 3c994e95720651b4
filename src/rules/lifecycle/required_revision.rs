//! The revision that the user requires the peers to speak.

use std::rc::Rc;

use crate::protocol::{Revision, Side};
use crate::rulebook::Rule;
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, Locate, Message};
use crate::syntax::json::Value;
use crate::syntax::text::quote;

pub struct RequiredRevision(pub Revision);

impl Check for RequiredRevision {
    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        if call.sender() == Side::Client {
            required_revision_unused(self.0, response, &call.request, cx, out);
        }
    }
}

fn required_revision_unused(required: Revision, answer: &Message, request: &Message, cx: &Context, out: &mut Findings) {
    let Some(result) = answer.result() else { return out.abstained(Rule::RequiredRevisionUnused) };
    let (spoken, offered) = match answer.method() {
        "initialize" => (result.get_str("protocolVersion"), request.param("protocolVersion").and_then(Value::as_str)),
        // Asking what a server speaks chooses no revision.
        "server/discover" => return,
        // The handshake has answered for its whole session.
        _ if cx.session.handshake.result.is_some() && answer.location.revisions.is_handshake() => return,
        _ => (answer.location.revisions.single().map(Revision::name), None),
    };
    let Some(spoken) = spoken else { return };
    let was_declined = offered.is_some_and(|offered| offered != spoken)
        || required.is_stateless() && cx.session.refused_probe.is_some();
    let chooser = if was_declined { Side::Server } else { Side::Client };
    let place = answer.at_path(&["result", "protocolVersion"]).against(chooser);
    let text = || format!("the peers speak {}, but {required} is required", quote(spoken));
    out.report_if(spoken != required.name(), Rule::RequiredRevisionUnused, place, text);
}
