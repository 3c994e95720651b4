//! Fast comparisons of short names, since judging one message makes hundreds of them.

/// `a == b`, without the call to `memcmp` that is most of what comparing two names costs.
#[inline(always)]
pub fn same_bytes(a: &[u8], b: &[u8]) -> bool {
    #[inline(always)]
    fn same_ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.first_chunk::<N>() == b.first_chunk() && a.last_chunk::<N>() == b.last_chunk()
    }
    match a.len() {
        length if length != b.len() => false,
        0..2 => a.first() == b.first(),
        2..4 => same_ends::<2>(a, b),
        4..8 => same_ends::<4>(a, b),
        8..=16 => same_ends::<8>(a, b),
        _ => a.as_chunks::<8>().0.iter().zip(b.as_chunks().0).all(|(a, b)| a == b) && same_ends::<8>(a, b),
    }
}

/// `eq_ignore_ascii_case` for header names, which mostly differ in length and otherwise mostly match.
#[inline(always)]
pub fn same_in_any_case(a: &str, b: &str) -> bool {
    a.len() == b.len() && same_in_lower_case(a.as_bytes(), b.as_bytes())
}

fn same_in_lower_case(a: &[u8], b: &[u8]) -> bool {
    let lower = |word: &[u8; 8]| {
        const ONES: u64 = u64::from_le_bytes([1; 8]);
        let (word, from) = (u64::from_le_bytes(*word), |first: u8| ONES * u64::from(0x80 - first));
        let low_bits = word & (ONES * 0x7f);
        let capitals = (low_bits + from(b'A')) & !(low_bits + from(b'Z' + 1)) & !word & ONES << 7;
        word | capitals >> 2
    };
    let Some((end, other_end)) = a.last_chunk().zip(b.last_chunk()) else { return a.eq_ignore_ascii_case(b) };
    let mut words = a[..a.len() - 1].as_chunks().0.iter().zip(b.as_chunks().0);
    lower(end) == lower(other_end) && words.all(|(a, b)| lower(a) == lower(b))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{same_bytes, same_in_any_case};

    proptest! {
        #![proptest_config(crate::seeded(1024))]

        #[test]
        fn comparisons_agree_with_the_standard_ones(start in "[aZ-]{0,20}", odd in ["[aAzZ@`\\[{Áá]?"; 2], end in "[aZ-]{0,20}") {
            let [a, b] = odd.map(|odd| format!("{start}{odd}{end}"));
            prop_assert_eq!(same_bytes(a.as_bytes(), b.as_bytes()), a == b);
            prop_assert_eq!(same_in_any_case(&a, &b.to_ascii_uppercase()), a.eq_ignore_ascii_case(&b));
        }
    }
}
