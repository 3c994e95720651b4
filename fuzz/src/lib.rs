//! Mutates recordings as JSON, down into the messages that they hold as text. Changing bytes at
//! random would rarely get past the reader.

use std::cell::RefCell;

use fastrand::Rng;
use libfuzzer_sys::fuzzer_mutate;
use serde_json::{Value, json};

const REMEMBERED_MEMBERS: usize = 4096;

thread_local! {
    /// Members met in earlier inputs, to be planted in later ones.
    static MEMBERS: RefCell<Vec<(String, Value)>> = const { RefCell::new(Vec::new()) };
}

pub fn mutate(data: &mut [u8], size: usize, max_size: usize, seed: u32) -> usize {
    let rng = &mut Rng::with_seed(seed.into());
    let text = std::str::from_utf8(&data[..size]).ok().filter(|_| rng.u8(..16) > 0);
    match text.and_then(|text| mutate_text(text, rng).or_else(|| mutate_lines(text, rng))) {
        Some(text) if text.len() <= max_size => {
            data[..text.len()].copy_from_slice(text.as_bytes());
            text.len()
        }
        _ => fuzzer_mutate(data, size, max_size),
    }
}

/// The start of one conversation, and then the end of another.
pub fn cross_over(first: &[u8], second: &[u8], out: &mut [u8], seed: u32) -> usize {
    let rng = &mut Rng::with_seed(seed.into());
    let [first, second] = [first, second].map(|text| Vec::from_iter(text.split_inclusive(|byte| *byte == b'\n')));
    let (kept, skipped) = (rng.usize(1..=first.len().max(1)), rng.usize(1..=second.len().max(1)));
    let joined = first.into_iter().take(kept).chain(second.into_iter().skip(skipped)).flatten();
    out.iter_mut().zip(joined).map(|(slot, byte)| *slot = *byte).count()
}

fn mutate_lines(text: &str, rng: &mut Rng) -> Option<String> {
    let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
    let (one, other) = (rng.choice(0..lines.len())?, rng.choice(1..lines.len())?);
    match rng.u8(..12) {
        0 => drop(lines.remove(other)),
        1 => lines.insert(other, lines[one].clone()),
        2 if one > 0 => lines.swap(one, other),
        _ => lines[one] = mutate_text(&lines[one], rng)?,
    }
    Some(lines.join("\n") + "\n")
}

/// Mutates the JSON in a body, an event or a transcript's line, if it holds some.
fn mutate_text(text: &str, rng: &mut Rng) -> Option<String> {
    let (before, rest) = text.split_at(text.find(['{', '['])?);
    let (json, after) = rest.split_at(rest.trim_end().len());
    let mut value = serde_json::from_str(json).ok()?;
    mutate_value(&mut value, rng);
    Some(format!("{before}{value}{after}"))
}

fn mutate_value(value: &mut Value, rng: &mut Rng) {
    match value {
        _ if rng.u8(..24) == 0 => *value = odd_value(value.take(), rng),
        Value::Object(members) if !members.is_empty() && rng.u8(..8) > 0 => {
            let name = pick_name(members, rng);
            remember(&name, &members[&name], rng);
            match (rng.u8(..12), recall(Some(&name), rng)) {
                (0, _) => drop(members.shift_remove(&name)),
                (1 | 2, Some((_, other))) => members[&name] = other,
                _ => mutate_value(&mut members[&name], rng),
            }
        }
        Value::Object(members) => members.extend(recall(None, rng)),
        Value::Array(items) if !items.is_empty() => {
            let at = rng.usize(..items.len());
            match rng.u8(..12) {
                0 => drop(items.remove(at)),
                1 => items.insert(rng.usize(..=items.len()), items[at].clone()),
                _ => mutate_value(&mut items[at], rng),
            }
        }
        Value::String(text) => {
            let inside = (rng.u8(..16) > 0).then(|| mutate_text(text, rng)).flatten();
            *text = inside.unwrap_or_else(|| mutate_string(text, rng));
        }
        Value::Bool(flag) => *flag = !*flag,
        Value::Number(_) => *value = odd_number(rng),
        _ => *value = odd_value(value.take(), rng),
    }
}

/// Half the time the largest member, which is where a record keeps its message.
fn pick_name(members: &serde_json::Map<String, Value>, rng: &mut Rng) -> String {
    let largest = rng.bool().then(|| members.keys().max_by_key(|name| members[*name].to_string().len())).flatten();
    largest.or_else(|| rng.choice(members.keys())).cloned().unwrap_or_default()
}

/// libFuzzer's own mutations bring in the dictionary, and the operands of comparisons.
fn mutate_string(text: &str, rng: &mut Rng) -> String {
    const AWKWARD: [&str; 12] = ["é", "😀", "İ", "\u{202e}", "\x1b", "\0", "\r", "\n", "%", "\\", "\"", "`"];
    if rng.u8(..4) == 0 {
        let (before, after) = text.split_at(text.floor_char_boundary(rng.usize(..=text.len())));
        let times = if rng.u8(..8) == 0 { rng.usize(..300) } else { 1 };
        return [before, &AWKWARD[rng.usize(..AWKWARD.len())].repeat(times), after].concat();
    }
    let (mut bytes, room) = (text.as_bytes().to_vec(), text.len() + 64);
    bytes.resize(room, 0);
    let size = fuzzer_mutate(&mut bytes, text.len(), room);
    String::from_utf8_lossy(&bytes[..size]).into_owned()
}

fn odd_value(old: Value, rng: &mut Rng) -> Value {
    let values = [json!(null), json!(true), json!(""), json!([]), json!({}), json!([old]), odd_number(rng)];
    rng.choice(values).unwrap_or_default()
}

fn odd_number(rng: &mut Rng) -> Value {
    let extremes =
        [json!(-1), json!(0.5), json!(1e308), json!(-1e308), json!(i64::MIN), json!(i64::MAX), json!(u64::MAX)];
    match rng.u8(..5) {
        0 => rng.choice(extremes).unwrap_or_default(),
        1 => json!(rng.u16(100..600)),
        2 => json!(-32000 - rng.i32(0..50)),
        3 => json!(1u64 << rng.u8(..64)),
        _ => json!(rng.u8(..8)),
    }
}

fn remember(name: &str, value: &Value, rng: &mut Rng) {
    MEMBERS.with_borrow_mut(|members| {
        if members.len() == REMEMBERED_MEMBERS {
            members.swap_remove(rng.usize(..REMEMBERED_MEMBERS));
        }
        members.push((name.to_owned(), value.clone()));
    });
}

fn recall(name: Option<&str>, rng: &mut Rng) -> Option<(String, Value)> {
    MEMBERS.with_borrow(|members| {
        let (before, after) = members.split_at(rng.usize(..=members.len()));
        after.iter().chain(before).find(|(known, _)| name.is_none_or(|name| name == known)).cloned()
    })
}
