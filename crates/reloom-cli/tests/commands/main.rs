//! The command line: what goes where, and the exit status.

mod dataset;
mod dataset_making;
mod dataset_scores;
mod diff;
mod folder;
mod libraries;
mod limits;
mod modules;
mod names;
mod overwriting;
mod package;

use std::fs;
use std::process::Command;

use folder::{Folder, HEADER, TRIPLE, UNDECLARED, kernel};
use serde_json::{Value, json};

#[test]
fn decompile_prints_the_same_from_anywhere_on_any_number_of_threads() {
    let folder = Folder::new();
    let expected = folder.run("decompile triple.ptx").expect(0, &["__global__", "triple(int*"], &[]);
    assert_eq!(folder.run_with_input("decompile -", &folder.read("triple.ptx")), expected);
    assert_eq!(folder.run("decompile -j 3 triple.ptx"), expected);
    folder.run("decompile triple.ptx -o triple.cu").expect(0, &[], &[]);
    assert_eq!(folder.read("triple.cu"), expected.out.as_bytes());
}

#[test]
fn an_error_shows_the_line_and_leaves_the_output_file() {
    let folder = Folder::new();
    folder.write("old.cu", "old");
    folder.run("decompile bad.ptx -o old.cu").expect(
        1,
        &[],
        &["error: `%r99`", "--> bad.ptx:13:18", UNDECLARED, " ^^^^ "],
    );
    folder.run("decompile triple.ptx absent.ptx -o old.cu").expect(2, &[], &["cannot read `absent.ptx`"]);
    assert_eq!(folder.read("old.cu"), b"old");
}

#[test]
fn a_partial_answer_is_written_and_still_fails() {
    let folder = Folder::new();
    folder.write("odd.ptx", [HEADER, &kernel("k", "guess.b32 %r1, %r1;")].concat());
    folder.run("decompile odd.ptx --partial").expect(1, &["#error", "UNKNOWN(\"guess.b32"], &["only for reading"]);
    folder.run("decompile odd.ptx --partial --to hip").expect(2, &[], &["only written as CUDA"]);
}

#[test]
fn one_bad_kernel_does_not_stop_the_rest() {
    let folder = Folder::new();
    folder.run("decompile mixed.ptx").expect(1, &[" one(", " One("], &["`bad` is left out"]);
    folder.run("decompile mixed.ptx triple.ptx -o out/").expect(1, &[], &["%r99"]);
    assert_eq!(folder.names("out"), ["One-2.cu", "_Z6triplePi.cu", "one.cu"]);
}

#[test]
fn kernels_are_chosen_by_name_and_architecture() {
    let folder = Folder::new();
    let newer = HEADER.replace("80", "90");
    folder.write(
        "two.ptx",
        [HEADER, &kernel("k", "xor.b32 %r1, %r1, 80;"), &newer, &kernel("k", "xor.b32 %r1, %r1, 90;")].concat(),
    );
    assert!(!folder.run("decompile two.ptx").expect(0, &["90"], &["1 from sm_90 PTX"]).out.contains("80"));
    folder.run("decompile two.ptx --arch sm_80").expect(0, &["80"], &["1 from sm_80 PTX"]);
    folder.run("decompile two.ptx --arch sm_75").expect(2, &[], &["`sm_80`, `sm_90`"]);
    folder.run("decompile mixed.ptx --kernel ?ne").expect(0, &[" one(", " One("], &[]);
    folder.run("decompile triple.ptx --kernel double").expect(2, &[], &["it has `triple`"]);
}

#[test]
fn unusable_input_and_options_exit_with_2() {
    let folder = Folder::new();
    folder.run("decompile -").expect(2, &[], &["`<stdin>` is empty"]);
    folder.run_with_input("decompile -", b"\x7fELF\xff\xfe").expect(2, &[], &["is malformed"]);
    folder.run("decompile triple.ptx --skip-pass nothing").expect(2, &[], &["there is no pass `nothing`"]);
    folder.run("decompile triple.ptx -o absent/out.cu").expect(2, &[], &["cannot write"]);
    folder.run("decompile").expect(2, &[], &["Usage"]);
}

