//! Each PTX instruction, assembled by ptxas, gives the same bits on edge values as it does when run as PTX.

use reloom::{CheckOptions, Kernel, Verdict};

use crate::{assemble, opcodes, read};

fn agree_on(generation: u32) {
    let bodies = opcodes::bodies(opcodes::INSTRUCTIONS, generation);
    let ptx = opcodes::module(&bodies, generation);
    assert_agree(&bodies, &read(ptx.as_bytes()), &read(&assemble(&ptx, generation)));
}

/// There is a kernel of `original` for each of `bodies`.
pub fn assert_agree(bodies: &[String], original: &[Kernel], other: &[Kernel]) {
    let mut options = CheckOptions::default();
    (options.exact, options.launch) = (true, Some(opcodes::launch(&opcodes::edges())));
    let verdicts = reloom::check_all(original, other, &options).unwrap();
    let failures = bodies.iter().zip(verdicts).filter_map(|(body, verdict)| match verdict {
        Ok(Verdict::Same(_)) => None,
        Ok(Verdict::Different(it)) => Some(format!("{body}\n    {}: {} and {}", it.place, it.values[0], it.values[1])),
        Ok(undecided) => Some(format!("{body}\n    {undecided}")),
        Err(error) => Some(format!("{body}\n    {}", error.message())),
    });
    let failures: Vec<String> = failures.collect();
    assert!(failures.is_empty(), "{} of {} differ:\n{}", failures.len(), bodies.len(), failures.join("\n"));
}

#[test]
fn sm_75() {
    agree_on(75);
}

#[test]
fn sm_80() {
    agree_on(80);
}

#[test]
fn sm_90() {
    agree_on(90);
}

#[test]
fn sm_100() {
    agree_on(100);
}

#[test]
fn sm_120() {
    agree_on(120);
}

/// ptxas leaves these conversions of constants to the hardware. The values are those of PTX's manual.
#[test]
fn immediates_and_nans_at_unusual_widths() {
    let cases = [
        ("mov.b64 %A, 0x300000000; cvt.rn.bf16.s64 %s, %A;", "mov.b16 %s, 0x5040;"),
        ("mov.b64 %A, 3; cvt.rn.bf16.s64 %s, %A;", "mov.b16 %s, 0x4040;"),
        ("cvt.rzi.u16.f64 %s, 0d7FF8000000000000;", "mov.b16 %s, 0x8000;"),
        ("cvt.rzi.s16.f64 %s, 0d7FF8000000000000;", "mov.b16 %s, 0x8000;"),
    ];
    let (bodies, values): (Vec<String>, Vec<String>) =
        cases.into_iter().map(|(body, value)| (body.into(), value.into())).unzip();
    for generation in [90, 120] {
        let cubin = assemble(&opcodes::module(&bodies, generation), generation);
        assert_agree(&bodies, &read(opcodes::module(&values, generation).as_bytes()), &read(&cubin));
    }
}

/// The indices wrap on these values, and the addresses are stored as numbers.
#[test]
fn an_address_keeps_the_width_and_the_sign_of_its_index() {
    let indices = ["add.s32 %r, %a, 1;", "sub.s32 %r, %a, %b;", "mad.lo.s32 %r, %a, %b, 5;", "shl.b32 %r, %a, 2;"];
    let addresses = [
        "mad.wide.s32 %R, %r, 4, %A;",
        "mad.wide.u32 %R, %r, 12, %A;",
        "cvt.s64.s32 %R, %r; shl.b64 %R, %R, 3; add.s64 %R, %R, %A; add.s64 %R, %R, -8;",
        "cvt.u64.u32 %R, %r; mad.lo.s64 %R, %R, %B, %A; add.s64 %R, %R, 0x100000000;",
        "mul.wide.s32 %R, %r, %b; sub.s64 %R, %A, %R;",
    ];
    let bodies: Vec<String> = indices.iter().flat_map(|index| addresses.map(|it| format!("{index} {it}"))).collect();
    for generation in [75, 90, 120] {
        let ptx = opcodes::module(&bodies, generation);
        assert_agree(&bodies, &read(ptx.as_bytes()), &read(&assemble(&ptx, generation)));
    }
}

/// Each thread moves its own 32 bytes, so these do not fit among the others.
#[test]
fn accesses_of_256_bits_keep_their_words_in_order() {
    let pairs = [
        ("a, b, c, d, e, f, g, h", "h, a, c, b, g, d, f, e"),
        ("a, _, c, _, _, f, g, _", "a, c, _, f, _, _, _, g"),
        ("_, _, _, _, e, f, g, h", "e, h, g, f, _, _, e, _"),
    ];
    let kernel = |(at, (loaded, stored))| {
        format!(
            ".entry k{at}(.param .u64 from, .param .u64 to) {{ .reg .b32 a, b, c, d, e, f, g, h, t; .reg .b64 x, y;
             ld.param.u64 x, [from]; ld.param.u64 y, [to]; mov.u32 t, %tid.x;
             mad.wide.u32 x, t, 32, x; mad.wide.u32 y, t, 32, y;
             ld.global.nc.v8.u32 {{{loaded}}}, [x]; st.global.v8.u32 [y], {{{stored}}}; ret; }}"
        )
    };
    let kernels: String = pairs.into_iter().enumerate().map(kernel).collect();
    let ptx = format!(".version 8.8\n.target sm_120\n.address_size 64\n{kernels}");
    let verdicts = reloom::check_all(&read(ptx.as_bytes()), &read(&assemble(&ptx, 120)), &Default::default()).unwrap();
    assert!(matches!(verdicts[..], [Ok(Verdict::Same(_)), Ok(Verdict::Same(_)), Ok(Verdict::Same(_))]), "{verdicts:?}");
}

/// HIP has nothing for it, so it is not in the list that is translated too.
#[test]
fn the_lowest_lane_is_elected() {
    let bodies = ["elect.sync %t|%p, -1; selp.b32 %r, %a, %t, %p;".to_owned()];
    let plain = ["setp.eq.u32 %p, %x, 0; selp.b32 %r, %a, 0, %p;".to_owned()];
    let (ptx, expected) = (opcodes::module(&bodies, 90), read(opcodes::module(&plain, 90).as_bytes()));
    assert_agree(&bodies, &expected, &read(ptx.as_bytes()));
    assert_agree(&bodies, &expected, &read(&assemble(&ptx, 90)));
}
