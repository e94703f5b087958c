//! Hopper's and Blackwell's asynchronous operations do what plain loops do: from PTX, from SASS, and once rebuilt.

#[path = "../support/mod.rs"]
mod support;

use std::path::Path;

use reloom::{Kernel, Launch};
use serde_json::{Value, json};

const PRODUCTS: &str = include_str!("products.cu");
const CLUSTERS: &str = include_str!("clusters.cu");
/// Each with the rows of its product.
const ARCHITECTURES: [(&str, usize); 2] = [("sm_90a", 64), ("sm_100a", 128)];

/// The kernels from PTX, and from SASS.
fn forms(source: &str, architecture: &str) -> [Vec<Kernel>; 2] {
    let path = Path::new("input.cu");
    let ptx = std::fs::read(support::ptx_file(path, source, architecture)).unwrap();
    let cubin = reloom_toolchain::assemble_ptx(&ptx, architecture).unwrap();
    [support::build(path, source, architecture), support::read("input.cubin", &cubin)]
}

fn decompiled(kernels: &[Kernel]) -> String {
    let decompiled = reloom::decompile(kernels, &Default::default()).unwrap();
    assert!(
        decompiled.reports.iter().all(|it| it.error.is_none() && it.warnings.is_empty()),
        "{:?}",
        decompiled.reports
    );
    decompiled.units[0].source.clone()
}

/// Both forms, and both forms of the answer to each.
fn stages(source: &str, architecture: &str) -> Vec<Kernel> {
    let inputs = forms(source, architecture);
    let answers = inputs.each_ref().map(|it| forms(&decompiled(it), architecture));
    inputs.into_iter().chain(answers.into_iter().flatten()).flatten().collect()
}

fn parsed(launch: &Value) -> Result<Launch, String> {
    Launch::from_json("launch", launch.to_string().as_bytes(), |_| unreachable!()).map_err(|it| it.to_string())
}

/// The words of the last buffer.
fn run(kernel: &Kernel, launch: &Value) -> Result<Vec<[u8; 4]>, String> {
    let output = reloom::run(kernel, &parsed(launch)?, &Default::default()).map_err(|it| it.to_string())?;
    Ok(output.buffers.last().unwrap().as_ref().unwrap().bytes().as_chunks().0.to_vec())
}

/// A launch and its result. The last of its five steps reaches past both tensors, where a copy gives zeros.
fn product(rows: usize) -> (Value, Vec<[u8; 4]>) {
    const DEPTH: usize = 296;
    let mut random = fastrand::Rng::with_seed(1);
    let [a, b] = [rows, 16].map(|rows| (0..rows * DEPTH).map(|_| random.i32(-4..=4)).collect::<Vec<_>>());
    let map = |values: &[i32]| {
        let (tensor, rows) = (json!({"buffer": "f16", "values": values}), values.len() / DEPTH);
        json!({"tensor_map": tensor, "type": "f16", "sizes": [DEPTH, rows], "box": [64, rows], "swizzle": 128})
    };
    let arguments =
        [map(&a), map(&b), json!({"buffer": "f32", "count": rows * 16}), json!({"scalar": "i32", "value": 5})];
    let element = |at: usize| (0..DEPTH).map(|k| a[at / 16 * DEPTH + k] * b[at % 16 * DEPTH + k]).sum::<i32>();
    let launch = json!({"grid": [1], "block": [160], "shared": 40000, "args": arguments});
    (launch, (0..rows * 16).map(|at| (element(at) as f32).to_le_bytes()).collect())
}

#[test]
fn warp_specialised_products() {
    for (architecture, rows) in ARCHITECTURES {
        let (launch, expected) = product(rows);
        for (stage, kernel) in stages(PRODUCTS, architecture).iter().enumerate() {
            assert!(run(kernel, &launch).unwrap() == expected, "{architecture}, stage {stage}");
        }
    }
}

