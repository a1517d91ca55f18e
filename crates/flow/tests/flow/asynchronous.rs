//! Streams and the async map.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use chunkmill_flow::{Error, Flow, Pool};
use futures::channel::{mpsc, oneshot};
use futures::executor::block_on;
use futures::{StreamExt, TryStreamExt, stream};

use crate::support::{Counter, for_all_cuts, sorted, wait_until};

async fn nap(n: u64) -> u64 {
    tokio::time::sleep(Duration::from_millis(2)).await;
    n
}

#[test]
fn streams_and_the_async_map_equal_their_twin() {
    let pool = Pool::new(3).unwrap();
    for_all_cuts(|cut, items, rng| {
        let twin: Vec<u32> = items.iter().map(|n| (n + 1) * 2 + 1).collect();
        let calls = rng.usize(1..20);
        let flow = || {
            let pool = pool.clone();
            let flow = cut.apply(Flow::from_stream(stream::iter(items.clone()))).map(|n| n + 1);
            flow.map_async(calls, move |n| pool.submit(move || n * 2).unwrap()).stop_on_error().map(|n| n + 1)
        };
        assert_eq!(block_on(flow().ordered().into_stream().try_collect::<Vec<_>>()).unwrap(), twin);
        assert_eq!(sorted(flow().collect::<Vec<_>>().unwrap()), sorted(twin));
    });
}

#[test]
fn exactly_the_calls_asked_for_are_in_flight() {
    let started = Counter::default();
    let (announce, calls) = mpsc::unbounded();
    let counted = started.clone();
    let flow = Flow::new(0u64..).map_async(50, move |_| {
        counted.add();
        let (finish, finished) = oneshot::channel::<()>();
        announce.unbounded_send(finish).unwrap();
        finished
    });
    let mut output = flow.into_stream();
    let mut in_flight: Vec<_> = block_on(calls.take(50).take_until(output.next()).collect());
    assert!(in_flight.len() == 50 && started.settled() == 50);
    in_flight.remove(7).send(()).unwrap();
    assert!(matches!(block_on(output.next()), Some(Ok(Ok(())))));
    assert!(started.settled() <= 51);
}

#[test]
fn a_panic_stops_the_flow_and_drops_the_other_futures() {
    let token = Arc::new(());
    let held = Arc::clone(&token);
    let flow = Flow::new(0..10).map_async(10, move |n| {
        let held = Arc::clone(&held);
        async move {
            assert!(n != 9, "boom");
            pending::<()>().await;
            drop(held);
        }
    });
    assert_eq!(flow.run().unwrap_err().to_string(), "item 9: panicked: boom");
    assert_eq!(Arc::strong_count(&token), 1);
}

#[test]
fn an_endless_stream_is_read_only_a_little_ahead() {
    let read = Counter::default();
    let flow = Flow::from_stream(stream::iter(read.source())).workers(2).batch_size(4).map(|n| n);
    let mut output = flow.into_stream();
    assert_eq!(block_on(output.by_ref().take(500).count()), 500);
    assert!(read.settled() <= 600);
}

#[test]
fn a_blocking_consumer_inside_tokio_gets_every_item() {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
    let count = || Flow::new(0..300).map_async(20, nap).count().unwrap();
    assert_eq!(runtime.block_on(async { count() }), 300);
    assert_eq!(runtime.block_on(runtime.spawn(async move { count() })).unwrap(), 300);
}

#[test]
fn blocking_a_runtime_s_only_thread_is_an_error_and_a_stream_is_not() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let flow = || Flow::new(0..300).map_async(20, nap);
    let error = runtime.block_on(async { flow().count() }).unwrap_err();
    assert!(matches!(&error, Error::Invalid(message) if message.contains("into_stream")), "{error}");
    assert_eq!(runtime.block_on(flow().into_stream().try_collect::<Vec<_>>()).unwrap().len(), 300);
}

#[test]
fn calls_go_on_while_the_consumer_is_busy() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let (_inside, done) = (runtime.enter(), Counter::default());
    let counted = done.clone();
    let flow = Flow::new(0..8).map_async(8, move |n| {
        let counted = counted.clone();
        async move {
            tokio::time::sleep(Duration::from_millis(10 * n)).await;
            counted.add()
        }
    });
    let mut items = flow.into_iter();
    items.next().unwrap().unwrap();
    wait_until(|| done.get() == 8);
    assert_eq!(items.count(), 7);
}
