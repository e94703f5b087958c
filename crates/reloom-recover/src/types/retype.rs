//! Gives floats their type back where the input keeps them in untyped registers.
//!
//! Loads, stores, choices, shuffles and variables only pass bits along. Each connected group of them takes the type
//! that most of its sources and users have.

use reloom_analysis::{Code, ExprMap, Substitution, expressions_in};
use reloom_ir::tree::{Expr, Kind, Operands, Statement, StatementKind, Variable, VariableData};
use reloom_ir::{Access, Effect, Op, Type};
use rustc_hash::FxHashMap;

/// What a vote counts. Where bits come from, or how memory is declared, says more than how one user reads them.
const BY_ORIGIN: u32 = 4;
const BY_CAST: u32 = 3;

/// `declared` gives the scalar type of the memory at an address, if it is known.
pub fn retype(code: &mut Code, statements: &mut [Statement], declared: &dyn Fn(&mut Code, Expr) -> Option<Type>) {
    let mut groups = Groups::default();
    groups.survey(code, statements, declared);
    let mut retyper =
        Retyper { floats: groups.decide(), variables: FxHashMap::default(), done: Substitution::default() };
    Statement::walk_mut(statements, &mut |statement| retyper.statement(code, statement, declared));
}

fn passes_bits(code: &Code, expr: Expr) -> bool {
    let is_neutral = matches!(
        code[expr].kind,
        Kind::Variable(_) | Kind::Load(_) | Kind::Lane(_) | Kind::Vector | Kind::Op(Op::Select)
    );
    is_neutral && matches!(code.ty(expr), Type::I16 | Type::I32 | Type::I64)
}

#[derive(Default)]
struct Groups {
    parents: ExprMap<Expr>,
    /// A member, the type that it comes from or goes to, and how much that counts.
    votes: Vec<(Expr, Type, u32)>,
}

impl Groups {
    fn root(&mut self, member: Expr) -> Expr {
        let mut at = member;
        while let Some(&parent) = self.parents.get(at).filter(|&&parent| parent != at) {
            at = parent;
        }
        self.parents.insert(member, at);
        at
    }

    fn flows(&mut self, code: &Code, source: Expr, member: Expr) {
        match code.op_of(source) {
            _ if !passes_bits(code, member) => {}
            _ if passes_bits(code, source) => {
                let (a, b) = (self.root(source), self.root(member));
                self.parents.insert(a.max(b), a.min(b));
            }
            Some(Op::Constant(_) | Op::Undefined) => {}
            Some(Op::Bitcast) => self.votes.push((member, code.ty(code[source].operands[0]), BY_ORIGIN)),
            _ => self.votes.push((member, code.ty(source), BY_ORIGIN)),
        }
    }

    fn vote(&mut self, code: &Code, member: Expr, ty: Type, weight: u32) {
        if passes_bits(code, member) && ty.bits() == code.ty(member).bits() {
            self.votes.push((member, ty, weight));
        }
    }

    fn survey(
        &mut self,
        code: &mut Code,
        statements: &[Statement],
        declared: &dyn Fn(&mut Code, Expr) -> Option<Type>,
    ) {
        for expr in code.reachable(expressions_in(statements)) {
            let operands = code[expr].operands.clone();
            match code[expr].kind {
                Kind::Op(Op::Bitcast) => self.vote(code, operands[0], code.ty(expr), BY_CAST),
                Kind::Op(Op::Select) => operands[1..].iter().for_each(|&arm| self.flows(code, arm, expr)),
                Kind::Vector | Kind::Lane(_) => operands.iter().for_each(|&lane| self.flows(code, lane, expr)),
                kind => {
                    operands.iter().for_each(|&operand| self.vote(code, operand, code.ty(operand), 1));
                    if let Some(ty) = matches!(kind, Kind::Load(_)).then(|| declared(code, operands[0])).flatten() {
                        self.vote(code, expr, ty, BY_ORIGIN);
                    }
                }
            }
        }
        Statement::walk(statements, &mut |statement| match &statement.kind {
            StatementKind::Assign(pairs) => pairs.iter().for_each(|&(variable, value)| {
                let read = code.read(variable);
                self.flows(code, value, read);
            }),
            StatementKind::Effect { effect, operands, results } => {
                let results: Vec<Expr> = results.iter().map(|&it| code.read(it)).collect();
                let memory = effect.access().and_then(|_| declared(code, operands[0]));
                match (effect, &results[..]) {
                    (Effect::Shuffle(_), &[result]) => self.flows(code, operands[1], result),
                    (Effect::Store(_), _) => {
                        memory.into_iter().for_each(|ty| self.vote(code, operands[1], ty, BY_ORIGIN))
                    }
                    (Effect::Load(_), _) => {
                        memory.iter().zip(results).for_each(|(&ty, result)| self.vote(code, result, ty, BY_ORIGIN))
                    }
                    _ => results.iter().for_each(|&result| self.vote(code, result, code.ty(result), u32::MAX)),
                }
            }
            _ => statement.targets().into_iter().for_each(|counter| {
                let read = code.read(counter);
                self.vote(code, read, code.ty(read), u32::MAX);
            }),
        });
    }

