//! Bulk and tensor copies, and the fences that order them with other accesses.

use reloom_ir::{BulkCopy, Intrinsic, Proxied, Reduction, Route, Sign, Tiling, Type};

use super::{Fault, Translated, Translator, require};
use crate::syntax::{DataType, Instruction};

impl<'a> Translator<'a> {
    pub(super) fn bulk_copy(&mut self, instruction: &Instruction<'a>) -> Translated {
        let op = if self.modifiers.flag("commit_group") {
            Intrinsic::BulkCommit
        } else if self.modifiers.flag("wait_group") {
            Intrinsic::BulkWait {
                pending: self.small_literal(instruction, 0)?,
                only_reads: self.modifiers.flag("read"),
            }
        } else {
            let (route, tensor) = (self.route()?, self.tiling()?);
            let reduction = self.modifiers.flag("reduce").then(|| self.reduction(tensor.is_some())).transpose()?;
            let for_pair = self.modifiers.choice(&[("cta_group::1", false), ("cta_group::2", true)]).unwrap_or(false);
            let [multicasts, has_policy] = ["multicast::cluster", "L2::cache_hint"].map(|it| self.modifiers.flag(it));
            Intrinsic::Bulk(BulkCopy { route, tensor, reduction, multicasts, for_pair, has_policy })
        };
        self.intrinsic(op, instruction)
    }

    fn route(&mut self) -> Translated<Route> {
        let spaces = ["L2", "global", "shared::cta", "shared::cluster"].map(|it| (it, it));
        let ends = [self.modifiers.required(&spaces)?, self.modifiers.required(&spaces)?];
        let counted = "mbarrier::complete_tx::bytes";
        let (route, needed) = match ends {
            ["shared::cta", "global"] => (Route::Load, counted),
            ["shared::cluster", "global"] => (Route::RemoteLoad, counted),
            ["shared::cluster", "shared::cta"] => (Route::Between, counted),
            ["global", "shared::cta"] => (Route::Store, "bulk_group"),
            ["L2", "global"] => (Route::Prefetch, "prefetch"),
            _ => return Err(Fault::Unsupported),
        };
        require(self.modifiers.flag(needed)).map(|()| route)
    }

    fn tiling(&mut self) -> Translated<Option<Tiling>> {
        if !self.modifiers.flag("tensor") {
            return Ok(None);
        }
        let rank = self.modifiers.required(&[("1d", 1), ("2d", 2), ("3d", 3), ("4d", 4), ("5d", 5)])?;
        let modes = [("tile", false), ("tile::gather4", true), ("tile::scatter4", true)];
        let has_four_rows = self.modifiers.choice(&modes).unwrap_or(false);
        require(rank == 2 || !has_four_rows).map(|()| Some(Tiling { rank, has_four_rows }))
    }

    fn reduction(&mut self, is_of_tensor: bool) -> Translated<Reduction> {
        let op = self.modifiers.required(&Reduction::OPS)?;
        let data = (!is_of_tensor).then(|| self.modifiers.scalar()).transpose()?;
        if data.is_some_and(|it| matches!(it.ty, Type::F16 | Type::BF16)) {
            self.modifiers.flag("noftz");
        }
        let element = data.map(|DataType { ty, sign, .. }| (ty, if ty.is_float() { Sign::Signed } else { sign }));
        Ok(Reduction { op, element })
    }

    /// `fence.proxy` and `fence.mbarrier_init`.
    pub(super) fn special_fence(&mut self, instruction: &Instruction<'a>) -> Translated {
        let op = if self.modifiers.flag("mbarrier_init") {
            require(self.modifiers.flag("release") && self.modifiers.flag("cluster"))?;
            Intrinsic::MbarrierFence
        } else if self.modifiers.flag("proxy") && self.modifiers.flag("tensormap::generic") {
            let scope = self.modifiers.scope().ok_or(Fault::Unsupported)?;
            let sides = [("acquire", Intrinsic::AcquireMap(scope)), ("release", Intrinsic::ReleaseMap(scope))];
            self.modifiers.required(&sides)?
        } else {
            require(self.modifiers.flag("async"))?;
            Intrinsic::ProxyFence(self.modifiers.choice(&Proxied::NAMED).unwrap_or(Proxied::All))
        };
        self.intrinsic(op, instruction)
    }

    /// Addresses of parameters and of constants are generic here.
    pub(super) fn prefetch_map(&mut self, instruction: &Instruction<'a>) -> Translated {
        require(self.modifiers.flag("tensormap"))?;
        let is_in_own_space = self.modifiers.choice(&[("param", ()), ("const", ())]).is_some();
        require(!(is_in_own_space && self.has_narrow_addresses))?;
        self.intrinsic(Intrinsic::PrefetchMap, instruction)
    }
}
