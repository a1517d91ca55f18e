//! Stores whose writers are killed or run out of disk, and whose files are damaged.

use std::fs;
use std::io::Write;
use std::process::Command;

use chunkmill::table::store::{Store, StoreError};
use nix::sys::signal::Signal;

use crate::harness::{Folder, binary};
use crate::load::{load, sales};
use crate::running::{Running, finish};

const MANIFEST: &str = "bin/_chunkmill_manifest.json";
const FILES: usize = 24;
const ROWS: usize = 200;

fn write_files(folder: &Folder, files: std::ops::Range<usize>, rows: usize) {
    files.for_each(|file| {
        folder.write(&format!("in/{file:02}.csv"), sales(1000 * (file + 10)..1000 * (file + 10) + rows))
    });
}

fn count(folder: &Folder, subfolder: &str, ending: &str) -> usize {
    let entries = fs::read_dir(folder.path(subfolder)).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_name().to_string_lossy().ends_with(ending)).count()
}

fn totals(folder: &Folder, source: &str) -> String {
    folder.sql(&format!("SELECT count(*), sum(id), sum(price) FROM '{source}'"))
}

/// Kills the load at points from its start to its commit, each time on a store that `set_up` has made afresh.
fn kill_at_many_points(flag: &str, set_up: impl Fn(&Folder)) {
    let staged = [1, 8, 16].map(|least| ("bin/_chunkmill_staging", ".receipt", least));
    let others = [
        ("", "bin", 0),
        ("bin", ".lock", 1),
        ("bin/_chunkmill_staging", ".staged", 1),
        ("bin/_chunkmill_staging", ".json", 1),
    ];
    let in_sight = [5, 12, 20, 24].map(|least| ("bin", ".parquet", least));
    let (flags, mut resumed) = (format!("-o bin --chunks {FILES} {flag}"), 0);
    let model = Folder::new();
    set_up(&model);
    let (old, new) = (model.path("bin").exists().then(|| totals(&model, "bin")), totals(&model, "in"));
    for point @ (subfolder, ending, least) in others.into_iter().chain(staged).chain(in_sight) {
        let folder = Folder::new();
        set_up(&folder);
        let mut child = folder.command(&["load", "in"]).args(flags.split_whitespace()).spawn().unwrap();
        // The commit takes about a millisecond, so there is no time to sleep.
        while count(&folder, subfolder, ending) < least && child.try_wait().unwrap().is_none() {
            std::thread::yield_now();
        }
        child.kill().unwrap();
        child.wait().unwrap();

        match Store::open(folder.path("bin")) {
            Err(StoreError::Unfinished { .. } | StoreError::NotAStore { .. }) if old.is_none() => {}
            _ => assert!([old.as_ref(), Some(&new)].contains(&Some(&totals(&folder, "bin"))), "{point:?}"),
        }
        if !flag.is_empty() || !folder.path(MANIFEST).exists() {
            resumed += usize::from(load(&folder, "in", &flags).ends(0, &[]).stderr.contains("resumed from"));
            assert_eq!(totals(&folder, "bin/*.parquet"), new, "{point:?}");
            assert!(!folder.path("bin/_chunkmill_staging").exists());
        }
    }
    assert!(resumed > 0);
}

fn with_old_store(folder: &Folder) {
    write_files(folder, 0..4, ROWS);
    load(folder, "in", "-o bin --chunks 4").ok();
    write_files(folder, 3..FILES, ROWS + 1);
}

#[test]
fn a_killed_first_load_leaves_no_store_or_a_whole_one() {
    kill_at_many_points("", |folder| write_files(folder, 0..FILES, ROWS));
}

#[test]
fn a_killed_append_leaves_the_old_store_or_the_new() {
    kill_at_many_points("--append", with_old_store);
}

#[test]
fn a_killed_overwrite_leaves_the_old_store_or_the_new() {
    kill_at_many_points("--overwrite", with_old_store);
}

