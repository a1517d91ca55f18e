//! Flows over files, and the JSON Lines sink.

use std::borrow::Cow;
use std::fs;
use std::io::{BufRead, Read, Write};
use std::num::ParseIntError;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use chunkmill::files::{self, JsonLinesSink, Record, Records};
use chunkmill::flow::{Error, Flow, Pool};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

pub fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn folder_of(contents: &[(&str, &[u8])]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    contents.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
    folder
}

fn names_in(folder: &Path) -> Vec<String> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

fn fields(row: Record) -> Vec<String> {
    (0..row.names().len()).map(|index| row.field(index).unwrap().into_owned()).collect()
}

/// Checks the items, ordered and not, for several sizes of split, block and pool.
fn assert_reads<T: Ord + Clone + std::fmt::Debug + Send + 'static>(
    records: impl Fn() -> Records,
    item: fn(Record) -> T,
    expected: &[T],
) {
    let mut sorted = expected.to_vec();
    sorted.sort();
    for (split, block, threads) in [(97, 50, 3), (1000, 1 << 16, 1), (5000, 333, 2), (u64::MAX, 4096, 4)] {
        let pool = Pool::new(threads).unwrap();
        let flow = || records().split_size(split).options(|o| o.block_bytes = block).map(item).pool(&pool);
        assert_eq!(flow().ordered().collect::<Vec<T>>().unwrap(), expected, "splits of {split}");
        let mut unordered: Vec<T> = flow().collect().unwrap();
        unordered.sort();
        assert_eq!(unordered, sorted, "splits of {split}");
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Event {
    id: u32,
    note: String,
}

fn events(count: u32) -> Vec<Event> {
    (0..count).map(|id| Event { id, note: "a \"b\"\n数".repeat(id as usize % 5) }).collect()
}

fn json_lines(events: &[Event]) -> String {
    events.iter().map(|event| serde_json::to_string(event).unwrap() + "\n").collect()
}

#[test]
fn lines_equal_the_standard_library_s_however_they_are_cut_or_compressed() {
    let mut random = fastrand::Rng::with_seed(1);
    let text: String =
        (0..3000).map(|_| random.choice(["\n", "\r\n", "é", "\"", "word "]).unwrap()).collect();
    let text = text + "no final break";
    let folder = folder_of(&[
        ("a.txt", text.as_bytes()),
        ("b.gz", &gzip(&text)),
        ("c.zst", &zstd::encode_all(text.as_bytes(), 1).unwrap()),
        ("d.txt", b""),
        ("e.txt", format!("\u{feff}{text}").as_bytes()),
        ("_SUCCESS", b"not data"),
    ]);
    let expected: Vec<String> = [(); 4].iter().flat_map(|()| text.lines().map(String::from)).collect();
    assert_reads(|| files::lines(&folder), |line| line.text().to_owned(), &expected);
}

#[test]
fn quoted_line_breaks_survive_any_split() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut note =
        || (0..6).map(|_| random.choice(["\n", ",", "\"", "ab", "ab"]).unwrap()).collect::<String>();
    let mut rows: Vec<Vec<String>> = (0..400).map(|id| vec![id.to_string(), note(), note()]).collect();
    // Far longer than the stretch in which the start of a row is guessed.
    rows[200][1] = "a line, of prose\n".repeat(2500);
    let quoted = |field: &String| format!("\"{}\"", field.replace('"', "\"\""));
    let text: String =
        rows.iter().map(|row| format!("{},{},{}\n", row[0], quoted(&row[1]), quoted(&row[2]))).collect();
    let folder = folder_of(&[("a.csv", format!("id,first,second\n{text}").as_bytes())]);
    assert_reads(|| files::delimited(&folder), fields, &rows);
}

#[test]
fn one_large_file_is_read_in_parts() {
    let folder = folder_of(&[("a.csv", format!("k,v\n{}", "1,\"x\ny\"\n".repeat(6000)).as_bytes())]);
    let parts = files::delimited(&folder).split_size(4000).try_fold(|| (), |(), _| Ok(()));
    assert!(parts.count().unwrap() >= 10);
}

#[test]
fn a_table_inside_a_field_fails_by_name_and_can_be_read_whole() {
    let text = format!("k,v\n{}2,\"{}\"\n3,z\n", "1,x\n".repeat(50), "7,inner\n".repeat(10_000));
    let folder = folder_of(&[("a.csv", text.as_bytes())]);
    let count = |split| files::delimited(&folder).split_size(split).map(|_| ()).count();
    let error = count(10_000).unwrap_err().to_string();
    assert!(error.contains("a.csv: ") && error.contains("split_size(u64::MAX)"), "{error}");
    assert_eq!(count(u64::MAX).unwrap(), 52);
}

#[test]
fn columns_are_found_by_name_in_each_file() {
    let folder = folder_of(&[
        ("1.csv", b"city,units\nOslo,1\n"),
        ("2.csv", b"Sales in May\n\nUnits;City\r\n2;\"Rome; Lazio\"\r\n"),
        ("3.csv", b"Lima,3\n"),
        ("4.csv", b"units,store\n4,x\n"),
        ("5.csv", b"city,units\n"),
    ]);
    let pair = |row: Record| {
        format!("{} {}", row.column("city").unwrap_or("?".into()), row.column("units").unwrap())
    };
    let expected = ["Oslo 1", "Rome; Lazio 2", "Lima 3", "? 4"].map(String::from);
    assert_reads(|| files::delimited(&folder), pair, &expected);
}

#[test]
fn json_lines_and_arrays_are_typed() {
    let events = events(300);
    let folder = folder_of(&[
        ("a.jsonl", json_lines(&events[..200]).as_bytes()),
        ("b.json", serde_json::to_string_pretty(&events[200..]).unwrap().as_bytes()),
    ]);
    assert_reads(|| files::json(&folder), |record| record.json::<Event>().unwrap(), &events);
    assert_eq!(files::json(&folder).deserialize::<Event>().ordered().collect::<Vec<_>>().unwrap(), events);
}

#[test]
fn fields_and_json_strings_point_into_the_record() {
    #[derive(Deserialize)]
    struct Borrowing<'a> {
        name: &'a str,
    }
    fn within(record: Record, part: &str) -> bool {
        record.text().as_bytes().as_ptr_range().contains(&part.as_ptr())
    }
    let folder =
        folder_of(&[("a.csv", b"n,name\n1,ash\n2,\"elm, old\"\n"), ("a.jsonl", b"{\"name\":\"ash\"}\n")]);
    let rows = files::delimited(folder.path().join("a.csv"));
    let borrowed = rows.map(|row| matches!(row.field(1), Some(Cow::Borrowed(name)) if within(row, name)));
    assert_eq!(borrowed.collect::<Vec<_>>().unwrap(), [true, true]);
    let objects = files::json(folder.path().join("a.jsonl"));
    let borrowed = objects.try_map(|record| Ok(within(record, record.json::<Borrowing>()?.name)));
    assert_eq!(borrowed.collect::<Vec<_>>().unwrap(), [true]);
}

