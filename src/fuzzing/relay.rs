use memchr::memmem;

use crate::source::http::assert_cuts_do_not_matter;

const BETWEEN: &[u8] = b"<--";

/// A request, then `<--`, then its response. The first byte is the size of the reads and writes.
pub fn relay(input: &[u8]) {
    let [cut, exchange @ ..] = input else { return };
    if let Some(end) = memmem::find(exchange, BETWEEN) {
        assert_cuts_do_not_matter(&exchange[..end], &exchange[end + BETWEEN.len()..], usize::from(*cut) + 1);
    }
}
