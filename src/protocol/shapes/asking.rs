//! What a server asks of a client: sampling, roots and elicitation, as requests of their own or
//! inside `inputRequests`.

use super::common::{DESCRIPTION, META, NOTIFICATION, REQUEST_META, RESULT, RESULT_META, ROLE, TEXTS, URI};
use super::content::SAMPLING_CONTENT;
use super::fault::Mistake;
use super::features::{DIALECT, OBJECT_TYPE, TOOL};
use super::table::Shape::{
    Bool, ChangesAfter, Either, Forms, Fraction, Integer, List, Map, Number, Object, Text, Word,
};
use super::table::{Field, Fields, Keys, Shape, Tagged, arm, optional, record, required};
use super::tasks::AS_TASK;
use crate::protocol::Revision::{V2025_06_18, V2025_11_25, V2026_07_28};
use crate::protocol::Revisions;

/// Inside `inputRequests` and `inputResponses` nothing has a message's own `_meta`.
const QUESTION: Fields = &[REQUEST_META.during(Revisions::HANDSHAKE), AS_TASK];
const ANSWER_META: Field = RESULT_META.during(Revisions::HANDSHAKE);

const SPOKEN: Fields = &[required("role", ROLE), required("content", SAMPLING_CONTENT)];
const SAMPLING_MESSAGE: Shape = record("a sampling message", &[SPOKEN, &[META.since(V2025_11_25)]]);
const PREFERENCES: Shape = record(
    "the model preferences",
    &[&[
        optional("hints", List(&record("a model hint", &[&[optional("name", Text)]]))),
        optional("costPriority", Fraction),
        optional("speedPriority", Fraction),
        optional("intelligencePriority", Fraction),
    ]],
);
const TOOL_CHOICE: Shape = record("a tool choice", &[&[optional("mode", Word(&["auto", "required", "none"]))]]);

pub const SAMPLE: Shape = record(
    "a sampling request",
    &[
        QUESTION,
        &[
            required("messages", List(&SAMPLING_MESSAGE)),
            required("maxTokens", Integer),
            optional("modelPreferences", PREFERENCES),
            optional("systemPrompt", Text),
            optional("includeContext", Word(&["none", "thisServer", "allServers"])),
            optional("temperature", Number),
            optional("stopSequences", TEXTS),
            optional("metadata", Object),
            optional("tools", List(&TOOL)).since(V2025_11_25),
            optional("toolChoice", TOOL_CHOICE).since(V2025_11_25),
        ],
    ],
);
const SAMPLED: Fields = &[required("model", Text), optional("stopReason", Text)];
pub const SAMPLE_RESULT: Shape = ChangesAfter(
    V2025_11_25,
    &record("a sampling answer", &[SPOKEN, SAMPLED, &[RESULT_META]]),
    &record("a sampling answer", &[SPOKEN, SAMPLED, &[META]]),
);

const ROOT: Shape = record("a root", &[&[required("uri", URI), optional("name", Text), META]]);
pub const ROOTS: Shape = record("a roots answer", &[&[required("roots", List(&ROOT)), ANSWER_META]]);

const fn form_field(groups: &'static [Fields]) -> Shape {
    record("a form field", groups)
}

const LABELLED: Fields = &[optional("title", Text), DESCRIPTION];
const TEXT_DEFAULT: Field = optional("default", Text).since(V2025_11_25);
const CHOICES: Shape = List(&record("a titled choice", &[&[required("const", Text), required("title", Text)]]));

