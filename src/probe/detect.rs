//! Finds out which eras and transports a server speaks, by opening each.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::client::Cutoff;
use super::context::load_adjusted;
use super::session::ProbeSession;
use super::{Case, Outcome, ProbeContext, Server, Stop, Target};
use crate::engine::Report;
use crate::protocol::Revision;
use crate::state::Transport;

/// Once one era is open, another gets this and twice the time that took. Silence is a legal refusal.
const OTHER_ERA_TIMEOUT: Duration = Duration::from_secs(1);

/// One way in which the server can be spoken to.
pub struct Era {
    pub server: Arc<Server>,
    pub cases: Vec<Case>,
    pub(super) session: Option<ProbeSession>,
}

/// The eras that the server speaks, the newest first, or why it speaks none.
pub enum Detected {
    Eras { eras: Vec<Era>, runs_alone: bool },
    Nothing { why: String, report: Box<Report> },
}

struct Trial {
    session: ProbeSession,
    outcome: Outcome<Server>,
}

impl Trial {
    fn has_exited(&self) -> bool {
        let probe = &self.session.probe;
        matches!(self.outcome, Err(Stop::Gone)) && !probe.has_answered() && !probe.cutoff.has_come()
    }
}

impl Era {
    pub fn discard(self) -> anyhow::Result<()> {
        self.session.map_or(Ok(()), ProbeSession::discard)
    }
}

pub fn detect(context: &Arc<ProbeContext>) -> anyhow::Result<Detected> {
    let (mut trials, runs_alone) = match &context.target {
        Target::Url(_) => (over_http(context)?, true),
        Target::Command(_) => over_stdio(context)?,
    };
    let discovered = trials.first().and_then(|trial| trial.outcome.as_ref().ok());
    let versions = discovered.map(|server| server.versions.clone()).unwrap_or_default();
    let mut count = trials.iter().filter(|trial| trial.outcome.is_ok()).count();
    if count > 1 && discovered.is_some_and(|server| server.disowns(server.revision)) {
        trials.remove(0).session.discard()?;
        count -= 1;
    }
    if count == 0 {
        return explain(trials);
    }
    let mut eras = Vec::new();
    for Trial { mut session, outcome } in trials {
        let Ok(server) = outcome else {
            session.discard()?;
            continue;
        };
        let (is_newest_era, is_only_era) = (eras.is_empty(), count == 1);
        let server = Arc::new(Server { is_newest_era, is_only_era, versions: versions.clone(), ..server });
        session.probe.server = Arc::clone(&server);
        eras.push(Era { server, cases: Vec::new(), session: Some(session) });
    }
    Ok(Detected::Eras { eras, runs_alone })
}

/// One at a time, so that whatever happens to the server has one cause.
fn over_http(context: &Arc<ProbeContext>) -> anyhow::Result<Vec<Trial>> {
    let mut trials: Vec<Trial> = Vec::new();
    for (transport, revision) in [
        (Transport::StreamableHttp, Revision::V2025_11_25),
        (Transport::StreamableHttp, Revision::V2026_07_28),
        (Transport::HttpSse, Revision::V2025_11_25),
    ] {
        let cutoff = Cutoff::default();
        if transport == Transport::HttpSse && trials.iter().any(|trial| trial.outcome.is_ok()) {
            cutoff.0.get_or_init(|| Instant::now() + load_adjusted(OTHER_ERA_TIMEOUT / 2));
        }
        trials.push(try_era(context, transport, revision, &cutoff)?);
    }
    trials.swap(0, 1);
    Ok(trials)
}

/// Both eras at once, in a process each. If just one of those exits, the server may hold a lock or a port.
fn over_stdio(context: &Arc<ProbeContext>) -> anyhow::Result<(Vec<Trial>, bool)> {
    let cutoff = Cutoff::default();
    let launch = |revision| try_era(context, Transport::Stdio, revision, &cutoff);
    let trials = std::thread::scope(|scope| {
        let stateless = scope.spawn(|| launch(Revision::V2026_07_28));
        let handshake = launch(Revision::V2025_11_25);
        let stateless = stateless.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        anyhow::Ok(vec![stateless?, handshake?])
    })?;
    if trials.iter().filter(|trial| trial.has_exited()).count() != 1 {
        return Ok((trials, false));
    }
    trials.into_iter().try_for_each(|trial| trial.session.discard())?;
    let (mut trials, cutoff) = (Vec::new(), Cutoff::default());
    for revision in [Revision::V2025_11_25, Revision::V2026_07_28] {
        let mut trial = try_era(context, Transport::Stdio, revision, &cutoff)?;
        trial.session.probe.stop_process();
        trials.insert(0, trial);
    }
    Ok((trials, true))
}

fn try_era(
    context: &Arc<ProbeContext>,
    transport: Transport,
    revision: Revision,
    cutoff: &Cutoff,
) -> anyhow::Result<Trial> {
    let url = context.target.url().cloned();
    let server = Arc::new(Server::at(transport, revision, url, Arc::clone(&context.options)));
    let started = Instant::now();
    let mut session = ProbeSession::begin(context, &server, revision)?;
    session.probe.cutoff = cutoff.clone();
    let outcome = session.probe.explore();
    if outcome.is_ok() {
        cutoff.0.get_or_init(|| Instant::now() + load_adjusted(OTHER_ERA_TIMEOUT) + started.elapsed() * 2);
    }
    Ok(Trial { session, outcome })
}

/// The report is that of the handshake, which nearly every server means to answer.
fn explain(mut trials: Vec<Trial>) -> anyhow::Result<Detected> {
    let Trial { session, outcome } = trials.remove(1);
    let other = trials.first().and_then(|trial| trial.outcome.as_ref().err().cloned());
    trials.into_iter().try_for_each(|trial| trial.session.discard())?;
    let report = Box::new(session.close()?.closed.report);
    let why = match (outcome.err(), other) {
        (Some(Stop::OutOfTime), _) => "stopped before the server had answered; see --total-timeout".to_owned(),
        (Some(Stop::Skipped(why)), Some(Stop::Skipped(other))) if why.starts_with('`') => {
            format!(
                "the server accepted neither `initialize` nor `server/discover`: {why}, and {other}; check the URL or the command"
            )
        }
        (Some(Stop::Skipped(why)), _) => why,
        _ => "the server exited before it could be probed; run its command by hand, and give it the variables \
              that it needs with --env"
            .to_owned(),
    };
    Ok(Detected::Nothing { why, report })
}
