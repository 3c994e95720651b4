//! What hosts do to tools and results that the specification allows. The profiles are data, in `rules/hosts/profiles`.

mod results;
mod timing;
mod tools;
mod verdicts;

use super::registry::PerRun;

pub type Checks = (PerRun<tools::Tools>, (PerRun<results::Results>, PerRun<timing::Timing>));
