//! A listing is read whole or refused: nothing in it is passed over.

use std::path::Path;
use std::sync::LazyLock;

use reloom::{CheckOptions, Input, Launch, Verdict};
use serde_json::json;

use crate::{assemble, decompile, named, read, run};

const CODE: [&str; 6] = [
    "MOV R1, c[0x0][0x28] ;",
    "MOV R2, c[0x0][0x160] ;",
    "MOV R3, c[0x0][0x164] ;",
    "MOV R0, 0x29 ;",
    "STG.E [R2.64], R0 ;",
    "EXIT ;",
];

static PTX: LazyLock<String> = LazyLock::new(|| {
    let source = "extern \"C\" __global__ void gaps(const int* in, int* out) {
          int tid = threadIdx.x;
          switch (in[tid]) {
            case 0: out[tid] += 5; break;
            case 2: out[tid + 32] *= 3; break;
            case 3: out[tid + 64] ^= in[tid + 1]; break;
            case 4: out[tid + 96] = -out[tid]; break;
            case 6: out[tid + 128] >>= 1; break;
            default: out[tid + 160] = 9;
          }
        }
        extern \"C\" __global__ void mirror(const int* in, int* out) {
          __shared__ int row[32];
          row[threadIdx.x & 31] = in[threadIdx.x & 31];
          __syncthreads();
          out[threadIdx.x] = row[~threadIdx.x & 31];
        }
        __constant__ int table[8] = {1, 2, 3, 4, 5, 6, 7, 8};";
    String::from_utf8(reloom_toolchain::compile_cuda(source.as_bytes(), Path::new("k.cu"), Some("sm_80")).unwrap())
        .unwrap()
});

fn listing(command: &str, generation: u32) -> String {
    String::from_utf8(run(&format!("{command} in"), &[("in", &assemble(&PTX, generation))])).unwrap()
}

/// The source of each kernel, or why it or the file is refused.
fn outcome(text: &str) -> String {
    match Input::read("input", text.as_bytes()).and_then(|input| input.kernels(&Default::default())) {
        Ok(kernels) => kernels.iter().map(decompile).map(|it| it.source + &it.messages).collect(),
        Err(error) => error.to_string(),
    }
}

#[track_caller]
fn assert_refused(text: &str, reason: &str) {
    let outcome = outcome(text);
    assert!(outcome.contains(reason) && !outcome.contains("= 41"), "{text}\n{outcome}");
}

fn with_addresses() -> Vec<String> {
    CODE.iter().enumerate().map(|(index, text)| format!("/*{:04x}*/ {text}", index * 16)).collect()
}

#[test]
fn text_round_a_kernel_is_welcome() {
    let code = CODE.join("\n");
    for text in [
        format!("Please decompile this.\n```sass\n_Z1kPi:\n{code}\n```\nIt was: x = 1;\n..."),
        format!("It is\n{code}"),
    ] {
        assert!(outcome(&text).contains("= 41"), "{}", outcome(&text));
    }
}

#[test]
fn text_among_instructions_is_refused() {
    let strays = [
        "...",
        "…",
        "// ...",
        ". IADD3 R0, R0, 0x1, RZ ;",
        "/* open",
        ".word 0x1",
        "NOP ; NOP ;",
        "NOP ; /**/ NOP ;",
        "MOV R0, R1",
    ];
    for stray in strays {
        assert_refused(&[&CODE[..4], &[stray], &CODE[4..]].concat().join("\n"), "input:5");
    }
    assert_refused(&format!("...\n{}", CODE[1..].join("\n")), "input:1");
}

#[test]
fn a_lost_instruction_is_noticed() {
    let mut lines = with_addresses();
    lines.remove(2);
    assert_refused(&lines.join("\n"), "the instruction at 0x20 should come here");
    assert_refused(&format!("{}\nBRA 0x70 ;", CODE.join("\n")), "fewer instructions come before this");
}

#[test]
fn a_second_kernel_needs_no_header() {
    for code in [CODE.join("\n"), with_addresses().join("\n")] {
        let outcome = outcome(&format!("{code}\nand the next one\n{}", code.replace("0x29", "0x2b")));
        assert!(["kernel(", "= 41", "kernel2(", "= 43"].iter().all(|it| outcome.contains(it)), "{outcome}");
    }
}

