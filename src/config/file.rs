//! `mcplint.toml`. `docs/schemas/mcplint.json` describes the same keys.

use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use regex::bytes::Regex;
use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json_path::JsonPath;

use super::source::Source;
use super::words::{Many, One};
use super::{Config, FailOn, HeaderName, HostName};
use crate::capture::redact;
use crate::engine::{Exception, Policy, Selection, Selector, Severity};
use crate::protocol::{Revision, Side};
use crate::state::Limits;
use crate::syntax::pattern::Pattern;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct File {
    #[serde(rename = "version")]
    _version: IgnoredAny,
    fail_on: Option<One<FailOn>>,
    min_score: Option<Score>,
    strict: bool,
    allow_incomplete: bool,
    side: Many<Side>,
    select: Many<Selector>,
    ignore: Many<Selector>,
    revision: Option<One<Revision>>,
    host: Many<HostName>,
    baseline: Option<One<PathBuf>>,
    #[serde(rename = "house-rules")]
    _house_rules: IgnoredAny,
    #[serde(deserialize_with = "severities")]
    severity: Vec<(Selector, Severity)>,
    exception: Vec<ExceptionTable>,
    limits: LimitsTable,
    redact: RedactTable,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table under [[exception]]")]
struct ExceptionTable {
    rule: Many<Selector>,
    #[serde(default)]
    method: Many<Pattern>,
    #[serde(default)]
    tool: Many<Pattern>,
    reason: One<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case", expecting = "a table under [limits]")]
struct LimitsTable {
    call_seconds: Option<NonZero<u32>>,
    stream_silence_seconds: Option<NonZero<u32>>,
    result_bytes: Option<NonZero<usize>>,
    tool_list_bytes: Option<NonZero<usize>>,
    tools: Option<NonZero<usize>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table under [redact]")]
struct RedactTable {
    headers: Many<HeaderName>,
    paths: Many<JsonPath>,
    patterns: Many<Regex>,
}

pub fn read(source: &Source) -> anyhow::Result<Config> {
    let file: File = source.parse()?;
    let exception = |ExceptionTable { rule, method, tool, reason }| Exception {
        rules: rule.0,
        methods: method.0,
        tools: tool.0,
        reason: reason.0,
    };
    let RedactTable { headers, paths, patterns } = file.redact;
    let headers = headers.0.into_iter().map(|HeaderName(name)| name).collect();
    let policy = Policy {
        selection: Selection { sides: file.side.0, select: file.select.0, ignore: file.ignore.0 },
        severities: file.severity,
        hosts: file.host.0.iter().map(|host| host.0.to_owned()).collect(),
        revision: file.revision.map(|One(revision)| revision),
        is_strict: file.strict,
        allow_incomplete: file.allow_incomplete,
        limits: file.limits.into(),
        exceptions: file.exception.into_iter().map(exception).collect(),
        ..Policy::default()
    };
    Ok(Config {
        policy,
        baseline: file.baseline.map(|One(path)| source.beside(&path)),
        fail_on: file.fail_on.map(|One(fail_on)| fail_on),
        min_score: file.min_score.map(|Score(score)| score),
        redaction: redact::Options { headers, paths: paths.0, patterns: patterns.0, keep_secrets: false },
        files: Vec::new(),
    })
}

impl From<LimitsTable> for Limits {
    fn from(table: LimitsTable) -> Limits {
        let (usual, seconds) = (Limits::default(), |count: NonZero<u32>| Duration::from_secs(count.get().into()));
        Limits {
            call: table.call_seconds.map_or(usual.call, seconds),
            stream_silence: table.stream_silence_seconds.map_or(usual.stream_silence, seconds),
            result_bytes: table.result_bytes.map_or(usual.result_bytes, NonZero::get),
            tool_list_bytes: table.tool_list_bytes.map_or(usual.tool_list_bytes, NonZero::get),
            tools: table.tools.map_or(usual.tools, NonZero::get),
        }
    }
}

fn severities<'de, D: Deserializer<'de>>(table: D) -> Result<Vec<(Selector, Severity)>, D::Error> {
    struct Pairs;

    impl<'de> Visitor<'de> for Pairs {
        type Value = Vec<(Selector, Severity)>;

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("a table under [severity]")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut table: A) -> Result<Self::Value, A::Error> {
            let mut pairs = Vec::new();
            while let Some((One(selector), One(severity))) = table.next_entry()? {
                pairs.push((selector, severity));
            }
            Ok(pairs)
        }
    }

    table.deserialize_map(Pairs)
}

#[derive(Deserialize)]
#[serde(try_from = "i64")]
struct Score(u8);

impl TryFrom<i64> for Score {
    type Error = &'static str;

    fn try_from(score: i64) -> Result<Score, Self::Error> {
        u8::try_from(score).ok().filter(|score| *score <= 100).map(Score).ok_or("give a score from 0 to 100")
    }
}
