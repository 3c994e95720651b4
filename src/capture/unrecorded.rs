//! The marker beside a capture that lacks traffic and could not be made to say so itself.
//!
//! Without it, whatever an earlier run left in the capture would pass for the whole. An empty marker
//! counts too, since that is all that a full disk allows.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use super::file::private_options;
use super::process;
use crate::syntax::text::printable;

pub const SUFFIX: &str = ".unrecorded";
const FIRST_LINE: &str = "mcplint could not record all traffic in the capture of this name.\n";
const MAX_BYTES: u64 = 4096;

/// For a capture that was cut short.
pub fn mark(capture: &Path, cause: &str) {
    write(capture, "", cause);
}

/// For a launch that recorded nothing. No later launch by the same process clears it.
pub fn mark_launch(capture: &Path, cause: &str) {
    write(capture, &process::parent_id().unwrap_or_default(), cause);
}

fn write(capture: &Path, parent: &str, cause: &str) {
    // A device or a pipe holds no earlier run.
    if capture.exists() && !capture.is_file() {
        return;
    }
    let text = format!("{FIRST_LINE}{parent}\n{cause}\n");
    let _ = private_options().create_new(true).open(beside(capture)).and_then(|mut new| new.write_all(text.as_bytes()));
}

/// For a capture that begins anew. A marker still holds if the same tests caused it.
pub fn clear(capture: &Path) {
    if read(capture).is_some_and(|marker| Some(marker.parent) != process::parent_id()) {
        let _ = fs::remove_file(beside(capture));
    }
}

/// A note for the report, if the capture has a marker.
pub fn note(capture: &Path) -> Option<String> {
    let cause = Some(read(capture)?.cause).filter(|cause| !cause.is_empty());
    let cause = cause.as_deref().unwrap_or("there was no room to write it");
    let marker = beside(capture).display().to_string();
    Some(printable(&format!("some traffic is missing ({cause}); fix that, delete {marker} and record again")).into())
}

struct Marker {
    parent: String,
    cause: String,
}

/// `None` also for somebody else's file of that name.
fn read(capture: &Path) -> Option<Marker> {
    let (path, mut bytes) = (Some(beside(capture)).filter(|path| path.is_file())?, Vec::new());
    // Another user's marker cannot be read, and counts as an empty one.
    let _ = File::open(path).and_then(|file| file.take(MAX_BYTES).read_to_end(&mut bytes));
    let text = String::from_utf8_lossy(&bytes);
    let rest = text.strip_prefix(FIRST_LINE).or(FIRST_LINE.starts_with(&*text).then_some(""))?;
    let (parent, cause) = rest.split_once('\n').unwrap_or_default();
    Some(Marker { parent: parent.to_owned(), cause: Vec::from_iter(cause.split_whitespace()).join(" ") })
}

pub fn beside(capture: &Path) -> PathBuf {
    let mut path = capture.canonicalize().unwrap_or_else(|_| capture.to_owned()).into_os_string();
    path.push(SUFFIX);
    path.into()
}
