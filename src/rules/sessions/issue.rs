//! The id that a server hands out.

use std::rc::Rc;

use crate::protocol::names::header::SESSION_ID;
use crate::protocol::session_id::{LONGEST_COMPARED, Weakness};
use crate::rulebook::Rule;
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, Exchange, Head, Id, Message, Table};
use crate::syntax::text::quote;

#[derive(Default)]
pub struct Issue {
    /// By endpoint.
    latest: Table<u64, String, 256>,
    /// A repeat of a forgotten id is not noticed.
    issued: Table<(u64, Id), (), 4096>,
}

impl Check for Issue {
    fn http_response(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {
        if exchange.is_initialize() {
            self.judge(exchange, cx, out);
        }
    }

    /// Without the request's body, only the result shows that this was `initialize`.
    fn answer(&mut self, response: &Rc<Message>, _: &Call, cx: &Context, out: &mut Findings) {
        if response.method() == "initialize" && response.has_inferred_request() {
            cx.exchange.into_iter().for_each(|exchange| self.judge(exchange, cx, out));
        }
    }
}

impl Issue {
    fn judge(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {
        let head = exchange.response_head().filter(|_| exchange.succeeded());
        let Some((head, id)) = head.and_then(|head| Some((head.at(SESSION_ID), head.get(SESSION_ID)?))) else { return };
        session_id_invalid(&id, head, out);
        if !id.is_empty() && exchange.session_id().as_ref() != Some(&id) {
            self.session_id_guessable(&id, head, cx, out);
        }
    }

    fn session_id_guessable(&mut self, id: &str, head: Head, cx: &Context, out: &mut Findings) {
        let is_repeat = self.issued.insert((cx.endpoint.number, Id::from(id)), ()).is_some();
        let previous =
            (id.len() <= LONGEST_COMPARED).then(|| self.latest.insert(cx.endpoint.number, id.to_owned())).flatten();
        let weakness = Weakness::of(id, previous.as_deref()).map(Weakness::described);
        let weakness = is_repeat.then_some("was given out before").or(weakness);
        let text = || format!("session id {} {}", quote(id), weakness.unwrap_or_default());
        out.report_if(weakness.is_some(), Rule::SessionIdGuessable, head, text);
    }
}

fn session_id_invalid(id: &str, head: Head, out: &mut Findings) {
    let stray = id.chars().find(|c| !c.is_ascii_graphic());
    out.report_if(stray.is_some() || id.is_empty(), Rule::SessionIdInvalid, head, || match stray {
        Some(c) => format!("the session id holds U+{:04X}, which is not visible ASCII", u32::from(c)),
        None => "the session id is empty".to_owned(),
    });
}
