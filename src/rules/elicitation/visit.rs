//! Follows a URL-mode elicitation from the request to its completion, which may be in another session.

use std::rc::Rc;

use url::{Position, Url};

use crate::protocol::Side;
use crate::protocol::names::code;
use crate::rulebook::{Level, Rule};
use crate::rules::input::ask::{Ask, AskKind, required_elicitations};
use crate::rules::{Check, Findings};
use crate::state::{Context, Evidence, Exchange, Id, Locate, Message, Table, Transport};
use crate::syntax::json::{Document, Value};

/// Past this many, the oldest is forgotten, and unknown completion ids are no longer reported.
const REMEMBERED: usize = 1024;

struct Issued {
    place: Evidence,
    /// The digest of the URL without its query, in which a nonce may change each time.
    page: Option<u64>,
    session: u64,
    client: Option<u64>,
    is_complete: bool,
    /// Another client was given the same id.
    is_shared: bool,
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
        if message.is_plain_call {
            return;
        }
        let is_url = |ask: &Ask| ask.kind == AskKind::Elicitation && ask.mode() == "url";
        for ask in Ask::all_in(message).into_iter().filter(is_url) {
            let url = ask.param("url").and_then(|url| Url::parse(url.as_str()?).ok());
            self.latest.insert(cx.session.number, ask.place().evidence());
            if let Some((url, agent)) = url.as_ref().zip(cx.exchange.and_then(program_agent)) {
                self.urls.insert(Id::digest(&url[..Position::AfterQuery]), (agent, ask.place().evidence()));
            }
            if message.location.revisions.is_handshake() {
                self.elicitation_id_reused(&ask, url.map(|url| Id::digest(&url[..Position::AfterPath])), cx, out);
            }
        }
        if message.error_code() == Some(code::URL_ELICITATION_REQUIRED) {
            url_elicitation_error_empty(message, out);
        }
    }

    fn notification(&mut self, notice: &Rc<Message>, cx: &Context, out: &mut Findings) {
        let is_completion =
            notice.method() == "notifications/elicitation/complete" && notice.location.from == Side::Server;
        let Some(id) = notice.param("elicitationId").filter(|_| is_completion) else { return };
        self.elicitation_complete_unknown(notice, id, cx, out);
        if let Some(issued) = self.issued.get_mut(&(cx.endpoint.number, Id::of(id))) {
            issued.is_complete = true;
            elicitation_complete_misdirected(notice, id, issued, cx, out);
        }
    }

    fn outcome(&mut self, request: &Message, result: Value, message: &Rc<Message>, cx: &Context, out: &mut Findings) {
        if let Some(visit) = self.latest.get(&cx.session.number).filter(|_| request.method() == "tools/call") {
            elicited_credentials_returned(result, message, visit, out);
        }
    }

    fn other_exchange(&mut self, exchange: &Exchange, _: &Context, out: &mut Findings) {
        self.elicitation_url_fetched(exchange, out);
    }
}

impl Visits {
    fn elicitation_url_fetched(&self, fetch: &Exchange, out: &mut Findings) {
        let issued = fetch.url.as_ref().and_then(|url| self.urls.get(&Id::digest(&url[..Position::AfterQuery])));
        let issued = issued.filter(|(_, ask)| ask.location.precedes(&fetch.request.0));
        let Some((agent, ask)) = issued else { return out.abstained(Rule::ElicitationUrlFetched) };
        let (is_client, place) =
            (program_agent(fetch) == Some(*agent), fetch.request_head().under(ask.location.revisions));
        let text = || "the client itself fetches the URL that is meant for the user's browser";
        out.report_if(is_client, Rule::ElicitationUrlFetched, place, text).related(ask, "the elicitation");
    }

