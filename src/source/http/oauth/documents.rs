//! What the client is told: challenges and metadata that lead to the proxy.

use http::header::{Entry, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, StatusCode};
use url::Url;

use super::edits::{Changes, quoted, spliced};
use super::stand_in::StandIns;
use super::{OAuthRelay, USE_FORWARD};
use crate::capture::recorder::ExchangeTap;
use crate::protocol::oauth::covers;
use crate::source::http::discovery::{self, Meaning, RequestRef, Role};
use crate::source::http::relay::Answer;
use crate::source::http::reverse::Dialled;
use crate::syntax::text::quote;

impl OAuthRelay {
    pub(super) fn rewrite_challenge(
        &self,
        status: StatusCode,
        headers: &mut HeaderMap,
        dialled: &Dialled,
        exchange: Option<&ExchangeTap>,
    ) {
        let is_challenge = status == 401 || discovery::may_challenge(status) && headers.contains_key(WWW_AUTHENTICATE);
        let Some(stand_ins) = &is_challenge.then(|| self.stand_ins(dialled)).flatten() else { return };
        let target = dialled.target.as_str();
        self.memory().dials_root = self.reverse.upstream.target_for(target) != target;
        let mut changes = Changes::default();
        if let Entry::Occupied(mut lines) = headers.entry(WWW_AUTHENTICATE) {
            for line in lines.iter_mut() {
                let revised = line.to_str().ok().and_then(|line| self.revise_challenge(line, stand_ins, &mut changes));
                if let Some(revised) = revised.and_then(|revised| HeaderValue::try_from(revised).ok()) {
                    *line = revised;
                }
            }
        }
        if let Some(exchange) = exchange {
            changes.record(exchange);
        }
    }

    fn revise_challenge(&self, line: &str, stand_ins: &StandIns, changes: &mut Changes) -> Option<String> {
        let mut replacements = Vec::new();
        for pointer in discovery::metadata_pointers(line) {
            let Some(shown) = stand_ins.endpoint(&pointer.value) else { continue };
            self.memory().endpoints.learn(&pointer.value, Role::ResourceMetadata);
            changes.note("resource_metadata", Some(&pointer.value), Some(&shown));
            // Quotes that were missing stay missing.
            let is_quoted = line.as_bytes().get(pointer.span.start) == Some(&b'"');
            replacements.push((pointer.span, if is_quoted { quoted(&shown) } else { shown }));
        }
        spliced(line, replacements)
    }

    pub(super) async fn rewrite_metadata(&self, role: Role, answer: &mut Answer, stand_ins: &StandIns<'_>) {
        discovery::read_document(answer, |root, exchange| {
            let mut replacements = Vec::new();
            for mention in discovery::mentions(role, root) {
                let Some(shown) = self.show(&mention, stand_ins) else {
                    self.explain_unchanged(&mention);
                    continue;
                };
                self.memory().endpoints.learn_from(&mention);
                replacements.push((mention.value.span(), quoted(&shown)));
                exchange.rewrite(mention.member, Some(mention.url.to_owned()), Some(shown));
            }
            self.remember();
            spliced(root.document().text(), replacements)
        })
        .await;
    }

    fn show(&self, mention: &RequestRef, stand_ins: &StandIns) -> Option<String> {
        match mention.meaning {
            Meaning::Resource => self.show_resource(mention.url, stand_ins),
            Meaning::ListedIssuer | Meaning::OwnIssuer => stand_ins.issuer(mention.url),
            Meaning::Endpoint(_) => stand_ins.endpoint(mention.url),
        }
    }

    fn show_resource(&self, real: &str, stand_ins: &StandIns) -> Option<String> {
        let mut shown = stand_ins.resource(real)?;
        let mut memory = self.memory();
        if memory.dials_root && covers(&Url::parse(real).ok()?, &Url::parse(self.reverse.upstream.endpoint()).ok()?) {
            shown = format!("{}/", stand_ins.proxy);
        }
        memory.resources.insert(shown.clone(), real.to_owned());
        Some(shown)
    }

    fn explain_unchanged(&self, mention: &RequestRef) {
        // Not the whole URL, which may hold a secret.
        let place = Url::parse(mention.url).map(|url| url.origin().ascii_serialization());
        let (member, place) = (mention.member, place.map_or_else(|_| "no valid URL".to_owned(), |place| quote(&place)));
        self.say(match mention.meaning {
            Meaning::Resource => format!(
                "the metadata's `resource` names {place}, not the upstream, and is passed on as it is; \
                 give --upstream the URL that the server calls itself, or add --no-rewrite if it names the proxy"
            ),
            _ => {
                format!("the metadata's `{member}` names {place}, which is not https and is not relayed; {USE_FORWARD}")
            }
        });
    }
}
