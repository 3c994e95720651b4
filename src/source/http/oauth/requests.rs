//! What the client itself asks of the authorization server: metadata, a registration, tokens.

use std::time::Duration;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_LENGTH, COOKIE, LOCATION, SET_COOKIE, TRANSFER_ENCODING};
use http::request::Parts;
use http::{HeaderValue, Request, StatusCode, Uri};
use http_body_util::{BodyExt, Either, Limited};
use hyper::body::Incoming;
use url::{Position, Url};

use super::edits::{Changes, parameter, quoted};
use super::url_map::{UrlMap, key_of};
use super::{OAuthRelay, RelayCall, USE_FORWARD};
use crate::capture::recorder::ExchangeTap;
use crate::capture::redact::Edits;
use crate::protocol::Side;
use crate::source::http::added_header::AddedHeader;
use crate::source::http::body::RequestBody;
use crate::source::http::discovery::{self, MAX_DOCUMENT_BYTES, MAX_URL_BYTES, Role};
use crate::source::http::header_policy::HeaderPolicy;
use crate::source::http::headers::text_of;
use crate::source::http::relay::Answer;
use crate::source::http::upstream::Origin;
use crate::syntax::json::{Document, Value};

/// Of one registration. Later ones get no callback.
const MAX_REDIRECT_URIS: usize = 16;
const REDIRECT_URIS: &str = "redirect_uris";

/// A request's body, on its way.
#[derive(Default)]
struct RewrittenBody {
    /// As the client would have sent it without the proxy.
    original: Bytes,
    sent: Bytes,
    changes: Changes,
    /// The redirect URIs added to a registration.
    callbacks: Vec<String>,
}

impl OAuthRelay {
    pub(super) async fn pass_on(&self, role: Role, url: &Url, call: RelayCall<'_>, body: Incoming) -> Answer {
        let collected = Limited::new(body, MAX_DOCUMENT_BYTES).collect().await.map(|body| body.to_bytes()).ok();
        let (Some(body), Some(origin)) = (collected, Origin::of(url)) else {
            let reason = format!("a request to the authorization server broke off or is over 1 MiB; {USE_FORWARD}");
            return self.refuse(&call, StatusCode::PAYLOAD_TOO_LARGE, reason);
        };
        let RewrittenBody { original, sent, changes, callbacks } = self.rewrite_body(role, body, &call);
        let is_foreign = origin != *call.urls.upstream;
        // The user's headers are for the upstream's host, but its token endpoint wants the client's own credentials.
        let is_added = |header: &&AddedHeader| !is_foreign && (role.is_metadata() || header.name != AUTHORIZATION);
        let added: Vec<_> = self.reverse.added.iter().filter(is_added).cloned().collect();

        let exchange = self.begin(&call, url.to_string(), &added);
        let mut tap = exchange.body(Side::Client);
        tap.chunk(&original);
        tap.end();
        exchange.rewrite("URL", Some(call.requested()), Some(url[..Position::AfterPath].to_owned()));
        changes.record(&exchange);

        let RelayCall { mut head, urls, peer } = call;
        readdress(&mut head, url, &origin, sent.len(), &exchange);
        if is_foreign {
            withhold_credentials(&mut head, role, &exchange);
        }
        HeaderPolicy { host: None, added: &added }.apply_to_map(&mut head.headers, None);
        let request = Request::from_parts(head, RequestBody::whole(sent));
        let mut answer = self.guarded.send(&origin, request, exchange, peer, Duration::ZERO).await;
        self.rewrite_head(role, url, is_foreign, &mut answer, &urls);
        self.warn_of_redirect(&answer, &urls);
        if role.is_metadata() {
            self.rewrite_metadata(role, &mut answer, &urls).await;
        } else if !callbacks.is_empty() {
            self.rewrite_registration(&mut answer, &callbacks).await;
        }
        answer
    }

    fn rewrite_body(&self, role: Role, body: Bytes, call: &RelayCall) -> RewrittenBody {
        let rewritten = str::from_utf8(&body).ok().and_then(|text| match role {
            Role::Registration => add_callbacks(text, &call.urls),
            Role::Token | Role::Auxiliary => Some(self.rewrite_form(role, text, call)),
            _ => None,
        });
        rewritten.unwrap_or_else(|| RewrittenBody { original: body.clone(), sent: body, ..RewrittenBody::default() })
    }

    fn rewrite_form(&self, role: Role, form: &str, RelayCall { head, urls, .. }: &RelayCall) -> RewrittenBody {
        let is_signed = ["client_assertion", "assertion"].iter().any(|name| parameter(form, name).is_some());
        if is_signed || head.headers.contains_key("DPoP") {
            self.say(format!(
                "the client signs its token requests, and what it signs names the proxy; if they are refused, {USE_FORWARD}"
            ));
        }
        let mut changes = Changes::default();
        let original = changes.in_form(form, "resource", |shown| self.real_resource(shown, urls));
        let was_intercepted = |uri: &str| role == Role::Token && self.state().awaited.contains(&key_of(uri));
        let sent = changes.in_form(&original, "redirect_uri", |uri| was_intercepted(uri).then(|| urls.callback(uri)));
        RewrittenBody { original: original.into(), sent: sent.into(), changes, callbacks: Vec::new() }
    }

