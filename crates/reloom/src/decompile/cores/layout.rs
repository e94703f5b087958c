//! Which of AMD's instructions make one of NVIDIA's products, and where they want its elements.
//!
//! All generations are used so that a lane's sums are the same four: of row `lane % 16`, from column `lane / 16 * 4`.
//! AMD's instructions give a lane part of a column, so NVIDIA's second factor is their first.
//!
//! WMMA is 16 columns wide, and so makes two products with one `a`. CDNA's MFMA of 4 x 4 x 4 is the only shape whose
//! blocks stay within a warp, so that it also serves a wave that has just one.

use reloom_ir::{Cores, Element, Format, Fp8, Product, Sign, Type, WaveProduct};

/// For each lane, the register of a fragment and the lane that a word comes from.
pub type Sources = [(usize, usize); 32];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Role {
    Left,
    /// With WMMA, the fragments of both products.
    Right,
    Sum,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Scheme {
    pub product: Product,
    native: WaveProduct,
}

/// One of AMD's instructions, with the first word that it takes of the second factor and of the first.
pub struct Step {
    pub product: WaveProduct,
    pub starts: [usize; 2],
}

fn element(format: Format) -> Option<Element> {
    Some(match format {
        Format::F16 => Element::F16,
        Format::BF16 => Element::BF16,
        Format::TF32 => Element::F32,
        Format::E4M3 => Element::Fp8(Fp8::E4M3),
        Format::E5M2 => Element::Fp8(Fp8::E5M2),
        Format::Byte(sign) => Element::Byte(sign),
        _ => return None,
    })
}

impl Scheme {
    /// `None` if the cores cannot give the same sums.
    pub fn of(product: Product, cores: Cores) -> Option<Self> {
        let Product { m: 16, k: _, factors: [a, b], sum: _, saturates: false } = product else { return None };
        let factors = [element(b)?, element(a)?];
        let shape = match (cores, factors[0]) {
            (Cores::Rdna3 | Cores::Rdna4, _) => [16, 16, 1],
            (_, Element::F32) => [4, 1, 16],
            (Cores::Cdna3, _) | (_, Element::Byte(Sign::Signed)) => [4, 4, 16],
            // It would flush subnormal factors.
            (Cores::Cdna2, _) => return None,
        };
        let native = WaveProduct::new(cores, shape, factors);
        native.exists().then_some(Self { product, native })
    }

    pub fn takes_pairs(self) -> bool {
        self.native.cores.lanes() == 32
    }

    /// How many words a row of either factor has.
    fn row_words(self) -> usize {
        4 * self.product.blocks()[1]
    }

    /// How many words of a row of this factor a lane holds.
    fn held_words(self, role: Role) -> usize {
        match (self.native.cores, role) {
            (Cores::Rdna4, _) => self.row_words() / 2,
            (Cores::Cdna2 | Cores::Cdna3, Role::Right) => self.native.factor_words().max(self.row_words() / 4),
            _ => self.row_words(),
        }
    }

    /// Words that a factor does not have are zero.
    pub fn steps(self) -> Vec<Step> {
        let (run, held) = (self.native.factor_words(), self.held_words(Role::Right));
        let step = |start: usize| match self.takes_pairs() {
            true => Step { product: self.native, starts: [start; 2] },
            // Each of four blocks holds a part of `b`'s columns, and lends it to the others in turn.
            false => Step {
                product: WaveProduct { sharing: 2, source: (start / held) as u8, ..self.native },
                starts: [start % held, start],
            },
        };
        (0..self.held_words(Role::Left)).step_by(run).map(step).collect()
    }

    /// Where each of a lane's words in AMD's layout is in NVIDIA's.
    pub fn sources(self, role: Role) -> Vec<Sources> {
        let count = if role == Role::Sum { self.product.fragments()[2].length } else { self.held_words(role) };
        (0..count).map(|word| std::array::from_fn(|lane| self.source(role, word, lane))).collect()
    }

    fn source(self, role: Role, word: usize, lane: usize) -> (usize, usize) {
        let (half, row, cores) = (lane / 16, lane % 16, self.native.cores);
        let along = word + if cores == Cores::Rdna4 { half * self.held_words(role) } else { 0 };
        let right = |product: usize, column: usize, along: usize| {
            (product * self.row_words() / 4 + along / 4, column * 4 + along % 4)
        };
        match (role, cores) {
            (Role::Sum, _) if self.product.sum == Type::F16 => (row / 8, row % 8 * 4 + 2 * half + word),
            (Role::Sum, _) => (row / 8 * 2 + word % 2, row % 8 * 4 + 2 * half + word / 2),
            (Role::Left, _) => (row / 8 + along / 4 * 2, row % 8 * 4 + along % 4),
            (Role::Right, Cores::Rdna3) => right(row / 8, row / 2 % 4 + row % 2 * 4, along),
            (Role::Right, Cores::Rdna4) => right(row / 4 % 2, row % 4 + row / 8 * 4, along),
            (Role::Right, _) => {
                right(0, 4 * half + row % 4, (row / 4 * self.held_words(role) + word) % self.row_words())
            }
        }
    }

    /// Where each of a lane's sums in NVIDIA's layout is in AMD's.
    pub fn way_back(self) -> Vec<Sources> {
        let forth = self.sources(Role::Sum);
        let mut back = vec![[(0, 0); 32]; forth.len()];
        for (word, sources) in forth.iter().enumerate() {
            sources.iter().enumerate().for_each(|(lane, &(register, from))| back[register][from] = (word, lane));
        }
        back
    }
}
