//! The `x-mcp-header` annotations in a tool list.

use std::rc::Rc;

use crate::protocol::mirror::{Annotation, Flaw};
use crate::rulebook::Rule;
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, Message};
use crate::syntax::text::quote;

#[derive(Default)]
pub struct Annotations;

impl Check for Annotations {
    fn answer(&mut self, response: &Rc<Message>, _: &Call, _: &Context, out: &mut Findings) {
        if response.method() != "tools/list" || !response.location.revisions.is_stateless() {
            return;
        }
        let Some(tools) = response.result().and_then(|result| result.get("tools")) else { return };
        for annotation in tools.items().flat_map(Annotation::all_of) {
            let problem = annotation.flaw.map(describe).unwrap_or_default();
            out.report_if(
                annotation.flaw.is_some(),
                Rule::HeaderAnnotationInvalid,
                response.at(annotation.value),
                || format!("x-mcp-header {} {problem}", quote(annotation.value.raw())),
            )
            .topic(problem);
        }
    }
}

fn describe(flaw: Flaw) -> &'static str {
    match flaw {
        Flaw::NotToken => "cannot be part of a header name",
        Flaw::Repeated => "is used twice in this tool, counting any letter case",
        Flaw::NotPrimitive => "is on a property that is not a string, integer or boolean",
        Flaw::Unreachable => "is not on a property reached through `properties` alone",
    }
}
