//! Finds which values are pointers, and turns a pointer that moves within one object back into an index.
//!
//! `p = a; do { *p = 0; p += 4; } while (...)` becomes `i = 0; do { a[i] = 0; i += 1; } while (...)`.

use std::collections::BTreeMap;

use reloom_analysis::{Code, Definitions, Linear, Substitution, definitions, gcd};
use reloom_ir::tree::{Expr, Kind, SourceType, Statement, StatementKind, Variable};
use reloom_ir::{Op, Parameter, Sign, Space, Type};
use rustc_hash::{FxHashMap, FxHashSet};

/// A shared address is traced to its symbol through this many variables, and so many values of each.
const DEEPEST_TRACE: u32 = 4;
const MOST_TRACED: usize = 4;
/// In bytes, as for a `float4`.
const WIDEST_ELEMENT: i128 = 16;
/// How many variables a pointer is followed through.
const MOST_COPIES: usize = 64;

/// Works back from each address to the one value in it that can be the pointer.
pub fn find(code: &mut Code, statements: &[Statement], declared: &[Option<SourceType>]) {
    let mut integers = FxHashSet::default();
    for (index, &parameter) in (0..).zip(&code.interface.parameters) {
        let value = code.op(Op::Parameter(index), Type::I64, &[]);
        match &declared[index as usize] {
            Some(SourceType::Pointer { .. }) => code.mark_pointer(value),
            Some(_) => _ = integers.insert(value),
            None if parameter == Parameter::Pointer => code.mark_pointer(value),
            None => {}
        }
    }
    let definitions = definitions(statements);
    let mut pending: Vec<Expr> = code.accesses(statements).into_iter().map(|it| it.address).rev().collect();
    let (mut seen, mut ambiguous) = (FxHashSet::default(), Vec::new());
    while let Some((address, may_guess)) =
        pending.pop().map(|it| (it, false)).or_else(|| ambiguous.pop().map(|it| (it, true)))
    {
        if !may_guess && !seen.insert(address) {
            continue;
        }
        let mut candidates = addends(code, address);
        candidates.retain(|it| !integers.contains(it));
        // Arithmetic on a null pointer is undefined, so what counts up from a constant is never the pointer.
        candidates.retain(|&it| !counts_from_constant(code, it, &definitions));
        if code.ty(address) == Type::I32 {
            candidates.retain(|&it| holds_shared_address(code, it, &definitions, DEEPEST_TRACE));
        }
        let base = match (candidates.iter().find(|&&it| code.is_pointer(it)), &candidates[..]) {
            (Some(&known), _) | (None, &[known]) => known,
            (None, &[first, ..]) if may_guess => first,
            (None, []) => continue,
            _ => {
                ambiguous.push(address);
                continue;
            }
        };
        match code[base].kind {
            Kind::Op(Op::Select) => pending.extend(&code[base].operands[1..]),
            Kind::Variable(variable) => pending.extend(definitions.get(&variable).into_iter().flatten().flatten()),
            _ => {}
        }
        code.mark_pointer(base);
    }
}

/// The values that are added, unscaled, to make an address.
fn addends(code: &Code, address: Expr) -> Vec<Expr> {
    let leading = |mut it: Expr| {
        while let Some([left, _]) = code.operands_of(it, Op::Sub) {
            it = left;
        }
        code.flatten(it, Op::Add)
    };
    let is_whole = |it: &Expr| {
        matches!(
            code[*it].kind,
            Kind::Variable(_) | Kind::Load(_) | Kind::Lane(_) | Kind::Op(Op::Parameter(_) | Op::Select)
        ) || code.is_pointer(*it)
    };
    code.flatten(address, Op::Add).into_iter().flat_map(leading).filter(is_whole).collect()
}

fn counts_from_constant(code: &Code, value: Expr, definitions: &Definitions) -> bool {
    let is_count = |source: Expr| {
        code.as_bits(source).is_some() || code.with_constant(source, Op::Add).is_some_and(|(old, _)| old == value)
    };
    let sources = code.as_variable(value).and_then(|it| definitions.get(&it));
    sources.is_some_and(|sources| sources.iter().all(|it| it.is_some_and(is_count)))
}

