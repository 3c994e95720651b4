//! Puts messages that come without HTTP into their conversation. It decides who sent each, where the next
//! conversation begins, and where the text may have left something out.

use hashlink::LinkedHashMap;

use super::conversation::Conversation;
use super::message::Message;
use crate::capture::import::{digest, not_recorded, rebuilt};
use crate::capture::record::{End, Event, Frame, FrameKind};
use crate::protocol::methods::Method;
use crate::protocol::{Revisions, Side};

/// Past this many, the oldest is forgotten.
const REMEMBERED_REQUESTS: usize = 256;
const MAX_HELD: usize = 64;
const MAX_HELD_BYTES: usize = 1024 * 1024;
/// A response whose id is at most this far ahead answers a request that was cut from the text.
const SKIPPED_IDS: i64 = 10;

/// What a message's surroundings say about the messages before it.
#[derive(Clone, Copy, PartialEq)]
pub enum Setting {
    /// A host logs every message and keeps to the handshake, so a step that is missing was cut from the log.
    Host,
    /// It directly follows another message, or the command that it answers.
    Adjacent,
    /// Some program logged it, which may log only some messages, log them twice, or serve several clients.
    Logged,
    /// A person put it there.
    Pasted,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Handshake {
    #[default]
    Unseen,
    Asked,
    Answered,
    Over,
}

#[derive(Default)]
struct Asked {
    method: Option<String>,
    is_open: bool,
    /// The text shows that the client cancelled it, or still waited for it.
    is_overdue: bool,
    /// A digest of its response, in a program's log.
    answer: Option<u64>,
}

#[derive(Default)]
pub struct Sequence {
    asked: LinkedHashMap<(Side, String), Asked>,
    latest_number: Option<i64>,
    pub handshake: Handshake,
    has_calls: bool,
    is_hosts: bool,
    /// A result of the server's is there whole, so it is known to have started.
    has_result: bool,
    /// A shell shows all that it pipes in before the first answer. These wait for the answer to `initialize`.
    held: Vec<(Message, Setting)>,
    /// The host launched the server twice at once, and logs both processes under one name.
    pub is_doubled: bool,
    /// How the launch ended, unless a later message disproves that.
    pub ending: Option<(u64, End)>,
}

impl Sequence {
    pub fn awaits(&self, sender: Side, id: Option<&String>) -> bool {
        id.and_then(|id| self.asked.get(&(sender, id.clone()))).is_some_and(|asked| asked.is_open)
    }

    /// Returns true if the server has yet to answer its first request.
    pub fn is_opening(&self) -> bool {
        self.handshake == Handshake::Asked || self.asked.is_empty()
    }

    /// The host says that it is still waiting, so no answer was cut from the log.
    pub fn note_waiting(&mut self) {
        self.asked.values_mut().for_each(|asked| asked.is_overdue = true);
    }

    fn sender_of(&self, message: &Message) -> Side {
        let only_sender = |name: &str| {
            let method = Method::named(name)?;
            let mut senders = [Side::Client, Side::Server].into_iter();
            senders.find(|side| method.sent_by(side.peer()) == Revisions::NONE)
        };
        let id = message.id.as_ref();
        let is_servers = match &message.method {
            Some(method) if let Some(sender) = only_sender(method) => sender == Side::Server,
            Some(_) if message.is("notifications/cancelled") => {
                let cancelled = message.cancelled.as_ref();
                self.awaits(Side::Server, cancelled) && !self.awaits(Side::Client, cancelled)
            }
            // A client would not use one of its ids again.
            Some(_) if message.is("ping") => id.is_some_and(|id| self.asked.contains_key(&(Side::Client, id.clone()))),
            Some(_) => id.is_none(),
            None => match (self.awaits(Side::Client, id), self.awaits(Side::Server, id)) {
                (by_client, by_server) if by_client != by_server => by_client,
                (_, by_server) => message.shape.and_then(only_sender).map_or(!by_server, |side| side == Side::Client),
            },
        };
        if is_servers { Side::Server } else { Side::Client }
    }

