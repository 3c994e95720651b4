//! `mcplint call`: one request of the user's, with its result on stdout and its findings on stderr.

mod arguments;
mod listing;
mod render;
mod report;
mod request;
mod user;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use serde_json::{Value, json};

use super::Exit;
use super::output::{ReportArgs, print, print_error, print_line, print_warning, shown};
use super::redaction::RedactionArgs;
use super::server::{self, ConnectArgs, HTTP_FLAGS};
use crate::capture::folder;
use crate::probe::{ClientSession, Failure, Opening, ProbeContext, Target};
use crate::report::escape;
use arguments::Given;
use report::StderrTail;
use request::Request;
use user::{AnswerArgs, Console};

/// Call a tool, read a resource or get a prompt, and judge the traffic
///
/// The result goes to stdout, and progress and findings to stderr. With no tool, it lists what the
/// server offers. It exits with 1 if the call failed or has an error finding.
#[derive(clap::Args)]
#[command(
    override_usage = "mcplint call [OPTIONS] [TOOL [NAME=VALUE]...] (URL | -- SERVER...)",
    after_help = "Examples:
  mcplint call http://localhost:3000/mcp
  mcplint call search query=printer limit=5 http://localhost:3000/mcp
  mcplint call search --args '{\"query\": \"printer\"}' --format json -- node server.js
  mcplint call --resource notes://welcome -- python server.py
  mcplint call --prompt review language=rust https://mcp.example.com/mcp --login",
    mut_arg("format", |arg| arg.help("How to write the report; json also prints the result as JSON [default: by the extension of --output, or text]")),
    mut_arg("output", |arg| arg.help("Write the report to this file instead of stderr")),
    mut_arg("revision", |arg| arg.help("Open the server in this revision, and fail if it chooses another")),
)]
pub struct Args {
    /// The tool, its arguments as NAME=VALUE or NAME:=JSON, and the server's URL
    #[arg(value_name = "WORDS")]
    words: Vec<String>,
    /// The arguments as a JSON object, or @FILE, or @- for stdin
    #[arg(long = "args", value_name = "JSON")]
    json: Option<String>,
    /// Read this resource instead of calling a tool
    #[arg(long, value_name = "URI", conflicts_with_all = ["json", "prompt"])]
    resource: Option<String>,
    /// Get this prompt instead of calling a tool
    #[arg(long, value_name = "NAME")]
    prompt: Option<String>,
    /// List the tools, prompts and resources, as it does when no tool is named
    #[arg(long, conflicts_with_all = ["json", "prompt", "resource"])]
    list: bool,
    /// Send the call although the server lists no such name or argument
    #[arg(long)]
    force: bool,
    /// How long the server may take to start, or to answer without reporting progress
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = super::seconds::parse)]
    timeout: Duration,
    /// Cancel the call after this long, whatever progress it makes
    #[arg(long, value_name = "SECONDS", default_value = "3600", value_parser = super::seconds::parse)]
    total_timeout: Duration,
    /// Put the capture here [default: a new folder in ~/.mcplint/calls]
    #[arg(long, value_name = "FOLDER")]
    save: Option<PathBuf>,
    /// Launch this stdio server
    #[arg(last = true, value_name = "SERVER", conflicts_with_all = HTTP_FLAGS)]
    command: Vec<OsString>,
    #[command(flatten)]
    connect: ConnectArgs,
    #[command(flatten)]
    answers: AnswerArgs,
    #[command(flatten)]
    report: ReportArgs,
    #[command(flatten)]
    redaction: RedactionArgs,
}

