//! The demo's server, which speaks both eras on one endpoint.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, Method, Request, Response};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::interval;

use super::{HANDSHAKE_VERSION, STATELESS_VERSION};
use crate::exam::{Content, Reply, ReplyBody, Stream, StreamItem};
use crate::protocol::names::{code, header, media, meta};
use crate::source::http::{Handler, Peer};

const MAX_REQUEST_BYTES: usize = 64 * 1024;
const SESSION: &str = "c41f7a09e2b85d3691f0ab7c6e48d253";

pub struct WeatherServer {
    /// The pause between the events of a stream.
    pub pace: Duration,
}

impl Handler for WeatherServer {
    type Body = ReplyBody;

    async fn handle(self: Arc<Self>, request: Request<Incoming>, _: Arc<Peer>) -> Response<ReplyBody> {
        let (head, body) = request.into_parts();
        let body = Limited::new(body, MAX_REQUEST_BYTES).collect().await.unwrap_or_default().to_bytes();
        let message: Value = serde_json::from_slice(&body).unwrap_or_default();
        let reply = match head.method {
            Method::POST if message["id"].is_null() => Reply::empty(202),
            Method::POST if message["params"]["_meta"][meta::PROTOCOL_VERSION].is_null() => self.in_session(&message),
            Method::POST => stateless(&head.headers, &message),
            Method::DELETE => Reply::empty(200),
            _ => Reply::empty(405),
        };
        reply.into()
    }
}

impl WeatherServer {
    fn in_session(&self, request: &Value) -> Reply {
        match request["method"].as_str() {
            Some("initialize") => {
                let result = json!({"protocolVersion": HANDSHAKE_VERSION, "capabilities": capabilities(), "serverInfo": identity()});
                Reply::json(200, &success(request, result)).header(header::SESSION_ID, SESSION)
            }
            Some("tools/list") => Reply::json(200, &success(request, json!({"tools": tools()}))),
            Some("tools/call") => self.forecast(request),
            // Fault: this revision has a code of its own for a missing resource.
            Some("resources/read") => Reply::json(200, &failure(request, code::INTERNAL_ERROR, "Resource not found")),
            _ => Reply::json(200, &failure(request, code::METHOD_NOT_FOUND, "Method not found")),
        }
    }

    fn forecast(&self, request: &Value) -> Reply {
        let result =
            success(request, json!({"content": [{"type": "text", "text": "19 °C, light wind, dry until Friday"}]}));
        let Some(token) = request["params"]["_meta"].get(meta::PROGRESS_TOKEN) else {
            return Reply::json(200, &result);
        };
        // Fault: the count starts again with the second stage.
        let updates =
            [(1, "Reading stations"), (2, "Reading stations"), (1, "Running the model")].map(|(progress, stage)| {
                let params = json!({"progressToken": token, "progress": progress, "total": 2, "message": stage});
                json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": params})
            });
        let data = std::iter::once(String::new()).chain(updates.iter().chain([&result]).map(Value::to_string));
        let events = data.enumerate().map(|(index, data)| format!("id: {}-{index}\ndata: {data}\n\n", request["id"]));
        let (events, pace, (sender, rest)) = (Vec::from_iter(events), self.pace, mpsc::channel(1));
        tokio::spawn(async move {
            let mut ticks = interval(pace.max(Duration::from_millis(1)));
            for event in events {
                ticks.tick().await;
                let _ = sender.send(StreamItem::Raw(event)).await;
            }
        });
        let stream = Content::Stream(Stream { first: None, rest, uses_rare_sse: false });
        Reply::new(200, stream).header(header::CONTENT_TYPE, media::EVENT_STREAM)
    }
}

fn stateless(headers: &HeaderMap, request: &Value) -> Reply {
    let mut result = match request["method"].as_str() {
        Some("server/discover") => {
            let versions = [STATELESS_VERSION, HANDSHAKE_VERSION];
            json!({"supportedVersions": versions, "capabilities": capabilities(), "ttlMs": 60_000, "cacheScope": "public"})
        }
        Some("tools/list") => json!({"tools": tools(), "ttlMs": 60_000, "cacheScope": "public"}),
        Some("tools/call") if !headers.contains_key(header::NAME) => {
            return Reply::json(400, &failure(request, code::HEADER_MISMATCH, "Mcp-Name is missing"));
        }
        // Fault: an image must say what kind it is.
        Some("tools/call") if request["params"]["name"] == "radar_image" => {
            json!({"content": [{"type": "image", "data": "R0lGODlhAQABAAAAACwAAAAAAQABAAACAkwBADs="}]})
        }
        // Fault: the server's insides end up in front of a model.
        Some("tools/call") => {
            let trace = "Traceback (most recent call last):\n  File \"/srv/weather/tools.py\", line 41, in get_forecast\n    \
                         station = STATIONS[city]\nKeyError: 'Atlantis'";
            json!({"content": [{"type": "text", "text": trace}], "isError": true})
        }
        _ => return Reply::json(404, &failure(request, code::METHOD_NOT_FOUND, "Method not found")),
    };
    result["resultType"] = json!("complete");
    result["_meta"] = json!({meta::SERVER_INFO: identity()});
    Reply::json(200, &success(request, result))
}

fn identity() -> Value {
    json!({"name": "demo-weather", "version": "0.3.0"})
}

fn capabilities() -> Value {
    json!({"tools": {}, "resources": {}})
}

fn tools() -> Value {
    let schema = json!({"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]});
    json!([
        {"name": "get_forecast", "description": "The weather in a city for the next days", "inputSchema": schema},
        {"name": "radar_image", "description": "The latest rain radar picture of a city", "inputSchema": schema},
    ])
}

fn success(request: &Value, result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": request["id"], "result": result})
}

fn failure(request: &Value, code: i64, message: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": request["id"], "error": {"code": code, "message": message}})
}
