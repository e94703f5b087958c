//! Whether two words are equal wherever a guard holds. It follows their structure as far as that is the same.

use super::blast::{self, Effort};
use super::state::{Alias, Pair, Solver};
use crate::term::{Atom, Name, Node, Prop, Sum, Term};

/// Each level takes a few frames of stack, and a chain this long that differs only at its start is rare.
const DEEPEST_COMPARISON: u32 = 1500;
/// A difference with more choices than this has too many cases to try each.
const MOST_CHOICES: usize = 12;
/// How many choices deep a value is looked for among the arms.
const MOST_NESTED_ARMS: u32 = 3;

impl Solver {
    /// As [`Self::same`], except that where the first is a register that nothing wrote, anything will do.
    pub fn refines(&mut self, first: Term, second: Term, bits: u32, guard: Prop) -> bool {
        if first == second {
            return true;
        }
        let is_defined = self.is_defined(first, MOST_NESTED_ARMS);
        let guard = self.terms.logic.and(guard, is_defined);
        self.same(first, second, bits, guard) || self.have_same_bits([first, second], bits, Effort::LAST_RESORT)
    }

    /// Two bit tricks for one function have no structure in common.
    fn have_same_bits(&mut self, words @ [a, b]: [Term; 2], bits: u32, effort: Effort) -> bool {
        if self.is_impatient || self.is_guessing || self.is_out_of_time() || !self.terms.are_rival_integers(words) {
            return false;
        }
        let equal = self.terms.words_equal(a, b, bits);
        self.agree_at_random(words, bits) && blast::excludes(&mut self.terms, &[!equal], effort)
    }

    fn is_defined(&mut self, word: Term, depth: u32) -> Prop {
        match self.terms.node(word) {
            Some(Node::Variable(Name::Undefined(_))) => Prop::FALSE,
            Some(&Node::Choice(condition, arms)) if depth > 0 => {
                let [then, otherwise] = arms.map(|it| self.is_defined(it, depth - 1));
                self.terms.logic.choose(condition, then, otherwise)
            }
            _ => Prop::TRUE,
        }
    }

    pub fn same(&mut self, first: Term, second: Term, bits: u32, guard: Prop) -> bool {
        if first == second || guard == Prop::FALSE {
            return true;
        }
        let is_same = self.same_words([first, second], bits, guard);
        if is_same && first < second && self.terms[second].atoms().any(|it| self.terms.atoms[it].is_data) {
            // An extension is compared where its operand goes on.
            for bits in [8, 16, 32, 64].into_iter().filter(|&it| it <= bits) {
                let [older, newer] = [first, second].map(|it| self.terms.reduce(it, bits));
                self.aliases.insert((newer, bits), Alias { older, guard, facts: self.facts.len() });
            }
        }
        is_same
    }

    /// An older term that the word has been shown to equal, or else the word.
    pub fn alias(&mut self, word: Term, bits: u32, guard: Prop) -> Term {
        match self.aliases.get(&(word, bits)) {
            Some(alias) if alias.older < word && self.terms.logic.implies(guard, alias.guard) => alias.older,
            _ => word,
        }
    }

    fn same_words(&mut self, [first, second]: [Term; 2], bits: u32, guard: Prop) -> bool {
        let words = [first, second].map(|it| {
            let reduced = self.terms.reduce(it, bits);
            self.terms.under(reduced, guard)
        });
        if words[0] == words[1] {
            return true;
        }
        // Neighbouring addresses are one question.
        let common = self.terms[words[0]].constant;
        let is_sum = words.iter().all(|&it| self.terms[it].parts.len() > 1);
        let words = words.map(|it| if is_sum { self.terms.affine(it, 1, -common) } else { it });
        let pair = Pair { words, bits };
        let mut earlier = self.equalities.get(&pair).into_iter().flatten().rev().take(8);
        if earlier.any(|&(known, _)| self.terms.logic.implies(guard, known)) {
            return true;
        }
        // Until it is proved the pair counts as different, so that no proof rests on itself.
        if self.depth > DEEPEST_COMPARISON
            || self.is_out_of_time()
            || !self.differences.insert((pair, guard, self.is_guessing))
        {
            return false;
        }
        self.terms.spend(2);
        self.depth += 1;
        let is_same = self.compare(pair, guard);
        self.depth -= 1;
        if is_same {
            self.equalities.entry(pair).or_default().push((guard, self.facts.len()));
            self.differences.remove(&(pair, guard, self.is_guessing));
        }
        is_same
    }

