//! Legal traffic stays clean however it is chunked, whoever else is talking, and wherever the
//! capture starts and stops.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::script::Script;
use super::{describe, judge};
use crate::capture::record::{Event, Header, Record};
use crate::capture::recorder::{self, Pipe};
use crate::capture::redact::Redactor;
use crate::protocol::names::header;
use crate::protocol::{Revision, Side};
use crate::rulebook::Level;
use crate::state::Transport;

const IN_EVERY_REVISION: &str = r#"
--> {"id":1,"method":"tools/list"}
<-- {"id":1,"result":{"tools":[{"name":"add","description":"Adds.","inputSchema":{"type":"object","properties":{"a":{"type":"number"}}}}],"nextCursor":"2"}}
--> {"id":2,"method":"tools/list","params":{"cursor":"2"}}
<-- {"id":2,"result":{"tools":[{"name":"ask","description":"Asks.","inputSchema":{"type":"object"}}]}}
--> {"id":3,"method":"tools/call","params":{"name":"add","arguments":{"a":1},"_meta":{"progressToken":3}}}
<-- {"method":"notifications/progress","params":{"progressToken":3,"progress":1}}
<-- {"method":"notifications/progress","params":{"progressToken":3,"progress":2}}
<-- {"id":3,"result":{"content":[{"type":"text","text":"héllo 世界"}]}}
--> {"id":4,"method":"prompts/get","params":{"name":"absent"}}
<-- {"id":4,"error":{"code":-32602,"message":"No such prompt"}}
--> {"id":5,"method":"tools/call","params":{"name":"ask"}}
"#;

const WITH_A_HANDSHAKE: &str = r#"
<-- {"id":0,"method":"roots/list"}
--> {"id":0,"result":{"roots":[]}}
<-- {"id":5,"result":{"content":[]}}
--> {"id":6,"method":"ping"}
<-- {"id":6,"result":{}}
<-- {"method":"notifications/resources/list_changed"}
"#;

const STATELESS: &str = r#"
<-- {"id":5,"result":{"resultType":"input_required","inputRequests":{"r":{"method":"roots/list"}},"requestState":"state-CLIENT"}}
--> {"id":6,"method":"tools/call","params":{"name":"ask","inputResponses":{"r":{"roots":[]}},"requestState":"state-CLIENT"}}
<-- {"id":6,"result":{"content":[]}}
--> {"id":7,"method":"subscriptions/listen","params":{"notifications":{"resourcesListChanged":true}}}
<-- {"method":"notifications/subscriptions/acknowledged","params":{"notifications":{"resourcesListChanged":true},"_meta":{"io.modelcontextprotocol/subscriptionId":7}}}
<-- {"method":"notifications/resources/list_changed","params":{"_meta":{"io.modelcontextprotocol/subscriptionId":7}}}
"#;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Wire {
    Stdio,
    Sessions,
    Sessionless,
    HttpSse,
}

/// The preamble, then one client's traffic. Clients use the same ids, and within a revision look the same.
fn tour(wire: Wire, revision: Revision, client: u64) -> Vec<Record> {
    let (transport, setting) = match wire {
        Wire::Stdio => (Transport::Stdio, ""),
        Wire::HttpSse if !revision.is_stateless() => (Transport::HttpSse, ""),
        Wire::Sessionless => (Transport::StreamableHttp, "sessionless"),
        _ => (Transport::StreamableHttp, ""),
    };
    let ending = if revision.is_stateless() { STATELESS } else { WITH_A_HANDSHAKE };
    let script = [setting, IN_EVERY_REVISION, &ending.replace("CLIENT", &client.to_string())].concat();
    let mut records = Script::play(&script, transport, revision);
    let own_session = format!("sessionId={client}");
    for record in &mut records {
        record.exchange = record.exchange.map(|number| number + 1000 * client);
        let headers = match &mut record.event {
            Event::Request(request) => {
                request.url = request.url.replace("sessionId=", &own_session);
                request.headers.push(Header::new("User-Agent", format!("sdk/{revision}")));
                &mut request.headers
            }
            Event::Response(response) => &mut response.headers,
            Event::Frame(frame) => {
                frame.text = frame.text.replace("sessionId=", &own_session);
                continue;
            }
            Event::Capture(preamble) => {
                preamble.from_start = false;
                continue;
            }
            _ => continue,
        };
        for issued in headers.iter_mut().filter(|sent| sent.name == header::SESSION_ID && client > 0) {
            issued.value = issued.value.chars().rev().collect();
        }
    }
    records
}

