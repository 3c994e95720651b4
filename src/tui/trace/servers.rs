//! The sources of a trace, their launches, and the servers that those belong to.

use std::sync::Arc;

use url::Url;

use super::{Kind, NOTHING, Negotiated, Phase, Row, Trace, label};
use crate::capture::record::Preamble;
use crate::engine::{Outcome, OutcomeStatus, Report};
use crate::protocol::Side;
use crate::report::outcomes;
use crate::source::http::Origin;
use crate::state::{Id, Stage};
use crate::syntax::pseudonym;
use crate::tui::wording;

/// Later ones keep their rows and findings, but have no line in the overview and nothing of theirs clears.
const MAX_SERVERS: usize = 1024;

/// One capture.
pub struct Source {
    pub phase: Phase,
    pub resent: Option<Resent>,
}

/// What a capture was made for, if it holds a call that was sent from the screen.
#[derive(Clone)]
pub struct Resent {
    /// Counts the calls that were sent.
    pub number: u32,
    pub server: u32,
    /// The recorded row that tells where the server is.
    pub origin: u32,
    /// The row that it is compared with.
    pub repeats: u32,
    pub method: String,
    /// Its own row and its identity, once it has been seen.
    pub call: Option<(u32, u64)>,
}

/// The records that follow one header.
#[derive(Clone, Copy)]
pub struct Launch {
    pub source: u32,
    pub server: u32,
    /// The record of the header.
    pub header: u32,
    /// When it began, in the trace's time.
    pub start: u64,
    pub has_exited: bool,
}

#[derive(Default)]
pub struct Server {
    /// Its configured name, or else its command or URL.
    pub title: String,
    is_named: bool,
    /// As an outcome spells it.
    command: String,
    /// The digest of its URL, or of its command and folder.
    address: u64,
    pub has_url: bool,
    /// The port, if it listens on this machine.
    pub local_port: Option<u16>,
    /// The latest that was recorded, rather than started from the screen.
    pub launch: u32,
    pub launches: u64,
    /// Of the capture that holds that launch.
    pub report: Option<Arc<Report>>,
    /// Of the latest call that was sent from the screen, until the client makes another.
    pub resent: Option<Outcome>,
    pub negotiated: Negotiated,
    pub last_call: u32,
    /// When it last answered over HTTP, and whether it has been out of reach since.
    pub answered: Option<u64>,
    pub is_away: bool,
    restarted: Option<u64>,
}

/// How a server stands.
pub struct Standing<'a> {
    pub name: String,
    pub outcome: &'a Outcome,
    pub is_live: bool,
    /// The outcome is that of a call that was sent from the screen.
    pub is_resent: bool,
}

impl Standing<'_> {
    /// A server that has never opened, for a known cause, is dead even if it may yet come up.
    pub fn is_dead(&self) -> bool {
        self.outcome.status() == OutcomeStatus::Failed
            || self.outcome.opened.is_none() && !self.outcome.is_usable && self.outcome.problem().is_some()
    }

    /// Its host has none of its tools, even if a call from the screen has listed them.
    pub fn never_opened(&self) -> bool {
        self.is_dead() && self.outcome.opened.is_none() && !self.outcome.is_usable
    }

    /// The worst comes first.
    pub fn rank(&self) -> u32 {
        if self.is_dead() { 0 } else { 1 + u32::from(self.outcome.status() == OutcomeStatus::Worked) }
    }
}

impl Server {
    fn outcome(&self) -> Option<&Outcome> {
        let all = outcomes::worst_first(self.report.as_ref()?);
        let is_own = |outcome: &&&Outcome| match self.is_named {
            true => outcome.configured_name.as_ref() == Some(&self.title),
            false => outcome.address.as_ref() == Some(&self.command),
        };
        all.iter().find(is_own).or(all.first()).copied()
    }

    pub fn configured_name(&self) -> Option<&str> {
        self.is_named.then_some(&self.title)
    }

