//! The tasks of one server, and the methods that concern them.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::exam::scenarios::asking::{Question, rejection, supports, unsupported};
use crate::exam::server::{Call, Failure, Outcome, error_result, text_result};
use crate::exam::{Server, Tool, lock, random};
use crate::protocol::Revision;
use crate::protocol::names::{TASKS_EXTENSION, meta};
use crate::state::Table;

const POLL_INTERVAL_MS: u64 = 100;
const WORK_TIME: Duration = Duration::from_millis(350);
const TTL_MS: u64 = 600_000;
/// Past this many, the oldest task is forgotten.
const MAX_TASKS: usize = 1024;

/// What each task does. The strings are the text of its result.
pub enum Work {
    Brief(String),
    Asking(Question, String),
    Endless,
}

#[derive(Clone)]
struct Task {
    id: String,
    started: Instant,
    created: Timestamp,
    updated: Timestamp,
    status: &'static str,
    result: Option<Value>,
}

impl Task {
    fn is_over(&self) -> bool {
        matches!(self.status, "completed" | "cancelled")
    }

    fn transition(&mut self, status: &'static str, result: Option<Value>) {
        if !self.is_over() {
            (self.status, self.result, self.updated) = (status, result, Timestamp::now());
        }
    }

    fn describe(&self, revision: Revision) -> Value {
        let (ttl, interval) =
            if revision.is_stateless() { ("ttlMs", "pollIntervalMs") } else { ("ttl", "pollInterval") };
        json!({
            "taskId": self.id,
            "status": self.status,
            "createdAt": format!("{:.3}", self.created),
            "lastUpdatedAt": format!("{:.3}", self.updated),
            ttl: TTL_MS,
            interval: POLL_INTERVAL_MS,
        })
    }
}

pub struct TaskStore {
    work: Work,
    tasks: Mutex<Table<String, Task, MAX_TASKS>>,
}

impl TaskStore {
    /// With one tool, each call of which becomes a task.
    pub fn server(revision: Revision, tool: &str, work: Work) -> Server {
        let is_endless = matches!(work, Work::Endless);
        let store = Arc::new(TaskStore { work, tasks: Mutex::default() });
        let tool = Tool::new(tool, "Runs as a task", Arc::clone(&store), create);
        let tool = if is_endless { tool.endless() } else { tool };
        if revision.is_stateless() {
            return store.extension().tool(tool);
        }
        store
            .common()
            .method("tasks/result", Arc::clone(&store), await_result)
            .capability("tasks", json!({"cancel": {}, "requests": {"tools": {"call": {}}}}))
            .tool(tool.with("execution", json!({"taskSupport": "required"})))
    }

    /// For a method that the extension does not cover.
    pub fn answering_with_tasks(method: &'static str) -> Server {
        let store = Arc::new(TaskStore { work: Work::Brief("Done.".to_owned()), tasks: Mutex::default() });
        store.extension().method(method, store, create_unasked)
    }

    fn common(self: &Arc<Self>) -> Server {
        Server::new().method("tasks/get", Arc::clone(self), get).method("tasks/cancel", Arc::clone(self), cancel)
    }

    fn extension(self: &Arc<Self>) -> Server {
        self.common()
            .method("tasks/update", Arc::clone(self), update)
            .capability("extensions", json!({TASKS_EXTENSION: {}}))
    }

    /// Brings the task that the call names up to date, and then applies `change`.
    fn visit(&self, call: &Call, change: impl FnOnce(&mut Task)) -> Result<Task, Failure> {
        check_declared(call)?;
        let mut tasks = lock(&self.tasks);
        let task = call.params()["taskId"].as_str().and_then(|id| tasks.get_mut(id));
        let task = task.filter(|task| task.started.elapsed() < Duration::from_millis(TTL_MS));
        let task = task.ok_or_else(|| Failure::invalid_params("There is no task with that id"))?;
        match &self.work {
            _ if task.status != "working" || task.started.elapsed() < WORK_TIME => {}
            Work::Brief(text) => task.transition("completed", text_result(text).ok()),
            Work::Asking(..) => task.transition("input_required", None),
            Work::Endless => {}
        }
        change(task);
        Ok(task.clone())
    }
}

