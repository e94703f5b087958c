//! Loops, and statements that look like an unrolled one.

use super::scope::{Scope, Variable};
use super::{BOUNDS, Generator, MAX_LONG, MAX_SHORT};
use crate::data::{I32, Type, U32, U64};
use crate::syntax::{Node, Text};

/// About the most times that a nest of loops runs its body.
pub const MAX_TRIPS: u32 = 1000;

impl Generator {
    fn counter(&mut self, scope: &Scope, ty: Type, trips: u32, is_together: bool) -> (String, Scope) {
        let (name, mut inner) = (self.name("i"), scope.divergent());
        inner.counters.push(Variable { name: name.clone(), ty });
        (name, Scope { trips: scope.trips * trips, is_together, may_leave_loop: !is_together, ..inner })
    }

    /// `text` has the body as its first hole. A reducer may run that once, for the last counter of `inner`.
    fn finish_loop(&mut self, text: &str, inner: &Scope, parts: Vec<Node>) -> Node {
        // Code that is unrolled many times costs more than it finds.
        let pragma = self.pick(&[
            "",
            "",
            "#pragma unroll 1\n",
            "#pragma unroll 1\n",
            "#pragma unroll 2\n",
            "#pragma unroll 3\n",
        ]);
        let Variable { name, ty } = inner.counters.last().expect("a loop has a counter");
        let once = format!("{{ {ty} {name} = 1; do {{\n$0\n}} while (0); }}");
        Text::new(text.replace("PRAGMA ", pragma), parts)
            .or(text.replace("PRAGMA ", "#pragma unroll 1\n"))
            .or(once)
            .statement()
    }

    pub fn counted_loop(&mut self, scope: &Scope) -> Node {
        let is_together = scope.is_together && self.percent(35);
        let is_long = scope.is_kernel && !is_together && scope.trips * MAX_LONG <= MAX_TRIPS && self.percent(45);
        let trips = if is_long { MAX_LONG } else { MAX_SHORT };
        let mut ty = self.pick(&[I32, I32, I32, U32, Type::Signed(64), U64, Type::Signed(16)]);
        let (mut start, step) = (self.pick(&["0", "0", "1", "3"]), self.pick(&[1, 1, 1, 2, 3, 7]));
        let mut end = if is_long { "n".into() } else { self.pick(&["m", "m", "m", "4", "6"]).to_owned() };
        if !scope.is_kernel || (!is_together && self.percent(35)) {
            start = if scope.is_kernel { self.pick(&[start, "tid % 8"]) } else { start };
            end = format!("(int)({})", self.index(scope, trips as usize));
        }
        let style = self.random.u32(..8);
        ty = match style {
            0 => I32,
            1 => U32,
            2 if !is_long => Type::Unsigned(8),
            _ => ty,
        };
        let (i, inner) = self.counter(scope, ty, trips, is_together);
        let head = match style {
            0 => format!("{end}; {i} {} {start}; {i} -= {step}", self.pick(&[">", ">="])),
            1 => format!("{end}; {i}-- != 0;"),
            2 if !is_long => format!("250, last = 250 + {end}; {i} != last; ++{i}"),
            3 => format!("{start}; {i} <= {end}; {i} += {step}"),
            _ => format!("{start}; {i} < {end}; {i} += {step}"),
        };
        let body = self.block(&inner);
        self.finish_loop(&format!("PRAGMA for ({ty} {i} = {head}) {{\n$0\n}}"), &inner, vec![body])
    }

    /// Its start, bound and step are loaded from memory that its body may store to.
    pub fn loaded_loop(&mut self, scope: &Scope) -> Node {
        let (i, inner) = self.counter(scope, I32, MAX_SHORT, false);
        let [start, end, step] =
            [(); 3].map(|()| format!("{}[{}]", self.pick(&["range", "limits"]), self.random.usize(..BOUNDS - 1)));
        let start = self.pick(&[start, "0".into()]);
        let step = self.pick(&[format!("{step} + 1"), format!("({step} & 1) + 1"), "1".into(), "1".into()]);
        let mut body = vec![self.block(&inner)];
        if self.percent(60) {
            body.insert(self.random.usize(..2), self.store_bound(&inner));
        }
        let text = format!("PRAGMA for (int {i} = {start}; {i} < {end}; {i} += {step}) {{\n$0\n}}");
        self.finish_loop(&text, &inner, vec![Node::Lines(body)])
    }

    /// It ends on data, and its counter only makes sure of that.
    pub fn open_loop(&mut self, scope: &Scope) -> Node {
        let (i, inner) = self.counter(scope, I32, MAX_SHORT, false);
        let parts = vec![self.block(&inner), self.condition(&inner, 0)];
        let text = match self.random.u32(..3) {
            0 => format!("{{ int {i} = 0;\nPRAGMA do {{\n$0\n}} while (++{i} < {MAX_SHORT} && $1); }}"),
            1 => format!("{{ int {i} = 0;\nPRAGMA while ($1 && ++{i} < {MAX_SHORT}) {{\n$0\n}} }}"),
            _ => format!("PRAGMA for (int {i} = 0;; ++{i}) {{\nif ({i} >= {MAX_SHORT} || $1) break;\n$0\n}}"),
        };
        self.finish_loop(&text, &inner, parts)
    }

    /// Steps that differ only in their number, but for one that may differ slightly more.
    pub fn near_copies(&mut self, scope: &Scope) -> Node {
        let (place, count) = (self.place(scope), self.random.u32(3..=6));
        let (step, odd_one) = (self.update(&place, "VALUE"), self.random.u32(..count + 2));
        let copies = (0..count).map(|k| {
            let plain = format!("(in0[tid + {k}] ^ {k})");
            let odd = [
                format!("(in0[tid + {k} + 1] ^ {k})"),
                format!("(in0[tid + {k}] | {k})"),
                format!("((i8)in0[tid + {k}] ^ {k})"),
                format!("(m > {k} ? {plain} : 0)"),
            ];
            let value = if k == odd_one { self.pick(&odd) } else { plain };
            Text::new(step.replace("VALUE", &value), []).statement()
        });
        Text::new("$0", [Node::Lines(copies.collect())]).statement()
    }
}
