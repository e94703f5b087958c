//! Random PTX kernels with no race and no endless loop.
//!
//! Index registers hold small numbers, as an `int` index must not overflow. Data registers wrap freely. A thread stores
//! only to its own rows of global and local memory, and to shared memory between barriers.

use fastrand::Rng;

/// How many registers of each sort the statements share.
const REGISTERS: u32 = 4;
const MAX_DEPTH: u32 = 3;

pub const HEADER: &str = ".version 8.0\n.target sm_80\n.address_size 64\n";

const PROLOGUE: &str = "\
.reg .pred %p<3>;
.reg .b16 %h;
.reg .b32 %i<4>, %d<4>, %c<4>, %t<3>, %n, %thread;
.reg .f32 %f<4>, %x;
.reg .b64 %in, %floats, %row, %results, %a, %w;
.shared .align 4 .b8 tile[256];
.local .align 4 .b8 scratch[32];
ld.param.u64 %in, [in];
ld.param.u64 %floats, [floats];
ld.param.u64 %row, [out];
ld.param.u64 %results, [results];
ld.param.u32 %n, [n];
mov.u32 %i0, %tid.x;
mov.u32 %i1, %ctaid.x;
mad.lo.s32 %thread, %i1, 64, %i0;
and.b32 %i2, %n, 255;
and.b32 %i3, %thread, 1023;
mul.wide.s32 %a, %thread, 256;
add.s64 %row, %row, %a;
add.s64 %results, %results, %a;";

struct Writer {
    random: Rng,
    text: String,
    labels: u32,
    /// The labels that `continue` and `break` go to in each loop around the current statement.
    loops: Vec<[String; 2]>,
}

macro_rules! emit {
    ($writer:ident, $($format:tt)*) => {{
        let lines = format!($($format)*);
        $writer.text += &lines;
        $writer.text.push('\n');
    }};
}

/// The kernel `random<seed>`, without a header.
pub fn kernel(seed: u64) -> String {
    let mut writer = Writer { random: Rng::with_seed(seed), text: String::new(), labels: 0, loops: Vec::new() };
    emit!(
        writer,
        ".visible .entry random{seed}(.param .u64 in, .param .u64 floats, .param .u64 out, .param .u64 results,"
    );
    emit!(writer, ".param .u32 n) .maxntid 64, 1, 1 {{\n{PROLOGUE}");
    for register in 0..REGISTERS {
        writer.load("u32", "%in", &format!("%d{register}"));
        writer.load("f32", "%floats", &format!("%f{register}"));
        emit!(
            writer,
            "st.local.u32 [scratch+{}], %d{register};\nst.local.u32 [scratch+{}], 0;",
            register * 8,
            register * 8 + 4
        );
    }
    for _ in 0..writer.random.u32(2..8) {
        if writer.random.u32(..8) == 0 { writer.exchange() } else { writer.statement(0) }
    }
    for register in 0..REGISTERS {
        let offset = 192 + register * 4;
        emit!(writer, "st.global.u32 [%row+{offset}], %d{register};\nst.global.f32 [%results+{offset}], %f{register};");
        emit!(writer, "st.global.u32 [%row+{}], %i{register};", offset + 16);
    }
    writer.text + "ret;\n}\n"
}

impl Writer {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn register(&mut self, sort: char) -> String {
        format!("%{sort}{}", self.random.u32(..REGISTERS))
    }

    fn label(&mut self) -> String {
        self.labels += 1;
        format!("L{}", self.labels)
    }

    /// An index register, or the counter of a loop around.
    fn index(&mut self) -> String {
        match self.random.usize(..self.loops.len() * 2 + 2).checked_sub(2) {
            Some(choice) => format!("%c{}", choice / 2),
            None => self.register('i'),
        }
    }

    fn data(&mut self) -> String {
        match self.random.u32(..8) {
            0 => self.pick(&[0, 1, -1, 3, 31, 255, 65535, i32::MAX, i32::MIN, -1_640_531_535]).to_string(),
            1 => self.index(),
            _ => self.register('d'),
        }
    }

    fn block(&mut self, depth: u32) {
        (0..self.random.u32(1..4)).for_each(|_| self.statement(depth + 1));
    }

