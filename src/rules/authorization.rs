//! Follows each login from the first challenge to the use of its token.

mod assertions;
mod bad_tokens;
mod browser;
mod certificates;
mod challenges;
mod clients;
mod discovery;
mod dpop;
mod fields;
mod grants;
mod memory;
mod metadata;
mod pkce;
mod presenting;
mod progress;
mod steps;
mod targets;
mod verdicts;

use std::rc::Rc;

use url::Url;

use super::registry::{PerRun, registry};
use super::{Check, Findings};
use crate::capture::record::End;
use crate::capture::redact::is_placeholder;
use crate::protocol::Revision;
use crate::protocol::oauth::{self, RESOURCE_METADATA, address};
use crate::state::{Call, Context, Exchange, Id, LoginProgress, Message, Table, WireLocation, timing};
use fields::Fields;
use memory::{Attempt, Code, Memory, Resource, Scene};
use steps::{Step, Visit};
use verdicts::Verdicts;

/// The key of the server that a login is for, until MCP traffic shows which that is.
const UNSEEN: u64 = u64::MAX;

pub type Checks = registry![PerRun<Logins>, PerRun<certificates::Untrusted>];

#[derive(Default)]
pub struct Logins {
    /// By endpoint number. The one challenged last is the newest.
    resources: Table<u64, Resource, 64>,
    memory: Memory,
    /// Those of the hook at hand.
    verdicts: Verdicts,
}

