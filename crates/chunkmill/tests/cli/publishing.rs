//! How outputs appear: for good or not at all, never over an input, and without leftovers.

use std::fs::File;
use std::io::Write;

use crate::harness::{Folder, lines};
use crate::load::{load, sales};
use crate::running::{Running, finish, wait_until};

/// Makes the call that `FAILING` names refuse files that were written, as a full network disk does.
#[cfg(target_os = "linux")]
const FULL_DISK: &str = r#"
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static int call(const char *name, long number, int fd) {
    struct stat about;
    int fails = !strcmp(getenv("FAILING"), name) && !fstat(fd, &about) && S_ISREG(about.st_mode)
        && about.st_size > 0 && (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY;
    int result = syscall(number, fd);
    return fails ? (errno = ENOSPC, -1) : result;
}
int close(int fd) { return call("close", SYS_close, fd); }
int fsync(int fd) { return call("fsync", SYS_fsync, fd); }
"#;

#[test]
#[cfg(target_os = "linux")]
fn a_disk_that_refuses_the_bytes_only_at_the_end_leaves_what_was_there() {
    let folder = Folder::with([("full.c", FULL_DISK)]);
    let mut compile = std::process::Command::new("cc");
    finish(compile.args(["-shared", "-fPIC", "full.c", "-o", "full.so"]).current_dir(folder.root())).ok();
    for (command, output, flags) in [
        ("sql", "a.csv", &[][..]),
        ("sql", "shards", &["--chunks", "1", "--overwrite"]),
        ("load", "bin", &["--overwrite"]),
    ] {
        let write = |query| folder.command(&[&[command, query, "-o", output], flags].concat());
        finish(&mut write("SELECT 'old' AS v")).ok();
        let names = folder.names("");
        for failing in ["fsync", "close"] {
            let mut run = write("SELECT 'new' AS v");
            finish(run.env("LD_PRELOAD", folder.path("full.so")).env("FAILING", failing))
                .ends(1, &[output, "No space"]);
            assert_eq!(folder.sql(&format!("FROM '{output}'")), "v\nold\n");
            assert_eq!(folder.names(""), names);
        }
    }
}

#[test]
fn the_next_run_clears_what_killed_runs_left_and_not_what_live_ones_are_writing() {
    let folder = Folder::new();
    let start = |flags: &[&str]| {
        let before = folder.names("");
        let mut run = Running::start(&mut folder.command(&[&["sql", "SELECT * FROM '-'"], flags].concat()));
        let mut stdin = run.stdin();
        stdin.write_all(sales(0..50_000).as_bytes()).unwrap();
        wait_until(|| folder.names("").len() > before.len());
        (run, stdin)
    };
    let live = [start(&["-o", "live.csv"]), start(&["-o", "live", "--chunks", "2"])];
    drop([start(&["-o", "killed.csv"]), start(&["-o", "killed", "--chunks", "2"])]);
    assert_eq!(folder.names("").len(), 4);
    folder.run(&["sql", "SELECT 1 AS v", "-o", "next.csv"]).ok();
    for (run, stdin) in live {
        drop(stdin);
        run.wait().ok();
    }
    assert_eq!(folder.names(""), ["live", "live.csv", "next.csv"]);
}

#[test]
fn a_load_first_clears_what_a_failed_one_staged_for_other_files() {
    let folder = Folder::with([("other.csv", sales(0..30_000) + "1,2\n")]);
    let receipt = r#"[{"name": "_chunkmill_staging/a.staged", "rows": 1, "bytes": 4, "checksum": ""}]"#;
    for source in ["other.csv", "SELECT * FROM 'other.csv'"] {
        folder.write("bin/_chunkmill_staging/a.staged", "rows");
        folder.write("bin/_chunkmill_staging/work-guess.receipt", receipt);
        // A load that succeeds clears everything in the end, so this one fails.
        load(&folder, source, "-o bin").ends(1, &["other.csv"]);
        assert!(!folder.path("bin/_chunkmill_staging/a.staged").exists());
    }
}

#[test]
fn a_side_output_never_lands_on_an_input_or_another_output() {
    let rows = "a,b\n1,2\n3\n";
    let folder =
        Folder::with([("in/a.csv", rows), ("in.svg", rows), ("q.sql", "FROM 'in'"), ("x.csv", "kept")]);
    std::os::unix::fs::symlink("in/a.csv", folder.path("link.csv")).unwrap();
    load(&folder, "SELECT 1 AS v", "-o bin").ok();
    let names = folder.names("");
    for (args, cause) in [
        (&["sql", "FROM 'in/a.csv'", "--rejects", "in/a.csv"][..], "over the input in/a.csv"),
        (&["sql", "FROM 'in'", "--rejects", "link.csv"], "over the input in/a.csv"),
        (&["sql", "SELECT 1; FROM 'in/*.csv'", "--rejects", "in/../in/a.csv"], "over the input"),
        (&["sql", "FROM 'bin'", "--rejects", "bin/_chunkmill_manifest.json"], "over the input bin"),
        (&["sql", "-f", "q.sql", "--rejects", "q.sql"], "same file"),
        (&["sql", "FROM 'in'", "--rejects", "./x.csv", "-o", "x.csv"], "same file"),
        (&["sql", "FROM 'in'", "--rejects", "y.csv", "-o", "in/../y.csv"], "same file"),
        (&["sql", "FROM 'in'", "--rejects", "-"], "same file"),
        (&["sql", "FROM 'in'", "--rejects", "out/bad.csv", "-o", "out", "--chunks", "1"], "same folder"),
        (&["load", "in", "-o", "bin", "--overwrite", "--rejects", "bin/bad.csv"], "same folder"),
        (&["load", "in", "-o", "new", "--rejects", "in/a.csv"], "over the input"),
        (&["stats", "in.svg", "--plot", "in.svg"], "over the input"),
        (&["stats", "in", "--plot", "p.svg", "--rejects", "p.svg"], "same file"),
        (&["each", "in", "--rejects", "in/a.csv", "--", "true"], "over the input"),
        (&["each", "in", "--journal", "in/a.csv", "--", "true"], "over the input"),
        (&["each", "in", "--rejects", "j.db", "--journal", "j.db", "--", "true"], "same file"),
    ] {
        folder.run(args).ends(2, &[cause]);
    }
    let mut piped = folder.command(&["sql", "FROM '-'", "--rejects", "in/a.csv"]);
    finish(piped.stdin(File::open(folder.path("in/a.csv")).unwrap())).ends(2, &["over the input"]);
    let mut redirected = folder.command(&["sql", "FROM 'in'", "--rejects", "x.csv"]);
    finish(redirected.stdout(File::options().append(true).open(folder.path("x.csv")).unwrap()))
        .ends(2, &["same file"]);
    assert_eq!([folder.read("in/a.csv"), folder.read("in.svg"), folder.read("x.csv")], [rows, rows, "kept"]);
    assert_eq!(folder.names(""), names);

    // The result itself may replace its source, since it does so only at the end.
    folder.run(&["sql", "FROM 'in/a.csv'", "-o", "in/a.csv", "--rejects", "/dev/null"]).ok();
    assert_eq!(folder.read("in/a.csv"), "a,b\n1,2\n");
}

#[test]
fn a_file_that_is_scanned_twice_has_each_bad_row_listed_once() {
    let folder =
        Folder::with([("r.csv", format!("a,b\n0,0\nearly\n{}late\n", lines(200_000, |a| format!("{a},1"))))]);
    for from in [
        "'r.csv' JOIN (SELECT a FROM 'r.csv' LIMIT 1) USING (a)",
        "(SELECT a FROM 'r.csv' LIMIT 1) JOIN 'r.csv' USING (a)",
        "(FROM 'r.csv' UNION ALL FROM './r*.csv')",
    ] {
        folder
            .run(&["sql", &format!("SELECT count(*) FROM {from}"), "--rejects", "bad.txt.csv"])
            .ends(0, &["2 bad rows"]);
        assert_eq!(folder.sql("SELECT line FROM 'bad.txt.csv' ORDER BY line"), "line\n3\n200004\n");
    }
}
