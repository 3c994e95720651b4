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
    /// By endpoint, and by a digest of `serverInfo`, since a new release may speak other versions.
    servers: Table<(u64, u64), History, 256>,
}

/// By revision.
#[derive(Default)]
struct History {
    agreed: [Option<Evidence>; Revision::ALL.len()],
    declined: [Option<Evidence>; Revision::ALL.len()],
}

impl Check for Negotiation {
    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        if response.method() == "initialize" && response.location.revisions.is_handshake() {
            self.judge(response, &call.request, cx, out);
        }
    }
}

impl Negotiation {
    fn judge(&mut self, response: &Message, request: &Message, cx: &Context, out: &mut Findings) -> Option<()> {
        let version = response.result()?.get("protocolVersion")?;
        let (name, place) = (version.as_str()?, response.at(version));
        out.report_if(invented_version(response).is_some(), Rule::VersionInvented, place, || {
            format!("the server chose {}, which is not a revision that has a handshake", quote(name))
        });
        let chosen = Revision::parse(name).filter(|chosen| !chosen.is_stateless())?;
        let asked = request.param("protocolVersion")?.as_str()?;
        let server = Id::digest(response.result()?.get("serverInfo")?.raw());
        let history = self.servers.get_or_insert_with((cx.endpoint.number, server), History::default);

        if let Some(declined) = history.declined[chosen as usize].take() {
            version_not_echoed(chosen, declined, place.evidence(), out);
        }
        match Revision::parse(asked).map(|asked| (asked, &history.agreed[asked as usize])) {
            _ if asked == name => out.exercised(Rule::VersionNotEchoed, place),
            Some((asked, Some(agreed))) => version_not_echoed(asked, place.evidence(), agreed.clone(), out),
            other => {
                if let Some((asked, _)) = other {
                    history.declined[asked as usize] = Some(place.evidence());
                }
                history.version_offer_outdated(chosen, place, out);
            }
        }
        history.agreed[chosen as usize] = Some(place.evidence());
        Some(())
    }
}

impl History {
    fn version_offer_outdated(&self, offered: Revision, place: impl Locate, out: &mut Findings) {
        let newest =
            Revision::ALL.into_iter().rev().find_map(|known| Some((known, self.agreed[known as usize].as_ref()?)));
        let Some((newest, agreed)) = newest else { return };
        out.report_if(offered < newest, Rule::VersionOfferOutdated, place, || {
            format!("the server offered {offered} as its alternative, although it speaks {newest}")
        })
        .related(agreed, "agreed here");
    }
}

fn version_not_echoed(asked: Revision, declined: Evidence, agreed: Evidence, out: &mut Findings) {
    out.report(
        Rule::VersionNotEchoed,
        declined,
        format!("the server was asked for {asked}, which it speaks, but chose another"),
    )
    .related(agreed, "it chose that version here");
}

/// The version in a result of `initialize`, if no such handshake exists.
pub fn invented_version(result: &Message) -> Option<&str> {
    let version = result.result()?.get_str("protocolVersion")?;
    let is_draft = version.get(..5).is_some_and(|start| start.eq_ignore_ascii_case("draft"));
    let is_real = Revision::parse(version).is_some_and(|revision| !revision.is_stateless());
    (!is_real && !is_draft && version != PRERELEASE).then_some(version)
}
