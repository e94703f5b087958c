//! Whole kernels, from cubins and from each kind of listing.

use reloom::{CheckOptions, Kernel, Launch, Verdict};
use serde_json::json;

use crate::{Answer, KERNELS_PTX, cubin, decompile, named, read, run};

fn launch(name: &str) -> Launch {
    let [integers, floats] = ["i32", "f32"].map(|ty| json!({"buffer": ty, "count": 64}));
    let scalar = |ty: &str, value: i32| json!({"scalar": ty, "value": value});
    let arguments = match name {
        "symbols" => {
            json!([floats, {"struct": [scalar("i32", 2), floats, scalar("i16", -3)]}, scalar("i8", -5), scalar("i32", 9)])
        }
        "report" => json!([scalar("f32", 7), scalar("i32", -2)]),
        _ => json!([integers, integers]),
    };
    let launch = json!({"grid": [1, 1, 1], "block": [32, 1, 1], "shared": 128, "args": arguments});
    Launch::from_json("launch", launch.to_string().as_bytes(), |_| unreachable!()).unwrap()
}

pub fn assert_same(kernels: &[Kernel], except: &[&str]) {
    for original in read(KERNELS_PTX.as_bytes()).iter().filter(|it| !except.contains(&it.name().as_str())) {
        let (name, mut options) = (original.name(), CheckOptions::default());
        options.launch = Some(launch(&name));
        let verdict =
            reloom::check(original, named(kernels, &name), &options).unwrap_or_else(|error| panic!("{error}"));
        assert!(matches!(verdict, Verdict::Same(_)), "{name} for {:?}: {verdict}", kernels[0].architecture());
    }
}

fn listing(command: &str) -> String {
    String::from_utf8(run(&format!("{command} in"), &[("in", &cubin(90))])).unwrap()
}

/// As data sets store it: no comments, addresses or target.
fn bare_listing() -> String {
    let text = listing("nvdisasm -c");
    let lines = text.lines().map(|line| line.split("//").next().unwrap().rsplit("*/").next().unwrap().trim());
    let kept = lines.filter(|line| ![".other", ".target", ".elftype"].iter().any(|it| line.starts_with(it)));
    kept.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n").collect()
}

#[test]
fn cubins_run_as_their_ptx_does() {
    for generation in [75, 80, 90, 100, 120] {
        assert_same(&read(&cubin(generation)), &[]);
    }
}

#[test]
fn linked_code_names_its_symbols() {
    let relocatable = run("ptxas -c -arch=sm_80 in.ptx -o out", &[("in.ptx", KERNELS_PTX.as_bytes())]);
    let linked = run("nvlink -arch=sm_80 in.cubin -o out", &[("in.cubin", &relocatable)]);
    assert_same(&read(&linked), &["symbols", "divide", "warp"]);
}

#[test]
fn a_whole_listing_is_as_good_as_its_cubin() {
    assert_same(&read(listing("nvdisasm").as_bytes()), &[]);
}

#[test]
fn listings_of_code_alone_run_unless_they_need_data() {
    assert_same(&read(bare_listing().as_bytes()), &["symbols", "report"]);
    assert_same(&read(listing("cuobjdump -sass").as_bytes()), &["symbols", "report", "table"]);
}

#[test]
fn missing_data_is_declared_and_warned_of() {
    let Answer { source, messages } = decompile(named(&read(bare_listing().as_bytes()), "report"));
    assert!(source.contains("extern") && source.contains("printf("), "{source}");
    assert!(messages.contains("the listing lacks the variable or string"), "{messages}");
}

#[test]
fn expansions_come_back_as_operators() {
    let kernels = read(&cubin(90));
    let source = decompile(named(&kernels, "divide")).source;
    assert!(
        source.contains("sqrtf(") && source.contains(" % ") && !source.contains("fmaf") && !source.contains("mulhi"),
        "{source}"
    );
    let source = decompile(named(&kernels, "warp")).source;
    assert!(
        source.contains("__syncwarp(") && source.contains("atomicAdd(") && !source.contains("activemask"),
        "{source}"
    );
}

#[test]
fn what_is_not_known_refuses_one_kernel_and_is_named() {
    for (instruction, named_part) in
        [("FROB R0, R1 ;", "`FROB`"), ("FADD.ODD R0, R1, R2 ;", "`.ODD`"), ("MOV R0, R1.X ;", "`R1.X`")]
    {
        let kernels = read(format!("good:\nEXIT ;\nbad:\n{instruction}\nEXIT ;\n").as_bytes());
        assert!(decompile(named(&kernels, "good")).source.contains("good()"));
        let messages = decompile(named(&kernels, "bad")).messages;
        assert!(messages.contains(named_part) && messages.contains("input:4:1"), "{messages}");
    }
}

