//! The beginning and the end of a connection.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use http::Method;
use serde_json::{Value, json};

use super::{Connection, OrSkip, Outcome, Probe, Stop};
use crate::probe::context::load_adjusted;
use crate::probe::{ProbeRequest, Reply, Server};
use crate::protocol::Revision;
use crate::protocol::names::{code, header};
use crate::state::{ListKind, Transport};
use crate::syntax::text::quote;

/// The most pages of one list that are asked for.
const MAX_PAGES: usize = 100;
/// How long the head of the listening stream is waited for.
const STREAM_HEAD_TIMEOUT: Duration = Duration::from_millis(200);

/// The moment at which to stop waiting for an era that the server may not speak.
#[derive(Clone, Default)]
pub struct Cutoff(pub Arc<OnceLock<Instant>>);

impl Cutoff {
    pub fn has_come(&self) -> bool {
        self.0.get().is_some_and(|moment| Instant::now() >= *moment)
    }
}

impl Probe {
    /// The handshake or discovery, and the listings.
    pub fn open(&mut self) -> Outcome {
        self.explore().map(drop)
    }

    /// Opens the connection, and says what the server declares on it.
    pub(in crate::probe) fn explore(&mut self) -> Outcome<Server> {
        let mut server = self.introduce()?;
        for kind in ListKind::ALL {
            let items = if server.offers(kind) { self.list(kind)? } else { Vec::new() };
            server.keep(kind, items);
        }
        Ok(server)
    }

    /// The handshake or discovery, without the listings.
    pub(super) fn introduce(&mut self) -> Outcome<Server> {
        let capabilities = if self.revision.is_stateless() { self.discover()? } else { self.handshake(None)? };
        let (revision, has_session) = (self.revision, self.session.is_some());
        Ok(Server { capabilities, revision, has_session, ..Server::clone(&self.server) })
    }

    /// Offers `version`, or else the connection's revision, and gives the server's capabilities.
    pub fn handshake(&mut self, version: Option<&str>) -> Outcome<Value> {
        if self.server.transport == Transport::HttpSse {
            self.find_endpoint()?;
        }
        let offered = json!(version.unwrap_or(self.revision.name()));
        let reply =
            self.first_request(self.opening().edit(|message| message["params"]["protocolVersion"] = offered))?;
        let result = reply.result().ok_or_else(|| refusal(&reply, "initialize"))?;
        let agreed = result["protocolVersion"].as_str().and_then(Revision::parse);
        self.revision = agreed.filter(|revision| !revision.is_stateless()).unwrap_or(self.revision);
        self.session = reply.header(header::SESSION_ID).map(str::to_owned);
        self.volatile.extend(self.session.clone());
        // So far these are the session's id, or the parameters of the URL that stands for one in HTTP+SSE.
        self.volatile.iter().filter(|_| self.user.is_some()).for_each(|id| self.context.note_secret(id));
        self.note_open(result);
        self.send(self.notification("notifications/initialized", json!({})))?;
        if self.server.transport == Transport::StreamableHttp {
            let stream = self.start(self.http(Method::GET))?;
            self.stream = Some(stream.0);
            // Some servers send no head until they have an event to go with it.
            self.listen(load_adjusted(STREAM_HEAD_TIMEOUT), |probe| {
                probe.flight(stream).is_none_or(|flight| flight.is_over || flight.reply.status.is_some())
            })?;
        }
        Ok(result["capabilities"].clone())
    }

    /// Fetches every page of a list.
    pub fn list(&mut self, kind: ListKind) -> Outcome<Vec<Value>> {
        let (mut items, mut params, mut cursors) = (Vec::new(), json!({}), BTreeSet::new());
        for _ in 0..MAX_PAGES {
            let asked = Instant::now();
            let page = self.send(self.request(kind.method(), params))?;
            self.list_time = self.list_time.max(asked.elapsed());
            items.extend(page.member(kind.members().0).as_array().into_iter().flatten().cloned());
            let cursor = page.member("nextCursor").as_str().filter(|cursor| cursors.insert((*cursor).to_owned()));
            let Some(cursor) = cursor else { break };
            params = json!({"cursor": cursor});
        }
        Ok(items)
    }

    pub fn end_session(&mut self) -> Outcome<Reply> {
        self.session.as_ref().or_skip("the server issued no session id")?;
        self.is_closing = true;
        self.head(self.http(Method::DELETE))
    }

    /// Closes stdin, and signals a server that stays. One that was slow to start may be as slow to end.
    pub fn shut_down(&mut self) -> Outcome {
        self.is_closing = true;
        if let Connection::Stdio(process) = &mut self.connection {
            process.close_stdin();
        }
        let grace = load_adjusted(self.context.options.exit_grace)
            + self.startup.filter(|_| self.user.is_none()).unwrap_or_default();
        if let (false, Connection::Stdio(process)) = (self.listen(grace, |probe| probe.is_lost)?, &self.connection) {
            process.terminate();
        }
        self.is_lost = true;
        Ok(())
    }

