//! What an expression comes to. A float is its bits, and a condition is 0 or 1.

use reloom_analysis::{Code, Linear, Range, Substitution, commutes};
use reloom_ir::tree::{Expr, Kind, Variable};
use reloom_ir::{FloatMode, FloatRelation, Op, Relation, Rounding, Sign, Space, Type, eval};
use smallvec::SmallVec;

use super::{Comparison, Proved, Prover, STATEMENT_FUEL, TOO_LONG, require};

pub(super) type Values = SmallVec<[Linear; 2]>;

/// What a symbol stands for.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum Key {
    /// An id, a parameter, an address, or a variable before it is assigned.
    Input(Expr),
    Node(Kind, Type, Values),
    /// This many bytes at an address, after these effects.
    Memory(u32, Linear, Vec<u32>),
    /// One of an effect's results.
    Result(u32, usize),
}

/// Of a symbol that is a condition or a vector.
#[derive(Clone)]
pub(super) enum Meaning {
    Comparison(Box<Comparison>),
    All(Vec<Linear>),
    /// An odd number of these hold.
    Parity(Vec<Expr>),
    Lanes(Vec<Linear>),
}

pub(super) fn not(condition: &Linear) -> Linear {
    condition.times(-1).shifted(1)
}

impl Prover<'_, '_> {
    pub(super) fn start_statement(&mut self) {
        self.memo.clear();
        self.reserve = self.fuel.saturating_sub(STATEMENT_FUEL);
    }

    pub(super) fn value(&mut self, expr: Expr) -> Proved<Linear> {
        if let Some(bits) = self.source.as_bits(expr) {
            let ty = self.source.ty(expr);
            return Ok(ty.number(bits, if ty == Type::Bool { Sign::Unsigned } else { Sign::Signed }).into());
        }
        let summary = self.source.summary(expr);
        let is_invariant = !summary.has_variable && !summary.may_fault && (self.follower.is_some() || self.is_checked);
        if let Some(known) = if is_invariant { &self.invariants } else { &self.memo }.get(expr) {
            return Ok(known.clone());
        }
        require(self.fuel > self.reserve, TOO_LONG)?;
        self.fuel -= 1;
        let value = self.compute(expr)?;
        let value = self.reduced(value, self.source.ty(expr));
        if is_invariant { &mut self.invariants } else { &mut self.memo }.insert(expr, value.clone());
        Ok(value)
    }

    /// The normal form of a value of this type, under the case's equations.
    pub(super) fn reduced(&mut self, mut value: Linear, ty: Type) -> Linear {
        if ty == Type::Bool {
            let chosen = self.case.chosen.iter().find(|&&(atom, _)| value.factor_of(atom) != 0);
            return chosen.map_or(value.clone(), |&(atom, holds)| {
                (value.constant + value.factor_of(atom) * i128::from(holds)).into()
            });
        }
        let ty = ty.as_integer();
        value = self.terms.modulo(&value, ty);
        for (atom, equal) in &self.case.equations {
            let factor = value.factor_of(*atom);
            if factor != 0 && self.terms.ty(*atom) >= ty {
                value = value.plus(&Linear::atom(*atom), -factor).plus(equal, factor).wrapped(ty);
            }
        }
        value
    }

    pub(super) fn variable(&mut self, variable: Variable) -> Linear {
        self.state.variables.get(&variable).cloned().unwrap_or_else(|| {
            let read = self.source.read(variable);
            let input = self.input(read);
            self.reduced(input, self.source.ty(read))
        })
    }

    fn input(&mut self, leaf: Expr) -> Linear {
        let ty = self.source.ty(leaf);
        let joined = self.ranges.zip(self.source.as_variable(leaf)).and_then(|(ranges, it)| ranges.get(&it).copied());
        let range = joined.or_else(|| ty.is_integer().then(|| self.source.range(leaf)));
        self.symbol(Key::Input(leaf), ty, range)
    }

    /// The same symbol for the same key. A range that is given must hold in every case.
    pub(super) fn symbol(&mut self, key: Key, ty: Type, range: Option<Range>) -> Linear {
        let terms = &mut self.terms;
        Linear::atom(*self.symbols.entry(key).or_insert_with(|| unknown(terms, ty, range)))
    }

