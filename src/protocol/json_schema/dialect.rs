//! The dialects of JSON Schema, and which of them a schema may be written in.

use jsonschema::Draft;
use jsonschema::meta::MetaValidator;

use crate::protocol::{Revision, Revisions};
use crate::syntax::json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Draft4,
    Draft6,
    Draft7,
    Draft2019,
    Draft2020,
}

impl Dialect {
    pub const COUNT: usize = 5;

    /// The dialects that `schema` may be written in, likeliest first. None if it names an unknown one.
    pub fn candidates(schema: Value<'_>, revisions: Revisions) -> &'static [Dialect] {
        let Some(uri) = schema.get_str("$schema") else {
            let has_default = revisions.within(Revisions::since(Revision::V2025_11_25));
            return if has_default {
                &[Dialect::Draft2020]
            } else {
                &[Dialect::Draft2020, Dialect::Draft7, Dialect::Draft4]
            };
        };
        match Draft::from_schema_uri(uri) {
            Draft::Draft4 => &[Dialect::Draft4],
            Draft::Draft6 => &[Dialect::Draft6],
            Draft::Draft7 => &[Dialect::Draft7],
            Draft::Draft201909 => &[Dialect::Draft2019],
            Draft::Draft202012 => &[Dialect::Draft2020],
            _ => &[],
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Dialect::Draft4 => "draft-04",
            Dialect::Draft6 => "draft-06",
            Dialect::Draft7 => "draft-07",
            Dialect::Draft2019 => "2019-09",
            Dialect::Draft2020 => "2020-12",
        }
    }

    pub(super) fn draft(self) -> Draft {
        match self {
            Dialect::Draft4 => Draft::Draft4,
            Dialect::Draft6 => Draft::Draft6,
            Dialect::Draft7 => Draft::Draft7,
            Dialect::Draft2019 => Draft::Draft201909,
            Dialect::Draft2020 => Draft::Draft202012,
        }
    }

    pub(super) fn meta_validator(self) -> MetaValidator<'static> {
        match self {
            Dialect::Draft4 => jsonschema::draft4::meta::validator(),
            Dialect::Draft6 => jsonschema::draft6::meta::validator(),
            Dialect::Draft7 => jsonschema::draft7::meta::validator(),
            Dialect::Draft2019 => jsonschema::draft201909::meta::validator(),
            Dialect::Draft2020 => jsonschema::draft202012::meta::validator(),
        }
    }
}