    fn compare(&mut self, pair @ Pair { words: [a, b], bits }: Pair, guard: Prop) -> bool {
        if bits == 1 {
            let [p, q] = [a, b].map(|it| self.terms.truth(it));
            return self.equivalent(guard, p, q);
        }
        let is_opaque = |it: Option<&Node>| matches!(it, Some(Node::Apply(function, _)) if !function.is_interpreted());
        let are_opaque = [a, b].into_iter().all(|it| is_opaque(self.terms.node(it)));
        if self.are_compared([a, b], guard) {
            let equal = self.terms.words_equal(a, b, bits);
            if self.guess(|solver| solver.implies(guard, equal)) {
                return true;
            }
        }
        match [a, b].map(|it| self.terms.node(it)) {
            [Some(&Node::Choice(p, x)), Some(&Node::Choice(q, y))] => {
                let is_nested = self.is_arm(a.min(b), a.max(b), MOST_NESTED_ARMS);
                for (q, y) in [(q, y), (!q, [y[1], y[0]])] {
                    if self.agree_on_samples(p, q) && !is_nested && self.guess(|it| it.equivalent(guard, p, q)) {
                        return self.same_arms(p, [x, y], bits, guard);
                    }
                }
                // The newer choice may have the older in an arm.
                return self.same_by_cases(if a > b { p } else { q }, pair, guard);
            }
            [Some(&Node::Choice(condition, _)), _] | [_, Some(&Node::Choice(condition, _))] => {
                return self.same_by_cases(condition, pair, guard);
            }
            [Some(&Node::Floor(x, divisor)), Some(&Node::Floor(y, other))] if divisor == other => {
                let is_short = self.terms.range(x).union(self.terms.range(y)).width() < 1 << 64;
                let shifted = Some(bits + divisor.ilog2()).filter(|&it| divisor.count_ones() == 1 && it <= 64);
                if shifted.or(is_short.then_some(64)).is_some_and(|bits| self.same(x, y, bits, guard)) {
                    return true;
                }
            }
            [Some(Node::Apply(..)), Some(Node::Apply(..))] => {
                if let [Some(x), Some(y)] = [a, b].map(|it| self.terms.as_atom(it))
                    && self.same_application([x, y], guard)
                {
                    return true;
                }
            }
            _ => {}
        }
        if are_opaque { !self.is_possible(guard) } else { self.same_sums(pair, guard) }
    }

    /// Whether the guard has just compared the two, so that they may be equal whatever their structure.
    fn are_compared(&self, words: [Term; 2], guard: Prop) -> bool {
        let terms = &self.terms;
        let [Some(a), Some(b)] = words.map(|it| terms.as_atom(it)) else { return false };
        let mut compared = terms.latest_tests(guard).into_iter().map(|it| &terms[terms.tests[it].term()]);
        compared.any(|it| it.factor_of(a) != 0 && it.factor_of(a) == -it.factor_of(b))
    }

    fn is_arm(&self, arm: Term, choice: Term, depth: u32) -> bool {
        let Some(Node::Choice(_, arms)) = self.terms.node(choice).filter(|_| depth > 0) else { return false };
        arms.iter().any(|&it| it == arm || it > arm && self.is_arm(arm, it, depth - 1))
    }

    fn agree_on_samples(&self, p: Prop, q: Prop) -> bool {
        let terms = &self.terms;
        let holds = |prop, at: usize| {
            terms.logic.evaluate(prop, |it| terms.tests[it].holds(terms.samples(terms.tests[it].term())[at]))
        };
        holds(p, 0) == holds(q, 0) || holds(p, 1) == holds(q, 1)
    }

