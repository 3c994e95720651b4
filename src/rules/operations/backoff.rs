//! Whether a client that is told to come back later does wait.

use std::time::Duration;

use crate::rulebook::Rule;
use crate::rules::{Check, Findings};
use crate::state::{Context, Evidence, Exchange, Id, Locate, Purpose, Table, timing};

const RETRY_AFTER: &str = "Retry-After";

#[derive(Default)]
pub struct Backoff {
    /// By what was asked, the refusal and the wait that it named. The retry of a forgotten one is not judged.
    refused: Table<u64, (Evidence, Duration), 256>,
}

impl Check for Backoff {
    fn http_request(&mut self, exchange: &Exchange, _: &Context, out: &mut Findings) {
        if !self.refused.is_empty() {
            retry_after_ignored(exchange, request_digest(exchange).and_then(|asked| self.refused.remove(&asked)), out);
        }
    }

    fn http_response(&mut self, exchange: &Exchange, cx: &Context, _: &mut Findings) {
        if matches!(exchange.status(), Some(429 | 503))
            && cx.now.is_some()
            && let Some((head, asked)) = exchange.response_head().zip(request_digest(exchange))
            && let Some(seconds) = head.get(RETRY_AFTER).and_then(|seconds| seconds.parse().ok())
        {
            self.refused.insert(asked, (head.at(RETRY_AFTER).evidence(), Duration::from_secs(seconds)));
        }
    }
}

/// `refused` has the latest refusal of the same request, and the wait that it named.
fn retry_after_ignored(retry: &Exchange, refused: Option<(Evidence, Duration)>, out: &mut Findings) {
    let refused = refused.filter(|(refusal, _)| refusal.location.precedes(&retry.request.0));
    let Some((refusal, wait)) = refused else { return out.abstained(Rule::RetryAfterIgnored) };
    let waited = retry.request.0.at.saturating_sub(refusal.location.at);
    let (ms, seconds) = (waited.as_millis(), wait.as_secs());
    let text = || format!("the client asked again after {ms} ms, though told to wait {seconds} s");
    out.report_if(waited + timing::BACKOFF_SLACK < wait, Rule::RetryAfterIgnored, retry.request_head(), text)
        .related(&refusal, "the refusal");
}

/// Equal for a request and its retry, whatever their ids.
fn request_digest(exchange: &Exchange) -> Option<u64> {
    if exchange.purpose == Purpose::Get {
        return Some(Id::digest("GET"));
    }
    let request = exchange.sole_request()?;
    let params = request.params().into_iter().flat_map(|params| params.members()).filter(|(name, _)| *name != "_meta");
    let digests = params.map(|(_, value)| Id::digest(value.raw()));
    Some(digests.fold(Id::digest(request.method()), |all, next| all.rotate_left(7) ^ next))
}
