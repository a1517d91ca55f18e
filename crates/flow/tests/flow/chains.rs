//! Random chains of all the operators give the same items, in the same order, however the work is cut.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use chunkmill_flow::{Flow, Pane, Pool, Retry, Trigger, Window};
use fastrand::Rng;

/// An event time, and a value that depends on all that went into the item, and on its order.
type Item = (i64, u64);

fn mix(state: u64, value: u64) -> u64 {
    (state.rotate_left(5) ^ value).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 8
}

fn key(item: &Item) -> u64 {
    item.1 % 5
}

fn fold(state: &mut u64, item: &Item) {
    *state = mix(*state, item.1);
}

fn digest(state: &mut u64, pane: Pane<u64>) -> [Item; 1] {
    [(pane.end, mix(*state, pane.start as u64 ^ pane.key ^ u64::from(pane.trigger == Trigger::Done)))]
}

/// Roughly in order, so that some items are late.
fn source(rng: &mut Rng) -> Flow<Item> {
    let (length, pace) = (rng.choice([0, 3, 150, 400]).unwrap(), rng.i64(1..4));
    let items: Vec<Item> = (0..length).map(|n| (n * pace - rng.i64(0..6), rng.u64(..1000))).collect();
    if rng.bool() { Flow::new(items) } else { Flow::from_ready(items) }
}

fn table() -> Flow<(u64, u64)> {
    Flow::new([(0, 7), (2, 8), (2, 9), (3, 1), (9, 9)])
}

/// A step whose result for an item depends on no other, so that sources may interleave in any way.
fn itemwise(flow: Flow<Item>, rng: &mut Rng) -> Flow<Item> {
    let keyed = |flow: Flow<Item>| flow.map(|item| (key(&item), item));
    match rng.u32(..14) {
        0 => flow.map(|(time, value)| (time, mix(value, 1))),
        1 => flow.filter(|item| item.1 % 7 > 0),
        2 => flow.filter_map(|(time, value)| Some((time, value.checked_sub(50)?))),
        3 => flow.flat_map(|(time, value)| (0..value % 3).map(move |copy| (time, value + copy))),
        4 => flow.map_batch(|batch| batch.into_iter().filter(|item| item.1 % 11 > 0).collect()),
        5 => flow.partition(key),
        6 => flow.partition_ref(|item| &item.1),
        7 => flow.shuffle(),
        8 => flow.concurrency(rng.usize(1..5)),
        9 => flow.stage_workers(rng.usize(1..5)),
        10 => keyed(flow).stream_join(table()).map(|(_, item, other)| (item.0, mix(item.1, other))),
        11 => flow
            .map_retry(Retry::times(1).backoff(Duration::ZERO), |item| Ok::<_, String>(*item))
            .stop_on_error(),
        12 => flow.shuffle().emit_and_reduce(|| (), |(), item, out| out.push(item), |()| None),
        #[cfg(feature = "async")]
        13 => flow.map_async(3, std::future::ready),
        _ => flow.try_map(Ok::<_, String>),
    }
}

fn by_event_time(flow: Flow<Item>, rng: &mut Rng) -> Flow<Item> {
    let (size, step) = (rng.u64(1..20), rng.u64(4..20));
    let windows = match rng.u32(..3) {
        0 => flow.fixed_windows(size, |item| item.0),
        1 => flow.sliding_windows(size, step, |item| item.0),
        _ => flow.session_windows(size, |item| item.0),
    };
    let windows = windows.allowed_lateness(rng.u64(..8)).on_late(drop);
    let windows = if rng.bool() { windows.trigger_every(3) } else { windows };
    windows.fold_by(key, || 0, fold).trigger_after(|state, _| *state % 9 == 0).on_trigger(digest)
}

