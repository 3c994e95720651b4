use std::fmt;
use std::path::Path;

use super::script::Script;
use crate::capture::record::Record;
use crate::capture::redact::Redactor;
use crate::protocol::Revision;
use crate::rulebook::{Level, RuleInfo};
use crate::state::Transport;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Fail,
    Pass,
    NearMiss,
}

/// One fenced conversation of a page, in one of its revisions.
#[derive(Clone)]
pub struct Example {
    pub rule: &'static RuleInfo,
    pub verdict: Verdict,
    pub revision: Revision,
    /// The clauses that it demonstrates.
    pub shows: Vec<&'static str>,
    /// Other rules that it breaks at the level of a MUST.
    pub also: Vec<&'static str>,
    /// What the finding is lowered to, in a doubtful case.
    pub level: Option<Level>,
    /// The values of `--host` that it is judged under.
    pub hosts: Vec<String>,
    ordinal: usize,
    transport: Transport,
    script: &'static str,
}

impl Example {
    pub fn all_of(rule: &'static RuleInfo) -> Vec<Example> {
        let blocks = rule.examples().split("```").skip(1).step_by(2);
        (1..).zip(blocks).flat_map(|(ordinal, block)| Example::parse(rule, ordinal, block)).collect()
    }

    fn parse(rule: &'static RuleInfo, ordinal: usize, block: &'static str) -> Vec<Example> {
        let (info, script) = block.split_once('\n').unwrap();
        let mut words = info.split_whitespace();
        let verdict = match words.next() {
            Some("fail") => Verdict::Fail,
            Some("pass") => Verdict::Pass,
            Some("near-miss") => Verdict::NearMiss,
            other => panic!("{}: example {ordinal} is marked {other:?}", rule.name),
        };
        let (mut transport, mut revisions, mut shows, mut also) = (Transport::Stdio, vec![], vec![], vec![]);
        let (mut level, mut hosts) = (None, Vec::new());
        for word in words {
            match word.split_once('=').unwrap_or((word, "")) {
                ("http", _) => transport = Transport::StreamableHttp,
                ("sse", _) => transport = Transport::HttpSse,
                ("all", _) => revisions.extend(Revision::ALL),
                ("shows", clauses) => shows.extend(clauses.split(',')),
                ("level", name) => level = Some(Level::ALL.into_iter().find(|level| level.name() == name).unwrap()),
                ("host", name) => hosts.push(name.to_owned()),
                ("also", rules) => also.extend(rules.split(',')),
                _ => {
                    revisions.push(Revision::parse(word).unwrap_or_else(|| panic!("{}: what is `{word}`?", rule.name)))
                }
            }
        }
        assert!(!revisions.is_empty(), "{}: example {ordinal} names no revision", rule.name);
        let example =
            Example { rule, verdict, revision: revisions[0], shows, also, level, hosts, ordinal, transport, script };
        revisions.into_iter().map(|revision| Example { revision, ..example.clone() }).collect()
    }

    pub fn records(&self) -> Vec<Record> {
        let played = std::panic::catch_unwind(|| Script::play(self.script, self.transport, self.revision));
        let mut records = played.unwrap_or_else(|_| panic!("{self} cannot be played"));
        let mut redactor = Redactor::new();
        records.iter_mut().for_each(|record| redactor.redact(record));
        records
    }

    pub fn save_in(&self, folder: &Path) {
        let lines = self.records().into_iter().map(|record| serde_json::to_string(&record).unwrap() + "\n");
        let name = format!("{}-{}-{}.jsonl", self.rule.name, self.ordinal, self.revision);
        std::fs::write(folder.join(name), lines.collect::<String>()).unwrap();
    }
}

impl fmt::Display for Example {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} example {} ({:?}, {})", self.rule.name, self.ordinal, self.verdict, self.revision)
    }
}
