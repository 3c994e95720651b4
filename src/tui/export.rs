//! Takes traffic off the screen: as a `curl` command, or as a capture of one conversation.

use std::fmt::Write as _;
use std::io::{BufWriter, Write};
use std::path::PathBuf;

use anyhow::Context;

use super::trace::{Kind, Shared, Trace};
use crate::capture::record::{Event, Frame, Preamble, Record, Request};
use crate::syntax::text::is_invisible;

/// The headers that curl works out for itself. The capture holds bodies decompressed.
const LEFT_TO_CURL: [&str; 7] =
    ["host", "content-length", "content-encoding", "accept-encoding", "transfer-encoding", "connection", "keep-alive"];
/// How many records are loaded before the screen has its turn again.
const SAVED_AT_ONCE: usize = 128;

/// For a POSIX shell. `None` unless the request has an HTTP URL.
pub fn curl(request: &Request, body: Option<&Frame>) -> Option<String> {
    url::Url::parse(&request.url).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    let word = |text: &str| shell_word(text.as_bytes());
    let mut command =
        format!("curl -i --no-buffer --globoff -X {} --url {}", word(&request.method), word(&request.url));
    let added = |name: &str| request.added_headers.iter().any(|added| added.name.eq_ignore_ascii_case(name));
    for header in request.headers.iter().filter(|header| !added(&header.name)).chain(&request.added_headers) {
        // curl reads a file for a name that starts with `@`, which no valid name does.
        let name = http::HeaderName::from_bytes(header.name.as_bytes());
        if name.is_ok_and(|name| !LEFT_TO_CURL.contains(&name.as_str())) {
            let line = if header.value.is_empty() {
                format!("{};", header.name)
            } else {
                format!("{}: {}", header.name, header.value)
            };
            let _ = write!(command, " -H {}", word(&line));
        }
    }
    if let Some(body) = body {
        let _ = write!(
            command,
            " --data-raw {}",
            body.binary().map_or_else(|| word(&body.text), |bytes| shell_word(&bytes))
        );
    }
    Some(command)
}

/// One word on one line, with nothing in it that a shell or a terminal would act on.
pub fn shell_word(bytes: &[u8]) -> String {
    match std::str::from_utf8(bytes) {
        Ok(text) if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric()) => text.to_owned(),
        Ok(text) if !text.contains(is_invisible) => format!("'{}'", text.replace('\'', r"'\''")),
        _ => format!("$'{}'", bytes.escape_ascii()),
    }
}

/// Writes the records of one session to a new, private file in the current folder.
pub fn save(trace: &Shared, launch: u32, session: u32) -> anyhow::Result<PathBuf> {
    let mut file = tempfile::Builder::new().prefix("conversation-").suffix(".jsonl").tempfile_in(".")?;
    let (preamble, records) = {
        let trace = trace.lock();
        let preamble = trace.preamble_of(launch).unwrap_or_else(|| trace.preamble.clone());
        (Preamble { from_start: preamble.from_start && trace.rows().start == 0, ..preamble }, trace.records())
    };
    let mut lines = BufWriter::new(&mut file);
    let mut write = |record: &Record| writeln!(lines, "{}", serde_json::to_string(record)?).context("cannot write it");
    write(&Record::new(0, None, Event::Capture(preamble.into())))?;
    for first in records.clone().step_by(SAVED_AT_ONCE) {
        let trace = trace.lock();
        let wanted =
            (first..records.end).take(SAVED_AT_ONCE).filter(|record| belongs(&trace, *record, launch, session));
        let loaded: Option<Vec<Record>> = wanted.map(|record| trace.load(record)).collect();
        drop(trace);
        let mut loaded = loaded.context("the capture does not hold all of it")?.into_iter();
        loaded.try_for_each(|record| write(&Record { launch: None, ..record }))?;
    }
    lines.flush()?;
    drop(lines);
    let (_, path) = file.keep()?;
    Ok(path.file_name().map_or(path.clone(), PathBuf::from))
}

/// What has no session, such as stderr or a gap, bears on every conversation of its launch.
fn belongs(trace: &Trace, record: u32, launch: u32, session: u32) -> bool {
    let row = trace.row(trace.owner(record)).filter(|row| row.launch == launch);
    row.is_some_and(|row| row.session == session || row.session == super::trace::NOTHING && row.kind != Kind::Http)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::capture::record::{FrameKind, Header};
    use crate::protocol::Side;

    #[test]
    fn wire_text_stays_one_shell_word() {
        let headers = [("Host", "a"), ("X-Note", "it's $(x)"), ("@file", "x"), ("X-Empty", "")];
        let request = Request {
            method: "POST".into(),
            url: "http://localhost/mcp?a=1&b".into(),
            headers: headers.map(|(name, value)| Header::new(name, value)).into(),
            ..Request::default()
        };
        let body = Frame::new(Side::Client, FrameKind::Body, b"@'\n\x1b[201~".to_vec());
        assert_eq!(
            curl(&request, Some(&body)).unwrap(),
            r"curl -i --no-buffer --globoff -X POST --url 'http://localhost/mcp?a=1&b' -H 'X-Note: it'\''s $(x)' -H 'X-Empty;' --data-raw $'@\'\n\x1b[201~'"
        );
        assert_eq!(curl(&Request { url: "file:///x".into(), ..request }, None), None);
    }
}
