//! A call that is about to be sent: read from the capture, or begun from a tool's schema.

use anyhow::{Context, bail, ensure};
use serde_json::{Map, Value, json};

use super::{Destination, ResendOptions, placeholders};
use crate::protocol::Revision;
use crate::protocol::names::meta;
use crate::state::{ListKind, Transport};
use crate::syntax::json::Document;
use crate::syntax::text::quote;
use crate::tui::trace::{NOTHING, Resent, Trace, identity, label};

/// How deep the required members of a new call's arguments are written out.
const TEMPLATE_DEPTH: usize = 4;

#[derive(Clone)]
pub struct Draft {
    pub resent: Resent,
    pub params: Value,
    /// What rules and servers go by, beside the params: the revision, the client's capabilities and the server's name.
    pub revision: Option<Revision>,
    pub capabilities: Option<Value>,
    pub server_name: Option<String>,
    /// By the latest list that was seen. The fresh session's own list has the last word.
    pub is_read_only: bool,
    pub destination: Destination,
    pub transport: Option<Transport>,
    /// The key of the destination as the capture has it, before any edit.
    pub captured: String,
    /// What the user has typed in place of placeholders.
    pub secrets: Vec<String>,
}

impl Draft {
    /// The call in the row `id`, once more.
    pub fn repeating(id: u32, trace: &Trace, options: &ResendOptions) -> anyhow::Result<Draft> {
        let row = trace.row(id).context("That call has left the timeline.")?;
        let request = trace.message(row.message).context("The capture does not hold that request.")?;
        let method = request.root().get_str("method").context("A call in a batch cannot be sent again.")?;
        let is_bound = method.starts_with("tasks/") || method == "subscriptions/listen";
        ensure!(!is_bound, "{} belongs to its session, so it cannot be sent again.", quote(method));
        let params = request.root().get("params").map_or(Ok(json!({})), exactly)?;
        let Value::Object(mut params) = params else {
            bail!("Its params are not an object, so mcplint cannot send them.")
        };
        let stated = params.get("_meta").and_then(|fields| fields.get(meta::PROTOCOL_VERSION));
        let stated = stated.or(params.get("protocolVersion")).and_then(Value::as_str).and_then(Revision::parse);
        // These belong to the old session, or to one round of it.
        params.retain(|name, _| !matches!(&**name, "_meta" | "task" | "cursor" | "requestState" | "inputResponses"));
        let params = if identity::is_opening(method) { Map::new() } else { params };
        let draft = Draft::new(id, method, params.into(), trace, options)?;
        Ok(Draft { resent: Resent { repeats: id, ..draft.resent }, revision: stated.or(draft.revision), ..draft })
    }

    /// A new call of a server's tool, with the arguments that its schema requires.
    pub fn of_tool(server: u32, index: usize, trace: &Trace, options: &ResendOptions) -> anyhow::Result<Draft> {
        let tool = trace.server(server).and_then(|server| server.negotiated.tools.get_index(index));
        let listed = tool.and_then(|(_, tool)| tool.definition).context("The server does not list that tool.")?;
        let definition = listed.load(trace).and_then(|definition| definition.root().to_serde());
        let definition = definition.context("The capture does not hold that tool's definition.")?;
        let arguments = Some(template(&definition["inputSchema"], 0)).filter(Value::is_object).unwrap_or(json!({}));
        let params = json!({"name": definition["name"], "arguments": arguments});
        Draft::new(trace.owner(listed.record), "tools/call", params, trace, options)
    }

    /// `id` is a row of the server that it goes to.
    fn new(id: u32, method: &str, params: Value, trace: &Trace, options: &ResendOptions) -> anyhow::Result<Draft> {
        let origin = trace.row(id).and_then(|row| trace.resent(row.launch)).map_or(id, |resent| resent.origin);
        let row = trace.row(origin).context("That call has left the timeline.")?;
        let (server, (destination, transport)) = (trace.server_number(row), Destination::of(row, trace, options)?);
        let tool = trace.server(server).zip(params["name"].as_str());
        let listed = tool.and_then(|(server, name)| server.negotiated.tools.get(&label(name))?.definition);
        let is_read_only = match method {
            "tools/call" => listed.is_some_and(|listed| listed.is_read_only),
            "resources/read" | "prompts/get" | "completion/complete" | "ping" => true,
            method => identity::is_opening(method) || ListKind::listed_by(method).is_some(),
        };
        let resent = Resent { number: 0, server, origin, repeats: NOTHING, method: method.to_owned(), call: None };
        let (revision, captured) = (row.revisions.single(), destination.key());
        let declared = trace.server(server).and_then(|server| server.negotiated.capabilities[0].as_deref());
        let capabilities =
            declared.and_then(|text| serde_json::from_str(text).ok()).filter(|it| placeholders::first_in(it).is_none());
        let server_name = trace.server(server).and_then(|server| server.configured_name()).map(str::to_owned);
        Ok(Draft {
            resent,
            params,
            revision,
            capabilities,
            server_name,
            is_read_only,
            destination,
            transport,
            captured,
            secrets: Vec::new(),
        })
    }

