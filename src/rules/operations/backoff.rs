//! Whether a client that is told to come back later does wait.

use std::time::Duration;

use crate::rulebook::Rule;
use crate::rules::{Check, Findings};
use crate::state::{Context, Evidence, Exchange, Id, Locate, Purpose, Table, timing};

const RETRY_AFTER: &str = "Retry-After";

#[derive(Default)]
pub struct Backoff {
    /// By what was asked, the refusal and the wait that it named.
    refused: Table<u64, (Evidence, Duration), 256>,
}

impl Check for Backoff {
    fn http_request(&mut self, exchange: &Exchange, _: &Context, out: &mut Findings) {
        if self.refused.is_empty() {
            return;
        }
        let Some((refusal, wait)) = asked(exchange).and_then(|asked| self.refused.remove(&asked)) else { return };
        if refusal.location.precedes(&exchange.request.0) {
            let waited = exchange.request.0.at.saturating_sub(refusal.location.at);
            out.report_if(
                waited + timing::BACKOFF_SLACK < wait,
                Rule::RetryAfterIgnored,
                exchange.request_head(),
                || {
                    format!(
                        "the client asked again after {} ms, though told to wait {} s",
                        waited.as_millis(),
                        wait.as_secs()
                    )
                },
            )
            .related(&refusal, "the refusal");
        }
    }

    fn http_response(&mut self, exchange: &Exchange, cx: &Context, _: &mut Findings) {
        if matches!(exchange.status(), Some(429 | 503))
            && cx.now.is_some()
            && let Some((head, asked)) = exchange.response_head().zip(asked(exchange))
            && let Some(seconds) = head.get(RETRY_AFTER).and_then(|seconds| seconds.parse().ok())
        {
            self.refused.insert(asked, (head.at(RETRY_AFTER).evidence(), Duration::from_secs(seconds)));
        }
    }
}

/// Equal for a request and its retry, whatever their ids.
fn asked(exchange: &Exchange) -> Option<u64> {
    if exchange.purpose == Purpose::Get {
        return Some(Id::digest("GET"));
    }
    let request = exchange.sole_request()?;
    let params = request.params().into_iter().flat_map(|params| params.members()).filter(|(name, _)| *name != "_meta");
    Some(
        params.fold(Id::digest(request.method()), |digest, (_, value)| digest.rotate_left(7) ^ Id::digest(value.raw())),
    )
}
