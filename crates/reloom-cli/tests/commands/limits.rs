//! Inputs that are made to use up time, memory or the stack, under a cap that kills the command if they do.

use std::fs::File;
use std::process::Command;

use serde_json::json;

use crate::folder::{Ending, Folder, HEADER, kernel};

const GIB: u64 = 1 << 30;
const IS_LZ4: u64 = 0x2000;
const IS_ZSTD: u64 = 0x8000;

/// Runs on the file `input`, with 1 GiB of address space and a minute of processor time.
fn capped(folder: &Folder, arguments: &str) -> Ending {
    let script = format!("ulimit -v 1048576 && ulimit -t 60 && exec \"$0\" -j 1 {arguments} input");
    folder.finish(Command::new("sh").args(["-c", &script, env!("CARGO_BIN_EXE_reloom")]), b"")
}

fn ending(arguments: &str, input: impl AsRef<[u8]>) -> Ending {
    let folder = Folder::new();
    folder.write("input", input);
    capped(&folder, arguments)
}

/// Little-endian numbers, each with its size.
fn fields(numbers: &[(u64, usize)]) -> Vec<u8> {
    numbers.iter().flat_map(|&(number, size)| number.to_le_bytes().into_iter().take(size)).collect()
}

/// A Zstandard frame of spaces, in blocks that each repeat one byte 128 Ki times.
fn spaces(size: u64) -> Vec<u8> {
    let block = |is_last: bool| fields(&[(1 << 20 | 2 | u64::from(is_last), 3), (b' '.into(), 1)]);
    let count = size >> 17;
    let blocks = (1..=count).flat_map(|number| block(number == count));
    fields(&[(0xfd2f_b528, 4), (0, 1), (7 << 3, 1)]).into_iter().chain(blocks).collect()
}

/// A fatbin with one compressed module of PTX.
fn fatbin(method: u64, stored: &[u8], expanded_size: u64) -> Vec<u8> {
    let size = stored.len() as u64;
    let outer = fields(&[(0xba55_ed50, 4), (1, 2), (16, 2), (64 + size, 8)]);
    let inner = fields(&[(1, 4), (64, 4), (size, 8), (size, 8), (0, 4), (80, 4), (0, 8), (method, 8), (0, 8)]);
    [&outer, &inner, &fields(&[(expanded_size, 8)]), stored].concat()
}

#[test]
fn a_file_past_4_gib_is_not_read() {
    let folder = Folder::new();
    File::create(folder.path("input")).unwrap().set_len(4 * GIB + 1).unwrap();
    capped(&folder, "list").expect(2, &[], &["past the limit of 4 GiB a file"]);
}

#[test]
fn a_decompression_bomb_is_not_expanded() {
    let (large, largest) = (spaces(2 * GIB), spaces(GIB));
    let bundle = [b"CCOB", &fields(&[(3, 2), (1, 2), (32 + large.len() as u64, 8), (2 * GIB, 8), (0, 8)])[..], &large];
    for (input, reason) in [
        (fatbin(IS_ZSTD, &large, 2 * GIB), "past the limit of 1 GiB a decompressed module"),
        (bundle.concat(), "past the limit of 1 GiB a decompressed module"),
        (fatbin(IS_ZSTD, &large, 1000), "does not expand to the 1000 bytes"),
        (fatbin(IS_LZ4, b"\x10 ", 1 << 20), "does not expand to the 1048576 bytes"),
        (fatbin(IS_ZSTD, &largest, GIB).repeat(100), "expands past the limit of 4 GiB"),
        (fatbin(IS_ZSTD, &largest, GIB), "there is no memory for the 1073741824 bytes"),
    ] {
        ending("list", input).expect(2, &[], &[reason]);
    }
}

#[test]
fn kernels_cannot_all_have_one_long_name() {
    let (count, name) = (20_000, [&[b'a'; 500_000][..], &[0]].concat());
    let symbols = fields(&[(0, 4), (0x12, 1), (0x10, 1), (1, 2), (0, 8), (0, 8)]).repeat(count);
    let section = |kind: u64, start: usize, size: usize| {
        fields(&[(0, 4), (kind, 4), (0, 8), (0, 8), (start as u64, 8), (size as u64, 8), (1, 8), (1, 8), (24, 8)])
    };
    let sections = [vec![0; 64], section(3, 256 + symbols.len(), name.len()), section(2, 256, symbols.len())];
    let identity = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
    let header =
        fields(&[(2, 2), (190, 2), (1, 4), (0, 8), (0, 8), (64, 8), (80, 4), (64, 6), (64, 2), (3, 2), (1, 2)]);
    let cubin = [identity, header, sections.concat(), symbols, name].concat();
    ending("list", cubin).expect(2, &[], &["add up to over 16 times its size"]);
}

#[test]
fn gaps_in_data_are_counted_over_the_whole_file() {
    let repeat = |part: &dyn Fn(usize) -> String| (0..100).map(part).collect::<String>();
    let sass = repeat(&|it| format!(".section .nv.constant{it}\n.zero 60000000\n.byte 1\n")) + "EXIT;\n";
    let amd = repeat(&|it| format!(".rodata\ndata{it}:\n.zero 60000000\n.byte 1\n")) + ".text\nk:\ns_endpgm\n";
    for input in [sass, amd] {
        ending("list", input).expect(2, &[], &["past the limit of 64 MiB of gaps a file"]);
    }
}

