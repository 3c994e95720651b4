//! Tests of the `mcplint` binary, in one executable so that they are linked once.
mod advice;
mod attach;
mod demo;
mod diff;
mod files;
mod migrate;
mod proxy;
mod routing;
mod report;
mod rulebook;
#[cfg(unix)]
mod screen;
mod support;
mod wrap;
