//! Finding a kernel in a library, and going through all of one.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::folder::{Folder, HEADER, TRIPLE, kernel};

const SOURCE: &str = r#"
    #include <cstdio>
    __constant__ float gain;
    struct Pair { int a; double b; };
    __global__ void scale(float* data, Pair pair, char step) {
    #ifdef __CUDA_ARCH_FEAT_SM90_ALL
        data[threadIdx.x] = gain * pair.b + step;
    #else
        printf("this needs sm_90a\n");
    #endif
    }
    __global__ void shift(int* data) { data[threadIdx.x] <<= 2; }"#;

fn library() -> Folder {
    let folder = Folder::with(&[("k.cu", SOURCE)]);
    let targets = "-gencode arch=compute_90,code=[sm_90,compute_90] -gencode arch=compute_90a,code=sm_90a";
    folder.nvcc(&format!("-fatbin -Xfatbin -compress-all {targets} k.cu"));
    folder
}

fn tool(folder: &Folder, line: &str) {
    let mut words = line.split(' ');
    let ending = folder.finish(Command::new(words.next().unwrap()).args(words), b"");
    assert_eq!(ending.status, 0, "{line}\n{}{}", ending.out, ending.err);
}

#[test]
fn a_list_has_stubs_parameters_and_variables_from_every_kind_of_file() {
    let folder = library();
    let copies = |input: &str| {
        let row: Value =
            folder.run(&format!("list {input} --kernel scale --json")).expect(0, &["{"], &[]).out.parse().unwrap();
        row["copies"].as_array().unwrap().clone()
    };
    let layout = json!([{ "offset": 0, "bytes": 8 }, { "offset": 8, "bytes": 16 }, { "offset": 24, "bytes": 1 }]);
    let all = copies("k.fatbin");
    for copy in &all {
        assert_eq!(copy["stub"], copy["architecture"] == "sm_90", "{copy}");
        assert_eq!(
            (&copy["parameters"], &copy["variables"]),
            (&layout, &json!([{ "symbol": "gain", "space": "constant", "bytes": 4 }]))
        );
    }
    assert_eq!(all.iter().map(|it| it["module"].clone()).collect::<Value>(), json!([1, 2, 3]));
    assert_eq!(copies("k.fatbin --arch sm_90a").len(), 1);
    folder.run("decompile k.fatbin --kernel shift --from sass").expect(0, &["<<= 2"], &["1 from sm_90a SASS"]);
    folder.run("decompile k.fatbin --kernel shift --from sass --arch sm_90 --to ptx").expect(
        0,
        &[".target sm_90\n"],
        &[],
    );
    folder.nvcc("-cubin -arch=sm_90a k.cu");
    assert_eq!(copies("k.cubin")[0]["architecture"], "sm_90a");

    folder.write("k.s", ".section .nv_fatbin,\"dr\"\n.incbin \"k.fatbin\"\n");
    tool(&folder, "clang-19 --target=x86_64-pc-windows-msvc -c k.s -o k.obj");
    tool(&folder, "lld-link-19 /dll /noentry k.obj /out:k.dll");
    assert_eq!([copies("k.obj"), copies("k.dll")], [all.clone(), all]);

    folder.write("triple.ptx", [HEADER, &kernel("triple", TRIPLE)].concat());
    tool(&folder, "python3 -m zipfile -c k.whl k.cu k.dll triple.ptx");
    assert_eq!(copies("k.whl")[0]["file"], "k.dll");
    folder.run("decompile k.whl -o out/").expect(0, &[], &["`scale` is a stub as sm_90 PTX", "k.whl (k.dll, module "]);
    assert_eq!(folder.names("out").len(), 3);
    let mut wheel = folder.read("k.whl");
    let middle = wheel.len() / 2;
    wheel[middle] ^= 0xff;
    folder.write("k.whl", wheel);
    folder.run("list k.whl").expect(2, &[], &["in `k.dll`, it cannot be unpacked"]);
    tool(&folder, "python3 -m zipfile -c source.zip k.cu");
    folder.run("list source.zip").expect(2, &[], &["holds no compiled GPU code", "a ZIP archive"]);
}

