//! What cannot be carried over is refused by name, and what the host must change is reported.

use reloom::{Kernel, Report};

use crate::{assert_none_failed, opcodes, support, to_hip, translate};

fn kernels(declarations: &str, bodies: &[&str]) -> Vec<Kernel> {
    let bodies: Vec<String> = bodies.iter().map(|&it| it.into()).collect();
    let ptx = opcodes::module(&bodies, 90).replacen(".visible", &format!("{declarations}\n.visible"), 1);
    support::read("input.ptx", ptx.as_bytes())
}

#[track_caller]
fn assert_refused(report: &Report, phrase: &str) {
    let error = report.error.as_ref().expect("the kernel is refused");
    assert!(error.message().contains(phrase) && error.line().is_some(), "{error}");
}

#[track_caller]
fn assert_warned(report: &Report, phrase: &str) {
    assert!(report.warnings.iter().any(|it| it.message().contains(phrase)), "{:?}", report.warnings);
}

#[test]
fn what_hip_lacks_is_refused_by_name_and_the_rest_is_written() {
    let cases = [
        ("fns.b32 %r, %a, %b, 1;", "`fns.b32`"),
        ("mov.u32 %r, %smid;", "`%smid`"),
        ("bar.sync 1, 64;", "a count of threads"),
        ("bar.arrive 1, 64;", "`bar.arrive`"),
        ("call leave;", "`exit` in a called function"),
    ];
    let bodies: Vec<&str> = cases.iter().map(|&(body, _)| body).chain(["add.s32 %r, %a, %b;"]).collect();
    let decompiled = to_hip(&kernels(".func leave() { exit; }", &bodies), false);
    cases.iter().zip(&decompiled.reports).for_each(|((_, phrase), report)| assert_refused(report, phrase));
    assert!(decompiled.reports.iter().all(|it| it.warnings.is_empty()), "there is no inline PTX to warn of");
    let source = &decompiled.units[0].source;
    assert!(source.starts_with("#include <hip/hip_runtime.h>\n") && source.contains(" k5(") && !source.contains("k0"));
    assert!(!source.contains("__forceinline__"), "helpers are printed only when used:\n{source}");
}

#[test]
fn clocks_and_the_order_of_launches_have_equivalents() {
    let bodies = ["mov.u32 %r, %clock;", "mov.u64 %R, %globaltimer;", "griddepcontrol.wait;"];
    let translated = translate(&kernels("", &bodies), |options| options.gpu = "gfx942".into());
    assert_none_failed(&translated);
    assert_eq!(String::from_utf8_lossy(&translated.units[0].bytes).matches("s_memrealtime").count(), 2);
}

#[test]
fn missing_data_can_be_in_assembly_but_not_in_a_code_object() {
    let kernels = kernels(".extern .global .u32 elsewhere;", &["ld.global.u32 %r, [elsewhere];"]);
    let assembly = translate(&kernels, |_| {});
    assert_none_failed(&assembly);
    assert!(String::from_utf8_lossy(&assembly.units[0].bytes).contains("elsewhere@"));
    let object = translate(&kernels, |options| options.code_object = true);
    assert_refused(&object.reports[0], "needs `elsewhere`");
    assert!(object.units.is_empty());
}

#[test]
fn shared_memory_has_a_limit_and_a_variable_may_need_a_new_name() {
    let declarations = ".shared .b32 large[20000]; .shared .b32 small[256]; .extern .shared .b32 dynamic[];
        .global .u32 new;";
    let bodies = [
        "st.volatile.shared.b32 [large], %a;",
        "st.volatile.shared.b32 [small], %a; st.volatile.shared.b32 [dynamic], %a;",
        "ld.global.u32 %r, [new];",
    ];
    let translated = translate(&kernels(declarations, &bodies), |_| {});
    assert_refused(&translated.reports[0], "80000 bytes of static shared memory");
    assert_warned(&translated.reports[1], "at most 64512 bytes of dynamic");
    assert_warned(&translated.reports[2], "the symbol becomes `new_`");
}

#[test]
fn a_guessed_size_of_shared_memory_is_reported() {
    let listing = ".text.k:\n S2R R0, SR_TID.X ;\n STS [R0.X4], R0 ;\n EXIT ;\n";
    let translated = translate(&support::read("k.sass", listing.as_bytes()), |_| {});
    assert_none_failed(&translated);
    assert_warned(&translated.reports[0], "with no dynamic shared memory");
}

#[test]
fn a_kernel_that_clang_rejects_does_not_stop_the_rest() {
    let bodies: Vec<String> = ["add.s32 %r, %a, %b;"; 2].map(String::from).into();
    let ptx = opcodes::module(&bodies, 90).replace("k0", "HIP_vector_type");
    let translated = translate(&support::read("input.ptx", ptx.as_bytes()), |_| {});
    assert_refused(&translated.reports[0], "clang could not build");
    assert_eq!(translated.units[0].kernels.iter().map(Kernel::symbol).collect::<Vec<_>>(), ["k1"]);
}
