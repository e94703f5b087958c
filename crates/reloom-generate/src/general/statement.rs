//! Statements that concern one thread, other than loops.

use super::expression::Place;
use super::scope::{Function, Scope};
use super::{BOUNDS, Generator, MAX_SHORT, loops};
use crate::data::{I32, Type, U32};
use crate::syntax::{Node, Text};

const MAX_DEPTH: u32 = 3;

type Maker = fn(&mut Generator, &Scope) -> Node;

impl Generator {
    /// About `count` statements, with those inside others.
    pub fn statements(&mut self, scope: &Scope, count: u32) -> Vec<Node> {
        self.budget = count;
        let mut statements = Vec::new();
        while self.budget > 0 {
            statements.push(self.statement(scope));
        }
        statements
    }

    pub fn block(&mut self, scope: &Scope) -> Node {
        let count = self.random.u32(1..=self.budget.clamp(1, 3));
        Node::Lines((0..count).map(|_| self.statement(scope)).collect())
    }

    fn statement(&mut self, scope: &Scope) -> Node {
        self.budget = self.budget.saturating_sub(1);
        let may_nest = scope.depth < MAX_DEPTH && self.budget > 0;
        let may_loop = may_nest && scope.trips * MAX_SHORT <= loops::MAX_TRIPS;
        let makers: [(u32, bool, Maker); 15] = [
            (30, true, Self::assignment),
            (12, may_nest, Self::branch),
            (4, may_nest, Self::switch),
            (if scope.may_leave_loop { 12 } else { 3 }, scope.may_leave_loop || scope.exit.is_some(), Self::jump),
            (10, !self.functions.is_empty(), Self::call),
            (3, !scope.structs.is_empty(), Self::copy_struct),
            (2, scope.is_kernel, Self::copy_quad),
            (2, scope.is_kernel, Self::store_bound),
            (if scope.depth == 0 { 22 } else { 8 }, may_loop, Self::counted_loop),
            (7, may_loop && scope.is_kernel, Self::loaded_loop),
            (3, may_loop, Self::open_loop),
            (2, scope.is_kernel, Self::near_copies),
            (5, scope.is_kernel, Self::atomic),
            (8, scope.is_together, Self::exchange),
            (6, scope.is_together, Self::collective),
        ];
        let allowed = makers.iter().filter(|(_, is_allowed, _)| *is_allowed);
        let weighted: Vec<Maker> = allowed.flat_map(|&(weight, _, maker)| vec![maker; weight as usize]).collect();
        self.pick(&weighted)(self, scope)
    }

    /// A statement that mixes `value`, of the place's type, into the place, so that what it held still counts.
    pub fn update(&mut self, Place { text, ty }: &Place, value: &str) -> String {
        if ty.is_float() {
            return format!("{text} {} {value};", self.pick(&["+=", "-="]));
        }
        let (wide, operator) = (ty.wrapping(), self.pick(&["+", "+", "-", "^", "* 3 +", "* 33 ^"]));
        format!("{text} = ({wide}){text} {operator} ({wide}){value};")
    }

    /// A statement that keeps the value of `text`, which is evaluated once.
    pub fn keep(&mut self, scope: &Scope, text: Text, ty: Type) -> Node {
        let place = self.place(scope);
        let value = self.convert(Node::leaf("got"), ty, place.ty);
        let update = self.update(&place, "$1");
        Text::new(format!("{{ {ty} got = $0; {update} }}"), [text.into(), value]).statement()
    }

    pub fn assignment(&mut self, scope: &Scope) -> Node {
        self.assignment_of_depth(scope, 2)
    }

    fn assignment_of_depth(&mut self, scope: &Scope, depth: u32) -> Node {
        let place = self.place(scope);
        let (value, plain) = (self.expression(scope, place.ty, depth), format!("{} = $0;", place.text));
        if self.percent(25) {
            return Text::new(plain, [value]).statement();
        }
        Text::new(self.update(&place, "$0"), [value]).or(plain).statement()
    }

    fn branch(&mut self, scope: &Scope) -> Node {
        // `m` is the same in every thread.
        let (inner, condition) = match scope.is_together && self.percent(20) {
            true => (Scope { is_together: true, ..scope.divergent() }, Node::leaf("m > 4")),
            false => (scope.divergent(), self.condition(scope, 1)),
        };
        let first = self.block(&inner);
        if self.percent(55) {
            return Text::new("if ($0) {\n$1\n}", [condition, first]).or("$1").statement();
        }
        let parts = [condition, first, self.block(&inner)];
        Text::new("if ($0) {\n$1\n} else {\n$2\n}", parts).or("$1").or("$2").statement()
    }

