//! Calls that take more than one request: round trips and tasks.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{OrSkip, Outcome, Probe};
use crate::probe::answer::Answer;
use crate::probe::{ProbeRequest, Reply, Tool};
use crate::protocol::names::meta;

/// A call that needs more round trips is left unfinished.
const MAX_ROUNDS: usize = 8;
const USUAL_POLL: Duration = Duration::from_millis(100);
const LONGEST_POLL: Duration = Duration::from_secs(5);

/// What a tool did when it was called plainly, which decides the cases that it can serve.
#[derive(Clone, Copy, Debug, Default)]
pub struct ToolBehavior {
    /// How many times it reported progress.
    pub progress: u64,
    pub logs: bool,
    pub asks: bool,
    pub makes_task: bool,
    pub took: Duration,
}

impl Probe {
    /// Sends it, and sees any round trips and any task through to the end.
    pub fn complete(&mut self, request: ProbeRequest) -> Outcome<Reply> {
        let reply = self.send(request.clone())?;
        self.follow_up(&request, reply)
    }

    pub fn follow_up(&mut self, request: &ProbeRequest, mut reply: Reply) -> Outcome<Reply> {
        for _ in 0..MAX_ROUNDS {
            if reply.member("resultType") != "input_required" {
                break;
            }
            reply = self.send(self.retry(request, &reply))?;
        }
        match task_id(&reply) {
            Some(id) => self.follow_task(&id.clone(), reply),
            None => Ok(reply),
        }
    }

    /// `request` again, with all that `asked` asks for.
    pub fn retry(&self, request: &ProbeRequest, asked: &Reply) -> ProbeRequest {
        let (id, answers) = (self.next_id(), self.answers(asked.member("inputRequests")));
        request.clone().edit(|message| {
            message["id"] = json!(id);
            let Some(params) = message["params"].as_object_mut() else { return };
            params.insert("inputResponses".into(), answers);
            params.extend(asked.member("requestState").as_str().map(|state| ("requestState".into(), json!(state))));
        })
    }

    /// A call with plain arguments that asks for progress and, in the stateless era, for logs.
    pub fn plain_call(&self, tool: &Tool) -> Outcome<ProbeRequest> {
        let arguments = tool.arguments().or_skip("mcplint found no arguments that fit the tool's schema")?;
        let wants_logs = self.revision.is_stateless() && self.server.declares("/logging");
        Ok(self.tool_call(tool, arguments).edit(|call| {
            call["params"]["_meta"][meta::PROGRESS_TOKEN] = json!(format!("progress-{}", call["id"]));
            if wants_logs {
                call["params"]["_meta"][meta::LOG_LEVEL] = json!("debug");
            }
        }))
    }

    /// Makes a plain call, the first time that it is asked.
    pub fn behavior(&mut self, tool: &Tool) -> Outcome<ToolBehavior> {
        if let Some(known) = self.behaviors.get(&tool.name) {
            return Ok(*known);
        }
        let counts = |probe: &Probe| {
            ["notifications/progress", "notifications/message", "elicitation/create"]
                .map(|method| probe.times_received(method))
        };
        let (request, [progress, logs, forms]) = (self.plain_call(tool)?, counts(self));
        self.check_budget(1)?;
        // One that takes the server down is not called again for other cases.
        self.behaviors.insert(tool.name.clone(), ToolBehavior::default());
        let (pending, started) = (self.start(request.clone())?, Instant::now());
        let reply = self.wait(pending)?;
        let (took, [progress_now, logs_now, forms_now]) = (started.elapsed(), counts(self));
        let asks = forms_now > forms || reply.member("inputRequests").is_object();
        let makes_task = task_id(&reply).is_some();
        let behavior =
            ToolBehavior { progress: progress_now - progress, logs: logs_now > logs, asks, makes_task, took };
        self.behaviors.insert(tool.name.clone(), behavior);
        self.follow_up(&request, reply)?;
        Ok(behavior)
    }

    /// The callable tools whose behavior `fits`, up to `count` of them. A tool that has not been tried is called only
    /// while the budget has calls to spare.
    pub fn tools_that(&mut self, count: usize, fits: impl Fn(&ToolBehavior) -> bool) -> Outcome<Vec<Tool>> {
        let (server, mut found, own_requests) = (self.server(), Vec::new(), self.requests.len());
        let (known, unknown): (Vec<_>, Vec<_>) =
            server.callable().partition(|it| self.behaviors.contains_key(&it.name));
        for tool in known.into_iter().chain(unknown.into_iter().filter(|tool| tool.arguments().is_some())) {
            if found.len() == count {
                break;
            }
            if !self.behaviors.contains_key(&tool.name) && !self.allowance.has_spare() {
                self.allowance.was_exceeded = true;
                break;
            }
            if fits(&self.behavior(tool)?) {
                found.push(tool.clone());
            }
        }
        // Which tools had to be tried depends on the cases before, so `replay` must not compare these calls.
        self.requests.truncate(own_requests);
        Ok(found)
    }

    pub fn task_request(&self, method: &str, id: &Value) -> ProbeRequest {
        self.request(method, json!({"taskId": id}))
    }

    /// A task that outlasts the timeout is cancelled, and is no fault.
    fn follow_task(&mut self, id: &Value, mut reply: Reply) -> Outcome<Reply> {
        let (timeout, started, mut answered) = (self.context.timeout(), Instant::now(), BTreeSet::new());
        if !self.revision.is_stateless() {
            let (get, result) = (self.task_request("tasks/get", id), self.task_request("tasks/result", id));
            self.send(get)?;
            let pending = self.start(result)?;
            reply = self.wait_or_cancel(pending, self.context.options.timeout)?;
            let last = self.task_request(if reply.response.is_null() { "tasks/cancel" } else { "tasks/get" }, id);
            return self.send(last).map(|_| reply);
        }
        while started.elapsed() < timeout {
            let interval = reply.member("pollIntervalMs").as_u64().map_or(USUAL_POLL, Duration::from_millis);
            self.pause(interval.min(LONGEST_POLL))?;
            reply = self.send(self.uncounted(|probe| probe.task_request("tasks/get", id)))?;
            match reply.member("status").as_str() {
                Some("working") => {}
                Some("input_required") => self.update_task(id, &reply, &mut answered)?,
                status => {
                    let has_failed = status != Some("completed") || reply.member("result")["isError"] == true;
                    let call = self.requests.iter_mut().rfind(|sent| sent.method == "tools/call");
                    call.filter(|_| has_failed).into_iter().for_each(|call| call.answer = Some(Answer::Error));
                    return Ok(reply);
                }
            }
        }
        self.send(self.uncounted(|probe| probe.task_request("tasks/cancel", id))).map(|_| reply)
    }

    fn update_task(&mut self, id: &Value, task: &Reply, answered: &mut BTreeSet<String>) -> Outcome {
        let mut asked = task.member("inputRequests").as_object().cloned().unwrap_or_default();
        asked.retain(|key, _| answered.insert(key.clone()));
        if asked.is_empty() {
            return Ok(());
        }
        let params = json!({"taskId": id, "inputResponses": self.answers(&Value::Object(asked))});
        self.send(self.uncounted(|probe| probe.request("tasks/update", params))).map(drop)
    }
}

/// Returns the id of the task that a reply hands out, in either era.
pub fn task_id(reply: &Reply) -> Option<&Value> {
    let id =
        if reply.member("resultType") == "task" { reply.member("taskId") } else { &reply.member("task")["taskId"] };
    Some(id).filter(|id| id.is_string())
}
