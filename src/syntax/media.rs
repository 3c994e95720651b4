//! Media types, as `Content-Type` and `Accept` list them.

/// The type and subtype, without parameters.
pub fn essence(media_type: &str) -> &str {
    media_type.split(';').next().unwrap_or_default().trim()
}

/// Whether a header's value has `wanted` by name, in any letter case. Repeated headers are joined by commas.
pub fn lists(value: &str, wanted: &str) -> bool {
    value == wanted
        || value.len() >= wanted.len() && value.split(',').any(|item| essence(item).eq_ignore_ascii_case(wanted))
}