    fn remember(&mut self, key: (Side, String), asked: Asked) {
        self.asked.insert(key, asked);
        if self.asked.len() > REMEMBERED_REQUESTS {
            self.asked.pop_front();
        }
    }
}

impl Conversation<'_> {
    /// `from` is `None` unless a marker names the sender.
    pub fn add_message(&mut self, message: Message, from: Option<Side>, setting: Setting) {
        let from = from.unwrap_or_else(|| self.sequence.sender_of(&message));
        match message.method {
            Some(_) => self.add_call(message, from, setting),
            None => self.add_response(message, from, setting),
        }
        self.sequence.is_hosts |= setting == Setting::Host;
    }

    fn add_call(&mut self, message: Message, from: Side, setting: Setting) {
        let is_opening = message.is("initialize");
        let is_any_time = ["ping", "server/discover", "notifications/cancelled"].iter().any(|name| message.is(name));
        let is_step = from == Side::Client && !is_opening && !is_any_time;
        if is_step && self.sequence.handshake == Handshake::Asked {
            let held = &mut self.sequence.held;
            if setting != Setting::Host && held.len() < MAX_HELD && message.size <= MAX_HELD_BYTES {
                return held.push((message, setting));
            }
            self.release_held(message.line, true);
        }
        let key = message.id.clone().map(|id| (from, id));
        let (sequence, is_adjacent) = (&self.sequence, setting == Setting::Adjacent);
        let earlier = key.as_ref().and_then(|key| sequence.asked.get(key));
        let rival = earlier.filter(|earlier| earlier.is_open && !earlier.is_overdue);
        let is_copy = rival.is_some_and(|rival| rival.method == message.method)
            && (sequence.is_doubled || setting == Setting::Logged);
        let is_initialized = message.is("notifications/initialized");
        if is_copy || is_initialized && sequence.handshake == Handshake::Over && sequence.is_doubled {
            return;
        }
        // Nothing tells whose each response will be, so both are judged by their shapes.
        let is_mixed = rival.is_some() && !is_opening && (sequence.is_doubled || setting == Setting::Logged);
        if earlier.is_some() && !is_adjacent
            || is_opening && (sequence.handshake != Handshake::Unseen || sequence.has_calls && !is_adjacent)
        {
            let is_doubled = sequence.is_doubled || rival.is_some() && setting == Setting::Host;
            self.restart();
            self.sequence.is_doubled = is_doubled;
        }
        if is_mixed {
            return self.emit(message.line, None, not_recorded(Some(from), 1));
        }
        if is_step && self.sequence.handshake == Handshake::Answered {
            self.sequence.handshake = Handshake::Over;
            if !is_initialized && !is_adjacent {
                self.doubt(message.line);
            }
        }
        let sequence = &mut self.sequence;
        sequence.has_calls |= !is_any_time;
        if is_opening {
            sequence.handshake = Handshake::Asked;
        }
        if let Some(asked) = message.cancelled.clone().and_then(|id| sequence.asked.get_mut(&(from, id))) {
            asked.is_overdue = true;
        }
        if let Some(key) = key {
            sequence.latest_number = key.1.parse().ok().filter(|_| from == Side::Client).or(sequence.latest_number);
            sequence.remember(key, Asked { method: message.method.clone(), is_open: true, ..Asked::default() });
        }
        self.emit_line(message, from);
    }

