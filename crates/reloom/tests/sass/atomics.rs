//! One lane's atomic becomes each lane's own only if it does the same, and nothing else sees the election.

use reloom::Launch;
use serde_json::json;

use crate::{decompile, read};

/// What ptxas makes of `atomicAdd(p, 3)`.
const AGGREGATED: &str = "_Z1kPj:
    LDC R1, c[0x0][0x28];
    S2R R9, SR_LANEID;
    LDC.64 R4, c[0x0][0x210];
    VOTEU.ANY UR6, UPT, PT;
    FLO.U32 R6, UR6;
    POPC R0, UR6;
    IMAD R11, R0, 0x3, RZ;
    ISETP.EQ.U32.AND P0, PT, R6, R9, PT;
    @P0 REDG.E.ADD.STRONG.GPU desc[UR4][R4.64], R11;
    EXIT;";

/// The four words that four lanes leave.
fn result(listing: &str) -> Vec<u32> {
    let launch = json!({"grid": [1], "block": [4], "args": [{"buffer": "u32", "values": [0, 0, 0, 0]}]});
    let launch = Launch::from_json("launch", launch.to_string().as_bytes(), |_| unreachable!()).unwrap();
    let output = reloom::run(&read(listing.as_bytes())[0], &launch, &Default::default()).unwrap();
    let (words, _) = output.buffers[0].as_ref().unwrap().bytes().as_chunks();
    words.iter().map(|&word| u32::from_le_bytes(word)).collect()
}

#[test]
fn an_aggregated_sum_is_each_lanes_own() {
    let source = decompile(&read(AGGREGATED.as_bytes())[0]).source;
    assert!(source.contains(", 3)") && !source.contains("activemask"), "{source}");
    assert_eq!(result(AGGREGATED), [12, 0, 0, 0]);
}

#[test]
fn anything_else_that_a_leader_does_is_done_once() {
    for (old, new, expected) in [
        ("R0, 0x3, RZ", "R0, R0, RZ", [16, 0, 0, 0]),
        ("R0, 0x3, RZ", "R0, R9, RZ", [12, 0, 0, 0]),
        ("REDG.E.ADD", "REDG.E.INC", [1, 0, 0, 0]),
        ("REDG.E.ADD", "REDG.E.MAX", [12, 0, 0, 0]),
        ("IMAD R11, R0, 0x3, RZ", "REDUX.MAX UR7, R9;\nMOV R11, UR7", [3, 0, 0, 0]),
        ("@P0", "IMAD.WIDE.U32 R4, R9, 0x4, R4;\n@P0", [0, 0, 0, 12]),
        ("EXIT", "STG.E desc[UR4][R4.64+0x4], R0;\nEXIT", [12, 4, 0, 0]),
        ("EXIT", "@P0 STG.E desc[UR4][R4.64+0x4], R6;\nEXIT", [12, 3, 0, 0]),
    ] {
        let listing = AGGREGATED.replace(old, new);
        assert!(decompile(&read(listing.as_bytes())[0]).source.contains("activemask"), "{new}");
        assert_eq!(result(&listing), expected, "{new}");
    }
}
