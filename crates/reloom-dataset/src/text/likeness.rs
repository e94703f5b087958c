//! Says whether two CUDA sources are near-duplicates.
//!
//! They are if they differ only in names and numbers, or if, with their names set aside, four in five of their runs of
//! tokens are common to both. The second is estimated by MinHash.

use std::collections::HashMap;

use super::cuda;

/// The tokens in a run.
const RUN: usize = 8;
const BANDS: usize = 16;
const BAND_HASHES: usize = 4;
const HASHES: usize = BANDS * BAND_HASHES;
/// How many of the hashes agree in near-duplicates.
const AGREEING: usize = (HASHES * 4).div_ceil(5);

/// What stays as it is, besides what is called and what starts with `__`.
const FIXED: &str = "blockDim blockIdx bool break char const continue do double else float gridDim half int long return \
    short threadIdx unsigned void volatile x y z";

pub struct Likeness {
    /// Of the tokens, with any name for another and any number for another.
    pub skeleton: u64,
    least: [u32; HASHES],
}

/// Splitmix64's finaliser. The standard library's hashes may change from one release to the next.
fn mix(bits: u64) -> u64 {
    let bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

fn hash(parts: impl IntoIterator<Item = u64>) -> u64 {
    parts.into_iter().fold(1, |hash, part| mix(hash).wrapping_add(part))
}

impl Likeness {
    pub fn of(source: &str) -> Self {
        let (tokens, fixed): (_, Vec<&str>) = (cuda::tokens_with_macros(source), FIXED.split_whitespace().collect());
        let (mut with_numbers, mut without) = (Vec::new(), Vec::new());
        for (at, &token) in tokens.iter().enumerate() {
            let is_name = token.starts_with(|it: char| it.is_alphabetic() || it == '_') && !token.starts_with("__");
            let follows_type = at > 0 && (fixed.contains(&tokens[at - 1]) || tokens[at - 1] == ")");
            let is_call = tokens.get(at + 1) == Some(&"(") && !follows_type;
            let own =
                if is_name && !is_call && !fixed.contains(&token) { 0 } else { hash(token.bytes().map(u64::from)) };
            with_numbers.push(own);
            without.push(if token.trim_start_matches('.').starts_with(|it: char| it.is_ascii_digit()) {
                1
            } else {
                own
            });
        }
        let mut least = [u32::MAX; HASHES];
        for run in with_numbers.windows(RUN.min(tokens.len()).max(1)).map(|it| mix(hash(it.iter().copied()))) {
            for (number, least) in least.iter_mut().enumerate() {
                *least = (*least).min(mix(run.wrapping_add(number as u64)) as u32);
            }
        }
        Self { skeleton: hash(without), least }
    }

    fn is_near(&self, other: &Self) -> bool {
        self.skeleton == other.skeleton
            || self.least.iter().zip(other.least).filter(|(a, b)| *a == b).count() >= AGREEING
    }

    /// Near-duplicates almost surely share one.
    fn keys(&self) -> impl Iterator<Item = u64> {
        let band = |(number, band): (usize, &[u32])| hash(band.iter().map(|&it| it.into()).chain([number as u64]));
        self.least.chunks(BAND_HASHES).enumerate().map(band).chain([self.skeleton])
    }
}

/// Finds each source's near-duplicates among those that came before it.
#[derive(Default)]
pub struct Neighbours {
    all: Vec<Likeness>,
    by_key: HashMap<u64, Vec<usize>>,
}

impl Neighbours {
    /// Gives the numbers of some, counting from 0. It leaves out those that are as good as copies of one that it gives.
    pub fn add(&mut self, likeness: Likeness) -> Vec<usize> {
        let mut near: Vec<usize> = likeness.keys().filter_map(|key| self.by_key.get(&key)).flatten().copied().collect();
        near.sort_unstable();
        near.dedup();
        near.retain(|&other| likeness.is_near(&self.all[other]));
        let is_copy =
            |&other: &usize| (self.all[other].skeleton, self.all[other].least) == (likeness.skeleton, likeness.least);
        if !near.iter().any(is_copy) {
            likeness.keys().for_each(|key| self.by_key.entry(key).or_default().push(self.all.len()));
        }
        self.all.push(likeness);
        near
    }
}

#[cfg(test)]
mod tests {
    use super::{Likeness, Neighbours};

    #[test]
    fn renamed_resized_and_slightly_longer_copies_are_near() {
        let source = include_str!("../../../../examples/matmul.cu");
        let others = [
            source.replace("matmul", "product").replace("input", "factor"),
            source.replace("16", "32").replace("128", "512"),
            source.replacen("__syncthreads();", "__syncthreads(); __threadfence();", 1),
            "__global__ void scale(float* p, int n) { if (threadIdx.x < n) p[threadIdx.x] *= 2; }".into(),
        ];
        let is_near = |other: &String| {
            let mut neighbours = Neighbours::default();
            neighbours.add(Likeness::of(source));
            assert_ne!(source, other);
            neighbours.add(Likeness::of(other)) == [0]
        };
        assert_eq!(others.each_ref().map(is_near), [true, true, true, false]);
    }
}
