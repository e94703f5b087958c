//! What no run on a CPU can show is compared in the machine code: compile, decompile, and compile again.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::{assemble, read, run};

const SCOPES: [&str; 3] = ["cta", "gpu", "sys"];
/// Each space, and the register with an address in it.
const SPACES: [(&str, &str); 3] = [(".global", "a"), (".shared", "s"), ("", "a")];
/// Each type, and the operand that has it.
const WIDTHS: [(&str, &str); 6] =
    [("u8", "x"), ("u16", "x"), ("u32", "x"), ("u64", "w"), ("v2.u32", "{x, y}"), ("v4.u32", "{x, y, z, u}")];

/// One kernel for each body. Shared memory is written before it and read after it, by neighbouring threads.
fn module(bodies: &[String], generation: u32) -> String {
    let kernel = |(index, body): (usize, &String)| {
        format!(
            ".visible .entry k{index}(.param .u64 p, .param .u64 q) {{
               .reg .b64 a, b, w; .reg .b32 x, y, z, u, s, t, v; .reg .pred c; .shared .align 16 .b8 tile[16384];
               ld.param.u64 a, [p]; ld.param.u64 b, [q]; mov.u32 t, %tid.x; mov.u32 s, tile; mad.lo.u32 s, t, 16, s;
               mad.wide.u32 a, t, 16, a; ld.global.v4.u32 {{x, y, z, u}}, [b]; ld.global.u64 w, [b+16];
               st.volatile.shared.u32 [s+16], t;
               {body};
               ld.volatile.shared.u32 v, [s+32];
               st.global.v4.u32 [b+32], {{x, y, z, u}}; st.global.u64 [b+48], w; st.global.u32 [b+56], v; }}\n"
        )
    };
    format!(".version 8.8\n.target sm_{generation}\n.address_size 64\n")
        + &bodies.iter().enumerate().map(kernel).collect::<String>()
}

/// The opcodes of each kernel that `is_compared`, with their modifiers.
fn opcodes(cubin: &[u8], is_compared: fn(&str) -> bool) -> BTreeMap<String, Vec<String>> {
    let listing = String::from_utf8(run("nvdisasm -c in", &[("in", cubin)])).unwrap();
    let kernel = |text: &str| {
        let instructions = text.lines().filter_map(|line| {
            let (_, rest) = line.split_once("*/")?;
            rest.split_once(';').map(|(instruction, _)| instruction)
        });
        let names = instructions.filter_map(|it| it.split_whitespace().find(|word| !word.starts_with('@')));
        let mut names: Vec<&str> = names.collect();
        names.truncate(names.iter().rposition(|&it| it != "NOP").unwrap());
        (
            text.split(':').next().unwrap().to_owned(),
            names.into_iter().filter(|it| is_compared(it)).map(str::to_owned).collect(),
        )
    };
    listing.split("\n.text.").skip(1).map(kernel).collect()
}

/// ptxas is free to schedule shared accesses among the others, and to find that a generic address is global.
fn comparable(opcodes: &[String]) -> (Vec<String>, BTreeSet<&String>) {
    let is_shared = |opcode: &&String| opcode.starts_with("LDS") || opcode.starts_with("STS");
    let generic = |opcode: &String| match opcode.split_once('.') {
        Some((name @ ("LDG" | "STG"), rest)) => format!("{}.{rest}", &name[..2]),
        Some(("ATOMG" | "RED" | "REDG", rest)) => format!("ATOM.{rest}"),
        _ => opcode.clone(),
    };
    (opcodes.iter().filter(|it| !is_shared(it)).map(generic).collect(), opcodes.iter().filter(is_shared).collect())
}

fn rebuild(input: &[u8], generation: u32) -> Vec<u8> {
    let decompiled = reloom::decompile(&read(input), &Default::default()).unwrap();
    if let Some(error) = decompiled.reports.iter().find_map(|report| report.error.as_ref()) {
        panic!("sm_{generation}: {error}");
    }
    assemble(&compile(&decompiled.units[0].source, generation), generation)
}

fn compile(source: &str, generation: u32) -> String {
    let ptx = reloom_toolchain::compile_cuda(source.as_bytes(), Path::new("k.cu"), Some(&format!("sm_{generation}")));
    String::from_utf8(ptx.unwrap_or_else(|error| panic!("{error}\n{source}"))).unwrap()
}

