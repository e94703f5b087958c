//! Whether the executor gives a GPU's results for the machine code of each opcode test.

use std::io::Write;

use reloom::Input;

use crate::device::{Device, assemble, execute};
use crate::{Result, accuracy, opcodes};

pub fn compare(device: &dyn Device, list: &str, report: &mut dyn Write) -> Result<bool> {
    let (bodies, edges) = (opcodes::bodies(list, device.generation()), opcodes::edges());
    let cubin = assemble(opcodes::module(&bodies, device.generation()).as_bytes(), device.generation())?;
    let (kernels, launch) = (Input::read("opcodes", &cubin)?.kernels(&Default::default())?, opcodes::launch(&edges));
    let mut failures = 0;
    for (index, body) in bodies.iter().enumerate() {
        let symbol = format!("k{index}");
        let kernel = kernels.iter().find(|it| it.symbol() == symbol).ok_or("the cubin lacks a kernel")?;
        let difference = execute(kernel, &launch).and_then(|expected| {
            let found = device.run(&cubin, &symbol, &launch)?;
            Ok(accuracy::first_difference(body, &edges, [&expected[1], &found[1]], false))
        });
        if let Some(problem) =
            difference.map_or_else(|error| Some(error.to_string()), |it| it.map(|it| format!("on the GPU {it}")))
        {
            writeln!(report, "{body}\n    {problem}")?;
            failures += 1;
        }
    }
    writeln!(report, "{} of {} opcode tests agree", bodies.len() - failures, bodies.len())?;
    Ok(failures == 0)
}
