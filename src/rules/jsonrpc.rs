mod batches;
mod codes;
mod envelope;
mod ids;
mod refusals;
mod silence;

use super::Registry;
use crate::conversation::Message;
use crate::rulebook::Rule;

pub use envelope::attempts_json_rpc;

/// What makes a message an Invalid Request in JSON-RPC's terms.
const ENVELOPE_FAULTS: &[Rule] =
    &[Rule::JsonrpcVersionWrong, Rule::ParamsNotObject, Rule::RequestIdInvalid, Rule::NotAMessage];

/// What calls for Invalid Params.
const PARAMS_FAULTS: &[Rule] = &[Rule::ParamsNotObject];

pub fn register(checks: &mut Registry) {
    checks.per_run::<envelope::Envelopes>();
    checks.per_session::<batches::Batches>();
    checks.per_session::<ids::Ids>();
    checks.per_run::<codes::Codes>();
    checks.per_run::<refusals::Refusals>();
    checks.per_session::<silence::Silence>();
}

/// An error that does not say which request it is for.
fn is_anonymous_error(message: &Message) -> bool {
    message.error().is_some() && message.id.as_ref().is_none_or(|id| id.is_null())
}
