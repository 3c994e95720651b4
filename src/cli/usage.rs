//! Parses the command line, and answers one that does not parse.

mod overview;
#[cfg(test)]
mod tests;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Command, CommandFactory, FromArgMatches};

use super::output::print_stderr;
use super::redaction::without_secrets;
use super::{Cli, Exit};

pub(super) fn parse() -> Result<Cli, clap::Error> {
    Cli::from_arg_matches(&overview::grouped(Cli::command()).try_get_matches()?)
}

/// Prints the help or the version that was asked for, or else the mistake and examples that work.
pub fn explain(mut error: clap::Error) -> Exit {
    // Its tip is to put the word after `--`, where it would be taken for a program or a file.
    error.remove(ContextKind::Suggested);
    let is_about_pattern =
        error.get(ContextKind::InvalidArg).is_some_and(|flag| flag.to_string().starts_with("--redact-pattern"));
    if is_about_pattern && error.kind() == ErrorKind::ValueValidation {
        error.insert(ContextKind::InvalidValue, ContextValue::String("…".to_owned()));
    }
    let plain = error.render().to_string();
    match without_secrets(&plain) {
        masked if masked != plain && error.use_stderr() => print_stderr(&masked),
        _ => drop(error.print()),
    }
    let is_misshapen = matches!(
        error.kind(),
        ErrorKind::UnknownArgument | ErrorKind::InvalidSubcommand | ErrorKind::MissingRequiredArgument
    );
    if is_misshapen {
        let root = Cli::command();
        let word = std::env::args_os().skip(1).find(|word| !word.as_encoded_bytes().starts_with(b"-"));
        let command = word.and_then(|word| root.find_subcommand(word)).unwrap_or(&root);
        print_stderr(&format!("\n{}\n", examples(command)));
    }
    if error.use_stderr() { Exit::Error } else { Exit::Clean }
}

/// The paragraph of its help that holds them, with its heading.
fn examples(command: &Command) -> String {
    let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    help.split("\n\n").find(|paragraph| paragraph.starts_with("Examples:\n")).unwrap_or_default().to_owned()
}
