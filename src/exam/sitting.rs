//! One run of one scenario: its listeners, its recording, and what the client is told.

use std::ffi::OsString;
use std::sync::{Arc, Mutex, mpsc};

use serde_json::{Map, Value};

use super::server::{self, Endpoint};
use super::site::Site;
use super::stage::{self, Stage};
use super::{Paper, lock};
use crate::capture::file::CaptureFile;
use crate::capture::record::{Action, ActionKind, Preamble};
use crate::capture::recorder::{self, Feed, Recorder, Recording};
use crate::capture::redact::Redactor;
use crate::protocol::{Side, exam};
use crate::source::Notices;
use crate::source::http::CertificateAuthority;

const SUBMISSION: &str = " Then call the tool submit with all the text that you got.";

/// What the client is told.
pub struct Briefing {
    pub url: String,
    pub task: String,
    pub variables: Vec<(&'static str, OsString)>,
}

pub struct Sitting {
    pub briefing: Briefing,
    endpoint: Arc<Endpoint>,
    recording: Recording,
}

impl Sitting {
    /// Must be called within a runtime, with which the listeners end. Port 0 is any free one.
    pub fn open(
        paper: Paper,
        port: u16,
        file: CaptureFile,
        redactor: Redactor,
        say: mpsc::Sender<String>,
    ) -> anyhow::Result<Sitting> {
        let listener = stage::bind(port, paper.scenario.secure)?;
        let preamble = Preamble {
            from_start: true,
            upstream: Some(stage::origin_of(&listener) + Endpoint::PATH),
            plays: vec![Side::Server, Side::AuthServer],
            case: Some(paper.name()),
            ..Preamble::new("exam")
        };
        let recording = recorder::start(preamble, Some(file), redactor, say.clone())?;
        let (recorder, notices) = (recording.recorder.clone(), Notices::new(say));
        recorder.action(Action::new(ActionKind::Expect, exam::TASK, Some(paper.name())));

        let mut stage = Stage::new(paper.revision, &listener, recorder.clone(), notices.clone());
        let mut server = (paper.scenario.set)(&mut stage)?;
        if stage.has_codes() {
            server = server.tool(stage.submit_tool());
        }
        let briefing = Briefing::new(paper, &stage)?;
        let endpoint = Arc::new(Endpoint::new(server, paper.revision));
        listener.serve(Site { recorder, gates: stage.gates, mcp: Some(Arc::clone(&endpoint)) }, &notices);
        Ok(Sitting { briefing, endpoint, recording })
    }

    pub fn recorder(&self) -> &Recorder {
        &self.recording.recorder
    }

    /// Serves on this process's stdin and stdout, until either closes.
    pub async fn serve_stdio(&self) {
        server::serve_stdio(&self.endpoint, self.recorder().pipes()).await;
    }

    /// Ends the recording. `ending` says why the client's time is over.
    pub fn close(self, ending: &str) -> anyhow::Result<Feed> {
        let Recording { recorder, feed, writer } = self.recording;
        recorder.action(Action::new(ActionKind::Provoke, exam::END, Some(ending.to_owned())));
        recorder.stop();
        writer.join().map(|()| feed)
    }
}

impl Briefing {
    fn new(Paper { scenario, revision }: Paper, stage: &Stage) -> anyhow::Result<Briefing> {
        let task = format!("{}{}", scenario.task, if stage.has_codes() { SUBMISSION } else { "" });
        let mut variables = if stage.uses_tls { trust_variables()? } else { Vec::new() };
        let mut context = Map::from_iter([("name".to_owned(), scenario.name.into())]);
        context.extend(variables.first().map(|(_, path)| ("ca_file".to_owned(), path.to_string_lossy().into())));
        context.extend(stage.context.clone());
        context.insert("steps".to_owned(), stage.steps.clone().into());
        context.insert("submit".to_owned(), stage.has_codes().into());
        variables.extend([
            ("MCP_URL", stage.url().into()),
            ("MCP_CONFORMANCE_SCENARIO", scenario.name.into()),
            ("MCP_CONFORMANCE_PROTOCOL_VERSION", revision.name().into()),
            ("MCP_CONFORMANCE_CONTEXT", Value::from(context).to_string().into()),
            ("MCPLINT_TASK", task.as_str().into()),
        ]);
        Ok(Briefing { url: stage.url(), task, variables })
    }
}

/// Kept, since reading the platform's roots takes longer than a scenario does.
fn trust_variables() -> anyhow::Result<Vec<(&'static str, OsString)>> {
    static KEPT: Mutex<Vec<(&'static str, OsString)>> = Mutex::new(Vec::new());
    let mut kept = lock(&KEPT);
    if kept.is_empty() {
        *kept = CertificateAuthority::open()?.trust_variables()?;
    }
    Ok(kept.clone())
}
