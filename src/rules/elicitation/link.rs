//! What the URL of a URL-mode elicitation gives away.

use url::{Url, form_urlencoded};

use crate::capture::redact::is_switch;
use crate::protocol::locality::is_internal;
use crate::rulebook::{Level, Rule};
use crate::rules::Findings;
use crate::rules::input::ask::Ask;
use crate::syntax::json::Value;
use crate::syntax::text::quote;

/// Parameter names, in lower case and without separators.
const CREDENTIALS: [&str; 7] = ["accesstoken", "refreshtoken", "idtoken", "authtoken", "password", "passwd", "ssn"];
/// These may be public, or a hint that a sign-in page expects.
const POSSIBLY_PRIVATE: [&str; 6] = ["apikey", "clientsecret", "email", "useremail", "phone", "phonenumber"];
const DEVELOPMENT_DOMAINS: [&str; 2] = [".test", ".localtest.me"];

pub fn judge(ask: &Ask, out: &mut Findings) {
    elicitation_id_removed(ask, out);
    let Some(value) = ask.param("url") else { return };
    let Some(url) = value.as_str().and_then(|url| Url::parse(url).ok()) else { return };
    elicitation_url_insecure(ask, value, &url, out);
    elicitation_url_leaks(ask, value, &url, out);
}

fn elicitation_id_removed(ask: &Ask, out: &mut Findings) {
    let key = ask.param("elicitationId").map(Value::key);
    let text = || "elicitationId is no longer part of an elicitation";
    out.report_if(key.is_some(), Rule::ElicitationIdRemoved, ask.at_or_place(key), text);
}

fn elicitation_url_insecure(ask: &Ask, value: Value, url: &Url, out: &mut Findings) {
    let is_development = url.domain().is_some_and(|name| DEVELOPMENT_DOMAINS.iter().any(|end| name.ends_with(end)));
    let is_insecure = url.scheme() == "http" && !is_internal(url) && !is_development;
    let text = || format!("the user is sent to {} over plain http", quote(url.host_str().unwrap_or_default()));
    out.report_if(is_insecure, Rule::ElicitationUrlInsecure, ask.at(value), text);
}

fn elicitation_url_leaks(ask: &Ask, value: Value, url: &Url, out: &mut Findings) {
    let parameter = |names: &[&str]| {
        let fragment = form_urlencoded::parse(url.fragment().unwrap_or_default().as_bytes());
        let mut pairs = url.query_pairs().chain(fragment).filter(|(_, value)| !value.is_empty() && !is_switch(value));
        let (name, _) =
            pairs.find(|(name, _)| names.contains(&name.to_lowercase().replace(['_', '-'], "").as_str()))?;
        Some(format!("the parameter {}", quote(&name)))
    };
    let certain = url.password().map(|_| "a password".to_owned()).or_else(|| parameter(&CREDENTIALS));
    let level = if certain.is_some() { Level::Must } else { Level::Should };
    let leak = certain.or_else(|| parameter(&POSSIBLY_PRIVATE));
    let text = || format!("the elicitation's URL carries private data: {}", leak.as_deref().unwrap_or_default());
    out.report_if(leak.is_some(), Rule::ElicitationUrlLeaks, ask.at(value), text).at_most(level);
}
