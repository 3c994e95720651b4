//! The file that a finding saves. It names a case, and never a server, a header or a path.

use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use clap::ValueEnum;
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::answer::{Answer, Answers};
use super::merge::sanitize;
use super::{Case, Server, Suite};
use crate::atomic_file;
use crate::capture::redact::Redactor;
use crate::engine::Finding;
use crate::protocol::Revision;
use crate::report::probe::CaseName;
use crate::rulebook::RuleInfo;
use crate::syntax::text::quote;

const VERSION: u32 = 1;
/// The member that tells it from a capture, and holds the version.
const MARK: &str = "mcplintCase";
/// A larger case file is refused.
const MAX_BYTES: u64 = 16 * 1024 * 1024;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CaseFile {
    mcplint_case: u32,
    pub case: String,
    revision: String,
    pub(super) transport: String,
    pub seed: u64,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub(super) input: Value,
    pub rule: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    topic: String,
    #[serde(default)]
    message: String,
    /// Absent from the files of the first release.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) observed: Option<Observed>,
}

/// What else the probe saw, so that `replay` can tell a fix from a new failure.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Observed {
    /// The answers to the requests that showed the finding.
    pub answers: Answers,
    /// What the case's tool answered to plain arguments.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plain_call: Option<Answer>,
    /// The topics of the rule's other findings in this case, which have files of their own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_topics: Vec<String>,
    /// For a finding that only the opening in an older revision showed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opened_in: Option<String>,
}

impl CaseFile {
    pub(super) fn of(finding: &Finding, case: CaseName, seed: u64, input: Value) -> CaseFile {
        CaseFile {
            mcplint_case: VERSION,
            case: case.name,
            revision: case.revision.name().to_owned(),
            transport: case.transport.to_owned(),
            seed,
            input,
            rule: finding.rule.name.to_owned(),
            topic: finding.topic.clone(),
            message: finding.message.clone(),
            observed: None,
        }
    }

    /// Takes the first name for its rule that is free, and returns the path.
    pub(super) fn save(&self, folder: &Path, redactor: &mut Redactor) -> anyhow::Result<PathBuf> {
        let (text, mut number) = (redactor.redact_text(serde_json::to_string_pretty(self)?) + "\n", 0);
        loop {
            number += 1;
            let path = folder.join(self.file_name(number));
            match atomic_file::write_new(&path, &text) {
                Ok(()) => return Ok(path),
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                Err(error) => bail!("cannot write {} (name another folder with --save): {error}", path.display()),
            }
        }
    }

    /// Returns true if [`CaseFile::save`] could have given it this name.
    pub fn is_saved_as(&self, name: &str) -> bool {
        name == self.file_name(name.split('.').nth(1).and_then(|number| number.parse().ok()).unwrap_or(1))
    }

    fn file_name(&self, number: u64) -> String {
        let stem = self.rule.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        if number == 1 { format!("{stem}.json") } else { format!("{stem}.{number}.json") }
    }

    /// `None` if it is some other kind of file.
    pub fn read(file: impl Read) -> anyhow::Result<Option<CaseFile>> {
        let mut bytes = Vec::new();
        DecodeReaderBytesBuilder::new().strip_bom(true).build(file).take(MAX_BYTES).read_to_end(&mut bytes)?;
        let document: Value = match serde_json::from_slice(&bytes) {
            Err(error) if String::from_utf8_lossy(&bytes).contains(&format!("\"{MARK}\":")) => {
                bail!("it is not valid JSON ({error}); fix it, or run `mcplint probe` for a new one")
            }
            parsed => parsed.unwrap_or_default(),
        };
        let Some(version) = document.get(MARK) else { return Ok(None) };
        ensure!(version.as_u64() <= Some(VERSION.into()), "it is a case of version {version}; upgrade mcplint");
        let file: CaseFile =
            serde_json::from_value(document).context("it is not a case as `mcplint probe` saves it")?;
        let revision = quote(&file.revision);
        ensure!(Revision::parse(&file.revision).is_some(), "its revision {revision} is unknown; upgrade mcplint");
        Ok(Some(file))
    }

    /// The rule, once the configuration has added the user's own.
    pub fn is_of(&self, rule: &RuleInfo) -> bool {
        rule.name == self.rule
    }

    pub fn is_shown_by(&self, finding: &Finding) -> bool {
        self.is_of(finding.rule) && finding.topic == self.topic
    }

    /// How well an era of the server stands for the one that it was saved from; 0 if not at all.
    pub fn similarity(&self, server: &Server) -> u8 {
        let is_same_era =
            Revision::parse(&self.revision).is_some_and(|saved| saved.is_stateless() == server.is_stateless());
        u8::from(is_same_era) * (1 + u8::from(server.transport_name() == self.transport))
    }

    /// The case as it is planned today, with the saved input alone.
    pub fn case_for(&self, server: &Server) -> anyhow::Result<Case> {
        let server = Server { is_newest_era: true, ..server.clone() };
        let mut planned = Suite::value_variants().iter().flat_map(|suite| suite.cases(&server));
        let mut case = planned.find(|case| sanitize(&case.name) == self.case).with_context(|| {
            format!(
                "{} does not apply to this server; if it calls a tool, that must be listed and allowed (--allow-tool)",
                quote(&self.case)
            )
        })?;
        let is_redacted = crate::syntax::pseudonym::is_in(&self.input.to_string());
        ensure!(!is_redacted, "the case holds a pseudonym in place of a secret; put the secret back, or probe again");
        if !self.input.is_null() {
            case.inputs = vec![self.input.clone()];
        }
        if let Some(older) = self.observed.as_ref().and_then(|it| Revision::parse(it.opened_in.as_ref()?)) {
            case.under(older);
        }
        if case.demand.tool.is_some() && !self.input.is_null() {
            case.demand.turns = 1;
        }
        case.smaller = None;
        Ok(case)
    }
}
