//! Sends one draft on a thread of its own, and has the trace follow its capture.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;

use super::{Draft, ResendOptions};
use crate::capture::folder;
use crate::capture::redact::Redactor;
use crate::engine::Engine;
use crate::probe::{ClientSession, Failure, NoUser, Opening};
use crate::protocol::apps;
use crate::protocol::names::TASKS_EXTENSION;
use crate::state::ListKind;
use crate::tui::trace::{Inlet, identity};

/// How long a new capture may take to get its header, before which a reader would take it to be over.
const HEADER_WAIT: (u32, Duration) = (1000, Duration::from_millis(5));

/// How a call ended, where its own row cannot tell.
pub enum Ending {
    Answered,
    Stopped,
    /// The fresh session's list does not mark the tool read-only, so it was not called.
    NotReadOnly,
    Failed(String),
}

pub struct Sender {
    pub options: ResendOptions,
    /// Takes the captures, once there is one.
    folder: Option<PathBuf>,
    unsaved: Option<TempDir>,
    sent: u32,
}

/// Dropping it stops the call, and waits until its server has ended.
pub struct Sending {
    pub draft: Draft,
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<Ending>>,
}

impl Sender {
    pub fn new(options: ResendOptions) -> Sender {
        Sender { options, folder: None, unsaved: None, sent: 0 }
    }

    /// Where the calls that were sent are recorded.
    pub fn saved_in(&self) -> Option<&Path> {
        self.folder.as_deref().filter(|_| self.unsaved.is_none())
    }

    /// Unless the user `has_agreed` to it, a tool is called only if the server still marks it read-only.
    pub fn send(&mut self, mut draft: Draft, has_agreed: bool, inlet: Inlet) -> anyhow::Result<Sending> {
        anyhow::ensure!(draft.redacted_argument().is_none(), "an argument is redacted");
        let (options, folder, stop) = (self.options.clone(), self.folder()?, Arc::<AtomicBool>::default());
        self.sent += 1;
        draft.resent.number = self.sent;
        let job = Job { draft: draft.clone(), has_agreed, options, inlet, stop: Arc::clone(&stop) };
        let run = move || job.run(folder).unwrap_or_else(|error| Ending::Failed(format!("{error:#}")));
        Ok(Sending { draft, stop, thread: Some(thread::Builder::new().spawn(run)?) })
    }

    fn folder(&mut self) -> anyhow::Result<PathBuf> {
        let folder = match &self.folder {
            Some(folder) => folder.clone(),
            None if self.options.is_unsaved => self.unsaved.insert(private_folder()?).path().to_owned(),
            None => folder::for_run("calls")?,
        };
        folder::create_private(&folder)?;
        Ok(self.folder.insert(folder).clone())
    }
}

pub(super) fn private_folder() -> io::Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix("mcplint-").tempdir()
}

impl Sending {
    pub fn stop(&self) {
        self.stop.store(true, Ordering::Relaxed);
    }

    /// Returns how it ended, once it has.
    pub fn ending(&mut self) -> Option<Ending> {
        let crashed = |_| Ending::Failed("mcplint crashed, which is a bug in it".to_owned());
        Some(self.thread.take_if(|thread| thread.is_finished())?.join().unwrap_or_else(crashed))
    }
}

impl Drop for Sending {
    fn drop(&mut self) {
        self.stop();
        self.thread.take().into_iter().for_each(|thread| drop(thread.join()));
    }
}

struct Job {
    draft: Draft,
    has_agreed: bool,
    options: ResendOptions,
    inlet: Inlet,
    stop: Arc<AtomicBool>,
}

