//! Several rows in one call.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use chunkmill_effects::{Command, Each, Effect, Error, Http, Split, Value};

use crate::server::{Server, reply};
use crate::{each, outcomes, request, rows};

fn texts(each: Each, rows: Vec<[Value; 1]>) -> Vec<String> {
    outcomes(each, rows).into_iter().map(|done| done.error.or(done.output).unwrap()).collect()
}

#[test]
fn placeholders_stand_for_lists() {
    let shown = |effect: Effect| {
        let rows: [[Value; 2]; 2] = [[1.into(), "a b".into()], [2.into(), "c".into()]];
        Each::new(["id", "name"], effect).batch(5).dry_run(rows).unwrap().remove(0).unwrap()
    };
    let body =
        |body| shown(Http::new("http://a.test/").body(body).into()).rsplit("\n  ").next().unwrap().to_owned();
    assert_eq!(body("{@row}"), r#"[{"id":1,"name":"a b"},{"id":2,"name":"c"}]"#);
    assert_eq!(body("{name}"), r#"["a b","c"]"#);
    assert_eq!(body(r#"{"ids": {id}, "q": "{name}"}"#), r#"{"ids": [1,2], "q": "a b,c"}"#);
    assert_eq!(shown(Http::new("http://a.test/?n={name}").into()), "GET http://a.test/?n=a%20b,c");
    assert_eq!(shown(Command::new(["echo", "-n", "<{name}>"]).into()), "echo -n '<a b>' '<c>'");
    assert_eq!(shown(Command::new(["cat"]).stdin("{id}:{name}").into()), "cat\n  1:a b\n  2:c");
}

#[test]
fn a_row_that_cannot_be_sent_fails_alone() {
    let server = Server::new(|_| reply(200, &[], "[1, 2]"));
    let done =
        texts(each(request(&server, "/?ids={id}")).batch(4), rows([Some("a"), Some("b,c"), None, Some("d")]));
    assert!(done[1].contains("comma") && done[2].contains("empty"), "{done:?}");
    assert_eq!((&*done[0], &*done[3], server.lines()), ("1", "2", vec!["GET /?ids=a,d".to_owned()]));
}

#[test]
fn a_program_s_lines_go_to_its_rows() {
    let lines = ["a\n", "b\n", "c\n"];
    assert_eq!(texts(each(Command::new(["printf", "%s\\n", "{id}"])).batch(2), rows(["a", "b", "c"])), lines);
    assert_eq!(texts(each(Command::new(["cat"]).stdin("{id}")).batch(2), rows(["a", "b", "c"])), lines);
    assert_eq!(texts(each(Command::new(["true", "{id}"])).batch(2), rows(["a", "b"])), ["", ""]);
    let joined = || each(Command::new(["echo", "{id}"])).batch(2);
    assert!(texts(joined(), rows(["a", "b"])).iter().all(|error| error.ends_with("1 for 2")));
    assert_eq!(texts(joined().split(Split::Whole), rows(["a", "b"])), ["a b\n"; 2]);
}

#[test]
fn parts_can_be_matched_by_key() {
    let matched = |body: &'static str, items: Option<&str>| {
        let server = Server::new(move |_| reply(200, &[], body));
        let by_key = each(request(&server, "/").body("{id}"))
            .batch(3)
            .split(Split::ByKey("id".into(), "n".parse().unwrap()));
        texts(
            items.into_iter().fold(by_key, |each, items| each.items(items.parse().unwrap())),
            rows([1, 2, 3]),
        )
    };
    let (missing, several) =
        ("the reply has no item with this row's id", "the reply has several items with this row's id");
    assert_eq!(
        matched(r#"{"all": [{"n":"3"}, {"n":1}]}"#, Some("all")),
        [r#"{"n":1}"#, missing, r#"{"n":"3"}"#]
    );
    assert_eq!(matched("{\"n\":2}\n{\"n\":3}\n{\"n\":3,\"x\":1}", None), [missing, r#"{"n":2}"#, several]);
    assert_eq!(matched(r#"{"2": [7], "1": 8}"#, None), ["8", "[7]", missing]);
    assert_eq!(matched(r#"{"n":2}"#, None), [missing, r#"{"n":2}"#, missing]);
}

#[test]
fn a_journal_resumes_however_the_batches_fall() {
    for seed in 0..8 {
        let (folder, mut rng) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(seed));
        let is_mended = Arc::new(AtomicBool::new(false));
        let mended = Arc::clone(&is_mended);
        let server = Server::new(move |request| {
            let ids: Vec<i64> = serde_json::from_str(&request.body).unwrap();
            let is_refused = !mended.load(SeqCst) && ids.iter().any(|id| id % 13 == 0);
            reply(if is_refused { 400 } else { 200 }, &[], &request.body)
        });
        let run = |ids: &[i64], size| {
            let batches =
                each(request(&server, "/").body("{id}")).batch(size).journal(folder.path().join("j.db"));
            outcomes(batches, rows(ids.iter().copied()))
        };
        let mut ids: Vec<i64> = (0..60).map(|id| id % 50).collect();
        let succeeded = run(&ids[..40], rng.usize(1..9)).iter().filter(|done| done.is_ok()).count();
        let (earlier, size) = (server.requests().len(), rng.usize(1..9));
        is_mended.store(true, SeqCst);
        rng.shuffle(&mut ids);
        let outputs: Vec<i64> =
            run(&ids, size).into_iter().map(|done| done.output.unwrap().parse().unwrap()).collect();
        assert_eq!(outputs, ids);
        let sent: Vec<_> =
            server.requests()[earlier..].iter().map(|request| request.body.split(',').count()).collect();
        assert_eq!(
            (sent.iter().sum::<usize>(), sent.len()),
            (60 - succeeded, (60 - succeeded).div_ceil(size))
        );
    }
}

#[test]
fn the_rows_before_an_input_error_get_their_call() {
    let input = [Ok([Value::from(1)]), Err("bad")];
    let calls: Vec<_> = each(Command::new(["echo", "{id}"])).batch(9).try_run(input).unwrap().collect();
    assert!(matches!(&calls[..], [Ok((_, done)), Err(Error::Input(_))] if done.is_ok()), "{calls:?}");
}

#[test]
fn a_large_reply_to_a_failed_batch_is_kept_once() {
    let done = outcomes(each(Command::new(["seq", "{id}"])).batch(2), rows([1, 5000]));
    assert!(done.iter().all(|done| !done.is_ok()));
    assert_eq!((done[0].output.as_ref().unwrap().lines().count(), &done[1].output), (5000, &None));
}
