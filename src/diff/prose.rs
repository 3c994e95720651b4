//! Shows a changed description as a diff. No changed word is left out, since one may be an instruction to the model.

use std::time::Duration;

use similar::{ChangeTag, TextDiff};

use crate::syntax::text::printable;

/// A longer line is compared sentence by sentence.
const LONGEST_LINE: usize = 120;
/// After this long, the rest is shown as replaced whole.
const TIMEOUT: Duration = Duration::from_secs(2);
/// Marks an unchanged line. After a space, wire text could close a Markdown fence or command a CI runner.
const CONTEXT: char = '|';

/// Returns each line with its sign, or nothing if the texts differ only in white space at the ends of lines.
pub fn lines(before: &str, after: &str) -> Vec<(char, String)> {
    let (before, after) = (pieces(before), pieces(after));
    let diff = TextDiff::configure().timeout(TIMEOUT).diff_slices(&before, &after);
    let mut lines = Vec::new();
    for group in diff.grouped_ops(1) {
        if !lines.is_empty() {
            lines.push((CONTEXT, "…".to_owned()));
        }
        for change in group.iter().flat_map(|operation| diff.iter_changes(operation)) {
            let sign = match change.tag() {
                ChangeTag::Equal => CONTEXT,
                ChangeTag::Delete => '-',
                ChangeTag::Insert => '+',
            };
            lines.push((sign, printable(change.value()).into_owned()));
        }
    }
    lines
}

fn pieces(text: &str) -> Vec<&str> {
    let mut pieces = Vec::new();
    for line in text.lines() {
        if line.len() > LONGEST_LINE {
            pieces.extend(line.split_inclusive(". ").map(str::trim_end));
        } else {
            pieces.push(line.trim_end());
        }
    }
    pieces
}
