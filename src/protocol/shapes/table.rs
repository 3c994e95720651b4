//! The vocabulary of the tables. They are constants and so cannot contain themselves, which bounds
//! the depth of a walk whatever the message holds.

use super::fault::{Confidence, Mistake};
use super::formats::Format;
use crate::protocol::{Revision, Revisions};
use crate::syntax::equal::same_bytes;

/// The most fields in one record, counting all of its groups.
pub const MAX_FIELDS: usize = 16;

#[derive(Clone, Copy)]
pub enum Shape {
    Any,
    Null,
    Bool,
    Number,
    Integer,
    /// An integer of zero or more.
    Count,
    /// A number from 0 to 1.
    Fraction,
    Text,
    Formatted(Format),
    Word(&'static [&'static str]),
    List(&'static Shape),
    /// A list of strings that may be no longer than this.
    Suggestions(usize),
    /// An object with any members.
    Object,
    Map(Keys, &'static Shape),
    Record(Record),
    /// A `_meta` object, with the keys that the protocol gives a type.
    Meta(Record),
    /// The first of these that takes the value's JSON type.
    Either(&'static [Shape]),
    /// A union whose arm is named by one member.
    Tagged(&'static Tagged),
    /// A union whose arms are told apart by the members that are present.
    Forms(&'static str, &'static [Arm]),
    /// The first shape up to and including the revision, and the second after it.
    ChangesAfter(Revision, &'static Shape, &'static Shape),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keys {
    Free,
    Extensions,
    Questions,
    /// Each value answers what was asked under its key.
    Answers,
}

/// An object with named members. Others are always allowed beside them.
#[derive(Clone, Copy)]
pub struct Record {
    /// The name with its article, as in "an image needs `data`".
    pub noun: &'static str,
    pub groups: &'static [Fields],
}

pub type Fields = &'static [Field];

impl Record {
    pub const fn new(noun: &'static str, groups: &'static [Fields]) -> Record {
        let (mut group, mut fields) = (0, 0);
        while group < groups.len() {
            fields += groups[group].len();
            group += 1;
        }
        assert!(fields <= MAX_FIELDS);
        Record { noun, groups }
    }

    pub fn fields(self) -> impl Iterator<Item = &'static Field> + Clone {
        self.groups.iter().copied().flatten()
    }

    /// Returns the index of `name` among [`Record::fields`].
    #[inline]
    pub fn position(self, name: &str) -> Option<usize> {
        let mut before = 0;
        for group in self.groups {
            if let Some(at) = group.iter().position(|field| same_bytes(field.name.as_bytes(), name.as_bytes())) {
                return Some(before + at);
            }
            before += group.len();
        }
        None
    }
}

pub const fn record(noun: &'static str, groups: &'static [Fields]) -> Shape {
    Shape::Record(Record::new(noun, groups))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Presence {
    Required,
    Optional,
    /// Required, but a rule of its own reports its absence.
    Owed,
}

#[derive(Clone, Copy)]
pub struct Field {
    pub name: &'static str,
    pub shape: Shape,
    pub presence: Presence,
    /// In other revisions it is an unknown member, which may hold anything.
    pub revisions: Revisions,
    /// Names a structural fault of this member, in place of the general mistakes.
    pub blame: Option<Mistake>,
    /// How firmly the specification asks for its format.
    pub confidence: Confidence,
}

pub const fn required(name: &'static str, shape: Shape) -> Field {
    Field {
        name,
        shape,
        presence: Presence::Required,
        revisions: Revisions::ALL,
        blame: None,
        confidence: Confidence::Firm,
    }
}

pub const fn optional(name: &'static str, shape: Shape) -> Field {
    Field { presence: Presence::Optional, ..required(name, shape) }
}

pub const fn owed(name: &'static str, shape: Shape) -> Field {
    Field { presence: Presence::Owed, ..required(name, shape) }
}

impl Field {
    pub const fn during(self, revisions: Revisions) -> Field {
        Field { revisions, ..self }
    }

    pub const fn since(self, first: Revision) -> Field {
        self.during(Revisions::since(first))
    }

    pub const fn only(self, revision: Revision) -> Field {
        self.during(Revisions::only(revision))
    }

    pub const fn informal(self) -> Field {
        Field { confidence: Confidence::Informal, ..self }
    }

    pub const fn blame(self, mistake: Mistake) -> Field {
        Field { blame: Some(mistake), ..self }
    }
}

pub struct Tagged {
    pub noun: &'static str,
    pub tag: &'static str,
    /// The arm that applies when the tag is left out.
    pub default: Option<&'static str>,
    /// The mistake to report when the tag names no arm.
    pub unknown: Mistake,
    pub arms: &'static [Arm],
}

#[derive(Clone, Copy)]
pub struct Arm {
    /// The tag's value or, in a union without a tag, a member that this arm requires.
    pub name: &'static str,
    pub shape: Shape,
    pub revisions: Revisions,
}

pub const fn arm(name: &'static str, shape: Shape) -> Arm {
    Arm { name, shape, revisions: Revisions::ALL }
}

impl Arm {
    pub const fn since(self, first: Revision) -> Arm {
        Arm { revisions: Revisions::since(first), ..self }
    }
}
