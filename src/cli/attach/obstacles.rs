//! Why a server cannot be attached: what its entry says, and then what a URL server says when it is asked.

use std::thread;

use super::targets::Target;
use crate::capture::redact;
use crate::doctor::{self, Given};
use crate::host_config::{Change, ConfigFile, Entry, Host, Launch, Server, Transport};
use crate::source::bridge::{self, Check, Credentials, Endpoint};

/// How many servers are asked at once.
const PARALLEL_CHECKS: usize = 16;

/// One for each of `servers`, as a clause. No server is asked unless `asks` is set.
pub fn find(
    target: &Target,
    file: &ConfigFile,
    servers: &[&Server],
    change: Change,
    asks: bool,
) -> Vec<Option<String>> {
    let mut obstacles = Vec::from_iter(servers.iter().map(|server| in_entry(target, file, server, change)));
    let is_new_url = |server: &Server| asks && matches!(server.launch(), Launch::Url { wrapper: None, .. });
    let open = obstacles.iter_mut().zip(servers).filter(|(found, server)| found.is_none() && is_new_url(server));
    let mut open = Vec::from_iter(open.filter_map(|(found, server)| Some((found, target.entry(server)?))));
    let is_tracked = !open.is_empty() && file.is_tracked();
    for batch in open.chunks_mut(PARALLEL_CHECKS) {
        thread::scope(|scope| {
            for (found, entry) in batch {
                scope.spawn(move || **found = check_of(entry, is_tracked).map_or_else(Some, Check::obstacle));
            }
        });
    }
    obstacles
}

fn in_entry(target: &Target, file: &ConfigFile, server: &Server, change: Change) -> Option<String> {
    let own = file.obstacle(server, change);
    let Some(entry) = target.entry(server).filter(|_| server.wrapper().is_none()) else { return own };
    let is_url = matches!(server.launch(), Launch::Url { .. });
    match &entry.transport {
        _ if entry.is_split => Some("another of the host's files holds a part of how it is started".to_owned()),
        Transport::Unsupported(why) if is_url => Some(why.clone()),
        // A server that the user has turned off gets no request from us.
        _ if is_url && !entry.source.is_elsewhere && entry.disabled.is_some() => entry.disabled.clone(),
        _ => own,
    }
}

/// Someone else may have written a tracked file, so no variable of the user's goes to a server that it names.
fn check_of(entry: &Entry, is_tracked: bool) -> Result<Check, String> {
    let filled = (!is_tracked).then(|| doctor::Launch::of_entry(entry.clone(), &Given::default()).dialled()).flatten();
    let is_literal = |text: &str| !text.contains(['$', '{']);
    let has_secret = |(name, _): &(String, String)| redact::is_secret_header(name);
    let is_indirect = ["bearer_token_env_var", "env_http_headers"].iter().any(|key| entry.raw.contains_key(*key));
    let is_withheld = filled.is_none()
        && (is_indirect || entry.headers.iter().any(|header| has_secret(header) && !is_literal(&header.1)));
    let literal = || {
        let headers = entry.headers.iter().filter(|(_, value)| is_literal(value)).cloned().collect();
        Some((entry.url.clone().filter(|url| is_literal(url))?, headers))
    };
    let (url, headers) = filled.or_else(literal).ok_or_else(|| {
        let why = if is_tracked { "is not filled in for a file that git tracks" } else { "has no value here" };
        format!("a variable in its URL {why}, so it could not be asked whether it needs a login; add --no-check if it does not")
    })?;
    let credentials = match entry.raw.get("oauth") {
        _ if is_withheld => Credentials::Withheld,
        _ if headers.iter().any(has_secret) => Credentials::Sent,
        Some(_) => Credentials::Unwanted,
        None => Credentials::None,
    };
    let transport = match entry.transport {
        Transport::Http => bridge::Transport::Http,
        Transport::Sse => bridge::Transport::Sse,
        _ => bridge::Transport::Either,
    };
    let endpoint = Endpoint::new(&url, transport, &headers).map_err(|error| format!("{error:#}"))?;
    Ok(Check { endpoint, credentials, changes_era: entry.source.host == Some(Host::Codex) })
}
