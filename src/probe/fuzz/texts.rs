//! Strings for a schema. Any string may be taken for a host or a file, so nearly all are made of a name that no host
//! can have and that is ours as a file.

use regex_syntax::hir::{Class, Hir, HirKind};
use serde_json::json;

use super::role::Role;
use super::shape::{Reader, Shape};
use super::validity::Validator;
use crate::protocol::Revisions;

pub const OUR_NAME: &str = "mcplint.invalid";
/// In characters. A tool that demands more is not fuzzed.
const LONGEST: usize = 4096;
const LONG: usize = 1024;
const MAX_PATTERN_BYTES: usize = 1024;

pub struct Texts<'s, 'a> {
    shape: &'s Shape<'a>,
    role: Role,
    shortest: usize,
    longest: Option<usize>,
}

impl<'s, 'a> Texts<'s, 'a> {
    pub fn of(shape: &'s Shape<'a>, role: Role) -> Self {
        let shortest = shape.at_least("minLength").map_or(0, |length| length as usize);
        Texts { shape, role, shortest, longest: shape.at_most("maxLength").map(|length| length as usize) }
    }

    /// An unremarkable string that fits, if there is a harmless one.
    pub fn plain(&self, reader: &mut Reader) -> Option<String> {
        let sample = self.shape.text("pattern").and_then(|pattern| sample(pattern, reader));
        let mut candidates = Vec::from_iter(self.shape.text("format").and_then(formatted).map(str::to_owned));
        match self.role {
            Role::Url => candidates.extend(["https", "http", "file"].map(|scheme| format!("{scheme}://{OUR_NAME}/"))),
            Role::Host => candidates.extend(self.sized(self.usual_length()).filter(|name| name.ends_with(OUR_NAME))),
            Role::Path => {
                let extension = sample.as_deref().and_then(|sample| sample.rsplit_once('.')).map(|(_, end)| end);
                let extension = extension.filter(|end| end.chars().all(char::is_alphanumeric));
                candidates.extend([OUR_NAME.to_owned(), format!("/{OUR_NAME}")]);
                candidates.extend(extension.map(|extension| format!("{OUR_NAME}.{extension}")));
            }
            _ => {
                let example = self.shape.get("examples").and_then(|examples| examples.get(0)?.as_str());
                let own = self.shape.text("default").into_iter().chain(example).filter(|text| !text.is_empty());
                candidates.extend(own.map(str::to_owned).chain(sample).filter(|text| !may_name_a_place(text)));
                candidates.extend(self.sized(self.usual_length()));
                candidates.extend([format!("https://{OUR_NAME}/"), format!("mcplint@{OUR_NAME}")]);
            }
        }
        reader.spend(1 + self.shortest / 16)?;
        candidates.into_iter().find(|candidate| self.fits(candidate))
    }

    /// Awkward strings, which the schema may or may not allow.
    pub fn edges(&self) -> Vec<String> {
        let odd = format!("mcplint é世界😀 \"%s{{0}}[(\n{OUR_NAME}");
        match self.role {
            Role::Host => Vec::new(),
            // Servers that parse a URL themselves trip over one without a scheme.
            Role::Url => vec![OUR_NAME.to_owned()],
            Role::Path => vec![format!("mcplint é世界😀 {OUR_NAME}")],
            _ => {
                let lengths = [self.shortest, self.longest.unwrap_or(LONG)];
                lengths.into_iter().filter_map(|length| self.sized(length)).chain([odd]).collect()
            }
        }
    }

    /// Strings that it probably refuses.
    pub fn outside(&self) -> Vec<String> {
        let too_long = self.longest.and_then(|longest| longest.checked_add(1));
        let lengths = [too_long, self.shortest.checked_sub(1)].into_iter().flatten();
        let sized = lengths.filter_map(|length| self.sized(length));
        let unlike = self.shape.get("pattern").map(|_| format!("mcplint ({OUR_NAME}"));
        sized.filter(|text| !self.role.is_place() || text.ends_with(OUR_NAME)).chain(unlike).collect()
    }

