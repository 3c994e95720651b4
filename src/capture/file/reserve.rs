//! Finds room for a last record in a file that can no longer grow. Bytes that are written already can be
//! overwritten on a full disk and at a size limit, and doing so disturbs no other writer of the file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;

/// Enough for a gap record with every number at its longest.
const RESERVED_BYTES: usize = 112;

#[derive(Default)]
pub struct Reserve {
    /// The latest of this writer's lines that are long enough together. Never the header.
    lines: Option<Range<u64>>,
    /// The start of a line that the writer could not finish.
    torn: Option<Range<u64>>,
    has_header: bool,
}

impl Reserve {
    /// `written` went into the file just before the offset `end`.
    pub fn note(&mut self, written: &[u8], end: u64) {
        let offset_of = |index: usize| end.saturating_sub((written.len() - index) as u64);
        let line_at = |index: usize| memchr::memrchr(b'\n', &written[..index]).map_or(0, |feed| feed + 1);
        self.torn = Some(offset_of(line_at(written.len()))..end).filter(|torn| !torn.is_empty());
        if !std::mem::replace(&mut self.has_header, true) {
            return;
        }
        match (written.len().checked_sub(RESERVED_BYTES), &mut self.lines) {
            (Some(latest), lines) => *lines = Some(offset_of(line_at(latest))..end),
            (None, Some(lines)) if lines.end == offset_of(0) => lines.end = end,
            (None, _) => {}
        }
    }

    /// Puts `line` in place of the reserved lines, and leaves no torn line behind.
    pub fn overwrite(&mut self, file: &File, line: &[u8]) -> io::Result<()> {
        let lines = self.lines.take().ok_or(io::ErrorKind::StorageFull)?;
        if let Some(torn) = self.torn.take().filter(|torn| torn.end != lines.end) {
            fill(file, torn, b"\n")?;
        }
        fill(file, lines, line)
    }
}

/// JSON allows the spaces that go before `line`.
fn fill(mut file: &File, place: Range<u64>, line: &[u8]) -> io::Result<()> {
    let spaces = (place.end - place.start).checked_sub(line.len() as u64).ok_or(io::ErrorKind::StorageFull)?;
    // If the last byte is past a size limit that was lowered meanwhile, nothing is touched.
    file.seek(SeekFrom::Start(place.end.saturating_sub(1)))?;
    file.write_all(b"\n")?;
    file.seek(SeekFrom::Start(place.start))?;
    io::copy(&mut io::repeat(b' ').take(spaces).chain(line), &mut file).map(drop)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::capture::record::{Event, Gap, Launch, Record};

    #[test]
    fn the_longest_gap_fits() {
        let record = Record { launch: Some(Launch::MAX), ..Record::new(u64::MAX, None, Event::Gap(Gap::UNSAVED)) };
        assert!(serde_json::to_vec(&record).unwrap().len() < RESERVED_BYTES);
    }

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn only_the_writers_own_last_lines_make_way(
            batches in prop::collection::vec((prop::collection::vec(1..200usize, 1..4), any::<bool>()), 1..6),
            cut: prop::sample::Index,
        ) {
            let (mut file, mut reserve, mut foreign) = (tempfile::NamedTempFile::new().unwrap(), Reserve::default(), 0);
            let mut write = |text: &str, is_own: bool| {
                file.write_all(text.as_bytes()).unwrap();
                is_own.then(|| reserve.note(text.as_bytes(), file.stream_position().unwrap()));
            };
            write("header\n", true);
            write(&format!("<{}>\n", "x".repeat(RESERVED_BYTES)), true);
            for (index, (lengths, follows_another)) in batches.iter().enumerate() {
                if *follows_another {
                    write("foreign\n", false);
                    foreign += 1;
                }
                let text: String = lengths.iter().map(|length| format!("<{}>\n", "x".repeat(*length))).collect();
                write(if index + 1 == batches.len() { &text[..cut.index(text.len())] } else { &text }, true);
            }
            reserve.overwrite(file.as_file(), b"gap\n").unwrap();

            let text = std::fs::read_to_string(file.path()).unwrap();
            let count = |wanted: &str| text.lines().filter(|line| line.trim() == wanted).count();
            prop_assert_eq!([count("header"), count("gap"), count("foreign")], [1, 1, foreign]);
            prop_assert!(text.lines().all(|line| line.starts_with('<') == line.ends_with('>')), "{}", text);
        }
    }
}
