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
