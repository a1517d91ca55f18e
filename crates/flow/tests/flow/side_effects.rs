//! The parallel map for slow calls.

use std::thread::{self, sleep};
use std::time::Duration;

use chunkmill_flow::{Flow, Pool};

use crate::support::{Counter, Gauge, sorted, wait_until};

#[test]
fn exactly_the_concurrency_asked_for() {
    let shapes: [fn(Flow<u32>) -> Flow<u32>; 3] =
        [|flow| flow, Flow::ordered, |flow| flow.filter(|n| n % 2 == 0)];
    for shape in shapes {
        let gauge = Gauge::default();
        let calls = gauge.clone();
        let flow = shape(Flow::new(0..640)).concurrency(64);
        flow.for_each(move |_| calls.during(|| wait_until(|| calls.peak() >= 64))).unwrap();
        assert_eq!(gauge.peak(), 64);
    }
}

#[test]
fn a_few_slow_items_are_spread_over_the_workers_without_being_asked() {
    let started = Counter::default();
    let flow = Flow::new(0..4).workers(4).map(move |n| {
        started.add();
        wait_until(|| started.get() == 4);
        n
    });
    assert_eq!(flow.sum().unwrap(), 6);
}

#[test]
fn unordered_results_come_as_they_finish() {
    let received = Counter::default();
    let turn = received.clone();
    let flow = Flow::new([2, 1, 0]).concurrency(3).map(move |n| {
        wait_until(|| turn.get() == n);
        n
    });
    let order: Vec<_> = flow.into_iter().map(|n| (n.unwrap(), received.add()).0).collect();
    assert_eq!(order, [0, 1, 2]);
}

#[test]
fn each_worker_makes_its_state_once() {
    let (connections, started) = (Counter::default(), Counter::default());
    let opened = connections.clone();
    let flow = Flow::new(0..100).concurrency(5).map_with(
        move || opened.add(),
        move |connection, _| {
            started.add();
            wait_until(|| started.get() >= 5);
            *connection
        },
    );
    let mut used = sorted(flow.collect::<Vec<_>>().unwrap());
    used.dedup();
    assert_eq!((used, connections.get()), (vec![0, 1, 2, 3, 4], 5));
}

#[test]
fn state_that_cannot_be_made_fails_the_flow() {
    let flow = Flow::new(0..).try_map_with(|| Err::<(), _>("refused"), |(), n: u64| Ok(n));
    assert_eq!(flow.run().unwrap_err().to_string(), "refused");
}

#[test]
fn an_error_waits_for_the_calls_in_progress() {
    let gauge = Gauge::default();
    let calls = gauge.clone();
    let outcome = Flow::new(0..).concurrency(8).try_for_each(move |n: u64| {
        calls.during(|| {
            wait_until(|| calls.peak() == 8);
            if n == 0 {
                return Err("bad");
            }
            sleep(Duration::from_millis(100));
            Ok(())
        })
    });
    assert_eq!(outcome.unwrap_err().to_string(), "item 0: bad");
    assert_eq!(gauge.now(), 0);
}

#[test]
fn no_call_starts_after_an_error_that_the_consumer_has_not_reached() {
    let calls = Counter::default();
    let counted = calls.clone();
    let flow =
        Flow::new(0..).pool(&Pool::new(1).unwrap()).concurrency(4).read_ahead(1000).try_map(move |n: u64| {
            counted.add();
            if n == 5 { Err("bad") } else { Ok(n) }
        });
    let mut items = flow.ordered().into_iter();
    items.next().unwrap().unwrap();
    wait_until(|| calls.get() >= 6);
    assert_eq!(calls.settled(), 6);
}

#[test]
fn a_serial_pool_runs_steps_on_the_consumer() {
    let flow = Flow::new(0..50).pool(&Pool::serial()).concurrency(4).map(|_| thread::current().id());
    assert_eq!(flow.collect::<Vec<_>>().unwrap(), [thread::current().id(); 50]);
}
