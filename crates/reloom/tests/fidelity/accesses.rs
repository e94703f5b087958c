//! Each access, fence and barrier is one instruction again, with its width, order, scope and hints.

use reloom::{CheckOptions, Language, TranslateOptions, Verdict};

use crate::{decompile, one_liners, rebuilt, support};

fn module(bodies: &[String]) -> String {
    one_liners::module(bodies, 90).replacen(".visible", ".shared .align 16 .b8 tile[16];\n.visible", 1)
}

/// An instruction's mnemonic, with a load's or a store's shape and type as its number of bits.
fn essence(instruction: &str) -> Option<String> {
    let mnemonic = instruction.split_whitespace().find(|word| word.starts_with(char::is_lowercase))?;
    let mut parts: Vec<String> = mnemonic.split('.').map(String::from).collect();
    if !["ld", "st"].contains(&&*parts[0]) {
        let kept = ["atom", "red", "fence", "membar", "bar", "barrier", "nanosleep", "prefetch", "createpolicy", "cp"];
        let is_kept = kept.contains(&&*parts[0]);
        parts[1..].sort();
        return is_kept.then(|| parts.join("."));
    }
    let bits: u32 = parts.pop()?[1..].parse().ok()?;
    let lanes = parts.pop_if(|it| ["v2", "v4"].contains(&&**it)).map_or(1, |it| it[1..].parse().unwrap());
    let is_plain = matches!(&parts[1..], [_] | []) || parts[1..] == ["global", "nc"];
    (!is_plain).then(|| format!("{} of {} bits", parts.join("."), bits * lanes))
}

fn instructions(ptx: &str, kernel: usize) -> Vec<String> {
    let (_, rest) = ptx.split_once(&format!(".entry k{kernel}(")).unwrap();
    let code = rest.split(".entry").next().unwrap();
    let code: String = code.lines().map(|line| line.split("//").next().unwrap().to_owned() + " ").collect();
    code.split(';').filter_map(essence).collect()
}

#[test]
fn accesses_fences_and_barriers_come_back_as_they_were() {
    let bodies = one_liners::bodies(include_str!("accesses.txt"), 90);
    let input = module(&bodies);
    let mut changes = Vec::new();
    for output in rebuilt(&input, "sm_90") {
        for (index, body) in bodies.iter().enumerate() {
            let [before, after] = [&input, &output].map(|ptx| instructions(ptx, index));
            assert!(!before.is_empty(), "{body}");
            changes.extend((before != after).then(|| format!("{before:?} became {after:?}")));
        }
    }
    assert!(changes.is_empty(), "{}", changes.join("\n"));
}

#[test]
fn they_compute_the_same_in_cuda_and_on_amd() {
    let mut bodies = one_liners::bodies(include_str!("accesses.txt"), 90);
    // HIP has no barrier for part of a block.
    bodies.retain(|it| !it.contains("barrier.sync 1"));
    let bodies: Vec<String> =
        bodies.iter().map(|it| it.replace("[%at]", "[%out]").replace("[%in], {", "[%out], {")).collect();
    let input = module(&bodies)
        .replace("st.global.b64 [%out], %R;", "st.global.b16 [%out+14], %h; cvt.u32.u64 %t, %R; xor.b32 %r, %r, %t;");
    let kernels = support::read("input.ptx", input.as_bytes());
    let source = decompile(&kernels, Language::Cuda).units.remove(0).source;
    let assembly = reloom::translate(&kernels, &TranslateOptions::default()).unwrap().units.remove(0).bytes;
    let mut options = CheckOptions::default();
    let launch = r#"{"grid": [1], "block": [1], "args": [{"buffer": "u32", "count": 64, "min": 800000000, "max": 1100000000},
        {"buffer": "u32", "count": 4, "min": 800000000, "max": 1100000000}]}"#;
    options.launch = Some(reloom::Launch::from_json("launch", launch.as_bytes(), |_| unreachable!()).unwrap());
    for answers in [support::build("answer.cu".as_ref(), &source, "sm_90"), support::read("answer.s", &assembly)] {
        assert_eq!(answers.len(), kernels.len());
        for ((kernel, answer), body) in kernels.iter().zip(&answers).zip(&bodies) {
            let verdict = reloom::check(kernel, answer, &options).unwrap();
            assert!(matches!(verdict, Verdict::Same(_)), "{body}: {verdict:?}");
        }
    }
}

#[test]
fn a_generic_address_keeps_its_cache_operator() {
    let input = ".entry k0(.param .u64 p) { .reg .b64 %p; .reg .b32 %r; ld.param.u64 %p, [p]; ld.u64 %p, [%p];
        ld.cg.u32 %r, [%p]; st.cg.u32 [%p+4], %r; }";
    for output in rebuilt(input, "sm_80") {
        assert!(output.matches(".cg.").count() == 2, "{output}");
    }
}
