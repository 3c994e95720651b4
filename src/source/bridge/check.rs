//! Asks a server, through a bridge, whether it would work there as it does for the host. No tool is called.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use http::Method;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::exchange::{Endpoint, Trouble};
use super::message::{self, Outgoing};
use super::session::{INITIALIZED, Session};
use crate::protocol::mirror::Annotation;
use crate::protocol::names::meta;
use crate::protocol::{Revision, oauth};
use crate::syntax::text::quote;

/// A server that has not answered by then is not attached.
const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_PAGES: usize = 100;
const STATELESS: Revision = Revision::V2026_07_28;
const HANDSHAKE: Revision = Revision::V2025_11_25;

/// What the entry has in place of a login.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Credentials {
    None,
    /// It tells the host not to log in.
    Unwanted,
    Sent,
    /// Only the host can fill them in, so the check goes without.
    Withheld,
}

pub struct Check {
    pub endpoint: Endpoint,
    pub credentials: Credentials,
    /// The host is known to choose another revision on stdio than on HTTP.
    pub changes_era: bool,
}

#[derive(Default)]
struct Tools {
    names: BTreeSet<String>,
    /// One that a host has to drop on HTTP, and keeps on stdio.
    invalid: Option<String>,
}

impl Check {
    /// Returns why a bridge would not do, as a clause.
    pub fn obstacle(self) -> Option<String> {
        let Check { endpoint, credentials, changes_era } = self;
        if let Some(variable) = proxy_variable(&endpoint) {
            return Some(format!("the host may reach it through the proxy in {variable}, which a bridge cannot use"));
        }
        let check = async {
            // With no host, whatever else the server sends is dropped.
            let session = Session::new(endpoint, None, mpsc::channel(1).0).map(Rc::new);
            let session = session.map_err(|error| Trouble::new(format!("{error:#}")))?;
            let found = timeout(TIMEOUT, compare(&session, credentials, changes_era)).await;
            session.close().await;
            found.map_err(|_| Trouble::new(format!("it gave no answer in {} s", TIMEOUT.as_secs())))?
        };
        let trouble = match super::block_on(check).unwrap_or_else(|error| Err(Trouble::new(error.to_string()))) {
            Ok(found) => return found,
            Err(trouble) => trouble,
        };
        match (trouble.status, credentials) {
            (Some(401 | 403), Credentials::Withheld) => None,
            (Some(status @ (401 | 403)), Credentials::Sent) => {
                Some(format!("it refuses the entry's headers ({status}), so the host may be using its own login"))
            }
            (Some(status @ (401 | 403)), _) => {
                Some(format!("it needs the host's own login ({status}), which a bridge does not get"))
            }
            _ => Some(format!(
                "it could not be asked whether it needs the host's login ({}); attach again when it works, or add --no-check",
                trouble.text
            )),
        }
    }
}

async fn compare(
    session: &Rc<Session>,
    credentials: Credentials,
    changes_era: bool,
) -> Result<Option<String>, Trouble> {
    let stateless = stateless_tools(session).await;
    if let Ok(Tools { invalid: Some(tool), .. }) = &stateless {
        return Ok(Some(format!(
            "its tool {} has an invalid `x-mcp-header`, which a host drops only on HTTP",
            quote(tool)
        )));
    }
    if stateless.is_err() || changes_era {
        match (stateless, handshake_tools(session).await) {
            (Ok(newer), Ok(older)) if newer.names != older.names => {
                return Ok(Some("its tools differ by revision, and the host chooses another one on stdio".to_owned()));
            }
            (Err(first), Err(second)) => {
                return Err(if matches!(first.status, Some(401 | 403)) { first } else { second });
            }
            _ => {}
        }
    }
    let may_log_in = credentials == Credentials::None && offers_login(session).await;
    Ok(may_log_in.then(|| "it offers a login, and without the host's a bridge may get fewer tools".to_owned()))
}

fn request(id: &str, method: &str, params: &Value) -> Outgoing {
    Outgoing::read(json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).to_string())
}

