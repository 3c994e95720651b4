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

#[derive(clap::Args)]
pub struct TimeoutArgs {
    /// How long the server may take to start, and then over each request
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = crate::cli::seconds::parse)]
    timeout: Duration,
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
        TimeoutArgs { timeout }: &TimeoutArgs,
        redaction: &RedactionArgs,
    ) -> anyhow::Result<LiveServer> {
        let scratch =
            TempDir::new().context("cannot make a temporary folder; set TMPDIR to a folder that you can write to")?;
        let (mut setup, redaction) = (Setup::new("lock", target, scratch.path()), redaction.clone());
        let policy = settings::current().map(|config| config.policy.clone()).unwrap_or_default();
        setup.engine = Box::new(move |source| Engine::new(source).with_policy(policy.clone()));
        setup.redactor = Box::new(move || redaction.redactor());
        setup.options.timeout = *timeout;
        connect.apply(&mut setup)?;
        Ok(LiveServer { setup, _scratch: scratch })
    }

    /// Fails unless every list and every view was read whole.
    pub fn lock(self, placeholders: &Placeholders) -> anyhow::Result<Lock> {
        let opening = Opening { limit: self.setup.options.timeout, ..Opening::default() };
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
        read.map_err(|error| anyhow!((context.redactor)().redact_text(format!("{error:#}"))))?;
        outcomes::incomplete(&report).map_or(Ok(()), |why| Err(anyhow!(why)))?;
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
        let read = session.request("resources/read", json!({"uri": uri}));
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
pub fn placeholders<'a>(servers: impl IntoIterator<Item = &'a LiveServer>) -> Placeholders {
    let (mut placeholders, here) = (Placeholders::default(), std::env::current_dir().ok());
    let mut paths = Vec::from_iter(here.clone().map(|here| (here, "${PWD}")));
    paths.extend(std::env::home_dir().map(|home| (home, "${HOME}")));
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
                let is_elsewhere = |folder: &PathBuf| {
                    !folder
                        .canonicalize()
                        .is_ok_and(|folder| here.as_ref().is_some_and(|here| folder.starts_with(here)))
                };
                paths.extend(given.filter(is_elsewhere).map(|folder| (folder, "${SERVER_PATH}")));
            }
        }
    }
    for (path, placeholder) in paths {
        let spellings = [path.canonicalize().ok(), Some(path).filter(|path| path.is_absolute())];
        spellings.iter().flatten().filter_map(|path| path.to_str()).for_each(|it| placeholders.add(it, placeholder));
    }
    placeholders
}

/// Returns the folder that a word or `--flag=PATH` names, or that holds the file that it names.
fn folder_named_by(word: &str) -> Option<PathBuf> {
    let path = Path::new(word.split_once('=').map_or(word, |(_, value)| value));
    let folder = if path.is_file() { path.parent()? } else { path };
    folder.is_dir().then(|| folder.to_owned())
}
