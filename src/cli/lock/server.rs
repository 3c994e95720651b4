//! Reads all that a live server offers, for `lock` and `diff`.
//!
//! The lock is made from the session's capture, so that it holds only what has been redacted.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::cli::document::observe_file;
use crate::cli::output::print_warning;
use crate::cli::redaction::RedactionArgs;
use crate::cli::server::ConnectArgs;
use crate::cli::settings;
use crate::diff::{Lock, Placeholders, Profiler};
use crate::engine::{Engine, Report, Severity};
use crate::probe::{ClientSession, Failure, NoUser, Opening, Setup, Target, inherited_environment};
use crate::protocol::names::code;
use crate::report::outcomes;
use crate::source::http::Origin;
use crate::state::ListKind;
use crate::syntax::text::quote;

const LOCKED: [ListKind; 3] = [ListKind::Tools, ListKind::Prompts, ListKind::Templates];
/// How often the lists are read while the server says that they have changed. After that, the server cannot be pinned.
const MAX_READINGS: usize = 5;
/// One name for all local folders, since which of them a path falls under depends on where the command is run.
const FOLDER: &str = "${FOLDER}";

#[derive(clap::Args)]
pub struct SessionArgs {
    /// How long the server may take to start, and then over each request
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = crate::cli::seconds::parse)]
    timeout: Duration,
    /// Name pedantic errors in a live server's session too
    #[arg(long)]
    strict: bool,
    /// Do not exit with 2 if a recording or a session is incomplete
    #[arg(long)]
    pub allow_incomplete: bool,
}

pub struct LiveServer {
    setup: Setup,
    /// Takes the capture.
    _scratch: TempDir,
}

impl LiveServer {
    pub fn new(
        target: Target,
        connect: &ConnectArgs,
        SessionArgs { timeout, strict, allow_incomplete }: &SessionArgs,
        redaction: &RedactionArgs,
    ) -> anyhow::Result<LiveServer> {
        let scratch =
            TempDir::new().context("cannot make a temporary folder; set TMPDIR to a folder that you can write to")?;
        let (mut setup, redaction) = (Setup::new("lock", target, scratch.path()), redaction.clone());
        let mut policy = settings::current().map(|config| config.policy.clone()).unwrap_or_default();
        policy.is_strict |= strict;
        policy.allow_incomplete |= allow_incomplete;
        setup.engine = Box::new(move |source| Engine::new(source).with_policy(policy.clone()));
        setup.redactor = Box::new(move || redaction.redactor());
        setup.options.timeout = *timeout;
        connect.apply(&mut setup)?;
        Ok(LiveServer { setup, _scratch: scratch })
    }

    /// Fails unless every list and every view was read whole.
    pub fn lock(self, placeholders: &Placeholders) -> anyhow::Result<Lock> {
        let opening = Opening { limit: self.setup.options.timeout, retries_after_silence: true, ..Opening::default() };
        let context = self.setup.build()?;
        context.catch_signals()?;
        let mut session = match ClientSession::open(&context, &opening, Arc::new(NoUser))? {
            Ok(session) => session,
            Err(_) if context.is_interrupted.load(Ordering::Relaxed) => bail!("interrupted"),
            Err(unopened) => {
                let problem = unopened.report.outcomes.first().and_then(|outcome| outcome.problem());
                // What to do about a refusal for want of credentials is a matter of our own flags.
                let problem = problem.filter(|_| !matches!(unopened.status, Some(401 | 403)));
                bail!(problem.map_or(unopened.why.clone(), |it| format!("{}. {}", it.cause, it.cure)))
            }
        };
        let (revision, read) = (session.server().revision, read_all(&mut session));
        let report = session.close()?;
        read.map_err(|error| anyhow!(context.text_redactor().redact_text(format!("{error:#}"))))?;
        if let Some(why) = outcomes::incomplete(&report) {
            ensure!(!report.is_inconclusive(), "{why}. To let that pass, add --allow-incomplete");
            print_warning(&why);
        }
        mention_errors(&report);

        let (capture, profiler) =
            (Path::new(report.sources.first().map_or("", String::as_str)), Profiler::new(placeholders));
        observe_file(capture, File::open(capture).context("cannot read the session's capture")?, profiler.clone())?;
        Lock::of(profiler.0.take(), revision).context("the server cannot be pinned")
    }
}

