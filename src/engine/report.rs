//! What the engine concluded: findings, each server's outcome, coverage and notes.

mod merge;
mod unseen;

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexSet;
use serde::Serialize;

use super::outcome::Outcome;
use super::policy::{Excused, Policy};
use crate::capture::record::{Gap, GapReason, MAX_FRAME_BYTES};
use crate::protocol::names::meta;
use crate::protocol::{Revision, Revisions, Side};
use crate::rulebook::directories::Directory;
use crate::rulebook::known::{self, Sign};
use crate::rulebook::ledger::Clause;
use crate::rulebook::{Class, Level, RuleInfo};
use crate::rules::{Findings, Violation};
use crate::state::{Evidence, Message};
use crate::syntax::text::tidy;
use unseen::Unseen;

/// Later occurrences of a finding are only counted.
pub const LISTED_OCCURRENCES: usize = 20;
/// Past this many findings, a rule's new topics fold into one.
const MAX_FINDINGS: usize = 1000;
/// Later notes and peers are left out. The count of unchecked messages stays exact.
const MAX_NOTES: usize = 50;
const MAX_PEERS: usize = 16;

/// How much a finding matters to the user, least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Advice,
    Warning,
    Error,
}

impl From<Level> for Severity {
    fn from(level: Level) -> Severity {
        match level {
            Level::Advice => Severity::Advice,
            Level::Should => Severity::Warning,
            Level::Must => Severity::Error,
        }
    }
}

impl Severity {
    /// The severity of a violation of `rule` at `level`, unless the settings say otherwise.
    pub fn of(rule: &RuleInfo, level: Level) -> Severity {
        match rule.class {
            Class::Failure => Severity::Error,
            Class::Disruption => Severity::Warning.max(level.into()),
            _ => level.into(),
        }
    }
}

/// One mistake, with all of its repeats.
#[derive(Clone, Debug)]
pub struct Finding {
    /// Its place in [`Report::findings`].
    pub index: usize,
    pub rule: &'static RuleInfo,
    pub level: Level,
    pub severity: Severity,
    pub side: Side,
    /// That of its first occurrence.
    pub revision: Revision,
    /// Those of all its occurrences.
    pub revisions: Revisions,
    pub topic: String,
    /// The hosts whose limit it is, by name.
    pub hosts: Vec<&'static str>,
    /// The traffic leaves it in doubt, so it does not cap the grade.
    pub is_doubtful: bool,
    /// It harms no correct client. Its severity is advice, it fails no run, and views fold it away.
    pub is_pedantic: bool,
    /// The message of the first occurrence.
    pub message: String,
    pub help: String,
    /// The ids by which the rule named the clause that the first occurrence broke.
    pub clauses: Vec<&'static str>,
    pub count: u64,
    /// The first [`LISTED_OCCURRENCES`].
    pub occurrences: Vec<Occurrence>,
}

#[derive(Clone, Debug)]
pub struct Occurrence {
    /// An index into [`Report::sources`].
    pub source: usize,
    /// The configured name of the server in whose capture it is.
    pub server: Option<String>,
    pub message: String,
    pub evidence: Evidence,
    pub related: Vec<(Evidence, String)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Summary {
    /// HTTP exchanges of MCP or authorization, and requests on stdio.
    pub exchanges: u64,
    pub messages: u64,
    /// Messages that were forwarded but not judged.
    pub unchecked: u64,
}

/// A rule that had something to judge of one side. Rules without a tally were not exercised.
#[derive(Clone, Copy, Debug)]
pub struct Tally {
    pub rule: &'static RuleInfo,
    pub side: Side,
    /// The strongest at which it was broken or, if it passed, exercised.
    pub level: Level,
    /// The strongest at which it was exercised, whatever came of it.
    pub exercised: Level,
    pub failed: bool,
    /// It was broken as a MUST or as an error, even if that was excused.
    pub is_error: bool,
    /// It was broken, but only in ways that are pedantic, so it is left out of the score.
    pub is_pedantic: bool,
}

impl Tally {
    fn passed(rule: &'static RuleInfo, side: Side, level: Level) -> Tally {
        Tally { rule, side, level, exercised: level, failed: false, is_error: false, is_pedantic: false }
    }

