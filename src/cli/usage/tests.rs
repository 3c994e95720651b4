//! The help speaks with one voice, and every command line in it or in the manual parses.

use std::path::Path;

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, Command, CommandFactory, Parser};
use walkdir::WalkDir;

use super::{Cli, examples};

/// A word that the help does not use, and the one that it uses instead.
const SYNONYMS: [(&str, &str); 7] = [
    ("directory", "folder"),
    ("violation", "finding"),
    ("protocol version", "revision"),
    ("recorded conversation", "recording"),
    ("screen", "TUI"),
    ("may be repeated", "(repeatable)"),
    ("comma-separated", "separated by commas"),
];

fn commands() -> Vec<Command> {
    let root = Cli::command();
    root.get_subcommands().chain([&root]).cloned().collect()
}

/// Each call of mcplint in a line of shell, as its words.
fn calls(line: &str) -> Vec<Vec<String>> {
    let words = shlex::split(line).unwrap_or_else(|| panic!("a quote is not closed in {line}"));
    let pieces = words.split(|word| ["|", "&&", "&", ">", "2>", "<"].contains(&word.as_str()));
    pieces.filter(|piece| piece.first().is_some_and(|word| word == "mcplint")).map(<[String]>::to_vec).collect()
}

fn mistakes(line: &str) -> impl Iterator<Item = clap::Error> {
    calls(line).into_iter().filter_map(|words| Cli::try_parse_from(words).err()).filter(clap::Error::use_stderr)
}

fn assert_none(problems: Vec<String>) {
    assert!(problems.is_empty(), "\n{}", problems.join("\n"));
}

#[test]
fn the_flags_are_defined_soundly() {
    Cli::command().debug_assert();
}

#[test]
fn every_help_has_examples_of_its_own_that_parse() {
    let mut problems = Vec::new();
    for command in commands() {
        let (name, examples) = (command.get_name(), examples(&command));
        let lines = Vec::from_iter(examples.lines().skip(1));
        if !lines.iter().flat_map(|line| calls(line)).any(|words| words.iter().take(2).any(|word| word == name)) {
            problems.push(format!("{name}: its `after_help` has no example under `Examples:`"));
        }
        problems.extend(lines.iter().flat_map(|line| mistakes(line)).map(|error| format!("{name}: {error}")));
    }
    assert_none(problems);
}

#[test]
fn the_help_uses_one_word_for_one_thing() {
    let mut problems = Vec::new();
    for mut command in commands() {
        let help = command.render_long_help().to_string().split_whitespace().collect::<Vec<_>>().join(" ");
        // A directory of apps is not a folder.
        let help = help.replace("directory's checklist", "").replace("-directory", "");
        for (word, usual) in SYNONYMS.iter().filter(|(word, _)| help.contains(word)) {
            problems.push(format!("{}: say `{usual}`, not `{word}`", command.get_name()));
        }
    }
    assert_none(problems);
}

fn fault_of(argument: &Arg) -> Option<&'static str> {
    let help = argument.get_help().map(ToString::to_string).unwrap_or_default();
    let repeats = matches!(argument.get_action(), ArgAction::Append) && !argument.is_positional();
    match argument.get_long() {
        _ if help.is_empty() => Some("it has no help"),
        _ if argument.get_value_delimiter().is_some() => {
            (!help.contains("separated by commas")).then_some("say `separated by commas`")
        }
        _ if repeats && !help.contains("(repeatable)") => Some("say `(repeatable)`"),
        Some("output") if argument.get_short() != Some('o') => Some("it is `-o` everywhere else"),
        Some("header") if argument.get_short() != Some('H') => Some("it is `-H` everywhere else"),
        Some("format") if !argument.is_ignore_case_set() => Some("it ignores case everywhere else"),
        _ => None,
    }
}

#[test]
fn like_flags_are_described_and_typed_alike() {
    let mut problems = Vec::new();
    for command in commands() {
        for argument in command.get_arguments() {
            problems.extend(
                fault_of(argument).map(|fault| format!("{} {}: {fault}", command.get_name(), argument.get_id())),
            );
        }
    }
    assert_none(problems);
}

/// A command in a block has to be whole. One in a sentence may leave things out, or hold placeholders.
#[test]
fn every_command_in_the_manual_parses() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let files = ["README.md", "docs", "examples"].into_iter().flat_map(|top| WalkDir::new(root.join(top)).max_depth(2));
    let pages = files.map(|file| file.unwrap().into_path()).filter(|path| path.extension() == Some("md".as_ref()));
    let mut problems = Vec::new();
    for page in pages {
        let text = std::fs::read_to_string(&page).unwrap().replace("\\\n", "");
        let whole = text.lines().filter_map(|line| line.strip_prefix("$ ")).flat_map(mistakes);
        let mentions =
            text.split('`').skip(1).filter(|span| span.starts_with("mcplint ") && !span.contains(['[', '(', '\'']));
        let is_unknown =
            |error: &clap::Error| matches!(error.kind(), ErrorKind::UnknownArgument | ErrorKind::InvalidSubcommand);
        let errors = whole.chain(mentions.flat_map(mistakes).filter(is_unknown));
        problems.extend(errors.map(|error| format!("{}: {error}", page.display())));
    }
    assert_none(problems);
}
