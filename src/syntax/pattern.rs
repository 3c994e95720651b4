//! Wildcard patterns for names, and the regular expressions that are written in the code.

use regex::Regex;

/// Never give it a user's or a peer's text.
pub fn compile(constant: &str) -> Regex {
    Regex::new(constant).expect("the pattern is a constant")
}

/// A name in which `*` stands for any run of characters.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize)]
pub struct Pattern(pub String);

impl Pattern {
    pub fn matches(&self, name: &str) -> bool {
        let Some((prefix, rest)) = self.0.split_once('*') else { return self.0 == name };
        let (middle, suffix) = rest.rsplit_once('*').unwrap_or(("", rest));
        let between = name.strip_prefix(prefix).and_then(|name| name.strip_suffix(suffix));
        between.and_then(|text| middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1))).is_some()
    }

    /// An empty filter admits everything, even what has no name.
    pub fn admit(filter: &[Pattern], name: Option<&str>) -> bool {
        filter.is_empty() || name.is_some_and(|name| filter.iter().any(|pattern| pattern.matches(name)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Pattern;

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn agrees_with_a_regular_expression(pattern in "[aé*]{0,5}", name in "[aé]{0,5}") {
            let regex = regex::Regex::new(&format!("^{}$", pattern.replace('*', ".*"))).unwrap();
            prop_assert_eq!(Pattern(pattern).matches(&name), regex.is_match(&name));
        }
    }
}
