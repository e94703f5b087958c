//! Writes a subgraph as a helper's statements, which update its parameters in place: `a += b; d = rotate(d ^ a, 16);`.

use reloom_analysis::{Code, assign, commutes};
use reloom_ir::tree::{Expr, Helper, Statement, StatementKind, Variable, VariableData};
use reloom_ir::{Lines, Sign};
use rustc_hash::FxHashMap;

struct Scheduler<'a, 'm> {
    code: &'a mut Code<'m>,
    /// How many operands and results that are still to be written need each value.
    uses: FxHashMap<Expr, usize>,
    /// Each variable, with the value that it holds now.
    holders: Vec<(Variable, Expr)>,
    lines: &'a FxHashMap<Expr, Lines>,
}

/// `nodes` come after their operands. `lines` has those of each node, in all the copies.
pub fn helper(
    code: &mut Code,
    nodes: &[Expr],
    inputs: &[Expr],
    outputs: &[Expr],
    lines: &FxHashMap<Expr, Lines>,
) -> Helper {
    let mut uses: FxHashMap<Expr, usize> = FxHashMap::default();
    let operands = nodes.iter().flat_map(|&it| &code[it].operands[code.is_rotation(it).into()..]);
    operands.chain(outputs).for_each(|&it| *uses.entry(it).or_default() += 1);
    let mut scheduler = Scheduler { code, uses, holders: Vec::new(), lines };
    let parameters: Vec<Variable> = inputs.iter().map(|&it| scheduler.hold(it)).collect();
    for (&parameter, letter) in parameters.iter().zip('a'..) {
        scheduler.code.tree.variables[parameter].name = letter.into();
    }
    let mut statements = Vec::new();
    let mut shared: Vec<Expr> =
        nodes.iter().copied().filter(|it| scheduler.uses[it] > 1 || outputs.contains(it)).collect();
    while !shared.is_empty() {
        let node =
            shared.remove((0..shared.len()).find(|&at| scheduler.frees_a_variable(shared[at], &shared)).unwrap_or(0));
        let (mut read, mut own) = (Vec::new(), Lines::default());
        let value = scheduler.spell(node, &mut read, &mut own);
        if outputs == [node] && scheduler.uses[&node] == 1 {
            statements.push(Statement { kind: StatementKind::Return(vec![value]), lines: own });
            let results = vec![scheduler.hold(node)];
            return Helper { name: String::new(), parameters, results, statements };
        }
        let others = scheduler.holders.iter().map(|&(_, held)| held);
        let is_free = |it: &Expr| scheduler.uses[it] == 0 && scheduler.code.ty(*it) == scheduler.code.ty(node);
        let freed = read.into_iter().chain(others).find(is_free).filter(|_| outputs.len() > 1);
        let target = match scheduler.holders.iter_mut().find(|(_, held)| Some(*held) == freed) {
            Some((variable, held)) => {
                *held = node;
                *variable
            }
            None => scheduler.hold(node),
        };
        let value = scheduler.with_first(value, target);
        statements.push(Statement { lines: own, ..assign(target, value) });
    }
    let results: Vec<Variable> = outputs.iter().filter_map(|&it| scheduler.holder(it)).collect();
    statements.push(StatementKind::Return(results.iter().map(|&it| scheduler.code.read(it)).collect()).into());
    Helper { name: String::new(), parameters, results, statements }
}

impl Scheduler<'_, '_> {
    fn hold(&mut self, value: Expr) -> Variable {
        let sign = if self.code.ty(value).is_integer() { Sign::Unsigned } else { Sign::Signed };
        let variable = self.code.tree.variables.push(VariableData { sign, ..VariableData::new(self.code.ty(value)) });
        self.holders.push((variable, value));
        variable
    }

    fn holder(&self, value: Expr) -> Option<Variable> {
        self.holders.iter().find(|&&(_, held)| held == value).map(|&(variable, _)| variable)
    }

    /// Whether the node needs none of `pending`, and is the last to need some variable's value.
    fn frees_a_variable(&self, node: Expr, pending: &[Expr]) -> bool {
        let (mut unvisited, mut read) = (vec![node], Vec::new());
        while let Some(expr) = unvisited.pop() {
            match self.holder(expr) {
                Some(_) => read.push(expr),
                None if expr != node && pending.contains(&expr) => return false,
                None => unvisited.extend(&self.code[expr].operands[self.code.is_rotation(expr).into()..]),
            }
        }
        read.iter().any(|value| read.iter().filter(|&it| it == value).count() == self.uses[value])
    }

    /// The node over the helper's variables. Adds the values that it reads from them, and its lines.
    fn spell(&mut self, expr: Expr, read: &mut Vec<Expr>, lines: &mut Lines) -> Expr {
        if let Some(variable) = self.holder(expr) {
            self.uses.entry(expr).and_modify(|it| *it -= 1);
            read.push(expr);
            return self.code.read(variable);
        }
        let (node, is_rotation) = (self.code[expr].clone(), self.code.is_rotation(expr));
        let mut operands: Vec<Expr> =
            node.operands[is_rotation.into()..].iter().map(|&it| self.spell(it, read, lines)).collect();
        if is_rotation {
            operands.insert(0, operands[0]);
        }
        self.lines.get(&expr).into_iter().for_each(|it| lines.merge(it));
        self.code.intern(node.kind, node.ty, &operands)
    }

    /// So that `a = b + a` prints as `a += b`.
    fn with_first(&mut self, value: Expr, target: Variable) -> Expr {
        let node = self.code[value].clone();
        match node.operands[..] {
            [a, b] if commutes(node.kind) && self.code.as_variable(b) == Some(target) => {
                self.code.intern(node.kind, node.ty, &[b, a])
            }
            _ => value,
        }
    }
}
