//! The block ids at which a comparison with a constant changes its answer.

use reloom_ir::{Builtin, Op};

use super::{Flow, Node, Source};

/// Roughly `slope * id + offset`, for one axis of the block id and with all else taken as zero.
#[derive(Clone, Copy, Default, PartialEq)]
struct Line {
    slope: f64,
    offset: f64,
}

impl Line {
    fn scaled(self, factor: f64) -> Self {
        Self { slope: self.slope * factor, offset: self.offset * factor }
    }

    fn plus(self, other: Self) -> Self {
        Self { slope: self.slope + other.slope, offset: self.offset + other.offset }
    }
}

impl Flow {
    pub fn block_thresholds(&self, axis: usize) -> Vec<i64> {
        let lines = self.solve(Line::default(), |node, lines| self.line(node, lines, axis));
        let crossing = |source: &Source| match source {
            Source::Op(Op::Compare(..) | Op::Min(_) | Op::Max(_), operands) => {
                let difference = lines[operands[0]].plus(lines[operands[1]].scaled(-1.0));
                (difference.slope != 0.0).then(|| (-difference.offset / difference.slope) as i64)
            }
            _ => None,
        };
        self.sources.iter().filter_map(crossing).collect()
    }

    fn line(&self, node: Node, lines: &[Line], axis: usize) -> Line {
        let Source::Op(op, operands) = &self.sources[node] else { return Line::default() };
        let operand = |index: usize| lines[operands[index]];
        let last_constant = operands.last().and_then(|&it| Some(self.types[it].signed(self.constant(it)?) as f64));
        match (*op, last_constant) {
            (Op::Builtin(Builtin::BlockIndex(own)), _) if own as usize == axis => Line { slope: 1.0, offset: 0.0 },
            (Op::Constant(bits), _) => Line { slope: 0.0, offset: self.types[node].signed(bits) as f64 },
            (Op::Add | Op::Or, _) => operand(0).plus(operand(1)),
            (Op::Sub, _) => operand(0).plus(operand(1).scaled(-1.0)),
            (Op::Mul, Some(factor)) => operand(0).scaled(factor),
            (Op::Div(_), Some(divisor @ 1.0..)) => operand(0).scaled(1.0 / divisor),
            (Op::Shl, Some(count @ 0.0..64.0)) => operand(0).scaled((1u64 << count as u32) as f64),
            (Op::Shr(_), Some(count @ 0.0..64.0)) => operand(0).scaled(1.0 / (1u64 << count as u32) as f64),
            (Op::MulHigh(_), Some(factor @ 1.0..)) => operand(0).scaled(factor / self.types[node].mask() as f64),
            (Op::Extend(_) | Op::Truncate | Op::Bitcast, _) => operand(0),
            _ => Line::default(),
        }
    }
}
