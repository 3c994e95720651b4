use std::collections::VecDeque;
use std::ops::Range;

/// The number of no item: no [`ChunkedRing`] ever has it.
pub const NOTHING: u32 = u32::MAX;

const CHUNK: usize = 4096;

/// Items numbered in the order of their arrival. It grows without moving them, and forgets the
/// oldest once it holds more than `LIMIT`.
pub struct ChunkedRing<T, const LIMIT: usize> {
    chunks: VecDeque<Vec<T>>,
    numbers: Range<u32>,
}

impl<T, const LIMIT: usize> Default for ChunkedRing<T, LIMIT> {
    fn default() -> Self {
        ChunkedRing { chunks: VecDeque::new(), numbers: 0..0 }
    }
}

impl<T, const LIMIT: usize> ChunkedRing<T, LIMIT> {
    /// The numbers of the items that it still holds.
    pub fn numbers(&self) -> Range<u32> {
        self.numbers.clone()
    }

    pub fn push(&mut self, item: T) -> u32 {
        if self.numbers.end == NOTHING {
            return NOTHING;
        }
        if self.numbers.len() >= LIMIT + CHUNK {
            self.chunks.pop_front();
            self.numbers.start += CHUNK as u32;
        }
        match self.chunks.back_mut().filter(|chunk| chunk.len() < CHUNK) {
            Some(chunk) => chunk.push(item),
            None => self.chunks.push_back(vec![item]),
        }
        self.numbers.end += 1;
        self.numbers.end - 1
    }

    pub fn get(&self, number: u32) -> Option<&T> {
        let at = number.checked_sub(self.numbers.start)? as usize;
        self.chunks.get(at / CHUNK)?.get(at % CHUNK)
    }

    pub fn get_mut(&mut self, number: u32) -> Option<&mut T> {
        let at = number.checked_sub(self.numbers.start)? as usize;
        self.chunks.get_mut(at / CHUNK)?.get_mut(at % CHUNK)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_numbers_while_it_forgets_the_oldest() {
        let mut ring = ChunkedRing::<u32, CHUNK>::default();
        assert!((0..20_000).all(|item| ring.push(item) == item));
        assert!((CHUNK..=2 * CHUNK).contains(&ring.numbers().len()));
        assert!(ring.numbers().all(|number| ring.get(number) == Some(&number)));
        assert_eq!([ring.get(0), ring.get(20_000), ring.get(NOTHING)], [None; 3]);
    }
}
