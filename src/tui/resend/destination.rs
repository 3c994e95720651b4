//! Where a call goes, as far as a capture tells. A capture is untrusted, so the user sees this before it is used.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use url::Url;

use super::{ResendOptions, placeholders};
use crate::capture::record::{Event, Request};
use crate::probe::{Login, LoginSettings, Setup, Target};
use crate::source::http::{AddedHeader, Origin};
use crate::state::Transport;
use crate::syntax::pseudonym;
use crate::syntax::text::quote;
use crate::tui::export::shell_word;
use crate::tui::trace::{Row, Trace};

/// Headers whose names start so belong to the connection, the session or the one request, and are not sent again.
const NOT_REPEATED: [&str; 25] = [
    "accept",
    "baggage",
    "cache-control",
    "connection",
    "content-",
    "dpop",
    "expect",
    "host",
    "http2-",
    "idempotency-",
    "keep-alive",
    "last-event-id",
    "mcp-",
    "origin",
    "pragma",
    "priority",
    "proxy-",
    "referer",
    "sec-",
    "sentry-",
    "trace",
    "transfer-",
    "upgrade",
    "user-agent",
    "x-request-id",
];

/// The user edits it as JSON.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
pub enum Destination {
    Http {
        url: String,
        #[serde(default)]
        headers: BTreeMap<String, String>,
    },
    Stdio {
        command: Vec<String>,
        #[serde(default)]
        folder: String,
        #[serde(default)]
        env: BTreeMap<String, String>,
    },
}

impl Destination {
    /// That of a recorded row, and its transport if the row tells. A command is taken from the server's latest launch.
    pub fn of(row: &Row, trace: &Trace, options: &ResendOptions) -> anyhow::Result<(Destination, Option<Transport>)> {
        let launch = trace.server(trace.server_number(row)).map_or(row.launch, |server| server.launch);
        let header = trace.preamble_of(launch).unwrap_or_default();
        if header.upstream.is_none() && !header.command.is_empty() {
            let (folder, env) = (header.cwd.unwrap_or_default(), BTreeMap::new());
            return Ok((Destination::Stdio { command: header.command, folder, env }, None));
        }
        let (mut request, mut is_answered_elsewhere) = (Request::default(), false);
        for record in trace.records_of(row).into_iter().filter_map(|record| trace.load(record)) {
            match record.event {
                Event::Request(sent) if request.url.is_empty() => request = sent,
                Event::Response(response) => is_answered_elsewhere |= response.status == 202,
                _ => {}
            }
        }
        let Request { url, headers, added_headers, .. } = request;
        // On HTTP+SSE a call is posted to the URL of its session, which is not the endpoint.
        let is_other =
            url.contains('?') || header.upstream.as_ref().is_some_and(|endpoint| !is_same_path(endpoint, &url));
        let transport = if is_answered_elsewhere && is_other { Transport::HttpSse } else { Transport::StreamableHttp };
        let transport = (!url.is_empty()).then_some(transport);
        let url = Some(url).filter(|_| transport == Some(Transport::StreamableHttp));
        let url = endpoint(options.upstream.as_ref(), header.upstream, url)
            .context("The capture names neither a command nor a URL to send it to.")?;
        let is_own = options.upstream.as_ref().is_some_and(|own| is_same_path(own.as_str(), &url));
        let is_repeated = |name: &str| {
            name != "te"
                && !name.starts_with(':')
                && !NOT_REPEATED.iter().any(|start| name.starts_with(start))
                && !options.headers.iter().any(|added| is_own && added.name == name)
        };
        let headers = headers
            .iter()
            .chain(&added_headers)
            .map(|sent| (sent.name.as_str().to_ascii_lowercase(), sent.value.to_string()));
        Ok((Destination::Http { url, headers: headers.filter(|(name, _)| is_repeated(name)).collect() }, transport))
    }

    /// Equal for destinations that differ only in their pseudonyms.
    pub fn key(&self) -> String {
        pseudonym::blanked(&serde_json::to_string(self).unwrap_or_default())
    }

    /// Returns true if the user named it on the command line, and none of its headers has to be left out.
    pub fn is_own(&self, options: &ResendOptions) -> bool {
        self.is_at_upstream(options) && self.redacted_headers().is_empty() && self.flaw().is_none()
    }

    fn is_at_upstream(&self, options: &ResendOptions) -> bool {
        let (Destination::Http { url, .. }, Some(own)) = (self, &options.upstream) else { return false };
        is_same_path(url, own.as_str())
    }

