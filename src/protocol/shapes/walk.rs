//! Holds a value against a shape. A value that fits costs one pass and no allocation.

use super::fault::{self, Confidence, Fault, Mistake, Mistakes, Place};
use super::formats::Format;
use super::keys;
use super::table::{Arm, Field, Keys, MAX_FIELDS, Presence, Record, Shape, Tagged, required};
use crate::protocol::{Revision, Revisions};
use crate::syntax::json::{Kind, Value};
use crate::syntax::text::quote;

/// Gives the shape of the answer to what was asked under a key, when that is known.
type AnswerShapes<'w> = &'w dyn Fn(&str) -> Option<&'static Shape>;

pub struct Walk<'w, 'a> {
    report: &'w mut dyn FnMut(Fault<'a>),
    asked: AnswerShapes<'w>,
    /// Set while an arm of a union is tried without reporting; true once that arm has failed.
    trial: Option<bool>,
    /// The mistakes that the values seen so far could have made.
    pub judged: Mistakes,
}

impl<'w, 'a> Walk<'w, 'a> {
    pub fn new(report: &'w mut dyn FnMut(Fault<'a>), asked: AnswerShapes<'w>) -> Self {
        Walk { report, asked, trial: None, judged: Mistakes::default() }
    }

    /// Reports what is a fault of the object `payload` in every one of `revisions`.
    pub fn payload(&mut self, payload: Value<'a>, shape: &Shape, revisions: Revisions) {
        const PAYLOAD: Field = required("params", Shape::Object);
        self.value(payload, shape, Place { owner: "a message", field: &PAYLOAD, is_inside: false, revisions });
    }

    #[inline(always)]
    fn value(&mut self, value: Value<'a>, shape: &Shape, place: Place) {
        self.judged.add(place.blame(Mistake::Type));
        if !matches!((shape, value.kind()), (Shape::Text, Kind::String) | (Shape::Object, Kind::Object)) {
            self.look_into(value, shape, place);
        }
    }

    fn look_into(&mut self, value: Value<'a>, shape: &Shape, place: Place) {
        if !allows_kind(shape, value) {
            return self.wrong_type(value, shape, place);
        }
        match *shape {
            Shape::Any | Shape::Null | Shape::Bool | Shape::Number | Shape::Integer | Shape::Text | Shape::Object => {}
            Shape::Count => self.range(value, f64::INFINITY, "be zero or more", place),
            Shape::Fraction => self.range(value, 1.0, "lie between 0 and 1", place),
            Shape::Formatted(format) => self.formatted(value, format, place),
            Shape::Word(words) => self.word(value, words, place),
            Shape::List(item) => value.items().for_each(|value| self.value(value, item, place.inside())),
            Shape::Suggestions(most) => self.suggestions(value, most, place),
            Shape::Map(keys, entry) => self.map(value, keys, entry, place),
            Shape::Record(record) => self.record(value, record, place.revisions),
            Shape::Meta(record) => self.meta(value, record, place),
            Shape::Either(shapes) => {
                shapes
                    .iter()
                    .filter(|shape| allows_kind(shape, value))
                    .take(1)
                    .for_each(|fit| self.value(value, fit, place));
            }
            Shape::Tagged(union) => self.tagged(value, union, place),
            Shape::Forms(noun, arms) => self.forms(value, noun, arms, place),
            Shape::ChangesAfter(last, before, after) => self.changing(value, last, before, after, place),
        }
    }

    #[cold]
    fn wrong_type(&mut self, value: Value<'a>, shape: &Shape, place: Place) {
        let expected = || fault::expected(shape, place.revisions);
        if value.is_null() && place.may_be_absent() {
            self.fault(Mistake::Null, value, place, || format!("{place} is null; send {} or leave it out", expected()));
        } else {
            self.fault(place.blame(Mistake::Type), value, place, || {
                format!("{place} must be {}, not {}", expected(), fault::found(value))
            });
        }
    }

    fn range(&mut self, value: Value<'a>, highest: f64, demand: &str, place: Place) {
        self.judged.add(Mistake::Range);
        if value.as_f64().is_some_and(|number| !(0.0..=highest).contains(&number)) {
            self.fault(Mistake::Range, value, place, || format!("{place} must {demand}, not {}", quote(value.raw())));
        }
    }

    fn formatted(&mut self, value: Value<'a>, format: Format, place: Place) {
        let text = value.as_str().unwrap_or_default();
        self.judged.add(format.mistake());
        if let Err(flaw) = format.check(text) {
            let confidence = flaw.confidence.max(place.field.confidence);
            self.weighed(flaw.mistake, confidence, value, place, || format!("{place} {}", flaw.complaint));
        }
    }

    fn word(&mut self, value: Value<'a>, words: &[&str], place: Place) {
        self.judged.add(place.blame(Mistake::Value));
        if !value.as_str().is_some_and(|word| words.contains(&word)) {
            self.fault(place.blame(Mistake::Value), value, place, || {
                let (words, sent) = (words.iter().copied(), fault::found(value));
                format!(
                    "{place} must be {}, not {sent}{}",
                    fault::one_of(words.clone()),
                    fault::suggestion(value, words)
                )
            });
        }
    }

    fn suggestions(&mut self, list: Value<'a>, most: usize, place: Place) {
        self.value(list, &Shape::List(&Shape::Text), place);
        self.judged.add(Mistake::TooMany);
        let count = list.items().count();
        if count > most {
            self.fault(Mistake::TooMany, list, place, || format!("{place} has {count} items, and may have {most}"));
        }
    }

    fn map(&mut self, map: Value<'a>, keys: Keys, entry: &'static Shape, place: Place) {
        for (key, value) in map.members() {
            let asked = if keys == Keys::Answers { (self.asked)(key) } else { None };
            if keys == Keys::Extensions {
                self.key(Mistake::ExtensionId, keys::extension_flaw(key), value, place);
            }
            self.value(value, asked.unwrap_or(entry), place.inside());
        }
        if keys == Keys::Questions {
            self.judged.add(Mistake::InputKeyRepeated);
            // One key, which is the usual case, needs no set.
            for (key, value) in map.members().nth(1).into_iter().flat_map(|_| map.repeated_members()) {
                self.fault(Mistake::InputKeyRepeated, value.key(), place, || {
                    format!("two input requests have the key {}, so a client sees only one", quote(key))
                });
            }
        }
    }

    fn meta(&mut self, meta: Value<'a>, record: Record, place: Place) {
        self.record(meta, record, place.revisions);
        if !place.revisions.within(Revisions::since(Revision::V2025_06_18)) {
            return;
        }
        for (key, value) in meta.members() {
            self.key(Mistake::MetaKey, keys::flaw(key), value, place);
            self.judged.add(Mistake::MetaPrefixOrder);
            if let Some(reversed) = keys::reversed_prefix(key) {
                self.weighed(Mistake::MetaPrefixOrder, Confidence::Doubtful, value.key(), place, || {
                    format!("the `_meta` key {} starts with a domain name; write it {}", quote(key), quote(&reversed))
                });
            }
        }
    }

    fn key(&mut self, mistake: Mistake, flaw: Option<&str>, value: Value<'a>, place: Place) {
        self.judged.add(mistake);
        if let Some(flaw) = flaw {
            let key = value.key();
            self.fault(mistake, key, place, || {
                format!("the key {} in `{}` {flaw}", quote(key.as_str().unwrap_or_default()), place.field.name)
            });
        }
    }

    fn record(&mut self, object: Value<'a>, record: Record, revisions: Revisions) {
        // Of two members with one name the last counts, as it does for most receivers.
        let (mut members, mut present, mut has_strangers) = ([object.id(); MAX_FIELDS], 0u32, false);
        for (name, value) in object.members() {
            match record.position(name) {
                Some(slot) => (members[slot], present) = (value.id(), present | 1 << slot),
                None => has_strangers |= name != "type",
            }
        }
        self.judged.add(Mistake::Misspelled);
        let mut slot = 0;
        for group in record.groups {
            for field in *group {
                let (is_present, is_required) = (present >> slot & 1 != 0, field.presence == Presence::Required);
                if (is_present || is_required || has_strangers) && revisions.within(field.revisions) {
                    let place = Place { owner: record.noun, field, is_inside: false, revisions };
                    match field.presence {
                        _ if is_present => {
                            self.judged.add(if is_required { Mistake::Missing } else { Mistake::Null });
                            self.value(object.document().value(members[slot]), &field.shape, place);
                        }
                        Presence::Required => self.missing(object, record, place),
                        Presence::Optional => self.misspelled(object, place),
                        Presence::Owed => {}
                    }
                }
                slot += 1;
            }
        }
    }

    #[cold]
    fn missing(&mut self, object: Value<'a>, record: Record, place: Place) {
        let is_known = |name: &str| record.fields().any(|f| f.name == name && place.revisions.overlaps(f.revisions));
        let candidates = object.members().filter(|(name, _)| !is_known(name));
        self.lacking(object, candidates, &[place.field.name], place.owner, place);
    }

    /// Reports that `object` has none of `names`, at the one of `candidates` that was meant as one.
    #[cold]
    fn lacking(
        &mut self,
        object: Value<'a>,
        mut candidates: impl Iterator<Item = (&'a str, Value<'a>)>,
        names: &[&'static str],
        noun: &str,
        place: Place,
    ) {
        let meant = candidates.find_map(|(sent, value)| {
            Some((sent, value.key(), *names.iter().find(|name| fault::resembles(sent, name))?))
        });
        self.fault(place.blame(Mistake::Missing), meant.map_or(object, |(_, key, _)| key), place, || {
            let hint = meant.map(|(sent, _, name)| format!("; did you mean `{name}` for {}?", quote(sent)));
            format!("{noun} needs {}{}", fault::one_of(names.iter().copied()), hint.unwrap_or_default())
        });
    }

    #[inline(never)]
    fn misspelled(&mut self, object: Value<'a>, place: Place) {
        let name = place.field.name;
        if let Some((sent, value)) = object.members().find(|(sent, _)| fault::same_letters(sent, name)) {
            self.weighed(Mistake::Misspelled, Confidence::Informal, value.key(), place, || {
                format!("{} means nothing in {}; did you mean `{name}`?", quote(sent), place.owner)
            });
        }
    }

    fn tagged(&mut self, object: Value<'a>, union: &'static Tagged, place: Place) {
        self.judged.add(union.unknown);
        let tag = object.get(union.tag);
        let name = tag.map_or(union.default, Value::as_str);
        let named = union.arms.iter().find(|arm| Some(arm.name) == name);
        match (named, tag) {
            (Some(arm), _) if place.revisions.overlaps(arm.revisions) => {
                self.value(object, &arm.shape, place.narrowed(arm.revisions));
            }
            (_, None) => self.lacking(object, object.members(), &[union.tag], union.noun, place),
            (_, Some(tag)) => self.fault(union.unknown, tag, place, || unknown_tag(union, named, tag, place.revisions)),
        }
    }

    fn forms(&mut self, object: Value<'a>, noun: &str, arms: &'static [Arm], place: Place) {
        let possible = arms.iter().filter(|arm| place.revisions.overlaps(arm.revisions));
        let mut present = possible.clone().filter(|arm| object.get(arm.name).is_some());
        let Some(first) = present.clone().next() else {
            let names: Vec<_> = possible.map(|arm| arm.name).collect();
            return self.lacking(object, object.members(), &names, noun, place);
        };
        let is_contested = present.clone().nth(1).is_some();
        let fitting = present.find(|arm| is_contested && self.fits(object, &arm.shape, place));
        let arm = fitting.unwrap_or(first);
        self.value(object, &arm.shape, place.narrowed(arm.revisions));
    }

    fn changing(&mut self, value: Value<'a>, last: Revision, before: &Shape, after: &Shape, place: Place) {
        let old = place.narrowed(Revisions::until(last));
        let newer = place.revisions.iter().find(|revision| *revision > last);
        match newer.map(|first| place.narrowed(Revisions::since(first))) {
            None => self.value(value, before, old),
            Some(_) if old.revisions != Revisions::NONE && self.fits(value, before, old) => {}
            Some(new) => self.value(value, after, new),
        }
    }

    fn fits(&mut self, value: Value<'a>, shape: &Shape, place: Place) -> bool {
        let outer = self.trial.replace(false);
        self.value(value, shape, place);
        std::mem::replace(&mut self.trial, outer) == Some(false)
    }

    fn fault(&mut self, mistake: Mistake, at: Value<'a>, place: Place, message: impl FnOnce() -> String) {
        self.weighed(mistake, Confidence::Firm, at, place, message);
    }

    #[cold]
    fn weighed(
        &mut self,
        mistake: Mistake,
        confidence: Confidence,
        at: Value<'a>,
        place: Place,
        message: impl FnOnce() -> String,
    ) {
        if let Some(failed) = &mut self.trial {
            *failed |= confidence == Confidence::Firm;
        } else {
            let (revisions, topic, message) = (place.revisions, place.topic(), message());
            (self.report)(Fault { mistake, confidence, at, revisions, topic, message });
        }
    }
}

