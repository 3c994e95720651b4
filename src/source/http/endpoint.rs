//! Keeps an HTTP+SSE client on the proxy, by rewriting the URL in its `endpoint` event.

use crate::syntax::sse::Event;

/// A longer event is passed on as it is, and ends the search.
const MAX_EVENT_BYTES: usize = 8 * 1024;

/// Watches a stream until its `endpoint` event or its first message. All that it ever holds back is
/// data that is not JSON, until the end of its event, before which no client can use it.
pub struct EndpointRewriter {
    rewrite: Box<Rewrite>,
    /// The current event so far.
    event: Vec<u8>,
    line_start: usize,
    /// Where in `event` the data that is held back starts.
    held_from: Option<usize>,
    is_done: bool,
}

/// Gives the URL to announce in place of the server's, if it should change.
type Rewrite = dyn Fn(&str) -> Option<String> + Send;

impl EndpointRewriter {
    pub fn new(rewrite: impl Fn(&str) -> Option<String> + Send + 'static) -> EndpointRewriter {
        EndpointRewriter {
            rewrite: Box::new(rewrite),
            event: Vec::new(),
            line_start: 0,
            held_from: None,
            is_done: false,
        }
    }

    /// Returns what to send on now. `rewritten` hears of the old and the new URL.
    pub fn push(&mut self, chunk: &[u8], mut rewritten: impl FnMut(String, String)) -> Vec<u8> {
        let (mut output, mut bytes) = (Vec::with_capacity(chunk.len()), chunk.iter());
        while !self.is_done
            && let Some(&byte) = bytes.next()
        {
            let ends_event = self.advance(byte);
            if self.held_from.is_none() {
                output.push(byte);
            }
            if ends_event {
                self.replace_url(&mut rewritten);
            }
            if ends_event || self.is_done {
                output.extend(self.release());
            }
        }
        output.extend(bytes);
        output
    }

    /// Whether the rest of the stream can pass it by.
    pub fn is_done(&self) -> bool {
        self.is_done
    }

    pub fn into_held(mut self) -> Vec<u8> {
        self.release()
    }

    /// Returns whether `byte` ends an event.
    fn advance(&mut self, byte: u8) -> bool {
        let completes_crlf = byte == b'\n' && self.event.last() == Some(&b'\r');
        let line = self.event.get(self.line_start..).unwrap_or_default();
        let is_break = matches!(byte, b'\r' | b'\n');
        let ends_event = is_break && line.is_empty() && !completes_crlf;
        let starts_data = !is_break && (line == b"data: " || line == b"data:" && byte != b' ');
        if starts_data && matches!(byte, b'{' | b'[') || self.event.len() >= MAX_EVENT_BYTES {
            self.is_done = true;
        } else if starts_data {
            self.held_from.get_or_insert(self.event.len());
        }
        self.event.push(byte);
        if is_break {
            self.line_start = self.event.len();
        }
        ends_event
    }

    fn replace_url(&mut self, rewritten: &mut impl FnMut(String, String)) {
        let (Ok(text), Some(start)) = (str::from_utf8(&self.event), self.held_from) else { return };
        let Event { name: Some("endpoint"), data: Some(data), .. } = Event::parse(text) else { return };
        self.is_done = true;
        let is_one_line = text.get(start..).is_some_and(|held| held.starts_with(&data));
        if let Some(url) = (self.rewrite)(data.trim()).filter(|_| is_one_line) {
            self.event.splice(start..start + data.len(), url.bytes());
            rewritten(data, url);
        }
    }

    fn release(&mut self) -> Vec<u8> {
        let start = self.held_from.take().unwrap_or(self.event.len());
        self.line_start = 0;
        std::mem::take(&mut self.event).split_off(start)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn rewriter() -> EndpointRewriter {
        EndpointRewriter::new(|url| url.strip_prefix("http://server").map(|rest| format!("http://proxy:1{rest}")))
    }

    fn pass(stream: &str, size: usize) -> String {
        let mut rewriter = rewriter();
        let mut output: Vec<u8> =
            stream.as_bytes().chunks(size).flat_map(|chunk| rewriter.push(chunk, |_, _| {})).collect();
        output.extend(rewriter.into_held());
        String::from_utf8(output).unwrap()
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn only_the_url_changes(
            before in "(: hi\n|id: 1\ndata: \n\n|event: ping\ndata: é\n\n){0,3}",
            event in "event: ?endpoint\ndata: ?URL\n\n|data: ?URL\nid: 2\nevent: endpoint\n\n",
            line_end in "\n|\r|\r\n",
            size in 1..40usize,
        ) {
            let stream = format!("{before}{event}data: http://server/later\n\n").replace('\n', &line_end);
            let sent = stream.replace("URL", "http://server/m?s=1");
            prop_assert_eq!(pass(&sent, size), stream.replace("URL", "http://proxy:1/m?s=1"));
        }

        #[test]
        fn any_other_stream_is_unchanged(stream in "(data:| |http://server|event: x|\\{|\r|\n){0,24}", size in 1..9usize) {
            prop_assert_eq!(pass(&stream, size), stream);
        }
    }

    #[test]
    fn a_message_is_never_held_back() {
        let mut rewriter = rewriter();
        for piece in [": hi\n", "event: message\nda", "ta: ", "{\"jsonrpc\""] {
            assert_eq!(rewriter.push(piece.as_bytes(), |_, _| {}), piece.as_bytes());
        }
        assert!(rewriter.is_done());
    }
}