    #[inline(never)]
    fn compute(&mut self, expr: Expr) -> Proved<Linear> {
        let node = self.source[expr].clone();
        let (ty, operands) = (node.ty, &node.operands[..]);
        match (node.kind, operands) {
            (Kind::Variable(variable), _) => return Ok(self.variable(variable)),
            (_, []) => return Ok(self.input(expr)),
            (Kind::Op(Op::Select), &[condition, then, otherwise]) => return self.either(condition, [then, otherwise]),
            // Each of two pointers has indices of its own.
            (Kind::Load(_), &[address])
                if let Kind::Element(_) = self.source[address].kind
                    && let base = self.source[address].operands[0]
                    && let Some([condition, then, otherwise]) = self.source.operands_of(base, Op::Select) =>
            {
                let through = |pointer| self.source.substitute(expr, &mut Substitution::from_iter([(base, pointer)]));
                let loads = [then, otherwise].map(through);
                return self.either(condition, loads);
            }
            (Kind::Op(join @ (Op::And | Op::Or)), &[first, second]) if ty == Type::Bool => {
                let oriented = |value: Linear| if join == Op::And { value } else { not(&value) };
                let first = oriented(self.value(first)?);
                let (mark, second) = (self.certain.len(), oriented(self.under(&first, second)?));
                if first.as_constant().is_none() {
                    self.certain.truncate(mark);
                }
                return Ok(oriented(self.all([first, second])));
            }
            _ => {}
        }
        let values: Values = operands.iter().map(|&it| self.value(it)).collect::<Proved<_>>()?;
        Ok(match node.kind {
            Kind::Load(access) if access.space != Space::Parameter => self.load(access, operands[0], &values[0])?,
            Kind::Vector => self.vector(ty, values),
            Kind::Lane(lane)
                if let Some((vector, 1)) = values[0].sole_term().filter(|_| values[0].constant == 0)
                    && let Some(Meaning::Lanes(lanes)) = self.meanings.get(&vector) =>
            {
                lanes[usize::from(lane)].clone()
            }
            Kind::Member(offset) => values[0].clone().shifted(offset.into()),
            Kind::Element(size) => {
                let index = self.sign_extended(operands[1], &values[1], ty);
                values[0].clone().plus(&index, size.into())
            }
            Kind::Op(Op::Extend(Sign::Signed)) => self.sign_extended(operands[0], &values[0], ty),
            Kind::Op(op) => self.operation(op, ty, self.source.ty(operands[0]), values)?,
            kind => self.symbol(Key::Node(kind, ty.as_integer(), values), ty, None),
        })
    }

    pub(super) fn vector(&mut self, ty: Type, lanes: Values) -> Linear {
        self.with_meaning(Key::Node(Kind::Vector, ty.as_integer(), lanes.clone()), ty, Meaning::Lanes(lanes.into_vec()))
    }

    fn either(&mut self, condition: Expr, [then, otherwise]: [Expr; 2]) -> Proved<Linear> {
        let (condition, ty) = (self.value(condition)?, self.source.ty(then));
        if let Some(holds) = condition.as_constant() {
            return self.value(if holds == 1 { then } else { otherwise });
        }
        let (first, then) = (self.certain.len(), self.under(&condition, then)?);
        let (second, otherwise) = (self.certain.len(), self.under(&not(&condition), otherwise)?);
        self.join_risks([first, second])?;
        Ok(self.select(&condition, then, otherwise, ty))
    }

    fn sign_extended(&mut self, word: Expr, value: &Linear, ty: Type) -> Linear {
        let extended = self.resized(value, self.source.ty(word), ty, Sign::Signed);
        if let Some((atom, 1)) = extended.sole_term()
            && self.terms.as_wrapped(atom).is_some_and(|(_, sign)| sign == Sign::Signed)
            && self.source.ty(word) == Type::I32
        {
            let sum = self.source.sum(word);
            let digits = self.source.with_remainders(&sum);
            self.plain_indices.extend(self.source.is_plain_index(&digits).then_some(atom));
        }
        extended
    }

    /// An operand that is evaluated only where the guard holds. Where it never does, any value will do.
    fn under(&mut self, guard: &Linear, operand: Expr) -> Proved<Linear> {
        match guard.as_constant() {
            Some(0) => return Ok(Linear::default()),
            Some(_) => return self.value(operand),
            None => {}
        }
        let (depth, known) = (self.guards.len(), self.memo.len());
        self.guards.extend(self.conjuncts(guard));
        let value = self.value(operand);
        self.guards.truncate(depth);
        self.memo.truncate(known);
        value
    }

    pub(super) fn conjuncts(&self, condition: &Linear) -> Vec<Linear> {
        match condition.sole_term() {
            Some((atom, 1)) if let Some(Meaning::All(parts)) = self.meanings.get(&atom) => parts.clone(),
            _ => vec![condition.clone()],
        }
    }

