//! Compares flows with rayon, and slow calls with their ideal time: `cargo bench -p chunkmill-flow`.

use std::hint::black_box;
use std::thread::sleep;
use std::time::{Duration, Instant};

use chunkmill_flow::{Flow, Pool};
use rayon::prelude::*;

/// The median of seven runs, in seconds. Every run must give `expected`.
fn measure(expected: u64, run: impl Fn() -> u64) -> f64 {
    let mut times = [(); 7].map(|()| {
        let start = Instant::now();
        assert_eq!(run(), expected);
        start.elapsed().as_secs_f64()
    });
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

/// A chain of dependent multiplications, which the compiler can neither skip nor vectorise.
fn work(seed: u64, rounds: u32) -> u64 {
    (0..rounds).fold(seed, |x, _| (x ^ (x >> 29)).wrapping_mul(0x9E37_79B9_7F4A_7C15)) >> 32
}

fn rounds_per_microsecond() -> u32 {
    const ROUNDS: u32 = 10_000_000;
    let seconds = measure(work(1, ROUNDS), || work(black_box(1), black_box(ROUNDS)));
    (f64::from(ROUNDS) / seconds / 1e6) as u32
}

fn map_filter_sum(label: &str, items: u64, rounds: u32) {
    let map = move |n| work(n, rounds);
    let keep = |n: &u64| !n.is_multiple_of(3);
    let source = || (0..items).map(black_box);
    let expected = source().map(map).filter(keep).sum();
    let serial = measure(expected, || source().map(map).filter(keep).sum());
    let bridge = measure(expected, || source().par_bridge().map(map).filter(keep).sum());
    let indexed = measure(expected, || (0..items).into_par_iter().map(black_box).map(map).filter(keep).sum());
    println!(
        "{label}, {items} items: par_bridge {bridge:.3} s, par_iter {indexed:.3} s, one thread {serial:.3} s"
    );
    let report = |name: &str, flow: &dyn Fn() -> Flow<u64>| {
        let seconds = measure(expected, || flow().map(map).filter(keep).sum().expect("nothing fails"));
        let (lead, cost) = (bridge / seconds, seconds / indexed);
        println!(
            "  {name}: {seconds:.3} s, {lead:.1}x as fast as par_bridge, {cost:.2}x the time of par_iter"
        );
    };
    report("Flow::from_ready", &|| Flow::from_ready(source()));
    report("Flow::new", &|| Flow::new(source()));
}

fn slow_calls(label: &str, shape: impl Fn(Flow<u64>) -> Flow<u64>) {
    let (calls, concurrency, nap) = (1000, 100, Duration::from_millis(20));
    let ideal = nap.as_secs_f64() * calls as f64 / concurrency as f64;
    let naps = || shape(Flow::new(0..calls)).concurrency(concurrency).map(move |_| sleep(nap));
    let seconds = measure(calls, || naps().count().expect("nothing fails"));
    println!(
        "{calls} sleeps of {nap:?} at concurrency {concurrency}, {label}: {seconds:.3} s, {:.2}x the ideal",
        seconds / ideal
    );
}

/// Two sources, partitioned, in minutes for each key and then in hours.
fn rolled_up(items: i64) {
    let seconds = measure(2 * items as u64, || {
        let events = Flow::from_iters([0..items, 0..items]).partition(|n| n % 100);
        let minutes = events.fixed_windows(6000, |n| *n).fold_by(|n| n % 100, || 0, |count, _| *count += 1);
        let hours = minutes.emit().fixed_windows(360_000, |(pane, _)| pane.start);
        hours
            .fold(|| 0, |sum, (_, count)| *sum += count)
            .on_trigger(|sum, _| [*sum])
            .sum()
            .expect("none is late")
    });
    println!("2 sources of {items} events, partitioned and in two windows: {seconds:.3} s");
}

fn main() {
    map_filter_sum("cheap items", 20_000_000, black_box(1));
    map_filter_sum("1 µs an item", 1_000_000, rounds_per_microsecond());
    rolled_up(2_000_000);
    slow_calls("unordered", |flow| flow);
    slow_calls("ordered", Flow::ordered);
    let pool = Pool::new(100).expect("threads can be started");
    slow_calls("on a pool that is already running", |flow| flow.pool(&pool));
}
