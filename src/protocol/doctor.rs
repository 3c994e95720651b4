//! The subjects of the actions that `doctor` records.
//!
//! A fault has its rule's name as the subject, its cause in `detail` and its cure in `after`.

/// The server's entry was read and resolved.
pub const ENTRY_CHECKED: &str = "entry-checked";
/// The server's tools were compared with those of the others.
pub const TOOLS_COMPARED: &str = "tools-compared";
/// Stands before a rule's name if the fault may be harmless.
pub const DOUBTFUL: &str = "maybe-";
