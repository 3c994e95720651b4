//! What hosts leave out of a tool's result.

use std::rc::Rc;

use super::verdicts::{Verdict, Verdicts};
use crate::rulebook::Rule;
use crate::rulebook::hosts::{Host, rounded_integer};
use crate::rules::{Check, Findings};
use crate::state::{Context, Message};
use crate::syntax::json::Value;

#[derive(Default)]
pub struct Results;

impl Check for Results {
    #[inline]
    fn outcome(&mut self, request: &Message, result: Value, message: &Rc<Message>, cx: &Context, out: &mut Findings) {
        // These faults are common and each host has its own, so only a leading host is asked about them.
        if cx.leading_hosts().next().is_some() && request.method() == "tools/call" {
            let verdicts = losses(cx.leading_hosts(), request, result, message, cx);
            host_refuses_result(&verdicts, out);
            host_drops_content(&verdicts, out);
            host_cuts_result(&verdicts, out);
        }
        host_rounds_integer(request, result, message, cx, out);
    }
}

#[inline(never)]
fn losses<'a>(
    hosts: impl Iterator<Item = &'static Host>,
    request: &Message,
    result: Value<'a>,
    message: &'a Message,
    cx: &'a Context<'a>,
) -> Verdicts<'a> {
    let tool = request.target().and_then(|name| cx.session.catalog.tool(name)).map(|tool| tool.value());
    let of_host = |host: &'static Host| {
        host.losses(result, tool).into_iter().map(move |loss| Verdict { host, loss, report: None, message })
    };
    Verdicts { all: hosts.flat_map(of_host).collect(), message, cx }
}

fn host_refuses_result(verdicts: &Verdicts, out: &mut Findings) {
    verdicts.give(Rule::HostRefusesResult, out);
}

fn host_drops_content(verdicts: &Verdicts, out: &mut Findings) {
    verdicts.give(Rule::HostDropsContent, out);
}

fn host_cuts_result(verdicts: &Verdicts, out: &mut Findings) {
    verdicts.give(Rule::HostCutsResult, out);
}

#[inline]
fn host_rounds_integer(request: &Message, result: Value, message: &Message, cx: &Context, out: &mut Findings) {
    let Some(data) = result.get("structuredContent") else { return };
    match rounded_integer(data) {
        Some(_) => losses(Host::all().iter(), request, result, message, cx).give(Rule::HostRoundsInteger, out),
        None => out.exercised(Rule::HostRoundsInteger, message),
    }
}