fn any_step(flow: Flow<Item>, rng: &mut Rng) -> Flow<Item> {
    let keyed = |flow: Flow<Item>| flow.map(|item| (item.1 % 40, item));
    let running = |states: &mut HashMap<u64, u64>, item: Item, out: &mut Vec<Item>| {
        let state = states.entry(key(&item)).or_default();
        fold(state, &item);
        out.push((item.0, *state));
    };
    let group =
        |(key, items): (u64, Vec<Item>)| (items[0].0, items.iter().fold(key, |all, item| mix(all, item.1)));
    match rng.u32(..24) {
        0..3 => by_event_time(flow, rng),
        3 => by_event_time(itemwise(flow.merge([itemwise(source(rng), rng)]), rng), rng),
        4 => flow.window_by(key, Window::count(rng.u64(1..5)), || 0, fold).on_trigger(digest),
        5 => flow.window_by(key, Window::global().trigger_every(2), || 0, fold).on_trigger(digest),
        6 => flow.partition(key).emit_and_reduce(HashMap::new, running, |_| None),
        7 => flow.uniq_by(|item| item.1 % 200),
        8 => flow.uniq_by_ref(|item| &item.0),
        9 => flow.take(rng.usize(..300)),
        10 => flow.enumerate().map(|(index, (time, value))| (time, mix(value, index as u64))),
        11 => flow.group_by(|item| item.1 % 50).map(group),
        12 => flow.group_by_ref(|item| &item.1).map(group),
        13 => {
            flow.fold_by_key(|item| item.1 % 50, Vec::new, Vec::push, |all, more| all.extend(more)).map(group)
        }
        14 => keyed(flow).full_join(table()).map(|(key, item, other)| {
            let (time, value) = item.unwrap_or_default();
            (time, mix(value, key + other.unwrap_or(0)))
        }),
        15 => {
            let windows = keyed(flow).fixed_windows(30, |pair| pair.1.0).count_late(&Default::default());
            let pairs = windows.left_join(keyed(source(rng)), |pair| pair.1.0);
            pairs.map(|(pane, left, right)| (pane.start, mix(left.1, right.map_or(0, |right| right.1))))
        }
        16 => {
            let states = flow.partition(key).reduce(BTreeMap::new, |all: &mut BTreeMap<_, Vec<_>>, item| {
                all.entry(key(&item)).or_default().push(item);
            });
            states.departition(BTreeMap::new, |all, part| all.extend(part)).flat_map(|all| all).map(group)
        }
        _ => itemwise(flow, rng),
    }
}

fn chain(seed: u64) -> Flow<Item> {
    let rng = &mut Rng::with_seed(seed);
    let mut flow = source(rng);
    if rng.bool() {
        flow = flow.merge([itemwise(source(rng), rng), source(rng).merge([source(rng)])]);
        flow = (0..rng.u32(..3)).fold(flow, |flow, _| itemwise(flow, rng));
        flow = by_event_time(flow, rng);
    }
    (0..rng.u32(1..6)).fold(flow, |flow, _| any_step(flow, rng)).ordered()
}

#[test]
fn the_same_items_for_any_number_of_workers() {
    let seeds = std::env::var("CHAIN_SEEDS").map_or(120, |count| count.parse().unwrap());
    let mut items = 0;
    for seed in 0..seeds {
        let alone: Vec<Item> = chain(seed).workers(1).pool(&Pool::serial()).collect().unwrap();
        items += alone.len() as u64;
        let mut rng = Rng::with_seed(seed);
        for workers in [2, 7] {
            let batch_size = rng.choice([1, 3, 64, 10_000]).unwrap();
            let flow = chain(seed).workers(workers).batch_size(batch_size).read_ahead(rng.usize(1..5));
            let flow = if rng.bool() { flow.pool(&Pool::new(rng.usize(1..4)).unwrap()) } else { flow };
            let together: Vec<Item> = flow.collect().unwrap();
            assert!(together == alone, "seed {seed}, {workers} workers, batches of {batch_size}");
        }
    }
    assert!(items > 20 * seeds, "the chains leave too little to compare");
}
