use std::borrow::Cow;
use std::hint::cold_path;
use std::rc::Rc;

use super::envelope::Envelope;
use super::{Evidence, Excerpt, Faults, Id, ListKind, Locate, WireLocation};
use crate::capture::prescan::Prescan;
use crate::protocol::methods::Method;
use crate::protocol::names::{code, meta};
use crate::protocol::{Revision, Revisions, Side};
use crate::syntax::json::{Document, NameFilter, NodeId, Value};
use crate::syntax::text::{printable, shorten};

const TOOL_CALL: &str = "tools/call";

/// What a lenient peer would take a JSON value for. Its envelope may still be at fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MessageKind {
    Request,
    Notification,
    Result,
    Error,
    /// A top-level array, whose items follow as messages of their own.
    Batch,
    /// JSON that is none of these.
    Invalid,
}

impl MessageKind {
    pub fn of(value: Value<'_>) -> MessageKind {
        Envelope::of(value).kind(value)
    }

    pub fn is_response(self) -> bool {
        matches!(self, MessageKind::Result | MessageKind::Error)
    }
}

/// One JSON value in the place of a JSON-RPC message.
#[derive(Debug)]
pub struct Message {
    pub location: WireLocation,
    pub kind: MessageKind,
    /// `None` when the member is absent.
    pub id: Option<Id>,
    /// For a response, the request that it answers.
    pub request: Option<Rc<Message>>,
    pub faults: Faults,
    pub prescan: Prescan,
    /// It is a client's `tools/call` with only a name and arguments, or that call's successful result of only text and
    /// structured content. Its `_meta` may hold anything but a task or a log level.
    pub is_plain_call: bool,
    document: Rc<Document>,
    node: NodeId,
    id_node: Option<NodeId>,
    /// Rules ask for these again and again, so they are ready at hand. Only unusual ones are copied.
    method: Cow<'static, str>,
    is_tool_call: bool,
    result_type: Option<Cow<'static, str>>,
    /// Of `params` and of `_meta`, most of whose members are asked for in vain.
    param_names: NameFilter,
    meta_names: NameFilter,
    /// `params`, `result` or `error`, whichever the kind calls for.
    payload: Option<NodeId>,
    meta: Option<NodeId>,
    target: Option<NodeId>,
}

impl Message {
    pub fn new(location: WireLocation, document: Rc<Document>, node: NodeId, prescan: Prescan) -> Message {
        let value = document.value(node);
        let envelope = Envelope::of(value);
        let kind = envelope.kind(value);
        let payload = match kind {
            MessageKind::Result => envelope.result,
            MessageKind::Error => envelope.error,
            _ => envelope.params,
        };
        let (params, meta) =
            (payload.filter(|_| !kind.is_response()), payload.and_then(|payload| payload.get("_meta")));
        let result_type =
            payload.filter(|_| kind == MessageKind::Result).map(|result| match result.get_str("resultType") {
                None | Some("complete") => Cow::Borrowed("complete"),
                Some(other) => other.to_owned().into(),
            });
        let method = envelope.method.and_then(Value::as_str).map_or(Cow::Borrowed(""), |name| {
            Method::named(name).map_or_else(|| name.to_owned().into(), |method| method.name.into())
        });
        let target = params.and_then(|params| match &*method {
            "tools/call" | "prompts/get" => params.get("name"),
            "resources/read" | "resources/subscribe" | "resources/unsubscribe" => params.get("uri"),
            _ => None,
        });
        let is_tool_call = method == TOOL_CALL;
        let is_plain_request = is_tool_call && kind == MessageKind::Request && location.from == Side::Client;
        Message {
            is_plain_call: is_plain_request && target.and(params).is_some_and(|params| is_plain(params, meta)),
            location,
            kind,
            id: envelope.id.map(Id::of),
            id_node: envelope.id.map(Value::id),
            request: None,
            faults: Faults::default(),
            prescan,
            node,
            is_tool_call,
            method,
            target: target.map(Value::id),
            result_type,
            param_names: params.map(Value::names).unwrap_or_default(),
            meta_names: meta.map(Value::names).unwrap_or_default(),
            payload: payload.map(Value::id),
            meta: meta.map(Value::id),
            document,
        }
    }

