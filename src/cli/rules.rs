use super::document::DocumentFormat;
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
    format: DocumentFormat,
    #[command(flatten)]
    rulebook: RulebookArgs,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    args.rulebook.load()?;
    output::print(&match (args.coverage, args.format) {
        (false, DocumentFormat::Text | DocumentFormat::Concise) => rules::text(),
        (false, DocumentFormat::Json) => rules::json(),
        (false, DocumentFormat::Markdown) => rules::markdown(),
        (true, DocumentFormat::Text | DocumentFormat::Concise) => coverage::text(),
        (true, DocumentFormat::Json) => coverage::json(),
        (true, DocumentFormat::Markdown) => coverage::markdown(),
    })?;
    Ok(Exit::Clean)
}
