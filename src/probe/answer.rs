//! How the requests of a case ended, which `replay` compares with how they end now.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::{Deserialize, Serialize};

use super::Reply;
use crate::protocol::names::code;

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Answer {
    Result,
    /// A tool's error result, a JSON-RPC error or an HTTP status of 4xx.
    Error,
    /// Error -32603 or an HTTP status of 5xx.
    InternalError,
    /// No response, or one with neither an error nor a usable result.
    None,
}

/// By method, how many requests got each answer.
pub type Answers = BTreeMap<String, BTreeMap<Answer, usize>>;

/// One request of a case.
#[derive(Clone)]
pub struct Sent {
    /// Its position among the requests of the connection.
    pub number: u64,
    pub method: String,
    /// Absent if the case did not wait for it, or the server went down first.
    pub answer: Option<Answer>,
    /// Tells whether two failures say the same.
    pub failure_hash: u64,
    /// It is the plain call with which `replay` sees whether a tool works at all.
    pub is_control: bool,
}

impl Answer {
    pub fn of(reply: &Reply) -> Answer {
        let error = &reply.response["error"];
        match reply.result() {
            Some(result) if result["isError"] == true => Answer::Error,
            Some(_) => Answer::Result,
            None if error["code"] == code::INTERNAL_ERROR || reply.status >= Some(500) => Answer::InternalError,
            None if !error.is_null() || reply.status >= Some(400) => Answer::Error,
            None => Answer::None,
        }
    }

    /// Completes "the request …".
    pub fn words(self) -> &'static str {
        match self {
            Answer::Result => "succeeds",
            Answer::Error => "gets an error",
            Answer::InternalError => "gets an internal error",
            Answer::None => "gets no usable answer",
        }
    }
}

impl Sent {
    pub fn new(number: u64, method: &str) -> Sent {
        Sent { number, method: method.to_owned(), answer: None, failure_hash: 0, is_control: false }
    }

    pub fn note(&mut self, reply: &Reply) {
        self.answer = Some(Answer::of(reply));
        if self.answer != Some(Answer::Result) {
            let mut hasher = DefaultHasher::new();
            (reply.status, reply.member("content"), &reply.response["error"]).hash(&mut hasher);
            self.failure_hash = hasher.finish();
        }
    }
}

pub fn count<'a>(requests: impl IntoIterator<Item = &'a Sent>) -> Answers {
    let mut answers = Answers::new();
    for (sent, answer) in requests.into_iter().filter_map(|sent| Some((sent, sent.answer?))) {
        *answers.entry(sent.method.clone()).or_default().entry(answer).or_default() += 1;
    }
    answers
}