/// 1,000 rows under a header, with `bad` on line 702.
fn numbers_with(bad: &str) -> TempDir {
    let row = |n| if n == 700 { format!("{bad}\n") } else { format!("{n},x\n") };
    folder_of(&[("a.csv", format!("n,tag\n{}", (0..1000).map(row).collect::<String>()).as_bytes())])
}

#[test]
fn a_failure_names_its_file_and_line_in_any_split() {
    for split in [500, u64::MAX] {
        let numbers = |folder: &TempDir| {
            files::delimited(folder).split_size(split).try_map(|row| match row.field(0).unwrap().as_ref() {
                "boom" => panic!("boom"),
                number => Ok(number.parse::<u32>()?),
            })
        };
        for (bad, cause) in [
            ("1,2,3", "expected 2 fields, found 3"),
            ("seven,x", "invalid digit found in string"),
            ("boom,x", "panicked: boom"),
        ] {
            let folder = numbers_with(bad);
            let error = numbers(&folder).run().unwrap_err().to_string();
            assert_eq!(error, format!("{}, line 702: {cause}", folder.path().join("a.csv").display()));
        }
        let folder = numbers_with("seven,x");
        let mut items: Vec<_> = numbers(&folder).ordered().into_iter().collect();
        assert!(matches!(items.pop(), Some(Err(Error::Failed { error, .. })) if error.is::<ParseIntError>()));
        assert!(items.into_iter().map(Result::unwrap).eq(0..700));
    }
}