    fn redacted_headers(&self) -> Vec<&str> {
        let Destination::Http { headers, .. } = self else { return Vec::new() };
        headers.iter().filter(|(_, value)| placeholders::is_in(value)).map(|(name, _)| name.as_str()).collect()
    }

    /// Why it cannot be used as it is.
    pub fn flaw(&self) -> Option<&'static str> {
        match self {
            Destination::Http { url, .. } if placeholders::is_in(url) => Some("A secret in the URL is redacted."),
            Destination::Http { url, .. } => {
                Url::parse(url).ok().and_then(|url| Origin::of(&url)).is_none().then_some("That is not an HTTP URL.")
            }
            Destination::Stdio { command, folder, env } => {
                let mut words = command.iter().chain([folder]).chain(env.values());
                words.any(|word| placeholders::is_in(word)).then_some("A secret in the command is redacted.")
            }
        }
    }

    /// All that using it would do, as pairs of a sentence and its subject. The values of variables are left out.
    pub fn described(&self) -> Vec<(&'static str, String)> {
        let words = |words: &mut dyn Iterator<Item = &String>| Vec::from_iter(words.map(|it| word(it))).join(" ");
        let lines = match self {
            Destination::Http { url, headers } => {
                let mut kept = headers.iter().filter(|(_, value)| !placeholders::is_in(value)).map(|(name, _)| name);
                [
                    (
                        "mcplint opens a session of its own at",
                        Url::parse(url).map_or_else(|_| url.clone(), String::from),
                    ),
                    ("with these headers:", words(&mut kept)),
                    ("without these headers, whose values are redacted:", self.redacted_headers().join(" ")),
                ]
            }
            Destination::Stdio { command, folder, env } => [
                ("mcplint runs this command on your machine:", words(&mut command.iter())),
                ("in the folder", if folder.is_empty() { ".".to_owned() } else { word(folder) }),
                match env.is_empty() {
                    true => ("with only the basic variables, since a capture holds none:", "PATH HOME …".to_owned()),
                    false => ("with the basic variables, such as PATH, and these:", words(&mut env.keys())),
                },
            ],
        };
        lines.into_iter().filter(|(_, subject)| !subject.is_empty()).collect()
    }

    pub fn setup(&self, options: &ResendOptions, captures: std::path::PathBuf) -> anyhow::Result<Setup> {
        ensure!(self.flaw().is_none(), "{}", self.flaw().unwrap_or_default());
        match self {
            Destination::Http { url, headers } => {
                let mut setup = Setup::new("screen", Target::Url(url.parse()?), captures);
                for (name, value) in headers.iter().filter(|(_, value)| !placeholders::is_in(value)) {
                    // No `${VARIABLE}` is filled in, as a capture could then take one from this machine.
                    let added = name.parse().ok().zip(value.parse().ok());
                    let (name, value) = added.with_context(|| format!("the header {} is malformed", quote(name)))?;
                    setup.options.headers.push(AddedHeader { name, value, secrets: Vec::new() });
                }
                setup.options.headers.extend(options.headers.iter().filter(|_| self.is_at_upstream(options)).cloned());
                setup.trust = options.trust.clone();
                if setup.options.headers.iter().all(|added| added.name != http::header::AUTHORIZATION) {
                    setup.options.login = Login::new(&url.parse()?, LoginSettings::default())?;
                }
                Ok(setup)
            }
            Destination::Stdio { command, folder, env } => {
                let mut setup =
                    Setup::new("screen", Target::Command(command.iter().map(Into::into).collect()), captures);
                setup.options.environment.extend(env.iter().map(|(name, value)| (name.into(), value.into())));
                setup.options.working_folder = (!folder.is_empty()).then(|| folder.into());
                Ok(setup)
            }
        }
    }
}

/// The URL on the command line has the keys that the capture has redacted, but a request may add a query to it.
fn endpoint(own: Option<&Url>, upstream: Option<String>, requested: Option<String>) -> Option<String> {
    let url = requested.or(upstream.clone())?;
    let is_upstream = upstream.is_some_and(|upstream| is_same_path(&upstream, &url));
    let adds_query = |own: &&Url| own.query().is_none() && url.contains('?') && is_same_path(own.as_str(), &url);
    Some(own.filter(|own| is_upstream && !adds_query(own)).map_or_else(|| url.clone(), Url::to_string))
}

fn is_same_path(one: &str, other: &str) -> bool {
    let [one, other] = [one, other].map(|url| url.split('?').next().unwrap_or_default().trim_end_matches('/'));
    one == other
}

fn word(text: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/._-=:@,+".contains(&byte);
    if !text.is_empty() && text.bytes().all(is_plain) { text.to_owned() } else { shell_word(text.as_bytes()) }
}
