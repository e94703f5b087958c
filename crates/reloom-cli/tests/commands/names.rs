//! Names and strings from an input stay text: in source, in the names of files, and in a tool's arguments.

use std::fs;

use crate::folder::{Folder, HEADER, TRIPLE, kernel};

const LAUNCH: &str = r#"{"grid": [1], "block": [1], "args": []}"#;

fn files(folder: &Folder, below: &str) -> Vec<String> {
    let entries = fs::read_dir(folder.path(below)).unwrap();
    let mut names: Vec<String> = entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// A listing of SASS, in which a label may have any character but a space.
fn kernels_named(names: &[&str]) -> String {
    names.iter().map(|name| format!("{name}:\nMOV R1, c[0x0][0x28];\nEXIT;\n")).collect()
}

#[test]
fn a_symbol_is_no_path() {
    let (folder, long) = (Folder::new(), "n".repeat(1000));
    folder.write("input.sass", kernels_named(&["a/../../above", "/absolute", "-option", "a*b", "a?b", &long]));
    let before = files(&folder, "");
    assert_eq!(folder.run("decompile input.sass -o out/").status, 0);
    let long = format!("{}.cu", &long[..200]);
    assert_eq!(files(&folder, "out"), ["_absolute.cu", "_option.cu", "a_______above.cu", "a_b-2.cu", "a_b.cu", &long]);
    assert_eq!(files(&folder, "").len(), before.len() + 1);
}

#[test]
fn a_symbol_is_no_code() {
    let folder = Folder::new();
    // The last two are mangled, so their text is repeated in a comment.
    folder.write("input.sass", kernels_named(&["k(){}#error", "k*/\"x", "_ZN2a\\3??/Ev", "_Z1kI6#errorEvv"]));
    let source = folder.run("decompile input.sass").out;
    let code: Vec<&str> = source.lines().filter(|line| !line.starts_with("//")).collect();
    assert_eq!(code.concat().matches("__global__").count(), 4, "{source}");
    assert!(!code.concat().contains(['#', '*']) && !source.contains(['\\', '?']), "{source}");
    folder.write("built.cu", source);
    folder.write("launch.json", LAUNCH);
    folder.run("run built.cu --kernel k_____error --launch launch.json").expect(0, &[], &[]);
}

#[test]
fn a_format_prints_the_same_once_it_is_rebuilt() {
    let folder = Folder::new();
    let format = "\"); }\n#error \\\n??/ */ // \\x41 \u{e9}7\u{1}7\r\n";
    let bytes: String = format.bytes().map(|byte| format!("{byte}, ")).collect();
    let declarations = format!(".global .b8 $str[{}] = {{{bytes}0}};", format.len() + 1);
    let code = ".extern .func (.param .b32 result) vprintf(.param .b64 format, .param .b64 arguments);
        .visible .entry k() {
            .reg .b64 %rd; .param .b64 format; .param .b64 arguments; .param .b32 result;
            mov.u64 %rd, $str; cvta.global.u64 %rd, %rd;
            st.param.b64 [format], %rd; st.param.b64 [arguments], 0;
            call.uni (result), vprintf, (format, arguments);
            ret;
        }";
    folder.write("input.ptx", [HEADER, &declarations, code].concat());
    folder.write("launch.json", LAUNCH);
    folder.run("decompile input.ptx -o built.cu").expect(0, &[], &[]);
    assert_eq!(folder.run("run built.cu --launch launch.json").expect(0, &["#error"], &[]).out, format);
}

#[test]
fn a_precision_counts_bytes() {
    let folder = Folder::new();
    let source =
        "#include <cstdio>\n__global__ void k() { printf(\"%.2s|%.1s|%3s|\", \"\u{e9}a\", \"\u{e9}\", \"\u{e9}\"); }";
    folder.write("input.cu", source);
    folder.write("launch.json", LAUNCH);
    assert_eq!(folder.run("run input.cu --launch launch.json").out, "\u{e9}|\u{fffd}| \u{e9}|");
}

/// nvcc hands its arguments to a shell.
#[test]
fn nvcc_is_given_no_name_from_outside() {
    let (folder, name) = (Folder::new(), "$(>made)`>made`\"");
    folder.write(&format!("{name}/{name}.cu"), "__global__ void triple(int* data) { data[threadIdx.x] *= 3; }");
    folder.run(&format!("check triple.ptx {name}/{name}.cu")).expect(0, &["same"], &[]);
    folder.run(&format!("check {name}/{name}.cu {name}/{name}.cu --arch sm_80$(>made)")).expect(
        2,
        &[],
        &["no architecture"],
    );
    folder.write("target.ptx", [&HEADER.replace("sm_80", "sm_80$HOME"), &*kernel("triple", TRIPLE)].concat());
    folder.run(&format!("check target.ptx {name}/{name}.cu")).expect(2, &[], &["`sm_80$HOME` is no architecture"]);
    assert!(![files(&folder, ""), files(&folder, name)].concat().contains(&"made".into()));
}

#[test]
fn a_name_in_a_binary_cannot_add_lines_to_its_listing() {
    let folder = Folder::new();
    folder.run("translate triple.ptx -o whole.hsaco").expect(0, &[], &[]);
    let mut bytes = folder.read("whole.hsaco");
    let at = bytes.windows(8).position(|it| it == b".comment").unwrap();
    bytes[at + 4] = b'\n';
    folder.write("input.hsaco", bytes);
    folder.run("decompile input.hsaco").expect(2, &[], &["the name `.com\\nent` has a control character"]);
}
