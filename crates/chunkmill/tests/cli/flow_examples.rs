//! The flow examples. Their sources are compiled into this test, so it cannot run a stale binary.

#[path = "../../examples/channel_load.rs"]
#[allow(dead_code, reason = "its main only passes arguments to run")]
mod channel_load;
#[path = "../../examples/count_events.rs"]
#[allow(dead_code, reason = "its main only passes arguments to run")]
mod count_events;
#[path = "../../examples/side_effects.rs"]
#[allow(dead_code, reason = "its main only passes arguments to run")]
mod side_effects;
#[path = "../../examples/windows.rs"]
#[allow(dead_code, reason = "its main only passes arguments to run")]
mod windows;

use std::collections::HashSet;
use std::fs;

use chunkmill::flow::BoxError;

use crate::files::gzip;

fn printed(run: impl FnOnce(&mut Vec<u8>) -> Result<(), BoxError>) -> Result<String, String> {
    let mut out = Vec::new();
    run(&mut out).map_err(|error| error.to_string())?;
    Ok(String::from_utf8(out).unwrap())
}

#[test]
fn channel_load_prints_ten_thousand_good_records() {
    let folder = tempfile::tempdir().unwrap();
    let record = |id: u32| format!("{{\"id\":{id},\"quality\":{}}}\n", [0.5, 0.75][id as usize % 2]);
    for file in 0..3 {
        let text: String = (file * 8000..(file + 1) * 8000).map(record).collect();
        fs::write(folder.path().join(format!("{file}.jsonl.gz")), gzip(&text)).unwrap();
    }
    let pattern = format!("{}/*.jsonl.gz", folder.path().display());
    let text = printed(|out| channel_load::run(&pattern, out)).unwrap();
    assert_eq!(text.lines().count(), 10_000);
    assert_eq!(text.lines().filter(|line| line.ends_with("0.75}")).collect::<HashSet<_>>().len(), 10_000);
}

#[test]
fn channel_load_names_a_bad_line() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.jsonl.gz"), gzip("{\"id\":1}\n\n{\"quality\":\n")).unwrap();
    let error = printed(|out| channel_load::run(folder.path().to_str().unwrap(), out)).unwrap_err();
    assert!(error.contains("a.jsonl.gz\": line 3: "), "{error}");
}

#[test]
fn count_events_gives_the_same_counts_by_column_and_by_regex() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.tsv"), "mon\tPush\t\"x\nmon\tFork\ty\n\ntue\tPush\t\n").unwrap();
    fs::write(folder.path().join("b.tsv.gz"), gzip("wed\tWatch\r\nwed\tPush")).unwrap();
    let pattern = format!("{}/*.tsv*", folder.path().display());
    for by_regex in [false, true] {
        let text = printed(|out| count_events::run(&pattern, by_regex, out)).unwrap();
        assert_eq!(text, "Fork\t1\nPush\t3\nWatch\t1\n");
    }
}

#[test]
fn side_effects_shows_order_and_both_ways_to_fail() {
    let text = printed(side_effects::run).unwrap();
    let lines: Vec<&str> = text.lines().collect();
    assert_eq!(lines[0], "in order: [0, 1, 2, 3, 4, 5, 6, 7]");
    let mut finished: Vec<u64> =
        serde_json::from_str(lines[1].strip_prefix("as they finish: ").unwrap()).unwrap();
    finished.sort();
    assert_eq!(finished, [0, 1, 2, 3, 4, 5, 6, 7]);
    assert_eq!(
        lines[2..],
        [
            "stopped: item 13: page 13 is gone",
            "fetched: page 12",
            "skipped: page 13 is gone",
            "fetched: page 14"
        ]
    );
}

#[test]
fn windows_counts_clicks_and_the_late_one() {
    let expected = "\
each minute (1 late)
  ada 0..60: 2
  ada 60..120: 1
  bob 0..60: 2
  bob 120..180: 2
two minutes, every minute (1 late)
  ada -60..60: 2
  ada 0..120: 3
  ada 60..180: 1
  bob -60..60: 2
  bob 0..120: 2
  bob 60..180: 2
  bob 120..240: 2
visits that end after 40 quiet seconds (1 late)
  ada 5..102: 3
  bob 12..52: 1
  bob 55..95: 1
  bob 130..180: 2
";
    assert_eq!(printed(windows::run).unwrap(), expected);
}
