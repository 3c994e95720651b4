//! The formats that a report, and the rule book, can be written in.

pub mod coverage;
pub mod excused;
pub mod explanation;
pub mod json;
pub mod prose;
pub mod rules;
pub mod summary;
pub mod text;
pub mod words;
