//! Makes a tensor operator with a random schedule: tiles, staging in shared memory, unrolling, reductions across threads,
//! and fused elementwise operations. As in a tensor compiler's output, every size is a constant.

mod index;
mod operator;
mod schedule;
mod tail;

use fastrand::Rng;
use operator::Operator;

use crate::Sample;

struct Random(Rng);

impl Random {
    fn below(&mut self, end: i64) -> i64 {
        self.0.i64(0..end)
    }

    fn percent(&mut self, share: i64) -> bool {
        self.below(100) < share
    }

    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.below(options.len() as i64) as usize]
    }
}

/// How elements are stored, and what they are computed in.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Element {
    Float,
    Double,
    /// Computed as `float`.
    Half,
    /// Computed, and stored in the result, as `int`.
    Byte,
}

/// The kernel's name ends in `tag`.
pub fn sample(seed: u64, tag: &str) -> Sample {
    let random = &mut Random(Rng::with_seed(seed));
    let element = match random.below(100) {
        0..78 => Element::Float,
        78..82 => Element::Double,
        82..92 => Element::Half,
        _ => Element::Byte,
    };
    let is_real = element != Element::Byte;
    let operator = Operator::random(random, is_real);
    // Without a reduction, the tail is most of the kernel.
    let fewest = if operator.axes.iter().any(|it| it.is_reduced) { 1 } else { 3 };
    let count = fewest + random.pick(&[0, 1, 1, 2, 2, 2, 3, 3]);
    let tail = tail::random(random, is_real, count);
    let family = [operator.name].into_iter().chain(tail.iter().map(|it| it.0)).collect::<Vec<_>>().join("_");
    let name = format!("{family}_{tag}");
    let (source, launch) = schedule::kernel(random, &name, &operator, &tail, element);
    let prelude = if element == Element::Half { "#include <cuda_fp16.h>\n" } else { "" };
    Sample { family, name, prelude, source, launch }
}
