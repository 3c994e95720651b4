//! The revisions of the specification, and sets of them.

use std::fmt;

use serde::{Serialize, Serializer};

/// A published revision of the specification, oldest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Revision {
    V2024_11_05,
    V2025_03_26,
    V2025_06_18,
    V2025_11_25,
    V2026_07_28,
}

impl Revision {
    pub const ALL: [Revision; 5] = [
        Revision::V2024_11_05,
        Revision::V2025_03_26,
        Revision::V2025_06_18,
        Revision::V2025_11_25,
        Revision::V2026_07_28,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Revision::V2024_11_05 => "2024-11-05",
            Revision::V2025_03_26 => "2025-03-26",
            Revision::V2025_06_18 => "2025-06-18",
            Revision::V2025_11_25 => "2025-11-25",
            Revision::V2026_07_28 => "2026-07-28",
        }
    }

    pub fn parse(name: &str) -> Option<Revision> {
        Revision::ALL.into_iter().find(|revision| revision.name() == name)
    }

    pub fn is_stateless(self) -> bool {
        Revisions::STATELESS.contains(self)
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl Serialize for Revision {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// A set of revisions: those in which something exists, or those that a message may be in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Revisions(u8);

impl Revisions {
    pub const NONE: Revisions = Revisions(0);
    pub const ALL: Revisions = Revisions((1 << Revision::ALL.len()) - 1);
    /// The era that opens with `initialize`.
    pub const HANDSHAKE: Revisions = Revisions::until(Revision::V2025_11_25);
    /// The era in which each request describes itself in `_meta`.
    pub const STATELESS: Revisions = Revisions::since(Revision::V2026_07_28);

    pub const fn only(revision: Revision) -> Revisions {
        Revisions(1 << revision as u8)
    }

    pub const fn since(first: Revision) -> Revisions {
        Revisions(Revisions::ALL.0 & !(Revisions::only(first).0 - 1))
    }

    /// Up to and including `last`.
    pub const fn until(last: Revision) -> Revisions {
        Revisions((Revisions::only(last).0 << 1) - 1)
    }

    pub const fn between(first: Revision, last: Revision) -> Revisions {
        Revisions::since(first).and(Revisions::until(last))
    }

    pub const fn and(self, other: Revisions) -> Revisions {
        Revisions(self.0 & other.0)
    }

    pub const fn or(self, other: Revisions) -> Revisions {
        Revisions(self.0 | other.0)
    }

    pub fn contains(self, revision: Revision) -> bool {
        self.overlaps(Revisions::only(revision))
    }

    pub fn overlaps(self, other: Revisions) -> bool {
        self.and(other) != Revisions::NONE
    }

    /// True when whichever of these applies is certain to be one of `other`.
    pub fn within(self, other: Revisions) -> bool {
        self != Revisions::NONE && self.and(other) == self
    }

    pub fn is_stateless(self) -> bool {
        self.within(Revisions::STATELESS)
    }

    pub fn is_handshake(self) -> bool {
        self.within(Revisions::HANDSHAKE)
    }

    pub fn iter(self) -> impl DoubleEndedIterator<Item = Revision> {
        Revision::ALL.into_iter().filter(move |revision| self.contains(*revision))
    }

    pub fn newest(self) -> Option<Revision> {
        self.iter().next_back()
    }

    /// The revision, if there is exactly one.
    pub fn single(self) -> Option<Revision> {
        self.newest().filter(|_| self.0.is_power_of_two())
    }
}

impl From<Revision> for Revisions {
    fn from(revision: Revision) -> Revisions {
        Revisions::only(revision)
    }
}
