//! What a browser would load for an HTML document, read from its tags and its CSS. Nothing is fetched or run.

mod css;

use std::borrow::Cow;

use html5gum::{StartTag, State, Token, Tokenizer};

/// Past this or `MAX_NESTING`, the rest is not read, and the rules on loads do not pass.
const MAX_LOADS: usize = 16_384;
/// Frames within frames, each written out in `srcdoc`.
const MAX_NESTING: usize = 4;
/// How many names of import maps are looked for in the scripts. The rest count as unused.
const SEARCHED_IMPORTS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoadKind {
    Script,
    Style,
    Image,
    Font,
    Media,
    Frame,
    /// An `object` or an `embed`.
    Plugin,
    /// Data that is preloaded for a script.
    Fetch,
    /// The document's `base`, which applies to the loads after it.
    Base,
}

#[derive(Debug)]
pub struct Load {
    pub kind: LoadKind,
    /// As it is written, so it may be relative.
    pub url: String,
    /// It is an entry of an import map that no inline script names.
    pub may_be_unused: bool,
}

#[derive(Debug, Default)]
pub struct Page {
    pub has_doctype: bool,
    pub has_tags: bool,
    pub loads: Vec<Load>,
    /// A limit was passed, so `loads` lacks some.
    pub is_cut: bool,
}

/// What the text of the current element is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Content {
    Other,
    Css,
    Script,
    ImportMap,
}

impl Page {
    pub fn parse(document: &[u8]) -> Page {
        let mut page = Page::default();
        page.read(document, 0);
        page
    }

    fn read(&mut self, document: &[u8], nesting: usize) {
        let mut tokens = Tokenizer::new(document);
        let (mut content, mut text) = (Content::Other, Vec::new());
        let (mut scripts, mut import_maps) = (Vec::new(), Vec::new());
        let (mut svgs, mut templates) = (0usize, Vec::<bool>::new());
        while let Some(Ok(token)) = tokens.next() {
            let is_inert = templates.last() == Some(&true);
            match token {
                Token::Doctype(_) => self.has_doctype |= !self.has_tags,
                Token::StartTag(tag) => {
                    self.has_tags = true;
                    // Only SVG has tags that close themselves.
                    let is_empty = tag.self_closing && (svgs > 0 || tag.name == b"svg");
                    if let Some(state) = state_after(&tag.name).filter(|_| !is_empty) {
                        tokens.set_state(state);
                    }
                    svgs += usize::from(tag.name == b"svg" && !is_empty);
                    if tag.name == b"template" {
                        templates.push(is_inert || attribute(&tag, "shadowrootmode").is_none());
                    } else if !is_inert {
                        self.read_tag(&tag, nesting);
                        content = if is_empty { Content::Other } else { content_of(&tag) };
                    }
                }
                Token::String(part) if content != Content::Other => text.extend_from_slice(&part),
                Token::EndTag(tag) => {
                    svgs = svgs.saturating_sub(usize::from(tag.name == b"svg"));
                    templates.pop_if(|_| tag.name == b"template");
                    match std::mem::replace(&mut content, Content::Other) {
                        Content::Css => self.read_css(&String::from_utf8_lossy(&text)),
                        Content::Script => scripts.append(&mut text),
                        Content::ImportMap => import_maps.extend(serde_json::from_slice(&text).ok()),
                        Content::Other => {}
                    }
                    text.clear();
                }
                _ => {}
            }
        }
        self.read_import_maps(&import_maps, &String::from_utf8_lossy(&scripts));
    }

    fn read_tag(&mut self, tag: &StartTag<()>, nesting: usize) {
        let has = |name| attribute(tag, name).is_some();
        let (kind, names): (_, &[&str]) = match tag.name.as_slice() {
            b"script" if content_of(tag) == Content::Script => (LoadKind::Script, &["src", "href", "xlink:href"]),
            b"link" => linked_kind(tag).map_or((LoadKind::Style, &[]), |kind| (kind, &["href"])),
            b"img" => (LoadKind::Image, &["src"]),
            b"input" if keyword(tag, "type") == "image" => (LoadKind::Image, &["src"]),
            b"image" | b"feimage" | b"use" => (LoadKind::Image, &["href", "xlink:href", "src"]),
            b"body" | b"table" | b"td" | b"th" => (LoadKind::Image, &["background"]),
            b"video" | b"audio" | b"source" | b"track" => (LoadKind::Media, &["src"]),
            b"iframe" | b"frame" if !has("srcdoc") => (LoadKind::Frame, &["src"]),
            b"object" => (LoadKind::Plugin, &["data"]),
            b"embed" => (LoadKind::Plugin, &["src"]),
            b"base" if self.loads.iter().all(|load| load.kind != LoadKind::Base) => (LoadKind::Base, &["href"]),
            _ => (LoadKind::Image, &[]),
        };
        if let Some(url) = names.iter().find_map(|name| attribute(tag, name)) {
            self.add(kind, &url, false);
        }
        match tag.name.as_slice() {
            b"video" => attribute(tag, "poster").iter().for_each(|url| self.add(LoadKind::Image, url, false)),
            b"img" | b"source" => {
                let list = attribute(tag, "srcset").unwrap_or_default();
                srcset_urls(&list).for_each(|url| self.add(LoadKind::Image, url, false));
            }
            // Such a frame inherits the policy of its parent.
            b"iframe" if has("srcdoc") && nesting == MAX_NESTING => self.is_cut = true,
            b"iframe" => attribute(tag, "srcdoc").iter().for_each(|inner| self.read(inner.as_bytes(), nesting + 1)),
            _ => {}
        }
        attribute(tag, "style").iter().for_each(|style| self.read_css(style));
    }

