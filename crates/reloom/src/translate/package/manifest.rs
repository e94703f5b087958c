//! `manifest.json`.

use serde_json::{Map, Value, json};

use super::header::Names;
use super::{Entry, Outcome, Package, code_object_path, refusals};
use crate::Verdict;

pub fn write(package: &Package) -> String {
    let mut names = Names::default();
    let modules = package.modules.iter().enumerate().map(|(number, module)| {
        let paths = module.gpus.iter().map(|gpu| (gpu.clone(), code_object_path(gpu, number).into()));
        let kernels: Vec<Value> = module.kernels.iter().map(|it| kernel(it, &mut names)).collect();
        let variables = module.variables.iter().map(|it| {
            json!({
                "symbol": it.symbol,
                "original_symbol": it.original_symbol,
                "function": names.of_variable(it),
                "space": it.space,
                "bytes": it.bytes,
            })
        });
        json!({"code_objects": paths.collect::<Map<_, _>>(), "kernels": kernels, "variables": variables.collect::<Vec<_>>()})
    });
    let modules: Vec<Value> = modules.collect();
    let ranked = package.gpus.iter().map(|gpu| {
        let reasons = refusals::ranked(package, gpu).into_iter();
        (gpu.clone(), reasons.map(|(reason, kernels)| json!({"reason": reason, "kernels": kernels})).collect())
    });
    format!("{:#}\n", json!({"gpus": package.gpus, "modules": modules, "refusals": ranked.collect::<Map<_, _>>()}))
}

fn kernel(entry: &Entry, names: &mut Names) -> Value {
    let parameters =
        entry.parameters.iter().map(|it| json!({"offset": it.offset, "size": it.size, "type": it.declared}));
    json!({
        "name": entry.name,
        "symbol": entry.symbol,
        "original_symbol": entry.original_symbol,
        "function": entry.is_translated().then(|| names.of_kernel(entry)),
        "parameters": parameters.collect::<Vec<_>>(),
        "max_threads": entry.max_threads,
        "shared_bytes": entry.shared_bytes,
        "has_dynamic_shared": entry.has_dynamic_shared,
        "is_cooperative": entry.is_cooperative,
        "gpus": entry.outcomes.iter().map(|(gpu, it)| (gpu.clone(), outcome(it))).collect::<Map<_, _>>(),
    })
}

fn outcome(outcome @ Outcome { refusal, changes, verdict }: &Outcome) -> Value {
    let (verdict, reason) = (verdict.as_ref().map(Verdict::word), refusals::doubt(outcome));
    json!({"refusal": refusal, "changes": changes, "verdict": verdict, "reason": reason})
}
