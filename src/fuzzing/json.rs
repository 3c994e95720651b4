use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value as Serde;

use crate::syntax::json::{Document, Kind, Value, strings};

/// Finding a value's pointer takes a walk from the root, so only so many are tried.
const LOCATED_VALUES: usize = 64;

/// The wire's JSON parser accepts what `serde_json` can skip over, and reads what it can hold.
pub fn json(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    strings(input, &text);
    let is_json = serde_json::from_str::<IgnoredAny>(&text).is_ok();
    let document = match Document::parse(text.to_string()) {
        Ok(document) => document,
        Err(error) => return assert!(!is_json && text.is_char_boundary(error.offset), "{error:?}"),
    };
    assert!(is_json);
    if let Ok(theirs) = serde_json::from_str::<Serde>(&text) {
        assert_agree(document.root(), &theirs);
    }
    let has_repeats = document.root().descendants().any(|value| value.repeated_members().next().is_some());
    assert!(document.may_repeat_names() || !has_repeats);
    for value in document.root().descendants().take(LOCATED_VALUES) {
        let alone = Document::parse(value.raw().to_owned()).expect("a value's span is JSON");
        assert_eq!((alone.root().kind(), alone.root().as_str()), (value.kind(), value.as_str()));
        let held = value.as_str().and_then(|text| Document::parse(text.to_owned()).ok());
        if let Some(next) = document.root().descendants().find(|next| next.span().start > value.span().end) {
            assert_eq!(value.holds_json_of(next), held.is_some_and(|held| held.root().same_as(next)));
        }
        let found = document.root().resolve(&value.pointer());
        assert!(has_repeats || found.is_some_and(|found| found.span().end >= value.span().end));
    }
}

fn strings(input: &[u8], text: &str) {
    let mut raw = Vec::new();
    strings::write(text, &mut raw);
    assert_eq!(strings::read(&mut &raw[1..], 0).as_deref(), Some(text));
    assert_eq!(serde_json::to_vec(text).ok(), Some(raw));
    let quoted = [b"\"", input].concat();
    let theirs = String::deserialize(&mut serde_json::Deserializer::from_slice(&quoted));
    assert_eq!(strings::read(&mut &*input, 0).map(String::from), theirs.ok());
}

fn assert_agree(ours: Value, theirs: &Serde) {
    match theirs {
        Serde::Null => assert!(ours.is_null()),
        Serde::Bool(flag) => assert_eq!(ours.as_bool(), Some(*flag)),
        Serde::String(text) => assert_eq!(ours.as_str(), Some(text.as_str())),
        Serde::Number(number) => {
            assert!(ours.as_f64().is_some());
            assert!(number.as_i64().is_none_or(|whole| ours.is_integer() && ours.as_i64() == Some(whole)));
        }
        Serde::Array(items) => {
            assert_eq!((ours.kind(), ours.items().count()), (Kind::Array, items.len()));
            ours.items().zip(items).for_each(|(ours, theirs)| assert_agree(ours, theirs));
        }
        Serde::Object(members) => {
            let distinct = ours.members().count() - ours.repeated_members().count();
            assert_eq!((ours.kind(), distinct), (Kind::Object, members.len()));
            members.iter().for_each(|(name, theirs)| assert_agree(ours.get(name).expect("the member"), theirs));
        }
    }
}
