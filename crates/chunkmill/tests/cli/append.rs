//! `chunkmill load --append`, as files grow, rotate and are replaced.

use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::harness::{Folder, Ran, gzip, lines};
use crate::load::load;
use crate::logrotate::{compress, grow, rename, set_time};

fn append(folder: &Folder, flags: &str) -> Ran {
    load(folder, "in", &format!("-o bin --append {flags}"))
}

fn numbers(range: std::ops::Range<usize>) -> String {
    lines(range.len(), |row| (range.start + row).to_string())
}

fn csv(range: std::ops::Range<usize>) -> String {
    format!("n\n{}", numbers(range))
}

fn stored(folder: &Folder) -> String {
    folder.sql("SELECT n FROM 'bin' ORDER BY n")
}

#[test]
fn logs_that_grow_rotate_and_are_compressed_give_each_row_once() {
    let (folder, mut random, mut next) =
        (Folder::with([("in/app.csv", csv(0..2))]), fastrand::Rng::with_seed(7), 2);
    append(&folder, "").ok();
    for round in 0..12 {
        let mut write = |count: usize| {
            grow(&folder, "in/app.csv", numbers(next..next + count));
            next += count;
        };
        write(random.usize(0..3));
        if round % 3 != 2 {
            if folder.path("in/app.csv.2.gz").exists() {
                fs::remove_file(folder.path("in/app.csv.2.gz")).unwrap();
            }
            if folder.path("in/app.csv.1").exists() {
                compress(&folder, "in/app.csv.1", "in/app.csv.2.gz");
            }
            // By a rename, or by a copy and a truncation.
            if random.bool() {
                rename(&folder, "in/app.csv", "in/app.csv.1");
            } else {
                folder.write("in/app.csv.1", folder.read("in/app.csv"));
            }
            folder.write("in/app.csv", "n\n");
            write(random.usize(0..3));
        }
        append(&folder, "").ok();
        assert_eq!(stored(&folder), csv(0..next), "round {round}");
    }
}

#[test]
fn the_log_of_a_quiet_day_may_take_the_name_of_a_deleted_one() {
    let folder = Folder::with([("in/app.csv.1", csv(0..2)), ("in/app.csv", csv(0..0))]);
    append(&folder, "").ok();
    rename(&folder, "in/app.csv", "in/app.csv.1");
    folder.write("in/app.csv", csv(2..3));
    append(&folder, "").ok();
    assert_eq!(stored(&folder), csv(0..3));
}

#[test]
fn a_file_is_known_in_any_compression_and_also_halfway_through_a_rotation() {
    let folder = Folder::with([("in/a.csv.gz", gzip(csv(0..3)))]);
    append(&folder, "").ok();
    grow(&folder, "in/a.csv.gz", gzip(numbers(3..5)));
    append(&folder, "").ends(0, &["added the new rows of in/a.csv.gz", "5 rows"]);
    fs::remove_file(folder.path("in/a.csv.gz")).unwrap();
    folder.write("in/a.csv", csv(0..5));
    folder.write("in/a.csv.zst", zstd::encode_all(csv(0..5).as_bytes(), 1).unwrap());
    append(&folder, "").ends(0, &["counts as loaded", "no file is new", "5 rows"]);
    fs::remove_file(folder.path("in/a.csv")).unwrap();
    append(&folder, "").ends(0, &["no file is new"]);
    assert_eq!(stored(&folder), csv(0..5));
}

#[test]
fn a_new_file_is_loaded_whatever_its_size_and_time() {
    let (folder, time) = (Folder::new(), SystemTime::UNIX_EPOCH + Duration::from_secs(1000));
    for (name, rows) in [("in/a.csv", 0..2), ("in/b.csv", 2..4)] {
        _ = fs::remove_dir_all(folder.path("in"));
        folder.write(name, csv(rows));
        set_time(&folder, name, time);
        append(&folder, "").ok();
    }
    assert_eq!(stored(&folder), csv(0..4));
    folder.write("in/b.csv", csv(4..6));
    set_time(&folder, "in/b.csv", time);
    append(&folder, "").ends(1, &["in/b.csv", "--changed"]);
}

