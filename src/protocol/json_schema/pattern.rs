//! Respells an ECMA-262 pattern so that the Rust engines read it as JavaScript does.
//!
//! The validator already narrows `\d`, `\w`, `\s` and `.`, and handles groups and back-references.

use std::fmt::Write;

const WORD_BOUNDARY: &str = r"(?:(?<=\w)(?!\w)|(?<!\w)(?=\w))";
const NO_WORD_BOUNDARY: &str = r"(?:(?<=\w)(?=\w)|(?<!\w)(?!\w))";
/// What may follow `(?`. The last two are not ECMA-262, but mean the same to every engine that accepts them.
const GROUPS: [&str; 7] = [":", "=", "!", "<", "i:", "i)", "P<"];

/// Returns `None` if the pattern is broken, or was written for an engine that reads it in another way.
pub fn translate(pattern: &str) -> Option<String> {
    let (mut rest, mut out) = (pattern, String::new());
    while let Some(next) = take(&mut rest) {
        match next {
            '\\' => match rest.chars().next()? {
                letter @ ('b' | 'B') => {
                    take(&mut rest);
                    out.push_str(if letter == 'b' { WORD_BOUNDARY } else { NO_WORD_BOUNDARY });
                }
                '1'..='9' | 'k' => out.push('\\'),
                _ => escape(&mut rest)?.write(r"\.+*?()|[]{}^$", &mut out),
            },
            '[' => class(&mut rest, &mut out)?,
            '(' if rest.strip_prefix('?').is_some_and(|kind| !GROUPS.iter().any(|known| kind.starts_with(known))) => {
                return None;
            }
            '{' => match count(rest) {
                // Python reads `{,3}` as a count, and JavaScript as text.
                Some((bounds, _)) if bounds.starts_with(',') => return None,
                Some((bounds, after)) => {
                    out.extend(["{", bounds, "}"]);
                    rest = after;
                }
                None => out.push_str(r"\{"),
            },
            '}' | ']' => out.extend(['\\', next]),
            '*' | '+' | '?' if rest.starts_with('+') => return None,
            _ => out.push(next),
        }
    }
    Some(out)
}

enum Atom<'a> {
    Character(char),
    /// What follows the backslash of a set such as `\d` or `\p{L}`.
    Set(&'a str),
}

impl Atom<'_> {
    fn write(&self, special: &str, out: &mut String) {
        match *self {
            Atom::Set(name) => out.extend(["\\", name]),
            Atom::Character(literal) if special.contains(literal) || literal.is_ascii_control() => {
                let _ = write!(out, r"\x{:02X}", literal as u32);
            }
            Atom::Character(literal) => out.push(literal),
        }
    }
}

fn take(rest: &mut &str) -> Option<char> {
    let next = rest.chars().next()?;
    *rest = &rest[next.len_utf8()..];
    Some(next)
}

/// Splits what follows a `{` into the bounds of a count and the rest.
fn count(text: &str) -> Option<(&str, &str)> {
    let (bounds, after) = text.split_at(text.find(|next: char| !next.is_ascii_digit() && next != ',')?);
    Some((bounds, after.strip_prefix('}').filter(|_| !bounds.is_empty())?))
}

/// Reads what follows a `[`.
fn class(rest: &mut &str, out: &mut String) -> Option<()> {
    const SPECIAL: &str = r"\[]^-&~";
    out.push('[');
    if let Some(after) = rest.strip_prefix("^]") {
        // Other engines take this `]` for a member, if a later one closes the class.
        let is_closed_later = after.chars().find(|next| matches!(next, '[' | ']')) == Some(']');
        *rest = after;
        out.push_str(r"\s\S]");
        return (!is_closed_later).then_some(());
    }
    if rest.starts_with('^') {
        out.extend(take(rest));
    }
    loop {
        let first = member(rest)?;
        first.write(SPECIAL, out);
        if rest.starts_with('-') && !rest.starts_with("-]") {
            take(rest);
            let last = member(rest)?;
            let is_range = matches!((&first, &last), (Atom::Character(_), Atom::Character(_)));
            out.push_str(if is_range { "-" } else { r"\x2D" });
            last.write(SPECIAL, out);
        }
        if rest.starts_with(']') {
            out.extend(take(rest));
            return Some(());
        }
    }
}

fn member<'a>(rest: &mut &'a str) -> Option<Atom<'a>> {
    match take(rest)? {
        '\\' => escape(rest),
        // An empty class, or one of POSIX.
        ']' => None,
        '[' if rest.starts_with(':') => None,
        literal => Some(Atom::Character(literal)),
    }
}

/// Reads what follows a backslash.
fn escape<'a>(rest: &mut &'a str) -> Option<Atom<'a>> {
    let whole = *rest;
    Some(Atom::Character(match take(rest)? {
        'd' | 'D' | 'w' | 'W' | 's' | 'S' => return Some(Atom::Set(&whole[..1])),
        'p' | 'P' if rest.starts_with('{') => {
            let (set, after) = whole.split_at(whole.find('}')? + 1);
            *rest = after;
            return Some(Atom::Set(set));
        }
        'b' => '\x08',
        't' => '\t',
        'n' => '\n',
        'v' => '\x0B',
        'f' => '\x0C',
        'r' => '\r',
        '0' if !rest.starts_with(|next: char| next.is_ascii_digit()) => '\0',
        'c' => char::from(take(rest).filter(char::is_ascii_alphabetic)? as u8 % 32),
        'x' => char::from_u32(hexadecimal(rest, 2)?)?,
        'u' => code_point(rest)?,
        // JavaScript reads `\A` or `\z` as a letter, which is never what was meant.
        other if other.is_ascii_alphanumeric() => return None,
        other => other,
    }))
}

/// Reads what follows `\u`.
fn code_point(rest: &mut &str) -> Option<char> {
    if let Some(braced) = rest.strip_prefix('{') {
        let (digits, after) = braced.split_once('}')?;
        *rest = after;
        return char::from_u32(u32::from_str_radix(digits, 16).ok()?);
    }
    let high = hexadecimal(rest, 4)?;
    char::from_u32(high).or_else(|| {
        *rest = rest.strip_prefix(r"\u")?;
        char::decode_utf16([high as u16, hexadecimal(rest, 4)? as u16]).next()?.ok()
    })
}

fn hexadecimal(rest: &mut &str, digits: usize) -> Option<u32> {
    (0..digits).try_fold(0, |number, _| Some(number * 16 + take(rest)?.to_digit(16)?))
}