/// A 32-bit value is taken for a pointer only if it can be traced to a symbol.
fn holds_shared_address(code: &Code, value: Expr, definitions: &Definitions, depth: u32) -> bool {
    let sources: Vec<Expr> = match code[value].kind {
        _ if code.is_pointer(value) => return true,
        Kind::Variable(variable) if depth > 0 => {
            definitions.get(&variable).into_iter().flatten().flatten().copied().take(MOST_TRACED).collect()
        }
        _ => return false,
    };
    let mut parts = sources.into_iter().flat_map(|it| addends(code, it));
    parts.any(|it| it != value && holds_shared_address(code, it, definitions, depth - 1))
}

pub fn to_indices(code: &mut Code, statements: &mut [Statement]) {
    let mut offsets: BTreeMap<Variable, Vec<(Expr, Linear)>> = BTreeMap::new();
    for (variable, values) in definitions(statements) {
        let read = code.read(variable);
        if code.holds_pointer(read) && values.len() > 1 {
            let defined = values.into_iter().filter(|it| it.is_none_or(|it| code.op_of(it) != Some(Op::Undefined)));
            let parts: Option<Vec<_>> =
                defined.collect::<Vec<_>>().into_iter().map(|it| code.split_address(it?)).collect();
            offsets.extend(parts.map(|parts| (variable, parts)));
        }
    }
    let mut plans: FxHashMap<Variable, Plan> = FxHashMap::default();
    let mut reads = Substitution::default();
    for &variable in offsets.keys() {
        let Some((object, size)) = common_object(code, variable, &offsets) else { continue };
        let index = code.variable(code.ty(object));
        code.mark_counter(index);
        let (old, new) = (code.read(variable), code.read(index));
        reads.insert(old, code.element(object, size, new));
        plans.insert(variable, Plan { object, size, index });
        code.count("pointer to index");
    }
    code.substitute_all(statements, &mut reads);
    Statement::walk_mut(statements, &mut |statement| {
        let pairs = match &mut statement.kind {
            StatementKind::Assign(pairs) => pairs.iter_mut().collect(),
            StatementKind::Loop(it) => it.start.iter_mut().chain(&mut it.step).collect(),
            _ => Vec::new(),
        };
        for (variable, value) in pairs {
            if let Some(plan) = plans.get(variable) {
                (*variable, *value) = (plan.index, plan.index_of(code, *value));
            }
        }
    });
}

struct Plan {
    object: Expr,
    size: u32,
    index: Variable,
}

impl Plan {
    fn index_of(&self, code: &mut Code, address: Expr) -> Expr {
        let ty = code.tree.variables[self.index].ty;
        if code.op_of(address) == Some(Op::Undefined) {
            return code.op(Op::Undefined, ty, &[]);
        }
        let offset = code.sum(address).minus(&Linear::atom(self.object));
        if let Some(index) = offset.divided(self.size.into()) {
            return code.spell(&index, ty);
        }
        let (bytes, size) = (code.binary(Op::Sub, address, self.object), code.constant(code.ty(address), self.size));
        let index = code.binary(Op::Div(Sign::Signed), bytes, size);
        code.resize(index, ty, Sign::Signed)
    }
}

/// A parameter, a symbol, or a pointer in a struct that is a parameter.
fn is_fixed(code: &Code, pointer: Expr) -> bool {
    let is_field = matches!(code[pointer].kind, Kind::Load(access) if access.space == Space::Parameter);
    code[pointer].operands.is_empty() || is_field && !code.summary(pointer).has_variable
}

/// The one object that a variable points into, and the size of its steps.
fn common_object(
    code: &Code,
    variable: Variable,
    offsets: &BTreeMap<Variable, Vec<(Expr, Linear)>>,
) -> Option<(Expr, u32)> {
    let (mut pending, mut seen, mut object) = (vec![variable], FxHashSet::default(), None);
    let mut size = WIDEST_ELEMENT;
    while let Some(variable) = pending.pop() {
        for (base, offset) in offsets.get(&variable).filter(|_| seen.len() < MOST_COPIES)? {
            size = gcd(size, gcd(offset.stride(), offset.constant));
            match code.as_variable(*base) {
                Some(other) => pending.extend(seen.insert(other).then_some(other)),
                None if is_fixed(code, *base) && *object.get_or_insert(*base) == *base => {}
                None => return None,
            }
        }
    }
    object.map(|object| (object, size as u32))
}