    /// In `c ? f(s) : s`, what is proved of `s` without `c` serves both arms, so the older arm is tried that way first.
    fn same_arms(&mut self, condition: Prop, [x, y]: [[Term; 2]; 2], bits: u32, guard: Prop) -> bool {
        let older = usize::from(x[1] < x[0]);
        [older, 1 - older].into_iter().all(|at| {
            let own = self.terms.logic.and(guard, condition.is(at == 0));
            let is_shared = at == older && self.terms.samples(x[at]) == self.terms.samples(y[at]);
            is_shared && self.same(x[at], y[at], bits, guard) || self.same(x[at], y[at], bits, own)
        })
    }

    fn same_by_cases(&mut self, condition: Prop, Pair { words: [a, b], bits }: Pair, guard: Prop) -> bool {
        // A case of data can nearly always happen, which takes long to find.
        let terms = &self.terms;
        let newest = terms.logic.branch(condition).map(|it| &terms[terms.tests[it.test].term()]);
        let is_data = newest.is_some_and(|it| it.atoms().any(|it| terms.atoms[it].is_data));
        [condition, !condition].into_iter().all(|case| {
            let own = self.terms.logic.and(guard, case);
            let [a, b] = [a, b].map(|it| self.terms.simplify(it, own));
            a == b || !is_data && self.excludes(guard, case) || self.same(a, b, bits, own) || self.excludes(guard, case)
        })
    }

    /// Whether the atoms apply one function to equal operands.
    pub fn same_application(&mut self, atoms: [Atom; 2], guard: Prop) -> bool {
        let [Node::Apply(function, left), Node::Apply(other, mut right)] = atoms.map(|it| self.terms[it].clone())
        else {
            return false;
        };
        if function != other || left.len() != right.len() {
            return false;
        }
        if !function.commutes() {
            return left.into_iter().zip(right).enumerate().all(|(at, (a, b))| match function.width_of(at) {
                Some(bits) => self.same(a, b, bits, guard),
                None => {
                    let equal = self.terms.equals(a, b);
                    self.implies(guard, equal)
                }
            });
        }
        let (bits, mut unmatched) = (function.width_of(0).unwrap_or(64), Vec::new());
        for a in left {
            match right.iter().position(|&b| a == b) {
                Some(at) => _ = right.remove(at),
                None => unmatched.push(a),
            }
        }
        unmatched.into_iter().all(|a| {
            right.sort_by_key(|&b| self.distance(a, b));
            right.iter().position(|&b| self.same(a, b, bits, guard)).map(|at| right.remove(at)).is_some()
        })
    }

    /// At how many samples the terms differ, and whether they differ in kind.
    pub fn distance(&self, a: Term, b: Term) -> (usize, bool) {
        let function =
            |it: Term| if let Some(Node::Apply(function, _)) = self.terms.node(it) { Some(*function) } else { None };
        let samples = self.terms.samples(a).into_iter().zip(self.terms.samples(b));
        (samples.filter(|(x, y)| x != y).count(), function(a) != function(b))
    }

    fn same_sums(&mut self, Pair { words: [a, b], bits }: Pair, guard: Prop) -> bool {
        let exact = self.terms.subtract(a, b);
        let difference = self.terms.reduce(exact, bits);
        let rest = self.cancel_pairs(self.terms[difference].clone(), guard);
        let rest = self.settle_groups(rest, guard);
        let (rest, zero) = (self.terms.intern(rest), self.terms.constant(0));
        let rest = self.terms.reduce(rest, bits);
        // Between choices of pointers or of sums, each case is mostly settled by its normal form.
        let choice = |it: Atom| match self.terms[it] {
            Node::Choice(condition, _)
                if self.terms.atoms[it].range.width() > 1 || self.terms[rest].factor_of(it) == 0 =>
            {
                Some(condition)
            }
            _ => None,
        };
        let choices: Vec<Prop> =
            self.terms[rest].atoms().flat_map(|it| self.terms.factors(it)).filter_map(choice).collect();
        if let [oldest, .., newest] = choices[..] {
            // Many are left only where the newest hides what would cancel the others.
            let condition = if choices.len() <= MOST_CHOICES { oldest } else { newest };
            return self.same_by_cases(condition, Pair { words: [rest, zero], bits }, guard);
        }
        let simpler = self.specialise(rest, guard);
        if simpler != rest {
            return self.same(simpler, zero, bits, guard);
        }
        let equal = self.terms.words_equal(if rest == difference { exact } else { rest }, zero, bits);
        // Equal numbers are easier to show, and mostly what equal words are.
        let are_equal_numbers = self.terms.is_zero(rest);
        let tries_numbers = !equal.is_constant();
        self.model = None;
        if tries_numbers && self.implies(guard, are_equal_numbers) {
            return true;
        }
        let is_refuted = tries_numbers && self.value_in_model(rest).is_some_and(|it| it & ((1 << bits) - 1) != 0);
        !is_refuted && self.implies(guard, equal) || self.have_same_bits([a, b], bits, Effort::BRIEF)
    }

