//! The kernels whose bodies go into the catalogue: each stores one call, in one of the settings that change its code.

use std::fmt::Write;

use reloom_ir::LibraryFunction::{Cos, Cospi, Fmod, Pow, Sin, Sinpi, Tan};
use reloom_ir::Type;
use reloom_library::{Call, FUNCTIONS, Operand};

/// Two each that are even, odd and fractions, of either sign, and those that the body has as constants of its own.
const EXPONENTS: &[f64] = &[
    2.0, 3.0, 4.0, 5.0, 6.0, 7.0, -1.0, -2.0, -3.0, -4.0, -5.0, -6.0, -7.0, 0.5, -0.5, 1.5, -1.5, 0.25, 0.75, -0.75,
    2.2, 2.4,
];
/// A compiler folds a constant into the body, so each is a body of its own.
const BASES: &[f64] = &[0.5, 2.0, 10.0, 10000.0];
const MODULI: &[f64] = &[1.0, 2.0, 360.0];

#[derive(Clone, Copy, PartialEq)]
enum Setting {
    Alone,
    /// The arguments are the same in every thread.
    Uniform,
    /// In a loop and under a condition.
    Nested,
    /// A sine or a cosine, with the other computed before it.
    AfterTwin,
    BeforeTwin,
    /// One of the results of `sincos`.
    Paired,
}

pub struct Probe {
    pub call: Call,
    setting: Setting,
    /// The argument is a quotient. ptxas leaves a local array in memory if its index may come from a call.
    divides: bool,
}

/// Without `is_thorough`, each function once.
pub fn all(is_thorough: bool) -> Vec<Probe> {
    let mut probes = Vec::new();
    for (&function, ty) in FUNCTIONS.iter().flat_map(|it| [(it, Type::F32), (it, Type::F64)]) {
        let mut add = |operands: Vec<Operand>, setting| {
            let may_divide = matches!(function, Sin | Cos | Tan) && operands == [Operand::Argument(0)];
            let call = Call { function, ty, operands };
            let choices: &[bool] = if may_divide { &[false, true] } else { &[false] };
            probes.extend(choices.iter().map(|&divides| Probe { call: call.clone(), setting, divides }));
        };
        let plain: Vec<Operand> = (0..function.arity()).map(Operand::Argument).collect();
        add(plain.clone(), Setting::Alone);
        if !is_thorough {
            continue;
        }
        add(plain.clone(), Setting::Uniform);
        add(plain.clone(), Setting::Nested);
        add([&[Operand::Magnitude(0)], &plain[1..]].concat(), Setting::Alone);
        let (last, others) = (plain.len() - 1, &plain[..plain.len() - 1]);
        add([others, &[Operand::Integer(last)]].concat(), Setting::Alone);
        if ty == Type::F64 {
            add((0..plain.len()).map(Operand::Single).collect(), Setting::Alone);
        }
        if matches!(function, Sin | Cos | Sinpi | Cospi) {
            [Setting::AfterTwin, Setting::BeforeTwin, Setting::Paired]
                .into_iter()
                .for_each(|it| add(plain.clone(), it));
        }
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
    for (index, Probe { call, setting, divides }) in probes.iter().enumerate() {
        let (ty, suffix) = (type_name(call.ty), if call.ty == Type::F32 { "f" } else { "" });
        let (pointer, element) = if *setting == Setting::Uniform { ("", "") } else { ("*", "[i]") };
        let element = format!("{element}{}", if *divides { " / n" } else { "" });
        let operands = call.operands.iter().map(|&operand| match operand {
            Operand::Argument(index) => format!("x{index}{element}"),
            Operand::Magnitude(index) | Operand::Normal(index) => format!("fabs{suffix}(x{index}{element})"),
            Operand::Integer(index) | Operand::Single(index) => format!("({ty})x{index}{element}"),
            Operand::Constant(value) => format!("{value:?}{suffix}"),
            Operand::Literal => unreachable!("a probe has its constants"),
        });
        let store = format!("out[i] = {}({});", call.name(), operands.collect::<Vec<_>>().join(", "));
        let (own, twin) = if matches!(call.function, Sin | Sinpi) { ("sin", "cos") } else { ("cos", "sin") };
        let ending = format!("{}{suffix}", if matches!(call.function, Sinpi | Cospi) { "pi" } else { "" });
        // The twin's result goes to shared memory, so that the probe's is the only one in global memory.
        let (start, keep) =
            (format!("extern __shared__ volatile {ty} kept_{ty}[]; {ty} x = x0{element};"), format!("kept_{ty}[i] ="));
        let body = match setting {
            Setting::AfterTwin => format!("{start} {keep} {twin}{ending}(x); out[i] = {own}{ending}(x);"),
            Setting::BeforeTwin => format!("{start} out[i] = {own}{ending}(x); {keep} {twin}{ending}(x);"),
            Setting::Paired => {
                format!("{start} {ty} sin, cos; sincos{ending}(x, &sin, &cos); out[i] = {own}; {keep} {twin};")
            }
            Setting::Nested => format!("\n#pragma unroll 1\nfor (; i < n; i += 128) if (i % 3) {store}"),
            Setting::Alone | Setting::Uniform => store,
        };
        let [first, second] = [0, 1].map(|it| type_name(call.argument_type(it)));
        let parameters = format!("const {first}{pointer} x0, const {second}{pointer} x1, {ty}* out, int n");
        _ = writeln!(
            text,
            "extern \"C\" __global__ void {}({parameters}) {{ int i = threadIdx.x; {body} }}",
            name(index)
        );
    }
    text
}

fn type_name(ty: Type) -> &'static str {
    match ty {
        Type::I32 => "int",
        Type::F32 => "float",
        _ => "double",
    }
}
