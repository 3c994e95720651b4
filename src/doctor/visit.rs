//! Opens one server and reads its lists. No tool is called.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::endpoint;
use super::fault::{Fault, looked_for};
use super::launch::Launch;
use crate::engine::Report;
use crate::probe::{ClientSession, Failure, Listing, NoUser, Opening, ProbeContext, delete_capture};
use crate::protocol::doctor::ENTRY_CHECKED;
use crate::report::doctor::ToolCheck;
use crate::state::{ListKind, Transport};

/// A server that has answered on one transport is running, so it gets only this long on the other.
const OTHER_TRANSPORT_LIMIT: Duration = Duration::from_secs(10);

pub struct Visit {
    pub launch: Launch,
    pub context: Arc<ProbeContext>,
    pub state: State,
    /// The server's tools, as it listed them.
    pub listing: Listing,
    /// The same, once they have been compared.
    pub tools: Vec<ToolCheck>,
    pub obstacle: Option<Obstacle>,
}

/// What kept a server from opening, where the client knows more of it than the traffic shows.
pub enum Obstacle {
    /// It answered 401, and the client could not get past that for this reason.
    Unauthorized(String),
    Timeout,
}

pub enum State {
    Open(Box<ClientSession>),
    Closed(Box<Report>),
}

impl Visit {
    pub fn begin(context: Arc<ProbeContext>, mut launch: Launch) -> anyhow::Result<Visit> {
        let checked = launch.entry.as_ref().map(|_| looked_for(ENTRY_CHECKED));
        launch.opening.actions = checked.into_iter().chain(launch.faults.iter().map(Fault::action)).collect();
        let (mut listing, mut obstacle, started) = (Listing::default(), None, Instant::now());
        let opened = launch.target.as_ref().map(|_| ClientSession::open(&context, &launch.opening, Arc::new(NoUser)));
        let state = match opened.transpose()? {
            None => State::Closed(ClientSession::record_only(&context, &launch.opening.actions)?.into()),
            Some(Ok(mut session)) => {
                listing = read(&mut session);
                State::Open(session.into())
            }
            Some(Err(unopened)) => {
                obstacle = match unopened.status {
                    Some(401) => Some(Obstacle::Unauthorized(unopened.why)),
                    None if started.elapsed() >= launch.opening.limit => Some(Obstacle::Timeout),
                    _ => None,
                };
                let is_reached = unopened.report.outcomes.iter().any(|outcome| outcome.is_reached);
                let may_be_other = is_reached && !matches!(unopened.status, Some(401 | 403));
                let other = if may_be_other { try_other_transport(&context, &mut launch)? } else { None };
                other.iter().for_each(|_| delete_capture(&unopened.report));
                State::Closed(other.unwrap_or(unopened.report).into())
            }
        };
        Ok(Visit { launch, context, state, listing, tools: Vec::new(), obstacle })
    }

    pub fn session(&mut self) -> Option<&mut ClientSession> {
        match &mut self.state {
            State::Open(session) => Some(session),
            State::Closed(_) => None,
        }
    }
}

/// Reads every list and every view, and returns the tools. The engine judges what fails.
fn read(session: &mut ClientSession) -> Listing {
    // After one timeout, the other lists would only take as long again.
    let is_stuck = |listing: &Listing| matches!(listing.failure, Some(Failure::Other(_) | Failure::Interrupted));
    let tools = session.list(ListKind::Tools);
    let mut others = ListKind::ALL.into_iter().filter(|kind| *kind != ListKind::Tools);
    if !is_stuck(&tools) && !others.any(|kind| is_stuck(&session.list(kind))) {
        let server = session.server();
        let _ = session.probe().read_views(&server);
    }
    tools
}

/// Returns the report of an opening on the transport that the entry does not name, if that one works.
fn try_other_transport(context: &Arc<ProbeContext>, launch: &mut Launch) -> anyhow::Result<Option<Report>> {
    let other = match launch.opening.transport {
        Some(Transport::StreamableHttp) => Transport::HttpSse,
        Some(Transport::HttpSse) => Transport::StreamableHttp,
        _ => return Ok(None),
    };
    let (fault, limit) =
        (endpoint::wrong_transport(launch.host, other), launch.opening.limit.min(OTHER_TRANSPORT_LIMIT));
    let mut opening = Opening { transport: Some(other), limit, ..launch.opening.clone() };
    opening.actions.push(fault.action());
    match ClientSession::open(context, &opening, Arc::new(NoUser))? {
        Ok(session) => {
            launch.faults.insert(0, fault);
            session.close().map(Some)
        }
        Err(unopened) => {
            delete_capture(&unopened.report);
            Ok(None)
        }
    }
}
