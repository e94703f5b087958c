//! Names from debug data and from a names file.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use reloom::{DecompileOptions, Decompiled, Input, Kind, Names};
use reloom_toolchain::NVCC;

use crate::support;

const SOURCE: &str = include_str!("named.cu");
const BODY: &str = "struct Body { float position[3]; float mass; };\n";
const PROTOTYPE: &str = "__global__ void weigh(const Body* bodies, float* weights, float gravity, int count);\n";

static PLAIN: LazyLock<Vec<u8>> = LazyLock::new(|| built(&["-ptx"]));

fn built(flags: &[&str]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("named.cu"), SOURCE).unwrap();
    let mut nvcc = Command::new(NVCC.find().unwrap());
    nvcc.current_dir(folder.path()).args(flags).args(["-arch=sm_80", "named.cu", "-o", "built"]);
    assert!(nvcc.status().unwrap().success());
    fs::read(folder.path().join("built")).unwrap()
}

fn decompile(code: &[u8], names: Option<&str>) -> Decompiled {
    let mut options = DecompileOptions::default();
    options.names = names.map(|it| Names::read("names.h", it.as_bytes()).unwrap());
    let kernels = Input::read("named", code).unwrap().kernels(&Default::default()).unwrap();
    reloom::decompile(&kernels, &options).unwrap()
}

/// The answer has each text, and builds to the same kernel under the same symbol.
#[track_caller]
fn says(decompiled: &Decompiled, texts: &[&str]) {
    let source = &decompiled.units[0].source;
    texts.iter().for_each(|text| assert!(source.contains(text), "no `{text}` in {source}"));
    let [original, rebuilt] = [SOURCE, source].map(|it| support::build(Path::new("named.cu"), it, "sm_80").remove(0));
    assert_eq!(rebuilt.symbol(), original.symbol(), "{source}");
    let verdict = reloom::check(&original, &rebuilt, &Default::default()).unwrap();
    assert!(!matches!(verdict, reloom::Verdict::Different(_)), "{verdict:?}\n{source}");
}

fn warnings(decompiled: &Decompiled) -> String {
    decompiled.reports.iter().flat_map(|it| &it.warnings).map(ToString::to_string).collect()
}

#[test]
fn a_debug_build_gives_back_parameters_fields_and_variables() {
    for form in ["-ptx", "-cubin"] {
        let signature = "weigh(const Body* bodies, float* weights, float gravity, int count)";
        let texts = [signature, "float position[3];", "bodies[other].mass", "float moment", "int body"];
        says(&decompile(&built(&["-G", form]), None), &texts);
    }
}

#[test]
fn damaged_debug_data_costs_only_names() {
    let ptx = String::from_utf8(built(&["-G", "-ptx"])).unwrap();
    let lines: Vec<&str> = ptx.lines().collect();
    let bytes: Vec<usize> = (0..lines.len()).filter(|&it| lines[it].trim_start().starts_with(".b8 ")).collect();
    for &at in bytes.iter().step_by(bytes.len() / 40) {
        let damaged = [&lines[..at], &[".b8 255"], &lines[at + 1..]].concat().join("\n");
        let decompiled = decompile(damaged.as_bytes(), None);
        assert!(decompiled.reports[0].error.is_none() && decompiled.units[0].source.is_ascii(), "line {at}");
    }
}

#[test]
fn a_names_file_declares_and_renames() {
    let names = format!("#pragma once\n{BODY}// The kernel.\n{PROTOTYPE}#pragma rename weigh sum=moment x=body\n");
    let decompiled = decompile(&PLAIN, Some(&names));
    says(&decompiled, &["moment += bodies[i].mass * bodies[i].position[2];", "weights[body] = moment * gravity;"]);
    assert_eq!(warnings(&decompiled), "");
    let as_saved = format!("\u{feff}{}", names.replace('\n', "\r\n"));
    assert_eq!(decompile(&PLAIN, Some(&as_saved)).units[0].source, decompiled.units[0].source);
}

