//! The formats that a report can be written in.

pub mod json;
