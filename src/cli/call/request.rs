//! What the user asks of the server, checked against what the server lists before it is sent.

use serde_json::{Map, Value, json};

use super::arguments::{self, Given};
use super::user::Console;
use crate::cli::output::print_warning;
use crate::probe::{ClientSession, Completed, Failure, Listing};
use crate::state::ListKind;
use crate::syntax::text::quote;

pub enum Request {
    List,
    Tool(String, Given),
    Prompt(String, Given),
    Resource(String),
}

impl Request {
    /// With `force`, a name or an argument that the server does not list is sent all the same.
    pub fn send(&self, session: &mut ClientSession, console: &Console, force: bool) -> Result<Completed, Failure> {
        match self {
            Request::List => list(session),
            Request::Tool(name, given) => {
                let tool = find(session, ListKind::Tools, name, console, force)?;
                let arguments = checked(given, &tool["inputSchema"], console, force)?;
                session.call_tool(name, arguments)
            }
            Request::Prompt(name, given) => {
                let prompt = find(session, ListKind::Prompts, name, console, force)?;
                let mut arguments = checked(given, &prompt_schema(&prompt), console, force)?;
                let values = arguments.as_object_mut().into_iter().flat_map(Map::values_mut);
                values.filter(|value| !value.is_string()).for_each(|value| *value = value.to_string().into());
                session.request("prompts/get", json!({"name": name, "arguments": arguments}))
            }
            Request::Resource(uri) => {
                let read = session.request("resources/read", json!({"uri": uri}));
                // A server need not list all that it can read, so the list only explains a refusal.
                let is_refused = matches!(read, Err(Failure::Error(_)));
                let listing = if is_refused { session.list(ListKind::Resources) } else { Listing::default() };
                if !listing.items.is_empty() && listing.items.iter().all(|item| item["uri"] != *uri) {
                    let advice = advice(uri, &listing, ListKind::Resources, console);
                    print_warning(&format!("the server lists no such resource{advice}"));
                }
                read
            }
        }
    }
}

/// A list that fails leaves the others of use, unless it is that of the tools.
fn list(session: &mut ClientSession) -> Result<Completed, Failure> {
    let mut result = Map::new();
    for kind in ListKind::ALL {
        let Listing { items, failure, .. } = session.list(kind);
        match failure {
            Some(Failure::Error(_)) if kind != ListKind::Tools => result.extend([("isError".to_owned(), json!(true))]),
            Some(failure) => return Err(failure),
            None => result.extend([(kind.members().0.to_owned(), items.into())]),
        }
    }
    let result = Value::Object(result);
    Ok(Completed { text: result.to_string(), result })
}

/// Returns null for an entry that is to be asked for although it is not listed.
fn find(
    session: &mut ClientSession,
    kind: ListKind,
    name: &str,
    console: &Console,
    force: bool,
) -> Result<Value, Failure> {
    let (listing, noun) = (session.list(kind), if kind == ListKind::Tools { "tool" } else { "prompt" });
    match (listing.items.iter().find(|item| item["name"] == name), &listing.failure) {
        (Some(item), _) => Ok(item.clone()),
        (None, Some(Failure::Error(_))) => Ok(Value::Null),
        (None, Some(failure)) => Err(failure.clone()),
        (None, None) if force => Ok(Value::Null),
        (None, None) => Err(Failure::Other(match listing.items[..] {
            [] => format!("the server offers no {noun}s. To ask for {} anyway, add --force", quote(name)),
            _ => format!("the server has no {noun} {}{}", quote(name), advice(name, &listing, kind, console)),
        })),
    }
}

fn advice(name: &str, listing: &Listing, kind: ListKind, console: &Console) -> String {
    let names = console.redacted(&listing.items.iter().map(|item| item[kind.members().1].clone()).collect());
    arguments::advice(name, &Vec::from_iter(names.as_array().into_iter().flatten().filter_map(Value::as_str)))
}

/// Arguments that merely do not fit are sent, since the user may want to see what the server makes of them.
fn checked(given: &Given, schema: &Value, console: &Console, force: bool) -> Result<Value, Failure> {
    let arguments = given.typed(schema).map_err(Failure::Other)?;
    console.note_sent(&arguments);
    if arguments::unknown(&arguments, schema).is_empty() && arguments::misfit(&arguments, schema, "").is_none() {
        return Ok(arguments);
    }
    // The messages quote the schema. Its redacted copy cannot decide, since it may refuse what the server takes.
    let schema = &console.redacted(schema);
    for unknown in arguments::unknown(&arguments, schema) {
        if unknown.is_mistake && !force {
            return Err(Failure::Other(format!("{} (--force sends it as it is)", unknown.message)));
        }
        print_warning(&unknown.message);
    }
    arguments::misfit(&arguments, schema, "arguments").iter().for_each(|misfit| print_warning(misfit));
    Ok(arguments)
}

/// The arguments of a prompt are all strings.
fn prompt_schema(prompt: &Value) -> Value {
    let listed = || prompt["arguments"].as_array().into_iter().flatten().filter(|it| it["name"].is_string());
    let properties = listed().map(|it| (it["name"].as_str().unwrap_or_default(), json!({"type": "string"})));
    let required = listed().filter(|it| it["required"] == true).map(|it| it["name"].clone());
    json!({"properties": Value::from_iter(properties), "required": Value::from_iter(required)})
}
