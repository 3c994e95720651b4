//! A list that depends on the connection over which it is asked for.

use std::rc::Rc;

use super::{caller, next_cursor, page_asked, variant};
use crate::protocol::names::header;
use crate::rulebook::{Level, Rule};
use crate::rules::definitions::listed;
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, Field, Id, ListKind, Message, Table, WireLocation};

/// By endpoint, kind and caller: the latest listings, each on another connection than the one before.
#[derive(Default)]
pub struct Connections(Table<(u64, ListKind, u64), Vec<Seen>, 256>);

#[derive(Clone, Copy)]
struct Seen {
    connection: u64,
    names: u64,
    location: WireLocation,
}

impl Check for Connections {
    fn answer(&mut self, response: &Rc<Message>, _: &Call, cx: &Context, out: &mut Findings) {
        let Some((kind, seen)) = whole_listing(response, cx) else { return };
        let asker = caller(cx.exchange).wrapping_add(variant(response));
        let history = self.0.get_or_insert_with((cx.endpoint.number, kind, asker), Vec::new);
        history.pop_if(|last| last.connection == seen.connection);
        history.push(seen);
        list_varies_by_connection(history, response, out);
        history.drain(..history.len().saturating_sub(3));
    }
}

fn list_varies_by_connection(history: &[Seen], response: &Message, out: &mut Findings) {
    let [first, second, third, fourth] = *history else { return out.abstained(Rule::ListVariesByConnection) };
    let repeats = |a: Seen, b: Seen| a.connection == b.connection && a.names == b.names;
    let alternates = repeats(first, third) && repeats(second, fourth) && third.names != fourth.names;
    out.report_if(alternates, Rule::ListVariesByConnection, response.at_path(&["result"]), || {
        format!("two connections with the same credentials each keep getting their own `{}`", response.method())
    })
    // A list that changes back and forth in step with the requests would look the same.
    .at_most(Level::Should)
    .clause_if(response.method() == "prompts/list", "prompts.list-not-per-connection")
    .clause_if(response.method().starts_with("resources/"), "resources.list-not-per-connection")
    .related(third.location, "the other connection's");
}

/// A stateless listing of one page, whose credentials are known.
fn whole_listing(response: &Message, cx: &Context) -> Option<(ListKind, Seen)> {
    let exchange = cx.exchange.filter(|_| response.location.revisions.is_stateless())?;
    let (kind, None) = page_asked(response)? else { return None };
    if next_cursor(response).is_some() || exchange.request_head().field(header::AUTHORIZATION) == Field::Unknown {
        return None;
    }
    let names = listed(response, kind)?.items().filter_map(|entry| entry.get_str(kind.members().1));
    // Where connections are not recorded, clients that name themselves differently have their own.
    let connection = exchange.request.1.connection.as_deref().map_or(cx.session.number, Id::digest);
    let names = names.map(Id::digest).fold(0, u64::wrapping_add);
    Some((kind, Seen { connection, names, location: response.location }))
}