    fn add_response(&mut self, message: Message, from: Side, setting: Setting) {
        let (line, asker, is_error) = (message.line, from.peer(), message.is_error);
        // The engine reports an id that comes back as a string in place of a number, or the other way round.
        let retyped =
            message.id.as_ref().map(|id| id.strip_prefix('"').map_or_else(|| format!("\"{id}"), str::to_owned));
        let find_open = |sequence: &Sequence| {
            [&message.id, &retyped].into_iter().flatten().find(|id| sequence.awaits(asker, Some(id))).cloned()
        };
        if find_open(&self.sequence).is_none() && !self.sequence.held.is_empty() {
            self.release_held(line, true);
        }
        let key = find_open(&self.sequence).or(message.id.clone()).map(|id| (asker, id));
        let answer = message.text.as_ref().filter(|_| setting == Setting::Logged).map(digest);
        let (sequence, is_loose) = (&self.sequence, matches!(setting, Setting::Logged | Setting::Pasted));
        let asked = key.as_ref().and_then(|key| sequence.asked.get(key));
        let opens = asked.is_some_and(|asked| asked.is_open && asked.method.as_deref() == Some("initialize"));
        match asked {
            Some(asked) if asked.is_open => {}
            Some(asked) if sequence.is_doubled || answer.is_some() && asked.answer == answer => return,
            Some(_) if is_loose => self.restart(),
            Some(_) => {}
            None => {
                let number = message.id.as_ref().and_then(|id| id.parse::<i64>().ok());
                let ahead = number.zip(sequence.latest_number).map(|(own, latest)| own.saturating_sub(latest));
                let is_idle = || sequence.asked.values().all(|asked| !asked.is_open);
                if is_loose || sequence.is_doubled || matches!(ahead, Some(1..=SKIPPED_IDS)) && is_idle() {
                    self.doubt(line);
                }
            }
        }
        key.into_iter().for_each(|key| self.sequence.remember(key, Asked { answer, ..Asked::default() }));
        self.emit_line(message, from);
        if opens && self.sequence.handshake == Handshake::Asked {
            self.sequence.handshake = Handshake::Answered;
            self.release_held(line, is_error && (is_loose || !self.sequence.held.is_empty()));
        }
    }

    fn emit_line(&mut self, message: Message, from: Side) {
        self.sequence.ending.take_if(|(_, end)| end.by == Some(from));
        let answered = message.id.clone().filter(|_| message.text.is_none() && message.method.is_none());
        let line = message.line;
        self.sequence.has_result |= message.text.is_some() && message.method.is_none() && !message.is_error;
        self.emit_message(message, from, None, |bytes| rebuilt(from, FrameKind::Line, bytes));
        // The engine need not wait for the answer any more, although it cannot judge it.
        if let Some(id) = answered {
            let text = format!(r#"{{"id":{id}{}}}"#, if id.starts_with('"') { "\"" } else { "" });
            let frame = Frame { partial: true, rebuilt: true, ..Frame::of_text(from, FrameKind::Line, text) };
            self.emit(line, None, Event::Frame(frame));
        }
    }

    fn release_held(&mut self, line: u64, is_in_doubt: bool) {
        if is_in_doubt {
            self.sequence.handshake = Handshake::Over;
            self.doubt(line);
        }
        for (message, setting) in std::mem::take(&mut self.sequence.held) {
            self.add_call(message, Side::Client, setting);
        }
    }

    pub(super) fn finish_sequence(&mut self) {
        if !self.sequence.held.is_empty() {
            self.release_held(self.line, true);
        }
        // The end may be the other process's, or look like a failure to start only because of a gap.
        let is_clear = !self.sequence.is_doubled && (self.sequence.has_result || !self.has_gap);
        let ending = self.sequence.ending.take().filter(|_| is_clear);
        let has_died = ending.as_ref().is_some_and(|(_, end)| end.by == Some(Side::Server));
        // A host cancels what it gets no answer to. Otherwise the answer was most likely cut for its length.
        let lacks_answer = self.sequence.asked.values().any(|asked| asked.is_open && !asked.is_overdue);
        if self.sequence.is_hosts && lacks_answer && !has_died {
            self.doubt(self.line);
        }
        ending.into_iter().for_each(|(line, end)| self.emit(line, None, Event::End(end)));
    }
}
