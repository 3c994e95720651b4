use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, ensure};

use super::Exit;
use super::lint::check_is_file;
use super::output::{print_stderr, shown};
use super::probe::{Folder, MAX_CALLS, Run, TargetArgs, commit, conclude};
use crate::capture::input;
use crate::probe::{Calls, CaseFile, Merged, Recheck, Verdict};
use crate::protocol::Side;
use crate::report::escape;
use crate::report::words::counted;
use crate::rulebook::RuleInfo;
use crate::syntax::text::{printable, quote};

const ALONE: &str = "it passes alone; run `probe` again to check it after the other cases";

/// Run a case that `probe` saved, or send the calls of a recording again
///
/// The server is always the one that you name here: nothing in FILE is run or dialled. Tools are
/// called only as `probe` would. A case exits with 0 if its finding is fixed, with 1 if not, and with 2
/// if the run cannot tell.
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

pub fn run(mut args: Args) -> anyhow::Result<Exit> {
    let unreadable = || format!("cannot read {}", shown(&args.file));
    let open = || check_is_file(&args.file).and_then(|()| File::open(&args.file)).with_context(unreadable);
    let case = open().and_then(|file| CaseFile::read(file).with_context(unreadable));
    // Whoever replays a case wants to see its finding, pedantic or not.
    args.target.report.gate.strict |= matches!(case, Ok(Some(_)));
    args.target.check()?;
    args.target.report.protect_input(&args.file)?;
    if let Some(case) = case? {
        return replay_case(&case, &args.target, args.target.folder(Some(&args.file))?);
    }
    let mut calls = Calls::default();
    input::read_with(open()?, args.target.redaction.redactor(), &mut |entry| calls.note(entry))
        .with_context(|| format!("{} is neither a case nor a recording", shown(&args.file)))?;
    ensure!(!calls.is_empty(), "{} holds no call to send again; name a case or another recording", shown(&args.file));
    resend(calls, &args.target, args.target.folder(Some(&args.file))?)
}

fn resend(calls: Calls, flags: &TargetArgs, mut folder: Folder) -> anyhow::Result<Exit> {
    let (context, left_out) = (flags.context(0, None, &folder)?, calls.left_out);
    let mut run = Run::begin(&context, flags)?;
    calls.plan(&mut run.eras);
    if flags.dry_run {
        return run.list();
    }
    let mut report = run.perform()?.0.report;
    report.excused.is_partial = true;
    commit(&context, &mut folder);
    if left_out > 0 {
        report.note(format!("{} past the limit were not sent", counted(left_out, "call")));
    }
    flags.report.write(&report)?;
    conclude(&context, flags, &report)
}

fn replay_case(file: &CaseFile, flags: &TargetArgs, mut folder: Folder) -> anyhow::Result<Exit> {
    let (name, policy) = (quote(&file.rule), flags.report.gate.policy());
    let rule = RuleInfo::named(&file.rule)
        .or_else(|| policy.house_rules.iter().map(|own| own.info).find(|own| file.is_of(own)));
    let rule =
        rule.with_context(|| format!("the case is of the rule {name}, which is unknown here; upgrade mcplint"))?;
    ensure!(policy.covers(rule, Side::Server), "the case is of {name}, which your settings leave out; select it");

    let context = flags.context(file.seed, Some(MAX_CALLS), &folder)?;
    let mut run = Run::begin(&context, flags)?;
    run.eras.sort_by_key(|era| file.similarity(&era.server));
    let era = run.eras.pop_if(|era| file.similarity(&era.server) > 0);
    std::mem::replace(&mut run.eras, Vec::from_iter(era)).into_iter().try_for_each(|era| era.discard())?;
    let era = run.eras.first_mut().context("the server does not speak the era of the case; probe it anew")?;
    let (recheck, case) = Recheck::plan(file, rule, &era.server)?;
    era.cases = vec![case];
    if flags.dry_run {
        return run.list();
    }
    let (Merged { mut report, .. }, history) = run.perform()?;
    report.excused.is_partial = true;
    commit(&context, &mut folder);
    flags.report.write(&report)?;
    let (exit, verdict, why) = match recheck.verdict(&report, &history) {
        Verdict::Fixed => (Exit::Clean, "Fixed", Some(ALONE.to_owned())),
        Verdict::Recurs => (Exit::Findings, "Not fixed", None),
        Verdict::Failed(why) => (Exit::Findings, "Not fixed", Some(why)),
        Verdict::Unknown(why) => (Exit::Error, "Cannot tell", Some(why)),
    };
    let why = why.map(|why| format!(": {}", printable(&why))).unwrap_or_default();
    print_stderr(&escape::text_in_log(&format!("{verdict}: {name} in {}{why}\n", quote(&file.case))));
    Ok(exit)
}
