//! Random integer expressions must compute in C++ what they do in the IR, with no undefined behaviour.

use std::fmt::Write;
use std::process::Command;

use reloom_ir::tree::{Expr, Facts, SourceType};
use reloom_ir::{Access, Op, Relation, Sign, Space, Type, eval};

use crate::{Kernel, store};

const TYPES: [Type; 6] = [Type::I8, Type::I16, Type::I32, Type::I32, Type::I64, Type::I64];
const SIGNS: [Sign; 2] = [Sign::Signed, Sign::Unsigned];
const EXPRESSIONS: usize = 6000;

/// As much of CUDA as the expressions need, with the same overloads.
const PRELUDE: &str = "
#include <cstdio>
#include <cstdlib>
#define __global__
#define __device__
#define __forceinline__
#define BOTH(R, A, B, p) R p##min(A a, B b) { return (R)a < (R)b ? (R)a : (R)b; } R p##max(A a, B b) { return (R)a > (R)b ? (R)a : (R)b; }
typedef long long ll; typedef unsigned long long ull;
BOTH(int, int, int,) BOTH(unsigned, unsigned, unsigned,) BOTH(unsigned, int, unsigned,) BOTH(unsigned, unsigned, int,)
BOTH(ll, ll, ll, ll) BOTH(ull, ull, ull, ull)
int __mulhi(int a, int b) { return (ll)a * b >> 32; }
unsigned __umulhi(unsigned a, unsigned b) { return (ull)a * b >> 32; }
ll __mul64hi(ll a, ll b) { return (__int128)a * b >> 64; }
ull __umul64hi(ull a, ull b) { return (unsigned __int128)a * b >> 64; }
";

/// Makes expressions together with their values, and states some of the facts that are true of them.
struct Generator {
    kernel: Kernel,
    state: u64,
    parameters: Vec<(Expr, u64)>,
}

impl Generator {
    fn next(&mut self) -> u64 {
        self.state ^= self.state << 13;
        self.state ^= self.state >> 7;
        self.state ^= self.state << 17;
        self.state
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[(self.next() >> 8) as usize % choices.len()]
    }

    fn bits(&mut self, ty: Type) -> u64 {
        let (any, top) = (self.next(), 1 << (ty.bits() - 1));
        self.pick(&[0, 1, u64::MAX, top, top - 1, any, any, any % 40, any % 300, (any % 300).wrapping_neg(), any >> 32])
            & ty.mask()
    }

    fn leaf(&mut self, ty: Type) -> (Expr, u64) {
        let parameters: Vec<_> =
            self.parameters.iter().copied().filter(|&(parameter, _)| self.kernel.type_of(parameter) == ty).collect();
        if self.pick(&[true, true, false]) {
            return self.pick(&parameters);
        }
        let bits = self.bits(ty);
        (self.kernel.op(Op::Constant(bits), ty, &[]), bits)
    }

    fn operation(&mut self, ty: Type) -> (Op, Vec<Type>) {
        use Op::*;
        use Relation::{Eq, Ge, Lt, Ne};
        let (sign, other) = (self.pick(&SIGNS), self.pick(&TYPES));
        let half = Type::integer(ty.bits() / 2).unwrap_or(ty);
        let op = match ty {
            Type::Bool => Compare(self.pick(&[Eq, Ne, Lt, Ge]), sign),
            _ => self.pick(&[
                Add,
                Add,
                Sub,
                Mul,
                Neg,
                Abs,
                Not,
                And,
                Or,
                Xor,
                Shl,
                Select,
                Pack,
                Truncate,
                Truncate,
                Shr(sign),
                Div(sign),
                Rem(sign),
                Min(sign),
                Max(sign),
                MulHigh(sign),
                Extend(sign),
                Extend(sign),
                Extend(sign),
                Extend(sign),
            ]),
        };
        let operands = match op {
            Compare(..) | Truncate => vec![other; op.arity()],
            Extend(_) => vec![self.pick(&[other, other, half, Type::Bool])],
            Shl | Shr(_) => vec![ty, Type::I32],
            Select => vec![Type::Bool, ty, ty],
            Pack => vec![half; 2],
            _ => vec![ty; op.arity()],
        };
        if op.accepts(ty, &operands) { (op, operands) } else { self.operation(ty) }
    }

