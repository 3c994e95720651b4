//! The URL, headers and transport of a remote server's entry.

use http::{HeaderName, HeaderValue};
use url::Url;

use super::fault::Fault;
use super::launch::{Given, Launch};
use super::title;
use super::variables::{Expander, Field};
use crate::host_config::{self, Entry, Host};
use crate::probe::Target;
use crate::rulebook::Rule;
use crate::source::http::{AddedHeader, Origin};
use crate::state::Transport;
use crate::syntax::text::quote;

/// The client sets these itself. They are no secrets either, so the rules must see them.
const OWN_HEADERS: [&str; 7] = [
    "accept",
    "accept-encoding",
    "connection",
    "content-length",
    "content-type",
    "mcp-protocol-version",
    "transfer-encoding",
];

pub fn resolve(
    entry: &Entry,
    given: &Given,
    expander: &mut Expander,
    launch: &mut Launch,
) -> Result<Option<Target>, Fault> {
    let (url, headers) =
        (expander.expand(entry.url.as_deref().unwrap_or_default(), Field::Location), headers(entry, expander));
    if entry.raw.contains_key("headersHelper") && !given.has_headers {
        launch.unknown = Some("its `headersHelper` is not run; give the headers with --server and --header".to_owned());
    }
    let url = Url::parse(&url).ok();
    if url.as_ref().is_some_and(|url| ["unix", "pipe"].contains(&url.scheme())) {
        launch.unknown = Some("mcplint does not connect to a socket file or a pipe".to_owned());
    }
    let invalid = || Fault::invalid("its URL is not valid", "Write it whole, as in `https://mcp.example.com/mcp`.");
    let url = url.filter(|url| Origin::of(url).is_some()).ok_or_else(invalid)?;
    launch.values.extend(url.query_pairs().map(|(_, value)| value.into_owned()));
    for (name, value) in headers.into_iter().filter(|(name, _)| !OWN_HEADERS.contains(&&*name.to_ascii_lowercase())) {
        // A whole header may have been written as the name, with its secret.
        let invalid =
            || Fault::invalid("the name of one of its headers is not valid", "Write only the name as the key.");
        let name: HeaderName = name.parse().map_err(|_| invalid())?;
        let mut value = HeaderValue::from_bytes(value.trim().as_bytes()).map_err(|_| {
            let cause = format!("its header {} holds a line break or another control character", quote(name.as_str()));
            Fault::invalid(cause, "Remove that character from the entry or from the variable.")
        })?;
        value.set_sensitive(true);
        launch.headers.push(AddedHeader { name, value, secrets: Vec::new() });
    }
    launch.opening.transport = match entry.transport {
        host_config::Transport::Http => Some(Transport::StreamableHttp),
        host_config::Transport::Sse => Some(Transport::HttpSse),
        _ => None,
    };
    Ok(Some(Target::Url(url)))
}

fn headers(entry: &Entry, expander: &mut Expander) -> Vec<(String, String)> {
    let written = entry.headers.iter().map(|(name, value)| (name.clone(), expander.expand(value, Field::Header)));
    let mut headers = Vec::from_iter(written);
    for (name, variable) in entry.raw.get("env_http_headers").and_then(|all| all.as_object()).into_iter().flatten() {
        let value = variable.as_str().and_then(|variable| expander.variable(variable, Field::Header));
        headers.extend(value.map(|value| (name.clone(), value)));
    }
    // Without this variable, Codex does not dial at all.
    if let Some(variable) = entry.raw.get("bearer_token_env_var").and_then(|name| name.as_str()) {
        let token = expander.variable(variable, Field::Location);
        headers.extend(token.map(|token| ("Authorization".to_owned(), format!("Bearer {token}"))));
    }
    headers
}

/// The fault of an entry whose server speaks only `spoken`.
pub fn wrong_transport(host: Option<Host>, spoken: Transport) -> Fault {
    let is_old = spoken == Transport::HttpSse;
    let (used, spoken) = if is_old { ("Streamable HTTP", "HTTP+SSE") } else { ("HTTP+SSE", "Streamable HTTP") };
    let cure = match (host, is_old) {
        (Some(Host::Codex), _) => "Codex has no HTTP+SSE. Use the server's Streamable HTTP endpoint, usually `/mcp`.",
        (Some(Host::Qwen), false) => "Put the URL under `httpUrl`.",
        (Some(Host::Qwen | Host::Gemini), true) => "Put the URL under `url`, with `\"type\": \"sse\"`.",
        (_, true) => "Set `\"type\": \"sse\"` in its entry.",
        (_, false) => "Set `\"type\": \"http\"` in its entry.",
    };
    let cause = format!("wrong transport: {} uses {used} for it, but the server speaks {spoken}", title(host));
    Fault::new(Rule::WrongTransport, cause, cure)
}