#[test]
fn they_read_as_a_producer_loop_and_a_consumer_loop() {
    for (architecture, product) in [("sm_90a", "wgmma_m64n16k16_f16"), ("sm_100a", "tcgen05_mma")] {
        for kernels in forms(PRODUCTS, architecture) {
            let source = decompiled(&kernels);
            let (_, body) = source.split_once("__global__").unwrap();
            assert_eq!(body.matches("tma_load_2d(").count(), 2, "{source}");
            assert!(body.contains(product) && !body.contains("asm") && !body.contains("goto"), "{source}");
        }
    }
}

#[test]
fn a_missing_wait_shows() {
    for (architecture, rows) in ARCHITECTURES {
        let (launch, expected) = product(rows);
        for event in ["empty", "full", if rows == 64 { "read" } else { "summed" }] {
            let comment = format!("// Until it is {event}.");
            let kept: Vec<&str> = PRODUCTS.lines().filter(|it| !it.ends_with(&comment)).collect();
            // ptxas puts in a wait of its own for a product's registers.
            for kernels in forms(&kept.join("\n"), architecture).iter().take(if event == "read" { 1 } else { 2 }) {
                assert!(run(&kernels[0], &launch) != Ok(expected.clone()), "{architecture}, {event}");
            }
        }
    }
}

#[test]
fn a_kernel_that_moves_registers_says_how_many_it_starts_with() {
    let source = r#"__global__ void __launch_bounds__(384, 1) lean(int* out) {
        if (threadIdx.x < 128) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
        out[threadIdx.x] = 1;
    }"#;
    for answer in forms(source, "sm_90a").map(|it| decompiled(&it)) {
        assert!(
            answer.contains("__launch_bounds__(384, 1)") && answer.contains("lower_registers_to_40();"),
            "{answer}"
        );
    }
}

fn exchange() -> Value {
    let input = json!({"buffer": "i32", "values": (0..256).map(|it| it * 10).collect::<Vec<_>>()});
    json!({"grid": [8], "block": [32], "cluster": [4], "args": [input, {"buffer": "i32", "count": 256}]})
}

#[test]
fn the_blocks_of_a_cluster_share_their_memory() {
    let next = |at: i32| at / 128 * 128 + (at + 32) % 128;
    let expected: Vec<_> = (0..256).map(|at| (next(at) * 10 + next(at) / 32 % 4).to_le_bytes()).collect();
    for (architecture, _) in ARCHITECTURES {
        for (stage, kernel) in stages(CLUSTERS, architecture).iter().enumerate() {
            assert!(run(kernel, &exchange()).unwrap() == expected, "{architecture}, stage {stage}");
        }
    }
}

#[test]
fn a_launch_that_the_driver_would_refuse_is_an_error() {
    let changed = |mut launch: Value, place: &str, value: Value| {
        *launch.pointer_mut(place).unwrap() = value;
        launch
    };
    for (place, value, reason) in [
        ("/args/0/box", json!([64]), "as many sides"),
        ("/args/0/box", json!([64, 300]), "sides from 1 to 256"),
        ("/args/0/sizes", json!([295, 64]), "multiples of 16"),
        ("/args/0/swizzle", json!(64), "no fewer than a row"),
        ("/args/0/tensor_map", json!({"scalar": "i32", "value": 1}), "`buffer` or `pointer`"),
    ] {
        let error = parsed(&changed(product(64).0, place, value)).err().unwrap();
        assert!(error.contains(reason) && error.contains("args[0]"), "{error}");
    }
    let [kernels, _] = forms(CLUSTERS, "sm_90a");
    let by_loads = kernels.iter().find(|it| it.name() == "by_loads").unwrap();
    for (place, value, reason) in
        [("/cluster", json!([2]), "the kernel requires"), ("/grid", json!([6]), "not a multiple")]
    {
        let error = run(by_loads, &changed(exchange(), place, value)).unwrap_err();
        assert!(error.contains(reason), "{error}");
    }
}