#[test]
fn the_same_content_is_new_beside_its_original_or_in_another_partition() {
    let folder =
        Folder::with([("one/a.csv", csv(0..1)), ("two/a.csv", csv(0..1)), ("in/day=1/a.csv", csv(0..1))]);
    load(&folder, "one", "-o copies").ok();
    load(&folder, "two", "-o copies --append").ends(0, &["2 rows"]);
    append(&folder, "").ok();
    rename(&folder, "in/day=1", "in/day=2");
    append(&folder, "").ok();
    assert_eq!(folder.sql("SELECT day FROM 'bin' ORDER BY day"), "day\n1\n2\n");
}

#[test]
fn a_file_that_changed_is_refused_until_told_to_be_a_correction_or_new_data() {
    let folder = Folder::with([("in/latest.csv", csv(0..2))]);
    append(&folder, "").ok();
    folder.write("in/latest.csv", csv(2..4));
    append(&folder, "").ends(1, &["in/latest.csv", "--changed replace", "--changed add"]);
    assert_eq!(stored(&folder), csv(0..2));
    append(&folder, "--changed add").ends(0, &["added in/latest.csv"]);
    append(&folder, "--changed add").ends(0, &["no file is new"]);
    assert_eq!(stored(&folder), csv(0..4));

    folder.write("in/latest.csv", csv(5..6));
    append(&folder, "--changed replace").ends(0, &["replaced the rows of in/latest.csv"]);
    assert_eq!(stored(&folder), "n\n0\n1\n5\n");
    folder.write("in/latest.csv", csv(5..6));
    folder.write("in/archive.csv", csv(0..2));
    append(&folder, "").ends(0, &["no file is new"]);
    load(&folder, "in", "-o bin --changed add").ends(2, &["--append"]);
}

#[test]
fn a_last_line_that_was_half_written_is_read_again() {
    let folder = Folder::with([("in/a.csv", "n\n1\n2"), ("in/b.csv", "n\n3")]);
    append(&folder, "--chunks 1").ok();
    grow(&folder, "in/a.csv", "0\n30");
    grow(&folder, "in/b.csv", "\r\n4\r\n");
    append(&folder, "--chunks 1").ok();
    assert_eq!(stored(&folder), "n\n1\n3\n4\n20\n30\n");
    fs::remove_file(folder.path("in/b.csv")).unwrap();
    grow(&folder, "in/a.csv", "0\n");
    append(&folder, "").ends(1, &["half written", "b.csv", "--changed add"]);
    append(&folder, "--changed add").ok();
    assert_eq!(stored(&folder), "n\n1\n3\n4\n20\n30\n300\n");
}

#[test]
fn only_the_new_records_are_read_and_their_faults_have_their_lines() {
    let folder = Folder::with([("in/a.csv", "n,note\n0,\"two\nlines\"\n1,x\nbad\n".to_owned())]);
    append(&folder, "--rejects bad.csv").ends(0, &["1 bad row"]);
    let chunks = folder.names("bin");
    grow(&folder, "in/a.csv", lines(200_000, |row| format!("{},\"a,b\"", row + 2)));
    append(&folder, "--cluster local:2").ends(0, &["200002 rows"]);
    assert!(chunks.iter().all(|chunk| folder.names("bin").contains(chunk)));
    grow(&folder, "in/a.csv", "worse\n");
    append(&folder, "").ends(1, &["in/a.csv, line 200006"]);
}

#[test]
fn a_store_and_its_files_can_be_copied_together() {
    let folder = Folder::with([("old/in/a.csv", csv(0..2))]);
    load(&folder, "old/in", "-o old/bin").ok();
    copy(&folder.path("old"), folder.root());
    grow(&folder, "in/a.csv", numbers(2..3));
    append(&folder, "").ok();
    assert_eq!(stored(&folder), csv(0..3));
}

