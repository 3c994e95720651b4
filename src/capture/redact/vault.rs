//! Gives out pseudonyms, and remembers secrets so as to find them again.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

use ring::hmac;

use super::edits::Edits;
use super::escapes::{self, Unescaped};
use super::index::{Index, SHORTEST};
use super::{facts, names};
use crate::capture::record::{PSEUDONYM_PREFIX, Secret};

/// Two generations are remembered; a secret that is used again moves to the newer.
const GENERATION_SECRETS: usize = 8192;
const GENERATION_BYTES: usize = 8 * 1024 * 1024;
/// A longer one is replaced where it stands, but not looked for.
const LONGEST_LEARNED: usize = 64 * 1024;
const MAX_FACTS_PER_RECORD: usize = 256;
/// JSON inside a JSON string inside a URL is three.
const ESCAPE_LAYERS: usize = 3;
const PSEUDONYM_DIGITS: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Trust {
    Certain,
    /// Replaced where it stands but not learned, since it may be an id or a cursor that a log names badly.
    Guessed,
}

#[derive(Default)]
struct Generation {
    pseudonyms: HashMap<String, String>,
    index: Index,
    bytes: usize,
}

pub struct Vault {
    /// `None` when secrets stand for themselves.
    key: Option<hmac::Key>,
    generations: [Generation; 2],
    /// The bytes that occur in any learned secret.
    alphabet: [bool; 256],
    /// The length of the shortest. No spelling of a secret is shorter than itself.
    shortest: usize,
    /// Hashes of identifiers that were written in the clear, in two generations.
    public: [HashSet<u64>; 2],
    hasher: RandomState,
    facts: Vec<Secret>,
}

pub fn is_pseudonym(text: &str) -> bool {
    let digits = text.strip_prefix(PSEUDONYM_PREFIX);
    digits
        .is_some_and(|digits| digits.len() == PSEUDONYM_DIGITS && digits.bytes().all(|digit| digit.is_ascii_hexdigit()))
}

/// What another tool, or a person, put in a secret's place. Its length says nothing of the secret's.
pub fn is_placeholder(text: &str) -> bool {
    let word = text.trim_matches(['[', ']', '<', '>', '*', '_']);
    word.eq_ignore_ascii_case("redacted") || word.is_empty() && text.starts_with("***")
}

impl Vault {
    pub fn new(keep_secrets: bool) -> Vault {
        // The standard library seeds these from the system's randomness, and cannot fail to.
        let hasher = RandomState::new();
        let key = [0, 1, 2, 3].map(|part| RandomState::new().hash_one(part).to_le_bytes());
        Vault {
            key: (!keep_secrets).then(|| hmac::Key::new(hmac::HMAC_SHA256, key.as_flattened())),
            generations: Default::default(),
            alphabet: [false; 256],
            shortest: usize::MAX,
            public: Default::default(),
            hasher,
            facts: Vec::new(),
        }
    }

    /// What to write in the secret's place. `role` is the name that it was sent under.
    pub fn hide(&mut self, secret: &str, role: &str, trust: Trust) -> String {
        // The first few are a client's bug, which is worth seeing, and nobody's secret.
        if matches!(secret, "" | "undefined" | "null" | "None") || is_pseudonym(secret) || is_placeholder(secret) {
            return secret.to_owned();
        }
        let is_verifier = role.eq_ignore_ascii_case("code_verifier");
        if let Some(known) = self.generations[0].pseudonyms.get(secret).filter(|_| !is_verifier) {
            return known.clone();
        }
        let pseudonym = self.pseudonym(secret);
        if trust == Trust::Guessed {
            return pseudonym;
        }
        if self.facts.len() < MAX_FACTS_PER_RECORD {
            self.facts.push(Secret {
                pseudonym: pseudonym.clone(),
                role: role.to_ascii_lowercase(),
                length: secret.chars().count(),
                alphabet: facts::alphabet(secret),
                claims: facts::claims(secret),
                s256: is_verifier.then(|| self.pseudonym(&facts::s256_challenge(secret))),
            });
        }
        self.learn(secret, &pseudonym);
        pseudonym
    }

    /// Has `secret` replaced from now on, wherever it can be told from ordinary text.
    pub fn learn(&mut self, secret: &str, replacement: &str) {
        if secret.len() > LONGEST_LEARNED || self.generations[0].pseudonyms.contains_key(secret) {
            return;
        }
        if self.generations[0].pseudonyms.len() >= GENERATION_SECRETS || self.generations[0].bytes >= GENERATION_BYTES {
            self.generations.swap(0, 1);
            self.generations[0] = Generation::default();
        }
        let hash = self.hasher.hash_one(secret);
        let newest = &mut self.generations[0];
        newest.bytes += secret.len();
        newest.pseudonyms.insert(secret.to_owned(), replacement.to_owned());
        if names::is_distinctive(secret) && !self.public.iter().any(|seen| seen.contains(&hash)) {
            secret.bytes().for_each(|byte| self.alphabet[usize::from(byte)] = true);
            self.shortest = self.shortest.min(secret.len());
            newest.index.insert(secret.as_bytes(), replacement.to_owned());
            if secret.contains(' ') {
                self.alphabet[usize::from(b'+')] = true;
                newest.index.insert(secret.replace(' ', "+").as_bytes(), replacement.to_owned());
            }
        }
    }

    /// Notes an identifier, such as a session id or `state`, that is in the capture as it is. Were it
    /// learned later from a cookie, it would no longer match itself, and hiding it would gain nothing.
    pub fn note_public(&mut self, identifier: &str) {
        if identifier.len() < SHORTEST || self.generations.iter().any(|known| known.pseudonyms.contains_key(identifier))
        {
            return;
        }
        if self.public[0].len() >= GENERATION_SECRETS {
            self.public.swap(0, 1);
            self.public[0].clear();
        }
        self.public[0].insert(self.hasher.hash_one(identifier));
    }

    /// Those of the secrets that were new since the last call.
    pub fn take_facts(&mut self) -> Vec<Secret> {
        std::mem::take(&mut self.facts)
    }

    /// Whether there is room in `bytes` for a learned secret.
    pub fn may_be_in(&self, bytes: &[u8]) -> bool {
        bytes.len() >= self.shortest
    }

    pub fn find_learned(&self, bytes: &[u8], edits: &mut Edits) {
        if !self.may_be_in(bytes) {
            return;
        }
        let find = |bytes: &[u8], edits: &mut Edits| {
            self.find_escaped(bytes, ESCAPE_LAYERS, &mut |span, replacement| edits.push(span, replacement.to_owned()));
        };
        find(bytes, edits);
        escapes::within_wrappers(bytes, edits, find);
    }

    fn find_escaped(&self, bytes: &[u8], layers: usize, found: &mut dyn FnMut(Range<usize>, &str)) {
        self.generations.iter().for_each(|known| known.index.find(bytes, found));
        for &sign in b"\\%".iter().filter(|&&sign| layers > 0 && escapes::may_hide(bytes, sign, &self.alphabet)) {
            let plain = Unescaped::of(bytes, sign);
            self.find_escaped(&plain.bytes, layers - 1, &mut |span, replacement| {
                found(plain.source_of(span), replacement)
            });
        }
    }

    fn pseudonym(&self, secret: &str) -> String {
        let Some(key) = &self.key else { return secret.to_owned() };
        let tag = hmac::sign(key, secret.as_bytes());
        let number = u64::from_be_bytes(tag.as_ref().first_chunk().copied().unwrap_or_default());
        format!("{PSEUDONYM_PREFIX}{number:0PSEUDONYM_DIGITS$x}")
    }
}
