//! Undoes scheduling among the statements that fill local arrays: each element's statements come together, in order.
//!
//! `b[1] = ...; a[1] = ...; x = ...; b[0] = ...; a[0] = ...;` becomes `x = ...; b[0], a[0], b[1], a[1]`.

use reloom_analysis::{Code, Footprint, for_each_list};
use reloom_ir::Effect;
use reloom_ir::tree::{Expr, Statement, StatementKind};

use super::packs::as_packed;
use super::shape::Shapes;

/// Every pair of statements in a window is compared.
const WINDOW: usize = 160;

pub(super) fn gather(code: &mut Code, statements: &mut Vec<Statement>) {
    let mut shapes = Shapes::default();
    for_each_list(statements, &mut |list| {
        let describe = |statement: Statement| {
            let element = element_of(code, &statement);
            let family = element.map(|it| {
                (it.array, shapes.of_statement(code, &statement), value_shape(code, &mut shapes, &statement))
            });
            let value = statement.expressions().get(1).copied().filter(|_| {
                element.is_some_and(|it| as_packed(code, it.array).is_some_and(|id| code.hints.vectors.contains(id)))
            });
            let vector_shape = value.map(|it| shapes.of(code, it));
            Item { statement, family, vector_shape, index: element.map_or(0, |it| it.index), footprint: None }
        };
        let mut pending: Vec<Item> = std::mem::take(list).into_iter().map(describe).collect();
        let mut at = 0;
        while at < pending.len() {
            let end = pending.len().min(at + WINDOW);
            at += if pending[at].family.is_some() { arrange(code, &mut pending[at..end]) } else { 1 };
        }
        list.extend(pending.into_iter().map(|it| it.statement));
    });
}

type Family = (Expr, u64, u64);

struct Item {
    statement: Statement,
    /// Statements of one shape that write one array.
    family: Option<Family>,
    index: i128,
    /// The shape of the value, if it goes into a lane.
    vector_shape: Option<u64>,
    footprint: Option<Footprint>,
}

#[derive(Clone, Copy)]
struct Element {
    array: Expr,
    index: i128,
}

/// The first element that the statement writes, if it writes no other memory and no other index.
fn element_of(code: &mut Code, statement: &Statement) -> Option<Element> {
    let mut written: Vec<Option<Element>> = Vec::new();
    Statement::walk(std::slice::from_ref(statement), &mut |it| match &it.kind {
        StatementKind::Effect { effect: Effect::Store(access), operands, .. } => {
            let location = code.locate(operands[0]).filter(|it| !it.is_indexed && as_packed(code, it.base).is_some());
            let is_whole = access.lanes > 1 && location.is_some_and(|it| it.constant == 0);
            let index = |constant: i32| i128::from(constant) / i128::from(access.bytes());
            written
                .push(location.filter(|_| !is_whole).map(|it| Element { array: it.base, index: index(it.constant) }));
        }
        StatementKind::Assign(_) | StatementKind::If { .. } => {}
        _ => written.push(None),
    });
    let element = (*written.first()?)?;
    written.iter().all(|it| it.is_some_and(|it| it.index == element.index)).then_some(element)
}

/// Tells an element's first value from its updates.
fn value_shape(code: &mut Code, shapes: &mut Shapes, statement: &Statement) -> u64 {
    match &statement.kind {
        StatementKind::Effect { operands, .. } if code[operands[1]].operands.is_empty() => shapes.of(code, operands[1]),
        _ => 0,
    }
}

/// Brings the first item's family to the front, with the families of the same indices. Gives how many items are settled.
fn arrange(code: &mut Code, items: &mut [Item]) -> usize {
    let is_event =
        |it: &Item| matches!(&it.statement.kind, StatementKind::Effect { effect, .. } if effect.access().is_none());
    let length = items.iter().position(is_event).unwrap_or(items.len());
    let length = items[..length].iter().rposition(|it| it.family.is_some()).map_or(1, |at| at + 1);
    let items = &mut items[..length];
    for item in items.iter_mut().filter(|it| it.footprint.is_none()) {
        item.footprint = Some(code.footprint(std::slice::from_ref(&item.statement)));
    }
    let must_follow = |later: usize, earlier: usize| {
        let pair = items[earlier].footprint.as_ref().zip(items[later].footprint.as_ref());
        !pair.is_some_and(|(a, b)| code.may_exchange(a, b))
    };
    let before: Vec<Vec<usize>> = (0..length).map(|at| (0..at).filter(|&it| must_follow(at, it)).collect()).collect();

    let mut families: Vec<Vec<usize>> = Vec::new();
    for (at, item) in items.iter().enumerate().filter(|(_, it)| it.family.is_some()) {
        let takes = |members: &&mut Vec<usize>| {
            items[members[0]].family == item.family && members.iter().all(|&it| items[it].index != item.index)
        };
        match families.iter_mut().find(takes) {
            Some(members) => members.push(at),
            None => families.push(vec![at]),
        }
    }
    families.iter_mut().for_each(|members| members.sort_by_key(|&it| items[it].index));
    let indices = |members: &[usize]| members.iter().map(|&it| items[it].index).collect::<Vec<_>>();
    let mut cohort: Vec<&[usize]> = Vec::new();
    let mut best = None;
    for family in families.iter().filter(|it| it.len() > 1 && indices(it) == indices(&families[0])) {
        // Like statements for other vectors are other iterations of an outer loop.
        if cohort.iter().any(|it| items[it[0]].vector_shape.is_some_and(|it| Some(it) == items[family[0]].vector_shape))
        {
            continue;
        }
        cohort.push(family);
        let members: Vec<usize> = (0..family.len()).flat_map(|lane| cohort.iter().map(move |it| it[lane])).collect();
        match order(&before, &members) {
            Some(order) => best = Some(order),
            None if cohort.len() == 1 => break,
            None => _ = cohort.pop(),
        }
    }
    let Some(Order { ahead, members }) = best else { return 1 };
    // What had to go ahead is arranged first, and then this family is met again.
    let has_family = ahead.iter().any(|&it| items[it].family.is_some());
    let settled = if has_family { 0 } else { ahead.len() + members.len() };
    let mut front = [ahead, members].concat();
    let count = front.len();
    front.extend((0..length).filter(|it| !front.contains(it)).collect::<Vec<_>>());
    permute(items, &front);
    if settled == 0 { arrange(code, &mut items[..count]).max(1) } else { settled }
}

struct Order {
    /// What the members depend on.
    ahead: Vec<usize>,
    members: Vec<usize>,
}

/// The members in the order given, if nothing has to come between them.
fn order(before: &[Vec<usize>], members: &[usize]) -> Option<Order> {
    let mut is_ahead = vec![false; before.len()];
    for at in (0..before.len()).rev() {
        let rank = members.iter().position(|&it| it == at);
        for &earlier in before[at].iter().filter(|_| rank.is_some() || is_ahead[at]).collect::<Vec<_>>() {
            match members.iter().position(|&it| it == earlier) {
                Some(own) if rank.is_some_and(|rank| own < rank) => {}
                Some(_) => return None,
                None => is_ahead[earlier] = true,
            }
        }
    }
    Some(Order { ahead: (0..before.len()).filter(|&it| is_ahead[it]).collect(), members: members.to_vec() })
}

fn permute(items: &mut [Item], order: &[usize]) {
    let mut at: Vec<usize> = (0..items.len()).collect();
    for (place, wanted) in order.iter().enumerate() {
        let now = at.iter().position(|it| it == wanted).expect("the order names each item");
        items.swap(place, now);
        at.swap(place, now);
    }
}
