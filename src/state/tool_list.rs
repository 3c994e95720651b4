//! The latest list of tools that is worth judging as a whole.

use std::rc::Rc;

use super::{Context, ListKind, Message};
use crate::rulebook::hosts::Host;
use crate::syntax::json::Value;

/// A whole listing or, until one has come, a first page, since a client may never ask for more.
#[derive(Default)]
pub struct ToolList {
    pages: Vec<Rc<Message>>,
    client: Option<&'static Host>,
}

impl ToolList {
    /// Takes a result of `tools/list`. Returns true if the list, or the host that it went to, is now another.
    pub fn update(&mut self, page: &Rc<Message>, cx: &Context) -> bool {
        let whole = cx.session.catalog.listing(ListKind::Tools).completed_by(ListKind::Tools, page);
        let is_first = page.request.as_ref().is_some_and(|request| request.param("cursor").is_none_or(Value::is_null));
        let compared = if whole.is_some() { self.pages.len() } else { self.pages.len().min(1) };
        let Some(pages) = whole.or_else(|| is_first.then(|| vec![Rc::clone(page)])) else { return false };
        let is_same = self.pages[..compared].iter().map(text).eq(pages.iter().map(text));
        if is_same && self.client == cx.session.host {
            return false;
        }
        *self = ToolList { pages, client: cx.session.host };
        true
    }

    /// Yields each page with its array of tools.
    pub fn pages(&self) -> impl Iterator<Item = (&Message, Value<'_>)> {
        self.pages.iter().filter_map(|page| Some((page.as_ref(), tools(page)?)))
    }

    pub fn arrays(&self) -> Vec<Value<'_>> {
        self.pages().map(|(_, tools)| tools).collect()
    }
}

fn tools(page: &Message) -> Option<Value<'_>> {
    page.result()?.get("tools")
}

fn text(page: &Rc<Message>) -> Option<&str> {
    tools(page).map(Value::raw)
}
