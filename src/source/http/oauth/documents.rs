//! What the client is told: challenges and metadata that lead to the proxy.

use http::header::{Entry, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, StatusCode};
use url::Url;

use super::edits::{Changes, quoted};
use super::url_map::UrlMap;
use super::{OAuthRelay, USE_FORWARD};
use crate::capture::recorder::ExchangeTap;
use crate::capture::redact::Edits;
use crate::protocol::oauth::covers;
use crate::source::http::discovery::{self, MetadataUrl, Role, UrlKind};
use crate::source::http::relay::Answer;
use crate::source::http::reverse::RequestTarget;
use crate::syntax::text::quote;

impl OAuthRelay {
    pub(super) fn rewrite_challenge(
        &self,
        status: StatusCode,
        headers: &mut HeaderMap,
        requested: &RequestTarget,
        exchange: Option<&ExchangeTap>,
    ) {
        let is_challenge = status == 401 || discovery::may_challenge(status) && headers.contains_key(WWW_AUTHENTICATE);
        let Some(urls) = &is_challenge.then(|| self.urls(requested)).flatten() else { return };
        let target = requested.target.as_str();
        self.state().dials_root = self.reverse.upstream.target_for(target) != target;
        let mut changes = Changes::default();
        if let Entry::Occupied(mut lines) = headers.entry(WWW_AUTHENTICATE) {
            for line in lines.iter_mut() {
                let rewritten =
                    line.to_str().ok().and_then(|line| self.rewrite_challenge_line(line, urls, &mut changes));
                if let Some(rewritten) = rewritten.and_then(|rewritten| HeaderValue::try_from(rewritten).ok()) {
                    *line = rewritten;
                }
            }
        }
        if let Some(exchange) = exchange {
            changes.record(exchange);
        }
    }

    fn rewrite_challenge_line(&self, line: &str, urls: &UrlMap, changes: &mut Changes) -> Option<String> {
        let mut edits = Edits::default();
        for pointer in discovery::metadata_pointers(line) {
            let Some(shown) = urls.endpoint(&pointer.value) else { continue };
            self.state().endpoints.learn(&pointer.value, Role::ResourceMetadata);
            changes.note("resource_metadata", Some(&pointer.value), Some(&shown));
            // Quotes that were missing stay missing.
            let is_quoted = line.as_bytes().get(pointer.span.start) == Some(&b'"');
            edits.push(pointer.span, if is_quoted { quoted(&shown) } else { shown });
        }
        edits.edited(line)
    }

    pub(super) async fn rewrite_metadata(&self, role: Role, answer: &mut Answer, urls: &UrlMap<'_>) {
        discovery::read_document(answer, |root, exchange| {
            let mut edits = Edits::default();
            for link in discovery::urls_in(role, root) {
                let Some(shown) = self.show(&link, urls) else {
                    self.explain_unchanged(&link);
                    continue;
                };
                self.state().endpoints.learn_from(&link);
                edits.push(link.value.span(), quoted(&shown));
                exchange.rewrite(link.member, Some(link.url.to_owned()), Some(shown));
            }
            self.save();
            edits.edited(root.document().text())
        })
        .await;
    }

    fn show(&self, link: &MetadataUrl, urls: &UrlMap) -> Option<String> {
        match link.kind {
            UrlKind::Resource => self.show_resource(link.url, urls),
            UrlKind::ListedIssuer | UrlKind::OwnIssuer => urls.issuer(link.url),
            UrlKind::Endpoint(_) => urls.endpoint(link.url),
        }
    }

    fn show_resource(&self, real: &str, urls: &UrlMap) -> Option<String> {
        let mut shown = urls.resource(real)?;
        let mut state = self.state();
        if state.dials_root && covers(&Url::parse(real).ok()?, &Url::parse(self.reverse.upstream.endpoint()).ok()?) {
            shown = format!("{}/", urls.proxy);
        }
        state.resources.insert(shown.clone(), real.to_owned());
        Some(shown)
    }

    fn explain_unchanged(&self, link: &MetadataUrl) {
        // Not the whole URL, which may hold a secret.
        let place = Url::parse(link.url).map(|url| url.origin().ascii_serialization());
        let (member, place) = (link.member, place.map_or_else(|_| "no valid URL".to_owned(), |place| quote(&place)));
        self.say(match link.kind {
            UrlKind::Resource => format!(
                "the metadata's `resource` names {place}, not the upstream, and is passed on as it is; \
                 give --upstream the URL that the server calls itself, or add --no-rewrite if it names the proxy"
            ),
            _ => {
                format!("the metadata's `{member}` names {place}, which is not https and is not relayed; {USE_FORWARD}")
            }
        });
    }
}
