//! The lock file: what a server offers, in a form that is made to be committed.

use std::collections::BTreeMap;
use std::io::Read;

use anyhow::{Context, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::listing::Definitions;
use super::profile::{Opening, Profile};
use super::{Placeholders, schema};
use crate::protocol::Revision;
use crate::report::escape;
use crate::report::words::counted;
use crate::state::ListKind;
use crate::syntax::text::quote;

const VERSION: u64 = 1;
const MARK: &str = "mcplintLockVersion";
const MAX_BYTES: u64 = 256 * 1024 * 1024;
const MEND: &str = "restore it, or run `mcplint lock` to write it again";

type Entries = BTreeMap<String, Value>;

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Lock {
    mcplint_lock_version: u64,
    /// A server may describe itself differently in each.
    revision: String,
    capabilities: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    instructions: Option<Value>,
    tools: Entries,
    #[serde(default, skip_serializing_if = "Entries::is_empty")]
    prompts: Entries,
    #[serde(default, skip_serializing_if = "Entries::is_empty")]
    resource_templates: Entries,
    #[serde(default, skip_serializing_if = "Entries::is_empty")]
    views: Entries,
}

/// The file is of a later version, which this mcplint must neither read nor replace.
#[derive(Debug, thiserror::Error)]
#[error("it is a lock file of version {0}; upgrade mcplint")]
pub struct TooNew(u64);

impl Lock {
    /// `profile` is that of a session in which every list and every view was read.
    pub fn of(mut profile: Profile, revision: Revision) -> anyhow::Result<Lock> {
        let views = profile.views();
        if let Some(uri) = profile.view_uris().into_iter().find(|uri| !views.contains_key(*uri)) {
            bail!("the view {} has no content", quote(uri));
        }
        let Opening { capabilities, instructions } = profile.opening.take().context("it declared no capabilities")?;
        let mut entries = |kind: ListKind| {
            // Templates have no capability of their own, and many servers with resources do not list them.
            let is_declared = !matches!(capabilities[kind.members().0], Value::Null | Value::Bool(false));
            let absent = if is_declared { Definitions::default() } else { Definitions::whole(Entries::new()) };
            let listing = profile.definitions.remove(&kind).unwrap_or(absent);
            ensure!(listing.whole, "not every page of `{}` could be read", kind.method());
            listing.flaw.map_or(Ok(listing.entries), |flaw| Err(anyhow::anyhow!("`{}` {flaw}", kind.method())))
        };
        let lock = Lock {
            mcplint_lock_version: VERSION,
            revision: revision.name().to_owned(),
            tools: entries(ListKind::Tools)?,
            prompts: entries(ListKind::Prompts)?,
            resource_templates: entries(ListKind::Templates)?,
            capabilities,
            instructions,
            views,
        };
        // This sorts the sets, and shows that the file can be read again.
        Lock::read(lock.text()?.as_bytes(), &profile.placeholders).context("a definition is nested too deeply")
    }

    /// Returns true if the start of a file is that of a lock, in whatever encoding and layout.
    pub fn begins(head: &[u8]) -> bool {
        let head = String::from_iter(head.iter().copied().filter(u8::is_ascii_graphic).map(char::from));
        // A formatter may have sorted the members.
        head.starts_with(r#"{"capabilities":"#)
            || head.starts_with(['{', '<']) && !head.contains("jsonrpc") && head.contains(&format!(r#""{MARK}":"#))
            || head.starts_with(&format!(r#"{{"{MARK}":"#))
    }

    pub fn read(file: impl Read, placeholders: &Placeholders) -> anyhow::Result<Lock> {
        let mut bytes = Vec::new();
        DecodeReaderBytesBuilder::new().strip_bom(true).build(file).take(MAX_BYTES).read_to_end(&mut bytes)?;
        let document: Value = match serde_json::from_slice(&bytes) {
            Ok(document) => document,
            Err(_) if bytes.split(|byte| *byte == b'\n').any(|line| line.starts_with(b"<<<<<<<")) => {
                bail!("it holds a merge conflict; run `mcplint lock` to write it again")
            }
            Err(error) => bail!("it is not valid JSON ({error}); {MEND}"),
        };
        let version = document[MARK].as_u64().context("it is not a lock file; name the right one")?;
        ensure!(version <= VERSION, TooNew(version));
        let mut lock: Lock = serde_json::from_value(placeholders.value(document))
            .map_err(|error| anyhow::anyhow!("it is not as mcplint wrote it ({error}); {MEND}"))?;
        for (name, member) in lock.tools.values_mut().filter_map(Value::as_object_mut).flatten() {
            if name == "inputSchema" || name == "outputSchema" {
                schema::sort_sets(member);
            }
        }
        Ok(lock)
    }

    pub fn text(&self) -> anyhow::Result<String> {
        Ok(escape::json(&serde_json::to_value(self)?))
    }

    /// Returns words such as "3 tools, 1 prompt".
    pub fn contents(&self) -> String {
        let others = [(&self.prompts, "prompt"), (&self.resource_templates, "template"), (&self.views, "view")];
        let kinds = [(&self.tools, "tool")].into_iter().chain(others.into_iter().filter(|(it, _)| !it.is_empty()));
        Vec::from_iter(kinds.map(|(entries, noun)| counted(entries.len() as u64, noun))).join(", ")
    }

    pub fn profile(&self) -> Profile {
        let opening = Opening { capabilities: self.capabilities.clone(), instructions: self.instructions.clone() };
        let mut profile = Profile::of_lock(&self.revision, opening, self.views.clone());
        let lists = [
            (ListKind::Tools, &self.tools),
            (ListKind::Prompts, &self.prompts),
            (ListKind::Templates, &self.resource_templates),
        ];
        profile.definitions.extend(lists.map(|(kind, entries)| (kind, Definitions::whole(entries.clone()))));
        profile
    }
}