#[test]
fn explain_names_the_line_and_the_condition_that_failed() {
    let folder = Folder::new();
    let ptx = |magic: u32| {
        format!(
            ".visible .entry k(.param .u64 p) {{\n.reg .b32 %r<3>; .reg .b64 %rd1;\nld.param.u64 %rd1, [p]; ld.global.u32 %r1, [%rd1];\n\
             mul.hi.u32 %r2, %r1, {magic};\nshr.u32 %r2, %r2, 1; st.global.u32 [%rd1], %r2; ret; }}"
        )
    };
    folder.write("near.ptx", ptx(954437176));
    folder.run("decompile near.ptx --explain").expect(0, &["__umulhi"], &["note: ", "near.ptx:4", "no divisor gives"]);
    folder.write("exact.ptx", ptx(954437177));
    folder.run("decompile exact.ptx --explain").expect(0, &[" 9"], &[]);
}

#[test]
fn a_names_file_is_used_and_never_replaced() {
    let folder = Folder::new();
    folder.write("names.h", "__global__ void triple(int* cells);");
    folder.run("decompile triple.ptx --names names.h").expect(0, &["triple(int* cells)"], &[]);
    folder.run("view triple.ptx --names names.h -o -").expect(0, &["cells"], &[]);
    for command in ["decompile", "view"] {
        folder.run(&format!("{command} triple.ptx --names names.h -o names.h")).expect(2, &[], &["names.h"]);
    }
    folder.write("bad.h", "\n__global__ void triple(int* cells");
    folder.run("decompile triple.ptx --names bad.h").expect(2, &[], &["bad.h:2:"]);
    folder.run("decompile triple.ptx --names absent.h").expect(2, &[], &["cannot read `absent.h`"]);
}

#[test]
fn a_note_goes_on_its_line_and_stays_a_comment() {
    let folder = Folder::new();
    folder
        .write("names.h", "#pragma note triple \"*=3u\" \"thrice??/ \\\\\"\n#pragma note triple 2 \"*= 3u\" \"again\"");
    folder.run("decompile triple.ptx --names names.h").expect(
        0,
        &["*= 3u;  // thrice? ?/\n}"],
        &["names.h:2:", "no such code"],
    );
    folder.write("names.h", "#pragma note triple \"*= 3\"\n\"thrice\"");
    folder.run("decompile triple.ptx --names names.h").expect(2, &[], &["names.h:1:", "each in double quotes"]);
}

#[test]
fn checks_and_dumps_go_to_standard_error() {
    let folder = Folder::new();
    folder.run("decompile triple.ptx --check").expect(0, &["triple("], &["triple: same: bit for bit"]);
    folder.run(&format!("decompile triple.ptx --dump-after {}", reloom::passes()[0])).expect(
        0,
        &["triple("],
        &["Store"],
    );
    folder.write("idle.ptx", ".visible .entry idle() { ret; }");
    folder.run("decompile idle.ptx --check").expect(3, &["idle("], &["idle: undecided"]);
}

#[test]
fn exact_source_cannot_be_fused_whatever_is_skipped() {
    let floats = ".reg .f32 %f; mov.b32 %f, %r1; mul.f32 %f, %f, %f; add.f32 %f, %f, 0f3F800000; mov.b32 %r1, %f;";
    let folder = Folder::with(&[("square.ptx", &kernel("square", floats))]);
    assert!(!folder.run("decompile square.ptx").out.contains("__fmul_rn"));
    folder.run("decompile square.ptx --exact --skip-pass floats").expect(0, &["__fmul_rn"], &[]);
}

