//! The flags that decide what fails a run, laid over `mcplint.toml`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{anyhow, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::output::{print_stderr, print_warning, shown};
use super::settings::{self, RulebookArgs};
use crate::config::{Choice, FailOn, HostName, Word, baseline};
use crate::engine::{Baseline, Policy, Report, Selector, Severity};
use crate::protocol::{Revision, Side};
use crate::rulebook::{self, Rule};

const HEADING: &str = "Gate";

#[derive(Clone, clap::Args)]
pub struct GateArgs {
    /// Exit with 1 if a finding is at least this severe [default: error]
    #[arg(long, value_name = "SEVERITY", value_parser = one_of::<FailOn>(), ignore_case = true, help_heading = HEADING)]
    fail_on: Option<FailOn>,
    /// Count pedantic findings too, such as those that only a broken client would meet
    #[arg(long, help_heading = HEADING)]
    pub strict: bool,
    /// Let a run pass although mcplint could not judge some of its traffic
    #[arg(long, help_heading = HEADING)]
    allow_incomplete: bool,
    /// Judge only these sides, separated by commas
    #[arg(long, value_name = "SIDES", value_delimiter = ',', value_parser = one_of::<Side>(), ignore_case = true, help_heading = HEADING)]
    side: Vec<Side>,
    /// Apply only these rules or areas, separated by commas
    #[arg(long, value_name = "RULES", value_delimiter = ',', help_heading = HEADING)]
    select: Vec<String>,
    /// Leave out these rules or areas, separated by commas
    #[arg(long, value_name = "RULES", value_delimiter = ',', help_heading = HEADING)]
    ignore: Vec<String>,
    /// Fail if the peers agree on another revision; text that names no revision is judged as this one
    #[arg(long, value_parser = one_of::<Revision>(), help_heading = HEADING)]
    revision: Option<Revision>,
    /// Treat what this host is known to refuse as errors, or apply a directory's checklist (repeatable)
    #[arg(long, value_name = "HOST", value_parser = one_of::<HostName>(), ignore_case = true, help_heading = HEADING)]
    host: Vec<HostName>,
    /// Accept the findings in this file, and fail only on new ones
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    baseline: Option<PathBuf>,
    /// Write this run's findings to the baseline, and drop its entries that no longer occur
    #[arg(long, help_heading = HEADING)]
    pub update_baseline: bool,
    /// Ignore the baseline that mcplint.toml names
    #[arg(long, conflicts_with_all = ["baseline", "update_baseline"], help_heading = HEADING)]
    no_baseline: bool,
    #[command(flatten)]
    rulebook: RulebookArgs,
    /// The host to judge for, unless `--host` names another.
    #[arg(skip)]
    pub default_host: Option<&'static str>,
    #[arg(skip)]
    allows_any_revision: bool,
    #[arg(skip)]
    policy: Arc<OnceLock<Policy>>,
}

impl GateArgs {
    /// Reads the configuration and the baseline. It comes before the other methods.
    pub fn load(&self) -> anyhow::Result<()> {
        let mut policy = self.rulebook.load()?.policy.clone();
        if !self.side.is_empty() {
            policy.selection.sides.clone_from(&self.side);
        }
        if !self.select.is_empty() {
            policy.selection.select = selectors("--select", &self.select)?;
            policy.selection.ignore.clear();
        }
        for ignored in selectors("--ignore", &self.ignore)? {
            if self.select.is_empty() {
                // Rule by rule, so that it outweighs whatever the file selects.
                policy.selection.ignore.extend(rulebook::all().filter(|rule| ignored.names(rule)).map(Selector::Rule));
            }
            policy.selection.ignore.push(ignored);
        }
        if !self.host.is_empty() {
            policy.hosts = self.host.iter().map(|host| host.0.to_owned()).collect();
        }
        if let Some(host) = self.default_host.filter(|_| self.host.is_empty()) {
            policy.hosts.retain(|other| other != host);
            policy.hosts.insert(0, host.to_owned());
        }
        policy.revision = self.revision.or(policy.revision).filter(|_| !self.allows_any_revision);
        policy.allow_incomplete |= self.allow_incomplete;
        policy.is_strict |= self.strict;
        policy.baseline = self.read_baseline()?.map(Arc::new);
        self.policy.get_or_init(|| policy);
        Ok(())
    }