#[test]
fn a_function_past_a_million_instructions_is_refused() {
    let sass = format!("MOV R1, c[0x0][0x28];\n{}EXIT;\n", "NOP;\n".repeat(1_000_000));
    let amd = format!("k:\n{}s_endpgm\n", "s_nop 0\n".repeat(1_000_000));
    for input in [kernel("k", &"ret;".repeat(1_000_000)), sass, amd] {
        ending("decompile", input).expect(1, &[], &["past the limit of a million instructions"]);
    }
}

#[test]
fn nesting_past_256_is_refused() {
    let nested = |open: &str, inner: &str, close: &str| [&open.repeat(100_000), inner, &close.repeat(100_000)].concat();
    let calls = |call: &dyn Fn(usize) -> String| (0..300).map(call).collect::<String>();
    let sass = calls(&|it| format!("$f{it}:\nCALL.REL.NOINC `($f{});\nRET.REL.NODEC R20 `(k);\n", it + 1));
    let call = |to: usize| {
        format!(
            "s_getpc_b64 s[4:5]\ns_add_u32 s4, s4, f{to}@rel32@lo+4\ns_addc_u32 s5, s5, f{to}@rel32@hi+12
            s_swappc_b64 s[30:31], s[4:5]\n"
        )
    };
    let amd = calls(&|it| format!("f{it}:\n{}s_setpc_b64 s[30:31]\n", call(it + 1)));
    for input in [
        format!("{amd}f300:\ns_setpc_b64 s[30:31]\n_Z1kv:\n{}s_endpgm\n", call(0)),
        kernel("k", &nested("{", "", "}")),
        kernel("k", &format!("mov.b32 %r1, {};", nested("(", "1", ")"))),
        format!("k:\nMOV R1, c[0x0][0x28];\nCALL.REL.NOINC `($f0);\nEXIT;\n{sass}$f300:\nRET.REL.NODEC R20 `(k);\n"),
    ] {
        ending("decompile", input).expect(1, &[], &["256 deep"]);
    }
}

#[test]
fn branches_and_loops_that_nest_past_1024_are_refused() {
    const DEPTH: usize = 20_000;
    let test = |it: usize| format!("ld.volatile.global.u32 %r1, [%rd1]; setp.eq.u32 p, %r1, {it}; @p bra L{it};\n");
    let label = |it: usize| format!("L{it}: st.volatile.global.u32 [%rd1], {it};\n");
    let branches: String = (0..DEPTH).map(test).chain((0..DEPTH).rev().map(label)).collect();
    let loops: String = (0..DEPTH).map(label).chain((0..DEPTH).rev().map(test)).collect();
    for body in [branches, loops] {
        ending("decompile", kernel("k", &format!(".reg .pred p; {body}"))).expect(1, &[], &["1024 deep"]);
    }
}

#[test]
fn a_launch_cannot_nest_deeply() {
    let deep = ["{\"struct\": [".repeat(100_000), "]}".repeat(100_000)].concat();
    let json = format!("{{\"grid\": [1], \"block\": [4], \"args\": [{deep}]}}");
    ending("run triple.ptx --launch", json).expect(2, &[], &["recursion limit exceeded"]);

    let folder = Folder::new();
    let header = format!("{{'descr': {}{}}}\n", "[(".repeat(100), ")]".repeat(100));
    folder
        .write("deep.npy", [b"\x93NUMPY\x01\0", &fields(&[(header.len() as u64, 2)])[..], header.as_bytes()].concat());
    folder.write("input", r#"{"grid": [1], "block": [4], "args": [{"buffer": "i32", "file": "deep.npy"}]}"#);
    capped(&folder, "run triple.ptx --launch").expect(
        2,
        &[],
        &["`args[0].file` names `deep.npy`, which cannot be read"],
    );
}

#[test]
fn a_symbol_that_doubles_its_text_at_each_step_stays_mangled() {
    let digit = |number: u32| char::from_digit(number, 36).unwrap().to_ascii_uppercase();
    let doublings: String = (1..35).map(|it| format!("S0_IS{0}_S{0}_E", digit(it))).collect();
    let symbol = format!("_Z1fI1AIiiE{doublings}Evv");
    ending("list", [HEADER, &kernel(&symbol, "")].concat()).expect(0, &[&symbol], &[]);
}

#[test]
fn running_out_of_memory_is_an_error() {
    let folder = Folder::new();
    folder.write("input", folder.read("triple.ptx"));
    folder.write_launch(json!([{ "buffer": "f32", "count": 1_000_000_000 }]));
    capped(&folder, "run --launch launch.json").expect(2, &[], &["out of memory: there is no room for buffer 0"]);
    // Nothing sets room aside for a file's numbers, which each take dozens of bytes once they are parsed.
    folder.write("launch.json", format!("[{}0]", "0,".repeat(30_000_000)));
    capped(&folder, "run --launch launch.json").expect(2, &[], &["error: out of memory", "more bytes"]);
}
