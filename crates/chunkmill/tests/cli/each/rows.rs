//! What goes in and what comes out.

use std::io::Write;

use serde_json::json;

use super::server::{self, Server};
use super::{column, each, ids, records};
use crate::harness::{Folder, lines};
use crate::running::{Running, finish};

fn run(folder: &Folder, source: &str, flags: &str, command: &[&str]) -> crate::harness::Ran {
    let flags: Vec<_> = flags.split_whitespace().collect();
    folder
        .run(&[&["each", source, "--keep-order", "--no-placeholder"], &flags[..], &["--"], command].concat())
}

#[test]
fn fields_reach_the_call_and_the_output_as_the_file_spells_them() {
    let text = "zip;price;day;size;note\n007;1.50;31/01/2024;1,5;a b\n12;1e3;01/02/2024;NA;\n";
    let folder = Folder::with([("in.csv", text)]);
    let command =
        ["printf", "%s ", "{zip}", "{price}", "{day}", "{size}", "{zip:json}", "{price:json}", "{note:json}"];
    let jsonl = run(&folder, "in.csv", "--format jsonl", &command).ok();
    assert_eq!(
        column(&jsonl, "output"),
        json!(["007 1.50 31/01/2024 1,5 \"007\" 1.50 \"a b\" ", "12 1e3 01/02/2024 NA \"12\" 1e3 null "])
    );
    assert!(
        jsonl.starts_with(
            r#"{"zip":"007","price":1.50,"day":"31/01/2024","size":"1,5","note":"a b","ok":true,"#
        )
    );
    assert_eq!(
        run(&folder, "in.csv", "", &["true"]).ok(),
        "zip,price,day,size,note,ok,status,output,error,attempts\n\
         007,1.50,31/01/2024,\"1,5\",a b,true,0,\"\",,1\n12,1e3,01/02/2024,NA,,true,0,\"\",,1\n"
    );
}

#[test]
fn json_values_keep_their_own_types_from_a_file_and_from_a_pipe() {
    let text = "{\"v\":\"1\",\"n\":2.50,\"o\":{\"a\":[1]},\"s\":\"x\\ny\"}\n{\"v\":1,\"n\":true,\"o\":null,\"s\":\"5\"}\n";
    let folder = Folder::with([("in.jsonl", text)]);
    let args = |source| {
        ["each", source, "-k", "--format", "jsonl", "--", "printf", "%s ", "{v:json}", "{n}", "{o}", "{s}"]
    };
    let jsonl = folder.run(&args("in.jsonl")).ok();
    assert_eq!(column(&jsonl, "output"), json!(["\"1\" 2.50 {\"a\":[1]} x\ny ", "1 true  5 "]));
    for (output, input) in jsonl.lines().zip(text.lines()) {
        assert!(output.starts_with(input.strip_suffix('}').unwrap()), "{output}");
    }
    assert_eq!(folder.run_with_stdin(&args("-"), text).ok(), jsonl);
}

#[test]
fn parquet_has_the_types_that_lose_nothing() {
    let late = lines(60_000, |id| format!("{id},{id},0.50,2024-01-31")) + "1,007,2,2024-02-01\n";
    let folder = Folder::with([("in.csv", "id,code,price,day\n".to_owned() + &late)]);
    run(&folder, "in.csv", "--cache -o out.parquet", &["true"]).ok();
    let query = "SELECT id, code, price, day + INTERVAL 1 DAY AS next, ok FROM 'out.parquet' WHERE price > 1";
    let jsonl = folder.run(&["sql", query, "--format", "jsonl"]).ok();
    let last = &records(&jsonl)[0];
    assert_eq!((&last["id"], &last["code"], &last["price"]), (&json!(1), &json!("007"), &json!(2.0)));
    assert!(last["next"].as_str().unwrap().starts_with("2024-02-02"));
}

#[test]
fn a_query_keeps_its_types_and_its_restart_repeats_no_call() {
    let folder =
        Folder::with([("in.csv", "id,v\n".to_owned() + &lines(200_000, |id| format!("{id},1")) + "0,1.5\n")]);
    let query = "SELECT v, [id] AS list FROM 'in.csv' WHERE id % 100000 = 0";
    run(&folder, query, "-j 1 -o out.parquet", &["sh", "-c", "echo $0 $1 >> calls", "{v}", "{list}"]).ok();
    assert_eq!(folder.read("calls"), "1.0 [0]\n1.0 [100000]\n1.5 [0]\n");
    assert_eq!(folder.sql("SELECT sum(v) AS v, sum(list[1]) AS id FROM 'out.parquet'"), "v,id\n3.5,100000\n");
}

