//! Lets the user edit some JSON in their own editor.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::capture::record::MAX_FRAME_BYTES;
use crate::syntax::text::quote;

const USUAL_EDITOR: &str = if cfg!(windows) { "notepad" } else { "vi" };

/// The file may come to hold a secret, so it and the editor's backups are in a private folder that is then removed.
pub fn edit(text: &str) -> anyhow::Result<String> {
    let chosen = ["VISUAL", "EDITOR"].into_iter().filter_map(|name| std::env::var(name).ok());
    let editor = chosen.into_iter().find(|editor| !editor.trim().is_empty()).unwrap_or_else(|| USUAL_EDITOR.to_owned());
    let words = if Path::new(&editor).is_file() { None } else { shlex::split(&editor) };
    let words = words.filter(|words| !words.is_empty()).unwrap_or_else(|| vec![editor.clone()]);

    let folder = super::send::private_folder().context("Cannot make a file to edit")?;
    let path = folder.path().join("call.json");
    fs::write(&path, text).context("Cannot make a file to edit")?;
    let status = Command::new(&words[0]).args(&words[1..]).arg(&path).status();
    let status = status.with_context(|| format!("Cannot start {}; set EDITOR to your editor", quote(&editor)))?;
    ensure!(status.success(), "The editor failed ({status}), so nothing was sent.");

    let mut edited = String::new();
    let decoded = |file| DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
    let read =
        File::open(&path).and_then(|file| decoded(file).take(MAX_FRAME_BYTES as u64).read_to_string(&mut edited));
    read.context("Cannot read the edited file; save it as UTF-8")?;
    ensure!(!edited.trim().is_empty(), "The file is empty, so nothing was sent.");
    Ok(edited)
}
