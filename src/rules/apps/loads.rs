//! What a view's document loads, against the policy that a host builds from its `csp`.

use url::{ParseError, Position, Url};

use super::Read;
use crate::protocol::apps::{BASE_URI_DOMAINS, CONNECT_DOMAINS, FRAME_DOMAINS, RESOURCE_DOMAINS, ViewPolicy};
use crate::protocol::locality::is_loopback;
use crate::rulebook::{Level, Rule};
use crate::rules::Findings;
use crate::state::{Evidence, Excerpt, Locate};
use crate::syntax::csp::Source;
use crate::syntax::html::{Load, LoadKind, Page};
use crate::syntax::text::quote;

/// Stands for the host's own origin, which is unknown and serves nothing but the document.
const SANDBOX: &str = "https://sandbox.invalid/";
/// Per read. A page may load hundreds of files from one origin. Further origins are left out.
const MAX_REPORTED: usize = 20;

/// A load that a host's sandbox lets fail.
pub struct Blocked<'a> {
    load: &'a Load,
    /// `None` if it is relative to the sandbox.
    url: Option<Url>,
}

impl Blocked<'_> {
    /// The list of `csp` that would allow it.
    pub fn list(&self) -> Option<&'static str> {
        self.url.as_ref().filter(|url| url.has_host()).and(list_for(self.load.kind))
    }

    /// Such as "the script `https://cdn.example.com/app.js`". A password or a query may be a secret, and is left out.
    pub fn described(&self) -> String {
        let shown = match &self.url {
            Some(url) if url.has_host() => {
                format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPath])
            }
            Some(url) => format!("{}:…", url.scheme()),
            None => self.load.url.split(['?', '#']).next().unwrap_or_default().to_owned(),
        };
        let noun = match self.load.kind {
            LoadKind::Script => "script",
            LoadKind::Style => "style sheet",
            LoadKind::Image => "image",
            LoadKind::Font => "font",
            LoadKind::Media => "media file",
            LoadKind::Frame => "frame",
            LoadKind::Plugin => "embedded object",
            LoadKind::Fetch => "preloaded data",
            LoadKind::Base => "base URL",
        };
        format!("the {noun} {}", quote(&shown))
    }

    /// The extension's sample policy blocks a font in a `data:` URL, but bundlers make them and hosts may allow them.
    fn level(&self) -> Level {
        let is_inline_font = self.load.kind == LoadKind::Font && self.url.as_ref().is_some_and(|url| !url.has_host());
        if self.load.may_be_unused || is_inline_font { Level::Advice } else { Level::Should }
    }

    /// Returns true if it surely fails, and one more entry in `csp` would allow it.
    pub fn is_undeclared(&self) -> bool {
        self.list().is_some() && self.level() == Level::Should
    }

    /// Points at the document, and shows the URL in it if it is spelled out there.
    fn place(&self, read: &Read) -> Evidence {
        let document = read.item.and_then(|item| item.get("text").or(item.get("blob")));
        let document = document.unwrap_or(read.response.value());
        let mut evidence = read.response.at(document).evidence();
        if let Some(start) = document.raw().find(&self.load.url) {
            evidence.excerpt = Excerpt::new(document.raw(), start..start + self.load.url.len());
        }
        evidence
    }
}

fn list_for(kind: LoadKind) -> Option<&'static str> {
    match kind {
        LoadKind::Plugin => None,
        LoadKind::Frame => Some(FRAME_DOMAINS),
        LoadKind::Base => Some(BASE_URI_DOMAINS),
        LoadKind::Fetch => Some(CONNECT_DOMAINS),
        _ => Some(RESOURCE_DOMAINS),
    }
}

/// Returns the loads of `page` that fail under `policy`, in the order of the document.
pub fn blocked<'a>(page: &'a Page, policy: &ViewPolicy) -> Vec<Blocked<'a>> {
    /// Matching takes time for each pair of a load and a source. Further sources are not read, and the rules on loads
    /// do not pass.
    const MAX_SOURCES: usize = 4096;
    let lists = policy.parts().map(|(name, entries)| {
        (name, Vec::from_iter(entries.iter().filter_map(|entry| Source::parse(entry)).take(MAX_SOURCES)))
    });
    let lists = Vec::from_iter(lists);
    let (Ok(mut base), mut blocked) = (Url::parse(SANDBOX), Vec::new()) else { return Vec::new() };
    let mut is_base_blocked = false;
    for load in page.loads.iter().filter(|load| !is_placeholder(load)) {
        let Ok(url) = base.join(&load.url) else { continue };
        let is_relative =
            Url::parse(&load.url) == Err(ParseError::RelativeUrlWithoutBase) && !load.url.starts_with("//");
        if url.as_str().starts_with(SANDBOX) {
            // A base that is blocked is the one cause of all that were meant to follow it.
            let is_own_fault = load.kind != LoadKind::Base && !(is_relative && is_base_blocked);
            blocked.extend(is_own_fault.then_some(Blocked { load, url: None }));
            continue;
        }
        let sources = lists.iter().filter(|(name, _)| Some(*name) == list_for(load.kind)).flat_map(|(_, list)| list);
        if !is_allowed(load.kind, &url, sources) {
            is_base_blocked |= load.kind == LoadKind::Base;
            blocked.push(Blocked { load, url: Some(url) });
        } else if load.kind == LoadKind::Base && url.has_host() {
            base = url;
        }
    }
    blocked
}

