//! What travels in a POST, GET or DELETE, and the status and type of the reply.

mod era;
mod origin;
mod replies;
mod requests;
mod two_endpoints;

use super::registry::{PerRun, SkipPlainStdioCalls, registry};
use crate::state::Context;
pub(super) use era::lists_only_stateless;
pub(super) use replies::{Reply, SESSION_REFUSALS};

pub type Checks = registry![
    PerRun<requests::Requests>,
    SkipPlainStdioCalls<PerRun<replies::Replies>>,
    PerRun<origin::Origins>,
    PerRun<era::Eras>,
    SkipPlainStdioCalls<PerRun<two_endpoints::TwoEndpoints>>,
];

/// Returns true once the server is known to be stateless. Until then, it may be of the handshake era.
pub(super) fn serves_stateless(cx: &Context) -> bool {
    cx.endpoint.discovery.is_some() || cx.session.revealed_stateless
}

/// Returns true if the server has completed a handshake, and has shown no sign of the stateless era.
pub(super) fn serves_only_handshakes(cx: &Context) -> bool {
    cx.endpoint.handshakes > 0 && !serves_stateless(cx)
}

/// Returns true if a GET comes from an MCP client that is past its handshake, rather than from a browser or
/// from a client that is looking for the HTTP+SSE transport.
pub(super) fn is_established(cx: &Context) -> bool {
    cx.session.id.is_some() || cx.session.handshake.result.is_some()
}
