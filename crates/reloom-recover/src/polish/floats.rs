//! Undoes contraction, and says where a compiler must not redo it.
//!
//! `fma(a, b, c)` becomes `a * b + c`, unless the single rounding is the point. A multiplication or an addition that
//! the input forbids to fuse stays marked only where it could fuse.

use reloom_analysis::{Code, Substitution, definitions, expressions_in};
use reloom_ir::tree::{Expr, Kind, Statement, StatementKind, Variable};
use reloom_ir::{Approximation, Effect, FloatMode, Op, Rounding, Space, Type, eval};
use rustc_hash::FxHashSet;

/// Adding a constant this large rounds to a whole number.
const SMALLEST_ROUNDING_BIAS: f64 = 4_194_304.0;

pub fn spell(code: &mut Code, statements: &mut [Statement]) {
    let nodes = code.reachable(expressions_in(statements));
    let survey = Survey::new(code, statements, &nodes);
    let mut done = Substitution::default();
    for node in nodes {
        let rebuilt = code.map_operands(node, |_, operand| done[operand]);
        let new = respell(code, &survey, node, rebuilt).unwrap_or(rebuilt);
        done.insert(node, code.inherit(node, new));
    }
    code.substitute_all(statements, &mut done);
}

#[derive(Default)]
struct Survey {
    products: FxHashSet<(Expr, Expr)>,
    /// The values that an addition may use, at once or through a variable.
    added: FxHashSet<Expr>,
    /// The values that may be a product which is free to fuse.
    fusable: FxHashSet<Expr>,
    /// The values computed from a float's bits or from a rounded argument, as in a library function's body.
    delicate: FxHashSet<Expr>,
}

impl Survey {
    fn new(code: &mut Code, statements: &[Statement], nodes: &[Expr]) -> Self {
        let mut this = Self::default();
        let definitions = definitions(statements);
        let sources = |code: &Code, node: Expr| -> Vec<Expr> {
            match code[node].kind {
                Kind::Variable(variable) => {
                    definitions.get(&variable).into_iter().flatten().flatten().copied().collect()
                }
                Kind::Op(Op::FNeg | Op::Select | Op::Bitcast) | Kind::Lane(_) | Kind::Vector => {
                    code[node].operands.to_vec()
                }
                _ => Vec::new(),
            }
        };
        let mut returned: FxHashSet<Variable> = FxHashSet::default();
        Statement::walk(statements, &mut |it| match &it.kind {
            StatementKind::Effect { effect: Effect::Store(access), operands, .. } if access.space != Space::Global => {
                this.added.insert(operands[1]);
            }
            // A compiler may inline the call.
            StatementKind::Effect { effect: Effect::Call(_) | Effect::CallIndirect(_), operands, results } => {
                this.added.extend(operands);
                returned.extend(results);
            }
            StatementKind::Return(values) => this.added.extend(values),
            _ => {}
        });
        let mut pending: Vec<Expr> = this.added.drain().collect();
        for &node in nodes {
            let operands = &code[node].operands;
            match code.op_of(node) {
                Some(Op::FMul(_)) => _ = this.products.insert(ordered(code, operands[0], operands[1])),
                Some(Op::FAdd(_) | Op::FSub(_)) => pending.extend(operands),
                Some(Op::Fma(_)) => pending.push(operands[2]),
                _ => {}
            }
        }
        while let Some(node) = pending.pop() {
            if this.added.insert(node) {
                pending.extend(sources(code, node));
            }
        }
        for _ in 0..3 {
            for &node in nodes {
                let is_fusable = match code[node].kind {
                    Kind::Op(Op::FMul(mode)) => mode.contract,
                    Kind::Op(Op::Parameter(_)) => !code.interface.is_kernel,
                    Kind::Variable(variable) => returned.contains(&variable),
                    _ => false,
                };
                if is_fusable || sources(code, node).iter().any(|it| this.fusable.contains(it)) {
                    this.fusable.insert(node);
                }
                let inherits = match code[node].kind {
                    Kind::Op(Op::Library(_)) | Kind::Load(_) => false,
                    _ => code[node].operands.iter().chain(&sources(code, node)).any(|it| this.delicate.contains(it)),
                };
                if inherits || is_delicate(code, node) {
                    this.delicate.insert(node);
                }
            }
        }
        this
    }
}

