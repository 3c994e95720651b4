//! What `lint` reads when no recording is named.

use std::io::{self, BufRead, IsTerminal};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::bail;

use crate::capture::folder;
use crate::capture::latest::{self, Run};
use crate::cli::output::{print_stderr, print_warning, shown};
use crate::report::words::counted;

/// Agents and CI runners leave stdin open and never write to it, so a pipe has only this long to begin.
const PIPE_TIMEOUT: Duration = Duration::from_secs(1);

/// A recording that is piped in comes first, so that another one does not pass in its place.
pub fn find() -> anyhow::Result<Run> {
    if has_piped_input() {
        return Ok(Run { captures: vec!["-".into()], ..Run::default() });
    }
    let run = latest::run()?;
    let Some(first) = run.captures.first() else {
        if let Some(cause) = run.failures.first() {
            bail!("no launch of the latest run could record: {cause}");
        }
        bail!(
            "{} holds no capture yet; run `mcplint attach HOST` and start the host, or name a recording: mcplint lint FILE",
            shown(&folder::captures()?)
        );
    };
    let began = latest::started(first).map(|time| format!(", begun at {time:.0}")).unwrap_or_default();
    let (count, place) = (counted(run.captures.len() as u64, "capture"), shown(first.parent().unwrap_or(first)));
    print_stderr(&format!("Reading the latest run{began}: {count} in {place}\n"));
    Ok(run)
}

/// What it reads stays in the buffer of stdin.
fn has_piped_input() -> bool {
    if io::stdin().is_terminal() {
        return false;
    }
    let (tell, told) = mpsc::channel();
    std::thread::spawn(move || tell.send(io::stdin().lock().fill_buf().is_ok_and(|bytes| !bytes.is_empty())));
    told.recv_timeout(PIPE_TIMEOUT).unwrap_or_else(|_| {
        print_warning("stdin is open but silent, so it is not read; to wait for it, use `mcplint lint -`");
        false
    })
}
