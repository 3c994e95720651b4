//! JSON merge patch, as in RFC 7386.

use serde_json::{Value, json};

/// Merges `patch` into `target`. A null removes a member.
pub fn merge_patch(target: &mut Value, patch: &Value) {
    let (Some(members), Some(changes)) = (target.as_object_mut(), patch.as_object()) else {
        return target.clone_from(patch);
    };
    for (name, change) in changes {
        if change.is_null() {
            members.shift_remove(name);
        } else {
            merge_patch(members.entry(name).or_insert(json!({})), change);
        }
    }
}
