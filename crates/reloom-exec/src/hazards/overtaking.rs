//! Finds an access that a barrier was meant to order after another warp's, and does not.
//!
//! A reader says which [pairs of lines](reloom_ir::Interface::unordered) lack their wait. Compilers leave it out in loops
//! whose warps never share a byte, so only a run can tell whether it matters.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::FaultKind;

/// For one block.
const MOST_WORDS: usize = 1 << 23;

struct Unfinished {
    line: u32,
    warp: u8,
    /// A bit for each byte of the word.
    bytes: u8,
    /// How many barriers had been passed.
    interval: u32,
}

pub(crate) struct Overtaking {
    pairs: FxHashSet<[u32; 2]>,
    earlier_lines: FxHashSet<u32>,
    words: FxHashMap<u64, SmallVec<[Unfinished; 1]>>,
    interval: u32,
}

impl Overtaking {
    /// There is none if there is nothing to watch.
    pub fn new(pairs: &[[u32; 2]]) -> Option<Box<Self>> {
        let earlier_lines = pairs.iter().map(|&[earlier, _]| earlier).collect();
        let (pairs, words) = (FxHashSet::from_iter(pairs.iter().copied()), FxHashMap::default());
        (!pairs.is_empty()).then(|| Box::new(Self { pairs, earlier_lines, words, interval: 0 }))
    }

    pub fn start_block(&mut self) {
        self.words.clear();
        self.interval = 0;
    }

    pub fn pass_barrier(&mut self) {
        self.interval = self.interval.saturating_add(1);
    }

    /// One thread's access, which is aligned to its size.
    pub fn access(&mut self, address: u64, size: u32, warp: u8, line: u32) -> Result<(), FaultKind> {
        let (bytes, interval) = ((((1 << size.min(4)) - 1) << (address % 4)) as u8, self.interval);
        for word in (address / 4..).take(size.div_ceil(4) as usize) {
            let is_overtaken = |it: &&Unfinished| {
                it.warp != warp
                    && it.bytes & bytes != 0
                    && it.interval < interval
                    && self.pairs.contains(&[it.line, line])
            };
            if let Some(earlier) = self.words.get(&word).into_iter().flatten().find(is_overtaken) {
                return Err(FaultKind::Overtakes(earlier.line));
            }
            if self.earlier_lines.contains(&line) {
                let known = self.words.entry(word).or_default();
                if !known.iter().any(|it| (it.line, it.warp, it.bytes) == (line, warp, bytes)) {
                    known.push(Unfinished { line, warp, bytes, interval });
                }
            }
        }
        if self.words.len() > MOST_WORDS { Err(FaultKind::Limit("accesses that are not waited for")) } else { Ok(()) }
    }
}
