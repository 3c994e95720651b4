//! How the test client logs in.

use super::Fault;
use super::http::{Request, Response};

pub const FAULTS: &[Fault] = &[];

#[derive(Default)]
pub struct Login {}

impl Login {
    /// `None` is a refusal: the client stops there.
    pub fn send(&mut self, request: Request) -> Option<Response> {
        request.send()
    }
}