#[test]
fn a_header_may_hold_more_than_declarations() {
    let header = r#"
        #ifndef BODY_H
        #define BODY_H
        #include <cstdint>
        #define AXES (1 + 1)
        namespace physics { constexpr int kAxes = AXES + 1; constexpr float kUnit = 0.5f; enum class Kind : char { A, B = 1 << 2 }; }
        struct Node;
        typedef struct Node { Node* next; struct { volatile int a = 1, b{2}; } pair; physics::Kind kind; } Link;
        typedef struct {
         public:
          float position[physics::kAxes];
          __device__ float height() const { printf("}"); return position[2]; }
          float mass = 1.0f;
        } Body;
        static_assert(sizeof(Body) == 16, "size");
        template <class T> T twice(T x) { return x + x; }
        void launch(const std::vector<Body>& bodies);
        __global__ void __launch_bounds__(256) weigh(const Body* __restrict__ bodies, float weights[], float gravity, int count = 0) {}
        #pragma rename weigh sum=moment, x=body
        #endif"#;
    let decompiled = decompile(&PLAIN, Some(header));
    says(&decompiled, &["moment += bodies[i].mass * bodies[i].position[2];"]);
    assert_eq!(warnings(&decompiled), "");
}

#[test]
fn a_declaration_changes_no_result_and_breaks_no_build() {
    let source =
        r#"extern "C" __global__ void k(int* out, const unsigned char* in, unsigned char by) { *out = *in * by; }"#;
    let kernels = support::build(Path::new("bytes.cu"), source, "sm_80");
    let mut options = DecompileOptions::default();
    let header = b"struct norm { int total; }; __global__ void k(norm* out, const bool* in, bool by);";
    options.names = Some(Names::read("names.h", header).unwrap());
    let answer = reloom::decompile(&kernels, &options).unwrap().units.remove(0).source;
    let rebuilt = support::build(Path::new("bytes.cu"), &answer, "sm_80");
    let verdict = reloom::check(&kernels[0], &rebuilt[0], &Default::default()).unwrap();
    assert!(answer.contains("total") && matches!(verdict, reloom::Verdict::Same(_)), "{verdict:?}\n{answer}");
}

#[test]
fn a_line_of_input_names_the_variable_that_holds_its_result() {
    let line = String::from_utf8_lossy(&PLAIN).lines().position(|it| it.contains("mad.lo.s32")).unwrap() + 1;
    says(&decompile(&PLAIN, Some(&format!("#pragma rename weigh @{line}=body"))), &["int body = "]);
}

#[test]
fn a_name_that_is_taken_changes_nothing_else() {
    for renaming in
        ["sum=x", "sum=float", "x=threadIdx", "x=n i=n sum=n", "sum=Body", "i=weigh", "i=RAND_MAX x=cudaEventDefault"]
    {
        says(&decompile(&PLAIN, Some(&format!("#pragma rename weigh {renaming}"))), &[]);
    }
}

#[test]
fn what_does_not_fit_is_a_warning_at_its_place() {
    for names in [
        "__global__ void weigh(float* only);",
        "__global__ void weigh(const void* a, float* b, double c, int d);",
        "__global__ void other(int n);",
        "#pragma rename weigh absent=name",
    ] {
        let decompiled = decompile(&PLAIN, Some(names));
        assert!(warnings(&decompiled).contains("names.h:1:"), "{names}: {}", warnings(&decompiled));
        says(&decompiled, &[]);
    }
}

#[test]
fn a_mistake_in_a_names_file_is_an_error_at_its_place() {
    let deep = format!("__global__ void k(int {} p);", "*".repeat(100));
    for (names, cause) in [
        ("__global__ void k(Missing* p);", "there is no type `Missing`"),
        ("struct S { int a }", "expected `;`"),
        ("struct S { char a[4000000000], b[4000000000]; };", "4 GiB"),
        ("#pragma rename k a", "expected `=`"),
        ("/* void k();", "comment"),
        ("struct S { int a : 3; };", "bit field"),
        ("#pragma pack(1)", "packed"),
        ("#if WIDE", "conditional"),
        ("#define N 1 + 1\nstruct S { int a[N * 2]; };", "no integer constant `N`"),
        (&deep, "nesting"),
    ] {
        let error = Names::read("names.h", format!("\n{names}").as_bytes()).unwrap_err();
        let text = error.to_string();
        assert!(
            error.kind() == Kind::Unusable
                && text.contains(cause)
                && text.contains(&format!("names.h:{}:", 1 + names.lines().count())),
            "{text}"
        );
    }
}
