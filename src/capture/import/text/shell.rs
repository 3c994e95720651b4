//! The commands of a pasted shell session: a pipe into a server, or a call of curl.

use super::heads::Fields;
use super::literal;
use super::message::Message;
use super::source::{Line, Source};
use crate::protocol::names::{header, media};

const PROGRAMS: [&str; 4] = ["curl", "curl.exe", "echo", "printf"];
const LONGEST_PROMPT: usize = 160;
/// Further lines are not read as part of the command.
const MAX_COMMAND_BYTES: usize = 1024 * 1024;
/// The options of curl that take a value and do not change the request.
const IDLE_OPTIONS: [&str; 16] = [
    "-o",
    "-w",
    "-m",
    "-D",
    "-x",
    "-c",
    "--output",
    "--write-out",
    "--max-time",
    "--dump-header",
    "--proxy",
    "--connect-timeout",
    "--resolve",
    "--cacert",
    "--cert",
    "--key",
];

pub struct Word {
    pub text: String,
    pub line: u64,
}

pub struct Command {
    pub line: u64,
    /// Without their quotes. A `|` is a word of its own.
    pub words: Vec<Word>,
}

/// Returns where the program's name begins, and whether a prompt stands before it.
pub fn program_in(text: &str) -> Option<(usize, bool)> {
    let start = &text[..text.floor_char_boundary(LONGEST_PROMPT)];
    let found = ["curl", "echo ", "printf "].iter().filter_map(|name| start.find(name)).min()?;
    let (before, program) = (text[..found].trim(), text[found..].split(' ').next()?);
    let has_prompt = before.trim_end_matches(['(', '{', ' ']).ends_with(['$', '%', '#', '>', '❯', '✗', '»'])
        || before.starts_with('➜');
    let is_command = PROGRAMS.contains(&program)
        && (has_prompt || matches!(before, "" | "(" | "{"))
        && !before.contains(['"', '\''])
        && (has_prompt || text.contains(['-', '/', '{', '\\']));
    is_command.then_some((found, has_prompt))
}

impl Command {
    /// Reads on while a quote is open or a line is continued, in the manner of sh, PowerShell or cmd.
    pub fn read(first: &Line, start: usize, source: &mut Source) -> Command {
        let mut splitter = Splitter::default();
        let mut goes_on = splitter.feed(&first.text[start..], first.number);
        while goes_on && splitter.size < MAX_COMMAND_BYTES {
            let Some(line) = source.next_if(|line| !line.is_fence()) else { break };
            let prompts = [">> ", "> ", "quote> ", "dquote> ", "pipe> "];
            let text = prompts.iter().find_map(|prompt| line.text.strip_prefix(prompt)).unwrap_or(&line.text);
            goes_on = splitter.feed(text, line.number);
        }
        splitter.end_word();
        Command { line: first.number, words: splitter.words }
    }

    pub fn is_curl(&self) -> bool {
        self.words.first().is_some_and(|program| program.text.starts_with("curl"))
    }

    /// The words of the command that the first one is piped into.
    pub fn receiver(&self) -> Option<Vec<String>> {
        let mut parts = self.words.split(|word| word.text == "|");
        let words = parts.nth(1)?.iter().map(|word| word.text.clone());
        Some(words.take_while(|word| !word.contains(['>', '<', '&', ';'])).collect())
    }
}

#[derive(Default)]
struct Splitter {
    words: Vec<Word>,
    word: Option<Word>,
    quote: Option<char>,
    size: usize,
}

impl Splitter {
    /// Returns true if the command goes on in the next line.
    fn feed(&mut self, text: &str, line: u64) -> bool {
        self.size += text.len() + 1;
        let mut chars = text.trim_end().chars().peekable();
        while let Some(c) = chars.next() {
            let c = match (self.quote, c, chars.peek().copied()) {
                (None | Some('"'), '\\' | '`' | '^', None) => return true,
                (Some('"'), '\\' | '`', Some(next @ ('"' | '\\' | '$'))) | (None, '\\', Some(next)) => {
                    chars.next();
                    next
                }
                (None, '$', Some('\'')) => continue,
                (None, '"' | '\'', _) => {
                    self.quote = Some(c);
                    self.word.get_or_insert(Word { text: String::new(), line });
                    continue;
                }
                (Some(quote), _, _) if c == quote => {
                    self.quote = None;
                    continue;
                }
                (None, '#', _) if self.word.is_none() => break,
                (None, ' ' | '\t' | '|', _) => {
                    self.end_word();
                    self.words.extend((c == '|').then(|| Word { text: "|".into(), line }));
                    continue;
                }
                _ => c,
            };
            self.word.get_or_insert(Word { text: String::new(), line }).text.push(c);
        }
        match self.word.as_mut().filter(|_| self.quote.is_some()) {
            Some(word) => word.text.push('\n'),
            None => self.end_word(),
        }
        self.quote.is_some() || self.words.last().is_some_and(|word| word.text == "|")
    }