fn check_declared(call: &Call) -> Result<(), Failure> {
    if call.revision.is_stateless() && !call.capabilities()["extensions"][TASKS_EXTENSION].is_object() {
        return Err(Failure::missing_capabilities(json!({"extensions": {TASKS_EXTENSION: {}}})));
    }
    Ok(())
}

async fn create(call: Call, store: Arc<TaskStore>) -> Outcome {
    check_declared(&call)?;
    match &store.work {
        Work::Asking(question, _) if call.revision.is_stateless() && !supports(&call, question) => {
            unsupported(&call, question)
        }
        _ => create_unasked(call, store).await,
    }
}

async fn create_unasked(call: Call, store: Arc<TaskStore>) -> Outcome {
    let now = Timestamp::now();
    let task =
        Task { id: random(), started: Instant::now(), created: now, updated: now, status: "working", result: None };
    let mut described = task.describe(call.revision);
    lock(&store.tasks).insert(task.id.clone(), task);
    if !call.revision.is_stateless() {
        return Ok(json!({"task": described}));
    }
    described["resultType"] = "task".into();
    Ok(described)
}

async fn get(call: Call, store: Arc<TaskStore>) -> Outcome {
    let task = store.visit(&call, |_| {})?;
    let mut described = task.describe(call.revision);
    match (&store.work, task.result) {
        _ if !call.revision.is_stateless() => {}
        (_, Some(mut result)) => {
            result["resultType"] = "complete".into();
            described["result"] = result;
        }
        (Work::Asking(question, _), None) if task.status == "input_required" => {
            described["inputRequests"] = json!({&question.key: question.as_input_request()});
        }
        _ => {}
    }
    Ok(described)
}

async fn cancel(call: Call, store: Arc<TaskStore>) -> Outcome {
    let was_over = store.visit(&call, |_| {})?.is_over();
    let task = store.visit(&call, |task| task.transition("cancelled", None))?;
    match call.revision.is_stateless() {
        true => Ok(json!({})),
        false if was_over => Err(Failure::invalid_params("The task has already ended")),
        false => Ok(task.describe(call.revision)),
    }
}

async fn update(call: Call, store: Arc<TaskStore>) -> Outcome {
    store.visit(&call, |task| {
        if let Work::Asking(question, text) = &store.work
            && let Some(answer) = call.params()["inputResponses"].get(&question.key)
        {
            task.transition("completed", Some(result_after(answer, text)));
        }
    })?;
    Ok(json!({}))
}

fn result_after(answer: &Value, text: &str) -> Value {
    if rejection(answer).is_some() { error_result("The form was not accepted.") } else { text_result(text) }
        .unwrap_or_default()
}

/// Blocks until the task is over, and meanwhile carries its question.
async fn await_result(call: Call, store: Arc<TaskStore>) -> Outcome {
    loop {
        let task = store.visit(&call, |_| {})?;
        let tag = json!({meta::RELATED_TASK: {"taskId": task.id}});
        match (task.status, task.result, &store.work) {
            (_, Some(mut result), _) => {
                result["_meta"] = tag;
                return Ok(result);
            }
            ("cancelled", ..) => return Err(Failure::invalid_params("The task was cancelled")),
            ("input_required", _, Work::Asking(question, text)) => {
                let mut params = question.params.clone();
                params["_meta"] = tag;
                let response =
                    if supports(&call, question) { call.ask(question.method, params).await? } else { Value::Null };
                store
                    .visit(&call, |task| task.transition("completed", Some(result_after(&response["result"], text))))?;
            }
            _ if timeout(Duration::from_millis(POLL_INTERVAL_MS), call.abandoned()).await.is_ok() => {
                return Err(Failure::Silence);
            }
            _ => {}
        }
    }
}
