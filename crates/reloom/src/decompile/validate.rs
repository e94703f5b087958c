//! Proves each answer against its input. One that is shown to differ is recovered again, without the pass at fault.

use std::collections::BTreeMap;

use rayon::prelude::*;
use reloom_ir::tree::{self, Program};
use reloom_ir::{Body, FunctionId, Symbol};
use reloom_library::Rewritten;
use reloom_prove::{Subject, Unproved};
use reloom_recover::{Options, Recovered};

use super::report::Report;
use crate::check::{compare, proof};
use crate::workers::contain;
use crate::{CheckOptions, Diagnostic, Kernel, Kind, Verdict};

/// Recovers some roots, with options for each function.
pub(super) type Recover<'a> =
    dyn for<'o> Fn(&[Symbol], &(dyn Fn(FunctionId) -> &'o Options + Sync)) -> Recovered + Sync + 'a;

pub(super) struct Validator<'a> {
    /// What recovery starts from.
    pub input: &'a Rewritten<'a>,
    pub recover: &'a Recover<'a>,
    pub recovery: &'a Options,
    pub proving: reloom_prove::Options,
    /// An answer that is only undecided is not good enough.
    pub insists: bool,
}

enum Finding {
    Proved,
    Undecided(Diagnostic),
    /// A launch tells the answer from the input.
    Refuted,
}

/// A more cautious way to recover a kernel.
#[derive(Clone)]
struct Remedy {
    options: Options,
    /// Nothing is spelt signed on the strength of a fact.
    forgets_facts: bool,
    /// To follow "recovered".
    description: String,
}

