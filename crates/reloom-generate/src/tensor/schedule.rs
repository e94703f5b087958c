//! Writes an operator's kernel.

use serde_json::{Value, json};

use super::index::Index;
use super::operator::{Axis, Dimension, Operator, Reduction};
use super::tail::Step;
use super::{Element, Random};
use crate::syntax::Node;

const WARP: i64 = 32;
/// An input's tile with more elements, or more for each thread to copy, stays in global memory.
const MAX_TILE: i64 = 2048;
const MAX_COPIES: i64 = 12;

struct Writer<'a> {
    random: &'a mut Random,
    operator: &'a Operator,
    element: Element,
    lines: Vec<String>,
    /// How many elements each input has.
    inputs: Vec<i64>,
    /// For each axis: where the block's tile starts in this round, and the thread's place in the tile.
    origins: Vec<Index>,
    places: Vec<Index>,
    block: [i64; 2],
}

/// The source and its launch.
pub fn kernel(
    random: &mut Random,
    name: &str,
    operator: &Operator,
    tail: &[Step],
    element: Element,
) -> (String, Value) {
    let axes = &operator.axes;
    let inputs = operator.inputs.iter().map(|it| it.iter().map(|it| it.size(axes)).product()).collect();
    let (lines, origins, places) = Default::default();
    let mut writer = Writer { random, operator, element, lines, inputs, origins, places, block: [1; 2] };
    let blocks = writer.ids();
    let outputs = if axes.iter().any(|it| it.is_reduced) { writer.reduction(tail) } else { writer.map(tail) };

    let Writer { random, lines, inputs, block, .. } = writer;
    let (stored, result) = match element {
        Element::Float => (("float", "f32"), ("float", "f32")),
        Element::Double => (("double", "f64"), ("double", "f64")),
        Element::Half => (("half", "f16"), ("half", "f16")),
        Element::Byte => (("signed char", "i8"), ("int", "i32")),
    };
    let constant = random.pick(&["", "const "]);
    let input = |number| format!("{constant}{}* __restrict__ input{number}, ", stored.0);
    let parameters: String = (0..inputs.len()).map(input).collect();
    let head = format!("__global__ void __launch_bounds__({}) {name}", block[0] * block[1]);
    let text = format!("{head}({parameters}{}* __restrict__ output0) {{\n{}\n}}", result.0, lines.join("\n"));
    let buffer = |(ty, count): (&str, i64)| match ty {
        "i8" => json!({ "buffer": ty, "count": count, "min": -128, "max": 127 }),
        _ => json!({ "buffer": ty, "count": count }),
    };
    let arguments: Value =
        inputs.iter().map(|&count| (stored.1, count)).chain([(result.1, outputs)]).map(buffer).collect();
    let launch = json!({ "kernel": name, "grid": [blocks, 1, 1], "block": [block[0], block[1], 1], "args": arguments });
    (Node::leaf(text).source(""), launch)
}

impl<'a> Writer<'a> {
    fn line(&mut self, text: impl Into<String>) {
        self.lines.push(text.into());
    }

