//! The kernels whose bodies go into the catalogue: each stores one call, in one of the settings that change its code.

use std::fmt::Write;

use reloom_ir::LibraryFunction::{Fmod, Pow};
use reloom_ir::Type;
use reloom_library::{Call, FUNCTIONS, Operand};

/// A compiler folds a constant into the body, so each is a body of its own. Others come back as helpers.
const EXPONENTS: &[f64] = &[2.0, 3.0, 4.0, 5.0, 6.0, -1.0, -2.0, 0.5, -0.5, 1.5, -1.5, 0.25, 0.75, -0.75, 2.2, 2.4];
const BASES: &[f64] = &[0.5, 2.0, 10.0, 10000.0];
const MODULI: &[f64] = &[1.0, 2.0, 360.0];

#[derive(Clone, Copy, PartialEq)]
enum Setting {
    Alone,
    /// The arguments are the same in every thread.
    Uniform,
    /// In a loop and under a condition.
    Nested,
}

pub struct Probe {
    pub call: Call,
    setting: Setting,
}

/// Without `is_thorough`, each function once.
pub fn all(is_thorough: bool) -> Vec<Probe> {
    let mut probes = Vec::new();
    for (&function, ty) in FUNCTIONS.iter().flat_map(|it| [(it, Type::F32), (it, Type::F64)]) {
        let mut add =
            |operands: Vec<Operand>, setting| probes.push(Probe { call: Call { function, ty, operands }, setting });
        let plain: Vec<Operand> = (0..function.arity()).map(Operand::Argument).collect();
        add(plain.clone(), Setting::Alone);
        if !is_thorough {
            continue;
        }
        add(plain.clone(), Setting::Uniform);
        add(plain.clone(), Setting::Nested);
        add([&[Operand::Magnitude(0)], &plain[1..]].concat(), Setting::Alone);
        let (firsts, seconds): (&[f64], &[f64]) = match function {
            Pow => (BASES, EXPONENTS),
            Fmod => (&[], MODULI),
            _ => (&[], &[]),
        };
        firsts.iter().for_each(|&it| add(vec![Operand::Constant(it), plain[0]], Setting::Alone));
        seconds.iter().for_each(|&it| add(vec![plain[0], Operand::Constant(it)], Setting::Alone));
    }
    probes
}

pub fn name(index: usize) -> String {
    format!("probe{index}")
}

pub fn source(probes: &[Probe]) -> String {
    let mut text = String::new();
    for (index, Probe { call, setting }) in probes.iter().enumerate() {
        let (ty, suffix) = if call.ty == Type::F32 { ("float", "f") } else { ("double", "") };
        let (pointer, element) = if *setting == Setting::Uniform { ("", "") } else { ("*", "[i]") };
        let operands = call.operands.iter().map(|&operand| match operand {
            Operand::Argument(index) | Operand::NotNegative(index) => format!("x{index}{element}"),
            Operand::Magnitude(index) => format!("fabs{suffix}(x{index}{element})"),
            Operand::Constant(value) => format!("{value:?}{suffix}"),
        });
        let store = format!("out[i] = {}({});", call.name(), operands.collect::<Vec<_>>().join(", "));
        let body = match setting {
            Setting::Nested => format!("\n#pragma unroll 1\nfor (; i < n; i += 128) if (i % 3) {store}"),
            _ => store,
        };
        let parameters = format!("const {ty}{pointer} x0, const {ty}{pointer} x1, {ty}* out, int n");
        _ = writeln!(
            text,
            "extern \"C\" __global__ void {}({parameters}) {{ int i = threadIdx.x; {body} }}",
            name(index)
        );
    }
    text
}