    /// Makes it the response to `request`.
    pub fn answer(&mut self, request: &Rc<Message>) {
        (self.method, self.is_tool_call) = (request.method.clone(), request.is_tool_call);
        self.request = Some(Rc::clone(request));
        let is_complete = request.is_plain_call && self.result_type() == Some("complete");
        self.is_plain_call = is_complete && self.result().is_some_and(is_plain_result);
    }

    /// Returns true for a response whose request was not seen, and was inferred from its shape.
    pub fn has_inferred_request(&self) -> bool {
        self.request.as_ref().is_some_and(|request| request.location.revisions == Revisions::NONE)
    }

    pub fn value(&self) -> Value<'_> {
        self.document.value(self.node)
    }

    pub fn id_value(&self) -> Option<Value<'_>> {
        self.id_node.map(|node| self.document.value(node))
    }

    #[inline]
    pub fn is_batched(&self) -> bool {
        self.node != NodeId::ROOT
    }

    /// Its own method or, for a response, its request's. Empty if there is none.
    #[inline(always)]
    pub fn method(&self) -> &str {
        // A message passes some 100 KB of the checks' code, and fetching that is most of what it costs. The hints
        // of coldness in this file let the compiler move aside all that a plain call does not reach.
        if self.is_tool_call {
            return TOOL_CALL;
        }
        cold_path();
        &self.method
    }

    #[inline]
    pub fn params(&self) -> Option<Value<'_>> {
        self.payload_if(!self.kind.is_response())
    }

    #[inline]
    pub fn param(&self, name: &str) -> Option<Value<'_>> {
        if self.param_names.may_hold(name) { self.member_of(self.payload, name) } else { None }
    }

    /// Whether it has no params but `_meta`.
    pub fn is_bare(&self) -> bool {
        self.params().is_none_or(|params| params.members().all(|(name, _)| name == "_meta"))
    }

    #[inline]
    pub fn result(&self) -> Option<Value<'_>> {
        self.payload_if(self.kind == MessageKind::Result)
    }

    /// `complete` when a result does not say.
    #[inline]
    pub fn result_type(&self) -> Option<&str> {
        self.result_type.as_deref()
    }

    #[inline]
    pub fn error(&self) -> Option<Value<'_>> {
        self.payload_if(self.kind == MessageKind::Error).inspect(|_| cold_path())
    }

    #[inline]
    pub fn error_code(&self) -> Option<i64> {
        self.error()?.get("code")?.as_i64()
    }

    /// A key of the `_meta` in its params or result.
    #[inline]
    pub fn meta(&self, key: &str) -> Option<Value<'_>> {
        if self.meta_names.may_hold(key) { self.member_of(self.meta, key) } else { None }
    }

    /// Whether it is an answer that only a server of the stateless era would give.
    pub fn reveals_stateless_server(&self) -> bool {
        let is_marked = |result: Value| {
            result
                .members()
                .any(|(name, _)| matches!(name, "resultType" | "supportedVersions" | "ttlMs" | "cacheScope"))
        };
        // A server of the handshake era lists at least one of that era's revisions, and no later one.
        let is_modern_list = |versions: Value| {
            let mut known = versions.items().filter_map(|version| Revision::parse(version.as_str()?)).peekable();
            versions.items().next().is_some() && (known.peek().is_none() || known.any(Revision::is_stateless))
        };
        self.location.from == Side::Server
            && self.location.revisions.is_stateless()
            && (self.result().is_some_and(|result| is_marked(result) || self.meta(meta::SERVER_INFO).is_some())
                || matches!(self.error_code(), Some(code::UNSUPPORTED_VERSION..=code::HEADER_MISMATCH))
                || self.offered_versions().is_some_and(is_modern_list))
    }

    /// The versions that an error lists as supported, whatever its code.
    pub fn offered_versions(&self) -> Option<Value<'_>> {
        self.error()?.path(&["data", "supported"]).filter(|versions| versions.is_array())
    }

    /// The tool, prompt or resource that it, or the request that it answers, names.
    #[inline]
    pub fn target(&self) -> Option<&str> {
        let request = self.request.as_deref().unwrap_or(self);
        request.document.value(request.target?).as_str()
    }

    /// Points at `value`, which must be part of this message.
    pub fn at<'a>(&'a self, value: Value<'a>) -> MessagePart<'a> {
        MessagePart { message: self, value, path: &[] }
    }

    /// Points at the value under `path`, or at the last of its ancestors that exists.
    pub fn at_path<'a>(&'a self, path: &'a [&'a str]) -> MessagePart<'a> {
        MessagePart { message: self, value: self.value(), path }
    }

    pub(super) fn label(&self, evidence: Evidence) -> Evidence {
        let method = Some(self.method()).filter(|method| !method.is_empty());
        Evidence { method: method.map(shown), target: self.target().map(shown), ..evidence }
    }

    /// The name of the entry that holds `value`, if this is a listing.
    fn entry_around(&self, value: Value<'_>) -> Option<&str> {
        let (array, key) = ListKind::listed_by(self.method())?.members();
        self.result()?.get(array)?.items().find(|entry| entry.span().contains(&value.span().start))?.get_str(key)
    }

    /// Bytes that keeping it holds on to, counting only its share of a batch.
    pub fn weight(&self) -> usize {
        self.method.len() + if self.is_batched() { self.value().span().len() } else { self.document.weight() }
    }

    #[cold]
    #[inline(never)]
    fn member_of(&self, object: Option<NodeId>, name: &str) -> Option<Value<'_>> {
        self.document.value(object?).get(name)
    }

    #[inline]
    fn payload_if(&self, is_that_kind: bool) -> Option<Value<'_>> {
        self.payload.filter(|_| is_that_kind).map(|node| self.document.value(node))
    }
}

