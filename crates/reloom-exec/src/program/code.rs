//! Chooses the loop that carries out a pure operation.

use reloom_ir::{FloatMode, NanRule, Op, Relation, Rounding, Sign, Type};

/// How an operation is carried out at its types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Code {
    // Integers of up to 32 bits.
    Add,
    Sub,
    Mul,
    MulHigh(Sign),
    Div(Sign),
    Rem(Sign),
    Neg,
    Min,
    Max,
    And,
    Or,
    Xor,
    Not,
    Shl,
    Shr(Sign),
    Compare,
    Resize,
    // Any width.
    Select,
    // 64-bit integers.
    WideAdd,
    WideSub,
    WideMul,
    WideAnd,
    WideOr,
    WideXor,
    WideShl,
    WideShr,
    WideCompare,
    Widen(Sign),
    // Rounded to nearest, with subnormals.
    SingleAdd,
    SingleSub,
    SingleMul,
    SingleDiv,
    SingleFma,
    SingleSqrt,
    SingleNeg,
    SingleAbs,
    SingleMin,
    SingleMax,
    SingleCompare,
    SingleFromInt,
    DoubleAdd,
    DoubleSub,
    DoubleMul,
    DoubleFma,
    EachLane,
}

impl Code {
    pub fn select(op: Op, result: Type, from: Type) -> Self {
        use Type::{F32, F64, I32, I64};
        let is_native = |mode: FloatMode| mode.rounding == Rounding::Nearest && !mode.flush;
        match (op, from) {
            (Op::Select, _) => Code::Select,
            (Op::Truncate, _) => Code::Resize,
            (Op::Extend(sign), _) if result == I64 => Code::Widen(sign),
            (Op::Extend(_), _) => Code::Resize,
            (Op::Add, I64) => Code::WideAdd,
            (Op::Sub, I64) => Code::WideSub,
            (Op::Mul, I64) => Code::WideMul,
            (Op::And, I64) => Code::WideAnd,
            (Op::Or, I64) => Code::WideOr,
            (Op::Xor, I64) => Code::WideXor,
            (Op::Shl, I64) => Code::WideShl,
            (Op::Shr(Sign::Unsigned), I64) => Code::WideShr,
            (Op::Compare(..), I64) => Code::WideCompare,
            (_, I64) => Code::EachLane,
            (Op::Add, _) => Code::Add,
            (Op::Sub, _) => Code::Sub,
            (Op::Mul, _) => Code::Mul,
            (Op::MulHigh(sign), _) => Code::MulHigh(sign),
            (Op::Div(sign), _) => Code::Div(sign),
            (Op::Rem(sign), _) => Code::Rem(sign),
            (Op::Neg, _) => Code::Neg,
            (Op::Min(_), _) => Code::Min,
            (Op::Max(_), _) => Code::Max,
            (Op::And, _) => Code::And,
            (Op::Or, _) => Code::Or,
            (Op::Xor, _) => Code::Xor,
            (Op::Not, _) => Code::Not,
            (Op::Shl, _) => Code::Shl,
            (Op::Shr(sign), _) => Code::Shr(sign),
            (Op::Compare(..), _) => Code::Compare,
            (Op::FAdd(mode), F32) if is_native(mode) => Code::SingleAdd,
            (Op::FSub(mode), F32) if is_native(mode) => Code::SingleSub,
            (Op::FMul(mode), F32) if is_native(mode) => Code::SingleMul,
            (Op::FDiv(mode), F32) if is_native(mode) => Code::SingleDiv,
            (Op::Fma(mode), F32) if is_native(mode) => Code::SingleFma,
            (Op::FSqrt(mode), F32) if is_native(mode) => Code::SingleSqrt,
            (Op::FNeg, F32) => Code::SingleNeg,
            (Op::FAbs, F32) => Code::SingleAbs,
            (Op::FMin(NanRule::Ignore), F32) => Code::SingleMin,
            (Op::FMax(NanRule::Ignore), F32) => Code::SingleMax,
            (Op::FCompare(_), F32) => Code::SingleCompare,
            (Op::IntToFloat(Sign::Signed, Rounding::Nearest), I32) if result == F32 => Code::SingleFromInt,
            (Op::FAdd(mode), F64) if is_native(mode) => Code::DoubleAdd,
            (Op::FSub(mode), F64) if is_native(mode) => Code::DoubleSub,
            (Op::FMul(mode), F64) if is_native(mode) => Code::DoubleMul,
            (Op::Fma(mode), F64) if is_native(mode) => Code::DoubleFma,
            _ => Code::EachLane,
        }
    }
}

/// What lets one loop serve every width, sign and relation, worked out beforehand.
#[derive(Clone, Copy)]
pub(crate) struct Details {
    /// With this bit flipped, signed operands sort as unsigned ones.
    pub flip: u64,
    /// The bits of the result's lower word.
    pub mask: u32,
    /// How many bits of a word the operands leave unused.
    pub spare: u8,
    /// Which of less, equal and greater satisfy a comparison.
    pub outcomes: [bool; 3],
    pub unordered: bool,
}

impl Details {
    pub fn of(op: Op, result: Type, from: Type) -> Self {
        let (relation, sign, unordered) = match op {
            Op::Compare(relation, sign) => (relation, sign, false),
            Op::FCompare(test) => (test.relation, Sign::Unsigned, test.unordered),
            Op::Min(sign) | Op::Max(sign) | Op::Extend(sign) => (Relation::Eq, sign, false),
            _ => (Relation::Eq, Sign::Unsigned, false),
        };
        Self {
            flip: u64::from(sign == Sign::Signed) << (from.bits() - 1),
            mask: result.mask() as u32,
            spare: 32u32.saturating_sub(from.bits()) as u8,
            outcomes: [relation.holds(0, 1), relation.holds(0, 0), relation.holds(1, 0)],
            unordered,
        }
    }
}
