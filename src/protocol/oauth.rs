//! OAuth's names, where its metadata is published, and how its URLs compare.

use url::{Position, Url};

pub const RESOURCE_METADATA: &str = "/.well-known/oauth-protected-resource";
pub const SERVER_METADATA: &str = "/.well-known/oauth-authorization-server";
pub const OPENID_METADATA: &str = "/.well-known/openid-configuration";

pub const JWT_BEARER: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";
pub const TOKEN_EXCHANGE: &str = "urn:ietf:params:oauth:grant-type:token-exchange";
pub const IDENTITY_GRANT: &str = "urn:ietf:params:oauth:token-type:id-jag";
pub const IDENTITY_PROFILE: &str = "urn:ietf:params:oauth:grant-profile:id-jag";

/// The subject of an action whose detail is an origin: no client has a reason to trust its certificate.
pub const UNTRUSTED_CERTIFICATE: &str = "untrusted-certificate";

/// Where a client looks for the metadata of `endpoint` when no challenge says, in order.
pub fn resource_metadata_urls(endpoint: &Url) -> Vec<String> {
    let (origin, path) = split(endpoint);
    let mut urls = vec![format!("{origin}{RESOURCE_METADATA}{path}"), format!("{origin}{RESOURCE_METADATA}")];
    urls.dedup();
    urls
}

/// Where a client looks for the metadata of `issuer`, in order.
pub fn server_metadata_urls(issuer: &Url) -> Vec<String> {
    let (origin, path) = split(issuer);
    let mut urls = vec![
        format!("{origin}{SERVER_METADATA}{path}"),
        format!("{origin}{OPENID_METADATA}{path}"),
        format!("{origin}{path}{OPENID_METADATA}"),
    ];
    urls.dedup();
    urls
}

/// The identifier, with no trailing slash, that gives `url` when `well_known` is put into it.
pub fn identifier_behind(url: &Url, well_known: &str) -> Option<String> {
    let (origin, path) = split(url);
    let (before, after) = path.split_once(well_known)?;
    (after.is_empty() || after.starts_with('/')).then(|| format!("{origin}{before}{after}"))
}

/// Without query, fragment and trailing slash: equal for the spellings of one endpoint.
pub fn address(url: &Url) -> String {
    let (origin, path) = split(url);
    origin + path
}

/// Returns true if `resource` is `endpoint`, its origin or a path above it.
pub fn covers(resource: &Url, endpoint: &Url) -> bool {
    address(endpoint).strip_prefix(&address(resource)).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn split(url: &Url) -> (String, &str) {
    let origin = format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPort]);
    (origin, url.path().trim_end_matches('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(text: &str) -> Url {
        text.parse().unwrap()
    }

    #[test]
    fn every_candidate_leads_back_to_its_issuer() {
        for (issuer, count) in [("https://a.example/", 2), ("https://a.example:8443/tenant/1", 3)] {
            let candidates = server_metadata_urls(&url(issuer));
            assert_eq!(candidates.len(), count);
            for (candidate, name) in candidates.iter().zip([SERVER_METADATA, OPENID_METADATA, OPENID_METADATA]) {
                assert_eq!(identifier_behind(&url(candidate), name), Some(address(&url(issuer))));
            }
        }
    }

    #[test]
    fn a_resource_covers_whole_segments_of_its_own_origin() {
        let covered = |resource| covers(&url(resource), &url("https://a.example/v1/mcp?x=1"));
        assert!(
            ["https://A.example", "https://a.example/v1/", "https://a.example:443/v1/mcp"].map(covered) == [true; 3]
        );
        assert!(["https://a.example/v", "https://a.exam", "http://a.example/v1/mcp"].map(covered) == [false; 3]);
    }
}
