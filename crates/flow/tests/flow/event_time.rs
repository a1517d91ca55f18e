//! Windows after partitions, after other windows, and over several sources.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::task::Poll;
use std::time::Duration;

use chunkmill_flow::{Clock, Error, Flow, Items, Trigger, Window};

use crate::support::{PATIENCE, for_all_cuts, sorted};

fn counts(flow: Flow<i64>, size: u64) -> Flow<(i64, i64)> {
    flow.fixed_windows(size, |time| *time).fold(|| 0, |n, _| *n += 1).on_trigger(|n, pane| [(pane.start, *n)])
}

fn all<T: Send + 'static>(flow: Flow<T>) -> Vec<T> {
    flow.collect().unwrap()
}

fn even(windows: i64, size: i64, count: i64) -> Vec<(i64, i64)> {
    (0..windows).map(|window| (window * size, count)).collect()
}

#[test]
fn a_window_after_a_partition_sees_the_source_s_order() {
    for_all_cuts(|cut, _, _| {
        let partitioned = || cut.apply(Flow::new(0..600)).partition(|n| n % 7).map(|n| n);
        assert_eq!(all(counts(partitioned(), 100)), even(6, 100, 100));
        let sums =
            partitioned().window(Window::count(300), || 0, |sum, n| *sum += n).on_trigger(|sum, _| [*sum]);
        assert_eq!(all(sums), [(0..300).sum::<i64>(), (300..600).sum()]);
    });
}

#[test]
fn windows_for_each_key_roll_up() {
    for_all_cuts(|cut, _, _| {
        let minutes = cut.apply(Flow::new(0..600i64)).fixed_windows(10, |n| *n).fold_by(
            |n| n % 7,
            || 0,
            |n, _| *n += 1,
        );
        let hours =
            minutes.emit().fixed_windows(200, |(pane, _)| pane.start).fold(|| 0, |sum, (_, n)| *sum += n);
        assert_eq!(all(hours.on_trigger(|sum, pane| [(pane.start, *sum)])), even(3, 200, 200));
    });
}

#[test]
fn time_goes_by_the_slowest_source_and_an_item_is_late_only_within_its_own() {
    for_all_cuts(|cut, _, _| {
        let both =
            cut.apply(Flow::from_iters([(0..600).step_by(1), (0..300).step_by(1)])).partition(|n| n % 3);
        assert_eq!(all(counts(both, 300)), [(0, 600), (300, 300)]);

        let with_late = cut.flow(&[1, 25, 3]).merge([Flow::new([2, 12, 14])]);
        let mut output: Vec<_> = counts(with_late, 10).into_iter().collect();
        assert!(matches!(output.pop(), Some(Err(Error::Late { time: 3, newest: 25, .. }))));
        assert_eq!(Vec::from_iter(output.into_iter().flatten()), [(0, 2), (10, 2)]);
    });
}

#[test]
fn an_error_in_a_partition_comes_after_all_the_items_before_it() {
    for_all_cuts(|cut, items, _| {
        let bad = items.len();
        let flow = cut.apply(Flow::new(0..)).partition(|n| n % 5).flat_map(|n| [n]);
        let flow = flow.try_map(move |n| if n < bad { Ok(n) } else { Err(format!("bad {n}")) });
        let mut output: Vec<_> = flow.ordered().into_iter().collect();
        assert_eq!(output.pop().unwrap().unwrap_err().to_string(), format!("bad {bad}"));
        assert!(output.into_iter().map(Result::unwrap).eq(0..bad));
    });
}

/// Counts how many of its kind exist.
struct Tracked(i64, Arc<(AtomicUsize, AtomicUsize)>);

impl Drop for Tracked {
    fn drop(&mut self) {
        self.1.0.fetch_sub(1, SeqCst);
    }
}

#[test]
fn a_source_whose_time_runs_faster_is_held_back() {
    for workers in [1, 2, 7] {
        let alive = Arc::new((AtomicUsize::new(0), AtomicUsize::new(0)));
        let sources = [1, 1000].map(|pace| {
            let alive = Arc::clone(&alive);
            (0..).map(move |n| {
                alive.1.fetch_max(alive.0.fetch_add(1, SeqCst), SeqCst);
                Tracked(n * pace, Arc::clone(&alive))
            })
        });
        let events =
            Flow::from_iters(sources).workers(workers).batch_size(32).partition(|event| event.0 % 10);
        let minutes =
            events.fixed_windows(60, |event| event.0).fold_by(|event| event.0 % 10, || 0, |n, _| *n += 1);
        let hours =
            minutes.emit().fixed_windows(3600, |(pane, _)| pane.start).fold(|| 0, |sum, (_, n)| *sum += n);
        let named = hours.on_trigger(|sum, _| [((), *sum)]).stream_join(Flow::new([((), "all")]));
        assert_eq!(named.max_keys(2000).take(10).map(|(_, sum, _)| sum).sum().unwrap(), 36_036);
        assert!(alive.1.load(SeqCst) < 8000, "{} events were held", alive.1.load(SeqCst));
    }
}

