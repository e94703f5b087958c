//! The right results: those of the source, built for the CPU.
//!
//! This checks the generator too. The build stops at undefined behaviour, and runs its threads in two orders.

use std::fmt::Write;
use std::fs::{self, File};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::build::output;
use reloom_generate::case::{self, Case};
use reloom_generate::data::{BLOCK, BLOCKS};

const CUDA_ON_CPU: &str = include_str!("host.h");
/// The arguments are aligned and not null by construction, and those two checks would double the time to build.
const FLAGS: [&str; 7] = [
    "-std=c++17",
    "-w",
    "-ffp-contract=off",
    "-fsanitize=undefined,float-cast-overflow",
    "-fno-sanitize=alignment,null,pointer-overflow",
    "-fno-sanitize-recover=all",
    "-fno-asynchronous-unwind-tables",
];

/// The final contents of each of a case's buffers.
pub type Buffers = Vec<Vec<u8>>;

pub fn results(cases: &[Case]) -> Result<Vec<Buffers>> {
    let folder = tempfile::tempdir()?;
    let [source, program, input] = ["reference.cpp", "reference", "arguments"].map(|name| folder.path().join(name));
    fs::write(&source, host_source(cases)?)?;
    fs::write(&input, cases.iter().flat_map(|it| &it.arguments).flat_map(|it| it.bytes.clone()).collect::<Vec<u8>>())?;
    output(Command::new("g++").args(FLAGS).arg(&source).arg("-o").arg(&program))?;
    let run = |words: &[&str]| -> Result<Vec<Buffers>> {
        let bytes = output(Command::new(&program).args(words).stdin(File::open(&input)?))?;
        let mut rest = &bytes[..];
        cases.iter().map(|case| take_buffers(case, &mut rest).context("the reference's output is short")).collect()
    };
    let (forwards, backwards) = (run(&[])?, run(&["backwards"])?);
    for ((case, first), second) in cases.iter().zip(&forwards).zip(&backwards) {
        ensure!(difference(case, first, second).is_none(), "`{}` has a race", case.kernel_name());
    }
    Ok(forwards)
}

pub fn difference(case: &Case, expected: &Buffers, found: &Buffers) -> Option<String> {
    case.buffers().zip(expected).zip(found).find_map(|((buffer, expected), found)| buffer.difference(expected, found))
}

fn take_buffers(case: &Case, rest: &mut &[u8]) -> Option<Buffers> {
    let mut buffers = Vec::new();
    for argument in &case.arguments {
        let bytes = rest.split_off(..argument.bytes.len())?;
        if argument.is_buffer() {
            buffers.push(bytes.to_vec());
        }
    }
    Some(buffers)
}

fn host_source(cases: &[Case]) -> Result<String> {
    let mut text = format!("enum {{ BLOCKS = {BLOCKS}, BLOCK = {BLOCK} }};\n{CUDA_ON_CPU}{}", case::source(cases));
    text += "int main(int words, char**) {\n";
    for case in cases {
        let (mut passed, mut sizes) = (Vec::new(), Vec::new());
        for (index, argument) in case.arguments.iter().enumerate() {
            let ty = argument.declared.replace('@', &case.tag);
            let cast = if argument.is_buffer() { format!("({ty})") } else { format!("*({ty}*)") };
            passed.push(format!("{cast}arguments[{index}]"));
            sizes.push(argument.bytes.len().to_string());
        }
        let (name, first, count) = (case.kernel_name(), case.first_block, sizes.len());
        writeln!(text, "static const unsigned sizes_of_{name}[] = {{{}}};", sizes.join(", "))?;
        writeln!(
            text,
            "launch([] {{ {name}({}); }}, {first}, {count}, sizes_of_{name}, words > 1);",
            passed.join(", ")
        )?;
    }
    Ok(text + "}\n")
}
