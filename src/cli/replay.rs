use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};

use super::Exit;
use super::lint::check_is_file;
use super::output::{print_aside, shown};
use super::probe::{Folder, Run, TargetArgs, commit, conclude};
use crate::capture::input;
use crate::engine::{CaseStatus, Report};
use crate::probe::{Calls, CaseFile};
use crate::protocol::Side;
use crate::report::escape;
use crate::report::words::counted;
use crate::rulebook::RuleInfo;
use crate::syntax::text::quote;

/// Run a case that `probe` saved, or send the calls of a recording again
///
/// The server is always the one that you name here: nothing in FILE is run or dialled. Tools are
/// called only as `probe` would. A case exits with 0 if its finding is fixed, and with 1 if not.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcplint replay cases/server-crashed.json -- node server.js
  mcplint replay capture.jsonl http://localhost:3000/mcp --allow-tool search")]
pub struct Args {
    /// A case file, or a recording in any format that `lint` reads
    #[arg(value_name = "FILE")]
    file: PathBuf,
    #[command(flatten)]
    target: TargetArgs,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    args.target.report.check()?;
    args.target.report.spare(&args.file)?;
    let unreadable = || format!("cannot read {}", shown(&args.file));
    let open = || check_is_file(&args.file).and_then(|()| File::open(&args.file)).with_context(unreadable);
    if let Some(case) = CaseFile::read(open()?).with_context(unreadable)? {
        return replay_case(&case, &args.target, args.target.folder(Some(&args.file))?);
    }
    let mut calls = Calls::default();
    input::read_with(open()?, args.target.redaction.redactor(), &mut |entry| calls.note(entry))
        .with_context(|| format!("{} is neither a case nor a recording", shown(&args.file)))?;
    ensure!(!calls.is_empty(), "{} holds no call to send again; name a case or another recording", shown(&args.file));
    resend(calls, &args.target, args.target.folder(Some(&args.file))?)
}

fn resend(calls: Calls, flags: &TargetArgs, mut folder: Folder) -> anyhow::Result<Exit> {
    let (bench, left_out) = (flags.bench(0, &folder)?, calls.left_out);
    let mut run = Run::begin(&bench, flags)?;
    calls.plan(&mut run.eras);
    if flags.dry_run {
        return run.list();
    }
    let mut report = run.perform()?.report;
    commit(&bench, &mut folder);
    if left_out > 0 {
        report.note(format!("{} past the limit were not sent", counted(left_out, "call")));
    }
    flags.report.write(&report)?;
    conclude(&bench, flags, &report)
}

fn replay_case(file: &CaseFile, flags: &TargetArgs, mut folder: Folder) -> anyhow::Result<Exit> {
    let (name, policy) = (quote(&file.rule), flags.report.gate.policy());
    let rule = RuleInfo::named(&file.rule)
        .or_else(|| policy.house_rules.iter().map(|own| own.info).find(|own| file.is_of(own)));
    let rule =
        rule.with_context(|| format!("the case is of the rule {name}, which is unknown here; upgrade mcplint"))?;
    ensure!(policy.covers(rule, Side::Server), "the case is of {name}, which your settings leave out; select it");

    let bench = flags.bench(file.seed, &folder)?;
    let mut run = Run::begin(&bench, flags)?;
    run.eras.sort_by_key(|era| file.likeness(&era.server));
    let era = run.eras.pop_if(|era| file.likeness(&era.server) > 0);
    std::mem::replace(&mut run.eras, Vec::from_iter(era)).into_iter().try_for_each(|era| era.discard())?;
    let era = run.eras.first_mut().context("the server does not speak the era of the case; probe it anew")?;
    era.cases = vec![file.case_for(&era.server)?];
    if flags.dry_run {
        return run.list();
    }
    let report = run.perform()?.report;
    commit(&bench, &mut folder);
    flags.report.write(&report)?;
    let (exit, verdict) = if recurs(file, &report)? { (Exit::Findings, "Not fixed") } else { (Exit::Clean, "Fixed") };
    print_aside(&escape::text_in_log(&format!("{verdict}: {name} in {}\n", quote(&file.case))));
    Ok(exit)
}

/// A finding that an exception or the baseline accepts is still there.
fn recurs(file: &CaseFile, report: &Report) -> anyhow::Result<bool> {
    let is_reported = report.findings.iter().any(|finding| file.is_of(finding.rule));
    let has_failed = report.coverage.iter().any(|tally| file.is_of(tally.rule) && tally.failed);
    if report.findings.iter().any(|finding| file.is_shown_by(finding)) || has_failed && !is_reported {
        return Ok(true);
    }
    match report.probed.iter().flat_map(|probed| &probed.cases).next() {
        Some((_, CaseStatus::Skipped(reason))) => bail!("the case could not run, since {reason}"),
        Some((_, CaseStatus::OutOfTime)) => bail!("the case was stopped before its end; see --total-timeout"),
        _ => Ok(false),
    }
}
