//! The requests of a login. They go where a server says, so each is held to https and to the guard on private addresses.

use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail, ensure};
use http::Method;
use serde_json::Value;
use url::Url;

use super::{Login, shown};
use crate::capture::record::{End, EndReason, HeadersKnown, Request};
use crate::capture::recorder::Recorder;
use crate::probe::transport::{EventSender, HttpTransport, TransportEvent};
use crate::probe::{ProbeContext, ProbeRequest, Reply};
use crate::protocol::Revision;
use crate::protocol::locality::{is_internal, is_this_machine};
use crate::protocol::names::{header, media};
use crate::source::http::{Origin, PrivateAddresses};
use crate::syntax::text::{quote, tidy};

const TIMEOUT: Duration = Duration::from_secs(30);
pub const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// The login fails if a metadata URL redirects more often.
const MAX_REDIRECTS: usize = 4;

pub struct Web {
    context: Arc<ProbeContext>,
    recorder: Recorder,
    transport: HttpTransport,
    inbox: Receiver<TransportEvent>,
    sent: u64,
    server: Url,
    revision: Revision,
    private_addresses: PrivateAddresses,
}

impl Web {
    pub fn new(context: &Arc<ProbeContext>, recorder: &Recorder, login: &Login, revision: Revision) -> Option<Web> {
        let (events, inbox) = EventSender::new();
        Some(Web {
            context: Arc::clone(context),
            recorder: recorder.clone(),
            transport: HttpTransport::new(Arc::clone(context), Origin::of(&login.server)?, recorder.clone(), events),
            inbox,
            sent: 0,
            server: login.server.clone(),
            revision,
            private_addresses: login.settings.private_addresses,
        })
    }

    /// Returns the JSON object at `url`, or `None` if the server has none there.
    pub(super) fn document(&mut self, mut url: Url) -> anyhow::Result<Option<Value>> {
        for _ in 0..=MAX_REDIRECTS {
            let request = ProbeRequest::fetching(url.clone()).header(header::PROTOCOL_VERSION, self.revision.name());
            let reply = self.send(&url, request)?;
            match (reply.status, reply.header("Location").and_then(|location| url.join(location).ok())) {
                (Some(300..=399), Some(next)) => url = next,
                (Some(200), _) => return Ok(Some(reply.response).filter(Value::is_object)),
                _ => break,
            }
        }
        Ok(None)
    }

    /// Returns the JSON object of a success. No redirect is followed, as the body holds secrets.
    pub(super) fn post(&mut self, url: &Url, headers: &[(&str, &str)], body: String) -> anyhow::Result<Value> {
        let request = ProbeRequest { method: Method::POST, ..ProbeRequest::fetching(url.clone()).raw(body) };
        let reply =
            self.send(url, headers.iter().fold(request, |request, (name, value)| request.header(name, value)))?;
        let (status, answer) = (reply.status.unwrap_or_default(), reply.response);
        let error = oauth_error(answer["error"].as_str(), answer["error_description"].as_str());
        match error {
            Some(error) => bail!("{} answered with HTTP {status} and {error}", shown(url)),
            None if !(200..300).contains(&status) => bail!("{} answered with HTTP {status}", shown(url)),
            None if !answer.is_object() => bail!("{} did not answer with a JSON object", shown(url)),
            None => Ok(answer),
        }
    }

    /// Holds a URL that the browser is to open to the same rules as one that we fetch.
    pub(super) fn check_for_browser(&self, url: &Url) -> anyhow::Result<()> {
        self.check_scheme(url)?;
        let Some(origin) = Origin::of(url).filter(|_| url.origin() != self.server.origin()) else { return Ok(()) };
        let client = self.context.client.guarded(self.private_addresses);
        self.context.runtime.block_on(client.check_addresses(&origin)).map_err(|it| anyhow!(it.explain(&origin)))
    }

    /// Plain http is for this machine, or for a private network on which the server uses it too.
    pub(super) fn check_scheme(&self, url: &Url) -> anyhow::Result<()> {
        let is_private = is_internal(url) && is_internal(&self.server) && self.server.scheme() == "http";
        let is_allowed = url.scheme() == "https" || url.scheme() == "http" && (is_this_machine(url) || is_private);
        ensure!(is_allowed, "{} is not https, so no login may use it", quote(&shown(url)));
        Ok(())
    }

    /// Records a request of the browser's, of which only the URL is known.
    pub(super) fn record_visit(&self, url: &Url) {
        let (method, headers_known) = (Method::GET.to_string(), HeadersKnown::Only(Vec::new()));
        let tap = self.recorder.begin(Request { method, url: url.to_string(), headers_known, ..Request::default() });
        let detail = Some("the browser made this request".to_owned());
        tap.end(End { detail, ..End::new(EndReason::Unknown, None) });
    }

    /// The provider may repeat it in an error.
    pub(super) fn note_secret(&self, secret: &str) {
        self.context.note_secret(secret);
    }

    pub(super) fn check_time(&self) -> anyhow::Result<()> {
        ensure!(!self.context.is_out_of_time(), "the login was stopped");
        Ok(())
    }

    /// The reply's `response` is its body, if that is JSON.
    fn send(&mut self, url: &Url, request: ProbeRequest) -> anyhow::Result<Reply> {
        self.check_scheme(url)?;
        self.sent += 1;
        let request =
            ProbeRequest { guard: Some(self.private_addresses), ..request.header(header::ACCEPT, media::JSON) };
        self.transport.send(self.sent, &request).map_err(|why| anyhow!(why))?;
        let (mut reply, started) = (Reply::default(), Instant::now());
        while started.elapsed() < TIMEOUT {
            self.check_time()?;
            match self.inbox.recv_timeout(POLL_INTERVAL) {
                Ok(TransportEvent::Head { flight, status, headers }) if flight == self.sent => {
                    (reply.status, reply.headers) = (Some(status), headers);
                }
                Ok(TransportEvent::End { flight, body, error }) if flight == self.sent => {
                    reply.response = serde_json::from_slice(&body).unwrap_or_default();
                    return error.map_or(Ok(reply), |error| Err(anyhow!(error.explanation)));
                }
                _ => {}
            }
        }
        self.transport.hang_up(self.sent);
        bail!("{} gave no answer in {} s", shown(url), TIMEOUT.as_secs())
    }
}

pub fn oauth_error(code: Option<&str>, description: Option<&str>) -> Option<String> {
    let description = description.map(|words| format!(" ({})", tidy(words, 4000)));
    Some(format!("the error {}{}", quote(code?), description.unwrap_or_default()))
}
