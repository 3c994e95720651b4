//! `mcplint replay`: runs saved cases again, or sends the calls of a recording again.

mod cases;

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use anyhow::{Context, ensure};

use super::Exit;
use super::lint::check_is_file;
use super::output::{print_stderr, shown};
use super::probe::{Run, TargetArgs, commit, conclude};
use super::save_folder::SaveFolder;
use crate::capture::input;
use crate::engine::{Engine, Launches};
use crate::probe::{CallReader, CaseFile};
use crate::report::escape;
use crate::report::words::counted;

/// Run the cases that `probe` saved, or send the calls of a recording again
///
/// The server is always the one that you name here: no command or URL in FILE is used. Tools are
/// called only as `probe` would. A case exits with 0 if its finding is fixed, with 1 if not, and with 2
/// if the run cannot tell. With a recording, the calls that now end differently are shown, and one that
/// no longer succeeds exits with 1.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcplint replay cases/server-crashed.json -- node server.js
  mcplint replay cases -- node server.js
  mcplint replay capture.jsonl http://localhost:3000/mcp --allow-tool search")]
pub struct Args {
    /// A case file, a folder of them, or a recording in any format that `lint` reads
    #[arg(value_name = "FILE")]
    file: PathBuf,
    #[command(flatten)]
    target: TargetArgs,
}

pub fn run(mut args: Args) -> anyhow::Result<Exit> {
    if args.file.is_dir() {
        args.target.report.gate.strict = true;
        args.target.check()?;
        let cases = cases::in_folder(&args.file)?;
        cases.iter().try_for_each(|(path, _)| args.target.report.protect_input(path))?;
        return cases::replay_all(cases, &args.target, args.target.folder(Some(&args.file))?);
    }
    let unreadable = || format!("cannot read {}", shown(&args.file));
    let open = || check_is_file(&args.file).and_then(|()| File::open(&args.file)).with_context(unreadable);
    let case = open().and_then(|file| CaseFile::read(file).with_context(unreadable));
    // Whoever replays a case wants to see its finding, pedantic or not.
    args.target.report.gate.strict |= matches!(case, Ok(Some(_)));
    args.target.check()?;
    args.target.report.protect_input(&args.file)?;
    if let Some(case) = case? {
        return cases::replay_one(&case, &args.target, args.target.folder(Some(&args.file))?);
    }
    let (recorded, name) = (CallReader::default(), shown(&args.file));
    read_calls(open()?, &recorded, &args.target)
        .with_context(|| format!("{name} is neither a case nor a recording"))?;
    ensure!(
        !recorded.0.borrow().calls.is_empty(),
        "{name} holds no call to send again; name a case or another recording"
    );
    resend(&recorded, &args.target, args.target.folder(Some(&args.file))?)
}

fn read_calls(file: impl Read, reader: &CallReader, flags: &TargetArgs) -> anyhow::Result<()> {
    let mut engine = Launches::new(|| Engine::new(String::new()).observed_by(reader.clone()));
    input::read_without_offsets(file, flags.redaction.redactor(), &mut |entry| engine.feed(entry))?;
    engine.finish();
    Ok(())
}

fn resend(recorded: &CallReader, flags: &TargetArgs, mut folder: SaveFolder) -> anyhow::Result<Exit> {
    let (context, recorded) = (flags.context(0, None, &folder)?, recorded.0.take());
    let mut run = Run::begin(&context, flags)?;
    recorded.plan(&mut run.eras);
    if flags.dry_run {
        return run.list();
    }
    let mut report = run.perform()?.0.report;
    report.excused.is_partial = true;
    commit(&context, &mut folder);
    if recorded.left_out > 0 {
        report.note(format!("{} past the limit were not sent", counted(recorded.left_out, "call")));
    }
    // The new endings come from the captures, in which secrets are redacted.
    let repeated = CallReader::of_replay();
    for capture in &report.sources {
        let read = File::open(capture).map_err(anyhow::Error::from).and_then(|file| read_calls(file, &repeated, flags));
        read.with_context(|| format!("cannot read {}", shown(capture.as_ref())))?;
    }
    let replayed = recorded.compare(&repeated.0.take());
    report.probe.iter_mut().for_each(|probe| probe.replayed = Some(replayed.clone()));
    flags.report.write(&report)?;
    print_stderr(&escape::text_in_log(&replayed.text()));
    let has_broken = replayed.breaking() > 0 && flags.report.gate.least_failing().is_some();
    conclude(&context, flags, &report).map(|exit| if has_broken { Exit::Findings } else { exit })
}
