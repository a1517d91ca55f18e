//! How many calls run, how fast they start, and how a run ends.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use chunkmill_effects::{Effect, Error, Failure, Rate, Value};

use crate::{each, outcomes, rows};

fn failing() -> Effect {
    Effect::from_fn("fail", |_| Err(Failure::permanent("no")))
}

#[test]
fn exactly_the_jobs_asked_for_are_in_flight() {
    let (together, running) = (Barrier::new(20), AtomicUsize::new(0));
    let effect = Effect::from_fn("meet", move |_| {
        let count = running.fetch_add(1, SeqCst) + 1;
        together.wait();
        running.fetch_sub(1, SeqCst);
        Ok(count.to_string())
    });
    let counts = outcomes(each(effect).jobs(20), rows(0..100))
        .into_iter()
        .map(|done| done.output.unwrap().parse().unwrap());
    assert_eq!(counts.max(), Some(20));
}

#[test]
fn the_rate_counts_retries() {
    let started = Instant::now();
    let effect = Effect::from_fn("busy", |_| Err(Failure::transient("busy")));
    let rate = Rate::new(10, Duration::from_millis(100)).unwrap();
    let done = outcomes(each(effect).jobs(8).rate(rate), rows(0..8));
    assert_eq!(done.iter().map(|done| done.attempts).sum::<u32>(), 32);
    assert!(started.elapsed() >= Duration::from_millis(310));
    assert!(["0/s", "5", "1.5/s", "5/w"].iter().all(|rate| rate.parse::<Rate>().is_err()));
}

#[test]
fn kept_order_runs_only_so_far_past_a_slow_row() {
    for (reply_bytes, most_calls) in [(1, 4200), (1 << 20, 64)] {
        let calls = Arc::new(AtomicUsize::new(0));
        let counted = Arc::clone(&calls);
        let effect = Effect::from_fn("slow first", move |row| {
            counted.fetch_add(1, SeqCst);
            if row.get("id") == Some("0") {
                thread::sleep(Duration::from_millis(400));
                return Ok(counted.load(SeqCst).to_string());
            }
            Ok("x".repeat(reply_bytes))
        });
        let run = each(effect).jobs(4).run((0..).map(|id| [Value::from(id)])).unwrap();
        let first: Vec<_> = run.take(50).map(Result::unwrap).collect();
        assert!(first.iter().map(|(row, _)| row.clone()).eq(rows(0..50)));
        let ran_ahead: usize = first[0].1.output.as_ref().unwrap().parse().unwrap();
        assert!(ran_ahead <= most_calls, "{ran_ahead}");
    }
}

#[test]
fn a_halt_reports_every_call_it_made_and_does_not_wait_for_more_input() {
    let (input, blocked) = mpsc::channel();
    (0..100).for_each(|id| input.send([Value::from(id)]).unwrap());
    let mut calls = each(failing()).keep_order(false).jobs(4).halt_after(3).run(blocked).unwrap();
    let reported = calls.by_ref().count() as u64;
    assert!((3..=6).contains(&reported) && calls.progress().halted, "{reported}");
    assert_eq!(calls.progress().attempts, reported);

    let (input, blocked) = mpsc::channel();
    input.send([Value::from(0)]).unwrap();
    assert_eq!(each(failing()).halt_after(1).run(blocked).unwrap().count(), 1);

    let listed = outcomes(each(failing()).jobs(1).halt_after(2).list_uncalled(true), rows(0..5));
    assert_eq!(listed.iter().map(|done| done.attempts).collect::<Vec<_>>(), [1, 1, 0, 0, 0]);
}

#[test]
fn an_input_error_comes_after_the_rows_before_it_and_a_panic_reaches_the_caller() {
    let input = [Ok([Value::from(1)]), Ok([Value::from(2)]), Err("bad row"), Ok([Value::from(3)])];
    let results: Vec<_> = each(failing()).keep_order(false).try_run(input).unwrap().collect();
    assert!(matches!(&results[..], [Ok(_), Ok(_), Err(Error::Input(_))]));
    let mut panicking = each(Effect::from_fn("panic", |_| panic!("boom"))).run(rows([1])).unwrap();
    assert!(panicking.next().unwrap().unwrap_err().to_string().contains("boom"));
}

#[test]
fn a_cache_makes_one_call_for_requests_in_flight_together() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&seen);
    let effect = Effect::from_fn("log", move |row| {
        thread::sleep(Duration::from_millis(20));
        log.lock().unwrap().push(row.key());
        Ok(row.get("id").unwrap().into())
    });
    let done = outcomes(each(effect).cache(true), rows((0..30).map(|index| index % 3)));
    assert!(done.iter().enumerate().all(|(index, done)| done.output == Some((index % 3).to_string())));
    assert_eq!(seen.lock().unwrap().len(), 3);
}
