//! Finds runs of statements that differ only in their leaves, such as the two reductions of a softmax.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use reloom_analysis::{Code, has_effect, has_label};
use reloom_ir::tree::Statement;
use reloom_ir::{Effect, Lines};

use super::shapes::{self, List};
use super::unify::{self, Copy, Outlined};
use super::{add, call, overhead};
use crate::types::declare::SharedTypes;

const MOST_HELPERS: usize = 12;
/// How many places with one shape are compared, and how many runs are tried for each helper.
const MOST_PLACES: usize = 32;
const MOST_TRIALS: usize = 24;
/// In names, numbers and operators: the least that a helper must hold, and must save. A collective is a unit of thought
/// however short it is.
const SMALLEST: i64 = 30;
const LEAST_GAIN: i64 = 16;
const SMALLEST_COLLECTIVE: i64 = 16;
const LEAST_COLLECTIVE_GAIN: i64 = -2;
/// A helper that does less with each parameter is only a way to spell its arguments.
const SIZE_PER_PARAMETER: i64 = 10;
/// What a reader pays for a constant that has become a parameter.
const CONSTANT_PARAMETER: i64 = 8;

/// The index of a list, and some of its statements.
type Window = (usize, Range<usize>);

struct Candidate {
    windows: Vec<Window>,
    size: i64,
    least_gain: i64,
}

impl Candidate {
    /// If a call took nothing.
    fn best_gain(&self) -> i64 {
        (self.windows.len() as i64 - 1) * self.size - overhead(0)
    }

    fn gain(&self, outlined: &Outlined) -> i64 {
        let (helper, copies) = (&outlined.helper, self.windows.len() as i64);
        let passed =
            helper.parameters.len() + helper.references().iter().filter(|it| !helper.parameters.contains(it)).count();
        let call = 1 + passed as i64 + if helper.results.len() == 1 { 2 } else { 0 };
        (copies - 1) * self.size - overhead(passed) - copies * call - CONSTANT_PARAMETER * outlined.constants as i64
    }
}

pub fn outline(code: &mut Code, statements: &mut Vec<Statement>, shared: &SharedTypes) {
    if has_label(statements) {
        return;
    }
    for _ in 0..MOST_HELPERS {
        let Some((windows, Outlined { helper, calls, .. })) = best(code, statements, shared) else { return };
        let (index, mut outlined) = (add(code, helper), statements.clone());
        let each = windows.into_iter().zip(calls);
        let mut calls =
            each.map(|(window, it)| (window, call(index, it.operands, it.results, Lines::default()))).collect();
        replace(&mut outlined, &mut 0, &mut calls);
        // A variable that only some paths have assigned cannot be passed.
        if !code.is_well_formed(&mut outlined) {
            code.tree.helpers.pop();
            return;
        }
        *statements = outlined;
    }
}

fn best(code: &mut Code, statements: &[Statement], shared: &SharedTypes) -> Option<(Vec<Window>, Outlined)> {
    let lists = shapes::lists(code, statements);
    let mut best: Option<(i64, Vec<Window>, Outlined)> = None;
    for candidate in candidates(&lists).into_iter().take(MOST_TRIALS) {
        if best.as_ref().is_some_and(|(gain, ..)| candidate.best_gain() <= *gain) {
            break;
        }
        let copy = |(list, range): &Window| Copy {
            statements: &lists[*list].statements[range.clone()],
            is_in_loop: lists[*list].is_in_loop,
        };
        let copies: Vec<Copy> = candidate.windows.iter().map(copy).collect();
        let Some(outlined) = unify::unify(code, statements, &copies, shared) else { continue };
        let gain = candidate.gain(&outlined);
        let is_thin = candidate.size < SIZE_PER_PARAMETER * outlined.helper.parameters.len() as i64;
        if gain >= candidate.least_gain && !is_thin && best.as_ref().is_none_or(|(most, ..)| gain > *most) {
            best = Some((gain, candidate.windows, outlined));
        }
    }
    best.map(|(_, windows, outlined)| (windows, outlined))
}

/// From the one that may save most.
fn candidates(lists: &[List]) -> Vec<Candidate> {
    let mut places: BTreeMap<u32, Vec<(usize, usize)>> = BTreeMap::new();
    for (index, list) in lists.iter().enumerate() {
        for (at, shape) in list.shapes.iter().enumerate().filter(|(_, it)| it.may_move) {
            places.entry(shape.number).or_default().push((index, at));
        }
    }
    let mut found = Vec::new();
    for places in places.values().map(|it| &it[..it.len().min(MOST_PLACES)]).filter(|it| it.len() > 1) {
        let matching = |(list, at): (usize, usize), (other, start): (usize, usize)| {
            let pairs = lists[list].shapes[at..].iter().zip(&lists[other].shapes[start..]);
            let room = if list == other { start - at } else { usize::MAX };
            pairs.take(room).take_while(|(a, b)| a.number == b.number && a.may_move).count()
        };
        // A statement that is found here and there starts a run with each of its first few places.
        for (skipped, &(list, at)) in places.iter().enumerate().take(2) {
            let others: Vec<_> = places[skipped + 1..].iter().map(|&it| (it, matching((list, at), it))).collect();
            let own = &lists[list].statements[at..];
            let mut lengths: Vec<usize> = others.iter().map(|&(_, length)| length).collect();
            let longest = lengths.iter().copied().max().unwrap_or(0);
            lengths.extend((1..longest).filter(|&it| own[it - 1].is_compound()));
            lengths.sort_unstable();
            lengths.dedup();
            for length in lengths {
                let mut windows = vec![(list, at..at + length)];
                for &((other, start), _) in others.iter().filter(|&&(_, matched)| matched >= length) {
                    if windows.last().is_some_and(|(last, range)| *last != other || range.end <= start) {
                        windows.push((other, start..start + length));
                    }
                }
                let size: i64 = lists[list].shapes[at..at + length].iter().map(|it| i64::from(it.size)).sum();
                let (smallest, least_gain) = match has_effect(&own[..length], |it| matches!(it, Effect::Shuffle(_))) {
                    true => (SMALLEST_COLLECTIVE, LEAST_COLLECTIVE_GAIN),
                    false => (SMALLEST, LEAST_GAIN),
                };
                found.extend((size >= smallest).then_some(Candidate { windows, size, least_gain }));
            }
        }
    }
    found.sort_by_key(|it| Reverse(it.best_gain()));
    found
}

/// Numbers the lists as [`shapes::lists`] does.
fn replace(statements: &mut Vec<Statement>, next: &mut usize, calls: &mut Vec<(Window, Statement)>) {
    let index = *next;
    *next += 1;
    statements.iter_mut().flat_map(Statement::bodies_mut).for_each(|body| replace(body, next, calls));
    let own: Vec<_> = calls.extract_if(.., |((list, _), _)| *list == index).collect();
    for ((_, range), mut call) in own.into_iter().rev() {
        Statement::walk(&statements[range.clone()], &mut |it| call.lines.merge(&it.lines));
        statements.splice(range, [call]);
    }
}
