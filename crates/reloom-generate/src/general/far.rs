//! Ids, indices and strides near 2^31 and 2^32.
//!
//! The buffers stay small. Each large index goes with a pointer that was moved back by as much, and that amount is a
//! parameter of its own, so that no compiler sees the two cancel.

use super::scope::{Scope, Variable};
use super::{Generator, INPUT_LENGTH};
use crate::data::{Argument, BLOCK, BLOCKS, I32, Layout, THREADS, Type, U32};

const I64: Type = Type::Signed(64);

impl Generator {
    /// The first of the blocks that run. Their ids cross 2^31, or end at 2^32.
    pub fn far_block(&mut self) -> u32 {
        self.pick(&[(1 << 31) / BLOCK - 1, (1 << 32) / BLOCK - BLOCKS]) as u32
    }

    pub fn far_arguments(&mut self, scope: &mut Scope) -> Vec<Argument> {
        let room = INPUT_LENGTH as i64;
        let values = [
            ("origin", "origin_too", U32, self.pick(&[(1 << 31) - 5, (1 << 31) - room / 2, (1 << 32) - room])),
            ("start", "start_too", I32, self.pick(&[(1 << 31) - room, -(1 << 31), -5])),
            ("pitch", "pitch_too", I32, self.pick(&[(1 << 31) - 1, 1 << 30, -(1 << 31), 800_000_000])),
            ("first_block", "first_id", U32, self.first_block.into()),
        ];
        let scalar =
            |name, ty: Type, value: i64| Argument::new(ty.to_string(), name, Layout(vec![ty]), 1, |_| value as u64);
        scope.values.push(Variable { name: "id".into(), ty: U32 });
        let both = |(name, twin, ty, value): (&'static str, _, _, i64)| {
            scope.values.push(Variable { name: name.into(), ty });
            [scalar(name, ty, value), scalar(twin, I64, if twin == "first_id" { value * BLOCK as i64 } else { value })]
        };
        values.into_iter().flat_map(both).collect()
    }

    /// An element of an input, by way of an index that is far from it.
    pub fn far_element(&mut self, scope: &Scope, array: &str) -> String {
        let index = self.index(scope, INPUT_LENGTH);
        let row = scope.counters.last().map_or("m", |it| &it.name);
        match self.random.u32(..7) {
            0 | 1 => format!("({array} - origin_too)[origin + (u32)({index})]"),
            2 => format!("({array} - start_too)[start + (i32)({index})]"),
            3 => format!("({array} - first_id)[id]"),
            4 => format!("({array} - (i64){row} * pitch_too)[(i64){row} * pitch + (i32)({index})]"),
            5 => format!("{array}[(i32)(origin * 3 + (u32)({index}) - (u32)origin_too * 3)]"),
            _ => format!("{array}[(id - (u32)first_id + (u32)({index})) % {THREADS}]"),
        }
    }
}
