//! Tasks: in the core of 2025-11-25, and as the extension to the stateless era.

use super::asking::{INPUT_REQUESTS, INPUT_RESPONSES};
use super::common::{NEXT_CURSOR, NOTIFICATION, REQUEST, RESULT};
use super::fault::Mistake;
use super::formats::Format;
use super::table::Shape::{ChangesAfter, Either, Formatted, Integer, List, Null, Object, Text, Word};
use super::table::{Field, Fields, Shape, Tagged, arm, optional, record, required};
use crate::protocol::Revision::{V2025_11_25, V2026_07_28};

const TIMESTAMP: Shape = Formatted(Format::Timestamp);
const LIFETIME: Shape = Either(&[Integer, Null]);
const TASK_ID: Field = required("taskId", Text);

const TASK: Fields = &[
    TASK_ID,
    required("status", Word(&["working", "input_required", "completed", "failed", "cancelled"])),
    optional("statusMessage", Text),
    required("createdAt", TIMESTAMP),
    required("lastUpdatedAt", TIMESTAMP),
    required("ttl", LIFETIME).only(V2025_11_25),
    optional("pollInterval", Integer).only(V2025_11_25),
    required("ttlMs", LIFETIME).since(V2026_07_28),
    optional("pollIntervalMs", Integer).since(V2026_07_28),
];

const NESTED_TASK: Shape = record("a task", &[TASK]);
const TASK_RESULT: Shape = record("a task", &[TASK, RESULT]);

const FAILURE: Shape = record("a task's error", &[&[required("code", Integer), required("message", Text)]]);

/// A task of the extension with what its status calls for, beside the members of its `$carrier`.
macro_rules! detailed_task {
    ($carrier:expr) => {
        Shape::Tagged(&Tagged {
            noun: "a task",
            tag: "status",
            default: None,
            unknown: Mistake::Value,
            arms: &[
                arm("working", record("a task", &[TASK, $carrier])),
                arm(
                    "input_required",
                    record("an `input_required` task", &[TASK, $carrier, &[required("inputRequests", INPUT_REQUESTS)]]),
                ),
                arm("completed", record("a completed task", &[TASK, $carrier, &[required("result", Object)]])),
                arm("failed", record("a failed task", &[TASK, $carrier, &[required("error", FAILURE)]])),
                arm("cancelled", record("a task", &[TASK, $carrier])),
            ],
        })
    };
}

pub const AS_TASK: Field =
    optional("task", record("a request's `task`", &[&[optional("ttl", Integer)]])).only(V2025_11_25);

pub const HANDLE: Shape =
    ChangesAfter(V2025_11_25, &record("a task handle", &[RESULT, &[required("task", NESTED_TASK)]]), &TASK_RESULT);
pub const TASK_REQUEST: Shape = record("a task request", &[REQUEST, &[TASK_ID]]);
pub const UPDATE: Shape =
    record("a `tasks/update` request", &[REQUEST, &[TASK_ID, required("inputResponses", INPUT_RESPONSES)]]);
pub const GET_RESULT: Shape = ChangesAfter(V2025_11_25, &TASK_RESULT, &detailed_task!(RESULT));
pub const CANCEL_RESULT: Shape = ChangesAfter(V2025_11_25, &TASK_RESULT, &record("a result", &[RESULT]));
pub const TASKS: Shape = record("a task list", &[RESULT, &[required("tasks", List(&NESTED_TASK)), NEXT_CURSOR]]);
pub const STATUS: Shape = record("a task", &[TASK, NOTIFICATION]);
pub const DETAILED_STATUS: Shape = detailed_task!(NOTIFICATION);
