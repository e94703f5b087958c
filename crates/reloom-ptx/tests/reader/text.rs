//! The forms that PTX comes in, good and bad.

use reloom_ir::{Body, Position, Space, Symbol};

use crate::{kernel, last_graph, module, refusal};

const SAMPLE: &str = r#".version 8.0
.target sm_80, debug
.address_size 64
.global .align 2 .s16 table[2][3] = {{1, -2}, {3}};
.global .u64 pointer = generic(table)+6;
.extern .shared .align 16 .b8 dynamic[];
.visible .entry k(.param .u64 out) .reqntid 32 {
  .reg .b32 %r<3>; .reg .b64 %rd<2>; .reg .pred %p; .reg .v2 .f32 v;
  .shared .f32 tile[8];
  .loc 1 2 3, function_name $L__info+4, inlined_at 1 9 2
  ld.param.u64 %rd0, [out]; /* a comment: } */ mov.u32 %r0, %tid.x;
loop:
  .pragma "nounroll";
  ld.shared.v2.f32 v, [tile+8]; vadd2.u32.u32.u32 %r1.h0, %r0.h01, %r0, %r0; mov.b32 %r2, v.y;
  setp.lt.u32 %p, %r1, %r2; bfe.s32 %r2, %r1, 3, %r0; cvt.rzi.u8.f32 %r2, v.x;
  @%p st.global.v2.b32 [%rd0+8], {%r1, %r2}; atom.cas.b32 %r1, [%rd0], 1, %r2; mov.b64 %rd1, {%r1, %r2};
  @!%p bra loop;
}
.file 1 "a//b.cu"
.section .debug_str { $L__info: .b8 95, 0 }
"#;

