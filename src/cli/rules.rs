use clap::ValueEnum;

use super::settings::RulebookArgs;
use super::{Exit, output};
use crate::report::{coverage, rules};

/// List the rules, or how much of the specification they decide
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  mcplint rules | grep session\n  mcplint rules --coverage --format json")]
pub struct Args {
    /// List the specification's clauses and what decides each
    #[arg(long)]
    coverage: bool,
    /// How to write the list
    #[arg(long, value_enum, default_value = "text", ignore_case = true)]
    format: Format,
    #[command(flatten)]
    rulebook: RulebookArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    Markdown,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    args.rulebook.load()?;
    output::print(&match (args.coverage, args.format) {
        (false, Format::Text) => rules::text(),
        (false, Format::Json) => rules::json(),
        (false, Format::Markdown) => rules::markdown(),
        (true, Format::Text) => coverage::text(),
        (true, Format::Json) => coverage::json(),
        (true, Format::Markdown) => coverage::markdown(),
    })?;
    Ok(Exit::Clean)
}
