//! Starts a host's servers as the host would, reads their lists, and compares their tools.
//!
//! ```text
//! launch ─────────▶ visit ──────────▶ compare ─────────▶ conclusion
//! variables, PATH,  opens and lists,  each tool's fate,  outcomes, findings
//! folder, headers   all at once       shared names       and the table
//! ```

mod command;
mod compare;
mod conclusion;
mod endpoint;
mod environment;
mod fallback;
mod fault;
mod launch;
mod variables;
mod visit;

use anyhow::Context;

use crate::probe::{Setup, map_in_parallel};
use crate::report::Report;
use crate::report::doctor::Checkup;
use crate::rulebook::hosts::Host as Profile;
pub use launch::{Given, Launch};
use visit::Visit;

/// Every server runs until all have listed, as under a host, so two that want one port or lock are found out.
/// `hosts` are those that the tools have to work in. `setup` applies the user's flags, and `on_listed` shows progress.
pub fn examine(
    launches: Vec<Launch>,
    hosts: &[&'static Profile],
    setup: &dyn Fn(&Launch) -> anyhow::Result<Setup>,
    on_listed: &(dyn Fn() + Sync),
) -> anyhow::Result<Report> {
    let count = launches.len();
    let prepare = |launch: Launch| Ok((setup(&launch)?.build()?, launch));
    let prepared = launches.into_iter().map(prepare).collect::<anyhow::Result<Vec<_>>>()?;
    let visits =
        map_in_parallel(prepared, count, |(context, launch)| Visit::begin(context, launch).inspect(|_| on_listed()));
    let mut visits = visits.into_iter().collect::<anyhow::Result<Vec<_>>>()?;
    let shared = compare::compare(&mut visits, hosts);
    let concluded = map_in_parallel(visits, count, conclusion::conclude);
    let (reports, servers): (Vec<_>, Vec<_>) = concluded.into_iter().collect::<anyhow::Result<_>>()?;
    let merged = reports.into_iter().reduce(|mut all, next| {
        all.merge(next);
        all
    });
    let mut report = Report::from(merged.context("there is no server to start")?);
    report.checkup = Some(Checkup { hosts: hosts.to_vec(), servers, shared, ..Checkup::default() });
    Ok(report)
}

/// What people call the host.
pub fn title(host: Option<crate::host_config::Host>) -> &'static str {
    host.and_then(|host| Profile::named(host.name())).map_or("the host", |profile| &profile.title)
}
