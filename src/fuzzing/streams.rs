use crate::capture::recorder::Decoder;
use crate::syntax::sse::{Event, Piece, Splitter};

const CODINGS: [&str; 4] = ["gzip", "deflate", "br", "zstd"];

/// Event streams and content codings mean the same wherever their chunks end. The first byte
/// picks the coding, and the next two the lengths of the chunks.
pub fn streams(input: &[u8]) {
    let [coding, first, second, stream @ ..] = input else { return };
    let lengths = [first, second].map(|length| usize::from(*length) + 1);
    let pairs = stream.chunks(lengths[0] + lengths[1]).map(|pair| pair.split_at(lengths[0].min(pair.len())));
    let chunks: Vec<&[u8]> = pairs.flat_map(<[_; 2]>::from).filter(|chunk| !chunk.is_empty()).collect();
    match CODINGS.get(usize::from(*coding)) {
        Some(coding) => {
            if let (Some(whole), Some(chunked)) = (decoded(coding, &[stream]), decoded(coding, &chunks)) {
                assert!(whole == chunked, "{coding} depends on the chunks");
            }
        }
        None => {
            assert_eq!(events(&chunks, usize::MAX), events(&[stream], usize::MAX));
            events(&chunks, usize::from(*coding));
        }
    }
}

fn decoded(coding: &str, chunks: &[&[u8]]) -> Option<Vec<u8>> {
    let mut decoder = Decoder::new([coding].into_iter()).ok()??;
    let parts: Vec<_> = chunks.iter().map(|chunk| decoder.decode(chunk.to_vec()).ok()).collect::<Option<_>>()?;
    decoder.is_finished().then(|| parts.concat())
}

fn events(chunks: &[&[u8]], limit: usize) -> Vec<String> {
    let (mut splitter, mut pieces) = (Splitter::new(limit), Vec::new());
    for chunk in chunks {
        splitter.push(chunk, |piece| pieces.push(piece));
    }
    let meaning = |piece| match piece {
        Piece::Event(raw) => {
            assert!(raw.len() <= limit);
            format!("{:?}", Event::parse(&String::from_utf8_lossy(&raw)))
        }
        Piece::Oversized { size } => {
            assert!(size > limit as u64);
            String::new()
        }
    };
    pieces.into_iter().chain(splitter.finish()).map(meaning).collect()
}
