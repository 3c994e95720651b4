//! `mcplint call` takes the exam's logins.

use std::process::Command;

use super::http::Request;
use super::{Room, context, items, json, text, variable};

/// The optional extensions that mcplint's client lacks.
const NOT_BUILT: [&str; 4] = [
    "auth/client-credentials-jwt",
    "auth/cross-app-access-complete-flow",
    "auth/enterprise-managed-authorization",
    "auth/dpop-nonce",
];

fn arguments(test: &str) -> [String; 3] {
    ["--exact".to_owned(), format!("exam::own_client::{test}"), "--ignored".to_owned()]
}

#[test]
fn our_own_client_passes_every_login_that_it_has() {
    let room = Room::new();
    let mut command = room.exam(&["--area", "authorization", "--format", "json", "--timeout", "120", "--"]);
    let report = json(&command.arg(std::env::current_exe().unwrap()).args(arguments("call")).output().unwrap());
    let scenarios = items(&report["scenarios"])
        .iter()
        .filter(|it| !NOT_BUILT.iter().any(|name| text(&it["name"]).starts_with(name)));
    let (passed, failed): (Vec<_>, Vec<_>) = scenarios.partition(|it| it["score"] == 1.0);
    let logs = String::from_iter(failed.iter().take(3).map(|it| std::fs::read_to_string(text(&it["log"])).unwrap()));
    assert!(failed.is_empty() && passed.len() > 50, "{} passed\n{failed:#?}\n{logs}", passed.len());
}

#[test]
#[ignore = "the exam runs it"]
fn call() {
    let (url, name) = (variable("MCP_URL"), variable("MCP_CONFORMANCE_SCENARIO"));
    if url.is_empty() || NOT_BUILT.contains(&name.as_str()) {
        return;
    }
    let (context, own) = (context(), std::env::current_exe().unwrap());
    let mut command = Command::new(env!("CARGO_BIN_EXE_mcplint"));
    command.args(["call", "test-tool", &url, "--revision", &variable("MCP_CONFORMANCE_PROTOCOL_VERSION")]);
    command.arg(if name.contains("client-credentials") { "--client-credentials" } else { "--login" });
    for (member, flag) in
        [("client_id", "--client-id"), ("client_metadata_url", "--client-metadata-url"), ("ca_file", "--ca-cert")]
    {
        command.args(context[member].as_str().into_iter().flat_map(|value| [flag, value]));
    }
    let browser = arguments("browser");
    let browser = shlex::try_join([own.to_str().unwrap()].into_iter().chain(browser.iter().map(String::as_str)));
    command.env("BROWSER", browser.unwrap()).env("MCPLINT_CLIENT_SECRET", text(&context["client_secret"]));
    command.status().unwrap();
}

#[test]
#[ignore = "it stands for the browser"]
fn browser() {
    let Some(url) = std::env::args().next_back().filter(|word| word.starts_with("http")) else { return };
    let consent = Request::new("GET", &url).send().unwrap();
    Request::new("GET", consent.header("Location").unwrap()).send().unwrap();
}
