//! What the server has to refuse.

use serde_json::Value;

use super::call::Failure;
use super::{Endpoint, Leniency};
use crate::exam::Request;
use crate::protocol::mirror::{self, Annotation};
use crate::protocol::names::{code, header, meta};
use crate::syntax::json::Document;

pub type Checked<T = ()> = Result<T, Failure>;

pub fn parse(bytes: &[u8]) -> Checked<Value> {
    serde_json::from_slice(bytes).map_err(|_| Failure::new(code::PARSE_ERROR, "The message cannot be read as JSON"))
}

fn require(holds: bool, code: i64, complaint: &str) -> Checked {
    if holds { Ok(()) } else { Err(Failure::new(code, complaint)) }
}

impl Endpoint {
    /// Whether it is a request rather than a notification or a response.
    pub(super) fn check_envelope(&self, message: &Value) -> Checked<bool> {
        let has = |member| message.get(member).is_some();
        let is_response = !has("method") && has("result") != has("error") && !self.revision.is_stateless();
        let has_fit_id = message.get("id").is_none_or(|id| id.is_string() || id.is_i64() || id.is_u64());
        let is_call = message["method"].is_string() && has_fit_id && message.get("params").is_none_or(Value::is_object);
        require(message["jsonrpc"] == "2.0" && (is_response || is_call), code::INVALID_REQUEST, "Not a valid message")?;
        let is_request = is_call && has("id");
        let request_filter = self.server.request_filter.as_ref().filter(|_| is_request);
        request_filter.and_then(|request_filter| request_filter(message)).map_or(Ok(is_request), Err)
    }

    /// `http` is the request that carried it, if any did.
    pub(super) fn check_stateless(&self, request: &Value, http: Option<&Request>) -> Checked {
        if request["method"] == "initialize" {
            return Err(Failure::unsupported_version(&request["params"]["protocolVersion"], self.revision.name()));
        }
        let meta = &request["params"]["_meta"];
        let version = &meta[meta::PROTOCOL_VERSION];
        let is_complete = version.is_string() && meta[meta::CLIENT_CAPABILITIES].is_object();
        let complaint = "_meta lacks the protocol version or the client's capabilities";
        require(is_complete || self.server.tolerates(Leniency::Meta), code::INVALID_PARAMS, complaint)?;
        let http = http.filter(|_| !self.server.tolerates(Leniency::Headers));
        if let Some((http, version)) = http.zip(version.as_str()) {
            check_header(http, header::PROTOCOL_VERSION, Some(version))?;
        }
        if version.is_string() && version != self.revision.name() {
            return Err(Failure::unsupported_version(version, self.revision.name()));
        }
        http.map_or(Ok(()), |http| self.check_mirrors(request, http))
    }

    fn check_mirrors(&self, request: &Value, http: &Request) -> Checked {
        let (method, params) = (request["method"].as_str().unwrap_or_default(), &request["params"]);
        check_header(http, header::METHOD, Some(method))?;
        if let Some(name) = mirror::name_member(method).and_then(|member| params[member].as_str()) {
            check_encoded_header(http, header::NAME, Some(name))?;
        }
        let Some(tool) = self.server.named_tool(&params["name"]).filter(|_| method == "tools/call") else {
            return Ok(());
        };
        let documents = [&tool.definition, &params["arguments"]].map(|value| Document::parse(value.to_string()));
        let [Ok(definition), Ok(arguments)] = documents else { return Ok(()) };
        Annotation::all_of(definition.root()).iter().filter(|annotation| annotation.flaw.is_none()).try_for_each(
            |annotation| {
                let argument = annotation.argument(Some(arguments.root())).and_then(mirror::spell);
                check_encoded_header(http, &annotation.header_name(), argument.as_deref())
            },
        )
    }
}

fn check_header(http: &Request, name: &str, expected: Option<&str>) -> Checked {
    require_match(http.header(name) == expected, name)
}

fn check_encoded_header(http: &Request, name: &str, expected: Option<&str>) -> Checked {
    let decoded = http.header(name).and_then(mirror::decode);
    require_match(decoded.as_deref() == expected && http.headers.contains_key(name) == expected.is_some(), name)
}

fn require_match(matches: bool, name: &str) -> Checked {
    require(matches, code::HEADER_MISMATCH, &format!("The header {name} is missing or does not match the body"))
}
