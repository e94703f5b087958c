//! CUDA's vocabulary: its qualifiers, types and intrinsics, and helpers for what it lacks.

mod bounds;
mod float;
mod helpers;
mod wrappers;

pub use helpers::constraint;
use reloom_ir::tree::SourceType;
use reloom_ir::{
    Access, AtomicOp, Axis, Builtin, Cache, FloatMode, Hints, Interface, NanRule, Op, ReduceKind, Scope, ShuffleKind,
    Sign, Type, VoteKind,
};
pub use wrappers::{shared_operand, statement};

use crate::code::{Code, SIZE, UNSIGNED};
use crate::file::{Callee, File, Linkage};
use crate::types::{self, CHAR};

/// The function that does an operation to both halves of a pair.
pub fn packed_function(op: Op) -> Option<&'static str> {
    Some(match op {
        Op::FAdd(FloatMode::PLAIN) => "__hadd2",
        Op::FAdd(FloatMode::STRICT) => "__hadd2_rn",
        Op::FSub(FloatMode::PLAIN) => "__hsub2",
        Op::FSub(FloatMode::STRICT) => "__hsub2_rn",
        Op::FMul(FloatMode::PLAIN) => "__hmul2",
        Op::FMul(FloatMode::STRICT) => "__hmul2_rn",
        Op::Fma(FloatMode::PLAIN | FloatMode::STRICT) => "__hfma2",
        Op::FMin(NanRule::Ignore) => "__hmin2",
        Op::FMax(NanRule::Ignore) => "__hmax2",
        Op::FNeg => "__hneg2",
        Op::FAbs => "__habs2",
        _ => return None,
    })
}

/// All that stands between a function's linkage and its name.
pub fn function_prefix(interface: &Interface, result: &str, generation: u32) -> String {
    if !interface.is_kernel {
        return format!("__device__ __noinline__ {result}");
    }
    bounds::attributes(&interface.bounds, generation).iter().fold("__global__ void".into(), |text, it| text + " " + it)
}

/// The functions of the device runtime, whose parameter types are fixed.
pub fn runtime_function(interface: &Interface) -> Option<Callee> {
    let (text, memory) = (types::pointer(CHAR, true), SourceType::pointer(SourceType::Void));
    let [size, line] = [SIZE, UNSIGNED].map(SourceType::Scalar);
    let (parameters, result) = match interface.name.as_str() {
        "malloc" => (vec![size], Some(memory)),
        "free" => (vec![memory], Some(SourceType::Void)),
        "vprintf" => (vec![text, memory], None),
        "__assertfail" => (vec![text.clone(), text.clone(), line, text, size], None),
        _ => return None,
    };
    // The host's `vprintf` has other parameters, and only a namespace lets both be declared.
    let name = if interface.name == "vprintf" { "device::vprintf".into() } else { interface.name.clone() };
    let callee =
        Callee { name, parameters, grid_constants: Vec::new(), linkage: Linkage::Plain, runtime_result: result };
    (callee.parameters.len() == interface.parameters.len()).then_some(callee)
}

pub fn cached_load(cache: Cache) -> Option<&'static str> {
    match cache {
        Cache::Default => None,
        Cache::ReadOnly => Some("__ldg"),
        Cache::AllLevels => Some("__ldca"),
        Cache::GlobalLevel => Some("__ldcg"),
        Cache::Streaming => Some("__ldcs"),
        Cache::LastUse => Some("__ldlu"),
        Cache::Bypass => Some("__ldcv"),
    }
}

pub fn cached_store(cache: Cache) -> Option<&'static str> {
    match cache {
        Cache::AllLevels => Some("__stwb"),
        Cache::GlobalLevel => Some("__stcg"),
        Cache::Streaming => Some("__stcs"),
        Cache::Bypass => Some("__stwt"),
        Cache::Default | Cache::ReadOnly | Cache::LastUse => None,
    }
}

/// Whether the cached loads and stores have an overload for this many lanes of the type.
pub fn is_cacheable(access: Access) -> bool {
    access.lanes < 4 || !matches!(access.ty, Type::F16 | Type::BF16 | Type::I64 | Type::F64)
}

/// The end of the names of fences and atomics. A cluster has none of its own.
fn scope_suffix(scope: Scope) -> Option<&'static str> {
    match scope {
        Scope::Block => Some("_block"),
        Scope::Cluster => None,
        Scope::Device => Some(""),
        Scope::System => Some("_system"),
    }
}

pub struct AtomicFunction {
    pub name: String,
    /// The sign that an integer must have.
    pub sign: Option<Sign>,
}

