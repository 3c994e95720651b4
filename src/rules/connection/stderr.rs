//! Finds the line of a server's stderr that says why it stopped, among stack frames and usage text.

use std::collections::VecDeque;
use std::sync::LazyLock;

use regex::Regex;

use crate::state::{Evidence, Excerpt, WireLocation};
use crate::syntax::pattern::compile;

/// Enough for a Java stack trace or a long usage text after the error. Earlier lines are not quoted.
const KEPT_LINES: usize = 256;
const KEPT_BYTES: usize = 400;

#[derive(Default)]
pub struct Stderr {
    lines: VecDeque<(WireLocation, String)>,
}

pub struct ErrorLine {
    pub text: String,
    pub evidence: Evidence,
    /// It reads as an error, rather than being only the last thing said.
    pub is_error: bool,
}

/// The head of an exception in Python, Node, Java, .NET and the like, or a panic in Go.
static EXCEPTION: LazyLock<Regex> = LazyLock::new(|| {
    compile(concat!(
        r#"^(?:\s*\| )?(?:Caused by: |Uncaught |Unhandled exception\. |Exception in thread "[^"]*" )?"#,
        r"(?:[A-Za-z0-9_.$]*(?:Error|Exception)(?: \[[A-Za-z0-9_]+\])?|panic|fatal error)(?::|$)",
    ))
});
static LABELLED: LazyLock<Regex> = LazyLock::new(|| compile(r"(?i-u)\b(?:error|fatal|critical|err!|exception)\b"));
static COMPLAINT: LazyLock<Regex> = LazyLock::new(|| {
    compile(
        r"(?i-u)\b(?:fail(?:ed|ure)|missing|required|must|invalid|unknown|denied|cannot|unable|not (?:set|found)|no such|no module)\b",
    )
});
/// Stack frames, source excerpts, and what runtimes print around them.
static NOISE: LazyLock<Regex> = LazyLock::new(|| {
    compile(concat!(
        r#"^\s*(?:\| +)?(?:at |File "|Traceback |throw |raise |\.\.\. [0-9]+ |[\^~{}+|\- ]*$)"#,
        r"|^(?:Node\.js v|note: run with |goroutine |exit status |During handling |The above exception )",
        r"|^npm (?:error|ERR!) (?:code |A complete log|$)|^npm (?:warn|notice)",
    ))
});
static USAGE: LazyLock<Regex> = LazyLock::new(|| compile(r"(?i-u)^(?:usage|options|commands|flags)\b"));

impl Stderr {
    pub fn push(&mut self, location: WireLocation, line: &str) {
        if self.lines.len() == KEPT_LINES {
            self.lines.pop_front();
        }
        self.lines.push_back((location, line[..line.floor_char_boundary(KEPT_BYTES)].to_owned()));
    }

    /// Looks at the lines after the record numbered `since`.
    pub fn error_line(&self, since: u64) -> Option<ErrorLine> {
        let recent = self.lines.iter().filter(|(location, _)| location.sequence > since);
        let lines = recent.map(|(location, text)| (*location, plain(text))).filter(|(_, text)| !NOISE.is_match(text));
        let lines = Vec::from_iter(lines);
        let texts = Vec::from_iter(lines.iter().map(|(_, text)| text.as_str()));
        let error = find_error(&texts);
        let index = error.or_else(|| find_summary(&texts))?;
        let mut text = texts[index].trim_start_matches([' ', '|']).to_owned();
        // Such a line only announces what follows, as pydantic's does for a missing setting.
        let following = match () {
            _ if text.ends_with('[') => 6,
            _ if text.ends_with(':') || text == "Error" || text.contains("ValidationError") => 2,
            _ => 0,
        };
        texts.iter().skip(index + 1).take(following).for_each(|next| text.extend([" ", next.trim()]));
        let evidence = Evidence::new(lines[index].0, Excerpt::new(&text, 0..text.len()));
        Some(ErrorLine { text, evidence, is_error: error.is_some() })
    }
}

/// Without colours, and without the boxes that Rich and uv draw around an error.
fn plain(line: &str) -> String {
    let line = anstream::adapter::strip_str(line).to_string();
    let is_border = |c: char| matches!(c, '\u{2500}'..='\u{257f}' | '\u{25b6}');
    match line.trim_start().strip_prefix('×') {
        Some(error) => format!("Error:{}", error.trim_end()),
        None if line.trim_start().starts_with(is_border) => line.trim_matches(|c| c == ' ' || is_border(c)).to_owned(),
        None => line.trim_end().to_owned(),
    }
}

