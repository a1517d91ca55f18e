//! Following, cancelling and joining one query among others.

use std::sync::mpsc::channel;
use std::task::Poll;
use std::time::Duration;

use chunkmill_table::output::{Format, OutputOptions};
use chunkmill_table::store::LoadOptions;
use chunkmill_table::{ErrorKind, QueryHandle, Result, Running, Session, Table};

const ENDLESS_ROWS: &str = "SELECT n FROM range(1000000000000000) AS numbers(n)";
const ENDLESS_SUM: &str = "SELECT sum(n % 7) AS n FROM range(1000000000000000) AS numbers(n)";
const MOMENT: Duration = Duration::from_millis(100);
const AGES: Duration = Duration::from_secs(120);

/// A query that failed to plan would end too, and prove nothing.
#[track_caller]
fn assert_runs(handle: &QueryHandle) {
    while handle.schema().is_none() {
        assert!(!handle.wait_timeout(MOMENT));
    }
    assert!(!handle.wait_timeout(MOMENT));
    assert_eq!(handle.schema().unwrap().field(0).name(), "n");
}

#[track_caller]
fn assert_cancels<T: Send + 'static>(running: Running<T>) {
    assert_runs(running.handle());
    running.handle().cancel();
    assert!(running.handle().wait_timeout(AGES));
    assert_eq!(running.wait().err().map(|error| error.kind()), Some(ErrorKind::Cancelled));
}

fn rows(session: &Session, sql: &str) -> Result<usize> {
    session.sql(sql)?.batches().map(|batch| Ok(batch?.num_rows())).sum()
}

#[test]
fn dropping_the_batches_ends_an_endless_query() {
    let mut batches = Session::new().unwrap().sql(ENDLESS_SUM).unwrap().batches();
    let handle = batches.handle().clone();
    assert_runs(&handle);
    assert!(batches.next_timeout(MOMENT).is_pending());
    drop(batches);
    assert!(handle.wait_timeout(AGES));
}

#[test]
fn cancelling_ends_a_query_whose_batches_nobody_takes() {
    let mut batches = Session::new().unwrap().sql(ENDLESS_ROWS).unwrap().batches();
    assert!(matches!(batches.next_timeout(AGES), Poll::Ready(Some(Ok(_)))));
    batches.handle().cancel();
    assert!(batches.handle().wait_timeout(AGES));
    assert_eq!(batches.last().unwrap().unwrap_err().kind(), ErrorKind::Cancelled);
}

#[test]
fn every_way_of_running_is_cancelled_alone_and_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let session = Session::builder().base_dir(folder.path()).memory_limit(200_000_000).build().unwrap();
    let mut bystander = session.sql(ENDLESS_ROWS).unwrap().batches();
    let (table, file) = (Table::read(&session, ENDLESS_SUM).unwrap(), folder.path().join("out.csv"));

    assert_cancels(table.query().start(|query| query.save(file, &OutputOptions::new(Format::Csv))));
    assert_cancels(session.start(|session| session.load(ENDLESS_ROWS, "bin", &LoadOptions::new())));
    assert_cancels(table.start(|table| table.reduce(|(n,): (i128,)| n, i128::max)));

    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 0);
    assert!(bystander.nth(2000).unwrap().is_ok());
    assert_eq!(rows(&session, "SELECT 1").unwrap(), 1);
}

#[test]
fn a_table_outlives_the_work_that_saved_it() {
    let folder = tempfile::tempdir().unwrap();
    let session = Session::builder().base_dir(folder.path()).build().unwrap();
    let saving =
        Table::read(&session, "SELECT 5 AS n").unwrap().start(|it| it.save("bin", &LoadOptions::new()));
    let handle = saving.handle().clone();
    let saved = saving.wait().unwrap();
    handle.cancel();
    assert_eq!(saved.reduce(|(n,): (i64,)| n, i64::max).unwrap(), Some(5));
}

#[test]
fn a_panic_reaches_the_caller() {
    let running = Session::new().unwrap().start(|_| -> Result<()> { panic!("mine") });
    assert!(running.handle().wait_timeout(AGES));
    let panic = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| running.wait())).unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&"mine"));
}

#[test]
fn each_query_has_its_own_progress_and_notes_and_says_how_many_were_cut() {
    let folder = tempfile::tempdir().unwrap();
    // Each file but the first earns a note, since it shares no column with that one.
    for file in 0..14 {
        std::fs::write(folder.path().join(format!("{file:02}.csv")), format!("name{file}\n1\n")).unwrap();
    }
    let (sender, heard) = channel();
    let listener = move |note: &str| sender.send(note.to_owned()).unwrap();
    let session = Session::builder().base_dir(folder.path()).on_note(listener).build().unwrap();
    let run = |source| {
        let mut batches = session.source(source).unwrap().batches();
        assert!(batches.all(|batch| batch.is_ok()));
        batches.handle().clone()
    };
    for _ in 0..2 {
        let (all, one) = (run("*.csv"), run("00.csv"));
        assert_eq!((all.notes().len(), all.cut_notes(), one.notes().len()), (10, 3, 0));
        assert_eq!((all.progress().bytes_read, one.progress().bytes_read), (14 * "1\n".len() as u64, 2));
        let expected = [all.notes(), vec!["3 more notes are not shown".to_owned()]].concat();
        assert_eq!(heard.try_iter().collect::<Vec<_>>(), expected);
    }
}

#[test]
fn queries_share_the_memory_limit_and_give_theirs_back_when_dropped() {
    // One side takes 12 MB and the window 17 MB, of the 20 MB that operators have.
    let join = "SELECT * FROM range(1300000) AS a(x), range(1300000) AS b(y)";
    let window =
        "SELECT sum(n) OVER (ROWS 1 PRECEDING EXCLUDE CURRENT ROW) FROM range(100000) AS a(n) LIMIT 1";
    let session = Session::builder().memory_limit(100_000_000).build().unwrap();
    let start = || session.sql(window).unwrap().batches();
    let mut first = session.sql(join).unwrap().batches();
    assert!(first.next().unwrap().is_ok());
    assert_eq!(start().next().unwrap().unwrap_err().kind(), ErrorKind::Memory);
    // What can spill makes do with what is left.
    let groups = "SELECT n % 300007 AS k, count(*) FROM range(400000) AS a(n) GROUP BY k ORDER BY k";
    assert_eq!(rows(&session, groups).unwrap(), 300_007);
    drop(first);
    assert!(start().next().unwrap().is_ok());
}
