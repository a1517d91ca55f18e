use std::fs::File;
use std::io::Read;
use std::time::Duration;

use chunkmill_effects::{Command, Each};

use crate::{each, outcome, outcomes, rows};

fn shell(script: &str) -> Each {
    each(Command::new(["sh", "-c", script, "sh", "{id}"]))
}

#[test]
fn a_value_stays_inside_one_argument() {
    let value = "a b; $(echo c) 'd' \"e\" *\n{id}";
    let done = outcomes(each(Command::new(["printf", "[%s]", "{id}"])), rows([value, "\0"]));
    assert_eq!(done[0].output, Some(format!("[{value}]")));
    assert!(done[1].attempts == 0 && !done[1].is_ok());
}

#[test]
fn a_failure_has_its_code_and_standard_error_and_is_repeated_only_on_request() {
    let script = "echo out; echo oops >&2; exit 3";
    let done = outcome(shell(script));
    assert_eq!((done.status, done.output.as_deref(), done.attempts), (Some(3), Some("out\n"), 1));
    assert_eq!(done.error.as_deref(), Some("exit code 3: oops"));
    assert_eq!(outcome(shell(script).retries(2)).attempts, 3);
    assert_eq!(outcome(shell("kill -9 $$")).error.as_deref(), Some("killed by signal 9"));
}

#[test]
fn full_pipes_neither_deadlock_nor_grow_without_bound() {
    let done = outcome(shell("yes | head -c 300000 >&2; yes | head -c 300000; exit 1"));
    assert_eq!(done.output.unwrap().len(), 300_000);
    assert!(done.error.unwrap().len() < 3000);
    assert!(outcome(shell("yes").max_reply_bytes(1000)).error.unwrap().contains("larger than 1000"));
}

#[test]
fn a_timeout_ends_a_program_that_closed_its_pipes() {
    let done = outcome(shell("exec sleep 600 >&- 2>&-").timeout(Duration::from_millis(100)));
    assert_eq!(done.error.as_deref(), Some("timed out after 100ms"));
}

#[test]
fn a_timeout_or_a_drop_kills_the_whole_process_group() {
    for timeout in [Duration::from_secs(2), Duration::MAX] {
        let folder = tempfile::tempdir().unwrap();
        let fifo = folder.path().join("fifo");
        assert!(std::process::Command::new("mkfifo").arg(&fifo).status().unwrap().success());
        let mut calls =
            shell("sleep 600 > \"$1\" & wait").timeout(timeout).run(rows([fifo.to_str()])).unwrap();
        assert!(calls.next_timeout(Duration::ZERO).is_pending());
        let mut held_by_the_grandchild = File::open(&fifo).unwrap();
        if timeout == Duration::MAX {
            drop(calls);
        } else {
            assert!(!calls.next().unwrap().unwrap().1.is_ok());
        }
        assert_eq!(held_by_the_grandchild.read(&mut [0]).unwrap(), 0);
    }
}

/// This test runs itself as the process to kill.
#[test]
fn programs_and_their_children_die_with_a_run_that_is_killed() {
    const FOLDER: &str = "CHUNKMILL_TEST_FIFOS";
    if let Ok(folder) = std::env::var(FOLDER) {
        let fifos = ["a", "b"].map(|name| format!("{folder}/{name}"));
        outcomes(shell("sh -c 'trap \"\" HUP TERM; exec sleep 60' > \"$1\" & wait"), rows(fifos));
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let fifos = ["a", "b"].map(|name| folder.path().join(name));
    assert!(std::process::Command::new("mkfifo").args(&fifos).status().unwrap().success());
    let mut run = std::process::Command::new(std::env::current_exe().unwrap());
    run.arg("programs_and_their_children_die").env(FOLDER, folder.path()).stdout(std::process::Stdio::null());
    let mut run = run.spawn().unwrap();
    let held_by_grandchildren = fifos.map(|fifo| File::open(fifo).unwrap());
    // A program is on the watchdog's list only a moment after it starts.
    std::thread::sleep(Duration::from_millis(200));
    run.kill().unwrap();
    run.wait().unwrap();
    let (closed, all_closed) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        closed.send(held_by_grandchildren.map(|mut fifo| fifo.read(&mut [0]).unwrap()))
    });
    assert_eq!(all_closed.recv_timeout(Duration::from_secs(30)), Ok([0, 0]));
}

fn check(words: &str) -> Result<(), String> {
    // `env` stands in for programs that this machine may lack.
    let command = Command::new(["env"].into_iter().chain(words.split('|')));
    each(command).dry_run(rows([1])).map(drop).map_err(|error| error.to_string())
}

#[test]
fn a_column_inside_a_script_is_refused_and_the_safe_form_is_shown() {
    let error = each(Command::new(["sh", "-c", "echo {id}"])).run(rows([1])).err().unwrap();
    assert!(error.is_usage() && error.to_string().ends_with(r#"sh -c 'echo "$1"' sh {id}"#), "{error}");
    for words in [
        "/bin/bash|-lc|echo '{id:json}'",
        "A=1|timeout|5|dash|-e|-c|--|{id}",
        "bash|-c|-x|echo ${id}",
        "bash|-euo|pipefail|+O|extglob|--norc|-c|echo {id}",
        "bash|-ceo|pipefail|echo {id}",
        "busybox|sh|-c|echo {+id}",
        "sh|-c|exec \"$@\"|sh|ksh93|-c|echo {id}",
        "fish|--command=echo {id}",
        "su|me|-c|echo {id}",
        "pwsh|-Command|echo|{id}",
        "python3.12|-u|-W|error|-c|print({id})",
        "python|-cprint({id})",
        "perl|-Mstrict|-e|1;|-le|print {id}",
        "node|-pe|{id}",
        "awk|-F|,|$1 == {id}|file",
    ] {
        assert!(check(words).is_err_and(|error| error.contains("run as code")), "{words}");
    }
    for words in [
        "sh|-c|echo \"$1\" {@key} {{id}} ${HOME}|sh|{id}",
        "sh|-c|wc \"$@\"|sh|-c|{id}",
        "sh|-c|echo $0|{id}",
        "bash|-e|script.sh|-c|{id}",
        "bash|{id}",
        "wc|-c|{id}",
        "python|-c|print(1)|{id}",
        "python|-m|tool|-c|{id}",
        "perl|-e|print 1|--|{id}",
        "awk|-v|id={id}|$1 == id|{id}",
        "awk|-f|script.awk|{id}",
    ] {
        assert_eq!(check(words), Ok(()), "{words}");
    }
}
