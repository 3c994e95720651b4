//! The user's side of a call: progress on stderr, and answers from the flags or the terminal. None is ever made up.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Context;
use serde_json::{Value, json};
use url::Url;

use super::arguments::{self, Given};
use super::listing::{is_required, placeholder};
use crate::cli::login::open_in_browser;
use crate::cli::output::{print_line, print_warning};
use crate::cli::prompt::Prompt;
use crate::probe::{ProbeContext, User};
use crate::protocol::Side;
use crate::sync::lock;
use crate::syntax::json::unquoted;
use crate::syntax::text::{printable, quote, shorten, tidy};

const HEADING: &str = "Answers to the server";
/// After this many lines of progress and logs, one more is shown in each interval.
const UNTHROTTLED_LINES: usize = 50;
const LINE_INTERVAL: Duration = Duration::from_secs(1);
const SHOWN_CHARS: usize = 2000;

#[derive(clap::Args)]
pub struct AnswerArgs {
    /// Fill in this field of any form that has it (repeatable)
    #[arg(long, value_name = "NAME=VALUE", help_heading = HEADING)]
    answer: Vec<String>,
    /// Accept each form that needs no further answer, and each URL that the server asks you to visit
    #[arg(long, help_heading = HEADING)]
    accept: bool,
    /// Give this text when the server asks for a model's answer
    #[arg(long, value_name = "TEXT", help_heading = HEADING)]
    sampling_answer: Option<String>,
    /// Never ask on the terminal, and decline what these flags do not answer
    #[arg(long, help_heading = HEADING)]
    pub no_input: bool,
}

pub struct Answers {
    fields: Given,
    accepts: bool,
    sampled: Option<String>,
    may_ask: bool,
}

impl AnswerArgs {
    pub fn read(&self) -> anyhow::Result<Answers> {
        let fields = Given::read(None, self.answer.iter().map(String::as_str)).context("cannot read --answer")?;
        Ok(Answers { fields, accepts: self.accept, sampled: self.sampling_answer.clone(), may_ask: !self.no_input })
    }

    /// Sampling is declared only if it can be answered, so that a server may do without it.
    pub fn capabilities(&self, is_interrupted: &Arc<AtomicBool>) -> Value {
        let can_sample = self.sampling_answer.is_some() || !self.no_input && Prompt::new(is_interrupted).is_some();
        json!({"elicitation": {"form": {}, "url": {}}, "sampling": can_sample.then(|| json!({}))})
    }
}

pub struct Console {
    context: Arc<ProbeContext>,
    answers: Answers,
    prompt: Option<Prompt>,
    /// The arguments and answers so far, whose secrets the server may repeat.
    sent: Mutex<Vec<Value>>,
    printed: Mutex<Printed>,
}

#[derive(Default)]
struct Printed {
    lines: usize,
    latest: Option<(String, Instant)>,
}

impl User for Console {
    fn answer(&self, method: &str, params: &Value) -> Option<Value> {
        if method == "sampling/createMessage" {
            let content = json!({"type": "text", "text": self.sample(params)?});
            return Some(json!({"role": "assistant", "content": content, "model": "user", "stopReason": "endTurn"}));
        }
        print_line(&format!("The server asks: {}", self.shown(params["message"].as_str().unwrap_or_default())));
        let answer = match params["url"].as_str().filter(|_| params["mode"] == "url") {
            Some(url) => self.visit(url),
            None => self.fill_in(&params["requestedSchema"]),
        };
        Some(answer.unwrap_or_else(|| json!({"action": "cancel"})))
    }

    fn notify(&self, notification: &Value) {
        let params = &notification["params"];
        let optional = |lead: &str, value: &Value| {
            if value.is_null() { String::new() } else { lead.to_owned() + &unquoted(value) }
        };
        let number = |value: &Value| value.as_f64().map_or(Value::Null, |number| number.to_string().into());
        let line = match notification["method"].as_str().unwrap_or_default() {
            "notifications/progress" => {
                let (done, total) = (unquoted(&number(&params["progress"])), optional("/", &number(&params["total"])));
                format!("progress {done}{total}{}", optional(": ", &params["message"]))
            }
            "notifications/message" => format!("log {}: {}", unquoted(&params["level"]), unquoted(&params["data"])),
            "notifications/tasks/status" | "notifications/tasks" => {
                format!("task {}{}", unquoted(&params["status"]), optional(": ", &params["statusMessage"]))
            }
            _ => return,
        };
        let mut printed = lock(&self.printed);
        let is_too_soon = |at: &Instant| printed.lines >= UNTHROTTLED_LINES && at.elapsed() < LINE_INTERVAL;
        if !printed.latest.as_ref().is_some_and(|(latest, at)| *latest == line || is_too_soon(at)) {
            print_line(&self.shown(&line));
            *printed = Printed { lines: printed.lines + 1, latest: Some((line, Instant::now())) };
        }
    }
}

impl Console {
    pub fn new(context: &Arc<ProbeContext>, answers: Answers) -> Console {
        let prompt = Prompt::new(&context.is_interrupted).filter(|_| answers.may_ask);
        Console { context: Arc::clone(context), answers, prompt, sent: Mutex::default(), printed: Mutex::default() }
    }

    pub fn note_sent(&self, values: &Value) {
        lock(&self.sent).push(values.clone());
    }

    /// A copy of what the server has listed, from which a message may quote.
    pub fn redacted(&self, listed: &Value) -> Value {
        let response = json!({"jsonrpc": "2.0", "id": 1, "result": listed});
        self.context.text_redactor().redact_message(Side::Server, &response)["result"].clone()
    }

