use crate::protocol::mirror;
use crate::protocol::shapes::Format;
use crate::report::escape;
use crate::syntax::challenge::Challenges;
use crate::syntax::pattern::Pattern;
use crate::syntax::text::is_invisible;
use crate::tui::Filter;

/// Every small parser, on the same text.
pub fn grammars(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    for parser in [challenge, filter, formats, header_value, pattern, markdown] {
        parser(&text);
    }
}

fn challenge(header: &str) {
    let found = Challenges::parse(header);
    assert!(found.fault.is_none_or(|at| header.is_char_boundary(at)));
    for parameter in found.list.iter().flat_map(|challenge| &challenge.parameters) {
        let raw = &header[parameter.span.clone()];
        assert!(raw.contains('\\') || raw.trim_matches('"') == parameter.value);
    }
    let quoted = format!("Bearer realm=\"{}\"", header.replace('\\', "\\\\").replace('"', "\\\""));
    assert_eq!(Challenges::parse(&quoted).of_scheme("bearer").and_then(|bearer| bearer.get("realm")), Some(header));
}

fn filter(typed: &str) {
    Filter::parse(typed).problem();
    let longer = Filter::parse(&format!("{typed} end"));
    assert!(!longer.holds(|term| term.value.ends_with("end").then_some(false)) || typed.contains('-'));
}

fn formats(text: &str) {
    use Format::*;
    for format in [Base64, IconSource, UriTemplate, MimeType, Timestamp, TraceParent, TraceState, Baggage] {
        assert!(format.check(text).err().is_none_or(|flaw| !flaw.complaint.contains(is_invisible)));
    }
}

fn header_value(text: &str) {
    mirror::decode(text);
    let encoded = mirror::encode(text);
    assert!(mirror::is_header_safe(&encoded));
    assert_eq!(mirror::decode(&encoded).as_deref(), Some(text));
}

fn pattern(text: &str) {
    let (pattern, filling) = text.split_once(' ').unwrap_or((text, ""));
    assert!(Pattern(pattern.to_owned()).matches(&pattern.replace('*', filling)));
}

fn markdown(text: &str) {
    let escaped = escape::markdown_with_code(text);
    assert!(!escaped.contains(is_invisible) && escaped.matches('`').count().is_multiple_of(2));
}
