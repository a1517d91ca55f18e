//! `channel_load`.

use std::path::PathBuf;

use chunkmill_flow::{Error, Flow, channel_load};

use crate::support::{Counter, Gauge, Threads, for_all_cuts, sorted, wait_until};

#[test]
fn every_item_arrives_and_each_input_keeps_its_order() {
    for_all_cuts(|cut, mut lengths, _| {
        lengths.truncate(20);
        let inputs: Vec<(usize, u32)> = lengths.into_iter().enumerate().collect();
        let twin: Vec<_> =
            inputs.iter().flat_map(|&(id, length)| (0..length).map(move |n| (id, n))).collect();
        let load = || {
            channel_load(inputs.clone(), |(id, length), out| {
                Ok((0..length).try_for_each(|n| out.send((id, n)))?)
            })
            .loaders(cut.workers)
            .capacity(cut.batch_size)
        };
        let mut items: Vec<_> = load().map(Result::unwrap).collect();
        items.sort_by_key(|(id, _)| *id);
        assert_eq!(items, twin);
        assert_eq!(sorted(cut.apply(load().into_flow()).map(|item| item).collect::<Vec<_>>().unwrap()), twin);
    });
}

#[test]
fn a_bounded_number_of_loaders_run_at_once() {
    let gauge = Gauge::default();
    let running = gauge.clone();
    let load = channel_load(0..50, move |n, out| {
        running.during(|| wait_until(|| running.peak() >= 5));
        Ok(out.send(n)?)
    });
    assert_eq!(load.loaders(5).map(Result::unwrap).sum::<u32>(), 1225);
    assert_eq!(gauge.peak(), 5);
}

#[test]
fn loaders_start_late_block_when_full_and_stop_when_dropped() {
    let (opened, sent, threads) = (Counter::default(), Counter::default(), Threads::default());
    let in_loader = (opened.clone(), sent.clone(), threads.clone());
    let load = channel_load(0u64.., move |_, out| {
        let (opened, sent, threads) = &in_loader;
        threads.note();
        opened.add();
        loop {
            out.send(())?;
            sent.add();
        }
    });
    let mut load = load.loaders(3).capacity(10);
    assert_eq!(opened.settled(), 0);
    assert_eq!(load.by_ref().take(1000).map(Result::unwrap).count(), 1000);
    assert!(sent.settled() <= 1020, "{} were sent", sent.get());
    drop(load);
    assert!(opened.get() <= 3);
    assert_eq!(threads.alive(), 0);
}

#[test]
fn a_failure_names_its_input_after_the_items_sent_before_it() {
    let files = || ["a.gz", "b.gz", "c.gz"].map(PathBuf::from);
    let failing = channel_load(files(), |file, out| {
        out.send(())?;
        if file.ends_with("b.gz") { Err("truncated".into()) } else { Ok(()) }
    });
    let output: Vec<_> = failing.loaders(1).map(|item| item.map_err(|error| error.to_string())).collect();
    assert_eq!(output, [Ok(()), Ok(()), Err("\"b.gz\": truncated".into())]);

    let mut panicking = channel_load(files(), |file, out| {
        assert!(!file.ends_with("b.gz"), "corrupt");
        wait_until(|| out.is_stopped());
        Ok(out.send(())?)
    })
    .loaders(3);
    assert_eq!(panicking.next().unwrap().unwrap_err().to_string(), "\"b.gz\": panicked: corrupt");
    assert!(panicking.next().is_none());
}

#[test]
fn a_started_load_continues_as_a_flow() {
    let mut load = channel_load([1..=100], |mut range, out| Ok(range.try_for_each(|n| out.send(n))?));
    assert_eq!(load.next().unwrap().unwrap(), 1);
    assert_eq!(load.into_flow().sum().unwrap(), 5049);
}

#[test]
fn zero_loaders_or_capacity_is_an_error() {
    let load = || channel_load([1], |n, out| Ok(out.send(n)?));
    assert!(matches!(load().loaders(0).next(), Some(Err(Error::Zero("loaders")))));
    assert!(matches!(load().capacity(0).next(), Some(Err(Error::Zero("capacity")))));
}

#[test]
fn an_inner_flow_s_failure_keeps_its_cause_and_gains_the_input_s_name() {
    let mut load = channel_load(["day.log"], |_, out| {
        Ok(out.send(Flow::new(["1", "x"]).try_map(str::parse::<u8>).sum()?)?)
    });
    let error = load.next().unwrap().unwrap_err();
    assert_eq!(error.to_string(), "\"day.log\": item 1: invalid digit found in string");
    assert!(matches!(error, Error::Failed { error, .. } if error.is::<std::num::ParseIntError>()));
}
