//! HTTP/1.1's chunked coding. The parser buffers nothing, so lines need no length limit.

/// Finds the data and the end of a body whose bytes are passed on as they are. It is strict about line
/// ends, since whoever gets those bytes must find the same end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Chunked {
    #[default]
    Start,
    Size(u64),
    AfterSize(u64),
    Extension(u64),
    SizeFeed(u64),
    /// Inside a chunk, of which this many bytes are left.
    Data(u64),
    DataReturn,
    DataFeed,
    TrailerStart,
    Trailer,
    TrailerFeed,
    LastFeed,
    Done,
    Invalid,
}

impl Chunked {
    /// Returns how many of `bytes` belong to the body. That is all of them, unless it is now done or invalid.
    pub fn push(&mut self, bytes: &[u8], mut data: impl FnMut(&[u8])) -> usize {
        let mut rest = bytes;
        while let [byte, after @ ..] = rest {
            match *self {
                Chunked::Done | Chunked::Invalid => break,
                Chunked::Data(left) => {
                    let (here, after) = rest.split_at(left.min(rest.len() as u64) as usize);
                    data(here);
                    let left = left - here.len() as u64;
                    (*self, rest) = (if left == 0 { Chunked::DataReturn } else { Chunked::Data(left) }, after);
                }
                _ => {
                    *self = self.after(*byte);
                    rest = if *self == Chunked::Invalid { rest } else { after };
                }
            }
        }
        bytes.len() - rest.len()
    }

    fn after(self, byte: u8) -> Chunked {
        use Chunked::*;
        match (self, byte, char::from(byte).to_digit(16).map(u64::from)) {
            (Start, _, Some(digit)) => Size(digit),
            (Size(size), _, Some(digit)) => size.checked_mul(16).map_or(Invalid, |size| Size(size + digit)),
            (Size(size) | AfterSize(size), b' ' | b'\t', _) => AfterSize(size),
            (Size(size) | AfterSize(size), b';', _) => Extension(size),
            (Size(size) | AfterSize(size) | Extension(size), b'\r', _) => SizeFeed(size),
            (SizeFeed(0) | TrailerFeed, b'\n', _) => TrailerStart,
            (SizeFeed(size), b'\n', _) => Data(size),
            (DataReturn, b'\r', _) => DataFeed,
            (DataFeed, b'\n', _) => Start,
            (TrailerStart, b'\r', _) => LastFeed,
            (Trailer, b'\r', _) => TrailerFeed,
            (LastFeed, b'\n', _) => Done,
            (_, b'\n', _) => Invalid,
            (Extension(size), ..) => Extension(size),
            (TrailerStart | Trailer, ..) => Trailer,
            _ => Invalid,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Chunked;

    /// Returns the final state, how many bytes were consumed, and the data in them.
    fn read(text: &str, size: usize) -> (Chunked, usize, String) {
        let (mut body, mut data) = (Chunked::default(), Vec::new());
        let taken = text.as_bytes().chunks(size).map(|part| body.push(part, |found| data.extend(found))).sum();
        (body, taken, String::from_utf8(data).unwrap())
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn what_is_framed_is_read_back_up_to_its_end(
            chunks in prop::collection::vec(("0{0,2}", "[a0\r\n;]{1,40}", "[ \t]{0,2}(;[a=\"; ]{0,5})?"), 0..5),
            trailers in "(A: [b0]{0,3}\r\n){0,2}",
            size in 1..30usize,
        ) {
            let framed = chunks.iter().map(|(zeros, data, extra)| format!("{zeros}{:X}{extra}\r\n{data}\r\n", data.len()));
            let body = format!("{}0\r\n{trailers}\r\n", framed.collect::<String>());
            let data = chunks.iter().map(|(_, data, _)| data.as_str()).collect();
            prop_assert_eq!(read(&format!("{body}POST /"), size), (Chunked::Done, body.len(), data));
        }
    }

    #[test]
    fn what_another_reader_might_end_elsewhere_is_invalid() {
        for (valid, rest) in [
            ("", "\r\n"),
            ("", "-1\r\n"),
            ("0", "x1\r\n"),
            ("1 ", "1\r\n"),
            ("1", "\na\r\n"),
            ("1;a", "\nb\r\n"),
            ("1\r", "a"),
            ("1\r\na", "b\r\n"),
            ("1\r\na", "\n"),
            ("1000000000000000", "0\r\n"),
            ("0\r\n", "\n"),
            ("0\r\nA: b", "\n\r\n"),
        ] {
            let (state, taken, _) = read(&format!("{valid}{rest}"), 64);
            assert_eq!((state, taken), (Chunked::Invalid, valid.len()), "{valid:?} {rest:?}");
        }
    }
}
