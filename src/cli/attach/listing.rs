//! How a server, and a change to it, are shown. Arguments, queries and keys are left out.

use crate::capture::redact;
use crate::host_config::{Change, Launch, Server, Wrapper, is_gone};
use crate::syntax::text::printable;

pub fn describe(server: &Server, change: Option<Change>) -> String {
    let (state, details) = match (server.launch(), change) {
        (Launch::Program { program, wrapper }, Some(change)) => {
            let plain = format!("{} …", shown(&program));
            let options = if wrapper.as_ref().is_some_and(|wrapper| wrapper.is_hand_written) { " …" } else { "" };
            let wrapped = |mcplint: &str| format!("{mcplint} wrap{options} -- {plain}");
            let before = wrapper.map_or(plain.clone(), |wrapper| wrapped(&wrapper.mcplint));
            match change {
                Change::Attach(mcplint) => {
                    (String::new(), vec![format!("- {before}"), format!("+ {}", wrapped(mcplint))])
                }
                Change::Detach if server.is_copy() => (" the private copy is removed".to_owned(), vec![]),
                Change::Detach => (String::new(), vec![format!("- {before}"), format!("+ {plain}")]),
            }
        }
        (Launch::Program { program, wrapper }, None) => (format!(" {}, {}", shown(&program), state(wrapper)), vec![]),
        (Launch::Url(url), _) => (" a URL, so it goes through the proxy instead:".to_owned(), proxy_steps(&url)),
        (Launch::Unsupported(why), _) => (format!(" left alone, since {why}"), vec![]),
    };
    let details: String = details.iter().map(|line| format!("    {}\n", printable(line))).collect();
    line(server, &state) + &details
}

pub fn line(server: &Server, state: &str) -> String {
    let project = server.project.map_or(String::new(), |folder| format!(" in {folder}"));
    format!("  {}\n", printable(&format!("{}{project}:{state}", server.name)))
}

fn state(wrapper: Option<Wrapper>) -> String {
    match wrapper {
        None => "not attached".to_owned(),
        Some(Wrapper { mcplint, .. }) if is_gone(&mcplint) => {
            format!("cannot start, since {mcplint} is gone; `mcplint attach HOST` mends it")
        }
        Some(Wrapper { is_hand_written: true, .. }) => "wrapped by hand, so left as it is".to_owned(),
        Some(_) => "attached".to_owned(),
    }
}

/// A command with a path may hold arguments too.
fn shown(program: &str) -> String {
    redact::mask(program, &[program.to_owned()])
}

fn proxy_steps(url: &str) -> Vec<String> {
    let Some(url) = url::Url::parse(url).ok().filter(url::Url::has_host) else {
        return vec!["mcplint proxy --upstream URL --listen :9000".to_owned()];
    };
    let path = redact::without_keys(url.path());
    let upstream = url.origin().ascii_serialization() + &path;
    let command =
        format!("mcplint proxy --upstream {} --listen :9000", shlex::try_quote(&upstream).unwrap_or_default());
    let query = if url.query().is_some() { ", followed by the query it has now" } else { "" };
    if path == url.path() {
        vec![command, format!("then set its URL to http://localhost:9000{path}{query}")]
    } else {
        vec![command, format!("with its key in place of the …, then set its URL to http://localhost:9000/{query}")]
    }
}