fn assert_kept(bodies: &[String], generation: u32, is_compared: fn(&str) -> bool) {
    let (ptx, describe) = (module(bodies, generation), |name: &str| &bodies[name[1..].parse::<usize>().unwrap()]);
    let cubin = assemble(&ptx, generation);
    let expected = opcodes(&cubin, is_compared);
    assert!(expected.values().any(|it| !it.is_empty()));
    let mut failures = Vec::new();
    for (form, input) in [("cubin", &cubin[..]), ("PTX", ptx.as_bytes())] {
        let found = opcodes(&rebuild(input, generation), is_compared);
        let changed = expected
            .iter()
            .filter(|&(name, opcodes)| found.get(name).map(|it| comparable(it)) != Some(comparable(opcodes)));
        failures.extend(
            changed.map(|(name, was)| format!("{}, from {form}: {was:?} became {:?}", describe(name), found.get(name))),
        );
    }
    assert!(failures.is_empty(), "sm_{generation}:\n{}", failures.join("\n"));
}

fn synchronises(opcode: &str) -> bool {
    opcode.contains("STRONG") || ["MEMBAR", "CCTL", "BAR.", "NANOSLEEP"].iter().any(|it| opcode.starts_with(it))
}

fn orders_are_kept(generation: u32) {
    let mut bodies = Vec::new();
    for (space, at) in SPACES {
        let mut orders = vec![("volatile".to_owned(), "volatile".to_owned())];
        for scope in SCOPES {
            orders.push((format!("relaxed.{scope}"), format!("relaxed.{scope}")));
            orders.push((format!("acquire.{scope}"), format!("release.{scope}")));
            let atomic = |order| format!("atom.{order}.{scope}{space}.exch.b32 x, [{at}], y");
            bodies.extend(["relaxed", "acquire", "release", "acq_rel"].map(atomic));
        }
        for ((load, store), (ty, value)) in orders.iter().flat_map(|order| WIDTHS.map(|width| (order, width))) {
            bodies.push(format!("ld.{load}{space}.{ty} {value}, [{at}]; st.{store}{space}.{ty} [{at}+64], {value}"));
        }
    }
    let fences = &["sc", "acq_rel", "acquire", "release"][..if generation < 90 { 2 } else { 4 }];
    bodies.extend(SCOPES.iter().flat_map(|scope| fences.iter().map(move |order| format!("fence.{order}.{scope}"))));
    bodies.extend(
        ["bar.sync 0", "barrier.sync 0", "nanosleep.u32 100", "red.global.add.noftz.f16x2 [a], x"].map(String::from),
    );
    assert_kept(&bodies, generation, |opcode| {
        synchronises(opcode) || opcode == "NOP" || opcode.starts_with("LDS") || opcode.starts_with("STS")
    });
}

#[test]
fn every_order_scope_space_and_width_on_sm_80() {
    orders_are_kept(80);
}

#[test]
fn every_order_scope_space_and_width_on_sm_90() {
    orders_are_kept(90);
}

#[test]
fn cache_hints_and_prefetches() {
    let loads = "ca cg cs lu cv nc cs.nc L1::evict_last L1::evict_unchanged nc.L1::no_allocate.L2::128B cg.L2::64B";
    let mut bodies: Vec<String> = loads.split(' ').map(|hint| format!("ld.global.{hint}.u32 x, [a]")).collect();
    bodies
        .extend("wb cg cs wt L1::evict_last L1::no_allocate".split(' ').map(|it| format!("st.global.{it}.u32 [a], x")));
    bodies.extend(["L1", "L2", "L2::evict_last"].map(|level| format!("prefetch.global.{level} [a]")));
    assert_kept(&bodies, 90, |opcode| {
        opcode.starts_with("CCTL")
            || ["STRONG", ".E.E", ".NA", ".LU", ".LTC", "CONSTANT"].iter().any(|it| opcode.contains(it))
    });
}

