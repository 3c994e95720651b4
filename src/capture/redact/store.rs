//! Gives out pseudonyms, and remembers secrets so as to find them again.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use ring::hmac;

use super::edits::Edits;
use super::index::SHORTEST;
use super::learned::Learned;
use super::{facts, values};
use crate::capture::record::Secret;
use crate::syntax::pseudonym;

/// The size of a generation of each table. The engine follows as many sessions. Older values are still redacted where
/// secrets belong, but are not looked for elsewhere.
const SECRETS: usize = 8192;
const MEMBER_VALUES: usize = 2048;
const SESSION_IDS: usize = 2048;
/// Further secrets are replaced without facts.
const MAX_FACTS_PER_RECORD: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub enum Trust {
    Certain,
    /// From the server's settings. No message has held it yet, so even a word can be replaced everywhere.
    Configured,
    /// Replaced where it stands but not learned, since it may be an id or a cursor that a log names badly.
    Guessed,
}

pub struct SecretStore {
    /// `None` when secrets stand for themselves.
    key: Option<hmac::Key>,
    secrets: Learned,
    /// The secrets found in messages' members. Earlier messages may have held them under other names.
    pub member_values: Learned,
    pub session_ids: Learned,
    /// Hashes of identifiers that were written in the clear, in two generations.
    public: [HashSet<u64>; 2],
    hasher: RandomState,
    facts: Vec<Secret>,
}

/// What another tool, or a person, put in a secret's place. Its length says nothing of the secret's.
pub fn is_placeholder(text: &str) -> bool {
    let word = text.trim_matches(['[', ']', '<', '>', '*', '_']);
    word.eq_ignore_ascii_case("redacted") || word.is_empty() && text.starts_with("***")
}

/// Returns true if there is nothing to hide. The first few are a client's bug, which is worth seeing.
pub fn is_no_secret(text: &str) -> bool {
    matches!(text, "" | "undefined" | "null" | "None") || pseudonym::is_whole(text) || is_placeholder(text)
}

impl SecretStore {
    pub fn new(keep_secrets: bool) -> SecretStore {
        // The standard library seeds these from the system's randomness, and cannot fail to.
        let hasher = RandomState::new();
        let key = [0, 1, 2, 3].map(|part| RandomState::new().hash_one(part).to_le_bytes());
        SecretStore {
            key: (!keep_secrets).then(|| hmac::Key::new(hmac::HMAC_SHA256, key.as_flattened())),
            secrets: Learned::new(SECRETS),
            member_values: Learned::new(MEMBER_VALUES),
            session_ids: Learned::new(SESSION_IDS),
            public: Default::default(),
            hasher,
            facts: Vec::new(),
        }
    }

    /// What to write in the secret's place. `role` is the name that it was sent under.
    pub fn hide(&mut self, secret: &str, role: &str, trust: Trust) -> String {
        if is_no_secret(secret) {
            return secret.to_owned();
        }
        let is_verifier = role.eq_ignore_ascii_case("code_verifier");
        if let Some(known) = self.secrets.recent(secret).filter(|_| !is_verifier) {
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
        if trust == Trust::Configured && values::is_searchable_password(secret) {
            self.learn_always(secret, &pseudonym);
        }
        self.learn(secret, &pseudonym);
        pseudonym
    }

    /// What to write in place of a credential inside a message. Rules get no facts about it.
    pub fn hide_member(&mut self, secret: &str, is_searchable: bool) -> String {
        let pseudonym = self.pseudonym(secret);
        if is_searchable && secret.len() >= SHORTEST && !self.is_public(secret) {
            self.member_values.insert(secret, &pseudonym, true);
        }
        pseudonym
    }

    /// Has `secret` replaced from now on, wherever it can be told from ordinary text.
    pub fn learn(&mut self, secret: &str, replacement: &str) {
        self.secrets.insert(secret, replacement, values::is_distinctive(secret) && !self.is_public(secret));
    }

    /// Has `secret` replaced from now on, whatever it looks like.
    pub fn learn_always(&mut self, secret: &str, replacement: &str) {
        self.secrets.insert(secret, replacement, true);
    }

    /// Notes an identifier, such as `state`, that rules compare. Were it learned later from a cookie,
    /// it would no longer match itself.
    pub fn note_public(&mut self, identifier: &str) {
        if identifier.len() < SHORTEST || self.secrets.get(identifier).is_some() {
            return;
        }
        if self.public[0].len() >= SECRETS {
            self.public.swap(0, 1);
            self.public[0].clear();
        }
        self.public[0].insert(self.hasher.hash_one(identifier));
    }

    pub fn is_public(&self, identifier: &str) -> bool {
        let hash = self.hasher.hash_one(identifier);
        self.public.iter().any(|seen| seen.contains(&hash))
    }

    /// Returns the facts about the secrets that are new since the last call.
    pub fn take_facts(&mut self) -> Vec<Secret> {
        std::mem::take(&mut self.facts)
    }

    /// Returns true if there is room in `bytes` for something that [`SecretStore::find_learned`] finds.
    pub fn may_be_in(&self, bytes: &[u8]) -> bool {
        self.secrets.may_be_in(bytes) || self.session_ids.may_be_in(bytes)
    }

    pub fn find_learned(&self, bytes: &[u8], edits: &mut Edits) {
        self.secrets.find(bytes, edits);
        self.session_ids.find(bytes, edits);
    }

    pub fn pseudonym(&self, secret: &str) -> String {
        self.hash(secret).map_or_else(|| secret.to_owned(), pseudonym::text)
    }

    pub fn numeric_pseudonym(&self, secret: &str) -> String {
        self.hash(secret).map_or_else(|| secret.to_owned(), pseudonym::number)
    }

    fn hash(&self, secret: &str) -> Option<u64> {
        let tag = hmac::sign(self.key.as_ref()?, secret.as_bytes());
        Some(u64::from_be_bytes(tag.as_ref().first_chunk().copied().unwrap_or_default()))
    }
}
