//! One `--inject` value: a fault, and the requests that it strikes.

use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use jiff::SignedDuration;

use crate::capture::injection as subject;
use crate::syntax::pattern::Pattern;
use crate::syntax::text::quote;

const DEFAULT_METHOD: &str = "tools/call";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// After so many events, or else just before the response.
    Drop {
        events: Option<u64>,
    },
    Delay(Duration),
    Expire,
    Unauthorized,
    /// In seconds.
    Unavailable {
        retry_after: Option<u64>,
    },
}

#[derive(Clone, Debug)]
pub struct Injection {
    pub(super) text: String,
    pub(super) fault: Fault,
    /// A JSON-RPC method, or `GET` or `DELETE`.
    pub(super) on: Pattern,
    pub(super) tool: Option<Pattern>,
    /// Among the requests that it could strike, from 1.
    pub(super) nth: RangeInclusive<u64>,
}

impl Fault {
    pub fn subject(self) -> &'static str {
        match self {
            Fault::Drop { .. } => subject::DROP,
            Fault::Delay(_) => subject::DELAY,
            Fault::Expire => subject::EXPIRE,
            Fault::Unauthorized => subject::UNAUTHORIZED,
            Fault::Unavailable { .. } => subject::UNAVAILABLE,
        }
    }

    fn parse((name, value): (String, Option<&str>)) -> Result<Fault, String> {
        match (name.as_str(), value) {
            (subject::DROP, None) => Ok(Fault::Drop { events: None }),
            (subject::DELAY, time) => {
                let time = time.and_then(|time| time.parse::<SignedDuration>().ok()?.try_into().ok());
                time.map(Fault::Delay).ok_or("give the delay a time with its unit, as in delay=5s".into())
            }
            (subject::EXPIRE, None) => Ok(Fault::Expire),
            (subject::UNAUTHORIZED, None) => Ok(Fault::Unauthorized),
            (subject::UNAVAILABLE, None) => Ok(Fault::Unavailable { retry_after: None }),
            _ => Err("begin with one of drop, delay=TIME, expire, 401 and 503, as in drop,on=tools/call,nth=2".into()),
        }
    }
}

impl FromStr for Injection {
    type Err = String;

    fn from_str(text: &str) -> Result<Injection, String> {
        let mut parts = text.split(',').map(name_and_value);
        let fault = Fault::parse(parts.next().unwrap_or_default())?;
        let on = Pattern(DEFAULT_METHOD.into());
        let mut injection = Injection { text: text.trim().to_owned(), fault, on, tool: None, nth: 1..=1 };
        for (name, value) in parts {
            injection.set(&name, value.unwrap_or_default())?;
        }
        Ok(injection)
    }
}

impl Injection {
    fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        let number = || value.parse().map_err(|_| format!("give {name} a whole number, as in {name}=2"));
        match (name, &mut self.fault) {
            ("on" | "tool", _) if value.is_empty() => return Err(format!("write a name after {name}=")),
            ("on", _) => {
                let verb = ["GET", "DELETE"].into_iter().find(|verb| verb.eq_ignore_ascii_case(value));
                self.on = Pattern(verb.unwrap_or(value).to_owned());
            }
            ("tool", _) => self.tool = Some(Pattern(value.to_owned())),
            ("nth", _) => self.nth = range(value).ok_or("count from 1, as in nth=2, nth=2-4 or nth=2- for 2 and up")?,
            ("events", Fault::Drop { events }) => *events = Some(number()?),
            ("retry-after", Fault::Unavailable { retry_after }) => *retry_after = Some(number()?),
            _ => {
                return Err(format!(
                    "{} is not a setting of this fault; all take on, tool and nth, drop takes events, and 503 retry-after",
                    quote(name)
                ));
            }
        }
        Ok(())
    }
}

fn name_and_value(part: &str) -> (String, Option<&str>) {
    let (name, value) = part.split_once('=').map_or((part, None), |(name, value)| (name, Some(value.trim())));
    (name.trim().to_ascii_lowercase(), value)
}

fn range(text: &str) -> Option<RangeInclusive<u64>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let range = first.parse().ok()?..=if last.is_empty() { u64::MAX } else { last.parse().ok()? };
    (*range.start() > 0 && !range.is_empty()).then_some(range)
}
