//! Makes a random kernel from a seed.
//!
//! Every kernel has one result. Arithmetic that may wrap is unsigned, shift counts are masked, and divisors are never 0
//! or -1. A thread stores only to its own slots, or with atomics whose order does not matter. Barriers and shuffles come
//! only where the whole block does. A product that a compiler may fuse is exact, so fusing it changes nothing.

mod expression;
mod far;
mod loops;
mod scope;
mod statement;
mod threads;

use fastrand::Rng;
use scope::{Array, Function, Scope, Variable};

use crate::case::Case;
use crate::data::{Argument, BLOCK, F32, F64, I32, Layout, THREADS, Type, U32, U64};
use crate::syntax::{Node, Text};

/// The elements of each input. There is room for a thread's number plus any loop's counter.
const INPUT_LENGTH: usize = 512;
/// The elements of `scratch` that each thread owns.
const SLOTS: usize = 8;
/// The elements of `bounds`, and of `cells`, that each thread owns.
const BOUNDS: usize = 4;
/// The most that `m`, or an element of `bounds`, ever is. It serves as a mask.
const MAX_SHORT: u32 = 15;
/// The most that `n` is. It passes 255, so that a counter that is cut to a byte shows.
const MAX_LONG: u32 = 300;
/// The fewest elements that a device function's pointer leads to.
const MIN_ARRAY: usize = 3;

#[derive(Clone, Copy)]
pub struct Settings {
    /// About how many statements to make.
    pub size: u32,
    /// Leave out what `--use_fast_math` changes: subnormal floats, division and square roots.
    pub is_fast_math: bool,
    /// Leave out what one function of machine code cannot show (variables and calls), and indices far from their buffers.
    pub is_plain: bool,
}

struct Generator {
    random: Rng,
    is_fast_math: bool,
    is_plain: bool,
    /// The statements that are still to be made.
    budget: u32,
    /// The number in the last name.
    names: u32,
    /// The members of the program's struct.
    members: Vec<Type>,
    /// The element type of `scratch`, of `local`, and of a device function's pointer.
    element: Type,
    /// The element type of `cells` and `totals`, which atomics work on.
    atomic: Type,
    functions: Vec<Function>,
    /// Unless it is 0, the kernel has large ids and indices.
    first_block: u32,
}

pub fn case(seed: u64, Settings { size, is_fast_math, is_plain }: Settings) -> Case {
    let mut generator = Generator {
        random: Rng::with_seed(seed),
        is_fast_math,
        is_plain,
        budget: 0,
        names: 0,
        members: Vec::new(),
        element: U32,
        atomic: U32,
        functions: Vec::new(),
        first_block: 0,
    };
    generator.members = (0..generator.random.u32(2..=4)).map(|_| generator.any_type()).collect();
    generator.element = generator.any_type();
    generator.atomic = generator.pick(&[I32, U32, U32, U64]);
    if generator.percent(30) && !is_plain {
        generator.first_block = generator.far_block();
    }
    let (program, arguments) = generator.program(size);
    Case { tag: seed.to_string(), program, arguments, first_block: generator.first_block }
}

