//! Decides what happens to each header between two connections. The fast path applies the decision to
//! the lines that it parsed, and hyper's path to a map.

use http::header::{CONNECTION, HOST, LOCATION, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderName, HeaderValue, Version};

use super::added_header::AddedHeader;
use super::headers;
use crate::capture::recorder::ExchangeTap;
use crate::syntax::equal::same_in_any_case;

/// The response headers whose URLs a handler may rewrite to lead to the proxy.
pub const REWRITTEN: [HeaderName; 2] = [LOCATION, WWW_AUTHENTICATE];

/// Drops the hop-by-hop headers, and sets the proxy's own. The default sets none, as for a response.
#[derive(Clone, Copy, Default)]
pub struct HeaderPolicy<'a> {
    /// The new `Host`, unless `added` has one.
    pub host: Option<&'a str>,
    pub added: &'a [AddedHeader],
}

/// A header that the proxy sets, in place of all that were sent under its name.
pub struct Override<'a> {
    pub name: &'a HeaderName,
    pub value: &'a [u8],
    is_sensitive: bool,
}

/// One line of the outgoing head. `L` is a line as it was received.
pub enum Line<'a, L> {
    Kept(L),
    Replaced(L, Override<'a>),
    Appended(Override<'a>),
}

impl<'a> HeaderPolicy<'a> {
    /// `received` lists each line with its name in lower case and its value. Returns the names of the
    /// dropped lines that said more than whether to keep the connection open.
    pub fn apply<'h, L: Copy, I: Iterator<Item = (&'h str, &'h [u8], L)>>(
        self,
        hop: &HopByHop,
        received: impl Fn() -> I,
        mut emit: impl FnMut(Line<'a, L>),
    ) -> Option<String> {
        let mut dropped = Vec::new();
        for (index, (name, value, line)) in received().enumerate() {
            let mut overrides = self.overrides().filter(|own| own.name.as_str() == name).peekable();
            if hop.drops(name, value) {
                dropped.extend((!is_routine(name)).then_some(name));
            } else if overrides.peek().is_none() {
                emit(Line::Kept(line));
            } else if received().take(index).all(|(earlier, ..)| earlier != name) {
                overrides.for_each(|own| emit(Line::Replaced(line, own)));
            }
        }
        let is_placed = |own: &str| received().any(|(name, value, _)| name == own && !hop.drops(name, value));
        self.overrides().filter(|own| !is_placed(own.name.as_str())).map(Line::Appended).for_each(emit);
        (!dropped.is_empty()).then(|| dropped.join(", "))
    }

    /// Records what is dropped, if there is an `exchange`.
    pub fn apply_to_map(self, map: &mut HeaderMap, exchange: Option<&ExchangeTap>) {
        if self.overrides().next().is_none() && !map.keys().any(|name| belongs_to_connection(name.as_str())) {
            return;
        }
        // The map is built anew, since `HeaderMap::remove` would reorder the rest.
        let mut outgoing = HeaderMap::with_capacity(map.keys_len());
        let received = || map.iter().map(|line| (line.0.as_str(), line.1.as_bytes(), line));
        let dropped = self.apply(&HopByHop::of_map(map), received, |line| match line {
            Line::Kept((name, value)) => _ = outgoing.append(name, value.clone()),
            Line::Replaced(_, own) | Line::Appended(own) => {
                let Ok(mut value) = HeaderValue::from_bytes(own.value) else { return };
                value.set_sensitive(own.is_sensitive);
                outgoing.append(own.name, value);
            }
        });
        *map = outgoing;
        exchange.inspect(|exchange| record_dropped(dropped, exchange));
    }

    /// `Host` comes first.
    fn overrides(self) -> impl Iterator<Item = Override<'a>> {
        static HOST_NAME: HeaderName = HOST;
        let added = move |is_host| self.added.iter().filter(move |added| (added.name == HOST_NAME) == is_host);
        let host = self.host.filter(|_| added(true).next().is_none());
        let host = host.map(|host| Override { name: &HOST_NAME, value: host.as_bytes(), is_sensitive: false });
        host.into_iter().chain(added(true).chain(added(false)).map(|AddedHeader { name, value, .. }| Override {
            name,
            value: value.as_bytes(),
            is_sensitive: value.is_sensitive(),
        }))
    }
}

pub fn record_dropped(dropped: Option<String>, exchange: &ExchangeTap) {
    if dropped.is_some() {
        exchange.rewrite("hop-by-hop headers", dropped, None);
    }
}

/// What the `Connection` header of one head lists.
#[derive(Default)]
pub struct HopByHop<'a> {
    /// It is kept apart from the other options, so that the common case allocates nothing.
    has_keep_alive: bool,
    options: Vec<&'a str>,
}

impl<'a> HopByHop<'a> {
    pub fn new(connection: impl Iterator<Item = &'a str>) -> HopByHop<'a> {
        let mut hop = HopByHop::default();
        for option in connection.flat_map(|list| list.split(',')).map(str::trim) {
            if same_in_any_case(option, "keep-alive") { hop.has_keep_alive = true } else { hop.options.push(option) }
        }
        hop
    }

    pub fn of_map(map: &'a HeaderMap) -> HopByHop<'a> {
        HopByHop::new(headers::values(map, CONNECTION))
    }

    /// Returns true if a response of this version leaves its connection open.
    pub fn stays_open(&self, version: Version) -> bool {
        !self.lists("close") && (version != Version::HTTP_10 || self.has_keep_alive)
    }

    fn lists(&self, option: &str) -> bool {
        self.options.iter().any(|listed| same_in_any_case(listed, option))
    }

    fn drops(&self, name: &str, value: &[u8]) -> bool {
        (belongs_to_connection(name) || self.lists(name))
            && !(frames_body(name) || name == "te" && value == b"trailers")
    }
}

/// `name` is in lower case. `Transfer-Encoding` is left to whoever frames the body.
pub fn belongs_to_connection(name: &str) -> bool {
    is_routine(name) || matches!(name, "upgrade" | "te" | "proxy-connection")
}

pub fn frames_body(name: &str) -> bool {
    matches!(name, "content-length" | "transfer-encoding")
}

fn is_routine(name: &str) -> bool {
    matches!(name, "connection" | "keep-alive")
}