    fn broken(self, severity: Severity, is_doubtful: bool, is_pedantic: bool) -> Tally {
        let is_error = self.level == Level::Must && !is_doubtful && !is_pedantic || severity == Severity::Error;
        Tally { failed: true, is_error, is_pedantic, ..self }
    }
}

/// An implementation, by its own account.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Peer {
    pub side: Side,
    pub name: String,
    pub version: String,
}

type FoldKey = (usize, Side, Level, bool, bool, String);

impl Finding {
    /// The clause that was broken, if the rule has any in this revision.
    pub fn clause(&self) -> Option<&'static Clause> {
        self.rule.clause(self.revision, &self.clauses)
    }

    /// The link to the broken clause, or to the rule's source.
    pub fn link(&self) -> Option<String> {
        self.rule.link_to(self.clause(), self.revision)
    }

    /// The configured names of the servers of its listed occurrences, such as "files, notes".
    pub fn servers(&self) -> Option<String> {
        let names = IndexSet::<&str>::from_iter(self.occurrences.iter().filter_map(|seen| seen.server.as_deref()));
        (!names.is_empty()).then(|| Vec::from_iter(names).join(", "))
    }

    fn fold_key(&self) -> FoldKey {
        (self.rule.index, self.side, self.level, self.is_doubtful, self.is_pedantic, self.topic.clone())
    }

    /// Returns true if it fails a run whose least failing severity is `least`.
    pub fn reaches(&self, least: Severity) -> bool {
        !self.is_pedantic && self.severity >= least
    }
}

#[derive(Clone, Debug, Default)]
pub struct Report {
    pub sources: Vec<String>,
    /// The id of each source. It tells apart sources of one name, such as the launches in a capture.
    pub source_ids: Vec<usize>,
    pub summary: Summary,
    /// One for each server, in the order they were first seen.
    pub outcomes: Vec<Outcome>,
    /// In the order they were first seen.
    pub findings: Vec<Finding>,
    /// What exceptions and the baseline kept out of `findings`. Its rules count as failed.
    pub excused: Excused,
    pub coverage: Vec<Tally>,
    /// Those whose checklists the user asked for.
    pub directories: Vec<&'static Directory>,
    /// It is kept only for those.
    pub unseen: Unseen,
    pub peers: Vec<Peer>,
    /// What the servers' errors have shown of their SDKs.
    pub signs: BTreeSet<&'static Sign>,
    pub revisions: Revisions,
    /// What limited the judging: gaps, bounds reached, our own bugs.
    pub notes: Vec<String>,
    /// Why mcplint itself could not judge some of the traffic.
    missed: Vec<String>,
    /// The user lets a run pass, and be graded, in spite of that.
    pub accepts_incomplete: bool,
    /// Some MCP or authorization traffic reached its peer. A report without any never passes.
    pub saw_traffic: bool,
    /// That of the capture which is being judged, for its occurrences.
    pub(super) configured_name: Option<String>,
    folds: BTreeMap<FoldKey, usize>,
}

impl Report {
    pub fn new(source: String) -> Report {
        Report { sources: vec![source], source_ids: vec![0], ..Report::default() }
    }

