//! Pagination, caching and changes of the lists that a server offers.

mod caching;
pub mod changes;
mod connections;
mod cursors;
mod stopping;

use super::registry::{PerRun, PerSession, SkipPlainCalls, registry};
use crate::capture::record::PSEUDONYM_PREFIX;
use crate::protocol::names::meta;
use crate::state::{Exchange, Id, ListKind, Message};
use crate::syntax::json::Value;

pub type Checks = registry![
    SkipPlainCalls<PerSession<caching::Caching>>,
    SkipPlainCalls<PerRun<cursors::Cursors>>,
    PerSession<stopping::Stopping>,
    SkipPlainCalls<PerSession<changes::Changes>>,
    SkipPlainCalls<PerRun<connections::Connections>>,
];

/// The kind of list that a request asks for, or a response answers, and from which cursor.
#[inline(always)]
fn page_asked(message: &Message) -> Option<(ListKind, Option<Value<'_>>)> {
    let kind = ListKind::listed_by(message.method())?;
    let request = message.request.as_deref().unwrap_or(message);
    Some((kind, request.param("cursor").filter(|cursor| !cursor.is_null())))
}

fn next_cursor(response: &Message) -> Option<Value<'_>> {
    response.result()?.get("nextCursor").filter(|cursor| cursor.as_str().is_some())
}

/// Tells apart stateless requests by the extensions that they declare, since a server may vary its lists by them.
fn variant(response: &Message) -> u64 {
    let declared = response.request.as_ref().and_then(|request| request.meta(meta::CLIENT_CAPABILITIES));
    let extensions = declared.and_then(|declared| declared.get("extensions")).into_iter().flat_map(Value::members);
    extensions.map(|(name, _)| Id::digest(name)).fold(0, u64::wrapping_add)
}

/// Tells callers apart by whatever credentials reach the server, since lists may differ by them.
fn caller(exchange: Option<&Exchange>) -> u64 {
    let Some((_, request)) = exchange.map(|exchange| &exchange.request) else { return 0 };
    let is_credential = |name: &str, value: &str| {
        let name = name.to_ascii_lowercase();
        !name.starts_with("mcp-")
            && (value.contains(PSEUDONYM_PREFIX) || name == "authorization" || name.starts_with("x-"))
            && !name.ends_with("request-id")
    };
    let headers = request.added_headers.iter().chain(&request.headers);
    let credentials = headers.filter(|header| is_credential(&header.name, &header.value));
    credentials.fold(Id::digest(&request.url), |digest, header| digest.wrapping_add(Id::digest(&header.value)))
}
