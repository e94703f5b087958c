//! Undoes the scalar replacement of a wide access that was read or filled lane by lane.
//!
//! `*p = {f(v.x), f(v.y), ...}` becomes `*a = v; r[0] = f(a[0]); r[1] = f(a[1]); ...; *p = *r;`, which can be rolled up.

use std::collections::BTreeMap;
use std::ops::Range;

use reloom_analysis::{Code, ExprMap, Footprint, Substitution, expressions_in, for_each_list};
use reloom_ir::tree::{Array, Declaration, Expr, Kind, Scalar, SourceType, Statement, StatementKind};
use reloom_ir::{Access, Effect, Local, LocalId, Op, Sign, Space, Symbol, Type};

use super::packs::as_packed;

/// In names, numbers and operators. A loop costs more than the lanes of a shorter store.
const SHORTEST_STORE: u32 = 40;
/// Two lanes are a pair, such as a complex number, more often than a loop.
const FEWEST_LANES: u8 = 4;

/// What a reader pays for `word >> i * 16` in place of an element.
const SHIFTED_HALF: usize = 12;

/// How finely a wide access is cut.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Grain {
    Lanes,
    /// A lane that holds two 16-bit floats gives two elements.
    Halves,
}

/// The grains that are worth trying.
pub(super) fn grains(code: &Code, statements: &[Statement]) -> Vec<Grain> {
    let nodes = code.reachable(expressions_in(statements));
    let has_lanes = nodes.iter().any(|&it| wide_source(code, it).is_some() || is_long_vector(code, it));
    let has_halves = nodes.iter().any(|&it| as_half(code, it).is_some_and(|it| wide_source(code, it.word).is_some()));
    [(Grain::Lanes, has_lanes), (Grain::Halves, has_halves)]
        .into_iter()
        .filter(|&(_, has)| has)
        .map(|(it, _)| it)
        .collect()
}

/// For the halves that a loop picks from a word by its counter.
pub(super) fn price_of_shifts(code: &Code, statements: &[Statement]) -> usize {
    let is_shifted =
        |word: Expr| code.operands_of(word, Op::Shr(Sign::Unsigned)).is_some_and(|[_, by]| code.as_bits(by).is_none());
    let halves = code.reachable(expressions_in(statements)).into_iter().filter_map(|it| as_half(code, it));
    SHIFTED_HALF * halves.filter(|it| is_shifted(it.word)).count()
}

pub(super) fn to_arrays(code: &mut Code, statements: &mut Vec<Statement>, grain: Grain) {
    let mut halves: ExprMap<Type> = ExprMap::default();
    for node in code.reachable(expressions_in(statements)) {
        let source = as_half(code, node).and_then(|it| wide_source(code, it.word));
        halves.extend(source.map(|it| (it, code.ty(node))));
    }
    for_each_list(statements, &mut |list| {
        for statement in std::mem::take(list) {
            fill_by_lanes(code, statement, grain, list);
        }
    });
    Reader { code, grain, halves }.list(statements);
}

/// Arrays of one type whose lives do not overlap become one, so that copies of a body use the same.
pub(super) fn reuse_arrays(code: &mut Code, statements: &mut [Statement]) {
    let mut lives = BTreeMap::new();
    note_lives(code, statements, &mut 0, &mut lives);
    let mut lives: Vec<(LocalId, Range<usize>)> = lives.into_iter().collect();
    lives.sort_by_key(|(_, life)| life.start);
    let (mut kept, mut names): (Vec<(LocalId, usize)>, _) = (Vec::new(), Substitution::default());
    for (id, life) in lives {
        let locals = &code.tree.locals;
        match kept.iter_mut().find(|(other, end)| *end <= life.start && locals[*other] == locals[id]) {
            Some((other, end)) => {
                let [old, new] = [id, *other].map(|it| code.op(Op::Address(Symbol::Local(it)), Type::I64, &[]));
                names.insert(old, new);
                *end = life.end;
            }
            None => kept.push((id, life.end)),
        }
    }
    code.substitute_all(statements, &mut names);
}

