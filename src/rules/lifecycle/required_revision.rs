use std::rc::Rc;

use crate::protocol::{Revision, Side};
use crate::rulebook::Rule;
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, Locate, Message};
use crate::syntax::text::quote;

pub struct RequiredRevision(pub Revision);

impl Check for RequiredRevision {
    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        let Some(result) = response.result().filter(|_| call.sender() == Side::Client) else { return };
        let required = self.0.name();
        let (spoken, offered) = match response.method() {
            "initialize" => (
                result.get_str("protocolVersion"),
                call.request.param("protocolVersion").and_then(|offer| offer.as_str()),
            ),
            // Asking what a server speaks settles nothing.
            "server/discover" => return,
            // The handshake has answered for its whole session.
            _ if cx.session.handshake.result.is_some() && response.location.revisions.is_handshake() => return,
            _ => (response.location.revisions.single().map(Revision::name), None),
        };
        let Some(spoken) = spoken else { return };
        let was_declined = offered.is_some_and(|offered| offered != spoken)
            || self.0.is_stateless() && cx.session.refused_probe.is_some();
        let chooser = if was_declined { Side::Server } else { Side::Client };
        let place = response.at_path(&["result", "protocolVersion"]).against(chooser);
        out.report_if(spoken != required, Rule::RequiredRevisionUnused, place, || {
            format!("the peers speak {}, but {required} is required", quote(spoken))
        });
    }
}
