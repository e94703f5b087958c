//! Rolled PTX is accepted by ptxas and behaves as its input, whether that is PTX or SASS.

use reloom::{CheckOptions, DecompileOptions, Decompiled, Kernel, Language, Verdict};

use crate::instructions::assert_agree;
use crate::kernels::assert_same;
use crate::{KERNELS_PTX, assemble, cubin, opcodes, read, run};

fn decompile(kernels: &[Kernel], check: bool) -> Decompiled {
    let mut options = DecompileOptions::default();
    (options.language, options.check) = (Language::Ptx, check);
    reloom::decompile(kernels, &options).unwrap()
}

fn roll(kernels: &[Kernel]) -> String {
    let mut decompiled = decompile(kernels, false);
    let errors: Vec<String> = decompiled.reports.iter().flat_map(|it| &it.error).map(ToString::to_string).collect();
    assert!(errors.is_empty(), "{}", errors.join("\n"));
    decompiled.units.remove(0).source
}

fn instructions_agree(generation: u32, from_sass: bool) {
    let bodies = opcodes::bodies(opcodes::INSTRUCTIONS, generation);
    let ptx = opcodes::module(&bodies, generation);
    let original = read(ptx.as_bytes());
    let rolled = roll(&if from_sass { read(&assemble(&ptx, generation)) } else { original.clone() });
    run(&format!("ptxas -O0 -arch=sm_{generation} in.ptx -o out"), &[("in.ptx", rolled.as_bytes())]);
    assert_agree(&bodies, &original, &read(rolled.as_bytes()));
}

#[test]
fn each_instruction_of_sm_75() {
    instructions_agree(75, false);
}

#[test]
fn each_instruction_of_sm_90() {
    instructions_agree(90, false);
}

#[test]
fn each_instruction_from_sm_80_sass() {
    instructions_agree(80, true);
}

/// Running the SASS shows that ptxas reads the rolled PTX as reloom does.
#[test]
fn whole_kernels_run_alike_when_assembled_again() {
    for input in [KERNELS_PTX.as_bytes(), &cubin(90)] {
        let rolled = roll(&read(input));
        assert_same(&read(rolled.as_bytes()), &[]);
        assert_same(&read(&assemble(&rolled, 90)), &[]);
    }
}

#[test]
fn loops_come_back_and_floats_stay_as_they_were() {
    let original = read(include_bytes!("../../../../examples/matmul.ptx"));
    let rolled = roll(&original);
    let count = |text: &str| rolled.matches(text).count();
    assert_eq!((count("st.shared"), count("ld.shared")), (2, 2), "{rolled}");
    assert_eq!((count(".maxntid 64, 1, 1"), count("bar.sync 0")), (1, 2), "{rolled}");
    let report = decompile(&original, true).reports.remove(0);
    assert!(matches!(&report.verdict, Some(Verdict::Same(it)) if it.tolerance == 0.0 && !it.contraction), "{report:?}");
}

/// A jump into a loop, a swap, addresses in an initialiser, and names that the printer would choose itself.
const AWKWARD: &str = "
    .version 8.0 .target sm_90 .address_size 64
    .global .align 4 .u32 param0[2] = {5, 6};
    .const .align 8 .u64 local0[2] = {generic(param0)+4, 0};
    .visible .entry awkward(.param .u64 .ptr .align 4 out, .param .align 4 .b8 pair[8]) .reqntid 32, 1, 1 .maxnreg 40 {
        .reg .pred %p; .reg .b32 %a, %b, %t, %i; .reg .b64 %out, %at;
        ld.param.u64 %out, [out]; ld.param.u32 %a, [pair+4];
        ld.const.u64 %at, [local0]; ld.u32 %b, [%at];
        mov.u32 %i, %tid.x; mad.wide.u32 %out, %i, 4, %out;
        and.b32 %t, %i, 1; setp.eq.u32 %p, %t, 0; @%p bra middle;
    top:
        mad.lo.u32 %a, %a, 3, %i;
    middle:
        mov.u32 %t, %a; mov.u32 %a, %b; mov.u32 %b, %t;
        add.u32 %i, %i, 5; setp.lt.u32 %p, %i, 40; @%p bra top;
        sub.u32 %a, %a, %b; st.global.u32 [%out], %a; ret;
    }";

#[test]
fn jumps_initialisers_and_the_interface_are_kept() {
    let original = read(AWKWARD.as_bytes());
    let rolled = roll(&original);
    for kept in [".reqntid 32, 1, 1", ".maxnreg 40", ".u32 param0[2] = {5, 6}", ".param .align 4 .b8 param1[8]"] {
        assert!(rolled.contains(kept), "{kept}\n{rolled}");
    }
    let mut options = CheckOptions::default();
    options.exact = true;
    let verdict = reloom::check(&original[0], &read(&assemble(&rolled, 90))[0], &options).unwrap();
    assert!(matches!(verdict, Verdict::Same(_)), "{verdict}\n{rolled}");
    let saved = format!("\u{feff}{}", AWKWARD.replace('\n', "\r\n"));
    assert_eq!(roll(&read(saved.as_bytes())), rolled);
}

#[test]
fn a_kernel_that_the_target_cannot_express_is_refused_alone() {
    let kernel = |name: &str, instruction: &str| {
        format!(
            ".entry {name}(.param .u64 out) {{ .reg .b32 %a; .reg .b64 %out; ld.param.u64 %out, [out];
            {instruction}; st.global.u32 [%out], %a; ret; }}\n"
        )
    };
    let kernels = kernel("old", "mov.u32 %a, 1") + &kernel("new", "redux.sync.add.s32 %a, %tid.x, -1");
    let decompiled =
        decompile(&read(format!(".version 8.0 .target sm_75 .address_size 64\n{kernels}").as_bytes()), false);
    let error = decompiled.reports[1].error.as_ref().unwrap();
    assert_eq!((error.line(), error.message().contains("sm_80")), (Some(5), true), "{error}");
    assert!(decompiled.units[0].source.contains("old(") && !decompiled.units[0].source.contains("new("));
}
