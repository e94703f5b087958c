//! Proves that a lane which is off may take a branch on `EXEC` by itself, whatever the rest of its wave does.
//!
//! The wave may still run the region that the lane skips. That leaves the lane's vector registers and memory alone,
//! provided that it stays off, so only the scalar registers can differ. This works out how.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{Logic, MaskOperation, Next, Program, Site, written};
use crate::listing::{Instruction, Register, Value};

/// What a lane's bit of a register, or the whole register, may be.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Sources {
    pub zero: bool,
    pub one: bool,
    /// What this register was at the branch.
    pub copy: Option<Register>,
    pub anything: bool,
}

const NONE: Sources = Sources { zero: false, one: false, copy: None, anything: false };
const ZERO: Sources = Sources { zero: true, ..NONE };
const ONE: Sources = Sources { one: true, ..NONE };
const ANYTHING: Sources = Sources { anything: true, ..NONE };

impl Sources {
    fn or_else(self, other: Self) -> Self {
        if self.anything || other.anything || self.copy.zip(other.copy).is_some_and(|(a, b)| a != b) {
            return ANYTHING;
        }
        Self {
            zero: self.zero | other.zero,
            one: self.one | other.one,
            copy: self.copy.or(other.copy),
            anything: false,
        }
    }

    fn inverted_if(self, inverts: bool) -> Self {
        match self {
            _ if !inverts => self,
            Self { copy: None, anything: false, .. } => Self { zero: self.one, one: self.zero, ..self },
            _ => ANYTHING,
        }
    }

    fn combine(self, logic: Logic, other: Self) -> Self {
        match (logic, self, other) {
            (Logic::Move, it, _) => it,
            (Logic::And, ZERO, _) | (Logic::And, _, ZERO) => ZERO,
            (Logic::Or, ONE, _) | (Logic::Or, _, ONE) => ONE,
            (Logic::And, ONE, it) | (Logic::And, it, ONE) => it,
            (Logic::Or | Logic::Xor, ZERO, it) | (Logic::Or | Logic::Xor, it, ZERO) => it,
            (Logic::Xor, ONE, it) | (Logic::Xor, it, ONE) => it.inverted_if(true),
            _ => ANYTHING,
        }
    }
}

/// The word and the bit of each scalar register that the region may have changed.
#[derive(Clone, Default, PartialEq)]
pub struct Skip(pub BTreeMap<Register, [Sources; 2]>);

impl Skip {
    /// `None` if the lane may be switched on in the region, or the wave may end there while the lane has more to do.
    ///
    /// `known` gives the lane's bits that are constants at the branch.
    pub fn prove(program: &Program, branch: Site, known: impl Iterator<Item = (Register, bool)>) -> Option<Self> {
        let Next::Branch(_, [past, first]) = program.nodes[branch].next else { return None };
        let known =
            known.map(|(it, is_set)| (it, [Sources { copy: Some(it), ..NONE }, if is_set { ONE } else { ZERO }]));
        let start = Self(known.chain([(Register::EXEC, [ANYTHING, ZERO])]).collect());
        let mut arrived = FxHashMap::from_iter([(first, start)]);
        let mut pending = BTreeMap::from([(program.dominators.rank(first), first)]);
        while let Some((_, mut site)) = pending.pop_first() {
            let mut state = arrived[&site].clone();
            while site != past {
                if site == Program::end() {
                    return None;
                }
                program.instruction(site).into_iter().for_each(|instruction| state.run(instruction));
                if state.get(Register::EXEC)[1] != ZERO {
                    return None;
                }
                match program.nodes[site].next {
                    Next::Step(next) if next != past && !program.is_join(next) => site = next,
                    next => {
                        for &target in next.sites() {
                            let joined = arrived.get(&target).map_or_else(|| state.clone(), |it| it.or_else(&state));
                            if arrived.get(&target) != Some(&joined) {
                                arrived.insert(target, joined);
                                pending.insert(program.dominators.rank(target), target);
                            }
                        }
                        break;
                    }
                }
            }
        }
        Some(arrived.remove(&past).unwrap_or_default())
    }

    fn get(&self, register: Register) -> [Sources; 2] {
        self.0.get(&register).copied().unwrap_or([Sources { copy: Some(register), ..NONE }; 2])
    }

    fn or_else(&self, other: &Self) -> Self {
        let both =
            |&register: &Register| (register, [0, 1].map(|at| self.get(register)[at].or_else(other.get(register)[at])));
        Self(self.0.keys().chain(other.0.keys()).map(both).collect())
    }

    fn operand(&self, instruction: &Instruction, index: usize) -> [Sources; 2] {
        match instruction.value(index) {
            Some(Value::Registers(register, 1)) => self.get(register),
            Some(Value::Integer(0)) => [ZERO; 2],
            Some(Value::Integer(-1)) => [ONE; 2],
            _ => [ANYTHING; 2],
        }
    }

    fn run(&mut self, instruction: &Instruction) {
        let exec = self.get(Register::EXEC);
        let operation = MaskOperation::of(instruction.opcode).filter(|_| instruction.opcode.ends_with("_b32"));
        let result = operation.map(|MaskOperation { logic, inverts, saves_exec }| {
            let (a, b) = (self.operand(instruction, 1), if saves_exec { exec } else { self.operand(instruction, 2) });
            [0, 1].map(|at| {
                a[at].inverted_if(inverts[0]).combine(logic, b[at].inverted_if(inverts[1])).inverted_if(inverts[2])
            })
        });
        // A vector instruction clears the bits of lanes that are off, in any mask that it writes.
        let is_masked = instruction.opcode.starts_with("v_")
            && !["v_read", "v_s_"].iter().any(|it| instruction.opcode.starts_with(it));
        let scalars = written(instruction).into_iter().filter(|it| !it.is_vector());
        self.0.extend(scalars.map(|it| (it, [ANYTHING, if is_masked { ZERO } else { ANYTHING }])));
        if let (Some(operation), Some(result), Some(destination)) = (operation, result, instruction.register(0)) {
            match operation.saves_exec {
                true => self.0.extend([(destination, exec), (Register::EXEC, result)]),
                false => self.0.extend([(destination, result)]),
            }
        }
    }
}