fn is_delicate(code: &Code, node: Expr) -> bool {
    match code.op_of(node) {
        Some(Op::Bitcast) => {
            matches!(code.ty(node), Type::F32 | Type::F64)
                && !code[code[node].operands[0]].operands.is_empty()
                && !matches!(code[code[node].operands[0]].kind, Kind::Load(_))
        }
        Some(Op::RoundToWhole(rounding) | Op::FloatToInt(_, rounding)) => rounding == Rounding::Nearest,
        Some(Op::Approximate { function, .. }) => function == Approximation::Reciprocal,
        Some(Op::Fma(mode) | Op::FAdd(mode)) => {
            let bias = code[node]
                .operands
                .last()
                .and_then(|&it| code.as_bits(it))
                .map(|bits| eval::to_f64(code.ty(node), bits).abs());
            mode.rounding != Rounding::Nearest || bias.is_some_and(|it| it >= SMALLEST_ROUNDING_BIAS)
        }
        _ => false,
    }
}

fn unsigned(code: &Code, value: Expr) -> Expr {
    code.operands_of(value, Op::FNeg).map_or(value, |[it]| it)
}

fn ordered(code: &Code, a: Expr, b: Expr) -> (Expr, Expr) {
    let (a, b) = (unsigned(code, a), unsigned(code, b));
    (a.min(b), a.max(b))
}

/// `old` is the node as surveyed, and `new` the same with its operands respelt.
fn respell(code: &mut Code, survey: &Survey, old: Expr, new: Expr) -> Option<Expr> {
    let (ty, operands, exact) = (code.ty(new), code[new].operands.clone(), code.options.exact);
    let is_ordinary = |mode: FloatMode| FloatMode { contract: true, ..mode } == FloatMode::PLAIN;
    let plain_if = |free: bool| if free { FloatMode::PLAIN } else { FloatMode::STRICT };
    match code.op_of(old).filter(|_| code[new].kind == code[old].kind)? {
        Op::FMul(mode) if is_ordinary(mode) => {
            Some(code.op(Op::FMul(plain_if(mode.contract && !exact || !survey.added.contains(&old))), ty, &operands))
        }
        op @ (Op::FAdd(mode) | Op::FSub(mode)) if is_ordinary(mode) => {
            let could_fuse = !exact && code[old].operands.iter().any(|it| survey.fusable.contains(it));
            Some(add(code, operands[0], operands[1], matches!(op, Op::FSub(_)), plain_if(mode.contract || !could_fuse)))
        }
        Op::Fma(mode) if is_ordinary(mode) && !exact && ty.bits() >= 32 && !needs_one_rounding(code, survey, old) => {
            code.count("contraction");
            let (a, b) = (unsigned(code, operands[0]), unsigned(code, operands[1]));
            let (a, is_negative) = match negated_constant(code, b) {
                Some(positive) => (code.op(Op::FMul(FloatMode::PLAIN), ty, &[a, positive]), a == operands[0]),
                None => (code.op(Op::FMul(FloatMode::PLAIN), ty, &[a, b]), (a == operands[0]) != (b == operands[1])),
            };
            let product = code.inherit(old, a);
            let leads = is_negative || code.as_bits(operands[2]).is_none() && code.op_of(operands[2]) != Some(Op::FNeg);
            Some(if leads {
                add(code, operands[2], product, is_negative, FloatMode::PLAIN)
            } else {
                add(code, product, operands[2], false, FloatMode::PLAIN)
            })
        }
        _ => None,
    }
}

fn negated_constant(code: &mut Code, value: Expr) -> Option<Expr> {
    let ty = code.ty(value);
    let sign = 1 << (ty.bits() - 1);
    code.as_bits(value)
        .filter(|&bits| bits & sign != 0 && eval::to_f64(ty, bits).is_finite())
        .map(|bits| code.constant(ty, bits ^ sign))
}

/// `a + -b` is exactly `a - b`.
fn add(code: &mut Code, a: Expr, b: Expr, subtracts: bool, mode: FloatMode) -> Expr {
    let positive = negated_constant(code, b).unwrap_or(unsigned(code, b));
    code.op(if subtracts == (positive == b) { Op::FSub(mode) } else { Op::FAdd(mode) }, code.ty(a), &[a, positive])
}

fn needs_one_rounding(code: &Code, survey: &Survey, fma: Expr) -> bool {
    let &[a, b, c] = &code[fma].operands[..] else { return true };
    let is_residual = |factor: Expr| {
        let factor = unsigned(code, factor);
        let inverts = matches!(code.op_of(factor), Some(Op::FDiv(_) | Op::FSqrt(_) | Op::Approximate { .. }));
        inverts && code[factor].operands.first() == Some(&unsigned(code, c))
    };
    let is_scaled_addend = |factor: Expr| [a, b].contains(&unsigned(code, c)) && code.as_bits(factor).is_some();
    survey.delicate.contains(&fma)
        || survey.products.contains(&ordered(code, a, b))
        || is_residual(a)
        || is_residual(b)
        || is_scaled_addend(b)
}
