//! The shared memory of a cluster's blocks, which knows which of its bytes were written.

use std::ops::Range;

use crate::address::RANK_BITS;
use crate::lanes::{Lanes, mask_from};

/// What an unwritten word holds: large both as an integer and as a float, so that using it shows.
pub(crate) const UNWRITTEN_WORD: u32 = 0x6ba5_73d9;
const GATHERED_WORDS: usize = 1 << 16;

pub(crate) struct Shared {
    /// At least [`GATHERED_WORDS`], so that a 16-bit index needs no check.
    words: Vec<u32>,
    /// For each word, a bit for each byte that is unwritten.
    unwritten: Vec<u8>,
    /// For each word, a bit for each byte that belongs to a variable.
    owned: Vec<u8>,
    /// Whether an unwritten byte may be in a word other than [`UNWRITTEN_WORD`].
    is_fragmented: bool,
    /// How many words each block has. They lie one after another.
    block_words: usize,
}

impl Shared {
    pub fn new(variables: impl Iterator<Item = Range<u32>> + Clone, blocks: usize) -> Self {
        // A compiler may widen a load past the end of the last variable.
        let end = variables.clone().map(|range| range.end.next_multiple_of(16)).max().unwrap_or(0);
        let mut owned = vec![0; end as usize / 4];
        for byte in variables.flatten() {
            owned[byte as usize / 4] |= 1 << (byte % 4);
        }
        let (block_words, owned) = (owned.len(), owned.repeat(blocks));
        let words = vec![0; if owned.is_empty() { 0 } else { owned.len().max(GATHERED_WORDS) }];
        Self { words, unwritten: vec![0xf; owned.len()], owned, is_fragmented: false, block_words }
    }

    pub fn reset(&mut self) {
        self.words[..self.owned.len()].fill(UNWRITTEN_WORD);
        self.unwritten.fill(0xf);
        self.is_fragmented = false;
    }

    #[inline(always)]
    fn word_at(&self, address: u32) -> Option<usize> {
        let within = (address % (1 << RANK_BITS)) as usize / 4;
        (within < self.block_words).then(|| (address >> RANK_BITS) as usize * self.block_words + within)
    }

    /// An aligned value, and whether all of it is unwritten. The gaps between variables read as unwritten.
    pub fn load(&self, offset: u32, size: u32) -> Option<(u64, bool)> {
        if size == 8 {
            let ((low, low_unwritten), (high, high_unwritten)) =
                (self.load(offset, 4)?, self.load(offset.checked_add(4)?, 4)?);
            return Some((high << 32 | low, low_unwritten && high_unwritten));
        }
        let (word, bytes) = (self.word_at(offset)?, byte_mask(offset, size));
        let is_unwritten = self.unwritten.get(word)? & bytes == bytes;
        Some(((self.words[word] >> (offset % 4 * 8) & bit_mask(size)).into(), is_unwritten))
    }

    /// Storing an undefined value leaves the place unwritten.
    #[inline(always)]
    pub fn store(&mut self, offset: u32, size: u32, bits: u64, is_undefined: bool) -> Option<()> {
        if size == 8 {
            self.store_within_word(offset.checked_add(4)?, 4, (bits >> 32) as u32, is_undefined)?;
        }
        self.store_within_word(offset, size.min(4), bits as u32, is_undefined)
    }

    #[inline(always)]
    fn store_within_word(&mut self, offset: u32, size: u32, bits: u32, is_undefined: bool) -> Option<()> {
        let (word, bytes, shift) = (self.word_at(offset)?, byte_mask(offset, size), offset % 4 * 8);
        if self.owned.get(word)? & bytes != bytes {
            return None;
        }
        self.words[word] = self.words[word] & !(bit_mask(size) << shift) | bits << shift;
        self.unwritten[word] = if is_undefined { self.unwritten[word] | bytes } else { self.unwritten[word] & !bytes };
        self.is_fragmented |= size < 4 || is_undefined;
        Some(())
    }

    /// The numbers of the words at these offsets, if all are aligned and in bounds, and no word is partly written.
    #[inline(always)]
    pub fn word_indices(&self, offsets: &Lanes<u32>, alignment_mask: u32) -> Option<Lanes<u16>> {
        let limit = self.block_words.min(GATHERED_WORDS) as u32 * 4;
        let (mut indices, mut doubts) = ([0; 32], u32::from(self.is_fragmented));
        for lane in 0..32 {
            indices[lane] = (offsets[lane] >> 2) as u16;
            doubts |= offsets[lane] & alignment_mask | u32::from(offsets[lane] >= limit);
        }
        // Left to see where the indices came from, the compiler picks each out of a vector, which is slower.
        std::hint::black_box(&mut indices);
        (doubts == 0).then_some(indices)
    }

    /// The word at each index, unless one might be unwritten.
    #[inline(always)]
    pub fn gather(&self, indices: &Lanes<u16>) -> Option<Lanes<u32>> {
        let memory = self.words.first_chunk::<GATHERED_WORDS>()?;
        let mut words = [0; 32];
        for lane in 0..32 {
            words[lane] = memory[usize::from(indices[lane])];
        }
        (words.iter().fold(u32::MAX, |least, word| least.min(word ^ UNWRITTEN_WORD)) != 0).then_some(words)
    }

    /// The lanes whose word is at their index already.
    #[inline(always)]
    pub fn holding(&self, indices: &Lanes<u16>, words: &Lanes<u32>) -> Option<u32> {
        let memory = self.words.first_chunk::<GATHERED_WORDS>()?;
        Some(mask_from(|lane| memory[usize::from(indices[lane])] == words[lane]))
    }

    /// Stores the words of `lanes`, and stops at one that is not wholly inside a variable.
    #[inline(always)]
    pub fn scatter(
        &mut self,
        indices: &Lanes<u16>,
        words: &Lanes<u32>,
        lanes: impl Iterator<Item = usize>,
    ) -> Option<()> {
        let (memory, owned, unwritten) =
            (self.words.first_chunk_mut::<GATHERED_WORDS>()?, &self.owned[..], &mut self.unwritten[..]);
        for lane in lanes {
            let index = usize::from(indices[lane % 32]);
            if owned[index] != 0xf {
                return None;
            }
            (memory[index], unwritten[index]) = (words[lane % 32], 0);
        }
        Some(())
    }
}

fn byte_mask(offset: u32, size: u32) -> u8 {
    ((1 << size) - 1) << (offset % 4)
}

fn bit_mask(size: u32) -> u32 {
    u32::MAX >> (32 - 8 * size)
}