impl Validator<'_> {
    /// Fills the reports of the kernels that have not failed. `roots` are those of `recovered`.
    pub fn validate(&self, reports: &mut [Report], roots: &[Symbol], recovered: Recovered) -> Recovered {
        let findings = self.findings(reports, &recovered.program);
        let remedy = |(report, finding): (&Report, &Option<Finding>)| match finding.as_ref()? {
            Finding::Refuted => self.find_remedy(&report.kernel),
            Finding::Undecided(_) if self.insists => self.find_remedy(&report.kernel),
            _ => None,
        };
        let remedies: Vec<Option<Remedy>> = reports.par_iter().zip(&findings).map(remedy).collect();
        if remedies.iter().all(Option::is_none) {
            reports.iter_mut().zip(findings).for_each(|(report, finding)| self.conclude(report, finding));
            return recovered;
        }
        let mut chosen = BTreeMap::new();
        for ((report, finding), remedy) in reports.iter_mut().zip(findings).zip(&remedies) {
            let Some((finding, remedy)) = finding.zip(remedy.as_ref()) else { continue };
            chosen.extend(self.functions(&report.kernel).map(|id| (id, remedy)));
            report.warnings.extend(explain(&report.kernel, &finding, remedy));
        }
        // Functions that share memory choose its type together, so all are recovered and proved again.
        let recovered = self.recover_with(roots, &chosen);
        let findings = self.findings(reports, &recovered.program);
        reports.iter_mut().zip(findings).for_each(|(report, finding)| self.conclude(report, finding));
        recovered
    }

    fn functions(&self, kernel: &Kernel) -> impl Iterator<Item = FunctionId> + use<> {
        self.input.reachable(&[kernel.id.into()]).into_iter().filter_map(Symbol::function)
    }

    fn recover_with(&self, roots: &[Symbol], remedies: &BTreeMap<FunctionId, &Remedy>) -> Recovered {
        let mut recovered = (self.recover)(roots, &|id| remedies.get(&id).map_or(self.recovery, |it| &it.options));
        for (&id, _) in remedies.iter().filter(|(_, remedy)| remedy.forgets_facts) {
            if let Body::Defined(tree) = &mut recovered.program.module.functions[id].body {
                tree.facts.clear();
            }
        }
        recovered
    }

    fn findings(&self, reports: &[Report], program: &Program) -> Vec<Option<Finding>> {
        let standing: Vec<Option<&Kernel>> =
            reports.iter().map(|it| it.error.is_none().then_some(&it.kernel)).collect();
        self.examine(&standing, program)
    }

    fn examine(&self, kernels: &[Option<&Kernel>], program: &Program) -> Vec<Option<Finding>> {
        let lowered = contain(|| tree::lower_with_claims(&program.module));
        let bodies = |id| self.input.graph(id);
        let examine = |kernel: &Kernel| {
            let (answer, claims) = lowered.as_ref().map_err(Clone::clone)?;
            let first = Subject { bodies: Some(&bodies), ..Subject::new(self.input.declarations(), kernel.id) };
            let second = Subject { claims: Some(claims), ..Subject::new(answer, kernel.id) };
            contain(|| match reloom_prove::prove(first, second, self.proving) {
                Ok(_) => Finding::Proved,
                Err(unproved) => self.try_model(kernel, answer, &unproved),
            })
        };
        // A bug in the prover costs the proof, and not the answer.
        let undecided = |kernel: &Kernel, bug: Diagnostic| Finding::Undecided(not_proved(kernel, 0, bug.message()));
        kernels
            .par_iter()
            .map(|it| it.map(|kernel| examine(kernel).unwrap_or_else(|bug| undecided(kernel, bug))))
            .collect()
    }

    fn try_model(&self, kernel: &Kernel, answer: &reloom_ir::graph::Module, unproved: &Unproved) -> Finding {
        let options = CheckOptions {
            exact: self.proving.exact,
            suspicion: Some(proof::suspicion(unproved)),
            is_brief: true,
            ..CheckOptions::default()
        };
        let can_run = kernel.function().interface.is_kernel
            && self.functions(kernel).all(|id| !matches!(answer.functions[id].body, Body::Refused(_)));
        let verdict =
            can_run.then(|| compare([kernel; 2], [kernel.module(), answer], &options, self.proving.small_indices));
        let why = not_proved(kernel, unproved.line, &unproved.obligation.to_string());
        if matches!(verdict, Some(Ok(Verdict::Different(_)))) { Finding::Refuted } else { Finding::Undecided(why) }
    }

    /// The first that is proved. Unless a proof is required, failing that the first that is not refuted.
    fn find_remedy(&self, kernel: &Kernel) -> Option<Remedy> {
        let mut undecided = None;
        for remedy in self.remedies() {
            let each = self.functions(kernel).map(|id| (id, &remedy)).collect();
            let Ok(Recovered { program, .. }) = contain(|| self.recover_with(&[kernel.id.into()], &each)) else {
                continue;
            };
            if self.functions(kernel).any(|id| matches!(program.module.functions[id].body, Body::Refused(_))) {
                continue;
            }
            match self.examine(&[Some(kernel)], &program).pop().flatten() {
                Some(Finding::Proved) => return Some(remedy),
                Some(Finding::Undecided(_)) if !self.insists && undecided.is_none() => undecided = Some(remedy),
                _ => {}
            }
        }
        undecided
    }

    /// From the one that costs the source least: a single pass is left out, and then all from some pass on.
    fn remedies(&self) -> Vec<Remedy> {
        // Only this pass stops a compiler from fusing what the input does not.
        let passes: Vec<&str> =
            reloom_recover::passes().iter().copied().filter(|&it| it != "floats" || !self.recovery.exact).collect();
        let without = |names: &[&str], forgets_facts: bool, description: String| {
            let skip = self.recovery.skip.iter().cloned().chain(names.iter().map(|&it| it.into())).collect();
            Remedy { options: Options { skip, ..self.recovery.clone() }, forgets_facts, description }
        };
        let unsigned = without(&[], true, "with unsigned arithmetic".into());
        let exact = Remedy {
            options: Options { exact: true, ..self.recovery.clone() },
            description: "with no liberty".into(),
            ..unsigned.clone()
        };
        let singles = passes.iter().rev().map(|&name| without(&[name], false, format!("without the pass `{name}`")));
        let stages = (0..passes.len())
            .rev()
            .map(|at| without(&passes[at..], true, format!("only as far as the pass `{}`", passes[at])));
        [unsigned].into_iter().chain(singles).chain([exact]).chain(stages).collect()
    }

    fn conclude(&self, report: &mut Report, finding: Option<Finding>) {
        match finding {
            Some(Finding::Refuted) => {
                report.error =
                    Some(report.kernel.blame(Diagnostic::internal("the recovered kernel differs from the input")));
            }
            Some(Finding::Undecided(why)) if self.insists => {
                let error = Diagnostic::new(Kind::Failed, why.message())
                    .with_help("without `--prove` it is written all the same");
                report.error = Some(report.kernel.blame(error));
            }
            Some(Finding::Undecided(why)) => report.unproved = Some(why),
            Some(Finding::Proved) | None => {}
        }
    }
}

fn not_proved(kernel: &Kernel, line: u32, why: &str) -> Diagnostic {
    let line = if line == 0 { kernel.function().interface.line } else { line };
    kernel
        .input
        .locate(Kind::Note, &reloom_ir::Diagnostic::at_line(line, format!("`{}` is not proved: {why}", kernel.name())))
}

