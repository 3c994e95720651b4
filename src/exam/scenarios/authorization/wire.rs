//! OAuth's parameters and refusals.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use url::form_urlencoded;

use crate::exam::{Reply, Request};
use crate::protocol::names::header::WWW_AUTHENTICATE;

pub const NONE: &str = "none";
pub const BASIC: &str = "client_secret_basic";
pub const POST: &str = "client_secret_post";
pub const SIGNED: &str = "private_key_jwt";

pub struct Parameters(BTreeMap<String, String>);

impl Parameters {
    /// From the query, and from a body that is a form or, as many servers allow, JSON.
    pub fn of(request: &Request) -> Parameters {
        let mut all: BTreeMap<_, _> = request.url.query_pairs().into_owned().collect();
        match request.json() {
            Value::Object(members) => {
                all.extend(members.into_iter().filter_map(|(name, value)| Some((name, value.as_str()?.into()))));
            }
            _ => all.extend(form_urlencoded::parse(&request.body).into_owned()),
        }
        Parameters(all)
    }

    /// An empty value counts as none.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }
}

/// A response that no cache may keep.
pub fn private(status: u16, body: &Value) -> Reply {
    Reply::json(status, body).header("Cache-Control", "no-store")
}

/// An error code and its description.
#[derive(Clone, Copy)]
pub struct Refusal(pub &'static str, pub &'static str);

impl Refusal {
    pub fn body(self) -> Value {
        json!({"error": self.0, "error_description": self.1})
    }

    pub fn reply(self) -> Reply {
        match self.0 {
            "invalid_client" => private(401, &self.body()).header(WWW_AUTHENTICATE, "Basic realm=\"exam\""),
            _ => private(400, &self.body()),
        }
    }
}