    /// Such as "tools/call search".
    pub fn title(&self) -> String {
        let target = self.params["name"].as_str().or(self.params["uri"].as_str()).unwrap_or_default();
        self.masked(&label(format!("{} {target}", self.resent.method).trim_end()))
    }

    fn has_arguments(&self) -> bool {
        matches!(&*self.resent.method, "tools/call" | "prompts/get")
    }

    /// What the user may edit: the arguments of a tool or a prompt, and else all params.
    pub fn arguments(&self) -> Value {
        if self.has_arguments() {
            self.params.get("arguments").cloned().unwrap_or(json!({}))
        } else {
            self.params.clone()
        }
    }

    pub fn edit_arguments(&mut self, text: &str) -> anyhow::Result<()> {
        let edited = parsed(text)?;
        ensure!(edited.is_object(), "The arguments must be a JSON object.");
        self.secrets.extend(placeholders::filled_in(&self.arguments(), &edited));
        *(if self.has_arguments() { &mut self.params["arguments"] } else { &mut self.params }) = edited;
        Ok(())
    }

    pub fn edit_destination(&mut self, text: &str) -> anyhow::Result<()> {
        let (before, edited) = (serde_json::to_value(&self.destination)?, parsed(text)?);
        let shape = "It takes `url` and `headers`, or `command`, `folder` and `env`, all in strings.";
        self.destination = serde_json::from_value(edited.clone()).ok().context(shape)?;
        self.secrets.extend(placeholders::filled_in(&before, &edited));
        Ok(())
    }

    /// The name of an argument that holds a placeholder, which is never sent.
    pub fn redacted_argument(&self) -> Option<String> {
        placeholders::first_in(&self.params).map(|path| quote(path.strip_prefix("arguments.").unwrap_or(&path)))
    }

    /// For the screen, which does not show what was typed in a secret's place.
    pub fn masked(&self, text: &str) -> String {
        let spellings = |secret: &String| {
            let in_json = Value::from(secret.as_str()).to_string();
            [secret.clone(), in_json[1..in_json.len() - 1].to_owned(), secret.replace('\'', r"'\''")]
        };
        self.secrets.iter().flat_map(spellings).fold(text.to_owned(), |text, secret| text.replace(&secret, "(secret)"))
    }
}

fn parsed(text: &str) -> anyhow::Result<Value> {
    if let Err(error) = serde_json::from_str::<Value>(text) {
        bail!("That is not JSON: {error}.");
    }
    exactly(Document::parse(text.to_owned()).ok().context("That is not JSON.")?.root())
}

/// The client's JSON holds no integer over 64 bits and no repeated member, and a changed value would be another call.
fn exactly(value: crate::syntax::json::Value) -> anyhow::Result<Value> {
    let is_same = |copy: &Value| {
        let copy = Document::parse(copy.to_string());
        copy.is_ok_and(|copy| identity::of_value(copy.root(), 0) == identity::of_value(value, 0))
    };
    value.to_serde().filter(is_same).context("It holds a value that mcplint cannot send unchanged.")
}

/// A value to start from: the schema's own suggestion, or else an empty one of its type.
fn template(schema: &Value, depth: usize) -> Value {
    let suggested = [&schema["default"], &schema["const"], &schema["enum"][0], &schema["examples"][0]];
    if let Some(value) = suggested.into_iter().find(|value| !value.is_null()) {
        return value.clone();
    }
    let branch = [&schema["anyOf"][0], &schema["oneOf"][0]].into_iter().find(|branch| branch.is_object());
    match schema["type"].as_str().or(schema["type"][0].as_str()) {
        Some("string") => json!(""),
        Some("integer" | "number") => schema.get("minimum").cloned().unwrap_or(json!(0)),
        Some("boolean") => json!(false),
        Some("array") => json!([]),
        None if depth > 0 && depth < TEMPLATE_DEPTH => branch.map_or(json!({}), |branch| template(branch, depth + 1)),
        _ => {
            let is_required =
                |name: &str| schema["required"].as_array().is_some_and(|all| all.iter().any(|it| it == name));
            let properties = schema["properties"].as_object().filter(|_| depth < TEMPLATE_DEPTH).into_iter().flatten();
            let wanted = properties.filter(|(name, property)| is_required(name) || !property["default"].is_null());
            wanted.map(|(name, property)| (name.clone(), template(property, depth + 1))).collect()
        }
    }
}
