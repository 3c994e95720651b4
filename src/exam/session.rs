//! One run of one scenario: its listeners, its recording, and what the client is told.

use std::ffi::OsString;
use std::sync::{Arc, Mutex, mpsc};

use serde_json::{Map, Value};

use super::fixture::{self, Fixture};
use super::handler::RecordingHandler;
use super::server::{self, Endpoint};
use super::{ScenarioCase, lock};
use crate::capture::file::CaptureFile;
use crate::capture::record::{Action, ActionKind, Preamble};
use crate::capture::recorder::{self, Feed, Recorder, Recording};
use crate::capture::redact::Redactor;
use crate::protocol::{Side, exam};
use crate::source::Notices;
use crate::source::http::CertificateAuthority;

const SUBMISSION: &str = " Then call the tool submit with all the text that you got.";

/// What the client is told.
pub struct ClientSetup {
    pub url: String,
    pub task: String,
    /// What the task refers to by name, such as credentials.
    pub parameters: Map<String, Value>,
    pub variables: Vec<(&'static str, OsString)>,
}

pub struct ExamSession {
    pub setup: ClientSetup,
    endpoint: Arc<Endpoint>,
    recording: Recording,
}

impl ExamSession {
    /// Must be called within a runtime, with which the listeners end. Port 0 is any free one.
    pub fn open(
        case: ScenarioCase,
        port: u16,
        file: Option<CaptureFile>,
        redactor: Redactor,
        say: mpsc::Sender<String>,
    ) -> anyhow::Result<ExamSession> {
        let listener = fixture::bind(port, case.scenario.secure)?;
        let preamble = Preamble {
            from_start: true,
            upstream: Some(fixture::origin_of(&listener) + Endpoint::PATH),
            plays: vec![Side::Server, Side::AuthServer],
            case: Some(case.name()),
            ..Preamble::new("exam")
        };
        let recording = recorder::start(preamble, file, redactor, say.clone())?;
        let (recorder, notices) = (recording.recorder.clone(), Notices::new(say));
        recorder.action(Action::new(ActionKind::Expect, exam::TASK, Some(case.name())));

        let mut fixture = Fixture::new(case.revision, &listener, recorder.clone(), notices.clone());
        let mut server = (case.scenario.setup)(&mut fixture)?;
        if fixture.has_codes() {
            server = server.tool(fixture.submit_tool());
        }
        let setup = ClientSetup::new(case, &fixture)?;
        let endpoint = Arc::new(Endpoint::new(server, case.revision));
        let mcp = Some(Arc::clone(&endpoint));
        listener.serve(RecordingHandler { recorder, interceptors: fixture.interceptors, mcp }, &notices);
        Ok(ExamSession { setup, endpoint, recording })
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

impl ClientSetup {
    fn new(ScenarioCase { scenario, revision }: ScenarioCase, fixture: &Fixture) -> anyhow::Result<ClientSetup> {
        let task = format!("{}{}", scenario.task, if fixture.has_codes() { SUBMISSION } else { "" });
        let mut variables = if fixture.uses_tls { trust_variables()? } else { Vec::new() };
        let mut parameters = Map::new();
        parameters.extend(variables.first().map(|(_, path)| ("ca_file".to_owned(), path.to_string_lossy().into())));
        parameters.extend(fixture.context.clone());
        let mut context = Map::from_iter([("name".to_owned(), scenario.name.into())]);
        context.extend(parameters.clone());
        context.insert("steps".to_owned(), fixture.steps.clone().into());
        context.insert("submit".to_owned(), fixture.has_codes().into());
        variables.extend([
            ("MCP_URL", fixture.url().into()),
            ("MCP_CONFORMANCE_SCENARIO", scenario.name.into()),
            ("MCP_CONFORMANCE_PROTOCOL_VERSION", revision.name().into()),
            ("MCP_CONFORMANCE_CONTEXT", Value::from(context).to_string().into()),
            ("MCPLINT_TASK", task.as_str().into()),
        ]);
        Ok(ClientSetup { url: fixture.url(), task, parameters, variables })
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
