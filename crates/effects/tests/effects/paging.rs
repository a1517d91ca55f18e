//! Pages, and a row for each item.

use chunkmill_effects::{Command, Each, Error, Outcome, Paging, Value, read_journal};

use crate::server::{Request, Server, reply};
use crate::{each, request, rows};

fn results(each: Each, ids: &[i64]) -> Vec<Outcome> {
    let calls = each.try_run_many(rows(ids.iter().copied()).into_iter().map(Ok::<_, Error>)).unwrap();
    calls.map(|call| call.unwrap().1).collect()
}

/// Each result's output, or its error.
fn texts(each: Each, ids: &[i64]) -> Vec<String> {
    results(each, ids).into_iter().map(|done| done.error.or(done.output).unwrap()).collect()
}

fn parameter(request: &Request, name: &str) -> Option<usize> {
    request.line.split(['?', '&']).find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')?.parse().ok())
}

/// Five items, two to a page, by every means of paging at once.
fn shelf(request: &Request) -> Vec<u8> {
    let start =
        parameter(request, "from").or(parameter(request, "page").map(|page| 2 * (page - 1))).unwrap_or(0);
    let items: Vec<_> = (start..5).take(2).collect();
    let next = (start + 2 < 5).then_some(start + 2);
    let url = next.map(|next| format!("/shelf?from={next}"));
    let link =
        url.iter().map(|url| format!("Link: </a,b>; rel=\"prev\", <{url}>; title=x; rel=\"last next\""));
    let body = serde_json::json!({ "data": { "items": items }, "cursor": next, "url": url });
    reply(200, &link.collect::<Vec<_>>().iter().map(String::as_str).collect::<Vec<_>>(), body.to_string())
}

#[test]
fn every_kind_of_paging_gives_each_item_once() {
    let kinds = [
        ("/shelf?from={@cursor}&id={id}", Paging::Cursor("cursor".parse().unwrap()), "GET /shelf?id=1", 3),
        ("/shelf", Paging::Url("url".parse().unwrap()), "GET /shelf", 3),
        ("/shelf", Paging::Link, "GET /shelf", 3),
        ("/shelf?page={@page}", Paging::Numbers(1), "GET /shelf?page=1", 4),
        ("/shelf?from={@offset}", Paging::Offset, "GET /shelf?from=0", 4),
    ];
    for (path, paging, first, calls) in kinds {
        let server = Server::new(shelf);
        let pages = each(request(&server, path)).paging(paging).items("data.items[*]".parse().unwrap());
        let done = results(pages, &[1, 1]);
        let seen: Vec<_> =
            done.iter().map(|item| (item.page.unwrap(), item.output.as_deref().unwrap())).collect();
        assert_eq!(seen, [(1, "0"), (1, "1"), (2, "2"), (2, "3"), (3, "4")].repeat(2), "{path}");
        assert_eq!((server.lines()[0].as_str(), server.lines().len()), (first, 2 * calls));
    }
}

#[test]
fn a_resumed_run_goes_on_from_the_page_that_failed() {
    let folder = tempfile::tempdir().unwrap();
    let journal = folder.path().join("pages.db");
    let server = Server::new(|request| match (parameter(request, "from"), request.repeats) {
        (Some(4), 0) => reply(400, &[], ""),
        _ => shelf(request),
    });
    let pages = || each(request(&server, "/shelf")).paging(Paging::Link).items("data.items".parse().unwrap());
    assert_eq!(texts(pages().journal(&journal), &[1]), ["0", "1", "2", "3", "HTTP 400 Bad Request"]);
    for _ in 0..2 {
        assert_eq!(texts(pages().journal(&journal), &[1]), ["0", "1", "2", "3", "4"]);
    }
    assert_eq!(server.lines(), ["GET /shelf", "GET /shelf?from=2", "GET /shelf?from=4", "GET /shelf?from=4"]);

    let mut recorded = Vec::new();
    read_journal::<Error>(&journal, |_, call| {
        recorded.push((call.page.unwrap(), call.is_ok()));
        Ok(())
    })
    .unwrap();
    assert_eq!(recorded, [(1, true), (2, true), (3, true)]);
    let unpaged = each(request(&server, "/shelf")).journal(&journal).run(rows([1]));
    assert!(matches!(unpaged, Err(Error::JournalMismatch { .. })));
}

