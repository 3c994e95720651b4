//! Short names for text, the same in every run and release.

use ring::digest::{SHA256, digest};

/// The first `bytes` of the SHA-256 of `data`, in hex.
pub fn fingerprint(data: impl AsRef<[u8]>, bytes: usize) -> String {
    digest(&SHA256, data.as_ref()).as_ref().iter().take(bytes).map(|byte| format!("{byte:02x}")).collect()
}
