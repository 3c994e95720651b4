//! What particular SDKs and hosts are known to do, and the signs that tell them on the wire, from `rules/known`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::syntax::pattern::Pattern;

/// An SDK or a host, as one version of it behaved on one day.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Software {
    pub title: String,
    pub side: String,
    pub version: String,
    pub date: jiff::civil::Date,
    /// How it was measured.
    pub method: String,
    pub signs: Vec<Sign>,
    /// Names that it also gives itself, but that others use too.
    #[serde(default)]
    pub other_names: Vec<String>,
    pub behaviours: Vec<Behaviour>,
}

/// A name that a peer gives itself, or an error that a server sends. Several SDKs may list the same sign.
#[derive(Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(deny_unknown_fields)]
pub struct Sign {
    pub name: Option<Pattern>,
    code: Option<i64>,
    error: Option<Pattern>,
    id: Option<Pattern>,
    /// That of the request which the error answers.
    method: Option<Pattern>,
    /// It comes from the SDK's HTTP transport, which a bridge in front of the server would replace.
    #[serde(default)]
    pub http: bool,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Behaviour {
    pub rule: String,
    pub transport: Option<Transport>,
    /// The finding's message, where the rule has other causes too.
    pub says: Option<Pattern>,
    /// The wire text that the finding quotes.
    pub shows: Option<Pattern>,
    pub setting: Option<String>,
    /// The name of the successor that does not do it.
    pub fixed_in: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    Stdio,
    Http,
}

/// By name.
pub static SOFTWARE: LazyLock<BTreeMap<String, Software>> = LazyLock::new(|| {
    let text = concat!(include_str!("../../rules/known/sdks.toml"), include_str!("../../rules/known/hosts.toml"));
    toml::from_str(text).expect("a test reads these files")
});

/// The signs that a server's error shows. Its words only ever lead to a note, and never to a verdict.
pub fn signs_in_error(code: Option<i64>, message: &str, id: &str, method: &str) -> impl Iterator<Item = &'static Sign> {
    SOFTWARE.values().flat_map(|software| &software.signs).filter(move |sign| {
        let texts = [(&sign.error, message), (&sign.id, id), (&sign.method, method)];
        sign.name.is_none()
            && (sign.code.is_none() || sign.code == code)
            && texts.iter().all(|(pattern, text)| pattern.as_ref().is_none_or(|pattern| pattern.matches(text)))
    })
}

#[cfg(test)]
mod tests {
    use super::SOFTWARE;
    use crate::rulebook::RuleInfo;

    #[test]
    fn the_data_names_only_what_exists_and_the_manual_has_its_versions() {
        let manual = include_str!("../../docs/known-behaviour.md");
        for (name, software) in SOFTWARE.iter() {
            let cited = [&format!("`{name}`"), &software.version, &software.date.to_string()];
            assert!(manual.lines().any(|row| cited.iter().all(|part| row.contains(*part))), "{name}");
            assert!(software.signs.iter().all(|sign| sign.name.is_some() || sign.error.is_some() || sign.id.is_some()));
            for behaviour in &software.behaviours {
                let sides = RuleInfo::named(&behaviour.rule).map_or(&[][..], |rule| rule.sides);
                assert!(sides.iter().any(|side| side.name() == software.side), "{name}: {}", behaviour.rule);
                assert!(behaviour.fixed_in.iter().all(|successor| SOFTWARE.contains_key(successor)), "{name}");
            }
        }
    }
}
