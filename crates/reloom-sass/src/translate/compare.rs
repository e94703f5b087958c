//! Comparisons, each combined with one more predicate.

use reloom_ir::{FloatRelation, NanRule, Op, Relation, Type};

use super::{Opcodes, Translated, Translator};
use crate::listing::Register;
use reloom_flow::{Dag, Id, Kind};

pub const OPCODES: Opcodes = &[
    ("ISETP UISETP", integers),
    ("FSETP UFSETP", |t| floats(t, Type::F32)),
    ("DSETP", |t| floats(t, Type::F64)),
    ("FSET UFSET", floats_to_register),
];

const RELATIONS: &[(&str, Relation)] = &[
    ("EQ", Relation::Eq),
    ("NE", Relation::Ne),
    ("LT", Relation::Lt),
    ("LE", Relation::Le),
    ("GT", Relation::Gt),
    ("GE", Relation::Ge),
];
const UNORDERED_RELATIONS: &[(&str, Relation)] = &[
    ("EQU", Relation::Eq),
    ("NEU", Relation::Ne),
    ("LTU", Relation::Lt),
    ("LEU", Relation::Le),
    ("GTU", Relation::Gt),
    ("GEU", Relation::Ge),
];
pub const COMBINATIONS: &[(&str, Op)] = &[("AND", Op::And), ("OR", Op::Or), ("XOR", Op::Xor)];

#[derive(Clone, Copy)]
pub enum FloatTest {
    Relation(FloatRelation),
    /// Whether there is a NaN, or whether there is none.
    HasNan(bool),
}

impl FloatTest {
    pub fn take(t: &mut Translator) -> Translated<Self> {
        for (relations, unordered) in [(RELATIONS, false), (UNORDERED_RELATIONS, true)] {
            if let Some(relation) = t.choice(relations) {
                return Ok(Self::Relation(FloatRelation { relation, unordered }));
            }
        }
        t.required(&[("NAN", Self::HasNan(true)), ("NUM", Self::HasNan(false))])
    }

    pub fn apply(self, dag: &mut Dag, ty: Type, flush: bool, operands: [Id; 2]) -> Id {
        let operands = operands.map(|value| if flush { dag.op(Op::Flush, ty, &[value]) } else { value });
        match self {
            Self::Relation(relation) => dag.convert(Op::FCompare(relation), Type::Bool, ty, &operands),
            Self::HasNan(wanted) => {
                let is_nan = Op::FCompare(FloatRelation { relation: Relation::Ne, unordered: true });
                let each = operands.map(|value| dag.convert(is_nan, Type::Bool, ty, &[value, value]));
                let either = dag.apply(Op::Or, &each);
                if wanted { either } else { dag.not(either) }
            }
        }
    }
}

/// The second destination gets the opposite outcome, combined in the same way.
fn write_outcome(t: &mut Translator, destinations: [Register; 2], holds: Id, other: Id) -> Translated {
    let combine = t.required(COMBINATIONS)?;
    for (destination, outcome) in destinations.into_iter().zip([holds, t.dag().not(holds)]) {
        let combined = t.dag().apply(combine, &[outcome, other]);
        t.write(destination, combined);
    }
    Ok(())
}

fn integers(t: &mut Translator) -> Translated {
    let (relation, (ty, sign)) = (t.required(RELATIONS)?, t.integer_type());
    t.require(ty.bits() >= 32)?;
    let destinations = [t.predicate_register()?, t.predicate_register()?];
    let ([a, b], other) = (t.sources(ty)?, t.predicate()?);
    let holds = if ty == Type::I32 && t.flag("EX") {
        let lower = t.predicate()?;
        t.dag().make(Kind::CompareUpper(relation, sign), Type::Bool, &[a, b, lower])
    } else {
        t.dag().compare(relation, sign, a, b)
    };
    write_outcome(t, destinations, holds, other)
}

fn floats(t: &mut Translator, ty: Type) -> Translated {
    let destinations = [t.predicate_register()?, t.predicate_register()?];
    let (operands, other) = (t.sources(ty)?, t.predicate()?);
    if let Some(op) = t.choice(&[("MIN", Op::FMin(NanRule::Ignore)), ("MAX", Op::FMax(NanRule::Ignore))]) {
        let is_alone = t.flag("AND") && other == Dag::TRUE;
        let picks_first = t.dag().make_from(Kind::PicksFirst(op), Type::Bool, ty, &operands);
        t.write(destinations[0], picks_first);
        // The second says that the result is a NaN to be made quiet, and the graph does not tell NaNs apart.
        t.write(destinations[1], Dag::FALSE);
        return t.require(is_alone);
    }
    let (test, flush) = (FloatTest::take(t)?, t.flag("FTZ"));
    let holds = test.apply(t.dag(), ty, flush, operands);
    write_outcome(t, destinations, holds, other)
}

fn floats_to_register(t: &mut Translator) -> Translated {
    t.assign(|t| {
        let (test, flush, combine) = (FloatTest::take(t)?, t.flag("FTZ"), t.required(COMBINATIONS)?);
        let truth = if t.flag("BF") { 1f32.to_bits() } else { u32::MAX };
        let (operands, other) = (t.sources(Type::F32)?, t.predicate()?);
        let dag = t.dag();
        let holds = test.apply(dag, Type::F32, flush, operands);
        let (condition, truth) = (dag.apply(combine, &[holds, other]), dag.word(truth));
        Ok(dag.select(condition, truth, Dag::ZERO))
    })
}
