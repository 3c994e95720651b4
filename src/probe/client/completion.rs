//! Sees a user's request through its input requests and its task. Nothing here sends it a second time.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::atomic::Ordering;
use std::time::Duration;

use serde_json::{Value, json};

use super::{DOWN, Outcome, Probe, Stop, task_id};
use crate::probe::Reply;
use crate::protocol::Side;
use crate::protocol::names::meta;
use crate::syntax::json::Document;
use crate::syntax::text::{printable, quote, shorten};

/// A request that needs more rounds of input fails.
const MAX_ROUNDS: usize = 64;
/// The pause before a round in which the server has asked for nothing, and between polls if it names no interval.
const USUAL_PAUSE: Duration = Duration::from_millis(500);
const SHORTEST_POLL: Duration = Duration::from_millis(20);
const LONGEST_POLL: Duration = Duration::from_secs(60);

/// The result of a request. Neither member is redacted.
#[derive(Clone, Debug)]
pub struct Completed {
    pub result: Value,
    /// The result as the server spelled it, with every digit of its numbers.
    pub text: String,
}

/// Why a request has no result.
#[derive(Clone, Debug)]
pub enum Failure {
    /// The `error` of a JSON-RPC response.
    Error(Value),
    /// An HTTP status without a JSON-RPC response, or one that demands a login.
    Status(u16),
    Interrupted,
    Other(String),
}

impl Completed {
    /// Returns true if a tool reports an error of its own.
    pub fn is_error(&self) -> bool {
        self.result["isError"] == true
    }

    /// `path` leads from the response to the result.
    fn at(reply: &Reply, path: &[&str]) -> Result<Completed, Failure> {
        let result = path.iter().fold(&reply.response, |value, name| &value[name]);
        if !result.is_object() {
            return Err(Failure::Other("the server's result is missing, or is not an object".to_owned()));
        }
        let document = Document::parse(reply.text.clone()).ok();
        let spelled = document.as_ref().and_then(|document| Some(document.root().path(path)?.raw().to_owned()));
        Ok(Completed { text: spelled.unwrap_or_else(|| result.to_string()), result: result.clone() })
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Failure::Error(error) => {
                let message = error["message"].as_str().unwrap_or_default();
                let text = format!("{}: {message}", error["code"]);
                write!(f, "the server answered with error {}", printable(&shorten(&text, 2000)))
            }
            Failure::Status(status) => write!(f, "the server answered with HTTP {status} and no result"),
            Failure::Interrupted => f.write_str("interrupted"),
            Failure::Other(why) => f.write_str(why),
        }
    }
}

impl std::error::Error for Failure {}

impl Probe {
    pub(in crate::probe) fn perform(&mut self, method: &str, params: Value) -> Result<Completed, Failure> {
        let (mut round, mut declined) = (params.clone(), Value::Null);
        for _ in 0..MAX_ROUNDS {
            let reply = self.ask(method, round)?;
            if let Some(id) = task_id(&reply).filter(|_| method == "tools/call") {
                return self.finish_task(&id.clone(), reply);
            }
            if reply.member("resultType") != "input_required" || !self.revision.is_stateless() || !params.is_object() {
                return Completed::at(&reply, &["result"]);
            }
            let asked = reply.member("inputRequests");
            round = params.clone();
            if asked.as_object().is_none_or(|asked| asked.is_empty()) {
                if !reply.member("requestState").is_string() {
                    return Err(Failure::Other("the server wants input, and does not say which".to_owned()));
                }
                self.pause(USUAL_PAUSE).map_err(|stop| self.failure(stop))?;
            } else if *asked == declined {
                return Err(Failure::Other("the server insists on input that was declined".to_owned()));
            } else {
                let answers = self.all_answers(asked)?;
                let is_refusal = |answer: &Value| answer["action"] == "decline" || answer["action"] == "cancel";
                let has_refusal = answers.as_object().is_some_and(|answers| answers.values().any(is_refusal));
                declined = if has_refusal { asked.clone() } else { Value::Null };
                round["inputResponses"] = answers;
            }
            if let state @ Value::String(_) = reply.member("requestState") {
                round["requestState"] = state.clone();
            }
        }
        Err(Failure::Other(format!("the server still wants input after {MAX_ROUNDS} rounds")))
    }

    pub(in crate::probe) fn failure(&self, stop: Stop) -> Failure {
        Failure::Other(match stop {
            Stop::OutOfTime if self.context.is_interrupted.load(Ordering::Relaxed) => return Failure::Interrupted,
            Stop::OutOfTime => "the time for the whole run is over; see --total-timeout".to_owned(),
            Stop::Gone if self.server.is_http() => "the server ended its stream before it had answered".to_owned(),
            Stop::Gone => "the server exited before it had answered".to_owned(),
            Stop::Down => DOWN.to_owned(),
            Stop::Skipped(why) => why,
        })
    }

    /// Redacts a server's error as the capture does. That has to come before it is shortened.
    pub fn redacted(&self, failure: Failure) -> Failure {
        let Failure::Error(error) = failure else { return failure };
        let response = json!({"jsonrpc": "2.0", "id": 1, "error": error});
        Failure::Error(self.context.text_redactor().redact_message(Side::Server, &response)["error"].clone())
    }