fn find_error(lines: &[&str]) -> Option<usize> {
    // Indented lines describe options or quote source code.
    let last =
        |pattern: &Regex| lines.iter().rposition(|line| !line.starts_with([' ', '\t']) && pattern.is_match(line));
    let panic = lines.iter().rposition(|line| line.starts_with("thread '") && line.contains(" panicked at "));
    let after_panic = panic.map(|at| (at + 1).min(lines.len() - 1));
    let of_npm = || lines.iter().position(|line| line.starts_with("npm error ") || line.starts_with("npm ERR! "));
    let exception = || lines.iter().rposition(|line| EXCEPTION.is_match(line));
    after_panic.or_else(exception).or_else(of_npm).or_else(|| last(&LABELLED)).or_else(|| last(&COMPLAINT))
}

/// The last thing said before a usage text, or else the usage's first line, or else the last line.
fn find_summary(lines: &[&str]) -> Option<usize> {
    let usage = lines.iter().position(|line| USAGE.is_match(line));
    usage.map(|at| at.saturating_sub(1)).or(lines.len().checked_sub(1))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::capture::record::Position;
    use crate::protocol::{Revisions, Side};

    fn chosen(stderr: &str) -> String {
        let mut kept = Stderr::default();
        for (sequence, line) in (1..).zip(stderr.lines()) {
            let (from, accused, position) = (Side::Server, Side::Server, Position::Line(sequence));
            let (at, revisions) = (Duration::ZERO, Revisions::ALL);
            let location = WireLocation {
                sequence,
                position,
                offset: None,
                at,
                exchange: None,
                from,
                accused,
                revisions,
                approximate: false,
                spans_lines: false,
            };
            kept.push(location, line);
        }
        kept.error_line(0).map(|line| line.text).unwrap_or_default()
    }

    #[test]
    fn an_exception_is_found_above_or_below_its_frames() {
        let node = "file:///s.mjs:3\nif (!key) throw new Error('no key');\n    ^\n\nError: no key\n    at file:///s.mjs:3:9\n    \
                    at ModuleJob.run (node:internal/x:1:1) {\n  code: 'E_KEY'\n}\n\nNode.js v20.1.0";
        assert_eq!(chosen(node), "Error: no key");
        let python =
            "Traceback (most recent call last):\n  File \"s.py\", line 2\n    key = os.environ['KEY']\nKeyError: 'KEY'";
        assert_eq!(chosen(python), "KeyError: 'KEY'");
        let group =
            "  | ExceptionGroup: unhandled errors (1)\n  +-+---- 1 ----\n    | ValueError: bad port\n    +------";
        assert_eq!(chosen(group), "ValueError: bad port");
        let java = "Exception in thread \"main\" java.lang.RuntimeException: start\n\tat A.main(A.java:3)\n\
                    Caused by: java.net.BindException: in use\n\t... 12 more";
        assert_eq!(chosen(java), "Caused by: java.net.BindException: in use");
        assert_eq!(
            chosen("thread 'main' panicked at src/main.rs:2:5:\nno key\nnote: run with `RUST_BACKTRACE=1`"),
            "no key"
        );
        assert_eq!(
            chosen("panic: no key\n\ngoroutine 1 [running]:\nmain.main()\n\t/s.go:4\nexit status 2"),
            "panic: no key"
        );
    }

    #[test]
    fn an_error_is_found_on_either_side_of_a_usage_text() {
        let usage = "Usage: notes [options]\n\nOptions:\n  --key KEY  required, or it fails with an error\n  -h  help";
        assert_eq!(chosen(&format!("\u{1b}[31merror\u{1b}[0m: no --key\n{usage}")), "error: no --key");
        assert_eq!(chosen(&format!("{usage}\nnotes: error: no --key")), "notes: error: no --key");
        assert_eq!(chosen(&format!("Give a folder.\n{usage}")), "Give a folder.");
        assert_eq!(chosen(usage), "Usage: notes [options]");
    }

    #[test]
    fn a_line_that_only_announces_the_error_gets_what_follows() {
        let settings = "pydantic_core.ValidationError: 1 validation error for Settings\napi_key\n  Field required";
        assert!(chosen(settings).ends_with("Settings api_key Field required"));
        assert_eq!(chosen("Usage: notes\n╭─ Error ──╮\n│ No --db. │\n╰──────────╯"), "Error No --db.");
        assert_eq!(chosen("  × No solution:\n  ╰─▶ No notes\n      exists."), "Error: No solution: No notes exists.");
        assert!(chosen("ZodError: [\n  {\n    \"code\": 1,\n    \"path\": [\"KEY\"]\n  }\n]").contains("KEY"));
        let npm =
            "npm error code E404\nnpm error 404 Not Found - GET x\nnpm error 404\nnpm error A complete log is in y";
        assert_eq!(chosen(npm), "npm error 404 Not Found - GET x");
    }
}
