use std::fs;
use std::path::{Path, PathBuf};

use chunkmill_effects::{Command, Each, Error, Http, Value, read_journal};

use crate::server::{Server, reply};
use crate::{each, outcome, outcomes, request, rows};

fn journal() -> (tempfile::TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("calls.db");
    (folder, path)
}

fn refusal(each: Each, path: &Path) -> Error {
    each.journal(path).run(rows([1])).err().unwrap()
}

#[test]
fn a_resumed_run_calls_only_failed_new_and_further_identical_rows() {
    let (_folder, path) = journal();
    let server = Server::new(|request| match (request.line.as_str(), request.repeats) {
        ("GET /2", 0) => reply(400, &[], ""),
        (line, repeats) => reply(200, &[], format!("{line} {repeats}")),
    });
    let run = |ids: &[i64]| {
        outcomes(each(request(&server, "/{id}")).jobs(1).journal(&path), rows(ids.iter().copied()))
    };
    run(&[1, 1, 2, 3]);
    let resumed: Vec<_> = run(&[4, 3, 1, 2, 1, 1]).into_iter().map(|done| done.output.unwrap()).collect();
    assert_eq!(resumed, ["GET /4 0", "GET /3 0", "GET /1 0", "GET /2 1", "GET /1 1", "GET /1 2"]);
    assert_eq!(server.lines().len(), 7);
}

#[test]
fn moved_columns_new_nulls_a_new_token_and_a_cache_need_no_calls() {
    let (_folder, path) = journal();
    let server = Server::new(|_| reply(200, &[], r#"{"state": "error"}"#));
    let run =
        |each: Each, row: Vec<Value>| each.journal(&path).run([row]).unwrap().next().unwrap().unwrap().1;
    let http = |token| request(&server, "/{id}").header("Authorization", token);
    run(Each::new(["id", "a"], http("old")), vec![1.into(), "x".into()]);
    run(Each::new(["a", "new", "id"], http("new")), vec!["x".into(), Value::Null, "1".into()]);
    run(Each::new(["id", "a"], http("new")).cache(true), vec![1.into(), "other".into()]);
    assert_eq!(server.lines().len(), 1);

    let stricter = Each::new(["id", "a"], http("new")).fail_if("state".parse().unwrap(), "error");
    assert!(!run(stricter, vec![1.into(), "x".into()]).is_ok());
    assert_eq!(server.lines().len(), 2);
}

#[test]
fn a_journal_that_is_in_use_or_for_something_else_is_refused_and_left_alone() {
    let (_folder, path) = journal();
    let echo = |word| each(Command::new(["echo", word]));
    for _ in ["new", "existing"] {
        let running = echo("a").journal(&path).run(rows([1])).unwrap();
        assert!(matches!(refusal(echo("a"), &path), Error::JournalInUse(_)));
        assert_eq!(running.count(), 1);
    }
    assert!(matches!(refusal(echo("b"), &path), Error::JournalMismatch { .. }));

    rusqlite::Connection::open(&path).unwrap().pragma_update(None, "user_version", 2).unwrap();
    assert!(matches!(refusal(echo("a"), &path), Error::JournalTooNew { version: 2, .. }));
    rusqlite::Connection::open(&path).unwrap().pragma_update(None, "application_id", 0).unwrap();
    for foreign in [fs::read(&path).unwrap(), b"id\n1\n".to_vec(), b"\n".to_vec()] {
        fs::write(&path, &foreign).unwrap();
        assert!(matches!(refusal(echo("a"), &path), Error::NotAJournal(_)));
        assert_eq!(fs::read(&path).unwrap(), foreign);
    }
}

/// The fixture was made from two rows, with `WHEN=earlier` in the environment.
#[test]
fn version_1_journals_still_resume() {
    let (_folder, path) = journal();
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    let command = || each(Command::new(["sh", "-c", "echo $1 $2 $WHEN", "sh", "{id}", "{@key}"])).jobs(1);
    fs::copy(fixtures.join("journal-v1.db"), &path).unwrap();
    let mut keys = Vec::new();
    read_journal::<Error>(&path, |key, call| {
        keys.push(call.output.unwrap().contains(&key));
        Ok(())
    })
    .unwrap();
    assert_eq!(keys, [true, true]);
    let outputs: Vec<_> = outcomes(command().journal(&path), rows([1, 1, 1]))
        .into_iter()
        .map(|done| done.output.unwrap())
        .collect();
    assert_eq!(
        outputs.iter().map(|output| output.ends_with(" earlier\n")).collect::<Vec<_>>(),
        [true, true, false]
    );
    assert_eq!(outputs[0].replace(" earlier", ""), outcome(command()).output.unwrap(), "{{@key}} is stable");
}

/// The key hashes the request's identity too, so this pins what an HTTP journal is recognised by.
#[test]
fn the_keys_of_requests_never_change() {
    let http = Http::new("http://a.test/{id}").header("X-Id", "{id}").body("{@key}");
    let shown = each(http).dry_run(rows([1])).unwrap().remove(0).unwrap();
    assert_eq!(shown.rsplit(' ').next(), Some("ec8b4556-7d13-8e13-a4ad-6cab7a7af000"));
}
