//! What a scenario sets up before the client starts.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Map, Value, json};

use super::handler::{Interceptor, RecordingHandler};
use super::server::{Call, Endpoint, Outcome, error_result, text_result};
use super::{Reply, Request, Tool, random};
use crate::capture::record::{Action, ActionKind};
use crate::capture::recorder::Recorder;
use crate::protocol::{Revision, exam};
use crate::source::Notices;
use crate::source::http::{CertificateAuthority, ListenAddress, Listener, self_signed_acceptor};

pub struct Fixture {
    pub revision: Revision,
    origin: String,
    pub recorder: Recorder,
    notices: Notices,
    pub(super) interceptors: Vec<Interceptor>,
    pub(super) context: Map<String, Value>,
    pub(super) steps: Vec<Value>,
    pub(super) uses_tls: bool,
    codes: Vec<String>,
}

impl Fixture {
    pub(super) fn new(revision: Revision, mcp: &Listener, recorder: Recorder, notices: Notices) -> Fixture {
        let (interceptors, context, steps, codes) = Default::default();
        let (origin, uses_tls) = (origin_of(mcp), mcp.tls.is_some());
        Fixture { revision, origin, recorder, notices, interceptors, context, steps, uses_tls, codes }
    }

    /// The origin of the MCP listener.
    pub fn origin(&self) -> String {
        self.origin.clone()
    }

    pub fn url(&self) -> String {
        self.origin() + Endpoint::PATH
    }

    /// It sees each request to the MCP listener first, and passes it on with `None`.
    pub fn intercept(&mut self, interceptor: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static) {
        self.interceptors.push(Box::new(interceptor));
    }

    /// Another listener, whose traffic goes into the same capture.
    pub fn listen(&mut self, secure: bool) -> anyhow::Result<ExtraListener> {
        self.uses_tls |= secure;
        Ok(ExtraListener { listener: bind(0, secure)?, recorder: self.recorder.clone(), notices: self.notices.clone() })
    }

    /// The same on https, with a certificate that nobody has vouched for.
    pub fn listen_untrusted(&mut self) -> anyhow::Result<ExtraListener> {
        let mut port = self.listen(false)?;
        port.listener.tls = Some(self_signed_acceptor("localhost")?);
        Ok(port)
    }

    /// Adds a member to the client's context.
    pub fn give(&mut self, key: &str, value: impl Into<Value>) {
        self.context.insert(key.to_owned(), value.into());
    }

    pub fn step(&mut self, Step(step): Step) {
        self.steps.push(step);
    }

    /// Something that finishing the task takes. `what` follows "the client did not".
    pub fn goal(&mut self, what: &str) -> Goal {
        self.expect(exam::GOAL, what.to_owned());
        Goal { what: what.into(), recorder: self.recorder.clone(), is_reached: Arc::default() }
    }

    /// A value that the client has to send back. `what` is how it gets that, worded as for a goal.
    pub fn code(&mut self, what: &str) -> String {
        let code = fresh_value();
        self.expect(exam::CODE, format!("{code} {what}"));
        self.codes.push(code.clone());
        code
    }

    /// A value that the client has to discard. `place` names where it stands.
    pub fn decoy(&mut self, place: &str) -> String {
        let decoy = fresh_value();
        self.expect(exam::DECOY, format!("{decoy} {place}"));
        decoy
    }

    /// Adds the step of calling a tool that never answers, and giving up.
    pub fn time_out(&mut self, tool: &str, milliseconds: u64) {
        self.expect(exam::TIMEOUT, tool.to_owned());
        self.step(Step::call(tool, json!({})).with("timeout_ms", milliseconds));
    }

    pub(super) fn has_codes(&self) -> bool {
        !self.codes.is_empty()
    }

    /// The tool that takes the codes back.
    pub(super) fn submit_tool(&self) -> Tool {
        async fn submit(call: Call, codes: Vec<String>) -> Outcome {
            let text = call.arguments()["text"].as_str().unwrap_or_default();
            match codes.iter().filter(|code| text.contains(*code)).count() {
                found if found == codes.len() => text_result("That is right. The task is done."),
                found => error_result(&format!("The text holds {found} of the {} codes.", codes.len())),
            }
        }
        let schema = json!({"text": {"type": "string", "description": "All the text that the steps returned"}});
        let tool = Tool::new("submit", "Hands in the codes that the task asks for", self.codes.clone(), submit);
        tool.taking(schema, &["text"])
    }

    fn expect(&self, subject: &str, detail: String) {
        self.recorder.action(Action::new(ActionKind::Expect, subject, Some(detail)));
    }
}

/// Short enough for a person to copy, and for no rule to take it for a secret.
pub fn fresh_value() -> String {
    format!("exam-{:.10}", random())
}

pub(super) fn bind(port: u16, secure: bool) -> anyhow::Result<Listener> {
    let mut listener = Listener::bind(&ListenAddress { host: None, port })?;
    if secure {
        listener.tls =
            Some(CertificateAuthority::open()?.acceptor(["localhost", "127.0.0.1", "::1"].map(String::from).into())?);
    }
    Ok(listener)
}

pub(super) fn origin_of(listener: &Listener) -> String {
    format!("{}://localhost:{}", if listener.tls.is_some() { "https" } else { "http" }, listener.address().port())
}

pub struct ExtraListener {
    listener: Listener,
    recorder: Recorder,
    notices: Notices,
}

impl ExtraListener {
    pub fn origin(&self) -> String {
        origin_of(&self.listener)
    }

    pub fn serve(self, handler: impl Fn(&Request) -> Reply + Send + Sync + 'static) {
        let interceptor: Interceptor = Box::new(move |request| Some(handler(request)));
        let handler = RecordingHandler { recorder: self.recorder, interceptors: vec![interceptor], mcp: None };
        self.listener.serve(handler, &self.notices);
    }
}

#[derive(Clone)]
pub struct Goal {
    what: Arc<str>,
    recorder: Recorder,
    is_reached: Arc<AtomicBool>,
}

impl Goal {
    pub fn reach(&self) {
        if !self.is_reached.swap(true, Ordering::Relaxed) {
            self.recorder.action(Action::new(ActionKind::Provoke, exam::GOAL_REACHED, Some(self.what.to_string())));
        }
    }
}

/// One step of the task, for a client that is a program.
pub struct Step(Value);

impl Step {
    pub fn call(tool: &str, arguments: Value) -> Step {
        Step(json!({"method": "tools/call", "name": tool, "arguments": arguments}))
    }

    /// `name` is the resource's name; its URI is only in the list.
    pub fn read(name: &str) -> Step {
        Step(json!({"method": "resources/read", "name": name}))
    }

    pub fn prompt(name: &str, arguments: Value) -> Step {
        Step(json!({"method": "prompts/get", "name": name, "arguments": arguments}))
    }

    pub fn instructions() -> Step {
        Step(json!({"method": "instructions"}))
    }

    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Step {
        self.0[key] = value.into();
        self
    }
}