pub fn run(mut args: Args) -> anyhow::Result<Exit> {
    args.connect.access.login.asks = !args.answers.no_input;
    args.report.protect_command_files(&args.command)?;
    args.report.check()?;
    let (target, request) = args.read_words()?;
    let (answers, stderr) = (args.answers.read()?, StderrTail::default());
    let context = args.context(target, &stderr)?;
    let console = Arc::new(Console::new(&context, answers));
    let mut opening = Opening { limit: args.timeout, retries_after_silence: true, ..Opening::default() };
    if let Some(revision) = args.report.gate.policy().revision {
        opening.revisions = vec![revision];
    }

    let (report, succeeded, error) = match ClientSession::open(&context, &opening, console.clone())? {
        Ok(mut session) => {
            if session.has_ignored_handshake {
                print_warning(
                    "the server gave no answer to `initialize`; to skip that wait, add --revision 2026-07-28",
                );
            }
            let sent = request.send(&mut session, &console, args.force);
            let printed = render::print_outcome(&request, &sent, &context, args.report.is_json_asked());
            let report = session.close()?;
            printed?;
            let error = sent.as_ref().err().map(|failure| explain(failure, &console));
            (report, sent.is_ok_and(|completed| !completed.is_error()), error)
        }
        Err(unopened) => {
            if args.report.is_json_asked() {
                print(&escape::json(&json!({"error": {"message": unopened.why}})))?;
            }
            // The outcome explains all but what our own login ran into.
            let is_explained = !matches!(unopened.status, Some(401 | 403))
                && unopened.report.outcomes.iter().any(|outcome| outcome.problem().is_some());
            (unopened.report, false, (!is_explained).then_some(unopened.why))
        }
    };
    let report = args.report.with_timeline(report);
    if !succeeded {
        stderr.print();
    }
    report::write(&args.report, &report)?;
    if let Some(capture) = report.sources.first() {
        print_line(&format!("The capture is in {}", shown(capture.as_ref())));
    }
    ensure!(!context.is_interrupted.load(Ordering::Relaxed), "interrupted; the report holds what had happened");
    error.into_iter().for_each(|why| print_error(&anyhow!(why)));
    let exit = args.report.exit(&report, "check the URL or the command");
    if succeeded { exit } else { Ok(Exit::Findings) }
}

impl Args {
    fn read_words(&self) -> anyhow::Result<(Target, Request)> {
        let is_url = |word: &&String| word.split_once("://").is_some_and(|(scheme, _)| !scheme.contains('='));
        let (urls, words): (Vec<_>, Vec<_>) = self.words.iter().partition(is_url);
        ensure!(
            urls.len() + usize::from(!self.command.is_empty()) <= 1,
            "name one server, by its URL or by its command after --; a resource's URI goes after --resource"
        );
        let target = server::target(urls.first().map(|url| url.as_str()), &self.command)?;
        if let Some(file) = self.json.as_ref().and_then(|json| json.strip_prefix('@')) {
            self.report.protect_input(file.as_ref())?;
        }
        let given = |pairs: &[&String]| Given::read(self.json.as_deref(), pairs.iter().map(|pair| pair.as_str()));
        let request = match (&self.resource, &self.prompt, &words[..]) {
            (Some(uri), _, []) => Request::Resource(uri.clone()),
            (Some(_), ..) => bail!("--resource takes no tool and no arguments; write the whole URI"),
            (_, Some(name), pairs) => Request::Prompt(name.clone(), given(pairs)?),
            (.., []) if self.json.is_none() => Request::List,
            _ if self.list => bail!("--list takes no tool and no arguments"),
            (.., [name, pairs @ ..]) if !name.contains('=') => Request::Tool((*name).clone(), given(pairs)?),
            _ => bail!("name the tool first, as in `mcplint call search query=printer URL`"),
        };
        Ok((target, request))
    }

    fn context(&self, target: Target, stderr: &StderrTail) -> anyhow::Result<Arc<ProbeContext>> {
        let folder = self.save.clone().map_or_else(|| folder::for_run("calls"), Ok)?;
        let mut setup = self.connect.setup("call", target, &folder, &self.report, &self.redaction)?;
        folder::create_private(&folder).with_context(|| super::save_folder::cannot("create", &folder))?;
        let (report, stderr) = (self.report.clone(), stderr.clone());
        setup.engine = Box::new(move |source| report.engine(source).observed_by(stderr.restarted()));
        setup.options.identity.capabilities = self.answers.capabilities(&setup.is_interrupted);
        (setup.options.timeout, setup.total_timeout) = (self.timeout, Some(self.total_timeout));
        let context = setup.build()?;
        context.catch_signals().map(|()| context)
    }
}

fn explain(failure: &Failure, console: &Console) -> String {
    match failure {
        Failure::Error(error) => {
            let message = console.shown(error["message"].as_str().unwrap_or_default());
            let data = Some(&error["data"]).filter(|data| !data.is_null()).map(Value::to_string);
            let data = data.map(|data| format!("\n  data: {}", console.shown(&data))).unwrap_or_default();
            format!("the server answered with error {}: {message}{data}", console.shown(&error["code"].to_string()))
        }
        Failure::Status(401 | 403) => format!("{failure}; log in with --login, or give a token with --header"),
        _ => console.shown(&failure.to_string()),
    }
}
