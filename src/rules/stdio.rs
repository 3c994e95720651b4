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

impl Check for Framing {
    fn frame(&mut self, frame: &RawFrame, _: &Context, out: &mut Findings) {
        if frame.kind == FrameKind::Line && frame.partial && Document::parse(frame.text.to_owned()).is_ok() {
            // The process may have been killed between two writes.
            out.report(Rule::MessageNotOneLine, frame, "the last message does not end with a newline")
                .topic("unterminated")
                .at_most(Level::Should);
        }
    }

    fn unreadable(&mut self, text: &Unreadable, cx: &Context, out: &mut Findings) {
        let (line, from) = (text.frame.text.trim(), text.frame.location.from);
        let broken_off = self.broken_off(from);
        let Some(problem) = text.problem.filter(|_| cx.session.transport == Transport::Stdio && !*broken_off) else {
            return;
        };
        let is_json = line.starts_with('{') || line.starts_with("[{") || line == "[";
        *broken_off = is_json && problem == Problem::Truncated;
        let runs_on = problem == Problem::TrailingText
            && text.frame.text.get(text.offset..).is_some_and(|rest| rest.starts_with('{'));
        if matches!(line, "{" | "[" | "[{") {
            out.report(Rule::MessageNotOneLine, text, format!("the {from} spread JSON over several lines"))
                .topic("spread");
        } else if is_json && runs_on {
            out.report(Rule::MessageNotOneLine, text, format!("the {from} wrote two messages on one line"))
                .topic("joined");
        } else if is_json || problem == Problem::ByteOrderMark {
            let message = format!("a line on {} is not JSON: {problem}", pipe(from));
            out.report(Rule::StrayOutput, text, message)
                .topic("broken")
                .help("Write each message with a JSON serializer, as one line in one write.");
        } else if line.get(..15).is_some_and(|start| start.eq_ignore_ascii_case("Content-Length:")) {
            out.report(
                Rule::StrayOutput,
                text.frame,
                format!("the {from} frames messages with `Content-Length` headers"),
            )
            .topic("headers")
            .help("End each message with a newline instead: MCP does not use the framing of LSP.");
        } else {
            stray_output(text.frame, line, out);
        }
    }

    fn message(&mut self, message: &Rc<Message>, cx: &Context, out: &mut Findings) {
        if cx.session.transport != Transport::Stdio || message.is_batched() {
            return;
        }
        let is_stray = match message.kind {
            MessageKind::Invalid => !attempts_json_rpc(message),
            MessageKind::Batch => {
                let mut kinds = message.value().items().map(MessageKind::of).peekable();
                kinds.peek().is_some() && kinds.all(|kind| kind == MessageKind::Invalid)
            }
            _ => false,
        };
        let broken_off = self.broken_off(message.location.from);
        if !is_stray {
            *broken_off = false;
            out.exercised(Rule::StrayOutput, message);
            out.exercised(Rule::MessageNotOneLine, message);
        } else if !*broken_off {
            stray_output(message, message.value().raw(), out);
        }
    }
}

impl Framing {
    fn broken_off(&mut self, side: Side) -> &mut bool {
        &mut self.broken_off[usize::from(side != Side::Client)]
    }
}

fn pipe(writer: Side) -> &'static str {
    if writer == Side::Client { "stdin" } else { "stdout" }
}

fn stray_output(place: impl Locate, line: &str, out: &mut Findings) {
    let from = place.location().from;
    out.report(
        Rule::StrayOutput,
        place,
        format!("the {from} wrote {} to {}, which is for messages only", quote(line), pipe(from)),
    );
}

#[derive(Default)]
pub struct Shutdown {
    closed: Option<WireLocation>,
    /// A SIGTERM that came while stdin was open.
    terminated: Option<WireLocation>,
    /// The server has exited, or was found to linger.
    settled: bool,
}

impl Check for Shutdown {
    fn stdio_end(&mut self, end: &End, location: WireLocation, cx: &Context, out: &mut Findings) {
        match end.reason {
            EndReason::Closed if end.by == Some(Side::Client) => {
                self.closed = Some(location);
                out.exercised(Rule::StdinNotClosed, location);
            }
            EndReason::Signalled => {
                self.terminated = self.terminated.or(Some(location).filter(|_| end.signal == Some(SIGTERM)));
                self.exit_delayed(timing::EXIT_GRACE, cx, out);
            }
            EndReason::Exited => {
                self.settled = true;
                // The signal can overtake an end of file that was sent first, so this waited for the exit.
                match (self.closed, self.terminated) {
                    (Some(closed), _) => out.exercised(Rule::ExitDelayed, closed),
                    (None, Some(signal)) => {
                        out.report(
                            Rule::StdinNotClosed,
                            signal,
                            "the server was sent SIGTERM while its stdin was still open",
                        );
                    }
                    (None, None) => {}
                }
            }
            _ => {}
        }
    }

    fn tick(&mut self, cx: &Context, out: &mut Findings) {
        // The prober signals once it has waited long enough for this server on this machine.
        if !cx.is_probed {
            self.exit_delayed(timing::EXIT_OVERDUE, cx, out);
        }
    }
}

impl Shutdown {
    fn exit_delayed(&mut self, patience: Duration, cx: &Context, out: &mut Findings) {
        let Some(closed) = self.closed.filter(|closed| !self.settled && cx.has_passed(patience, closed)) else {
            return;
        };
        self.settled = true;
        if cx.session.gap.is_none() && cx.session.calls.open().next().is_none() {
            let seconds = cx.now.unwrap_or_default().saturating_sub(closed.at).as_secs_f64();
            let text = format!(
                "the server was still running {seconds:.0} s after its stdin closed, with nothing left to answer"
            );
            out.report(Rule::ExitDelayed, closed, text);
        }
    }
}
