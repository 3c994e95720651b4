//! The flags of every subcommand that records or reads traffic.

use regex::bytes::Regex;
use serde_json_path::JsonPath;

use super::launch::lossy;
use super::settings;
use crate::capture::redact::{self, Options, Redactor};
use crate::config::{HeaderName, Word};

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Redaction")]
pub struct RedactionArgs {
    /// Also redact this header (repeatable)
    #[arg(long, value_name = "NAME", value_parser = HeaderName::parse)]
    redact_header: Vec<HeaderName>,
    /// Also redact what this JSONPath selects in a message, such as '$.params.arguments.pin' (repeatable)
    #[arg(long, value_name = "JSONPATH", value_parser = json_path)]
    redact_path: Vec<JsonPath>,
    /// Also redact what this regular expression matches, or its first group (repeatable)
    #[arg(long, value_name = "REGEX", value_parser = pattern)]
    redact_pattern: Vec<Regex>,
    /// Redact nothing: tokens, codes and cookies reach the capture and the report
    #[arg(long, conflicts_with_all = ["redact_header", "redact_path", "redact_pattern"])]
    keep_secrets: bool,
}

impl RedactionArgs {
    /// The flags add to what the configuration redacts, which must be loaded by now.
    pub fn options(&self) -> Options {
        let configured = settings::current().filter(|_| !self.keep_secrets).map(|config| config.redaction.clone());
        let mut options = Options { keep_secrets: self.keep_secrets, ..configured.unwrap_or_default() };
        options.headers.extend(self.redact_header.iter().map(|HeaderName(name)| name.clone()));
        options.paths.extend_from_slice(&self.redact_path);
        options.patterns.extend_from_slice(&self.redact_pattern);
        options
    }

    pub fn redactor(&self) -> Redactor {
        Redactor::with(self.options())
    }

    /// For the traffic and the output of the command after `--`, which gets our variables and may repeat any secret.
    pub fn redactor_for_command(&self) -> Redactor {
        let mut redactor = self.redactor();
        redactor.learn_environment(std::env::vars_os());
        redactor.learn_command(std::env::args_os().skip_while(|word| word != "--").map(|word| lossy(&word)).collect());
        redactor
    }
}

/// For an error or a warning, which may quote a word of the command line that holds a key.
pub fn without_secrets(text: &str) -> String {
    let words = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    // What follows this flag is the name of a file.
    redact::mask(text, &Vec::from_iter(words.filter(|word| !word.starts_with("--tls-key"))))
}

/// The error leaves the pattern out, since it may spell out the secret.
fn pattern(text: &str) -> Result<Regex, String> {
    let cause = |error: regex::Error| Some(error.to_string().lines().last()?.trim_start_matches("error: ").to_owned());
    Regex::new(text).map_err(|error| cause(error).unwrap_or_default())
}

fn json_path(text: &str) -> Result<JsonPath, String> {
    let advice = "write it as in '$.params.arguments.password', in single quotes so that the shell keeps the `$`";
    text.parse().map_err(|error| format!("{error}; {advice}"))
}