#[test]
fn a_late_key_repeats_no_call_and_a_late_bad_row_prevents_all() {
    let rows = lines(40_000, |_| r#"{"id": 1}"#.into());
    let folder = Folder::with([
        ("key.jsonl", rows.clone() + "{\"id\": 2, \"new\": 3}\n"),
        ("bad.jsonl", rows + "{\"id\n"),
    ]);
    let log = ["sh", "-c", "echo $0 >> calls", "{id}"];
    run(&folder, "bad.jsonl", "--cache", &log).ends(1, &["bad.jsonl", "40001"]);
    assert!(!folder.path("calls").exists());
    let jsonl = run(&folder, "key.jsonl", "--cache -j 1 --format jsonl", &log).ok();
    assert_eq!(folder.read("calls"), "1\n2\n");
    assert_eq!((jsonl.lines().count(), &column(&jsonl, "new")[40_000]), (40_001, &json!(3)));
    run(&folder, "bad.jsonl", "--cache --rejects bad.csv", &["false"])
        .ends(1, &["1 bad row", "40000 failed"]);
    assert!(folder.read("bad.csv").contains("40001"));
}

#[test]
fn kept_order_is_that_of_the_files_whichever_call_ends_first() {
    let folder = Folder::with([("in/a.csv", "wait\n0.3\n0\n"), ("in/b.csv", "wait\n0.1\n")]);
    let command = ["sh", "-c", "sleep $0; echo $0", "{wait}"];
    assert_eq!(run(&folder, "in", "--format lines", &command).ok(), "0.3\n0\n0.1\n");
}

#[test]
fn rows_of_a_pipe_are_called_as_they_arrive_and_a_closed_output_ends_the_run() {
    let folder = Folder::new();
    let mut each =
        Running::start(&mut folder.command(&["each", "-", "--format", "lines", "--", "echo", "{id}"]));
    let mut stdin = each.stdin();
    stdin.write_all(b"id\n1\n").unwrap();
    assert_eq!(each.stdout_line(), "1");
    each.close_stdout();
    stdin.write_all(b"2\n").unwrap();
    assert_eq!(each.wait().ends(0, &[]).stderr, "");
}

#[test]
fn plain_lines_are_a_column_named_raw() {
    let args = ["each", "-", "--input-format", "lines", "-k", "--format", "lines", "--", "echo", "<{raw}>"];
    assert_eq!(Folder::new().run_with_stdin(&args, "a b\nc,\"d\n").ok(), "<a b>\n<c,\"d>\n");
}

#[test]
fn an_input_without_rows_makes_no_call() {
    let folder = Folder::with([("in.csv", "id\n")]);
    assert_eq!(run(&folder, "in.csv", "", &["false", "{id}"]).ok(), "id,ok,status,output,error,attempts\n");
    assert_eq!(
        folder.run_with_stdin(&["each", "-", "--format", "jsonl", "--", "false", "{id}"], "").ok(),
        ""
    );
}

#[test]
fn fields_of_a_reply_become_columns() {
    let folder = ids(1);
    let reply = ["echo", r#"{"user": {"name": "Ada", "tags": [1.50]}}"#];
    let flags = "--extract name=user.name --extract tag=user.tags[-1] --extract age=user.age";
    let ran = run(&folder, "ids.csv", &format!("{flags} --format jsonl"), &reply)
        .ends(0, &["no reply had a JSON field user.age"]);
    assert!(ran.stdout.ends_with("\"name\":\"Ada\",\"tag\":1.50,\"age\":null}\n"), "{ran:?}");
    assert!(run(&folder, "ids.csv", flags, &reply).ok().ends_with(",1,Ada,1.50,\n"));
    assert_eq!(run(&folder, "ids.csv", "--extract user.name --format lines", &reply).ok(), "Ada\n");
}

#[test]
fn extracted_fields_have_the_same_types_in_parquet_as_in_json_lines() {
    // The last reply widens one field, and brings another.
    let reply = |id: u32| match id {
        1500 => r#"{"n":1500,"x":9.5,"late":true,"mixed":"a"}"#.to_owned(),
        _ => format!(
            r#"{{"n":{id},"x":25,"zip":"007","tags":[{id}],"user":{{"id":{id}}},"mixed":1,"none":null}}"#
        ),
    };
    let server =
        Server::new(move |request| server::reply(200, &[], reply(request.line[5..].parse().unwrap())));
    let (folder, url) = (ids(1501), server.url("/{id}"));
    let extracts =
        ["n", "x", "late", "zip", "tags", "user", "mixed", "none"].map(|name| format!("--extract={name}"));
    let read_back = |file: &str| {
        finish(each(&folder, &["ids.csv", "--url", &url, "--journal", "j.db", "-o", file]).args(&extracts))
            .ok();
        let query = format!("SELECT n, x, late, zip, tags, \"user\", mixed, none FROM '{file}' ORDER BY id");
        folder.run(&["sql", &query, "--format", "jsonl"]).ok()
    };
    let rows = read_back("out.parquet");
    assert!(
        rows.starts_with(r#"{"n":0,"x":25.0,"late":null,"zip":"007","tags":[0],"user":{"id":0},"#),
        "{rows:.200}"
    );
    assert!(rows == read_back("out.jsonl"));
    assert_eq!(
        folder.sql("SELECT max(x) AS x, count(*) AS n FROM 'out.parquet' WHERE n = id"),
        "x,n\n25.0,1501\n"
    );
}

#[test]
fn a_field_that_cannot_be_typed_costs_no_results() {
    let (folder, deep) = (ids(1), format!("{{\"a\":{}{}}}", "[".repeat(2000), "]".repeat(2000)));
    run(&folder, "ids.csv", "--extract a -o out.parquet", &["echo", &deep]).ends(0, &["are JSON text"]);
    assert_eq!(folder.sql("SELECT length(a) AS n FROM 'out.parquet'"), "n\n4000\n");
    assert_eq!(folder.names(""), ["ids.csv", "out.parquet"]);
}

#[test]
fn mistakes_are_usage_errors_before_any_call() {
    let folder = Folder::with([("in.csv", "id,Status\n1,new\n"), ("in.jsonl", "{\"user\": {\"id\": 1}}\n")]);
    let touch = ["touch", "called"];
    run(&folder, "in.csv", "", &touch).ends(2, &["'Status'", "--prefix"]);
    run(&folder, "in.csv", "--prefix x_ --extract id=a", &touch).ends(2, &["--extract id"]);
    run(&folder, "in.csv", "--prefix x_ --journal j.db -o out.csv", &["touch", "{idd}"])
        .ends(2, &["did you mean {id}"]);
    run(&folder, "in.jsonl", "", &["touch", "{user.id}"]).ends(2, &["nested field"]);
    run(&folder, "in.csv", "--prefix x_", &["sh", "-c", "touch {id}"]).ends(2, &[r#""$1"' sh {id}"#]);
    for (flags, hint) in [
        ("--jobs 0", "jobs"),
        ("--rate 5", "100/s"),
        ("--timeout soon", "ms, s, m or h"),
        ("--fail-if a!=b", "only ="),
        ("--method PUT", "--method"),
        ("--journal same.csv -o ./same.csv", "same file"),
        ("-o out.xyz", "--format"),
    ] {
        run(&folder, "in.jsonl", flags, &touch).ends(2, &[hint]);
    }
    assert_eq!(folder.names(""), ["in.csv", "in.jsonl"]);
    let csv = run(&folder, "in.csv", "--prefix x_", &["true"]).ok();
    assert!(csv.starts_with("id,Status,x_ok,x_status,x_output,x_error,x_attempts\n"));
}

#[test]
fn a_dry_run_prints_the_first_calls_and_leaves_nothing() {
    let folder = ids(100);
    let printed =
        run(&folder, "ids.csv", "--dry-run --journal j.db -o out.csv", &["touch", "file {id}"]).ok();
    assert_eq!(printed, lines(10, |id| format!("touch 'file {id}'")));
    assert_eq!(folder.names(""), ["ids.csv"]);
}

#[test]
fn failures_are_rows_and_a_halt_lists_the_rest_in_a_file() {
    let folder = ids(5);
    let odd_fails = ["sh", "-c", "echo odd >&2; exit $(($0 % 2 * 3))", "{id}"];
    run(&folder, "ids.csv", "-o all.jsonl", &odd_fails).ends(1, &["3 ok, 2 failed", "exit code 3: odd"]);
    assert_eq!(column(&folder.read("all.jsonl"), "status"), json!([0, 3, 0, 3, 0]));

    run(&folder, "ids.csv", "-j 1 --halt 1 -o some.jsonl", &odd_fails).ends(1, &["3 not done", "halted"]);
    assert_eq!(column(&folder.read("some.jsonl"), "attempts"), json!([1, 1, 0, 0, 0]));
    let printed = run(&folder, "ids.csv", "-j 1 --halt 1 --format jsonl", &odd_fails).ends(1, &[]).stdout;
    assert_eq!(column(&printed, "ok"), json!([true, false]));
}

#[test]
fn the_limits_of_an_attempt_have_flags() {
    let folder = ids(1);
    let ran = run(&folder, "ids.csv", "--timeout 50ms --retries 1 --format jsonl", &["sleep", "60"]);
    assert_eq!(column(&ran.ends(1, &["timed out after 50ms"]).stdout, "attempts"), json!([2]));
    run(&folder, "ids.csv", "--max-reply-size 1KB", &["yes"]).ends(1, &["1000 bytes", "--max-reply-size"]);
}