    /// The name that the host, or else the server itself, gives it.
    pub fn name(&self) -> &str {
        let own = || self.outcome().filter(|_| self.report.iter().all(|report| report.outcomes.len() == 1));
        if self.is_named { &self.title } else { own().and_then(|own| own.name.as_deref()).unwrap_or(&self.title) }
    }
}

impl Trace {
    pub fn launch(&self, number: u32) -> Option<&Launch> {
        self.launches.get(number)
    }

    pub fn server_number(&self, row: &Row) -> u32 {
        self.launch(row.launch).map_or(NOTHING, |launch| launch.server)
    }

    pub fn server(&self, number: u32) -> Option<&Server> {
        self.servers.get(number as usize)
    }

    pub fn server_name(&self, number: u32) -> &str {
        self.server(number).map_or("", Server::name)
    }

    /// The server of the record at hand.
    pub(super) fn current_server(&mut self) -> Option<&mut Server> {
        let number = self.launch(self.current)?.server;
        self.servers.get_mut(number as usize)
    }

    pub fn has_several_servers(&self) -> bool {
        self.servers.len() > 1
    }

    fn source_of(&self, launch: u32) -> Option<&Source> {
        self.sources.get(&self.launch(launch)?.source)
    }

    /// `None` for a launch that was only recorded.
    pub fn resent(&self, launch: u32) -> Option<&Resent> {
        self.source_of(launch)?.resent.as_ref()
    }

    pub fn phase_of(&self, launch: u32) -> Phase {
        let has_exited = self.launch(launch).is_some_and(|launch| launch.has_exited);
        self.source_of(launch).filter(|_| !has_exited).map_or(Phase::Ended, |source| source.phase)
    }

    /// Makes the launch the current one. `header` is the number of the preamble's record.
    pub(super) fn begin_launch(&mut self, source: u32, header: u32, preamble: &Preamble, file: &str) -> u32 {
        let began = preamble.started_date_time;
        self.epoch = self.epoch.or(began.filter(|_| self.launches.numbers().is_empty()));
        let since_epoch = |(began, epoch): (jiff::Timestamp, _)| began.duration_since(epoch).as_micros();
        let start = began.zip(self.epoch).map_or(self.clock, |both| since_epoch(both).try_into().unwrap_or(0));
        let resent = self.sources.get(&source).and_then(|source| Some(source.resent.as_ref()?.server));
        let server = resent.unwrap_or_else(|| self.server_of(preamble, file));
        let launch = self.launches.push(Launch { source, server, header, start, has_exited: false });
        (self.current, self.version) = (launch, self.version + 1);
        if resent.is_some() {
            self.announce(Kind::Notice, start, "mcplint opens a session of its own");
            return launch;
        }
        self.preamble.clone_from(preamble);
        let Some(known) = self.servers.get_mut(server as usize) else { return launch };
        let earlier = std::mem::replace(&mut known.launch, launch);
        (known.launches, known.resent, known.local_port) = (known.launches + 1, None, local_port(preamble));
        let text = match (preamble.upstream.is_some(), self.phase_of(earlier)) {
            _ if earlier == NOTHING => return launch,
            (true, _) => "a new recording of the server began",
            (false, Phase::Ended) => "the server restarted",
            (false, _) => "the server was started again",
        };
        self.announce(Kind::Restart, start, text);
        launch
    }

    fn announce(&mut self, kind: Kind, at: u64, text: &str) {
        let gist = self.keep_gist(text);
        self.add(Row { gist, ..Row::new(kind, Side::Server, at) }, NOTHING);
    }