    /// The float type of each member that is to have one.
    fn decide(mut self) -> ExprMap<Type> {
        let mut tallies: ExprMap<(i64, Option<Type>)> = ExprMap::default();
        for (member, ty, weight) in std::mem::take(&mut self.votes) {
            let (lead, float) = tallies.get_or_insert(self.root(member), (0, None));
            *lead += if ty.is_float() { weight.into() } else { -i64::from(weight) };
            *float = float.or(Some(ty).filter(|it| it.is_float()));
        }
        let members: Vec<Expr> = self.parents.keys().collect();
        let float_of = |member| {
            tallies.get(self.root(member)).and_then(|&(lead, float)| Some((member, float.filter(|_| lead >= 0)?)))
        };
        members.into_iter().filter_map(float_of).collect()
    }
}

struct Retyper {
    floats: ExprMap<Type>,
    variables: FxHashMap<Variable, Variable>,
    done: Substitution,
}

impl Retyper {
    fn variable(&mut self, code: &mut Code, old: Variable) -> Variable {
        let Some(&ty) = self.floats.get(code.read(old)) else { return old };
        *self.variables.entry(old).or_insert_with(|| {
            let new = code.tree.variables.push(VariableData { ty, ..code.tree.variables[old].clone() });
            if code.hints.guarded.contains(old) {
                code.hints.guarded.insert(new);
            }
            new
        })
    }

    /// A scalar keeps its type, under a bitcast that its users cancel. A vector takes the new type.
    fn expression(&mut self, code: &mut Code, expr: Expr) -> Expr {
        if let Some(&done) = self.done.get(expr) {
            return done;
        }
        let new = match self.floats.get(expr).copied() {
            None => code.map_operands(expr, |code, operand| self.expression(code, operand)),
            Some(ty) => {
                let mut operands: Operands =
                    code[expr].operands.clone().into_iter().map(|it| self.expression(code, it)).collect();
                let (kind, passed) = match code[expr].kind {
                    Kind::Variable(variable) => (Kind::Variable(self.variable(code, variable)), 0..0),
                    Kind::Load(access) => (Kind::Load(Access { ty, ..access }), 0..0),
                    kind @ Kind::Lane(_) => (kind, 0..0),
                    kind => (kind, usize::from(kind != Kind::Vector)..operands.len()),
                };
                operands[passed].iter_mut().for_each(|it| *it = code.bitcast(*it, ty));
                let float = code.make(kind, ty, &operands);
                code.inherit(expr, float);
                if code.lanes(float) > 1 { float } else { code.bitcast(float, code.ty(expr)) }
            }
        };
        self.done.insert(expr, new);
        new
    }

    fn statement(
        &mut self,
        code: &mut Code,
        statement: &mut Statement,
        declared: &dyn Fn(&mut Code, Expr) -> Option<Type>,
    ) {
        statement.expressions_mut().into_iter().for_each(|it| *it = self.expression(code, *it));
        match &mut statement.kind {
            StatementKind::Assign(pairs) => pairs.iter_mut().for_each(|(variable, value)| {
                *variable = self.variable(code, *variable);
                *value = code.bitcast(*value, code.tree.variables[*variable].ty);
            }),
            StatementKind::Effect { effect, operands, results } => {
                results.iter_mut().for_each(|it| *it = self.variable(code, *it));
                let ty = results.first().map(|&it| code.tree.variables[it].ty);
                match (effect, ty) {
                    (Effect::Shuffle(_), Some(ty)) => operands[1] = code.bitcast(operands[1], ty),
                    (Effect::Load(access), Some(ty)) => access.ty = ty,
                    (Effect::Store(access), _) => {
                        let source = code
                            .operands_of(operands[1], Op::Bitcast)
                            .map(|[it]| code.ty(it))
                            .filter(|it| it.is_float());
                        let wanted = declared(code, operands[0])
                            .filter(|it| it.bits() == access.ty.bits() && *it != Type::Bool)
                            .or(source);
                        if let Some(ty) = wanted.filter(|_| access.lanes == 1) {
                            operands[1] = code.bitcast(operands[1], ty);
                        }
                        access.ty = code.ty(operands[1]);
                    }
                    _ => {}
                }
            }
            _ => {}
        }
    }
}
