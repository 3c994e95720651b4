//! The caching hints of the stateless era, and how a client refetches.

use std::rc::Rc;
use std::time::Duration;

use super::{next_cursor, page_asked};
use crate::rulebook::{Level, Rule};
use crate::rules::tools::is_error;
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, Evidence, Id, ListKind, Locate, Message, Table};
use crate::syntax::text::quote;

const SCOPE: [&str; 2] = ["result", "cacheScope"];
const REMEMBERED: usize = 256;
/// This many fetches of one result within its first TTL are too many.
const MOST_WHILE_FRESH: u32 = 5;
/// This many intervals in a row, each within a hundredth of the first, are a timer's.
const REGULAR_INTERVALS: u32 = 5;

#[derive(Default)]
pub struct Caching {
    /// The scope of the page that gave out each cursor; `None` if pages of both scopes did.
    scopes: Table<(ListKind, Id), Option<(&'static str, Evidence)>, REMEMBERED>,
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
        if notification.method().ends_with("/list_changed") {
            self.scopes = Table::default();
        }
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        let method = response.method();
        if response.result().is_none_or(is_error) {
            self.fetches = Table::default();
        }
        let is_cacheable =
            ListKind::listed_by(method).is_some() || matches!(method, "server/discover" | "resources/read");
        if is_cacheable
            && response.result_type() == Some("complete")
            && let Some(duty) = cx.stateless_duty(response)
        {
            cache_hints_missing(response, duty, cx, out);
            self.note_scope(response, out);
            if let Some((fetches, ttl)) = self.fetches_of(&call.request, response, cx) {
                fetches.polling_on_fixed_timer(&call.request, ttl, out);
                fetches.refetch_while_fresh(&call.request, response.location.at.saturating_add(ttl), cx, out);
            }
        }
    }
}

fn cache_hints_missing(response: &Message, duty: Level, cx: &Context, out: &mut Findings) {
    let Some(result) = response.result().filter(|result| result.is_object()) else { return };
    // A server that knows the hints, and leaves out `resultType` too, has served this request in the older era.
    let knows_hints = || cx.endpoint.discovery.as_ref().and_then(|found| found.result()?.get("ttlMs")).is_some();
    let missing = match (result.get("ttlMs"), result.get("cacheScope")) {
        (Some(_), Some(_)) => "",
        (None, None) if result.get("resultType").is_none() && knows_hints() => {
            return out.abstained(Rule::CacheHintsMissing);
        }
        (None, None) => "`ttlMs` and `cacheScope`",
        (None, _) => "`ttlMs`",
        (_, None) => "`cacheScope`",
    };
    let text = || format!("the result of {} lacks {missing}", quote(response.method()));
    out.report_if(!missing.is_empty(), Rule::CacheHintsMissing, response.at(result), text).at_most(duty);
}

fn cache_scope_differs_by_page(page: &Message, scope: &str, before: Option<&(&str, Evidence)>, out: &mut Findings) {
    let Some((was, earlier)) = before else { return out.abstained(Rule::CacheScopeDiffersByPage) };
    let text = || format!("this page of `{}` is {scope}, but the one before it was {was}", page.method());
    out.report_if(*was != scope, Rule::CacheScopeDiffersByPage, page.at_path(&SCOPE), text)
        .related(earlier, "the page before");
}

impl Caching {
    fn note_scope(&mut self, page: &Message, out: &mut Findings) {
        let Some((kind, cursor)) = page_asked(page) else { return };
        let sent = page.value().path(&SCOPE).and_then(|scope| scope.as_str());
        let Some(scope) = ["public", "private"].into_iter().find(|scope| sent == Some(scope)) else { return };
        let before = cursor.and_then(|cursor| self.scopes.get(&(kind, Id::of(cursor)))?.as_ref());
        cache_scope_differs_by_page(page, scope, before, out);
        let Some(next) = next_cursor(page).map(Id::of) else { return };
        let known = self.scopes.get_or_insert_with((kind, next), || Some((scope, page.at_path(&SCOPE).evidence())));
        known.take_if(|(was, _)| *was != scope);
    }

    /// Returns the earlier fetches of the same result, and its TTL.
    fn fetches_of(&mut self, request: &Message, response: &Message, cx: &Context) -> Option<(&mut Fetches, Duration)> {
        // What came through further rounds may not be cached, and discovery doubles as a health check.
        let is_repeatable = request.param("inputResponses").or(request.param("requestState")).is_none();
        cx.now.filter(|_| is_repeatable && request.method() != "server/discover")?;
        let ttl = Duration::from_millis(response.result()?.get("ttlMs")?.as_i64()?.try_into().ok()?);
        let key = (Id::from(request.method()), request.param("uri").or(request.param("cursor")).map(Id::of));
        Some((self.fetches.get_or_insert_with(key, Fetches::default), ttl))
    }
}

impl Fetches {
    fn polling_on_fixed_timer(&mut self, request: &Message, ttl: Duration, out: &mut Findings) {
        let (at, method) = (request.location.at, request.method());
        if let Some(interval) = self.latest.replace(at).map(|latest| at.saturating_sub(latest)) {
            let is_same = interval >= Duration::from_secs(1) && interval.abs_diff(self.interval) <= self.interval / 100;
            (self.interval, self.regular) =
                if is_same { (self.interval, self.regular.saturating_add(1)) } else { (interval, 1) };
        }
        out.report_if(self.regular == REGULAR_INTERVALS, Rule::PollingOnFixedTimer, request, || {
            let (seconds, is_ttl) = (self.interval.as_secs_f64(), self.interval.abs_diff(ttl) < ttl / 10);
            let aside = if is_ttl { ", which is its TTL," } else { "" };
            format!("the client repeats `{method}` every {seconds:.1} s{aside} with no jitter or backoff")
        });
    }

    fn refetch_while_fresh(&mut self, request: &Message, fresh_until: Duration, cx: &Context, out: &mut Findings) {
        // Where there may be several clients, each has a cache of its own.
        if cx.session.shared {
            return;
        } else if request.location.at < self.fresh_until {
            self.while_fresh = self.while_fresh.saturating_add(1);
        } else {
            (self.fresh_until, self.while_fresh) = (fresh_until, 0);
        }
        let method = request.method();
        let text =
            || format!("the client repeated `{method}` {MOST_WHILE_FRESH} times while its result was still fresh");
        out.report_if(self.while_fresh == MOST_WHILE_FRESH, Rule::RefetchWhileFresh, request, text);
    }
}
