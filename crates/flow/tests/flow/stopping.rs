//! No thread, and none of the caller's state, outlives a run.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use chunkmill_flow::{Error, Flow, Pool, Window, channel_load};

use crate::support::{Threads, wait_until};

/// A pipeline with every kind of thread, which `last` may fail.
fn pipeline(threads: &Threads, last: fn(u64) -> Result<u64, &'static str>) -> Flow<u64> {
    let [in_loader, in_map, in_call] = [(); 3].map(|()| threads.clone());
    let loaded = channel_load(0..4, move |_, out| {
        in_loader.note();
        Ok((0..).try_for_each(|n| out.send(n))?)
    });
    let timer = Window::count(1).trigger_periodically(Duration::from_secs(3600));
    loaded
        .into_flow()
        .map(move |n: u64| (in_map.note(), n).1)
        .partition(|n| *n)
        .window(timer, || 0, |last, n| *last = *n)
        .on_trigger(|last, _| [*last])
        .concurrency(4)
        .try_map(move |n| {
            in_call.note();
            last(n)
        })
}

#[test]
fn no_thread_is_left_after_a_drop() {
    let threads = Threads::default();
    let mut items = pipeline(&threads, Ok).into_iter();
    assert_eq!(items.by_ref().take(100).map(Result::unwrap).count(), 100);
    assert!(threads.alive() >= 2);
    drop(items);
    assert_eq!(threads.alive(), 0);
}

#[test]
fn no_thread_is_left_when_an_error_or_a_panic_is_seen() {
    let failures: [fn(u64) -> _; 2] =
        [|n| if n < 50 { Ok(n) } else { Err("bad") }, |n| if n < 50 { Ok(n) } else { panic!("bad") }];
    for failure in failures {
        let threads = Threads::default();
        let mut items = pipeline(&threads, failure).into_iter();
        assert!(matches!(items.find_map(Result::err), Some(Error::Failed { .. } | Error::Panicked { .. })));
        assert!(threads.seen.get() >= 2);
        assert_eq!(threads.alive(), 0);
        assert!(items.next().is_none());
    }
}

#[test]
fn no_thread_is_left_at_the_end() {
    let threads = Threads::default();
    let (in_source, in_map) = (threads.clone(), threads.clone());
    let source = (0..1000).inspect(move |_| in_source.note());
    let mut items = Flow::new(source).map(move |_| in_map.note()).into_iter();
    assert_eq!(items.by_ref().count(), 1000);
    assert_eq!(threads.alive(), 0);
}

#[test]
fn a_source_that_is_blocked_for_good_does_not_hold_up_a_drop() {
    let threads = Threads::default();
    let in_source = threads.clone();
    let (sender, receiver) = mpsc::channel();
    sender.send(1).unwrap();
    let mut items = Flow::new(receiver.into_iter().inspect(move |_| in_source.note())).map(|n| n).into_iter();
    assert_eq!(items.next().unwrap().unwrap(), 1);
    drop(items);
    drop(sender);
    wait_until(|| threads.alive() == 0);
}

#[test]
fn a_shared_pool_keeps_nothing_of_a_dropped_flow() {
    let pool = Pool::new(2).unwrap();
    let token = Arc::new(());
    let (in_items, in_state) = (Arc::clone(&token), Arc::clone(&token));
    let flow =
        Flow::new(0..).pool(&pool).map(move |n: u64| (n, Arc::clone(&in_items))).partition(|item| item.0);
    let mut items =
        flow.map_with(move || Arc::clone(&in_state), |_, item| item).shuffle().ordered().into_iter();
    items.nth(100).unwrap().unwrap();
    drop(items);
    assert_eq!(Arc::strong_count(&token), 1);
}
