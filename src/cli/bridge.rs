//! `bridge`, which `attach` puts in the place of a URL server.

use anyhow::Context;

use super::Exit;
use super::launch::{self, LaunchArgs};
use crate::capture::record::{End, EndReason, Preamble};
use crate::capture::recorder::Pipe;
use crate::host_config::bridging::{URL_VARIABLE, variable_of};
use crate::protocol::Side;
use crate::source::bridge::{self, Endpoint, Transport};
use crate::source::http::Upstream;

/// An entry may set these too. They hold no secret, and the rules have to read them.
const JUDGED_HEADERS: [&str; 7] =
    ["accept", "accept-encoding", "cache-control", "content-type", "host", "mcp-protocol-version", "origin"];

/// Relay stdio to an HTTP server and record the traffic; `attach` sets this up
///
/// The URL is in the variable MCPLINT_URL, since it may hold a key. Messages pass unchanged.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  mcplint bridge --name tickets --header Authorization")]
pub struct Args {
    /// How to reach the server
    #[arg(long, value_enum, default_value = "either")]
    transport: Transport,
    /// Send this header, with the value of MCPLINT_HEADER_NAME (repeatable)
    #[arg(short = 'H', long, value_name = "NAME")]
    header: Vec<String>,
    /// Send this header, with the value of the variable that MCPLINT_HEADER_NAME names, if it is set (repeatable)
    #[arg(long, value_name = "NAME")]
    header_from: Vec<String>,
    /// Send the token in this variable as a bearer token
    #[arg(long, value_name = "VARIABLE")]
    bearer_from: Option<String>,
    /// What `detach` needs to restore the entry
    #[arg(long, hide = true)]
    was: Option<String>,
    #[command(flatten)]
    launch: LaunchArgs,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let (headers, upstream) = (args.headers(), needed(URL_VARIABLE));
    let address = upstream.as_deref().ok().and_then(|url| Some(Upstream::parse(url).ok()?.endpoint().to_owned()));
    let preamble = Preamble { upstream: address, bridged: true, ..Preamble::new("bridge") };
    let is_secret = |(name, _): &&(String, String)| !JUDGED_HEADERS.contains(&name.to_ascii_lowercase().as_str());
    let launch = args.launch.begin(preamble, &Vec::from_iter(headers.iter().flatten().filter(is_secret).cloned()))?;
    let endpoint = upstream.and_then(|url| Endpoint::new(&url, args.transport, &headers?));
    let warn = |warning: &str| launch::warn("bridge", warning);
    let relayed = endpoint.and_then(|endpoint| bridge::relay(endpoint, launch.recorder().cloned(), warn));
    if let (Err(error), Some(recorder)) = (&relayed, launch.recorder()) {
        // The host sees a stdio server that exits at once, and so does the report.
        recorder.pipes().chunk(Pipe::Stderr, format!("error: {error:#}\n").as_bytes());
        recorder.pipes().end(End { code: Some(Exit::Error as i32), ..End::new(EndReason::Exited, Some(Side::Server)) });
    }
    launch.end();
    relayed.map(|()| Exit::Clean).context("mcplint bridge cannot start")
}

fn needed(variable: &str) -> anyhow::Result<String> {
    std::env::var(variable).ok().with_context(|| format!("the variable {variable} is not set"))
}

impl Args {
    fn headers(&self) -> anyhow::Result<Vec<(String, String)>> {
        let mut headers = Vec::new();
        for name in &self.header {
            // A host may leave out a variable whose value is empty.
            headers.push((name.clone(), std::env::var(variable_of(name)).unwrap_or_default()));
        }
        for name in &self.header_from {
            let value = std::env::var(needed(&variable_of(name))?).ok().filter(|value| !value.trim().is_empty());
            headers.extend(value.map(|value| (name.clone(), value)));
        }
        if let Some(variable) = &self.bearer_from {
            headers.push(("Authorization".to_owned(), format!("Bearer {}", needed(variable)?)));
        }
        Ok(headers)
    }
}
