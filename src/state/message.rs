//! A decoded message, and the places in it that a finding can point at.

use std::borrow::Cow;
use std::hint::cold_path;
use std::rc::Rc;

use super::{Evidence, Excerpt, Faults, Id, ListKind, Locate, WireLocation};
use crate::capture::prescan::Prescan;
use crate::protocol::envelope::{Envelope, MessageKind};
use crate::protocol::names::{code, meta};
use crate::protocol::{Revision, Revisions, Side};
use crate::syntax::json::{Document, NodeId, Value};
use crate::syntax::text::tidy;

const TOOL_CALL: &str = "tools/call";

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
    /// See [`Prescan`].
    pub is_free_of_secrets: bool,
    pub has_text_copy: bool,
    /// It is a client's [plain](Envelope::is_plain) `tools/call`, or that call's plain result.
    pub is_plain_call: bool,
    document: Rc<Document>,
    node: NodeId,
    envelope: Envelope,
    /// Only an unusual one is copied.
    method: Cow<'static, str>,
    is_tool_call: bool,
}

impl Message {
    /// `prescan` is that of the whole document.
    #[inline]
    pub fn new(location: WireLocation, document: Rc<Document>, node: NodeId, prescan: &Prescan) -> Message {
        let value = document.value(node);
        let envelope = prescan.envelope.filter(|_| node == NodeId::ROOT).unwrap_or_else(|| Envelope::of(value));
        let method = match envelope.method {
            Some(known) => Cow::Borrowed(known.name),
            None if envelope.kind.is_response() => Cow::Borrowed(""),
            None => Cow::Owned(value.get_str("method").unwrap_or_default().to_owned()),
        };
        Message {
            location,
            kind: envelope.kind,
            id: envelope.integer_id.map(Id::Integer).or_else(|| Some(Id::of(document.value(envelope.id?)))),
            request: None,
            faults: Faults::default(),
            is_free_of_secrets: prescan.is_free_of_secrets,
            has_text_copy: prescan.has_text_copy,
            is_plain_call: envelope.is_plain && envelope.kind == MessageKind::Request && location.from == Side::Client,
            document,
            node,
            envelope,
            is_tool_call: method == TOOL_CALL,
            method,
        }
    }

    /// Makes it the response to `request`.
    pub fn answer(&mut self, request: &Rc<Message>) {
        (self.method, self.is_tool_call) = (request.method.clone(), request.is_tool_call);
        self.request = Some(Rc::clone(request));
        self.is_plain_call = request.is_plain_call && self.envelope.is_plain;
    }

    /// Returns true for a response whose request was not seen, and was inferred from its shape.
    pub fn has_inferred_request(&self) -> bool {
        self.request.as_ref().is_some_and(|request| request.location.revisions == Revisions::NONE)
    }

    pub fn value(&self) -> Value<'_> {
        self.document.value(self.node)
    }

    pub fn id_value(&self) -> Option<Value<'_>> {
        self.envelope.id.map(|node| self.document.value(node))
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
        if self.envelope.param_names.may_hold(name) { self.member_of(self.envelope.payload, name) } else { None }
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
        match self.kind {
            _ if self.envelope.is_complete => Some("complete"),
            MessageKind::Result => self.member_of(self.envelope.payload, "resultType")?.as_str(),
            _ => None,
        }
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
        if self.envelope.meta_names.may_hold(key) { self.member_of(self.envelope.meta, key) } else { None }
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
        request.document.value(request.envelope.target?).as_str()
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
        self.envelope.payload.filter(|_| is_that_kind).map(|node| self.document.value(node))
    }
}

pub(super) const LONGEST_LABEL: usize = 128;

pub(super) fn shown(label: &str) -> String {
    tidy(label, LONGEST_LABEL)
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
