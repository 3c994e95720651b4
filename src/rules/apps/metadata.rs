//! The shape of a view's `_meta.ui`, in a listing or in a read.

use super::{Flaw, misspelled};
use crate::capture::record::PSEUDONYM_PREFIX;
use crate::protocol::apps::{self, BASE_URI_DOMAINS, CONNECT_DOMAINS, CSP_LISTS, FRAME_DOMAINS, RESOURCE_DOMAINS};
use crate::rulebook::{Level, Rule};
use crate::rules::Findings;
use crate::state::Message;
use crate::syntax::csp::Source;
use crate::syntax::json::{Kind, Value};
use crate::syntax::text::quote;

const AVAILABLE: &str = "availableDisplayModes";
const PREFERRED: &str = "preferredDisplayMode";
const MEMBERS: [&str; 6] = ["csp", "permissions", "domain", "prefersBorder", AVAILABLE, PREFERRED];
const PERMISSIONS: [&str; 4] = ["camera", "microphone", "geolocation", "clipboardWrite"];
const MODES: [&str; 3] = ["inline", "fullscreen", "pip"];

/// Judges the `ui` of `holder`, and returns false if its `csp` cannot mean what its author meant.
pub fn judge(uri: &str, holder: Value, message: &Message, out: &mut Findings) -> bool {
    let Some(ui) = apps::ui(holder) else { return true };
    let metadata = Metadata { uri, ui, message };
    metadata.view_meta_malformed(out);
    metadata.view_permissions_malformed(out);
    metadata.view_display_mode_invalid(out);
    let Some(csp) = ui.get("csp") else { return true };
    let is_well_formed = metadata.view_csp_malformed(csp, out);
    metadata.view_csp_source_invalid(csp, out) && is_well_formed
}

struct Metadata<'a> {
    uri: &'a str,
    ui: Value<'a>,
    message: &'a Message,
}

impl<'a> Metadata<'a> {
    fn text(&self, problem: &str) -> String {
        format!("in the `_meta` of the view {}, {problem}", quote(self.uri))
    }

    fn report_all(&self, rule: Rule, flaws: Vec<Flaw>, clause: fn(&str) -> Option<&'static str>, out: &mut Findings) {
        out.exercised(rule, self.message);
        for Flaw { at, member, text, is_certain } in flaws {
            let draft = out.report(rule, self.message.at(at), self.text(&text)).topic(member).should_unless(is_certain);
            clause(member).into_iter().fold(draft, |draft, id| draft.clause(id));
        }
    }

