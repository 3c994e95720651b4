//! The command line, one file per subcommand.

mod attach;
mod demo;
mod destination;
mod diff;
mod document;
mod explain;
mod export;
mod gate;
mod init;
mod lint;
mod live;
mod logging;
mod migrate;
mod output;
mod proxy;
mod redaction;
mod rules;
mod settings;
mod stage;
mod watch;
mod wrap;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Checks both sides of a Model Context Protocol conversation against the specification.
#[derive(Parser)]
#[command(name = "mcplint", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Log what mcplint itself does, on stderr; repeat for more [env: RUST_LOG]
    #[arg(short, long, global = true, action = clap::ArgAction::Count, display_order = 900)]
    verbose: u8,
}

#[derive(Subcommand)]
enum Command {
    Demo(demo::Args),
    Proxy(Box<proxy::Args>),
    Watch(watch::Args),
    Lint(lint::Args),
    Wrap(wrap::Args),
    Export(export::Args),
    Attach(attach::AttachArgs),
    Detach(attach::DetachArgs),
    Diff(diff::Args),
    Migrate(migrate::Args),
    Init(init::Args),
    Rules(rules::Args),
    Explain(explain::Args),
}

/// The exit codes, which scripts depend on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Exit {
    Clean = 0,
    Findings = 1,
    /// The job could not be done.
    Trouble = 2,
    CommandFailed = 3,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> ExitCode {
        ExitCode::from(exit as u8)
    }
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    logging::init(cli.verbose);
    let outcome = match cli.command {
        Command::Demo(args) => demo::run(&args).map(ExitCode::from),
        Command::Diff(args) => diff::run(&args).map(ExitCode::from),
        Command::Migrate(args) => migrate::run(&args).map(ExitCode::from),
        Command::Wrap(args) => Ok(wrap::run(&args)),
        Command::Attach(args) => attach::attach(&args).map(ExitCode::from),
        Command::Detach(args) => attach::detach(&args).map(ExitCode::from),
        Command::Proxy(args) => proxy::run(&args).map(ExitCode::from),
        Command::Export(args) => export::run(&args).map(ExitCode::from),
        Command::Lint(args) => lint::run(&args).map(ExitCode::from),
        Command::Watch(args) => watch::run(&args).map(ExitCode::from),
        Command::Init(args) => init::run(&args).map(ExitCode::from),
        Command::Rules(args) => rules::run(&args).map(ExitCode::from),
        Command::Explain(args) => explain::run(&args).map(ExitCode::from),
    };
    outcome.unwrap_or_else(|error| {
        output::print_error(&error);
        Exit::Trouble.into()
    })
}
