//! The client with which a server's task is checked. Every value that it sends is fresh, so no answer can be prepared.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::engine::Report;
use crate::exam::fresh_value;
use crate::probe::{ClientSession, Failure, Opening, ProbeContext, User};
use crate::state::ListKind;
use crate::sync::lock;
use crate::syntax::text::quote;

/// No task needs more questions answered than this. Later ones get no answer.
const MAX_QUESTIONS: usize = 16;

/// As the error, the sentence that says what the server did not do.
pub type Checked<T = ()> = Result<T, String>;

/// Fills in each form with fresh values, and counts progress.
#[derive(Default)]
pub struct TestUser {
    /// The values given, for each question.
    pub answers: Mutex<Vec<Vec<String>>>,
    pub progress: Mutex<usize>,
}

impl User for TestUser {
    fn answer(&self, _: &str, params: &Value) -> Option<Value> {
        let (fields, mut answers) = (params["requestedSchema"]["properties"].as_object()?, lock(&self.answers));
        let values = Vec::from_iter(fields.keys().map(|_| fresh_value()));
        let content = Value::from_iter(fields.keys().cloned().zip(values.clone()));
        (answers.len() < MAX_QUESTIONS).then(|| answers.push(values))?;
        Some(json!({"action": "accept", "content": content}))
    }

    fn notify(&self, notification: &Value) {
        *lock(&self.progress) += usize::from(notification["method"] == "notifications/progress");
    }
}

pub struct Checker {
    context: Arc<ProbeContext>,
    opening: Opening,
    pub user: Arc<TestUser>,
    /// What the server was given in its environment.
    pub note: String,
    /// Requests go to the last.
    sessions: Vec<ClientSession>,
    reports: Vec<Report>,
    /// The HTTP status with which the server refused to open.
    pub refusal: Option<u16>,
    own_error: Option<anyhow::Error>,
}

impl Checker {
    pub fn new(context: Arc<ProbeContext>, opening: Opening, note: String) -> Checker {
        let (user, sessions, reports) = Default::default();
        Checker { context, opening, user, note, sessions, reports, refusal: None, own_error: None }
    }

    /// Connects as one more client.
    pub fn connect(&mut self) -> Checked {
        let opened = ClientSession::open(&self.context, &self.opening, self.user.clone());
        match opened.map_err(|error| self.own_error.insert(error).to_string())? {
            Ok(session) => {
                let revision = session.server().revision;
                self.sessions.push(session);
                expect(self.opening.revisions == [revision], || format!("the server settled on {revision} instead"))
            }
            Err(unopened) => {
                self.refusal = unopened.status;
                self.reports.push(unopened.report);
                Err(format!("the server could not be opened: {}", unopened.why))
            }
        }
    }

    /// Goes on as the client that has waited longest.
    pub fn switch_client(&mut self) {
        self.sessions.rotate_left(1);
    }

    pub fn session(&mut self) -> Checked<&mut ClientSession> {
        self.sessions.last_mut().ok_or_else(|| "the server was not opened".to_owned())
    }

    /// Returns the entry of a list whose `key` is `name`.
    pub fn listed(&mut self, kind: ListKind, name: &str) -> Checked<Value> {
        let (listing, method) = (self.session()?.list(kind), kind.method());
        let found = listing.items.into_iter().find(|entry| entry[kind.members().1] == name);
        found.ok_or_else(|| match listing.failure {
            Some(failure) => format!("`{method}` failed: {failure}"),
            None => format!("the server does not declare and list {} in `{method}`", quote(name)),
        })
    }

    pub fn request(&mut self, method: &str, params: Value) -> Checked<Value> {
        let completed = self.session()?.request(method, params);
        completed.map(|completed| completed.result).map_err(|failure| format!("`{method}` failed: {failure}"))
    }

    /// Returns the result, which may report a failure.
    pub fn try_call(&mut self, tool: &str, arguments: Value) -> Checked<Result<Value, Failure>> {
        self.listed(ListKind::Tools, tool)?;
        Ok(self.session()?.call_tool(tool, arguments).map(|completed| completed.result))
    }

    pub fn call(&mut self, tool: &str, arguments: Value) -> Checked<Value> {
        let result = self.try_call(tool, arguments)?.map_err(|why| format!("calling `{tool}` failed: {why}"))?;
        expect(result["isError"] != true, || format!("`{tool}` reported the failure {}", quote(&text_of(&result))))?;
        Ok(result)
    }

    pub fn call_for(&mut self, tool: &str, arguments: Value, wanted: &str) -> Checked {
        expect_text(&format!("`{tool}`"), &self.call(tool, arguments)?, wanted)
    }

    pub fn close(self) -> anyhow::Result<Vec<Report>> {
        let closed = self.sessions.into_iter().map(ClientSession::close);
        let reports = self.reports.into_iter().map(Ok).chain(closed).collect();
        self.own_error.map_or(reports, Err)
    }
}

pub fn expect(holds: bool, problem: impl FnOnce() -> String) -> Checked {
    if holds { Ok(()) } else { Err(problem()) }
}

pub fn expect_text(subject: &str, result: &Value, wanted: &str) -> Checked {
    let text = text_of(result);
    expect(text.contains(wanted), || format!("{subject} gave {} instead of {}", quote(&text), quote(wanted)))
}

/// The text in the result of a tool, a resource or a prompt.
pub fn text_of(result: &Value) -> String {
    let items = |name: &str| result[name].as_array().into_iter().flatten();
    let blocks = items("content").chain(items("contents")).chain(items("messages").map(|message| &message["content"]));
    Vec::from_iter(blocks.filter_map(|block| block["text"].as_str())).join("\n")
}
