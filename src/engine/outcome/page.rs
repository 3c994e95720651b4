//! Follows a client in a web page, which CORS may keep from the server.

use super::requests::Role;
use super::tracker::{Tracked, Tracker};
use crate::protocol::names::header;
use crate::protocol::oauth::address;
use crate::rulebook::Rule;
use crate::rules::Findings;
use crate::rules::connection::browser;
use crate::state::{Diagnosis, Exchange, Purpose, cors};

#[derive(Default)]
pub struct Page {
    /// The session id that a web page was given, and has not shown that it can read.
    hidden_session: Option<Box<Diagnosis>>,
    /// The origin of the web page that the server last admitted.
    origin: Option<String>,
}

impl Tracker {
    pub(super) fn note_preflight(&mut self, exchange: &Exchange, out: &mut Findings) -> Option<()> {
        let (request, url) = (exchange.request_head(), exchange.url.as_ref()?);
        request.get(cors::REQUEST_METHOD).filter(|method| exchange.http_method() == "OPTIONS" && method == "POST")?;
        let origin = cors::foreign_origin(exchange).filter(|_| exchange.response.is_some())?;
        let is_upstream = self.upstream.as_ref().is_some_and(|upstream| address(upstream) == address(url));
        let names_mcp =
            request.get(cors::REQUEST_HEADERS).is_some_and(|names| names.to_ascii_lowercase().contains("mcp-"));
        let is_endpoint = is_upstream || names_mcp || url.path().trim_end_matches('/').ends_with("/mcp");
        let place = self.known_place(url).or_else(|| is_endpoint.then(|| self.place_of(Some(url)))?)?;
        let tracked = &mut self.servers[place];
        tracked.server.is_reached = true;
        match browser::preflight_refused(exchange, &origin) {
            // Beside clients that work, shutting out another origin is what CORS is for.
            Some(_) if tracked.server.opened.is_some() && tracked.page.origin.as_deref() != Some(&origin) => {}
            Some(refusal) => tracked.server.cors = Some(Box::new(refusal)),
            None => {
                out.exercised(Rule::CorsBlocksClient, exchange.response_head()?);
                tracked.page.origin = Some(origin.into_owned());
            }
        }
        Some(())
    }
}

impl Tracked {
    /// The server has accepted a request that names an origin.
    #[cold]
    pub fn note_page(&mut self, exchange: &Exchange, out: &mut Findings) -> Option<()> {
        let origin = cors::foreign_origin(exchange).filter(|_| exchange.purpose == Purpose::Post)?;
        let is_known = self.page.origin.as_deref() == Some(&origin);
        let is_page = is_known || cors::is_from_browser(exchange);
        // A client that goes on after its first request has read the response to it.
        let is_first = exchange.sole_request().is_some_and(|request| Role::of(request).is_opening());
        let refusal = browser::origin_not_allowed(exchange, &origin).filter(|_| is_page && is_first);
        if refusal.is_none() && is_page {
            out.exercised(Rule::CorsBlocksClient, exchange.response_head()?);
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
        Some(())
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