    fn all(&mut self, conditions: [Linear; 2]) -> Linear {
        let mut parts: Vec<Linear> = conditions.iter().flat_map(|it| self.conjuncts(it)).collect();
        parts.retain(|it| it.as_constant() != Some(1));
        parts.sort_unstable();
        parts.dedup();
        match &parts[..] {
            _ if parts.iter().any(|it| it.as_constant() == Some(0) || parts.contains(&not(it))) => 0.into(),
            [] => 1.into(),
            [only] => only.clone(),
            _ => {
                let key = Key::Node(Kind::Op(Op::And), Type::Bool, parts.iter().cloned().collect());
                self.condition(key, Meaning::All(parts))
            }
        }
    }

    pub(super) fn condition(&mut self, key: Key, meaning: Meaning) -> Linear {
        self.with_meaning(key, Type::Bool, meaning)
    }

    fn with_meaning(&mut self, key: Key, ty: Type, meaning: Meaning) -> Linear {
        let symbol = self.symbol(key, ty, None);
        self.meanings.extend(symbol.atoms().next().map(|atom| (atom, meaning)));
        symbol
    }

    /// Whether the value is a condition, perhaps widened.
    pub(super) fn is_condition(&mut self, value: &Linear) -> bool {
        match value.sole_term() {
            Some((atom, factor)) => {
                matches!((factor, value.constant), (1, 0) | (-1, 1)) && self.terms.range(atom) == Range::below(2)
            }
            None => matches!(value.as_constant(), Some(0 | 1)),
        }
    }

    fn parity(&mut self, a: &Linear, b: &Linear) -> Linear {
        let mut atoms: Vec<Expr> = Vec::new();
        for atom in a.atoms().chain(b.atoms()) {
            let parts =
                if let Some(Meaning::Parity(parts)) = self.meanings.get(&atom) { parts.clone() } else { vec![atom] };
            for part in parts {
                match atoms.binary_search(&part) {
                    Ok(at) => _ = atoms.remove(at),
                    Err(at) => atoms.insert(at, part),
                }
            }
        }
        let odd = match atoms[..] {
            [] => Linear::default(),
            [only] => Linear::atom(only),
            _ => {
                let key = Key::Node(Kind::Op(Op::Xor), Type::Bool, atoms.iter().map(|&it| Linear::atom(it)).collect());
                self.condition(key, Meaning::Parity(atoms))
            }
        };
        if a.constant == b.constant { odd } else { not(&odd) }
    }

    pub(super) fn select(&mut self, condition: &Linear, then: Linear, otherwise: Linear, ty: Type) -> Linear {
        match condition.as_constant() {
            Some(holds) => return if holds == 1 { then } else { otherwise },
            None if then == otherwise => return then,
            None if condition.constant == 1 => return self.select(&not(condition), otherwise, then, ty),
            None => {}
        }
        if self.is_condition(&then) && self.is_condition(&otherwise) {
            return match (then.as_constant(), otherwise.as_constant()) {
                (_, Some(0)) => self.all([condition.clone(), then]),
                (_, Some(_)) => not(&self.all([condition.clone(), not(&then)])),
                (Some(0), _) => self.all([not(condition), otherwise]),
                (Some(_), _) => not(&self.all([not(condition), not(&otherwise)])),
                (None, None) => {
                    let differ = self.parity(&then, &otherwise);
                    let flips = self.all([condition.clone(), differ]);
                    self.parity(&otherwise, &flips)
                }
            };
        }
        // `c ? x + 1 : x` and `x + c` are one value.
        let (ty, excess) = (ty.as_integer(), then.minus(&otherwise).wrapped(ty.as_integer()));
        let added = match excess.as_constant() {
            Some(constant) => condition.times(constant),
            None => {
                let range = Some(self.terms.range_of_sum(&excess).union(Range::just(0)));
                let key = Key::Node(Kind::Op(Op::Select), ty, [condition.clone(), excess].into());
                self.symbol(key, ty, range.filter(|it| it.is_within(Range::of(ty))))
            }
        };
        otherwise.plus(&added, 1).wrapped(ty)
    }

    fn operation(&mut self, op: Op, ty: Type, from: Type, values: Values) -> Proved<Linear> {
        let divides = matches!(op, Op::Div(_) | Op::Rem(_));
        require(!divides || values[1] != 0.into(), "a divisor is zero")?;
        if !ty.is_float()
            && !matches!(op, Op::Shl | Op::Shr(_))
            && let Some(result) = folded(op, ty, from, &values)
        {
            return Ok(result);
        }
        if divides && values[1].as_constant().is_none() {
            self.risk(&values[1])?;
        }
        Ok(match op {
            Op::Bitcast => values[0].clone(),
            Op::Not if ty == Type::Bool => not(&values[0]),
            Op::Xor if ty == Type::Bool => self.parity(&values[0], &values[1]),
            Op::FCompare(test) => self.compare_floats(test, from, values),
            _ if ty.is_float() && from == ty => self.float(op, ty, values),
            _ if let Some(value) = self.integer(op, ty, from, &values) => value,
            _ => self.opaque(op, ty, from, values),
        })
    }

