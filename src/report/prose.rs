//! Lays out the little Markdown that rule pages use, for a terminal.

use unicode_width::UnicodeWidthChar;

#[derive(Debug, PartialEq, Eq)]
pub enum Block<'a> {
    /// A paragraph or a list item, on one line.
    Text(String),
    /// Fenced lines and the words after the opening fence, or the rows of a table.
    Verbatim { mark: &'a str, lines: Vec<&'a str> },
}

pub fn blocks(markdown: &str) -> Vec<Block<'_>> {
    let mut blocks = Vec::new();
    let mut lines = markdown.lines().peekable();
    while let Some(line) = lines.next() {
        if let Some(mark) = line.strip_prefix("```") {
            blocks.push(Block::Verbatim { mark, lines: lines.by_ref().take_while(|line| *line != "```").collect() });
        } else if line.starts_with('|') {
            let rest = std::iter::from_fn(|| lines.next_if(|line| line.starts_with('|')));
            blocks.push(Block::Verbatim { mark: "", lines: std::iter::once(line).chain(rest).collect() });
        } else if !line.trim().is_empty() {
            let continues = |line: &&str| !(line.trim().is_empty() || line.starts_with("```") || is_item(line));
            let rest = std::iter::from_fn(|| lines.next_if(continues));
            blocks.push(Block::Text(rest.fold(line.to_owned(), |text, more| text + " " + more.trim())));
        }
    }
    blocks
}

fn is_item(line: &str) -> bool {
    line.starts_with("- ")
}

/// Lines of at most `width` columns, but for verbatim ones, with a blank one between paragraphs.
pub fn reflow(markdown: &str, width: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for block in blocks(markdown) {
        if !lines.is_empty() && !matches!(&block, Block::Text(text) if is_item(text)) {
            lines.push(String::new());
        }
        match block {
            Block::Text(text) => {
                let hanging = if is_item(&text) { "  " } else { "" };
                let parts = wrap(&text, width, width.saturating_sub(hanging.len())).enumerate();
                lines.extend(
                    parts.map(|(at, part)| format!("{}{}", if at > 0 { hanging } else { "" }, part.trim_end())),
                );
            }
            Block::Verbatim { lines: verbatim, .. } => lines.extend(verbatim.iter().map(|line| format!("    {line}"))),
        }
    }
    lines
}

/// Cuts one line into parts that fit, after a space where there is one. Nothing is left out.
pub fn wrap(text: &str, first_width: usize, width: usize) -> impl Iterator<Item = &str> {
    let (mut rest, mut room) = (Some(text), first_width);
    std::iter::from_fn(move || {
        let text = rest?;
        let fits = fitting(text, std::mem::replace(&mut room, width));
        let cut = match fits.rfind(' ') {
            Some(space) if fits.len() < text.len() && space >= fits.len() / 2 => space + 1,
            _ => text.ceil_char_boundary(fits.len().max(1).min(text.len())),
        };
        let (part, after) = text.split_at(cut);
        rest = Some(after).filter(|after| !after.is_empty());
        Some(part)
    })
}

/// The longest start of `text` that takes at most `width` columns.
pub fn fitting(text: &str, width: usize) -> &str {
    let mut used = 0;
    let overflows = |c: char| {
        used += c.width().unwrap_or(0);
        used > width
    };
    &text[..text.find(overflows).unwrap_or(text.len())]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn reflows_paragraphs_and_items_but_not_code() {
        let page = "One two\nthree four.\n\n- five six seven\n- eight\n\n```json\n{\"a long line\": 1}\n```";
        let lines = ["One two three", "four.", "- five six", "  seven", "- eight", "", "    {\"a long line\": 1}"];
        assert_eq!(reflow(page, 14), lines);
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn wrapping_loses_nothing_and_fits(text in "[ab 界é]{0,80}", width in 0..20usize) {
            let parts: Vec<&str> = wrap(&text, width, width).collect();
            prop_assert_eq!(parts.concat(), text.as_str());
            prop_assert!(parts.iter().all(|part| unicode_width::UnicodeWidthStr::width(*part) <= width.max(2)));
        }
    }
}
