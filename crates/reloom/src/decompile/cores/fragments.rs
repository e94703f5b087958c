//! Changes fragments to AMD's layout and back, as seldom as it can.
//!
//! A sum keeps AMD's layout from one product to the next, and round loops. A factor that `ldmatrix` loads is loaded in
//! that layout instead. Anything else is shuffled.

use reloom_ir::graph::{Block, Instruction, Operation, Value};
use reloom_ir::{Access, Blocks, Effect, MatrixOp, Op, Space, Type};

use super::code::{Table, is_linear};
use super::layout::{Role, Scheme, Sources};
use super::{Lowering, Place};

/// How many joins a fragment is followed back through.
const MAX_DEPTH: u32 = 64;
/// How many additions deep an address is searched for its array.
const MAX_TERMS: u32 = 8;

impl Lowering<'_> {
    /// The fragment in AMD's layout, for use at a place where the whole warp is. `user` has the product that needs it.
    pub(super) fn native(
        &mut self,
        (scheme, role): (Scheme, Role),
        fragment: &[Value],
        at: Place,
        user: Block,
        depth: u32,
    ) -> Vec<Value> {
        let originals: Vec<Value> = fragment.iter().map(|&it| self.shape.original(it)).collect();
        let key = (role, scheme.sources(role), originals);
        let mut known = self.converted.get(&key).into_iter().flatten();
        if let Some((_, words)) = known.find(|&&(place, _)| self.is_before(place, at)) {
            return words.clone();
        }
        let (_, sources, originals) = &key;
        let constant = self.shape.constant(originals[0]);
        if constant.is_some() && originals.iter().all(|&it| self.shape.constant(it) == constant) {
            return vec![fragment[0]; sources.len()];
        }
        if let Some(header) = self.join_of(originals, user).filter(|_| depth < MAX_DEPTH) {
            let ty = self.values[fragment[0]];
            let parameters: Vec<Value> = sources.iter().map(|_| self.values.push(ty)).collect();
            self.converted.entry(key.clone()).or_default().push(((header, 0), parameters.clone()));
            let (graph, predecessors) = (self.shape.graph, &self.shape.dominators.predecessors[header]);
            let own = &graph.blocks[header].parameters;
            let mut natives = Vec::new();
            for &from in predecessors {
                let data = &graph.blocks[from];
                let position =
                    |it: &Value| own.iter().position(|own| own == it).expect("it is a parameter of this block");
                let given: Vec<Value> =
                    originals.iter().map(|it| data.terminator.edges()[0].arguments[position(it)]).collect();
                let end = (from, data.instructions.len());
                let words = self.native((scheme, role), &given, end, user, depth + 1);
                natives.push((from, self.typed(words, ty, end)));
            }
            self.joins.push((header, parameters.clone(), natives));
            return parameters;
        }
        let (place, words) = self.loaded(sources, originals).unwrap_or_else(|| {
            let mut code = self.code(at);
            (at, sources.iter().map(|it| code.gather(it.map(|(register, lane)| (fragment[register], lane)))).collect())
        });
        self.converted.entry(key).or_default().push((place, words.clone()));
        words
    }

    /// Copies with other types have the same words in AMD's layout.
    pub(super) fn typed(&mut self, words: Vec<Value>, ty: Type, at: Place) -> Vec<Value> {
        let mut code = self.code(at);
        words.into_iter().map(|it| if code.values[it] == ty { it } else { code.op(Op::Bitcast, ty, &[it]) }).collect()
    }

    fn is_before(&self, (block, index): Place, (later, later_index): Place) -> bool {
        if block == later { index <= later_index } else { self.shape.dominators.dominates(block, later) }
    }

    /// The block whose parameters these all are, if the warp comes to it together.
    fn join_of(&self, fragment: &[Value], user: Block) -> Option<Block> {
        let header = self.shape.home[fragment[0]]?;
        let is_parameter = |&it: &Value| self.shape.home[it] == Some(header) && self.shape.definition[it].is_none();
        let mut sources = self.shape.dominators.predecessors[header].iter();
        (fragment.iter().all(is_parameter) && sources.all(|&from| self.warps.is_as_at(from, &[header, user])))
            .then_some(header)
    }

    /// The address and the place of the `ldmatrix` that gives a register, and which of its blocks that is.
    fn load_of(&self, value: Value) -> Option<(Value, Place, usize)> {
        let instruction = self.shape.definition[value]?;
        let Operation::Effect(Effect::Matrix(MatrixOp::Load(Blocks { transposed: false, .. }))) = instruction.operation
        else {
            return None;
        };
        let block = instruction.results.iter().position(|&it| it == value)?;
        Some((instruction.operands[0], self.places[&instruction.results[0]], block))
    }

    /// Loads the words from where `ldmatrix` finds them, just after the last such load.
    fn loaded(&mut self, sources: &[Sources], fragment: &[Value]) -> Option<(Place, Vec<Value>)> {
        let loads: Vec<_> = fragment.iter().map(|&it| self.load_of(it)).collect::<Option<_>>()?;
        let places = loads.iter().map(|&(_, place, _)| place);
        let ((block, first), (last_block, last)) = (places.clone().min()?, places.max()?);
        let between = self.shape.graph.blocks[block].instructions.get(first..last).filter(|_| block == last_block)?;
        let run = sources.len().min(4);
        let is_run = |words: &[Sources]| {
            let follows = |lane: usize, at: usize| words[at][lane] == (words[0][lane].0, words[0][lane].1 + at);
            (0..32).all(|lane| words[0][lane].1.is_multiple_of(run) && (0..run).all(|at| follows(lane, at)))
                && is_linear(&words[0].map(|(_, lane)| lane % 4 * 4))
        };
        if !between.iter().all(keeps_memory) || !sources.chunks(run).all(is_run) {
            return None;
        }
        let (place, mut words) = ((block, last + 1), Vec::new());
        let rows: Vec<_> = loads.iter().map(|&(address, _, block)| (self.displaced(address), 8 * block)).collect();
        // Addresses that differ by a constant share their shuffles.
        let addresses: Vec<Value> = sources
            .chunks(run)
            .map(|sources| {
                let rows: Table<_> = sources[0].map(|(register, lane)| (rows[register].0, rows[register].1 + lane / 4));
                let bases = self.fetched_once(rows.map(|((base, _), lane)| (base, lane)), place);
                let mut code = self.code(place);
                let starts = std::array::from_fn(|lane| code.with(Op::Add, bases[lane], rows[lane].0.1));
                let terms = [code.choose(starts), code.number(sources[0].map(|(_, lane)| lane % 4 * 4))];
                code.op(Op::Add, Type::I32, &terms)
            })
            .collect();
        let mut code = self.code(place);
        let everyone = code.word(u32::MAX);
        code.effect(Effect::WarpSync, &[], &[everyone]);
        for address in addresses {
            let access = Access { lanes: run as u8, ..Access::plain(Space::Shared, Type::I32) };
            words.extend(code.effect(Effect::Load(access), &[Type::I32; 4][..run], &[address]));
        }
        code.effect(Effect::WarpSync, &[], &[everyone]);
        Some((place, words))
    }

    fn fetched_once(&mut self, table: Table<(Value, usize)>, at: Place) -> Table<Value> {
        let mut known = self.fetched.get(&table).into_iter().flatten();
        if let Some(&(_, values)) = known.find(|&&(place, _)| self.is_before(place, at)) {
            return values;
        }
        // An address stays one into its array, since only the offset goes from lane to lane.
        let arrays = table.map(|(address, _)| self.array_of(address, MAX_TERMS));
        let mut code = self.code(at);
        let mut rebase =
            |op, address: Value, lane: usize| arrays[lane].map_or(address, |it| code.op(op, Type::I32, &[address, it]));
        let offsets = std::array::from_fn(|lane| (rebase(Op::Sub, table[lane].0, lane), table[lane].1));
        let offsets = code.fetch(offsets);
        let values = std::array::from_fn(|lane| {
            arrays[lane].map_or(offsets[lane], |it| code.op(Op::Add, Type::I32, &[it, offsets[lane]]))
        });
        self.fetched.entry(table).or_default().push((at, values));
        values
    }

    fn array_of(&self, address: Value, depth: u32) -> Option<Value> {
        match self.shape.op(self.shape.original(address))? {
            (Op::Address(_), _) => Some(address),
            (Op::Add, terms) if depth > 0 => terms.iter().find_map(|&it| self.array_of(it, depth - 1)),
            _ => None,
        }
    }

    /// An address, as a base and a constant.
    fn displaced(&self, mut address: Value) -> (Value, u32) {
        let mut offset = 0u32;
        while let Some((Op::Add, &[base, other])) = self.shape.op(self.shape.original(address))
            && let Some(constant) = self.shape.constant(other)
        {
            (address, offset) = (base, offset.wrapping_add(constant as u32));
        }
        (address, offset)
    }

    /// Where a product's sums go back to NVIDIA's layout for a use in this block: after the loops that it is not in.
    pub(super) fn place_of_return(&self, made: Place, user: Block) -> Place {
        let dominators = &self.shape.dominators;
        let above = std::iter::successors(Some(user), |&it| (it != made.0).then(|| dominators.parent(it)));
        let is_fit = |&it: &Block| self.depths[it] <= self.depths[user] && self.warps.is_as_at(it, &[made.0]);
        match above.filter(is_fit).last() {
            Some(block) if block != made.0 => (block, 0),
            _ => made,
        }
    }
}

fn keeps_memory(instruction: &Instruction) -> bool {
    match &instruction.operation {
        Operation::Effect(Effect::Load(access)) => !access.is_strong(),
        Operation::Effect(effect) => matches!(effect, Effect::Matrix(MatrixOp::Load(_) | MatrixOp::Multiply(_))),
        Operation::Pure(_) => true,
    }
}
