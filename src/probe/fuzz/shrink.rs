//! Makes failing arguments smaller, one step at a time.

use serde_json::Value as Json;

use super::role::Role;
use super::values::child;

/// `arguments` with one part left out or put back as it is in `least`, the biggest steps first. No step invents a
/// value, so what was harmless stays so.
pub fn smaller(arguments: &Json, least: &Json) -> Vec<Json> {
    let mut steps = Vec::new();
    let mut parts = vec![(String::new(), arguments)];
    let mut next = 0;
    while let Some((pointer, part)) = parts.get(next).cloned() {
        next += 1;
        let mut replacements = Vec::from_iter(least.pointer(&pointer).filter(|plain| *plain != part).cloned());
        match part {
            Json::Object(members) => {
                let is_spare =
                    |name: &&String| least.pointer(&child(&pointer, name)).is_none() && Role::of(name) != Role::Delay;
                for spare in members.keys().filter(is_spare) {
                    let others = members.iter().filter(|(name, _)| *name != spare);
                    replacements.push(others.map(|(name, value)| (name, value.clone())).collect());
                }
                parts.extend(members.iter().map(|(name, member)| (child(&pointer, name), member)));
            }
            Json::Array(items) => {
                let (front, back) = items.split_at(items.len() / 2);
                replacements.extend([front, back].into_iter().filter(|half| half.len() < items.len()).map(Json::from));
                parts.extend(items.iter().enumerate().map(|(index, item)| (format!("{pointer}/{index}"), item)));
            }
            _ => {}
        }
        steps.extend(replacements.into_iter().filter_map(|replacement| {
            let mut step = arguments.clone();
            *step.pointer_mut(&pointer)? = replacement;
            Some(step)
        }));
    }
    steps
}