#[test]
fn a_count_window_forgets_its_key_when_it_is_full() {
    let tens = Flow::new(0..10_000).window_by(|n| n / 10, Window::count(10), || (), |(), _| ());
    assert_eq!(tens.emit().workers(3).max_keys(3).count().unwrap(), 1000);
}

/// Moves the clock until something comes.
fn next_in_time<T: Send + 'static>(items: &mut Items<T>, clock: &Clock) -> T {
    for _ in 0..PATIENCE.as_millis() / 5 {
        match items.next_timeout(Duration::from_millis(5)) {
            Poll::Ready(item) => return item.unwrap().unwrap(),
            Poll::Pending => clock.advance(Duration::from_secs(1)),
        }
    }
    panic!("no window fired")
}

#[test]
fn a_silent_source_is_given_up_on_and_silence_closes_windows() {
    let (clock, (_quiet, silent), (sender, busy)) = (Clock::manual(), mpsc::channel(), mpsc::channel());
    // One item becomes three, so that the clock cannot move between them.
    sender.send(vec![1, 2, 15]).unwrap();
    let times = Flow::from_iters([silent, busy]).map_batch(|batch| batch.concat());
    let windows =
        times.fixed_windows(10, |time: &i64| *time).idle_timeout(Duration::from_secs(4)).clock(&clock);
    let mut panes =
        windows.fold(|| 0, |n, _| *n += 1).on_trigger(|n, pane| [(pane.start, pane.trigger, *n)]).into_iter();
    assert_eq!(next_in_time(&mut panes, &clock), (0, Trigger::Done, 2));
    assert_eq!(next_in_time(&mut panes, &clock), (10, Trigger::Idle, 1));
    sender.send(vec![16]).unwrap();
    assert_eq!(next_in_time(&mut panes, &clock), (10, Trigger::Idle, 1));
}

#[test]
fn an_idle_session_closes() {
    let (clock, (sender, receiver)) = (Clock::manual(), mpsc::channel());
    sender.send(5).unwrap();
    let sessions = Flow::new(receiver).session_windows(30, |time| *time).allowed_lateness(10);
    let sessions = sessions.idle_timeout(Duration::from_secs(4)).clock(&clock).fold(|| (), |(), _| ());
    let (pane, ()) = next_in_time(&mut sessions.emit().into_iter(), &clock);
    assert_eq!((pane.start, pane.end, pane.trigger), (5, 35, Trigger::Idle));
}

#[test]
fn a_custom_trigger_can_fire_before_an_item() {
    let lines = Flow::new(["# a", "1", "2", "# b", "3"])
        .window(Window::global(), Vec::new, |all, line| all.push(*line));
    let sections =
        lines.trigger_before(|_, line| line.starts_with('#')).on_trigger(|all, _| [all.split_off(0)]);
    assert_eq!(all(sections), [vec!["# a", "1", "2"], vec!["# b", "3"]]);
}

#[test]
fn a_window_join_equals_its_twin() {
    for_all_cuts(|cut, keys, rng| {
        let pairs: Vec<(u32, i64)> = keys.iter().take(300).map(|key| key % 9).zip(0..).collect();
        let (left, right): (Vec<_>, Vec<_>) = pairs.into_iter().partition(|_| rng.bool());
        let meet = |l: &(u32, i64), r: &(u32, i64)| l.0 == r.0 && l.1 / 20 == r.1 / 20;
        let mut twin = Vec::new();
        for l in &left {
            twin.extend(right.iter().filter(|r| meet(l, r)).map(|r| (Some(l.1), Some(r.1))));
        }
        twin.extend(left.iter().filter(|l| !right.iter().any(|r| meet(l, r))).map(|l| (Some(l.1), None)));
        twin.extend(right.iter().filter(|r| !left.iter().any(|l| meet(l, r))).map(|r| (None, Some(r.1))));
        let joined = cut.flow(&left).fixed_windows(20, |l| l.1).full_join(Flow::new(right), |r| r.1);
        assert_eq!(sorted(all(joined.map(|(_, l, r)| (l, r)))), sorted(twin));
    });
}

#[test]
fn a_table_that_fails_or_is_too_large_fails_a_streaming_join() {
    for_all_cuts(|cut, _, _| {
        let endless = || cut.apply(Flow::new((0..).map(|n: u64| (n, ())))).partition(|pair| pair.0);
        let broken = Flow::new(0..9).try_map(|n| if n < 8 { Ok((n, ())) } else { Err("bad") });
        assert_eq!(
            endless().stream_left_join(broken).ordered().run().unwrap_err().to_string(),
            "item 8: bad"
        );
        let large = endless().stream_join(Flow::new(0..9).map(|n| (n, ()))).max_keys(8);
        assert!(matches!(large.run(), Err(Error::TooManyKeys { step: "stream_join", .. })));
    });
}
