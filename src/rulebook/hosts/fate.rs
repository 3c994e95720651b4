//! What becomes of each tool of a listing in one host, why, and the cure.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize, Serializer};

use super::limits::Trait;
use super::names::{Collision, Naming, Pair, TooLong};
use super::tokens::{definition_tokens, is_for_model};
use super::{Host, Report};
use crate::rulebook::{Rule, RuleInfo};
use crate::syntax::json::{NodeId, Value};
use crate::syntax::text::quote;

/// It stands for a configured name that is not known.
const SHORTEST_NAME: &str = "s";
pub(super) const SHORTEN_EITHER: &str = "Shorten the tool's name, or the server's name in the host's configuration.";

/// The worst comes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fate {
    Fine,
    Renamed,
    Altered,
    Dropped,
    ServerDown,
}

impl Fate {
    pub fn words(self) -> &'static str {
        match self {
            Fate::Fine => "fine",
            Fate::Renamed => "renamed",
            Fate::Altered => "altered",
            Fate::Dropped => "dropped",
            Fate::ServerDown => "takes the server down",
        }
    }

    pub fn is_lost(self) -> bool {
        self >= Fate::Dropped
    }
}

/// What something costs a user of the host. The worst comes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Harm {
    None,
    /// The model does worse, or loses something only at times.
    Minor,
    /// A part of a definition, a list or a result never reaches the model.
    Loss,
    /// The tool cannot be used, or the model gets nothing from it.
    Failure,
}

/// Where the cause of a reason lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Tool,
    Page,
    Count,
}

/// One server's tools: the array of each page, and its configured name if that is known.
pub struct Listing<'a> {
    pub server: Option<&'a str>,
    pub pages: &'a [Value<'a>],
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolFate {
    /// The name as the server sent it.
    pub tool: String,
    pub fate: Fate,
    /// `None` if the model does not see the tool.
    pub model_name: Option<String>,
    /// An estimate, and 0 if the model does not see the tool.
    pub tokens: usize,
    /// The worst comes first.
    pub reasons: Vec<Reason>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Reason {
    pub fate: Fate,
    pub harm: Harm,
    #[serde(serialize_with = "rule_name")]
    pub rule: Rule,
    /// A clause about the tool, in which wire text is quoted.
    pub why: String,
    pub cure: String,
    /// `None` if it was measured.
    pub report: Option<&'static Report>,
    #[serde(skip)]
    pub is_loss: bool,
    /// Another tool took the server down.
    #[serde(rename = "bystander")]
    pub is_bystander: bool,
    /// The tool that gets the name in a collision, after the index of its server.
    #[serde(skip)]
    pub rival: Option<(usize, String)>,
    #[serde(skip)]
    pub cause: Cause,
    /// Reasons of one rule, topic and host have the same harm.
    #[serde(skip)]
    pub topic: &'static str,
    /// A value in the tool's definition, unless the cause lies outside it.
    #[serde(skip)]
    pub place: Option<NodeId>,
}

fn rule_name<S: Serializer>(rule: &Rule, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(<&RuleInfo>::from(*rule).name)
}

impl Reason {
    pub(super) fn new(
        fate: Fate,
        harm: Harm,
        rule: Rule,
        topic: &'static str,
        why: String,
        cure: impl Into<String>,
    ) -> Reason {
        let (cure, is_loss) = (cure.into(), harm >= Harm::Loss);
        Reason {
            fate,
            harm,
            rule,
            why,
            cure,
            report: None,
            is_loss,
            is_bystander: false,
            rival: None,
            cause: Cause::Tool,
            topic,
            place: None,
        }
    }

    pub(super) fn at(self, place: Value) -> Reason {
        Reason { place: Some(place.id()), ..self }
    }
}

pub(super) fn server_words(server: Option<&str>) -> String {
    server
        .map_or_else(|| "a server's name of one letter".to_owned(), |name| format!("the server's name {}", quote(name)))
}

/// A tool on its way through a host.
struct Entry<'a> {
    server: usize,
    configured: Option<&'a str>,
    tool: Value<'a>,
    reasons: Vec<Reason>,
    /// It stays `None` for a tool that is not offered to the model.
    model_name: Option<String>,
    is_offered: bool,
}

impl<'a> Entry<'a> {
    fn pair(&self) -> Pair<'a> {
        (self.configured.unwrap_or(SHORTEST_NAME), name_of(self.tool))
    }

    fn add(&mut self, reason: Reason) {
        self.is_offered &= !reason.fate.is_lost();
        self.reasons.push(reason);
    }

    fn into_fate(mut self) -> ToolFate {
        self.reasons.sort_by_key(|reason| Reverse((reason.fate, reason.harm)));
        ToolFate {
            tool: name_of(self.tool).to_owned(),
            fate: self.reasons.first().map_or(Fate::Fine, |worst| worst.fate),
            model_name: self.model_name.filter(|_| self.is_offered),
            tokens: if self.is_offered { definition_tokens(self.tool) } else { 0 },
            reasons: self.reasons,
        }
    }
}