    /// Counts the findings of this severity, and not their occurrences.
    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }

    /// Whether there is something to grade: traffic, or the failure that kept it from happening.
    pub fn has_verdict(&self) -> bool {
        self.saw_traffic || self.findings.iter().any(|finding| finding.rule.is_failure())
    }

    /// What makes the run incomplete, a clause each.
    pub fn missed(&self) -> Vec<String> {
        self.missed.clone()
    }

    /// Whether the run is incomplete, and the user has not accepted that.
    pub fn is_inconclusive(&self) -> bool {
        !self.accepts_incomplete && !self.missed.is_empty()
    }

    pub fn note(&mut self, note: impl Into<String>) {
        let note = note.into();
        if self.notes.len() < MAX_NOTES && !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Counts the violation if the policy excuses it, and says whether it does.
    pub(super) fn excuses(&mut self, violation: &Violation, policy: &Policy) -> bool {
        let is_excused = self.excused.takes(violation, &policy.exceptions);
        if is_excused {
            let tally = Tally::passed(violation.rule, violation.side, violation.level);
            self.add_tally(tally.broken(policy.severity(violation), violation.is_doubtful, violation.is_pedantic));
        }
        is_excused
    }

    pub(super) fn add(&mut self, violation: Violation, severity: Severity) -> (&Finding, Occurrence) {
        let (is_doubtful, is_pedantic) = (violation.is_doubtful, violation.is_pedantic);
        let Violation { rule, level, side, revision, topic, message, help, evidence, related, count, .. } = violation;
        // Checks quote what they repeat from the wire; this holds even when one forgets.
        let sanitize = |text: &str| tidy(text, 600);
        let server = self.configured_name.clone();
        let occurrence = Occurrence { source: 0, server, message: sanitize(&message), evidence, related };
        let finding = Finding {
            index: 0,
            rule,
            level,
            severity,
            side,
            revision,
            revisions: revision.into(),
            topic: sanitize(violation.cause.as_ref().unwrap_or(&topic)),
            is_doubtful,
            is_pedantic,
            message: occurrence.message.clone(),
            help: help.map_or_else(|| rule.help(), |help| sanitize(&help)),
            hosts: violation.hosts,
            clauses: violation.clauses,
            count,
            occurrences: vec![occurrence.clone()],
        };
        (self.fold(finding), occurrence)
    }

    fn fold(&mut self, mut new: Finding) -> &Finding {
        let key = Finding::fold_key;
        if self.findings.len() >= MAX_FINDINGS && !self.folds.contains_key(&key(&new)) {
            new.topic.clear();
        }
        let index = *self.folds.entry(key(&new)).or_insert(self.findings.len());
        match self.findings.get_mut(index) {
            Some(finding) => {
                finding.count += new.count;
                finding.revisions = finding.revisions.or(new.revisions);
                let room = LISTED_OCCURRENCES - finding.occurrences.len();
                finding.occurrences.extend(new.occurrences.into_iter().take(room));
            }
            None => self.findings.push(Finding { index, ..new }),
        }
        &self.findings[index]
    }

    pub(super) fn with_coverage(mut self, verdicts: &Findings, policy: &Policy) -> Report {
        let exercised = verdicts.coverage.iter().flat_map(|sides| sides.iter().zip(Side::ALL));
        let passed = exercised.filter_map(|(slot, side)| slot.map(|(rule, level)| Tally::passed(rule, side, level)));
        let passed = passed
            .filter(|tally| policy.covers(tally.rule, tally.side) && !verdicts.undecided.contains(&tally.rule.index));
        let failed = self.findings.iter().map(|found| {
            Tally::passed(found.rule, found.side, found.level).broken(
                found.severity,
                found.is_doubtful,
                found.is_pedantic,
            )
        });
        passed.chain(failed).collect::<Vec<_>>().into_iter().for_each(|tally| self.add_tally(tally));
        self
    }

    fn add_tally(&mut self, new: Tally) {
        match self.coverage.binary_search_by_key(&(new.rule.index, new.side), |tally| (tally.rule.index, tally.side)) {
            Ok(at) => {
                let old = self.coverage[at];
                let harm = |tally: Tally| (tally.failed, !tally.is_pedantic, tally.level);
                let worse = if harm(new) > harm(old) { new } else { old };
                self.coverage[at] = Tally {
                    exercised: new.exercised.max(old.exercised),
                    is_error: new.is_error || old.is_error,
                    ..worse
                };
            }
            Err(at) => self.coverage.insert(at, new),
        }
    }

    pub(super) fn note_message(&mut self, message: &Message) {
        self.summary.messages += 1;
        self.excused.note_message(message);
        if !self.directories.is_empty() {
            self.unseen.note(message);
        }
        if message.result().is_some() && message.location.revisions.single().is_some() {
            self.revisions = self.revisions.or(message.location.revisions);
        }
        let side = message.location.from;
        if let Some(error) = message.error().filter(|_| side == Side::Server) {
            let text = error.get_str("message").unwrap_or_default();
            let id = message.id_value().and_then(|id| id.as_str()).unwrap_or_default();
            self.signs.extend(known::signs_in_error(message.error_code(), text, id, message.method()));
        }
        let (key, member) =
            if side == Side::Client { (meta::CLIENT_INFO, "clientInfo") } else { (meta::SERVER_INFO, "serverInfo") };
        let in_handshake =
            || message.params().or(message.result()).filter(|_| message.method() == "initialize")?.get(member);
        if let Some(info) = message.meta(key).or_else(in_handshake) {
            let [name, version] = ["name", "version"].map(|member| info.get_str(member).unwrap_or_default());
            if !self.peers.iter().any(|known| known.side == side && known.name == name && known.version == version) {
                let sanitize = |text| tidy(text, 60);
                self.add_peer(Peer { side, name: sanitize(name), version: sanitize(version) });
            }
        }
    }

    pub(super) fn add_directories(&mut self, directories: impl IntoIterator<Item = &'static Directory>) {
        self.directories.extend(directories);
        self.directories.sort_by_key(|directory| &directory.name);
        self.directories.dedup_by_key(|directory| &directory.name);
    }

    fn add_peer(&mut self, peer: Peer) {
        if self.peers.len() < MAX_PEERS && !peer.name.is_empty() && !self.peers.contains(&peer) {
            self.peers.push(peer);
        }
    }

    /// Messages that mcplint itself could not judge, which makes the run incomplete.
    pub fn note_missed(&mut self, messages: u64, why: &str) {
        self.summary.unchecked = self.summary.unchecked.saturating_add(messages);
        if self.missed.len() < MAX_NOTES && !self.missed.iter().any(|known| known == why) {
            self.missed.push(why.to_owned());
        }
    }

    /// Messages that the source never gave in a form that could be judged.
    pub(super) fn note_unchecked(&mut self, messages: u64, why: &str) {
        self.summary.unchecked = self.summary.unchecked.saturating_add(messages);
        self.note(format!("some traffic was not judged: {why}"));
    }

    pub(super) fn note_gap(&mut self, gap: &Gap) {
        let why = match gap.reason {
            GapReason::TooLarge => &format!("a message was larger than {} MiB", MAX_FRAME_BYTES >> 20),
            GapReason::Undecodable => {
                "a body was not in the Content-Encoding it named, or in one that mcplint cannot read"
            }
            GapReason::Overload => "traffic came faster than it could be recorded",
            GapReason::NotRecorded => "the file leaves out some bodies or cuts them short",
            GapReason::Unsaved => "the capture is cut short, as mcplint could not write all of it (is the disk full?)",
            GapReason::Trimmed => {
                "the capture outgrew `retention.megabytes`, so only its opening and the latest traffic were kept"
            }
            GapReason::Crashed => "mcplint crashed on a record, which is a bug in mcplint and not in your software",
        };
        match gap.reason {
            GapReason::NotRecorded => self.note_unchecked(gap.frames, why),
            // This only goes on with exchanges whose loss an earlier gap has counted.
            GapReason::Overload if gap.frames == 0 && gap.from.is_none() => self.note_unchecked(0, why),
            _ => self.note_missed(gap.frames, why),
        }
    }

    pub(super) fn note_panic(&mut self, panic: &(dyn Any + Send)) {
        let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        let cause = tidy(cause.unwrap_or("no message"), 200);
        self.note_missed(1, &format!("a rule crashed, which is a bug in mcplint and not in your software ({cause})"));
    }
}
