//! One line of the timeline, and its place in a list.

use super::NOTHING;
use crate::protocol::{Revisions, Side};

/// An item's place in a list. In the timeline, `group` is the row that it is shown under.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub group: u32,
    pub id: u32,
}

impl Key {
    pub const FIRST: Key = Key { group: 0, id: 0 };
    pub const LAST: Key = Key { group: NOTHING, id: NOTHING };

    pub fn is_nested(self) -> bool {
        self.group != self.id
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Call,
    /// Any other JSON: a notification, a batch, an answer to nothing.
    Message,
    /// Text that is not JSON where a message belongs.
    Stray,
    /// An exchange that has carried no message from the client.
    Http,
    /// An exchange that is not MCP, such as a step of an OAuth flow.
    Other,
    Stderr,
    /// A pipe closed, or the server ended.
    Ending,
    /// The server has started again.
    Restart,
    /// What mcplint has to say.
    Notice,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// Nothing is expected.
    Done,
    Pending,
    Streaming,
    Ok,
    /// A tool's result with `isError`, or a task that failed.
    Failed,
    Error(Option<i16>),
    Http(u16),
    NeedsInput,
    Task,
    Cancelled,
    Unanswered,
    Undelivered,
}

impl Status {
    pub fn is_error(self) -> bool {
        use Status::*;
        matches!(self, Failed | Error(_) | Http(400..) | Unanswered | Undelivered)
    }

    pub fn is_open(self) -> bool {
        matches!(self, Status::Pending | Status::NeedsInput | Status::Task)
    }
}

/// One line of the timeline. It names its texts and records by number, to stay small.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Row {
    pub kind: Kind,
    pub from: Side,
    pub status: Status,
    pub revisions: Revisions,
    /// Microseconds since the first capture started.
    pub began: u64,
    pub ended: u64,
    pub group: u32,
    pub nested: u32,
    pub launch: u32,
    pub session: u32,
    pub method: u32,
    /// The tool or prompt.
    pub target: u32,
    pub gist: u32,
    /// The records of its message and its answer, which the rows of a batch share.
    pub message: u32,
    pub answer: u32,
    /// The latest record of those that are its own, and how many are chained to it.
    pub latest: u32,
    pub chained: u8,
}

impl Row {
    /// Returns true for a request that the client made.
    pub fn is_client_call(&self) -> bool {
        self.kind == Kind::Call && self.from == Side::Client
    }

    pub fn new(kind: Kind, from: Side, at: u64) -> Row {
        Row {
            kind,
            from,
            status: Status::Done,
            revisions: Revisions::ALL,
            began: at,
            ended: at,
            group: NOTHING,
            nested: 0,
            launch: NOTHING,
            session: NOTHING,
            method: NOTHING,
            target: NOTHING,
            gist: NOTHING,
            message: NOTHING,
            answer: NOTHING,
            latest: NOTHING,
            chained: 0,
        }
    }
}
