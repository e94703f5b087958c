//! Comparisons. A scalar one sets `SCC`, and a vector one a mask.

use reloom_flow::{Dag, Id};
use reloom_ir::{FloatRelation, Op, Relation, Type};

use super::{Opcodes, Translated, Translator};
use crate::listing::Register;
use crate::program::destinations;
use crate::values::{Build, Own};

pub const OPCODES: Opcodes = &[
    ("v_cmp{,x}_{lt,eq,le,gt,ne,ge}_{i,u}{16,32,64} s_cmp{,k}_{lt,eq,le,gt,lg,ge}_{i,u}32 s_cmp_{eq,lg}_u64", integers),
    (
        "v_cmp{,x}_{lt,eq,le,gt,lg,ge,o,u,nlt,neq,nle,ngt,nlg,nge}_f{16,32,64} \
         s_cmp_{lt,eq,le,gt,lg,ge,o,u,nlt,neq,nle,ngt,nlg,nge}_f{16,32}",
        floats,
    ),
    ("v_cmp{,x}_class_f{16,32,64}", |t| {
        let ty = t.start_comparison();
        let operands = [t.source(ty)?, t.source(Type::I32)?];
        let condition = t.dag().make_from(Own::Class.kind(), Type::Bool, ty, &operands);
        t.write_condition(condition)
    }),
    ("s_bitcmp{0,1}_b{32,64}", |t| {
        let ty = t.start_comparison();
        let (value, index) = (t.source(ty)?, t.source(Type::I32)?);
        let index = t.dag().with(Op::And, index, (ty.bits() - 1).into());
        let is_set = t.dag().bit(value, index);
        let condition = if t.is("cmp1") { is_set } else { t.dag().not(is_set) };
        t.write_condition(condition)
    }),
];

fn relation(name: &str) -> Relation {
    match name {
        "lt" => Relation::Lt,
        "le" => Relation::Le,
        "gt" => Relation::Gt,
        "ge" => Relation::Ge,
        "eq" => Relation::Eq,
        _ => Relation::Ne,
    }
}

impl<'a> Translator<'a> {
    fn start_comparison(&mut self) -> Type {
        self.next_source = destinations(self.instruction);
        self.ty()
    }

    fn test_name(&self) -> &'a str {
        self.instruction.opcode.split('_').nth(2).unwrap_or_default()
    }

    fn write_condition(&mut self, condition: Id) -> Translated {
        match () {
            () if self.is_scalar() => self.set_condition_code(condition),
            () if self.is("cmpx") => self.set_mask(Register::EXEC, condition),
            () => self.write_mask(0, condition)?,
        }
        Ok(())
    }
}

/// A constant can only be encoded first, so it goes back to the right.
fn constant_last(dag: &Dag, relation: Relation, [a, b]: [Id; 2]) -> (Relation, [Id; 2]) {
    if dag.constant_of(a).is_some() { (relation.swapped(), [b, a]) } else { (relation, [a, b]) }
}

fn integers(t: &mut Translator) -> Translated {
    let (ty, sign) = (t.start_comparison(), t.sign());
    let operands = if t.is("cmpk") { t.with_short_immediate()? } else { t.sources(ty)? };
    let (relation, [a, b]) = constant_last(&t.out.flow.dag, relation(t.test_name()), operands);
    let condition = t.dag().compare(relation, sign, a, b);
    t.write_condition(condition)
}

fn floats(t: &mut Translator) -> Translated {
    let (ty, name) = (t.start_comparison(), t.test_name());
    let operands = t.sources::<2>(ty)?.map(|it| t.flushed(ty, it));
    let dag = t.dag();
    let condition = match name {
        "o" | "u" => {
            let [a, b] = operands.map(|it| dag.is_nan(ty, it));
            let either = dag.or(a, b);
            if name == "u" { either } else { dag.not(either) }
        }
        _ => {
            let (relation, operands) = constant_last(dag, relation(name.trim_start_matches('n')), operands);
            let test = FloatRelation { relation, unordered: false };
            let test = if name.starts_with('n') { test.negated() } else { test };
            dag.convert(Op::FCompare(test), Type::Bool, ty, &operands)
        }
    };
    t.write_condition(condition)
}
