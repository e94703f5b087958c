//! Values that only this reader has, and short ways to make common ones.

use reloom_flow::{Dag, Id, Kind};
use reloom_ir::{Builtin, FloatMode, FloatRelation, Op, Relation, Sign, Type, eval};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Own {
    /// `(word)`: the bit that has this lane's number within its warp.
    LaneBit,
    /// Whether the thread's warp is the second of its wave.
    UpperHalf,
    /// `(site)`: what a scalar register holds after the region that this lane skipped at that branch.
    Skipped,
    /// `(site)`: a mask of the whole wave, made where this lane was apart from the rest.
    Unvoted,
    /// The thread's indices, ten bits each, where it is not known how many of them the hardware sets.
    ThreadIndices,
    /// `(register)`: what it holds at the start, which is not known.
    Initial,
    /// The address of the kernel's arguments, which are bank 0.
    Arguments,
    /// The address of the dispatch packet, which is bank 1.
    DispatchPacket,
    /// The upper word of a flat address in shared memory.
    SharedAperture,
    /// The same for scratch memory.
    ScratchAperture,
    /// `(function, statement)`: the address of code.
    Code,
    /// `(address)`: a place that holds it.
    TableEntry,
    /// `(value, denominator, numerator)`: `v_div_scale`.
    DivisionScale,
    /// The same operands: the flag that it sets.
    DivisionFlag,
    /// `(a, b, c, flag)`: `v_div_fmas`.
    DivisionFma,
    /// `(float, mask)`: whether it is of one of those classes.
    Class,
    /// `(float, exponent)`.
    Ldexp,
}

impl Own {
    pub const fn kind(self) -> Kind {
        Kind::Own(self as u32)
    }
}

pub trait Build {
    fn own(&mut self, own: Own, ty: Type, operands: &[Id]) -> Id;
    fn lane(&mut self) -> Id;
    fn and(&mut self, a: Id, b: Id) -> Id;
    fn or(&mut self, a: Id, b: Id) -> Id;
    fn is_zero(&mut self, value: Id) -> Id;
    /// Whether this bit of the word is set.
    fn bit(&mut self, word: Id, index: Id) -> Id;
    /// 32 for zero.
    fn trailing_zeros(&mut self, value: Id) -> Id;
    fn bounded(&mut self, value: Id, least: i64, most: i64) -> Id;
    fn number(&mut self, ty: Type, value: f64) -> Id;
    fn times(&mut self, ty: Type, value: Id, factor: f64) -> Id;
    /// False if either side is NaN.
    fn test(&mut self, ty: Type, relation: Relation, a: Id, b: Id) -> Id;
    fn is_nan(&mut self, ty: Type, value: Id) -> Id;
}

impl Build for Dag {
    fn own(&mut self, own: Own, ty: Type, operands: &[Id]) -> Id {
        self.make(own.kind(), ty, operands)
    }

    fn lane(&mut self) -> Id {
        self.op(Op::Builtin(Builtin::Lane), Type::I32, &[])
    }

    fn and(&mut self, a: Id, b: Id) -> Id {
        self.apply(Op::And, &[a, b])
    }

    fn or(&mut self, a: Id, b: Id) -> Id {
        self.apply(Op::Or, &[a, b])
    }

    fn is_zero(&mut self, value: Id) -> Id {
        self.compare_with(Relation::Eq, Sign::Unsigned, value, 0)
    }

    fn bit(&mut self, word: Id, index: Id) -> Id {
        let shifted = self.apply(Op::Shr(Sign::Unsigned), &[word, index]);
        let lowest = self.with(Op::And, shifted, 1);
        self.compare_with(Relation::Ne, Sign::Unsigned, lowest, 0)
    }

    fn trailing_zeros(&mut self, value: Id) -> Id {
        let reversed = self.apply(Op::BitReverse, &[value]);
        self.op(Op::LeadingZeros, Type::I32, &[reversed])
    }

    fn bounded(&mut self, value: Id, least: i64, most: i64) -> Id {
        let raised = self.with(Op::Max(Sign::Signed), value, least as u64);
        self.with(Op::Min(Sign::Signed), raised, most as u64)
    }

    fn number(&mut self, ty: Type, value: f64) -> Id {
        self.constant(ty, eval::from_f64(ty, value))
    }

    fn times(&mut self, ty: Type, value: Id, factor: f64) -> Id {
        let factor = self.number(ty, factor);
        self.op(Op::FMul(FloatMode::STRICT), ty, &[value, factor])
    }

    fn test(&mut self, ty: Type, relation: Relation, a: Id, b: Id) -> Id {
        self.convert(Op::FCompare(FloatRelation { relation, unordered: false }), Type::Bool, ty, &[a, b])
    }

    fn is_nan(&mut self, ty: Type, value: Id) -> Id {
        let differs = FloatRelation { relation: Relation::Ne, unordered: true };
        self.convert(Op::FCompare(differs), Type::Bool, ty, &[value, value])
    }
}
