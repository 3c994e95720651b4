//! Turns handshake-era traffic into what each side has to change for 2026-07-28.

mod abridge;
mod client;
mod peers;
mod render;
mod server;

use std::cell::RefCell;
use std::rc::Rc;

use serde::Serialize;

use crate::capture::record::Position;
use crate::engine::Observer;
use crate::protocol::{Revision, Side};
use crate::rules::{Check, Findings};
use crate::state::{Context, Exchange, Locate, Message, MessageKind, RawFrame, Transport, WireLocation};
use crate::syntax::sse;
use crate::syntax::text::printable;
use peers::Peer;
pub use render::{concise, json, markdown, text};

const TARGET: Revision = Revision::V2026_07_28;
/// Past this many items, further peers share those of the others.
const MAX_ITEMS: usize = 4096;

/// One kind of change. Its name is part of the JSON output, so it stays.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Step {
    name: &'static str,
    title: &'static str,
    /// A page of the target revision, or a URL.
    page: &'static str,
    /// Otherwise the old way is only deprecated.
    required: bool,
    /// A peer that speaks the target revision at all has taken it, and keeps the old way only for older peers.
    goes_with_era: bool,
}

const fn required(name: &'static str, page: &'static str, title: &'static str) -> Step {
    Step { name, title, page, required: true, goes_with_era: false }
}

const fn with_era(step: Step) -> Step {
    Step { goes_with_era: true, ..step }
}

const fn deprecated(name: &'static str, title: &'static str) -> Step {
    Step { name, title, page: "deprecated", required: false, goes_with_era: false }
}

const TASKS_PAGE: &str = "https://modelcontextprotocol.io/extensions/tasks/overview";
const HTTP_PAGE: &str = "basic/transports/streamable-http";

/// A step that the traffic calls for, shown on the first message that did.
#[derive(Clone, Serialize)]
pub struct Item {
    step: &'static str,
    side: Side,
    required: bool,
    title: &'static str,
    before: String,
    after: String,
    count: u64,
    first: Position,
    spec: String,
}

#[derive(Default)]
pub struct Checklist {
    /// In the order that the traffic called for them, for each peer.
    needs: Vec<(Step, Peer, Item)>,
    /// The steps that peers were seen to have taken, by name.
    taken: Vec<(Side, &'static str, Peer)>,
    /// The client and the server of the hook at hand.
    peers: [Peer; 2],
}

impl Checklist {
    /// Returns the steps that are left, and those that every peer which needed them has taken.
    fn items(&self) -> (Vec<Item>, Vec<Item>) {
        let (mut left, mut done) = (Vec::<Item>::new(), Vec::new());
        let is_same = |one: &Item, other: &Item| (one.step, one.side) == (other.step, other.side);
        for (step, peer, item) in &self.needs {
            let items = if self.has_taken(item.side, peer, step) { &mut done } else { &mut left };
            match items.iter_mut().find(|other| is_same(other, item)) {
                Some(other) => other.count += item.count,
                None => items.push(item.clone()),
            }
        }
        done.retain(|item| !left.iter().any(|other| is_same(other, item)));
        (left, done)
    }

    fn meet(&mut self, message: Option<&Message>, cx: &Context) -> &mut Checklist {
        let peer = |side| Peer::of(side, message.filter(|message| message.location.from == side), cx);
        self.peers = [Side::Client, Side::Server].map(peer);
        self
    }

    fn add(&mut self, step: &Step, location: WireLocation, before_and_after: impl FnOnce() -> (String, String)) {
        let (side, is_full) = (location.accused, self.needs.len() >= MAX_ITEMS);
        let peer = &self.peers[usize::from(side != Side::Client)];
        let mut known = self.needs.iter_mut().filter(|(own, _, item)| own == step && item.side == side);
        if let Some((.., item)) = known.find(|(_, other, _)| other == peer || is_full) {
            item.count += 1;
            return;
        }
        let shown = |text: String| text.lines().map(printable).collect::<Vec<_>>().join("\n");
        let (before, after) = before_and_after();
        let &Step { name, title, page, required, .. } = step;
        let spec = if page.contains("://") {
            page.to_owned()
        } else {
            format!("https://modelcontextprotocol.io/specification/{TARGET}/{page}")
        };
        let item = Item {
            step: name,
            side,
            required,
            title,
            before: shown(before),
            after: shown(after),
            count: 1,
            first: location.position,
            spec,
        };
        self.needs.push((*step, peer.clone(), item));
    }

    /// For a message that is shown as it was, and as `after` makes it.
    fn rewrite(&mut self, step: &Step, message: &Message, after: impl FnOnce(serde_json::Value) -> String) {
        self.add(step, message.location, || {
            (abridge::of(message.value()).to_string(), after(abridge::of(message.value())))
        });
    }

    fn replace(&mut self, step: &Step, message: &Message, after: &str) {
        self.rewrite(step, message, |_| after.to_owned());
    }

    fn message(&mut self, message: &Message, cx: &Context) {
        const NO_BATCHES: Step =
            with_era(required("no-batches", "basic#messages", "Send each message on its own, never in an array"));
        const NO_PING: Step = with_era(required("no-ping", "changelog", "Stop sending ping"));
        match (message.kind, message.location.from) {
            (MessageKind::Batch, _) => self.rewrite(&NO_BATCHES, message, |batch| batch[0].to_string()),
            (MessageKind::Request, _) if message.method() == "ping" => {
                self.replace(&NO_PING, message, "nothing; on HTTP a server keeps a stream alive with SSE comments");
            }
            (_, Side::Client) => client::message(self, message, cx),
            _ => server::message(self, message, cx),
        }
    }
}

/// Fills a checklist from the engine's hooks.
#[derive(Clone, Default)]
pub struct Migration(pub Rc<RefCell<Checklist>>);

impl Observer for Migration {}

impl Check for Migration {
    fn message(&mut self, message: &Rc<Message>, cx: &Context, _: &mut Findings) {
        // On a pipe that has served both eras, a server's own request can only be of the older.
        let is_servers = |it: &Message| it.kind == MessageKind::Request && it.location.from == Side::Server;
        let is_asked = is_servers(message) || message.request.as_deref().is_some_and(is_servers);
        if message.location.revisions.is_handshake() || is_asked && cx.session.handshake.result.is_some() {
            self.0.borrow_mut().meet(Some(message), cx).message(message, cx);
        }
        self.0.borrow_mut().note_taken(message, cx);
    }

    fn http_response(&mut self, exchange: &Exchange, cx: &Context, _: &mut Findings) {
        if exchange.request_head().location().revisions.is_handshake() {
            client::exchange(self.0.borrow_mut().meet(None, cx), exchange);
            server::exchange(&mut self.0.borrow_mut(), exchange);
        }
    }

    fn event(&mut self, event: &sse::Event, frame: &RawFrame, cx: &Context, _: &mut Findings) {
        const LEAVE: Step =
            required("streamable-http", HTTP_PAGE, "Move from the HTTP+SSE transport to Streamable HTTP");
        if event.name == Some("endpoint") && cx.session.transport == Transport::HttpSse {
            for side in [Side::Client, Side::Server] {
                self.0.borrow_mut().meet(None, cx).add(&LEAVE, frame.against(side).location(), || {
                    let before = "a GET opens one stream for all replies, and its `endpoint` event names where to POST";
                    (before.into(), "each request is a POST to one URL, answered in that POST's own response".into())
                });
            }
        }
    }

    fn other_exchange(&mut self, exchange: &Exchange, _: &Context, _: &mut Findings) {
        client::registration(&mut self.0.borrow_mut(), exchange);
    }
}
