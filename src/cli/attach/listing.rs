//! How a server, and a change to it, are shown. Arguments, queries and keys are left out.

use crate::capture::redact;
use crate::host_config::{Change, Entry, Host, Launch, Scope, Server, Source, Transport, Wrapper, is_gone};
use crate::syntax::text::printable;

/// A server that is not attached shows `obstacle`, if it has one.
pub fn describe(server: &Server, entry: Option<&Entry>, change: Option<Change>, obstacle: Option<&str>) -> String {
    let (target, url, wrapper) = match server.launch() {
        Launch::Program { program, wrapper } => (shown(&program), None, wrapper),
        Launch::Url { url, wrapper } => (shown_url(&url), Some(url), wrapper),
        Launch::Unsupported(why) => return line(server, &format!(" left alone, since {why}")),
    };
    let plain = if url.is_some() { target.clone() } else { format!("{target} …") };
    let options = if server.is_hand_written() { " …" } else { "" };
    let behind = |mcplint: &str| match url {
        Some(_) => format!("{mcplint} bridge{options}, to {plain}"),
        None => format!("{mcplint} wrap{options} -- {plain}"),
    };
    let before = format!("- {}", wrapper.as_ref().map_or(plain.clone(), |wrapper| behind(&wrapper.mcplint)));
    let (state, details) = match (change, obstacle) {
        (Some(Change::Detach), _) if server.is_copy() => (" the private copy is removed".to_owned(), vec![]),
        (Some(Change::Detach), _) => (String::new(), vec![before, format!("+ {plain}")]),
        (Some(_), Some(why)) => (format!(" detached, since {why}"), vec![]),
        (Some(Change::Attach(mcplint, _)), None) => (String::new(), vec![before, format!("+ {}", behind(mcplint))]),
        (None, Some(why)) if wrapper.is_none() => {
            let is_dialled =
                |entry: &Entry| entry.disabled.is_none() && !matches!(entry.transport, Transport::Unsupported(_));
            let steps = url.as_deref().filter(|_| entry.is_some_and(is_dialled));
            (format!(" left alone, since {why}"), steps.map(proxy_steps).unwrap_or_default())
        }
        (None, _) => (format!(" {target}, {}", state(wrapper)), vec![]),
    };
    let details: String = details.iter().map(|line| format!("    {}\n", printable(line))).collect();
    line(server, &state) + &details
}

pub fn line(server: &Server, state: &str) -> String {
    let project = server.project.map_or(String::new(), |folder| format!(" in {folder}"));
    format!("  {}\n", printable(&format!("{}{project}:{state}", server.name)))
}

/// What the host will do about a change to the file.
pub fn consequence(source: &Source) -> Option<&'static str> {
    let is_in_project = || source.scope != Scope::Extension && !source.is_the_users();
    Some(match source.host? {
        _ if source.is_installed_extension() => "An update of the extension replaces this file.",
        Host::Qwen if is_in_project() => {
            "Qwen Code will ask you to approve these servers again, and does not start them until you do."
        }
        Host::Cursor if is_in_project() => "Cursor will ask you to approve these servers again.",
        Host::Vscode => "VS Code may ask you to trust these servers again.",
        _ => return None,
    })
}

fn state(wrapper: Option<Wrapper>) -> String {
    match wrapper {
        None => "not attached".to_owned(),
        Some(Wrapper { mcplint, .. }) if is_gone(&mcplint) => {
            format!("cannot start, since {mcplint} is gone; `mcplint attach HOST` fixes it")
        }
        Some(Wrapper { is_hand_written: true, .. }) => "wrapped by hand, so left as it is".to_owned(),
        Some(_) => "attached".to_owned(),
    }
}

/// A command with a path may hold arguments too.
fn shown(program: &str) -> String {
    redact::mask(program, &[program.to_owned()])
}

fn parsed(url: &str) -> Option<url::Url> {
    url::Url::parse(url).ok().filter(url::Url::has_host)
}

fn shown_url(url: &str) -> String {
    parsed(url)
        .map_or("its URL".to_owned(), |url| url.origin().ascii_serialization() + &redact::without_keys(url.path()))
}

/// The proxy leaves the HTTP and the login to the host, but has to be kept running.
fn proxy_steps(text: &str) -> Vec<String> {
    let upstream = parsed(text).map_or("URL".to_owned(), |_| shown_url(text));
    let quoted = shlex::try_quote(&upstream).unwrap_or_default();
    let command = format!("To record it by hand: mcplint proxy --upstream {quoted} --listen :9000");
    let Some(url) = parsed(text) else { return vec![command] };
    let query = if url.query().is_some() { ", followed by the query it has now" } else { "" };
    if upstream.ends_with(url.path()) {
        vec![command, format!("then set its URL to http://localhost:9000{}{query}", url.path())]
    } else {
        vec![command, format!("with its key in place of the …, then set its URL to http://localhost:9000/{query}")]
    }
}
