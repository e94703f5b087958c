//! What values are made of, and what they are used for.

use reloom_ir::{Op, Relation, Sign, Type};

use super::{Flow, Node, Source};

/// What computed a value's bits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Content {
    /// They were only copied.
    Unknown,
    Float(Type),
    Integer,
}

impl Content {
    fn or(self, other: Self) -> Self {
        match (self, other) {
            (Content::Unknown, known) | (known, Content::Unknown) => known,
            _ if self == other => self,
            _ => Content::Integer,
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Role {
    /// The float type that its bits end up as.
    pub float: Option<Type>,
    /// It is computed with in ways that a pointer is not.
    pub is_number: bool,
    /// It is a term of an address or of a signed comparison's arithmetic.
    pub is_index: bool,
    /// It is a term of an `int` index, which does not overflow in a sound launch.
    pub must_fit: bool,
    /// It decides a comparison, and so perhaps how long a loop runs.
    pub is_compared: bool,
}

impl Role {
    pub fn or(self, other: Self) -> Self {
        Self {
            float: self.float.or(other.float),
            is_number: self.is_number || other.is_number,
            is_index: self.is_index || other.is_index,
            must_fit: self.must_fit || other.must_fit,
            is_compared: self.is_compared || other.is_compared,
        }
    }
}

/// The operands whose bits the operation moves about without computing with them.
fn moved(op: Op, operands: &[Node]) -> &[Node] {
    match op {
        Op::Bitcast | Op::Truncate | Op::Extend(_) | Op::Shl | Op::Shr(_) => &operands[..1],
        Op::Pack | Op::And | Op::Or | Op::Xor | Op::BytePermute => &operands[..2],
        Op::Select => &operands[1..],
        _ => &[],
    }
}

fn is_polynomial(op: Op) -> bool {
    matches!(op, Op::Add | Op::Sub | Op::Mul | Op::Neg | Op::Shl)
}

impl Flow {
    pub(super) fn find_contents(&self) -> Vec<Content> {
        self.solve(Content::Unknown, |node, facts| {
            let inputs = match &self.sources[node] {
                _ if self.types[node].is_float() => return Content::Float(self.types[node]),
                Source::Op(Op::Constant(_) | Op::Undefined | Op::Parameter(_), _) | Source::Loaded => {
                    return Content::Unknown;
                }
                // A field of a float, such as its exponent, is an integer.
                Source::Op(Op::Shl | Op::Shr(_), operands)
                    if self.constant(operands[1]).is_none_or(|count| count % 16 != 0) =>
                {
                    &[]
                }
                Source::Op(op, operands) => moved(*op, operands),
                Source::Merge(inputs) => inputs,
                Source::Opaque => &[],
            };
            inputs.iter().map(|&input| facts[input]).reduce(Content::or).unwrap_or(Content::Integer)
        })
    }

    pub(super) fn find_roles(&self) -> Vec<Role> {
        let own = |&ty: &Type| Role { float: ty.is_float().then_some(ty), ..Role::default() };
        let mut roles: Vec<Role> = self.types.iter().map(own).collect();
        for site in &self.sites {
            (roles[site.address].is_index, roles[site.address].must_fit) = (true, true);
        }
        self.float_uses.iter().for_each(|&(node, ty)| roles[node].float = Some(ty));
        let mut pending = self.order.clone();
        while let Some(node) = pending.pop() {
            let role = roles[node];
            let mut demand = |input: Node, demanded: Role| {
                if roles[input].or(demanded) != roles[input] {
                    roles[input] = roles[input].or(demanded);
                    pending.push(input);
                }
            };
            match &self.sources[node] {
                Source::Merge(inputs) => inputs.iter().for_each(|&input| demand(input, role)),
                Source::Op(op, operands) => {
                    operands.iter().for_each(|&input| demand(input, self.demand(*op, operands, input, role)))
                }
                Source::Loaded | Source::Opaque => {}
            }
        }
        roles
    }

    /// The role of `input`, as an operand of something that has `role`.
    fn demand(&self, op: Op, operands: &[Node], input: Node, role: Role) -> Role {
        use Op::*;
        let is_sum = matches!(self.sources[input], Source::Op(op, _) if is_polynomial(op));
        let keeps_size = is_polynomial(op)
            || matches!(op, Select | Bitcast | Extend(_) | Truncate | Min(_) | Max(_) | Or | SharedToGeneric);
        let suits_pointers = matches!(
            op,
            Add | Sub
                | Select
                | Bitcast
                | And
                | GenericToShared
                | IsShared
                | IsLocal
                | Compare(Relation::Eq | Relation::Ne, _)
        );
        Role {
            float: role.float.filter(|_| moved(op, operands).contains(&input)),
            is_number: !suits_pointers || role.is_number && !matches!(op, Compare(..)),
            is_index: role.is_index && (keeps_size || matches!(op, Div(_)) && input == operands[0])
                || is_sum && matches!(op, Compare(_, Sign::Signed)),
            must_fit: role.must_fit
                && (is_polynomial(op) || matches!(op, Select | Bitcast | Or | Extend(Sign::Signed) | SharedToGeneric)),
            is_compared: matches!(op, Compare(..))
                || role.is_compared && (keeps_size || matches!(op, Div(_) | Shr(_) | And | Not)),
        }
    }
}