fn read_all(session: &mut ClientSession) -> anyhow::Result<()> {
    read_settled_lists(session)?;
    let server = session.server();
    if !server.view_uris().is_empty() {
        // A view's policy may stand in its entry there.
        let is_unlisted = |it: &Failure| matches!(it, Failure::Error(error) if error["code"] == code::METHOD_NOT_FOUND);
        let failure = session.list(ListKind::Resources).failure.filter(|failure| !is_unlisted(failure));
        failure.map_or(Ok(()), Err).context("`resources/list` could not be read whole")?;
    }
    for uri in server.view_uris() {
        let read = session.request("resources/read", json!({"uri": uri})).map_err(|it| session.probe().redacted(it));
        read.with_context(|| format!("the view {} could not be read", quote(uri)))?;
    }
    Ok(())
}

/// Some servers add tools just after they have opened, and say so.
fn read_settled_lists(session: &mut ClientSession) -> anyhow::Result<()> {
    let notices =
        |session: &mut ClientSession| LOCKED.map(|it| session.probe().times_received(it.changed_notification()));
    let mut earlier: Option<Vec<Vec<Value>>> = None;
    for reading in 1.. {
        let (noticed, mut lists) = (notices(session), Vec::new());
        for kind in LOCKED {
            let listing = session.list(kind);
            listing
                .failure
                .map_or(Ok(()), Err)
                .with_context(|| format!("`{}` could not be read whole", kind.method()))?;
            lists.push(listing.items);
        }
        if notices(session) == noticed || earlier.as_ref() == Some(&lists) {
            break;
        }
        ensure!(
            reading < MAX_READINGS,
            "the server's lists changed each of the {MAX_READINGS} times that they were read"
        );
        earlier = Some(lists);
    }
    Ok(())
}

/// The traffic, a login included, is judged as any other, but only a difference decides the exit code.
fn mention_errors(report: &Report) {
    let errors = report.findings.iter().filter(|finding| finding.reaches(Severity::Error));
    let rules = Vec::from_iter(BTreeSet::from_iter(errors.map(|finding| finding.rule.name)));
    if !rules.is_empty() {
        print_warning(&format!("this session has errors, which `mcplint probe` explains: {}", rules.join(", ")));
    }
}

/// Returns what stands for this machine's folders, and for the paths and local addresses of the servers.
/// The folder of `lock` is taken for the project's, so that it does not matter where the command is run.
pub fn placeholders<'a>(lock: &Path, servers: impl IntoIterator<Item = &'a LiveServer>) -> Placeholders {
    let (mut placeholders, project) = (Placeholders::default(), folder_of(lock));
    let mut paths = Vec::from_iter(project.clone().map(|project| (project, FOLDER)));
    let mut named = Vec::new();
    let inherited = inherited_environment();
    for Setup { target, options, .. } in servers.into_iter().map(|server| &server.setup) {
        match target {
            Target::Url(url) if Origin::of(url).is_some_and(|origin| origin.is_this_machine()) => {
                let (scheme, port) = (url.scheme(), url.port_or_known_default().unwrap_or_default());
                for host in ["localhost", "127.0.0.1", "[::1]"] {
                    placeholders.add(&format!("{scheme}://{host}:{port}"), "${ORIGIN}");
                }
            }
            Target::Url(_) => {}
            Target::Command(words) => {
                let variables = options.environment.iter().filter(|it| !inherited.contains(it)).map(|(_, value)| value);
                let given = words.iter().skip(1).chain(variables).filter_map(|word| folder_named_by(word.to_str()?));
                named.extend(given.filter(|folder| !project.iter().any(|project| lies_in(folder, project))));
            }
        }
    }
    // A server may mention the folder that it runs in.
    let here = std::env::current_dir().ok().filter(|here| !project.iter().chain(&named).any(|it| lies_in(here, it)));
    paths.extend(std::env::home_dir().map(|home| (home, "${HOME}")));
    paths.extend(named.into_iter().chain(here).map(|folder| (folder, FOLDER)));
    for (path, placeholder) in paths {
        let spellings = [path.canonicalize().ok(), Some(path).filter(|path| path.is_absolute())];
        spellings.iter().flatten().filter_map(|path| path.to_str()).for_each(|it| placeholders.add(it, placeholder));
    }
    placeholders
}

/// Returns the folder that a word or `--flag=PATH` names, or that holds the file that it names.
fn folder_named_by(word: &str) -> Option<PathBuf> {
    let path = Path::new(word.split_once('=').map_or(word, |(_, value)| value));
    if path.is_file() { folder_of(path) } else { path.is_dir().then(|| path.to_owned()) }
}

fn folder_of(file: &Path) -> Option<PathBuf> {
    Some(std::path::absolute(file).ok()?.parent()?.to_owned())
}

fn lies_in(inner: &Path, outer: &Path) -> bool {
    let resolved = inner.canonicalize().ok().zip(outer.canonicalize().ok());
    // The root gets no placeholder, and so stands for nothing in it.
    resolved.is_some_and(|(inner, outer)| outer.parent().is_some() && inner.starts_with(outer))
}
