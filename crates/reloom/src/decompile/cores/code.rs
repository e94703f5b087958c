//! Writes the instructions that move words between the lanes of a warp.

use cranelift_entity::PrimaryMap;
use reloom_ir::graph::{Instruction, Operation, Value, Values};
use reloom_ir::{Builtin, Effect, Op, Relation, ShuffleKind, Sign, Type};
use rustc_hash::FxHashMap;

/// Something for each lane.
pub type Table<T> = [T; 32];

/// New instructions for one place in a graph. Those that only compute are made once.
#[derive(Default)]
pub struct Patch {
    pub instructions: Vec<Instruction>,
    made: FxHashMap<(Operation, Type, Values), Value>,
}

pub struct Code<'a> {
    pub values: &'a mut PrimaryMap<Value, Type>,
    pub patch: &'a mut Patch,
    pub line: u32,
}

impl Code<'_> {
    pub fn effect(&mut self, effect: Effect, results: &[Type], operands: &[Value]) -> Values {
        self.push(Operation::Effect(effect), results, operands)
    }

    fn push(&mut self, operation: Operation, results: &[Type], operands: &[Value]) -> Values {
        let results: Values = results.iter().map(|&ty| self.values.push(ty)).collect();
        let instruction =
            Instruction { operation, operands: operands.into(), results: results.clone(), line: self.line };
        self.patch.instructions.push(instruction);
        results
    }

    fn once(&mut self, operation: Operation, ty: Type, operands: &[Value]) -> Value {
        let key = (operation, ty, Values::from(operands));
        let known = self.patch.made.get(&key).copied();
        let value = known.unwrap_or_else(|| self.push(key.0.clone(), &[ty], operands)[0]);
        self.patch.made.insert(key, value);
        value
    }

    pub fn op(&mut self, op: Op, ty: Type, operands: &[Value]) -> Value {
        self.once(Operation::Pure(op), ty, operands)
    }

    pub fn word(&mut self, bits: u32) -> Value {
        self.op(Op::Constant(bits.into()), Type::I32, &[])
    }

    pub fn with(&mut self, op: Op, value: Value, bits: u32) -> Value {
        let constant = self.word(bits);
        self.op(op, Type::I32, &[value, constant])
    }

    fn lane_bits(&mut self, mask: u32) -> Value {
        let lane = self.op(Op::Builtin(Builtin::Lane), Type::I32, &[]);
        self.with(Op::And, lane, mask)
    }

    /// Each lane's number in a table in which every bit of the lane's number adds one bit or nothing.
    pub fn number(&mut self, table: Table<usize>) -> Value {
        let mut number = self.word(table[0] as u32);
        for shift in -4..8i32 {
            let moves = |&bit: &i32| bit + shift >= 0 && table[1 << bit] - table[0] == 1 << (bit + shift);
            let mask = (0..5).filter(moves).fold(0, |mask, bit| mask | 1 << bit);
            if mask != 0 {
                let bits = self.lane_bits(mask);
                let moved =
                    self.with(if shift < 0 { Op::Shr(Sign::Unsigned) } else { Op::Shl }, bits, shift.unsigned_abs());
                number = self.op(Op::Add, Type::I32, &[number, moved]);
            }
        }
        number
    }

    /// Each lane's own choice among values.
    pub fn choose(&mut self, table: Table<Value>) -> Value {
        let matters = |&bit: &usize| (0..32).any(|lane| table[lane] != table[lane ^ bit]);
        let Some(bit) = [16, 8, 4, 2, 1].into_iter().find(matters) else { return table[0] };
        let [then, otherwise] = [bit, 0].map(|it| self.choose(std::array::from_fn(|lane| table[lane & !bit | it])));
        let operands = [self.lane_bits(bit as u32), self.word(0)];
        let is_set = self.op(Op::Compare(Relation::Ne, Sign::Unsigned), Type::Bool, &operands);
        self.op(Op::Select, self.values[then], &[is_set, then, otherwise])
    }

    /// For each lane, a value as another lane has it.
    pub fn fetch(&mut self, table: Table<(Value, usize)>) -> Table<Value> {
        if table.iter().enumerate().all(|(lane, &(_, from))| from == lane) {
            return table.map(|(value, _)| value);
        }
        let (mask, width) = (self.word(u32::MAX), self.word(32));
        // A table of lanes may choose between values by bits that it does not itself follow.
        let lanes = table.map(|(_, lane)| lane);
        let lane = if is_linear(&lanes) {
            self.number(lanes)
        } else {
            let numbers = lanes.map(|it| self.word(it as u32));
            self.choose(numbers)
        };
        let shuffle = Operation::Effect(Effect::Shuffle(ShuffleKind::Index));
        table.map(|(value, _)| self.once(shuffle.clone(), self.values[value], &[mask, value, lane, width]))
    }

    pub fn gather(&mut self, table: Table<(Value, usize)>) -> Value {
        let fetched = self.fetch(table);
        self.choose(fetched)
    }
}

/// Whether [`Code::number`] can compute it.
pub fn is_linear(table: &Table<usize>) -> bool {
    let steps = [0, 1, 2, 3, 4].map(|bit| table[1 << bit].wrapping_sub(table[0]));
    let sum = |lane: usize| (0..5).filter(|bit| lane >> bit & 1 != 0).fold(table[0], |sum, bit| sum + steps[bit]);
    steps.iter().all(|&step| step == 0 || step.is_power_of_two() && step <= 32)
        && (0..32).all(|lane| table[lane] == sum(lane))
}