#[test]
fn run_writes_arrays_that_it_can_read_again() {
    let folder = Folder::new();
    let words = |words: [i32; 4]| words.map(i32::to_le_bytes).concat();
    folder.write_launch(json!([{ "buffer": "i32", "count": 4, "values": [1, 2, -3, 4] }]));
    folder.run("run triple.ptx --launch launch.json --out first").expect(0, &[], &[]);
    let file = folder.read("first/buffer0.npy");
    assert!(file.starts_with(b"\x93NUMPY") && file.ends_with(&words([3, 6, -9, 12])));
    folder.write_launch(json!([{ "buffer": "i32", "count": 4, "file": "first/buffer0.npy" }]));
    folder.run("run triple.ptx --launch launch.json --out second").expect(0, &[], &[]);
    assert!(folder.read("second/buffer0.npy").ends_with(&words([9, 18, -27, 36])));
    folder.write_launch(json!([{ "buffer": "f32", "count": 4, "file": "first/buffer0.npy" }]));
    folder.run("run triple.ptx --launch launch.json").expect(2, &[], &["`args[0].file`", "<i4"]);
}

#[test]
fn files_that_windows_saved_read_the_same() {
    let folder = Folder::new();
    folder.write_launch(json!([{ "buffer": "i32", "values": [1, 2, -3, 4] }]));
    folder.run("run triple.ptx --launch launch.json --out plain").expect(0, &[], &[]);
    for name in ["triple.ptx", "launch.json"] {
        let text = format!("\u{feff}{}", String::from_utf8(folder.read(name)).unwrap().replace('\n', "\r\n"));
        folder.write(name, text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>());
    }
    folder.run("run triple.ptx --launch launch.json --out wide").expect(0, &[], &[]);
    assert_eq!(folder.read("wide/buffer0.npy"), folder.read("plain/buffer0.npy"));
}

#[test]
fn run_names_what_is_wrong() {
    let folder = Folder::new();
    for (arguments, status, phrase) in [
        (json!([{ "buffer": "i32", "count": 3 }]), 1, "thread (3, 0, 0) of block (0, 0, 0)\n  --> triple.ptx:12:"),
        (json!([]), 2, "`args[0]` is missing"),
        (json!([{ "scalar": "i32", "value": 1 }]), 2, "`args[0]` has 4 bytes, but the kernel takes 8"),
        (json!([{ "buffer": "i33", "count": 4 }]), 2, "`args[0].buffer` must be one of"),
        (json!([{ "buffer": "u8", "values": [1, 256] }]), 2, "`args[0].values[1]` is 256"),
        (json!([{ "buffer": "i32", "count": 4, "maximum": 4 }]), 2, "`args[0]` has `maximum`"),
        (json!([{ "buffer": "i32", "count": 1u64 << 40 }]), 2, "`args[0].count` is past the limit"),
    ] {
        folder.write_launch(arguments);
        folder.run("run triple.ptx --launch launch.json").expect(status, &[], &[phrase]);
    }
    folder.write("launch.json", "{\n  \"grid\": [1,]\n}");
    folder.run("run triple.ptx --launch launch.json").expect(2, &[], &["launch.json:2:14"]);
}

#[test]
fn a_misspelt_key_is_an_error_and_a_key_of_the_files_own_is_not() {
    let folder = Folder::new();
    let buffer = json!({ "buffer": "i32", "count": 4 });
    let run_with = |key: &str, value: Value| {
        let launch = json!({ "grid": [1], "block": [4], "args": [buffer], key: value });
        folder.write("launch.json", launch.to_string());
        folder.run("run triple.ptx --launch launch.json")
    };
    for (key, value, meant) in [
        ("variable", json!([]), "`variables`"),
        ("Blocks", json!([[0]]), "`blocks`"),
        ("bufers", json!([]), "`buffers`"),
        ("shared_bytes", json!(64), "`shared`"),
        ("gird", json!([2]), "`grid`"),
    ] {
        run_with(key, value).expect(2, &[], &[&format!("has `{key}`"), meant]);
    }
    for (key, value) in
        [("arch", json!("sm_80")), ("reference", json!({})), ("compile_only", json!(true)), ("clock", json!(1410))]
    {
        run_with(key, value).expect(0, &[], &[]);
    }
    let field = json!({ "offset": 0, "scalar": "i32", "mx": 3, "comment": "" });
    run_with("buffers", json!([{ "buffer": "record", "count": 1, "stride": 4, "fields": [field] }])).expect(
        2,
        &[],
        &["`buffers[0].fields[0]` has `mx`"],
    );
    run_with("args", json!([{ "bufer": "i32", "count": 4 }])).expect(2, &[], &["`args[0]` has `bufer`"]);
    run_with("variables", json!([{ "name": "gain", "buffer": "i32", "count": 1 }])).expect(2, &[], &["fills `gain`"]);
}

