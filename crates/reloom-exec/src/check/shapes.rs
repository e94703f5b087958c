//! The shapes of block that a kernel may have been written for.

use crate::Program;

/// Past this many, shapes are not tried.
const MOST_SHAPES: usize = 256;
const MAX_THREADS: u32 = 1024;

/// The ways to arrange so many threads along just these axes.
pub(super) fn arrangements(threads: u32, axes: [bool; 3]) -> Vec<[u32; 3]> {
    let divisors = |whole: u32| (1..=whole).filter(move |&part| whole.is_multiple_of(part));
    let shapes = divisors(threads).flat_map(|x| divisors(threads / x).map(move |y| [x, y, threads / x / y]));
    shapes.filter(|shape| (0..3).all(|axis| axes[axis] == (shape[axis] > 1))).collect()
}

/// Those that fill a shared array with a few elements for each thread, or a tile with padding or a halo round it.
pub(super) fn filling_shared(program: &Program, axes: [bool; 3]) -> Vec<[u32; 3]> {
    let sizes = || program.layout.shared.iter().map(|(_, range)| range.end - range.start);
    let mut shapes = Vec::new();
    for bytes_each in [4, 8, 2, 16, 1, 12, 32] {
        for count in sizes().filter(|it| it.is_multiple_of(bytes_each)).map(|it| it / bytes_each) {
            let tiles = if count <= 2 * MAX_THREADS { arrangements(count, axes) } else { Vec::new() };
            for [across, down] in [[0, 0], [1, 0], [2, 2], [4, 4]] {
                let inner = |[x, y, z]: [u32; 3]| {
                    [x.saturating_sub(across), if axes[1] { y.saturating_sub(down) } else { y }, z]
                };
                let fitting =
                    tiles.iter().map(|&it| inner(it)).filter(|it| (2..=MAX_THREADS).contains(&it.iter().product()));
                for shape in fitting {
                    shapes.extend((shapes.len() < MOST_SHAPES && !shapes.contains(&shape)).then_some(shape));
                }
            }
        }
    }
    shapes
}
