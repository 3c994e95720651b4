//! Follows a protected server's challenge and metadata to the endpoints that they name.

use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, ETAG, LAST_MODIFIED, LOCATION, TRANSFER_ENCODING};
use http::{HeaderValue, StatusCode, header};
use http_body_util::{Either, Full};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use url::{Position, Url};

use super::headers;
use super::relay::Answer;
use super::upstream::Origin;
use crate::capture::recorder::{Decoder, ExchangeTap};
use crate::protocol::oauth::{OPENID_METADATA, RESOURCE_METADATA, SERVER_METADATA};
use crate::state::Table;
use crate::syntax::challenge::{Challenges, Parameter};
use crate::syntax::json::{Document, Value};

/// Of a metadata document, a registration or a token request. A larger response passes unchanged, and a larger request
/// gets 413.
pub const MAX_DOCUMENT_BYTES: usize = 1024 * 1024;
/// A longer URL or client id is neither rewritten nor relayed.
pub const MAX_URL_BYTES: usize = 8 * 1024;
/// Past this many, the oldest is forgotten, and is refused until it is named again.
const MAX_ENDPOINTS: usize = 1024;
/// Of one resource. Later ones are left as they are.
const MAX_ISSUERS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    ResourceMetadata,
    ServerMetadata,
    Registration,
    Authorization,
    Token,
    /// Another endpoint that clients post forms to.
    Auxiliary,
}

const ENDPOINT_MEMBERS: [(&str, Role); 7] = [
    ("authorization_endpoint", Role::Authorization),
    ("token_endpoint", Role::Token),
    ("registration_endpoint", Role::Registration),
    ("revocation_endpoint", Role::Auxiliary),
    ("introspection_endpoint", Role::Auxiliary),
    ("device_authorization_endpoint", Role::Auxiliary),
    ("pushed_authorization_request_endpoint", Role::Auxiliary),
];

impl Role {
    /// For the documents that a client may look for without having been told of them.
    pub fn of_well_known(path: &str) -> Option<Role> {
        let name = path.get(path.find("/.well-known/")?..)?;
        let is_servers = name.starts_with(SERVER_METADATA) || name.starts_with(OPENID_METADATA);
        if is_servers {
            Some(Role::ServerMetadata)
        } else {
            name.starts_with(RESOURCE_METADATA).then_some(Role::ResourceMetadata)
        }
    }

    pub fn is_metadata(self) -> bool {
        matches!(self, Role::ResourceMetadata | Role::ServerMetadata)
    }
}

/// A URL in a metadata document.
pub struct MetadataUrl<'a> {
    pub member: &'static str,
    pub value: Value<'a>,
    pub url: &'a str,
    pub kind: UrlKind,
}

#[derive(Clone, Copy)]
pub enum UrlKind {
    Resource,
    /// One that the resource accepts tokens from.
    ListedIssuer,
    OwnIssuer,
    Endpoint(Role),
}

pub fn urls_in(role: Role, root: Value<'_>) -> Vec<MetadataUrl<'_>> {
    let single = |member, kind| Some((member, root.get(member)?, kind));
    let found: Vec<_> = if role == Role::ResourceMetadata {
        const LIST: &str = "authorization_servers";
        let issuers = root.get(LIST).into_iter().flat_map(Value::items).take(MAX_ISSUERS);
        let issuers = issuers.map(|issuer| (LIST, issuer, UrlKind::ListedIssuer));
        single("resource", UrlKind::Resource).into_iter().chain(issuers).collect()
    } else {
        let endpoints = ENDPOINT_MEMBERS.iter().filter_map(|&(member, role)| single(member, UrlKind::Endpoint(role)));
        single("issuer", UrlKind::OwnIssuer).into_iter().chain(endpoints).collect()
    };
    let link = |(member, value, kind)| Some(MetadataUrl { member, value, url: Value::as_str(value)?, kind });
    found.into_iter().filter_map(link).filter(|link| link.url.len() <= MAX_URL_BYTES).collect()
}

pub fn may_challenge(status: StatusCode) -> bool {
    matches!(status.as_u16(), 400..=403)
}

/// The `resource_metadata` parameters of one `WWW-Authenticate` line.
pub fn metadata_pointers(line: &str) -> Vec<Parameter<'_>> {
    let parameters = Challenges::parse(line).list.into_iter().flat_map(|challenge| challenge.parameters);
    parameters.filter(|parameter| parameter.name.eq_ignore_ascii_case("resource_metadata")).collect()
}