const FREE_TEXT: Fields = &[
    optional("minLength", Integer),
    optional("maxLength", Integer),
    optional("format", Word(&["email", "uri", "date", "date-time"])),
    TEXT_DEFAULT,
];
const TEXT_FIELD: Shape = Forms(
    "a form field",
    &[
        arm("enum", form_field(&[LABELLED, &[required("enum", TEXTS), TEXT_DEFAULT]])),
        arm("oneOf", form_field(&[LABELLED, &[required("oneOf", CHOICES), TEXT_DEFAULT]])).since(V2025_11_25),
        arm("type", form_field(&[LABELLED, FREE_TEXT])),
    ],
);
const NUMBER_FIELD: Shape = form_field(&[
    LABELLED,
    &[optional("minimum", Number), optional("maximum", Number), optional("default", Number).since(V2025_11_25)],
]);
const SELECTABLE: Shape = Forms(
    "the `items` of a form field",
    &[
        arm("enum", record("a multiple choice", &[&[required("type", Word(&["string"])), required("enum", TEXTS)]])),
        arm("anyOf", record("a multiple choice", &[&[required("anyOf", CHOICES)]])),
    ],
);
const LIST_FIELD: Shape = form_field(&[
    LABELLED,
    &[
        required("items", SELECTABLE).blame(Mistake::FormNotFlat),
        optional("minItems", Integer),
        optional("maxItems", Integer),
        optional("default", TEXTS),
    ],
]);
const FORM_FIELD: Shape = Shape::Tagged(&Tagged {
    noun: "a form field",
    tag: "type",
    default: None,
    unknown: Mistake::FormNotFlat,
    arms: &[
        arm("string", TEXT_FIELD),
        arm("number", NUMBER_FIELD),
        arm("integer", NUMBER_FIELD),
        arm("boolean", form_field(&[LABELLED, &[optional("default", Bool)]])),
        arm("array", LIST_FIELD).since(V2025_11_25),
    ],
});
const FORM: Shape = record(
    "a requested schema",
    &[&[
        OBJECT_TYPE.blame(Mistake::FormNotFlat),
        required("properties", Map(Keys::Free, &FORM_FIELD)).blame(Mistake::FormNotFlat),
        optional("required", TEXTS),
        DIALECT,
    ]],
);

const BY_FORM: Shape =
    record("a form elicitation", &[QUESTION, &[required("message", Text), required("requestedSchema", FORM)]]);
const LINK: Fields =
    &[required("message", Text), required("url", URI), required("elicitationId", Text).only(V2025_11_25)];
const BY_MODE: Shape = Shape::Tagged(&Tagged {
    noun: "an elicitation",
    tag: "mode",
    default: Some("form"),
    unknown: Mistake::Value,
    arms: &[arm("form", BY_FORM), arm("url", record("a URL elicitation", &[QUESTION, LINK]))],
});
pub const ELICIT: Shape = ChangesAfter(V2025_06_18, &BY_FORM, &BY_MODE);

const ENTERED: Shape = ChangesAfter(V2025_06_18, &Either(&[Text, Number, Bool]), &Either(&[Text, Number, Bool, TEXTS]));
pub const ELICIT_RESULT: Shape = record(
    "an elicitation answer",
    &[&[
        required("action", Word(&["accept", "decline", "cancel"])),
        optional("content", Map(Keys::Free, &ENTERED)),
        ANSWER_META,
    ]],
);
pub const ELICITATION_COMPLETE: Shape =
    record("the notice that an elicitation is complete", &[NOTIFICATION, &[required("elicitationId", Text)]]);

const PENDING: Shape = record("a URL elicitation", &[QUESTION, &[required("mode", Word(&["url"]))], LINK]);
const ALL_PENDING: Shape = record("the data of error -32042", &[&[required("elicitations", List(&PENDING))]]);
pub const URL_REQUIRED: Shape = record("error -32042", &[&[required("data", ALL_PENDING)]]);

const fn input_request(groups: &'static [Fields]) -> Shape {
    record("an input request", groups)
}

const INPUT_REQUEST: Shape = Shape::Tagged(&Tagged {
    noun: "an input request",
    tag: "method",
    default: None,
    unknown: Mistake::InputRequest,
    arms: &[
        arm("elicitation/create", input_request(&[&[required("params", ELICIT)]])),
        arm("sampling/createMessage", input_request(&[&[required("params", SAMPLE)]])),
        arm("roots/list", input_request(&[&[optional("params", record("a roots request", &[&[META]]))]])),
    ],
});
const INPUT_RESPONSE: Shape =
    Forms("an input response", &[arm("action", ELICIT_RESULT), arm("roots", ROOTS), arm("role", SAMPLE_RESULT)]);

pub const INPUT_REQUESTS: Shape = Map(Keys::Questions, &INPUT_REQUEST);
pub const INPUT_RESPONSES: Shape = Map(Keys::Answers, &INPUT_RESPONSE);

const REQUEST_STATE: Field = optional("requestState", Text).since(V2026_07_28);
pub const RETRY: Fields = &[optional("inputResponses", INPUT_RESPONSES).since(V2026_07_28), REQUEST_STATE];
pub const INPUT_REQUIRED: Shape = record(
    "an `input_required` result",
    &[RESULT, &[optional("inputRequests", INPUT_REQUESTS).since(V2026_07_28), REQUEST_STATE]],
);
