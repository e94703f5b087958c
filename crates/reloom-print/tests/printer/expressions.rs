//! How single expressions and accesses read.

use std::sync::Arc;

use reloom_ir::tree::{Field, Kind, Record, Scalar, SourceType};
use reloom_ir::{
    Access, Approximation, Assembly, AtomicOp, Axis, Builtin, Cache, Effect, FloatMode, FloatRelation, LibraryFunction,
    Op, Ordering, Relation, Rounding, ShuffleKind, Sign, Space, Type,
};

use crate::{FLOAT, Kernel, array, effect, signed, store};

#[test]
fn integers_are_cast_only_where_the_meaning_needs_it() {
    let k = Kernel::default();
    let (n, block) =
        (k.parameter("n", signed(Type::I32)), k.op(Op::Builtin(Builtin::BlockIndex(Axis::X)), Type::I32, &[]));
    let row = k.index(Op::Add, &[k.index(Op::Mul, &[block, k.int(4)]), k.int(-1)]);
    assert_eq!(k.show(row), "blockIdx.x * 4 - 1");
    assert_eq!(k.show(k.less(row, n)), "(int)blockIdx.x * 4 - 1 < n");
    assert_eq!(k.show(k.less(block, k.int(7))), "blockIdx.x < 7");
    assert_eq!(k.show(k.apply(Op::Mul, &[n, k.int(31)])), "n * 31u");
    assert_eq!(k.show(k.apply(Op::Mul, &[n, k.int(0x9e37_79b9_u32 as i32)])), "n * 0x9e3779b9");
    let shifted = k.apply(Op::Shr(Sign::Unsigned), &[n, k.int(8)]);
    assert_eq!(k.show(k.apply(Op::And, &[shifted, k.int(255)])), "((unsigned)n >> 8) & 0xff");
    assert_eq!(k.show(k.apply(Op::And, &[n, k.int(-32)])), "n & ~31");
    assert_eq!(k.show(k.apply(Op::Shl, &[block, n])), "shift_left32(blockIdx.x, n)");
}

#[test]
fn floats_keep_their_order_and_rounding() {
    let k = Kernel::default();
    let [a, b] = ["a", "b"].map(|name| k.parameter(name, signed(Type::F32)));
    let sum = k.apply(Op::FAdd(FloatMode::PLAIN), &[b, k.float(-0.1)]);
    assert_eq!(k.show(k.apply(Op::FAdd(FloatMode::PLAIN), &[a, sum])), "a + (b - 0.1f)");
    assert_eq!(k.show(k.apply(Op::FMul(FloatMode::STRICT), &[a, b])), "__fmul_rn(a, b)");
    let down = FloatMode { rounding: Rounding::Down, ..FloatMode::STRICT };
    assert_eq!(k.show(k.apply(Op::Fma(down), &[a, b, k.float(f32::NEG_INFINITY)])), "__fmaf_rd(a, b, -INFINITY)");
    assert_eq!(k.show(k.apply(Op::FNeg, &[k.apply(Op::FNeg, &[a])])), "-(-a)");
    assert_eq!(k.show(k.apply(Op::Library(LibraryFunction::FastExp), &[a])), "__expf(a)");
    let unordered = |relation| Op::FCompare(FloatRelation { relation, unordered: true });
    assert_eq!(k.show(k.op(unordered(Relation::Lt), Type::Bool, &[a, b])), "!(a >= b)");
    assert_eq!(k.show(k.op(unordered(Relation::Ne), Type::Bool, &[a, a])), "isnan(a)");
    let whole = k.op(Op::FloatToInt(Sign::Signed, Rounding::Zero), Type::I32, &[a]);
    let back = k.op(Op::IntToFloat(Sign::Signed, Rounding::Nearest), Type::F32, &[whole]);
    assert_eq!(
        k.show(k.apply(Op::FDiv(FloatMode::STRICT), &[back, back])),
        "(float)__float2int_rz(a) / __float2int_rz(a)"
    );
}

#[test]
fn what_cuda_lacks_is_a_helper() {
    let k = Kernel::default();
    let (out, half) = (k.floats("out"), k.parameter("h", signed(Type::F16)));
    let wide = k.op(Op::FloatToFloat(Rounding::Nearest), Type::F32, &[half]);
    let power = k.apply(Op::Approximate { function: Approximation::Exp2, flush: true }, &[wide]);
    let expected = r#"#include <cuda_fp16.h>

__device__ __forceinline__ float ex2_approx_ftz_f32(float a) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(a));
  return result;
}

