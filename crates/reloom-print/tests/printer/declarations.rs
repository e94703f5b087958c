//! What surrounds the code: records, globals, functions and names.

use std::sync::Arc;

use cranelift_entity::EntityRef;
use reloom_ir::tree::{Declaration, Field, Function, Record, SourceType, StatementKind, Tree};
use reloom_ir::{Access, Body, Effect, GlobalId, Interface, Op, Parameter, Relocation, Space, Symbol, Type};

use crate::{FLOAT, Kernel, array, assign, effect, signed, store};

#[test]
fn records_keep_their_layout() {
    let k = Kernel::default();
    let field = |name: &str, offset, ty| Field { name: name.into(), offset, ty: signed(ty) };
    let fields = vec![field("class", 0, Type::I16), field("b", 4, Type::F32), field("c", 16, Type::I32)];
    k.parameter("r", SourceType::Record(Arc::new(Record { name: "Row".into(), size: 48, align: 16, fields })));
    k.interface.borrow_mut().bounds.max_threads = Some([8, 8, 1]);
    let expected = "struct __align__(16) Row {
  short class_;
  char padding[2];
  float b;
  char padding1[8];
  int c;
  char padding2[28];
};

__global__ void __launch_bounds__(64) k(Row r) {
}
";
    assert_eq!(k.file(vec![]), expected);
}

#[test]
fn only_the_globals_in_use_are_declared() {
    let k = Kernel::default();
    let floats = |length| array(signed(Type::F32), length);
    k.global("taps", Space::Constant, floats(4), |it| it.data = [1.5f32, -2.0, 0.0].map(f32::to_le_bytes).concat());
    k.global("unused", Space::Global, floats(4), |_| {});
    let relocation = Relocation { offset: 0, target: Symbol::Global(GlobalId::new(0)), addend: 4 };
    let next =
        k.global("next", Space::Global, SourceType::pointer(signed(Type::F32)), |it| it.relocations.push(relocation));
    let odd = k.global("odd", Space::Constant, floats(1), |it| it.data = vec![1, 0, 0xc0, 0x7f]);
    let tile = k.global("tile", Space::Shared, floats(8), |it| it.align = 16);
    let rest = k.global("rest", Space::Shared, floats(0), |it| it.is_external = true);
    let shared = Access { space: Space::Shared, ..FLOAT };
    let pointer = k.load(Access::plain(Space::Global, Type::I64), next);
    let expected = "__constant__ float taps[4] = {1.5f, -2.0f};
__device__ float* next = (float*)((char*)&taps + 4);
__constant__ unsigned odd[1] = {0x7fc00001};

__global__ void k() {
  __shared__ __align__(16) float tile[8];
  extern __shared__ float rest[];
  tile[0] = *next;
  rest[0] = __uint_as_float(odd[0]);
}
";
    assert_eq!(
        k.file(vec![store(shared, tile, k.load(FLOAT, pointer)), store(shared, rest, k.load(FLOAT, odd))]),
        expected
    );
}

#[test]
fn text_from_the_input_stays_text() {
    let k = Kernel::default();
    let text = b"\"%d\\??/\n\xff1";
    let format = k.global("format", Space::Global, array(signed(Type::I8), 16), |it| it.data = text.to_vec());
    let names = ["1; }", "threadIdx", "__x", "atomicAdd", "atomicAdd"].map(|name| k.variable(name, Type::I32));
    let mut statements: Vec<_> = names.iter().map(|&(variable, _)| assign(variable, k.int(0))).collect();
    let (_, first) = names[0];
    statements.push(effect(Effect::Print, &[format, first], &[]));
    k.tree.borrow_mut().signature.comment = Some("k()\n#error \\".into());
    let expected = r#"// k()_#error _
__global__ void k() {
  int v1___ = 0;
  int threadIdx_ = 0;
  int x = 0;
  int atomicAdd_ = 0;
  int atomicAdd_1 = 0;
  printf("\"%d\\?\?/\n\3771", v1___);
}
"#;
    assert_eq!(k.file(statements), expected);
}

#[test]
fn callees_come_first_and_several_results_are_a_struct() {
    let k = Kernel::default();
    let mut tree = Tree::default();
    let n = tree.expressions.intern(reloom_ir::tree::Kind::Op(Op::Parameter(0)), Type::I32, &[]);
    tree.signature.parameters.push(Declaration { name: "n".into(), ty: signed(Type::I32) });
    tree.statements.push(StatementKind::Return(vec![n, n]).into());
    let (parameters, results) = (vec![Parameter::Scalar(Type::I32)], vec![Type::I32; 2]);
    let interface = Interface { name: "twice".into(), parameters, results, ..Interface::default() };
    let function = Function { interface, body: Body::Defined(tree), warnings: Vec::new() };
    let callee = k.program.borrow_mut().module.functions.push(function);
    let results = ["a", "b"].map(|name| k.variable(name, Type::I32)).map(|(variable, _)| variable);
    let expected = r#"struct ValuesI32x2 {
  int value0;
  int value1;
};

extern "C" __device__ __noinline__ ValuesI32x2 twice(int n) {
  return {n, n};
}

__global__ void k() {
  ValuesI32x2 results = twice(3);
  int a = results.value0;
  int b = results.value1;
}
"#;
    assert_eq!(k.file(vec![effect(Effect::Call(callee), &[k.int(3)], &results)]), expected);
}
