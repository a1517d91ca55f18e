//! Windows, against plain sequential definitions.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::task::Poll;
use std::time::Duration;

use chunkmill_flow::{Clock, Error, Flow, Items, Trigger, Window};

use crate::support::{Cut, PATIENCE, for_all_cuts, sorted};

/// A key, a time and a serial number.
type Event = (u32, i64, usize);
/// A key, a start, an end and the events folded.
type Folded = (u32, i64, i64, Vec<Event>);

/// Events that are roughly in order, from before time zero.
fn events(jitter: &[u32]) -> Vec<Event> {
    jitter.iter().enumerate().map(|(id, &n)| (n % 3, 2 * id as i64 - i64::from(n / 8) - 50, id)).collect()
}

fn run(cut: &Cut, events: &[Event], window: Window<Event>) -> (Vec<Folded>, Vec<Event>) {
    let (divert, late) = mpsc::channel();
    let window = window.on_late(move |event| divert.send(event).unwrap());
    let windows =
        cut.flow(events).window_by(|event| event.0, window, Vec::new, |seen, event| seen.push(*event));
    let folded: Vec<_> =
        windows.emit().map(|(pane, seen)| (pane.key, pane.start, pane.end, seen)).collect().unwrap();
    (sorted(folded), late.iter().collect())
}

/// Splits off the events that `is_late`, given their time and the greatest time before them.
fn split_late(events: &[Event], is_late: impl Fn(i64, i64) -> bool) -> (Vec<Event>, Vec<Event>) {
    let mut newest = -1000;
    events.iter().partition(|event| {
        newest = newest.max(event.1);
        !is_late(event.1, newest)
    })
}

#[test]
fn fixed_and_sliding_windows_equal_their_twin() {
    for_all_cuts(|cut, jitter, rng| {
        let (size, lateness) = (rng.i64(1..30), rng.i64(0..30));
        let step = if rng.bool() { size } else { rng.i64(1..40) };
        let starts = |time: i64| (time - size + 1..=time).filter(|start| start % step == 0);
        let events = events(&jitter);
        let (on_time, late) =
            split_late(&events, |time, newest| starts(time).any(|start| start + size + lateness <= newest));
        let mut twin = BTreeMap::<_, Vec<_>>::new();
        for event in on_time {
            starts(event.1).for_each(|start| twin.entry((event.0, start)).or_default().push(event));
        }
        let twin = twin.into_iter().map(|((key, start), seen)| (key, start, start + size, seen)).collect();
        let window = Window::sliding(size as u64, step as u64, |event: &Event| event.1);
        assert_eq!(run(cut, &events, window.allowed_lateness(lateness as u64)), (twin, late));
    });
}

#[test]
fn sessions_equal_their_twin() {
    for_all_cuts(|cut, jitter, rng| {
        let (gap, lateness) = (rng.i64(1..20), rng.i64(0..30));
        let events = events(&jitter);
        let (on_time, late) = split_late(&events, |time, newest| time + lateness < newest);
        let on_time = sorted(on_time);
        let sessions = on_time.chunk_by(|a, b| a.0 == b.0 && b.1 < a.1 + gap);
        let twin = sessions
            .map(|seen| (seen[0].0, seen[0].1, seen[seen.len() - 1].1 + gap, seen.to_vec()))
            .collect();
        let window = Window::session(gap as u64, |event: &Event| event.1);
        assert_eq!(run(cut, &events, window.allowed_lateness(lateness as u64)), (twin, late));
    });
}

#[test]
fn count_windows_equal_their_twin() {
    for_all_cuts(|cut, jitter, rng| {
        let (size, events) = (rng.usize(1..12), events(&jitter));
        let mut twin = Vec::new();
        for key in 0..3 {
            let keyed: Vec<Event> = events.iter().copied().filter(|event| event.0 == key).collect();
            let span =
                |seen: &[Event]| (key, seen[0].2 as i64, seen[seen.len() - 1].2 as i64 + 1, seen.to_vec());
            twin.extend(keyed.chunks(size).map(span));
        }
        assert_eq!(run(cut, &events, Window::count(size as u64)), (twin, Vec::new()));
    });
}

#[test]
fn a_count_trigger_sees_the_state_so_far() {
    for_all_cuts(|cut, _, _| {
        let sums =
            cut.apply(Flow::new(1..=25)).window(Window::global().trigger_every(10), || 0, |sum, n| *sum += n);
        let fired: Vec<_> = sums.emit().map(|(pane, sum)| (pane.trigger, pane.end, sum)).collect().unwrap();
        assert_eq!(fired, [(Trigger::Count, 10, 55), (Trigger::Count, 20, 210), (Trigger::Done, 25, 325)]);
    });
}

