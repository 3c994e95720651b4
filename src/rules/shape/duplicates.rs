use std::rc::Rc;

use crate::rulebook::Rule;
use crate::rules::{Check, Findings};
use crate::state::{Context, Message, MessageKind};
use crate::syntax::text::quote;

#[derive(Default)]
pub struct Duplicates;

impl Check for Duplicates {
    fn message(&mut self, message: &Rc<Message>, _: &Context, out: &mut Findings) {
        if matches!(message.kind, MessageKind::Batch | MessageKind::Invalid) {
            return;
        }
        out.exercised(Rule::DuplicateKey, message);
        if !message.value().document().may_repeat_names() {
            return;
        }
        for object in message.value().descendants().filter(|value| value.is_object()) {
            // There `input-key-repeated` speaks.
            if message.location.revisions.is_stateless() && object.key().as_str() == Some("inputRequests") {
                continue;
            }
            for (name, value) in object.repeated_members() {
                let said = format!("an object has the key {} more than once", quote(name));
                out.report(Rule::DuplicateKey, message.at(value.key()), said);
            }
        }
    }
}