/// Where a redirect from `url` leads.
pub fn redirect_target(answer: &Answer, url: &Url) -> Option<Url> {
    let location = answer.headers().get(LOCATION).filter(|_| answer.status().is_redirection())?;
    url.join(location.to_str().ok()?).ok()
}

/// The URLs that have been named so far, whatever their query.
#[derive(Default)]
pub struct Endpoints(Table<String, Role, MAX_ENDPOINTS>);

impl Endpoints {
    pub fn role_of(&self, url: &Url) -> Option<Role> {
        self.0.get(key(url)).copied()
    }

    /// Also if the client has percent-encoded more or less of the path than the server did.
    pub fn role_in_any_encoding(&self, url: &Url) -> Option<Role> {
        let segments =
            |url: &str| url.split('/').map(|part| percent_decode_str(part).collect()).collect::<Vec<Vec<u8>>>();
        self.role_of(url).or_else(|| {
            let wanted = segments(key(url));
            self.iter().find(|(named, _)| segments(named) == wanted).map(|(_, role)| *role)
        })
    }

    pub fn has_any_at(&self, origin: &Origin) -> bool {
        let origin = origin.to_string();
        self.iter()
            .filter_map(|(url, _)| url.strip_prefix(&origin))
            .any(|path| path.is_empty() || path.starts_with('/'))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &Role)> {
        self.0.iter()
    }

    pub fn learn(&mut self, url: &str, role: Role) {
        let is_usable = |parsed: &Url| url.len() <= MAX_URL_BYTES && Origin::of(parsed).is_some();
        if let Some(url) = Url::parse(url).ok().filter(is_usable) {
            self.0.insert(key(&url).to_owned(), role);
        }
    }

    pub fn learn_from(&mut self, link: &MetadataUrl) {
        match link.kind {
            UrlKind::Endpoint(role) => self.learn(link.url, role),
            UrlKind::ListedIssuer => self.learn_issuer(link.url),
            UrlKind::Resource | UrlKind::OwnIssuer => {}
        }
    }

    /// Every place where clients look for its metadata, the mistaken ones too, so that rules see the mistake.
    fn learn_issuer(&mut self, issuer: &str) {
        let Ok(issuer) = Url::parse(issuer) else { return };
        let (origin, path) = (&issuer[..Position::BeforePath], issuer.path().trim_end_matches('/'));
        for name in [SERVER_METADATA, OPENID_METADATA] {
            for url in [[origin, name, path], [origin, path, name], [origin, name, ""]] {
                self.learn(&url.concat(), Role::ServerMetadata);
            }
        }
    }
}

fn key(url: &Url) -> &str {
    url[..Position::AfterPath].trim_end_matches('/')
}

/// Holds a successful answer back until `read` has seen its JSON, and sends what `read` returns in
/// its place. Any other answer, and one that is too large, passes as it is.
pub async fn read_document(answer: &mut Answer, read: impl FnOnce(Value, &ExchangeTap) -> Option<String>) {
    let codings = headers::values(answer.headers(), CONTENT_ENCODING).flat_map(|list| list.split(','));
    let (is_success, decoder) = (answer.status().is_success(), Decoder::new(codings));
    let (true, Ok(decoder), Either::Left(body)) = (is_success, decoder, answer.body_mut()) else { return };
    let Some(sent) = body.read_ahead(MAX_DOCUMENT_BYTES).await else { return };
    let plain = match decoder {
        Some(mut decoder) => decoder.decode(sent.to_vec()).ok(),
        None => Some(sent.to_vec()),
    };
    let revised = plain.and_then(|plain| String::from_utf8(plain).ok()).and_then(|text| {
        let (mark, json) = text.split_at(text.len() - text.trim_start_matches('\u{feff}').len());
        Some(mark.to_owned() + &read(Document::parse(json.to_owned()).ok()?.root(), body.exchange()?)?)
    });
    body.complete();
    if let Some(revised) = revised {
        let headers = answer.headers_mut();
        // A cached copy would keep the next run of the proxy from learning what it names.
        for name in [CONTENT_ENCODING, TRANSFER_ENCODING, ETAG, LAST_MODIFIED] {
            headers.remove(name);
        }
        headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
        headers.insert(CONTENT_LENGTH, revised.len().into());
        *answer.body_mut() = Either::Right(Full::from(revised));
    }
}