    /// For a subcommand in which the flag chooses what to run. It comes before [`GateArgs::load`].
    pub fn take_revision(&mut self) -> Option<Revision> {
        self.allows_any_revision = true;
        self.revision
    }

    pub fn policy(&self) -> &Policy {
        self.policy.get_or_init(Policy::default)
    }

    /// Whether the findings fail the run. Writes the baseline if that was asked for.
    pub fn close(&self, report: &Report) -> anyhow::Result<bool> {
        if report.coverage.is_empty() {
            print_warning("no selected rule had anything to judge; check --side, --select and --ignore");
        }
        if let Some(path) = self.baseline_path().filter(|_| self.update_baseline) {
            // What went unjudged may be what an entry is for.
            if report.is_inconclusive() {
                print_warning(&format!("the baseline {} was not updated, since the run is incomplete", shown(path)));
            } else {
                update(path, report)?;
            }
        }
        let least = self.least_failing();
        let fails = least.is_some_and(|least| report.findings.iter().any(|finding| finding.reaches(least)));
        let saw_revision = report.coverage.iter().any(|tally| tally.rule.is(Rule::RequiredRevisionUnused));
        match self.policy().revision {
            Some(revision) if !fails && !saw_revision => bail!(
                "{revision} is required, but no request succeeded in a known revision; record from the start of a session"
            ),
            _ => Ok(fails),
        }
    }

    /// Takes the place of [`GateArgs::close`] after a run that missed an input, whose entries would look stale.
    pub fn keep_baseline(&self) {
        if let Some(path) = self.baseline_path().filter(|_| self.update_baseline) {
            print_warning(&format!("the baseline {} was not updated, since an input could not be read", shown(path)));
        }
    }

    /// `None` if no finding fails the run.
    pub fn least_failing(&self) -> Option<Severity> {
        let configured = settings::current().and_then(|config| config.fail_on);
        self.fail_on.or(configured).map_or(Some(Severity::Error), |FailOn(least)| least)
    }

    pub fn baseline_path(&self) -> Option<&Path> {
        let configured = || settings::current()?.baseline.as_deref();
        self.baseline.as_deref().or_else(configured).filter(|_| !self.no_baseline)
    }

    fn read_baseline(&self) -> anyhow::Result<Option<Baseline>> {
        let entries = match self.baseline_path() {
            None if self.update_baseline => {
                bail!(
                    "--update-baseline needs a file; add --baseline mcplint-baseline.json, or set `baseline` in mcplint.toml"
                )
            }
            None => return Ok(None),
            Some(path) if self.update_baseline && !path.metadata().is_ok_and(|file| file.len() > 0) => BTreeSet::new(),
            Some(path) => baseline::read(path)?,
        };
        Ok(Some(Baseline::new(entries, self.update_baseline)))
    }
}

/// An entry that this run did not put to the test stays.
fn update(path: &Path, Report { excused, coverage, .. }: &Report) -> anyhow::Result<()> {
    let unmet = excused.unmet(coverage);
    let entries: BTreeSet<_> = excused.baselined.keys().chain(unmet.untested).collect();
    baseline::write(path, &entries)?;
    let is_new = |entry: &&_| excused.baseline.as_ref().is_none_or(|old| !old.entries.contains(entry));
    let (added, removed) = (excused.baselined.keys().filter(is_new).count(), unmet.stale.len());
    print_stderr(&format!(
        "The baseline is in {}: {added} added, {removed} removed, {} in all\n",
        shown(path),
        entries.len()
    ));
    Ok(())
}

fn selectors(flag: &str, names: &[String]) -> anyhow::Result<Vec<Selector>> {
    names.iter().map(|name| Selector::parse(name).map_err(|problem| anyhow!("{flag}: {problem}"))).collect()
}

fn one_of<T: Choice + Clone + Send + Sync + 'static>() -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(T::names()).try_map(|name| T::parse(&name))
}
