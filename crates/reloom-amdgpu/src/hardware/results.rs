//! A register may be neither read nor written while a load to it is under way.

use reloom_ir::Diagnostic;

use super::counters::UnderWay;
use super::dataflow::Wave;
use super::operation::Operation;
use super::target::{Generation, Queue};
use crate::listing::Register;

const QUEUES: [Queue; 3] = [Queue::VectorLoad, Queue::Shared, Queue::Scalar];

pub fn check(wave: &Wave) -> Result<(), Diagnostic> {
    let generation = wave.target.generation;
    let apply = |loads: &mut UnderWay<Register>, operation: &Operation| {
        generation.advance(loads, operation);
        for &queue in operation.queues {
            operation.writes.iter().for_each(|&register| loads.start((register, queue), operation.line()));
        }
    };
    wave.analyse(UnderWay::new(), apply, |loads, operation| check_registers(generation, loads, operation))
}

fn check_registers(
    generation: &Generation,
    loads: &UnderWay<Register>,
    operation: &Operation,
) -> Result<(), Diagnostic> {
    for (registers, is_write) in [(&operation.reads[..], false), (&operation.writes[..], true)] {
        for (&register, queue) in registers.iter().flat_map(|it| QUEUES.map(|queue| (it, queue))) {
            let is_behind = is_write && operation.queues == [queue] && generation.writing_in_order.contains(&queue);
            if let Some(load) = loads.get((register, queue)).filter(|_| !is_behind) {
                let verb = if is_write { "written" } else { "read" };
                return Err(operation.error(
                    format!("`{register}` is {verb} with no wait for the load on line {}", load.line),
                    format!("a wait for {} must come between them", generation.wait_for(load)),
                ));
            }
        }
    }
    Ok(())
}
