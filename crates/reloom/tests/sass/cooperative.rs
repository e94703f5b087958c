//! The blocks of a cooperative launch meet at `grid.sync()`.

use std::path::Path;
use std::sync::LazyLock;

use reloom::{Kernel, Launch};
use serde_json::{Value, json};

use crate::{assemble, decompile, named, read};

const SOURCE: &str = "#include <cooperative_groups.h>
    // Each round reads what the next block wrote in the last.
    __global__ void rotate(int* cells, int rounds) {
      auto grid = cooperative_groups::this_grid();
      for (int round = 0; round < rounds; ++round) {
        int next = cells[(grid.thread_rank() + blockDim.x) % grid.size()];
        grid.sync();
        cells[grid.thread_rank()] = next + 1000;
        grid.sync();
      }
    }
    __global__ void ranks(int* cells, int) { cells[cooperative_groups::this_grid().thread_rank()] = -1; }";

fn compile(source: &str) -> String {
    let ptx = reloom_toolchain::compile_cuda(source.as_bytes(), Path::new("rotate.cu"), Some("sm_75"));
    String::from_utf8(ptx.unwrap_or_else(|error| panic!("{error}"))).unwrap()
}

static PTX: LazyLock<String> = LazyLock::new(|| compile(SOURCE));

/// Two rounds on cells that hold their own numbers, in blocks of 40.
fn run(kernel: &Kernel, grid: u32, blocks: Option<Value>) -> Result<Vec<i32>, String> {
    let arguments = json!([{"buffer": "i32", "values": Vec::from_iter(0..120)}, {"scalar": "i32", "value": 2}]);
    let mut launch = json!({"grid": [grid], "block": [40], "args": arguments});
    blocks.into_iter().for_each(|it| launch["blocks"] = it);
    let launch = Launch::from_json("launch", launch.to_string().as_bytes(), |_| unreachable!()).unwrap();
    let output = reloom::run(kernel, &launch, &Default::default()).map_err(|it| it.to_string())?;
    let (words, _) = output.buffers[0].as_ref().unwrap().bytes().as_chunks();
    Ok(words.iter().map(|&word| i32::from_le_bytes(word)).collect())
}

#[test]
fn blocks_wait_for_each_other_in_every_form() {
    let expected = Vec::from_iter((0..120).map(|it| (it + 80) % 120 + 2000));
    let cubins = [75, 80, 86, 90, 100, 120].map(|generation| assemble(&PTX, generation));
    for input in cubins.iter().map(Vec::as_slice).chain([PTX.as_bytes()]) {
        assert_eq!(run(named(&read(input), "rotate"), 3, None).unwrap(), expected);
    }
    let answer = decompile(named(&read(&cubins[1]), "rotate"));
    assert_eq!(run(&read(compile(&answer.source).as_bytes())[0], 3, None).unwrap(), expected, "{}", answer.messages);
}

#[test]
fn all_the_blocks_must_run_at_once() {
    let kernels = read(PTX.as_bytes());
    let rotate = named(&kernels, "rotate");
    assert!(run(rotate, 3, Some(json!([[1]]))).unwrap_err().contains("a part of a cooperative launch"));
    assert!(run(rotate, 100_000, None).unwrap_err().contains("the threads of a cooperative launch"));
}

#[test]
fn a_grid_that_never_meets_is_launched_as_any_other() {
    let cells = run(named(&read(PTX.as_bytes()), "ranks"), 3, Some(json!([[1]]))).unwrap();
    assert_eq!((cells[39], cells[40], cells[79], cells[80]), (39, -1, -1, 80));
}
