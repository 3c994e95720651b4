//! `mcplint diff`: compares two sides, each a recording, a folder of them, a lock file or a live server.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};

use super::Exit;
use super::document::{DocumentArgs, check_traffic, observe, observe_file};
use super::lint::{files_in, name_of, open, unreadable};
use super::lock::{self, LiveServer, SessionArgs};
use super::redaction::RedactionArgs;
use super::server::{self, ConnectArgs};
use crate::diff::{self, Lock, Placeholders, Profile, Profiler};
use crate::engine::Report;
use crate::probe::Target;

/// Compare two recordings, lock files or servers, leaving out ids and times
///
/// Each side is a recording in any format that `lint` reads, a lock file, a folder with a lock file or with
/// recordings of one server, or a server's URL. The second may also be a command after --. No tool is called.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcplint diff inspector.har my-host.jsonl
  mcplint diff v1.jsonl v2.jsonl --format markdown
  mcplint diff mcplint.lock -- node server.js
  git show main:mcplint.lock | mcplint diff - mcplint.lock")]
pub struct Args {
    /// The side that works, or the older one; - is stdin
    #[arg(value_name = "A")]
    before: PathBuf,
    /// The side to compare with it
    #[arg(value_name = "B", required_unless_present = "command")]
    after: Option<PathBuf>,
    /// Launch this stdio server, and compare it with A
    #[arg(last = true, value_name = "SERVER", conflicts_with = "after")]
    command: Vec<OsString>,
    #[command(flatten)]
    document: DocumentArgs,
    /// Exit with 1 on this kind of difference
    #[arg(long, value_enum, value_name = "KIND", default_value = "breaking", ignore_case = true)]
    fail_on: FailOn,
    #[command(flatten)]
    session: SessionArgs,
    #[command(flatten)]
    connect: ConnectArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FailOn {
    Breaking,
    Any,
    Never,
}

enum Side {
    Recording(PathBuf, Box<dyn Read>),
    Recordings(PathBuf, Vec<PathBuf>),
    Lock(PathBuf, Box<dyn Read>),
    Server(Box<LiveServer>),
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let named = args.command.iter().map(Path::new).filter(|path| path.is_file());
    args.document.check(&Vec::from_iter(named.chain([args.before.as_path()]).chain(args.after.as_deref())))?;
    let before = args.side(&args.before)?;
    let after =
        args.after.as_ref().map_or_else(|| args.server(server::target(None, &args.command)?), |it| args.side(it))?;
    let servers = [before.server(), after.server()];
    let has_lock = [&before, &after].iter().any(|side| matches!(side, Side::Lock(..) | Side::Server(_)));
    // A lock under another name may be a copy, whose folder says nothing of the project's.
    let own = [&before, &after].into_iter().find_map(|side| match side {
        Side::Lock(path, _) if path.ends_with(lock::DEFAULT_FILE) => Some(path.as_path()),
        _ => None,
    });
    let own = own.unwrap_or(Path::new(lock::DEFAULT_FILE));
    let placeholders =
        if has_lock { lock::placeholders(own, servers.into_iter().flatten()) } else { Placeholders::default() };

    let comparison = diff::compare(before.read(&placeholders)?, after.read(&placeholders)?);
    args.document.write_comparison(&comparison)?;
    let fails = comparison.differences.iter().any(|difference| match args.fail_on {
        FailOn::Breaking => difference.breaking,
        FailOn::Any => true,
        FailOn::Never => false,
    });
    ensure!(
        fails || comparison.is_complete || args.session.allow_incomplete,
        "a recording is incomplete, so not everything was compared. To let that pass, add --allow-incomplete"
    );
    Ok(if fails { Exit::Findings } else { Exit::Clean })
}

impl Args {
    fn side(&self, path: &Path) -> anyhow::Result<Side> {
        if let Some(url) = path.to_str().filter(|text| text.contains("://") && !path.exists()) {
            return self.server(server::target(Some(url), &[])?);
        }
        if path.is_dir() {
            let lock = path.join(lock::DEFAULT_FILE);
            let files = if lock.is_file() { vec![lock.clone()] } else { files_in(path)? };
            self.document.check(&Vec::from_iter(files.iter().map(PathBuf::as_path)))?;
            return if lock.is_file() { self.side(&lock) } else { Ok(Side::Recordings(path.to_owned(), files)) };
        }
        // A pipe can be read only once.
        let start = open(path).and_then(|mut file| Ok((lock::head_of(&mut file)?, file)));
        let (head, rest) = start.with_context(|| unreadable(path))?;
        let side = if Lock::begins(&head) { Side::Lock } else { Side::Recording };
        Ok(side(path.to_owned(), Box::new(Cursor::new(head).chain(rest))))
    }

    fn server(&self, target: Target) -> anyhow::Result<Side> {
        let server = LiveServer::new(target, &self.connect, &self.session, &RedactionArgs::default())?;
        Ok(Side::Server(Box::new(server)))
    }
}

impl Side {
    fn server(&self) -> Option<&LiveServer> {
        if let Side::Server(server) = self { Some(server) } else { None }
    }

    fn read(self, placeholders: &Placeholders) -> anyhow::Result<(Profile, Report)> {
        let profiler = Profiler::new(placeholders);
        let (report, path) = match self {
            Side::Server(server) => return Ok(server.lock(placeholders)?.side()),
            Side::Lock(path, file) => {
                return Ok(Lock::read(file, placeholders).with_context(|| unreadable(&path))?.side());
            }
            Side::Recording(path, file) => (observe_file(&path, file, profiler.clone())?, path),
            Side::Recordings(folder, files) => {
                let mut merged = Report::new(name_of(&folder));
                for path in files {
                    merged.merge(observe(&path, profiler.clone())?);
                }
                check_one_server(&folder, &merged)?;
                (merged, folder)
            }
        };
        check_traffic(&path, &report)?;
        Ok((profiler.0.take(), report))
    }
}

/// The lists of one server would otherwise be taken for a later version of another's.
fn check_one_server(folder: &Path, report: &Report) -> anyhow::Result<()> {
    let names = BTreeSet::from_iter(report.outcomes.iter().filter_map(|outcome| outcome.name.as_deref()));
    if names.len() > 1 {
        let names = Vec::from_iter(names).join(", ");
        bail!("{} holds recordings of several servers ({names}); name a file, or a folder for one", name_of(folder));
    }
    Ok(())
}