#[test]
fn a_handler_gets_each_bad_record_and_the_rest_are_read() {
    let text = b"{\"id\":1,\"note\":\"\"}\n{\"id\":\n{\"id\":\"x\"}\n{\"id\":2,\"note\":\"\xff\"}\n{\"id\":3,\"note\":\"\"}\n";
    let folder = folder_of(&[("a.jsonl", text)]);
    let errors = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&errors);
    let records = files::json(&folder).on_error(move |error| seen.lock().unwrap().push(error.to_string()));
    let ids: Vec<u32> = records.deserialize().map(|event: Event| event.id).ordered().collect().unwrap();
    assert_eq!(ids, [1, 3]);
    let mut errors = errors.lock().unwrap();
    errors.sort();
    assert_eq!(errors.len(), 3);
    for (error, line) in errors.iter().zip(2..) {
        assert!(error.contains(&format!("a.jsonl, line {line}: ")), "{error}");
    }
}

#[test]
fn a_late_literal_quote_in_a_tsv_names_the_setting() {
    let folder = folder_of(&[("a.tsv", format!("{}2\t\"so\" he said\n", "1\tx\n".repeat(5000)).as_bytes())]);
    let error = files::delimited(&folder).map(|_| ()).run().unwrap_err().to_string();
    assert!(error.contains("line 5001") && error.contains("set quoting to false"), "{error}");
    let literal = files::delimited(&folder).options(|options| options.quoting = Some(false));
    assert_eq!(literal.map(|_| ()).count().unwrap(), 5001);
}

#[test]
fn a_cut_archive_or_no_match_is_an_error_and_not_a_short_result() {
    let archive = gzip(&json_lines(&events(20_000)));
    let folder = folder_of(&[("a.jsonl.gz", &archive[..archive.len() / 2])]);
    let error = files::lines(&folder).map(|_| ()).run().unwrap_err().to_string();
    assert!(error.contains("a.jsonl.gz") && error.contains("cut short"), "{error}");
    assert!(files::open(folder.path().join("a.jsonl.gz")).unwrap().lines().any(|line| line.is_err()));
    let error = files::lines(folder.path().join("*.csv")).map(|_| ()).run().unwrap_err().to_string();
    assert!(error.starts_with("no file matches"), "{error}");
}

#[test]
fn files_are_listed_only_when_the_flow_runs() {
    let folder = folder_of(&[]);
    let lengths = files::lines(folder.path().join("*.txt")).map(|line| line.text().len());
    fs::write(folder.path().join("late.txt"), "abc\n").unwrap();
    assert_eq!(lengths.sum().unwrap(), 3);
}

#[test]
fn a_drop_stops_in_the_middle_of_a_file_that_yields_nothing_more() {
    // A billion lines, of which the closure keeps the first.
    let archive = gzip(&"x\n".repeat(100_000)).repeat(10_000);
    let folder = folder_of(&[("a.gz", &archive)]);
    let seen = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&seen);
    let first = files::lines(&folder).filter_map(move |_| (counter.fetch_add(1, SeqCst) == 0).then_some(()));
    assert_eq!(first.take(1).count().unwrap(), 1);
    assert!(seen.load(SeqCst) < 500_000_000);
    assert_eq!(Arc::strong_count(&seen), 1);
}

