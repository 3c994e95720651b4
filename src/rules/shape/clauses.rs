//! Which clause a fault of shape breaks, so that its finding links to the right section.

use crate::protocol::shapes::Fault;
use crate::state::{Message, MessageKind};

/// The method and the start of a fault's topic, of which an empty one matches any, and the clauses of either era.
/// The most specific come first.
const CLAUSES: &[(&str, &str, &str)] = &[
    ("", "`_meta`: progressToken", "progress.token-type"),
    ("prompts/get", "an image", "prompts.image-encoded prompts.image-base64"),
    ("prompts/get", "an audio block", "prompts.audio-encoded prompts.audio-base64"),
    ("prompts/get", "an embedded resource", "prompts.embedded-resource-content prompts.embedded-resource-complete"),
    ("", "a resource's content: blob", "resources.binary-encoded"),
    ("", "an image", "schema.content-block-shape schema.media-base64"),
    ("", "an audio block", "schema.content-block-shape schema.media-base64"),
    ("", "a text block", "schema.content-block-shape"),
    ("", "a resource link", "schema.content-block-shape"),
    ("", "an embedded resource", "schema.content-block-shape"),
    ("", "the annotations", "schema.annotations-shape schema.annotations-range"),
    ("", "an icon", "schema.icon-shape"),
    ("initialize", "`clientInfo`", "lifecycle.initialize-params"),
    ("initialize", "`serverInfo`", "lifecycle.initialize-result"),
    ("", "`clientInfo`", "schema.implementation-shape"),
    ("", "`serverInfo`", "schema.implementation-shape"),
    ("", "an `initialize` request", "lifecycle.initialize-params"),
    ("", "an `initialize` result", "lifecycle.initialize-result"),
    ("", "a discovery result", "schema.discover-result-shape"),
    ("", "the client's capabilities", "schema.client-capabilities-shape"),
    ("", "`_meta`: io.modelcontextprotocol/logLevel", "schema.log-level-shape"),
    ("", "error -32021", "basic.capability-missing-data"),
    ("", "the data of error -32021", "basic.capability-missing-data"),
    ("", "error -32022", "versioning.unsupported-version-data"),
    ("", "the data of error -32022", "versioning.unsupported-version-data"),
    ("", "error -32042", "elicitation.required-error-lists"),
    ("", "the data of error -32042", "elicitation.required-error-lists"),
    ("", "a form elicitation: message", "elicitation.message-present"),
    ("", "a form elicitation", "elicitation.form-params elicitation.form-has-schema"),
    ("", "a URL elicitation", "elicitation.url-valid elicitation.url-params"),
    ("", "an elicitation answer", "schema.elicit-result-shape elicitation.result-shape"),
    ("", "the model preferences", "sampling.priorities-range"),
    ("", "a sampling message", "sampling.message-shape schema.sampling-request-shape"),
    ("", "a sampling request", "schema.sampling-request-shape"),
    ("", "a sampling answer", "schema.sampling-result-shape"),
    ("", "a root", "schema.roots-result-shape"),
    ("", "an `input_required` result", "schema.input-required-shape"),
    ("notifications/tasks", "", "tasks.notification-shape"),
    ("", "an `input_required` task: inputRequests", "tasks.get-input-requests"),
    ("", "a failed task: error", "tasks.get-failed-error"),
    ("", "a completed task: result", "tasks.get-completed-result"),
    ("tasks/get", "a tool result", "tasks.get-completed-result"),
    ("", "a task: taskId", "tasks.id-string"),
    ("", "a task: createdAt", "tasks.created-at"),
    ("", "a task: lastUpdatedAt", "tasks.last-updated-at"),
    ("", "a task: ttl", "tasks.ttl-reported"),
    ("", "a task request", "tasks.request-shape"),
    ("tasks/update", "", "tasks.request-shape"),
    ("", "a task", "tasks.task-shape"),
    ("tasks/get", "", "tasks.task-shape"),
    ("", "a list request", "schema.list-request-shape"),
    ("", "a tool call", "schema.tools-call-shape"),
    ("", "a `prompts/get` request", "schema.prompts-get-shape"),
    ("", "a `resources/read` request", "schema.resources-read-shape"),
    ("", "the result that ends a subscription", "schema.listen-result-shape"),
    ("tools/call", "", "schema.tools-result-shape"),
    ("tools/list", "", "schema.tools-list-shape"),
    ("prompts/get", "", "schema.prompts-result-shape"),
    ("prompts/list", "", "schema.prompts-list-shape"),
    ("resources/read", "", "schema.resources-result-shape"),
    ("resources/list", "", "schema.resources-list-shape"),
    ("completion/complete", "", "schema.complete-request-shape"),
    ("subscriptions/listen", "", "schema.listen-request-shape"),
    ("notifications/cancelled", "", "schema.cancelled-shape cancellation.request-id-present"),
    ("notifications/progress", "", "schema.progress-shape"),
    ("notifications/message", "", "schema.log-message-shape"),
    ("notifications/resources/updated", "", "schema.resource-updated-shape"),
    ("notifications/subscriptions/acknowledged", "", "schema.listen-ack-shape"),
];

/// Returns the clauses that `fault` may break, best first. A rule claims only some of them.
pub fn broken_by<'a>(message: &'a Message, fault: &'a Fault) -> impl Iterator<Item = &'static str> + 'a {
    let general = match message.kind {
        MessageKind::Request => "schema.request-shape",
        MessageKind::Notification => "schema.notification-shape",
        _ => "schema.result-shape",
    };
    let is_custom =
        |uri: &str| uri.contains("://") && !["file:", "http", "git:"].iter().any(|usual| uri.starts_with(usual));
    let special = match fault.topic.as_str() {
        topic if topic.ends_with(": ttlMs") => Some("caching.ttl-non-negative"),
        topic if topic.ends_with(": uri") && fault.at.as_str().is_some_and(is_custom) => {
            Some("resources.custom-scheme-rfc3986")
        }
        topic if topic.starts_with("a URL") && message.error().is_some() => {
            Some("elicitation.required-error-url-entries")
        }
        _ => None,
    };
    let rows = CLAUSES.iter().filter(|(method, topic, _)| {
        (method.is_empty() || *method == message.method()) && fault.topic.starts_with(topic)
    });
    special.into_iter().chain(rows.flat_map(|(.., ids)| ids.split(' '))).chain([general])
}

#[cfg(test)]
mod tests {
    use crate::rulebook::RULES;

    #[test]
    fn each_clause_is_claimed_by_a_rule_of_shape() {
        let claimed = RULES.iter().filter(|rule| rule.area == "shape").flat_map(|rule| rule.clauses);
        for id in super::CLAUSES.iter().flat_map(|(.., ids)| ids.split(' ')) {
            assert!(claimed.clone().any(|clause| clause.id == id), "{id}");
        }
    }
}
