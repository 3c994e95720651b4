//! Lists, resources, prompts, completion, logging and subscriptions.

use serde_json::{Value, json};

use super::{ask, lacks, provoke, words};
use crate::probe::{OrSkip, Outcome, Plan, Probe, Server};
use crate::protocol::Revision;
use crate::protocol::names::meta;
use crate::state::ListKind;

pub const MISSING_URI: &str = "mcplint-missing://mcplint.invalid/none";
/// How many resources, templates and prompts are fetched, of each.
const SAMPLED: usize = 10;
const HOST: &str = "mcplint.invalid";

pub fn plan(server: &Server, plan: &mut Plan) {
    lists(server, plan);
    resources(server, plan);
    prompts(server, plan);
    completion(server, plan);
    logging(server, plan);
    if server.is_stateless() {
        plan.case("subscription", subscription);
    }
}

fn lists(server: &Server, plan: &mut Plan) {
    plan.case("invalid-cursor", |probe| {
        probe
            .server()
            .lists()
            .try_for_each(|list| ask(probe, list.method(), json!({"cursor": "mcplint: not a cursor"})))
    })
    .unless(server.lists().next().is_none(), "the server declares no tools, resources or prompts");
    let undeclared = undeclared_requests(server);
    let is_empty = undeclared.is_empty();
    plan.case("undeclared-features", move |probe| {
        undeclared.iter().try_for_each(|(method, params)| provoke(probe, method, params.clone()))
    })
    .unless(is_empty, "the server declares every feature, so there is no undeclared one to ask for");
}

fn undeclared_requests(server: &Server) -> Vec<(&'static str, Value)> {
    let lists = ListKind::ALL.into_iter().filter(|list| !server.offers(*list));
    let mut requests = Vec::from_iter(lists.map(|list| (list.method(), json!({}))));
    if server.revision >= Revision::V2025_03_26 && !server.declares("/completions") {
        requests.push(("completion/complete", completing(&prompt_reference("mcplint-missing"), "name")));
    }
    if !server.is_stateless() && !server.declares("/logging") {
        requests.push(("logging/setLevel", json!({"level": "debug"})));
    }
    requests
}

fn resources(server: &Server, plan: &mut Plan) {
    let (is_undeclared, why) = (!server.declares("/resources"), lacks("resources"));
    plan.case("read-resources", read_resources)
        .unless(is_undeclared, &why)
        .unless(server.resources.is_empty() && server.templates.is_empty(), "the server lists no resources");
    plan.case("missing-resource", |probe| ask(probe, "resources/read", json!({"uri": MISSING_URI})))
        .unless(is_undeclared, &why);
    plan.case("invalid-resource-uri", |probe| provoke(probe, "resources/read", json!({"uri": "mcplint-not-a-uri"})))
        .unless(is_undeclared, &why);
    if !server.is_stateless() {
        plan.case("resource-subscription", |probe| {
            let params = json!({"uri": first_uri(&probe.server()).or_skip("the server lists no resources")?});
            ask(probe, "resources/subscribe", params.clone())?;
            ask(probe, "resources/unsubscribe", params)
        })
        .unless(!server.declares("/resources/subscribe"), &lacks("resources.subscribe"));
    }
}

pub fn read_resources(probe: &mut Probe) -> Outcome {
    let server = probe.server();
    let listed = server.resources.iter().filter_map(|resource| Some(resource["uri"].as_str()?.to_owned()));
    let expanded = server.templates.iter().filter_map(|template| expand(template["uriTemplate"].as_str()?));
    let mut uris = listed.take(SAMPLED).chain(expanded.take(SAMPLED));
    uris.try_for_each(|uri| ask(probe, "resources/read", json!({"uri": uri})))
}

/// Only simple variables are filled in, and never those of a web address that the server might fetch.
fn expand(template: &str) -> Option<String> {
    let mut parts = template.split('{');
    let is_web = |start: &str| start.to_ascii_lowercase().starts_with("http");
    let mut uri = parts.next().filter(|start| start.contains(':') && !is_web(start))?.to_owned();
    for part in parts {
        let is_simple = |name: &str| name.chars().all(|c| c.is_alphanumeric() || c == '_');
        let (name, rest) = part.split_once('}').filter(|(name, _)| is_simple(name))?;
        let is_host = uri.split_once("://").is_some_and(|(_, authority)| !authority.contains(['/', ':', '?']));
        uri.push_str(if is_host { HOST } else { argument(name) });
        uri.push_str(rest);
    }
    Some(uri)
}

/// A harmless value for an argument. The default is a digit, since servers often parse the value as a number.
fn argument(name: &str) -> &'static str {
    let mentions = |words: &[&str]| words.iter().any(|word| name.to_ascii_lowercase().contains(word));
    if mentions(&["url", "uri", "link", "endpoint"]) {
        "https://mcplint.invalid/"
    } else if mentions(&["host", "domain", "server", "address"]) {
        HOST
    } else {
        "1"
    }
}

fn first_uri(server: &Server) -> Option<Value> {
    server.resources.iter().map(|resource| resource["uri"].clone()).find(Value::is_string)
}

