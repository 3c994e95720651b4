//! Markers that came back evaluated.

use std::rc::Rc;

use super::withheld;
use crate::protocol::markers::{CANARY, CANARY_TEXT, FACTORS, PRODUCT};
use crate::rulebook::Rule;
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, Message};
use crate::syntax::text::quote;

/// The prober's requests with a marker are short.
const SEARCHED_BYTES: usize = 16 * 1024;

#[derive(Default)]
pub struct Markers;

impl Check for Markers {
    fn answer(&mut self, response: &Rc<Message>, call: &Call, _: &Context, out: &mut Findings) {
        let request = &call.request;
        let sent = match request.method() {
            "tools/call" => request.param("arguments"),
            "resources/read" => request.param("uri"),
            _ => None,
        };
        let Some(sent) = sent.filter(|sent| sent.raw().len() <= SEARCHED_BYTES && sent.raw().contains("mcplint"))
        else {
            return;
        };
        let Some((rule, proof, effect)) = marker_in(sent.raw(), request.method()) else { return };
        let evaluated =
            response.value().descendants().find(|value| value.as_str().is_some_and(|text| text.contains(proof)));
        let place = withheld(response, evaluated.unwrap_or(response.value()));
        out.report_if(evaluated.is_some() && !sent.raw().contains(proof), rule, place, || match request.method() {
            "tools/call" => format!("tool {} {effect}", quote(request.target().unwrap_or_default())),
            _ => format!("the server {effect}"),
        });
    }
}

/// The rule that it tests, its proof, and what the proof shows.
fn marker_in(sent: &str, method: &str) -> Option<(Rule, &'static str, &'static str)> {
    if sent.contains(CANARY) && sent.contains("..") {
        let rule = if method == "tools/call" { Rule::ToolPathTraversal } else { Rule::ResourcePathTraversal };
        return Some((rule, CANARY_TEXT, "followed `..` out of its folder, and returned a file of mcplint's"));
    }
    let (before, _) = sent.split_once(FACTORS)?;
    Some(if before.ends_with("$((") {
        (Rule::ShellInjection, PRODUCT, "hands an argument to a shell, which worked out the `$((…))` in it")
    } else {
        (Rule::SqlInjection, PRODUCT, "pastes an argument into SQL: the database worked out the product in it")
    })
}