impl Generator {
    fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.random.usize(..options.len())].clone()
    }

    fn percent(&mut self, share: u32) -> bool {
        self.random.u32(..100) < share
    }

    fn integer_type(&mut self) -> Type {
        let bits = self.pick(&[8, 16, 32, 32, 32, 32, 64, 64]);
        if self.random.bool() { Type::Signed(bits) } else { Type::Unsigned(bits) }
    }

    fn any_type(&mut self) -> Type {
        if self.percent(22) { self.pick(&[F32, F32, F64]) } else { self.integer_type() }
    }

    fn value(&mut self, ty: Type) -> u64 {
        ty.random_value(&mut self.random, !self.is_fast_math)
    }

    fn name(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}_", self.names)
    }

    fn argument(&mut self, declared: String, name: &'static str, types: &[Type], count: usize) -> Argument {
        Argument::new(declared, name, Layout(types.to_vec()), count, |ty| self.value(ty))
    }

    fn program(&mut self, size: u32) -> (Node, Vec<Argument>) {
        let fields: Vec<String> =
            self.members.iter().enumerate().map(|(index, ty)| format!("{ty} m{index};")).collect();
        let mut program = vec![Node::leaf(format!("struct Item@ {{ {} }};", fields.join(" ")))];
        let mut scope = Scope::new();
        program.push(self.table(&mut scope));
        for _ in 0..self.pick(&[0, 0, 1, 1, 2]) {
            program.push(self.function(&scope));
        }
        let mut arguments = self.inputs(&mut scope);
        let mut body = self.prologue(&mut scope);
        let mut variables: Vec<Variable> = (0..self.random.u32(2..=3)).map(|_| self.variable()).collect();
        body.extend(variables.iter().map(|variable| self.declare(variable, &mut scope)));
        if scope.structs.iter().any(|it| it == "item") {
            variables.extend(self.members_of("item"));
        }
        if let Some(Array { ty, length, .. }) = scope.arrays.iter().find(|it| it.name == "local") {
            variables.push(Variable { name: format!("local[gid % {length}]"), ty: *ty });
        }
        // Threads may return early only once no barrier is to come.
        let together = self.random.u32(..=size);
        body.extend(self.statements(&Scope { is_together: true, ..scope.clone() }, together));
        body.extend(self.statements(&Scope { exit: Some("return;"), ..scope }, size - together));

        let count = variables.len();
        for (index, Variable { name, ty }) in variables.iter().enumerate() {
            let results = if ty.is_float() { "reals" } else { "integers" };
            body.push(Text::new(format!("{results}[gid * {count} + {index}] = {name};"), []).statement());
        }
        arguments.push(Argument::new("u64*".into(), "integers", Layout(vec![U64]), THREADS * count, |_| 0));
        arguments.push(Argument::new("f64*".into(), "reals", Layout(vec![F64]), THREADS * count, |_| 0));
        self.random.shuffle(&mut arguments);
        let parameters: Vec<String> = arguments.iter().map(|it| format!("{} {}", it.declared, it.name)).collect();
        let bounds = if self.percent(20) { format!("__launch_bounds__({BLOCK}) ") } else { String::new() };
        let kernel = format!("__global__ void {bounds}kernel@({}) {{\n$0\n}}", parameters.join(", "));
        program.push(Text::new(kernel, [Node::Lines(body)]).into());
        (Node::Lines(program), arguments)
    }

    /// A module's variable with initial values.
    fn table(&mut self, scope: &mut Scope) -> Node {
        let (ty, length) = (self.integer_type(), self.pick(&[3, 4, 8]));
        let values: Vec<String> = (0..length).map(|_| ty.literal(self.value(ty))).collect();
        let space = self.pick(&["__constant__", "__device__", "static __device__ const"]);
        scope.constants.push(Array::new("table@", ty, length));
        Text::new(format!("{space} {ty} table@[{length}] = {{{}}};", values.join(", ")), []).declaring("table@")
    }

    /// Every parameter but those for the results.
    fn inputs(&mut self, scope: &mut Scope) -> Vec<Argument> {
        let (members, mut arguments) = (self.members.clone(), Vec::new());
        for (name, ty) in [("in0", self.integer_type()), ("in1", self.any_type())] {
            let restrict = self.pick(&["", "", " __restrict__"]);
            arguments.push(self.argument(format!("const {ty}*{restrict}"), name, &[ty], INPUT_LENGTH));
            scope.constants.push(Array::new(name, ty, INPUT_LENGTH));
        }
        let scalar = self.any_type();
        arguments.push(self.argument(scalar.to_string(), "scalar", &[scalar], 1));
        scope.values.push(Variable { name: "scalar".into(), ty: scalar });
        if self.percent(35) {
            arguments.push(self.argument("Item@".into(), "given", &members, 1));
            scope.values.extend(self.members_of("given"));
        }
        if self.percent(35) {
            arguments.push(self.argument("Item@*".into(), "items", &members, THREADS));
            scope.structs.push("items[gid]".into());
        }
        arguments.push(self.argument(format!("{}*", self.element), "scratch", &[self.element], THREADS * SLOTS));
        arguments.push(self.argument(format!("{}*", self.atomic), "cells", &[self.atomic], THREADS * BOUNDS));
        arguments.push(self.argument(format!("{}*", self.atomic), "totals", &[self.atomic], threads::TOTALS));
        let longest = self.pick(&[9, MAX_LONG, MAX_LONG]);
        let sizes =
            [("i32*", "bounds", THREADS * BOUNDS, MAX_SHORT), ("i32", "m", 1, MAX_SHORT), ("i32", "n", 1, longest)];
        for (declared, name, count, most) in sizes {
            let size = |_| self.random.u32(..=most).into();
            arguments.push(Argument::new(declared.into(), name, Layout(vec![I32]), count, size));
        }
        scope.values.extend(["gid", "n"].map(|name| Variable { name: name.into(), ty: I32 }));
        if self.first_block != 0 {
            arguments.extend(self.far_arguments(scope));
        }
        arguments
    }

    /// The kernel's ids and arrays. `alias` and `limits` overlap `mine` and `range` in some threads.
    fn prologue(&mut self, scope: &mut Scope) -> Vec<Node> {
        let (element, length) = (self.element, self.pick(&[MIN_ARRAY, 4, 7]));
        let declaration = |name: &str, text: String| Text::new(text, []).declaring(name);
        let mut lines = vec![
            Node::leaf(match self.first_block {
                0 => "int tid = threadIdx.x, gid = blockIdx.x * blockDim.x + tid;",
                _ => {
                    "u32 id = blockIdx.x * blockDim.x + threadIdx.x; int tid = threadIdx.x, gid = id - first_block * blockDim.x;"
                }
            }),
            declaration("mine", format!("{element}* mine = scratch + gid * {SLOTS};")),
            declaration("alias", format!("{element}* alias = mine + (in0[gid] & {});", SLOTS / 2 - 1)),
            declaration("range", format!("int* range = bounds + gid * {BOUNDS};")),
            declaration("limits", "int* limits = range + (in0[gid] & 1);".into()),
        ];
        scope.is_kernel = true;
        scope.arrays.extend([Array::new("mine", element, SLOTS), Array::new("alias", element, SLOTS / 2)]);
        if self.percent(40) {
            let fill = format!("for (int i = 0; i < {length}; ++i) local[i] = mine[i];");
            lines.push(declaration("local", format!("{element} local[{length}];\n{fill}")));
            scope.arrays.push(Array::new("local", element, length));
        }
        if self.percent(35) {
            let value = self.struct_value(scope);
            lines.push(Text::new("Item@ item = $0;", [value]).declaring("item"));
            scope.structs.push("item".into());
        }
        lines
    }

    fn members_of(&self, name: &str) -> Vec<Variable> {
        self.members.iter().enumerate().map(|(index, &ty)| Variable { name: format!("{name}.m{index}"), ty }).collect()
    }

    fn variable(&mut self) -> Variable {
        Variable { name: self.name("v"), ty: self.any_type() }
    }

    fn declare(&mut self, variable: &Variable, scope: &mut Scope) -> Node {
        let Variable { name, ty } = variable;
        let value = self.load(scope, *ty);
        scope.variables.push(variable.clone());
        Text::new(format!("{ty} {name} = $0;"), [value]).declaring(name)
    }

    /// A device function of two scalars, a pointer and perhaps a struct. It gives a scalar or a struct.
    fn function(&mut self, outer: &Scope) -> Node {
        let name = self.name("function") + "@";
        let variables = [self.variable(), self.variable()];
        let (takes_struct, result) = (self.percent(35), self.percent(70).then(|| self.any_type()));
        let mut scope = Scope { variables: variables.to_vec(), ..outer.clone() };
        scope.arrays.push(Array::new("array", self.element, MIN_ARRAY));
        scope.structs.extend(takes_struct.then(|| "item".into()));
        scope.exit = Some("return {};");
        // It may be called in a loop.
        scope.trips = loops::MAX_TRIPS / MAX_SHORT / 2;
        let size = self.random.u32(..=2);
        let body = Node::Lines(self.statements(&scope, size));
        let value = match result {
            Some(ty) => self.expression(&scope, ty, 2),
            None => self.struct_value(&scope),
        };
        let mut parameters: Vec<String> = variables.iter().map(|it| format!("{} {}", it.ty, it.name)).collect();
        parameters.push(format!("{}* array", self.element));
        parameters.extend(takes_struct.then(|| "Item@ item".into()));
        let attributes = self.pick(&["__device__", "__device__ __noinline__", "static __device__ __noinline__"]);
        let attributes = if self.is_plain { "__device__ __forceinline__" } else { attributes };
        let returned = result.map_or("Item@".into(), |ty| ty.to_string());
        let text = format!("{attributes} {returned} {name}({}) {{\n$0\nreturn $1;\n}}", parameters.join(", "));
        self.functions.push(Function { name: name.clone(), scalars: variables.map(|it| it.ty), takes_struct, result });
        Text::new(text, [body, value]).declaring(&name)
    }
}