impl Job {
    fn run(&self, folder: PathBuf) -> anyhow::Result<Ending> {
        let mut setup = self.draft.destination.setup(&self.options, folder)?;
        setup.is_interrupted = Arc::clone(&self.stop);
        setup.preamble.name.clone_from(&self.draft.server_name);
        setup.options.identity.capabilities = self.draft.capabilities.clone().map(as_patch).unwrap_or_default();
        let (redaction, secrets) = (self.options.redaction.clone(), self.draft.secrets.clone());
        setup.redactor = Box::new(move || {
            let mut redactor = Redactor::with(redaction.clone());
            secrets.iter().for_each(|secret| redactor.learn("secret", secret));
            redactor
        });
        // Each connection asks for an engine by the name of its capture, as soon as that exists.
        let (inlet, redaction, resent) =
            (self.inlet.clone(), self.options.redaction.clone(), self.draft.resent.clone());
        setup.engine = Box::new(move |capture| {
            let is_empty = |_: &u32| Path::new(&capture).metadata().is_ok_and(|file| file.len() == 0);
            (0..HEADER_WAIT.0).take_while(is_empty).for_each(|_| thread::sleep(HEADER_WAIT.1));
            inlet.add(vec![capture.clone().into()], &redaction, Some(resent.clone()));
            Engine::new(capture)
        });
        let context = setup.build()?;
        let opening = self.draft.revision.map_or_else(Opening::default, Opening::preferring);
        let opening = Opening { transport: self.draft.transport, ..opening };
        let ending = match ClientSession::open(&context, &opening, Arc::new(NoUser))? {
            Ok(mut session) => {
                let ending = self.ask(&mut session);
                session.close()?;
                ending
            }
            Err(unopened) => {
                let problem = unopened.report.outcomes.first().and_then(|outcome| outcome.problem());
                Ending::Failed(problem.map_or_else(|| unopened.why.clone(), |problem| problem.cause.clone()))
            }
        };
        Ok(match ending {
            Ending::Failed(_) if self.stop.load(Ordering::Relaxed) => Ending::Stopped,
            Ending::Failed(why) => Ending::Failed(context.text_redactor().redact_text(why)),
            ending => ending,
        })
    }

    /// A list comes first, as it does with a host, since rules hold a call against it.
    fn ask(&self, session: &mut ClientSession) -> Ending {
        let (method, params) = (&*self.draft.resent.method, &self.draft.params);
        let kind = ListKind::listed_by(method).unwrap_or(match method.split('/').next() {
            Some("prompts") => ListKind::Prompts,
            Some("resources") => ListKind::Resources,
            _ => ListKind::Tools,
        });
        let listing = session.list(kind);
        let failure = match params["name"].as_str().filter(|_| method == "tools/call") {
            _ if self.stop.load(Ordering::Relaxed) => return Ending::Stopped,
            _ if identity::is_opening(method) || method == kind.method() => listing.failure,
            Some(name) => {
                let mut namesakes = listing.items.iter().filter(|tool| tool["name"] == name).peekable();
                let is_read_only =
                    namesakes.peek().is_some() && namesakes.all(|tool| tool["annotations"]["readOnlyHint"] == true);
                if !self.has_agreed && !is_read_only {
                    return Ending::NotReadOnly;
                }
                match params.get("arguments") {
                    Some(arguments) => session.call_tool(name, arguments.clone()).err(),
                    None => session.request(method, params.clone()).err(),
                }
            }
            None => session.request(method, params.clone()).err(),
        };
        match failure {
            None | Some(Failure::Error(_)) => Ending::Answered,
            Some(failure) => Ending::Failed(failure.to_string()),
        }
    }
}

/// The patch that turns our client's capabilities into the recorded client's. With more, a call could pass that still fails there.
fn as_patch(mut declared: Value) -> Value {
    for (name, parts) in [("elicitation", &["form"][..]), ("extensions", &[TASKS_EXTENSION, apps::EXTENSION])] {
        let member = declared.as_object_mut().map(|all| all.entry(name).or_insert(Value::Null));
        if let Some(member) = member.and_then(Value::as_object_mut) {
            parts.iter().for_each(|part| _ = member.entry(*part).or_insert(Value::Null));
        }
    }
    declared
}
