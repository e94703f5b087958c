//! Integers wrap where the input's do, and an index keeps its width and its sign.

use reloom::{Launch, RunOptions};
use serde_json::json;

use crate::{ptx_of, rebuilt, support};

const TWO_BILLION: i64 = 1 << 31;

/// A kernel of `integers.cu`, its three numbers, and its result.
const CASES: [(&str, [i64; 3], i64); 14] = [
    ("is_overdue", [TWO_BILLION + 5, TWO_BILLION - 5, 0], 0),
    ("is_overdue", [TWO_BILLION - 5, TWO_BILLION + 5, 0], 1),
    ("window", [7, 9, 0], 1),
    ("window", [7, TWO_BILLION - 1, 0], 2),
    ("top_bit", [1, 0, 0], -1),
    ("top_bit", [2, 0, 0], 2 * 40503 * 40503 % 5),
    ("index_under_a_guard", [32768, 0, 0], 32768 * 70001),
    ("unsigned_index", [TWO_BILLION - 3, 10, TWO_BILLION], 7),
    ("past_an_unsigned", [2 * TWO_BILLION - 100, 0, 2 * TWO_BILLION], 156),
    ("long_index", [TWO_BILLION - 1, 5, TWO_BILLION - 1], 20),
    ("distance", [TWO_BILLION + 2, TWO_BILLION - 4, 0], 6),
    ("unsigned_counter", [TWO_BILLION - 10, TWO_BILLION + 11, TWO_BILLION - 10], 210),
    ("false_remainder", [5, 0, 0], 10),
    ("false_remainder", [259, 0, 0], 255 * 128 + 1 + 258),
];

#[test]
fn each_answer_gives_what_c_does_at_the_ends_of_the_integers() {
    for architecture in ["sm_80", "sm_120"] {
        let input = ptx_of(include_str!("integers.cu"), architecture);
        let cubin = reloom_toolchain::assemble_ptx(input.as_bytes(), architecture).unwrap();
        let from_cubin = crate::decompile(&support::read("input.cubin", &cubin), reloom::Language::Cuda);
        let answers =
            rebuilt(&input, architecture).into_iter().chain([ptx_of(&from_cubin.units[0].source, architecture)]);
        for ptx in [input.clone()].into_iter().chain(answers) {
            let kernels = support::read("kernels.ptx", ptx.as_bytes());
            for (name, [a, b, back], expected) in CASES {
                let launch = json!({"grid": [1], "block": [1], "args": [
                    {"buffer": "i32", "values": Vec::from_iter(0..512)},
                    {"buffer": "i64", "values": [0]},
                    {"scalar": "i32", "value": a as i32},
                    {"scalar": "i32", "value": b as i32},
                    {"scalar": "i64", "value": back},
                ]});
                let launch = Launch::from_json("launch", launch.to_string().as_bytes(), |_| unreachable!()).unwrap();
                let kernel = kernels.iter().find(|it| it.name() == name).unwrap();
                let output = reloom::run(kernel, &launch, &RunOptions::default());
                let output = output.unwrap_or_else(|fault| panic!("{name}: {fault}"));
                assert_eq!(output.buffers[1].as_ref().unwrap().bytes(), expected.to_le_bytes(), "{name}({a}, {b})");
            }
        }
    }
}
