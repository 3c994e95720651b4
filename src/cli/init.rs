use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, bail};

use super::Exit;
use super::output::{print_stderr, shown};
use crate::atomic_file;
use crate::config::{FILE_NAME, STARTER};

/// Write a starter mcplint.toml, with every setting explained
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  mcplint init\n  mcplint init tests")]
pub struct Args {
    /// Where to put it [default: the current folder]
    folder: Option<PathBuf>,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let path = args.folder.clone().unwrap_or_default().join(FILE_NAME);
    let name = shown(&path);
    match atomic_file::write_new(&path, STARTER) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => bail!("{name} exists; edit it, or delete it first"),
        written => written.with_context(|| format!("cannot write {name} (name a folder that you can write to)"))?,
    }
    print_stderr(&format!("Wrote {name}. It changes nothing until you remove a `#`.\n"));
    Ok(Exit::Clean)
}