fn explain(kernel: &Kernel, finding: &Finding, remedy: &Remedy) -> Option<Diagnostic> {
    let (name, how) = (kernel.name(), &remedy.description);
    Some(
        kernel.blame(match finding {
            Finding::Proved => return None,
            Finding::Undecided(_) => {
                Diagnostic::new(Kind::Warning, format!("`{name}` is recovered {how}, so that it can be proved"))
            }
            Finding::Refuted => {
                Diagnostic::new(Kind::Warning, format!("`{name}` came out wrong, and is recovered {how} instead"))
                    .with_help("this is a bug in reloom; please report it with the input")
            }
        }),
    )
}

#[cfg(test)]
mod tests {
    use reloom_ir::tree::{Kind as Node, StatementKind};
    use reloom_ir::{Op, Type};

    use super::*;
    use crate::Input;

    const COPY: &str = ".entry copy(.param .u64 from, .param .u64 to) {
        .reg .b32 %r; .reg .b64 %rd<2>;
        ld.param.u64 %rd0, [from]; ld.param.u64 %rd1, [to];
        ld.global.u32 %r, [%rd0]; st.global.u32 [%rd1], %r; ret;
    }";

    /// Validates an answer whose stored value goes through `fault`, unless the pass `blamed` is left out.
    fn validated(blamed: &str, insists: bool, fault: fn(&mut tree::Tree, tree::Expr) -> tree::Expr) -> Report {
        let kernel = Input::read("copy.ptx", COPY.as_bytes()).unwrap().kernels(&Default::default()).unwrap().remove(0);
        let (input, recovery, roots) = (Rewritten::unchanged(kernel.module()), Options::default(), [kernel.id.into()]);
        let recover: &Recover = &|roots, options| {
            let mut recovered = reloom_recover::recover_prepared(&input, roots, options);
            let Body::Defined(tree) = &mut recovered.program.module.functions[kernel.id].body else {
                panic!("it is refused")
            };
            let mut statements = std::mem::take(&mut tree.statements);
            for statement in statements.iter_mut().filter(|_| !options(kernel.id).skip.iter().any(|it| it == blamed)) {
                if let StatementKind::Effect { operands, .. } = &mut statement.kind {
                    operands[1] = fault(tree, operands[1]);
                }
            }
            tree.statements = statements;
            recovered
        };
        let proving = reloom_prove::Options { exact: false, small_indices: true, is_impatient: false };
        let mut reports = [Report::new(&kernel, kernel.module())];
        let validator = Validator { input: &input, recover, recovery: &recovery, proving, insists };
        validator.validate(&mut reports, &roots, recover(&roots, &|_| &recovery));
        let [report] = reports;
        report
    }

    /// Differs for one value in 2^32, which only the model of the proof finds.
    fn rare_fault(tree: &mut tree::Tree, value: tree::Expr) -> tree::Expr {
        let [needle, zero] = [0x1234_5678, 0].map(|it| tree.expressions.constant(Type::I32, it));
        let compare = Op::Compare(reloom_ir::Relation::Eq, reloom_ir::Sign::Signed);
        let is_needle = tree.expressions.intern(Node::Op(compare), Type::Bool, &[value, needle]);
        tree.expressions.intern(Node::Op(Op::Select), Type::I32, &[is_needle, zero, value])
    }

    /// Gives the same bits, by way of a signed addition that may overflow.
    fn false_fact(tree: &mut tree::Tree, value: tree::Expr) -> tree::Expr {
        let one = tree.expressions.constant(Type::I32, 1);
        let more = tree.expressions.intern(Node::Op(Op::Add), Type::I32, &[value, one]);
        tree.facts[more].no_overflow = true;
        tree.expressions.intern(Node::Op(Op::Sub), Type::I32, &[more, one])
    }

    #[test]
    fn a_refuted_answer_is_recovered_without_the_pass_at_fault() {
        let report = validated("inline", false, rare_fault);
        assert!(report.error.is_none() && report.unproved.is_none(), "{report:?}");
        assert!(report.warnings[0].message().contains("without the pass `inline`"), "{report:?}");
    }

    #[test]
    fn one_that_no_pass_is_to_blame_for_fails() {
        let report = validated("none", false, rare_fault);
        assert!(report.error.is_some_and(|it| it.message().contains("differs from the input")));
    }

    #[test]
    fn an_undecided_answer_stands_unless_a_proof_is_required() {
        let report = validated("none", false, false_fact);
        assert!(report.error.is_none() && report.unproved.is_some_and(|it| it.message().contains("may overflow")));
        let report = validated("none", true, false_fact);
        assert!(report.error.is_none() && report.unproved.is_none(), "{report:?}");
        assert!(report.warnings[0].message().contains("with unsigned arithmetic"), "{report:?}");
    }
}
