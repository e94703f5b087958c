//! Each unrolled copy of a statement maps to the one line that it was rolled into, from PTX and from SASS.

use reloom::{DecompileOptions, Language, SourceMap};

use crate::{assemble, read};

const MATMUL: &str = include_str!("../../../../examples/matmul.ptx");

struct Mapped {
    source: String,
    map: SourceMap,
}

impl Mapped {
    fn new(input: &[u8], language: Language) -> Self {
        let mut options = DecompileOptions::default();
        options.language = language;
        let unit = reloom::decompile(&read(input), &options).unwrap().units.remove(0);
        Self { map: unit.source_map(), source: unit.source }
    }

    /// The numbers of the instructions that have this text.
    fn instructions(&self, text: &str) -> Vec<u32> {
        self.map.input.iter().filter(|it| it.is_instruction && it.text.contains(text)).map(|it| it.number).collect()
    }

    /// Those of them that the lines of source with `statement` came from.
    fn behind(&self, statement: &str, text: &str) -> Vec<u32> {
        let lines = self.source.lines().zip(&self.map.lines).filter(|(line, _)| line.contains(statement));
        let origins: Vec<u32> = lines.flat_map(|(_, origins)| origins).copied().collect();
        self.instructions(text).into_iter().filter(|it| origins.contains(it)).collect()
    }
}

/// `opcodes` are those of a shared load, a shared store, a global load and a global store.
fn assert_copies_are_found(mapped: &Mapped, opcodes: [&str; 4]) {
    let [shared_load, shared_store, global_load, global_store] = opcodes;
    let expected =
        [("sum[k][m] +=", shared_load), ("input", shared_store), ("input", global_load), ("output0[", global_store)];
    for (statement, opcode) in expected {
        assert!(mapped.instructions(opcode).len() >= 2, "{opcode} is not unrolled");
        assert_eq!(mapped.behind(statement, opcode), mapped.instructions(opcode), "{opcode}\n{}", mapped.source);
    }
    assert!(mapped.behind("input", shared_load).is_empty());
    assert!(mapped.behind("output0[", shared_store).is_empty());
    assert_eq!(mapped.behind("= input0[", global_load).len(), 4);

    let placed = |number: &u32| mapped.map.lines.iter().any(|it| it.contains(number));
    // What follows the end of a kernel in SASS is padding and the compiler's own routines.
    let end = mapped.instructions("EXIT").last().copied().unwrap_or(u32::MAX);
    let work: Vec<u32> = mapped.instructions("").into_iter().filter(|&it| it < end).collect();
    assert!(work.iter().filter(|it| placed(it)).count() * 10 >= work.len() * 9);
}

#[test]
fn from_ptx_in_cuda_and_in_hip() {
    for language in [Language::Cuda, Language::Hip] {
        let mapped = Mapped::new(MATMUL.as_bytes(), language);
        assert_copies_are_found(&mapped, ["ld.shared", "st.shared", "ld.global", "st.global"]);
        assert_eq!(mapped.behind("sum[k][m] +=", "fma").len(), 16);
        let heads = mapped.source.lines().zip(1..).filter(|(line, _)| line.contains("for (")).map(|(_, number)| number);
        assert!(heads.eq(mapped.map.loops.iter().map(|it| it.first_line)));
        // The copies' loads and products, and little else.
        assert!((32..64).contains(&mapped.map.loops[2].instructions), "{:?}", mapped.map.loops);
    }
}

#[test]
fn from_a_cubin() {
    let mapped = Mapped::new(&assemble(MATMUL, 90), Language::Cuda);
    assert_copies_are_found(&mapped, ["LDS", "STS", "LDG", "STG"]);
    assert!(mapped.map.input.iter().all(|it| !it.text.contains("/* 0x")));
}

#[test]
fn a_loop_keeps_the_copies_that_its_remainder_stood_for() {
    let source = "__global__ void scale(const float* in, float* out, int n) {
        for (int i = threadIdx.x; i < n; i += 64) out[i] += in[i] * 3.0f;
    }";
    let ptx = reloom_toolchain::compile_cuda(source.as_bytes(), "scale.cu".as_ref(), Some("sm_80")).unwrap();
    let mapped = Mapped::new(&ptx, Language::Cuda);
    assert!(mapped.instructions("st.global").len() > 4 && mapped.map.loops.len() == 1, "{}", mapped.source);
    for opcode in ["ld.global", "fma", "st.global"] {
        assert_eq!(mapped.behind("] +=", opcode), mapped.instructions(opcode));
    }
}

#[test]
fn rolled_ptx_has_a_map_too() {
    let mapped = Mapped::new(MATMUL.as_bytes(), Language::Ptx);
    assert_eq!(mapped.behind("ld.shared", "ld.shared"), mapped.instructions("ld.shared"));
    let lines: Vec<&str> = mapped.source.lines().collect();
    let closing = mapped.map.loops.iter().map(|it| lines[it.last_line as usize - 1]);
    assert!(mapped.map.loops.len() >= 4 && closing.into_iter().all(|line| line.contains("bra $L")));
}

#[test]
fn the_way_that_a_file_is_saved_changes_nothing() {
    let saved = format!("\u{feff}{}", MATMUL.replace('\n', "\r\n"));
    let wide: Vec<u8> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let [plain, saved, wide] =
        [MATMUL.as_bytes(), saved.as_bytes(), &wide].map(|it| Mapped::new(it, Language::Cuda).map);
    assert!(plain == saved && plain == wide);
}

#[test]
fn a_listing_has_the_callees_and_no_other_function() {
    let ptx = ".func helper()\n{\nret;\n}\n.entry other()\n{\ntrap;\n}\n.entry main()\n{\n{ // the call\ncall.uni\nhelper,\n();\n}\nret;\n}\n.global .u32 after;\n";
    let listing = read(ptx.as_bytes())[1].listing();
    let numbers =
        |all: bool| listing.iter().filter(|it| all || it.is_instruction).map(|it| it.number).collect::<Vec<_>>();
    assert_eq!((numbers(true), numbers(false)), ((1..=4).chain(9..=17).collect(), vec![3, 12, 16]));
}
