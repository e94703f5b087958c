//! Barriers in shared memory, and the loops that wait at one.

use reloom_ir::{Brings, Intrinsic, Mbarrier, MbarrierAction, Patience, Scope, Type};

use super::modifiers::Modifiers;
use super::{Fault, Translated, Translator, require};
use crate::syntax::{Instruction, OperandKind, Statement};

/// Where a jump goes, and the predicate that it tests with the value at which it is taken.
fn as_jump<'a>(statement: &Statement<'a>) -> Option<(&'a str, Option<(&'a str, bool)>)> {
    let Statement::Instruction(jump @ Instruction { opcode: "bra", .. }) = statement else { return None };
    let guard = match jump.guard.as_ref().map(|it| &it.kind) {
        Some(&OperandKind::Name(name)) => Some((name, true)),
        Some(&OperandKind::Not(name)) => Some((name, false)),
        Some(_) => return None,
        None => None,
    };
    let ([target], [] | ["uni"]) = (&jump.operands[..], &jump.modifiers[..]) else { return None };
    Some((target.name()?, guard))
}

/// How many of the statements after `label` are a loop that only tests a barrier until that succeeds.
fn wait_loop(label: &str, statements: &[Statement]) -> Option<usize> {
    let [Statement::Instruction(test), jump, rest @ ..] = statements else { return None };
    let is_test = test.opcode == "mbarrier" && test.guard.is_none() && (test.has("try_wait") || test.has("test_wait"));
    let (target, (flag, is_taken)) = as_jump(jump).and_then(|(target, guard)| Some((target, guard?)))?;
    match rest {
        _ if !is_test || test.operands.first()?.name() != Some(flag) => None,
        _ if !is_taken => (target == label).then_some(2),
        [back, Statement::Label(done), ..] => (done.text == target && as_jump(back)? == (label, None)).then_some(3),
        _ => None,
    }
}

impl<'a> Translator<'a> {
    pub(super) fn mbarrier(&mut self, instruction: &Instruction<'a>) -> Translated {
        let barrier = self.mbarrier_operation(instruction, false)?;
        self.intrinsic(Intrinsic::Mbarrier(barrier), instruction)
    }

    /// Translates a loop that waits at a barrier, if one follows the label, and says how many statements it has.
    pub(super) fn wait_at(&mut self, label: &str, statements: &[Statement<'a>]) -> usize {
        let (Some(length), Some(Statement::Instruction(test))) = (wait_loop(label, statements), statements.first())
        else {
            return 0;
        };
        (self.builder.line, self.modifiers) = (test.position.line, Modifiers::of(test));
        let mut translate = || {
            let (barrier, done) = (self.mbarrier_operation(test, true)?, self.constant(Type::Bool, 1));
            self.write(&test.operands[0], done)?;
            self.intrinsic_of(Intrinsic::Mbarrier(barrier), test, &test.operands[1..])
        };
        // What is wrong with it is said when it is read as it stands.
        if translate().is_err() {
            self.pending.clear();
            return 0;
        }
        self.commit(None);
        length
    }

    fn mbarrier_operation(&mut self, instruction: &Instruction<'a>, blocks: bool) -> Translated<Mbarrier> {
        use MbarrierAction::*;
        let (count, modifiers) = (instruction.operands.len(), &mut self.modifiers);
        let drops = modifiers.choice(&[("arrive", false), ("arrive_drop", true)]);
        let (action, default_order) = if instruction.opcode == "cp" {
            require(drops == Some(false))?;
            (TrackCopies { adds: !modifiers.flag("noinc") }, "")
        } else if let Some(drops) = drops {
            let plain = if count == 2 { Brings::One } else { Brings::Count };
            let brings = if modifiers.flag("expect_tx") { Brings::Bytes } else { plain };
            let gives_state = instruction.operands.first().is_some_and(|it| it.name() != Some("_"));
            (Arrive { brings, drops, gives_state }, "release")
        } else if let Some(sleeps) = modifiers.choice(&[("test_wait", false), ("try_wait", true)]) {
            let asleep = if count == 3 { Patience::Default } else { Patience::Given };
            let patience = if sleeps { asleep } else { Patience::None };
            (Test { by_parity: modifiers.flag("parity"), patience, blocks }, "acquire")
        } else {
            let actions = [("init", Init), ("inval", Invalidate), ("expect_tx", Expect), ("complete_tx", Complete)];
            (modifiers.required(&actions)?, "")
        };
        modifiers.flag(default_order);
        let spans_cluster = match modifiers.scope() {
            None | Some(Scope::Block) => false,
            Some(Scope::Cluster) => true,
            Some(_) => return Err(Fault::Unsupported),
        };
        // Counting bytes is always relaxed.
        let is_relaxed = modifiers.flag("relaxed") && !matches!(action, Expect | Complete);
        // A generic address may be in any block, wherever the operation allows that.
        let may_be_remote = matches!(action, Expect | Complete | Arrive { gives_state: false, .. });
        let spaces = [("shared", false), ("shared::cta", false), ("shared::cluster", true)];
        let is_remote = self.modifiers.choice(&spaces).unwrap_or(may_be_remote && self.has_clusters());
        require(self.modifiers.flag("b64"))?;
        Ok(Mbarrier { action, is_remote, is_relaxed, spans_cluster })
    }

    fn has_clusters(&self) -> bool {
        let generation = self.module.target.as_deref().map(|it| it.trim_matches(|it: char| !it.is_ascii_digit()));
        generation.and_then(|it| it.parse::<u32>().ok()).is_some_and(|it| it >= 90)
    }
}
