//! CUB's scan and selection, whose blocks pass their sums on through flags, give the right results after decompiling.

use reloom::{Kernel, Language, Launch};
use serde_json::{Value, json};

use crate::{decompile, ptx_of, support};

const SOURCE: &str = "#include <cub/device/device_scan.cuh>\n#include <cub/device/device_select.cuh>
    void both(void* room, size_t& bytes, const int* in, const char* flags, int* out, int* count, int n) {
      cub::DeviceScan::InclusiveSum(room, bytes, in, out, n);
      cub::DeviceSelect::Flagged(room, bytes, in, flags, out, count, n);
    }";
const TILES: usize = 5;
/// CUB puts a warp's worth of states before those of the tiles.
const STATES: usize = 32 + TILES;

fn find<'a>(kernels: &'a [Kernel], name: &str) -> &'a Kernel {
    kernels.iter().find(|kernel| kernel.symbol().contains(name)).unwrap()
}

/// `(threads, items)` of a block. The code multiplies the tile's number by the second.
fn tile(ptx: &str, name: &str) -> (usize, usize) {
    let code = ptx.split(".entry ").skip(1).find(|it| it.split('(').next().unwrap().contains(name)).unwrap();
    let (_, bound) = code.split_once(".maxntid ").unwrap();
    let threads: usize = bound.split(',').next().unwrap().parse().unwrap();
    let products = code.lines().filter(|line| line.contains("mul.") || line.contains("mad."));
    let mut factors =
        products.flat_map(|line| line.split([' ', ',', ';'])).filter_map(|word| word.parse::<usize>().ok());
    (threads, factors.find(|&it| it > threads && it % threads == 0).unwrap())
}

fn run(kernel: &Kernel, blocks: usize, threads: usize, arguments: Value) -> Vec<Vec<i32>> {
    let launch = json!({"grid": [blocks], "block": [threads], "args": arguments}).to_string();
    let launch = Launch::from_json("launch", launch.as_bytes(), |_| unreachable!()).unwrap();
    let output = reloom::run(kernel, &launch, &Default::default()).unwrap_or_else(|error| panic!("{error}"));
    let words = |bytes: &[u8]| {
        let (words, _) = bytes.as_chunks();
        words.iter().map(|&it| i32::from_le_bytes(it)).collect()
    };
    output.buffers.iter().map(|buffer| words(buffer.as_ref().unwrap().bytes())).collect()
}

fn buffer(values: &[i32]) -> Value {
    json!({"buffer": "i32", "values": values})
}

fn scalar(ty: &str, value: usize) -> Value {
    json!({"scalar": ty, "value": value})
}

fn items(count: usize) -> Vec<i32> {
    (0..count as i32).map(|at| at * 7919 % 201 - 100).collect()
}

fn assert_scans(kernels: &[Kernel], (threads, length): (usize, usize)) {
    let (input, empty) = (items(length * TILES - 777), json!({"struct": [scalar("u8", 0)]}));
    let state = |words: &[i32]| json!({"struct": [buffer(words), scalar("u64", 0)]});
    let states =
        run(find(kernels, "ScanInit"), 1, 128, json!([state(&[-1; 2 * STATES]), scalar("i32", TILES)])).remove(0);
    let [zero, count] = [0, input.len()].map(|it| scalar("u32", it));
    let arguments = json!([buffer(&input), buffer(&input), state(&states), zero, empty, empty, count, zero]);
    let sums = input.iter().scan(0, |sum, item| {
        *sum += item;
        Some(*sum)
    });
    assert!(run(find(kernels, "ScanKernel"), TILES, threads, arguments)[1].iter().copied().eq(sums));
}

fn assert_selects(kernels: &[Kernel], (threads, length): (usize, usize)) {
    let (input, empty) = (items(length * TILES - 777), json!({"struct": [scalar("u8", 0)]}));
    let (state, tiles) = (|words: &[i32]| json!({"struct": [buffer(words)]}), scalar("i32", TILES));
    let states =
        run(find(kernels, "CompactInit"), 1, 128, json!([state(&[-1; 2 * STATES]), tiles, buffer(&[-1])])).remove(0);
    let flags: Vec<u8> = input.iter().map(|item| (item % 3 == 0).into()).collect();
    // The first partition and the last, the number of items, those before it, and two counters between partitions.
    let (yes, counter) = (scalar("u8", 1), buffer(&[0, 0]));
    let context = json!({"struct": [yes, yes, scalar("i64", input.len()), scalar("i64", 0), counter, counter]});
    let arguments = json!([buffer(&input), {"buffer": "u8", "values": flags}, buffer(&input), buffer(&[-1]), state(&states),
        empty, empty, scalar("i32", input.len()), tiles, context, {"struct": [scalar("u64", 0)]}]);
    let buffers = run(find(kernels, "SelectSweep"), TILES, threads, arguments);
    let expected: Vec<i32> = input.into_iter().filter(|item| item % 3 == 0).collect();
    assert_eq!(buffers[3], [expected.len() as i32]);
    assert!(buffers[2].starts_with(&expected));
}

#[test]
fn a_scan_and_a_selection_over_several_blocks() {
    let ptx = ptx_of(SOURCE, "sm_80");
    let cubin = reloom_toolchain::assemble_ptx(ptx.as_bytes(), "sm_80").unwrap();
    for input in [ptx.as_bytes(), &cubin] {
        let source = decompile(&support::read("input", input), Language::Cuda).units.remove(0).source;
        let kernels = support::build("answer.cu".as_ref(), &source, "sm_80");
        assert_scans(&kernels, tile(&ptx, "ScanKernel"));
        assert_selects(&kernels, tile(&ptx, "SelectSweep"));
    }
}
