//! Replaces secrets with keyed pseudonyms, as `docs/redaction.md` describes.
//!
//! Each record gets two passes. The first replaces what stands where a secret belongs, and learns
//! it. The second replaces learned secrets wherever else they occur.

mod custom;
mod edits;
mod escapes;
mod facts;
mod headers;
mod index;
mod names;
mod places;
#[cfg(test)]
mod tests;
mod vault;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use super::record::{Action, Event, Frame, FrameKind, Header, Preamble, Record, Request};
use crate::protocol::Side;
pub use custom::Options;
use edits::{Edits, Text};
use names::Place;
pub use vault::is_placeholder;
use vault::{Trust, Vault};

pub struct Redactor {
    options: Options,
    vault: Vault,
}

impl Redactor {
    pub fn new() -> Redactor {
        Redactor::with(Options::default())
    }

    pub fn with(options: Options) -> Redactor {
        Redactor { vault: Vault::new(options.keep_secrets), options }
    }

    /// Treats the value of a header as secret from now on, whatever the header is called.
    pub fn learn(&mut self, header: &str, value: &str) {
        self.options.headers.push(header.to_owned());
        headers::hide(header, &mut value.to_owned(), &self.options, &mut self.vault);
    }

    /// Learns the variables that are named like secrets, which is how a stdio server gets its keys.
    pub fn learn_environment(&mut self, variables: impl IntoIterator<Item = (String, String)>) {
        for (name, value) in variables.into_iter().filter(|(name, _)| names::is_secret(name, Place::Setting)) {
            self.vault.hide(&value, &name, Trust::Certain);
        }
        // The capture should not even list what never crossed the wire.
        self.vault.take_facts();
    }

    pub fn redact(&mut self, record: &mut Record) {
        if self.options.keep_secrets {
            // Rules still need the facts, which are then filed under the secrets themselves.
            self.redact_event(&mut record.event.clone());
        } else {
            record.secrets.retain(|secret| vault::is_pseudonym(&secret.pseudonym));
            self.redact_event(&mut record.event);
        }
        record.secrets.append(&mut self.vault.take_facts());
    }

    fn redact_event(&mut self, event: &mut Event) {
        match event {
            Event::Capture(preamble) => self.redact_preamble(preamble),
            Event::Request(request) => self.redact_request(request),
            Event::Response(response) => {
                self.hide_in_headers(&mut response.headers);
                self.scrub_headers(&mut response.headers);
            }
            Event::Frame(frame) => self.redact_frame(frame),
            Event::End(end) => end.detail.iter_mut().for_each(|detail| self.redact_prose(detail, Trust::Guessed)),
            Event::Action(action) => self.redact_action(action),
            Event::Tick | Event::Gap(_) => {}
        }
    }

    fn redact_preamble(&mut self, Preamble { upstream, listen, command, .. }: &mut Preamble) {
        let mut flag: Option<String> = None;
        for word in command.iter_mut() {
            match flag.take().filter(|_| !word.starts_with('-')) {
                Some(flag) => *word = self.vault.hide(word, &flag, Trust::Certain),
                None => {
                    let name = word.trim_start_matches('-');
                    let is_flag =
                        word.starts_with('-') && !word.contains('=') && names::is_secret(name, Place::Setting);
                    flag = is_flag.then(|| name.to_owned());
                    self.redact_prose(word, Trust::Certain);
                }
            }
        }
        for text in [upstream, listen].into_iter().flatten().chain(command) {
            self.hide_in_urls(text);
            self.scrub(text);
        }
    }

    fn redact_request(&mut self, request: &mut Request) {
        self.hide_in_urls(&mut request.url);
        self.hide_in_headers(&mut request.headers);
        self.hide_in_headers(&mut request.added_headers);
        self.options.withhold_mirrors(request);
        self.scrub(&mut request.url);
        self.scrub_headers(&mut request.headers);
        self.scrub_headers(&mut request.added_headers);
    }

    fn redact_action(&mut self, action: &mut Action) {
        for value in [&mut action.before, &mut action.after].into_iter().flatten() {
            if names::is_secret(&action.subject, Place::Parameter) {
                *value = self.vault.hide(value, &action.subject, Trust::Certain);
            }
            headers::hide(&action.subject, value, &self.options, &mut self.vault);
            self.redact_prose(value, Trust::Guessed);
        }
        if let Some(detail) = &mut action.detail {
            self.redact_prose(detail, Trust::Guessed);
        }
    }

    fn redact_frame(&mut self, frame: &mut Frame) {
        let binary = frame.binary();
        let bytes = binary.as_deref().unwrap_or(frame.text.as_bytes());
        let mut edits = Edits::default();
        match (frame.kind, frame.from) {
            (FrameKind::Stderr, _) => places::in_prose(bytes, Trust::Guessed, &mut self.vault, &mut edits),
            // A name means nothing inside a message: a tool may call an argument whatever it likes.
            _ if places::is_message(bytes) => {}
            (FrameKind::Line, _) => places::in_prose(bytes, Trust::Guessed, &mut self.vault, &mut edits),
            (_, Side::Client) => places::in_request_body(bytes, &mut self.vault, &mut edits),
            _ => places::in_response_body(bytes, &mut self.vault, &mut edits),
        }
        self.options.find_in_frame(bytes, frame.kind, &mut self.vault, &mut edits);
        self.vault.find_learned(bytes, &mut edits);
        frame.index.take_if(|_| !edits.is_empty());
        match binary {
            Some(bytes) if !edits.is_empty() => frame.text = BASE64.encode(edits.applied_to(&bytes)),
            _ => edits.apply(&mut frame.text),
        }
    }

    fn hide_in_headers(&mut self, listed: &mut [Header]) {
        for Header { name, value } in listed {
            headers::hide(name, value, &self.options, &mut self.vault);
        }
    }

    fn scrub_headers(&mut self, listed: &mut [Header]) {
        listed.iter_mut().for_each(|sent| self.scrub(&mut sent.value));
    }

    fn hide_in_urls(&mut self, text: &mut String) {
        Edits::make(text, |bytes, edits| places::in_urls(bytes, Trust::Certain, &mut self.vault, edits));
    }

    fn redact_prose(&mut self, text: &mut String, trust: Trust) {
        Edits::make(text, |bytes, edits| places::in_prose(bytes, trust, &mut self.vault, edits));
        self.scrub(text);
    }

    /// Replaces learned secrets and the user's patterns.
    fn scrub(&mut self, text: &mut impl Text) {
        if self.options.patterns.is_empty() && !self.vault.may_be_in(text.as_ref().as_bytes()) {
            return;
        }
        Edits::make(text, |bytes, edits| {
            self.options.find_patterns(bytes, &mut self.vault, edits);
            self.vault.find_learned(bytes, edits);
        });
    }
}