    fn statement(&mut self, depth: u32) {
        match self.random.u32(..if depth < MAX_DEPTH { 20 } else { 14 }) {
            0..=2 => self.index_idiom(),
            3..=5 => self.integer(),
            6 | 7 => self.float(),
            8..=10 => self.memory(),
            11 | 12 => self.unrolled(),
            13 => self.leave_early(),
            14..=16 => self.branch(depth),
            17 => self.table(depth),
            _ => self.repeat(depth),
        }
    }

    /// What compilers make of `/`, `%` and `*` on small numbers.
    fn index_idiom(&mut self) {
        let (to, a, b) = (self.register('i'), self.index(), self.index());
        let (divisor, shift) = (self.pick(&[3u64, 5, 7, 9, 12, 14, 49]), self.random.u32(1..6));
        // One in four is a near miss.
        let error = u64::from(self.random.u32(..4) == 0);
        match self.random.u32(..9) {
            0 => emit!(self, "shl.b32 %t0, {a}, {shift};\nor.b32 %t0, %t0, {};", self.random.u32(..2 << shift)),
            1 => emit!(self, "shr.u32 %t0, {a}, {shift};\nmad.lo.s32 %t0, %t0, {divisor}, {b};"),
            2 => emit!(self, "and.b32 %t0, {a}, {};\nxor.b32 %t0, %t0, {b};", self.pick(&[7, 24, 60, -4])),
            3 => emit!(self, "mul.hi.u32 %t0, {a}, {};\nshr.u32 %t0, %t0, 1;", (1u64 << 33).div_ceil(divisor) - error),
            4 => emit!(
                self,
                "mul.hi.s32 %t0, {a}, {};\nmad.lo.s32 %t0, %t0, -{divisor}, {a};",
                (1u64 << 32).div_ceil(divisor) - error
            ),
            5 => emit!(
                self,
                "cvt.u16.u32 %h, {a};\nmul.lo.s16 %h, %h, {};\nshr.u16 %h, %h, 9;\ncvt.u32.u16 %t0, %h;",
                512u64.div_ceil(divisor)
            ),
            6 => emit!(
                self,
                "sub.s32 %t0, {a}, {b};\n{}.s32 %t0, %t0, {divisor};",
                self.pick(&["div", "rem", "min", "max", "shr"])
            ),
            7 => {
                emit!(self, "sub.s32 %t0, {a}, 40;\nshr.s32 %t1, %t0, 31;\nshr.u32 %t1, %t1, {};", 32 - shift);
                emit!(self, "add.s32 %t0, %t0, %t1;\nshr.s32 %t0, %t0, {};", shift + error as u32);
            }
            _ => emit!(self, "mad.lo.s32 %t0, {a}, {divisor}, {b};"),
        }
        // Inside a loop, only a mask keeps the register small.
        if self.loops.is_empty() && self.random.bool() {
            emit!(self, "mov.b32 {to}, %t0;")
        } else {
            emit!(self, "and.b32 {to}, %t0, 1023;")
        }
    }

    fn integer(&mut self) {
        let (to, a, b, c) = (self.register('d'), self.register('d'), self.data(), self.data());
        let plain = [
            "add.s32",
            "sub.s32",
            "mul.lo.s32",
            "mul.hi.s32",
            "mul.hi.u32",
            "and.b32",
            "or.b32",
            "xor.b32",
            "min.s32",
            "max.u32",
        ];
        match self.random.u32(..10) {
            0..=2 => emit!(self, "{} {to}, {a}, {b};", self.pick(&plain)),
            3 => emit!(
                self,
                "{} {to}, {a}, {};",
                self.pick(&["shl.b32", "shr.u32", "shr.s32"]),
                self.pick(&["1", "8", "31", "32", "%i0"])
            ),
            4 => emit!(
                self,
                "{} {to}, {a}, {};",
                self.pick(&["div.u32", "div.s32", "rem.u32", "rem.s32"]),
                self.pick(&[2, 7, 16, 1000])
            ),
            5 => emit!(
                self,
                "{} {to}, {a}, {b}, {c};",
                self.pick(&["mad.lo.s32", "prmt.b32", "shf.l.wrap.b32", "dp4a.s32.u32"])
            ),
            6 => emit!(
                self,
                "{} {to}, {a};",
                self.pick(&["neg.s32", "not.b32", "abs.s32", "popc.b32", "cvt.s32.s8", "cvt.u32.u16"])
            ),
            7 => {
                emit!(self, "mul.wide.{} %w, {a}, {b};\nadd.s64 %w, %w, 99;", self.pick(&["s32", "u32"]));
                emit!(
                    self,
                    "shr.{} %w, %w, {};\ncvt.u32.u64 {to}, %w;",
                    self.pick(&["s64", "u64"]),
                    self.pick(&[3, 32, 35])
                );
            }
            _ => {
                self.condition();
                emit!(self, "selp.b32 {to}, {a}, {b}, %p0;");
            }
        }
    }