    fn usual_length(&self) -> usize {
        OUR_NAME.len().min(self.longest.unwrap_or(usize::MAX)).max(self.shortest)
    }

    fn sized(&self, length: usize) -> Option<String> {
        (length <= LONGEST).then(|| our_name(length))
    }

    fn fits(&self, text: &str) -> bool {
        let length = text.chars().count();
        let matches = |pattern| {
            let validator = Validator::new(&json!({"pattern": pattern}), Revisions::STATELESS);
            validator.and_then(|validator| validator.is_valid(&text.into())) == Some(true)
        };
        (self.shortest..=self.longest.unwrap_or(usize::MAX)).contains(&length) && self.shape.all("pattern").all(matches)
    }
}

/// [`OUR_NAME`], padded in front or replaced by a bare word, to be `length` characters long.
pub fn our_name(length: usize) -> String {
    match length.checked_sub(OUR_NAME.len()) {
        Some(padding) => "m".repeat(padding) + OUR_NAME,
        None => "mcplint".chars().cycle().take(length).collect(),
    }
}

fn formatted(format: &str) -> Option<&'static str> {
    Some(match format {
        "date-time" => "2020-02-29T12:00:00Z",
        "date" => "2020-02-29",
        "time" => "12:00:00Z",
        "duration" => "PT0S",
        "email" | "idn-email" => "mcplint@mcplint.invalid",
        "uuid" => "6d63706c-696e-4400-8000-000000000000",
        "byte" | "base64" => "bWNwbGludA==",
        "json-pointer" => "/mcplint.invalid",
        _ => return None,
    })
}

/// For text that the schema suggests, which could point anywhere.
fn may_name_a_place(text: &str) -> bool {
    let has_suffix = text.split('.').skip(1).any(|rest| rest.starts_with(|c: char| !c.is_ascii_digit()));
    has_suffix
        || text.starts_with(['/', '\\', '~', '.'])
        || text.contains(":/")
        || text.contains("localhost")
        || text.split(':').next().is_some_and(|host| host.parse::<std::net::Ipv4Addr>().is_ok())
        || text.parse::<std::net::Ipv6Addr>().is_ok()
}

/// A short match. Look-around and back-references are beyond it.
fn sample(pattern: &str, reader: &mut Reader) -> Option<String> {
    let parsed = regex_syntax::parse(Some(pattern).filter(|pattern| pattern.len() <= MAX_PATTERN_BYTES)?).ok()?;
    let mut text = String::new();
    write_match(&parsed, reader, &mut text)?;
    Some(text)
}

fn write_match(part: &Hir, reader: &mut Reader, text: &mut String) -> Option<()> {
    reader.spend(1).filter(|()| text.len() <= LONGEST)?;
    match part.kind() {
        HirKind::Empty | HirKind::Look(_) => {}
        HirKind::Literal(literal) => text.push_str(str::from_utf8(&literal.0).ok()?),
        HirKind::Class(Class::Unicode(class)) => {
            let holds = |c: &char| class.ranges().iter().any(|range| (range.start()..=range.end()).contains(c));
            let familiar = reader.choose("mcplintM1".chars().filter(holds));
            text.push(familiar.or(class.ranges().first().map(|range| range.start()))?);
        }
        HirKind::Class(Class::Bytes(_)) => return None,
        HirKind::Capture(group) => write_match(&group.sub, reader, text)?,
        HirKind::Concat(parts) => parts.iter().try_for_each(|part| write_match(part, reader, text))?,
        HirKind::Alternation(arms) => write_match(reader.choose(arms)?, reader, text)?,
        HirKind::Repetition(repeated) => {
            let usual = if repeated.min == 0 { 0 } else { repeated.min.max(3) };
            let times = usual.saturating_add(reader.pick(3) as u32).min(repeated.max.unwrap_or(u32::MAX));
            (0..times).try_for_each(|_| write_match(&repeated.sub, reader, text))?;
        }
    }
    Some(())
}