    /// Takes out of a difference the pairs of atoms that are equal by their structure.
    fn cancel_pairs(&mut self, mut difference: Sum, guard: Prop) -> Sum {
        let is_structured = |atom: Atom| match self.terms[atom] {
            Node::Floor(dividend, _) => self.terms[dividend].parts.len() == 1,
            ref node => matches!(node, Node::Apply(..) | Node::Choice(..)),
        };
        let mut open: Vec<Atom> = difference.atoms().filter(|&it| is_structured(it)).collect();
        while let Some(later) = open.pop() {
            self.terms.spend(open.len() / 8);
            let factor = difference.factor_of(later);
            let is_like = |it: &Atom| {
                let [a, b] = [*it, later].map(|it| &self.terms.atoms[it]);
                let has_one_shape = match (&a.node, &b.node) {
                    (Node::Floor(_, own), Node::Floor(_, other)) => own == other,
                    (Node::Apply(own, _), Node::Apply(other, _)) => own == other,
                    (own, other) => matches!([own, other], [Node::Choice(..), Node::Choice(..)]),
                };
                // Flags are too many to compare, but the sign of a packed half follows from the half.
                has_one_shape
                    && (a.range.width() > 1 || a.is_data && matches!(a.node, Node::Floor(..)))
                    && a.range.union(b.range).width() < 1 << 64
                    && difference.factor_of(*it) == -factor
            };
            let alike: Vec<usize> = (0..open.len()).filter(|&it| is_like(&open[it])).collect();
            let atoms = &self.terms.atoms;
            // Samples know nothing of where a loop ends, so data that comes out of one may be equal in spite of them.
            let only = alike.first().filter(|_| alike.len() == 1 && atoms[later].is_data);
            let Some(&at) = alike.iter().find(|&&it| atoms[open[it]].samples == atoms[later].samples).or(only) else {
                continue;
            };
            let [a, b] = [open[at], later].map(|it| self.terms.atoms[it].term);
            if self.same(a, b, 64, guard) {
                difference = difference.without(later).without(open.remove(at));
            }
        }
        difference
    }

    /// Replaces each group of parts that depends on the same few variables by its value, if it has only one.
    fn settle_groups(&mut self, mut difference: Sum, guard: Prop) -> Sum {
        let mut groups: Vec<(Vec<Atom>, Sum)> = Vec::new();
        for part in &difference.parts {
            let Some(leaves) = &self.terms.atoms[part.atom].leaves else { continue };
            let mut joined = (leaves.to_vec(), Sum::from(part.atom).scaled(part.factor));
            for (own, sum) in groups.extract_if(.., |(own, _)| own.iter().any(|it| leaves.contains(it))) {
                joined.0.extend(own);
                joined.1 = joined.1.plus(&sum, 1);
            }
            groups.push(joined);
        }
        for (_, sum) in groups {
            let group = self.terms.intern(sum);
            if let Some(value) = self.enumerator.constant(&mut self.terms, guard, group) {
                difference = difference.plus(&self.terms[group], -1).shifted(value);
            }
        }
        difference
    }
}
