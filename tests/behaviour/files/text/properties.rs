//! Seeded property tests of the importer for text.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Any JSON, with strings full of what the importer looks for.
fn json_value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        any::<bool>().prop_map(Value::from),
        any::<i32>().prop_map(Value::from),
        Just(Value::Null),
        r#"[a-c \n\\"'{}\[\],:#/*é😀]{0,12}"#.prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 16, 4, |inner| {
        let members = prop::collection::vec((r#"[a-c"{ ]{1,3}"#, inner.clone()), 0..4);
        prop_oneof![prop::collection::vec(inner, 0..4).prop_map(Value::from), members.prop_map(Value::from_iter)]
    })
}

/// The ways in which a message stands in a text.
fn pasted(message: &Value, way: usize) -> String {
    let prefixed = |prefix: &str| format!("{message:#}").lines().map(|line| format!("{prefix}{line}\n")).collect();
    match way {
        0 => format!("{message}\n"),
        1 => format!("It's this:\n```json\n{message:#}\n```\n"),
        2 => prefixed("> "),
        3 => prefixed("data: "),
        4 => prefixed("oven-1  | 2026-03-01T09:00:00Z "),
        5 => format!("\x1b[32mINFO\x1b[0m got {message} in 3 ms\n"),
        6 => format!("{}\n", json!({"level": "debug", "text": message.to_string()})),
        7 => format!("{}\n", json!({"level": "debug", "message": message})),
        8 => format!("2026-03-01 09:00:00.000 [debug] [server -> editor] {message}\n"),
        9 => format!("$ echo '{}' | cat\n", message.to_string().replace('\'', r"'\''")),
        _ => format!("HTTP/2 200\ncontent-type: application/json\n\n{message:#}\n"),
    }
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn a_message_is_found_whole_however_it_is_pasted(data in json_value(), way in 0..11usize) {
        let result = json!({"data": data, "content": false});
        let text = pasted(&json!({"jsonrpc": "2.0", "id": 1, "result": result}), way);
        let report = judge(&text);
        let line = text.lines().enumerate().filter(|(_, line)| line.contains("content\\\":") || line.contains("content\":")).last();
        prop_assert_eq!(faults(&report), [("member-wrong-type", line.unwrap().0 as u64 + 1)]);
    }

    #[test]
    fn a_sound_text_that_is_cut_anywhere_has_no_error(sample in 0..TEXTS.len(), cut in any::<prop::sample::Index>()) {
        let (name, _) = TEXTS[sample];
        let sound = text(name).replace("false", if name.contains("docker") { r#"\"Hot\""# } else { r#""Hot""# });
        let sound = sound.replace("False", "'Hot'");
        // A header or a command that breaks off in its last line cannot be told from one that was so.
        let kept = &sound[..sound.floor_char_boundary(cut.index(sound.len()))];
        let is_in_json = kept.rsplit('\n').next().is_some_and(|line| line.contains('{'));
        let kept = if is_in_json { kept } else { &kept[..kept.rfind('\n').map_or(0, |end| end + 1)] };
        if let Ok(report) = mcp_wirelint::lint(kept.as_bytes()) {
            prop_assert!(!report.to_string().contains("error["), "{}\n{}", kept, report);
        }
    }

    #[test]
    fn the_lines_of_all_samples_in_any_order_crash_nothing(picks in prop::collection::vec(any::<prop::sample::Index>(), 1..24)) {
        let all: String = TEXTS.map(|(name, _)| text(name)).concat();
        let lines = Vec::from_iter(all.split_inclusive('\n'));
        let mixed: String = picks.iter().map(|pick| *pick.get(&lines)).collect();
        if let Ok(report) = mcp_wirelint::lint(mixed.as_bytes()) {
            prop_assert!(!report.to_json().contains("a bug in mcplint"), "{}", mixed);
        }
    }
}