/// Each array is filled before it is read, so it lives from its first mention to its last, and round any loop between.
fn note_lives(
    code: &Code,
    statements: &[Statement],
    position: &mut usize,
    lives: &mut BTreeMap<LocalId, Range<usize>>,
) {
    for statement in statements {
        let start = *position;
        *position += 1;
        for id in code
            .reachable(statement.expressions())
            .into_iter()
            .filter_map(|it| as_packed(code, it).filter(|&id| code.hints.vectors.contains(id)))
        {
            lives.entry(id).or_insert(start..start).end = *position;
        }
        statement.bodies().into_iter().for_each(|body| note_lives(code, body, position, lives));
        if matches!(statement.kind, StatementKind::Loop(_)) {
            lives.values_mut().filter(|it| it.start < start && it.end > start).for_each(|it| it.end = *position);
        }
    }
}

/// The vector of which this is a lane.
pub(super) fn wide_source(code: &Code, lane: Expr) -> Option<Expr> {
    let vector = *code[lane].operands.first().filter(|_| matches!(code[lane].kind, Kind::Lane(_)))?;
    (code.lanes(vector) >= FEWEST_LANES).then_some(vector)
}

fn is_long_vector(code: &Code, value: Expr) -> bool {
    code[value].kind == Kind::Vector && code.lanes(value) >= FEWEST_LANES && code.size(value) >= SHORTEST_STORE
}

struct Half {
    word: Expr,
    is_high: bool,
}

fn as_half(code: &Code, value: Expr) -> Option<Half> {
    let [bits] = code.operands_of(value, Op::Bitcast).filter(|_| matches!(code.ty(value), Type::F16 | Type::BF16))?;
    let [part] = code.operands_of(bits, Op::Truncate).filter(|&[it]| code.ty(it) == Type::I32)?;
    Some(match code.with_constant(part, Op::Shr(Sign::Unsigned)) {
        Some((word, 16)) => Half { word, is_high: true },
        _ => Half { word: part, is_high: false },
    })
}

/// The two 16-bit floats that make up a word.
fn as_pair(code: &Code, word: Expr) -> Option<[Expr; 2]> {
    let [Some([low]), Some([high])] = code.operands_of(word, Op::Pack)?.map(|it| code.operands_of(it, Op::Bitcast))
    else {
        return None;
    };
    (code.ty(low) == code.ty(high) && code.ty(low).bits() == 16).then_some([low, high])
}

/// An array that holds a vector.
struct Held {
    base: Expr,
    whole: Access,
}

impl Held {
    /// `half` is the type of the 16-bit floats that the lanes hold, if they do.
    fn new(code: &mut Code, name: &str, vector: Expr, half: Option<Type>, grain: Grain) -> Self {
        let whole = Access { lanes: code.lanes(vector), ..Access::plain(Space::Local, code.ty(vector)) };
        let element = match half {
            Some(ty) if grain == Grain::Lanes => SourceType::Vector(Scalar::new(ty, Sign::Signed), 2),
            Some(ty) => SourceType::scalar(ty, Sign::Signed),
            None => SourceType::scalar(whole.ty, if whole.ty.is_float() { Sign::Signed } else { Sign::Unsigned }),
        };
        let length = u64::from(whole.bytes()) / element.size();
        let declaration = Declaration { name: name.into(), ty: SourceType::Array(Box::new(element), length) };
        let layout = Local { size: whole.bytes(), align: whole.bytes() };
        let id = code.tree.locals.push(Array { layout, declaration, zeroed: false });
        code.hints.vectors.insert(id);
        code.hints.packed.insert(id);
        Self { base: code.op(Op::Address(Symbol::Local(id)), Type::I64, &[]), whole }
    }

    fn element(&self, code: &mut Code, ty: Type, index: usize) -> (Access, Expr) {
        let index = code.int(index as i128);
        (Access::plain(Space::Local, ty), code.element(self.base, ty.bytes(), index))
    }

    fn load(&self, code: &mut Code, ty: Type, index: usize) -> Expr {
        let (access, address) = self.element(code, ty, index);
        code.load(access, address)
    }

    fn start(&self, code: &mut Code) -> Expr {
        let zero = code.int(0);
        code.element(self.base, self.whole.bytes(), zero)
    }
}

fn store(access: Access, address: Expr, value: Expr) -> Statement {
    StatementKind::Effect { effect: Effect::Store(access), operands: vec![address, value], results: Vec::new() }.into()
}

