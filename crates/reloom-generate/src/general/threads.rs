//! Statements in which threads meet: atomics, shared memory and warp collectives.

use super::scope::Scope;
use super::{BOUNDS, Generator};
use crate::data::{BLOCK, I32, U32, U64};
use crate::syntax::{Node, Text};

/// Any number of one of these gives one result in every order.
const COMMUTING: [&str; 6] = ["atomicAdd", "atomicMin", "atomicMax", "atomicAnd", "atomicOr", "atomicXor"];
/// The elements of `totals` that each of those operations has to itself.
const TOTALS_EACH: usize = 4;
pub const TOTALS: usize = COMMUTING.len() * TOTALS_EACH;

impl Generator {
    pub fn atomic(&mut self, scope: &Scope) -> Node {
        let (ty, which) = (self.atomic, self.random.usize(..COMMUTING.len()));
        let value = self.expression(scope, ty, 1);
        if self.percent(50) {
            let (first, index) = (which * TOTALS_EACH, self.index(scope, TOTALS_EACH));
            let fence = self.pick(&["", "", "", " __threadfence();", " __threadfence_block();"]);
            let text = format!("{}(&totals[{first} + {index}], $0);{fence}", COMMUTING[which]);
            return Text::new(text, [value]).statement();
        }
        // On a cell of the thread's own, every operation and its result are certain.
        let cell = format!("cells[gid * {BOUNDS} + {}]", self.index(scope, BOUNDS));
        let mut names = vec![COMMUTING[which], "atomicExch", "atomicCAS"];
        names.extend((ty != U64).then_some("atomicSub"));
        names.extend(if ty == U32 { &["atomicInc", "atomicDec"][..] } else { &[] });
        let call = match self.pick(&names) {
            "atomicCAS" => format!("atomicCAS(&{cell}, ({ty})({cell} ^ (tid & 1)), $0)"),
            name => format!("{name}(&{cell}, $0)"),
        };
        self.keep(scope, Text::new(call, [value]), ty)
    }

    /// Threads pass values through a shared array.
    pub fn exchange(&mut self, scope: &Scope) -> Node {
        let (tile, mut ty) = (self.name("tile"), self.any_type());
        let middle = match self.random.u32(..4) {
            0 => {
                ty = self.atomic;
                format!("{}(&{tile}[{}], $2);\n__syncthreads();", self.pick(&COMMUTING), self.index(scope, BLOCK))
            }
            1 => {
                let sum = if ty.is_float() { ty } else { ty.wrapping() };
                let step = format!("if (tid < half) {tile}[tid] = ({sum}){tile}[tid] + ({sum}){tile}[tid + half];");
                format!(
                    "for (int half = {}; half > 0; half >>= 1) {{\n{step}\n__syncthreads();\n}}",
                    self.pick(&[4, 32])
                )
            }
            _ => String::new(),
        };
        let read = Text::new(format!("{tile}[{}]", self.index(scope, BLOCK)), []);
        let parts = [self.expression(scope, ty, 1), self.keep(scope, read, ty), self.expression(scope, ty, 0)];
        let around = |middle: &str| {
            let declaration = format!("__shared__ {ty} {tile}[{BLOCK}];");
            format!("{{\n{declaration}\n{tile}[tid] = $0;\n__syncthreads();\n{middle}\n$1\n__syncthreads();\n}}")
        };
        Text::new(around(&middle), parts).or(around("")).statement()
    }

    pub fn collective(&mut self, scope: &Scope) -> Node {
        if self.percent(30) {
            let name = self.pick(&["__ballot_sync", "__any_sync", "__all_sync"]);
            let vote = Text::new(format!("{name}(~0u, $0)"), [self.condition(scope, 0)]);
            return self.keep(scope, vote, U32);
        }
        let (ty, name) = (self.pick(&[I32, U32, U64]), self.pick(&["", "_up", "_down", "_xor"]));
        let (width, any) = (self.pick(&[32, 32, 16, 8]), self.random.u32(..32));
        let lanes = self.pick(&[vec![4, 2, 1], vec![1, 2, 4], vec![4, 3, 1], vec![any], vec![any]]);
        let wide = ty.wrapping();
        let step = |lane| format!("x = ({wide})x * 3 + __shfl{name}_sync(~0u, x, {lane}, {width});");
        let steps = Node::Lines(lanes.into_iter().map(|lane| Text::new(step(lane), []).statement()).collect());
        let parts = [self.expression(scope, ty, 0), steps, self.keep(scope, Text::new("x", []), ty)];
        Text::new(format!("{{\n{ty} x = $0;\n$1\n$2\n}}"), parts).statement()
    }
}
