//! `mcplint lock`: writes a server's lock file, or holds the server to it.

mod server;

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};

use super::Exit;
use super::document::DocumentArgs;
use super::output::{print_line, shown};
use super::protected::{self, Content};
use super::redaction::RedactionArgs;
use super::server::ServerArgs;
use crate::atomic_file;
use crate::diff::{self, Lock, Placeholders, TooNew};
pub use server::{LiveServer, SessionArgs, placeholders};

pub const DEFAULT_FILE: &str = "mcplint.lock";
/// Enough to tell a lock file from any other.
const HEAD_BYTES: u64 = 4096;

/// Write what a server offers to a lock file, or check the server against it
///
/// The file holds the server's capabilities, instructions, tools, prompts, resource templates and views.
/// No tool is called. With --check, any difference exits with 1. A server that cannot be read whole exits with 2.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcplint lock -- node server.js
  mcplint lock --check -- node server.js
  mcplint lock --check --file vendor.lock https://mcp.example.com/mcp --header 'Authorization: Bearer ${TOKEN}'")]
pub struct Args {
    /// Write nothing, and exit with 1 if the server differs from the file
    #[arg(long)]
    check: bool,
    /// The lock file
    #[arg(long, value_name = "FILE", default_value = DEFAULT_FILE)]
    file: PathBuf,
    #[command(flatten)]
    server: ServerArgs,
    #[command(flatten)]
    session: SessionArgs,
    #[command(flatten)]
    document: DocumentArgs,
    #[command(flatten)]
    redaction: RedactionArgs,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let (target, name) = (args.server.target()?, shown(&args.file));
    let named = args.server.command.iter().map(Path::new).filter(|path| path.is_file());
    args.document.check(&Vec::from_iter(named.chain([args.file.as_path()])))?;
    ensure!(!args.redaction.options().keep_secrets, "a lock file never holds secrets; leave out --keep-secrets");
    let server = LiveServer::new(target, &args.server.connect, &args.session, &args.redaction)?;
    let placeholders = placeholders(&args.file, [&server]);
    let old = if args.check { Some(read(&args.file, &placeholders)?) } else { replaceable(&args.file, &placeholders)? };
    let outcome = if args.check { "was not checked" } else { "was not written" };
    let new = server.lock(&placeholders).with_context(|| format!("{name} {outcome}"))?;

    let comparison = old.as_ref().map(|old| diff::compare(old.side(), new.side()));
    let is_same = old.as_ref() == Some(&new);
    if !args.check && !is_same {
        atomic_file::write(&args.file, &new.text()?).with_context(|| unwritable(&args.file))?;
    }
    comparison.iter().try_for_each(|comparison| args.document.write_comparison(comparison))?;
    let (exit, said) = match (is_same, args.check) {
        (true, _) => (Exit::Clean, format!("The server matches {name}: {}", new.contents())),
        (false, false) => (Exit::Clean, format!("Wrote {name}: {}", new.contents())),
        (false, true) => {
            (Exit::Findings, format!("The server differs from {name}. To accept that, run this again without --check"))
        }
    };
    print_line(&said);
    Ok(exit)
}

fn read(path: &Path, placeholders: &Placeholders) -> anyhow::Result<Lock> {
    let lock = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            bail!("{} does not exist; run this without --check to write it, and commit it", shown(path))
        }
        file => file.map_err(anyhow::Error::from).and_then(|file| Lock::read(file, placeholders)),
    };
    lock.with_context(|| format!("cannot read {}", shown(path)))
}

/// Returns the lock that is about to be replaced. One that is damaged may be replaced, but no other file.
fn replaceable(path: &Path, placeholders: &Placeholders) -> anyhow::Result<Option<Lock>> {
    protected::check(path, Some(Content::Lock))?;
    atomic_file::check_writable(path).with_context(|| unwritable(path))?;
    // A device such as /dev/stdout holds nothing that could be lost.
    if atomic_file::target_of(path)?.is_none_or(|target| !target.is_file()) {
        return Ok(None);
    }
    let head = head_of(&mut File::open(path).with_context(|| format!("cannot read {}", shown(path)))?)?;
    match read(path, placeholders) {
        Ok(lock) => Ok(Some(lock)),
        Err(error) if error.is::<TooNew>() => Err(error),
        Err(_) if head.trim_ascii().is_empty() || Lock::begins(&head) && is_marked(&head) => Ok(None),
        Err(_) => bail!("{} is not a lock file, and would be lost; name another with --file", shown(path)),
    }
}

fn is_marked(head: &[u8]) -> bool {
    String::from_utf8_lossy(head).replace('\0', "").contains("mcplintLockVersion")
}

pub fn head_of(file: &mut impl Read) -> std::io::Result<Vec<u8>> {
    let mut head = Vec::new();
    file.take(HEAD_BYTES).read_to_end(&mut head).map(|_| head)
}

fn unwritable(path: &Path) -> String {
    format!("cannot write {} (name a file in a folder that you can write to)", shown(path))
}
