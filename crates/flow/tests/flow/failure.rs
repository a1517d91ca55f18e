//! Errors and panics reach the consumer, and nothing partial looks complete.

use std::io;

use chunkmill_flow::{Error, Flow, Pool, Window};

use crate::support::{for_all_cuts, sorted};

fn fail_at(bad: usize) -> impl Fn(usize) -> io::Result<usize> + Send + Sync {
    move |n| if n >= bad { Err(io::Error::other(format!("bad {n}"))) } else { Ok(n) }
}

#[test]
fn an_ordered_flow_yields_everything_before_its_first_error() {
    for_all_cuts(|cut, items, _| {
        let bad = items.len();
        let flow = cut.apply(Flow::new(0..)).try_map(fail_at(bad)).concurrency(3).map(|n| n).ordered();
        let mut output: Vec<_> = flow.into_iter().collect();
        assert_eq!(output.pop().unwrap().unwrap_err().to_string(), format!("item {bad}: bad {bad}"));
        assert!(output.into_iter().map(Result::unwrap).eq(0..bad));
    });
}

#[test]
fn state_is_not_emitted_when_the_input_fails() {
    for_all_cuts(|cut, items, _| {
        let failing = || cut.apply(Flow::new(0..=items.len())).try_map(fail_at(items.len()));
        let flows = [
            failing().partition(|n| *n).reduce(|| (), |(), _| ()),
            failing().shuffle().reduce(|| (), |(), _| ()),
            failing().reduce(|| (), |(), _| ()).departition(|| (), |(), ()| ()),
            failing().group_by(|n| n % 5).map(drop),
            failing().map(|n| (n, ())).full_join(Flow::new([(0, ())])).map(drop),
            failing().window_by(|n| n % 5, Window::global(), || (), |(), _| ()).emit().map(drop),
        ];
        for (index, flow) in flows.into_iter().enumerate() {
            let output: Vec<_> = flow.into_iter().collect();
            assert!(matches!(output[..], [Err(Error::Failed { .. })]), "flow {index}: {output:?}");
        }
    });
}

#[test]
fn the_original_error_can_be_recovered() {
    let Err(Error::Failed { error, item, .. }) = Flow::new(0..9).try_for_each(|n| fail_at(8)(n).map(drop))
    else {
        panic!("expected a failure");
    };
    assert_eq!(item.as_deref(), Some("item 8"));
    assert_eq!(error.downcast::<io::Error>().unwrap().to_string(), "bad 8");
}

#[test]
fn an_item_is_not_named_by_an_index_that_a_filter_has_shifted() {
    for_all_cuts(|cut, _, _| {
        let flow = cut.apply(Flow::new(0..=600)).filter(|n| n % 2 == 0).try_map(fail_at(600));
        let message = flow.run().unwrap_err().to_string();
        assert!(message == "bad 600" || message == "item 600: bad 600", "{message}");
    });
}

#[test]
fn a_panic_in_any_closure_is_an_error() {
    struct PanicsOnDrop;
    impl Drop for PanicsOnDrop {
        fn drop(&mut self) {
            boom(7);
        }
    }
    fn boom(n: u32) -> u32 {
        assert!(n != 7, "boom");
        n
    }
    for pool in [Pool::serial(), Pool::new(2).unwrap()] {
        let numbers = || Flow::new(0..100).pool(&pool);
        let outcomes = [
            Flow::new((0..100).map(boom)).pool(&pool).run(),
            numbers().map(boom).run(),
            numbers().map_with(|| boom(7), |_, n| n).run(),
            numbers().workers(1).map_with(|| PanicsOnDrop, |_, n| n).ordered().run(),
            numbers().flat_map(|n| (n..n + 2).map(boom)).ordered().run(),
            numbers().partition(|n| boom(*n)).run(),
            numbers().reduce(|| boom(7), |_, _| ()).run(),
            numbers().emit_and_reduce(|| 7, |_, _, _| (), |state| [boom(state)]).run(),
            numbers().window(Window::count(3), || 7, |_, _| ()).on_trigger(|state, _| [boom(*state)]).run(),
        ];
        for (index, outcome) in outcomes.into_iter().enumerate() {
            assert!(
                matches!(&outcome, Err(Error::Panicked { message, .. }) if message == "boom"),
                "{index}: {outcome:?}"
            );
        }
        assert_eq!(numbers().sum().unwrap(), 4950, "the pool still works");
    }
}

