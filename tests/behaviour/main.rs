//! Tests of the `mcplint` binary, in one executable so that they are linked once.
// Some imports and helpers serve only the tests that need Unix.
#![cfg_attr(windows, allow(unused_imports, dead_code))]

#[cfg(unix)]
mod action;
mod advice;
mod apps;
mod attach;
#[cfg(unix)]
mod attach_shared;
mod call;
#[cfg(unix)]
mod captures;
mod demo;
mod diff;
#[cfg(unix)]
mod doctor;
mod exam;
mod files;
mod formats;
mod gate;
mod hosts;
mod known;
#[cfg(unix)]
mod launchers;
mod layout;
mod manual;
mod migrate;
mod outcome;
#[cfg(unix)]
mod probe;
mod proxy;
mod report;
mod routing;
mod rulebook;
mod schema_changes;
#[cfg(unix)]
mod screen;
#[cfg(unix)]
mod secrets;
#[cfg(unix)]
mod stress;
mod support;
mod usage;
#[cfg(windows)]
mod windows;
mod wire;
mod wrap;
