//! What instructions compute. Expected values are worked out from the PTX manual's definitions.

use crate::check;

const ONE: u32 = 0x3f80_0000;
const TWO: u32 = 0x4000_0000;
const NAN: u32 = 0x7fff_ffff;
const SIGN: u32 = 0x8000_0000;
const ALL: u32 = u32::MAX;

#[test]
fn integer_arithmetic() {
    check("add.sat.s32 d, a, b;", [0x7fff_fff0, 0x100, 0], 0x7fff_ffff);
    check("sub.s32.sat d, a, b;", [SIGN, 1, 0], SIGN);
    check("add.u16x2 d, a, b;", [0x0001_ffff, 0x0001_0001, 0], 0x0002_0000);
    check("min.relu.s32 d, a, b;", [ALL, 4, 0], 0);
    check("sad.s32 d, a, b, c;", [ALL, 4, 10], 15);
    check("mad.hi.s32 d, a, b, c;", [ALL, 2, 5], 4);
    check("mul.wide.s32 x, a, b; mov.b64 {_, d}, x;", [SIGN, 4, 0], 0xffff_fffe);
    check("mul24.lo.s32 d, a, b;", [0x01ff_ffff, 3, 0], 0xffff_fffd);
    check("mul24.hi.u32 d, a, b;", [0xff80_0000, 0x0080_0000, 0], 0x4000_0000);
    check("dp2a.hi.s32.u32 d, a, b, c;", [0x0002_ffff, 0x8003_0000, 1], 254);
    check("dp4a.u32.s32 d, a, b, c;", [0x0000_02ff, 0x0000_03ff, 300], 51);
}

#[test]
fn carry_chains() {
    check("add.cc.u32 d, a, b; addc.u32 d, c, 0;", [ALL, 1, 7], 8);
    check("add.cc.u32 d, a, b; addc.cc.u32 d, a, 0; addc.u32 d, c, 0;", [ALL, 1, 7], 8);
    check("sub.cc.u32 d, a, b; subc.cc.u32 d, 0, 0; subc.u32 d, c, 0;", [0, 1, 7], 6);
    check("mad.lo.cc.u32 d, a, b, c; madc.hi.u32 d, a, b, 0;", [ALL, 2, 2], 2);
}

#[test]
fn bit_fields() {
    check("bfe.u32 d, a, b, c;", [0xabcd_1234, 0x10c, 8], 0xd1);
    check("bfe.s32 d, a, b, c;", [0xabcd_1234, 12, 8], 0xffff_ffd1);
    check("bfe.s32 d, a, b, c;", [0xabcd_1234, 28, 40], 0xffff_fffa);
    check("bfe.s32 d, a, b, c;", [ALL, 3, 0], 0);
    check("bfi.b32 d, a, b, c, 8;", [0xfab, 0x1234_5678, 28], 0xb234_5678);
    check("cvt.u64.u32 x, a; cvt.u64.u32 y, b; bfi.b64 z, x, y, 32, 32; mov.b64 {c, d}, z;", [1, 2, 0], 1);
    check("bfind.u32 d, a;", [0, 0, 0], ALL);
    check("bfind.s32 d, a;", [0xffff_ff00, 0, 0], 7);
    check("bfind.shiftamt.u32 d, a;", [0x100, 0, 0], 23);
    check("bmsk.wrap.b32 d, a, b;", [33, 2, 0], 6);
    check("bmsk.clamp.b32 d, a, b;", [28, 40, 0], 0xf000_0000);
    check("szext.wrap.s32 d, a, b;", [0x1c, 35, 0], 0xffff_fffc);
}

#[test]
fn shifts_and_permutations() {
    check("shl.b32 d, a, b;", [1, 32, 0], 0);
    check("shf.l.clamp.b32 d, a, b, c;", [1, 2, 40], 1);
    check("shf.r.wrap.b32 d, a, b, c;", [0x10, 0x2, 36], 0x2000_0001);
    check("prmt.b32 d, a, b, c;", [0x3322_1180, 0x7766_5544, 0x9807], 0x00ff_8077);
    check("prmt.b32.f4e d, a, b, c;", [0x3322_1100, 0x7766_5544, 1], 0x4433_2211);
    check("prmt.b32.rc16 d, a, b, c;", [0x3322_1100, 0x7766_5544, 7], 0x3322_3322);
    check("mov.u32 d, %lanemask_le;", [0; 3], 0x3f);
    check("mov.u32 d, %lanemask_gt;", [0; 3], !0x3f);
}

#[test]
fn lop3_gives_back_its_table() {
    for table in 0..256 {
        check(&format!("lop3.b32 d, a, b, c, {table}; and.b32 d, d, 255;"), [0xf0, 0xcc, 0xaa], table);
    }
}

#[test]
fn floats() {
    check("copysign.f32 d, a, b;", [SIGN | ONE, TWO, 0], SIGN | TWO);
    check("add.sat.f32 d, a, b;", [ONE, ONE, 0], ONE);
    check("add.rp.f32 d, a, b;", [ONE, 1, 0], ONE + 1);
    check("add.rp.ftz.f32 d, a, b;", [ONE, 1, 0], ONE);
    check("rcp.rn.f32 d, a;", [TWO, 0, 0], 0x3f00_0000);
    check("max.f32 d, a, b;", [NAN, ONE, 0], ONE);
    check("min.abs.f32 d, a, b, c;", [TWO, SIGN | TWO, SIGN | ONE], ONE);
    check("neg.ftz.f32 d, a;", [1, 0, 0], SIGN);
    check("mul.f16x2 d, a, b;", [0x4000_3c00, 0x4200_c000, 0], 0x4600_c000);
    check("mov.f32 d, 1.5e-0;", [0; 3], 0x3fc0_0000);
}