    fn ty(&self) -> &'static str {
        match self.element {
            Element::Float | Element::Half => "float",
            Element::Double => "double",
            Element::Byte => "int",
        }
    }

    fn spell(&self, template: &str, operands: &[&str]) -> String {
        let template = template.replace('#', if self.element == Element::Double { "" } else { "f" });
        operands.iter().enumerate().fold(template, |text, (at, operand)| text.replace(&format!("${at}"), operand))
    }

    fn axes(&self, is_reduced: bool) -> impl Iterator<Item = (usize, &'a Axis)> + use<'a> {
        self.operator.axes.iter().enumerate().filter(move |(_, it)| it.is_reduced == is_reduced)
    }

    /// Declares the digits of `number`, the last of which is the fastest.
    fn digits(&mut self, number: &str, digits: &[(String, i64)]) -> Vec<Index> {
        let whole: i64 = digits.iter().map(|(_, base)| base).product();
        let mut weight = whole;
        for (name, base) in digits.iter().filter(|(_, base)| *base > 1) {
            let remainder = if weight < whole { format!(" % {base}") } else { String::new() };
            weight /= base;
            let quotient = if weight > 1 { format!(" / {weight}") } else { String::new() };
            self.line(format!("int {name} = {number}{quotient}{remainder};"));
        }
        digits.iter().map(|(name, base)| Index::variable(name, *base)).collect()
    }

    /// Shares the axes out. Gives the number of blocks.
    fn ids(&mut self) -> i64 {
        let axes = &self.operator.axes;
        let named = |stem: &str, it: &Axis, base| (format!("{stem}_{}", it.name), base);
        let blocks: Vec<_> = self.axes(false).map(|(_, it)| named("block", it, it.outer)).collect();
        let threads: Vec<_> = axes.iter().map(|it| named("thread", it, it.threads)).collect();
        self.digits("(int)blockIdx.x", &blocks);
        let fastest = threads.iter().rposition(|(_, base)| *base > 1).unwrap_or(0);
        let (slow, fast) = threads.split_at(if self.random.percent(35) { fastest } else { 0 });
        self.block = [fast, slow].map(|it| it.iter().map(|(_, base)| base).product());
        let threads = [self.digits("(int)threadIdx.y", slow), self.digits("(int)threadIdx.x", fast)].concat();
        for (axis, thread) in axes.iter().zip(threads) {
            let (name, _) = named(if axis.is_reduced { "round" } else { "block" }, axis, 0);
            self.origins.push(Index::default().plus(&Index::variable(name, axis.outer), axis.tile()));
            let inner = Index::variable(axis.name, axis.inner);
            let is_interleaved = self.random.percent(40);
            self.places.push(if is_interleaved {
                thread.plus(&inner, axis.threads)
            } else {
                inner.plus(&thread, axis.inner)
            });
        }
        blocks.iter().map(|(_, base)| base).product()
    }

    /// The thread's number in its block.
    fn thread(&self) -> Index {
        let [x, y] = self.block;
        Index::variable("(int)threadIdx.x", x).plus(&Index::variable("(int)threadIdx.y", y), x)
    }

    fn position(&self, axis: usize) -> Index {
        self.origins[axis].clone().plus(&self.places[axis], 1)
    }

    /// Opens those that have more than one trip, and gives how many that is.
    fn open(&mut self, loops: impl IntoIterator<Item = (String, i64)>, pragmas: &[&str]) -> usize {
        let loops: Vec<_> = loops.into_iter().filter(|(_, trips)| *trips > 1).collect();
        for (name, trips) in &loops {
            let pragma = self.random.pick(pragmas);
            self.line(format!("{pragma}\nfor (int {name} = 0; {name} < {trips}; ++{name}) {{"));
        }
        loops.len()
    }

    fn open_inner(&mut self, is_reduced: bool) -> usize {
        let loops = self.axes(is_reduced).map(|(_, it)| (it.name.to_owned(), it.inner));
        self.open(
            loops,
            if is_reduced { &["", "", "#pragma unroll", "#pragma unroll 1"] } else { &["", "#pragma unroll"] },
        )
    }

    fn open_rounds(&mut self) -> usize {
        let loops = self.axes(true).map(|(_, it)| (format!("round_{}", it.name), it.outer));
        self.open(loops, &["", "#pragma unroll 1", "#pragma unroll 1", "#pragma unroll 2"])
    }

    fn open_if(&mut self, conditions: &[String]) -> usize {
        if !conditions.is_empty() {
            self.line(format!("if ({}) {{", conditions.join(" && ")));
        }
        usize::from(!conditions.is_empty())
    }

    fn close(&mut self, count: usize) {
        self.lines.extend(vec!["}".to_owned(); count]);
    }

    /// What leaves the reduction as it is.
    fn identity(&self) -> String {
        let choices = match self.operator.reduction {
            Reduction::Sum => ["0", "0.0#"],
            Reduction::Max => ["-1000", "-3.402823e38#"],
            Reduction::Min => ["1000", "3.402823e38#"],
        };
        self.spell(choices[usize::from(self.element != Element::Byte)], &[])
    }

    fn combined(&self, first: &str, second: &str) -> String {
        let choices = match self.operator.reduction {
            Reduction::Sum => ["$0 + $1"; 2],
            Reduction::Max => ["max($0, $1)", "fmax#($0, $1)"],
            Reduction::Min => ["min($0, $1)", "fmin#($0, $1)"],
        };
        self.spell(choices[usize::from(self.element != Element::Byte)], &[first, second])
    }

    fn element(&self, input: usize, index: &Index) -> String {
        match self.element {
            Element::Half => format!("__half2float(input{input}[{index}])"),
            Element::Byte => format!("(int)input{input}[{index}]"),
            _ => format!("input{input}[{index}]"),
        }
    }

    /// An element of one of the operator's inputs, or what stands outside it. `indices` do not count the padding yet.
    fn guarded(&self, input: usize, indices: Vec<Index>) -> String {
        let dimensions = &self.operator.inputs[input];
        let indices: Vec<Index> =
            indices.into_iter().zip(dimensions).map(|(index, it)| index.offset(-it.padding)).collect();
        let sizes: Vec<i64> = dimensions.iter().map(|it| it.size(&self.operator.axes)).collect();
        let guards: Vec<String> = indices.iter().zip(&sizes).flat_map(|(index, &size)| index.guards(size)).collect();
        let element = self.element(input, &Index::flat(&indices, &sizes));
        // Padding is zero under any reduction, so that a tail never meets a huge value.
        if guards.is_empty() { element } else { format!("{} ? {element} : 0", guards.join(" && ")) }
    }

    fn indices(&self, input: usize, of_axis: impl Fn(usize) -> Index) -> Vec<Index> {
        let sum = |it: &Dimension| it.terms.iter().fold(Index::default(), |sum, &(at, by)| sum.plus(&of_axis(at), by));
        self.operator.inputs[input].iter().map(sum).collect()
    }

    fn direct(&self, input: usize) -> String {
        self.guarded(input, self.indices(input, |axis| self.position(axis)))
    }

    /// Has the block copy this round's tile of an input into shared memory. Gives the thread's element of that.
    fn stage(&mut self, input: usize) -> Option<String> {
        let (axes, threads) = (&self.operator.axes, self.block[0] * self.block[1]);
        let spans: Vec<i64> = self.operator.inputs[input].iter().map(|it| it.span(|axis| axes[axis].tile())).collect();
        let (count, tile): (i64, _) = (spans.iter().product(), format!("input{input}_shared"));
        if count < 2 || count > MAX_TILE.min(threads * MAX_COPIES) {
            return None;
        }
        // One more element in each row keeps a column out of one bank.
        let mut sizes = spans.clone();
        sizes[spans.len() - 1] += i64::from(self.random.percent(20));
        self.lines.insert(0, format!("__shared__ {} {tile}[{}];", self.ty(), sizes.iter().product::<i64>()));
        let (at, steps) = (format!("at{input}"), (count + threads - 1) / threads);
        let mut depth = self.open([("step".to_owned(), steps)], &["", "", "#pragma unroll 1"]);
        let step = Index::variable("step", steps);
        let number =
            if self.random.percent(75) { self.thread().plus(&step, threads) } else { step.plus(&self.thread(), steps) };
        self.line(format!("int {at} = {number};"));
        depth += self.open_if(&Vec::from_iter(Index::variable(&at, steps * threads).guards(count)));
        let digits: Vec<_> = spans.iter().enumerate().map(|(place, &span)| (format!("{at}_{place}"), span)).collect();
        let within = self.digits(&at, &digits);
        let origins = self.indices(input, |axis| self.origins[axis].clone());
        let value =
            self.guarded(input, origins.into_iter().zip(&within).map(|(origin, it)| origin.plus(it, 1)).collect());
        let place = if sizes == spans { at } else { Index::flat(&within, &sizes).to_string() };
        self.line(format!("{tile}[{place}] = {value};"));
        self.close(depth);
        Some(format!("{tile}[{}]", Index::flat(&self.indices(input, |axis| self.places[axis].clone()), &sizes)))
    }

    /// Each input's element, staged with this chance in a hundred. Says too whether any was.
    fn elements(&mut self, chance: i64) -> (Vec<String>, bool) {
        let (mut elements, mut is_staged) = (Vec::new(), false);
        for input in 0..self.operator.inputs.len() {
            let staged = if self.random.percent(chance) { self.stage(input) } else { None };
            is_staged |= staged.is_some();
            elements.push(staged.unwrap_or_else(|| self.direct(input)));
        }
        if is_staged {
            self.line("__syncthreads();");
        }
        (elements, is_staged)
    }

    /// Gives the size of the result.
    fn map(&mut self, tail: &[Step]) -> i64 {
        let (elements, _) = self.elements(if self.operator.name == "Transpose" { 70 } else { 10 });
        let depth = self.open_inner(false);
        let size = self.store(&elements[0], tail, Vec::new());
        self.close(depth);
        size
    }

    /// Gives the size of the result.
    fn reduction(&mut self, tail: &[Step]) -> i64 {
        let (ty, identity) = (self.ty(), self.identity());
        let (counters, sizes): (Vec<_>, Vec<_>) =
            self.axes(false).map(|(_, it)| (Index::variable(it.name, it.inner), it.inner)).unzip();
        let count: i64 = sizes.iter().product();
        let total = if count > 1 { format!("total[{}]", Index::flat(&counters, &sizes)) } else { "total".into() };
        if count > 1 {
            self.line(format!("{ty} total[{count}];\nfor (int i = 0; i < {count}; ++i) total[i] = {identity};"));
        } else {
            self.line(format!("{ty} total = {identity};"));
        }
        let lanes: i64 = self.axes(true).map(|(_, it)| it.threads).product();
        let rounds = self.open_rounds();
        let (elements, is_staged) = self.elements(if lanes > 1 { 10 } else { 70 });
        let is_reduction_outside = self.random.percent(70);
        let depth = self.open_inner(is_reduction_outside) + self.open_inner(!is_reduction_outside);
        let names = ["a", "b"];
        for (name, element) in names.iter().zip(&elements) {
            self.line(format!("{ty} {name} = {element};"));
        }
        self.line(format!("{total} = {};", self.combined(&total, &self.spell(self.operator.term, &names))));
        self.close(depth);
        if is_staged && rounds > 0 {
            self.line("__syncthreads();");
        }
        self.close(rounds);
        if lanes > 1 {
            self.across_threads(lanes);
        }
        let (depth, value, guards) = match self.operator.spread {
            Some(spread) => {
                let depth = self.open_rounds() + self.open_inner(true);
                self.line(format!("{ty} element = {};", self.direct(0)));
                (depth, self.spell(spread, &["element", &total]), Vec::new())
            }
            None => (self.open_inner(false), total, Vec::from_iter((lanes > 1).then(|| "thread_k == 0".into()))),
        };
        let size = self.store(&value, tail, guards);
        self.close(depth);
        size
    }

    /// Leaves in each thread's `total` that of its row's `lanes` neighbouring threads.
    fn across_threads(&mut self, lanes: i64) {
        let steps = format!("for (int step = {}; step > 0; step /= 2) {{", lanes / 2);
        if lanes <= WARP && self.random.percent(70) {
            let total = self.combined("total", "__shfl_xor_sync(0xffffffff, total, step)");
            return self.line(format!("{steps}\ntotal = {total};\n}}"));
        }
        let thread = self.thread();
        let sum = self.combined(&format!("partial[{thread}]"), &format!("partial[{thread} + step]"));
        self.lines.insert(0, format!("__shared__ {} partial[{}];", self.ty(), self.block[0] * self.block[1]));
        self.line(format!("partial[{thread}] = total;\n__syncthreads();"));
        self.line(format!("{steps}\nif (thread_k < step) partial[{thread}] = {sum};\n__syncthreads();\n}}"));
        self.line(format!("total = partial[{thread} - thread_k];"));
    }

    /// Passes a value through the tail into the result, and gives the size of that.
    fn store(&mut self, value: &str, tail: &[Step], mut guards: Vec<String>) -> i64 {
        let operator = self.operator;
        let kept = operator.axes.iter().enumerate().filter(|(_, it)| !it.is_reduced || operator.spread.is_some());
        let (indices, sizes): (Vec<_>, Vec<_>) = kept.map(|(at, it)| (self.position(at), it.extent())).unzip();
        guards.extend(indices.iter().zip(&sizes).flat_map(|(index, &size)| index.guards(size)));
        let depth = self.open_if(&guards);
        self.line(format!("int index = {};", Index::flat(&indices, &sizes)));
        self.line(format!("{} value = {value};", self.ty()));
        let size = sizes.iter().product();
        for (_, template) in tail {
            let mut operand = String::new();
            if template.contains("$1") {
                // It has the result's shape, or is broadcast along all axes but one.
                let axis = self.random.below(2 * sizes.len() as i64) as usize;
                let (index, count) = match indices.get(axis) {
                    Some(index) => (index.clone(), sizes[axis]),
                    None => (Index::variable("index", size), size),
                };
                operand = self.element(self.inputs.len(), &index);
                self.inputs.push(count);
            }
            let constant = match self.element {
                Element::Byte => (3 + self.random.below(60)).to_string(),
                _ => format!("{:?}#", (1 + self.random.below(47)) as f64 / 16.0),
            };
            self.line(format!("value = {};", self.spell(&template.replace("$c", &constant), &["value", &operand])));
        }
        self.line(format!(
            "output0[index] = {};",
            if self.element == Element::Half { "__float2half(value)" } else { "value" }
        ));
        self.close(depth);
        size
    }
}