    fn elicitation_id_reused(&mut self, ask: &Ask, page: Option<u64>, cx: &Context, out: &mut Findings) {
        let Some((id, place)) = ask.param("elicitationId").map(|id| (Id::of(id), ask.at(id))) else { return };
        let (session, client) = (cx.session.number, client_name(cx));
        let key = (cx.endpoint.number, id.clone());
        let is_other_client = |earlier: &Issued| earlier.client.zip(client).is_some_and(|(was, is)| was != is);
        let is_shared = self.issued.get(&key).is_some_and(|earlier| earlier.is_shared || is_other_client(earlier));
        let issued = Issued { place: place.evidence(), page, session, client, is_complete: false, is_shared };
        // Asking again for one that is pending is no reuse, and a completion may cross the request.
        let is_another = |earlier: &Issued| earlier.page != page || is_other_client(earlier);
        let earlier = self.issued.insert(key, issued).filter(|earlier| is_another(earlier) || earlier.is_complete);
        let Some(earlier) = earlier else { return out.exercised(Rule::ElicitationIdReused, place) };
        let level = if is_another(&earlier) { Level::Must } else { Level::Should };
        let text = format!("the elicitationId {id} already names another elicitation");
        out.report(Rule::ElicitationIdReused, place, text).related(earlier.place, "its earlier use").at_most(level);
    }

    fn elicitation_complete_unknown(&self, notice: &Message, id: Value, cx: &Context, out: &mut Findings) {
        let (rule, place, id) = (Rule::ElicitationCompleteUnknown, notice.at(id), Id::of(id));
        let is_all_seen = cx.session.is_seen_whole() && cx.session.unreadable[1].is_none() && !self.issued.forgot();
        if self.issued.contains(&(cx.endpoint.number, id.clone())) {
            out.exercised(rule, place);
        } else if let Some(asked) = self.latest.get(&cx.session.number).filter(|_| is_all_seen) {
            // On HTTP it may stem from this client's session before the capture.
            let level = if cx.session.transport == Transport::Stdio { Level::Must } else { Level::Should };
            let text = format!("no elicitation had the id {id}");
            out.report(rule, place, text).related(asked, "the latest URL elicitation").at_most(level);
        } else if is_all_seen && cx.session.transport == Transport::Stdio {
            // It may stem from an earlier launch.
            out.report(rule, place, format!("no elicitation had the id {id}")).at_most(Level::Should);
        }
    }
}

fn elicitation_complete_misdirected(notice: &Message, id: Value, issued: &Issued, cx: &Context, out: &mut Findings) {
    if issued.is_shared {
        return out.abstained(Rule::ElicitationCompleteMisdirected);
    }
    let is_other_client = issued.client.zip(client_name(cx)).is_some_and(|(asked, told)| asked != told);
    let is_misdirected = is_other_client && issued.session != cx.session.number && cx.session.is_seen_whole();
    let text = || format!("the completion of {} goes to a client other than the one that was asked", Id::of(id));
    out.report_if(is_misdirected, Rule::ElicitationCompleteMisdirected, notice.at(id), text)
        .related(&issued.place, "sent to the other client");
}

fn url_elicitation_error_empty(error: &Message, out: &mut Findings) {
    let list = required_elicitations(error).filter(|list| list.is_array());
    let Some(list) = list else { return out.abstained(Rule::UrlElicitationErrorEmpty) };
    let text = || "error -32042 lists no elicitation for the user to complete";
    out.report_if(list.items().next().is_none(), Rule::UrlElicitationErrorEmpty, error.at(list), text);
}

fn elicited_credentials_returned(result: Value, message: &Message, visit: &Evidence, out: &mut Findings) {
    let token = oauth_token_in(result);
    let text = || "after a URL elicitation, a tool result hands the client an OAuth token";
    out.report_if(token.is_some(), Rule::ElicitedCredentialsReturned, message.at(token.unwrap_or(result)), text)
        .related(visit, "the elicitation");
}

fn client_name(cx: &Context) -> Option<u64> {
    cx.session.handshake.request.as_ref()?.param("clientInfo")?.get_str("name").map(Id::digest)
}

/// `None` for a browser, where the client's requests look just like the user's.
fn program_agent(exchange: &Exchange) -> Option<u64> {
    let agent = exchange.request_head().get("User-Agent")?;
    (!agent.starts_with("Mozilla/")).then(|| Id::digest(&agent))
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
