use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, Exit, output};

/// Print a shell completion script
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcplint completions bash > ~/.local/share/bash-completion/completions/mcplint
  mcplint completions fish > ~/.config/fish/completions/mcplint.fish")]
pub struct Args {
    /// The shell to write it for
    #[arg(value_enum, ignore_case = true)]
    shell: Shell,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "mcplint", &mut script);
    output::print(&String::from_utf8(script)?)?;
    Ok(Exit::Clean)
}
