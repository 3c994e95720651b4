//! What follows the result on stderr: the server's last words if the call failed, and the findings.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use crate::capture::record::FrameKind;
use crate::cli::destination::Format;
use crate::cli::output::{ReportArgs, print_stderr};
use crate::engine::{Observer, Severity};
use crate::report::{Report, concise, escape, ranking, summary, text, words};
use crate::rules::{Check, Findings};
use crate::state::{Context, RawFrame};
use crate::sync::lock;
use crate::syntax::text::tidy;

const TAIL_LINES: usize = 15;
const LINE_CHARS: usize = 300;

/// The latest lines of a stdio server's stderr, as the capture has them.
#[derive(Clone, Default)]
pub struct StderrTail(Arc<Mutex<VecDeque<String>>>);

impl StderrTail {
    /// For the engine of a new launch.
    pub fn restarted(&self) -> StderrTail {
        lock(&self.0).clear();
        self.clone()
    }

    pub fn print(&self) {
        let lines = String::from_iter(lock(&self.0).iter().map(|line| format!("  | {line}\n")));
        if !lines.is_empty() {
            print_stderr(&escape::text_in_log(&format!("The server's stderr ends with:\n{lines}")));
        }
    }
}

impl Check for StderrTail {
    fn frame(&mut self, frame: &RawFrame, _: &Context, _: &mut Findings) {
        if frame.kind == FrameKind::Stderr && !frame.text.trim().is_empty() {
            let mut lines = lock(&self.0);
            lines.push_back(tidy(frame.text.trim_end(), LINE_CHARS));
            if lines.len() > TAIL_LINES {
                lines.pop_front();
            }
        }
    }
}

impl Observer for StderrTail {}

/// Stdout belongs to the result, so a report that has no file goes to stderr.
pub fn write(flags: &ReportArgs, report: &Report) -> anyhow::Result<()> {
    if flags.output.is_some() {
        return flags.write(report);
    }
    print_stderr(&match flags.format() {
        Format::Text | Format::Json => brief(report),
        _ => flags.render(report)?,
    });
    flags.write_files(report)
}

/// Advice gets one line each, so that it does not push the result off the screen on every call.
fn brief(report: &Report) -> String {
    let findings = ranking::by_harm(report);
    let shown = findings.iter().map(|finding| match finding.severity {
        Severity::Advice => concise::finding(finding, &words::sources(report)),
        _ => text::finding_in(report, finding),
    });
    let gap = if findings.is_empty() { "" } else { "\n" };
    format!("{gap}{}{}{}", String::from_iter(shown), summary::outcomes(report, false), concise::ending(report))
}
