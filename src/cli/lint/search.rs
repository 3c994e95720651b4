//! Finds the files under a folder that `lint` reads.

use std::ffi::OsStr;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use walkdir::WalkDir;

use super::name_of;
use crate::capture::input;

/// These are recordings, and it is an error if one cannot be read.
const RECORDINGS: [&str; 3] = ["jsonl", "har", "txt"];
/// Most of these are something else, so they count only if they hold MCP.
const CANDIDATES: [&str; 2] = ["log", "json"];

/// The path itself, or the recordings under a folder by name. Hidden ones are passed over.
pub fn files_in(path: &Path) -> anyhow::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = Vec::new();
    let is_searched = |name: &OsStr| !name.as_encoded_bytes().starts_with(b".") && name != "node_modules";
    let walk = WalkDir::new(path).sort_by_file_name().into_iter();
    for found in walk.filter_entry(|found| found.depth() == 0 || is_searched(found.file_name())) {
        let file = found.with_context(|| format!("cannot search {}", name_of(path)))?.into_path();
        let is_packed = has_extension(&file, &["gz"]);
        let name = if is_packed { file.with_extension("") } else { file.clone() };
        // A file that cannot be opened may hold MCP, so it gets its error.
        let holds_mcp = || File::open(&file).map_or(true, input::holds_mcp);
        if file.is_file() && (has_extension(&name, &RECORDINGS) || has_extension(&name, &CANDIDATES) && holds_mcp()) {
            files.push(file);
        }
    }
    if files.is_empty() {
        bail!(
            "{} holds no .jsonl, .har or .txt file, and no .log or .json file with MCP messages; name the files \
             themselves",
            name_of(path)
        );
    }
    Ok(files)
}

fn has_extension(file: &Path, known: &[&str]) -> bool {
    file.extension().is_some_and(|extension| known.iter().any(|known| extension.eq_ignore_ascii_case(known)))
}