    fn rewrite_head(&self, role: Role, url: &Url, is_foreign: bool, answer: &mut Answer, urls: &UrlMap) {
        let mut changes = Changes::default();
        // The client would send it to the upstream, which shares the proxy's origin.
        if is_foreign && answer.headers_mut().remove(SET_COOKIE).is_some() {
            changes.note("withheld headers", Some(SET_COOKIE.as_str()), None);
        }
        if let Some(target) = discovery::redirect_target(answer, url) {
            let shown = urls.endpoint(target.as_str()).filter(|_| target.origin() == url.origin());
            if shown.is_some() {
                self.state().endpoints.learn(target.as_str(), role);
            }
            let after = shown.unwrap_or_else(|| target.into());
            let before =
                HeaderValue::from_str(&after).ok().and_then(|after| answer.headers_mut().insert(LOCATION, after));
            changes.note("Location", before.map(|before| text_of(before.as_bytes())).as_deref(), Some(&after));
        }
        if let Either::Left(body) = answer.body()
            && let Some(exchange) = body.exchange()
        {
            changes.record(exchange);
        }
    }

    /// Notes which callbacks were registered, and keeps them from the client.
    async fn rewrite_registration(&self, answer: &mut Answer, callbacks: &[String]) {
        if answer.status() == StatusCode::BAD_REQUEST {
            self.say(format!(
                "a registration was refused; if that is for the redirect URI that mcplint added, try --tls or {USE_FORWARD}"
            ));
        }
        discovery::read_document(answer, |root, exchange| {
            let client_id = root.get_str("client_id").filter(|id| id.len() <= MAX_URL_BYTES)?;
            let list = root.get(REDIRECT_URIS).filter(|list| list.is_array());
            let is_granted =
                |callback: &&String| list.is_none_or(|list| list.items().any(|uri| uri.as_str() == Some(callback)));
            for callback in callbacks.iter().filter(is_granted) {
                self.state().registered.insert((client_id.to_owned(), callback.clone()), ());
            }
            self.save();
            let list = list?;
            let is_clients = |uri: &Value| !callbacks.iter().any(|callback| uri.as_str() == Some(callback));
            let shown = format!("[{}]", list.items().filter(is_clients).map(Value::raw).collect::<Vec<_>>().join(","));
            exchange.rewrite(REDIRECT_URIS, Some(list.raw().to_owned()), Some(shown.clone()));
            Edits(vec![(list.span(), shown)]).edited(root.document().text())
        })
        .await;
    }
}

/// The client's own redirect URIs stay in the list, so that the server still refuses a bad one.
fn add_callbacks(text: &str, urls: &UrlMap) -> Option<RewrittenBody> {
    let document = Document::parse(text.to_owned()).ok()?;
    let list = document.root().get(REDIRECT_URIS).filter(|list| list.is_array())?;
    let uris = list.items().filter_map(Value::as_str).filter(|uri| uri.len() <= MAX_URL_BYTES);
    let callbacks: Vec<_> = uris.take(MAX_REDIRECT_URIS).map(|uri| urls.callback(uri)).collect();
    let added: String = callbacks.iter().map(|callback| format!(",{}", quoted(callback))).collect();
    let longer = format!("{}{added}]", list.raw().strip_suffix(']').filter(|_| !callbacks.is_empty())?);
    let mut changes = Changes::default();
    changes.note(REDIRECT_URIS, Some(list.raw()), Some(&longer));
    let sent = Edits(vec![(list.span(), longer)]).edited(text)?;
    Some(RewrittenBody { original: text.to_owned().into(), sent: sent.into(), changes, callbacks })
}

fn readdress(head: &mut Parts, url: &Url, origin: &Origin, length: usize, exchange: &ExchangeTap) {
    HeaderPolicy { host: Some(origin.authority.as_str()), added: &[] }.apply_to_map(&mut head.headers, Some(exchange));
    head.uri = url[Position::BeforePath..Position::AfterQuery].parse::<Uri>().unwrap_or_default();
    if head.headers.remove(TRANSFER_ENCODING).is_some() || length > 0 {
        head.headers.insert(CONTENT_LENGTH, length.into());
    }
}

/// To the client every mapped URL is on the upstream's origin, so it may send them what is the upstream's alone.
fn withhold_credentials(head: &mut Parts, role: Role, exchange: &ExchangeTap) {
    let names = [COOKIE].into_iter().chain(role.is_metadata().then_some(AUTHORIZATION));
    for name in names.filter(|name| head.headers.remove(name).is_some()) {
        exchange.rewrite("withheld headers", Some(name.to_string()), None);
    }
}