    /// A configured name outlives a change of command, since that is how a dead server is often cured.
    fn server_of(&mut self, preamble: &Preamble, file: &str) -> u32 {
        let address = match (&preamble.upstream, &preamble.command[..]) {
            (None, []) => Id::digest(file),
            (url, command) => Id::digest(&pseudonym::blanked(&format!("{url:?} {command:?} {:?}", preamble.cwd))),
        };
        let (is_named, title) = (preamble.name.is_some(), label(&wording::title(preamble, file)));
        let is_namesake = |known: &Server| known.is_named == is_named && (!is_named || known.title == title);
        let is_replaced =
            |known: &Server| is_named && is_namesake(known) && self.phase_of(known.launch) == Phase::Ended;
        let same = self.servers.iter().position(|known| is_namesake(known) && known.address == address);
        if let Some(index) = same.or_else(|| self.servers.iter().position(is_replaced)) {
            self.servers[index].address = address;
            return index as u32;
        }
        if self.servers.len() == MAX_SERVERS {
            self.notice("there are more servers than the TUI lists; the report has them all");
            return NOTHING;
        }
        self.servers.push(Server {
            title,
            is_named,
            command: label(&preamble.command.join(" ")),
            address,
            has_url: preamble.upstream.is_some(),
            launch: NOTHING,
            last_call: NOTHING,
            ..Server::default()
        });
        self.servers.len() as u32 - 1
    }

    /// Marks the restart of an HTTP server that was last known to run at `since`, unless that is marked already.
    pub fn note_restart(&mut self, number: u32, since: u64, at: u64, sign: &str) {
        let Some(server) = self.servers.get_mut(number as usize) else { return };
        if server.restarted.is_none_or(|marked| marked <= since) {
            server.restarted = Some(at.max(since + 1));
            let current = std::mem::replace(&mut self.current, server.launch);
            self.announce(Kind::Restart, at, sign);
            self.current = current;
        }
    }

    pub fn standing(&self, number: u32) -> Option<Standing<'_>> {
        let server = self.server(number)?;
        let is_live = self.phase_of(server.launch) != Phase::Ended;
        Some(self.after_resend(number, server.name().to_owned(), server.outcome()?, is_live))
    }

    /// Those of all servers, worst first. One capture may hold several, such as that of a forward proxy.
    pub fn standings(&self) -> Vec<Standing<'_>> {
        let lone = if self.report.outcomes.len() == 1 { (self.servers.len() as u32).wrapping_sub(1) } else { NOTHING };
        let standing = |outcome| {
            self.after_resend(lone, outcomes::short_title(&self.report, outcome), outcome, self.phase != Phase::Ended)
        };
        let mut all = match self.is_of_folder {
            true => Vec::from_iter((0..self.servers.len() as u32).filter_map(|number| self.standing(number))),
            false => self.report.outcomes.iter().map(standing).collect(),
        };
        all.sort_by_key(Standing::rank);
        all
    }

    /// A call of ours speaks only for a server that failed in use. One that its host cannot start is still dead there.
    fn after_resend<'a>(&'a self, number: u32, name: String, outcome: &'a Outcome, is_live: bool) -> Standing<'a> {
        let is_cured = outcome.problem().is_some_and(|problem| {
            let mut found = self.marks.found.iter().filter(|found| found.server == number && !found.is_cleared());
            problem.stage == Stage::Call
                && problem.rule.is_none_or(|rule| found.all(|found| found.finding.rule.index != rule.index))
        });
        let resent = self.server(number).and_then(|server| server.resent.as_ref());
        let has_served = |resent: &&Outcome| resent.calls.is_some_and(|calls| calls.succeeded > 0);
        let resent = resent.filter(|resent| is_cured && resent.status() == OutcomeStatus::Worked).filter(has_served);
        Standing { name, outcome: resent.unwrap_or(outcome), is_live, is_resent: resent.is_some() }
    }
}

fn local_port(preamble: &Preamble) -> Option<u16> {
    let origin = Origin::of(&Url::parse(preamble.upstream.as_ref()?).ok()?)?;
    origin.is_this_machine().then(|| origin.port())
}