#[test]
fn paging_that_would_never_end_or_would_leave_the_origin_fails_the_row() {
    let server = Server::new(|request| match request.line.split('?').next().unwrap() {
        "GET /circle" => reply(200, &[], format!(r#"{{"n": {}, "next": "a"}}"#, request.line.len())),
        "GET /away" => reply(200, &[], r#"{"next": "http://127.0.0.1:1/"}"#),
        "GET /object" => reply(200, &[], "{}"),
        _ => reply(200, &[], "[1]"),
    });
    let next = || "next".parse().unwrap();
    for (path, paging, error) in [
        ("/same?p={@page}", Paging::Numbers(0), "same as the last"),
        ("/circle?c={@cursor}", Paging::Cursor(next()), "came before"),
        ("/away", Paging::Url(next()), "another origin"),
        ("/object?p={@page}", Paging::Numbers(0), "not a list"),
    ] {
        let last = texts(each(request(&server, path)).paging(paging), &[1]).pop().unwrap();
        assert!(last.contains(error), "{last}");
    }
}

#[test]
fn a_cursor_keeps_its_type_in_a_body_and_a_secret_follows_the_links() {
    let server =
        Server::new(|request| reply(200, &[], if request.repeats == 0 { r#"{"next": 7}"# } else { "{}" }));
    let http = request(&server, "/").body(r#"{"after": {@cursor}}"#);
    results(each(http).paging(Paging::Cursor("next".parse().unwrap())), &[1]);
    let bodies: Vec<_> = server.requests().into_iter().map(|request| request.body).collect();
    assert_eq!(bodies, [r#"{"after": null}"#, r#"{"after": 7}"#]);

    let server = Server::new(|request| match request.line.contains("p=2") {
        true => reply(200, &[], "last"),
        false => reply(200, &[&format!("Link: <{}&p=2>; rel=next", &request.line[4..])], "first"),
    });
    let done = results(each(request(&server, "/?key={env:CARGO_MANIFEST_DIR}")).paging(Paging::Link), &[1]);
    assert_eq!(done[0].header("link"), Some("</?key=***&p=2>; rel=next"));
    let lines = server.lines();
    assert_eq!(lines[1], lines[0].replace('?', "?p=2&"));
}

#[test]
fn items_may_be_nested_empty_or_optional_but_not_missing() {
    let items = |path: &str, json: &str| {
        let calls = each(Command::new(["echo", "{id}"])).items(path.parse().unwrap());
        let calls = calls.try_run_many([Ok::<_, Error>([Value::from(json)])]).unwrap();
        calls.map(|call| call.unwrap().1).map(|done| done.error.or(done.output).unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(items("[*].a[*].b", r#"[{"a": [{"b": 1.50}, {}]}, {"a": null}]"#), ["1.50", "null"]);
    assert_eq!(items("a[*]", r#"{"error": 1}"#), ["the reply has no list at a[*]"]);
    assert_eq!(items("a[*]?", "<html>"), ["the reply has no list at a[*]"]);
    assert!(items("a[*]?", "{}").is_empty());
}

#[test]
fn paging_and_its_placeholder_need_each_other() {
    let shown = |each: Each| each.dry_run(rows([1])).unwrap_err().to_string();
    assert!(shown(each(Command::new(["echo", "{@page}"]))).contains("need paging"));
    assert!(shown(each(Command::new(["echo"])).paging(Paging::Offset)).contains("where the page goes"));
}