#[test]
fn a_rank_in_a_cluster_is_not_taken_for_zero() {
    let launch = r#"{"grid": [2], "block": [1], "cluster": [2], "args": [{"buffer": "u32", "values": [0]}]}"#;
    let launch = Launch::from_json("launch", launch.as_bytes(), |_| unreachable!()).unwrap();
    for (data, expected) in [("", 1u32), ("SHF.L.U32 R0, R0, 0x18, RZ ;", 1 << 24), ("IADD3 R0, R0, 0x7, RZ ;", 8)] {
        let listing = format!(
            "_Z4rankPj:\nLDC R1, c[0x0][0x28] ;\nLDC.64 R2, c[0x0][0x210] ;\nS2R R0, SR_CgaCtaId ;\n{data}
             REDG.E.MAX.STRONG.GPU desc[UR4][R2.64], R0 ;\nEXIT ;\n"
        );
        let output = reloom::run(&read(listing.as_bytes())[0], &launch, &Default::default()).unwrap();
        assert_eq!(output.buffers[0].as_ref().unwrap().bytes(), expected.to_le_bytes(), "{data}");
    }
}

#[test]
fn a_listing_cut_short_never_panics() {
    let text = listing("nvdisasm");
    let ends = text.match_indices('\n').map(|(at, _)| at.saturating_sub(9)).step_by(97);
    let readable = ends.filter(|&end| reloom::Input::read("cut", &text.as_bytes()[..end]).is_ok()).count();
    assert!(readable > 0);
}

#[test]
fn the_page_lists_every_opcode() {
    let row = |(family, opcodes): (&str, Vec<&str>)| format!("| {family} | `{}` |\n", opcodes.join("` `"));
    let table: String = reloom_sass::opcodes().into_iter().map(row).collect();
    assert!(include_str!("../../../../docs/sass.md").contains(&table), "docs/sass.md should have:\n{table}");
}

#[test]
fn an_index_whose_constant_leads_past_other_constants_reads_its_own() {
    let source = "__constant__ char a[3] = {2, -1, 7}, b[4] = {1, 2, 3, 4}, c[4] = {5, 6, 7, 8}, d[8] = {9};
      __global__ void pick(int* out) { out[threadIdx.x] = a[(threadIdx.x + 12) % 3] + b[*out & 3] + c[1] + d[2]; }";
    let ptx = reloom_toolchain::compile_cuda(source.as_bytes(), "pick.cu".as_ref(), Some("sm_80")).unwrap();
    let cubin = crate::assemble(str::from_utf8(&ptx).unwrap(), 80);
    let verdict = reloom::check(&read(&ptx)[0], &read(&cubin)[0], &CheckOptions::default()).unwrap();
    assert!(matches!(verdict, Verdict::Same(_)), "{verdict}");
}

#[test]
fn a_choice_between_addresses_reads_the_one_that_is_chosen() {
    let source = "struct Row { int at[6]; };
      __constant__ int low[4] = {1, 2, 3, 4}, high[4] = {5, 6, 7, 8};
      __global__ void scalars(unsigned a, long long* out, int b, const long long* in, int c) {
        out[threadIdx.x] = (float)in[threadIdx.x] < 1.0f ? (int)a : c;
      }
      __global__ void rows(const __grid_constant__ Row a, int between, const __grid_constant__ Row b, int* out) {
        out[threadIdx.x] = (out[threadIdx.x] & 1 ? a.at : b.at)[threadIdx.x % 6] + between;
      }
      __global__ void constants(int* out) { out[threadIdx.x] = (out[threadIdx.x] & 1 ? low : high)[threadIdx.x % 4]; }
      __global__ void __launch_bounds__(64) shared(int* out, int n) {
        __shared__ int fixed[64];
        extern __shared__ int dynamic[];
        int *from = fixed, *to = dynamic, t = threadIdx.x;
        from[t] = out[t];
        #pragma unroll 1
        for (int i = 0; i < n % 8; ++i) {
          __syncthreads();
          to[t] = from[t / 2] + i;
          int* other = from; from = to; to = other;
        }
        out[t] = from[t];
      }";
    for generation in [80, 120] {
        let ptx = reloom_toolchain::compile_cuda(source.as_bytes(), "k.cu".as_ref(), Some(&format!("sm_{generation}")));
        let ptx = ptx.unwrap();
        let cubin = crate::assemble(str::from_utf8(&ptx).unwrap(), generation);
        for verdict in reloom::check_all(&read(&ptx), &read(&cubin), &CheckOptions::default()).unwrap() {
            assert!(matches!(verdict, Ok(Verdict::Same(_))), "sm_{generation}: {verdict:?}");
        }
    }
}
