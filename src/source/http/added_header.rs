//! A header that the user adds to each request.

use anyhow::{Context, bail};
use http::{HeaderName, HeaderValue};

use super::header_policy::{belongs_to_connection, frames_body};
use crate::syntax::text::quote;

#[derive(Clone, Debug)]
pub struct AddedHeader {
    pub name: HeaderName,
    pub value: HeaderValue,
    /// The parts of the value that came from the environment, and so are taken for secrets.
    pub secrets: Vec<String>,
}

impl AddedHeader {
    /// Reads `Name: value`, where `${VARIABLE}` is looked up. No error repeats the value.
    pub fn parse(text: &str, lookup: impl Fn(&str) -> Option<String>) -> anyhow::Result<AddedHeader> {
        let parts = text.split_once(':').and_then(|(name, value)| Some((name.trim().parse().ok()?, value)));
        let (name, mut rest): (HeaderName, _) =
            parts.context("--header takes a name, a colon and a value, as in 'Authorization: Bearer ${TOKEN}'")?;
        if belongs_to_connection(name.as_str()) || frames_body(name.as_str()) {
            bail!("--header cannot set `{name}`, which belongs to the connection; leave it out");
        }
        let (mut value, mut secrets) = (String::new(), Vec::new());
        while let Some((before, (variable, after))) =
            rest.split_once("${").and_then(|(before, after)| Some((before, after.split_once('}')?)))
        {
            let found = lookup(variable).map(|found| found.trim().to_owned()).filter(|found| !found.is_empty());
            let secret = found.with_context(|| {
                format!("--header `{name}` needs the environment variable {}; set and export it", quote(variable))
            })?;
            value.extend([before, &secret]);
            secrets.push(secret);
            rest = after;
        }
        value.push_str(rest);
        let mut value = HeaderValue::from_bytes(value.trim().as_bytes()).ok().with_context(|| {
            format!("the value of --header `{name}` holds a line break or another control character; remove it")
        })?;
        value.set_sensitive(true);
        Ok(AddedHeader { name, value, secrets })
    }
}