fn prompts(server: &Server, plan: &mut Plan) {
    let (is_undeclared, why) = (!server.declares("/prompts"), lacks("prompts"));
    plan.case("get-prompts", get_prompts)
        .unless(is_undeclared, &why)
        .unless(server.prompts.is_empty(), "the server lists no prompts");
    plan.case("unknown-prompt", |probe| ask(probe, "prompts/get", json!({"name": "mcplint-missing"})))
        .unless(is_undeclared, &why);
    let demanding = server.prompts.iter().find(|prompt| required(prompt).next().is_some());
    let params = json!({"name": demanding.map(|prompt| &prompt["name"]), "arguments": {}});
    plan.case("missing-prompt-argument", move |probe| ask(probe, "prompts/get", params.clone()))
        .unless(is_undeclared, &why)
        .unless(demanding.is_none(), "no prompt requires an argument");
}

pub fn get_prompts(probe: &mut Probe) -> Outcome {
    probe.server().prompts.iter().take(SAMPLED).try_for_each(|prompt| {
        let arguments =
            serde_json::Map::from_iter(required(prompt).map(|name| (name.to_owned(), json!(argument(name)))));
        ask(probe, "prompts/get", json!({"name": prompt["name"], "arguments": arguments}))
    })
}

fn required(prompt: &Value) -> impl Iterator<Item = &str> {
    let arguments = prompt["arguments"].as_array().into_iter().flatten();
    arguments.filter(|argument| argument["required"] == true).filter_map(|argument| argument["name"].as_str())
}

fn completion(server: &Server, plan: &mut Plan) {
    let (is_undeclared, why) = (!server.declares("/completions"), lacks("completions"));
    let of_prompts = server.prompts.iter().filter_map(|prompt| {
        Some(completing(&prompt_reference(prompt["name"].as_str()?), prompt["arguments"][0]["name"].as_str()?))
    });
    let of_templates = server.templates.iter().filter_map(|template| {
        let uri = template["uriTemplate"].as_str()?;
        let (name, _) = uri.split_once('{')?.1.split_once('}')?;
        let name = name.trim_matches(|c: char| !c.is_alphanumeric() && c != '_');
        Some(completing(&json!({"type": "ref/resource", "uri": uri}), name))
    });
    let all = Vec::from_iter(of_prompts.take(SAMPLED).chain(of_templates.take(SAMPLED)));
    let is_empty = all.is_empty();
    plan.case("completion", move |probe| {
        all.iter().try_for_each(|params| ask(probe, "completion/complete", params.clone()))
    })
    .unless(is_undeclared, &why)
    .unless(is_empty, "no prompt or template has an argument");
    let unknown = || completing(&prompt_reference("mcplint-missing"), "name");
    plan.case("unknown-completion", move |probe| ask(probe, "completion/complete", unknown()))
        .unless(is_undeclared, &why);
    plan.case_with("malformed-completion", words(&["ref", "argument"]), move |probe, kept| {
        let kept = kept.as_str().unwrap_or_default();
        provoke(probe, "completion/complete", json!({kept: unknown()[kept]}))
    })
    .unless(is_undeclared, &why);
}

fn prompt_reference(name: &str) -> Value {
    json!({"type": "ref/prompt", "name": name})
}

fn completing(reference: &Value, argument: &str) -> Value {
    json!({"ref": reference, "argument": {"name": argument, "value": ""}})
}

fn logging(server: &Server, plan: &mut Plan) {
    plan.case("unknown-log-level", |probe| {
        if !probe.revision().is_stateless() {
            return provoke(probe, "logging/setLevel", json!({"level": "mcplint"}));
        }
        let request = probe.ordinary().edit(|message| message["params"]["_meta"][meta::LOG_LEVEL] = json!("mcplint"));
        probe.send_droppable(request).map(drop)
    })
    .unless(!server.declares("/logging"), &lacks("logging"));
}

/// Asks for just what the server declares, so that anything else it sends is unasked.
fn subscription(probe: &mut Probe) -> Outcome {
    let server = probe.server();
    let kinds = ["tools", "prompts", "resources"].into_iter();
    let changing = kinds.filter(|kind| server.declares(&format!("/{kind}/listChanged")));
    let mut filter = Value::from_iter(changing.map(|kind| (format!("{kind}ListChanged"), true)));
    if let Some(uri) = first_uri(&server).filter(|_| server.declares("/resources/subscribe")) {
        filter["resourceSubscriptions"] = json!([uri]);
    }
    filter.as_object().filter(|filter| !filter.is_empty()).or_skip("the server declares nothing to subscribe to")?;
    listen_briefly(probe, filter, |_| {})
}

/// Opens a subscription with the `change` made to its request, and closes it after its first message.
pub fn listen_briefly(probe: &mut Probe, filter: Value, change: impl FnOnce(&mut Value)) -> Outcome {
    let before = probe.subscription_messages();
    let pending = probe.start(probe.request("subscriptions/listen", json!({"notifications": filter})).edit(change))?;
    if !probe.await_either(pending, |probe, _| probe.subscription_messages() > before)? {
        return probe.collect_or_time_out(pending).map(drop);
    }
    probe.check_alive()?;
    probe.cancel(pending).map(drop)
}

#[cfg(test)]
mod tests {
    use super::expand;

    #[test]
    fn a_template_never_gets_a_host_that_exists() {
        for (template, expected) in [
            ("ftp://{a}/{b}", Some("ftp://mcplint.invalid/1")),
            ("db://user@{a}:{port}", Some("db://user@mcplint.invalid:1")),
            ("notes://page/{number}/{hostName}", Some("notes://page/1/mcplint.invalid")),
            ("HTTPS://example.com/{page}", None),
            ("file:///{+path}", None),
        ] {
            assert_eq!(expand(template).as_deref(), expected);
        }
    }
}