/// Returns true for what a script fills in before it matters, such as `{{ photo }}`. Code would have failed by then.
fn is_placeholder(load: &Load) -> bool {
    !matches!(load.kind, LoadKind::Script | LoadKind::Style | LoadKind::Base)
        && ["{{", "${", "<%"].iter().any(|mark| load.url.contains(mark))
}

fn is_allowed<'a>(kind: LoadKind, url: &Url, mut sources: impl Iterator<Item = &'a Source<'a>>) -> bool {
    let is_passive = matches!(kind, LoadKind::Image | LoadKind::Media);
    match url.scheme() {
        "data" if is_passive => true,
        "about" | "blob" | "javascript" => true,
        scheme => {
            // A browser upgrades an image or a video to https before it asks the policy.
            let mut upgraded = url.clone();
            let is_upgraded =
                is_passive && scheme == "http" && !is_loopback(url) && upgraded.set_scheme("https").is_ok();
            // A host in development serves its sandbox without TLS.
            let own_scheme = if is_loopback(url) { "http" } else { "https" };
            sources.any(|source| source.allows(url, own_scheme) || is_upgraded && source.allows(&upgraded, own_scheme))
        }
    }
}

/// `is_explained` says that a fault in the `csp` or in its place has been reported, which hides what it would allow.
pub(super) fn view_load_blocked(read: &Read, page: &Page, blocked: &[Blocked], is_explained: bool, out: &mut Findings) {
    let rule = Rule::ViewLoadBlocked;
    if is_explained || page.is_cut {
        out.undecided(rule);
    } else {
        out.exercised(rule, read.response);
    }
    let mut topics = Vec::new();
    for blocked in blocked.iter().filter(|blocked| !(is_explained && blocked.list().is_some())) {
        let Some(url) = &blocked.url else { continue };
        let topic = (url.host_str().unwrap_or(url.scheme()), blocked.list(), blocked.level());
        if topics.contains(&topic) || topics.len() == MAX_REPORTED {
            continue;
        }
        topics.push(topic);
        let (subject, what) = (read.subject(), blocked.described());
        let verb = if blocked.load.may_be_unused { "has an import map for" } else { "loads" };
        let (reason, help) = match blocked.list() {
            Some(list) => {
                let origin = format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPort]);
                let help = format!("Add {} to `_meta.ui.csp.{list}` on the item of `contents`.", quote(&origin));
                (format!("`{list}` does not allow"), help)
            }
            None if blocked.load.kind == LoadKind::Plugin => {
                ("no policy can allow".to_owned(), "Use an `img`, or an `iframe` with `frameDomains`.".to_owned())
            }
            None => {
                let help = "Put the content in the document itself, or load it from a declared https origin.";
                ("the extension's policy does not allow".to_owned(), help.to_owned())
            }
        };
        out.report(rule, blocked.place(read), format!("{subject} {verb} {what}, which {reason}"))
            .topic(format!("{} {}", topic.0, blocked.list().unwrap_or_default()).trim_end())
            .help(help)
            .at_most(blocked.level());
    }
}

pub(super) fn view_load_relative(read: &Read, page: &Page, blocked: &[Blocked], out: &mut Findings) {
    let relative = blocked.iter().filter(|blocked| blocked.url.is_none());
    let first = relative.clone().find(|blocked| blocked.level() == Level::Should).or(relative.clone().next());
    let Some(first) = first else {
        let rule = Rule::ViewLoadRelative;
        return if page.is_cut { out.undecided(rule) } else { out.exercised(rule, read.response) };
    };
    let others = match relative.count() - 1 {
        0 => String::new(),
        more => format!(" and {more} more"),
    };
    let (subject, what) = (read.subject(), first.described());
    let text = format!("{subject} loads {what}{others} by relative URL, but a host serves only the document itself");
    out.report(Rule::ViewLoadRelative, first.place(read), text).at_most(first.level());
}
