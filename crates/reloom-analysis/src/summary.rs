//! What can be said of an expression without knowing where it stands. It is worked out once, as the node is made.

use cranelift_entity::EntityRef;
use reloom_ir::tree::{Expr, Expressions, Kind, Node};
use reloom_ir::{Cache, Op, Space};

/// Passes recurse over expressions, so none is allowed to grow much deeper than this.
pub const MAX_DEPTH: u32 = 4000;
/// Passes walk each statement's expressions whole. So a value of this size with this many readers stays a variable, and
/// so does one of this depth that is shared at all.
const LARGE_VALUE: u32 = 512;
const MANY_READERS: usize = 48;
const DEEP_VALUE: u32 = 256;

#[derive(Clone, Copy)]
pub struct Summary {
    /// No bit is set outside these.
    pub possible_bits: u64,
    pub depth: u32,
    /// About how many names, numbers and operators it prints as.
    pub size: u32,
    pub has_load: bool,
    /// One of those loads reads memory that may be written.
    pub has_unsteady_load: bool,
    pub has_variable: bool,
    /// It reads a field of a struct that is passed by value.
    pub has_field: bool,
    /// Evaluating it where the input does not could fault.
    pub may_fault: bool,
    /// That, or waste real work.
    pub is_costly: bool,
    /// The rules have been tried on it, and none applies.
    pub(crate) is_simplest: bool,
}

impl Summary {
    pub fn is_too_shared(&self, readers: usize) -> bool {
        self.size >= LARGE_VALUE && readers >= MANY_READERS || self.depth >= DEEP_VALUE && readers > 1
    }

    /// `earlier` holds those of its operands.
    pub(crate) fn of(expressions: &Expressions, expr: Expr, earlier: &[Summary]) -> Self {
        let Node { kind, ty, ref operands } = expressions[expr];
        let second = operands.get(1).and_then(|&it| expressions.as_constant(it));
        let has_load = matches!(kind, Kind::Load(access) if access.space != Space::Parameter);
        let has_unsteady_load =
            has_load && matches!(kind, Kind::Load(it) if it.cache != Cache::ReadOnly && it.space != Space::Constant);
        let has_variable = matches!(kind, Kind::Variable(_));
        let (may_fault, is_costly) = own_risks(expressions, expr);
        let size = match kind {
            Kind::Load(_) | Kind::Element(_) | Kind::Op(Op::Extend(_)) => 0,
            Kind::Op(Op::Fma(_)) => 2,
            _ => 1,
        };
        let possible_bits = match kind {
            Kind::Op(op) => {
                let from = operands.first().map_or(ty, |&it| expressions[it].ty);
                reloom_rules::possible_bits(op, ty, from, second, |at| earlier[operands[at].index()].possible_bits)
            }
            _ => ty.mask(),
        };

        let own = Self {
            possible_bits,
            depth: 1,
            size,
            has_load,
            has_unsteady_load,
            has_variable,
            has_field: matches!(kind, Kind::Load(_)) && !has_load,
            may_fault,
            is_costly,
            is_simplest: false,
        };
        // A rotation prints its operand once.
        let is_rotation = matches!(kind, Kind::Op(Op::FunnelLeft)) && operands[0] == operands[1];
        operands.iter().skip(is_rotation.into()).map(|it| &earlier[it.index()]).fold(own, |all, it| Self {
            depth: all.depth.max(it.depth + 1),
            size: all.size.saturating_add(it.size),
            has_load: all.has_load || it.has_load,
            has_unsteady_load: all.has_unsteady_load || it.has_unsteady_load,
            has_variable: all.has_variable || it.has_variable,
            has_field: all.has_field || it.has_field,
            may_fault: all.may_fault || it.may_fault,
            is_costly: all.is_costly || it.is_costly,
            ..all
        })
    }
}

/// Whether the operation itself, apart from its operands, may fault, and whether it is costly.
pub(crate) fn own_risks(expressions: &Expressions, expr: Expr) -> (bool, bool) {
    let Node { kind, ty, ref operands } = expressions[expr];
    let may_fault = match kind {
        Kind::Op(Op::Div(_) | Op::Rem(_)) => expressions.as_constant(operands[1]).is_none_or(|it| ty.signed(it) <= 0),
        _ => matches!(kind, Kind::Load(access) if access.space != Space::Parameter),
    };
    let is_slow = matches!(kind, Kind::Op(Op::Library(_) | Op::Approximate { .. } | Op::FDiv(_) | Op::FSqrt(_)));
    (may_fault, may_fault || is_slow)
}
