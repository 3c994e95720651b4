//! How a host makes the name that the model sees from a server's configured name and a tool's.

use std::collections::{BTreeMap, BTreeSet};

use ring::digest;
use serde::Deserialize;

/// Encoding takes quadratic time, and the host keeps only the start of a name.
const LONGEST_PUNYCODE: usize = 512;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Naming {
    #[serde(default)]
    prefix: String,
    /// A name that begins with the prefix does not get it again.
    #[serde(default)]
    single_prefix: bool,
    separator: String,
    /// What may stay in a name beside ASCII letters and digits.
    keeps: String,
    /// It stands for any other character, and is `_` if left out.
    replacement: Option<char>,
    /// A part between dots that is not ASCII becomes Punycode.
    #[serde(default)]
    punycode: bool,
    pub max: Option<usize>,
    #[serde(default)]
    pub too_long: TooLong,
    pub collision: Collision,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TooLong {
    #[default]
    Dropped,
    /// Three dots replace the middle.
    CutMiddle,
    /// The end is cut off, and names that then are equal end in 2, 3 and so on.
    Numbered,
    /// The end makes way for an FNV-1a hash, which a name also gets when a character is replaced.
    Fnv,
    /// The end makes way for a SHA-1 hash, which also keeps apart the servers and tools whose names become equal.
    Sha1,
}

/// Which of several tools with one name the model gets.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Collision {
    First,
    Last,
    /// The last in the order of the names as they were sent.
    Greatest,
}

/// A server's configured name, and one of its tools' names.
pub type Pair<'a> = (&'a str, &'a str);

impl Naming {
    pub fn keeps(&self, character: char) -> bool {
        character.is_ascii_alphanumeric() || self.keeps.contains(character)
    }

    /// Returns the joined name with its characters replaced, before any is cut.
    pub fn whole(&self, (server, tool): Pair) -> String {
        self.join(&self.replaced(server), &self.replaced(tool))
    }

    /// Returns the name that the tool gets if no other is in its way.
    pub fn alone(&self, pair @ (server, tool): Pair) -> String {
        let (whole, max) = (self.whole(pair), self.max.unwrap_or(usize::MAX));
        match self.too_long {
            TooLong::Fnv if whole.len() > max || whole != self.join(server, tool) => {
                ending_in(whole, &fnv(&self.join(server, tool)), max)
            }
            _ if whole.len() <= max => whole,
            TooLong::CutMiddle => format!("{}...{}", &whole[..(max - 3) / 2], &whole[whole.len() - (max - 3) / 2..]),
            TooLong::Numbered => ending_in(whole, "", max),
            TooLong::Sha1 => ending_in(whole, &sha1(&[server, server, "", tool, tool]), max),
            TooLong::Dropped | TooLong::Fnv => whole,
        }
    }

    /// Returns the names of tools that the host offers together. Those that it does not keep apart are equal.
    pub fn together(&self, pairs: &[Pair]) -> Vec<String> {
        match self.too_long {
            TooLong::Numbered => self.numbered(pairs),
            TooLong::Sha1 => self.hashed(pairs),
            _ => pairs.iter().map(|pair| self.alone(*pair)).collect(),
        }
    }

    fn numbered(&self, pairs: &[Pair]) -> Vec<String> {
        let (wholes, max) =
            (Vec::from_iter(pairs.iter().map(|pair| self.whole(*pair))), self.max.unwrap_or(usize::MAX));
        let (mut names, mut uses) = (BTreeMap::new(), BTreeMap::<&str, usize>::new());
        for whole in BTreeSet::from_iter(&wholes) {
            let used = uses.entry(&whole[..whole.len().min(max)]).or_default();
            *used += 1;
            let number = if *used > 1 { used.to_string() } else { String::new() };
            names.insert(whole, ending_in(whole.clone(), &number, max));
        }
        wholes.iter().map(|whole| names[whole].clone()).collect()
    }

    fn hashed(&self, pairs: &[Pair]) -> Vec<String> {
        let mut servers = BTreeMap::<String, BTreeSet<&str>>::new();
        let mut tools = BTreeMap::<(&str, String), BTreeSet<&str>>::new();
        for &(server, tool) in pairs {
            servers.entry(self.replaced(server)).or_default().insert(server);
            tools.entry((server, self.replaced(tool))).or_default().insert(tool);
        }
        let max = self.max.unwrap_or(usize::MAX);
        let name = |&(server, tool): &Pair| {
            let (mut namespace, plain) = (self.replaced(server), self.replaced(tool));
            if servers[&namespace].len() > 1 {
                namespace += &sha1(&[server, server, ""]);
            }
            let whole = self.join(&namespace, &plain);
            let needs_hash = whole.len() > max || tools[&(server, plain)].len() > 1;
            if needs_hash { ending_in(whole, &sha1(&[server, server, "", tool, tool]), max) } else { whole }
        };
        pairs.iter().map(name).collect()
    }

    fn join(&self, server: &str, tool: &str) -> String {
        let joined = [server, &self.separator, tool].concat();
        if self.single_prefix && joined.starts_with(&self.prefix) { joined } else { self.prefix.clone() + &joined }
    }

    /// The result is ASCII, so it can be cut at any byte.
    fn replaced(&self, name: &str) -> String {
        if name.chars().all(|character| self.keeps(character)) {
            return name.to_owned();
        }
        let encoded = |label: &str| {
            let is_encoded = self.punycode && !label.is_ascii() && label.len() <= LONGEST_PUNYCODE;
            let encoded = is_encoded.then(|| idna::punycode::encode_str(label)).flatten();
            encoded.map_or_else(|| label.to_owned(), |encoded| format!("xn--{encoded}"))
        };
        // All but the one host that is written in Rust replace each half of a surrogate pair.
        let width = |character: char| if self.too_long == TooLong::Sha1 { 1 } else { character.len_utf16() };
        let replace = |character| match self.keeps(character) {
            true => std::iter::repeat_n(character, 1),
            false => std::iter::repeat_n(self.replacement.unwrap_or('_'), width(character)),
        };
        Vec::from_iter(name.split('.').map(encoded)).join(".").chars().flat_map(replace).collect()
    }
}

fn ending_in(mut name: String, ending: &str, max: usize) -> String {
    name.truncate(max.saturating_sub(ending.len()));
    name + ending
}

/// Returns `_` and seven digits in base 36.
fn fnv(name: &str) -> String {
    let step = |hash: u32, unit: u16| (hash ^ u32::from(unit)).wrapping_mul(0x0100_0193);
    let hash = name.encode_utf16().fold(0x811c_9dc5, step);
    let digits = (0..7).rev().filter_map(|place| char::from_digit(hash / 36_u32.pow(place) % 36, 36));
    ['_'].into_iter().chain(digits).collect()
}

/// Returns `_` and twelve hexadecimal digits.
fn sha1(parts: &[&str]) -> String {
    let hash = digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, parts.join("\0").as_bytes());
    hash.as_ref()[..6].iter().fold("_".to_owned(), |text, byte| format!("{text}{byte:02x}"))
}
