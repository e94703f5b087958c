//! A word of the stack is a variable to all its accesses, or memory to all.

use reloom::Launch;
use serde_json::json;

use crate::{decompile, read};

const MARK: &str = r#"(*"SpillRefill"*)"#;

/// `accesses` start with 0x8182f3f4 in R2 and 0x11223344 in R3, and leave the result in R0. A `!` marks a spill.
fn listing(accesses: &str) -> String {
    let start = "_Z1kPj:
        LDC R1, c[0x0][0x28];
        VIADD R1, R1, 0xfffffff0;
        LDC.64 R4, c[0x0][0x210];
        LDG.E.64 R2, desc[UR4][R4.64];";
    let accesses = accesses.replace('!', MARK).replace("; ", ";\n");
    format!("{start}\n{accesses};\nSTG.E desc[UR4][R4.64], R0;\nEXIT;")
}

#[track_caller]
fn assert_gives(accesses: &str, expected: u32, is_in_memory: bool) {
    let kernel = &read(listing(accesses).as_bytes())[0];
    let launch = json!({"grid": [1], "block": [1], "args": [{"buffer": "u32", "values": [0x8182f3f4u32, 0x11223344]}]});
    let launch = Launch::from_json("launch", launch.to_string().as_bytes(), |_| unreachable!()).unwrap();
    let output = reloom::run(kernel, &launch, &Default::default()).unwrap();
    assert_eq!(output.buffers[0].as_ref().unwrap().bytes()[..4], expected.to_le_bytes(), "{accesses}");
    assert!(is_in_memory || !decompile(kernel).source.contains("local"), "{accesses}");
}

#[test]
fn a_part_of_a_spilled_word_can_be_loaded() {
    assert_gives("STL [R1], R2 !; LDL.LU.S16 R0, [R1] !", 0xfffff3f4, false);
    assert_gives("STL [R1+0x4], R2 !; LDL.U16 R0, [R1+0x6] !", 0x8182, false);
    assert_gives("STL.64 [R1+0x8], R2 !; LDL.U8 R0, [R1+0xd] !", 0x33, false);
}

#[test]
fn a_part_of_a_spilled_word_can_be_stored() {
    assert_gives("STL [R1], R2 !; STL.U8 [R1+0x2], R3 !; LDL R0, [R1] !", 0x8144f3f4, false);
    assert_gives("STL.S16 [R1+0x2], R2 !; STL.S16 [R1], R3 !; LDL R0, [R1] !", 0xf3f43344, false);
    assert_gives("STL.U8 [R1+0x3], R2 !; LDL.S8 R0, [R1+0x3] !", 0xfffffff4, false);
}

#[test]
fn a_word_that_another_access_reaches_stays_in_memory() {
    assert_gives("STL [R1], R2 !; LDL.U16 R0, [R1+0x2]", 0x8182, true);
    assert_gives("STL.U16 [R1], R2; STL.U16 [R1+0x2], R3; LDL R0, [R1] !", 0x3344f3f4, true);
    assert_gives("STL [R1+0x4], R2 !; VIADD R6, R1, 0x4; LDL R0, [R6] !", 0x8182f3f4, true);
}

#[test]
fn bytes_that_the_first_kernel_never_wrote_are_no_difference() {
    let check = |first: &str| {
        let [first, second] = [first, "MOV R0, R2"].map(|it| read(listing(it).as_bytes()));
        let launch = br#"{"grid": [1], "block": [1], "args": [{"buffer": "u32", "values": [305419896, 0]}]}"#;
        let mut options = reloom::CheckOptions::default();
        options.launch = Some(Launch::from_json("launch", launch, |_| unreachable!()).unwrap());
        reloom::check(&first[0], &second[0], &options).unwrap()
    };
    assert!(matches!(check("STL.U16 [R1], R2; LDL R0, [R1]"), reloom::Verdict::Undecided(_)));
    assert!(matches!(check("STL.U16 [R1], R2; LDL.U16 R0, [R1]"), reloom::Verdict::Different(_)));
}
