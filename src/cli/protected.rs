//! The files that no report, badge or export may replace.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{bail, ensure};
use same_file::Handle;

use super::output::shown;
use super::settings;
use crate::atomic_file;
use crate::capture::record::Event;
use crate::capture::{input, origin};

const HEAD_BYTES: u64 = 4096;

/// What a file holds, if that is something that the user cannot simply make again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Content {
    Recording,
    /// A HAR file that `export` wrote, which the next `export` may replace.
    Export,
    Case,
    Baseline,
    Lock,
}

/// Refuses an `output` that is the `input`, under any name. Either may not exist yet.
pub fn protect_input(input: &Path, output: &Path) -> anyhow::Result<()> {
    ensure!(
        !is_same_file(input, output),
        "{} is both an input of this run and its output; give the output a file of its own",
        shown(output)
    );
    Ok(())
}

/// Refuses an `output` that a second word of our command line names too, also as in `--flag=FILE` or `NAME=FILE`.
/// Whatever that word is for, the run reads the file. A word that does not look like a path may be a name.
pub fn protect_named_files(output: &Path) -> anyhow::Result<()> {
    let words = Vec::from_iter(std::env::args_os().filter_map(|word| word.into_string().ok()));
    let values = words.iter().filter_map(|word| word.strip_prefix("-o").unwrap_or(word).rsplit('=').next());
    let paths = values.filter(|word| word.contains(['.', '/', '\\']));
    let mut same = paths.map(Path::new).filter(|path| path.is_file() && is_same_file(path, output));
    same.nth(1).map_or(Ok(()), |input| protect_input(input, output))
}

/// Refuses an `output` that the settings came from, that is on stdin, or that holds a [`Content`] not `replaceable`.
pub fn check(output: &Path, replaceable: Option<Content>) -> anyhow::Result<()> {
    let config = settings::current().into_iter();
    config
        .flat_map(|config| config.files.iter().chain(&config.baseline))
        .try_for_each(|file| protect_input(file, output))?;
    if !atomic_file::target_of(output).is_ok_and(|target| target.is_some_and(|file| file.is_file())) {
        return Ok(());
    }
    let is_on_stdin = Handle::stdin().is_ok_and(|stdin| Handle::from_path(output).is_ok_and(|file| file == stdin));
    let what = match Content::of(output).filter(|content| Some(*content) != replaceable) {
        _ if is_on_stdin => "is the file on stdin",
        Some(Content::Recording | Content::Export) => "holds a recording",
        Some(Content::Case) => "holds a saved case",
        Some(Content::Baseline) => "holds a baseline",
        Some(Content::Lock) => "holds a lock",
        None => return Ok(()),
    };
    bail!("{} {what}, which would be lost; give the output a file of its own", shown(output))
}

/// Sees through hard and symbolic links. Pipes and devices are never the same, since they keep nothing.
pub fn is_same_file(one: &Path, other: &Path) -> bool {
    if one.is_file() && other.is_file() {
        return same_file::is_same_file(one, other).unwrap_or(one == other);
    }
    let target = |path| atomic_file::target_of(path).ok().flatten();
    target(one).is_some_and(|one| Some(one) == target(other))
}

/// The start of a file without its white space or byte order mark, so that its layout and encoding do not matter.
pub fn compact_head(path: &Path) -> String {
    let mut head = Vec::new();
    // A file that cannot be read is of no known kind.
    let _ = File::open(path).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head));
    head.into_iter().filter(u8::is_ascii_graphic).map(char::from).collect()
}

impl Content {
    /// The first bytes also tell a file that is damaged, or of a later version.
    pub fn of(path: &Path) -> Option<Content> {
        const STARTS: [(&str, Content); 6] = [
            (r#"{"type":"capture""#, Content::Recording),
            (r#"{"log":{"version":"1.2","creator":{"name":"mcplint""#, Content::Export),
            (r#"{"log":"#, Content::Recording),
            (r#"{"mcplintCase":"#, Content::Case),
            (r#"{"mcplintLockVersion":"#, Content::Lock),
            (r#"{"version":1,"accepted":["#, Content::Baseline),
        ];
        let head = compact_head(path);
        let known = STARTS.into_iter().find_map(|(start, content)| head.starts_with(start).then_some(content));
        known.or_else(|| holds_traffic(path).then_some(Content::Recording))
    }
}

/// A report quotes messages, so of all text only a host's log counts. A header alone does not count either.
fn holds_traffic(path: &Path) -> bool {
    let Ok(file) = File::open(path) else { return false };
    let (mut has_record, mut is_pasted) = (false, false);
    let _ = input::read(file, &mut |entry| match entry.record.event {
        Event::Capture(header) => is_pasted = [origin::TEXT, origin::DOCUMENT].contains(&&*header.source),
        _ => has_record |= !is_pasted,
    });
    has_record
}