#[test]
fn variables_get_their_contents() {
    let module = module(&format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n")));
    let (ids, globals): (Vec<_>, Vec<_>) = module.globals.iter().unzip();
    assert_eq!((globals[0].size, &globals[0].data[..]), (12, &[1, 0, 0xfe, 0xff, 0, 0, 3, 0][..]));
    let relocation = globals[1].relocations[0];
    assert_eq!((relocation.target, relocation.addend), (Symbol::Global(ids[0]), 6));
    assert!(globals[2].is_external && globals[3].space == Space::Shared);
    assert!(last_graph(&module).blocks.values().any(|block| block.no_unroll));
    assert_eq!(module.functions.values().next().unwrap().warnings, []);
}

#[test]
fn cuobjdump_output_has_several_modules() {
    let banner = "\nFatbin ptx code:\n================\narch = sm_80\ncode version = [8,0]\ncompressed\n\n";
    let text = format!("member a.o:\n{banner}{SAMPLE}{banner}{}", SAMPLE.replace("sm_80", "sm_90"));
    assert!(reloom_ptx::is_ptx(&text));
    let modules = reloom_ptx::read(&text).unwrap();
    assert_eq!(modules.iter().map(|it| it.target.as_deref().unwrap()).collect::<Vec<_>>(), ["sm_80", "sm_90"]);
    assert!(modules.iter().flat_map(|it| it.functions.values()).all(|it| it.warnings.is_empty()));
}

#[test]
fn prose_round_the_code_is_passed_over() {
    let text = "Decompile src/*.ptx, please; it's short:\n```ptx\n.entry a() { ret; }\n```\nAnd this: .entry b() { ret; }\n```";
    assert!(reloom_ptx::is_ptx(text));
    let module = module(text);
    assert_eq!(module.functions.values().filter(|it| it.body.defined().is_some() && it.warnings.is_empty()).count(), 2);
}

#[test]
fn code_outside_a_function_is_an_error() {
    let tails = [
        "st.global.u32 [%rd1], 1;",
        "ret;",
        "}",
        "...",
        "/* never closed",
        ".section .text { }",
        ".section .debug_str {",
    ];
    for tail in tails {
        assert_eq!(
            refusal(&module(&format!(".entry k() {{ }}\n{tail}\n"))).position.line,
            2 + u32::from(tail.ends_with('{')),
            "{tail}"
        );
        assert!(reloom_ptx::read(&format!("{tail}\n.entry k() {{ ret; }}")).is_err(), "{tail}");
    }
}

#[test]
fn what_would_change_the_meaning_is_refused() {
    let cases = [
        (".target sm_13 .entry k() { ret; }", "`sm_13`"),
        (".target sm_80, map_f64_to_f32 .entry k() { ret; }", "`map_f64_to_f32`"),
        (".entry k(.param .u64 .ptr .shared p) { ret; }", "`.shared`"),
        (".entry k() { ret; /* } \n .entry j() { ret; }", "never closed"),
        (".global .u32 x = 1; .global .u32 x = 2; .entry k() { st.global.u32 [x], 0; }", "defined twice"),
        (".func f() { ret; } .func f() { trap; } .entry k() { call f; }", "defined twice"),
        (".entry k() { .reg .b64 %a<5>; ld.relaxed.gpu.local.v4.u64 {%a1, %a2, %a3, %a4}, [%a0]; }", "not supported"),
    ];
    for (text, phrase) in cases {
        let module = module(text);
        assert!(refusal(&module).message.contains(phrase), "{text}: {}", refusal(&module));
    }
}

#[test]
fn other_text_is_not_ptx() {
    assert!(!reloom_ptx::is_ptx(".target sm_80\n.section .text.k\nk: MOV R1, c[0x0][0x28]; // .entry"));
    assert!(reloom_ptx::read("").is_err());
}

#[test]
fn an_error_says_where_and_what() {
    let module = kernel(".reg .b32 %r<19>;\n  add.s32 %r4, %r99, 1;");
    let error = refusal(&module);
    assert_eq!(
        (error.position, &*error.message),
        (Position { line: 3, column: 16, length: 4 }, "`%r99` is not declared")
    );
    assert_eq!(error.help.as_deref(), Some("`%r<19>` ends at `%r18`"));
    assert!(refusal(&kernel("add.s32 a, x, 1;")).message.contains("64 bits"));
    assert!(refusal(&kernel("bra nowhere;")).message.contains("no label"));
}

#[test]
fn one_bad_kernel_does_not_hide_the_rest() {
    for bad in [".entry bad() { add.s32 ; , ]; }", ".entry bad() { {", ".entry bad(.param p) { ret; }"] {
        let module = module(&format!("{bad}\n.entry good() {{ ret; }}"));
        let bodies: Vec<_> = module.functions.values().map(|it| &it.body).collect();
        assert!(matches!(bodies[..], [Body::Refused(_), Body::Defined(_)]), "{bad}");
    }
}

#[test]
fn limits_are_named() {
    for body in ["{".repeat(300) + &"}".repeat(300), format!("mov.b32 a, {}1;", "-".repeat(100_000))] {
        assert!(refusal(&kernel(&body)).message.contains("256 deep"));
    }
    assert!(refusal(&kernel(&"ret;".repeat(1_000_001))).message.contains("million"));
}

#[test]
fn damaged_text_is_refused_or_gives_a_valid_graph() {
    let words: Vec<&str> = SAMPLE.split_inclusive([' ', ',', '.', ';', '[', '{']).collect();
    for at in 0..words.len() {
        let replacements = words.iter().skip(at % 7).step_by(7).copied().chain(["", "é", "18446744073709551615 "]);
        for replacement in replacements {
            let text = [words[..at].concat(), replacement.to_owned(), words[at + 1..].concat()].concat();
            for module in reloom_ptx::read(&text).unwrap_or_default() {
                for function in module.functions.values() {
                    let verify = |graph| reloom_ir::graph::verify(&module, &function.interface, graph);
                    assert_eq!(function.body.defined().map_or(Ok(()), verify), Ok(()), "{text}");
                }
            }
        }
    }
}