#[test]
fn comparisons() {
    check("setp.geu.f32 p, a, b; selp.b32 d, 1, 2, p;", [NAN, ONE, 0], 1);
    check("setp.ne.f32 p, a, b; selp.b32 d, 1, 2, p;", [NAN, ONE, 0], 2);
    check("setp.eq.s32 p, c, 1; setp.lt.and.s32 p|q, a, b, !p; selp.b32 d, 1, 2, q;", [5, 4, 0], 1);
    check("set.lo.u32.u32 d, a, b;", [1, ALL, 0], ALL);
    check("set.nan.f32.f32 d, a, b;", [ONE, NAN, 0], ONE);
    check("set.gt.f16x2.f16x2 d, a, b;", [0x4000_3c00, 0x3c00_4000, 0], 0x3c00_0000);
    check("slct.u32.f32 d, a, b, c;", [1, 2, SIGN], 1);
    check("testp.subnormal.f32 p, a; selp.b32 d, 1, 2, p;", [SIGN | 1, 0, 0], 1);
}

#[test]
fn conversions() {
    check("cvt.s32.s8 d, a;", [0x1280, 0, 0], 0xffff_ff80);
    check("cvt.sat.u8.s32 d, a;", [300, 0, 0], 255);
    check("cvt.sat.s16.u32 d, a;", [ALL, 0, 0], 0x7fff);
    check("cvt.rzi.s8.f32 d, a;", [0xc480_0000, 0, 0], 0xffff_ff80);
    check("cvt.rn.f16x2.f32 d, a, b;", [ONE, TWO, 0], 0x3c00_4000);
    check("cvt.rn.relu.bf16x2.f32 d, a, b;", [ONE, SIGN | TWO, 0], 0x3f80_0000);
    check("cvt.rmi.f32.f32 d, a;", [0x3fc0_0000, 0, 0], ONE);
    check("mov.b32 {h, k}, a; mov.b32 d, {k, h};", [0x1234_5678, 0, 0], 0x5678_1234);
}

#[test]
fn video() {
    check("vadd.s32.u32.s32.sat d, a, b.b1;", [ALL, 0xff00, 0], 0x7fff_ffff);
    check("vabsdiff.u32.u32.u32.add d, a.h1, b.b0, c;", [0x0003_0000, 10, 100], 107);
    check("vsub.u32.u32.u32 d.b1, a, b, c;", [1000, 1, 0x1111_1111], 0x1111_e711);
    check("vshr.u32.u32.u32.clamp.add d, a, b, c;", [0x100, 4, 1], 0x11);
    check("vadd4.u32.u32.u32.sat d, a, b, c;", [0x01ff_8001, 0x0101_8002, 0], 0x02ff_ff03);
    check("vabsdiff4.u32.u32.u32.add d, a, b, c;", [0x0102_0304, 0x0403_0201, 1], 9);
    check("vset2.s32.s32.lt d.h1, a.h01, b, c;", [0x0001_ffff, 0, 0x7777_7777], 0x0001_7777);
}

#[test]
fn guards_loops_and_tables() {
    check("mov.b32 d, 1; setp.eq.s32 p, a, 0; @p mov.b32 d, 2; @!p add.s32 d, d, 5;", [0; 3], 2);
    check("mov.b32 d, 0; top: add.s32 d, d, a; sub.s32 a, a, 1; setp.ne.s32 p, a, 0; @p bra top;", [4, 0, 0], 10);
    check("ts: .branchtargets A, B; brx.idx a, ts; A: mov.b32 d, 7; ret; B: mov.b32 d, 9;", [1, 0, 0], 9);
    check("mov.b32 d, a; { .reg .b32 d; L: mov.b32 d, 9; } { L: add.s32 d, d, (1 << 4) + 010; }", [1, 0, 0], 25);
}

#[test]
fn packing_saturates_each_and_keeps_what_fits_of_the_third() {
    check("cvt.pack.sat.s8.s32.b32 d, a, b, c;", [300, -2i32 as u32, 0xaaaa_1234], 0x1234_7ffe);
    check("cvt.pack.sat.u4.s32.b32 d, a, b, c;", [-1i32 as u32, 16, 0xab12_3456], 0x1234_560f);
    check("cvt.pack.sat.s16.s32 d, a, b;", [-40000i32 as u32, 5, 0], 0x8000_0005);
}

#[test]
fn a_subtraction_carries_unless_it_borrows() {
    check("sub.cc.u32 d, a, b; addc.u32 d, c, 0;", [5, 3, 10], 11);
    check("sub.cc.u32 d, a, b; addc.u32 d, c, 0;", [3, 5, 10], 10);
    check("add.cc.u32 d, a, b; subc.u32 d, c, 0;", [3, 5, 10], 9);
}

#[test]
fn vector_registers_are_passed_and_returned() {
    let swap = ".func (.reg .v2 .u32 r) swap(.reg .v2 .u32 v)
        .file 1 \"a prototype with no semicolon.cu\"
        .func (.reg .v2 .u32 r) swap(.reg .v2 .u32 v) { mov.u32 r.x, v.y; mov.u32 r.y, v.x; ret; }";
    let body = ".reg .v2 .u32 v; mov.v2.u32 v, {a, b}; call (v), swap, (v); sub.u32 d, v.x, v.y;";
    crate::check_with(swap, body, [3, 10, 0], 7);
}