    /// A server's words on one line, redacted as the capture is.
    pub fn shown(&self, text: &str) -> String {
        let mut redactor = self.context.text_redactor();
        let sent = json!({"name": "", "arguments": {"sent": *lock(&self.sent)}});
        redactor
            .redact_message(Side::Client, &json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": sent}));
        let said =
            redactor.redact_message(Side::Server, &json!({"jsonrpc": "2.0", "id": 1, "error": {"message": text}}));
        let lines = said["error"]["message"].as_str().unwrap_or_default().lines();
        tidy(&Vec::from_iter(lines.map(str::trim)).join(" "), SHOWN_CHARS)
    }

    /// Returns `None` if the user breaks off.
    fn fill_in(&self, form: &Value) -> Option<Value> {
        let fields = form["properties"].as_object().cloned().unwrap_or_default();
        let mut content = match self.answers.fields.only(|name| fields.contains_key(name)).typed(form) {
            Ok(Value::Object(content)) => content,
            other => return Some(decline(&format!("in --answer, {}", other.err().unwrap_or_default()))),
        };
        let is_meant = self.answers.accepts || !content.is_empty();
        let lacks = |name: &&String| is_required(form, name) && !content.contains_key(*name);
        let missing = Vec::from_iter(fields.keys().filter(lacks).filter(|name| fields[*name].get("default").is_none()));
        let open = Vec::from_iter(fields.iter().filter(|(name, _)| !content.contains_key(*name)));
        match &self.prompt {
            _ if is_meant && missing.is_empty() => {}
            Some(prompt) if !prompt.confirm("Accept?", !fields.is_empty())? => {
                return Some(json!({"action": "decline"}));
            }
            Some(prompt) => {
                for (name, field) in open {
                    content.extend(ask_for(prompt, name, field, form)?.map(|value| (name.clone(), value)));
                }
            }
            None => {
                let flag = |name: &&String| format!("--answer {name}={}", placeholder(&fields[*name], form));
                let flags = Some(Vec::from_iter(missing.iter().map(flag)).join(" ")).filter(|flags| !flags.is_empty());
                return Some(decline(&format!("to accept it, add {}", flags.as_deref().unwrap_or("--accept"))));
            }
        }
        for (name, default) in fields.iter().filter_map(|(name, field)| Some((name, field.get("default")?))) {
            if !default.is_null() {
                content.entry(name).or_insert(default.clone());
            }
        }
        let content = Value::Object(content);
        self.note_sent(&content);
        let misfit = arguments::misfit(&content, form, "answer");
        Some(misfit.map_or(json!({"action": "accept", "content": content}), |misfit| decline(&misfit)))
    }

    /// The URL is opened only after the user has seen all of it and agreed.
    fn visit(&self, url: &str) -> Option<Value> {
        let Some(url) = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https")) else {
            return Some(decline("it names no web page"));
        };
        print_line(&format!("It wants you to visit {}", printable(url.as_str())));
        match &self.prompt {
            _ if self.answers.accepts => {}
            None => return Some(decline("to accept it, add --accept")),
            Some(prompt) => {
                if !prompt.confirm(&format!("Open {} in the browser?", quote(url.host_str()?)), false)? {
                    return Some(json!({"action": "decline"}));
                }
                open_in_browser(&url);
                prompt.line("Press Enter when you are done there. ")?;
            }
        }
        Some(json!({"action": "accept"}))
    }

    fn sample(&self, params: &Value) -> Option<String> {
        let content =
            &params["messages"].as_array().and_then(|messages| messages.last()).unwrap_or(&Value::Null)["content"];
        let question = content["text"].as_str().or(content[0]["text"].as_str()).unwrap_or_default();
        print_line(&format!("The server asks for a model's answer to: {}", self.shown(question)));
        let typed =
            || self.prompt.as_ref()?.line("Type an answer, or nothing to decline: ").filter(|line| !line.is_empty());
        let answer = self.answers.sampled.clone().or_else(typed);
        if answer.is_none() && self.prompt.is_none() {
            print_warning("declined; to answer it, add --sampling-answer TEXT");
        }
        answer
    }
}

/// Asks until the value fits. Returns `Some(None)` for a field that is left as it is.
fn ask_for(prompt: &Prompt, name: &str, field: &Value, form: &Value) -> Option<Option<Value>> {
    let may_be_left = !is_required(form, name) || field.get("default").is_some();
    let described = field["description"].as_str().map(|text| format!(", {}", shorten(text, 200))).unwrap_or_default();
    let default =
        field.get("default").map_or(if may_be_left { " [optional]" } else { "" }.to_owned(), |it| format!(" [{it}]"));
    let (is_list, one) = (field["type"] == "array", field.get("items").unwrap_or(field));
    let kind = placeholder(one, form) + if is_list { ", separated by commas" } else { "" };
    let question = format!("  {}: ", printable(&format!("{name} ({kind}{described}){default}")));
    loop {
        let line = prompt.line(&question)?;
        if line.is_empty() && may_be_left {
            return Some(None);
        }
        let convert = |text: &str| arguments::convert(text, &arguments::alternatives(form, [one]), form);
        let value = if is_list { line.split(',').map(|item| convert(item.trim())).collect() } else { convert(&line) };
        let misfit = |value: &Value| arguments::misfit(value, field, name);
        match value.as_ref().map(misfit) {
            Ok(None) => return Some(value.ok()),
            Ok(Some(why)) => print_line(&format!("  {why}")),
            Err(_) => print_line(&format!("  That is not a valid {}.", printable(&kind))),
        }
    }
}

fn decline(why: &str) -> Value {
    print_warning(&format!("declined; {}", printable(why)));
    json!({"action": "decline"})
}
