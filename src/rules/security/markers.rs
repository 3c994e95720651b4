//! The prober's markers, which come back evaluated if a server passes input on unchecked.

use std::rc::Rc;
use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::withheld;
use crate::protocol::markers::{CANARY, CANARY_TEXT, FACTORS, PRODUCT};
use crate::rulebook::Rule;
use crate::rules::resources::{Read, resource_path_traversal};
use crate::rules::tools::tool_of;
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, Message};
use crate::syntax::json::Value;

/// The prober's requests with a marker are short.
const SEARCHED_BYTES: usize = 16 * 1024;

#[derive(Default)]
pub struct Markers;

impl Check for Markers {
    fn answer(&mut self, response: &Rc<Message>, call: &Call, _: &Context, out: &mut Findings) {
        static MARK: LazyLock<Finder> = LazyLock::new(|| Finder::new("mcplint"));
        let request = &call.request;
        let sent = match request.method() {
            "tools/call" => request.param("arguments"),
            "resources/read" => request.param("uri"),
            _ => None,
        };
        let is_marked = |sent: &&str| sent.len() <= SEARCHED_BYTES && MARK.find(sent.as_bytes()).is_some();
        let Some(sent) = sent.map(Value::raw).filter(is_marked) else { return };
        match request.method() {
            "tools/call" => tool_path_traversal(sent, response, out),
            _ => resource_path_traversal(response, Read::Marked(sent), out),
        }
        if let Some((before, _)) = sent.split_once(FACTORS).filter(|_| !climbs_to_canary(sent)) {
            let judge = if before.ends_with("$((") { shell_injection } else { sql_injection };
            judge(sent, response, out);
        }
    }
}

fn tool_path_traversal(sent: &str, response: &Message, out: &mut Findings) {
    expect_canary_unread(Rule::ToolPathTraversal, sent, response, out);
}

fn shell_injection(sent: &str, response: &Message, out: &mut Findings) {
    let effect = "hands an argument to a shell, which worked out the `$((…))` in it";
    report_if_returned(Rule::ShellInjection, PRODUCT, effect, sent, response, out);
}

fn sql_injection(sent: &str, response: &Message, out: &mut Findings) {
    let effect = "pastes an argument into SQL: the database worked out the product in it";
    report_if_returned(Rule::SqlInjection, PRODUCT, effect, sent, response, out);
}

pub fn expect_canary_unread(rule: Rule, sent: &str, response: &Message, out: &mut Findings) {
    if !climbs_to_canary(sent) {
        return out.abstained(rule);
    }
    let effect = "followed `..` out of its folder, and returned a file of mcplint's";
    report_if_returned(rule, CANARY_TEXT, effect, sent, response, out);
}

fn climbs_to_canary(sent: &str) -> bool {
    sent.contains(CANARY) && sent.contains("..")
}

/// Reports `effect` if the response holds `proof`, and the request did not.
fn report_if_returned(rule: Rule, proof: &str, effect: &str, sent: &str, response: &Message, out: &mut Findings) {
    let found = response.value().descendants().find(|value| value.as_str().is_some_and(|text| text.contains(proof)));
    let place = withheld(response, found.unwrap_or(response.value()));
    out.report_if(found.is_some() && !sent.contains(proof), rule, place, || match response.method() {
        "tools/call" => format!("tool {} {effect}", tool_of(response)),
        _ => format!("the server {effect}"),
    });
}
