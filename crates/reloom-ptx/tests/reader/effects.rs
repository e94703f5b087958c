//! Memory, collectives, calls and inline PTX.

use reloom_ir::graph::Operation;
use reloom_ir::{
    Access, Assembly, AtomicOp, Cache, Effect, Hints, Op, Ordering, Parameter, Prefetch, Reach, Scope, ShuffleKind,
    Space, Type,
};

use crate::{REGISTERS, check_with, effects, kernel, last_graph, module, refusal};

fn assemblies(body: &str) -> Vec<Assembly> {
    let module = kernel(body);
    assert!(!module.functions.values().next().unwrap().warnings.is_empty());
    let assembly = |effect| if let Effect::Assembly(assembly) = effect { Some(*assembly) } else { None };
    effects(&module).into_iter().filter_map(assembly).collect()
}

#[test]
fn accesses_keep_their_attributes_in_any_order() {
    let body = "ld.v2.nc.global.L2::128B.f32 {a, b}, [x+-32]; st.release.sys.u8 [ x + 0 ], { a };
                red.shared::cta.cta.or.b32 [y], 1;";
    let hints = Hints { prefetch: Some(Prefetch::Bytes128), ..Hints::NONE };
    let load = Access { lanes: 2, cache: Cache::ReadOnly, hints, ..Access::plain(Space::Global, Type::F32) };
    let store = Access { ordering: Ordering::Release, scope: Scope::System, ..Access::plain(Space::Generic, Type::I8) };
    let or = Access { ordering: Ordering::Relaxed, scope: Scope::Block, ..Access::plain(Space::Shared, Type::I32) };
    assert_eq!(effects(&kernel(body)), [Effect::Load(load), Effect::Store(store), Effect::Atomic(AtomicOp::Or, or)]);
}

#[test]
fn a_shuffle_finds_its_width_in_a_register_of_another_block() {
    let module = kernel("mov.b32 c, 0x181f; next: shfl.sync.down.b32 d|p, a, 1, c, -1;");
    assert_eq!(effects(&module), [Effect::Shuffle(ShuffleKind::Down)]);
    let mut instructions = last_graph(&module).instructions();
    let width = instructions.find(|it| matches!(it.operation, Operation::Effect(_))).unwrap().operands[3];
    let width = last_graph(&module).instructions().find(|it| it.results[0] == width).unwrap();
    assert_eq!(width.operation, Operation::Pure(Op::Constant(8)));
}

#[test]
fn a_shuffle_with_an_odd_or_changing_clamp_computes_its_lane() {
    for body in ["shfl.sync.down.b32 d, a, 1, 5, -1;", "mov.b32 c, 31; L: shfl.sync.down.b32 c, a, 1, c, -1; bra L;"] {
        assert_eq!(effects(&kernel(body)), [Effect::Shuffle(ShuffleKind::Index)]);
    }
}

#[test]
fn aggregates_pass_through_calls() {
    let swap = ".func (.param .align 8 .b8 out[16]) swap(.param .align 4 .b8 in[8]) { .reg .b32 r<2>;
        ld.param.v2.b32 {r0, r1}, [in]; st.param.b8 [out+9], r0; st.param.b32 [out+12], r1; ret; }";
    let body = "{ .param .align 8 .b8 arg[8]; .param .align 8 .b8 result[16];
        st.param.b32 [arg], a; st.param.b32 [arg+4], b; call.uni (result), swap, (arg);
        ld.param.s8 a, [result+9]; ld.param.b32 b, [result+12]; } add.s32 d, a, b;";
    check_with(swap, body, [0x1fe, 10, 0], 8);
}

#[test]
fn a_kernel_keeps_its_parameter_layout() {
    let module = module(
        ".visible .entry k(.param .u64 .ptr .global .align 1 p0, .param .f32 p1, .param .align 8 .b8 p2[24])
         .maxntid 64, 2 .minnctapersm 3 { .reg .b32 r; ld.param.b32 r, [p2+4]; }",
    );
    let interface = &module.functions.values().next().unwrap().interface;
    let aggregate = Parameter::Aggregate { size: 24, align: 8 };
    assert_eq!(interface.parameters, [Parameter::Pointer, Parameter::Scalar(Type::F32), aggregate]);
    assert_eq!((interface.bounds.max_threads, interface.bounds.min_blocks), (Some([64, 2, 1]), Some(3)));
    assert_eq!(effects(&module), [Effect::Load(Access::plain(Space::Parameter, Type::I32))]);
}

#[test]
fn vprintf_with_a_known_format_is_a_print() {
    let module = module(&format!(
        ".extern .func (.param .b32 r) vprintf(.param .b64 f, .param .b64 a);
         .global .b8 $str[5] = {{37, 100, 37, 102}};
         .entry k() {{ {REGISTERS} .local .align 8 .b8 depot[16]; mov.u64 x, $str; cvta.global.u64 y, x; later:
           mov.u64 z, depot; {{ .param .b64 p0; .param .b64 p1; .param .b32 r;
           st.param.b64 [p0], y; st.param.b64 [p1], z; call.uni (r), vprintf, (p0, p1); }} }}"
    ));
    let load = |ty| Effect::Load(Access::plain(Space::Generic, ty));
    assert_eq!(effects(&module), [load(Type::I32), load(Type::F64), Effect::Print]);
}

#[test]
fn other_instructions_stay_as_inline_ptx() {
    let found = assemblies(
        "ldmatrix.sync.aligned.m16n16.x1.trans.shared.b8 {a, b}, [c+16]; mov.u64 x, %clock64; vsub.u32.u32.u32.sat d.b1, a, b, c;
         call (a), _optix_get_payload, (b, 3); cvt.rz.tf32.f32 a, b; tex.1d.v4.s32.s32 {a, b, c, d}, [x, {a}];",
    );
    let templates: Vec<&str> = found.iter().map(|it| it.template.as_str()).collect();
    let expected = [
        "ldmatrix.sync.aligned.m16n16.x1.trans.shared.b8 {%0, %1}, [%2];",
        "mov.u64 %0, %%clock64;",
        "vsub.u32.u32.u32.sat %0.b1, %1, %2, %3;",
        "call (%0), _optix_get_payload, (%1, 3);",
        "cvt.rz.tf32.f32 %0, %1;",
        "tex.1d.v4.s32.s32 {%0, %1, %2, %3}, [%4, {%5}];",
    ];
    assert_eq!(templates, expected);
    assert_eq!([found[0].reach, found[4].reach], [Reach::Memory, Reach::Registers]);
}

#[test]
fn a_modifier_left_over_is_never_ignored() {
    assert_eq!(assemblies("add.sat.u32 a, b, c;")[0].template, "add.sat.u32 %0, %1, %2;");
    assert_eq!(effects(&kernel("st.mmio.relaxed.sys.u32 [x], a;")).len(), 1);
    assert!(refusal(&kernel("addc.sat.u32 a, b, c;")).message.contains("not supported"));
    assert!(refusal(&kernel("frobnicate.b32 a, b;")).message.contains("not a known instruction"));
}