/// Returns true if `value` is of a JSON type that `shape` allows.
fn allows_kind(shape: &Shape, value: Value) -> bool {
    match shape {
        Shape::Any | Shape::ChangesAfter(..) => true,
        Shape::Null => value.is_null(),
        Shape::Bool => value.kind() == Kind::Bool,
        Shape::Number | Shape::Fraction => value.kind() == Kind::Number,
        Shape::Integer | Shape::Count => value.is_integer(),
        Shape::Text | Shape::Formatted(_) | Shape::Word(_) => value.kind() == Kind::String,
        Shape::List(_) | Shape::Suggestions(_) => value.is_array(),
        Shape::Either(shapes) => shapes.iter().any(|shape| allows_kind(shape, value)),
        Shape::Object | Shape::Map(..) | Shape::Record(_) | Shape::Meta(_) | Shape::Tagged(_) | Shape::Forms(..) => {
            value.is_object()
        }
    }
}

fn unknown_tag(union: &Tagged, named: Option<&Arm>, tag: Value, revisions: Revisions) -> String {
    let Tagged { noun, tag: member, .. } = union;
    if let Some((arm, first)) = named.and_then(|arm| Some((arm, arm.revisions.iter().next()?))) {
        let current = revisions.newest().map_or("", Revision::name);
        return format!("{noun} of {member} `{}` does not exist in {current}; it arrived in {first}", arm.name);
    }
    let names = union.arms.iter().filter(|arm| revisions.overlaps(arm.revisions)).map(|arm| arm.name);
    let (allowed, hint) = (fault::one_of(names.clone()), fault::suggestion(tag, names));
    format!("`{member}` in {noun} must be {allowed}, not {}{hint}", fault::found(tag))
}
