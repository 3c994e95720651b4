//! Notices a stdio server that could not start or died, which is no fault against any clause.

use std::collections::VecDeque;

use super::Report;
use crate::capture::record::{End, EndReason, Frame, FrameKind};
use crate::protocol::Side;
use crate::syntax::text::{printable, shorten};

const LAST_LINES: usize = 5;
const LONGEST_LINE: usize = 200;

#[derive(Default)]
pub struct Launch {
    last_stderr: VecDeque<String>,
    client_spoke: bool,
    server_spoke: bool,
    /// The client closed stdin, or sent a signal.
    told_to_stop: bool,
    signalled: bool,
}

impl Launch {
    pub fn note_frame(&mut self, frame: &Frame) {
        match (frame.kind, frame.from) {
            (FrameKind::Stderr, _) if frame.encoding.is_none() && !frame.text.trim().is_empty() => {
                if self.last_stderr.len() == LAST_LINES {
                    self.last_stderr.pop_front();
                }
                self.last_stderr.push_back(shorten(frame.text.trim(), LONGEST_LINE).into_owned());
            }
            (FrameKind::Stderr, _) => {}
            (_, Side::Client) => self.client_spoke = true,
            _ => self.server_spoke = true,
        }
    }

    pub fn note_end(&mut self, end: &End, report: &mut Report) {
        self.signalled |= end.reason == EndReason::Signalled;
        self.told_to_stop |= self.signalled || end.reason == EndReason::Closed && end.by == Some(Side::Client);
        let crashed = end.code != Some(0) && !self.signalled && !(self.told_to_stop && self.server_spoke);
        let gave_up = !self.server_spoke && (self.client_spoke || !self.told_to_stop) && !self.signalled;
        let what = match (end.reason, end.code, end.signal) {
            (EndReason::Undelivered, ..) => {
                format!("could not be started ({})", end.detail.as_deref().unwrap_or("no cause was recorded"))
            }
            (EndReason::Exited, Some(code), _) if crashed || gave_up => format!("exited with code {code}"),
            (EndReason::Exited, _, Some(signal)) if crashed => format!("was killed by signal {signal}"),
            _ => return,
        };
        let when =
            if end.reason == EndReason::Exited && !self.server_spoke { " before it wrote any message" } else { "" };
        let stderr = Vec::from_iter(self.last_stderr.iter().map(String::as_str)).join(" ⏎ ");
        let last_words = if stderr.is_empty() { String::new() } else { format!("; its last stderr: {stderr}") };
        report.note(printable(&format!("the server {what}{when}{last_words}")));
        // What only the client said reached nobody, and must not pass for a clean run.
        report.saw_traffic &= self.server_spoke;
    }
}
