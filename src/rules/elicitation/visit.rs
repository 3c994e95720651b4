//! Follows a URL-mode elicitation from the request to its completion, which may be in another session.

use std::rc::Rc;

use url::{Position, Url};

use crate::protocol::Side;
use crate::rulebook::{Level, Rule};
use crate::rules::input::ask::{Ask, AskKind, required_elicitations};
use crate::rules::{Check, Findings};
use crate::state::{Context, Evidence, Exchange, Id, Locate, Message, Table, Transport};
use crate::syntax::json::{Document, Value};

const REMEMBERED: usize = 1024;

struct Issued {
    place: Evidence,
    /// The digest of the URL without its query, in which a nonce may change each time.
    page: Option<u64>,
    session: u64,
    client: Option<u64>,
    is_complete: bool,
}

#[derive(Default)]
pub struct Visits {
    /// By endpoint and `elicitationId`.
    issued: Table<(u64, Id), Issued, REMEMBERED>,
    /// By the digest of the URL: that of the client's `User-Agent`, and the request.
    urls: Table<u64, (u64, Evidence), REMEMBERED>,
    /// The latest URL elicitation of each session.
    latest: Table<u64, Evidence, REMEMBERED>,
}

impl Check for Visits {
    fn message(&mut self, message: &Rc<Message>, cx: &Context, out: &mut Findings) {
        for ask in
            Ask::all_in(message).into_iter().filter(|ask| ask.kind == AskKind::Elicitation && ask.mode() == "url")
        {
            let url = ask.param("url").and_then(|url| Url::parse(url.as_str()?).ok());
            self.latest.insert(cx.session.number, ask.place().evidence());
            if let Some((url, agent)) = url.as_ref().zip(cx.exchange.and_then(program_agent)) {
                self.urls.insert(Id::digest(&url[..Position::AfterQuery]), (agent, ask.place().evidence()));
            }
            if message.location.revisions.is_handshake() {
                self.id_reused(&ask, url.map(|url| Id::digest(&url[..Position::AfterPath])), cx, out);
            }
        }
        if let Some(list) = required_elicitations(message).filter(|list| list.is_array()) {
            out.report_if(
                list.items().next().is_none(),
                Rule::UrlElicitationErrorEmpty,
                message.at(list),
                || "error -32042 lists no elicitation for the user to complete",
            );
        }
    }

    fn notification(&mut self, notice: &Rc<Message>, cx: &Context, out: &mut Findings) {
        if notice.method() == "notifications/elicitation/complete" && notice.location.from == Side::Server {
            self.completed(notice, cx, out);
        }
    }

    fn outcome(&mut self, request: &Message, result: Value, message: &Rc<Message>, cx: &Context, out: &mut Findings) {
        let Some(visit) = self.latest.get(&cx.session.number).filter(|_| request.method() == "tools/call") else {
            return;
        };
        let token = oauth_token_in(result);
        out.report_if(
            token.is_some(),
            Rule::ElicitedCredentialsReturned,
            message.at(token.unwrap_or(result)),
            || "after a URL elicitation, a tool result hands the client an OAuth token",
        )
        .related(visit, "the elicitation");
    }

    fn other_exchange(&mut self, exchange: &Exchange, _: &Context, out: &mut Findings) {
        let issued = exchange.url.as_ref().and_then(|url| self.urls.get(&Id::digest(&url[..Position::AfterQuery])));
        let Some((agent, ask)) = issued.filter(|(_, ask)| ask.location.precedes(&exchange.request.0)) else { return };
        let place = exchange.request_head().under(ask.location.revisions);
        out.report_if(
            program_agent(exchange) == Some(*agent),
            Rule::ElicitationUrlFetched,
            place,
            || "the client itself fetches the URL that is meant for the user's browser",
        )
        .related(ask, "the elicitation");
    }
}

impl Visits {
    fn id_reused(&mut self, ask: &Ask, page: Option<u64>, cx: &Context, out: &mut Findings) -> Option<()> {
        let value = ask.param("elicitationId")?;
        let (id, place) = (Id::of(value), ask.at(value));
        let issued = Issued {
            place: place.evidence(),
            page,
            session: cx.session.number,
            client: client_name(cx),
            is_complete: false,
        };
        out.exercised(Rule::ElicitationIdReused, place);
        let earlier = self.issued.insert((cx.endpoint.number, id.clone()), issued)?;
        // Asking again for one that is pending is no reuse, and a completion may cross the request.
        if earlier.page != page || earlier.is_complete {
            out.report(
                Rule::ElicitationIdReused,
                place,
                format!("the elicitationId {id} already names another elicitation"),
            )
            .related(earlier.place, "its earlier use")
            .at_most(if earlier.page == page { Level::Should } else { Level::Must });
        }
        Some(())
    }

    fn completed(&mut self, notice: &Message, cx: &Context, out: &mut Findings) -> Option<()> {
        let value = notice.param("elicitationId")?;
        let (id, place) = (Id::of(value), notice.at(value));
        let is_all_seen = cx.session.is_seen_whole() && cx.session.unreadable[1].is_none() && !self.issued.forgot();
        let Some(issued) = self.issued.get_mut(&(cx.endpoint.number, id.clone())) else {
            let asked = self.latest.get(&cx.session.number).filter(|_| is_all_seen)?;
            // On HTTP it may stem from this client's session before the capture.
            let level = if cx.session.transport == Transport::Stdio { Level::Must } else { Level::Should };
            out.report(Rule::ElicitationCompleteUnknown, place, format!("no elicitation had the id {id}"))
                .related(asked, "the latest URL elicitation")
                .at_most(level);
            return None;
        };
        issued.is_complete = true;
        out.exercised(Rule::ElicitationCompleteUnknown, place);
        let is_other_client = issued.session != cx.session.number
            && issued.client.zip(client_name(cx)).is_some_and(|(asked, told)| asked != told);
        out.report_if(
            is_other_client && cx.session.is_seen_whole(),
            Rule::ElicitationCompleteMisdirected,
            place,
            || format!("the completion of {id} goes to a client other than the one that was asked"),
        )
        .related(&issued.place, "sent to the other client");
        Some(())
    }
}

fn client_name(cx: &Context) -> Option<u64> {
    cx.session.handshake.request.as_ref()?.param("clientInfo")?.get_str("name").map(Id::digest)
}

/// `None` for a browser, where the client's requests look just like the user's.
fn program_agent(exchange: &Exchange) -> Option<u64> {
    exchange
        .request_head()
        .get("User-Agent")
        .filter(|agent| !agent.starts_with("Mozilla/"))
        .map(|agent| Id::digest(&agent))
}

/// A token endpoint's answer, as structured content or as JSON in a text block.
fn oauth_token_in(result: Value<'_>) -> Option<Value<'_>> {
    const TOKENS: [&str; 2] = ["access_token", "refresh_token"];
    let has_token =
        |value: &Value| TOKENS.iter().any(|name| value.get_str(name).is_some_and(|token| token.len() >= 16));
    let spells_token = |text: &Value| {
        let json = text.as_str().filter(|text| text.starts_with('{') && TOKENS.iter().any(|name| text.contains(name)));
        json.and_then(|json| Document::parse(json.to_owned()).ok()).is_some_and(|document| has_token(&document.root()))
    };
    let texts = result.get("content").into_iter().flat_map(Value::items).filter_map(|block| block.get("text"));
    result.get("structuredContent").filter(has_token).or_else(|| texts.into_iter().find(spells_token))
}
