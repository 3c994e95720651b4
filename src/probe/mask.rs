//! Keeps what differs from run to run out of the report's text. The capture still has it.

use std::sync::LazyLock;

use regex::{Captures, Regex};

const MASK: &str = "…";
/// A shorter id would be found in words that are not it.
const SHORTEST_ID: usize = 6;

/// A quotation may be cut short anywhere, so most of these match a beginning too. A group is kept.
const VARYING: [&str; 10] = [
    r"(redacted-)[0-9a-f]*",
    r"(?i)\b[0-9a-f]{8}-[0-9a-f]{4}(?:-[0-9a-f]{0,12}){0,3}",
    r"\b\d{4}-\d\d-\d\d[T ]\d[\d:.,]*(?:Z|[+-]\d\d:?\d\d)?",
    r"\b\d{1,2}:\d\d:\d\d(?:[.,]\d+)?",
    r"\b1[6-9]\d{8}(?:\d{3}|\.\d+)?\b",
    r"((?:localhost|\d+\.\d+\.\d+\.\d+|::1\]):)\d+",
    r"(?i)(\b(?:pid|port|node)\W{1,3})\d+",
    r"(0x)[0-9a-f]{6,}",
    r"\b\d*[a-f][0-9a-f]{11,}\b|\b\d{5,}[a-f][0-9a-f]{6,}\b",
    r"\b\d+(?:\.\d+)?(?P<unit> ?(?:ms|s))\b",
];

static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| VARYING.iter().flat_map(|text| Regex::new(text)).collect());

/// Without pseudonyms, random ids, times, ports and process ids.
pub fn varying(text: &str) -> String {
    PATTERNS.iter().fold(text.to_owned(), |text, pattern| {
        let masked = |found: &Captures| match (found.name("unit"), found.get(1)) {
            (Some(unit), _) => format!("{MASK}{}", unit.as_str()),
            (None, kept) => format!("{}{MASK}", kept.map_or("", |kept| kept.as_str())),
        };
        pattern.replace_all(&text, masked).into_owned()
    })
}

/// The same, and without the `ids` that the server is known to have made up.
pub fn with_ids(text: &str, ids: &[String]) -> String {
    let ids = ids.iter().filter(|id| id.len() >= SHORTEST_ID);
    varying(&ids.fold(text.to_owned(), |text, id| text.replace(id, MASK)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_varies_goes_and_the_rest_stays() {
        assert_eq!(PATTERNS.len(), VARYING.len());
        for (text, expected) in [
            ("`redacted-0123456789abcdef` and `redacted-01…`", "`redacted-…` and `redacted-……`"),
            ("session 6f1d2c9a-83b7-4e55-a0c4-92de7b31f608 or 6f1d2c9a-83b7-4…", "session … or ……"),
            ("at 2026-01-02T03:04:05.678Z, 3:04:05 or 1767323045678", "at …, … or …"),
            ("http://127.0.0.1:43211/mcp, (node:512) pid=77", "http://127.0.0.1:…/mcp, (node:…) pid=…"),
            ("<Tool at 0x7f3c9a1e5b2d> 3 s after 7f3c9a1e5b2d4086", "<Tool at 0x…> … s after …"),
            ("task Zk9_xQ-task", "task …"),
        ] {
            assert_eq!(with_ids(text, &["Zk9_xQ-task".to_owned()]), expected);
        }
        let steady = "2026-07-28 got error -32602 and status 400 for 9007199254740991 in 2 sessions";
        assert_eq!(varying(steady), steady);
    }
}
