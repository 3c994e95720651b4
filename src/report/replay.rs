//! The calls of a recording that end differently when they are sent again.

use std::fmt::Write;

use serde::Serialize;

use super::words::{counted, where_they_part};
use crate::syntax::text::printable;

const SHOWN_CHARS: usize = 100;

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Replayed {
    pub compared: u64,
    pub not_sent: u64,
    /// They were sent, but the recording lacks their ending, or that depends on input which mcplint makes up.
    pub not_compared: u64,
    pub differences: Vec<ChangedCall>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ChangedCall {
    /// Its number, method and tool, as in the name of its case.
    pub call: String,
    pub before: CallEnding,
    pub after: CallEnding,
    /// It succeeded in the recording, and no longer does.
    pub breaking: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct CallEnding {
    pub outcome: String,
    pub text: String,
}

impl Replayed {
    pub fn breaking(&self) -> usize {
        self.differences.iter().filter(|call| call.breaking).count()
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        for ChangedCall { call, before, after, breaking } in &self.differences {
            let _ = writeln!(text, "Call {}{}", printable(call), if *breaking { " (now fails)" } else { "" });
            let [old, new] = where_they_part([&before.text, &after.text], SHOWN_CHARS);
            for (sign, ending, shown) in [('-', before, old), ('+', after, new)] {
                let colon = if shown.is_empty() { "" } else { ": " };
                let _ = writeln!(text, "  {sign} {}{colon}{shown}", ending.outcome);
            }
        }
        let (compared, differing) = (counted(self.compared, "call"), self.differences.len());
        let _ = write!(text, "Compared {compared} with the recording: {differing} ended differently");
        for (count, what) in [
            (self.breaking() as u64, "no longer worked"),
            (self.not_sent, "not sent"),
            (self.not_compared, "sent but not compared"),
        ] {
            if count > 0 {
                let _ = write!(text, "; {count} {what}");
            }
        }
        text + ".\n"
    }
}
