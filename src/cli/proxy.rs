//! `mcplint proxy`: relays a client's HTTP traffic to its server, and judges both.

mod mode;
mod start;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;

use anyhow::bail;

use super::Exit;
use super::live::LiveArgs;
use super::output::{print_error, print_stderr, print_warning, shown};
use super::redaction::RedactionArgs;
use super::runtime::{self, CaptureArgs, LiveRuntime, Outcome, Plan};
use crate::capture::record::Preamble;
use crate::capture::redact::Redactor;
use crate::source::command::Running;
use crate::source::http::client::Client;
use crate::source::http::{AddedHeader, Injection, Injector, ListenAddress, Listener, Relay, Trust};
use crate::source::launched::LaunchedServer;
use crate::tui::ResendOptions;
use mode::{ClientSettings, ModeArgs};

const EXAMPLES: &str = "\
Examples:
  mcplint proxy --upstream http://localhost:3000/mcp --listen :9000
  mcplint proxy --upstream http://localhost:3000/mcp --listen :0 -- npm test
  mcplint proxy --start 'npm start' --upstream http://localhost:3000/mcp --listen :0 -- npm test
  mcplint proxy --upstream https://mcp.example.com/mcp --header 'Authorization: Bearer ${TOKEN}'
  mcplint proxy --upstream http://localhost:3000/mcp --inject drop,on=tools/call,nth=2
  mcplint proxy --forward --upstream https://mcp.example.com/mcp -- python agent.py";

/// Relay traffic between a client and an HTTP server, and judge both
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, group = clap::ArgGroup::new("waits").args(["start", "command"]).multiple(true))]
pub struct Args {
    #[command(flatten)]
    mode: ModeArgs,
    /// Where clients connect; a port alone means loopback, and port 0 takes a free one
    #[arg(long, value_name = "ADDR", default_value = ":9000")]
    listen: ListenAddress,
    /// Trust the certificates in this PEM file as well as the platform's (repeatable)
    #[arg(long, value_name = "FILE")]
    ca_cert: Vec<PathBuf>,
    /// Accept any certificate from the server
    #[arg(long)]
    insecure: bool,
    /// Speak HTTP/2 to the server whatever the client speaks, even without TLS
    #[arg(long, conflicts_with = "forward")]
    upstream_http2: bool,
    /// Cause a fault, and judge the client's recovery: drop, expire, delay=TIME, 401 or 503 (repeatable)
    ///
    /// It affects the first tools/call, unless settings follow, separated by commas: on=METHOD, tool=NAME, and
    /// nth=N, N-M or N-. A drop also takes events=N, and a 503 retry-after=SECONDS.
    #[arg(long, value_name = "FAULT[,SETTING...]")]
    inject: Vec<Injection>,
    /// Start the server with this shell command, record its output, and end it afterwards
    #[arg(long, value_name = "COMMAND", requires = "upstream")]
    start: Option<String>,
    /// How long to wait for the server to listen, with --start or before running a client
    #[arg(long, value_name = "SECONDS", default_value_t = 30, requires = "waits")]
    wait: u32,
    #[command(flatten)]
    capture: CaptureArgs,
    #[command(flatten)]
    live: LiveArgs,
    /// Run this client, given after --, then report and exit; it finds the proxy in MCP_URL and in place of {url}
    #[arg(last = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    redaction: RedactionArgs,
}

/// What the traffic's driver leaves behind.
struct Driven {
    /// Of the client, if one was run.
    status: anyhow::Result<Option<ExitStatus>>,
    /// It ends only after the recording has, so that the streams which it then drops are not held against it.
    server: Option<LaunchedServer>,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let live = LiveArgs { headless: args.live.headless || !args.command.is_empty(), ..args.live.clone() };
    let mode = args.mode.check(&args.listen)?;
    let trust = Trust { ca_files: args.ca_cert.clone(), insecure: args.insecure };
    let client = Client::new(&trust, args.upstream_http2)?;
    live.report.check()?;
    live.report.protect_command_files(&args.command)?;
    let server_words = args.start.as_deref().and_then(shlex::split).unwrap_or_default();
    live.report.protect_command_files(&Vec::from_iter(server_words.into_iter().map(OsString::from)))?;

    let mut session = LiveRuntime::open(&live)?;
    let mut listener = session.runtime.block_on(async { Listener::bind(&args.listen) })?;
    let upstream = mode.upstream();
    if upstream.is_some_and(|upstream| listener.answers_for(&upstream.origin)) {
        bail!("the upstream is the proxy's own address; give --listen a port other than the server's");
    }
    let settings = args.mode.client_settings(&mode, &mut listener)?;
    let (origin, timeout) = (upstream.map(|upstream| upstream.origin.clone()), Duration::from_secs(args.wait.into()));
    match (&origin, &args.start) {
        (Some(origin), Some(_)) => session.runtime.block_on(start::check_is_free(origin))?,
        (Some(origin), None) if !args.command.is_empty() => {
            session.runtime.block_on(start::wait_for(origin, None, timeout, &mut session.stop))?;
        }
        _ => {}
    }
    let (served, listen) = (upstream.map(|upstream| upstream.endpoint().to_owned()), settings.listen.clone());
    let preamble = Preamble { upstream: served, listen, ..Preamble::new("proxy") };
    let resend = ResendOptions {
        upstream: upstream.map(|upstream| upstream.url().clone()),
        headers: mode.added_headers().to_vec(),
        trust,
        redaction: args.redaction.options(),
        is_unsaved: false,
    };
    let file = args.capture.create("proxy", &live)?;
    let plan = Plan { preamble, file, redactor: args.redactor(mode.added_headers()), resend };
    args.announce(&settings, &listener, &plan);

