//! Makes up for what pasted text lacks: the request that a response answers, and the revision.

use std::rc::Rc;

use super::Report;
use crate::capture::origin::Origin;
use crate::protocol::methods::Method;
use crate::protocol::names::meta;
use crate::protocol::{Revision, Revisions, apps, results};
use crate::rulebook::{RULES, Rule};
use crate::rules::Findings;
use crate::state::{Handshake, ListKind, Message, Session, WireLocation};
use crate::syntax::json::{Document, NodeId};

/// A document belongs to no conversation, so it is judged for the clients of today.
const CURRENT: Revisions = Revisions::since(Revision::V2025_11_25);

/// Text shows that these were broken at best, and never that they were kept.
const UNSEEN_IN_TEXT: [Rule; 7] = [
    // `curl -v` prints no scheme, so the importer guesses it.
    Rule::DirectoryUrlNotHttps,
    Rule::StrayOutput,
    Rule::MessageNotOneLine,
    Rule::InvalidUtf8,
    Rule::InvalidJson,
    Rule::StdinNotClosed,
    Rule::ExitDelayed,
];
/// These would judge what the importer put around a document.
const UNSEEN_AREAS: [&str; 2] = ["jsonrpc", "connection"];

#[derive(Default)]
pub struct Inference {
    pub origin: Origin,
    /// The revision that the user named.
    named: Option<Revision>,
    /// What a message is taken to be in, as far as its conversation leaves that open.
    assumed: Option<Revisions>,
    /// Something was judged without a known revision.
    lacks_revision: bool,
}

impl Inference {
    pub fn begin(&mut self, origin: Origin, named: Option<Revision>, start: WireLocation, out: &mut Findings) {
        let current = (origin == Origin::Document).then_some(CURRENT);
        let assumed = named.map(Revisions::only).or(current).filter(|_| origin.is_text());
        *self = Inference { origin, named, assumed, lacks_revision: false };
        if origin.is_text() {
            out.undecided.extend(UNSEEN_IN_TEXT.map(|rule| rule as usize));
        }
        if origin == Origin::Document {
            let unseen = RULES.iter().filter(|rule| UNSEEN_AREAS.contains(&rule.area) || rule.is(Rule::IssuerMismatch));
            out.undecided.extend(unseen.map(|rule| rule.index));
            named.into_iter().for_each(|_| out.exercised(Rule::RequiredRevisionUnused, start));
        }
    }

    #[inline]
    pub fn narrow(&self, possible: Revisions) -> Revisions {
        self.assumed.map_or(possible, |assumed| preferring(possible, assumed))
    }

    /// A result's own members may rule out revisions that its conversation leaves open.
    #[inline]
    pub fn narrow_by_result(&self, response: &mut Message) {
        if self.origin.is_text()
            && let Some(result) = response.result()
        {
            response.location.revisions = preferring(response.location.revisions, results::revisions_of(result));
        }
    }

    /// Makes `response` the answer to a request of the only method that has such a result.
    #[cold]
    pub fn supply_request(&self, response: &mut Message, session: &Session) -> Option<()> {
        let (result, location) = (response.result()?, response.location);
        let method = Method::named(results::method_of(result)?)?;
        let allowed = Some(method.sent_by(location.from.peer())).filter(|allowed| *allowed != Revisions::NONE)?;
        let revisions = if method.name == "initialize" {
            Handshake::revisions_named(result.get_str("protocolVersion"))
        } else {
            let possible = Some(location.revisions.and(allowed)).filter(|possible| *possible != Revisions::NONE)?;
            let possible = self.named.map_or(possible, |named| preferring(possible, named.into()));
            preferring(possible, results::revisions_of(result))
        };
        let mut params = serde_json::Map::new();
        // A page that follows one with a cursor is the next page, and no change of the list.
        let latest = ListKind::listed_by(method.name).and_then(|kind| session.catalog.listing(kind).pages.last());
        if let Some(cursor) = latest.and_then(|page| page.result()?.get_str("nextCursor")) {
            params.insert("cursor".into(), cursor.into());
        }
        // The rules of MCP Apps know a view by the URI that was asked for.
        let first_uri = result.get("contents").and_then(|items| items.items().next()?.get_str("uri"));
        if let Some(uri) = first_uri.filter(|uri| uri.starts_with(apps::SCHEME)) {
            params.insert("uri".into(), uri.into());
        }
        // A bare list of tools does not claim to be a whole result.
        if let Some(version) = revisions.single().filter(|one| one.is_stateless() && self.origin != Origin::Document) {
            params.insert("_meta".into(), serde_json::json!({ (meta::PROTOCOL_VERSION): version.name() }));
        }
        let request = inferred_request(response, method.name, &params.into())?;
        response.location.revisions = revisions;
        response.answer(&request);
        Some(())
    }

    pub fn note_result(&mut self, result: &Message) {
        let is_unknown = result.location.revisions.single().is_none() || self.origin == Origin::Document;
        self.lacks_revision |= is_unknown && (self.origin.is_text() || result.has_inferred_request());
    }

    /// Metadata is judged in the revisions that a tool list is.
    pub fn of_metadata(&mut self) -> Option<Revisions> {
        let assumed = self.assumed.filter(|_| self.origin == Origin::Document)?;
        self.lacks_revision = true;
        Some(assumed)
    }

    pub fn conclude(&self, report: &mut Report) {
        if self.lacks_revision && self.named.is_none() {
            report.note(if self.origin == Origin::Document {
                "a document names no revision, so it is judged for 2025-11-25 and later; name one with --revision"
            } else {
                "no revision is known, so only what is wrong in each possible one is reported; name one with --revision"
            });
        }
    }
}

/// It is in no revision, so that no rule judges it.
pub fn inferred_request(response: &Message, method: &str, params: &serde_json::Value) -> Option<Rc<Message>> {
    let id = response.id_value().map_or("null", |id| id.raw());
    let text = format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#);
    let from = response.location.from.peer();
    let location = WireLocation { from, accused: from, revisions: Revisions::NONE, ..response.location };
    Some(Rc::new(Message::new(location, Rc::new(Document::parse(text).ok()?), NodeId::ROOT, &Default::default())))
}

fn preferring(possible: Revisions, preferred: Revisions) -> Revisions {
    if possible.overlaps(preferred) { possible.and(preferred) } else { possible }
}
