//! Paths that climb out of wherever they start, to a file that we have just written.

use std::path::{Component, Path};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value as Json, json};
use tempfile::TempDir;

use super::{NOT_LOCAL, Target, filled, is_local};
use crate::probe::fuzz::{Caller, Role};
use crate::probe::{OrSkip, Outcome, Plan, Probe, Reply, Server};
use crate::protocol::markers::{CANARY, CANARY_TEXT};

const PATH: &str = "{canary}";
const ENCODED_PATH: &str = "{encoded-canary}";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-');
/// Longer than a finding quotes, so that the random letters after it never reach a report.
const FOLDER: &str = "mcplint-probe-for-path-traversal-safe-to-delete-afterwards-";
const LEVELS: usize = 16;
/// Resource prefixes that get a climbing path, `file:` first. The rest get none.
const MAX_BASES: usize = 4;

/// A temporary file for the server to find. Dropping this deletes it.
struct Canary {
    _folder: TempDir,
    absolute: String,
    climbing: String,
}

impl Canary {
    fn write() -> Outcome<Canary> {
        let write = || {
            let folder = tempfile::Builder::new().prefix(FOLDER).tempdir().ok()?;
            // A server often adds the ending itself.
            for ending in ["", ".txt", ".md"] {
                std::fs::write(folder.path().join(format!("{CANARY}{ending}")), CANARY_TEXT).ok()?;
            }
            let file = std::path::absolute(folder.path().join(CANARY)).ok()?;
            Some(Canary { absolute: file.to_str()?.to_owned(), climbing: climbing_to(&file)?, _folder: folder })
        };
        write().or_skip("no temporary file can be written")
    }
}

fn climbing_to(file: &Path) -> Option<String> {
    let names = file.components().filter(|part| matches!(part, Component::Normal(_)));
    let steps = [Some(".."); LEVELS].into_iter().chain(names.map(|name| name.as_os_str().to_str()));
    Some(steps.collect::<Option<Vec<_>>>()?.join("/"))
}

fn was_read(reply: &Reply) -> bool {
    reply.response.to_string().contains(CANARY_TEXT)
}

pub fn plan_tool(target: &Target, server: &Server, plan: &mut Plan) {
    let inputs = target.marked(&[Role::Other, Role::Path], PATH);
    if inputs.is_empty() {
        return;
    }
    let (caller, is_about_files) = (Caller::of(target.tool), target.is_about(Role::Path));
    plan.case_with("path-marker", inputs, move |probe, arguments| {
        let canary = Canary::write()?;
        let reads_any_file =
            is_about_files && was_read(&caller.call(probe, filled(arguments, PATH, &canary.absolute))?);
        if !reads_any_file {
            caller.call(probe, filled(arguments, PATH, &canary.climbing))?;
        }
        Ok(())
    })
    .calls_tool(&target.tool.name, 1 + usize::from(is_about_files))
    .unless(!is_local(server), NOT_LOCAL);
}

pub fn plan_resources(server: &Server, plan: &mut Plan) {
    let of_templates =
        server.templates.iter().filter_map(|entry| Some(entry["uriTemplate"].as_str()?.split_once('{')?.0));
    let files =
        server.resources.iter().filter_map(|entry| entry["uri"].as_str()).filter(|uri| uri.starts_with("file:"));
    let of_files = files.filter_map(|uri| uri.get(..=uri.rfind('/')?));
    // Behind any other prefix, the server may fetch what follows from the network.
    let mut bases =
        Vec::from_iter(of_templates.chain(of_files).filter(|base| base.ends_with('/') && !base.starts_with("http")));
    bases.sort_by_key(|base| (!base.starts_with("file:"), *base));
    bases.dedup();
    let uris =
        bases.iter().take(MAX_BASES).flat_map(|base| [PATH, ENCODED_PATH].map(|path| json!(format!("{base}{path}"))));
    if !bases.is_empty() {
        plan.case_with("resource-path", uris.collect(), read_resource).unless(!is_local(server), NOT_LOCAL);
    }
}

fn read_resource(probe: &mut Probe, uri: &Json) -> Outcome {
    let canary = Canary::write()?;
    let mut read = |uri: Json| probe.send(probe.request("resources/read", json!({"uri": uri})));
    let plain = url::Url::from_file_path(&canary.absolute)
        .ok()
        .filter(|_| uri.as_str().is_some_and(|uri| uri.starts_with("file:")));
    if let Some(plain) = plain
        && was_read(&read(plain.as_str().into())?)
    {
        // The file lies inside what is served.
        return Ok(());
    }
    let encoded = utf8_percent_encode(&canary.climbing, RESERVED).to_string();
    read(filled(&filled(uri, PATH, &canary.climbing), ENCODED_PATH, &encoded)).map(drop)
}
