//! The browser's two stops at the proxy: on its way to log in, and on its way back.

use http::header::{CACHE_CONTROL, LOCATION};
use http::{HeaderValue, Method, Response, StatusCode};
use http_body_util::{Either, Full};
use url::{Position, Url};

use super::edits::{Changes, parameter};
use super::url_map::{UrlMap, key_of};
use super::{OAuthRelay, RelayCall, USE_FORWARD};
use crate::capture::record::{End, EndReason};
use crate::source::http::relay::Answer;

impl OAuthRelay {
    pub(super) fn authorize(&self, url: &Url, call: &RelayCall) -> Answer {
        let (mut changes, urls) = (Changes::default(), &call.urls);
        let query = call.head.uri.query().unwrap_or_default();
        let original = changes.in_form(query, "resource", |shown| self.real_resource(shown, urls));
        let intercepted = self.await_callback(&original, urls);
        let sent = changes.in_form(&original, "redirect_uri", |uri| {
            (intercepted.as_deref() == Some(uri)).then(|| urls.callback(uri))
        });
        let endpoint = &url[..Position::AfterPath];
        self.redirect(call, with_query(endpoint, &original), &with_query(endpoint, &sent), changes)
    }

    /// The client's redirect URI, if the browser can be made to come back by way of the proxy.
    fn await_callback(&self, query: &str, urls: &UrlMap) -> Option<String> {
        let uri = parameter(query, "redirect_uri").unwrap_or_default();
        let registration = (parameter(query, "client_id").unwrap_or_default(), urls.callback(&uri));
        let is_plain = parameter(query, "response_mode").is_none_or(|mode| mode == "query")
            && ["request", "request_uri"].iter().all(|name| parameter(query, name).is_none());
        let mut state = self.state();
        if is_plain && state.registered.contains(&registration) {
            state.awaited.insert(key_of(&uri), uri.clone());
            return Some(uri);
        }
        state.awaited.remove(&key_of(&uri));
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

    pub(super) fn call_back(&self, key: &str, call: &RelayCall) -> Answer {
        let Some(uri) = self.state().awaited.get(key).cloned() else {
            let reason = "refused a callback that no client is waiting for; start the login again from the client";
            return self.refuse(call, StatusCode::FORBIDDEN, reason.to_owned());
        };
        let (mut changes, query) = (Changes::default(), call.head.uri.query().unwrap_or_default());
        let shown = changes.in_form(query, "iss", |real| call.urls.issuer(real));
        self.redirect(call, with_query(&uri, query), &with_query(&uri, &shown), changes)
    }

    /// Records a request for `original` whose response is never seen, and sends the browser on.
    fn redirect(&self, call: &RelayCall, original: String, location: &str, changes: Changes) -> Answer {
        let Some(value) = HeaderValue::from_str(location).ok().filter(|_| call.head.method == Method::GET) else {
            let reason = format!("only a GET of a valid URL can be relayed for the browser; {USE_FORWARD}");
            return self.refuse(call, StatusCode::BAD_REQUEST, reason);
        };
        let exchange = self.begin(call, original, &[]);
        changes.record(&exchange);
        exchange.rewrite("redirect", Some(call.requested()), location.split('?').next().map(str::to_owned));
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
