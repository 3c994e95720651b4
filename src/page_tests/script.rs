//! Plays an example's lines as capture records.

use super::fill::Filler;
use super::http::Http;
use super::oauth::Login;
use crate::capture::record::{
    Action, ActionKind, End, EndReason, Event, Frame, FrameKind, Gap, GapReason, Preamble, Record,
};
use crate::protocol::{Revision, Side};
use crate::state::Transport;

/// A line and the indented lines below it.
#[derive(Clone)]
pub struct Step {
    pub line: String,
    pub details: Vec<String>,
}

pub struct Script {
    pub transport: Transport,
    pub filler: Filler,
    pub http: Http,
    pub login: Login,
    records: Vec<Record>,
    clock: u64,
    needs_opening: bool,
    openings: usize,
}

impl Script {
    pub fn play(text: &str, transport: Transport, revision: Revision) -> Vec<Record> {
        let mut script = Script {
            transport,
            filler: Filler::new(revision),
            http: Http::default(),
            login: Login::default(),
            records: vec![],
            clock: 0,
            needs_opening: true,
            openings: 0,
        };
        for step in steps(text) {
            script.step(&step);
        }
        let from_start = !text.lines().any(|line| line == "joined late");
        let upstream = (transport != Transport::Stdio).then(|| script.http.endpoint.clone());
        let plays = Vec::from_iter(text.lines().any(|line| line == "probed").then_some(Side::Client));
        let preamble = Preamble { from_start, upstream, plays, ..Preamble::new("example") };
        script.records.insert(0, Record::new(0, None, Event::Capture(Box::new(preamble))));
        script.records
    }

    pub fn record(&mut self, exchange: Option<u64>, event: Event) {
        self.clock += 1000;
        self.records.push(Record::new(self.clock, exchange, event));
    }

    pub fn step(&mut self, step: &Step) {
        let (word, rest) = step.line.split_once(' ').unwrap_or((&step.line, ""));
        let side = if word == "client" || word.starts_with("-->") { Side::Client } else { Side::Server };
        let number = || rest.split(' ').nth(1).map(|digits| digits.parse().unwrap());
        match (word, rest.split(' ').next().unwrap()) {
            ("-->" | "<--" | "-->!" | "<--!", _) => {
                if self.needs_opening {
                    self.open();
                }
                self.send(side, word.ends_with('!'), rest, &step.details);
            }
            ("#" | "probed", _) => {}
            ("no", "opening") | ("joined", "late") => self.needs_opening = false,
            ("opening", _) => self.open(),
            ("oauth", _) => self.oauth(&format!("{rest} {}", step.details.join(" "))),
            ("revision", name) => self.filler.revision = Revision::parse(name).unwrap(),
            ("client", _) if rest.starts_with('{') => {
                self.filler.client_capabilities = Some(serde_json::from_str(rest).unwrap())
            }
            ("server", _) if rest.starts_with('{') => {
                self.filler.server_capabilities = Some(serde_json::from_str(rest).unwrap())
            }
            ("wait", duration) => {
                self.clock += duration.parse::<jiff::SignedDuration>().unwrap().as_micros() as u64;
                self.record(None, Event::Tick);
            }
            ("gap", _) => {
                self.record(None, Event::Gap(Gap { reason: GapReason::Overload, from: None, frames: 1, size: None }))
            }
            ("oversized", mebibytes) => {
                let size = Some(mebibytes.parse::<u64>().unwrap() << 20);
                self.record(
                    None,
                    Event::Gap(Gap { reason: GapReason::TooLarge, from: Some(Side::Server), frames: 1, size }),
                )
            }
            ("mcplint", "marks") => self.mark(action(&rest.replacen("marks", "provokes", 1))),
            ("mcplint", _) => self.record(None, Event::Action(action(rest))),
            _ if self.transport != Transport::Stdio => self.http_directive(word, rest),
            ("stderr", _) => self.record(None, Event::Frame(Frame::new(Side::Server, FrameKind::Stderr, rest.into()))),
            (_, "closes") => self.record(None, Event::End(End::new(EndReason::Closed, Some(side)))),
            (_, "exits") => {
                self.record(None, Event::End(End { code: number(), ..End::new(EndReason::Exited, Some(side)) }))
            }
            (_, "dies") => {
                self.record(None, Event::End(End { signal: number(), ..End::new(EndReason::Exited, Some(side)) }))
            }
            (_, "signals") => {
                self.record(None, Event::End(End { signal: number(), ..End::new(EndReason::Signalled, Some(side)) }))
            }
            _ => panic!("what is `{}`?", step.line),
        }
    }

    fn open(&mut self) {
        self.needs_opening = false;
        self.openings += 1;
        if self.transport == Transport::HttpSse {
            self.open_sse_stream();
        }
        let id = format!("opening-{}", self.openings);
        let method = if self.filler.revision.is_stateless() { "server/discover" } else { "initialize" };
        self.send(Side::Client, false, &format!(r#"{{"id":"{id}","method":"{method}"}}"#), &[]);
        self.send(Side::Server, false, &format!(r#"{{"id":"{id}","result":{{}}}}"#), &[]);
        if method == "initialize" {
            self.send(Side::Client, false, r#"{"method":"notifications/initialized"}"#, &[]);
        }
    }

    fn send(&mut self, from: Side, exact: bool, text: &str, details: &[String]) {
        if self.transport != Transport::Stdio {
            return self.send_http(from, exact, text, details);
        }
        let line = if exact {
            unescape(text)
        } else {
            self.filler.fill(from, &(text.to_owned() + &details.concat())).to_string().into()
        };
        self.record(None, Event::Frame(Frame::new(from, FrameKind::Line, line)));
    }
}

/// From `VERB SUBJECT [DETAIL]`.
pub fn action(text: &str) -> Action {
    let mut words = text.splitn(3, ' ');
    let kind = match words.next() {
        Some("provokes") => ActionKind::Provoke,
        Some("expects") => ActionKind::Expect,
        Some("injects") => ActionKind::Inject,
        _ => panic!("what is `mcplint {text}`?"),
    };
    Action::new(kind, words.next().unwrap(), words.next().map(str::to_owned))
}

/// In exact text, `⏎` is a line feed and `¿` a byte that is not UTF-8.
pub fn unescape(text: &str) -> Vec<u8> {
    text.replace('⏎', "\n").split('¿').map(str::as_bytes).collect::<Vec<_>>().join(&0xff)
}

fn steps(text: &str) -> Vec<Step> {
    let mut steps: Vec<Step> = Vec::new();
    let mut repeat = None;
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        if line.starts_with(' ') {
            steps.last_mut().unwrap().details.push(line.trim().to_owned());
        } else if let Some(times) = line.strip_prefix("repeat ") {
            repeat = Some((steps.len(), times.parse::<usize>().unwrap()));
        } else if line == "end" {
            let (start, times) = repeat.take().unwrap();
            let body = steps.split_off(start);
            for round in 1..=times {
                let numbered = |text: &String| text.replace("$n", &round.to_string());
                steps.extend(body.iter().map(|step| Step {
                    line: numbered(&step.line),
                    details: step.details.iter().map(numbered).collect(),
                }));
            }
        } else {
            steps.push(Step { line: line.to_owned(), details: Vec::new() });
        }
    }
    steps
}
