//! The demo's client, which holds one conversation in each era.

use std::time::Duration;

use anyhow::anyhow;
use bytes::Bytes;
use http::header::HOST;
use http::{HeaderMap, Method, Request};
use http_body_util::{BodyExt, Full};
use serde_json::{Value, json};

use super::{HANDSHAKE_VERSION, STATELESS_VERSION};
use crate::protocol::names::{header, media, meta};
use crate::source::http::client::{Client, Pool};
use crate::source::http::{Trust, Upstream};

const ACCEPT_BOTH: (&str, &str) = (header::ACCEPT, "application/json, text/event-stream");

/// Talks to the server at `url`, pausing for `pace` before each request.
pub async fn converse(url: &str, pace: Duration) -> anyhow::Result<()> {
    let client = Client::new(&Trust::default(), false)?;
    let demo = DemoClient { client, pool: Pool::default(), server: Upstream::parse(url)?, pace };
    demo.in_a_session().await?;
    demo.statelessly().await
}

struct DemoClient {
    client: Client,
    pool: Pool<Full<Bytes>>,
    server: Upstream,
    pace: Duration,
}

impl DemoClient {
    async fn in_a_session(&self) -> anyhow::Result<()> {
        let params = json!({"protocolVersion": HANDSHAKE_VERSION, "capabilities": {}, "clientInfo": identity()});
        let answer = self.post(&[ACCEPT_BOTH], request(1, "initialize", params)).await?;
        let id = answer.get(header::SESSION_ID).and_then(|id| id.to_str().ok()).unwrap_or_default();
        let session = [(header::SESSION_ID, id), (header::PROTOCOL_VERSION, HANDSHAKE_VERSION)];
        let usual = [ACCEPT_BOTH, session[0], session[1]];

        self.post(&usual, json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).await?;
        self.post(&usual, request(2, "tools/list", json!({}))).await?;
        let mut forecast = tool_call("get_forecast", "Lisbon");
        forecast["_meta"] = json!({meta::PROGRESS_TOKEN: "lisbon"});
        self.post(&usual, request(3, "tools/call", forecast)).await?;
        // Fault: the id is that of the call before.
        self.post(&usual, request(3, "tools/call", tool_call("get_forecast", "Porto"))).await?;
        self.post(&usual, request(4, "resources/read", json!({"uri": "weather://alerts/faro"}))).await?;
        self.send(Method::DELETE, &session, String::new()).await.map(drop)
    }

    async fn statelessly(&self) -> anyhow::Result<()> {
        self.describing_itself(request(1, "server/discover", json!({})), None, true).await?;
        // Fault: the client does not say who it is.
        self.describing_itself(request(2, "tools/list", json!({})), None, false).await?;
        let radar = |id| request(id, "tools/call", tool_call("radar_image", "Lisbon"));
        // Fault: the tool's name belongs in a header too.
        self.describing_itself(radar(3), None, true).await?;
        self.describing_itself(radar(4), Some("radar_image"), true).await?;
        let nowhere = request(5, "tools/call", tool_call("get_forecast", "Atlantis"));
        self.describing_itself(nowhere, Some("get_forecast"), true).await
    }

    async fn describing_itself(&self, mut message: Value, name: Option<&str>, says_who: bool) -> anyhow::Result<()> {
        let fields = &mut message["params"]["_meta"];
        *fields = json!({meta::PROTOCOL_VERSION: STATELESS_VERSION, meta::CLIENT_CAPABILITIES: {}});
        if says_who {
            fields[meta::CLIENT_INFO] = identity();
        }
        let method = message["method"].as_str().unwrap_or_default().to_owned();
        let mut headers = vec![ACCEPT_BOTH, (header::PROTOCOL_VERSION, STATELESS_VERSION), (header::METHOD, &method)];
        headers.extend(name.map(|name| (header::NAME, name)));
        self.post(&headers, message).await.map(drop)
    }

    async fn post(&self, headers: &[(&str, &str)], message: Value) -> anyhow::Result<HeaderMap> {
        self.send(Method::POST, &[&[(header::CONTENT_TYPE, media::JSON)], headers].concat(), message.to_string()).await
    }

    /// Reads the whole response, and returns its headers.
    async fn send(&self, method: Method, headers: &[(&str, &str)], body: String) -> anyhow::Result<HeaderMap> {
        tokio::time::sleep(self.pace).await;
        let origin = &self.server.origin;
        let start = Request::builder().method(method).uri(self.server.advertised_path());
        let start = start.header(HOST, origin.authority.as_str());
        let request = headers.iter().fold(start, |request, &(name, value)| request.header(name, value));
        let answered = self.client.send(&self.pool, origin, request.body(Full::from(body))?).await;
        let (response, lease) = answered.map_err(|unanswered| anyhow!(unanswered.failure.explain(origin)))?;
        let (head, body) = response.into_parts();
        body.collect().await?;
        lease.into_iter().for_each(|lease| self.pool.give_back(lease));
        Ok(head.headers)
    }
}

fn identity() -> Value {
    json!({"name": "demo-trip-planner", "version": "1.2.0"})
}

fn request(id: u64, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

fn tool_call(name: &str, city: &str) -> Value {
    json!({"name": name, "arguments": {"city": city}})
}
