//! One span, with the name, attributes and status that OpenTelemetry's conventions for MCP give a client span.

use jiff::Timestamp;
use serde_json::json;

use super::channel::Channel;
use crate::protocol::Side;
use crate::syntax::fingerprint;
use crate::syntax::json::Value;
use crate::syntax::text::shorten;

const LONGEST_ATTRIBUTE: usize = 1024;
const KIND_CLIENT: u8 = 3;
const STATUS_ERROR: u8 = 2;
const ABOUT_A_RESOURCE: [&str; 4] =
    ["resources/read", "resources/subscribe", "resources/unsubscribe", "notifications/resources/updated"];

#[derive(Default)]
pub struct Span {
    pub serial: u64,
    /// In microseconds since the recording began.
    pub start: u64,
    pub channel: Channel,
    pub is_initialize: bool,
    /// It is a request, and no response to it has been seen.
    pub is_unanswered: bool,
    /// When its connection dropped. A resumed stream may still bring the response.
    pub dropped_at: Option<u64>,
    pub failure: Option<Failure>,
    name: String,
    is_from_client: bool,
    traceparent: Option<String>,
    tracestate: Option<String>,
    attributes: Vec<(&'static str, String)>,
}

#[derive(Clone, Default)]
pub struct Failure {
    /// The value of `error.type`.
    kind: String,
    rpc_code: Option<String>,
    message: Option<String>,
}

impl Failure {
    pub fn new(kind: impl ToString) -> Failure {
        Failure { kind: kind.to_string(), ..Failure::default() }
    }

    pub fn in_response(response: Value) -> Option<Failure> {
        let Some(error) = response.get("error").filter(|error| !error.is_null()) else {
            return response.path(&["result", "isError"])?.as_bool()?.then(|| Failure::new("tool_error"));
        };
        let rpc_code = error.get("code").and_then(Value::as_i64).map(|code| code.to_string());
        let message = error.get_str("message").map(|text| shorten(text, LONGEST_ATTRIBUTE).into_owned());
        Some(Failure { kind: rpc_code.clone().unwrap_or_else(|| "_OTHER".to_owned()), rpc_code, message })
    }
}

impl Span {
    pub fn of(message: Value, from: Side, channel: Channel) -> Span {
        let method = message.get_str("method").unwrap_or_default();
        let param = |path: &[&str]| Some(message.get("params")?.path(path)?.as_str()?.to_owned());
        let named = |wanted| param(&["name"]).filter(|_| method == wanted);
        let completed = || param(&["ref", "name"]).filter(|_| method == "completion/complete");
        let (tool, prompt) = (named("tools/call"), named("prompts/get").or_else(completed));
        let name =
            tool.as_ref().or(prompt.as_ref()).map_or_else(|| method.to_owned(), |target| format!("{method} {target}"));
        let id = message.get("id").filter(|id| !id.is_null());
        let attributes = [
            ("mcp.method.name", Some(method.to_owned())),
            ("jsonrpc.request.id", id.map(|id| id.as_str().unwrap_or(id.raw()).to_owned())),
            ("jsonrpc.protocol.version", message.get_str("jsonrpc").filter(|sent| *sent != "2.0").map(String::from)),
            ("gen_ai.operation.name", (method == "tools/call").then(|| "execute_tool".to_owned())),
            ("gen_ai.tool.name", tool),
            ("gen_ai.prompt.name", prompt),
            ("mcp.resource.uri", param(&["uri"]).filter(|_| ABOUT_A_RESOURCE.contains(&method))),
            ("mcplint.sender", Some(from.name().to_owned())),
        ];
        Span {
            name,
            channel,
            is_initialize: method == "initialize",
            is_unanswered: id.is_some(),
            is_from_client: from == Side::Client,
            traceparent: param(&["_meta", "traceparent"]),
            tracestate: param(&["_meta", "tracestate"]),
            attributes: attributes.into_iter().filter_map(|(key, value)| Some((key, value?))).collect(),
            ..Span::default()
        }
    }

    /// `started` is when the recording began, and `end` counts microseconds from then.
    pub fn json(&self, started: Timestamp, end: u64) -> serde_json::Value {
        let id = |seed: u64, bytes| fingerprint(format!("{started} {seed}"), bytes);
        let nanoseconds = |at: u64| (started.as_nanosecond() + i128::from(at) * 1000).max(0).to_string();
        let mut fields = json!({
            "traceId": id(0, 16),
            "spanId": id(self.serial, 8),
            "name": shorten(&self.name, LONGEST_ATTRIBUTE),
            "kind": KIND_CLIENT,
            "startTimeUnixNano": nanoseconds(self.start),
            "endTimeUnixNano": nanoseconds(end.max(self.start)),
            "attributes": self.attributes(),
        });
        let [own, of_http] =
            [&self.traceparent, &self.channel.traceparent].map(|sent| parse_traceparent(sent.as_deref()?));
        if let Some((trace, parent)) = own.or(of_http) {
            (fields["traceId"], fields["parentSpanId"]) = (trace.into(), parent.into());
        }
        if let Some(state) = self.tracestate.as_ref().filter(|state| own.is_some() && state.len() <= LONGEST_ATTRIBUTE)
        {
            fields["traceState"] = json!(state);
        }
        if let Some((trace, span)) = of_http.filter(|_| own.is_some() && own != of_http) {
            fields["links"] = json!([{ "traceId": trace, "spanId": span }]);
        }
        if let Some(failure) = &self.failure {
            fields["status"] = json!({ "code": STATUS_ERROR });
            failure.message.iter().for_each(|message| fields["status"]["message"] = json!(message));
        }
        fields
    }

    fn attributes(&self) -> serde_json::Value {
        let (channel, failure) = (&self.channel, self.failure.as_ref());
        // The conventions mean the receiver, and the address of a client is not recorded.
        let server = channel.server.as_ref().filter(|_| self.is_from_client);
        let learned = [
            ("mcp.protocol.version", channel.revision.as_deref()),
            ("mcp.session.id", channel.session.as_deref()),
            ("network.transport", channel.transport()),
            ("network.protocol.name", channel.exchange.map(|_| "http")),
            ("network.protocol.version", channel.http_version),
            ("server.address", server.map(|(host, _)| host.as_str())),
            ("error.type", failure.map(|failure| failure.kind.as_str())),
            ("rpc.response.status_code", failure.and_then(|failure| failure.rpc_code.as_deref())),
            ("mcplint.outcome", self.is_unanswered.then_some("unanswered")),
        ];
        let sent = self.attributes.iter().map(|(key, value)| (*key, value.as_str()));
        let texts = sent.chain(learned.into_iter().filter_map(|(key, value)| Some((key, value?))));
        let port = server.map(|(_, port)| json!({ "key": "server.port", "value": { "intValue": port.to_string() } }));
        texts
            .map(|(key, value)| json!({ "key": key, "value": { "stringValue": shorten(value, LONGEST_ATTRIBUTE) } }))
            .chain(port)
            .collect()
    }
}

/// The trace's id and the parent's, from a W3C Trace Context value.
fn parse_traceparent(value: &str) -> Option<(&str, &str)> {
    let is_hex = |part: &str, length| {
        part.len() == length && part.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
    };
    let is_id = |part: &str, length| is_hex(part, length) && part.bytes().any(|digit| digit != b'0');
    let mut parts = value.split('-');
    let (version, trace, parent, flags) = (parts.next()?, parts.next()?, parts.next()?, parts.next()?);
    (is_hex(version, 2) && version != "ff" && is_id(trace, 32) && is_id(parent, 16) && is_hex(flags, 2))
        .then_some((trace, parent))
}