impl Check for Logins {
    fn http_request(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {
        let key = cx.endpoint.number;
        if !self.resources.contains(&key) {
            let resource = self.resources.remove(&UNSEEN).unwrap_or_default();
            self.resources.insert(key, Resource { url: cx.endpoint.url.clone(), ..resource });
        }
        let stated = exchange.posted.first().map_or(exchange.revisions, |message| message.location.revisions).single();
        let era = &mut self.resource(key).era;
        if stated.is_some() && stated != era.agreed {
            (era.offered, era.agreed) = (stated, None);
        }
        self.judge(key, exchange, cx, |scene, verdicts| {
            presenting::request(scene, verdicts);
            challenges::retry(scene, verdicts);
        });
        self.settle(key, out);
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        let Some(exchange) = cx.exchange.filter(|exchange| call.request.location.exchange == Some(exchange.number))
        else {
            return;
        };
        let key = cx.endpoint.number;
        self.judge(key, exchange, cx, |scene, verdicts| presenting::answer(response, scene, verdicts));
        if let Some(result) = response.result() {
            let resource = self.resource(key);
            let agreed = match call.request.method() {
                "initialize" => result.get_str("protocolVersion").and_then(Revision::parse),
                _ => response.location.revisions.single(),
            };
            resource.era.agreed = agreed.or(resource.era.agreed);
            presenting::note_served(resource, exchange, response, cx);
        }
        self.settle(key, out);
    }

    fn http_end(&mut self, exchange: &Exchange, _: &End, _: WireLocation, cx: &Context, out: &mut Findings) {
        let key = cx.endpoint.number;
        self.judge(key, exchange, cx, challenges::response);
        self.judge(key, exchange, cx, bad_tokens::response);
        if !exchange.succeeded() {
            self.explain(key, exchange, cx, progress::of_refusal);
        }
        let resource = self.resource(key);
        if exchange.succeeded() && exchange.credential().is_some() && std::mem::take(&mut resource.awaits_token) {
            exchange.login_step.set(Some("token accepted"));
        }
        dpop::note(&mut self.memory, exchange);
        if matches!(exchange.status(), Some(401 | 403))
            && let Some(mut resource) = self.resources.remove(&key)
        {
            challenges::note(&mut resource, exchange, cx);
            self.resources.insert(key, resource);
        }
        self.settle(key, out);
    }

    fn other_exchange(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {
        let Some(url) = &exchange.url else { return };
        let (key, step) = self.attribute(exchange, url);
        self.judge(key, exchange, cx, presenting::elsewhere);
        if let Some(step) = step {
            exchange.login_step.set(Some(step.name()));
            let resource = self.resources.get_or_insert_with(key, Resource::default);
            resource.is_relayed |= exchange.request.1.relayed;
            self.judge(key, exchange, cx, |scene, verdicts| judge_step(&step, url, scene, verdicts));
            self.explain(key, exchange, cx, |scene| progress::of_step(&step, url, scene));
            self.note_step(key, step, exchange, url);
        }
        self.settle(key, out);
        if let Some((attempt, response)) = steps::callback(exchange, url, &self.memory) {
            exchange.login_step.set(exchange.login_step.get().or(Some("callback")));
            let key = if self.resources.contains(&attempt.resource) { attempt.resource } else { key };
            self.judge(key, exchange, cx, |scene, verdicts| browser::callback(&attempt, &response, scene, verdicts));
            self.explain(key, exchange, cx, |_| Some(progress::of_callback(&response)));
            self.note_callback(attempt, response);
            self.settle(key, out);
        }
    }

    fn tick(&mut self, cx: &Context, out: &mut Findings) {
        for resource in self.resources.values_mut() {
            if resource.waiting.oldest().is_some_and(|since| cx.has_passed(timing::REVISION_WAIT, since)) {
                resource.waiting.give_all(resource.era, out);
            }
        }
    }

    fn finish(&mut self, _: &Context, out: &mut Findings) {
        self.resources.values_mut().for_each(|resource| resource.waiting.give_all(resource.era, out));
    }
}

fn judge_step(step: &Step, url: &Url, scene: &Scene, verdicts: &mut Verdicts) {
    discovery::followed_url(step, url, scene, verdicts);
    match step {
        Step::ResourceMetadata => {
            discovery::resource_lookup(url, scene, verdicts);
            metadata::of_resource(url, scene, verdicts);
        }
        Step::ServerMetadata(identifier) => {
            discovery::server_lookup(url, identifier, scene, verdicts);
            metadata::of_server(url, identifier, scene, verdicts);
        }
        Step::ClientDocument => clients::document(url, scene, verdicts),
        Step::Registration(visit) => {
            discovery::visit(visit, url, scene, verdicts);
            clients::registration(visit, scene, verdicts);
        }
        Step::Authorization(visit) => {
            discovery::visit(visit, url, scene, verdicts);
            browser::request(visit, scene, verdicts);
            challenges::reauthorization(scene, verdicts);
        }
        Step::Token(visit) => {
            discovery::visit(visit, url, scene, verdicts);
            grants::token(visit, url, scene, verdicts);
        }
        Step::IdentityExchange(visit) => assertions::identity_exchange(visit, url, scene, verdicts),
    }
}

impl Logins {
    fn resource(&mut self, key: u64) -> &mut Resource {
        self.resources.get_or_insert_with(key, Resource::default)
    }

    fn judge(&mut self, key: u64, exchange: &Exchange, cx: &Context, rules: impl FnOnce(&Scene, &mut Verdicts)) {
        if let Some(resource) = self.resources.get(&key) {
            rules(&Scene { exchange, resource, memory: &self.memory, cx }, &mut self.verdicts);
        }
    }

    /// Leaves it on the exchange how the login stands, for the server's outcome.
    fn explain(
        &self,
        key: u64,
        exchange: &Exchange,
        cx: &Context,
        explain: impl FnOnce(&Scene) -> Option<progress::Explained>,
    ) {
        let scene = self.resources.get(&key).map(|resource| Scene { exchange, resource, memory: &self.memory, cx });
        if let Some((step, result, diagnosis)) = scene.as_ref().and_then(explain) {
            exchange.login.set(Some(Box::new(LoginProgress { endpoint: key, step, result, diagnosis })));
        }
    }

    fn settle(&mut self, key: u64, out: &mut Findings) {
        if let Some(resource) = self.resources.get_mut(&key) {
            resource.waiting.settle(&mut self.verdicts, resource.era, out);
        }
    }

    /// The step, and the MCP server that it is most closely tied to.
    fn attribute(&self, exchange: &Exchange, url: &Url) -> (u64, Option<Step>) {
        let candidates = self.resources.iter().filter_map(|(key, resource)| {
            let step = steps::classify(exchange, url, resource, &self.memory)?;
            Some((closeness(&step, url, resource)?, *key, step))
        });
        let newest = self.resources.iter().next_back().map_or(UNSEEN, |(key, _)| *key);
        match candidates.max_by_key(|(closeness, ..)| *closeness) {
            Some((_, key, step)) => (key, Some(step)),
            None if self.resources.contains(&UNSEEN) => (newest, None),
            None => match steps::classify(exchange, url, &Resource::default(), &self.memory) {
                Some(step @ Step::ResourceMetadata) => (UNSEEN, Some(step)),
                step => (newest, step.filter(|_| newest == UNSEEN)),
            },
        }
    }

    fn note_step(&mut self, key: u64, step: Step, exchange: &Exchange, url: &Url) {
        let (resource, memory) = (self.resources.get_or_insert_with(key, Resource::default), &mut self.memory);
        match step {
            Step::ResourceMetadata => discovery::note_resource(resource, memory, exchange, url),
            Step::ServerMetadata(identifier) => discovery::note_server(memory, exchange, url, identifier),
            Step::ClientDocument => clients::note_document(memory, exchange, url),
            Step::Registration(visit) => clients::note_registration(memory, visit),
            Step::Authorization(Visit { request, issuer, .. }) => {
                resource.challenge.iter_mut().for_each(|demand| demand.is_open = false);
                resource.asked = Some(Rc::clone(&request));
                let attempt = Attempt { request, issuer, resource: key, callback: Default::default() };
                memory.attempts.insert(exchange.number, Rc::new(attempt));
            }
            Step::Token(visit) => {
                resource.awaits_token |= visit.issued().is_some();
                dpop::note(memory, exchange);
                grants::note(memory, &visit);
            }
            Step::IdentityExchange(visit) => {
                if let Some(grant) = visit.issued().and_then(|response| response.get("access_token")) {
                    memory.identity_grants.insert(grant.to_owned(), ());
                }
            }
        }
    }

    fn note_callback(&mut self, attempt: Rc<Attempt>, response: Rc<Fields>) {
        if let Some(code) = response.get("code").filter(|code| !is_placeholder(code)) {
            self.memory.codes.insert(Id::from(code), Code { attempt: Some(Rc::clone(&attempt)), redeemed: None });
        }
        attempt.callback.get_or_init(|| response);
    }
}

/// Higher for a likelier owner of the step; `None` for a server that cannot be.
fn closeness(step: &Step, url: &Url, resource: &Resource) -> Option<(bool, bool, bool)> {
    let is_challenging = resource.challenge.is_some();
    match step {
        Step::ResourceMetadata => {
            let is_named = resource.challenge.as_ref().is_some_and(|demand| demand.metadata_url.as_ref() == Some(url));
            let is_above =
                oauth::identifier_behind(url, RESOURCE_METADATA).is_some_and(|name| resource.is_named(&name));
            let may_be =
                is_named || resource.url.is_none() || resource.shares_origin(url) && (is_above || is_challenging);
            may_be.then_some((is_named, is_above, is_challenging))
        }
        Step::ServerMetadata(identifier) => {
            let is_listed = resource.issuers().iter().any(|issuer| address(issuer) == *identifier);
            Some((is_listed, resource.shares_origin(url), is_challenging))
        }
        Step::ClientDocument => Some((false, false, is_challenging)),
        Step::Registration(visit) | Step::Authorization(visit) | Step::Token(visit) | Step::IdentityExchange(visit) => {
            let is_named = visit.request.list("resource").iter().any(|name| resource.is_named(name));
            Some((is_named, resource.lists(&visit.issuer), is_challenging))
        }
    }
}
