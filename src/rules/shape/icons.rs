//! Watches how a client fetches the icons that a server named.

use std::rc::Rc;

use url::{Position, Url};

use crate::protocol::Side;
use crate::protocol::names::{header, meta};
use crate::rulebook::{Level, Rule};
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, Evidence, Exchange, Id, ListKind, Locate, Message, Table};
use crate::syntax::json::Value;

/// Past this many, the oldest is forgotten, and its fetch is not judged.
const REMEMBERED_ICONS: usize = 256;

#[derive(Default)]
pub struct Icons {
    /// By address.
    named: Table<Id, Evidence, REMEMBERED_ICONS>,
}

impl Check for Icons {
    fn answer(&mut self, response: &Rc<Message>, _: &Call, _: &Context, _: &mut Findings) {
        let Some(result) = response.result().filter(|_| response.location.from == Side::Server) else { return };
        let is_list = ListKind::listed_by(response.method()).is_some();
        if !is_list && result.get("serverInfo").or(response.meta(meta::SERVER_INFO)).is_none() {
            return;
        }
        let listed = result.members().filter(|_| is_list).flat_map(|(_, list)| list.items());
        let owners = listed.chain(result.get("serverInfo")).chain(response.meta(meta::SERVER_INFO));
        let icons = owners.filter_map(|owner| owner.get("icons")).flat_map(Value::items);
        let is_remote = |source: &Value| source.as_str().is_some_and(|address| !address.starts_with("data:"));
        for source in icons.filter_map(|icon| icon.get("src")).filter(is_remote) {
            if let Some(url) = source.as_str().and_then(|address| Url::parse(address).ok()) {
                self.named.get_or_insert_with(address_of(&url), || response.at(source).evidence());
            }
        }
    }

    fn other_exchange(&mut self, fetch: &Exchange, _: &Context, out: &mut Findings) {
        let address = fetch.url.as_ref().map(address_of).filter(|_| fetch.http_method() == "GET");
        icon_fetched_with_credentials(fetch, address.and_then(|address| self.named.get(&address)), out);
    }
}

fn address_of(url: &Url) -> Id {
    Id::from(&url[..Position::AfterQuery])
}

fn icon_fetched_with_credentials(fetch: &Exchange, icon: Option<&Evidence>, out: &mut Findings) {
    let head = fetch.request_head();
    let icon = icon.filter(|icon| icon.location.precedes(&head.location()));
    let Some(icon) = icon else { return out.abstained(Rule::IconFetchedWithCredentials) };
    // A cookie may be the browser's own doing, when a page shows the same picture.
    for (name, level) in [(header::AUTHORIZATION, Level::Must), ("X-API-Key", Level::Must), ("Cookie", Level::Should)] {
        let (is_sent, place) = (head.get(name).is_some(), head.at(name).under(icon.location.revisions));
        if is_sent || head.lacks(name) {
            let text = || format!("the client fetched an icon with its `{name}` header");
            let draft = out.report_if(is_sent, Rule::IconFetchedWithCredentials, place, text);
            draft.related(icon, "the icon").topic(name).at_most(level);
        }
    }
}
