//! What ptxas does on top of nvcc is undone too.

use std::path::Path;
use std::sync::LazyLock;

use reloom::{DecompileOptions, Kernel, Verdict};

use crate::{assemble, read, run};

const NAMES: &str =
    "dot,fill_tile,hash_bytes,wide_bits,bypass,wide_division,sin_single,cos_double,exp_single,outer_product";

static BUILDS: LazyLock<[Vec<Kernel>; 3]> = LazyLock::new(|| {
    let source = include_bytes!("../reading/idioms.cu");
    let ptx = reloom_toolchain::compile_cuda(source, Path::new("idioms.cu"), Some("sm_75")).unwrap();
    [75, 90, 120].map(|it| read(&run(&format!("ptxas -arch=sm_{it} -e {NAMES} in.ptx -o out"), &[("in.ptx", &ptx)])))
});

fn source_of(kernel: &Kernel) -> String {
    let mut options = DecompileOptions::default();
    options.check = true;
    let decompiled = reloom::decompile(std::slice::from_ref(kernel), &options).unwrap();
    let report = &decompiled.reports[0];
    // A division by zero leaves `bypass` undecided.
    assert!(matches!(report.verdict, Some(Verdict::Same(_) | Verdict::Undecided(_))), "{:?}", report.error);
    decompiled.units[0].source.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn reads(name: &str, present: &str, absent: &str) {
    for kernels in BUILDS.iter() {
        let source = source_of(kernels.iter().find(|it| it.name() == name).unwrap());
        assert!(source.contains(present) && !source.contains(absent), "{source}");
    }
}

#[test]
fn a_loop_that_is_unrolled_twice_is_one_loop() {
    reads("dot", "for (int i = 0; i < n; ++i) sum += ", "if");
    reads("fill_tile", "i < 512; i += 128)", "if");
}

#[test]
fn pairs_of_words_are_one_value() {
    reads("hash_bytes", "* 0x100000001b3", "mulhi");
    reads("wide_bits", "rotate_left64(", "funnelshift");
    reads("wide_bits", "__popcll(", "__popc(");
    reads("bypass", " / ", "?");
}

#[test]
fn a_table_of_small_integers_is_not_one_of_subnormal_floats() {
    let ptx =
        b".version 8.8\n.target sm_75\n.address_size 64\n.const .align 4 .b8 order[12] = {2, 0, 0, 0, 0, 0, 0, 0, 1};
        .entry k(.param .u64 p) { .reg .b64 a; .reg .f32 x; ld.param.u64 a, [p]; ld.const.f32 x, [order+8];
        add.f32 x, x, x; st.global.f32 [a], x; ret; }";
    let source = source_of(&read(&run("ptxas -arch=sm_90 in.ptx -o out", &[("in.ptx", ptx)]))[0]);
    assert!(source.contains("int order[3] = {2, 0, 1}"), "{source}");
}

#[test]
fn a_wide_signed_division_by_a_constant_is_restored() {
    reads("wide_division", " / 1000", "mul64hi");
}

#[test]
fn library_functions_go_by_name() {
    reads("sin_single", "= sinf(", "fma");
    reads("cos_double", "= cos(", "fma");
    reads("exp_single", "= expf(", "fma");
}

#[test]
fn a_scheduled_tile_is_a_nest() {
    reads("outer_product", "float sum[2][3] = {};", " / ");
}

#[test]
fn a_slow_path_with_no_name_shows_whether_it_flushes() {
    for (modifier, flushes) in [("", false), (".ftz", true)] {
        let ptx = format!(
            ".version 8.8\n.target sm_75\n.address_size 64\n.entry k(.param .u64 p) {{ .reg .b64 a; .reg .f32 x, y;
             ld.param.u64 a, [p]; ld.global.v2.f32 {{x, y}}, [a]; div.rn{modifier}.f32 x, x, y; sqrt.rn{modifier}.f32 x, x;
             fma.rn.ftz.f32 x, x, y, y; st.global.f32 [a], x; }}"
        );
        let listing = run("cuobjdump -sass in", &[("in", &assemble(&ptx, 90))]);
        let source = source_of(&read(&listing)[0]);
        assert_eq!([source.contains("div.rn.ftz"), source.contains("sqrt.rn.ftz")], [flushes; 2], "{source}");
    }
}

/// The rank goes into an address under a predicate, and meanwhile its register fills half of a shuffled word.
#[test]
fn a_rank_that_no_result_depends_on_is_dropped() {
    let listing = "_Z4halfPt:
        LDC R1, c[0x0][0x28];
        LDC.64 R2, c[0x0][0x210];
        S2R R0, SR_TID.X;
        MOV R5, R0;
        ISETP.NE.AND P0, PT, R0, RZ, PT;
        @!P0 S2R R5, SR_CgaCtaId;
        MOV R4, 0x400;
        PRMT R6, R0, 0x7610, R5;
        SHFL.DOWN PT, R6, R6, 0x1, 0x1f;
        @P0 BRA `(.L_x_0);
        STG.E.U16 desc[UR4][R2.64+0x2], R0;
        .L_x_0:
        @!P0 LEA R4, R5, R4, 0x18;
        @!P0 STS.U16 [R4], R6;
        BAR.SYNC.DEFER_BLOCKING 0x0;
        LDS.U16 R7, [0x400];
        STG.E.U16 desc[UR4][R2.64], R7;
        EXIT;";
    let source = source_of(&read(listing.as_bytes())[0]);
    assert!(source.contains("__shfl_down_sync") && source.contains("shared[0] = "), "{source}");
}

/// ptxas may fold a choice between static and dynamic shared memory to one address.
#[test]
fn an_access_from_static_into_dynamic_shared_memory_is_no_difference() {
    let source = |cell: &str| {
        let source = format!(
            "__global__ void k(int* out) {{
               __shared__ __align__(16) int fixed[32];
               extern __shared__ int more[];
               volatile int* cell = {cell};
               *cell = out[threadIdx.x] + 1;
               out[threadIdx.x] = *cell;
             }}"
        );
        reloom_toolchain::compile_cuda(source.as_bytes(), "k.cu".as_ref(), Some("sm_80")).unwrap()
    };
    let [first, second] =
        ["threadIdx.x < 32 ? fixed + threadIdx.x : more + (threadIdx.x - 32)", "fixed + threadIdx.x"].map(source);
    let launch = br#"{"grid": [1], "block": [64], "shared": 128, "args": [{"buffer": "i32", "count": 64}]}"#;
    let mut options = reloom::CheckOptions::default();
    options.launch = Some(reloom::Launch::from_json("launch", launch, |_| unreachable!()).unwrap());
    let check = |second: &[u8]| reloom::check(&read(&first)[0], &read(second)[0], &options).unwrap();
    assert!(matches!(check(&second), Verdict::Different(_)));
    let verdict = check(&assemble(str::from_utf8(&second).unwrap(), 80));
    assert!(verdict.to_string().contains("dynamic shared memory"), "{verdict}");
}
