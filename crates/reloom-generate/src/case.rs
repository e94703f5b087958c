//! One kernel with its launch.

use serde_json::{Value, json};

use crate::Sample;
use crate::data::{Argument, BLOCK, BLOCKS};
use crate::syntax::Node;

const PRELUDE: &str = include_str!("prelude.h");

#[derive(Clone, Debug)]
pub struct Case {
    /// Ends each of its global names, so that many cases can share a file.
    pub tag: String,
    pub program: Node,
    pub arguments: Vec<Argument>,
    /// Only the last few blocks of the grid run, from this one on.
    pub first_block: u32,
}

impl Case {
    pub fn kernel_name(&self) -> String {
        format!("kernel{}", self.tag)
    }

    pub fn launch(&self) -> Value {
        self.launch_with(self.arguments.iter().map(Argument::json).collect())
    }

    /// Its launch gives each buffer's range and not its values, which would be many times as long as the source.
    pub fn sample(&self) -> Sample {
        Sample {
            family: "kernel".into(),
            name: self.kernel_name(),
            prelude: PRELUDE,
            source: self.program.source(&self.tag),
            launch: self.launch_with(self.arguments.iter().map(Argument::brief_json).collect()),
        }
    }

    fn launch_with(&self, arguments: Value) -> Value {
        let (name, end) = (self.kernel_name(), self.first_block + BLOCKS as u32);
        let blocks: Value = (self.first_block..end).map(|block| json!([block, 0, 0])).collect();
        json!({ "kernel": name, "grid": [end, 1, 1], "blocks": blocks, "block": [BLOCK, 1, 1], "args": arguments })
    }

    pub fn buffers(&self) -> impl Iterator<Item = &Argument> {
        self.arguments.iter().filter(|argument| argument.is_buffer())
    }
}

/// One file of CUDA with all of these kernels.
pub fn source(cases: &[Case]) -> String {
    cases.iter().fold(PRELUDE.to_owned(), |file, case| file + "\n" + &case.program.source(&case.tag))
}
