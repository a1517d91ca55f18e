//! Sources that change while a query runs.

use std::fs::{self, File};
use std::io::Write;
use std::process::Command;
use std::time::{Duration, SystemTime};

use crate::harness::{Folder, Ran};
use crate::load::load;
use crate::running::{Running, finish};

pub fn rows(value: u8, count: usize) -> String {
    format!("n\n{}", format!("{value}\n").repeat(count))
}

/// Sums the column `n` of `source`, with `change` made after the source is opened and before it is scanned.
pub fn sum_around(folder: &Folder, mut command: Command, source: &str, change: impl FnOnce()) -> Ran {
    _ = fs::remove_file(folder.path("gate.csv"));
    finish(Command::new("mkfifo").arg(folder.path("gate.csv"))).ok();
    let query =
        Running::start(command.arg(format!("SELECT sum(n * g) AS total FROM '{source}', 'gate.csv'")));
    // Opening a named pipe waits for its reader.
    let mut gate = File::options().write(true).open(folder.path("gate.csv")).unwrap();
    change();
    gate.write_all(b"g\n1\n").unwrap();
    drop(gate);
    query.wait()
}

fn sum(folder: &Folder, source: &str, change: impl FnOnce()) -> Ran {
    sum_around(folder, folder.command(&["sql"]), source, change)
}

/// A folder with a thousand ones in `ones.csv`, and as many twos in `twos.csv`.
fn ones_and_twos() -> Folder {
    let folder = Folder::with([("ones.csv", rows(1, 1000)), ("twos.csv", rows(2, 1000))]);
    let time = SystemTime::UNIX_EPOCH + Duration::from_secs(1000);
    File::open(folder.path("ones.csv")).unwrap().set_modified(time).unwrap();
    folder
}

#[test]
fn a_file_that_grows_is_read_to_its_size_at_the_start() {
    let folder = ones_and_twos();
    let grow =
        || File::options().append(true).open(folder.path("ones.csv")).unwrap().write_all(b"5\n").unwrap();
    assert_eq!(sum(&folder, "ones.csv", grow).ok(), "total\n1000\n");
}

#[test]
fn a_file_that_is_rewritten_or_renamed_over_fails_the_query_by_name() {
    for count in [1000, 2000] {
        let folder = ones_and_twos();
        sum(&folder, "ones.csv", || folder.write("ones.csv", rows(2, count)))
            .ends(1, &["ones.csv", "rewritten"]);
    }
    for name in ["a.csv", "a.csv.gz", "a.parquet"] {
        let folder = ones_and_twos();
        let save = |from: &str| drop(folder.run(&["sql", &format!("FROM '{from}'"), "-o", name]).ok());
        save("ones.csv");
        sum(&folder, name, || save("twos.csv")).ends(1, &[&format!("{name}: it was replaced")]);
    }
}

#[test]
fn a_folder_of_shards_that_is_replaced_fails_the_query() {
    for format in ["csv", "parquet"] {
        let folder = ones_and_twos();
        let save = |from: &str| {
            let flags = ["-o", "out", "--chunks", "2", "--overwrite", "--format", format];
            folder.run(&[&["sql", &format!("FROM '{from}'")], &flags[..]].concat()).ok();
        };
        save("ones.csv");
        sum(&folder, "out", || save("twos.csv")).ends(1, &["out/part-0000", "replaced"]);
    }
}

#[test]
fn a_query_on_a_store_survives_commits_and_the_next_load_clears_what_it_held() {
    let folder = ones_and_twos();
    load(&folder, "ones.csv", "-o bin --chunks 2").ok();
    let commits = || {
        load(&folder, "twos.csv", "-o bin --append").ok();
        load(&folder, "twos.csv", "-o bin --overwrite").ok();
        load(&folder, "twos.csv", "-o bin --overwrite --chunks 3").ok();
        assert_eq!(folder.sql("SELECT sum(n) AS total FROM 'bin/**/*.parquet'"), "total\n2000\n");
        assert_eq!(folder.names("bin/_chunkmill_retired").len(), 3, "one manifest and its two chunks");
    };
    assert_eq!(sum(&folder, "bin", commits).ok(), "total\n1000\n");
    load(&folder, "twos.csv", "-o bin --append").ok();
    assert!(!folder.path("bin/_chunkmill_retired").exists());
}

#[test]
fn a_flow_over_files_fails_if_one_is_replaced_before_its_turn() {
    let folder = Folder::with([("in/b.csv", rows(1, 3))]);
    finish(Command::new("mkfifo").arg(folder.path("in/a.csv"))).ok();
    let source = folder.path("in/*.csv");
    let flow = std::thread::spawn(move || chunkmill::files::delimited(source).map(|_| ()).count());
    let mut gate = File::options().write(true).open(folder.path("in/a.csv")).unwrap();
    folder.write("in/b.csv", rows(2, 5));
    gate.write_all(b"n\n1\n").unwrap();
    drop(gate);
    assert!(flow.join().unwrap().unwrap_err().to_string().contains("b.csv: it was replaced"));
}