#[test]
fn check_builds_source_and_gives_a_launch_that_shows_a_difference() {
    let folder = Folder::new();
    folder.write("factor.h", "constexpr int factor = 3;");
    folder
        .write("right.cu", "#include \"factor.h\"\n__global__ void triple(int* data) { data[threadIdx.x] *= factor; }");
    folder.run("check triple.ptx right.cu").expect(0, &["same: bit for bit"], &[]);
    folder.write("UPPER.CU", folder.read("right.cu"));
    folder.run("check triple.ptx UPPER.CU").expect(0, &["same"], &[]);
    folder.write("broken.cu", "\n__global__ void triple(int* data) { nothing; }");
    folder.run("check triple.ptx broken.cu").expect(2, &[], &["broken.cu(2)"]);

    folder.write("wrong.ptx", kernel("other", "mul.lo.s32 %r1, %r1, 4;"));
    let row: Value =
        folder.run("check triple.ptx wrong.ptx --json").expect(1, &["different"], &[]).out.parse().unwrap();
    folder.write("launch.json", row["launch"].to_string());
    folder.run("check triple.ptx wrong.ptx --launch launch.json").expect(1, &[row["place"].as_str().unwrap()], &[]);
    folder.run("check mixed.ptx mixed.ptx").expect(3, &["one: same", "bad: undecided", "One: same"], &["%r99"]);
}

#[test]
fn doctor_finds_nvcc() {
    Folder::new().run("doctor").expect(0, &["nvcc: found at", "release"], &[]);
}

#[test]
fn doctor_finds_what_translate_needs() {
    Folder::new().run("doctor").expect(0, &["clang: found at", "lld: found at", "ROCm: found at"], &[]);
}

#[test]
fn hip_goes_to_files_of_its_own_kind() {
    let folder = Folder::new();
    folder.run("decompile triple.ptx --to hip").expect(0, &["#include <hip/hip_runtime.h>", " triple(int*"], &[]);
    folder.run("decompile triple.ptx --to hip -o out/").expect(0, &[], &[]);
    assert!(folder.path("out/_Z6triplePi.hip").exists());
}

#[test]
fn translate_writes_what_the_name_asks_for() {
    let folder = Folder::new();
    let is_elf = |name: &str| fs::read(folder.path(name)).unwrap().starts_with(b"\x7fELF");
    folder.run("translate triple.ptx --gpu gfx1201").expect(0, &["gfx1201", "_Z6triplePi:", "s_endpgm"], &[]);
    folder.run("translate triple.ptx --check -o k.hsaco").expect(0, &[], &["triple: same"]);
    folder.run("translate mixed.ptx -o out/").expect(1, &[], &["`%r99`", "`bad` is left out"]);
    folder.run("translate triple.ptx --hsaco -o out/").expect(0, &[], &[]);
    assert!(is_elf("k.hsaco") && is_elf("out/_Z6triplePi.hsaco") && !is_elf("out/one.s") && !is_elf("out/One-2.s"));
    folder.run("translate triple.ptx --gpu sm_80").expect(2, &[], &["gfx1100"]);
    folder.run("translate bad.ptx -o bad.s").expect(1, &[], &["`%r99`"]);
    assert!(!folder.path("bad.s").exists());
}

