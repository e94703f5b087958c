//! What a tensor kernel computes, with each axis already split among blocks, threads and loops.

use super::Random;

#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub name: &'static str,
    pub is_reduced: bool,
    /// Blocks, or the rounds of a reduction.
    pub outer: i64,
    pub threads: i64,
    /// What one thread does in one round.
    pub inner: i64,
    /// By so much the axis falls short of its last tile.
    pub shortfall: i64,
}

impl Axis {
    pub fn tile(&self) -> i64 {
        self.threads * self.inner
    }

    pub fn extent(&self) -> i64 {
        self.outer * self.tile() - self.shortfall
    }
}

/// One index of an input: a sum of multiples of axes, less the padding.
#[derive(Clone, Debug)]
pub struct Dimension {
    pub terms: Vec<(usize, i64)>,
    pub padding: i64,
}

impl Dimension {
    pub fn size(&self, axes: &[Axis]) -> i64 {
        self.span(|axis| axes[axis].extent()) - 2 * self.padding
    }

    /// How many elements it reaches, if each axis takes so many values.
    pub fn span(&self, values: impl Fn(usize) -> i64) -> i64 {
        1 + self.terms.iter().map(|&(axis, factor)| factor * (values(axis) - 1)).sum::<i64>()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    Sum,
    Max,
    Min,
}

#[derive(Clone, Debug)]
pub struct Operator {
    pub name: &'static str,
    /// Those that are not reduced are the result's, in its order.
    pub axes: Vec<Axis>,
    pub inputs: Vec<Vec<Dimension>>,
    /// One term of the reduction, in which `$0` and `$1` are the inputs' elements.
    pub term: &'static str,
    pub reduction: Reduction,
    /// With this, the result has the first input's shape. `$0` is that one's element, and `$1` the reduction.
    pub spread: Option<&'static str>,
}

fn plain(axis: usize) -> Dimension {
    Dimension { terms: vec![(axis, 1)], padding: 0 }
}

impl Operator {
    /// Only an operator that `is_real` may divide or call a maths function.
    pub fn random(random: &mut Random, is_real: bool) -> Self {
        let mut it = Self {
            name: "",
            axes: Vec::new(),
            inputs: Vec::new(),
            term: "$0",
            reduction: Reduction::Sum,
            spread: None,
        };
        match random.below(100) {
            0..22 => it.product(random),
            22..47 => it.convolution(random),
            47..55 => it.window(random, true),
            55..63 => it.window(random, false),
            63..72 if is_real => it.normalisation(random),
            63..85 => it.reduce(random),
            85..93 => it.transposition(random),
            _ => it.elementwise(random),
        }
        let spatial: Vec<usize> = (0..it.axes.len()).filter(|&at| !it.axes[at].is_reduced).collect();
        let ragged = &mut it.axes[random.pick(&spatial)];
        if random.percent(25) && ragged.outer > 1 && ragged.tile() > 1 {
            ragged.shortfall = 1 + random.below(ragged.tile() - 1);
        }
        it
    }

    fn axis(&mut self, name: &'static str, is_reduced: bool, [outer, threads, inner]: [i64; 3]) -> usize {
        self.axes.push(Axis { name, is_reduced, outer, threads, inner, shortfall: 0 });
        self.axes.len() - 1
    }

    fn spatial(&mut self, random: &mut Random, name: &'static str, threads: &[i64], inner: &[i64]) -> usize {
        self.axis(name, false, [random.pick(&[1, 2, 2, 3, 4]), random.pick(threads), random.pick(inner)])
    }

    fn batch(&mut self, random: &mut Random) -> usize {
        self.axis("n", false, [random.pick(&[1, 1, 2, 3]), 1, 1])
    }

