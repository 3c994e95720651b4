//! The caching hints of the stateless era, and how a client refetches.

use std::rc::Rc;
use std::time::Duration;

use super::{next_cursor, page_asked};
use crate::rulebook::{Level, Rule};
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, Evidence, Id, ListKind, Locate, Message, Table};
use crate::syntax::json::Value;
use crate::syntax::text::quote;

const REMEMBERED: usize = 256;
/// Fetches of one result within its first TTL that no suspicion explains.
const MOST_WHILE_FRESH: u32 = 5;
/// This many intervals in a row, each within a hundredth of the first, are a timer's.
const REGULAR_INTERVALS: u32 = 5;

#[derive(Default)]
pub struct Caching {
    /// The scope of the page that gave out each cursor; `None` if pages of both scopes did.
    scopes: Table<(ListKind, Id), Option<(bool, Evidence)>, REMEMBERED>,
    /// By method, and URI or cursor.
    fetches: Table<(Id, Option<Id>), Fetches, REMEMBERED>,
}

/// The fetches of one result since the client last had a reason to doubt it.
#[derive(Default)]
struct Fetches {
    fresh_until: Duration,
    while_fresh: u32,
    latest: Option<Duration>,
    interval: Duration,
    regular: u32,
}

impl Check for Caching {
    fn notification(&mut self, notification: &Rc<Message>, _: &Context, _: &mut Findings) {
        if ["/list_changed", "/updated"].iter().any(|ending| notification.method().ends_with(ending)) {
            self.fetches = Table::default();
        }
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        let method = response.method();
        if response.result().is_none_or(|result| result.get("isError").and_then(Value::as_bool) == Some(true)) {
            self.fetches = Table::default();
        }
        let is_cacheable =
            ListKind::listed_by(method).is_some() || matches!(method, "server/discover" | "resources/read");
        if is_cacheable
            && response.result_type() == Some("complete")
            && let Some(duty) = cx.stateless_duty(response)
        {
            missing_hints(response, duty, out);
            self.scope_differs(response, out);
            self.refetches(&call.request, response, cx, out);
        }
    }
}

fn missing_hints(response: &Message, duty: Level, out: &mut Findings) -> Option<()> {
    let result = response.result().filter(|result| result.is_object())?;
    let missing = match (result.get("ttlMs"), result.get("cacheScope")) {
        (Some(_), Some(_)) => "",
        (None, None) => "`ttlMs` and `cacheScope`",
        (None, _) => "`ttlMs`",
        (_, None) => "`cacheScope`",
    };
    out.report_if(!missing.is_empty(), Rule::CacheHintsMissing, response.at(result), || {
        format!("the result of {} lacks {missing}", quote(response.method()))
    })
    .at_most(duty);
    Some(())
}

impl Caching {
    fn scope_differs(&mut self, page: &Message, out: &mut Findings) -> Option<()> {
        let (kind, cursor) = page_asked(page)?;
        let scope = page.result()?.get("cacheScope")?;
        let name = |is_public| if is_public { "public" } else { "private" };
        let is_public = [true, false].into_iter().find(|is_public| scope.as_str() == Some(name(*is_public)))?;
        if let Some(Some((was_public, earlier))) = cursor.and_then(|cursor| self.scopes.get(&(kind, Id::of(cursor)))) {
            out.report_if(*was_public != is_public, Rule::CacheScopeDiffersByPage, page.at(scope), || {
                format!(
                    "this page of `{}` is {}, but the one before it was {}",
                    kind.method(),
                    name(is_public),
                    name(*was_public)
                )
            })
            .related(earlier, "the page before");
        }
        let key = (kind, Id::of(next_cursor(page)?));
        let known = self.scopes.get_or_insert_with(key, || Some((is_public, page.at(scope).evidence())));
        known.take_if(|(was_public, _)| *was_public != is_public);
        Some(())
    }

    fn refetches(&mut self, request: &Message, response: &Message, cx: &Context, out: &mut Findings) -> Option<()> {
        // What came through further rounds may not be cached, and discovery doubles as a health check.
        let is_repeatable = request.param("inputResponses").or(request.param("requestState")).is_none();
        cx.now.filter(|_| is_repeatable && request.method() != "server/discover")?;
        let ttl = Duration::from_millis(response.result()?.get("ttlMs")?.as_i64()?.try_into().ok()?);
        let key = (Id::from(request.method()), request.param("uri").or(request.param("cursor")).map(Id::of));
        let fetches = self.fetches.get_or_insert_with(key, Fetches::default);
        let (at, method) = (request.location.at, request.method());

        let is_timer = fetches.note_interval(at);
        out.report_if(is_timer, Rule::PollingOnFixedTimer, request, || {
            let (seconds, is_ttl) = (fetches.interval.as_secs_f64(), fetches.interval.abs_diff(ttl) < ttl / 10);
            let aside = if is_ttl { ", which is its TTL," } else { "" };
            format!("the client repeats `{method}` every {seconds:.1} s{aside} with no jitter or backoff")
        });
        // Where there may be several clients, each has a cache of its own.
        if !cx.session.shared {
            let is_wasteful = fetches.note_freshness(at, response.location.at.saturating_add(ttl));
            out.report_if(is_wasteful, Rule::RefetchWhileFresh, request, || {
                format!("the client repeated `{method}` {MOST_WHILE_FRESH} times while its result was still fresh")
            });
        }
        Some(())
    }
}

impl Fetches {
    /// Whether this fetch completes a regular run.
    fn note_interval(&mut self, at: Duration) -> bool {
        let Some(interval) = self.latest.replace(at).map(|latest| at.saturating_sub(latest)) else { return false };
        if interval >= Duration::from_secs(1) && interval.abs_diff(self.interval) <= self.interval / 100 {
            self.regular = self.regular.saturating_add(1);
        } else {
            (self.interval, self.regular) = (interval, 1);
        }
        self.regular == REGULAR_INTERVALS
    }

    /// Whether this fetch is one too many.
    fn note_freshness(&mut self, at: Duration, fresh_until: Duration) -> bool {
        if at < self.fresh_until {
            self.while_fresh = self.while_fresh.saturating_add(1);
        } else {
            (self.fresh_until, self.while_fresh) = (fresh_until, 0);
        }
        self.while_fresh == MOST_WHILE_FRESH
    }
}
