//! What only a whole wave of AMD's can do.

use reloom_ir::tree::{Expr, Scalar, Variable};
use reloom_ir::{Cores, Element, Sign, Type, WaveOp, WaveProduct};

use super::Writer;
use crate::code::{Code, INT, UNSIGNED, plain};
use crate::layout::Item;
use crate::literal;
use crate::qualifiers::QUALIFIERS;

impl Writer<'_, '_> {
    pub(super) fn wave(&mut self, op: WaveOp, operands: &[Expr], results: &[Variable]) {
        self.file.needs_wide_waves |= op.lanes() == 64;
        let call = match op {
            WaveOp::Sync => self.file.call_helper("sync_warp", [], INT),
            WaveOp::Ballot => {
                Code::call("__ballot", [self.value(operands[0], None)], Scalar::new(Type::I64, Sign::Unsigned))
            }
            WaveOp::Shuffle => {
                let arguments = [self.typed(operands[0], UNSIGNED), self.int_argument(operands[1]), literal::count(64)];
                Code::call("__shfl", arguments, UNSIGNED)
            }
            WaveOp::Multiply(product) => {
                let typed = operands.iter().zip(op.operand_types());
                let mut arguments: Vec<Code> =
                    typed.map(|(&it, ty)| self.typed(it, if ty.is_float() { plain(ty) } else { UNSIGNED })).collect();
                for &result in results {
                    self.declare(result);
                    arguments.push(self.variable(result));
                }
                let name = self.product_wrapper(product);
                return self.emit(Code::call(&name, arguments, INT).text);
            }
        };
        self.deliver(call, results.first().copied());
    }

    /// A function that takes each register of the factors and of the sum, and then where each new sum goes.
    fn product_wrapper(&mut self, product: WaveProduct) -> String {
        let signs = product.factors.map(|it| match it {
            Element::Byte(Sign::Unsigned) | Element::Nibble(Sign::Unsigned) => "_unsigned",
            Element::Byte(_) | Element::Nibble(_) => "_signed",
            _ => "",
        });
        let WaveProduct { sharing, source, saturates, .. } = product;
        let lending = if sharing > 0 { format!("_from_{source}_of_{}", 1 << sharing) } else { String::new() };
        let wish =
            format!("{}{}{lending}{}", builtin(product), signs.concat(), if saturates { "_clamped" } else { "" });
        let (vector, words) = (self.file.hip_helper("Registers"), product.factor_words());
        self.file.helper(&wish, |_, name| {
            let sum = if product.sum() == Type::F32 { "float" } else { "int" };
            let names = |letter: char, count: usize| (0..count).map(|at| format!("{letter}{at}")).collect::<Vec<_>>();
            let groups = [
                ("unsigned", names('a', words)),
                ("unsigned", names('b', words)),
                (sum, names('c', product.sum_words())),
            ];
            let parameters = groups.iter().flat_map(|(ty, names)| names.iter().map(move |it| format!("{ty} {it}")));
            let [a, b, c] =
                groups.each_ref().map(|(ty, names)| format!("{vector}<{ty}, {}>{{{}}}", names.len(), names.join(", ")));
            let [a, b] = [a, b].map(|it| format!("__builtin_bit_cast({}, ({it}))", factor_type(product, &vector)));
            let arguments = match (product.cores.lanes(), signs.map(|it| it == "_signed")) {
                (64, _) => format!("a, b, {c}, {sharing}, {source}, 0"),
                (_, [left, right]) if sum == "int" => format!("{left}, a, {right}, b, {c}, {saturates}"),
                _ => format!("a, b, {c}"),
            };
            let body = [
                format!("auto a = {a};"),
                format!("auto b = {b};"),
                format!("auto d = __builtin_amdgcn_{}({arguments});", builtin(product)),
                "int i = 0;".into(),
                "((sum = d[i++]), ...);".into(),
            ];
            let parameters = parameters.collect::<Vec<_>>().join(", ");
            let head = format!("template <typename... Sum> {QUALIFIERS} void {name}({parameters}, Sum&... sum)");
            Item::braced(head, body.map(Item::line).into(), "")
        })
    }
}

/// clang's name for it, after the prefix.
fn builtin(product: WaveProduct) -> String {
    let WaveProduct { cores, size, k, factors: [a, b], .. } = product;
    let shape = format!("{}_{size}x{size}x{k}", if product.sum() == Type::F32 { "f32" } else { "i32" });
    let elements = match a {
        Element::Fp8(_) | Element::FiniteFp8(_) => format!("{}_{}", a.name(), b.name()),
        Element::Byte(_) | Element::Nibble(_) if cores.lanes() == 32 => a.name().replace('i', "iu"),
        _ => a.name().into(),
    };
    match (cores, a) {
        (Cores::Rdna3, _) => format!("wmma_{shape}_{elements}_w32"),
        (Cores::Rdna4, _) => format!("wmma_{shape}_{elements}_w32_gfx12"),
        (_, Element::BF16) => format!("mfma_{shape}bf16_1k"),
        _ if a.bits() == 8 && product.factor_words() == 2 => format!("mfma_{shape}_{elements}"),
        _ => format!("mfma_{shape}{elements}"),
    }
}

/// As that builtin takes a factor.
fn factor_type(product: WaveProduct, vector: &str) -> String {
    match (product.factors[0], product.factor_words()) {
        (Element::F16, words) => format!("{vector}<_Float16, {}>", 2 * words),
        (Element::BF16, words) => format!("{vector}<short, {}>", 2 * words),
        (Element::F32, _) => "float".into(),
        (_, 1) => "int".into(),
        _ if product.cores.lanes() == 64 => "long".into(),
        (_, words) => format!("{vector}<int, {words}>"),
    }
}