    fn product(&mut self, random: &mut Random) {
        let n = self.batch(random);
        let row = self.spatial(random, "row", &[1, 2, 4, 8, 16], &[1, 1, 2, 3, 4]);
        let column = self.spatial(random, "column", &[4, 7, 8, 12, 16], &[1, 1, 2, 4]);
        let k = self.axis("k", true, [random.pick(&[2, 3, 4, 6, 8, 16]), 1, random.pick(&[2, 3, 4, 8])]);
        for (mut axes, is_batched) in [([row, k], true), ([k, column], random.percent(50))] {
            if random.percent(35) {
                axes.reverse();
            }
            self.inputs.push(is_batched.then_some(n).into_iter().chain(axes).map(plain).collect());
        }
        (self.name, self.term) = match random.below(10) {
            0 => ("Distance", "($0 - $1) * ($0 - $1)"),
            _ if self.axes[n].outer > 1 => ("BatchMatmul", "$0 * $1"),
            _ => ("Matmul", "$0 * $1"),
        };
    }

    /// The image's axes in one of the two usual orders, and the window's. Gives the image's input and `[c, ry, rx]`.
    fn image(&mut self, random: &mut Random, sums_channels: bool) -> (Vec<Dimension>, [usize; 4]) {
        let (n, is_channel_last, is_flat) = (self.batch(random), random.percent(40), random.percent(20));
        let channel = |this: &mut Self, random: &mut Random| this.spatial(random, "c", &[1, 2, 4, 8], &[1, 1, 2]);
        let first = (!is_channel_last).then(|| channel(self, random));
        let y = if is_flat { self.axis("y", false, [1; 3]) } else { self.spatial(random, "y", &[1, 2, 4], &[1, 1, 2]) };
        let x = self.spatial(random, "x", &[2, 4, 7, 8], &[1, 1, 2]);
        let c = first.unwrap_or_else(|| channel(self, random));
        let rounds = [random.pick(&[1, 2, 3, 4, 8]), 1, random.pick(&[1, 2, 3, 4])];
        let read = if sums_channels { self.axis("rc", true, rounds) } else { c };
        let width = random.pick(if sums_channels { &[1, 2, 3, 3, 3, 5] } else { &[2, 2, 3, 3, 3, 5] });
        let height = if is_flat { 1 } else { width };
        let ry = self.axis("ry", true, if random.percent(35) || height > 3 { [height, 1, 1] } else { [1, 1, height] });
        let rx = self.axis("rx", true, [1, 1, width]);
        let (stride, dilation, is_padded) = (random.pick(&[1, 1, 2]), random.pick(&[1, 1, 1, 2]), random.percent(60));
        let [down, across] = [(y, ry, height), (x, rx, width)].map(|(axis, window, size)| Dimension {
            terms: vec![(axis, stride), (window, dilation)],
            padding: if is_padded { dilation * ((size - 1) / 2) } else { 0 },
        });
        let input = match is_channel_last {
            true => vec![plain(n), down, across, plain(read)],
            false => vec![plain(n), plain(read), down, across],
        };
        (input, [c, read, ry, rx])
    }

    fn convolution(&mut self, random: &mut Random) {
        let (image, [c, rc, ry, rx]) = self.image(random, true);
        let weights = random.pick(&[[c, rc, ry, rx], [ry, rx, rc, c], [c, ry, rx, rc]]);
        (self.name, self.term, self.inputs) = ("Convolution", "$0 * $1", vec![image, weights.map(plain).into()]);
    }

    fn window(&mut self, random: &mut Random, has_weights: bool) {
        let (image, [c, _, ry, rx]) = self.image(random, false);
        self.inputs.push(image);
        if has_weights {
            self.inputs.push(random.pick(&[[c, ry, rx], [ry, rx, c]]).map(plain).into());
            (self.name, self.term) = ("DepthwiseConvolution", "$0 * $1");
        } else {
            (self.name, self.reduction) = random.pick(&[("MaxPool", Reduction::Max), ("SumPool", Reduction::Sum)]);
        }
    }

