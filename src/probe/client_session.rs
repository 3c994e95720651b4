//! One server, opened as any client would open it, for requests that the user really means.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::client::{Completed, Failure};
use super::record::CaseRecorder;
use super::{Probe, ProbeContext, Server, Stop, Target, User};
use crate::capture::record::Action;
use crate::engine::Report;
use crate::protocol::Revision;
use crate::protocol::names::code;
use crate::state::{ListKind, Transport};

const START_UP_LIMIT: Duration = Duration::from_secs(60);
/// A server that has refused a POST, or has had its time to start, gets only this long for the next attempt.
const FALLBACK_LIMIT: Duration = Duration::from_secs(10);
/// A list with more pages fails.
const MAX_PAGES: usize = 10_000;

/// How to open a server.
#[derive(Clone)]
pub struct Opening {
    /// They are tried in order, each on a new connection, for as long as the server refuses.
    pub revisions: Vec<Revision>,
    /// For a URL. `None` tries Streamable HTTP and then HTTP+SSE.
    pub transport: Option<Transport>,
    /// How long the server may take to start and to answer.
    pub limit: Duration,
    /// What the wire cannot show, to be recorded at the start of the capture.
    pub actions: Vec<Action>,
    pub declares_apps: bool,
    /// A server that leaves `initialize` unanswered is tried without it. No host does that.
    pub retries_after_silence: bool,
}

/// The handshake comes first, since older servers may ignore `server/discover` or die of it.
impl Default for Opening {
    fn default() -> Opening {
        Opening::preferring(Revision::V2025_11_25)
    }
}

impl Opening {
    /// Tries `revision`, and then the other era.
    pub fn preferring(revision: Revision) -> Opening {
        let other = if revision.is_stateless() { Revision::V2025_11_25 } else { Revision::V2026_07_28 };
        Opening {
            revisions: vec![revision, other],
            transport: None,
            limit: START_UP_LIMIT,
            actions: Vec::new(),
            declares_apps: true,
            retries_after_silence: false,
        }
    }

    fn attempts(&self, target: &Target) -> Vec<(Transport, Revision)> {
        let transports = match (target, self.transport) {
            (Target::Command(_), _) => vec![Transport::Stdio],
            (_, Some(transport)) if transport != Transport::Stdio => vec![transport],
            _ => vec![Transport::StreamableHttp, Transport::HttpSse],
        };
        let all = transports.into_iter().flat_map(|transport| self.revisions.iter().map(move |it| (transport, *it)));
        all.filter(|(transport, revision)| *transport != Transport::HttpSse || !revision.is_stateless()).collect()
    }
}

/// A server that could not be opened.
pub struct Unopened {
    /// The outcome in `report` often says more.
    pub why: String,
    /// The HTTP status with which the opening was refused.
    pub status: Option<u16>,
    pub report: Report,
}

/// The entries of one list. They are not all there if it has a failure.
#[derive(Default)]
pub struct Listing {
    pub items: Vec<Value>,
    /// How many of them the first page held.
    pub first_page: usize,
    pub failure: Option<Failure>,
}

pub struct ClientSession {
    probe: Probe,
    has_listed_tools: bool,
    /// The server left `initialize` unanswered, which this session's capture does not show.
    pub has_ignored_handshake: bool,
}

impl ClientSession {
    /// Fails only if mcplint itself does. Of several attempts, only the capture of the one that says most is kept.
    pub fn open(
        context: &Arc<ProbeContext>,
        opening: &Opening,
        user: Arc<dyn User>,
    ) -> anyhow::Result<Result<ClientSession, Box<Unopened>>> {
        let mut kept: Option<Box<Unopened>> = None;
        let (attempts, mut logged_in) = (opening.attempts(&context.target), None::<Probe>);
        let mut was_silent = false;
        for &(transport, revision) in &attempts {
            let server = Server::at(transport, revision, context.target.url().cloned(), Arc::clone(&context.options));
            let is_fallback = transport == Transport::HttpSse && (kept.is_some() || logged_in.is_some());
            let mut probe = match logged_in.take() {
                Some(probe) => probe.restart_as(server),
                None => {
                    let probe = Probe::connect(context, Arc::new(server), revision, Some(Arc::clone(&user)))?;
                    opening.actions.iter().for_each(|action| probe.record.recorder.action(action.clone()));
                    probe
                }
            };
            probe.declares_apps = opening.declares_apps;
            let limit = if is_fallback || was_silent { opening.limit.min(FALLBACK_LIMIT) } else { opening.limit };
            let Err(stop) = probe.open_within(limit) else {
                kept.iter().for_each(|failed| delete_capture(&failed.report));
                return Ok(Ok(ClientSession { probe, has_listed_tools: false, has_ignored_handshake: was_silent }));
            };
            let status = probe.refusal_status;
            let is_denied = matches!(status, Some(401 | 403));
            was_silent |= opening.retries_after_silence && !revision.is_stateless() && probe.has_timed_out;
            // Silence and an exit are how some older servers refuse `server/discover`.
            let is_refusal = revision.is_stateless() || was_silent || probe.has_answered() && !probe.has_timed_out;
            let is_final = is_denied || !is_refusal || stop == Stop::OutOfTime;
            // A capture that holds a login has to be kept, so the next attempt goes on in it.
            let is_last = attempts.last() == Some(&(transport, revision))
                || was_silent && (revision.is_stateless() || opening.revisions.len() == 1);
            if probe.has_logged_in && !is_final && !is_last {
                logged_in = Some(probe);
                continue;
            }
            let says_more = match transport {
                _ if probe.has_logged_in => true,
                Transport::HttpSse => status == Some(401) || probe.has_endpoint(),
                _ => status == Some(401) || !revision.is_stateless(),
            };
            let why = context.text_redactor().redact_text(probe.failure(stop).to_string());
            let failed = Box::new(Unopened { why, status, report: probe.close()?.report });
            let dropped = if says_more || kept.is_none() { kept.replace(failed) } else { Some(failed) };
            dropped.iter().for_each(|failed| delete_capture(&failed.report));
            if is_final || is_last {
                break;
            }
        }
        kept.map(Err).ok_or_else(|| anyhow::anyhow!("HTTP+SSE has no such revision; choose one up to 2025-11-25"))
    }

