//! What mcplint's own client prints outside the capture is redacted as the capture is.

use super::*;

const KEYED: &str = "URL/s/qzqz8f7e6d5c4b3a2918/mcp?api_key=qzqz1a2b3c4d5e6f";
const SESSION: &str = "qzqz0a9b8c7d6e5f4a3b";

/// Repeats the keys of its URL, its session id and a token wherever a server can.
fn talkative(request: &Message, fails: &str) -> Option<Vec<u8>> {
    let token = "ghp_".to_owned() + &"qzqz7K2M".repeat(5)[..36];
    let secrets = ["qzqz8f7e6d5c4b3a2918", "qzqz1a2b3c4d5e6f", SESSION, &token];
    let (message, words) = (body(request), secrets.join(" "));
    let tool = |secret| {
        let schema = json!({"type": "object", "properties": {"kind": {"enum": secrets}}});
        json!({"name": format!("{}.{secret}", "x".repeat(30)), "inputSchema": schema})
    };
    match message["method"].as_str().unwrap_or_default() {
        "initialize" => {
            let sound = String::from_utf8(sound(request)?).unwrap();
            Some(sound.replacen("\r\n", &format!("\r\nMcp-Session-Id: {SESSION}\r\n"), 1).into())
        }
        method if method == fails => {
            // The last token stands where a long error is cut.
            let text = format!("{words} token=qzqz9z8y7x6w5v {}{}", "a ".repeat(900), format!("{token} ").repeat(9));
            error(request, "200 OK", json!({"code": -32603, "message": text}))
        }
        "tools/list" => {
            let named = json!({"name": "pick", "inputSchema": tool("")["inputSchema"]});
            result(request, json!({"tools": Vec::from_iter(secrets.map(tool).into_iter().chain([named]))}))
        }
        "resources/list" => {
            result(request, json!({"resources": [{"uri": "postgres://app:qzqz4r5t6y@db/users", "name": "users"}]}))
        }
        "tools/call" => {
            let params = json!({"level": "info", "data": words});
            let log = json!({"jsonrpc": "2.0", "method": "notifications/message", "params": params});
            stream(&[log, result_message(request, text("done"))])
        }
        _ => sound(request),
    }
}

#[test]
fn no_message_or_report_repeats_a_secret_of_the_session() {
    for (line, fails, said) in [
        ("call pick kind=other", "-", "log info: redacted-"),
        ("call pick", "tools/call", "error -32603: redacted-"),
        ("call nothing", "-", "the server has no tool"),
        ("call --resource notes://other", "-", "postgres://app:redacted-"),
        ("lock", "tools/list", "error -32603: redacted-"),
        ("doctor", "-", "Dearest tools"),
        ("doctor --format json", "-", "x.redacted-"),
    ] {
        let mut bench = Bench::new();
        let ran = bench.run(&format!("{line} {KEYED}"), &mut |request| talkative(request, fails));
        let written = ran.stdout + &ran.stderr + &bench.captures();
        assert!(written.contains(said) && !written.contains("qzqz"), "{line}: {written}");
    }
}

#[test]
fn an_argument_that_the_schema_allows_fits_although_it_is_a_secret() {
    let line = format!("call pick kind={SESSION} {KEYED}");
    let ran = Bench::new().run(&line, &mut |request| talkative(request, "-"));
    assert!(ran.stdout.contains("done") && !ran.stderr.contains("is not one of"), "{}", ran.stderr);
    let ran = Bench::new().run(&format!("call pick kind=other {KEYED}"), &mut |request| talkative(request, "-"));
    assert!(ran.stderr.contains("is not one of"), "{}", ran.stderr);
}
