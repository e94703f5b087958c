//! Compares the results of the kernels in `opcodes.rs`: bit for bit, or within the error that the PTX manual allows.

use std::f64::consts::PI;

use reloom_ir::Type;
use reloom_ir::eval::to_f64;

/// How far from the correctly rounded `expected` an approximate instruction may be, at the argument `a`.
fn allowed_error(body: &str, ty: Type, a: f64, expected: f64) -> Option<f64> {
    let mnemonic = body.split([' ', ';']).find(|word| word.contains(".approx") || word.contains(".full"))?;
    let (fraction, least) = match ty {
        Type::F16 => (10, -14),
        Type::BF16 => (7, -126),
        Type::F32 => (23, -126),
        _ => (52, -1022),
    };
    let ulp = (expected.abs().log2().floor().max(least.into()) - f64::from(fraction)).exp2();
    // The manual measures these from the exact result, which is up to half a unit from `expected`.
    let relative = |power: f64| expected.abs() * power.exp2() + ulp / 2.0;
    let absolute = |power: f64| power.exp2() + ulp / 2.0;
    Some(match (mnemonic.split('.').next()?, ty) {
        // The manual gives no bound for these. Without `.ftz` the root is refined; with it, 20 bits are kept.
        (_, Type::F64) if mnemonic.contains(".ftz") => relative(-19.0),
        (_, Type::F64) => 2.0 * ulp,
        ("rcp", _) | (_, Type::F16 | Type::BF16) => ulp,
        ("sqrt", _) => relative(-23.0),
        ("rsqrt", _) => relative(-22.9),
        ("tanh", _) => relative(-11.0),
        ("lg2", _) if 0.5 < a && a < 2.0 => absolute(-22.0),
        ("lg2", _) => relative(-22.0),
        ("sin" | "cos", _) if a.abs() <= 2.0 * PI => absolute(-20.5),
        ("sin" | "cos", _) if a.abs() <= 100.0 * PI => absolute(-14.7),
        ("sin" | "cos", _) => f64::INFINITY,
        _ => 2.0 * ulp,
    })
}

/// The type of the floats that the body leaves in a register, if it is the result of an operation on floats.
fn float_type(body: &str, register: &str) -> Option<Type> {
    // The list joins two of a product's sums in `%R`.
    if register == "%R," && body.contains(".row.col.f32.") && body.trim_end().ends_with("mov.b64 %R, {%t, %d};") {
        return Some(Type::F32);
    }
    let last = body.rsplit(';').find(|it| it.split_whitespace().nth(1) == Some(register))?;
    let suffix = last
        .split_whitespace()
        .next()?
        .split('.')
        .find(|it| it.ends_with(|last: char| last.is_ascii_digit()) && *it != "ex2" && *it != "lg2")?;
    let types = [("f16", Type::F16), ("bf16", Type::BF16), ("f32", Type::F32), ("f64", Type::F64)];
    types.into_iter().find(|&(name, _)| name == suffix.trim_end_matches("x2")).map(|(_, ty)| ty)
}

/// Describes the first result that differs. With `any_nan`, the bits of a NaN do not count.
pub fn first_difference(body: &str, edges: &[u64], [expected, found]: [&[u8]; 2], any_nan: bool) -> Option<String> {
    if expected.len() != found.len() {
        return Some(format!("{} bytes of results, not {}", found.len(), expected.len()));
    }
    for (name, start, size) in [("%R", 0, 8), ("%r", 8, 4), ("%s", 12, 2)] {
        let float = float_type(body, &format!("{name},"));
        let width = float.map_or(size, |ty| size.min(ty.bytes() as usize));
        for (thread, part) in (0..expected.len() / 16).flat_map(|it| (0..size / width).map(move |part| (it, part))) {
            let at = thread * 16 + start + part * width;
            let [x, y] =
                [expected, found].map(|it| it[at..at + width].iter().rfold(0, |bits, &it| bits << 8 | u64::from(it)));
            let [a, b, c] = [thread / 32, thread % 32, (thread / 32 + thread + 5) % 32].map(|it| edges[it]);
            let is_close = |ty: Type| {
                let (x, y) = (to_f64(ty, x), to_f64(ty, y));
                let error = allowed_error(body, ty, to_f64(Type::F32, a & 0xffff_ffff), x);
                match error {
                    _ if x.is_nan() && y.is_nan() => any_nan || error.is_some(),
                    Some(error) => x.is_finite() && (x - y).abs() <= error,
                    None => false,
                }
            };
            if x != y && !float.is_some_and(is_close) {
                return Some(format!("{name} is {y:#x}, not {x:#x}, with %A = {a:#x}, %B = {b:#x}, %C = {c:#x}"));
            }
        }
    }
    None
}
