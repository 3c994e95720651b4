//! What many messages share: `_meta`, names, icons, paging and caching hints.

use super::formats::Format;
use super::lifecycle::{CLIENT, CLIENT_CAPABILITIES, SERVER};
use super::table::Shape::{Any, Count, Either, Formatted, Integer, List, Map, Meta, Text, Word};
use super::table::{Field, Fields, Keys, Record, Shape, optional, owed, record, required};
use crate::protocol::Revision::{V2025_06_18, V2025_11_25, V2026_07_28};
use crate::protocol::names::meta;

pub const ID: Shape = Either(&[Text, Integer]);
pub const TEXTS: Shape = List(&Text);
pub const TEXT_MAP: Shape = Map(Keys::Free, &Text);
pub const URI: Shape = Formatted(Format::Uri);
pub const URI_TEMPLATE: Shape = Formatted(Format::UriTemplate);
pub const MIME_TYPE: Shape = Formatted(Format::MimeType);
pub const ROLE: Shape = Word(&["user", "assistant"]);
pub const LOG_LEVEL: Shape = Word(&["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"]);

pub const NAMED: Fields = &[required("name", Text), optional("title", Text).since(V2025_06_18)];
pub const DESCRIPTION: Field = optional("description", Text);

const ICON: Shape = record(
    "an icon",
    &[&[
        required("src", Formatted(Format::IconSource)),
        optional("mimeType", MIME_TYPE).informal(),
        optional("sizes", TEXTS),
        optional("theme", Word(&["light", "dark"])),
    ]],
);
pub const ICONS: Field = optional("icons", List(&ICON)).since(V2025_11_25);

pub const fn meta_with(groups: &'static [Fields]) -> Shape {
    Meta(Record::new("`_meta`", groups))
}

pub const TRACE_CONTEXT: Fields = &[
    optional("traceparent", Formatted(Format::TraceParent)).since(V2026_07_28),
    optional("tracestate", Formatted(Format::TraceState)).since(V2026_07_28),
    optional("baggage", Formatted(Format::Baggage)).since(V2026_07_28),
];

const RELATED_TASK: Field =
    optional(meta::RELATED_TASK, record("a related-task tag", &[&[required("taskId", Text)]])).only(V2025_11_25);
pub const SERVER_INFO: Field = optional(meta::SERVER_INFO, SERVER).since(V2026_07_28);

/// The `_meta` of an object inside a message.
pub const META: Field = optional("_meta", meta_with(&[TRACE_CONTEXT])).since(V2025_06_18);

pub const REQUEST_META: Field = optional(
    "_meta",
    meta_with(&[
        &[
            // The lifecycle rules check the version, and that this member is present and is an object.
            owed(meta::CLIENT_CAPABILITIES, Either(&[CLIENT_CAPABILITIES, Any])).since(V2026_07_28),
            optional(meta::CLIENT_INFO, CLIENT).since(V2026_07_28),
            optional(meta::LOG_LEVEL, LOG_LEVEL).since(V2026_07_28),
            optional(meta::PROGRESS_TOKEN, ID),
            RELATED_TASK,
        ],
        TRACE_CONTEXT,
    ]),
);
pub const RESULT_META: Field = optional("_meta", meta_with(&[&[SERVER_INFO, RELATED_TASK], TRACE_CONTEXT]));

pub const REQUEST: Fields = &[REQUEST_META];
pub const RESULT: Fields = &[RESULT_META];
pub const NOTIFICATION: Fields = &[optional(
    "_meta",
    meta_with(&[&[optional(meta::SUBSCRIPTION_ID, ID).since(V2026_07_28), RELATED_TASK], TRACE_CONTEXT]),
)];

pub const BARE_REQUEST: Shape = record("a request", &[REQUEST]);
pub const BARE_RESULT: Shape = record("a result", &[RESULT]);
pub const BARE_NOTIFICATION: Shape = record("a notification", &[NOTIFICATION]);

pub const LIST_REQUEST: Shape = record("a list request", &[REQUEST, &[optional("cursor", Text)]]);
pub const NEXT_CURSOR: Field = optional("nextCursor", Text);
pub const CACHEABLE: Fields =
    &[owed("ttlMs", Count).since(V2026_07_28), owed("cacheScope", Word(&["public", "private"])).since(V2026_07_28)];