#[test]
fn list_shows_each_kernel_as_text_or_json() {
    let folder = Folder::new();
    folder.run("list triple.ptx").expect(0, &["triple\n  sm_80    ptx   0 bytes shared, 326 B of code\n"], &[]);
    let listed = folder.run("list triple.ptx --json").expect(0, &["_Z6triplePi"], &[]);
    let copy = json!({"architecture": "sm_80", "form": "ptx", "registers": null, "shared_bytes": 0, "code_bytes": 326,
        "stub": false, "module": 1, "file": null, "parameters": [{"offset": 0, "bytes": 8}], "variables": []});
    assert_eq!(listed.out.parse::<Value>().unwrap()["copies"], json!([copy]));
    folder.run("decompile triple.ptx --from sass").expect(2, &[], &["has no SASS"]);
}

#[test]
fn rolled_ptx_is_checked_and_can_be_read_again() {
    let folder = Folder::new();
    folder.run("decompile triple.ptx --to ptx --check -o out/").expect(0, &[], &["same: bit for bit"]);
    folder.run("check triple.ptx out/_Z6triplePi.ptx --exact").expect(0, &["same"], &[]);
}

#[test]
fn a_source_map_counts_the_lines_of_the_file_that_it_names() {
    let folder = Folder::new();
    for output in ["all.cu", "each/"] {
        let ending = folder.run(&format!("decompile mixed.ptx triple.ptx -o {output} --source-map map.json"));
        let map: Value = serde_json::from_slice(&folder.read("map.json")).unwrap();
        assert_eq!((ending.status, &map["version"], &map["language"]), (1, &json!(1), &json!("cuda")));
        let unit = map["units"].as_array().unwrap().last().unwrap();
        assert_eq!((&unit["kernels"], &unit["input_name"]), (&json!(["_Z6triplePi"]), &json!("triple.ptx")));
        let product = json!({ "line": 13, "text": format!("    {TRIPLE}"), "instruction": true });
        assert!(unit["input"].as_array().unwrap().contains(&product));
        let lines = unit["lines"].as_array().unwrap().iter();
        let line = &lines.rev().find(|it| it["from"].as_array().unwrap().contains(&json!(13))).unwrap()["line"];
        let source = String::from_utf8(folder.read(unit["file"].as_str().unwrap())).unwrap();
        let before: Vec<&str> = source.lines().take(line.as_u64().unwrap() as usize).collect();
        assert!(before.last().unwrap().contains("*= 3") && before.concat().contains("triple("), "{line}\n{source}");
    }
}

#[test]
fn view_writes_one_page_with_the_failed_kernels_too() {
    let folder = Folder::new();
    folder.run("view mixed.ptx -o page.html").expect(1, &[], &["`bad` is on the page without source"]);
    let page = folder.run("view mixed.ptx -j 3 -o -").expect(1, &["<!doctype html>", UNDECLARED], &["%r99"]).out;
    assert_eq!(page.as_bytes(), folder.read("page.html"));
}

#[test]
fn a_name_that_matches_nothing_gets_the_nearest() {
    let folder = Folder::new();
    let names = ["add_bias", "gelu", "layer_norm", "rms_norm", "softmax", "softplus", "transpose"];
    folder.write("many.ptx", HEADER.to_owned() + &names.map(|name| kernel(name, "")).concat());
    folder.run("decompile many.ptx --kernel sofmtax").expect(2, &[], &["the nearest are `softmax`, `softplus`"]);
    folder.run("decompile many.ptx --kernel Norm*").expect(2, &[], &["the nearest are `rms_norm`, `layer_norm`"]);
}

