//! Tests of the JSON parser, mostly against `serde_json`.

use proptest::prelude::*;
use serde_json::{Value as Serde, json};

use super::*;
use crate::seeded;

fn parse(text: &str) -> Document {
    Document::parse(text.to_owned()).unwrap()
}

fn rebuilt(value: Value) -> Serde {
    match value.kind() {
        Kind::Null => Serde::Null,
        Kind::Bool => json!(value.as_bool()),
        Kind::Number => json!(value.as_i64()),
        Kind::String => json!(value.as_str()),
        Kind::Array => value.items().map(rebuilt).collect(),
        Kind::Object => value.members().map(|(name, member)| (name, rebuilt(member))).collect(),
    }
}

fn any_json() -> impl Strategy<Value = Serde> {
    let text = "[a-c~/\"\\\\\u{0}-\u{1f}é😀]{0,12}";
    let leaf = prop_oneof![
        Just(Serde::Null),
        any::<bool>().prop_map(Serde::from),
        any::<i64>().prop_map(Serde::from),
        text.prop_map(Serde::from),
    ];
    leaf.prop_recursive(4, 32, 5, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Serde::from),
            prop::collection::vec((text, inner), 0..5).prop_map(Serde::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn reads_what_serde_writes(original in any_json()) {
        let (compact, pretty) = (parse(&original.to_string()), parse(&format!("{original:#}")));
        prop_assert_eq!(&rebuilt(pretty.root()), &original);
        prop_assert!(compact.root().same_as(pretty.root()));
        for value in compact.root().descendants().filter(|value| value.kind() != Kind::String) {
            let pointer = value.pointer();
            prop_assert_eq!(original.pointer(&pointer), Some(&rebuilt(value)));
            prop_assert_eq!(compact.root().resolve(&pointer).map(Value::id), Some(value.id()));
        }
    }

    #[test]
    fn strings_are_spelled_and_read_as_serde_does(text in "[ !#a\\]/\"\\\\\u{0}-\u{1f}\u{7f}¢é😀]{0,200}") {
        let mut spelled = Vec::new();
        strings::write(&text, &mut spelled);
        prop_assert_eq!(&spelled, &serde_json::to_vec(&text).unwrap());
        prop_assert_eq!(strings::read(&mut &spelled[1..], 0), Some(text.into()));
    }

    #[test]
    fn any_escapes_are_read_as_serde_does(inside in r"(a|\\|\\n|\\/|\\u|\\u00e9|\\ud83d|\\uDE00|00|\t){0,8}") {
        let spelled = format!("\"{inside}\"");
        let ours = strings::read(&mut &spelled.as_bytes()[1..], 0).map(String::from);
        prop_assert_eq!(ours, serde_json::from_str(&spelled).ok());
    }

    #[test]
    fn escapes_are_read_wherever_they_fall_in_a_long_string(inside in r#"(a|é|b{1,40}|\\\\|\\"|\\n|\\u00e9){0,300}"#) {
        let spelled = format!("\"{inside}\"");
        let followed = format!("{spelled}{}", ",\"\\n".repeat(40));
        for text in [&spelled, &followed] {
            let mut rest = &text.as_bytes()[1..];
            prop_assert_eq!(strings::read(&mut rest, 0).map(String::from), serde_json::from_str(&spelled).ok());
            prop_assert_eq!(rest, &text.as_bytes()[spelled.len()..]);
        }
    }

    #[test]
    fn lookups_and_repeats_hold_whatever_the_names(names in prop::collection::vec(r"(a|b|\\u0061){0,5}", 0..40)) {
        let members: Vec<_> = names.iter().enumerate().map(|(at, name)| format!("\"{name}\":{at}")).collect();
        let document = parse(&format!("{{{}}}", members.join(",")));
        let theirs: serde_json::Map<String, Serde> = serde_json::from_str(document.text()).unwrap();
        for (name, value) in &theirs {
            prop_assert_eq!(document.root().get(name).and_then(Value::as_i64), value.as_i64());
        }
        prop_assert_eq!(document.root().repeated_members().count(), names.len() - theirs.len());
        prop_assert!(document.may_repeat_names() || names.len() == theirs.len());
    }

    #[test]
    fn accepts_and_refuses_as_serde_does(
        original in any_json(), at: prop::sample::Index, noise in "[\\[\\]{},:\"\\\\ 0.eEu\n-]{0,2}", cut in 0..3usize,
    ) {
        let mut chars: Vec<char> = original.to_string().chars().collect();
        let at = at.index(chars.len());
        chars.splice(at..(at + cut).min(chars.len()), noise.chars());
        let text: String = chars.into_iter().collect();
        let theirs = serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok();
        prop_assert_eq!(Document::parse(text).is_ok(), theirs);
    }
}

#[test]
fn accepts_what_serde_refuses() {
    assert_eq!(parse(r#""a\ud800b\ud83d\ude00\n""#).root().as_str(), Some("a\u{fffd}b😀\n"));
    let deep = parse(&("[".repeat(200_000) + &"]".repeat(200_000)));
    assert_eq!(deep.depth(), 200_000);
}

#[test]
fn spells_nothing_but_the_longest_escapes() {
    let (text, mut spelled) = ("\u{1}".repeat(300), Vec::new());
    strings::write(&text, &mut spelled);
    assert_eq!(spelled, serde_json::to_vec(&text).unwrap());
}

#[test]
fn keeps_duplicate_members() {
    let document = parse(r#"{"a":1,"b":2,"\u0061":3}"#);
    assert_eq!(document.root().get("a").unwrap().raw(), "3");
    assert_eq!(document.root().repeated_members().count(), 1);
}

#[test]
fn errors_say_where_and_why() {
    for (text, offset, problem) in [
        (r#"{"a":1,}"#, 7, Problem::Expected("a member name in double quotes")),
        (r#"{"a":tr"#, 5, Problem::Truncated),
        ("{} {}", 3, Problem::TrailingText),
        ("\"a\nb\"", 2, Problem::ControlCharacter),
        ("\u{feff}{}", 0, Problem::ByteOrderMark),
    ] {
        let error = Document::parse(text.to_owned()).unwrap_err();
        assert_eq!((error.offset, error.problem), (offset, problem), "{text}");
    }
}

#[test]
fn numbers_compare_by_value_without_rounding() {
    let same = |a, b| parse(a).root().same_as(parse(b).root());
    assert!(same("42", "4.2e1"));
    assert!(!same("9007199254740993", "9007199254740992"));
    assert!(!same("1", "\"1\""));
    assert!(!same("[[1],2]", "[[1, 2]]") && !same("[]", "{}"));
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn a_copy_in_a_string_is_recognized_quickly_and_only_if_it_is_one(
        json in any_json(), is_indented: bool, at: prop::sample::Index, stray in "[ 1a,\"\\\\\n]",
    ) {
        let (value, mut copy) = (parse(&json.to_string()), if is_indented { format!("{json:#}") } else { json.to_string() });
        let plainly_holds = |text: &str| parse(&json!(text).to_string()).root().plainly_holds(value.root());
        prop_assert!(plainly_holds(&copy));
        copy.insert_str(copy.floor_char_boundary(at.index(copy.len() + 1)), &stray);
        prop_assert!(!plainly_holds(&copy) || serde_json::from_str::<Serde>(&copy).is_ok_and(|read| read == json), "{copy}");
    }
}
