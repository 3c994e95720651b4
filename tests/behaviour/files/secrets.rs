use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use super::*;

const FLAGS: [&str; 6] =
    ["--redact-header", "X-Tenant", "--redact-path", "$.params.arguments.pin", "--redact-pattern", r"card (\S+)"];

/// A capture with a different marker wherever a secret can stand. Most are too short to be
/// learned, so each place has to be recognised by itself.
fn planted() -> String {
    let frame = |exchange: u64, from: &str, kind: &str, text: &str| json!({"type": "frame", "exchange": exchange, "from": from, "kind": kind, "text": text});
    let request = |exchange: u64, url: &str, headers| json!({"type": "request", "exchange": exchange, "method": "POST", "url": url, "headers": pairs(headers)});
    let response = |exchange: u64, headers| json!({"type": "response", "exchange": exchange, "status": 200, "headers": pairs(headers)});
    let basic = format!("Basic {}", BASE64.encode("client:QQ-basic-01"));
    let wrapped = format!("=?base64?{}?=", BASE64.encode("QQ-access/01"));
    let to_token =
        [("Authorization", &*basic), ("Cookie", "a=QQ8; b=\"QQ9\""), ("Proxy-Authorization", "QQ10"), ("DPoP", "QQ11")];
    let to_server = [
        ("authorization", "Bearer QQ-access/01"),
        ("X-Api-Key", "QQ26"),
        ("X-Tenant", "QQ27"),
        ("Mcp-Name", &wrapped),
        ("Mcp-Param-Pin", "QQ28"),
    ];
    let call = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"QQ-access/01","arguments":{"pin":"QQ28","note":"card QQ29"}}}"#;
    lines(&[
        json!({"type": "capture", "version": 1, "creator": {"name": "test", "version": "1"}, "source": "proxy",
            "upstream": "https://u:QQ1@mcp.test/mcp?api_key=QQ2", "listen": "http://QQ0@localhost/",
            "command": ["serve", "--token", "QQ3", "--password=QQ4", "DB_SECRET=QQ5", "Authorization: Bearer QQ6"]}),
        request(1, "https://as.test/token?client_secret=QQ7", &to_token),
        frame(
            1,
            "client",
            "body",
            "grant_type=x&code=QQ12&code_verifier=QQ13&refresh_token=QQ14&client_assertion=QQ15&assertion=QQ16&subject_token=QQ17",
        ),
        response(1, &[("Set-Cookie", "s=QQ18; Path=/"), ("Location", "https://app/cb?code=QQ19#access_token=QQ20")]),
        frame(
            1,
            "server",
            "body",
            r#"{"access_token":"QQ-access\/01","id_token":"QQ21","client\u005fsecret":"QQ22","next":"https://app/?a=1\u0026code=QQ23","refresh_token":"QQ24"#,
        ),
        json!({"type": "action", "exchange": 1, "kind": "rewrite", "subject": "Location", "before": "https://app/cb?code=QQ25"}),
        request(2, "https://mcp.test/mcp", &to_server),
        frame(2, "client", "body", call),
        response(2, &[("Content-Type", "text/event-stream"), ("WWW-Authenticate", "Bearer error=\"QQ-access/01\"")]),
        frame(2, "server", "event", "event: endpoint\ndata: /in?token=QQ30\n\n"),
        frame(
            2,
            "server",
            "event",
            "data: {\"jsonrpc\":\"2.0\",\"id\":\"QQ-basic-01\",\"result\":\"\\u0051Q-access%2F01\"}\n\n",
        ),
        json!({"type": "end", "exchange": 2, "reason": "aborted", "detail": "lost https://mcp.test/?key=QQ31"}),
        request(3, "https://as.test/authorize", &[]),
        frame(3, "client", "body", "--b\r\nContent-Disposition: form-data; name=\"password\"\r\n\r\nQQ32\r\n--b--"),
        response(3, &[]),
        frame(
            3,
            "server",
            "body",
            "<input type=hidden name=\"code\" value=\"QQ33\"> <a href=\"/cb?x=1&amp;code=QQ34\">",
        ),
        json!({"type": "frame", "from": "server", "kind": "stderr", "text": "using api_key: 'QQ35 x' and QQ-access/01"}),
        json!({"type": "frame", "from": "server", "kind": "line", "encoding": "base64", "text": BASE64.encode(b"\xff QQ-access/01 token=QQ36")}),
    ])
}

/// The text, and whatever is in base64 within it.
fn revealed(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"+/=".contains(c));
    let decoded = words.filter_map(|word| BASE64.decode(word).ok()).filter(|bytes| bytes.len() > 11);
    decoded.fold(text.to_owned(), |all, bytes| all + &String::from_utf8_lossy(&bytes))
}

#[test]
fn no_planted_secret_reaches_any_output() {
    for [subcommand, format] in
        [["lint", "text"], ["lint", "json"], ["export", "har"], ["export", "messages"], ["export", "otlp"]]
    {
        let run = run(&[&[subcommand, "-", "--format", format], &FLAGS[..]].concat(), planted());
        assert!(run.code < 2 && !run.stdout.is_empty(), "{}", run.stderr);
        let output = revealed(&(run.stdout + &run.stderr));
        let leaks: Vec<_> = ["QQ", "Q-access"]
            .iter()
            .flat_map(|marker| output.match_indices(marker))
            .map(|(at, _)| &output[at..at + 6])
            .collect();
        assert_eq!(leaks, [""; 0], "{subcommand} --format {format}");
    }
}

#[test]
fn keeping_secrets_takes_a_flag() {
    let kept = revealed(&run(&["export", "-", "--keep-secrets"], planted()).stdout);
    assert!((0..=36).all(|number| kept.contains(&format!("QQ{number}"))));
}

#[test]
fn redaction_changes_no_verdict() {
    let rules = |flags: &[&str]| {
        let run = run(&[&["lint", "-", "--format", "json"], flags].concat(), planted());
        errors(&serde_json::from_str(&run.stdout).unwrap()).join(" ")
    };
    assert_eq!(rules(&[]), rules(&["--keep-secrets"]));
}