#[test]
fn errors_can_go_to_a_handler_or_travel_as_values() {
    let (sender, handled) = std::sync::mpsc::channel();
    let kept = Flow::new(0..5).map(fail_at(3)).on_error(move |error| sender.send(error.to_string()).unwrap());
    assert_eq!(sorted(kept.collect::<Vec<_>>().unwrap()), [0, 1, 2]);
    assert_eq!(sorted(handled), ["bad 3", "bad 4"]);

    let values: Vec<_> = Flow::new(2..5).map(fail_at(3)).ordered().collect().unwrap();
    assert!(matches!(values[..], [Ok(2), Err(_), Err(_)]));
    assert!(Flow::new(values).stop_on_error().run().is_err());
}

#[test]
fn the_key_cap_is_exact_and_names_its_step() {
    for_all_cuts(|cut, _, _| {
        for limit in [19, 20] {
            let keys = || cut.apply(Flow::new((0..100).map(|n| n % 20))).max_keys(limit);
            let outcomes = [
                ("group_by", keys().group_by(|n| *n).run()),
                ("uniq_by", keys().uniq_by(|n| *n).run()),
                ("fold_by_key", keys().fold_by_key(|n| *n, || (), |(), _| (), |(), ()| ()).run()),
                ("join", keys().map(|n| (n, ())).join(Flow::new([(0, ())])).run()),
                ("window", keys().window_by(|n| *n, Window::global(), || (), |(), _| ()).emit().run()),
            ];
            for (name, outcome) in outcomes {
                match outcome {
                    Ok(()) => assert_eq!(limit, 20, "{name}"),
                    Err(error) => {
                        assert!(error.to_string().starts_with(&format!("{name} holds more than 19 keys")))
                    }
                }
            }
        }
    });
}

#[test]
fn a_size_of_zero_is_refused_before_anything_runs() {
    let untouched = || Flow::new(std::iter::repeat_with(|| -> i64 { unreachable!("the source was read") }));
    let windowed = |window| untouched().window(window, || (), |(), _| ()).emit().run();
    let outcomes = [
        untouched().workers(0).run(),
        untouched().batch_size(0).run(),
        untouched().read_ahead(0).run(),
        untouched().concurrency(0).run(),
        windowed(Window::count(0)),
        windowed(Window::fixed(0, |n| *n)),
        windowed(Window::sliding(5, 0, |n| *n)),
        windowed(Window::session(0, |n| *n)),
        windowed(Window::periodic(std::time::Duration::ZERO)),
        windowed(Window::global().trigger_every(0)),
        windowed(Window::global().trigger_periodically(std::time::Duration::ZERO)),
    ];
    for outcome in outcomes {
        assert!(matches!(outcome, Err(Error::Zero(_))), "{outcome:?}");
    }
}

#[test]
fn a_flow_fails_when_its_pool_is_shut_down() {
    let pool = Pool::new(2).unwrap();
    let mut running = Flow::new(0u64..).pool(&pool).map(|n| n).into_iter();
    running.next().unwrap().unwrap();
    pool.shutdown().unwrap();
    assert!(matches!(running.last(), Some(Err(Error::ShutDown))));
    assert!(matches!(Flow::new(0..5).pool(&pool).sum(), Err(Error::ShutDown)));
}

#[test]
fn a_ready_source_or_a_filter_that_panics_yields_what_came_before() {
    let checked = |n: u32| if n < 500 { n } else { panic!("bad") };
    let in_source = Flow::from_ready((0..).map(checked)).filter(|n| n % 2 == 0);
    let in_filter = Flow::from_ready(0..).filter(move |&n| checked(n) % 2 == 0);
    for (flow, message) in [(in_source, "panicked: bad"), (in_filter, "item 500: panicked: bad")] {
        let mut items: Vec<_> = flow.workers(3).ordered().into_iter().collect();
        assert_eq!(items.pop().unwrap().unwrap_err().to_string(), message);
        assert!(items.into_iter().map(Result::unwrap).eq((0..500).step_by(2)));
    }
}

#[test]
fn a_burst_keeps_its_order_and_ends_in_the_source_s_panic() {
    let source = (0..).map(|n: u32| if n < 300_000 { n } else { panic!("bad") });
    let mut items: Vec<_> = Flow::new(source).workers(3).map(|n| n).ordered().into_iter().collect();
    assert_eq!(items.pop().unwrap().unwrap_err().to_string(), "panicked: bad");
    assert!(items.into_iter().map(Result::unwrap).eq(0..300_000));
}
