//! Pools and their task handles.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use chunkmill_flow::{Error, Pool, Task, TrySubmitError, as_completed};

use crate::support::{Counter, PATIENCE, Threads, sorted, wait_until};

/// Keeps one of the pool's threads busy until the sender is dropped.
fn occupy(pool: &Pool) -> (mpsc::Sender<()>, Task<()>) {
    let (release, released) = mpsc::channel();
    let running = pool.counters().running;
    let task = pool.submit(move || released.iter().for_each(drop)).unwrap();
    wait_until(|| pool.counters().running > running);
    (release, task)
}

#[test]
fn size_zero_is_an_error() {
    assert!(matches!(Pool::new(0), Err(Error::Zero(_))));
    assert!(matches!(Pool::builder().queue(0).build(), Err(Error::Zero(_))));
}

#[test]
fn threads_are_named_and_handles_are_futures() {
    let pool = Pool::builder().name("fetch").threads(1).build().unwrap();
    let name = pool.submit(|| thread::current().name().map(String::from)).unwrap();
    assert_eq!(futures::executor::block_on(name).unwrap().as_deref(), Some("fetch-0"));
}

#[test]
fn a_full_queue_blocks_submit_and_refuses_try_submit() {
    let pool = Pool::builder().threads(1).queue(2).build().unwrap();
    let (release, _task) = occupy(&pool);
    let submitted = Counter::default();
    thread::scope(|scope| {
        scope.spawn(|| (0..5).for_each(|_| drop((pool.submit(|| ()).unwrap(), submitted.add()))));
        wait_until(|| submitted.get() >= 2);
        assert_eq!((submitted.settled(), pool.counters().queued), (2, 2));
        let Err(TrySubmitError::Full(task)) = pool.try_submit(|| 7) else { panic!("there is no room") };
        assert_eq!(task(), 7);
        drop(release);
    });
    pool.wait_idle();
    assert_eq!(pool.counters().completed, 6);
    assert_eq!(pool.try_submit(|| 7).unwrap().wait().unwrap(), 7);
}

#[test]
fn higher_priorities_go_first_and_equals_in_order() {
    let pool = Pool::new(1).unwrap();
    let (release, _task) = occupy(&pool);
    let turn = Counter::default();
    let tasks = [0, 5, -1, 5, 0].map(|priority| {
        let turn = turn.clone();
        pool.with_priority(priority).submit(move || turn.add()).unwrap()
    });
    drop(release);
    assert_eq!(tasks.map(|task| task.wait().unwrap()), [2, 0, 4, 1, 3]);
}

#[test]
fn a_timeout_gives_the_handle_back_and_only_queued_tasks_can_be_cancelled() {
    let pool = Pool::new(1).unwrap();
    let (release, running) = occupy(&pool);
    let queued = pool.submit(|| unreachable!("it was cancelled")).unwrap();
    let running = running.wait_timeout(Duration::from_millis(5)).unwrap_err();
    assert!(!running.cancel());
    assert!(queued.cancel());
    assert!(matches!(queued.wait(), Err::<(), _>(Error::Cancelled)));
    drop(release);
    running.wait_timeout(Duration::MAX).unwrap().unwrap();
    let counters = pool.counters();
    assert_eq!((counters.queued, counters.running, counters.completed, counters.cancelled), (0, 0, 1, 1));
}

#[test]
fn handles_merge_as_they_complete() {
    let pool = Pool::new(3).unwrap();
    let (mut releases, tasks): (Vec<_>, Vec<_>) =
        (0..3).map(|_| occupy(&pool)).map(|(r, t)| (Some(r), t)).unzip();
    let mut completed = as_completed(tasks);
    for index in [1, 2, 0] {
        releases[index] = None;
        assert!(matches!(completed.next(), Some((done, Ok(()))) if done == index));
    }
    assert!(completed.next().is_none());
}

#[test]
fn failures_without_a_handle_go_to_the_handler() {
    for serial in [false, true] {
        let (sender, errors) = mpsc::channel();
        let builder = Pool::builder().on_error(move |error| sender.send(error.to_string()).unwrap());
        let pool = if serial { builder.build_serial() } else { builder.build().unwrap() };
        pool.execute(|| Err("returned")).unwrap();
        pool.execute(|| -> Result<(), Error> { panic!("executed") }).unwrap();
        drop(pool.submit(|| panic!("dropped")).unwrap());
        let seen = pool.submit(|| panic!("seen")).unwrap().wait();
        assert!(matches!(seen, Err::<(), _>(Error::Panicked { message, .. }) if message == "seen"));
        pool.wait_idle();
        assert_eq!(sorted(errors.try_iter()), ["panicked: dropped", "panicked: executed", "returned"]);
        assert_eq!(pool.counters().failed, 4);
        pool.shutdown().unwrap();
    }
}

#[test]
fn without_a_handler_shutdown_returns_the_first_failure() {
    let pool = Pool::new(1).unwrap();
    pool.execute(|| Err("first")).unwrap();
    pool.execute(|| Err("second")).unwrap();
    assert_eq!(pool.shutdown().unwrap_err().to_string(), "first");
    assert!(matches!(pool.submit(|| ()), Err(Error::ShutDown)));
    assert!(matches!(pool.try_submit(|| ()), Err(TrySubmitError::ShutDown(_))));
}

#[test]
fn dropping_a_pool_runs_its_queue_and_ends_its_threads() {
    let (pool, ran, threads) = (Pool::new(3).unwrap(), Counter::default(), Threads::default());
    for _ in 0..100 {
        let (ran, threads) = (ran.clone(), threads.clone());
        pool.submit(move || (ran.add(), threads.note())).unwrap();
    }
    drop(pool);
    assert_eq!((ran.get(), threads.alive()), (100, 0));
}

#[test]
fn shutdown_now_cancels_the_queue_and_waits_for_what_runs() {
    let pool = Pool::new(1).unwrap();
    let (release, running) = occupy(&pool);
    let queued = pool.submit(|| ()).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| pool.shutdown_now().unwrap());
        assert!(matches!(queued.wait(), Err(Error::Cancelled)));
        drop(release);
    });
    running.wait_timeout(Duration::ZERO).unwrap().unwrap();
}

#[test]
fn a_task_can_submit_to_its_own_full_pool() {
    let pool = Pool::builder().threads(1).queue(1).build().unwrap();
    let own = pool.clone();
    let outer = pool.submit(move || Vec::from_iter((0..5).map(|n| own.submit(move || n).unwrap()))).unwrap();
    let inner = outer.wait_timeout(PATIENCE).unwrap().unwrap();
    assert!(inner.into_iter().map(|task| task.wait().unwrap()).eq(0..5));
}

#[test]
fn a_serial_pool_runs_a_task_inside_submit() {
    let task = Pool::serial().submit(|| thread::current().id()).unwrap();
    assert_eq!(task.wait_timeout(Duration::ZERO).unwrap().unwrap(), thread::current().id());
}
