//! What a server offers: tools, resources, prompts, completion and logging.

use super::asking::RETRY;
use super::common::{
    CACHEABLE, DESCRIPTION, ICONS, LOG_LEVEL, META, NAMED, NEXT_CURSOR, NOTIFICATION, REQUEST, RESULT, ROLE, TEXT_MAP,
    TEXTS, URI, URI_TEMPLATE,
};
use super::content::{BLOCK, RESOURCE, RESOURCE_CONTENTS, RESOURCE_DETAILS, TOOL_OUTPUT};
use super::fault::Mistake;
use super::table::Shape::{Any, Bool, Integer, List, Map, Object, Suggestions, Text, Word};
use super::table::{Field, Fields, Keys, Shape, Tagged, arm, optional, record, required};
use super::tasks::AS_TASK;
use crate::protocol::Revision::{V2025_03_26, V2025_06_18, V2025_11_25};
use crate::protocol::Revisions;

pub const OBJECT_TYPE: Field = required("type", Word(&["object"]));
pub const DIALECT: Field = optional("$schema", Text).since(V2025_11_25);

const SCHEMA_KEYWORDS: Fields = &[
    DIALECT,
    optional("properties", Map(Keys::Free, &Object)).during(Revisions::HANDSHAKE),
    optional("required", TEXTS).during(Revisions::HANDSHAKE),
];
const INPUT_SCHEMA: Shape = record("an input schema", &[&[OBJECT_TYPE.blame(Mistake::InputSchema)], SCHEMA_KEYWORDS]);
const OUTPUT_SCHEMA: Shape = record(
    "an output schema",
    &[&[OBJECT_TYPE.during(Revisions::HANDSHAKE).blame(Mistake::OutputSchema)], SCHEMA_KEYWORDS],
);

const TOOL_ANNOTATIONS: Shape = record(
    "a tool's annotations",
    &[&[
        optional("title", Text),
        optional("readOnlyHint", Bool),
        optional("destructiveHint", Bool),
        optional("idempotentHint", Bool),
        optional("openWorldHint", Bool),
    ]],
);
const EXECUTION: Shape =
    record("a tool's `execution`", &[&[optional("taskSupport", Word(&["forbidden", "optional", "required"]))]]);

pub const TOOL: Shape = record(
    "a tool",
    &[
        NAMED,
        &[
            DESCRIPTION,
            required("inputSchema", INPUT_SCHEMA).blame(Mistake::InputSchema),
            optional("outputSchema", OUTPUT_SCHEMA).since(V2025_06_18).blame(Mistake::OutputSchema),
            optional("annotations", TOOL_ANNOTATIONS).since(V2025_03_26),
            optional("execution", EXECUTION).only(V2025_11_25),
            ICONS,
            META,
        ],
    ],
);
pub const TOOLS: Shape = record("a tool list", &[RESULT, CACHEABLE, &[required("tools", List(&TOOL)), NEXT_CURSOR]]);
pub const CALL: Shape =
    record("a tool call", &[&[required("name", Text), optional("arguments", Object), AS_TASK], REQUEST, RETRY]);
pub const CALL_RESULT: Shape = record("a tool result", &[TOOL_OUTPUT, RESULT]);

const RESOURCE_URI: Fields = &[required("uri", URI)];
const TEMPLATE: Shape =
    record("a resource template", &[&[required("uriTemplate", URI_TEMPLATE)], NAMED, RESOURCE_DETAILS]);

pub const RESOURCES: Shape =
    record("a resource list", &[RESULT, CACHEABLE, &[required("resources", List(&RESOURCE)), NEXT_CURSOR]]);
pub const TEMPLATES: Shape =
    record("a template list", &[RESULT, CACHEABLE, &[required("resourceTemplates", List(&TEMPLATE)), NEXT_CURSOR]]);
pub const READ: Shape = record("a `resources/read` request", &[RESOURCE_URI, REQUEST, RETRY]);
pub const READ_RESULT: Shape =
    record("a `resources/read` result", &[RESULT, CACHEABLE, &[required("contents", List(&RESOURCE_CONTENTS))]]);
pub const SUBSCRIBE: Shape = record("a request to subscribe or unsubscribe", &[RESOURCE_URI, REQUEST]);
pub const UPDATED: Shape = record("a resource update", &[RESOURCE_URI, NOTIFICATION]);

const PROMPT_ARGUMENT: Shape = record("a prompt's argument", &[NAMED, &[DESCRIPTION, optional("required", Bool)]]);
const PROMPT: Shape =
    record("a prompt", &[NAMED, &[DESCRIPTION, optional("arguments", List(&PROMPT_ARGUMENT)), ICONS, META]]);
const PROMPT_MESSAGE: Shape = record("a prompt message", &[&[required("role", ROLE), required("content", BLOCK)]]);

pub const PROMPTS: Shape =
    record("a prompt list", &[RESULT, CACHEABLE, &[required("prompts", List(&PROMPT)), NEXT_CURSOR]]);
pub const GET_PROMPT: Shape =
    record("a `prompts/get` request", &[&[required("name", Text), optional("arguments", TEXT_MAP)], REQUEST, RETRY]);
pub const GET_PROMPT_RESULT: Shape =
    record("a `prompts/get` result", &[RESULT, &[required("messages", List(&PROMPT_MESSAGE)), DESCRIPTION]]);

const REFERENCE: Shape = Shape::Tagged(&Tagged {
    noun: "a completion's `ref`",
    tag: "type",
    default: None,
    unknown: Mistake::Value,
    arms: &[
        arm("ref/prompt", record("a prompt reference", &[NAMED])),
        arm("ref/resource", record("a resource reference", &[&[required("uri", URI_TEMPLATE)]])),
    ],
});
const ARGUMENT: Shape = record("the argument to complete", &[&[required("name", Text), required("value", Text)]]);
const CONTEXT: Shape = record("a completion's `context`", &[&[optional("arguments", TEXT_MAP)]]);
const COMPLETION: Shape = record(
    "a completion",
    &[&[required("values", Suggestions(100)), optional("total", Integer), optional("hasMore", Bool)]],
);

pub const COMPLETE: Shape = record(
    "a completion request",
    &[
        REQUEST,
        &[required("ref", REFERENCE), required("argument", ARGUMENT), optional("context", CONTEXT).since(V2025_06_18)],
    ],
);
pub const COMPLETE_RESULT: Shape = record("a completion result", &[RESULT, &[required("completion", COMPLETION)]]);

pub const SET_LEVEL: Shape = record("a `logging/setLevel` request", &[REQUEST, &[required("level", LOG_LEVEL)]]);
pub const LOG: Shape = record(
    "a log message",
    &[NOTIFICATION, &[required("level", LOG_LEVEL), required("data", Any), optional("logger", Text)]],
);
