use std::rc::Rc;

use crate::conversation::{Context, Message, MessageKind};
use crate::rulebook::Rule;
use crate::rules::{Check, Findings};
use crate::syntax::json::Value;
use crate::syntax::text::quote;

#[derive(Default)]
pub struct Duplicates {
    /// Of one object's names. Kept between messages so that a clean one allocates nothing.
    digests: Vec<u64>,
}

impl Check for Duplicates {
    fn message(&mut self, message: &Rc<Message>, _: &Context, out: &mut Findings) {
        if matches!(message.kind, MessageKind::Batch | MessageKind::Invalid) {
            return;
        }
        out.exercised(Rule::DuplicateKey, message);
        for object in message.value().descendants().filter(|value| value.is_object() && self.may_repeat(*value)) {
            // There `input-key-repeated` speaks.
            if message.origin.revisions.is_stateless() && object.key().as_str() == Some("inputRequests") {
                continue;
            }
            for (name, value) in object.repeated_members() {
                let said = format!("an object has the key {} more than once", quote(name));
                out.report(Rule::DuplicateKey, message.at(value.key()), said);
            }
        }
    }
}

impl Duplicates {
    fn may_repeat(&mut self, object: Value) -> bool {
        let digest = |name: &str| name.bytes().fold(0u64, |sum, byte| sum.wrapping_mul(131).wrapping_add(byte.into()));
        self.digests.clear();
        self.digests.extend(object.members().map(|(name, _)| digest(name)));
        self.digests.sort_unstable();
        self.digests.windows(2).any(|pair| pair[0] == pair[1])
    }
}