    /// A result of which only its range is known.
    pub(super) fn opaque(&mut self, op: Op, ty: Type, from: Type, mut values: Values) -> Linear {
        if commutes(Kind::Op(op)) || matches!(op, Op::And | Op::Or) {
            values[..2].sort_unstable();
        }
        if let Op::FAdd(_) | Op::FMul(_) | Op::IntToFloat(..) = op
            && let Some(folded) = folded(op, ty, from, &values)
        {
            return folded.wrapped(ty.as_integer());
        }
        let terms = &mut self.terms;
        let operand = |at: usize| {
            let whole = Range::of(if at > 0 && matches!(op, Op::Shl | Op::Shr(_)) { Type::I32 } else { from });
            Some(terms.range_of_sum(&values[at])).filter(|it| it.is_within(whole)).unwrap_or(whole)
        };
        let range = if ty.is_integer() { Range::of_operation(op, ty, from, operand) } else { None };
        // Operands of two widths may have one sum.
        values.push(i128::from(from as u8).into());
        self.symbol(Key::Node(Kind::Op(op), ty, values), ty, range.filter(|it| it.is_within(Range::of(ty))))
    }

    fn float(&mut self, op: Op, ty: Type, mut values: Values) -> Linear {
        let width = ty.as_integer();
        let negated = |value: &Linear| value.clone().shifted(1 << (ty.bits() - 1)).wrapped(width);
        let contracts = !self.source.options.exact;
        let strict = |mode: FloatMode| FloatMode { contract: mode.contract && !contracts, ..mode };
        match op {
            Op::FNeg => negated(&values[0]),
            Op::FSub(mode) => self.float(Op::FAdd(mode), ty, [values[0].clone(), negated(&values[1])].into()),
            Op::FAdd(mode) => self.opaque(Op::FAdd(strict(mode)), ty, ty, values),
            // Contraction is left to the compiler, which may have fused some copies and not others.
            Op::Fma(FloatMode::STRICT) if contracts => {
                let addend = values.remove(2);
                let product = self.float(Op::FMul(FloatMode::STRICT), ty, values);
                self.opaque(Op::FAdd(FloatMode::STRICT), ty, ty, [product, addend].into())
            }
            // Compilers move a negation from one factor to the other, or out of the product.
            Op::FMul(mode) | Op::FDiv(mode) if mode.rounding == Rounding::Nearest => {
                let is_negative = (values[0].constant < 0) != (values[1].constant < 0);
                values.iter_mut().filter(|it| it.constant < 0).for_each(|it| *it = negated(it));
                let op = if op == Op::FMul(mode) { Op::FMul(strict(mode)) } else { op };
                let magnitude = self.opaque(op, ty, ty, values);
                if is_negative { negated(&magnitude) } else { magnitude }
            }
            _ => self.opaque(op, ty, ty, values),
        }
    }

    fn compare_floats(&mut self, test: FloatRelation, from: Type, mut values: Values) -> Linear {
        if test.unordered {
            return not(&self.compare_floats(test.negated(), from, values));
        }
        let mut relation: Relation = test.relation;
        if values[0] > values[1] {
            values.swap(0, 1);
            relation = relation.swapped();
        }
        self.opaque(Op::FCompare(FloatRelation { relation, ..test }), Type::Bool, from, values)
    }
}

/// The result, if every operand is constant.
fn folded(op: Op, ty: Type, from: Type, values: &[Linear]) -> Option<Linear> {
    let constants: Vec<i128> = values.iter().map(Linear::as_constant).collect::<Option<_>>()?;
    let bits = std::array::from_fn(|at| constants.get(at).map_or(0, |&it| it as u64 & from.mask()));
    Some(i128::from(eval::eval(op, ty, from, bits)?).into())
}

/// A new atom for a value of this type.
pub(super) fn unknown(terms: &mut Code, ty: Type, range: Option<Range>) -> Expr {
    let whole = if ty == Type::Bool { Range::below(2) } else { Range::of(ty.as_integer()) };
    let variable = terms.counter(if ty.bits() == 64 { Type::I64 } else { Type::I32 }, range.unwrap_or(whole));
    terms.read(variable)
}
