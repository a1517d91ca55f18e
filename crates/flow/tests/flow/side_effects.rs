//! The parallel map for slow calls.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, mpsc};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use chunkmill_flow::{Error, Flow, Pool, Retry, Window};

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

#[test]
fn concurrency_holds_through_the_steps_that_move_items() {
    let steps: [fn(Flow<u32>) -> Flow<u32>; 8] = [
        |flow| flow.take(1000),
        |flow| flow.uniq_by(|n| *n),
        |flow| flow.uniq_by(|n| *n).ordered(),
        |flow| flow.partition_by_hash(|n| u64::from(*n)),
        |flow| flow.partition_by_hash(|n| u64::from(*n)).ordered(),
        |flow| flow.enumerate().map(|(_, n)| n).merge([Flow::new([])]),
        |flow| flow.group_by(|n| *n).map(|(n, _)| n),
        |flow| flow.window(Window::count(1), || (), |(), _| ()).emit().map(|_| 0),
    ];
    for (index, step) in steps.into_iter().enumerate() {
        for calls in [1, 12] {
            let gauge = Gauge::default();
            let items = step(Flow::new(0..48).workers(4).concurrency(calls));
            let counted = gauge.clone();
            items
                .for_each(move |_| {
                    counted.during(|| {
                        wait_until(|| counted.peak() >= calls);
                        sleep(Duration::from_millis(1));
                    })
                })
                .unwrap();
            assert_eq!(gauge.peak(), calls, "step {index}");
        }
    }
}

#[test]
fn concurrency_keeps_a_partition_or_says_that_it_cannot() {
    let keys = || Flow::new(0..400).map(|n| n % 4).partition(|key| *key);
    let states = |flow: Flow<u32>| flow.concurrency(8).reduce(BTreeSet::new, |keys, key| keys.extend([key]));
    let kept: Vec<_> = states(keys()).collect().unwrap();
    assert_eq!((kept.len(), sorted(kept.into_iter().flatten())), (8, vec![0, 1, 2, 3]));
    assert!(matches!(states(keys().map(|key| key)).run(), Err(Error::Invalid(_))));
    assert_eq!(states(keys().map(|key| key).shuffle()).count().unwrap(), 8);
}

#[test]
fn consuming_a_flow_on_its_own_pool_is_an_error() {
    let pool = Pool::new(1).unwrap();
    let flow = Flow::new(0..9).pool(&pool);
    assert!(matches!(pool.submit(|| flow.sum()).unwrap().wait().unwrap(), Err(Error::Invalid(_))));
}

#[test]
fn closures_and_items_borrow_from_the_caller() {
    let (words, seen) = (["to", "be", "to"].map(String::from), Mutex::new(Vec::new()));
    let firsts = Flow::from_ready(&words).uniq_by_ref(|word| word.as_str()).concurrency(3);
    firsts.for_each(|word| seen.lock().unwrap().push(word)).unwrap();
    assert_eq!(sorted(seen.into_inner().unwrap()), ["be", "to"]);
}

#[test]
fn a_consumer_that_panics_waits_for_the_calls_that_borrow() {
    let gauge = Gauge::default();
    let calls =
        Flow::new(0..).concurrency(4).map(|n: u64| gauge.during(|| sleep(Duration::from_millis(20 * n))));
    let consume = AssertUnwindSafe(|| calls.with_items(|items| panic!("{:?}", items.next())));
    assert!(catch_unwind(consume).is_err());
    assert_eq!(gauge.now(), 0);
}

#[test]
fn a_rate_spreads_calls_and_retries_count_against_it() {
    let (rate, started) = ("200/s".parse().unwrap(), Instant::now());
    assert_eq!(Flow::from_ready(0..21).rate(rate).count().unwrap(), 21);
    assert!(started.elapsed() >= Duration::from_millis(90));

    let (calls, started) = (Counter::default(), Instant::now());
    let retry = Retry::times(6).backoff(Duration::ZERO).rate(rate);
    let failing = Flow::new(0..3).concurrency(3).map_retry(retry, |_| Err::<(), _>(calls.add()));
    assert_eq!(failing.filter(Result::is_err).count().unwrap(), 3);
    assert!(calls.get() == 21 && started.elapsed() >= Duration::from_millis(90));
}

#[test]
fn a_stop_waits_for_neither_a_rate_nor_a_retry() {
    assert_eq!(Flow::new(0..9).rate("1/d".parse().unwrap()).concurrency(1).take(1).count().unwrap(), 1);
    let retry = Retry::times(u32::MAX).backoff(Duration::from_secs(30));
    let calls = Flow::new([0, 1]).concurrency(2).map_retry(retry, |n| if *n == 0 { Err(()) } else { Ok(*n) });
    assert_eq!(calls.take(1).collect::<Vec<_>>().unwrap(), [Ok(1)]);
}

#[test]
fn a_call_that_hangs_times_out_and_one_that_panics_stops_the_flow() {
    let (_keep_open, never) = mpsc::channel::<()>();
    let hung = Flow::new([never]).map_timeout(Duration::from_millis(5), |never| never.recv());
    assert!(matches!(hung.collect::<Vec<_>>().unwrap()[..], [Err(Error::TimedOut(_))]));
    let panics = Flow::new([0]).map_timeout(Duration::MAX, |n| assert!(n > 0, "boom"));
    assert_eq!(panics.run().unwrap_err().to_string(), "item 0: panicked: boom");
}
