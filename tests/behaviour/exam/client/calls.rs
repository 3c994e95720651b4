//! Calls that take more than one request: rounds of input, and tasks.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::connection::{Connection, Outcome, Trouble};
use super::user;
use crate::exam::{has_fault, text};

impl Connection {
    pub fn call(&mut self, method: &str, mut params: Value, step: &Value) -> Outcome {
        if step["task"] == true {
            params["task"] = json!({});
        }
        let timeout = step["timeout_ms"].as_u64().map(Duration::from_millis);
        self.deadline = timeout.map(|timeout| Instant::now() + timeout);
        let mut result = self.request(method, with_progress(params.clone(), self.last_id, step));
        self.deadline = None;
        for round in 0.. {
            let latest = result?;
            result = match latest["resultType"].as_str().unwrap_or("complete") {
                "complete" if step["task"] == true => return self.follow_task(latest["task"].clone(), step),
                "complete" => return Ok(latest),
                "task" if method == "tools/call" || has_fault("follow-any-task") => {
                    return self.follow_task(latest, step);
                }
                "input_required" if round > 0 && has_fault("one-round") => Err(Trouble::Skipped),
                "input_required" => self.retry(method, params.clone(), &latest),
                _ if has_fault("retry-unknown-type") && round == 0 => self.retry(method, params.clone(), &latest),
                _ if has_fault("any-type-is-complete") => return Ok(latest),
                _ => Err(Trouble::Skipped),
            };
        }
        unreachable!()
    }

    fn retry(&mut self, method: &str, mut params: Value, asked: &Value) -> Outcome {
        if asked.get("inputRequests").is_some() {
            params["inputResponses"] = answers(asked)?;
        }
        match asked["requestState"].as_str() {
            Some(_) if has_fault("drop-state") => {}
            Some(state) if has_fault("rewrite-state") => {
                params["requestState"] = serde_json::from_str::<Value>(state).unwrap().to_string().into();
            }
            Some(state) => params["requestState"] = state.into(),
            None if has_fault("invent-state") => params["requestState"] = "made-up".into(),
            None => {}
        }
        self.last_id -= u64::from(has_fault("same-id"));
        self.request(method, params)
    }

    fn follow_task(&mut self, mut task: Value, step: &Value) -> Outcome {
        let named = json!({"taskId": task["taskId"]});
        if has_fault("cancel-by-notification") {
            let id = if self.is_stateless() { task["taskId"].clone() } else { self.last_id.into() };
            return self.notify("notifications/cancelled", json!({"requestId": id})).and(Err(Trouble::Skipped));
        }
        if step["cancel"] == true {
            return self.request("tasks/cancel", named);
        }
        loop {
            match text(&task["status"]) {
                "working" if has_fault("no-polling") => return Ok(task),
                "input_required" if has_fault("ignore-input") => return self.request("tasks/cancel", named),
                "working" => {}
                _ if !self.is_stateless() => return self.request("tasks/result", named),
                "input_required" => {
                    self.request("tasks/update", json!({"taskId": task["taskId"], "inputResponses": answers(&task)?}))?;
                }
                _ => return Ok(task["result"].clone()),
            }
            let interval = task["pollIntervalMs"].as_u64().or(task["pollInterval"].as_u64()).unwrap();
            std::thread::sleep(Duration::from_millis(interval));
            task = self.request("tasks/get", named.clone())?;
        }
    }
}

/// A task would have to keep the token alive.
fn with_progress(mut params: Value, token: u64, step: &Value) -> Value {
    if step["task"] != true {
        params["_meta"] = json!({"progressToken": token});
    }
    params
}

fn answers(asked: &Value) -> Outcome {
    let requests = asked["inputRequests"].as_object().unwrap();
    let answers =
        requests.iter().map(|(key, request)| Ok((key.clone(), user::answer(request).or(Err(Trouble::Skipped))?)));
    answers.collect()
}
