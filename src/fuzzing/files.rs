//! The fuzzer's panic hook aborts, so a rule's panic is a crash here although the engine catches it.

use serde::de::IgnoredAny;

use crate::capture::record::Record;
use crate::capture::{codec, input};
use crate::diff::{self, Profiler};
use crate::engine::{Engine, Severity};
use crate::export::{Exporter, Har, Messages, Otlp};
use crate::migration::{self, Migration};
use crate::report::{self, Report, Threshold};
use crate::syntax::text::is_invisible;

const THRESHOLD: Threshold = Threshold { fail_on: Some(Severity::Error), min_score: Some(90) };

/// Records are read and written as `serde` would, and can be read again and exported as JSON.
pub fn capture(file: &[u8]) {
    for line in file.split(|byte| *byte == b'\n') {
        assert!(codec::parse_fast(line).is_none_or(|ours| serde_json::from_slice::<Record>(line).ok() == Some(ours)));
    }
    let mut exporter: Box<dyn Exporter> = match file.len() % 3 {
        0 => Box::new(Har::new().expect("a temporary file")),
        1 => Box::new(Messages),
        _ => Box::new(Otlp::new(jiff::Timestamp::UNIX_EPOCH)),
    };
    let mut exported = Vec::new();
    let _ = input::read(file, &mut |entry| {
        let mut line = Vec::new();
        codec::write(&entry.record, &mut line).expect("a record can be written");
        let again: Record = serde_json::from_slice(&line).expect("a record can be read again");
        assert_eq!(serde_json::to_value(&again.event).ok(), serde_json::to_value(&entry.record.event).ok());
        exporter.add(entry, &mut exported).expect("a record can be exported");
    });
    exporter.finish(&mut exported).expect("the export can be finished");
    assert!(serde_json::Deserializer::from_slice(&exported).into_iter::<IgnoredAny>().all(|value| value.is_ok()));
}

/// Whatever an importer makes, the engine can judge.
pub fn import(file: &[u8]) {
    judge(file, Engine::new("input".into()));
}

/// Redaction, every rule, and one of the views, which the file's length picks.
pub fn engine(file: &[u8]) {
    let engine = Engine::new("input".into());
    let document = match file.len() % 9 {
        0 => report::json::render(&judge(file, engine)),
        1 => report::sarif::render(&judge(file, engine), &Default::default()),
        2 => report::junit::render(&judge(file, engine), THRESHOLD).expect("JUnit can be written"),
        3 => unstyled(&report::github::render(&judge(file, engine), THRESHOLD, &Default::default())),
        4 => report::markdown::render(&judge(file, engine), THRESHOLD),
        5 => {
            let timelines = report::html::Timelines::default();
            let mut report = judge(file, timelines.observe(engine));
            report.timeline = timelines.of(&report);
            report::html::render(&report, THRESHOLD).expect("HTML can be written")
        }
        6 => {
            let report = judge(file, engine);
            unstyled(&(report::text::render(&report) + &report::concise::render(&report, &Default::default())))
        }
        7 => {
            let checklist = Migration::default();
            judge(file, engine.observed_by(checklist.clone()));
            migration::markdown(&checklist.0.take())
        }
        _ => diff::markdown(&compare(&file[..file.len() / 2], file)),
    };
    let leaked = document.chars().find(|c| is_invisible(*c) && !matches!(c, '\n' | '\t'));
    assert_eq!(leaked, None, "an invisible character reached a view");
}

fn judge(file: &[u8], mut engine: Engine) -> Report {
    let _ = input::read(file, &mut |entry| engine.feed(entry));
    engine.finish().into()
}

fn compare(before: &[u8], after: &[u8]) -> diff::Comparison {
    let profile = |file| {
        let profiler = Profiler::default();
        let report = judge(file, Engine::new("input".into()).observed_by(profiler.clone()));
        (profiler.0.take(), report.to_owned())
    };
    diff::compare(profile(before), profile(after))
}

/// Without the codes that begin a colour, but with every other control character.
fn unstyled(text: &str) -> String {
    text.replace("\x1b[", "")
}
