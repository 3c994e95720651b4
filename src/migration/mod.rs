//! Turns handshake-era traffic into what each side has to change for 2026-07-28.

mod abridge;
mod client;
mod render;
mod server;

use std::cell::RefCell;
use std::rc::Rc;

use serde::Serialize;

use crate::capture::record::Position;
use crate::engine::{Finding, Observer, Occurrence};
use crate::protocol::{Revision, Side};
use crate::rules::{Check, Findings};
use crate::state::{Context, Exchange, Locate, Message, MessageKind, RawFrame, Transport, WireLocation};
use crate::syntax::sse;
use crate::syntax::text::printable;
pub use render::{json, markdown, text};

const TARGET: Revision = Revision::V2026_07_28;

/// One kind of change. Its name is part of the JSON output, so it stays.
pub struct Step {
    name: &'static str,
    title: &'static str,
    /// A page of the target revision, or a URL.
    page: &'static str,
    /// Otherwise the old way is only deprecated.
    required: bool,
}

const fn required(name: &'static str, page: &'static str, title: &'static str) -> Step {
    Step { name, title, page, required: true }
}

const fn deprecated(name: &'static str, title: &'static str) -> Step {
    Step { name, title, page: "deprecated", required: false }
}

const TASKS_PAGE: &str = "https://modelcontextprotocol.io/extensions/tasks/overview";
const HTTP_PAGE: &str = "basic/transports/streamable-http";

/// A step that the traffic calls for, shown on the first message that did.
#[derive(Serialize)]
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

/// In the order that the traffic called for them.
#[derive(Default)]
pub struct Checklist(Vec<Item>);

impl Checklist {
    fn add(&mut self, step: &Step, location: WireLocation, before_and_after: impl FnOnce() -> (String, String)) {
        let side = location.accused;
        if let Some(item) = self.0.iter_mut().find(|item| item.step == step.name && item.side == side) {
            item.count += 1;
            return;
        }
        let shown = |text: String| text.lines().map(printable).collect::<Vec<_>>().join("\n");
        let (before, after) = before_and_after();
        let &Step { name, title, page, required } = step;
        let spec = if page.contains("://") {
            page.to_owned()
        } else {
            format!("https://modelcontextprotocol.io/specification/{TARGET}/{page}")
        };
        self.0.push(Item {
            step: name,
            side,
            required,
            title,
            before: shown(before),
            after: shown(after),
            count: 1,
            first: location.position,
            spec,
        });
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
            required("no-batches", "basic#messages", "Send each message on its own, never in an array");
        const NO_PING: Step = required("no-ping", "changelog", "Stop sending ping");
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

impl Observer for Migration {
    fn found(&mut self, _: &Finding, _: &Occurrence) {}
}

impl Check for Migration {
    fn message(&mut self, message: &Rc<Message>, cx: &Context, _: &mut Findings) {
        if message.location.revisions.is_handshake() {
            self.0.borrow_mut().message(message, cx);
        }
    }

    fn http_response(&mut self, exchange: &Exchange, _: &Context, _: &mut Findings) {
        if exchange.request_head().location().revisions.is_handshake() {
            client::exchange(&mut self.0.borrow_mut(), exchange);
            server::exchange(&mut self.0.borrow_mut(), exchange);
        }
    }

    fn event(&mut self, event: &sse::Event, frame: &RawFrame, cx: &Context, _: &mut Findings) {
        const LEAVE: Step =
            required("streamable-http", HTTP_PAGE, "Move from the HTTP+SSE transport to Streamable HTTP");
        if event.name == Some("endpoint") && cx.session.transport == Transport::HttpSse {
            for side in [Side::Client, Side::Server] {
                self.0.borrow_mut().add(&LEAVE, frame.against(side).location(), || {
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