    /// Dense enough for a jump table, with gaps, labels that share code, and code that falls through.
    fn switch(&mut self, scope: &Scope) -> Node {
        let inner = scope.divergent();
        let (lowest, span) = (self.pick(&[0, 0, 0, -3, 1, 250]), self.random.i32(5..=12));
        let mut labels: Vec<i32> = (lowest..lowest + span).filter(|_| self.percent(80)).collect();
        if self.percent(40) {
            self.random.shuffle(&mut labels);
        }
        let (mut arms, selected) = (Vec::new(), self.percent(25).then(|| self.place(scope)));
        for label in labels {
            let body = match &selected {
                _ if self.percent(25) => Node::Lines(Vec::new()),
                Some(place) => Text::new(format!("{} = $0; break;", place.text), [self.constant(place.ty)]).into(),
                None => {
                    let ending = self.pick(&["break;", "break;", "break;", "break;", ""]);
                    Text::new(format!("$0 {ending}"), [self.assignment_of_depth(&inner, 0)]).into()
                }
            };
            arms.push(Text::new(format!("case {label}: $0"), [body]).statement());
        }
        let (selector, otherwise) = (self.expression(scope, U32, 1), self.assignment_of_depth(&inner, 0));
        let value = self.pick(&[format!("$0 % {}", span + 2), "$0 & 15".into(), "$0 & 7".into()]);
        let text = format!("switch ((int)({value}) + {lowest}) {{\n$1\ndefault: $2;\n}}");
        Text::new(text, [selector, Node::Lines(arms), otherwise]).statement()
    }

    fn jump(&mut self, scope: &Scope) -> Node {
        let mut jumps = if scope.may_leave_loop { vec!["break;", "continue;", "break;", "continue;"] } else { vec![] };
        jumps.extend(scope.exit);
        let (jump, condition) = (self.pick(&jumps), self.condition(scope, 1));
        // What follows should still run in most threads.
        let rarely = if jump == "continue;" { String::new() } else { format!(" && {} == 1", self.index(scope, 5)) };
        Text::new(format!("if ($0{rarely}) {jump}"), [condition]).statement()
    }

    fn call(&mut self, scope: &Scope) -> Node {
        let Function { name, scalars, takes_struct, result } = self.pick(&self.functions.clone());
        let mut operands: Vec<Node> = scalars.into_iter().map(|ty| self.expression(scope, ty, 0)).collect();
        operands.extend(takes_struct.then(|| self.struct_value(scope)));
        let call =
            format!("{name}($0, $1, {}{})", self.pick(&scope.arrays).name, if takes_struct { ", $2" } else { "" });
        match result {
            Some(ty) => self.keep(scope, Text::new(call, operands), ty),
            None if !scope.structs.is_empty() && self.percent(70) => {
                Text::new(format!("{} = {call};", self.pick(&scope.structs)), operands).statement()
            }
            None => {
                let member = self.pick(&self.members_of(&call));
                self.keep(scope, Text::new(member.name, operands), member.ty)
            }
        }
    }

    fn copy_struct(&mut self, scope: &Scope) -> Node {
        Text::new(format!("{} = $0;", self.pick(&scope.structs)), [self.struct_value(scope)]).statement()
    }

    /// A vector load and a vector store.
    fn copy_quad(&mut self, scope: &Scope) -> Node {
        let (from, to, quad) = (self.index(scope, 2), self.index(scope, 2), format!("Quad<{}>", self.element));
        let shuffled = self.pick(&["q.w, q.x, $0, q.z", "q.y, q.x, q.w, $0", "$0, q.y, q.y, q.x"]);
        let text = format!("{{ {quad} q = (({quad}*)mine)[{from}]; (({quad}*)mine)[{to}] = {{{shuffled}}}; }}");
        Text::new(text, [self.expression(scope, self.element, 1)]).statement()
    }

    /// Changes what a loop around may have as its bound or its step.
    pub fn store_bound(&mut self, scope: &Scope) -> Node {
        let (name, index) = (self.pick(&["range", "limits"]), self.index(scope, BOUNDS - 1));
        Text::new(format!("{name}[{index}] = $0 & {MAX_SHORT};"), [self.expression(scope, I32, 0)]).statement()
    }
}
