use proptest::prelude::*;

use super::{parse_fast, write};
use crate::capture::record::*;
use crate::protocol::Side;

fn text() -> impl Strategy<Value = String> {
    "[a\"\\\\\n\u{1}é😀]{0,20}"
}

fn headers() -> impl Strategy<Value = Vec<Header>> {
    prop::collection::vec((text(), text()).prop_map(|(name, value)| Header::new(name, value)), 0..3)
}

fn usual_record() -> impl Strategy<Value = Record> {
    let side = prop::sample::select(&Side::ALL[..]);
    let kind = prop::sample::select(vec![FrameKind::Body, FrameKind::Event, FrameKind::Line, FrameKind::Stderr]);
    let event = prop_oneof![
        (text(), text(), headers(), headers()).prop_map(|(method, url, headers, added_headers)| {
            let connection = Some("7".to_owned());
            Event::Request(Request { method, url, headers, added_headers, connection, ..Request::default() })
        }),
        (any::<u16>(), text(), headers()).prop_map(|(status, http_version, headers)| {
            Event::Response(Response { status, http_version, headers, ..Response::default() })
        }),
        (side, kind, text()).prop_map(|(from, kind, text)| Event::Frame(Frame::new(from, kind, text.into()))),
        (text(), text()).prop_map(|(before, after)| {
            let rewrite = Action::new(ActionKind::Rewrite, "Host", None);
            Event::Action(Action { before: Some(before), after: Some(after), ..rewrite })
        }),
        Just(Event::End(End::new(EndReason::Complete, Some(Side::Server)))),
    ];
    (any::<u64>(), any::<Option<u64>>(), event).prop_map(|(at, exchange, event)| Record::new(at, exchange, event))
}

fn line_of(record: &Record) -> Vec<u8> {
    let mut line = Vec::new();
    write(record, &mut line).unwrap();
    line
}

proptest! {
    #![proptest_config(crate::seeded(1024))]

    #[test]
    fn usual_records_are_spelled_as_serde_does_and_read_back(record in usual_record()) {
        let line = line_of(&record);
        prop_assert_eq!(&line, &serde_json::to_vec(&record).unwrap());
        prop_assert_eq!(parse_fast(&line), Some(record));
    }

    #[test]
    fn a_damaged_line_is_read_as_serde_does_or_not_at_all(
        record in usual_record(), at: prop::sample::Index, noise in "[\\[\\]{},:\"\\\\ 09u\n]{0,2}", cut in 0..3usize,
    ) {
        let mut line = line_of(&record);
        let at = at.index(line.len());
        line.splice(at..(at + cut).min(line.len()), noise.bytes());
        let ours = parse_fast(&line);
        prop_assert!(ours.is_none() || ours == serde_json::from_slice(&line).ok());
    }
}

#[test]
fn other_records_are_left_to_serde() {
    let frame = Frame::new(Side::Server, FrameKind::Body, b"{}".into());
    let with_secret = Record { secrets: vec![Secret::default()], ..Record::new(1, None, Event::Frame(frame.clone())) };
    for record in [with_secret, Record::new(1, None, Event::Frame(Frame { partial: true, ..frame }))] {
        let line = line_of(&record);
        assert_eq!((serde_json::from_slice(&line).ok(), parse_fast(&line)), (Some(record), None));
    }
}
