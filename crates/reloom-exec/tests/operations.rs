//! The executor's vector code gives what `eval` defines, for every operation that has any and at every type.

use reloom_exec::{Argument, Buffer, Element, Launch, Program, RunOptions, run};
use reloom_ir::eval::{eval, from_f64};
use reloom_ir::{
    Access, Axis, Body, Builtin, Effect, FloatMode, FloatRelation, NanRule, Op, Relation, Rounding, Sign, Space, Type,
    graph,
};

const TYPES: [Type; 7] = [Type::Bool, Type::I8, Type::I16, Type::I32, Type::I64, Type::F32, Type::F64];

fn operations() -> Vec<Op> {
    use Op::*;
    let relations = [Relation::Eq, Relation::Ne, Relation::Lt, Relation::Le, Relation::Gt, Relation::Ge];
    let mut all = vec![Add, Sub, Mul, Neg, Abs, And, Or, Xor, Not, Shl, Select, Truncate, Pack, FNeg, FAbs];
    for sign in [Sign::Signed, Sign::Unsigned] {
        all.extend([MulHigh, Div, Rem, Min, Max, Shr, Extend].map(|op| op(sign)));
        all.push(IntToFloat(sign, Rounding::Nearest));
        all.extend(relations.map(|relation| Compare(relation, sign)));
        all.extend(relations.map(|relation| FCompare(FloatRelation { relation, unordered: sign == Sign::Signed })));
    }
    for mode in [FloatMode::PLAIN, FloatMode { flush: true, ..FloatMode::STRICT }] {
        all.extend([FAdd, FSub, FMul, FDiv, Fma, FSqrt].map(|op| op(mode)));
    }
    all.extend([NanRule::Ignore, NanRule::Propagate].into_iter().flat_map(|rule| [FMin(rule), FMax(rule)]));
    all
}

fn edge_value(ty: Type, index: usize) -> u64 {
    let (top, width) = (ty.mask() / 2 + 1, u64::from(ty.bits()));
    let floats =
        [0.0, -0.0, 1.0, -1.5, 0.1, 3.0, 1e-40, -1e-310, 3e38, -1e308, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
    let integers = [0, 1, 2, 7, 31, 32, width - 1, width, 0x1234_5678_9abc_def1, top - 1, top, !6, !0];
    if ty.is_float() { from_f64(ty, floats[index % 13]) } else { integers[index % 13] & ty.mask() }
}

/// Each thread loads operands from the first three cells of its row, and stores the result over the first.
fn kernel(op: Op, result: Type, operands: &[Type]) -> graph::Module {
    let mut builder = graph::Builder::new();
    let access = |ty: Type| Access::plain(Space::Global, if ty == Type::Bool { Type::I8 } else { ty });
    let thread = builder.op(Op::Builtin(Builtin::ThreadIndex(Axis::X)), Type::I32, &[]);
    let factors = [builder.op(Op::Extend(Sign::Unsigned), Type::I64, &[thread]), builder.constant(Type::I64, 24)];
    let terms = [builder.op(Op::Parameter(0), Type::I64, &[]), builder.op(Op::Mul, Type::I64, &factors)];
    let row = builder.op(Op::Add, Type::I64, &terms);
    let mut values = Vec::new();
    for (cell, &ty) in (0..).zip(operands) {
        let offset = builder.constant(Type::I64, cell * 8);
        let address = builder.op(Op::Add, Type::I64, &[row, offset]);
        let loaded = builder.effect(Effect::Load(access(ty)), &[access(ty).ty], &[address])[0];
        let pair = [loaded, builder.constant(Type::I8, 0)];
        values.push(if ty == Type::Bool {
            builder.op(Op::Compare(Relation::Ne, Sign::Unsigned), ty, &pair)
        } else {
            loaded
        });
    }
    let value = builder.op(op, result, &values);
    let value = if result == Type::Bool { builder.op(Op::Extend(Sign::Unsigned), Type::I8, &[value]) } else { value };
    builder.effect(Effect::Store(access(result)), &[], &[row, value]);
    let mut module = graph::parse("kernel test(Pointer)").unwrap();
    let (_, kernel) = module.functions.last_mut().unwrap();
    kernel.body = Body::Defined(builder.finish());
    module
}

fn assert_matches_eval(op: Op, result: Type, operands: &[Type]) {
    let row = |thread: usize| [thread, thread / 13, thread * 5 / 7].map(|it| it % 13);
    let value = |thread, cell: usize| operands.get(cell).map_or(0, |&ty| edge_value(ty, row(thread)[cell]));
    let rows: Vec<[u64; 3]> = (0..13 * 13 * 3).map(|thread| std::array::from_fn(|cell| value(thread, cell))).collect();
    let launch = Launch {
        grid: [1; 3],
        block: [rows.len() as u32, 1, 1],
        arguments: vec![Argument::Pointer { buffer: 0, offset: 0 }],
        buffers: vec![Buffer::Bytes(
            Element::unsigned(Type::I64),
            rows.iter().flatten().flat_map(|it| it.to_le_bytes()).collect::<Vec<u8>>().into(),
        )],
        ..Launch::default()
    };
    let module = kernel(op, result, operands);
    let (kernel, _) = module.kernels().next().unwrap();
    let program = Program::new(&module, kernel).unwrap();
    let bytes = run(&program, &launch, &RunOptions::default()).unwrap().buffer(0).unwrap().unwrap();
    let stored_bits = if result == Type::Bool { 0xff } else { result.mask() };
    let (cells, _) = bytes.as_chunks();
    for (&row, &cell) in rows.iter().zip(cells.iter().step_by(3)) {
        let actual = u64::from_le_bytes(cell) & stored_bits;
        assert_eq!(Some(actual), eval(op, result, operands[0], row), "{op:?} of {operands:?} {row:x?} to {result:?}");
    }
}

#[test]
fn vector_code_agrees_with_eval() {
    for op in operations() {
        let pairs = TYPES.into_iter().flat_map(|result| TYPES.map(|from| (result, from)));
        let signatures = pairs.map(|(result, from)| match op {
            Op::Shl | Op::Shr(_) => (result, vec![from, Type::I32]),
            Op::Select => (result, vec![Type::Bool, from, from]),
            _ => (result, vec![from; op.arity()]),
        });
        let accepted: Vec<_> = signatures.filter(|(result, operands)| op.accepts(*result, operands)).collect();
        assert!(!accepted.is_empty(), "{op:?}");
        accepted.iter().for_each(|(result, operands)| assert_matches_eval(op, *result, operands));
    }
}