    /// One round trip, which has succeeded if it returns.
    fn ask(&mut self, method: &str, params: Value) -> Result<Reply, Failure> {
        let mut request = self.request(method, params);
        if matches!(method, "tools/call" | "resources/read" | "prompts/get") && request.json["params"].is_object() {
            let token = json!(format!("progress-{}", request.json["id"]));
            let fields = &mut request.json["params"]["_meta"];
            if fields.is_object() || fields.is_null() {
                fields[meta::PROGRESS_TOKEN] = token;
            }
        }
        let sent = self.send(request);
        self.succeeded(sent)
    }

    fn succeeded(&self, sent: Outcome<Reply>) -> Result<Reply, Failure> {
        let reply = sent.map_err(|stop| self.failure(stop))?;
        match (reply.status, &reply.response["error"]) {
            (Some(status @ 401), _) => Err(Failure::Status(status)),
            (_, error) if error.get("code").is_some() || error.get("message").is_some() => {
                Err(Failure::Error(error.clone()))
            }
            (Some(status @ 300..), _) => Err(Failure::Status(status)),
            _ if reply.response.is_null() => Err(Failure::Other("the server's reply held no response".to_owned())),
            _ => Ok(reply),
        }
    }

    /// The stateless era has no way to decline anything but a form.
    fn all_answers(&self, asked: &Value) -> Result<Value, Failure> {
        let answers = self.answers(asked);
        let mut requests = asked.as_object().into_iter().flatten();
        match requests.find(|(key, _)| answers.get(key).is_none()) {
            Some((_, request)) => {
                let method = quote(request["method"].as_str().unwrap_or_default());
                Err(Failure::Other(format!("the server needs an answer to {method}, and there is none")))
            }
            None => Ok(answers),
        }
    }

    /// A task that is given up is cancelled, so that it does not run on unseen.
    fn finish_task(&mut self, id: &Value, created: Reply) -> Result<Completed, Failure> {
        let mut task =
            if self.revision.is_stateless() { &created.response["result"] } else { created.member("task") }.clone();
        let ended = self.poll_task(id, &mut task);
        if ended.is_err() && matches!(task["status"].as_str(), Some("working" | "input_required")) {
            self.briefly(|probe| probe.send(probe.task_request("tasks/cancel", id)));
        }
        ended
    }

    /// Keeps the latest state in `task`.
    fn poll_task(&mut self, id: &Value, task: &mut Value) -> Result<Completed, Failure> {
        let mut answered = BTreeSet::new();
        self.show_task(task);
        loop {
            if matches!(task["status"].as_str(), Some("working" | "input_required")) {
                let interval = task["pollIntervalMs"].as_u64().or(task["pollInterval"].as_u64());
                let interval = interval.map_or(USUAL_PAUSE, Duration::from_millis).clamp(SHORTEST_POLL, LONGEST_POLL);
                self.pause(interval).map_err(|stop| self.failure(stop))?;
            }
            let reply = self.ask("tasks/get", json!({"taskId": id}))?;
            *task = Completed::at(&reply, &["result"])?.result;
            self.show_task(task);
            match task["status"].as_str() {
                Some("working") => {}
                Some("cancelled") => return Err(Failure::Other("the server cancelled the task".to_owned())),
                status if !self.revision.is_stateless() => {
                    let mut completed = self.fetch_task_result(id)?;
                    if status == Some("failed") {
                        completed.result["isError"] = json!(true);
                    }
                    return Ok(completed);
                }
                Some("input_required") => {
                    let mut asked = task["inputRequests"].as_object().cloned().unwrap_or_default();
                    asked.retain(|key, _| answered.insert(key.clone()));
                    if !asked.is_empty() {
                        let answers = self.all_answers(&Value::Object(asked))?;
                        self.ask("tasks/update", json!({"taskId": id, "inputResponses": answers}))?;
                    }
                }
                Some("completed") => return Completed::at(&reply, &["result", "result"]),
                _ if task["error"].is_object() => return Err(Failure::Error(task["error"].clone())),
                status => {
                    let status = quote(status.unwrap_or_default());
                    return Err(Failure::Other(format!("the task ended as {status}, without a result")));
                }
            }
        }
    }

    /// In 2025-11-25 this request also carries the task's questions, and is answered only when the task has ended.
    fn fetch_task_result(&mut self, id: &Value) -> Result<Completed, Failure> {
        let sent = self.start(self.task_request("tasks/result", id)).and_then(|pending| {
            let mut waited = self.await_answer(pending);
            while waited == Ok(false)
                && self.ask("tasks/get", json!({"taskId": id})).is_ok_and(|task| task.member("status") == "working")
            {
                waited = self.await_answer(pending);
            }
            self.collect_or_cancel(pending, waited)
        });
        Completed::at(&self.succeeded(sent)?, &["result"])
    }

    fn show_task(&self, task: &Value) {
        if let Some(user) = &self.user {
            user.notify(&json!({"method": "notifications/tasks/status", "params": task}));
        }
    }
}
