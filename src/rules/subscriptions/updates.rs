//! `resources/subscribe`, by which the handshake era asks for updates.

use std::rc::Rc;

use super::UPDATED;
use crate::protocol::Side;
use crate::rulebook::Rule;
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, Message, Table, WireLocation, timing};
use crate::syntax::text::quote;

/// Of a URI, enough to tell resources apart.
const COMPARED_BYTES: usize = 256;

/// By the start that its updates' URIs have, each subscription and where it ended.
#[derive(Default)]
pub struct Updates(Table<String, Option<WireLocation>, 256>);

/// A sub-resource may lie under the URI with or without its last slash, or fit it as a template.
fn stem(uri: &str) -> &str {
    let literal = uri.split('{').next().unwrap_or_default().trim_end_matches('/');
    &literal[..literal.floor_char_boundary(COMPARED_BYTES)]
}

impl Check for Updates {
    fn request(&mut self, request: &Rc<Message>, _: &Context, _: &mut Findings) {
        if request.method() == "resources/subscribe" {
            self.0.insert(stem(request.target().unwrap_or_default()).to_owned(), None);
        }
    }

    fn notification(&mut self, update: &Rc<Message>, cx: &Context, out: &mut Findings) {
        if update.method() != UPDATED || update.location.from != Side::Server {
            return;
        }
        let is_all_seen = cx.session.heard_all_from(Side::Client) && !self.0.forgot() && !update.location.approximate;
        let is_undeclared = update.faults.has_any(&[Rule::CapabilityNotDeclared, Rule::CapabilityFlagNotDeclared]);
        let Some(uri) = update.param("uri").filter(|_| is_all_seen && !is_undeclared) else { return };
        let Some(text) = uri.as_str() else { return };
        let is_subscribed = self.0.iter().any(|(stem, ended)| {
            text.starts_with(stem) && ended.is_none_or(|ended| !cx.has_passed(timing::CROSSING, &ended))
        });
        out.report_if(!is_subscribed, Rule::ResourceUpdateUnsubscribed, update.at(uri), || {
            format!("the server announced an update of {}, to which the client is not subscribed", quote(text))
        });
    }

    fn answer(&mut self, response: &Rc<Message>, _: &Call, _: &Context, _: &mut Findings) {
        if response.method() == "resources/unsubscribe"
            && response.result().is_some()
            && let Some(ended) = response.target().and_then(|uri| self.0.get_mut(stem(uri)))
        {
            *ended = Some(response.location);
        }
    }
}