pub fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() { copy(&from, &to) } else { _ = fs::copy(from, to).unwrap() }
    }
}

/// A store of 0 to 5, from `in/a.csv`, `in/b.csv` and `in/c.csv` in one chunk, whose manifest is as format 1 wrote it.
fn store_of_format_1() -> Folder {
    let folder = Folder::with([("in/a.csv", csv(0..2)), ("in/b.csv", csv(2..4)), ("in/c.csv", csv(4..6))]);
    append(&folder, "--chunks 1").ok();
    let name = "bin/_chunkmill_manifest.json";
    let mut manifest: serde_json::Value = serde_json::from_str(&folder.read(name)).unwrap();
    manifest["format_version"] = 1.into();
    for file in manifest["parts"][0]["files"].as_array_mut().unwrap() {
        file.as_object_mut().unwrap().retain(|key, _| ["path", "bytes", "modified_ns"].contains(&&**key));
    }
    folder.write(name, manifest.to_string());
    folder
}

#[test]
fn a_store_of_format_1_knows_its_files_by_their_rows() {
    let folder = store_of_format_1();
    compress(&folder, "in/a.csv", "in/old.csv.gz");
    grow(&folder, "in/b.csv", numbers(6..7));
    let time = fs::metadata(folder.path("in/c.csv")).unwrap().modified().unwrap();
    fs::remove_file(folder.path("in/c.csv")).unwrap();
    folder.write("in/d.csv", csv(7..9));
    set_time(&folder, "in/d.csv", time);
    append(&folder, "").ends(0, &["added in/d.csv", "added the new rows of in/b.csv"]);
    assert_eq!(stored(&folder), csv(0..9));

    let folder = store_of_format_1();
    folder.write("in/b.csv", csv(6..9));
    append(&folder, "").ends(1, &["in/b.csv", "--changed"]);
    append(&folder, "--changed replace").ok();
    assert_eq!(stored(&folder), "n\n0\n1\n4\n5\n6\n7\n8\n");

    // An append notes the content of the files that are as they were, for the next.
    let folder = store_of_format_1();
    append(&folder, "").ends(0, &["no file is new"]);
    fs::remove_file(folder.path("in/a.csv")).unwrap();
    folder.write("in/z.csv.gz", gzip(csv(0..2) + "6\n"));
    append(&folder, "").ok();
    assert_eq!(stored(&folder), csv(0..7));
}

#[test]
fn stores_of_format_2_are_read_verified_and_appended_to() {
    // Loaded from a `latest.csv` of 0 and 1, and then with `--changed add` from one of 2 and 3.
    let folder = Folder::new();
    copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/store-v2"), &folder.path("bin"));
    assert!(folder.run(&["info", "bin", "--verify"]).ok().contains("format 2\nrows:    4\nchunks:  2\n"));
    folder.write("in/first.csv.gz", gzip(csv(0..2)));
    folder.write("in/latest.csv", csv(2..5));
    append(&folder, "").ok();
    assert_eq!(stored(&folder), csv(0..5));
}

#[test]
fn text_that_was_asked_for_stays_text_while_another_column_widens() {
    let folder = Folder::with([
        ("1.csv", "zip,n\n1067,1\n"),
        ("2.csv", "zip,n\n5,2\n"),
        ("3.csv", "zip,n\n6,25.50\n"),
    ]);
    folder.run(&["load", "1.csv", "-o", "s", "--type", "zip=text"]).ok();
    folder.run(&["load", "2.csv", "-o", "s", "--append"]).ok();
    fs::remove_file(folder.path("1.csv")).unwrap();
    folder.run(&["load", "3.csv", "-o", "s", "--append"]).ok();
    assert_eq!(folder.sql("FROM 's'"), "zip,n\n1067,1.0\n5,2.0\n6,25.5\n");
    assert_eq!(
        folder.sql("SELECT DISTINCT typeof(zip) = typeof('a') AS is_text FROM 's'"),
        "is_text\ntrue\n"
    );
}
