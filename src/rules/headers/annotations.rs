//! The `x-mcp-header` annotations in a tool list.

use crate::protocol::mirror::{Annotation, Flaw};
use crate::rulebook::Rule;
use crate::rules::Findings;
use crate::state::Message;
use crate::syntax::text::quote;

pub fn header_annotation_invalid(listing: &Message, out: &mut Findings) {
    let Some(tools) = listing.result().and_then(|result| result.get("tools")) else { return };
    for Annotation { flaw, value, .. } in tools.items().flat_map(Annotation::all_of) {
        let problem = flaw.map_or("", |flaw| match flaw {
            Flaw::NotToken => "cannot be part of a header name",
            Flaw::Repeated => "is used twice in this tool, counting any letter case",
            Flaw::NotPrimitive => "is on a property that is not a string, integer or boolean",
            Flaw::Unreachable => "is not on a property reached through `properties` alone",
        });
        let text = || format!("x-mcp-header {} {problem}", quote(value.raw()));
        out.report_if(flaw.is_some(), Rule::HeaderAnnotationInvalid, listing.at(value), text).topic(problem);
    }
}
