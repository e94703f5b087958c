//! Where in a list of statements each node of its expressions could be given a statement of its own.

use reloom_analysis::{Code, ExprMap, ExprSet, Versions, contains, expressions_in, has_jump};
use reloom_ir::tree::{Expr, Kind, Statement, StatementKind};
use reloom_ir::{Effect, Space};

/// A store is a boundary if this many loads have had to be held in variables across it.
const FEWEST_HELD: usize = 4;

/// Where in one list of statements a node can be, and has to be, computed.
#[derive(Clone, Copy)]
pub(super) struct Window {
    pub since: usize,
    /// The position of the first statement that needs it.
    pub until: usize,
    /// That of the last.
    pub last: usize,
    /// It reads a variable that this list assigns.
    pub is_pinned: bool,
    /// It is evaluated whenever that statement is reached.
    pub is_certain: bool,
}

#[derive(Default)]
pub(super) struct Survey {
    /// In order. Those that are read both before and after their value changes are left out.
    pub nodes: Vec<Expr>,
    pub windows: ExprMap<Window>,
    pub users: ExprMap<u32>,
    /// The positions of barriers, collectives, volatile loads, loops, and stores that overwrite what was loaded.
    pub boundaries: Vec<usize>,
}

impl Survey {
    pub fn new(code: &mut Code, statements: &[Statement]) -> Self {
        let mut this = Self::default();
        // Nothing that loads is computed ahead of a jump.
        let (mut versions, mut floor) = (Versions::default(), 0);
        let mut held = Vec::new();
        let (mut unstable, mut all_roots) = (ExprSet::default(), Vec::new());
        for (position, statement) in statements.iter().enumerate() {
            let whole = std::slice::from_ref(statement);
            let (roots, is_compound) = (expressions_in(whole), statement.is_compound());
            if is_compound {
                versions.record(code, statement, position);
            }
            let certain = if matches!(statement.kind, StatementKind::Loop(_)) {
                ExprSet::default()
            } else {
                code.certain_nodes(statement.expressions())
            };
            let mut here: ExprMap<(usize, bool)> = ExprMap::default();
            for node in code.reachable(roots.iter().copied()) {
                let version = versions.latest(code, node);
                let own = match code[node].kind {
                    Kind::Load(access) if access.space != Space::Parameter => (version.max(floor), false),
                    _ => (version, version > 0),
                };
                let (since, is_pinned) = code[node]
                    .operands
                    .iter()
                    .map(|&it| here[it])
                    .fold(own, |(since, is_pinned), (more, also)| (since.max(more), is_pinned || also));
                here.insert(node, (since, is_pinned));
                let first = this.windows.get_or_insert(
                    node,
                    Window { since, until: position, last: position, is_pinned, is_certain: certain.contains(node) },
                );
                first.last = position;
                if first.since != since || since > position {
                    unstable.add(node);
                }
            }
            if !is_compound {
                versions.record(code, statement, position);
            }
            if has_jump(whole) {
                floor = position + 1;
            }
            let is_boundary = |kind: &StatementKind| {
                matches!(kind, StatementKind::Loop(_))
                    || matches!(kind, StatementKind::Effect { effect, .. } if effect.is_convergent() || matches!(effect, Effect::Load(_)))
            };
            let overwrites = held.len() >= FEWEST_HELD && {
                let clobbers = code.clobbers(whole);
                held.iter().any(|load| clobbers.iter().any(|it| code.changes(it, load)))
            };
            if overwrites || contains(whole, &is_boundary) {
                this.boundaries.push(position);
                held.clear();
            } else if let (StatementKind::Assign(_), &[value]) = (&statement.kind, &roots[..])
                && let Kind::Load(access) = code[value].kind
            {
                held.push(code.place(access, code[value].operands[0]));
            }
            all_roots.extend(roots);
        }
        this.nodes = code.reachable(all_roots.iter().copied());
        this.users = code.users(&this.nodes, &all_roots);
        this.nodes.retain(|&it| !unstable.contains(it));
        this.windows.retain(|it| !unstable.contains(it));
        this
    }

    pub fn epoch(&self, window: Window) -> usize {
        self.boundaries.partition_point(|&it| it < window.since)
    }
}