#[test]
fn an_input_without_gpu_code_is_told_for_what_it_is() {
    let folder = Folder::new();
    let inputs: [(&[u8], &[&str]); 5] = [
        (b"__global__ void k() {}", &["CUDA or HIP source", "nvcc -ptx"]),
        (b"\xfd7zXZ\0", &["compressed with xz", "unpack"]),
        (b"version https://git-lfs.github.com/spec/v1\n", &["a Git LFS pointer"]),
        (b"\xef\xbb\xbf{\"grid\": [1, 1, 1]}", &["seems to be JSON"]),
        (b"\x01\0\x02", &["binary data"]),
    ];
    for (input, phrases) in inputs {
        folder.run_with_input("list -", input).expect(2, &[], phrases);
    }
    folder.run("list /bin/sh").expect(2, &[], &["holds no compiled GPU code", "an ELF file for the host"]);
}

#[test]
fn each_command_has_examples_and_they_run() {
    let folder = Folder::new();
    let source = "__global__ void scale(int* data) { data[threadIdx.x] *= 3; }";
    folder.write("kernel.cu", source);
    folder.write("launch.json", r#"{"grid": [1, 1, 1], "block": [4, 1, 1], "args": [{"buffer": "i32", "count": 4}]}"#);
    // An input is known by its content, so a fatbin can stand for a library.
    for (kind, name) in [("-ptx", "kernel.ptx"), ("-cubin", "kernel.cubin"), ("-fatbin", "library.so")] {
        folder.nvcc(&format!("{kind} kernel.cu -o {name}"));
    }
    for command in
        ["help", "run", "check", "diff", "decompile", "translate", "list", "view", "dataset", "doctor", "completions"]
    {
        let help = folder.run(&if command == "help" { "--help".into() } else { format!("{command} --help") }).out;
        let examples: Vec<&str> = help.lines().filter_map(|line| line.strip_prefix("  reloom ")).collect();
        assert!(!examples.is_empty(), "{help}");
        for example in examples {
            let ending = folder.run(&example.replace('\'', ""));
            assert_eq!(ending.status, 0, "{example}\n{}", ending.err);
        }
    }
    folder.run("dataset score --help").expect(0, &["Examples:\n  reloom dataset score"], &[]);
}

#[test]
fn bash_completes_commands_and_values() {
    let folder = Folder::new();
    folder.write("reloom.bash", folder.run("completions bash").out);
    let complete = |words: &str| {
        let script = format!(
            "source ./reloom.bash; COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _reloom reloom \"${{COMP_WORDS[-1]}}\" \"${{COMP_WORDS[-2]}}\"; echo \"${{COMPREPLY[@]}}\""
        );
        Command::new("bash").args(["-c", &script]).current_dir(folder.path("")).output().unwrap().stdout
    };
    assert_eq!(complete("reloom vi"), b"view\n");
    assert_eq!(complete("reloom decompile --to p"), b"ptx\n");
}

#[test]
fn only_a_terminal_gets_colour_and_only_from_reloom() {
    let folder = Folder::new();
    folder.write("bad.ptx", format!("{HEADER}{}", kernel("bad", &format!("{UNDECLARED} // \x1b]0;title\x07"))));
    let on_terminal = |variables: &[(&str, &str)]| {
        let mut script = Command::new("script");
        script
            .args(["--quiet", "--command", "\"$RELOOM\" decompile bad.ptx", "/dev/null"])
            .current_dir(folder.path(""));
        script.env_clear().env("RELOOM", env!("CARGO_BIN_EXE_reloom")).env("TERM", "xterm");
        String::from_utf8(script.envs(variables.iter().copied()).output().unwrap().stdout).unwrap()
    };
    let (coloured, plain) = (on_terminal(&[]), on_terminal(&[("NO_COLOR", "1")]));
    assert!(coloured.contains("\x1b[1m") && !coloured.contains("\x1b]"), "{coloured:?}");
    assert!(plain.contains("error: `%r99`") && !plain.contains('\x1b'), "{plain:?}");
    assert!(!folder.run("decompile bad.ptx").err.contains('\x1b'));
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let folder = Folder::new();
    for arguments in ["decompile triple.ptx", "view triple.ptx -o -", "list triple.ptx", "completions zsh", "--help"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = folder.command(arguments).stdout(writer).output().unwrap();
        assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]), "{arguments}");
    }
}
