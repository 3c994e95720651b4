//! Changes single values in forms and JSON, leaves every other byte, and keeps a list for the capture.

use url::form_urlencoded;

use crate::capture::recorder::ExchangeTap;

#[derive(Default)]
pub struct Changes(Vec<(&'static str, Option<String>, Option<String>)>);

impl Changes {
    pub fn note(&mut self, subject: &'static str, before: Option<&str>, after: Option<&str>) {
        self.0.push((subject, before.map(str::to_owned), after.map(str::to_owned)));
    }

    /// Gives each parameter of that name the value that `change` returns for it, if any.
    pub fn in_form(&mut self, form: &str, name: &'static str, change: impl Fn(&str) -> Option<String>) -> String {
        let mut changed = |pair: &str| {
            let before = parameter(pair, name)?;
            let after = change(&before)?;
            self.note(name, Some(&before), Some(&after));
            Some(format!("{name}={}", form_urlencoded::byte_serialize(after.as_bytes()).collect::<String>()))
        };
        form.split('&').map(|pair| changed(pair).unwrap_or_else(|| pair.to_owned())).collect::<Vec<_>>().join("&")
    }

    pub fn record(self, exchange: &ExchangeTap) {
        self.0.into_iter().for_each(|(subject, before, after)| exchange.rewrite(subject, before, after));
    }
}

/// The first of that name.
pub fn parameter(form: &str, name: &str) -> Option<String> {
    form_urlencoded::parse(form.as_bytes()).find(|(found, _)| found == name).map(|(_, value)| value.into_owned())
}

/// As a string of JSON, which is also how a header quotes visible ASCII.
pub fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