#[test]
fn a_late_item_fails_the_flow_unless_it_is_counted() {
    let counts =
        |window| Flow::new([5, 1, 12, 9]).window(window, || 0, |n, _| *n += 1).emit().map(|(_, n)| n);
    let window = || Window::fixed(10, |time| *time);
    assert!(matches!(counts(window()).run(), Err(Error::Late { time: 9, newest: 12, .. })));
    assert_eq!(counts(window().allowed_lateness(3)).collect::<Vec<_>>().unwrap(), [3, 1]);

    let late = Arc::new(AtomicU64::new(0));
    assert_eq!(counts(window().count_late(&late)).collect::<Vec<_>>().unwrap(), [2, 1]);
    assert_eq!(late.load(Ordering::Relaxed), 1);
}

#[test]
fn extreme_times_do_not_overflow() {
    for window in [Window::fixed(u64::MAX, |time| *time), Window::session(u64::MAX, |time| *time)] {
        let counts =
            Flow::new([i64::MIN, i64::MAX]).window(window.allowed_lateness(u64::MAX), || 0, |n, _| *n += 1);
        assert_eq!(counts.on_trigger(|n, _| [*n]).sum().unwrap(), 2);
    }
}

#[test]
fn closed_windows_do_not_count_against_the_key_cap() {
    let windows = Flow::new(0..1000).max_keys(2).window(Window::fixed(10, |time| *time), || (), |(), _| ());
    assert_eq!(windows.emit().count().unwrap(), 100);
}

fn next<T: Send + 'static>(items: &mut Items<T>) -> T {
    let Poll::Ready(Some(item)) = items.next_timeout(PATIENCE) else { panic!("no window fired") };
    item.unwrap()
}

#[test]
fn one_key_s_progress_closes_the_windows_of_quiet_keys() {
    for window in
        [Window::fixed(10, |event: &(u32, i64)| event.1), Window::session(9, |event: &(u32, i64)| event.1)]
    {
        let (sender, receiver) = mpsc::channel();
        let windows = Flow::new(receiver).workers(4).window_by(|event| event.0, window, || (), |(), _| ());
        let mut closed = windows.on_trigger(|(), pane| [pane.key]).into_iter();
        (0..8).for_each(|key| sender.send((key, 1)).unwrap());
        sender.send((99, 10)).unwrap();
        assert_eq!(sorted((0..8).map(|_| next(&mut closed))), Vec::from_iter(0..8));
        drop(sender);
        assert_eq!(closed.map(Result::unwrap).collect::<Vec<_>>(), [99]);
    }
}

#[test]
fn periodic_windows_and_timers_follow_the_clock_while_no_items_come() {
    let (clock, second) = (Clock::manual(), Duration::from_secs(1));
    // The count trigger tells the test that an item is in, before it moves the clock.
    let window =
        Window::periodic(10 * second).trigger_periodically(4 * second).trigger_every(1).clock(&clock);
    let (sender, receiver) = mpsc::channel();
    let sums = Flow::new(receiver).window(window, || 0, |sum, n| *sum += n);
    let mut fired = sums.on_trigger(|sum, pane| [(pane.trigger, pane.start..pane.end, *sum)]).into_iter();

    sender.send(1).unwrap();
    assert_eq!(next(&mut fired), (Trigger::Count, 0..10_000, 1));
    clock.advance(4 * second);
    assert_eq!(next(&mut fired), (Trigger::Timer, 0..10_000, 1));
    clock.advance(3 * second);
    sender.send(2).unwrap();
    assert_eq!(next(&mut fired), (Trigger::Count, 0..10_000, 3));
    clock.advance(28 * second);
    assert_eq!(next(&mut fired), (Trigger::Done, 0..10_000, 3));
    sender.send(4).unwrap();
    assert_eq!(next(&mut fired), (Trigger::Count, 30_000..40_000, 4));
    drop(sender);
    assert_eq!(next(&mut fired), (Trigger::Done, 30_000..40_000, 4));
    assert!(fired.next().is_none());
}

#[test]
fn the_system_clock_closes_a_periodic_window() {
    let (sender, receiver) = mpsc::channel();
    sender.send(7).unwrap();
    let sums =
        Flow::new(receiver).window(Window::periodic(Duration::from_millis(5)), || 0, |sum, n| *sum += n);
    let (pane, sum) = next(&mut sums.emit().into_iter());
    assert_eq!((pane.trigger, pane.end - pane.start, sum), (Trigger::Done, 5, 7));
}
