//! The command line, one file per subcommand.

mod attach;
mod bench;
mod bridge;
mod call;
mod compare;
mod completions;
mod demo;
mod destination;
mod diff;
mod doctor;
mod document;
mod exam;
mod explain;
mod export;
mod gate;
mod init;
mod interrupt;
mod launch;
mod lint;
mod live;
mod lock;
mod logging;
mod login;
mod man;
mod migrate;
mod output;
mod probe;
mod program_log;
mod prompt;
mod protected;
mod proxy;
mod redaction;
mod replay;
mod rules;
mod run;
mod runtime;
mod save_folder;
mod scenario;
mod seconds;
mod server;
mod settings;
mod usage;
mod watch;
mod wrap;

use std::process::ExitCode;

use clap::{FromArgMatches, Parser, Subcommand};

const AFTER_HELP: &str = "\
Examples:
  mcplint demo
  mcplint doctor claude-code
  mcplint proxy --upstream http://localhost:3000/mcp
  mcplint lint session.har
  mcplint probe -- node server.js

Exit codes:
  0  Clean
  1  A finding is at least as severe as --fail-on, or a score is below --min-score
  2  The job could not be done: bad usage, an unreadable file, no MCP traffic, or an incomplete run
  3  Clean, but the command that mcplint ran failed";

/// Check Model Context Protocol (MCP) clients and servers against the specification.
#[derive(Parser)]
#[command(name = "mcplint", version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Log what mcplint itself does, on stderr (repeatable, for more) [env: RUST_LOG]
    #[arg(short, long, global = true, action = clap::ArgAction::Count, display_order = 900)]
    verbose: u8,
}

impl Cli {
    /// A host waits for `wrap` to start, and a good part of that would go to defining the other subcommands.
    fn wrapping() -> Option<Cli> {
        let mut words = std::env::args_os().skip(1).peekable();
        words.peek().filter(|word| *word == "wrap")?;
        let parser = <wrap::Args as clap::Args>::augment_args(clap::Command::new("wrap"));
        let args = wrap::Args::from_arg_matches(&parser.try_get_matches_from(words).ok()?).ok()?;
        Some(Cli { command: Command::Wrap(args), verbose: 0 })
    }
}

#[derive(Subcommand)]
enum Command {
    Demo(demo::Args),
    Doctor(Box<doctor::Args>),
    Proxy(Box<proxy::Args>),
    Wrap(wrap::Args),
    Bridge(bridge::Args),
    Run(run::Args),
    Attach(attach::AttachArgs),
    Detach(attach::DetachArgs),
    Watch(watch::Args),
    Lint(lint::Args),
    Call(Box<call::Args>),
    Probe(Box<probe::Args>),
    Replay(Box<replay::Args>),
    Exam(Box<exam::Args>),
    Bench(Box<bench::Args>),
    Lock(Box<lock::Args>),
    Diff(Box<diff::Args>),
    Migrate(migrate::Args),
    Export(export::Args),
    Rules(rules::Args),
    Explain(explain::Args),
    Init(init::Args),
    Completions(completions::Args),
    Man(man::Args),
}

/// The exit codes, which scripts depend on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Exit {
    Clean = 0,
    Findings = 1,
    /// The job could not be done.
    Error = 2,
    CommandFailed = 3,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> ExitCode {
        ExitCode::from(exit as u8)
    }
}

pub fn main() -> ExitCode {
    let cli = match Cli::wrapping().map_or_else(usage::parse, Ok) {
        Ok(cli) => cli,
        Err(error) => {
            if error.use_stderr() {
                wrap::mark_misuse();
            }
            return usage::explain(error).into();
        }
    };
    logging::init(cli.verbose);
    // By default, a write past `ulimit -f` kills the process instead of failing.
    #[cfg(unix)]
    let _ = signal_hook::flag::register(signal_hook::consts::SIGXFSZ, std::sync::Arc::default());
    let outcome = match cli.command {
        Command::Demo(args) => demo::run(&args),
        Command::Doctor(args) => doctor::run(*args),
        Command::Diff(args) => diff::run(&args),
        Command::Lock(args) => lock::run(&args),
        Command::Migrate(args) => migrate::run(&args),
        Command::Wrap(args) => return wrap::run(&args),
        Command::Bridge(args) => bridge::run(&args),
        Command::Run(args) => run::run(&args),
        Command::Attach(args) => attach::attach(&args),
        Command::Detach(args) => attach::detach(&args),
        Command::Proxy(args) => proxy::run(&args),
        Command::Call(args) => call::run(*args),
        Command::Probe(args) => probe::run(&args),
        Command::Replay(args) => replay::run(*args),
        Command::Exam(args) => exam::run(*args),
        Command::Bench(args) => bench::run(*args),
        Command::Export(args) => export::run(&args),
        Command::Lint(args) => lint::run(&args),
        Command::Watch(args) => watch::run(&args),
        Command::Init(args) => init::run(&args),
        Command::Rules(args) => rules::run(&args),
        Command::Explain(args) => explain::run(&args),
        Command::Completions(args) => completions::run(&args),
        Command::Man(args) => man::run(&args),
    };
    outcome.inspect_err(output::print_error).unwrap_or(Exit::Error).into()
}