#[test]
fn a_disk_that_takes_no_more_leaves_the_old_store() {
    let folder = Folder::with([("old.csv", sales(0..10)), ("new.csv", sales(10..50_000))]);
    load(&folder, "old.csv", "-o bin").ok();
    let before = folder.names("bin");
    for flag in ["--append", "--overwrite", "--overwrite --index id"] {
        let script = format!("trap '' XFSZ; ulimit -f 8; exec \"$0\" load new.csv -o bin {flag}");
        finish(Command::new("sh").args(["-c", &script, binary()]).current_dir(folder.root()))
            .ends(1, &["bin"]);
        assert_eq!(folder.names("bin"), before);
    }
    assert_eq!(folder.sql("SELECT * FROM 'bin'"), sales(0..10));
}

#[test]
fn a_second_writer_is_refused_and_ctrl_c_leaves_the_old_store() {
    let folder = Folder::with([("a.csv", sales(0..10))]);
    load(&folder, "a.csv", "-o bin").ok();
    let before = folder.names("bin");
    let mut first = Running::start(&mut folder.command(&["load", "-", "-o", "bin", "--overwrite"]));
    // This is more than a pipe holds, so it returns only once the load is reading.
    let mut stdin = first.stdin();
    stdin.write_all(sales(0..50_000).as_bytes()).unwrap();
    load(&folder, "a.csv", "-o bin --overwrite").ends(1, &["bin is locked"]);
    assert_eq!(folder.sql("SELECT * FROM 'bin'"), sales(0..10));
    first.signal(Signal::SIGINT);
    first.wait().ends(130, &[]);
    assert_eq!(folder.names("bin"), before);
}

#[test]
fn a_damaged_or_missing_chunk_is_refused_by_name() {
    let folder = Folder::with([("a.csv", sales(0..3000))]);
    load(&folder, "a.csv", "-o bin --chunks 2").ok();
    assert!(folder.run(&["info", "bin", "--verify"]).ok().contains("every chunk matches"));
    let chunk = folder.names("bin").pop().unwrap();
    let path = folder.path(&format!("bin/{chunk}"));
    let sound = fs::read(&path).unwrap();
    let flipped = |at: usize| [&sound[..at], &[!sound[at]], &sound[at + 1..]].concat();
    for content in [Some(flipped(100)), Some(flipped(sound.len() - 20)), Some(sound[..500].to_vec()), None] {
        let cause = if content.is_some() { "damaged" } else { "missing" };
        content.map_or_else(|| fs::remove_file(&path), |content| fs::write(&path, content)).unwrap();
        let query = folder.run(&["sql", "SELECT * FROM 'bin'"]).ends(1, &[&chunk, cause]);
        assert_eq!(query.stdout, "");
        folder.run(&["info", "bin", "--verify"]).ends(1, &[&chunk, cause]);
        assert!(folder.run(&["info", "bin"]).ok().contains("rows:    3000"), "it reads only the manifest");
    }
    load(&folder, "a.csv", "-o bin --append").ends(1, &[&chunk, "missing"]);
}

#[test]
fn a_newer_format_is_refused_and_a_damaged_manifest_can_be_overwritten() {
    let folder = Folder::with([("a.csv", sales(0..3))]);
    load(&folder, "a.csv", "-o bin").ok();
    folder.write(MANIFEST, r#"{"format_version": 3}"#);
    folder.run(&["sql", "SELECT * FROM 'bin'"]).ends(1, &["format version 3", "upgrade"]);
    load(&folder, "a.csv", "-o bin --overwrite").ends(1, &["format version 3"]);
    folder.write(MANIFEST, "{");
    folder.run(&["info", "bin"]).ends(1, &["manifest", "damaged"]);
    load(&folder, "a.csv", "-o bin --overwrite").ok();
    assert_eq!(folder.sql("SELECT * FROM 'bin'"), sales(0..3));
}
