use super::*;

fn time(milliseconds: u64) -> String {
    format!("2026-03-01T09:00:00.{milliseconds:03}Z")
}

/// The client's messages with their times, and the server's, of an HTTP+SSE session.
fn conversation() -> ([(u64, Value); 4], [Value; 4]) {
    let info = json!({"name": "peer", "version": "1"});
    let hello = json!({"protocolVersion": "2024-11-05", "capabilities": {"roots": {}}, "clientInfo": info});
    let welcome = json!({"protocolVersion": "2024-11-05", "capabilities": {"tools": {}}, "serverInfo": info});
    let call = json!({"name": "bake", "_meta": {"progressToken": 7}});
    let client = [
        (101, json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello})),
        (201, json!({"jsonrpc": "2.0", "method": "notifications/initialized"})),
        (301, json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": call})),
        (401, json!({"jsonrpc": "2.0", "id": 1, "result": {"roots": []}})),
    ];
    let server = [
        json!({"jsonrpc": "2.0", "id": 1, "result": welcome}),
        json!({"jsonrpc": "2.0", "id": 1, "method": "roots/list"}),
        json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": {"progressToken": 7, "progress": 1}}),
        json!({"jsonrpc": "2.0", "id": 2, "result": {"content": []}}),
    ];
    (client, server)
}

fn stream_text() -> Vec<String> {
    let events = conversation().1.map(|message| format!("event: message\ndata: {message}\n\n"));
    ["event: endpoint\ndata: /in?sessionId=1\n\n".to_owned()].into_iter().chain(events).collect()
}

/// The stream's entry comes last, as from a recorder that writes each when it ends.
fn har(creator: &str, edit: impl FnOnce(&mut Value)) -> String {
    let post = |(at, message): (u64, Value)| {
        let headers = pairs(&[("Content-Type", "application/json")]);
        let request = json!({"method": "POST", "url": "http://localhost/in?sessionId=1", "headers": headers, "postData": {"text": message.to_string()}});
        json!({"startedDateTime": time(at), "time": 1, "request": request, "response": {"status": 202, "headers": []}})
    };
    let mut stream = json!({
        "startedDateTime": time(1), "time": 900, "timings": {"blocked": -1, "wait": 2},
        "request": {"method": "GET", "url": "http://localhost/sse", "headers": pairs(&[("Accept", "text/event-stream")])},
        "response": {"status": 200, "headers": pairs(&[("Content-Type", "text/event-stream")]), "content": {"text": stream_text().concat()}},
    });
    edit(&mut stream);
    let entries: Value = conversation().0.into_iter().map(post).chain([stream]).collect();
    format!("{:#}", json!({"log": {"creator": {"name": creator}, "entries": entries}}))
}

fn senders(har: &str) -> String {
    messages(har).iter().map(|seen| &seen["from"].as_str().unwrap()[..1]).collect()
}

#[test]
fn untimed_events_follow_their_causes() {
    let har = har("recorder", |_| {});
    assert_eq!(senders(&har), "csccsssc");
    assert_eq!(errors(&lint(har)), [""; 0]);
}

#[test]
fn chunk_times_and_chromes_event_times_give_the_true_order() {
    let times = [3.0, 110.0, 310.0, 410.0, 420.0];
    let chunked = har("recorder", |stream| {
        stream["response"]["_chunks"] =
            stream_text().iter().zip(times).map(|(event, t)| json!({"t": t, "n": event.len()})).collect();
    });
    let chrome = har("WebInspector", |stream| {
        let start = time(1).parse::<jiff::Timestamp>().unwrap().as_millisecond() as f64;
        let data = conversation().1.map(|message| ("message", message.to_string()));
        let events = [("endpoint", "/in?sessionId=1".to_owned())].into_iter().chain(data).zip(times);
        stream["_eventSourceMessages"] =
            events.map(|((name, data), t)| json!({"time": (start + t) / 1000.0, "eventName": name, "eventId": "", "data": data})).collect();
        stream["response"]["content"] = json!({"size": 0});
    });
    for har in [chunked, chrome] {
        assert_eq!(senders(&har), "csccscss");
        assert_eq!(errors(&lint(har)), [""; 0]);
    }
}

