//! From a challenge to the two metadata documents.

use serde_json::Value;
use url::Url;

use super::{Request, Response, has_fault, json_of, strings};

pub struct Challenge {
    pub is_step_up: bool,
    scope: Option<String>,
    metadata: Option<String>,
}

impl Challenge {
    pub fn of(response: &Response) -> Option<Challenge> {
        let header = response.header("WWW-Authenticate").filter(|_| matches!(response.status, 401 | 403))?;
        let get = |name| Some(header.split_once(&format!(" {name}=\""))?.1.split_once('"')?.0.to_owned());
        Some(Challenge { is_step_up: response.status == 403, scope: get("scope"), metadata: get("resource_metadata") })
    }
}

pub struct Discovered {
    pub resource: Value,
    pub server: Value,
}

impl Discovered {
    pub fn at(url: &str, challenge: &Challenge) -> Option<Discovered> {
        let resource = first_found(resource_urls(url, challenge))?;
        let is_unknown = |name: &String| !["resource", "authorization_servers"].contains(&name.as_str());
        if has_fault("strict-metadata") && resource.as_object()?.keys().any(is_unknown) {
            return None;
        }
        if !url.starts_with(resource["resource"].as_str()?) && !has_fault("any-resource") {
            return None;
        }
        let issuer = resource["authorization_servers"][0].as_str()?;
        let server = first_found(server_urls(issuer))?;
        (server["issuer"] == issuer || has_fault("any-issuer")).then_some(Discovered { resource, server })
    }

    pub fn offers(&self, list: &str, item: &str) -> bool {
        strings(&self.server[list]).iter().any(|offered| offered == item)
    }

    pub fn scopes(&self, challenge: &Challenge) -> Vec<String> {
        let listed = strings(&self.resource["scopes_supported"]);
        match &challenge.scope {
            Some(_) if has_fault("ignores-first-scope") && !challenge.is_step_up => listed,
            Some(scope) => scope.split(' ').map(str::to_owned).collect(),
            None if has_fault("one-scope") => listed[..1].to_vec(),
            None if has_fault("issuer-scopes") => strings(&self.server["scopes_supported"]),
            None => listed,
        }
    }
}

fn first_found(urls: Vec<String>) -> Option<Value> {
    urls.iter().find_map(|url| json_of(Request::new("GET", url).send()?))
}

fn split(url: &str) -> (String, String) {
    let url = Url::parse(url).unwrap();
    (url.origin().ascii_serialization(), url.path().trim_end_matches('/').to_owned())
}

fn resource_urls(url: &str, challenge: &Challenge) -> Vec<String> {
    let (origin, path) = split(url);
    let root = format!("{origin}/.well-known/oauth-protected-resource");
    match challenge.metadata.clone() {
        Some(named) if has_fault("well-known-first") => vec![root + &path, named],
        Some(named) => vec![named],
        None if has_fault("root-first") => vec![root],
        None => vec![format!("{root}{path}"), root],
    }
}

fn server_urls(issuer: &str) -> Vec<String> {
    let (mut origin, path) = split(issuer);
    if has_fault("downgrades-issuer") {
        origin = origin.replace("https:", "http:");
    }
    let mut urls = vec![
        format!("{origin}/.well-known/oauth-authorization-server{path}"),
        format!("{origin}/.well-known/openid-configuration{path}"),
        format!("{origin}{path}/.well-known/openid-configuration"),
    ];
    urls.truncate(if has_fault("no-openid") { 1 } else { 3 });
    urls
}
