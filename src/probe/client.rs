//! A client that is well behaved, except where a case tells it not to be.

mod accounting;
mod builders;
mod completion;
mod dispatch;
mod follow_up;
mod logging_in;
mod opening;
mod ordinary;
mod responder;
mod waiting;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use anyhow::Context;
use serde_json::Value;
use url::Url;

use super::answer::Sent;
use super::budget::Allowance;
use super::plan::OPENING;
use super::record::{CaseRecorder, Observation};
use super::transport::{EventSender, HttpTransport, RequestError, StdioTransport, TransportEvent};
use super::{Identity, ProbeContext, Reply, Server, Target, User};
use crate::capture::provocation;
use crate::capture::record::{Action, ActionKind, End, EndReason};
use crate::engine::Report;
use crate::protocol::Revision;
use crate::source::http::Origin;
use crate::syntax::text::quote;
pub use completion::{Completed, Failure};
pub use follow_up::{ToolBehavior, task_id};
pub use opening::Cutoff;
pub use responder::ElicitationAction;

/// Far above the ids of cases, and within 32 bits.
const FIRST_UNCOUNTED_ID: u64 = 1_000_000_000;

pub type Outcome<T = ()> = Result<T, Stop>;

pub(super) const DOWN: &str = "the server could not be reached again";

/// Why a case ends early.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    Skipped(String),
    OutOfTime,
    /// The process or the session is lost. If the server is to blame, the capture says so.
    Gone,
    /// No new connection could be opened.
    Down,
}

impl Stop {
    pub fn skipped(reason: &str) -> Stop {
        Stop::Skipped(reason.to_owned())
    }
}

pub trait OrSkip<T> {
    fn or_skip(self, reason: &str) -> Outcome<T>;
}

impl<T> OrSkip<T> for Option<T> {
    fn or_skip(self, reason: &str) -> Outcome<T> {
        self.ok_or_else(|| Stop::skipped(reason))
    }
}

/// A request whose reply has not been collected.
#[derive(Clone, Copy)]
pub struct Pending(u64);

/// What has arrived so far in reply to one request.
#[derive(Default)]
pub struct InFlight {
    /// The JSON-RPC ids in it that are not answered yet.
    ids: Vec<Value>,
    progress_token: Value,
    /// It is owed a JSON-RPC response.
    is_request: bool,
    is_uncounted: bool,
    pub reply: Reply,
    pub is_over: bool,
    pub error: Option<RequestError>,
    pub progress: u64,
    /// The id of the latest event on its stream. `retry` is how long the server asks us to wait before resuming.
    pub event_id: Option<String>,
    retry: Duration,
}

enum Connection {
    Stdio(StdioTransport),
    Http(HttpTransport),
    /// A user's command could not be started, for this reason.
    Unstarted(String),
}

/// How much was sent and answered, without what depends on timing.
#[derive(Clone, Copy, Default)]
pub struct Traffic {
    pub exchanges: u64,
    pub messages: u64,
}

/// One connection: a process, a session, or for the stateless era just a capture.
pub struct Probe {
    context: Arc<ProbeContext>,
    /// Whom the client acts for. `None` in a probe, which makes up its answers.
    user: Option<Arc<dyn User>>,
    pub identity: Identity,
    pub(super) server: Arc<Server>,
    pub(super) record: CaseRecorder,
    connection: Connection,
    inbox: Receiver<TransportEvent>,
    /// The agreed revision or, before the handshake, the one to ask for.
    revision: Revision,
    /// Where messages are posted.
    url: Option<Url>,
    session: Option<String>,
    /// The number of the GET request whose stream carries the server's own messages.
    stream: Option<u64>,
    pub(super) is_open: bool,
    pub(super) is_lost: bool,
    /// It declares MCP Apps. Clear this before the opening, to see what a host without them gets.
    pub declares_apps: bool,
    /// A request of the current case has timed out.
    pub(super) has_timed_out: bool,
    is_closing: bool,
    /// What is sent now tidies up, so it goes out even after Ctrl-C.
    is_ending: bool,
    /// How long a user's server may take to open.
    opening_limit: Option<Duration>,
    /// The status with which the latest attempt to open was refused.
    pub(super) refusal_status: Option<u16>,
    /// The capture holds the steps of a login.
    pub(super) has_logged_in: bool,
    /// Why the login got nowhere, which is then not tried again.
    login_failure: Option<Stop>,
    /// When the server last reported progress, or the user answered it.
    last_activity: Cell<Instant>,
    /// The opening is over, or was left to the case.
    is_in_case: bool,
    flights: BTreeMap<u64, InFlight>,
    /// How many requests have been sent.
    pub(super) sent: u64,
    last_id: Cell<u64>,
    last_uncounted_id: Cell<u64>,
    traffic: Traffic,
    /// How long the server took over its first answer.
    pub(super) startup: Option<Duration>,
    /// How long its slowest list took.
    list_time: Duration,
    launched: Instant,
    /// A request that seemed dropped may still be answered until then.
    late_answer_deadline: Instant,
    pub(super) cutoff: Cutoff,
    pub(super) elicitation: ElicitationAction,
    /// How often the server has sent each method.
    received: BTreeMap<&'static str, u64>,
    subscription_messages: u64,
    pub(super) behaviors: BTreeMap<String, ToolBehavior>,
    pub(super) allowance: Allowance,
    /// The requests of the current attempt.
    pub(super) requests: Vec<Sent>,
    /// The server has exited unasked, or stopped answering.
    pub(super) has_gone_down: bool,
    /// Ids that the server made up, which differ from run to run.
    volatile: Vec<String>,
}

