//! The version that a server picks in the handshake, compared with its other handshakes.

use std::rc::Rc;

use crate::protocol::Revision;
use crate::rulebook::Rule;
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, Evidence, Id, Locate, Message, Table};
use crate::syntax::text::quote;

/// Never published, but the official SDKs still agree to it.
const PRERELEASE: &str = "2024-10-07";

#[derive(Default)]
pub struct Negotiation {
    /// By endpoint, and by a digest of `serverInfo`, since a new release may speak other versions. A forgotten server's
    /// handshakes are not compared.
    servers: Table<(u64, u64), History, 256>,
}

/// By revision, where the server agreed to it, and where it chose another.
#[derive(Default)]
struct History {
    agreed: [Option<Evidence>; Revision::ALL.len()],
    declined: [Option<Evidence>; Revision::ALL.len()],
}

impl Check for Negotiation {
    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        if response.method() == "initialize" && response.location.revisions.is_handshake() {
            self.note_choice(response, &call.request, cx, out);
        }
    }
}

impl Negotiation {
    fn note_choice(&mut self, response: &Message, request: &Message, cx: &Context, out: &mut Findings) -> Option<()> {
        if let Some(listed) = response.offered_versions().filter(|_| cx.is_valid(request)) {
            let asked =
                Revision::parse(request.param("protocolVersion")?.as_str()?).filter(|asked| !asked.is_stateless())?;
            let own = listed.items().find(|version| version.as_str() == Some(asked.name()))?;
            let mut history = History::default();
            history.agreed[asked as usize] = Some(response.at(own).evidence());
            history.version_not_echoed(Some(asked), None, &response.evidence(), out);
        }
        let version = response.result()?.get("protocolVersion")?;
        let (name, place) = (version.as_str()?, response.at(version).evidence());
        version_invented(response, &place, out);
        let chosen = Revision::parse(name).filter(|chosen| !chosen.is_stateless())?;
        let asked = Revision::parse(request.param("protocolVersion")?.as_str()?);
        let server = Id::digest(response.result()?.get("serverInfo")?.raw());
        let history = self.servers.get_or_insert_with((cx.endpoint.number, server), History::default);
        history.version_not_echoed(asked, Some(chosen), &place, out);
        history.version_offer_outdated(asked, chosen, &place, out);
        history.agreed[chosen as usize] = Some(place);
        Some(())
    }
}

impl History {
    /// `chosen` is `None` if the server answered with an error.
    fn version_not_echoed(
        &mut self,
        asked: Option<Revision>,
        chosen: Option<Revision>,
        place: &Evidence,
        out: &mut Findings,
    ) {
        let mut report = |asked: Revision, declined: &Evidence, agreed: &Evidence| {
            let text = format!("the server was asked for {asked}, which it speaks, but did not agree to it");
            out.report(Rule::VersionNotEchoed, declined, text).related(agreed, "it speaks that version");
        };
        if let Some(chosen) = chosen
            && let Some(declined) = self.declined[chosen as usize].take()
        {
            report(chosen, &declined, place);
        }
        let Some(asked) = asked else { return };
        match &self.agreed[asked as usize] {
            _ if Some(asked) == chosen => out.exercised(Rule::VersionNotEchoed, place),
            Some(agreed) => report(asked, place, agreed),
            None => {
                self.declined[asked as usize] = Some(place.clone());
                out.abstained(Rule::VersionNotEchoed);
            }
        }
    }

    fn version_offer_outdated(&self, asked: Option<Revision>, chosen: Revision, place: &Evidence, out: &mut Findings) {
        let rule = Rule::VersionOfferOutdated;
        let speaks_asked = asked.is_some_and(|asked| asked == chosen || self.agreed[asked as usize].is_some());
        let newest =
            Revision::ALL.into_iter().rev().find_map(|known| Some(known).zip(self.agreed[known as usize].as_ref()));
        let (Some((newest, agreed)), false) = (newest, speaks_asked) else { return out.abstained(rule) };
        let text = || format!("the server offered {chosen} as its alternative, although it speaks {newest}");
        out.report_if(chosen < newest, rule, place, text).related(agreed, "agreed here");
    }
}

fn version_invented(result: &Message, place: impl Locate, out: &mut Findings) {
    let Some(name) = invented_version(result) else { return out.exercised(Rule::VersionInvented, place) };
    let text = format!("the server chose {}, which is not a revision that has a handshake", quote(name));
    out.report(Rule::VersionInvented, place, text);
}

/// Returns the version in a result of `initialize`, if no revision with a handshake has that name.
pub fn invented_version(result: &Message) -> Option<&str> {
    let version = result.result()?.get_str("protocolVersion")?;
    let is_draft = version.get(..5).is_some_and(|start| start.eq_ignore_ascii_case("draft"));
    let is_real = Revision::parse(version).is_some_and(|revision| !revision.is_stateless());
    (!is_real && !is_draft && version != PRERELEASE).then_some(version)
}
