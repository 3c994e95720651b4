//! Content blocks and resources.

use super::common::{DESCRIPTION, ICONS, META, MIME_TYPE, NAMED, ROLE, URI};
use super::fault::Mistake;
use super::formats::Format;
use super::table::Shape::{Any, Bool, ChangesAfter, Either, Formatted, Forms, Fraction, Integer, List, Object, Text};
use super::table::{Arm, Field, Fields, Shape, Tagged, arm, optional, record, required};
use crate::protocol::Revision::{V2025_03_26, V2025_06_18, V2025_11_25};

const BASE64: Shape = Formatted(Format::Base64);

const ANNOTATIONS: Shape = record(
    "the annotations",
    &[&[
        optional("audience", List(&ROLE)),
        optional("priority", Fraction),
        optional("lastModified", Formatted(Format::Timestamp)).since(V2025_06_18).informal(),
    ]],
);
const ANNOTATED: Fields = &[optional("annotations", ANNOTATIONS), META];

/// What a resource and a template of resources both have.
pub const RESOURCE_DETAILS: Fields =
    &[DESCRIPTION, optional("mimeType", MIME_TYPE).informal(), ICONS, optional("annotations", ANNOTATIONS), META];
const RESOURCE_GROUPS: &[Fields] = &[&[required("uri", URI), optional("size", Integer)], NAMED, RESOURCE_DETAILS];
pub const RESOURCE: Shape = record("a resource", RESOURCE_GROUPS);

const LOCATED: Fields = &[required("uri", URI), optional("mimeType", MIME_TYPE), META];
pub const RESOURCE_CONTENTS: Shape = Forms(
    "a resource's content",
    &[
        arm("text", record("a resource's content", &[&[required("text", Text)], LOCATED])),
        arm("blob", record("a resource's content", &[&[required("blob", BASE64)], LOCATED])),
    ],
);

const MEDIA: &[Fields] = &[&[required("data", BASE64), required("mimeType", MIME_TYPE)], ANNOTATED];
const TEXT: Arm = arm("text", record("a text block", &[&[required("text", Text)], ANNOTATED]));
const IMAGE: Arm = arm("image", record("an image", MEDIA));
const AUDIO: Arm = arm("audio", record("an audio block", MEDIA)).since(V2025_03_26);

const fn blocks(noun: &'static str, arms: &'static [Arm]) -> Tagged {
    Tagged { noun, tag: "type", default: None, unknown: Mistake::ContentType, arms }
}

pub const BLOCK: Shape = Shape::Tagged(&blocks(
    "a content block",
    &[
        TEXT,
        IMAGE,
        AUDIO,
        arm("resource", record("an embedded resource", &[&[required("resource", RESOURCE_CONTENTS)], ANNOTATED])),
        arm("resource_link", record("a resource link", RESOURCE_GROUPS)).since(V2025_06_18),
    ],
));

const STRUCTURED: Field = optional("structuredContent", ChangesAfter(V2025_11_25, &Object, &Any)).since(V2025_06_18);
pub const TOOL_OUTPUT: Fields = &[required("content", List(&BLOCK)), STRUCTURED, optional("isError", Bool)];

const TOOL_USE: Shape =
    record("a `tool_use` block", &[&[required("id", Text), required("name", Text), required("input", Object), META]]);
const TOOL_RESULT: Shape = record("a `tool_result` block", &[&[required("toolUseId", Text), META], TOOL_OUTPUT]);

const SAMPLING_BLOCK: Shape = Shape::Tagged(&blocks(
    "a sampling content block",
    &[
        TEXT,
        IMAGE,
        AUDIO,
        arm("tool_use", TOOL_USE).since(V2025_11_25),
        arm("tool_result", TOOL_RESULT).since(V2025_11_25),
    ],
));
pub const SAMPLING_CONTENT: Shape =
    ChangesAfter(V2025_06_18, &SAMPLING_BLOCK, &Either(&[SAMPLING_BLOCK, List(&SAMPLING_BLOCK)]));
