//! The named values of a query, a form or a JSON object, and where each stands.

use std::collections::BTreeSet;
use std::rc::Rc;

use serde_json::{Map, Value};
use url::{Url, form_urlencoded};

use crate::state::{Body, Evidence, Excerpt, Locate, WireLocation};

/// A longer URL or body counts as unknown.
const MAX_BYTES: usize = 64 * 1024;

pub type Scopes<'a> = BTreeSet<&'a str>;

pub struct Fields {
    pub location: WireLocation,
    pub is_json: bool,
    pub values: Map<String, Value>,
    /// The second and later values of a parameter.
    pub repeats: Vec<(String, String)>,
    text: String,
    header: Option<&'static str>,
}

impl Fields {
    pub fn of_json(body: &Body) -> Option<Rc<Fields>> {
        let text = Some(body.text.trim_start_matches('\u{feff}')).filter(|text| text.len() <= MAX_BYTES)?;
        let values = serde_json::from_str(text).ok()?;
        Some(Rc::new(Fields { is_json: true, values, ..Fields::new(body.location, text, None) }))
    }

    pub fn of_form(body: &Body) -> Option<Rc<Fields>> {
        Fields::new(body.location, &body.text, None).with_pairs(body.text.trim())
    }

    /// `header` is the one that holds the URL, if the request line does not.
    pub fn of_query(location: WireLocation, url: &Url, header: Option<&'static str>) -> Option<Rc<Fields>> {
        Fields::new(location, url.as_str(), header).with_pairs(url.query().unwrap_or_default())
    }

    pub fn can_hold(body: &Body) -> bool {
        body.text.len() <= MAX_BYTES
    }

    fn new(location: WireLocation, text: &str, header: Option<&'static str>) -> Fields {
        Fields { location, is_json: false, values: Map::new(), repeats: Vec::new(), text: text.to_owned(), header }
    }

    fn with_pairs(mut self, encoded: &str) -> Option<Rc<Fields>> {
        if self.text.len() > MAX_BYTES {
            return None;
        }
        for (name, value) in form_urlencoded::parse(encoded.as_bytes()).into_owned() {
            if self.values.contains_key(&name) {
                self.repeats.push((name, value));
            } else {
                self.values.insert(name, value.into());
            }
        }
        Some(Rc::new(self))
    }

    /// OAuth treats an empty parameter as an absent one.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name)?.as_str().filter(|value| !value.is_empty())
    }

    pub fn has(&self, name: &str) -> bool {
        self.values.get(name).is_some_and(|value| !value.is_null() && value != "")
    }

    /// Returns a URL that has a host, which `host:port` does not.
    pub fn web_url(&self, name: &str) -> Option<Url> {
        self.url(name).filter(Url::has_host)
    }

    pub fn first_missing<'a>(&self, names: &[&'a str]) -> Option<&'a str> {
        names.iter().copied().find(|name| !self.has(name))
    }

    pub fn is_true(&self, name: &str) -> bool {
        self.values.get(name).is_some_and(|value| value == true)
    }

    pub fn is_array(&self, name: &str) -> bool {
        self.values.get(name).is_some_and(Value::is_array)
    }

    /// Returns true if the member is an array with at least one string.
    pub fn has_items(&self, name: &str) -> bool {
        self.is_array(name) && !self.list(name).is_empty()
    }

    pub fn has_token_type(&self, wanted: &str) -> bool {
        self.get("token_type").is_some_and(|kind| kind.eq_ignore_ascii_case(wanted))
    }

    pub fn url(&self, name: &str) -> Option<Url> {
        self.get(name)?.parse().ok()
    }

    /// The strings of an array, or every value of a parameter.
    pub fn list(&self, name: &str) -> Vec<&str> {
        let repeats = self.repeats.iter().filter(|(repeated, _)| repeated == name).map(|(_, value)| value.as_str());
        strings(self.values.get(name)).into_iter().chain(repeats).collect()
    }

    pub fn lists(&self, name: &str, item: &str) -> bool {
        self.list(name).contains(&item)
    }

    pub fn scopes(&self) -> Scopes<'_> {
        scopes(self.get("scope"))
    }

    /// Points at the value, or at the whole if there is none.
    pub fn at<'a>(&'a self, name: &'a str) -> FieldRef<'a> {
        FieldRef { fields: self, name }
    }
}

/// One string, or those of an array.
pub fn strings(value: Option<&Value>) -> Vec<&str> {
    let items = value.map_or(&[][..], |value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
    items.iter().filter_map(Value::as_str).filter(|item| !item.is_empty()).collect()
}

pub fn scopes(list: Option<&str>) -> Scopes<'_> {
    list.unwrap_or_default().split_whitespace().collect()
}

/// Returns true if there is no value, or only a programming language's word for none.
pub fn is_missing_value(value: Option<&str>) -> bool {
    matches!(value, None | Some("" | "undefined" | "null" | "None"))
}

#[derive(Clone, Copy)]
pub struct FieldRef<'a> {
    fields: &'a Fields,
    name: &'a str,
}

impl Locate for FieldRef<'_> {
    fn location(&self) -> WireLocation {
        self.fields.location
    }

    fn evidence(&self) -> Evidence {
        let FieldRef { fields: Fields { text, is_json, .. }, name } = *self;
        let (label, ends) = if *is_json { (format!("\"{name}\""), ",}") } else { (format!("{name}="), "&#") };
        let begins_name = |at: &usize| *is_json || *at == 0 || text[..*at].ends_with(['?', '&']);
        let start = text.match_indices(&label).map(|(at, _)| at).find(begins_name);
        let span = start.map(|at| at..text[at..].find(|c| ends.contains(c)).map_or(text.len(), |length| at + length));
        let location = self.location().after(&text[..start.unwrap_or(0)]);
        Evidence {
            pointer: if *is_json && span.is_some() { format!("/{name}") } else { String::new() },
            header: self.fields.header.map(str::to_owned),
            ..Evidence::new(location, Excerpt::new(text, span.unwrap_or(0..text.len())))
        }
    }
}
