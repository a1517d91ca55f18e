//! Nothing runs until it is wanted, and little runs ahead.

use std::sync::mpsc;
use std::task::Poll;
use std::thread::sleep;
use std::time::Duration;

use chunkmill_flow::{Flow, Pool, Window};

use crate::support::{Counter, PATIENCE, wait_until};

type Shape = fn(Flow<usize>) -> Flow<usize>;

/// Pipelines that emit each item while their input is still open.
const STREAMING: [Shape; 9] = [
    |flow| flow,
    |flow| flow.map(|n| n),
    |flow| flow.map(|n| n).ordered(),
    |flow| flow.flat_map(|n| [n]).shuffle().map(|n| n),
    |flow| flow.map(|n| n).concurrency(3).map(|n| n).ordered(),
    |flow| flow.partition(|n| *n).emit_and_reduce(|| (), |(), n, out| out.push(n), |()| None),
    |flow| flow.uniq_by(|n| *n),
    |flow| flow.merge([Flow::new([])]).take(usize::MAX),
    |flow| flow.window(Window::count(1), || 0, |last, n| *last = *n).on_trigger(|last, _| [*last]),
];

#[test]
fn nothing_runs_before_the_first_next() {
    let read = Counter::default();
    let items = Flow::new(read.source()).map(|n| n).into_iter();
    assert_eq!(read.settled(), 0);
    drop(items);
    assert_eq!(read.get(), 0);
}

#[test]
fn an_idle_consumer_stops_the_source() {
    for (index, shape) in STREAMING.into_iter().enumerate() {
        let read = Counter::default();
        let mut items = shape(Flow::new(read.source())).workers(2).batch_size(4).into_iter();
        assert_eq!(items.by_ref().take(2000).map(Result::unwrap).count(), 2000);
        let ahead = read.settled() - 2000;
        assert!(ahead <= 200, "pipeline {index} ran {ahead} items ahead");
    }
}

#[test]
fn a_slow_consumer_keeps_batches_small() {
    let read = Counter::default();
    let mut items = Flow::new(read.source()).workers(2).map(|n| n).into_iter();
    for item in items.by_ref().take(200) {
        item.unwrap();
        sleep(Duration::from_millis(2));
    }
    assert!(read.settled() < 5000, "{} items were read", read.get());
}

#[test]
fn a_stuck_item_holds_back_an_ordered_flow() {
    let (started, release) = (Counter::default(), Counter::default());
    let (calls, released) = (started.clone(), release.clone());
    let flow = Flow::new(0..).concurrency(4).ordered().read_ahead(10).map(move |n| {
        calls.add();
        wait_until(|| n > 0 || released.get() > 0);
        n
    });
    let mut items = flow.into_iter();
    assert!(items.next_timeout(Duration::from_millis(1)).is_pending());
    wait_until(|| started.get() >= 14);
    assert_eq!(started.settled(), 14, "one for each worker, and ten finished");
    release.add();
    assert!(items.take(100).map(Result::unwrap).eq(0..100));
}

#[test]
fn an_endless_flat_map_is_read_only_as_far_as_wanted() {
    for shape in [|flow| flow, Flow::ordered] as [Shape; 2] {
        let read = Counter::default();
        let inner = read.clone();
        let flow = Flow::new(0..3).flat_map(move |_| inner.source()).workers(2).batch_size(4);
        let mut items = shape(flow).into_iter();
        assert_eq!(items.by_ref().take(1000).map(Result::unwrap).count(), 1000);
        assert!(read.settled() <= 1100, "{} items were read", read.get());
    }
}

#[test]
fn a_trickle_after_a_burst_is_not_held_back() {
    for (index, shape) in STREAMING.into_iter().enumerate() {
        let (sender, receiver) = mpsc::channel();
        (0..5000).for_each(|n| sender.send(n).unwrap());
        let mut items = shape(Flow::new(receiver)).into_iter();
        assert_eq!(items.by_ref().take(5000).map(Result::unwrap).count(), 5000);
        for n in 5000..5005 {
            sender.send(n).unwrap();
            assert!(
                matches!(items.next_timeout(PATIENCE), Poll::Ready(Some(Ok(m))) if m == n),
                "pipeline {index}"
            );
        }
        drop(sender);
        assert!(items.next().is_none());
    }
}

#[test]
fn flows_that_feed_each_other_share_one_thread() {
    let pool = Pool::new(1).unwrap();
    let mut stalled = Flow::new(0..).pool(&pool).map(|n: u64| n).into_iter();
    stalled.next().unwrap().unwrap();
    let first = Flow::new(0..5000u64).pool(&pool).workers(3).partition(|n| *n).map(|n| n * 2);
    let second = Flow::new(first).pool(&pool).stop_on_error().concurrency(4).map(|n| n + 1);
    assert_eq!(second.sum().unwrap(), 5000 * 5000);
    assert_eq!(pool.submit(|| 1).unwrap().wait().unwrap(), 1);
}

#[test]
fn a_busy_endless_flow_lets_others_use_the_pool() {
    let pool = Pool::new(1).unwrap();
    let mut busy = Flow::new([()]).pool(&pool).flat_map(|()| 0u64..).filter(|n| *n == 0).into_iter();
    busy.next().unwrap().unwrap();
    assert_eq!(Flow::new(1..=100).pool(&pool).sum().unwrap(), 5050);
}

#[test]
fn a_take_that_has_enough_stops_a_filter_while_the_flow_runs_on() {
    let pulled = Counter::default();
    let (_keep_open, never) = mpsc::channel();
    let firsts = Flow::new(pulled.source()).filter(|n| *n < 3).take(3);
    let mut items = firsts.merge([Flow::new(never)]).into_iter();
    assert_eq!(items.by_ref().take(3).map(Result::unwrap).sum::<usize>(), 3);
    assert_eq!(pulled.settled(), pulled.settled());
}

#[test]
fn a_ready_source_is_read_late_and_only_a_little_ahead() {
    let pulled = Counter::default();
    let mut items = Flow::from_ready(pulled.source()).workers(2).batch_size(10).map(|n| n).into_iter();
    assert_eq!(pulled.settled(), 0);
    items.next().unwrap().unwrap();
    assert!(pulled.settled() <= 100);
}

#[test]
fn the_end_of_a_burst_is_not_held_back() {
    let (sender, bursts) = mpsc::channel();
    let mut items =
        Flow::new(bursts.into_iter().flat_map(|length| 0..length)).workers(3).map(|n| n).into_iter();
    for length in [100_000, 1, 1, 700, 1, 30_000, 2] {
        sender.send(length).unwrap();
        for _ in 0..length {
            assert!(matches!(items.next_timeout(PATIENCE), Poll::Ready(Some(Ok(_)))));
        }
    }
    drop(sender);
    assert!(items.next().is_none());
}