    fn float(&mut self) {
        let [to, a, b, c] = [(); 4].map(|()| self.register('f'));
        match self.random.u32(..7) {
            0..=2 => emit!(
                self,
                "{}.f32 {to}, {a}, {b};",
                self.pick(&["add", "sub", "mul", "add.rn", "mul.rn", "min", "max", "div.rn"])
            ),
            3 | 4 => emit!(self, "fma.rn.f32 {to}, {a}, {b}, {c};"),
            5 => emit!(self, "{}.f32 {to}, {a};", self.pick(&["neg", "abs", "mov"])),
            _ => emit!(self, "cvt.rn.f32.s32 {to}, {};", self.index()),
        }
    }

    /// Sets `%p0`.
    fn condition(&mut self) {
        self.comparison("%p0");
        if self.random.u32(..4) == 0 {
            self.comparison("%p1");
            emit!(self, "{}.pred %p0, %p0, %p1;", self.pick(&["and", "or", "xor"]));
        }
    }

    fn comparison(&mut self, to: &str) {
        let (order, sign) = (self.pick(&["lt", "le", "gt", "ge"]), self.pick(&["s32", "u32"]));
        match self.random.u32(..6) {
            0 | 1 => emit!(self, "setp.{order}.{sign} {to}, {}, {};", self.index(), self.pick(&["2", "9", "32", "%n"])),
            2 => emit!(self, "and.b32 %t2, {}, 3;\nsetp.{}.s32 {to}, %t2, 1;", self.data(), self.pick(&["eq", "ne"])),
            3 | 4 => emit!(self, "setp.{order}.{sign} {to}, {}, {};", self.register('d'), self.data()),
            _ => emit!(
                self,
                "setp.{order}{}.f32 {to}, {}, {};",
                self.pick(&["", "u"]),
                self.register('f'),
                self.register('f')
            ),
        }
    }

    fn load(&mut self, ty: &str, buffer: &str, to: &str) {
        emit!(self, "mul.wide.s32 %a, {}, 4;\nadd.s64 %a, {buffer}, %a;", self.index());
        emit!(self, "ld.global.nc.{ty} {to}, [%a+{}];", self.random.u32(..64) * 4);
    }

    fn memory(&mut self) {
        let (value, float, choice) = (self.register('d'), self.register('f'), self.data());
        let (space, base) = self.pick(&[
            ("global", "mov.u64 %w, %row"),
            ("global", "mov.u64 %w, %row"),
            ("local", "mov.u64 %w, scratch"),
        ]);
        match self.random.u32(..6) {
            0 => self.load("u32", "%in", &value),
            1 => self.load("f32", "%floats", &float),
            kind => {
                emit!(self, "and.b32 %t0, {choice}, 7;\nmul.wide.u32 %a, %t0, 4;\n{base};\nadd.s64 %a, %w, %a;");
                if kind < 4 {
                    emit!(self, "ld.{space}.u32 {value}, [%a];")
                } else {
                    emit!(self, "st.{space}.u32 [%a], {value};")
                }
            }
        }
    }

