//! Who sent a message, and which steps that peer is seen to have taken already.

use super::{Checklist, Step};
use crate::protocol::names::{TASKS_EXTENSION, code, header, meta};
use crate::protocol::{Side, mirror};
use crate::state::{Context, Exchange, ListKind, Message, MessageKind, created_task};

/// Past this many, what a peer has done is not remembered, and its steps stay on the list.
const MAX_TAKEN: usize = 10_000;
/// Stands for every step that goes with the era.
const SPEAKS_TARGET: &str = "";

/// A capture may hold several clients and servers, and what one has done says nothing of another.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Peer {
    name: Option<String>,
    /// A client's `User-Agent`, or a server's URL.
    place: Option<String>,
}

impl Peer {
    pub fn of(side: Side, message: Option<&Message>, cx: &Context) -> Peer {
        let handshake = &cx.session.handshake;
        let (info, place) = if side == Side::Client {
            let request = message.or(cx.exchange.and_then(Exchange::sole_request).map(|request| &**request));
            let openings = [request, handshake.request.as_deref()].into_iter().flatten();
            let info = openings.filter_map(|it| it.meta(meta::CLIENT_INFO).or(it.param("clientInfo"))).next();
            (info, cx.exchange.and_then(|it| it.request_head().get("User-Agent")).map(|agent| agent.into_owned()))
        } else {
            let openings =
                [message, handshake.result.as_deref(), cx.endpoint.discovery.as_deref()].into_iter().flatten();
            let info = openings.filter_map(|it| it.meta(meta::SERVER_INFO).or(it.result()?.get("serverInfo"))).next();
            (info, cx.endpoint.url.as_ref().map(|url| url[..url::Position::AfterPath].to_owned()))
        };
        Peer { name: info.and_then(|info| info.get_str("name")).map(str::to_owned), place }
    }

    fn is(&self, other: &Peer) -> bool {
        match (&self.name, &other.name) {
            (Some(own), Some(theirs)) => own == theirs,
            _ => self.place == other.place,
        }
    }
}

impl Checklist {
    /// Returns true if the recording shows that `peer` has taken the step.
    pub(super) fn has_taken(&self, side: Side, peer: &Peer, step: &Step) -> bool {
        let proves = |name: &str| name == step.name || name == SPEAKS_TARGET && step.goes_with_era;
        self.taken.iter().any(|(own, name, other)| *own == side && proves(name) && other.is(peer))
    }

    /// Notes the steps that a message shows its sender to have taken.
    pub(super) fn note_taken(&mut self, message: &Message, cx: &Context) {
        let side = message.location.from;
        let shown = match side {
            _ if !message.location.revisions.is_stateless() => return,
            Side::Client => by_client(message, cx),
            _ => by_server(message, cx),
        };
        let peer = Peer::of(side, Some(message), cx);
        for (name, _) in shown.into_iter().filter(|(_, is_shown)| *is_shown) {
            let taken = (side, name, peer.clone());
            if self.taken.len() < MAX_TAKEN && !self.taken.contains(&taken) {
                self.taken.push(taken);
            }
        }
    }
}

fn by_client(message: &Message, cx: &Context) -> Vec<(&'static str, bool)> {
    let (method, capabilities) = (message.method(), message.meta(meta::CLIENT_CAPABILITIES));
    if message.kind != MessageKind::Request || message.meta(meta::PROTOCOL_VERSION).is_none() {
        return Vec::new();
    }
    let has = |name| cx.exchange.is_some_and(|exchange| exchange.request_head().get(name).is_some());
    let needs_name = mirror::name_member(method).is_some();
    vec![
        (SPEAKS_TARGET, true),
        ("request-meta", capabilities.is_some()),
        ("routing-headers", has(header::PROTOCOL_VERSION) && has(header::METHOD) && (has(header::NAME) || !needs_name)),
        ("streamable-http", cx.exchange.is_some()),
        ("listen", method == "subscriptions/listen"),
        ("answer-by-retry", message.param("inputResponses").is_some()),
        ("log-level", message.meta(meta::LOG_LEVEL).is_some()),
        ("tasks-extension", capabilities.is_some_and(|it| it.path(&["extensions", TASKS_EXTENSION]).is_some())),
        ("poll-tasks", method == "tasks/get"),
    ]
}

fn by_server(message: &Message, cx: &Context) -> Vec<(&'static str, bool)> {
    let (method, result, error) = (message.method(), message.result(), message.error_code());
    let has = |name| result.is_some_and(|result| result.get(name).is_some());
    let discovers = method == "server/discover" && has("supportedVersions");
    let is_cacheable = ListKind::listed_by(method).is_some() || method == "resources/read";
    let asked = result.and_then(|result| result.get("inputRequests")).into_iter().flat_map(|asked| asked.members());
    let mut urls =
        asked.filter_map(|(_, request)| request.get("params")).filter(|it| it.get_str("mode") == Some("url"));
    let asks_for_logs = || cx.session.calls.open().any(|call| call.request.meta(meta::LOG_LEVEL).is_some());
    vec![
        (SPEAKS_TARGET, discovers || has("resultType")),
        ("discover", discovers),
        ("result-type", has("resultType")),
        ("cache-hints", is_cacheable && has("ttlMs") && has("cacheScope")),
        ("streamable-http", cx.exchange.is_some() && has("resultType")),
        ("listen", method == "notifications/subscriptions/acknowledged"),
        ("input-required", message.result_type() == Some("input_required")),
        ("no-elicitation-id", urls.any(|params| params.get("elicitationId").is_none())),
        ("log-on-request", method == "notifications/message" && asks_for_logs()),
        ("not-found-code", method == "resources/read" && error == Some(code::INVALID_PARAMS)),
        ("tasks-extension", created_task(message).is_some()),
        ("poll-tasks", method == "tasks/get" && has("result")),
    ]
}
