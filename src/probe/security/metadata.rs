//! The documents that a client reads after a 401.

use serde_json::Value as Json;
use url::Url;

use super::tokens::guarded;
use crate::probe::{OrSkip, Outcome, Plan, Probe, ProbeRequest, Stop};
use crate::protocol::locality::{is_internal, is_loopback};
use crate::protocol::names::{header, media};
use crate::protocol::oauth;
use crate::syntax::challenge::Challenges;

pub fn plan(plan: &mut Plan) {
    plan.case("metadata", |probe| {
        let endpoint = probe.server().url.clone().or_skip("the server uses stdio, not HTTP")?;
        let (_, refusal) = guarded(probe)?;
        let challenges = Challenges::parse(refusal.header(header::WWW_AUTHENTICATE).unwrap_or_default());
        let challenge = challenges.of_scheme("Bearer").or(challenges.of_scheme("DPoP"));
        let named = challenge.or_skip("the server does not offer OAuth")?.get("resource_metadata");
        let candidates = named.map_or_else(|| oauth::resource_metadata_urls(&endpoint), |url| vec![url.to_owned()]);
        let resource = first_document(probe, &endpoint, candidates)?;
        match resource["authorization_servers"][0].as_str().and_then(|issuer| issuer.parse().ok()) {
            // What was read so far has been judged, so an issuer out of bounds skips nothing.
            Some(issuer) if may_fetch(&issuer, &endpoint, probe.server().options.consent.follow_metadata) => {
                first_document(probe, &endpoint, oauth::server_metadata_urls(&issuer)).map(drop)
            }
            _ => Ok(()),
        }
    })
    .calls(1);
}

/// `null` if there is none.
fn first_document(probe: &mut Probe, endpoint: &Url, candidates: Vec<String>) -> Outcome<Json> {
    for url in candidates.iter().filter_map(|url| url.parse().ok()) {
        if !may_fetch(&url, endpoint, probe.server().options.consent.follow_metadata) {
            return Err(Stop::skipped(
                "the metadata is on another origin; --follow-metadata fetches it from a public one",
            ));
        }
        let request = ProbeRequest::fetching(url).header(header::ACCEPT, media::JSON);
        let reply = probe.send(request)?;
        if reply.status == Some(200) {
            return Ok(serde_json::from_slice(&reply.body).unwrap_or_default());
        }
    }
    Ok(Json::Null)
}

/// A server must not be able to aim us at the user's network.
fn may_fetch(url: &Url, endpoint: &Url, has_consent: bool) -> bool {
    let is_public = url.scheme() == "https" && url.domain().is_some() && !is_internal(url);
    url.origin() == endpoint.origin() || has_consent && (is_public || is_loopback(url) && is_loopback(endpoint))
}

#[cfg(test)]
mod tests {
    use super::may_fetch;

    #[test]
    fn consent_reaches_public_hosts_and_never_the_network_around_us() {
        let verdicts = |url: &str, endpoint: &str| {
            [false, true].map(|has_consent| may_fetch(&url.parse().unwrap(), &endpoint.parse().unwrap(), has_consent))
        };
        let (remote, local) = ("https://mcp.example/mcp", "http://127.0.0.1:3000/mcp");
        assert_eq!(verdicts("https://mcp.example/meta", remote), [true, true]);
        assert_eq!(verdicts("https://login.example/meta", remote), [false, true]);
        assert_eq!(verdicts("http://localhost:9000/meta", local), [false, true]);
        assert_eq!(verdicts("https://localhost/meta", remote), [false, false]);
        for url in
            ["http://login.example/", "https://10.0.0.1/", "https://192.0.2.1/", "https://db.internal/", "file:///a"]
        {
            assert_eq!([verdicts(url, remote), verdicts(url, local)], [[false; 2]; 2], "{url}");
        }
    }
}
