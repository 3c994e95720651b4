//! `mcplint doctor`: its flags, and the run from the named subject to the exit code.

mod subject;

use std::ffi::OsString;
use std::io::IsTerminal;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, bail, ensure};

use super::Exit;
use super::live::interruption;
use super::output::{ReportArgs, print_line, shown};
use super::probe::progress_bar;
use super::redaction::RedactionArgs;
use super::server::{ConnectArgs, HTTP_FLAGS};
use crate::capture::folder;
use crate::doctor::{self, Given, Launch};
use crate::host_config::Host;
use crate::rulebook::hosts::Host as Profile;
use subject::Subject;

/// Start a host's servers as the host would, and find out why a tool is missing
///
/// Shows each server's outcome, start-up time, tools and tokens, and then the tools that the host loses, the names
/// that collide and each failure. It calls no tool. With no argument it lists what it finds, and asks.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcplint doctor claude-code
  mcplint doctor .vscode/mcp.json --server github
  mcplint doctor http://localhost:3000/mcp --host gemini
  mcplint doctor --host codex --format json -- node server.js")]
pub struct Args {
    /// A host's name as `attach` takes it, a host's configuration file, or a server's URL
    #[arg(value_name = "HOST|FILE|URL")]
    subject: Option<OsString>,
    /// Launch this stdio server
    #[arg(last = true, value_name = "SERVER", conflicts_with = "subject", conflicts_with_all = HTTP_FLAGS)]
    command: Vec<OsString>,
    /// Start only the server of this name; * stands for any text (repeatable)
    #[arg(long = "server", value_name = "NAME", conflicts_with = "command")]
    servers: Vec<String>,
    /// The value of one of VS Code's ${input:ID} (repeatable)
    #[arg(long = "input", value_name = "ID=VALUE", conflicts_with = "command")]
    inputs: Vec<String>,
    /// The name that a URL or a command has in the host, which counts in the length of a tool's name
    #[arg(long, value_name = "NAME", conflicts_with = "servers")]
    name: Option<String>,
    /// How long a server may take to start [default: as long as the host waits, or 30]
    #[arg(long, value_name = "SECONDS", value_parser = super::seconds::parse)]
    timeout: Option<Duration>,
    #[command(flatten)]
    connect: ConnectArgs,
    #[command(flatten)]
    report: ReportArgs,
    #[command(flatten)]
    redaction: RedactionArgs,
}

pub fn run(mut args: Args) -> anyhow::Result<Exit> {
    let subject = Subject::parse(args.subject.as_deref(), &args.command)?;
    args.report.gate.default_host = subject.host().map(Host::name);
    args.report.check()?;
    let access = &args.connect.access;
    access
        .ca_cert
        .iter()
        .chain(&access.login.client_secret_file)
        .try_for_each(|file| args.report.protect_input(file))?;
    let asked = &args.report.gate.policy().hosts;
    let host = subject.host().or_else(|| asked.iter().find_map(|name| Host::named(name)));
    let profiles = Vec::from_iter(asked.iter().filter_map(|name| Profile::named(name)));
    let plan = subject.plan(host, &args, &args.given()?)?;
    ensure!(
        plan.launches.len() == 1 || !(args.connect.has_headers() || args.connect.has_variables()),
        "--header and --env would reach every server; choose one with --server"
    );

    let captures = folder::for_run("doctor")?;
    folder::create_private(&captures)
        .with_context(|| format!("cannot create {} (set MCPLINT_HOME to another folder)", shown(&captures)))?;
    let is_interrupted = interruption();
    let setup = |launch: &Launch| {
        let (report, redaction) = (args.report.clone(), args.redaction.clone());
        let mut setup = launch.setup(captures.clone(), move || redaction.redactor());
        setup.engine = Box::new(move |source| report.engine(source));
        setup.is_interrupted = Arc::clone(&is_interrupted);
        args.connect.apply(&mut setup).map(|()| setup)
    };
    let progress = progress_bar("{spinner} {pos} of {len} servers checked ({elapsed})", plan.launches.len() as u64);
    let examined = doctor::examine(plan.launches, &profiles, &setup, &|| progress.inc(1));
    drop(progress);
    // This removes only an empty folder.
    let _ = std::fs::remove_dir(&captures);
    if is_interrupted.load(Ordering::Relaxed) {
        bail!("interrupted before every server had answered");
    }

    let mut report = args.report.with_timeline(examined?);
    plan.unreadable.iter().for_each(|why| report.note_missed(0, why));
    report.excused.is_partial |= !args.servers.is_empty();
    if let Some(checkup) = &mut report.checkup {
        (checkup.files, checkup.skipped) = (plan.files, plan.skipped);
        checkup.started_as = host.map(|host| doctor::title(Some(host)));
        let size = crossterm::terminal::size().ok().filter(|(columns, _)| *columns > 0);
        checkup.width = size.filter(|_| std::io::stdout().is_terminal()).map(|(columns, _)| columns.into());
    }
    args.report.write(&report)?;
    print_line(&format!("The captures are in {}", subject::abridged(&captures)));
    args.report.exit(&report, "check the server's entry")
}

impl Args {
    fn given(&self) -> anyhow::Result<Given> {
        let split = |text: &String| {
            let (id, value) = text.split_once('=').context("--input takes an id, `=` and the value")?;
            Ok((id.to_owned(), value.to_owned()))
        };
        let inputs = self.inputs.iter().map(split).collect::<anyhow::Result<_>>()?;
        Ok(Given { inputs, timeout: self.timeout, has_headers: self.connect.has_headers() })
    }
}