fn name_of(tool: Value<'_>) -> &str {
    tool.get_str("name").unwrap_or_default()
}

fn at_name(reason: Reason, tool: Value) -> Reason {
    reason.at(tool.get("name").unwrap_or(tool))
}

impl Host {
    /// Returns the name that the model sees, if no other tool is in its way.
    pub fn model_name(&self, server: &str, tool: &str) -> String {
        self.names.as_ref().map_or_else(|| tool.to_owned(), |naming| naming.alone((server, tool)))
    }

    /// Returns the fate of each tool, in order. Without the `server`'s configured name, one of one letter is assumed.
    pub fn fates(&'static self, server: Option<&str>, pages: &[Value]) -> Vec<ToolFate> {
        self.fates_together(&[Listing { server, pages }]).pop().unwrap_or_default()
    }

    /// [`Host::fates`] for each of the servers that the host runs at once.
    pub fn fates_together(&'static self, servers: &[Listing]) -> Vec<Vec<ToolFate>> {
        let mut fates = vec![Vec::new(); servers.len()];
        for entry in self.entries(servers, |server, tool| self.own_reasons(server, tool, Harm::None)) {
            fates[entry.server].push(entry.into_fate());
        }
        fates
    }

    /// Returns, for each tool in order, the reasons that lie in the list as a whole: names, pages and the count.
    pub fn list_reasons(&'static self, server: Option<&str>, pages: &[Value]) -> Vec<Vec<Reason>> {
        self.entries(&[Listing { server, pages }], |_, _| Vec::new()).into_iter().map(|entry| entry.reasons).collect()
    }

    /// Returns the reasons that lie in the tool alone, and that may do at least the `least` harm.
    pub fn own_reasons(&'static self, server: Option<&str>, tool: Value, least: Harm) -> Vec<Reason> {
        match self.reads.refusal(tool) {
            Some(refusal) if refusal.fate == Fate::ServerDown || self.offers(tool) => vec![refusal],
            _ if !self.offers(tool) => Vec::new(),
            _ => {
                let limits = self.limits.iter().filter(|limit| limit.harm() >= least);
                let mut reasons = Vec::from_iter(limits.flat_map(|limit| limit.reasons(server, tool)));
                if reasons.iter().any(|reason| reason.fate.is_lost()) {
                    reasons.retain(|reason| reason.fate.is_lost());
                }
                reasons
            }
        }
    }

    fn offers(&self, tool: Value) -> bool {
        self.shows_view_tools || is_for_model(tool)
    }

    fn entries<'a>(
        &'static self,
        servers: &[Listing<'a>],
        own_reasons: impl Fn(Option<&str>, Value) -> Vec<Reason>,
    ) -> Vec<Entry<'a>> {
        let mut entries = Vec::new();
        for (server, listing) in servers.iter().enumerate() {
            let (first, configured) = (entries.len(), listing.server);
            for (page, tools) in listing.pages.iter().enumerate() {
                for tool in tools.items() {
                    let is_offered = self.offers(tool);
                    let mut entry =
                        Entry { server, configured, tool, reasons: Vec::new(), model_name: None, is_offered };
                    match page > 0 && self.first_page_only {
                        true => entry.add(unread_page()),
                        false => own_reasons(configured, tool).into_iter().for_each(|reason| entry.add(reason)),
                    }
                    entries.push(entry);
                }
            }
            if self.refuses_duplicates {
                refuse_duplicate(&mut entries[first..]);
            }
            drop_bystanders(&mut entries[first..]);
        }
        let mut offered = Vec::from_iter(entries.iter_mut().filter(|entry| entry.is_offered));
        match &self.names {
            Some(naming) => name_all(naming, &mut offered),
            None => offered.iter_mut().for_each(|entry| entry.model_name = Some(name_of(entry.tool).to_owned())),
        }
        for limit in self.limits.iter().filter(|limit| limit.on == Trait::ToolCount) {
            let what = format!("there are {} tools, and at most {} fit", offered.len(), limit.max);
            let reason = Reason { cause: Cause::Count, ..limit.reason(&what, limit.harm()) };
            offered.iter_mut().skip(limit.max).for_each(|entry| entry.add(reason.clone()));
        }
        entries
    }
}

fn unread_page() -> Reason {
    let why = "it is not on the first page of `tools/list`, and the host reads no other".to_owned();
    let (rule, cure) = (Rule::HostIgnoresNextPage, "List all tools on one page.");
    Reason { cause: Cause::Page, ..Reason::new(Fate::Dropped, Harm::Loss, rule, "pages", why, cure) }
}

