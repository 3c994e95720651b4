//! The stdio transport: one message on each line, and an orderly shutdown.

use std::rc::Rc;
use std::time::Duration;

use super::jsonrpc::attempts_json_rpc;
use super::registry::{PerSession, registry};
use super::{Check, Findings};
use crate::capture::record::{End, EndReason, FrameKind};
use crate::protocol::Side;
use crate::rulebook::{Level, Rule};
use crate::state::{Context, Locate, Message, MessageKind, RawFrame, Transport, Unreadable, WireLocation, timing};
use crate::syntax::json::{Document, Problem};
use crate::syntax::text::quote;

const SIGTERM: i32 = 15;

pub type Checks = registry![PerSession<Framing>, PerSession<Shutdown>];

#[derive(Default)]
pub struct Framing {
    /// By side: a line broke off inside its JSON, and no whole message has come since.
    broken_off: [bool; 2],
}

#[derive(Clone, Copy)]
enum Line<'a> {
    Message(&'a Message),
    OtherJson(&'a Message),
    NotJson(&'a Unreadable<'a>, Problem),
    Unterminated(&'a RawFrame<'a>),
}

impl Check for Framing {
    fn frame(&mut self, frame: &RawFrame, _: &Context, out: &mut Findings) {
        if frame.kind == FrameKind::Line && frame.partial && Document::parse(frame.text.to_owned()).is_ok() {
            message_not_one_line(Line::Unterminated(frame), out);
        }
    }

    fn unreadable(&mut self, text: &Unreadable, cx: &Context, out: &mut Findings) {
        let broken_off = &mut self.broken_off[usize::from(text.frame.location.from != Side::Client)];
        if let Some(problem) = text.problem.filter(|_| cx.session.transport == Transport::Stdio && !*broken_off) {
            *broken_off = starts_like_json(text) && problem == Problem::Truncated;
            if !message_not_one_line(Line::NotJson(text, problem), out) {
                stray_output(Line::NotJson(text, problem), out);
            }
        }
    }

    fn message(&mut self, message: &Rc<Message>, cx: &Context, out: &mut Findings) {
        if cx.session.transport != Transport::Stdio || message.is_batched() {
            return;
        }
        let kinds = || message.value().items().map(MessageKind::of);
        let is_stray = match message.kind {
            MessageKind::Invalid => !attempts_json_rpc(message),
            MessageKind::Batch => kinds().next().is_some() && kinds().all(|kind| kind == MessageKind::Invalid),
            _ => false,
        };
        let broken_off = &mut self.broken_off[usize::from(message.location.from != Side::Client)];
        if !is_stray {
            *broken_off = false;
            message_not_one_line(Line::Message(message), out);
            stray_output(Line::Message(message), out);
        } else if !*broken_off {
            stray_output(Line::OtherJson(message), out);
        }
    }
}

fn starts_like_json(text: &Unreadable) -> bool {
    let line = text.frame.text.trim();
    line.starts_with('{') || line.starts_with("[{") || line == "["
}

/// Returns true if it reported.
#[inline]
fn message_not_one_line(line: Line, out: &mut Findings) -> bool {
    let rule = Rule::MessageNotOneLine;
    let runs_on = |text: &Unreadable| text.frame.text.get(text.offset..).is_some_and(|rest| rest.starts_with('{'));
    match line {
        // The process may have been killed between two writes.
        Line::Unterminated(frame) => {
            let message = "the last message does not end with a newline";
            out.report(rule, frame, message).topic("unterminated").at_most(Level::Should)
        }
        Line::NotJson(text, _) if matches!(text.frame.text.trim(), "{" | "[" | "[{") => out
            .report(rule, text, format!("the {} spread JSON over several lines", text.location().from))
            .topic("spread"),
        Line::NotJson(text, Problem::TrailingText) if starts_like_json(text) && runs_on(text) => out
            .report(rule, text, format!("the {} wrote two messages on one line", text.location().from))
            .topic("joined"),
        Line::Message(message) => {
            out.exercised(rule, message);
            return false;
        }
        _ => return false,
    };
    true
}

#[inline]
fn stray_output(line: Line, out: &mut Findings) {
    const LSP_HEADER: &str = "Content-Length:";
    let pipe = |writer| if writer == Side::Client { "stdin" } else { "stdout" };
    let (place, text): (&dyn Locate, _) = match line {
        Line::Message(message) => return out.exercised(Rule::StrayOutput, message),
        Line::Unterminated(_) => return,
        Line::NotJson(text, problem) if starts_like_json(text) || problem == Problem::ByteOrderMark => {
            let message = format!("a line on {} is not JSON: {problem}", pipe(text.location().from));
            let help = "Write each message with a JSON serializer, as one line in one write.";
            out.report(Rule::StrayOutput, text, message).topic("broken").help(help);
            return;
        }
        Line::NotJson(text, _) => (&text.frame, text.frame.text.trim()),
        Line::OtherJson(json) => (json, json.value().raw()),
    };
    let from = place.location().from;
    if text.get(..LSP_HEADER.len()).is_some_and(|start| start.eq_ignore_ascii_case(LSP_HEADER)) {
        out.report(Rule::StrayOutput, place, format!("the {from} frames messages with `Content-Length` headers"))
            .topic("headers")
            .help("End each message with a newline instead: MCP does not use the framing of LSP.");
    } else {
        let message = format!("the {from} wrote {} to {}, which is for messages only", quote(text), pipe(from));
        out.report(Rule::StrayOutput, place, message);
    }
}

#[derive(Default)]
pub struct Shutdown {
    closed: Option<WireLocation>,
    /// The first SIGTERM.
    terminated: Option<WireLocation>,
    has_exited: bool,
    /// The server has exited, or was found to linger.
    is_judged: bool,
}

impl Check for Shutdown {
    fn stdio_end(&mut self, end: &End, location: WireLocation, cx: &Context, out: &mut Findings) {
        match end.reason {
            EndReason::Closed if end.by == Some(Side::Client) => self.closed = Some(location),
            EndReason::Signalled => {
                self.terminated = self.terminated.or(Some(location).filter(|_| end.signal == Some(SIGTERM)));
                self.exit_delayed(Some(timing::EXIT_GRACE), cx, out);
            }
            EndReason::Exited => {
                (self.is_judged, self.has_exited) = (true, true);
                self.stdin_not_closed(cx, out);
                self.exit_delayed(None, cx, out);
            }
            _ => {}
        }
    }

    fn tick(&mut self, cx: &Context, out: &mut Findings) {
        // The prober signals once it has waited long enough for this server on this machine.
        if !cx.is_probed {
            self.exit_delayed(Some(timing::EXIT_OVERDUE), cx, out);
        }
    }

    fn finish(&mut self, cx: &Context, out: &mut Findings) {
        if !self.has_exited {
            self.stdin_not_closed(cx, out);
        }
    }
}

impl Shutdown {
    fn stdin_not_closed(&self, cx: &Context, out: &mut Findings) {
        let rule = Rule::StdinNotClosed;
        let Some(signal) = self.terminated else {
            out.abstained(rule);
            return self.closed.into_iter().for_each(|closed| out.exercised(rule, closed));
        };
        let open_until = self.closed.map(|closed| closed.at).or(cx.now).unwrap_or(signal.at);
        // A signal and an end of file take different ways, and either can overtake the other.
        if open_until.abs_diff(signal.at) < timing::SIGNAL_CROSSING {
            return out.undecided(rule);
        }
        let text = || "the server was sent SIGTERM while its stdin was still open";
        out.report_if(signal.at < open_until, rule, signal, text);
    }

    /// `grace` is `None` once the server has exited.
    fn exit_delayed(&mut self, grace: Option<Duration>, cx: &Context, out: &mut Findings) {
        let Some(closed) = self.closed else { return };
        let Some(grace) = grace else { return out.exercised(Rule::ExitDelayed, closed) };
        let is_overdue = !self.is_judged && cx.has_passed(grace, &closed);
        self.is_judged |= is_overdue;
        if is_overdue && cx.session.gap.is_none() && cx.session.calls.open().next().is_none() {
            let seconds = cx.now.unwrap_or_default().saturating_sub(closed.at).as_secs_f64();
            let text = format!("the server was still running {seconds:.0} s after its stdin closed");
            out.report(Rule::ExitDelayed, closed, text + ", with nothing left to answer");
        }
    }
}
