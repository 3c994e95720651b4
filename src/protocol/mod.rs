//! What the specification defines: revisions, sides, methods, names and message shapes.

pub mod apps;
pub mod doctor;
pub mod envelope;
pub mod exam;
pub mod idle;
pub mod json_schema;
pub mod locality;
pub mod markers;
pub mod methods;
pub mod mirror;
pub mod names;
pub mod oauth;
pub mod results;
mod revision;
pub mod session_id;
pub mod shapes;
mod side;

pub use revision::{Revision, Revisions};
pub use side::Side;
