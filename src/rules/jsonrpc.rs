//! JSON-RPC itself: envelopes, batches, ids, error codes, and requests that get no answer.

mod batches;
mod codes;
mod envelope;
mod ids;
mod liveness;
mod refusals;
mod silence;

use super::registry::{PerRun, PerSession, SkipPlainCalls, registry};
use super::shape;
use crate::protocol::Side;
use crate::rulebook::Rule;
use crate::state::{Context, Exchange, Message, Purpose};

pub use envelope::attempts_json_rpc;
pub use liveness::shown_trigger;
pub use silence::parser_trap;

/// What makes a message an Invalid Request in JSON-RPC's terms.
const ENVELOPE_FAULTS: &[Rule] =
    &[Rule::JsonrpcVersionWrong, Rule::ParamsNotObject, Rule::RequestIdInvalid, Rule::NotAMessage];

pub type Checks = registry![
    PerRun<envelope::Envelopes>,
    PerSession<batches::Batches>,
    PerSession<ids::Ids>,
    SkipPlainCalls<PerRun<codes::Codes>>,
    PerRun<refusals::Refusals>,
    PerSession<silence::Silence>,
    PerRun<liveness::Liveness>,
];

/// Returns true if a request deserves Invalid Params. Reading a null as absent is harmless, and a client
/// may make what it can of a server's request.
fn has_bad_params(request: &Message) -> bool {
    request.faults.has(Rule::ParamsNotObject)
        || request.location.from == Side::Client
            && shape::is_malformed(request)
            && !request.faults.has(Rule::OptionalMemberNull)
}

/// Returns true for an error that does not say which request it is for.
fn is_anonymous_error(message: &Message) -> bool {
    message.error().is_some() && message.id.as_ref().is_none_or(|id| id.is_null())
}

/// Returns the POST in whose reply the server sent `response`.
fn own_post<'a>(response: &Message, cx: &Context<'a>) -> Option<&'a Exchange> {
    cx.exchange.filter(|exchange| exchange.purpose == Purpose::Post && response.location.from == Side::Server)
}
