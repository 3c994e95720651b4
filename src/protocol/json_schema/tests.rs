//! Tests of schema checks, validation and their bounds.

use super::*;
use crate::protocol::Revision;
use crate::syntax::json::Document;

const OLD: Revisions = Revisions::only(Revision::V2025_06_18);
const NEW: Revisions = Revisions::STATELESS;

fn parse(text: &str) -> Document {
    Document::parse(text.to_owned()).unwrap()
}

fn words(verdict: Verdict) -> String {
    match verdict {
        Verdict::Valid => "valid".into(),
        Verdict::Invalid(fault) => fault.describe("it"),
        Verdict::Undecided => "undecided".into(),
    }
}

fn judged(schema: &str, instance: &str) -> String {
    words(validate(parse(schema).root(), parse(instance).root(), NEW))
}

fn checked(schema: &str, revisions: Revisions) -> String {
    words(check_schema(parse(schema).root(), revisions))
}

#[test]
fn faults_are_located_and_put_plainly() {
    let schema = r##"{"required":["userId"],"properties":{"a/b":{"anyOf":[{"type":"null"},{"$ref":"#/$defs/a%20list"}]}},
        "$defs":{"a list":{"type":"array","items":{"type":"integer"}}}}"##;
    assert_eq!(judged(schema, r#"{"userId":1,"a/b":[1.0]}"#), "valid");
    assert_eq!(judged(schema, r#"{"userId":1,"a/b":[1,"2"]}"#), "`it/a~1b/1` is a string, not an integer");
    assert_eq!(judged(schema, r#"{"user_id":1}"#), "`it` lacks the required `userId` (it has `user_id`)");
}

#[test]
fn the_dialect_is_the_declared_one_or_the_default_of_the_revision() {
    let tuple = r#"{"items":[{"type":"string"}]}"#;
    assert_eq!(checked(tuple, NEW), "`it/items` is an array, not a boolean or an object");
    assert_eq!(checked(tuple, OLD), "valid");
    assert_eq!(checked(r#"{"$schema":"http://json-schema.org/draft-07/schema#","items":[{}]}"#, NEW), "valid");
    assert_eq!(checked(r#"{"$schema":"https://example.com/ours","type":7}"#, NEW), "undecided");
    assert!(checked(r#"{"properties":{"a":{"type":"str"}}}"#, OLD).starts_with("`it/properties/a/type` is not one of"));
}

#[test]
fn a_handle_changes_no_verdict_even_once_the_cache_has_started_afresh() {
    let (schema, handle) = (parse(r#"{"items":{"type":"integer","multipleOf":2},"maxItems":1}"#), Handle::default());
    let verdicts = || {
        ["[]", "[2]", "[3]", "[2,2]"].map(|instance| {
            let verdict = words(handle.validate(schema.root(), parse(instance).root(), NEW));
            assert_eq!(verdict, judged(schema.text(), instance));
            verdict == "valid"
        })
    };
    assert_eq!(verdicts(), [true, true, false, false]);
    for number in 0..12 {
        judged(&format!(r#"{{"title":"{number}{}"}}"#, " ".repeat(MAX_SCHEMA_BYTES - 20)), "1");
    }
    assert_eq!(handle.0.get().map(Weak::strong_count), Some(0));
    assert_eq!(verdicts(), [true, true, false, false]);
}

#[test]
fn formats_and_content_only_annotate() {
    let draft7 = r#""$schema":"http://json-schema.org/draft-07/schema#""#;
    let schema = format!(r#"{{{draft7},"format":"email","contentEncoding":"base64"}}"#);
    assert_eq!(judged(&schema, r#""?""#), "valid");
    let odd_pattern = checked(&format!(r#"{{{draft7},"items":{{"pattern":"(?P<a"}}}}"#), NEW);
    assert!(!odd_pattern.starts_with('`'), "{odd_pattern}");
}

#[test]
fn a_pseudonym_is_not_held_to_the_rules_of_its_secret() {
    let instance = r#"{"p":"redacted-0123456789abcdef","n":-909090123456789,"x":1}"#;
    for schema in [
        r#"{"properties":{"p":{"maxLength":8,"pattern":"^a","enum":["a"],"const":"a"},"n":{"minimum":0}}}"#,
        r#"{"properties":{"p":{"anyOf":[{"maxLength":8},{"type":"null"}]}}}"#,
        r#"{"properties":{"p":{"type":"integer"}}}"#,
        r#"{"oneOf":[{"properties":{"p":{"const":"a"}}},{"required":["y"]}]}"#,
        r#"{"if":{"properties":{"p":{"const":"a"}}},"else":{"required":["y"]}}"#,
    ] {
        assert_eq!(judged(schema, instance), "valid", "{schema}");
        assert_eq!(words(validate_strictly(parse(schema).root(), parse(instance).root(), NEW)), "undecided");
    }
    for (rest, fault) in [
        (r#""x":{"type":"string"}"#, "`it/x` is a number, not a string"),
        (r#""n":{"type":"string"}"#, "`it/n` is a number, not a string"),
    ] {
        let schema = format!(r#"{{"properties":{{"p":{{"maxLength":8}},{rest}}}}}"#);
        assert_eq!(judged(&schema, instance), fault);
        assert_eq!(judged(&format!(r#"{{"anyOf":[{{"type":"null"}},{schema}]}}"#), instance), fault);
    }
    assert_eq!(
        judged(r#"{"if":{"required":["x"]},"then":{"required":["y"]}}"#, instance),
        "`it` lacks the required `y`"
    );
    assert_eq!(judged(r#"{"type":"array"}"#, instance), "`it` is an object, not an array");
}

#[test]
fn references_are_told_apart_and_never_fetched() {
    let schema = parse(
        r##"{"properties":{"$ref":{"$ref":"#/$defs/a"},"b":{"$ref":"#/$defs/b"},"c":{"$ref":"#top"},
        "d":{"$ref":"file:///d.json","default":{"$ref":"#/data"}}},"$defs":{"a":{"$anchor":"top"}}}"##,
    );
    let found: Vec<_> = references(schema.root()).map(|(_, reference)| reference).collect();
    assert_eq!(found, [Reference::Pointer, Reference::Dangling, Reference::Named, Reference::External]);
    assert_eq!(judged(r#"{"$ref":"https://schemas.invalid/a.json"}"#, "1"), "undecided");
}

#[test]
fn patterns_are_read_as_ecma_262() {
    let verdict = |pattern: &str, text: &str| {
        let [pattern, text] = [pattern, text].map(|part| serde_json::to_string(part).unwrap());
        let as_value = judged(&format!(r#"{{"pattern":{pattern}}}"#), &text);
        let schema = format!(r#"{{"patternProperties":{{{pattern}:true}},"additionalProperties":false}}"#);
        assert_eq!(judged(&schema, &format!("{{{text}:1}}")) == "valid", as_value == "valid", "{pattern}");
        as_value
    };
    for (pattern, fits, misses) in [
        (r"^\<b\>$", "<b>", "b"),
        (r"^\d\w\s$", "1_\u{feff}", "٣_ "),
        (r"^\w$", "a", "é"),
        (r"a\b", "aé", "ab"),
        (r"a\B", "ab", "aé"),
        (r"^ab$", "ab", "ab\n"),
        (r"^a.$", "aé", "a\r"),
        (r"^[^]$", "\n", ""),
        (r"^\cJ\0[\b]$", "\n\0\x08", "cJ0b"),
        (r"^\u00e9\ud83d\ude00\u{41}$", "é😀A", "é"),
        (r"^(?<q>a|b)\k<q>$", "bb", "ab"),
        (r"^(?:(a)|b)\1$", "b", "a"),
        (r"^(?=.*\d)(?!x)[\w\-]+(?<!\.)$", "a-1", "a-٣"),
        (r"^[\w-.]+$", "a-.", "a/"),
        (r"^[a&&b[]+$", "&[", "c"),
        (r"^[+--]$", ",", "."),
        (r"^{a}]\/x{2}$", "{a}]/xx", "a/x"),
        (r"^\p{Lu}$", "É", "é"),
        (r"(?i)^a$", "A", "b"),
    ] {
        assert_eq!(verdict(pattern, fits), "valid", "{pattern}");
        assert_eq!(verdict(pattern, misses), format!("`it` does not match the pattern `{pattern}`"));
    }
    for foreign in
        [r"\Aa\z", "[[:alpha:]]", "a{,2}", "(?s)a.", "a++", "[^]a]", "[]a]", r"\ud83d", r"\x{41}", "[a", r"\"]
    {
        assert_eq!(verdict(foreign, "a"), "undecided", "{foreign}");
    }
}

#[test]
fn named_references_are_followed_and_data_names_nothing() {
    let old = r#""$schema":"http://json-schema.org/draft-07/schema#""#;
    let recursive = r#""$schema":"https://json-schema.org/draft/2019-09/schema","$recursiveAnchor":true"#;
    for (reference, rest) in [
        (r##""$ref":"#/$defs/n""##, r#""$defs":{"n":{"type":"array"}},"examples":[{"id":"x"}],"default":{"$id":"y"}"#),
        (r##""$ref":"#n""##, r#""$defs":{"a b":{"$anchor":"n","type":"array"}},"default":{"$anchor":"n"}"#),
        (r##""$ref":"#n""##, &format!(r##"{old},"definitions":{{"n":{{"$id":"#n","type":"array"}}}}"##)),
        (r##""$dynamicRef":"#n""##, r#""$dynamicAnchor":"n","type":"array""#),
        (r##""$recursiveRef":"#""##, &format!(r#"{recursive},"type":"array""#)),
        (r##""$ref":"#/parts/n""##, r##""parts":{"n":{"$ref":"#m"}},"$defs":{"m":{"$anchor":"m","type":"array"}}"##),
        (
            r#""$ref":"n.json""#,
            r##""$id":"https://example.com/a.json","$defs":{"m":true,
            "n":{"$id":"n.json","$ref":"#/$defs/m","$defs":{"m":{"type":"array"}}}}"##,
        ),
    ] {
        let schema = format!(r#"{{"items":{{{reference}}},{rest}}}"#);
        assert_eq!(judged(&schema, "[[]]"), "valid", "{schema}");
        let (schema, instance) = (parse(&schema), parse("[1]"));
        let fault =
            validate(schema.root(), instance.root(), NEW).fault().unwrap_or_else(|| panic!("{}", schema.text()));
        assert_eq!(fault.keyword_in(schema.root()).raw(), r#""array""#);
    }
    let rivals = r##"{"$dynamicAnchor":"n","items":{"$id":"b","$dynamicAnchor":"n","items":{"$dynamicRef":"#n"}}}"##;
    assert_eq!(judged(rivals, "[]"), "undecided");
}

#[test]
fn recursion_is_followed_but_a_cycle_is_not() {
    let tree = r##"{"type":"array","items":{"$ref":"#"}}"##;
    let nested = |depth: usize| format!("{}1{}", "[".repeat(depth), "]".repeat(depth));
    assert!(judged(tree, &nested(40)).ends_with("is a number, not an array"));
    assert_eq!(judged(tree, &nested(10_000)), "undecided");
    assert_eq!(judged(r##"{"allOf":[{"$ref":"#"}],"type":"string"}"##, "1"), "undecided");
}

#[test]
fn the_deepest_schema_allowed_fits_the_stack() {
    let nested = |depth: usize| format!("{}{{\"type\":7}}{}", r#"{"items":"#.repeat(depth), "}".repeat(depth));
    assert!(checked(&nested(MAX_DEPTH - 1), OLD).contains("is not one of"));
    assert_eq!(checked(&nested(MAX_DEPTH), OLD), "undecided");
}

#[test]
fn explosive_schemas_are_left_undecided() {
    let level = |n: usize| format!(r##""{n}":{{"anyOf":[{{"$ref":"#/$defs/{0}"}},{{"$ref":"#/$defs/{0}"}}]}}"##, n + 1);
    let levels: Vec<_> = (0..28).map(level).collect();
    let doubling = format!(r##"{{"$ref":"#/$defs/0","$defs":{{{},"28":false}}}}"##, levels.join(","));
    assert_eq!(judged(&doubling, "1"), "undecided");
    let subject = format!("\"{}!\"", "a".repeat(60));
    assert_eq!(judged(r#"{"pattern":"^(a|a|aa)+\\1(?=b)$"}"#, &subject), "undecided");
    assert!(judged(r#"{"pattern":"^(a+)+$"}"#, &subject).contains("does not match"));
}

#[test]
fn a_large_plain_instance_is_still_judged() {
    let rows = format!("[{}{{}}]", r#"{"id":1},"#.repeat(20_000));
    assert_eq!(judged(r#"{"items":{"required":["id"]}}"#, &rows), "`it/20000` lacks the required `id`");
}
