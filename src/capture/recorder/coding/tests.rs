use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use flate2::Compression;
use flate2::write::{DeflateEncoder, GzEncoder, ZlibEncoder};
use proptest::prelude::*;

use super::*;

/// The three events, flushed one by one and then finished, by the reference encoders. The later ones
/// refer back to the first.
const BROTLI: &str =
    "ixWAZGF0YTogeyJqc29ucnBjIjoiMi4wIiwiaWQiOjEsInJlc3VsdCI6e319Cgo= WAGAX0qGrJRgJnbYYgA= WAGAX2KmiFAiAOAZ Aw==";
const ZSTD: &str = "KLUv/QRYYAEAZGF0YTogeyJqc29ucnBjIjoiMi4wIiwiaWQiOjEsInJlc3VsdCI6e319Cgo= TAAACDICAKCTxygg \
                    VAAAEGQzAgCgkxBcAQ== AQAAJt+t4A==";
/// 64 MiB of spaces.
const BROTLI_BOMB: &str = "z///fwAkQOKxQHLv//n//w+ABEAcFoDu/T////8BkACIwwLQvf/P//9/ABIAcVgAuvf/";

fn events() -> [Vec<u8>; 3] {
    [1, 2, 3].map(|id| format!("data: {{\"jsonrpc\":\"2.0\",\"id\":{id},\"result\":{{}}}}\n\n").into_bytes())
}

fn unpack(parts: &str) -> Vec<Vec<u8>> {
    parts.split(' ').map(|part| BASE64.decode(part).unwrap()).collect()
}

macro_rules! flushed {
    ($encoder:ident, $parts:expr) => {{
        let (mut encoder, mut chunks) = ($encoder::new(Vec::new(), Compression::fast()), Vec::new());
        for part in $parts {
            encoder.write_all(&part).and_then(|()| encoder.flush()).unwrap();
            chunks.push(std::mem::take(encoder.get_mut()));
        }
        chunks.push(encoder.finish().unwrap());
        chunks
    }};
}

fn streams() -> [(&'static str, Vec<Vec<u8>>); 5] {
    [
        ("gzip", flushed!(GzEncoder, events())),
        ("Deflate", flushed!(ZlibEncoder, events())),
        ("deflate", flushed!(DeflateEncoder, events())),
        ("br", unpack(BROTLI)),
        ("zstd", unpack(ZSTD)),
    ]
}

/// The output, and whether the stream was whole.
fn decode(names: &str, bytes: &[u8], chunk_size: usize) -> Result<(Vec<u8>, bool), GapReason> {
    let (mut decoder, mut output) = (Decoder::new(names.split(','))?.unwrap(), Vec::new());
    for chunk in bytes.chunks(chunk_size) {
        output.extend(decoder.decode(chunk.to_vec())?);
    }
    Ok((output, decoder.is_finished()))
}

#[test]
fn each_event_comes_out_as_soon_as_it_is_flushed() {
    for (name, chunks) in streams() {
        let mut decoder = Decoder::new([name].into_iter()).unwrap().unwrap();
        for (chunk, event) in chunks.into_iter().zip(events()) {
            assert_eq!(decoder.decode(chunk), Ok(event), "{name}");
        }
    }
}

#[test]
fn chunk_boundaries_do_not_matter_and_a_missing_end_is_noticed() {
    for (name, chunks) in streams() {
        let bytes = chunks.concat();
        for size in [1, 2, 7, bytes.len()] {
            assert_eq!(decode(name, &bytes, size), Ok((events().concat(), true)), "{name}");
        }
        assert!(matches!(decode(name, &bytes[..bytes.len() - 1], 9), Ok((_, false))), "{name}");
    }
}

#[test]
fn long_bodies_members_and_stacked_codings_are_read() {
    let long: Vec<u8> = (0..60_000).flat_map(|number: u32| number.pow(2).to_string().into_bytes()).collect();
    let zstd = ::zstd::encode_all(&long[..], 1).unwrap();
    let skippable = b"\x50\x2a\x4d\x18\x02\0\0\0hi";
    for (names, bytes) in [
        ("deflate", flushed!(ZlibEncoder, [&long, &long]).concat()),
        ("gzip", flushed!(GzEncoder, [&long]).concat().repeat(2)),
        ("zstd", [&zstd[..], skippable, &zstd].concat()),
        ("zstd, identity, gzip", flushed!(GzEncoder, [&zstd, &zstd]).concat()),
    ] {
        assert!(decode(names, &bytes, 50_000) == Ok((long.repeat(2), true)), "{names}");
    }
}

#[test]
fn bombs_and_strangers_are_given_up() {
    let repeated_byte_block = [0x02, 0x00, 0x10, b' '];
    let zstd = [&[0x28, 0xb5, 0x2f, 0xfd, 0x00, 0x58][..], &repeated_byte_block.repeat(1000)].concat();
    let gzip = flushed!(GzEncoder, [vec![b' '; 1 << 20]]).concat().repeat(64);
    for (name, bomb) in [("br", unpack(BROTLI_BOMB).concat()), ("zstd", zstd), ("gzip", gzip)] {
        assert_eq!(decode(name, &bomb, bomb.len()).err(), Some(GapReason::TooLarge), "{name}");
    }
    for name in ["gzip", "zstd", "compress", "br,br,br,br"] {
        assert_eq!(decode(name, b"{\"jsonrpc\":\"2.0\"}", 99).err(), Some(GapReason::Undecodable), "{name}");
    }
}

proptest! {
    #![proptest_config(crate::seeded(256))]

    #[test]
    fn damaged_streams_end_without_a_panic(which in 0..5usize, at: prop::sample::Index, byte: u8, size in 1..99usize) {
        let (name, chunks) = &streams()[which];
        let mut bytes = chunks.concat();
        *at.get_mut(&mut bytes) = byte;
        if let Ok((output, _)) = decode(name, &bytes, size) {
            prop_assert!(output.len() <= 2 * MAX_FRAME_BYTES);
        }
    }
}
