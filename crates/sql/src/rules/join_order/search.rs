//! Finds the cheapest tree of joins: by dynamic programming over sets of tables, after greedy steps if they are many.

use super::graph::{Attachment, Graph, Tables, is_within};

/// The exact search tries about 3^n / 2 joins.
const EXACT_PARTS: usize = 10;
/// What it costs to hold a row in a hash table, where looking one up or passing one on costs 1.
const HOLDING: f64 = 3.0;

/// An attached table is always the second of its join. Which side is held in memory is decided later.
#[derive(Clone)]
pub(super) enum Tree {
    Table(usize),
    Join(Box<Tree>, Box<Tree>),
}

/// Some tables, joined.
#[derive(Clone, Copy)]
struct Part {
    tables: Tables,
    neighbours: Tables,
    /// If it is one table that waits to be attached.
    attachment: Option<Attachment>,
    rows: f64,
    cost: Cost,
}

/// No estimate is trusted enough to prefer a join without a key, so those count first.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
struct Cost {
    keyless: u32,
    work: f64,
}

/// The tree, and its rows.
pub(super) fn cheapest(graph: &Graph) -> (Tree, f64) {
    let single = |at: usize| {
        let (tables, attachment, rows) = (1 << at, graph.attachments[at], graph.rows[at]);
        let part =
            Part { tables, neighbours: graph.neighbours(tables), attachment, rows, cost: Cost::default() };
        (part, Tree::Table(at))
    };
    let mut parts: Vec<_> = (0..graph.rows.len()).map(single).collect();
    // Ties then fall the same way however the query is written.
    parts.sort_by(|a, b| a.0.rows.total_cmp(&b.0.rows));
    while parts.len() > EXACT_PARTS && merge_smallest(graph, &mut parts) {}
    exact(graph, &parts)
}

/// Makes the join that gives the fewest rows, if there is any to make.
fn merge_smallest(graph: &Graph, parts: &mut Vec<(Part, Tree)>) -> bool {
    let mut best: Option<((u32, f64), [usize; 2], Part)> = None;
    for pair in (0..parts.len()).flat_map(|second| (0..second).map(move |first| [first, second])) {
        let pair = if parts[pair[0]].0.attachment.is_some() { [pair[1], pair[0]] } else { pair };
        let [first, second] = pair.map(|at| &parts[at].0);
        let Some(cost) = price(graph, first, second) else { continue };
        let keyless = cost.keyless - first.cost.keyless - second.cost.keyless;
        if best.is_some_and(|(rank, ..)| rank.0 < keyless) {
            continue;
        }
        let joined = join(graph, first, second, cost);
        if best.is_none_or(|(rank, ..)| (keyless, joined.rows) < rank) {
            best = Some(((keyless, joined.rows), pair, joined));
        }
    }
    let Some((_, pair, joined)) = best else { return false };
    let [first, second] = pair.map(|at| Box::new(parts[at].1.clone()));
    parts[pair[0]] = (joined, Tree::Join(first, second));
    parts.remove(pair[1]);
    true
}

fn exact(graph: &Graph, parts: &[(Part, Tree)]) -> (Tree, f64) {
    // For each set of parts, the best way to join them, with the subset that is its first side.
    let mut best: Vec<Option<(Part, usize)>> = vec![None; 1 << parts.len()];
    for set in 1..best.len() {
        if set.is_power_of_two() {
            best[set] = Some((parts[set.ilog2() as usize].0, 0));
            continue;
        }
        let mut chosen: Option<(Cost, usize, [&Part; 2])> = None;
        // Only the subsets without the highest part, since each split would otherwise come twice.
        let lower = set ^ (1 << set.ilog2());
        for subset in std::iter::successors(Some(lower), |it| Some((it - 1) & lower).filter(|it| *it != 0)) {
            let (Some((one, _)), Some((other, _))) = (&best[subset], &best[set ^ subset]) else { continue };
            let (first, sides) =
                if one.attachment.is_some() { (set ^ subset, [other, one]) } else { (subset, [one, other]) };
            if let Some(cost) = price(graph, sides[0], sides[1])
                && chosen.is_none_or(|(least, ..)| cost < least)
            {
                chosen = Some((cost, first, sides));
            }
        }
        best[set] = chosen.map(|(cost, first, sides)| (join(graph, sides[0], sides[1], cost), first));
    }
    let all = best.len() - 1;
    (tree_of(all, &best, parts), best[all].map_or(1.0, |(part, _)| part.rows))
}

fn tree_of(set: usize, best: &[Option<(Part, usize)>], parts: &[(Part, Tree)]) -> Tree {
    match best[set] {
        Some((_, first @ 1..)) => {
            Tree::Join(tree_of(first, best, parts).into(), tree_of(set ^ first, best, parts).into())
        }
        _ => parts[set.ilog2() as usize].1.clone(),
    }
}

/// The cost of both parts and of their join, but for its output. `None` if they cannot be joined in this order.
fn price(graph: &Graph, first: &Part, second: &Part) -> Option<Cost> {
    let has_key = match (first.attachment, second.attachment) {
        (Some(_), _) => return None,
        (_, Some(attached)) => is_within(attached.needs, first.tables).then_some(attached.has_key)?,
        _ => first.neighbours & second.tables != 0 || graph.has_other_key(first.tables, second.tables),
    };
    let (less, more) = (first.rows.min(second.rows), first.rows.max(second.rows));
    Some(Cost {
        keyless: first.cost.keyless + second.cost.keyless + u32::from(!has_key),
        work: first.cost.work + second.cost.work + HOLDING * less + if has_key { more } else { less * more },
    })
}

fn join(graph: &Graph, first: &Part, second: &Part, cost: Cost) -> Part {
    let rows = graph.join_rows((first.tables, first.rows), (second.tables, second.rows), second.attachment);
    Part {
        tables: first.tables | second.tables,
        neighbours: first.neighbours | second.neighbours,
        attachment: None,
        rows,
        cost: Cost { work: cost.work + rows, ..cost },
    }
}