pub struct Closed {
    pub report: Report,
    pub observations: Vec<Observation>,
    pub traffic: Traffic,
    pub volatile: Vec<String>,
}

impl Probe {
    /// Launches the server if it is a command, and sends nothing.
    pub(super) fn connect(
        context: &Arc<ProbeContext>,
        server: Arc<Server>,
        revision: Revision,
        user: Option<Arc<dyn User>>,
    ) -> anyhow::Result<Self> {
        let record = CaseRecorder::start(context, server.url.as_ref(), user.is_some())?;
        let (events, inbox) = EventSender::new();
        let connection = match (Connection::new(context, &record, events), &context.target) {
            (Err(error), Target::Command(words)) if user.is_some() => {
                let program = words.first().map(|word| word.to_string_lossy()).unwrap_or_default();
                let detail = Some(format!("{program}: {}", error.root_cause()));
                record.recorder.pipes().end(End { detail, ..End::new(EndReason::Undelivered, None) });
                Connection::Unstarted(format!("{error:#}"))
            }
            (connection, _) => connection.inspect_err(|_| record.recorder.stop())?,
        };
        Ok(Probe {
            context: Arc::clone(context),
            user,
            identity: context.options.identity.clone(),
            url: server.url.clone(),
            server,
            record,
            connection,
            inbox,
            revision,
            session: None,
            stream: None,
            is_open: false,
            is_lost: false,
            declares_apps: true,
            has_timed_out: false,
            is_closing: false,
            is_ending: false,
            opening_limit: None,
            refusal_status: None,
            has_logged_in: false,
            login_failure: None,
            last_activity: Cell::new(Instant::now()),
            is_in_case: false,
            flights: BTreeMap::new(),
            sent: 0,
            last_id: Cell::new(0),
            last_uncounted_id: Cell::new(FIRST_UNCOUNTED_ID),
            traffic: Traffic::default(),
            startup: None,
            list_time: Duration::ZERO,
            launched: Instant::now(),
            late_answer_deadline: Instant::now(),
            cutoff: Cutoff::default(),
            elicitation: ElicitationAction::default(),
            received: BTreeMap::new(),
            subscription_messages: 0,
            behaviors: BTreeMap::new(),
            allowance: Allowance::default(),
            requests: Vec::new(),
            has_gone_down: false,
            volatile: Vec::new(),
        })
    }

    pub fn server(&self) -> Arc<Server> {
        Arc::clone(&self.server)
    }

    pub fn revision(&self) -> Revision {
        self.revision
    }

    /// Tells the rules what the wire cannot show.
    pub fn action(&mut self, subject: &str, detail: Option<String>) {
        self.has_gone_down |= matches!(subject, provocation::GONE | provocation::STALLED);
        self.record.recorder.action(Action::new(ActionKind::Provoke, subject, detail));
    }

    /// What follows belongs to the case `name`. Request ids start from a round number, so that they
    /// do not depend on how often earlier cases had to ask.
    pub(super) fn begin(&mut self, name: &str) {
        self.record.begin(name);
        self.is_in_case = name != OPENING;
        self.last_id.update(|id| (id + 1).next_multiple_of(1000));
        (self.elicitation, self.has_timed_out) = (ElicitationAction::default(), false);
    }

    pub(super) fn close(mut self) -> anyhow::Result<Closed> {
        let _ = self.pause(self.late_answer_deadline.saturating_duration_since(Instant::now()));
        if self.user.is_some() {
            self.end();
        }
        self.record.recorder.stop();
        if !self.is_lost && self.user.is_none() {
            let _ = self.end_session();
        }
        drop(self.connection);
        let (report, observations) = self.record.finish()?;
        Ok(Closed { report, observations, traffic: self.traffic, volatile: self.volatile })
    }
}

impl Connection {
    fn new(context: &Arc<ProbeContext>, record: &CaseRecorder, events: EventSender) -> anyhow::Result<Connection> {
        match &context.target {
            Target::Url(url) => {
                let origin = Origin::of(url).context("the URL must start with http:// or https://")?;
                Ok(Connection::Http(HttpTransport::new(Arc::clone(context), origin, record.recorder.clone(), events)))
            }
            Target::Command(words) => {
                let launched = StdioTransport::launch(words, &context.options, record.recorder.pipes(), events);
                launched.map(Connection::Stdio).with_context(|| {
                    let program = quote(&words.first().map(|word| word.to_string_lossy()).unwrap_or_default());
                    format!(
                        "cannot start {program} (check the name and PATH; the words after -- are not read by a shell)"
                    )
                })
            }
        }
    }
}
