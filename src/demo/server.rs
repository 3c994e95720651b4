//! The demo's server, which speaks both eras on one endpoint.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Either, Full, Limited};
use hyper::body::{Body, Frame, Incoming};
use serde_json::{Value, json};
use tokio::time::{Interval, interval};

use super::{HANDSHAKE_VERSION, STATELESS_VERSION};
use crate::protocol::names::{code, header, media, meta};
use crate::source::http::{Handler, Peer};

const MAX_REQUEST_BYTES: usize = 64 * 1024;
const SESSION: &str = "c41f7a09e2b85d3691f0ab7c6e48d253";

type Answer = Response<Either<Full<Bytes>, Events>>;

pub struct WeatherServer {
    /// The pause between the events of a stream.
    pub pace: Duration,
}

impl Handler for WeatherServer {
    type Body = Either<Full<Bytes>, Events>;

    async fn handle(self: Arc<Self>, request: Request<Incoming>, _: Arc<Peer>) -> Answer {
        let (head, body) = request.into_parts();
        let body = Limited::new(body, MAX_REQUEST_BYTES).collect().await.unwrap_or_default().to_bytes();
        let message: Value = serde_json::from_slice(&body).unwrap_or_default();
        match head.method {
            Method::POST if message["id"].is_null() => empty(StatusCode::ACCEPTED),
            Method::POST if message["params"]["_meta"][meta::PROTOCOL_VERSION].is_null() => self.in_session(&message),
            Method::POST => stateless(&head.headers, &message),
            Method::DELETE => empty(StatusCode::OK),
            _ => empty(StatusCode::METHOD_NOT_ALLOWED),
        }
    }
}

impl WeatherServer {
    fn in_session(&self, request: &Value) -> Answer {
        match request["method"].as_str() {
            Some("initialize") => {
                let result = json!({"protocolVersion": HANDSHAKE_VERSION, "capabilities": capabilities(), "serverInfo": identity()});
                with_header(json(StatusCode::OK, &success(request, result)), header::SESSION_ID, SESSION)
            }
            Some("tools/list") => json(StatusCode::OK, &success(request, json!({"tools": tools()}))),
            Some("tools/call") => self.forecast(request),
            // Fault: this revision has a code of its own for a missing resource.
            Some("resources/read") => {
                json(StatusCode::OK, &failure(request, code::INTERNAL_ERROR, "Resource not found"))
            }
            _ => json(StatusCode::OK, &failure(request, code::METHOD_NOT_FOUND, "Method not found")),
        }
    }

    fn forecast(&self, request: &Value) -> Answer {
        let result =
            success(request, json!({"content": [{"type": "text", "text": "19 °C, light wind, dry until Friday"}]}));
        let Some(token) = request["params"]["_meta"].get(meta::PROGRESS_TOKEN) else {
            return json(StatusCode::OK, &result);
        };
        // Fault: the count starts again with the second stage.
        let updates =
            [(1, "Reading stations"), (2, "Reading stations"), (1, "Running the model")].map(|(progress, stage)| {
                let params = json!({"progressToken": token, "progress": progress, "total": 2, "message": stage});
                json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": params})
            });
        let data = std::iter::once(String::new()).chain(updates.iter().chain([&result]).map(Value::to_string));
        let events = data.enumerate().map(|(index, data)| format!("id: {}-{index}\ndata: {data}\n\n", request["id"]));
        let body = Events { events: events.collect(), ticks: interval(self.pace.max(Duration::from_millis(1))) };
        with_header(Response::new(Either::Right(body)), header::CONTENT_TYPE, media::EVENT_STREAM)
    }
}

fn stateless(headers: &HeaderMap, request: &Value) -> Answer {
    let mut result = match request["method"].as_str() {
        Some("server/discover") => {
            let versions = [STATELESS_VERSION, HANDSHAKE_VERSION];
            json!({"supportedVersions": versions, "capabilities": capabilities(), "ttlMs": 60_000, "cacheScope": "public"})
        }
        Some("tools/list") => json!({"tools": tools(), "ttlMs": 60_000, "cacheScope": "public"}),
        Some("tools/call") if !headers.contains_key(header::NAME) => {
            return json(StatusCode::BAD_REQUEST, &failure(request, code::HEADER_MISMATCH, "Mcp-Name is missing"));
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
        _ => return json(StatusCode::NOT_FOUND, &failure(request, code::METHOD_NOT_FOUND, "Method not found")),
    };
    result["resultType"] = json!("complete");
    result["_meta"] = json!({meta::SERVER_INFO: identity()});
    json(StatusCode::OK, &success(request, result))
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

fn empty(status: StatusCode) -> Answer {
    let mut answer = Response::new(Either::Left(Full::default()));
    *answer.status_mut() = status;
    answer
}

fn json(status: StatusCode, message: &Value) -> Answer {
    let answer = empty(status).map(|_| Either::Left(message.to_string().into()));
    with_header(answer, header::CONTENT_TYPE, media::JSON)
}

fn with_header(mut answer: Answer, name: &str, value: &str) -> Answer {
    if let (Ok(name), Ok(value)) = (name.parse::<http::HeaderName>(), value.parse()) {
        answer.headers_mut().insert(name, value);
    }
    answer
}

/// Sends one event at each tick.
pub struct Events {
    events: VecDeque<String>,
    ticks: Interval,
}

impl Body for Events {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        ready!(self.ticks.poll_tick(cx));
        Poll::Ready(self.events.pop_front().map(|event| Ok(Frame::data(event.into()))))
    }

    fn is_end_stream(&self) -> bool {
        self.events.is_empty()
    }
}
