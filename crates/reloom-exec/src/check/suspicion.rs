//! Puts values under which two kernels are suspected to differ into launches.

use reloom_ir::Builtin;

use crate::{Argument, Buffer, Launch, Source};

/// Such as the model of a proof that failed. What it does not name may be anything.
#[derive(Clone, Debug, Default)]
pub struct Suspicion {
    /// The index and the bits of scalar parameters.
    pub parameters: Vec<(u32, u64)>,
    pub builtins: Vec<(Builtin, u32)>,
    /// The width in bytes and the bits of values that are loaded from somewhere.
    pub loaded: Vec<(u32, u64)>,
}

impl Suspicion {
    /// A value may be there only because it is the least that will do, so each turn takes other kinds of them.
    pub(super) fn applied(&self, mut launch: Launch, turn: u32) -> Launch {
        let [keeps_block, keeps_data, keeps_arguments] = [turn % 2 == 1, turn % 3 == 2, turn % 4 == 3];
        for &(index, bits) in self.parameters.iter().filter(|_| !keeps_arguments) {
            if let Some(Argument::Scalar(element, own)) = launch.arguments.get_mut(index as usize) {
                *own = bits & element.ty.mask();
            }
        }
        self.place_thread(&mut launch, keeps_block);
        if !keeps_data {
            launch.buffers.iter_mut().for_each(|it| self.mix_into(it));
        }
        launch
    }

    fn place_thread(&self, launch: &mut Launch, keeps_block: bool) {
        let mut block = launch.only_blocks.iter().flatten().next().copied().unwrap_or_default();
        for &(builtin, value) in &self.builtins {
            match builtin {
                Builtin::BlockSize(axis) if !keeps_block => launch.block[axis as usize] = value,
                Builtin::GridSize(axis) => launch.grid[axis as usize] = value,
                Builtin::BlockIndex(axis) => block[axis as usize] = value,
                _ => {}
            }
        }
        for &(builtin, value) in self.builtins.iter().filter(|_| !keeps_block) {
            if let Builtin::ThreadIndex(axis) = builtin {
                launch.block[axis as usize] = launch.block[axis as usize].max(value.saturating_add(1));
            }
        }
        launch.grid = [0, 1, 2].map(|axis| launch.grid[axis].max(block[axis].saturating_add(1)));
        launch.only_blocks = Some(vec![block]);
    }

    fn mix_into(&self, buffer: &mut Buffer) {
        let Buffer::Random { pattern, .. } = buffer else { return };
        for field in &mut pattern.fields {
            let Source::Values(values) = &mut field.source else { continue };
            let fitting = self.loaded.iter().filter(|&&(bytes, _)| bytes == values.element.ty.bytes());
            let picks: Vec<u64> = fitting.map(|&(_, bits)| bits).collect();
            if !picks.is_empty() {
                (values.picks, values.pick_percent) = (picks, 80);
            }
        }
    }
}
