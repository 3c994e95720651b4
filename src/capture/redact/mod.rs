//! Replaces secrets with keyed pseudonyms, as `docs/redaction.md` describes.
//!
//! The first pass over a record replaces what stands where a secret belongs or has a well-known form, and learns it.
//! The second replaces learned secrets wherever else they occur. A last one replaces the credentials that a message
//! names, or that an error quotes, if the others left them.

mod content;
mod copies;
mod custom;
mod edits;
mod escapes;
mod facts;
mod headers;
mod index;
mod learned;
mod members;
mod names;
mod places;
mod prefilter;
mod prose;
mod session_ids;
mod settings;
mod store;
#[cfg(test)]
mod tests;
mod url_keys;
mod values;
mod well_known;

use std::ffi::OsStr;
use std::io::{self, BufRead, Read, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use super::record::{Action, Event, Frame, FrameKind, Header, Preamble, Record, Request, Secret};
use crate::protocol::Side;
use crate::syntax::pseudonym;
use content::Content;
pub use custom::Options;
pub use edits::Edits;
use edits::Text;
pub use names::names_credential;
use names::{Credential, Place};
pub use prefilter::may_hold_secret;
pub use settings::{is_secret_name, mask};
pub use store::is_placeholder;
use store::{SecretStore, Trust};
pub use url_keys::{PathKeys, without_keys};
pub use values::is_switch;
use well_known::KeyFile;
pub use well_known::{SECRET_KINDS, is_example};

pub struct Redactor {
    options: Options,
    store: SecretStore,
    content: Content,
    issued: session_ids::Issued,
    /// On stdout and on stderr.
    key_files: [KeyFile; 2],
    /// Learned with the first record, so that the server's launch does not wait for it.
    variables: Vec<(String, String)>,
}

/// Returns true if a header of this name carries credentials.
pub fn is_secret_header(name: &str) -> bool {
    names::is_secret(name, Place::Header) || name.eq_ignore_ascii_case("Cookie")
}

impl Redactor {
    pub fn new() -> Redactor {
        Redactor::with(Options::default())
    }

    pub fn with(options: Options) -> Redactor {
        let (content, issued, key_files, variables) = Default::default();
        Redactor { store: SecretStore::new(options.keep_secrets), options, content, issued, key_files, variables }
    }

    /// Treats the value of a header as secret from now on, whatever the header is called.
    pub fn learn(&mut self, header: &str, value: &str) {
        self.options.headers.push(header.to_owned());
        headers::hide(header, &mut value.to_owned(), &self.options, &mut self.store);
    }

    /// Learns the secrets among the variables, which is how a stdio server gets its keys.
    pub fn learn_environment(&mut self, variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>) {
        let text = |word: &OsStr| word.to_string_lossy().into_owned();
        self.variables.extend(variables.into_iter().map(|(name, value)| (text(name.as_ref()), text(value.as_ref()))));
    }

    /// Learns the secrets among the words of a command line, or in a URL.
    pub fn learn_command(&mut self, command: Vec<String>) {
        self.learn_environment(command.iter().filter_map(|word| word.split_once('=')));
        self.redact(&mut Record::new(0, None, Event::Capture(Box::new(Preamble { command, ..Preamble::default() }))));
    }

    /// Learns a value from a host's configuration. Unless it is known to be a secret, it has to look random.
    pub fn learn_value(&mut self, value: &str, is_secret: bool) {
        settings::learn(value, if is_secret { Credential::Password } else { Credential::Possible }, &mut self.store);
    }

    pub fn redact(&mut self, record: &mut Record) {
        if !self.variables.is_empty() {
            record.secrets.append(&mut self.store.take_facts());
            self.learn_variables();
        }
        if self.options.keep_secrets {
            // Rules still need the facts, which are then filed under the secrets themselves.
            self.redact_event(&mut record.event.clone());
            return record.secrets.append(&mut self.store.take_facts());
        }
        record.secrets.retain(|secret| pseudonym::is_whole(&secret.pseudonym));
        self.redact_event(&mut record.event);
        record.secrets.append(&mut self.store.take_facts());
        record.secrets.iter_mut().for_each(|secret| self.scrub_claims(secret));
    }

    /// Redacts a text that is kept outside the capture, such as a probe's case.
    pub fn redact_text(&mut self, mut text: String) -> String {
        if !self.options.keep_secrets {
            self.learn_variables();
            self.scrub(&mut text);
        }
        text
    }

    /// Replaces only the secrets that it was told of, and none that reads like a word.
    pub fn redact_learned(&mut self, mut text: String) -> String {
        if !self.options.keep_secrets {
            self.learn_variables();
            Edits::make(&mut text, |bytes, edits| {
                self.store.find_learned(bytes, edits);
                edits.retain(|copy| !values::is_wordlike(&bytes[copy.clone()]));
            });
        }
        text
    }

    /// Redacts a message that is shown outside the capture. Returns null if no JSON is left of it.
    pub fn redact_message(&mut self, from: Side, message: &serde_json::Value) -> serde_json::Value {
        let mut frame = Frame::of_text(from, FrameKind::Line, message.to_string());
        if !self.options.keep_secrets {
            self.learn_variables();
            self.redact_frame(&mut frame);
        }
        serde_json::from_str(&frame.text).unwrap_or_default()
    }

    /// Copies a program's output, which is redacted as a server's stderr is.
    pub fn redact_log(&mut self, mut output: impl BufRead, log: &mut impl Write) -> io::Result<()> {
        /// A longer line is read in parts.
        const LONGEST_LINE: u64 = 16 * 1024 * 1024;
        self.learn_variables();
        let mut line = Vec::new();
        while output.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line)? > 0 {
            let (text, ending) = line.split_at(line.trim_ascii_end().len());
            let mut frame = Frame::new(Side::Client, FrameKind::Stderr, text.to_vec());
            if !self.options.keep_secrets {
                self.redact_frame(&mut frame);
            }
            log.write_all(frame.binary().as_deref().unwrap_or(frame.text.as_bytes()))?;
            log.write_all(ending)?;
            line.clear();
        }
        log.flush()
    }

    fn learn_variables(&mut self) {
        self.variables.drain(..).for_each(|(name, value)| settings::learn_variable(&name, &value, &mut self.store));
        // The capture should not even list what never crossed the wire.
        self.store.take_facts();
    }

    fn redact_event(&mut self, event: &mut Event) {
        match event {
            Event::Capture(preamble) => self.redact_preamble(preamble),
            Event::Request(request) => self.redact_request(request),
            Event::Response(response) => {
                self.issued.hide_in(&mut response.headers, true, &mut self.store);
                self.hide_in_headers(&mut response.headers);
                self.scrub_headers(&mut response.headers);
            }
            Event::Frame(frame) => self.redact_frame(frame),
            Event::End(end) => end.detail.iter_mut().for_each(|detail| self.redact_prose(detail, Trust::Guessed)),
            Event::Action(action) => self.redact_action(action),
            Event::Tick | Event::Gap(_) => {}
        }
    }

    fn redact_preamble(&mut self, preamble: &mut Preamble) {
        if !preamble.arguments.is_empty() {
            self.learn_command(std::mem::take(&mut preamble.arguments));
        }
        self.content.is_probe = preamble.is_probe();
        let Preamble { upstream, listen, command, cwd, name, .. } = preamble;
        let texts = upstream.iter().chain(listen.iter()).chain(command.iter());
        texts.flat_map(|text| url_keys::urls_in(text)).for_each(|url| url_keys::learn(url, &mut self.store));
        let mut previous = String::new();
        for word in command.iter_mut() {
            let before = std::mem::replace(&mut previous, word.clone());
            if let Some((name, secret)) = settings::secret_in(&before, &previous) {
                let hidden = self.store.hide(secret, name, settings::trust_in(name));
                word.replace_range(word.len() - secret.len().., &hidden);
            } else {
                let name = word.split('=').next().unwrap_or_default();
                let trust = if word.contains("://") { Trust::Configured } else { settings::trust_in(name) };
                self.redact_prose(word, trust);
            }
        }
        for text in [upstream, listen, cwd, name].into_iter().flatten().chain(command) {
            self.hide_in_urls(text);
            self.scrub(text);
        }
    }

    fn redact_request(&mut self, request: &mut Request) {
        url_keys::learn_from(request, &mut self.store);
        self.issued.hide_in(&mut request.headers, false, &mut self.store);
        self.hide_in_urls(&mut request.url);
        self.hide_in_headers(&mut request.headers);
        self.hide_in_headers(&mut request.added_headers);
        self.options.withhold_mirrors(request);
        self.scrub(&mut request.url);
        self.scrub_headers(&mut request.headers);
        self.scrub_headers(&mut request.added_headers);
        request.headers.iter_mut().for_each(|sent| self.content.hide_in_mirror(sent, &mut self.store));
    }

    fn redact_action(&mut self, action: &mut Action) {
        for value in [&mut action.before, &mut action.after].into_iter().flatten() {
            if names::is_secret(&action.subject, Place::Parameter) {
                *value = self.store.hide(value, &action.subject, Trust::Certain);
            }
            if action.subject == "endpoint event" {
                url_keys::learn(value, &mut self.store);
            }
            headers::hide(&action.subject, value, &self.options, &mut self.store);
            self.redact_prose(value, Trust::Guessed);
        }
        if let Some(detail) = &mut action.detail {
            self.redact_prose(detail, Trust::Guessed);
        }
    }

    fn redact_frame(&mut self, frame: &mut Frame) {
        let (kind, from, mut may_name_secret, mut is_message) = (frame.kind, frame.from, false, false);
        let mut is_clean = false;
        let is_edited = edit(frame, |bytes, edits| {
            let candidates = if self.options.keep_secrets { Default::default() } else { prefilter::scan(bytes) };
            (may_name_secret, is_clean) = (candidates.member, !candidates.well_known && !candidates.pseudonym);
            is_message = kind != FrameKind::Stderr && places::is_message(bytes);
            if !is_message {
                self.find_outside_message(bytes, kind, from, edits);
            }
            self.options.find_in_frame(bytes, kind, &mut self.store, edits);
            // Of two edits of one span the first is made. A token's label matters in a message, and
            // elsewhere it matters that the token stays equal to its earlier copies.
            if !is_message {
                self.store.find_learned(bytes, edits);
            }
            if candidates.well_known {
                well_known::find(bytes, &mut self.store, edits);
            }
            if is_message {
                copies::of_learned(bytes, kind, &self.store, edits);
            }
        });
        frame.prescan.is_free_of_secrets = is_clean && !is_edited;
        if !self.options.patterns.is_empty() {
            // A pattern's edit rewrites a whole string, with any other secret in it.
            edit(frame, |bytes, edits| {
                well_known::find(bytes, &mut self.store, edits);
                copies::of_learned(bytes, kind, &self.store, edits);
            });
        }
        if may_name_secret || self.store.member_values.may_be_in(frame.text.as_bytes()) {
            edit(frame, |bytes, edits| {
                if may_name_secret {
                    self.content.note_mirrors(bytes, kind);
                    self.content.find_members(bytes, from, &mut self.store, edits);
                }
                copies::of_members(bytes, kind, &self.store, edits);
            });
        }
        let is_body = || from == Side::Server && matches!(kind, FrameKind::Body | FrameKind::Event);
        let may_hold_error = if is_message { may_name_secret } else { is_body() };
        if may_hold_error {
            edit(frame, |bytes, edits| self.find_in_errors(bytes, kind, is_message, edits));
        }
    }

    /// Rules look for the pseudonyms that the earlier passes wrote, so those stay.
    fn find_in_errors(&mut self, bytes: &[u8], kind: FrameKind, is_message: bool, edits: &mut Edits) {
        if is_message && memchr::memmem::find(bytes, b"rror\"").is_none() {
            return;
        }
        prose::find_in_errors(bytes, kind, is_message, &mut self.store, edits);
        edits.retain(|span| {
            let value = String::from_utf8_lossy(&bytes[span.clone()]);
            !pseudonym::is_in(&value) && !self.content.is_made_up(&value, &self.store)
        });
    }

    fn find_outside_message(&mut self, bytes: &[u8], kind: FrameKind, from: Side, edits: &mut Edits) {
        match (kind, from) {
            (FrameKind::Stderr | FrameKind::Line, _) => {
                self.key_files[usize::from(kind == FrameKind::Stderr)].find_in_line(bytes, &self.store, edits);
                prose::find(bytes, Trust::Guessed, &mut self.store, edits);
            }
            (_, Side::Client) => places::in_request_body(bytes, &mut self.store, edits),
            _ => {
                url_keys::learn_from_response(str::from_utf8(bytes).unwrap_or_default(), &mut self.store);
                places::in_response_body(bytes, &mut self.store, edits);
            }
        }
    }

    fn hide_in_headers(&mut self, listed: &mut [Header]) {
        for Header { name, value } in listed {
            headers::hide(name, value, &self.options, &mut self.store);
        }
    }

    fn scrub_headers(&mut self, listed: &mut [Header]) {
        listed.iter_mut().for_each(|sent| self.scrub_with(copies::mirrors_name(sent), &mut sent.value));
    }

    fn hide_in_urls(&mut self, text: &mut String) {
        Edits::make(text, |bytes, edits| places::in_urls(bytes, Trust::Certain, &mut self.store, edits));
    }

    fn redact_prose(&mut self, text: &mut String, trust: Trust) {
        Edits::make(text, |bytes, edits| prose::find(bytes, trust, &mut self.store, edits));
        self.scrub(text);
    }

    /// An audience has to stay equal to the URL that it names.
    fn scrub_claims(&mut self, secret: &mut Secret) {
        for claim in secret.claims.iter_mut().flat_map(|claims| claims.values_mut()) {
            let items = if let serde_json::Value::Array(items) = claim { items } else { std::slice::from_mut(claim) };
            for item in items {
                if let serde_json::Value::String(text) = item {
                    Edits::make(text, |bytes, edits| self.store.find_learned(bytes, edits));
                }
            }
        }
    }

    /// Replaces learned and well-known secrets, and the user's patterns.
    fn scrub(&mut self, text: &mut impl Text) {
        self.scrub_with(false, text);
    }

    fn scrub_with(&mut self, keeps_words: bool, text: &mut impl Text) {
        let bytes = text.as_ref().as_bytes();
        let is_candidate = bytes.len() >= well_known::SHORTEST_TOKEN && prefilter::may_hold_well_known(bytes);
        if !is_candidate && self.options.patterns.is_empty() && !self.store.may_be_in(bytes) {
            return;
        }
        Edits::make(text, |bytes, edits| {
            self.options.find_patterns(bytes, &mut self.store, edits);
            let mut copies = Edits::default();
            self.store.find_learned(bytes, &mut copies);
            copies.retain(|copy| !(keeps_words && values::is_wordlike(&bytes[copy.clone()])));
            edits.append(copies);
            if is_candidate {
                well_known::find(bytes, &mut self.store, edits);
            }
        });
    }
}

/// Applies the edits that `find` gives for the frame's bytes, and returns true if there were any.
fn edit(frame: &mut Frame, find: impl FnOnce(&[u8], &mut Edits)) -> bool {
    let (binary, mut edits) = (frame.binary(), Edits::default());
    find(binary.as_deref().unwrap_or(frame.text.as_bytes()), &mut edits);
    if edits.is_empty() {
        return false;
    }
    (frame.index, frame.prescan) = Default::default();
    match binary {
        Some(bytes) => frame.text = BASE64.encode(edits.applied_to(&bytes)),
        None => edits.apply(&mut frame.text),
    }
    true
}
