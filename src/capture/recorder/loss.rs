//! Counts what is in the bytes that pass unrecorded, so that a gap can say how many frames it stands for.

/// Consecutive bytes of one pipe or body.
#[derive(Default)]
pub struct Loss {
    pub bytes: u64,
    /// Lines that ended in them, other than empty ones.
    pub lines: u64,
    /// Empty lines that followed such a line, each of which ends a server-sent event.
    pub events: u64,
    position: Position,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Position {
    /// This is assumed at the start too, where the line may have begun earlier.
    #[default]
    InLine,
    AfterLine,
    AfterBlank,
}

impl Loss {
    pub fn of(chunk: &[u8]) -> Loss {
        let mut loss = Loss::default();
        loss.add(chunk);
        loss
    }

    pub fn add(&mut self, chunk: &[u8]) {
        self.bytes += chunk.len() as u64;
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', chunk) {
            self.pass(&chunk[start..end]);
            self.lines += u64::from(self.position == Position::InLine);
            self.events += u64::from(self.position == Position::AfterLine);
            self.position = if self.ends_in_line() { Position::AfterLine } else { Position::AfterBlank };
            start = end + 1;
        }
        self.pass(&chunk[start..]);
    }

    pub fn ends_in_line(&self) -> bool {
        self.position == Position::InLine
    }

    pub fn ends_in_event(&self) -> bool {
        self.position != Position::AfterBlank
    }

    fn pass(&mut self, part_of_line: &[u8]) {
        if !matches!(part_of_line, b"" | b"\r") {
            self.position = Position::InLine;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(64))]

        #[test]
        fn the_counts_do_not_depend_on_chunks_or_line_endings(events in 1..20usize, size in 1..50usize, is_crlf: bool) {
            let text = "id: 1\ndata: {}\n\n".repeat(events).replace('\n', if is_crlf { "\r\n" } else { "\n" });
            let mut loss = Loss::default();
            text.as_bytes().chunks(size).for_each(|chunk| loss.add(chunk));
            prop_assert_eq!((loss.lines, loss.events, loss.ends_in_event()), (2 * events as u64, events as u64, false));
        }
    }
}
