//! A client that builds on a result which it should have refused.

use crate::rulebook::Rule;
use crate::rules::Findings;
use crate::state::{Evidence, Message};
use crate::syntax::text::quote;

/// The result that a request builds on.
pub enum Basis<'a> {
    Retried(&'a Message),
    TaskHandle(&'a Evidence),
}

pub fn invalid_result_acted_on(request: &Message, basis: Basis, out: &mut Findings) {
    match basis {
        Basis::Retried(result) => {
            let kind = result.result_type().unwrap_or_default();
            let place = request.at_path(&["params", "requestState"]);
            let text = || format!("the client retries after a result of the unknown type {}", quote(kind));
            out.report_if(kind != "input_required", Rule::InvalidResultActedOn, place, text)
                .related(result.at_path(&["result", "resultType"]), "the result");
        }
        Basis::TaskHandle(handle) => {
            let method = handle.method.as_deref().unwrap_or_default();
            let is_followed = method != "tools/call" && request.method() != "tasks/cancel";
            let text = || format!("the client follows a task that was returned for {method}, which cannot have one");
            out.report_if(is_followed, Rule::InvalidResultActedOn, request.at_path(&["params", "taskId"]), text)
                .related(handle, "the handle")
                .topic("task")
                .clause("tasks.unsupported-method-invalid");
        }
    }
}