#[test]
fn a_cache_policy_stays_and_the_default_does_not_become_one() {
    let policy = "{ .reg .b64 k; createpolicy.fractional.L2::evict_first.b64 k, 1.0; ld.global.L2::cache_hint.u32 x, [a], k; } mov.u32 v, 0";
    for generation in [80, 90, 120] {
        let cubin = assemble(&module(&[policy.into()], generation), generation);
        let source = &reloom::decompile(&read(&cubin), &Default::default()).unwrap().units[0].source;
        assert!(source.matches("L2::cache_hint").count() == 1 && source.contains("0x12f0000000000000"), "{source}");
    }
}

#[test]
fn lanes_that_reach_different_barriers_keep_them_unaligned() {
    let body =
        "{ setp.eq.u32 c, t, 3; @c bra OTHER; st.global.u32 [a], x; barrier.sync 0; st.global.u32 [a+4], y; bra END;
                OTHER: st.shared.u32 [s], x; barrier.sync 0; st.global.u32 [a+8], z; END: } mov.u32 v, 0";
    for generation in [75, 80, 90, 120] {
        let cubin = assemble(&module(&[body.into()], generation), generation);
        let source = &reloom::decompile(&read(&cubin), &Default::default()).unwrap().units[0].source;
        let ptx = compile(source, generation);
        assert!(ptx.contains("barrier.") && !ptx.contains("bar.sync") && !ptx.contains("aligned"), "{source}");
    }
}

#[test]
fn cub_scans_and_selects_keep_their_strong_accesses_and_fences() {
    let source = "#include <cub/device/device_scan.cuh>\n#include <cub/device/device_select.cuh>
        void both(void* room, size_t& bytes, const int* in, const char* flags, int* out, int* count, int n) {
          cub::DeviceScan::InclusiveSum(room, bytes, in, out, n);
          cub::DeviceSelect::Flagged(room, bytes, in, flags, out, count, n);
        }";
    let ptx = compile(source, 80);
    // A compiler may unroll a wait by another factor, so only the kinds are compared.
    let kinds = |cubin: &[u8]| {
        let mut kernels = opcodes(cubin, synchronises);
        for opcodes in kernels.values_mut() {
            opcodes.sort();
            opcodes.dedup();
        }
        kernels
    };
    let cubin = assemble(&ptx, 80);
    let expected = kinds(&cubin);
    assert!(expected.values().flatten().any(|it| it == "ST.E.64.STRONG.GPU"), "{expected:?}");
    assert_eq!(kinds(&rebuild(&cubin, 80)), expected);
    assert_eq!(kinds(&rebuild(ptx.as_bytes(), 80)), expected);
}

#[test]
fn variables_and_bounds() {
    let source =
        "__managed__ int tally = 3; namespace settings { __constant__ float gain = 2; } __device__ int unused = 5;
        extern \"C\" __global__ void __maxnreg__(40) capped(float* p) { *p *= settings::gain; ++tally; }
        extern \"C\" __global__ void __launch_bounds__(256, 4, 2) bounded(float* p) { *p += 1; }
        extern \"C\" __global__ void __cluster_dims__(2, 1, 1) clustered(float* p) { *p += 2; }";
    let cubin = assemble(&compile(source, 90), 90);
    let answer = &reloom::decompile(&read(&cubin), &Default::default()).unwrap().units[0].source;
    let ptx = compile(answer, 90);
    let kept = [
        ".managed",
        "_ZN8settings4gainE",
        "unused",
        ".maxnreg 40",
        ".minnctapersm 4",
        ".maxclusterrank 2",
        ".reqnctapercluster 2",
    ];
    assert!(kept.iter().all(|it| ptx.contains(it)), "{answer}");
}

#[test]
fn an_acquire_that_ends_a_branch_is_not_taken_for_padding() {
    let body = "{ setp.eq.u32 c, t, 3; @c bra END; AGAIN: ld.relaxed.cta.global.u32 y, [a]; setp.eq.u32 c, y, 0;
                @c bra AGAIN; ld.acquire.cta.global.u32 x, [a+4]; END: } mov.u32 v, 0";
    let cubin = assemble(&module(&[body.into()], 120), 120);
    let source = &reloom::decompile(&read(&cubin), &Default::default()).unwrap().units[0].source;
    assert!(source.contains("acquire.cta"), "{source}");
}