    /// Copies of one body whose constants follow two counters. Sometimes one copy is out of line.
    fn unrolled(&mut self) {
        let (inner, outer, steps) =
            (self.random.u32(2..5), self.random.u32(1..4), [self.random.u32(1..4), self.random.u32(..13)]);
        let (odd_one, kind, is_guarded) = (self.random.u32(..40), self.random.u32(..4), self.random.u32(..3) == 0);
        let (index, value, sum, factor) = (self.index(), self.register('d'), self.register('f'), self.register('f'));
        emit!(self, "mul.wide.s32 %w, {index}, 4;\nadd.s64 %a, %in, %w;\nadd.s64 %w, %floats, %w;");
        for copy in 0..inner * outer {
            let offset = 4 * (copy % inner * steps[0] + copy / inner * steps[1] + u32::from(copy == odd_one));
            let skip = self.label();
            if is_guarded {
                emit!(self, "add.s32 %t0, {index}, {copy};\nsetp.ge.s32 %p0, %t0, %n;\n@%p0 bra {skip};");
            }
            match kind {
                0 => emit!(self, "ld.global.nc.u32 %t1, [%a+{offset}];\nst.global.u32 [%row+{}], %t1;", copy * 4),
                1 => emit!(self, "ld.global.nc.f32 %x, [%w+{offset}];\nfma.rn.f32 {sum}, %x, {factor}, {sum};"),
                2 => emit!(
                    self,
                    "ld.global.u32 %t1, [%row+{offset}];\nadd.s32 %t1, %t1, {value};\nst.global.u32 [%row+{}], %t1;",
                    copy * 4 + 4
                ),
                _ => emit!(self, "ld.global.nc.u32 %t1, [%a+{offset}];\nmad.lo.s32 {value}, {value}, 31, %t1;"),
            }
            emit!(self, "{skip}:");
        }
    }

    fn exchange(&mut self) {
        emit!(self, "bar.sync 0;\nmov.u32 %t0, %tid.x;\nmov.u32 %t1, tile;\nmad.lo.s32 %t0, %t0, 4, %t1;");
        emit!(self, "st.shared.u32 [%t0], {};\nbar.sync 0;", self.register('d'));
        emit!(
            self,
            "and.b32 %t0, {}, 63;\nmad.lo.s32 %t0, %t0, 4, %t1;\nld.shared.u32 {}, [%t0];",
            self.index(),
            self.register('d')
        );
    }

    fn leave_early(&mut self) {
        if !self.loops.is_empty() {
            self.condition();
            let target = self.loops[self.random.usize(..self.loops.len())][self.random.usize(..2)].clone();
            emit!(self, "@%p0 bra {target};");
        }
    }

    fn branch(&mut self, depth: u32) {
        let (otherwise, after) = (self.label(), self.label());
        for _ in 0..self.pick(&[1, 1, 2]) {
            self.condition();
            emit!(self, "@{}%p0 bra {otherwise};", self.pick(&["", "!"]));
        }
        self.block(depth);
        if self.random.bool() {
            emit!(self, "bra {after};\n{otherwise}:");
            self.block(depth);
            emit!(self, "{after}:");
        } else {
            emit!(self, "{otherwise}:");
        }
    }

    fn table(&mut self, depth: u32) {
        let (table, after, cases) = (self.label(), self.label(), [(); 3].map(|()| self.label()));
        emit!(
            self,
            "and.b32 %t0, {}, 3;\n{table}: .branchtargets {}, {after};\nbrx.idx %t0, {table};",
            self.register('d'),
            cases.join(", ")
        );
        for case in cases {
            emit!(self, "{case}:");
            self.statement(depth + 1);
            if self.random.u32(..4) != 0 {
                emit!(self, "bra {after};");
            }
        }
        emit!(self, "{after}:");
    }

    /// A guarded loop that tests last, as compilers make them.
    fn repeat(&mut self, depth: u32) {
        let (counter, head, exits) = (self.loops.len(), self.label(), [self.label(), self.label()]);
        let (source, step) = (self.pick(&["%n", "%tid.x", "%d0", "5"]), self.random.u32(1..3));
        let bound = format!("%bound{}", self.labels);
        emit!(
            self,
            "{{\n.reg .b32 {bound};\nmov.b32 {bound}, {source};\nand.b32 {bound}, {bound}, 7;\nmov.u32 %c{counter}, 0;"
        );
        emit!(self, "setp.eq.s32 %p2, {bound}, 0;\n@%p2 bra {};\n{head}:", exits[1]);
        self.loops.push(exits.clone());
        self.block(depth);
        self.loops.pop();
        let test = if step == 1 { self.pick(&["ne", "lt"]) } else { "lt" };
        emit!(self, "{}:\nadd.s32 %c{counter}, %c{counter}, {step};", exits[0]);
        emit!(self, "setp.{test}.s32 %p2, %c{counter}, {bound};\n@%p2 bra {head};\n{}:\n}}", exits[1]);
    }
}