fn is_plain(params: Value, meta: Option<Value>) -> bool {
    params.has_only(&["name", "arguments", "_meta"])
        && meta.is_none_or(|fields| fields.get(meta::RELATED_TASK).or(fields.get(meta::LOG_LEVEL)).is_none())
}

fn is_plain_result(result: Value) -> bool {
    let is_text = |block: Value| block.has_only(&["type", "text"]);
    result.has_only(&["content", "structuredContent", "isError", "resultType", "_meta"])
        && result.get("isError").and_then(Value::as_bool) != Some(true)
        && result.get("content").is_some_and(|blocks| blocks.items().next().is_some() && blocks.items().all(is_text))
}

pub(super) const LONGEST_LABEL: usize = 128;

pub(super) fn shown(label: &str) -> String {
    printable(&shorten(label, LONGEST_LABEL)).into_owned()
}

impl Locate for Message {
    fn location(&self) -> WireLocation {
        self.location
    }

    fn evidence(&self) -> Evidence {
        self.at(self.value()).evidence()
    }
}

#[derive(Clone, Copy)]
pub struct MessagePart<'a> {
    message: &'a Message,
    value: Value<'a>,
    /// Followed from `value` only if the place is shown.
    path: &'a [&'a str],
}

impl Locate for MessagePart<'_> {
    fn location(&self) -> WireLocation {
        self.message.location
    }

    fn evidence(&self) -> Evidence {
        let found = self.path.iter().try_fold(self.value, |value, name| value.get(name).ok_or(value));
        let value = found.unwrap_or_else(|ancestor| ancestor);
        let excerpt = Excerpt::new(value.document().text(), value.span());
        let (pointer, entry) = (value.pointer(), self.message.entry_around(value).map(shown));
        let location = self.message.location.after(&value.document().text()[..value.span().start]);
        self.message.label(Evidence { pointer, entry, ..Evidence::new(location, excerpt) })
    }
}

/// A value that keeps its whole message alive. Keep [`Evidence`] instead unless the value is needed.
#[derive(Clone, Debug)]
pub struct Kept {
    pub message: Rc<Message>,
    node: NodeId,
}

impl Kept {
    pub fn new(message: &Rc<Message>, value: Value<'_>) -> Kept {
        Kept { message: Rc::clone(message), node: value.id() }
    }

    pub fn value(&self) -> Value<'_> {
        self.message.document.value(self.node)
    }
}

impl Locate for Kept {
    fn location(&self) -> WireLocation {
        self.message.location
    }

    fn evidence(&self) -> Evidence {
        self.message.at(self.value()).evidence()
    }
}
