//! Synchronisation that machine code does not show is read as strong, and ordinary kernels stay plain.

use std::path::Path;
use std::sync::LazyLock;

use reloom::Kernel;

use crate::{Answer, assemble, decompile, named, read};

static BUILDS: LazyLock<[Vec<Kernel>; 3]> = LazyLock::new(|| {
    let ptx = reloom_toolchain::compile_cuda(include_bytes!("races.cu"), Path::new("races.cu"), Some("sm_80")).unwrap();
    [80, 90, 120].map(|generation| read(&assemble(str::from_utf8(&ptx).unwrap(), generation)))
});

fn sources(name: &str) -> impl Iterator<Item = String> {
    BUILDS.iter().map(move |kernels| decompile(named(kernels, name)).source)
}

#[test]
fn both_sides_of_a_race_are_volatile() {
    for (name, accesses) in
        [("waiting", 4), ("testing_once", 2), ("lockstep_sum", 3), ("lockstep_mirror", 2), ("lockstep_rows", 2)]
    {
        for source in sources(name) {
            let ptx = reloom_toolchain::compile_cuda(source.as_bytes(), Path::new("k.cu"), Some("sm_80")).unwrap();
            let ptx = String::from_utf8(ptx).unwrap();
            let [loads, stores] = ["ld.volatile", "st.volatile"].map(|it| ptx.matches(it).count());
            assert!(loads > 0 && stores > 0 && loads + stores >= accesses, "{source}");
        }
    }
}

#[test]
fn two_writes_in_lockstep_keep_their_order() {
    sources("lockstep_writes").for_each(|source| assert_eq!(source.matches("volatile").count(), 2, "{source}"));
}

#[test]
fn ordinary_kernels_stay_plain() {
    for kernel in BUILDS.iter().flatten().filter(|it| it.name().starts_with("plain")) {
        let Answer { source, messages } = decompile(kernel);
        let is_plain = !source.contains("volatile") || kernel.name() == "plain_acquire";
        assert!(source.contains("__global__") && is_plain, "{source}{messages}");
    }
}

#[test]
fn an_acquire_is_told_from_a_syncwarp() {
    for source in sources("plain_acquire") {
        assert!(source.contains("acquire.cta") && !source.contains("__syncwarp"), "{source}");
    }
    for source in sources("plain_syncwarp") {
        assert!(source.contains("__syncwarp(") && !source.contains("acquire"), "{source}");
    }
}

#[test]
fn a_bare_listing_does_not_make_the_whole_warp_wait_where_one_lane_acquires() {
    let listing = "_Z1kPi:\nLDC R1, c[0x0][0x28];\nS2R R0, SR_TID.X;\nLDC.64 R2, c[0x0][0x210];
        ISETP.NE.AND P0, PT, R0, RZ, PT;\n@P0 BRA `(.L_x_0);\nLDG.E.STRONG.SM R0, [R2.64];\nNOP;\nSTG.E [R2.64+0x4], R0;
        .L_x_0:\nBAR.SYNC.DEFER_BLOCKING 0x0;\nEXIT;";
    let source = decompile(&read(listing.as_bytes())[0]).source;
    assert!(source.contains("acquire.cta") && source.contains("__activemask()"), "{source}");
}

#[test]
fn the_store_that_clears_a_flag_is_volatile_too() {
    for source in sources("waiting") {
        let is_plain_store = |line: &str| line.trim_start().starts_with("shared[");
        assert!(source.contains("] = 0;") && !source.lines().any(is_plain_store), "{source}");
    }
}
