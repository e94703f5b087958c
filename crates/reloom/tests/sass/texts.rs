//! Text as tools print it is read, and text that something has damaged is refused with the cause.

use reloom::{DecompileOptions, Form, Input, Selection, Verdict};

use crate::{assemble, decompile, read, run};

const PTX: &str = ".version 8.0
.target sm_80
.address_size 64
.visible .entry _Z4plusPi(.param .u64 data)
{
  .reg .b32 %r;
  .reg .b64 %x;
  ld.param.u64 %x, [data]; // The comment ends with its line.
  ld.global.u32 %r, [%x];
  add.s32 %r, %r, 41;
  st.global.u32 [%x], %r;
  ret;
}
";

/// It stores 41 unless the jump, whose target is `#`, is misread.
const CODE: [&str; 9] = [
    "MOV R1, c[0x0][0x28]",
    "MOV R2, c[0x0][0x160]",
    "MOV R3, c[0x0][0x164]",
    "MOV R0, 0x29",
    "BRA #",
    "MOV R0, 0x7",
    "STG.E [R2.64], R0",
    "EXIT",
    "NOP",
];
const LOADED_AT: usize = 0x7f22_0000_4c00;

fn outcome(text: &str) -> String {
    match Input::read("input", text.as_bytes()).and_then(|input| input.kernels(&Default::default())) {
        Ok(kernels) => kernels.iter().map(decompile).map(|it| it.source + &it.messages).collect(),
        Err(error) => error.to_string(),
    }
}

fn listing(heading: &str, origin: usize, line: impl Fn(usize, &str) -> String) -> String {
    let lines =
        CODE.iter().enumerate().map(|(at, it)| line(at * 16, &it.replace('#', &format!("{:#x}", origin + 0x60))));
    [heading.to_owned()].into_iter().chain(lines).collect::<Vec<_>>().join("\n")
}

fn profile() -> String {
    let heading = "\"Kernel Name\",\"void ns::plus<(int)2, a<b>>(int *)\",\n\"Address\",\"Source\",\"# Samples\"";
    listing(heading, LOADED_AT, |at, it| format!("\"{:#x}\",\"      {it}\",\"1,024\"", LOADED_AT + at))
}

#[test]
fn profilers_debuggers_and_newer_disassemblers_are_read() {
    let debugger = |origin| {
        let line =
            |at, it: &str| format!("{} {:#018x} <+{at}>:\t{it} ", if at == 32 { "=>" } else { "  " }, LOADED_AT + at);
        listing("Dump of assembler code for function plus(int*):", origin, line) + "\nEnd of assembler dump."
    };
    let julia = listing("_Z4plusPi:", 0, |at, it| format!("; Location ./demo.jl:{at}\n\t{it} ;"));
    let scheduled = listing("_Z4plusPi:", 0, |_, it| format!("{it}   &req={{0,1}} &wr=0x2 ?WAIT5_END_GROUP;"));
    for text in [profile(), debugger(0), debugger(LOADED_AT), julia, scheduled] {
        let outcome = outcome(&text);
        assert!(outcome.contains(" plus(") && outcome.contains("= 41;"), "{text}\n{outcome}");
    }
}

#[test]
fn a_row_that_is_left_out_or_a_note_that_is_not_known_refuses_the_kernel() {
    let gapped: Vec<String> = profile().lines().filter(|it| !it.contains("0x7\"")).map(str::to_owned).collect();
    assert!(outcome(&gapped.join("\n")).contains("the instruction at 0x50 should come here"));
    let noted = listing("_Z4plusPi:", 0, |_, it| format!("{it} {};", if it == "EXIT" { "&other=1" } else { "" }));
    assert!(outcome(&noted).contains("`&other=1`"), "{}", outcome(&noted));
}

#[test]
fn a_dump_of_both_forms_has_each_kernel_once() {
    let dump = run(
        "cuobjdump -sass -ptx in",
        &[("in", &run("nvcc -arch=sm_80 -fatbin in.ptx -o out", &[("in.ptx", PTX.as_bytes())]))],
    );
    let input = Input::read("dump", &dump).unwrap();
    let [usual, sass] = [None, Some(Form::Sass)].map(|form| {
        let mut selection = Selection::default();
        selection.form = form;
        input.kernels(&selection).unwrap()
    });
    assert_eq!(
        [&usual, &sass].map(|it| it.iter().map(|it| it.form()).collect::<Vec<_>>()),
        [[Form::Ptx], [Form::Sass]]
    );
    assert!(matches!(reloom::check(&usual[0], &sass[0], &Default::default()), Ok(Verdict::Same(_))));
}

