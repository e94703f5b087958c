//! Reads an input that a test knows to be good.

use reloom::{Input, Kernel};

pub fn read(name: &str, ptx: &[u8]) -> Vec<Kernel> {
    let kernels = Input::read(name, ptx).and_then(|input| input.kernels(&Default::default()));
    kernels.unwrap_or_else(|error| panic!("{error}"))
}