    fn end_word(&mut self) {
        self.words.extend(self.word.take());
    }
}

#[derive(Clone, Default)]
pub enum Body {
    Absent,
    #[default]
    Unknown,
    Known(Message),
}

/// A request, as far as a command or a head shows it.
#[derive(Clone, Default)]
pub struct Sent {
    pub line: u64,
    /// Empty if unknown, like the URL.
    pub method: String,
    pub url: String,
    pub version: String,
    pub fields: Fields,
    pub has_all_headers: bool,
    pub body: Body,
    /// A command says it, and the head that `curl -v` prints may yet say more.
    pub is_command: bool,
}

impl Sent {
    /// The request that a call of curl makes.
    pub fn of_curl(command: Command) -> Sent {
        let mut sent =
            Sent { line: command.line, has_all_headers: true, body: Body::Absent, is_command: true, ..Sent::default() };
        let (mut is_json, mut words) = (false, command.words.into_iter().skip(1).take_while(|word| word.text != "|"));
        while let Some(word) = words.next() {
            let (option, attached) = split_option(&word.text);
            let mut value = || match attached {
                "" => words.next().unwrap_or(Word { text: String::new(), line: word.line }),
                text => Word { text: text.to_owned(), line: word.line },
            };
            match &*option {
                "-X" | "--request" => sent.method = value().text.to_ascii_uppercase(),
                "-I" | "--head" => sent.method = "HEAD".into(),
                "-H" | "--header" => match value().text.split_once(':') {
                    Some((name, "")) => sent.fields.unknown.push(name.to_owned()),
                    Some((name, text)) => sent.fields.add(name.trim(), text.trim()),
                    None => sent.has_all_headers = false,
                },
                "-d" | "--data" | "--data-raw" | "--data-binary" | "--json" => {
                    is_json |= option == "--json";
                    sent.body = body_of(&value());
                }
                "-u" | "--user" | "--oauth2-bearer" | "-b" | "--cookie" | "-A" | "--user-agent" => {
                    value();
                    sent.fields.unknown.extend([header::AUTHORIZATION, "cookie"].map(str::to_owned));
                }
                "-K" | "--config" => (sent.has_all_headers, sent.body) = (false, Body::Unknown),
                idle if IDLE_OPTIONS.contains(&idle) => drop(value()),
                // A variable may hold any options.
                _ if word.text.starts_with('$') && !word.text.contains('/') => sent.has_all_headers = false,
                _ if sent.url.is_empty() => sent.url = url_in(&word.text).unwrap_or_default(),
                _ => {}
            }
        }
        let has_body = !matches!(sent.body, Body::Absent);
        if sent.method.is_empty() {
            sent.method = if has_body { "POST" } else { "GET" }.into();
        }
        let (accept, kind) =
            if is_json { (media::JSON, media::JSON) } else { ("*/*", "application/x-www-form-urlencoded") };
        for (name, value) in
            [(header::ACCEPT, accept), (header::CONTENT_TYPE, kind)].into_iter().take(1 + usize::from(has_body))
        {
            if sent.has_all_headers && !sent.fields.has(name) {
                sent.fields.add(name, value);
            }
        }
        sent.fields.unknown.extend(["host", "user-agent", "content-length"].map(str::to_owned));
        sent
    }
}

/// Splits `-sXPOST` into `-X` and `POST`.
fn split_option(word: &str) -> (String, &str) {
    let letters = word.strip_prefix('-').filter(|letters| !letters.starts_with('-')).unwrap_or_default();
    match letters.find(['X', 'H', 'd', 'u', 'b', 'A', 'K', 'I', 'o', 'w', 'm', 'D', 'x', 'c']) {
        Some(at) => (format!("-{}", &letters[at..=at]), &letters[at + 1..]),
        None => (word.to_owned(), ""),
    }
}

fn url_in(word: &str) -> Option<String> {
    let is_bare = word.starts_with(char::is_alphanumeric) && word.contains([':', '/']) && !word.contains('>');
    let url = if word.contains("://") { word.to_owned() } else { format!("http://{word}") };
    url::Url::parse(&url).ok().filter(|_| is_bare && !word.contains(['$', '<', '{'])).map(String::from)
}

fn body_of(word: &Word) -> Body {
    let text = word.text.trim();
    // Windows PowerShell needs the quotes escaped even within single quotes.
    let text = if text.starts_with("{\\\"") { &literal::unescaped(text).0 } else { text };
    if literal::opens(text) { Body::Known(Message::of(literal::of_text(text, word.line).0)) } else { Body::Unknown }
}
