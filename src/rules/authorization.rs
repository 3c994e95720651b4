//! Follows each login from the first challenge to the use of its token, and hands each step to its rules.

mod assertions;
mod browser;
mod certificates;
mod challenges;
mod clients;
mod context;
mod diagnosis;
mod discovery;
mod dpop;
mod enforcement;
mod grants;
mod metadata;
mod pkce;
mod revisions;
mod targets;
mod tokens;

use std::rc::Rc;

use url::Url;

use super::registry::{PerRun, SkipPlainStdioCalls, registry};
use super::{Check, Findings};
use crate::capture::record::End;
use crate::state::credentials::{Credentials, Step};
use crate::state::{Call, Context, Exchange, Message, WireLocation, timing};
use context::Login;
use revisions::Waiting;

pub type Checks = registry![SkipPlainStdioCalls<PerRun<Logins>>, PerRun<certificates::Untrusted>];

#[derive(Default)]
pub struct Logins {
    store: Credentials,
    waiting: Waiting,
}

impl Check for Logins {
    fn http_request(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {
        if self.store.note_request(exchange, cx) {
            self.waiting.adopt_unseen(cx.endpoint.number);
            self.judge(cx.endpoint.number, exchange, cx, metadata::check_earlier_resource);
        }
        self.judge(cx.endpoint.number, exchange, cx, |login, out| {
            tokens::check_request(login, out);
            challenges::check_retry(login, out);
        });
        self.waiting.release_decided(cx.endpoint.number, &self.store, out);
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        let Some(exchange) = cx.exchange.filter(|own| call.request.location.exchange == Some(own.number)) else {
            return;
        };
        self.judge(cx.endpoint.number, exchange, cx, |login, out| enforcement::check_answer(response, login, out));
        self.store.note_answer(response, &call.request, exchange, cx);
        self.waiting.release_decided(cx.endpoint.number, &self.store, out);
    }

    fn http_end(&mut self, exchange: &Exchange, _: &End, _: WireLocation, cx: &Context, out: &mut Findings) {
        self.judge(cx.endpoint.number, exchange, cx, |login, out| {
            if !exchange.succeeded() {
                tokens::check_refusal(login, out);
                challenges::check_refusal(login, out);
                login.explain(diagnosis::of_refusal(login));
            }
            enforcement::check_bad_token(login, out);
        });
        self.store.note_end(exchange, cx);
        self.waiting.release_decided(cx.endpoint.number, &self.store, out);
    }

    fn other_exchange(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {
        let Some(url) = &exchange.url else { return };
        let (key, step) = self.store.attribute(exchange, url);
        self.judge(key, exchange, cx, |login, out| tokens::check_other(url, login, out));
        self.store.note_revocation(url);
        if let Some(step) = step {
            self.store.begin_step(key, exchange);
            self.judge(key, exchange, cx, |login, out| check_step(&step, url, login, out));
            self.store.note_step(key, step, exchange, url);
        }
        self.waiting.release_decided(key, &self.store, out);
        if let Some((attempt, response)) = self.store.callback(exchange, url) {
            let key = if self.store.resources.contains(&attempt.resource) { attempt.resource } else { key };
            let step = Step::Callback(attempt, response);
            self.judge(key, exchange, cx, |login, out| check_step(&step, url, login, out));
            self.store.note_step(key, step, exchange, url);
            self.waiting.release_decided(key, &self.store, out);
        }
    }

    fn tick(&mut self, cx: &Context, out: &mut Findings) {
        self.waiting.release_all(|since| cx.has_passed(timing::REVISION_WAIT, since), &self.store, out);
    }

    fn finish(&mut self, _: &Context, out: &mut Findings) {
        self.waiting.release_all(|_| true, &self.store, out);
    }
}

impl Logins {
    /// Runs `rules` for the server `key`, and defers their verdicts.
    fn judge(&mut self, key: u64, exchange: &Exchange, cx: &Context, rules: impl FnOnce(&Login, &mut Findings)) {
        if let Some(resource) = self.store.resources.get(&key) {
            rules(&Login { key, exchange, resource, store: &self.store, cx }, &mut self.waiting.scratch);
        }
    }
}

fn check_step(step: &Step, url: &Url, login: &Login, out: &mut Findings) {
    discovery::check(step, url, login, out);
    match step {
        Step::ResourceMetadata => metadata::check_resource(url, login, out),
        Step::ServerMetadata(identifier) => metadata::check_server(url, identifier, login, out),
        Step::ClientDocument => clients::client_document_invalid(url, login, out),
        Step::Registration(call) => clients::check_registration(step, call, login, out),
        Step::Authorization(call) => browser::check_request(step, call, login, out),
        Step::Callback(attempt, response) => browser::check_callback(step, attempt, response, login, out),
        Step::Token(call) => grants::check(step, call, login, out),
        Step::IdentityExchange(call) => assertions::check_exchange(call, login, out),
    }
    login.explain(diagnosis::of_step(step, url, login));
}
