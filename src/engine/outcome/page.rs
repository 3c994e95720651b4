//! Follows a client in a web page, which CORS may keep from the server.

use super::requests::Role;
use super::tracker::{TrackedServer, Tracker};
use crate::protocol::names::header;
use crate::protocol::oauth::address;
use crate::rules::Findings;
use crate::rules::connection::{Trigger, browser, cors_blocks_client};
use crate::state::{Diagnosis, Exchange, Purpose, cors};

#[derive(Default)]
pub struct Page {
    /// The session id that a web page was given, and has not shown that it can read.
    hidden_session: Option<Box<Diagnosis>>,
    /// The origin of the web page that the server last admitted.
    origin: Option<String>,
}

impl Tracker {
    pub(super) fn note_preflight(&mut self, exchange: &Exchange, out: &mut Findings) {
        let request = exchange.request_head();
        let asked = request.get(cors::REQUEST_METHOD).filter(|_| exchange.http_method() == "OPTIONS");
        let origin = asked.filter(|method| method == "POST").and_then(|_| cors::foreign_origin(exchange));
        let (Some(origin), Some(url), Some(_)) = (origin, &exchange.url, &exchange.response) else { return };
        let is_upstream = self.upstream.as_ref().is_some_and(|upstream| address(upstream) == address(url));
        let names_mcp =
            request.get(cors::REQUEST_HEADERS).is_some_and(|names| names.to_ascii_lowercase().contains("mcp-"));
        let is_endpoint = is_upstream || names_mcp || url.path().trim_end_matches('/').ends_with("/mcp");
        let Some(index) = (if is_endpoint { self.index_of(Some(url)) } else { self.known_index(url) }) else { return };
        let tracked = &mut self.servers[index];
        tracked.server.is_reached = true;
        match browser::preflight_refused(exchange, &origin) {
            // Beside clients that work, shutting out another origin is what CORS is for.
            Some(_) if tracked.server.opened.is_some() && tracked.page.origin.as_deref() != Some(&origin) => {
                cors_blocks_client(Trigger::Event(None), &tracked.server, out);
            }
            Some(refusal) => tracked.server.cors = Some(Box::new(refusal)),
            None => {
                cors_blocks_client(Trigger::Event(exchange.response_head()), &tracked.server, out);
                tracked.page.origin = Some(origin.into_owned());
            }
        }
    }
}

impl TrackedServer {
    /// The server has accepted a request that names an origin.
    #[cold]
    pub fn note_page(&mut self, exchange: &Exchange, out: &mut Findings) {
        let Some(origin) = cors::foreign_origin(exchange).filter(|_| exchange.purpose == Purpose::Post) else { return };
        let is_known = self.page.origin.as_deref() == Some(&origin);
        let is_page = is_known || cors::is_from_browser(exchange);
        // A client that goes on after its first request has read the response to it.
        let is_first = exchange.sole_request().is_some_and(|request| Role::of(request).is_opening());
        let refusal = browser::origin_not_allowed(exchange, &origin).filter(|_| is_page && is_first);
        if refusal.is_none() && is_page {
            cors_blocks_client(Trigger::Event(exchange.response_head()), &self.server, out);
            self.page.origin = Some(origin.into_owned());
        }
        if is_known || !self.server.is_established {
            self.server.cors = refusal.map(Box::new);
        } else if !is_first {
            self.server.cors = None;
        }
        if exchange.is_initialize() {
            self.page.hidden_session = browser::session_id_hidden(exchange).map(Box::new);
        } else if exchange.session_id().is_some() {
            self.page.hidden_session = None;
        }
    }

    /// A web page was refused for lack of the session id that CORS hid from it.
    pub fn note_sessionless_refusal(&mut self, exchange: &Exchange) {
        let is_sessionless = exchange.request_head().lacks(header::SESSION_ID) && !exchange.is_initialize();
        if let Some((hidden, head)) = self.page.hidden_session.as_ref().zip(exchange.response_head())
            && is_sessionless
            && !exchange.succeeded()
            && cors::foreign_origin(exchange).is_some()
        {
            self.server.cors = Some(Box::new((**hidden).clone().related(head, "the next request is refused")));
        }
    }
}
