//! The formats that a report can be written in.

pub mod json;
pub mod summary;
pub mod text;
pub mod words;