#[test]
fn a_stream_whose_events_chrome_stripped_leaves_the_outcome_unknown() {
    let report = lint(har("WebInspector", |stream| {
        stream["_eventSourceMessages"] = json!([{"eventName": "endpoint"}, {"eventName": "message"}]);
        stream["response"]["content"] = json!({"size": 900});
    }));
    assert_eq!((&report["outcomes"][0]["status"], &report["incomplete"]), (&json!("unknown"), &json!([])));
    assert_eq!((&report["summary"]["unchecked"], errors(&report).len()), (&json!(2), 0));
}

#[test]
fn chromes_event_times_also_order_the_text_of_a_stream() {
    let har = har("WebInspector", |stream| {
        let start = time(1).parse::<jiff::Timestamp>().unwrap().as_millisecond() as f64;
        stream["_eventSourceMessages"] =
            [3.0, 110.0, 310.0, 410.0, 420.0].iter().map(|t| json!({"time": (start + t) / 1000.0})).collect();
    });
    assert_eq!(senders(&har), "csccscss");
}

#[test]
fn an_untimed_request_goes_before_the_clients_progress_for_it() {
    let asked = r#"\"method\":\"roots/list\""#;
    let har =
        har("recorder", |_| {}).replace(asked, &format!(r#"{asked},\"params\":{{\"_meta\":{{\"progressToken\":3}}}}"#));
    let mut har: Value = serde_json::from_str(&har).unwrap();
    let mut post = har["log"]["entries"][3].clone();
    let progress =
        json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": {"progressToken": 3, "progress": 1}});
    (post["startedDateTime"], post["request"]["postData"]["text"]) = (json!(time(251)), json!(progress.to_string()));
    har["log"]["entries"].as_array_mut().unwrap().push(post);
    assert!(senders(&har.to_string()).starts_with("cscsc"));
}

#[test]
fn a_stream_that_was_saved_as_latin_1_is_restored_only_when_that_is_certain() {
    let name_read = |creator: &str, saved: &str| {
        let text = stream_text().concat().replace("peer", saved);
        let content = json!({"size": text.len(), "text": text});
        let all = messages(har(creator, |stream| stream["response"]["content"] = content));
        all.iter().find_map(|seen| seen["message"]["result"]["serverInfo"]["name"].as_str().map(str::to_owned))
    };
    for (creator, saved, sent) in [
        ("Playwright", "5 â‚¬ Ã\u{9d}", Some("5 € Ý")),
        ("mitmproxy", "5 â\u{82}¬", Some("5 €")),
        ("WebInspector", "café 東", Some("café 東")),
        ("WebInspector", "café au lait", Some("café au lait")),
        ("WebInspector", "Ã© or é alone", None),
        ("Firefox", "Ã©", Some("Ã©")),
    ] {
        assert_eq!(name_read(creator, saved).as_deref(), sent, "{creator}");
    }
}

#[test]
fn bodies_that_a_recorder_left_out_or_cut_are_unknown() {
    let whole: Value = serde_json::from_str(&sample("session.har")).unwrap();
    let cases = [
        ("mitmproxy", 2, json!({"size": 0, "text": ""})),
        ("WebInspector", 0, json!({"size": 150})),
        ("Firefox", 0, json!({"size": 2_000_000, "text": r#"{"jsonrpc":"2.0","id":1,"res"#})),
    ];
    for (creator, entry, content) in cases {
        let mut har = whole.clone();
        har["log"]["creator"]["name"] = json!(creator);
        har["log"]["entries"][entry]["response"]["content"] = content;
        let report = lint(har.to_string());
        assert!(errors(&report).iter().all(|rule| *rule == "progress-not-increasing"), "{creator}: {report}");
        assert_eq!(report["summary"]["unchecked"], 1, "{creator}");
    }
}

#[test]
fn posts_whose_stream_was_not_kept_are_not_blamed() {
    let report = lint(har("mitmproxy", |stream| stream["response"]["content"] = json!({"size": 0, "text": ""})));
    assert_eq!((errors(&report), &report["summary"]["unchecked"]), (vec![], &json!(2)));
}

#[test]
fn start_times_in_whole_seconds_keep_the_order_of_the_file() {
    let coarse = sample("session.har").replace(".001Z", "Z").replace(".101Z", "Z").replace(".201Z", "Z");
    assert_eq!(senders(&coarse), "csccsss");
}
