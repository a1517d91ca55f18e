//! A process that keeps running.

use std::fs::{self, File};
use std::io::Write;
use std::process::Stdio;

use super::Following;
use crate::harness::Folder;
use crate::logrotate::{grow, rename};

/// What it prints goes to the file `printed`.
fn follow(folder: &Folder, query: &str) -> Following {
    let mut command = folder.command(&["sql", query, "--follow", "--interval", "10ms"]);
    Following(
        command.stdin(Stdio::piped()).stdout(File::create(folder.path("printed")).unwrap()).spawn().unwrap(),
    )
}

#[test]
fn rows_are_printed_as_they_come_also_from_a_log_that_has_been_rotated_away() {
    let folder = Folder::with([("app.csv", "n,text\n1,a\n")]);
    let mut following = follow(&folder, "FROM 'app.csv'");
    following.comes_to("n,text\n1,a\n", || folder.read("printed"));
    rename(&folder, "app.csv", "app.csv.1");
    grow(&folder, "app.csv.1", "2,b\n");
    following.comes_to("n,text\n1,a\n2,b\n", || folder.read("printed"));
    folder.write("app.csv", "n,text\n3,c\n");
    following.comes_to("n,text\n1,a\n2,b\n3,c\n", || folder.read("printed"));
}

#[test]
fn a_folder_with_no_files_yet_is_waited_for() {
    let folder = Folder::new();
    fs::create_dir(folder.path("in")).unwrap();
    let mut following = follow(&folder, "SELECT sum(n) AS n FROM 'in'");
    std::thread::sleep(std::time::Duration::from_millis(300));
    folder.write("in/a.jsonl", "{\"n\": 4}\n");
    following.comes_to("n\n4\n", || folder.read("printed"));
}

#[test]
fn a_pipe_is_followed_until_it_ends() {
    let folder = Folder::new();
    let mut following = follow(&folder, "SELECT k, sum(v) AS s FROM '-' GROUP BY k ORDER BY k");
    let mut pipe = following.0.stdin.take().unwrap();
    pipe.write_all(b"k,v\na,1\nb,2\na,").unwrap();
    following.comes_to("k,s\na,1\nb,2\n", || folder.read("printed"));
    pipe.write_all(b"10").unwrap();
    drop(pipe);
    assert!(following.0.wait().unwrap().success(), "{}", following.said());
    assert_eq!(folder.read("printed"), "k,s\na,1\nb,2\na,11\n");
}