__global__ void k(float* out, __half h) {
  *out = ex2_approx_ftz_f32(__half2float(h));
}
"#;
    assert_eq!(k.file(vec![store(FLOAT, out, power)]), expected);
}

#[test]
fn addresses_become_elements_and_fields() {
    let k = Kernel::default();
    let field = |name: &str, offset, ty| Field { name: name.into(), offset, ty };
    let fields = vec![
        field("data", 0, SourceType::pointer(signed(Type::F32))),
        field("scale", 8, SourceType::Vector(Scalar::new(Type::F32, Sign::Signed), 2)),
        field("taps", 16, array(signed(Type::F32), 4)),
    ];
    let record = SourceType::Record(Arc::new(Record { name: "Layer".into(), size: 32, align: 8, fields }));
    let (layer, layers) = (k.parameter("layer", record.clone()), k.parameter("layers", SourceType::pointer(record)));
    let (input, i) = (k.floats("input"), k.parameter("i", signed(Type::I32)));
    let tile = k.global("tile", Space::Shared, array(array(signed(Type::F32), 8), 4), |_| {});
    let shared = Access { space: Space::Shared, ..FLOAT };
    let show = |access, address| k.show(k.load(access, address));
    assert_eq!(show(shared, k.element(k.element(tile, 32, i), 4, k.int(1))), "tile[i][1]");
    assert_eq!(show(shared, k.element(tile, 4, i)), "((float*)tile)[i]");
    assert_eq!(show(shared, k.apply(Op::Add, &[i, tile])), "*(float*)((char*)tile + i)");
    assert_eq!(show(shared, i), "*(float*)__cvta_shared_to_generic(i)");
    assert_eq!(show(FLOAT, k.member(layers, 12)), "layers->scale.y");
    assert_eq!(show(FLOAT, k.element(k.member(k.element(layers, 32, i), 16), 4, i)), "layers[i].taps[i]");
    let data = k.load(Access::plain(Space::Parameter, Type::I64), layer);
    assert_eq!(show(FLOAT, k.element(data, 4, i)), "layer.data[i]");
    let at = k.element(input, 4, i);
    assert_eq!(show(Access { ty: Type::I32, ..FLOAT }, at), "__float_as_int(input[i])");
    assert_eq!(
        k.show(k.node(Kind::Lane(2), Type::F32, &[k.load(Access { lanes: 4, ..FLOAT }, at)])),
        "(*(float4*)&input[i]).z"
    );
    let read_only = Access { cache: Cache::ReadOnly, ..FLOAT };
    assert_eq!(show(read_only, at), "__ldg(&input[i])");
    k.tree.borrow_mut().signature.restricted.push(2);
    assert_eq!(show(read_only, at), "input[i]");
}

#[test]
fn effects_keep_their_ordering_and_scope() {
    let k = Kernel::default();
    let (out, (x, value), (flag, condition)) =
        (k.floats("out"), k.variable("x", Type::F32), k.variable("flag", Type::Bool));
    let template = "test.op %0|%1, %2, %%clock;".to_owned();
    let lines = k.body(vec![
        effect(Effect::Load(Access { ordering: Ordering::Acquire, ..FLOAT }), &[out], &[x]),
        effect(Effect::Shuffle(ShuffleKind::Xor), &[k.int(-1), value, k.int(16), k.int(32)], &[x]),
        effect(Effect::Atomic(AtomicOp::Max(Sign::Unsigned), Access { ty: Type::I32, ..FLOAT }), &[out, k.int(1)], &[]),
        effect(
            Effect::Assembly(Box::new(Assembly { template, reach: reloom_ir::Reach::Registers })),
            &[k.int(2)],
            &[x, flag],
        ),
        store(
            Access { cache: Cache::Streaming, ..FLOAT },
            out,
            k.op(Op::Select, Type::F32, &[condition, value, k.float(0.0)]),
        ),
    ]);
    let expected = [
        "float x = ld_acquire_gpu_global_float(out);",
        "x = __shfl_xor_sync(0xffffffff, x, 16);",
        "atomicMax((unsigned*)out, 1);",
        "bool flag;",
        "int bits;",
        r#"asm volatile("{ .reg .pred p1; test.op %0|p1, %2, %%clock; selp.b32 %1, 1, 0, p1; }" : "=f"(x), "=r"(bits) : "r"(2));"#,
        "flag = bits;",
        "__stcs(out, flag ? x : 0.0f);",
    ];
    assert_eq!(lines, expected);
}
