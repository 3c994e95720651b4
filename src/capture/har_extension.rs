//! What `mcplint export` adds to a HAR file, under `_mcplint`, so that nothing is lost: each record,
//! less whatever HAR has a field for.

use serde::{Deserialize, Serialize};

use super::record::Record;

/// Stands in a HAR file for a URL that the source did not record.
pub const UNKNOWN_URL: &str = "http://unknown.invalid/";

#[derive(Serialize, Deserialize)]
pub struct RecordMeta {
    /// Its `at` counts from the start of its entry, or from 1970 if it is in none, and no two are equal.
    pub record: Record,
    /// For a frame, how many bytes of its sender's body are its text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub length: Option<usize>,
}
