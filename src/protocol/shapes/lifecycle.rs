//! Openings and capabilities, and the messages that steer a request or a subscription.

use super::common::{
    CACHEABLE, DESCRIPTION, ICONS, ID, NAMED, NOTIFICATION, REQUEST, RESULT, SERVER_INFO, TEXTS, TRACE_CONTEXT, URI,
    meta_with,
};
use super::table::Shape::{Bool, Map, Number, Object, Text};
use super::table::{Field, Fields, Keys, Shape, optional, record, required};
use crate::protocol::Revision::{V2025_03_26, V2025_06_18, V2025_11_25, V2026_07_28};
use crate::protocol::Revisions;
use crate::protocol::names::meta;

const IMPLEMENTATION: &[Fields] = &[
    NAMED,
    &[required("version", Text), DESCRIPTION.since(V2025_11_25), optional("websiteUrl", URI).since(V2025_11_25), ICONS],
];
pub const CLIENT: Shape = record("`clientInfo`", IMPLEMENTATION);
pub const SERVER: Shape = record("`serverInfo`", IMPLEMENTATION);

const fn capability(groups: &'static [Fields]) -> Shape {
    record("a capability", groups)
}

const LIST_CHANGED: Field = optional("listChanged", Bool);
const TASK_METHODS: Fields = &[optional("list", Object), optional("cancel", Object)];
const OPEN_ENDED: Fields = &[
    optional("experimental", Map(Keys::Free, &Object)),
    optional("extensions", Map(Keys::Extensions, &Object)).since(V2026_07_28),
];

const CLIENT_TASK_REQUESTS: Shape = capability(&[&[
    optional("sampling", capability(&[&[optional("createMessage", Object)]])),
    optional("elicitation", capability(&[&[optional("create", Object)]])),
]]);
const SAMPLING: Fields =
    &[optional("context", Object).since(V2025_11_25), optional("tools", Object).since(V2025_11_25)];
const ELICITATION: Fields = &[optional("form", Object).since(V2025_11_25), optional("url", Object).since(V2025_11_25)];

pub const CLIENT_CAPABILITIES: Shape = record(
    "the client's capabilities",
    &[
        &[
            optional("roots", capability(&[&[LIST_CHANGED.during(Revisions::HANDSHAKE)]])),
            optional("sampling", capability(&[SAMPLING])),
            optional("elicitation", capability(&[ELICITATION])).since(V2025_06_18),
            optional("tasks", capability(&[TASK_METHODS, &[optional("requests", CLIENT_TASK_REQUESTS)]]))
                .only(V2025_11_25),
        ],
        OPEN_ENDED,
    ],
);

const SERVER_TASK_REQUESTS: Shape = capability(&[&[optional("tools", capability(&[&[optional("call", Object)]]))]]);

const SERVER_CAPABILITIES: Shape = record(
    "the server's capabilities",
    &[
        &[
            optional("tools", capability(&[&[LIST_CHANGED]])),
            optional("prompts", capability(&[&[LIST_CHANGED]])),
            optional("resources", capability(&[&[LIST_CHANGED, optional("subscribe", Bool)]])),
            optional("logging", Object),
            optional("completions", Object).since(V2025_03_26),
            optional("tasks", capability(&[TASK_METHODS, &[optional("requests", SERVER_TASK_REQUESTS)]]))
                .only(V2025_11_25),
        ],
        OPEN_ENDED,
    ],
);

const SERVER_OFFER: Fields = &[required("capabilities", SERVER_CAPABILITIES), optional("instructions", Text)];

pub const INITIALIZE: Shape = record(
    "an `initialize` request",
    &[
        REQUEST,
        &[
            required("protocolVersion", Text),
            required("capabilities", CLIENT_CAPABILITIES),
            required("clientInfo", CLIENT),
        ],
    ],
);
pub const INITIALIZE_RESULT: Shape = record(
    "an `initialize` result",
    &[RESULT, SERVER_OFFER, &[required("protocolVersion", Text), required("serverInfo", SERVER)]],
);
pub const DISCOVERY: Shape =
    record("a discovery result", &[RESULT, CACHEABLE, SERVER_OFFER, &[required("supportedVersions", TEXTS)]]);

const VERSIONS: Shape =
    record("the data of error -32022", &[&[required("supported", TEXTS), required("requested", Text)]]);
pub const UNSUPPORTED_VERSION: Shape = record("error -32022", &[&[required("data", VERSIONS)]]);

const LACKING: Shape = record("the data of error -32021", &[&[required("requiredCapabilities", CLIENT_CAPABILITIES)]]);
pub const MISSING_CAPABILITY: Shape = record("error -32021", &[&[required("data", LACKING)]]);

pub const CANCELLED: Shape =
    record("a cancellation", &[NOTIFICATION, &[required("requestId", ID), optional("reason", Text)]]);
pub const PROGRESS: Shape = record(
    "a progress update",
    &[
        NOTIFICATION,
        &[
            required("progressToken", ID),
            required("progress", Number),
            optional("total", Number),
            optional("message", Text).since(V2025_03_26),
        ],
    ],
);

const FILTER: Fields = &[required(
    "notifications",
    record(
        "a subscription filter",
        &[&[
            optional("toolsListChanged", Bool),
            optional("promptsListChanged", Bool),
            optional("resourcesListChanged", Bool),
            optional("resourceSubscriptions", TEXTS),
            optional("taskIds", TEXTS),
        ]],
    ),
)];
pub const LISTEN: Shape = record("a `subscriptions/listen` request", &[REQUEST, FILTER]);
pub const ACKNOWLEDGED: Shape = record("a subscription's acknowledgement", &[NOTIFICATION, FILTER]);
pub const LISTEN_RESULT: Shape = record(
    "the result that ends a subscription",
    &[&[required("_meta", meta_with(&[&[required(meta::SUBSCRIPTION_ID, ID), SERVER_INFO], TRACE_CONTEXT]))]],
);