fn fill_by_lanes(code: &mut Code, mut statement: Statement, grain: Grain, list: &mut Vec<Statement>) {
    if let StatementKind::Effect { effect: Effect::Store(_), operands, .. } = &mut statement.kind
        && is_long_vector(code, operands[1])
    {
        let mut parts = code[operands[1]].operands.to_vec();
        let pairs: Option<Vec<[Expr; 2]>> = parts.iter().map(|&it| as_pair(code, it)).collect();
        let half = pairs.as_ref().map(|it| code.ty(it[0][0]));
        if let Some(pairs) = pairs.filter(|_| grain == Grain::Halves) {
            parts = pairs.concat();
        }
        let held = Held::new(code, "result", operands[1], half, grain);
        for (index, part) in parts.into_iter().enumerate() {
            let (access, address) = held.element(code, code.ty(part), index);
            list.push(Statement { lines: code.tree.expressions.lines(part).clone(), ..store(access, address, part) });
        }
        let start = held.start(code);
        operands[1] = code.load(held.whole, start);
    }
    list.push(statement);
}

struct Reader<'a, 'm> {
    code: &'a mut Code<'m>,
    grain: Grain,
    halves: ExprMap<Type>,
}

/// A vector that has been copied to an array, for as long as it keeps its value.
struct Copied {
    vector: Expr,
    held: Held,
    footprint: Footprint,
}

impl Reader<'_, '_> {
    /// Each vector is copied ahead of the first statement that is certain to take a lane of it.
    fn list(&mut self, statements: &mut Vec<Statement>) {
        let mut copies: Vec<Copied> = Vec::new();
        for mut statement in std::mem::take(statements) {
            let certain = self.code.certain_nodes(statement.expressions());
            let is_loop = matches!(statement.kind, StatementKind::Loop(_));
            let mut vectors: Vec<Expr> =
                certain.keys().filter_map(|it| wide_source(self.code, it)).filter(|_| !is_loop).collect();
            vectors.sort_unstable();
            for vector in vectors {
                if copies.iter().all(|it| it.vector != vector) {
                    let held = Held::new(self.code, "items", vector, self.halves.get(vector).copied(), self.grain);
                    let copy = store(held.whole, held.start(self.code), vector);
                    let footprint = self.code.footprint(std::slice::from_ref(&copy));
                    statements.push(Statement { lines: self.code.tree.expressions.lines(vector).clone(), ..copy });
                    copies.push(Copied { vector, held, footprint });
                }
            }
            if !copies.is_empty() {
                let own = self.code.footprint(std::slice::from_ref(&statement));
                let lasts: Vec<bool> = copies.iter().map(|it| !self.code.disturbs(&own, &it.footprint)).collect();
                let is_simple = !statement.is_compound();
                let usable = copies.iter().zip(&lasts).filter(|&(_, &lasts)| lasts || is_simple);
                self.read_arrays(&mut statement, &usable.map(|(it, _)| it).collect::<Vec<_>>());
                let mut lasts = lasts.into_iter();
                copies.retain(|_| lasts.next() == Some(true));
            }
            statement.bodies_mut().into_iter().for_each(|body| self.list(body));
            statements.push(statement);
        }
    }

    fn read_arrays(&mut self, statement: &mut Statement, copies: &[&Copied]) {
        let (code, whole) = (&mut *self.code, std::slice::from_mut(statement));
        let place = |code: &Code, lane: Expr| {
            let (Kind::Lane(index), vector) = (code[lane].kind, wide_source(code, lane)?) else { return None };
            Some((&copies.iter().find(|it| it.vector == vector)?.held, usize::from(index)))
        };
        let mut loads = Substitution::default();
        for node in code.reachable(expressions_in(whole)) {
            let half = as_half(code, node).filter(|_| self.grain == Grain::Halves);
            let of_half =
                half.and_then(|it| place(code, it.word).map(|(held, lane)| (held, 2 * lane + usize::from(it.is_high))));
            if let Some((held, index)) = of_half.or(place(code, node)) {
                let load = held.load(code, code.ty(node), index);
                loads.insert(node, code.inherit(node, load));
            }
        }
        code.substitute_all(whole, &mut loads);
    }
}