#[test]
fn damage_is_named() {
    let sass = listing("_Z4plusPi:", 0, |_, it| format!("  {it} ;"));
    for text in [PTX, &sass] {
        let each =
            |line: &dyn Fn(usize, &str) -> String| text.lines().enumerate().map(|(at, it)| line(at, it)).collect();
        let cases: [(String, &str); 8] = [
            (each(&|at, it| format!("{at:6}\t{it}\n")), "line number"),
            (each(&|at, it| format!("k.txt:{at}:{it}\n")), "line number"),
            (each(&|_, it| format!("+{it}\n")), "diff"),
            (each(&|_, it| format!("\"{it}\\n\"\n")), "inside a string"),
            (format!("{{\"code\": {text:?}}}"), "inside a string"),
            (text.replace('\n', "\r"), "carriage return"),
            (text.replace(' ', "\u{a0}"), "no-break space"),
            (each(&|_, it| format!("\u{1b}[32m{it}\u{1b}[0m\n")), "colour code"),
        ];
        for (damaged, cause) in cases {
            assert!(outcome(&damaged).contains(cause), "{damaged}\n{}", outcome(&damaged));
        }
    }
    let undeclared: String = PTX.split_inclusive('\n').filter(|it| !it.contains(".reg")).collect();
    for (damaged, cause) in [
        (PTX.replace("_Z4plusPi", "plus(int*)"), "demangled"),
        (PTX.replace(';', ""), "no semicolons"),
        (profile().replace("\",\"", "\";\""), "a profiler's table"),
        (format!("Prose\u{a0}is no cause:\n{}", PTX.replace("%r, 41", "%q, 41")), "`%q` is not declared"),
        (undeclared, "no `.reg` at all"),
        (PTX.replace(".address_size 64", "").replace("64", "32"), "64-bit addresses"),
    ] {
        assert!(outcome(&damaged).contains(cause), "{damaged}\n{}", outcome(&damaged));
    }
}

#[test]
fn a_refusal_names_every_unknown_instruction_and_a_partial_answer_does_not_build() {
    let sass = listing("_Z4plusPi:", 0, |_, it| format!("{it} ;"))
        .replace("MOV R0, 0x29", "GUESS R0, R2")
        .replace("BRA 0x60", "MOV.ODD R9, R0");
    let ptx = PTX.replace("add.s32", "guess.s32").replace("ret;", "alloca.u64 %x, 8; ret;");
    for (text, names, call) in [
        (
            sass.replace("MOV R0, 0x7", "GUESS R0, R9"),
            "`GUESS` on line 5 and 1 more\n`MOV.ODD` on line 6",
            "\"GUESS %0, %1\", &",
        ),
        (ptx, "`guess.s32` on line 10\n`alloca.u64` on line 12", "\"guess.s32 %0, %1, 41;\", &"),
    ] {
        let (kernels, mut options) = (read(text.as_bytes()), DecompileOptions::default());
        let refusal = reloom::decompile(&kernels, &options).unwrap().reports.remove(0).error.unwrap();
        assert!(refusal.note().is_some_and(|it| it.ends_with(names)), "{refusal}");
        options.partial = true;
        let partial = reloom::decompile(&kernels, &options).unwrap();
        let source = &partial.units[0].source;
        assert!(partial.reports[0].is_partial() && source.starts_with("#error") && source.contains(call), "{source}");
        options.check = true;
        assert!(reloom::decompile(&kernels, &options).is_err());
    }
}

#[test]
fn a_dependent_launch_runs_and_only_a_proof_shows_it_the_same() {
    let ptx = PTX.replace("sm_80", "sm_90").replace("  ld.global", "griddepcontrol.wait; ld.global");
    let verdict = |other: &[u8]| reloom::check(&read(ptx.as_bytes())[0], &read(other)[0], &Default::default()).unwrap();
    assert!(matches!(verdict(&assemble(&ptx, 90)), Verdict::Same(_)));
    assert!(matches!(verdict(PTX.as_bytes()), Verdict::Undecided(_)));
    assert!(matches!(verdict(ptx.replace("41", "42").as_bytes()), Verdict::Different(_)));
}

#[test]
fn a_division_after_an_early_exit_is_restored() {
    let source = b"__global__ void k(const float* x, float* y, int n) {
      __shared__ float s[128];
      int t = threadIdx.x;
      float v = t < n ? expf(x[t]) : 0.0f;
      s[t] = v;
      __syncthreads();
      if (t < n) y[t] = v / s[0];
    }";
    let answer = decompile(&read(&run("nvcc -arch=sm_90 -cubin in.cu -o out", &[("in.cu", source)]))[0]);
    assert!(answer.source.contains(" / ") && !answer.messages.contains("FCHK"), "{}", answer.source);
}