    fn mistyped(&self, member: &'a str, wanted: Kind) -> Option<Flaw<'a>> {
        let value = self.ui.get(member).filter(|value| value.kind() != wanted)?;
        Some(Flaw::wrong_type(value, member, wanted.described()))
    }

    fn view_meta_malformed(&self, out: &mut Findings) {
        let not_object = (!self.ui.is_object()).then(|| Flaw::wrong_type(self.ui, "ui", "an object"));
        let mistyped = [not_object, self.mistyped("domain", Kind::String), self.mistyped("prefersBorder", Kind::Bool)];
        let flaws = mistyped.into_iter().flatten().chain(misspelled(self.ui, &MEMBERS).map(Flaw::misspelled));
        let clause = |member: &str| match member {
            "domain" => Some("apps.domain-string"),
            "prefersBorder" => Some("apps.prefers-border-boolean"),
            _ => None,
        };
        self.report_all(Rule::ViewMetaMalformed, flaws.collect(), clause, out);
    }

    fn view_permissions_malformed(&self, out: &mut Findings) {
        let Some(asked) = self.ui.get("permissions") else { return };
        let mistyped = PERMISSIONS.into_iter().filter_map(|name| {
            Some(Flaw::wrong_type(asked.get(name).filter(|value| !value.is_object())?, name, "an object such as `{}`"))
        });
        let flaws = self.mistyped("permissions", Kind::Object).into_iter().chain(mistyped);
        let flaws = flaws.chain(misspelled(asked, &PERMISSIONS).map(Flaw::misspelled));
        self.report_all(Rule::ViewPermissionsMalformed, flaws.collect(), |_| None, out);
    }

    fn view_display_mode_invalid(&self, out: &mut Findings) {
        let (rule, available, preferred) =
            (Rule::ViewDisplayModeInvalid, self.ui.get(AVAILABLE), self.ui.get(PREFERRED));
        if available.or(preferred).is_none() {
            return;
        }
        let mistyped = available.and_then(|modes| Flaw::of_strings(modes, AVAILABLE));
        let unavailable = || {
            let (at, mode) = preferred.zip(preferred?.as_str())?;
            let text = format!("`{PREFERRED}` is {}, which `{AVAILABLE}` lacks", quote(mode));
            let flaw = Flaw { at, member: PREFERRED, text, is_certain: true };
            available?.items().all(|listed| !listed.spells(mode)).then_some(flaw)
        };
        let flaw = mistyped.or_else(|| self.mistyped(PREFERRED, Kind::String)).or_else(unavailable);
        let mut modes = available.into_iter().flat_map(Value::items).chain(preferred);
        match modes.find(|mode| flaw.is_none() && !MODES.iter().any(|known| mode.spells(known))) {
            Some(mode) => {
                let problem = format!("hosts ignore the display mode {}", quote(mode.as_str().unwrap_or_default()));
                out.report(rule, self.message.at(mode), self.text(&problem)).topic("unknown").at_most(Level::Advice);
            }
            None => self.report_all(rule, Vec::from_iter(flaw), |_| None, out),
        }
    }

    /// Returns true if it holds.
    fn view_csp_malformed(&self, csp: Value<'a>, out: &mut Findings) -> bool {
        let mistyped = CSP_LISTS.into_iter().filter_map(|name| Flaw::of_strings(csp.get(name)?, name));
        let directives = csp.keys().filter_map(|key| Some((key, list_for(key.as_str()?)?)));
        let renamed = directives.filter(|(_, meant)| csp.get(meant).is_none()).chain(misspelled(csp, &CSP_LISTS));
        let flaws = self.mistyped("csp", Kind::Object).into_iter().chain(mistyped).chain(renamed.map(Flaw::misspelled));
        let flaws = Vec::from_iter(flaws);
        // A null hides no origin.
        let is_well_formed = flaws.iter().all(|flaw| flaw.at.is_null());
        self.report_all(Rule::ViewCspMalformed, flaws, |_| None, out);
        is_well_formed
    }

    /// Returns true if each entry that may allow a load is one that a browser reads as it was meant.
    fn view_csp_source_invalid(&self, csp: Value, out: &mut Findings) -> bool {
        let (rule, mut is_sound) = (Rule::ViewCspSourceInvalid, true);
        for (list, entry) in CSP_LISTS.into_iter().flat_map(|name| entries(csp, name)) {
            let Some(given) = entry.as_str().filter(|given| !given.contains(PSEUDONYM_PREFIX)) else { continue };
            let (problem, level) = match Source::parse(given) {
                None if given.contains([' ', '\t', '\n', ';', ',']) => ("is not one origin", Level::Should),
                None if given.starts_with('\'') => ("is a keyword, not an origin", Level::Should),
                None => ("is not an origin that a browser accepts", Level::Should),
                Some(source) if source.path.contains('*') => {
                    ("has a `*` in its path, where it is no wildcard", Level::Should)
                }
                Some(source) if source.is_open() => ("allows every site, which a host may refuse", Level::Advice),
                Some(_) => {
                    out.exercised(rule, self.message);
                    continue;
                }
            };
            is_sound &= level == Level::Advice || list == CONNECT_DOMAINS || given.starts_with('\'');
            let text = self.text(&format!("the entry {} of `{list}` {problem}", quote(given)));
            out.report(rule, self.message.at(entry), text).topic(list).at_most(level);
        }
        is_sound
    }
}

fn entries<'a>(csp: Value<'a>, list: &'static str) -> impl Iterator<Item = (&'static str, Value<'a>)> {
    csp.get(list).into_iter().flat_map(Value::items).map(move |entry| (list, entry))
}

/// The list that takes the place of a directive of CSP, such as `script-src`, or of a guess such as `imageDomains`.
fn list_for(key: &str) -> Option<&'static str> {
    let letters = key.to_ascii_lowercase().replace(['-', '_'], "");
    match letters.strip_suffix("src").or(letters.strip_suffix("domains")).unwrap_or(&letters) {
        "connect" if !letters.ends_with("domains") => Some(CONNECT_DOMAINS),
        "frame" if !letters.ends_with("domains") => Some(FRAME_DOMAINS),
        "baseuri" if !letters.ends_with("domains") => Some(BASE_URI_DOMAINS),
        "default" | "script" | "style" | "img" | "image" | "font" | "media" => Some(RESOURCE_DOMAINS),
        _ => None,
    }
}
