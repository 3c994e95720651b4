//! What a server does with a credential that the prober knows to be worthless.

use super::memory::Scene;
use super::presenting::operation;
use super::verdicts::Verdicts;
use crate::protocol::markers::subject;
use crate::rulebook::{Level, Rule};
use crate::rules::tools::is_error;

pub fn response(scene: &Scene, verdicts: &mut Verdicts) {
    let Scene { exchange, resource, .. } = *scene;
    let Some(kind) =
        exchange.provoked(subject::BAD_TOKEN).filter(|_| resource.protected.contains(&operation(exchange)))
    else {
        return;
    };
    let (Some(head), Some(status)) = (exchange.response_head(), exchange.status()) else { return };
    let what = match kind {
        "unsigned" => "a JWT without a signature",
        "malformed" => "a malformed Authorization header",
        "key" => "a made-up key",
        "given" => "the token of --bad-token",
        _ => "a made-up token",
    };
    let answer = exchange.answer.as_ref().filter(|_| exchange.succeeded());
    // On HTTP+SSE the answer comes by another way, and taking the message is all that the POST can do.
    let is_served = status == 202 || answer.and_then(|answer| answer.result()).is_some_and(|result| !is_error(result));
    verdicts.fail_if(is_served, Rule::TokenNotValidated, head, || format!("the server served a request with {what}"));

    let is_wrong = matches!(status, 403 | 500) || answer.is_some_and(|answer| answer.error().is_some());
    if kind != "key" && (is_wrong || matches!(status, 400 | 401)) {
        let has_oauth = resource.era.has_metadata == Some(true);
        let message = || format!("the server answered {what} with status {status} instead of 401");
        // A fixed key in `Authorization` is a scheme of the server's own.
        verdicts.fail_if(is_wrong, Rule::RefusalStatusWrong, head, message).at_most(if has_oauth {
            Level::Must
        } else {
            Level::Advice
        });
    }
}