    /// Ends the process at once, to make room for another. The capture ends before that.
    pub(in crate::probe) fn stop_process(&mut self) {
        self.record.recorder.stop();
        (self.is_lost, self.is_closing) = (true, true);
        if let Connection::Stdio(process) = &mut self.connection {
            process.dismiss();
        }
    }

    pub(in crate::probe) fn has_answered(&self) -> bool {
        self.startup.is_some()
    }

    /// A server that lacks `server/discover` may still be of this era, which its results then show.
    fn discover(&mut self) -> Outcome<Value> {
        let reply = self.first_request(self.opening())?;
        if reply.member("supportedVersions").is_array() || reply.member("capabilities").is_object() {
            let listed = reply.member("supportedVersions").as_array().into_iter().flatten();
            let listed = BTreeSet::from_iter(listed.filter_map(|version| Revision::parse(version.as_str()?)));
            self.server = Arc::new(Server { versions: Vec::from_iter(listed), ..Server::clone(&self.server) });
            self.note_open(&reply.response["result"]);
            return Ok(reply.member("capabilities").clone());
        }
        if reply.response["error"]["code"] == code::METHOD_NOT_FOUND
            && self.first_request(self.request("tools/list", json!({})))?.member("resultType").is_string()
        {
            self.note_open(&Value::Null);
            return Ok(json!({"tools": {}}));
        }
        Err(refusal(&reply, "server/discover"))
    }

    fn note_open(&mut self, result: &Value) {
        Arc::make_mut(&mut self.server).opening = result.clone();
        if self.user.is_some() {
            self.startup = Some(self.launched.elapsed());
        }
        (self.is_open, self.cutoff) = (true, Cutoff::default());
    }

    /// Follows one redirect within the origin, as to the same path with a slash after it.
    fn first_request(&mut self, mut request: ProbeRequest) -> Outcome<Reply> {
        let reply = self.logging_in(|probe| probe.reach(request.clone()))?;
        let location = reply.header("Location").filter(|_| matches!(reply.status, Some(307 | 308)));
        let Some(url) = location.and_then(|location| self.url.as_ref()?.join(location).ok()) else { return Ok(reply) };
        (request.url, self.url) = (Some(url.clone()), Some(url));
        if self.server.transport == Transport::StreamableHttp {
            self.server = Arc::new(Server { url: self.url.clone(), ..Server::clone(&self.server) });
        }
        self.logging_in(|probe| probe.reach(request.clone()))
    }

    fn reach(&mut self, request: ProbeRequest) -> Outcome<Reply> {
        let pending = self.start(request)?;
        if self.server.is_http() {
            self.await_head(pending)?;
        }
        if let Some(error) = self.flight(pending).and_then(|flight| flight.error.as_ref()) {
            return Err(Stop::skipped(&error.explanation));
        }
        let reply = self.wait(pending)?;
        self.refusal_status = reply.status.filter(|status| *status >= 300);
        Ok(reply)
    }

    fn find_endpoint(&mut self) -> Outcome {
        let head = self.logging_in(Probe::open_stream)?;
        self.volatile.extend(self.url.iter().flat_map(|url| url.query_pairs()).map(|(_, value)| value.into_owned()));
        match head.status {
            Some(401) => Err(refusal(&head, "GET")),
            _ => self.url.as_ref().map(drop).or_skip("the server sent no `endpoint` event on the GET stream"),
        }
    }

    fn open_stream(&mut self) -> Outcome<Reply> {
        // The end of a stream that was refused is no loss.
        self.is_lost &= self.stream.is_none();
        let stream = self.start(self.http(Method::GET))?;
        (self.stream, self.url) = (Some(stream.0), None);
        let _ = self.await_either(stream, |probe, _| probe.url.is_some());
        let head = self.flight(stream).map(|flight| flight.reply.clone()).unwrap_or_default();
        self.refusal_status = head.status.filter(|status| *status >= 300);
        Ok(head)
    }
}

fn refusal(reply: &Reply, method: &str) -> Stop {
    Stop::Skipped(match (reply.status, reply.response["error"]["code"].as_i64()) {
        (Some(status @ (401 | 403)), _) => format!(
            "the server refused `{method}` with HTTP {status}; give credentials with --header 'Authorization: Bearer ${{TOKEN}}', or log in with --login"
        ),
        (Some(status @ 300..=399), _) => {
            let location = reply.header("Location").and_then(|location| location.split('?').next());
            format!("the server redirects (HTTP {status}) to {}; probe that URL", quote(location.unwrap_or_default()))
        }
        (_, Some(code)) => format!("`{method}` got error {code}"),
        (Some(status), _) => format!("`{method}` got HTTP {status} and no result"),
        (None, None) => format!("`{method}` got no usable result"),
    })
}