    fn read_css(&mut self, text: &str) {
        css::each_url(text, &mut |kind, url| self.add(kind, url, false));
    }

    /// A map only says where a module would come from, so an entry counts for sure once a script names it.
    fn read_import_maps(&mut self, maps: &[serde_json::Value], scripts: &str) {
        let tables = maps.iter().flat_map(|map| {
            let scopes = map["scopes"].as_object().into_iter().flat_map(|scopes| scopes.values());
            scopes.chain([&map["imports"]])
        });
        for (at, (name, url)) in tables.filter_map(|table| table.as_object()).flatten().enumerate() {
            let is_quoted_with = |mark: &str| {
                let end = if name.ends_with('/') { "" } else { mark };
                scripts.contains(&format!("{mark}{name}{end}"))
            };
            let is_named = at < SEARCHED_IMPORTS && ["\"", "'"].into_iter().any(is_quoted_with);
            self.add(LoadKind::Script, url.as_str().unwrap_or_default(), !is_named);
        }
    }

    fn add(&mut self, kind: LoadKind, url: &str, may_be_unused: bool) {
        let url = url.trim_ascii();
        if url.is_empty() || url.starts_with('#') {
            return;
        }
        if self.loads.len() == MAX_LOADS {
            self.is_cut = true;
        } else {
            self.loads.push(Load { kind, url: url.to_owned(), may_be_unused });
        }
    }
}

/// The tokenizer's state inside an element that holds text and no tags. Scripts are on, so `noscript` is one.
fn state_after(name: &[u8]) -> Option<State> {
    match name {
        b"script" => Some(State::ScriptData),
        b"style" | b"iframe" | b"noscript" | b"noembed" | b"noframes" | b"xmp" => Some(State::RawText),
        b"textarea" | b"title" => Some(State::RcData),
        b"plaintext" => Some(State::PlainText),
        _ => None,
    }
}

fn content_of(tag: &StartTag<()>) -> Content {
    let is_classic = |kind: &str| kind.is_empty() || kind.ends_with("javascript") || kind.ends_with("ecmascript");
    match (tag.name.as_slice(), keyword(tag, "type").as_str()) {
        (b"style", "" | "text/css") => Content::Css,
        (b"script", "importmap") => Content::ImportMap,
        (b"script", "module") => Content::Script,
        (b"script", kind) if is_classic(kind) && attribute(tag, "nomodule").is_none() => Content::Script,
        _ => Content::Other,
    }
}

/// Icons, hints and other links load nothing that a frame shows.
fn linked_kind(link: &StartTag<()>) -> Option<LoadKind> {
    let relations = keyword(link, "rel");
    let is = |wanted| relations.split_ascii_whitespace().any(|relation| relation == wanted);
    match keyword(link, "as").as_str() {
        _ if is("stylesheet") => attribute(link, "disabled").is_none().then_some(LoadKind::Style),
        _ if is("modulepreload") => Some(LoadKind::Script),
        _ if !is("preload") => None,
        "script" => Some(LoadKind::Script),
        "style" => Some(LoadKind::Style),
        "image" => Some(LoadKind::Image),
        "font" => Some(LoadKind::Font),
        "fetch" => Some(LoadKind::Fetch),
        _ => None,
    }
}

fn attribute<'a>(tag: &'a StartTag<()>, name: &str) -> Option<Cow<'a, str>> {
    tag.attributes.get(name.as_bytes()).map(|value| String::from_utf8_lossy(value))
}

fn keyword(tag: &StartTag<()>, name: &str) -> String {
    attribute(tag, name).unwrap_or_default().trim_ascii().to_ascii_lowercase()
}

/// A URL ends at white space, so it may hold commas.
fn srcset_urls(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches(|c: char| c == ',' || c.is_ascii_whitespace());
        let (url, after) = rest.split_once(|c: char| c.is_ascii_whitespace()).unwrap_or((rest, ""));
        rest = if url.ends_with(',') { after } else { after.split_once(',').map_or("", |(_, next)| next) };
        (!url.is_empty()).then(|| url.trim_end_matches(','))
    })
}
