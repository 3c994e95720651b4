//! The flags of every subcommand that records or reads traffic.

use regex::bytes::Regex;
use serde_json_path::JsonPath;

use crate::capture::redact::{Options, Redactor};

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Redaction")]
pub struct RedactionArgs {
    /// Also redact this header
    #[arg(long, value_name = "NAME", value_parser = header_name)]
    redact_header: Vec<String>,
    /// Also redact what this JSONPath selects in a message, such as '$.params.arguments.password'
    #[arg(long, value_name = "JSONPATH")]
    redact_path: Vec<JsonPath>,
    /// Also redact what this regular expression matches, or its first group
    #[arg(long, value_name = "REGEX")]
    redact_pattern: Vec<Regex>,
    /// Redact nothing: tokens, codes and cookies reach the capture and the report
    #[arg(long, conflicts_with_all = ["redact_header", "redact_path", "redact_pattern"])]
    keep_secrets: bool,
}

impl RedactionArgs {
    pub fn options(&self) -> Options {
        let RedactionArgs { redact_header: headers, redact_path: paths, redact_pattern: patterns, keep_secrets } =
            self.clone();
        Options { headers, paths, patterns, keep_secrets }
    }

    pub fn redactor(&self) -> Redactor {
        Redactor::with(self.options())
    }
}

fn header_name(name: &str) -> Result<String, &'static str> {
    let parsed = http::HeaderName::from_bytes(name.trim().trim_end_matches(':').as_bytes());
    parsed.map(|name| name.to_string()).map_err(|_| "give one header's name without its value, such as X-Tenant")
}
