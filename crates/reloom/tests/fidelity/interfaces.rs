//! Symbols, attributes, bounds and prototypes.

use reloom::Language;

use crate::{decompile, ptx_of, rebuilt, support};

#[track_caller]
fn assert_has(text: &str, phrases: &[&str]) {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    phrases.iter().for_each(|phrase| assert!(text.contains(phrase), "no `{phrase}` in {text}"));
}

#[test]
fn variables_keep_their_symbols_attributes_and_values() {
    let source = "__managed__ int tally; __device__ int host_only = 77, _private = 78, atomicFlag, M_inverse;
        namespace outer { __constant__ int gain = 79; namespace inner { __device__ int gain; } }
        template <typename T> __device__ T zero;
        __global__ void use(int* p) { *p = outer::gain + outer::inner::gain + zero<int>; ++tally; }";
    for output in rebuilt(&ptx_of(source, "sm_80"), "sm_80") {
        assert_has(
            &output,
            &[".attribute(.managed)", " host_only", " _private", " atomicFlag", " M_inverse", "77", "78", "79"],
        );
        assert_has(&output, &[" _ZN5outer4gainE", " _ZN5outer5inner4gainE", " _Z4zeroIiE"]);
    }
}

#[test]
fn kernels_keep_their_bounds() {
    let cases = [
        (".maxnreg 40", &[".maxnreg 40"][..]),
        (".maxntid 256 .minnctapersm 4 .maxclusterrank 2", &[".maxntid 256", ".minnctapersm 4", ".maxclusterrank 2"]),
        (".explicitcluster", &[".explicitcluster"]),
        // No count of blocks gives this many registers.
        (".reqntid 384 .maxnreg 104", &[".maxnreg 104"]),
    ];
    for (bounds, kept) in cases {
        let input = format!(".version 8.3 .target sm_90a .address_size 64 .entry k() {bounds} {{ membar.gl; }}");
        rebuilt(&input, "sm_90a").iter().for_each(|output| assert_has(output, kept));
    }
    let kernels = support::read("input.ptx", b".entry k() .maxntid 256 .maxnreg 128 { membar.gl; }");
    assert_has(&decompile(&kernels, Language::Cuda).units[0].source, &["__launch_bounds__(256, 2)"]);
}

#[test]
fn functions_that_other_modules_see_keep_their_prototypes() {
    let input = ".version 8.0 .target sm_80 .address_size 64
        .visible .func (.param .align 16 .b8 sum[16]) weigh(.param .b32 first, .param .align 4 .b8 rest[12]) {
          .reg .f32 %f<3>; .reg .b32 %r;
          ld.param.f32 %f0, [first]; ld.param.f32 %f1, [rest+8]; ld.param.b32 %r, [rest]; add.rn.f32 %f2, %f0, %f1;
          st.param.f32 [sum+12], %f2; st.param.b32 [sum], %r; ret;
        }
        .global .u64 table = weigh;
        .entry k(.param .u64 p) {
          .reg .b64 %p, %target; .reg .f32 %f; .reg .b32 %r;
          ld.param.u64 %p, [p]; ld.global.f32 %f, [%p]; ld.global.u64 %target, [table];
          .param .align 16 .b8 sum[16]; .param .b32 first; .param .align 4 .b8 rest[12];
          st.param.f32 [first], %f; st.param.f32 [rest+8], 0f40000000; st.param.b32 [rest], 7;
          call (sum), weigh, (first, rest);
          ld.param.f32 %f, [sum+12]; st.param.f32 [first], %f;
          like: .callprototype (.param .align 16 .b8 _[16]) _ (.param .b32 _, .param .align 4 .b8 _[12]);
          call (sum), %target, (first, rest), like;
          ld.param.f32 %f, [sum+12]; ld.param.b32 %r, [sum]; st.global.f32 [%p], %f; st.global.b32 [%p+4], %r;
        }";
    let kernel = &support::read("input.ptx", input.as_bytes())[0];
    for output in rebuilt(input, "sm_80") {
        assert_has(&output, &[".func (.param .align 16 .b8 "]);
        assert_has(&output, &[".callprototype (.param .align 16 .b8 _[16])"]);
        assert_has(&output, &[".param .align 4 .b8 _[12]"]);
        let verdict = reloom::check(kernel, &support::read("output.ptx", output.as_bytes())[0], &Default::default());
        assert!(matches!(verdict, Ok(reloom::Verdict::Same(_))), "{verdict:?}");
    }
    let external = input
        .replace(".visible .func", ".extern .func")
        .replace("rest[12]) {", "rest[12]); .func unused() { .param .b32 first; .param .b8 rest[12], sum[16];");
    let source = decompile(&support::read("input.ptx", external.as_bytes()), Language::Cuda).units.remove(0).source;
    assert_has(&source, &["ValuesI64x2By16 weigh(int, ValuesI32x3);"]);
}

#[test]
fn a_symbol_that_cannot_be_declared_is_changed_with_a_warning() {
    let input = ".global .u32 index; .global .u32 index_;
        .entry select() { st.global.u32 [index], 1; } .entry expf() { st.global.u32 [index_], 1; } .entry new() { membar.gl; }";
    let decompiled = decompile(&support::read("input.ptx", input.as_bytes()), Language::Cuda);
    let warnings: Vec<String> =
        decompiled.reports.iter().flat_map(|it| &it.warnings).map(|it| it.to_string()).collect();
    assert_has(&warnings.concat(), &["`select_`", "`expf_`", "`new_`", "`index__`"]);
    assert_has(
        &ptx_of(&decompiled.units[0].source, "sm_80"),
        &["select_(", "expf_(", "new_(", " index__;", " index_;"],
    );
}
