//! The browser's two stops at the proxy: on its way to log in, and on its way back.

use http::header::{CACHE_CONTROL, LOCATION};
use http::{HeaderValue, Method, Response, StatusCode};
use http_body_util::{Either, Full};
use url::{Position, Url};

use super::edits::{Changes, parameter};
use super::stand_in::{StandIns, key_of};
use super::{OAuthRelay, USE_FORWARD, Visit};
use crate::capture::record::{End, EndReason};
use crate::source::http::relay::Answer;

impl OAuthRelay {
    pub(super) fn authorize(&self, url: &Url, visit: &Visit) -> Answer {
        let (mut changes, stand_ins) = (Changes::default(), &visit.stand_ins);
        let query = visit.head.uri.query().unwrap_or_default();
        let meant = changes.in_form(query, "resource", |shown| self.real_resource(shown, stand_ins));
        let detour = self.await_callback(&meant, stand_ins);
        let sent = changes
            .in_form(&meant, "redirect_uri", |uri| (detour.as_deref() == Some(uri)).then(|| stand_ins.callback(uri)));
        let endpoint = &url[..Position::AfterPath];
        self.redirect(visit, with_query(endpoint, &meant), &with_query(endpoint, &sent), changes)
    }

    /// The client's redirect URI, if the browser can be made to come back by way of the proxy.
    fn await_callback(&self, query: &str, stand_ins: &StandIns) -> Option<String> {
        let uri = parameter(query, "redirect_uri").unwrap_or_default();
        let registration = (parameter(query, "client_id").unwrap_or_default(), stand_ins.callback(&uri));
        let is_plain = parameter(query, "response_mode").is_none_or(|mode| mode == "query")
            && ["request", "request_uri"].iter().all(|name| parameter(query, name).is_none());
        let mut memory = self.memory();
        if is_plain && memory.registered.contains(&registration) {
            memory.awaited.insert(key_of(&uri), uri.clone());
            return Some(uri);
        }
        memory.awaited.remove(&key_of(&uri));
        let cause = if is_plain {
            "its redirect URI was not registered through the proxy"
        } else {
            "it uses a request object or a response mode other than `query`"
        };
        self.say(format!(
            "a login's callback will bypass the proxy, as {cause}; if the client then refuses `iss`, {USE_FORWARD}"
        ));
        None
    }

    pub(super) fn call_back(&self, key: &str, visit: &Visit) -> Answer {
        let Some(uri) = self.memory().awaited.get(key).cloned() else {
            let reason = "refused a callback that no client is waiting for; start the login again from the client";
            return self.refuse(visit, StatusCode::FORBIDDEN, reason.to_owned());
        };
        let (mut changes, query) = (Changes::default(), visit.head.uri.query().unwrap_or_default());
        let shown = changes.in_form(query, "iss", |real| visit.stand_ins.issuer(real));
        self.redirect(visit, with_query(&uri, query), &with_query(&uri, &shown), changes)
    }

    /// Records a request for `meant` whose response is never seen, and sends the browser on.
    fn redirect(&self, visit: &Visit, meant: String, location: &str, changes: Changes) -> Answer {
        let Some(value) = HeaderValue::from_str(location).ok().filter(|_| visit.head.method == Method::GET) else {
            let reason = format!("only a GET of a valid URL can be relayed for the browser; {USE_FORWARD}");
            return self.refuse(visit, StatusCode::BAD_REQUEST, reason);
        };
        let exchange = self.begin(visit, meant, &[]);
        changes.record(&exchange);
        exchange.rewrite("redirect", Some(visit.dialled()), location.split('?').next().map(str::to_owned));
        let detail = Some("the browser went on by itself".to_owned());
        exchange.end(End { detail, ..End::new(EndReason::Unknown, None) });

        let mut answer = Response::new(Either::Right(Full::default()));
        *answer.status_mut() = StatusCode::FOUND;
        answer.headers_mut().extend([(LOCATION, value), (CACHE_CONTROL, HeaderValue::from_static("no-store"))]);
        answer
    }
}

fn with_query(url: &str, query: &str) -> String {
    match query {
        "" => url.to_owned(),
        _ => format!("{url}{}{query}", if url.contains('?') { '&' } else { '?' }),
    }
}