    /// Records and judges `actions` alone, for a server that cannot even be started.
    pub fn record_only(context: &Arc<ProbeContext>, actions: &[Action]) -> anyhow::Result<Report> {
        let record = CaseRecorder::start(context, None, true)?;
        actions.iter().for_each(|action| record.recorder.action(action.clone()));
        Ok(record.finish()?.0)
    }

    pub fn server(&self) -> Arc<Server> {
        self.probe.server()
    }

    pub fn probe(&mut self) -> &mut Probe {
        &mut self.probe
    }

    /// Tells the rules what the wire cannot show.
    pub fn record(&mut self, action: Action) {
        self.probe.record.recorder.action(action);
    }

    /// Reads every page, and keeps the entries in [`ClientSession::server`]. A list that is not declared is empty.
    pub fn list(&mut self, kind: ListKind) -> Listing {
        let mut listing = Listing::default();
        if self.probe.server.offers(kind) {
            listing.failure = self.read_pages(kind, &mut listing).err().map(|failure| self.probe.redacted(failure));
        }
        self.has_listed_tools |= kind == ListKind::Tools;
        Arc::make_mut(&mut self.probe.server).keep(kind, listing.items.clone());
        listing
    }

    /// Sends the request once, and sees its input requests and its task through to the end.
    pub fn request(&mut self, method: &str, params: Value) -> Result<Completed, Failure> {
        self.probe.perform(method, params)
    }

    /// The tool's definition decides the call's headers and whether it asks for a task, so the tools are listed first.
    pub fn call_tool(&mut self, name: &str, arguments: Value) -> Result<Completed, Failure> {
        if !self.has_listed_tools {
            self.list(ListKind::Tools);
        }
        let (server, mut params) = (self.server(), json!({"name": name, "arguments": arguments}));
        if server.tools.iter().any(|tool| tool.name == name && tool.needs_task(server.revision)) {
            params["task"] = json!({});
        }
        self.request("tools/call", params)
    }

    /// Ends the session or the process, and returns the verdict on all of it.
    pub fn close(self) -> anyhow::Result<Report> {
        Ok(self.probe.close()?.report)
    }

    fn read_pages(&mut self, kind: ListKind, listing: &mut Listing) -> Result<(), Failure> {
        let (method, member) = (kind.method(), kind.members().0);
        let (mut params, mut cursors) = (json!({}), BTreeSet::new());
        while cursors.len() < MAX_PAGES {
            let mut page = match self.request(method, params) {
                // Many servers that declare resources have no templates to list.
                Err(Failure::Error(error))
                    if kind == ListKind::Templates && cursors.is_empty() && error["code"] == code::METHOD_NOT_FOUND =>
                {
                    return Ok(());
                }
                page => page?.result,
            };
            let Some(items) = page.get_mut(member).and_then(Value::as_array_mut) else {
                return Err(Failure::Other(format!("the result of `{method}` has no array `{member}`")));
            };
            listing.items.append(items);
            if cursors.is_empty() {
                listing.first_page = listing.items.len();
            }
            let Some(cursor) = page["nextCursor"].as_str() else { return Ok(()) };
            if !cursors.insert(cursor.to_owned()) {
                return Err(Failure::Other(format!("the pages of `{method}` lead back to an earlier cursor")));
            }
            params = json!({"cursor": cursor});
        }
        Err(Failure::Other(format!("`{method}` has more than {MAX_PAGES} pages")))
    }
}

pub fn delete_capture(report: &Report) {
    report.sources.iter().for_each(|path| drop(std::fs::remove_file(path)));
}