#[test]
fn damaged_data_is_refused() {
    let whole = listing("nvdisasm", 90);
    let row = whole.lines().find(|line| line.contains(".byte\t0x01, 0x00, 0x00, 0x00, 0x02")).unwrap();
    let last = whole.lines().find(|line| line.contains(".byte\t0x05, 0x00, 0x00, 0x00, 0x06")).unwrap();
    assert_refused(&whole.replace(row, ""), "the data before this ends at offset 0x0");
    assert_refused(&whole.replace(last, &format!("...\n{last}")), "is not data");
    assert_refused(&whole.replace(last, ".quad 5"), "`.quad` is not supported");
    assert_refused(&whole.replace("0x03, 0x1b", "0x03, 0xf0"), "attribute 0xf0");
}

#[test]
fn shared_memory_whose_section_is_left_out_is_still_static() {
    let source = decompile(named(&read(listing("nvdisasm -plr", 80).as_bytes()), "mirror")).source;
    assert!(source.contains("int shared[32]") && !source.contains("extern __shared__"), "{source}");
}

#[test]
fn tables_with_repeats_and_shared_symbols_run_as_their_ptx_does_linked_or_not() {
    let (original, mut check) = (read(PTX.as_bytes()), CheckOptions::default());
    let cases = json!({"buffer": "i32", "values": (-2..10).cycle().take(33).collect::<Vec<i32>>()});
    let launch = json!({"grid": [1], "block": [32], "args": [cases, {"buffer": "i32", "count": 192}]});
    check.launch = Some(Launch::from_json("launch", launch.to_string().as_bytes(), |_| unreachable!()).unwrap());
    for options in ["-arch=sm_80", "-arch=sm_90", "-arch=sm_120", "-c -arch=sm_90", "-c -arch=sm_120"] {
        let kernels = read(&run(&format!("ptxas {options} in.ptx -o out"), &[("in.ptx", PTX.as_bytes())]));
        for verdict in reloom::check_all(&original, &kernels, &check).unwrap() {
            assert!(matches!(verdict, Ok(Verdict::Same(_))), "{options}: {verdict:?}");
        }
    }
}

#[test]
fn a_table_with_repeats_is_not_guessed_from_its_targets() {
    assert_refused(&listing("nvdisasm -c", 90), "the listing lacks this jump's table");
}

#[test]
fn the_upper_word_of_a_double_is_not_guessed_from_a_nan() {
    let code = CODE
        .join("\n")
        .replace("MOV R0, 0x29", "FSEL R5, R2, +QNAN, P0")
        .replace("STG.E [R2.64], R0", "STG.E.64 [R2.64], R4");
    assert_refused(&code, "which word this NaN stands for");
}

#[test]
fn a_generic_address_of_shared_memory_may_be_summed_in_any_order() {
    let listing = "_Z1kPi:\nLDC R1, c[0x0][0x28];\nS2R R0, SR_TID.X;\nS2R R3, SR_SWINHI;\nMOV R2, 0x400;
        IADD3 R4, P1, R2, R0, RZ;\nLEA.HI.X.SX32 R5, R0, R3, 0x1, P1;\nST.E.U8 [R4.64], R0;\nBAR.SYNC 0x0;
        LD.E.U8 R6, [R2.64+0x7];\nLDC.64 R8, c[0x0][0x210];\nSTG.E [R8.64], R6;\nEXIT;";
    let launch = json!({"grid": [1], "block": [32], "args": [{"buffer": "i32", "count": 1}]});
    let launch = Launch::from_json("launch", launch.to_string().as_bytes(), |_| unreachable!()).unwrap();
    let output = reloom::run(&read(listing.as_bytes())[0], &launch, &Default::default()).unwrap();
    assert_eq!(output.buffers[0].as_ref().unwrap().bytes(), 7i32.to_le_bytes());
}

#[test]
fn a_generic_address_of_shared_memory_is_not_followed_through_two_stores() {
    let listing = "_Z1kPi:\nLDC R1, c[0x0][0x28];\nS2R R3, SR_SWINHI;\nMOV R2, 0x400;\nLDC.64 R8, c[0x0][0x210];
        STG.E [R8.64+0x8], R3;\nSTG.E [R8.64], R2;\nEXIT;";
    assert_refused(listing, "two words of a generic address");
}