fn client_info() -> Value {
    json!({"name": "mcplint", "version": env!("CARGO_PKG_VERSION")})
}

async fn stateless_tools(session: &Rc<Session>) -> Result<Tools, Trouble> {
    let members = [
        (meta::PROTOCOL_VERSION, STATELESS.name().into()),
        (meta::CLIENT_INFO, client_info()),
        (meta::CLIENT_CAPABILITIES, json!({})),
    ];
    let params = json!({"_meta": Value::from_iter(members)});
    // An older server may leave a method that it does not know unanswered.
    let answer = timeout(TIMEOUT / 4, session.ask(&request("discover", "server/discover", &params))).await;
    let answer = answer.map_err(|_| Trouble::new("it does not answer `server/discover`"))??;
    let versions = answer.root().path(&["result", "supportedVersions"]);
    if !versions.is_some_and(|versions| versions.items().any(|version| version.as_str() == Some(STATELESS.name()))) {
        return Err(Trouble::new("it refuses `server/discover`"));
    }
    list(session, params).await
}

async fn handshake_tools(session: &Rc<Session>) -> Result<Tools, Trouble> {
    let params = json!({"protocolVersion": HANDSHAKE.name(), "capabilities": {}, "clientInfo": client_info()});
    let answer = session.ask(&request("initialize", "initialize", &params)).await?;
    answer.root().get("result").ok_or_else(|| Trouble::new("it refuses `initialize`"))?;
    session.send(&Outgoing::read(INITIALIZED)).await?;
    list(session, json!({})).await
}

/// A server without tools has an empty list.
async fn list(session: &Rc<Session>, mut params: Value) -> Result<Tools, Trouble> {
    let mut found = Tools::default();
    for page in 0..MAX_PAGES {
        let answer = match session.ask(&request(&format!("list-{page}"), "tools/list", &params)).await {
            Err(trouble) if trouble.error.is_some() => break,
            answer => answer?,
        };
        for tool in answer.root().path(&["result", "tools"]).into_iter().flat_map(|tools| tools.items()) {
            let name = tool.get_str("name").unwrap_or_default().to_owned();
            if Annotation::all_of(tool).iter().any(|annotation| annotation.flaw.is_some()) {
                found.invalid.get_or_insert(name.clone());
            }
            found.names.insert(name);
        }
        let Some(cursor) = answer.root().path(&["result", "nextCursor"]).and_then(|next| next.as_str()) else { break };
        params["cursor"] = cursor.into();
    }
    Ok(found)
}

async fn offers_login(session: &Session) -> bool {
    for url in oauth::resource_metadata_urls(&session.http.endpoint.url).iter().filter_map(|url| url.parse().ok()) {
        let Ok(mut reply) = session.http.send(Method::GET, &url, &[], Bytes::new()).await else { continue };
        let body = if reply.status.is_success() && !reply.is_stream() { reply.body().await.ok() } else { None };
        if body.and_then(|body| message::parse(&body)).is_some_and(|found| found.root().get("resource").is_some()) {
            return true;
        }
    }
    false
}

/// The variable that sends the endpoint's traffic through a proxy, if any does.
fn proxy_variable(Endpoint { origin, .. }: &Endpoint) -> Option<&'static str> {
    let value = |name: &str| {
        [name.to_lowercase(), name.to_owned()]
            .iter()
            .find_map(|name| std::env::var(name).ok().filter(|set| !set.is_empty()))
    };
    let (host, excepted) = (format!(".{}", origin.host()), value("NO_PROXY").unwrap_or_default().to_lowercase());
    let mut names = excepted.split([',', ' ']).filter(|name| !name.is_empty());
    let is_excepted =
        names.any(|name| name == "*" || host.ends_with(&format!(".{}", name.trim_start_matches(['*', '.']))));
    let variables = [if origin.is_https() { "HTTPS_PROXY" } else { "HTTP_PROXY" }, "ALL_PROXY"];
    variables.into_iter().find(|name| !origin.is_this_machine() && !is_excepted && value(name).is_some())
}