#[test]
fn glob_sorts_and_open_decompresses() {
    let folder = folder_of(&[
        ("b.log", &gzip("second\n")),
        ("a.log", b"\xef\xbb\xbffirst\n"),
        ("c.log", &zstd::encode_all(&b"third\n"[..], 1).unwrap()),
        ("d.txt", b"other\n"),
    ]);
    assert_eq!(text_of(&files::glob(folder.path().join("*.log")).unwrap()), "first\nsecond\nthird\n");
}

fn text_of(paths: &[PathBuf]) -> String {
    let mut text = String::new();
    paths.iter().for_each(|path| _ = files::open(path).unwrap().read_to_string(&mut text).unwrap());
    text
}

#[test]
fn ordered_shards_are_the_same_for_any_workers_and_codec() {
    let (parent, events) = (folder_of(&[]), events(2000));
    let codecs: [(_, fn(_) -> _); 3] =
        [("jsonl", |sink| sink), ("gz", JsonLinesSink::gzip), ("zst", JsonLinesSink::zstd)];
    let mut sizes = Vec::new();
    for ((extension, codec), workers) in codecs.into_iter().zip(1..) {
        let folder = parent.path().join("new").join(extension);
        let sink = codec(JsonLinesSink::new(&folder).shard_size(10_000));
        let shards = sink.write(Flow::new(events.clone()).workers(workers).ordered()).unwrap();
        assert_eq!(shards, files::glob(folder.join(format!("part-*.{extension}"))).unwrap());
        assert_eq!(text_of(&shards), json_lines(&events));
        sizes.push(shards.chunks(1).map(|shard| text_of(shard).len()).collect::<Vec<_>>());
    }
    assert!(sizes[0].len() > 5 && sizes.iter().all(|each| *each == sizes[0]), "{sizes:?}");
    assert!(sizes[0].split_last().unwrap().1.iter().all(|size| (10_000..10_100).contains(size)), "{sizes:?}");
}

#[test]
fn a_shard_of_several_compressed_pieces_reads_back() {
    let (folder, line) = (folder_of(&[]), "x".repeat(300_000));
    let shards = JsonLinesSink::new(folder.path()).gzip().write(Flow::new(vec![line.clone(); 12])).unwrap();
    assert_eq!(shards.len(), 1);
    assert!(text_of(&shards) == format!("\"{line}\"\n").repeat(12));
}

#[test]
fn no_items_give_one_empty_shard_and_raw_json_stays_on_one_line() {
    let parent = folder_of(&[]);
    let empty = parent.path().join("empty");
    JsonLinesSink::new(&empty).gzip().write(Flow::new(events(0))).unwrap();
    assert_eq!(files::json(&empty).map(|_| ()).count().unwrap(), 0);
    let raw = serde_json::value::RawValue::from_string("{\n\"a\":1}".into()).unwrap();
    let shards = JsonLinesSink::new(parent.path().join("raw")).write(Flow::new([raw])).unwrap();
    assert_eq!(text_of(&shards), "{ \"a\":1}\n");
}

#[test]
fn a_failed_write_leaves_nothing_and_a_full_folder_is_refused() {
    let parent = folder_of(&[("kept.txt", b"mine")]);
    let failing = Flow::new(0..1000).try_map(|n| if n < 900 { Ok(n) } else { Err("bad") }).ordered();
    let error = JsonLinesSink::new(parent.path().join("out")).shard_size(100).write(failing).unwrap_err();
    assert_eq!(error.to_string(), "item 900: bad");
    let error = JsonLinesSink::new(parent.path()).write(Flow::new([1])).unwrap_err();
    assert!(error.to_string().contains("not empty"), "{error}");
    assert_eq!(names_in(parent.path()), ["kept.txt"]);
}
