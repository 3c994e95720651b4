//! Conversations that a page cannot hold, because their verdict depends on how much of the traffic a source shows.

use super::script::Script;
use crate::capture::record::{Entry, Position};
use crate::engine::Engine;
use crate::protocol::Revision;
use crate::state::Transport;

/// The rules that fire, with the records numbered by `position`.
fn fired(script: &str, transport: Transport, position: fn(u64) -> Position) -> Vec<&'static str> {
    let mut engine = Engine::new("example".into());
    for (number, record) in (1..).zip(Script::play(script, transport, Revision::V2025_11_25)) {
        engine.feed(Entry { position: position(number), offset: None, record });
    }
    engine.finish().findings.iter().map(|finding| finding.rule.name).collect()
}

#[test]
fn a_har_file_may_lack_the_stream_that_explains_a_message() {
    let cases = [
        (
            "progress-token-unknown",
            r#"--> {"method":"notifications/progress","params":{"progressToken":"p","progress":1}}"#,
        ),
        (
            "cancel-unknown-request",
            r#"
--> {"id":1,"method":"tools/call","params":{"name":"index"}}
<-- {"method":"notifications/cancelled","params":{"requestId":"a"}}"#,
        ),
    ];
    for (rule, script) in cases {
        assert_eq!(fired(script, Transport::StreamableHttp, Position::Line), [rule]);
        assert_eq!(fired(script, Transport::StreamableHttp, Position::Entry), [""; 0], "{rule}");
    }
}

/// Joined after the cancellation, this looks like a fault, so it cannot be a `near-miss`.
#[test]
fn progress_may_be_for_the_cancelled_request_that_had_the_token() {
    let script = r#"
--> {"id":1,"method":"tools/call","params":{"name":"index","_meta":{"progressToken":"p"}}}
--> {"method":"notifications/cancelled","params":{"requestId":1}}
--> {"id":2,"method":"tools/call","params":{"name":"index","_meta":{"progressToken":"p"}}}
<-- {"method":"notifications/progress","params":{"progressToken":"p","progress":9}}
<-- {"method":"notifications/progress","params":{"progressToken":"p","progress":1}}"#;
    assert_eq!(fired(script, Transport::Stdio, Position::Line), [""; 0]);
}