/// The function that does exactly this atomic.
pub fn atomic(op: AtomicOp, access: Access) -> Option<AtomicFunction> {
    let Access { ty, lanes, scope, ordering, hints, .. } = access;
    if ordering.acquires() || ordering.releases() || hints != Hints::NONE {
        return None;
    }
    let either = (ty != Type::I32).then_some(Sign::Unsigned);
    let (name, sign) = match op {
        AtomicOp::Add => ("atomicAdd", either),
        AtomicOp::Min(sign) => ("atomicMin", Some(sign)),
        AtomicOp::Max(sign) => ("atomicMax", Some(sign)),
        AtomicOp::And => ("atomicAnd", either),
        AtomicOp::Or => ("atomicOr", either),
        AtomicOp::Xor => ("atomicXor", either),
        AtomicOp::Increment => ("atomicInc", Some(Sign::Unsigned)),
        AtomicOp::Decrement => ("atomicDec", Some(Sign::Unsigned)),
        AtomicOp::Exchange => ("atomicExch", either),
        AtomicOp::CompareExchange => ("atomicCAS", either),
    };
    let exists = match (ty, op) {
        (Type::I64, AtomicOp::Increment | AtomicOp::Decrement) => false,
        (Type::I32 | Type::I64, _) | (Type::F32 | Type::F64, AtomicOp::Add) | (Type::F32, AtomicOp::Exchange) => true,
        (Type::F16 | Type::BF16, AtomicOp::Add) | (Type::I16, AtomicOp::CompareExchange) => {
            scope == Scope::Device && lanes <= 2
        }
        _ => false,
    };
    let name = format!("{name}{}", scope_suffix(scope)?);
    exists.then_some(AtomicFunction { name, sign })
}

pub fn shuffle(kind: ShuffleKind) -> &'static str {
    match kind {
        ShuffleKind::Index => "__shfl_sync",
        ShuffleKind::Up => "__shfl_up_sync",
        ShuffleKind::Down => "__shfl_down_sync",
        ShuffleKind::Xor => "__shfl_xor_sync",
    }
}

pub fn vote(kind: VoteKind) -> &'static str {
    match kind {
        VoteKind::All => "__all_sync",
        VoteKind::Any => "__any_sync",
        VoteKind::Uniform => "__uni_sync",
        VoteKind::Ballot => "__ballot_sync",
    }
}

/// The word for a reduction in CUDA and in PTX, and the sign that its operand must have.
pub fn reduction(kind: ReduceKind) -> (&'static str, Option<Sign>) {
    match kind {
        ReduceKind::Add => ("add", None),
        ReduceKind::Min(sign) => ("min", Some(sign)),
        ReduceKind::Max(sign) => ("max", Some(sign)),
        ReduceKind::And => ("and", Some(Sign::Unsigned)),
        ReduceKind::Or => ("or", Some(Sign::Unsigned)),
        ReduceKind::Xor => ("xor", Some(Sign::Unsigned)),
    }
}

impl File<'_> {
    pub fn shared_to_generic(&mut self, offset: Code) -> Code {
        let name = if self.hip.is_some() { &self.hip_helper("shared_pointer") } else { "__cvta_shared_to_generic" };
        Code { ty: SourceType::pointer(SourceType::Void), ..Code::call(name, [offset], SIZE) }
    }

    pub fn generic_to_shared(&mut self, pointer: Code) -> Code {
        let name = if self.hip.is_some() { &self.hip_helper("shared_offset") } else { "__cvta_generic_to_shared" };
        Code::call(name, [pointer], SIZE)
    }

    pub fn builtin(&mut self, builtin: Builtin) -> Code {
        let (name, axis) = match builtin {
            Builtin::ThreadIndex(axis) => ("threadIdx", axis),
            Builtin::BlockIndex(axis) => ("blockIdx", axis),
            Builtin::BlockSize(axis) => ("blockDim", axis),
            Builtin::GridSize(axis) => ("gridDim", axis),
            Builtin::Lane => {
                let value = "((threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x) % 32";
                return Code::call(&self.small_function("lane_id", "unsigned", "", value), [], UNSIGNED);
            }
            Builtin::DynamicSharedSize => return self.special_register("dynamic_shared_size", "dynamic_smem_size"),
            Builtin::GridWorkspace { is_high: true } => return self.special_register("grid_workspace_high", "envreg1"),
            Builtin::GridWorkspace { is_high: false } => return self.special_register("grid_workspace_low", "envreg2"),
            Builtin::Cluster(value) => return self.cluster_value(value),
        };
        let axis = match axis {
            Axis::X => 'x',
            Axis::Y => 'y',
            Axis::Z => 'z',
        };
        Code::atom(format!("{name}.{axis}"), SourceType::Scalar(UNSIGNED))
    }
}
