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

/// The two views of a register.
const WORD: usize = 0;
const BIT: usize = 1;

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
        let mut start = Self(known.chain([(Register::EXEC, [ANYTHING, ZERO])]).collect());
        if program.instruction(branch)?.dialect.is_wide {
            start.set(Register::EXEC_HIGH, WORD, ANYTHING);
        }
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

    fn set(&mut self, register: Register, view: usize, sources: Sources) {
        let mut views = self.get(register);
        views[view] = sources;
        self.0.insert(register, views);
    }

    /// Of an operand that is as wide as a mask, this register's word or bit.
    fn operand(&self, instruction: &Instruction, index: usize, (part, view): (u16, usize)) -> Sources {
        match instruction.value(index) {
            Some(Value::Registers(first, count)) if count == instruction.dialect.mask_words() => {
                self.get(first.plus(part))[view]
            }
            Some(Value::Integer(0)) => ZERO,
            Some(Value::Integer(-1)) => ONE,
            _ => ANYTHING,
        }
    }

    fn run(&mut self, instruction: &Instruction) {
        let (is_wide, mut results) = (instruction.dialect.is_wide, Vec::new());
        let operation =
            MaskOperation::of(instruction.opcode).filter(|_| instruction.opcode.ends_with("_b64") == is_wide);
        if let Some((MaskOperation { logic, inverts, saves_exec }, destination)) =
            operation.zip(instruction.register(0))
        {
            for (part, view) in (0..instruction.dialect.mask_words()).map(|part| (part, WORD)).chain([(0, BIT)]) {
                let (exec, a) = (self.get(Register::EXEC.plus(part))[view], self.operand(instruction, 1, (part, view)));
                let b = if saves_exec { exec } else { self.operand(instruction, 2, (part, view)) };
                let result =
                    a.inverted_if(inverts[0]).combine(logic, b.inverted_if(inverts[1])).inverted_if(inverts[2]);
                results.push((destination.plus(part), view, if saves_exec { exec } else { result }));
                results.extend(saves_exec.then_some((Register::EXEC.plus(part), view, result)));
            }
        }
        // A vector instruction clears the bits of lanes that are off, in any mask that it writes.
        let is_masked = instruction.opcode.starts_with("v_")
            && !["v_read", "v_s_"].iter().any(|it| instruction.opcode.starts_with(it));
        for register in written(instruction).into_iter().filter(|it| !it.is_vector()) {
            self.set(register, WORD, ANYTHING);
            self.set(if is_wide { register.pair() } else { register }, BIT, if is_masked { ZERO } else { ANYTHING });
        }
        results.into_iter().for_each(|(register, view, sources)| self.set(register, view, sources));
    }
}
