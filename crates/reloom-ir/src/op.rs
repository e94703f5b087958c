//! Pure operations: one result, which depends only on the operands, the thread and the launch.
//!
//! Unless an operation says otherwise, its operands have the type of its result. [`crate::eval`] defines what each
//! computes.

use serde::{Deserialize, Serialize};

use crate::{Rounding, Sign, Symbol, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Op {
    /// A bit pattern, zero-extended.
    Constant(u64),
    /// A register that nothing wrote. Any value will do; evaluation gives zero.
    Undefined,
    /// The value of the function's scalar parameter with this index.
    Parameter(u32),
    /// Where a symbol starts: an `I32` for shared memory, otherwise an `I64`.
    Address(Symbol),
    /// An `I32` that describes the thread or the launch.
    Builtin(Builtin),

    // Integers, wrapping. `And`, `Or`, `Xor` and `Not` take `Bool` too.
    Add,
    Sub,
    Mul,
    /// The upper half of the full product.
    MulHigh(Sign),
    /// Rounds towards zero. A zero divisor gives an unspecified value, and evaluation all ones.
    Div(Sign),
    /// Has the dividend's sign. A zero divisor gives an unspecified value, and evaluation all ones.
    Rem(Sign),
    Neg,
    Abs,
    Min(Sign),
    Max(Sign),
    And,
    Or,
    Xor,
    Not,
    /// `(value, count: I32)`. The count is unsigned, and one past the width shifts everything out.
    Shl,
    /// As `Shl`; the signed form fills with the sign.
    Shr(Sign),
    /// `(low, high, count)`, all `I32`: the upper word of `high:low << count % 32`. A tree also has it on one `I64`
    /// twice, as a rotation by `count % 64`.
    FunnelLeft,
    /// `(low, high, count)`, all `I32`: the lower word of `high:low >> count % 32`.
    FunnelRight,
    /// Of an `I32` or `I64`; the result is an `I32`.
    PopCount,
    /// Of an `I32` or `I64`; the result is an `I32`, and the width for zero.
    LeadingZeros,
    BitReverse,
    /// `(low, high, selector)`, all `I32`: bits 0 to 2 of each of four nibbles pick a byte of `high:low`.
    BytePermute,
    /// `(a, b, c)`, all `I32`: `c` plus the products of the four bytes of `a` and `b`, each side with its own sign.
    Dot4(Sign, Sign),
    /// Of two integers of one type; the result is a `Bool`.
    Compare(Relation, Sign),
    /// `(condition: Bool, then, otherwise)`. In the tree only the chosen operand is evaluated.
    Select,

    // Conversions, from the operand's type to the result's.
    /// From a narrower integer, or from `Bool` (true is 1 unsigned, and -1 signed).
    Extend(Sign),
    Truncate,
    /// Between two types of one width.
    Bitcast,
    /// `(low, high)`: two integers side by side, in one of twice the width.
    Pack,
    IntToFloat(Sign, Rounding),
    /// To an `I32` or `I64`, saturating. NaN gives 0, or only the top bit if either side has 64 bits.
    FloatToInt(Sign, Rounding),
    FloatToFloat(Rounding),
    /// From an `F32` to the low bits of an `I8`: the nearest finite value, ties to even.
    FloatToFp8(Fp8),
    /// From an `I8` to an `F16`.
    Fp8ToHalf(Fp8),
    SharedToGeneric,
    GenericToShared,
    /// As `SharedToGeneric`, for an address that may be in another block of the cluster.
    ClusterToGeneric,
    /// `(shared address, rank)`, both `I32`: the same place in that block of the cluster.
    InBlock,
    /// Whether a generic address is in the block's own shared memory.
    IsShared,
    /// Whether a generic address is in local memory.
    IsLocal,

    // Floating point.
    FAdd(FloatMode),
    FSub(FloatMode),
    FMul(FloatMode),
    FDiv(FloatMode),
    /// `a * b + c`, rounded once.
    Fma(FloatMode),
    FSqrt(FloatMode),
    FNeg,
    FAbs,
    /// -0 is less than +0.
    FMin(NanRule),
    FMax(NanRule),
    /// `(magnitude, sign)`.
    CopySign,
    /// To a whole number of the same type.
    RoundToWhole(Rounding),
    /// Clamps to +0..=1; NaN gives +0.
    Saturate,
    /// A subnormal becomes a zero of the same sign.
    Flush,
    /// Of two floats of one type; the result is a `Bool`.
    FCompare(FloatRelation),
    /// A hardware approximation; `flush` is as in [`FloatMode`].
    Approximate {
        function: Approximation,
        flush: bool,
    },
    /// A library function, recovered from its inlined body. Readers never make these.
    Library(LibraryFunction),
}

impl Op {
    /// How many operands the operation takes.
    pub fn arity(self) -> usize {
        use Op::*;
        match self {
            Constant(_) | Undefined | Parameter(_) | Address(_) | Builtin(_) => 0,
            Neg | Abs | Not | PopCount | LeadingZeros | BitReverse | Extend(_) | Truncate | Bitcast => 1,
            IntToFloat(..) | FloatToInt(..) | FloatToFloat(_) | SharedToGeneric | GenericToShared => 1,
            IsShared | IsLocal | ClusterToGeneric => 1,
            InBlock => 2,
            FloatToFp8(_) | Fp8ToHalf(_) | FSqrt(_) | FNeg | FAbs | RoundToWhole(_) | Saturate | Flush => 1,
            Add | Sub | Mul | MulHigh(_) | Div(_) | Rem(_) | Min(_) | Max(_) | And | Or | Xor | Shl | Shr(_) => 2,
            Compare(..) | Pack | FAdd(_) | FSub(_) | FMul(_) | FDiv(_) | FMin(_) | FMax(_) | CopySign | FCompare(_) => {
                2
            }
            FunnelLeft | FunnelRight | BytePermute | Dot4(..) | Select | Fma(_) => 3,
            Approximate { function, .. } => function.arity(),
            Library(function) => function.arity(),
        }
    }

    /// Whether the operation is defined for these types.
    pub fn accepts(self, result: Type, operands: &[Type]) -> bool {
        use Op::*;
        use Type::{Bool, I32, I64};
        if operands.len() != self.arity() {
            return false;
        }
        let uniform = operands.iter().all(|&ty| ty == result);
        let from = operands.first().copied().unwrap_or(result);
        match self {
            Constant(bits) => bits <= result.mask(),
            Undefined | Parameter(_) => true,
            Address(_) => matches!(result, I32 | I64),
            Builtin(_) | FunnelLeft | FunnelRight | BytePermute | Dot4(..) | InBlock => uniform && result == I32,
            Add | Sub | Mul | MulHigh(_) | Div(_) | Rem(_) | Neg | Abs | Min(_) | Max(_) => {
                uniform && result.is_integer()
            }
            BitReverse => uniform && matches!(result, I32 | I64),
            And | Or | Xor | Not => uniform && !result.is_float(),
            Shl | Shr(_) => result.is_integer() && operands == [result, I32],
            PopCount | LeadingZeros => result == I32 && matches!(from, I32 | I64),
            Compare(..) => result == Bool && from.is_integer() && operands[1] == from,
            FCompare(_) => result == Bool && from.is_float() && operands[1] == from,
            Select => operands == [Bool, result, result],
            Extend(_) => result.is_integer() && !from.is_float() && from.bits() < result.bits(),
            Truncate => result.is_integer() && from.is_integer() && from.bits() > result.bits(),
            Bitcast => from != result && from.bits() == result.bits(),
            Pack => result.is_integer() && from.is_integer() && operands[1] == from && from.bits() * 2 == result.bits(),
            IntToFloat(..) => from.is_integer() && result.is_float(),
            FloatToInt(..) => from.is_float() && matches!(result, I32 | I64),
            FloatToFloat(_) => from.is_float() && result.is_float() && from != result,
            FloatToFp8(_) => (from, result) == (Type::F32, Type::I8),
            Fp8ToHalf(_) => (from, result) == (Type::I8, Type::F16),
            SharedToGeneric | ClusterToGeneric => (from, result) == (I32, I64),
            GenericToShared => (from, result) == (I64, I32),
            IsShared | IsLocal => (from, result) == (I64, Bool),
            FAdd(_)
            | FSub(_)
            | FMul(_)
            | FDiv(_)
            | Fma(_)
            | FSqrt(_)
            | FNeg
            | FAbs
            | FMin(_)
            | FMax(_)
            | CopySign
            | RoundToWhole(_)
            | Saturate
            | Flush
            | Approximate { .. }
            | Library(_) => uniform && result.is_float(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Axis {
    X,
    Y,
    Z,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Builtin {
    ThreadIndex(Axis),
    BlockIndex(Axis),
    BlockSize(Axis),
    GridSize(Axis),
    /// The thread's place in its warp, 0 to 31.
    Lane,
    /// In bytes.
    DynamicSharedSize,
    Cluster(ClusterValue),
    /// A word of the address of two words, at first zero, at which the blocks of a cooperative launch meet. Any other
    /// launch has none, and the address is null.
    GridWorkspace {
        is_high: bool,
    },
}

/// The variable that stands for [`Builtin::GridWorkspace`] where no driver of NVIDIA's provides it.
pub const GRID_WORKSPACE: &str = "reloom_grid_workspace";

/// A launch without clusters has one block in each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ClusterValue {
    /// The block's number in its cluster.
    Rank,
    /// How many blocks a cluster has.
    Blocks,
    /// 1 if the launch gave clusters, and otherwise 0.
    IsExplicit,
    /// The block's place in its cluster.
    Position(Axis),
    Size(Axis),
    /// The cluster's place in the grid.
    Index(Axis),
    Count(Axis),
}

impl ClusterValue {
    /// The least and the greatest that it can be. A rank has to fit in a byte.
    pub fn bounds(self) -> [u32; 2] {
        match self {
            Self::Rank | Self::Position(_) => [0, 255],
            Self::Blocks | Self::Size(_) => [1, 256],
            Self::IsExplicit => [0, 1],
            Self::Index(_) => [0, i32::MAX as u32 - 1],
            Self::Count(_) => [1, i32::MAX as u32],
        }
    }

    /// PTX's special register. That of `IsExplicit` is a predicate.
    pub fn register(self) -> String {
        let along = |name: &str, axis: Axis| format!("{name}.{}", ["x", "y", "z"][axis as usize]);
        match self {
            Self::Rank => "cluster_ctarank".into(),
            Self::Blocks => "cluster_nctarank".into(),
            Self::IsExplicit => "is_explicit_cluster".into(),
            Self::Position(axis) => along("cluster_ctaid", axis),
            Self::Size(axis) => along("cluster_nctaid", axis),
            Self::Index(axis) => along("clusterid", axis),
            Self::Count(axis) => along("nclusterid", axis),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Relation {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

impl Relation {
    /// The relation that holds exactly when this one does not.
    pub fn negated(self) -> Self {
        use Relation::*;
        match self {
            Eq => Ne,
            Ne => Eq,
            Lt => Ge,
            Le => Gt,
            Gt => Le,
            Ge => Lt,
        }
    }

    /// The same relation with its operands exchanged.
    pub fn swapped(self) -> Self {
        use Relation::*;
        match self {
            Eq | Ne => self,
            Lt => Gt,
            Le => Ge,
            Gt => Lt,
            Ge => Le,
        }
    }

    pub fn holds<T: PartialOrd>(self, a: T, b: T) -> bool {
        match self {
            Relation::Eq => a == b,
            Relation::Ne => a != b,
            Relation::Lt => a < b,
            Relation::Le => a <= b,
            Relation::Gt => a > b,
            Relation::Ge => a >= b,
        }
    }
}

/// Between numbers `relation` decides; if either side is NaN the answer is `unordered`.
///
/// "Is NaN" is `x != x` with `unordered` set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FloatRelation {
    pub relation: Relation,
    pub unordered: bool,
}

impl FloatRelation {
    pub fn negated(self) -> Self {
        Self { relation: self.relation.negated(), unordered: !self.unordered }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct FloatMode {
    #[serde(skip_serializing_if = "is_default")]
    pub rounding: Rounding,
    /// Subnormal operands and results become zeros of the same sign.
    #[serde(skip_serializing_if = "is_default")]
    pub flush: bool,
    /// A compiler may fuse this multiply, add or subtract with a neighbour that allows it too. Evaluation does not.
    #[serde(skip_serializing_if = "is_default")]
    pub contract: bool,
}

impl FloatMode {
    /// Rounded to nearest and never fused.
    pub const STRICT: Self = Self { rounding: Rounding::Nearest, flush: false, contract: false };
    /// What C's operators mean.
    pub const PLAIN: Self = Self { contract: true, ..Self::STRICT };
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The selector of [`Op::BytePermute`] that each of NVIDIA's modes stands for: 16 bits for each value of two bits.
pub const PERMUTE_MODES: &[(&str, u64)] = &[
    ("f4e", 0x6543_5432_4321_3210),
    ("b4e", 0x0123_7012_6701_5670),
    ("rc8", 0x3333_2222_1111_0000),
    ("ecl", 0x3333_3222_3211_3210),
    ("ecr", 0x3210_2210_1110_0000),
    ("rc16", 0x3232_1010_3232_1010),
];

/// A float of at most 8 bits, by the bits of its exponent and of its fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Fp8 {
    E4M3,
    E5M2,
    E3M2,
    E2M3,
    E2M1,
}

impl Fp8 {
    /// With the names that NVIDIA gives them.
    pub const NAMED: [(&str, Fp8); 5] =
        [("e4m3", Fp8::E4M3), ("e5m2", Fp8::E5M2), ("e3m2", Fp8::E3M2), ("e2m3", Fp8::E2M3), ("e2m1", Fp8::E2M1)];

    /// Of its exponent and of its fraction.
    pub fn fields(self) -> [u32; 2] {
        match self {
            Fp8::E4M3 => [4, 3],
            Fp8::E5M2 => [5, 2],
            Fp8::E3M2 => [3, 2],
            Fp8::E2M3 => [2, 3],
            Fp8::E2M1 => [2, 1],
        }
    }

    pub fn bits(self) -> u32 {
        let [exponent, fraction] = self.fields();
        1 + exponent + fraction
    }
}

/// What a minimum or maximum gives when one operand is NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum NanRule {
    /// The other operand, as `fminf` does.
    Ignore,
    Propagate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Approximation {
    Exp2,
    Log2,
    Sin,
    Cos,
    Tanh,
    /// On `F64` it reads only the operand's upper word, and the result's lower word is zero.
    Reciprocal,
    /// On `F64` with `flush` it is as coarse as `Reciprocal`.
    ReciprocalSqrt,
    Sqrt,
    /// `a * (1 / b)`: zero where `b` is above 2^126.
    Divide,
    /// Within 2 ulp over the full range.
    DivideFull,
}

impl Approximation {
    pub fn arity(self) -> usize {
        1 + usize::from(matches!(self, Self::Divide | Self::DivideFull))
    }
}

/// The `Fast` functions are the hardware intrinsics, on `F32` only. The rest take `F32` or `F64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum LibraryFunction {
    Exp,
    Exp2,
    Exp10,
    Expm1,
    Log,
    Log2,
    Log10,
    Log1p,
    Pow,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Atan2,
    Sinh,
    Cosh,
    Tanh,
    Erf,
    Erfc,
    Cbrt,
    Fmod,
    Asinh,
    Acosh,
    Atanh,
    Sinpi,
    Cospi,
    Hypot,
    Rhypot,
    Rcbrt,
    Lgamma,
    Tgamma,
    Erfinv,
    Erfcinv,
    Erfcx,
    Normcdf,
    Normcdfinv,
    Remainder,
    /// To the nearest whole number, ties away from zero.
    Round,
    FastExp,
    FastExp10,
    FastLog,
    FastLog10,
    FastPow,
    FastTan,
}

impl LibraryFunction {
    pub fn arity(self) -> usize {
        use LibraryFunction::*;
        1 + usize::from(matches!(self, Pow | Atan2 | Fmod | Hypot | Rhypot | Remainder | FastPow))
    }
}