#[test]
fn a_family_is_summed_up_and_a_long_name_gets_an_id() {
    let deep = "N3lib23CollectiveWrapperOfSm90I".repeat(8);
    let long = |number: u32| format!("_Z4gemmI{deep}Li{number}E{}EvPi", "EE".repeat(8));
    let symbols = (0..9).map(|it| format!("_Z4tileILi{it}EEvPi")).chain([long(64), long(128)]);
    let folder = Folder::with(&[(
        "many.ptx",
        &(HEADER.to_owned() + &symbols.map(|it| kernel(&it, TRIPLE)).collect::<String>()),
    )]);
    let text = folder
        .run("list many.ptx")
        .expect(0, &["tile: 9 instances\n  sm_80    ptx   9 instances"], &["11 kernels in 2 families"])
        .out;
    let line = text.lines().find(|it| it.contains("[128]")).expect(&text);
    assert!(
        line.starts_with("gemm<CollectiveWrapperOfSm90<Coll") && line.contains("<...>") && line.len() < 150,
        "{line}"
    );
    let id = line.rsplit(' ').next().unwrap();
    let source = folder.run(&format!("decompile many.ptx --kernel {id}")).out;
    assert!(source.contains(&long(128)) && !source.contains(&long(64)));
    for asked in ["--all", "--kernel tile"] {
        folder.run(&format!("list many.ptx {asked}")).expect(0, &["tile<8>\n  sm_80    ptx   0 bytes shared, "], &[]);
    }
}

#[test]
fn a_kernel_that_brings_the_disassembler_down_loses_no_other() {
    let folder = library();
    let real = reloom::tools().into_iter().find(|it| it.name == "nvdisasm").and_then(|it| it.path).unwrap();
    let script = format!(
        "#!/bin/sh\n'{}' \"$@\" > listing\ngrep -q '^.text._Z5shift' listing && exit 1\ncat listing\n",
        real.display()
    );
    folder.write("cuda/bin/nvdisasm", script);
    std::fs::set_permissions(folder.path("cuda/bin/nvdisasm"), PermissionsExt::from_mode(0o755)).unwrap();
    let run = |line: &str| folder.finish(folder.command(line).env("CUDA_HOME", folder.path("cuda")), b"");
    run("decompile k.fatbin --arch sm_90a").expect(1, &[" scale("], &["`nvdisasm` failed", "`shift` is left out"]);
    run("decompile k.fatbin --arch sm_90a --kernel shift").expect(2, &[], &["`nvdisasm` failed"]);
}

#[test]
fn a_library_goes_in_parts_that_keep_each_variable_and_kernel_once() {
    // A comment makes a body large, and costs no time.
    let large = |symbol: &str, code: &str| kernel(symbol, &format!("{code} // {}", "-".repeat(600_000)));
    let counting = "atom.global.add.u32 %r1, [count], 1;";
    let folder = Folder::with(&[
        ("a.ptx", &[HEADER, &large("a", TRIPLE), &large("b", ""), &large("twice", TRIPLE)].concat()),
        ("b.ptx", &[HEADER, ".global .u32 count;\n", &large("c", counting), &large("d", counting)].concat()),
        ("c.ptx", &[HEADER, &large("twice", TRIPLE)].concat()),
        ("names.h", "__global__ void b(int* cells);"),
    ]);
    tool(&folder, "python3 -m zipfile -c library.whl a.ptx b.ptx c.ptx");
    let parts =
        reloom::Input::read("library", &folder.read("library.whl")).unwrap().parts(&Default::default()).unwrap();
    let symbols: Vec<String> = parts.iter().map(|it| it.symbols().join(" ")).collect();
    assert_eq!(symbols, ["a", "b", "twice twice", "c d"]);
    let ending = folder.run("decompile library.whl --names names.h -o out/ -j 3");
    assert_eq!((ending.status, &*ending.err), (0, "note: `d` is in `out/c.cu`, whose kernels share variables\n"));
    assert_eq!(folder.names("out"), ["a.cu", "b.cu", "c.cu", "twice.cu"]);
    assert!(folder.text("out/b.cu").contains("cells"));
}