    let (command, keeps_stdout_clear) = (args.command.clone(), live.report.owns_stdout());
    let (injections, start_line) = (args.inject.clone(), args.start.clone());
    let log_redactor = args.redactor(mode.added_headers());
    // The screen hides what was printed before it opened.
    let mut warnings = args.warnings(&listener);
    warnings.extend(settings.exports().map(|exports| format!("start the client with: {}", exports.join("; "))));
    warnings.retain(|_| !live.is_headless());
    let outcome = session.record(plan, &live, |recorder, notices, mut stop| async move {
        warnings.into_iter().for_each(|warning| notices.say(warning));
        let server = start_line.map(|line| start::launch(&line, &recorder)).transpose()?;
        let status = async {
            // Until then, a client's connection waits in the listener's queue.
            if let Some((server, origin)) = server.as_ref().zip(origin.as_ref())
                && !start::wait_for(origin, Some(server), timeout, &mut stop).await?
            {
                return Ok(None);
            }
            let injector = Injector::new(injections, &recorder);
            let relay = Relay { client, recorder: recorder.clone(), notices: notices.clone(), injector };
            mode.serve(listener, relay);
            if command.is_empty() {
                stop.wanted().await;
                return Ok(None);
            }
            let running = Running::start(&command, settings.url.as_deref(), &settings.variables, keeps_stdout_clear)?;
            let status = running.finish(stop.wanted()).await?;
            runtime::wait_until_idle(&recorder).await;
            anyhow::Ok(Some(status))
        };
        let status = status.await;
        Ok(Driven { status, server })
    })?;
    if let Ok(Driven { status, server: Some(server) }) = &outcome.driven
        && (server.has_exited() || !status.as_ref().is_ok_and(|status| status.is_none_or(|status| status.success())))
    {
        start::print_tail(server, log_redactor);
    }
    conclude(outcome, &live, args.mode.if_silent())
}

impl Args {
    fn redactor(&self, added: &[AddedHeader]) -> Redactor {
        let mut redactor = self.redaction.redactor();
        self.start.iter().for_each(|line| start::learn_secrets(&mut redactor, line));
        for header in added {
            header.secrets.iter().for_each(|secret| redactor.learn(header.name.as_str(), secret));
        }
        redactor
    }

    fn announce(&self, settings: &ClientSettings, listener: &Listener, plan: &Plan) {
        self.warnings(listener).iter().for_each(|warning| print_warning(warning));
        let capture = plan.file.as_ref().map(|file| format!("Recording to {}\n", shown(file.path())));
        let next = match settings.exports() {
            _ if !self.command.is_empty() => String::new(),
            Some(exports) => format!(
                "Start the client with these variables; Ctrl-C ends with the report.\n  {}\n",
                exports.join("\n  ")
            ),
            None => "Point the client there; Ctrl-C ends with the report.\n".to_owned(),
        };
        let starting =
            self.start.as_ref().map(|_| format!("Starting the server, and waiting up to {} s for it\n", self.wait));
        let (capture, starting) = (capture.unwrap_or_default(), starting.unwrap_or_default());
        print_stderr(&format!("{capture}{starting}Listening on {}\n{next}", settings.summary));
    }

    fn warnings(&self, listener: &Listener) -> Vec<String> {
        let exposure = self.mode.exposure();
        let exposed = listener.exposed_at().map(|address| {
            format!(
                "listening on {address}, where other machines can reach {exposure}; \
                 use --listen :{} to keep it to this one",
                address.port()
            )
        });
        let unverified = "--insecure: the server's certificate is not checked, so anyone on the path can read along";
        exposed.into_iter().chain(self.insecure.then(|| unverified.to_owned())).collect()
    }
}

fn conclude(outcome: Outcome<Driven>, live: &LiveArgs, if_silent: &str) -> anyhow::Result<Exit> {
    let failure = outcome.driven?.status?.filter(|status| !status.success());
    let exit = live.write(&outcome.report).and_then(|()| live.report.exit(&outcome.report, if_silent));
    if let Some(status) = failure {
        print_warning(&format!("the command failed ({status}); see its output above"));
    }
    if let (Err(error), Err(_)) = (&exit, &outcome.written) {
        print_error(error);
    }
    outcome.written?;
    Ok(match exit? {
        Exit::Clean if failure.is_some() => Exit::CommandFailed,
        exit => exit,
    })
}