fn interleaved(first: Vec<Record>, second: Vec<Record>, turns: &[bool]) -> Vec<Record> {
    let mut queues = [first.into_iter(), second.into_iter()];
    let mut merged = Vec::from_iter(queues.iter_mut().filter_map(Iterator::next).last());
    merged.extend(turns.iter().filter_map(|turn| queues[usize::from(*turn)].next()));
    merged.extend(queues.into_iter().flatten());
    (0..).zip(&mut merged).for_each(|(moment, record)| record.at = moment * 1000);
    merged
}

/// What the recorder makes of the same traffic when it arrives `size` bytes at a time.
fn rechunked(records: &[Record], size: usize) -> Vec<Record> {
    let Event::Capture(preamble) = &records[0].event else { panic!("no preamble") };
    let recording = recorder::start(*preamble.clone(), None, Redactor::new(), std::sync::mpsc::channel().0).unwrap();
    let (pipes, mut taps) = (recording.recorder.pipes(), BTreeMap::new());
    for record in records {
        match (record.event.clone(), record.exchange) {
            (Event::Request(request), Some(number)) => drop(taps.insert(number, recording.recorder.begin(request))),
            (Event::Response(response), Some(number)) => taps[&number].response(response),
            (Event::End(end), Some(number)) => taps.remove(&number).unwrap().end(end),
            (Event::Frame(frame), Some(number)) => {
                let mut body = taps[&number].body(frame.from);
                frame.text.as_bytes().chunks(size).for_each(|chunk| body.chunk(chunk));
                if frame.from == Side::Client {
                    body.end();
                }
            }
            (Event::Frame(frame), None) => {
                let pipe = if frame.from == Side::Client { Pipe::Stdin } else { Pipe::Stdout };
                (frame.text + "\n").as_bytes().chunks(size).for_each(|chunk| pipes.chunk(pipe, chunk));
            }
            _ => {}
        }
    }
    recording.recorder.stop();
    recording.feed.map(|entry| entry.record).collect()
}

fn alarms<'a>(records: impl IntoIterator<Item = &'a Record>) -> Vec<String> {
    judge(records).findings.iter().filter(|finding| finding.level != Level::Advice).map(describe).collect()
}

fn any_wire() -> impl Strategy<Value = Wire> {
    select(vec![Wire::Stdio, Wire::Sessions, Wire::Sessionless, Wire::HttpSse])
}

fn any_revision() -> impl Strategy<Value = Revision> {
    select(Revision::ALL.to_vec())
}

proptest! {
    #![proptest_config(crate::seeded(40))]

    #[test]
    fn chunking_changes_nothing(wire in any_wire(), revision in any_revision(), size in 1..40usize) {
        let records = tour(wire, revision, 0);
        let recorded = rechunked(&records, size);
        prop_assert_eq!(alarms(&recorded), Vec::<String>::new());
        prop_assert_eq!(judge(&recorded).summary, judge(&records).summary);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 0, ..crate::seeded(160) })]

    #[test]
    fn another_client_a_late_join_and_a_cut_raise_no_alarm(
        wire in any_wire(), revisions in [any_revision(), any_revision()], turns: [bool; 200], cuts: [Option<Index>; 2],
    ) {
        let other = if wire == Wire::Stdio { Vec::new() } else { tour(wire, revisions[1], 1) };
        let mut records = interleaved(tour(wire, revisions[0], 0), other, &turns);
        records.truncate(cuts[1].map_or(usize::MAX, |cut| 1 + cut.index(records.len())));
        let start = 1 + cuts[0].map_or(0, |cut| cut.index(records.len()));
        prop_assert_eq!(alarms(records[..1].iter().chain(&records[start..])), Vec::<String>::new());
    }

    #[test]
    fn trimming_raises_no_alarm(
        wire in any_wire(), revisions in [any_revision(), any_revision()], turns: [bool; 200], doublings in 12..19, cut: Index,
    ) {
        let other = if wire == Wire::Stdio { Vec::new() } else { tour(wire, revisions[1], 1) };
        let records = interleaved(tour(wire, revisions[0], 0), other, &turns);
        let left = crate::capture::trim::trimmed(&records, 1u64 << doublings, cut.index(records.len()));
        prop_assert_eq!(alarms(&left), Vec::<String>::new());
    }
}