fn refuse_duplicate(server: &mut [Entry]) {
    let mut seen = BTreeSet::new();
    if let Some(second) = server.iter_mut().find(|entry| !seen.insert(name_of(entry.tool))) {
        let (why, cure) = ("its name is listed twice".to_owned(), "Give each tool a name of its own.");
        let reason = Reason::new(Fate::ServerDown, Harm::Failure, Rule::HostToolNamesCollide, "duplicate", why, cure);
        second.add(at_name(reason, second.tool));
    }
}

fn drop_bystanders(server: &mut [Entry]) {
    let fatal = |entry: &Entry| entry.reasons.iter().find(|reason| reason.fate == Fate::ServerDown).cloned();
    let Some((cause, culprit)) = server.iter().find_map(|entry| Some((fatal(entry)?, quote(name_of(entry.tool)))))
    else {
        return;
    };
    let (why, cure) = (format!("{culprit} takes the server down"), format!("Mend {culprit}."));
    let reason = Reason { fate: Fate::Dropped, why, cure, is_bystander: true, place: None, ..cause };
    for entry in server.iter_mut().filter(|entry| fatal(entry).is_none()) {
        entry.reasons.retain(|own| own.is_loss);
        entry.add(reason.clone());
    }
}

fn name_all(naming: &Naming, offered: &mut [&mut Entry]) {
    let pairs = Vec::from_iter(offered.iter().map(|entry| entry.pair()));
    let names = naming.together(&pairs);
    // Servers whose configured names are not known are not taken to share one.
    let keys =
        offered.iter().zip(&names).map(|(entry, name)| (entry.configured.is_none().then_some(entry.server), name));
    let (keys, mut winners) = (Vec::from_iter(keys), BTreeMap::new());
    for (index, key) in keys.iter().enumerate() {
        let winner = winners.entry(key).or_insert(index);
        if naming.collision == Collision::Last
            || naming.collision == Collision::Greatest && pairs[index] >= pairs[*winner]
        {
            *winner = index;
        }
    }
    for (index, (key, name)) in keys.iter().zip(&names).enumerate() {
        let reason = match winners[key] {
            winner if winner != index => Some(collision(offered[index], offered[winner], name)),
            _ => renaming(naming, offered[index], name),
        };
        let entry = &mut offered[index];
        entry.model_name = Some(name.clone());
        reason.into_iter().for_each(|reason| entry.add(at_name(reason, entry.tool)));
    }
}

fn collision(loser: &Entry, winner: &Entry, name: &str) -> Reason {
    let (server, tool) = winner.pair();
    let (rival, cure) = match loser.server == winner.server {
        true => (quote(tool), "Rename one of the two tools."),
        false => (format!("{} of {}", quote(tool), quote(server)), "Rename one of the tools, or one of the servers."),
    };
    let (topic, why) = match loser.pair() == winner.pair() {
        true => ("duplicate", "its name is listed twice, and the model is told of the other".to_owned()),
        false => ("collision", format!("it and {rival} both become {}, and a call runs the other", quote_whole(name))),
    };
    let reason = Reason::new(Fate::Dropped, Harm::Failure, Rule::HostToolNamesCollide, topic, why, cure);
    Reason { rival: Some((winner.server, tool.to_owned())), ..reason }
}

/// A name that only gains the host's prefix is not renamed.
fn renaming(naming: &Naming, entry: &Entry, name: &str) -> Option<Reason> {
    let (pair @ (server, tool), whole) = (entry.pair(), naming.whole(entry.pair()));
    let stray = |name: &str| name.chars().find(|character| !naming.keeps(*character)).map(|it| quote(&it.to_string()));
    let (why, cure) = match (naming.max.filter(|max| whole.len() > *max), stray(tool)) {
        (Some(max), _) => {
            let (words, length) = (server_words(entry.configured), whole.len());
            let why = format!("with {words} and the prefix its name has {length} characters, and at most {max} fit");
            if naming.too_long == TooLong::Dropped {
                let (rule, topic) = (Rule::HostRefusesToolName, "length of a tool's name");
                return Some(Reason::new(Fate::Dropped, Harm::Failure, rule, topic, why, SHORTEN_EITHER));
            }
            (why, SHORTEN_EITHER)
        }
        (None, Some(character)) => (format!("its name contains {character}"), "Use only letters, digits and `_`."),
        (None, None) if name == whole => return None,
        (None, None) if name == naming.alone(pair) => {
            (format!("the server's name contains {}", stray(server)?), "Rename the server in the host's configuration.")
        }
        (None, None) => ("another name would become the same".to_owned(), "Rename one of the two."),
    };
    let why = format!("{why}, so the model sees {}", quote_whole(name));
    Some(Reason::new(Fate::Renamed, Harm::None, Rule::HostRenamesTool, "name", why, cure))
}

/// A name that the host has made is ASCII, and its end is what tells it from others.
fn quote_whole(name: &str) -> String {
    const LONGEST: usize = 128;
    if name.len() <= LONGEST { format!("`{name}`") } else { quote(name) }
}