    fn expression(&mut self, ty: Type, depth: u32) -> (Expr, u64) {
        if ty != Type::Bool && (depth == 0 || self.next().is_multiple_of(7)) {
            return self.leaf(ty);
        }
        let (op, types) = self.operation(ty);
        let (operands, mut values): (Vec<Expr>, Vec<u64>) =
            types.iter().map(|&ty| self.expression(ty, depth.saturating_sub(1))).unzip();
        values.resize(3, 0);
        let (a, b) = (types[0].number(values[0], Sign::Signed), types[0].number(values[1], Sign::Signed));
        let bits = eval::eval(op, ty, types[0], [values[0], values[1], values[2]]).unwrap();
        let exact = match op {
            Op::Div(_) | Op::Rem(_) if b == 0 || (b == -1 && a == -(1 << (ty.bits() - 1))) => return self.leaf(ty),
            Op::Add => Some(a + b),
            Op::Sub => Some(a - b),
            Op::Mul => Some(a * b),
            Op::Neg => Some(-a),
            Op::Abs => Some(a.abs()),
            _ => None,
        };
        let facts = Facts {
            non_negative: ty.signed(bits) >= 0 && self.pick(&[true, false]),
            no_overflow: exact == Some(ty.signed(bits).into()) && self.pick(&[true, true, false]),
            count_in_range: values[1] < ty.bits().into(),
        };
        (self.kernel.with_facts(self.kernel.op(op, ty, &operands), facts), bits)
    }
}

#[test]
fn printed_integers_compute_what_the_tree_does() {
    let mut generator = Generator { kernel: Kernel::default(), state: 0x2545_f491_4f6c_dd1d, parameters: Vec::new() };
    let out = generator.kernel.parameter("out", SourceType::pointer(SourceType::scalar(Type::I64, Sign::Unsigned)));
    let mut arguments = String::new();
    for (ty, sign) in TYPES.repeat(5).into_iter().flat_map(|ty| SIGNS.map(|sign| (ty, sign))) {
        let (parameter, bits) = (generator.kernel.parameter("p", SourceType::scalar(ty, sign)), generator.bits(ty));
        write!(arguments, ", {bits}ull").unwrap();
        generator.parameters.push((parameter, bits));
    }
    let (mut statements, mut expected) = (Vec::new(), Vec::new());
    for at in 0..EXPRESSIONS {
        let (ty, sign) = (generator.pick(&TYPES), generator.pick(&SIGNS));
        let (expr, bits) = generator.expression(ty, 1 + at as u32 % 4);
        let kernel = &generator.kernel;
        let wide = if ty == Type::I64 { expr } else { kernel.op(Op::Extend(sign), Type::I64, &[expr]) };
        statements.push(store(
            Access::plain(Space::Global, Type::I64),
            kernel.element(out, 8, kernel.int(at as i32)),
            wide,
        ));
        expected.push(ty.number(bits, sign) as u64);
    }
    let code = generator.kernel.file(statements);
    let main = format!(
        "ull out[{EXPRESSIONS}]; int main() {{ k(out{arguments}); for (ull x : out) printf(\"%llu\\n\", x); }}"
    );
    let program = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("integers");
    std::fs::write(program.with_extension("cpp"), format!("{PRELUDE}{code}{main}")).unwrap();
    let checks = ["-std=c++17", "-Werror=parentheses", "-fsanitize=signed-integer-overflow,shift-exponent", "-o"];
    let built = Command::new("c++").args(checks).arg(&program).arg(program.with_extension("cpp")).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    let ran = Command::new(&program).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&ran.stderr), "");
    let found: Vec<u64> = String::from_utf8(ran.stdout).unwrap().lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(found.len(), EXPRESSIONS);
    let statement = |at: usize| code.split(';').find(|it| it.contains(&format!("out[{at}] "))).unwrap();
    let wrong: Vec<&str> = (0..EXPRESSIONS).filter(|&at| found[at] != expected[at]).map(statement).collect();
    assert!(wrong.is_empty(), "{}", wrong.concat());
}