    /// Rows, whose elements `lanes` threads share. Gives the input.
    fn rows(&mut self, random: &mut Random, lanes: i64) -> Vec<Dimension> {
        let n = self.batch(random);
        let row = match lanes {
            1 => self.spatial(random, "row", &[16, 24, 32, 64], &[1, 1, 2]),
            ..32 => self.spatial(random, "row", &[32 / lanes, 64 / lanes], &[1]),
            _ => self.spatial(random, "row", &[1, 1, 2, 4], &[1]),
        };
        let k = self.axis("k", true, [random.pick(&[1, 2, 3, 4, 6, 12]), lanes, random.pick(&[1, 2, 3, 4])]);
        let axes = if random.percent(70) { [n, row, k] } else { [n, k, row] };
        axes.map(plain).into()
    }

    fn reduce(&mut self, random: &mut Random) {
        let lanes = random.pick(&[1, 1, 8, 16, 32, 32, 64, 128]);
        let input = self.rows(random, lanes);
        (self.name, self.term, self.reduction) = random.pick(&[
            ("Sum", "$0", Reduction::Sum),
            ("SumSquares", "$0 * $0", Reduction::Sum),
            ("Max", "$0", Reduction::Max),
            ("Min", "$0", Reduction::Min),
            ("Dot", "$0 * $1", Reduction::Sum),
            ("Gemv", "$0 * $1", Reduction::Sum),
            ("MaxPlus", "$0 + $1", Reduction::Max),
        ]);
        let second = if self.name == "Gemv" { vec![plain(self.axes.len() - 1)] } else { input.clone() };
        self.inputs = [input].into_iter().chain(self.term.contains("$1").then_some(second)).collect();
    }

    fn normalisation(&mut self, random: &mut Random) {
        let lanes = random.pick(&[8, 16, 32, 32, 64, 128]);
        self.inputs = vec![self.rows(random, lanes)];
        let spread;
        (self.name, self.term, self.reduction, spread) = random.pick(&[
            ("Softmax", "exp#($0)", Reduction::Sum, "exp#($0) / $1"),
            ("LogSoftmax", "exp#($0)", Reduction::Sum, "$0 - log#($1)"),
            ("L2Norm", "$0 * $0", Reduction::Sum, "$0 / sqrt#($1 + 1e-5#)"),
            ("L1Norm", "fabs#($0)", Reduction::Sum, "$0 / ($1 + 1e-5#)"),
            ("MaxNorm", "fabs#($0)", Reduction::Max, "$0 / ($1 + 1e-5#)"),
            ("SubtractMax", "$0", Reduction::Max, "$0 - $1"),
        ]);
        self.spread = Some(spread);
    }

    fn three_axes(&mut self, random: &mut Random) -> [usize; 3] {
        [
            self.spatial(random, "c", &[1, 1, 2], &[1, 1, 2, 3]),
            self.spatial(random, "y", &[1, 2, 4, 8], &[1, 1, 2, 4]),
            self.spatial(random, "x", &[8, 12, 16, 32], &[1, 1, 2]),
        ]
    }

    fn transposition(&mut self, random: &mut Random) {
        let [c, y, x] = self.three_axes(random);
        let order = random.pick(&[[c, x, y], [x, y, c], [y, x, c], [x, c, y], [y, c, x]]);
        (self.name, self.inputs) = ("Transpose", vec![order.map(plain).into()]);
    }

    fn elementwise(&mut self, random: &mut Random) {
        let mut input: Vec<Dimension> = self.three_axes(random).map(plain).into();
        self.name = random.pick(&["Map", "Map", "Pad", "Slice", "Broadcast"]);
        let at = 1 + random.below(2) as usize;
        match self.name {
            "Pad" => input[2].padding = 1 + random.below(2),
            "Slice" => input[at].terms[0].1 = 2 + random.below(2),
            "Broadcast" => _ = input.remove(at),
            _ => {}
        }
        self.inputs = vec![input];
    }
}
