//! The `sql` and `info` commands: sources, order, early stops, messages and exit codes.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use crate::harness::{Folder, Ran, gzip, lines};

#[test]
fn one_file_keeps_its_order_on_any_number_of_threads() {
    let rows = lines(250_000, |id| format!("{id},some padding"));
    let folder = Folder::with([
        ("t.csv", format!("id,note\n{rows}").into_bytes()),
        ("t.csv.gz", gzip(format!("id,note\n{rows}"))),
    ]);
    let thirds = format!("id\n{}", lines(83_334, |third| (third * 3).to_string()));
    for (name, threads) in [("t.csv", "1"), ("t.csv", "7"), ("t.csv.gz", "2")] {
        let run = |query: String| folder.run(&["sql", &query, "--threads", threads]).ok();
        assert!(run(format!("SELECT id FROM '{name}' WHERE id % 3 = 0")) == thirds, "{name} on {threads}");
        assert_eq!(
            run(format!("SELECT id FROM '{name}' WHERE id > 9 LIMIT 1 OFFSET 200000")),
            "id\n200010\n"
        );
        assert_eq!(run(format!("SELECT count(*) n, sum(id) s FROM '{name}'")), "n,s\n250000,31249875000\n");
    }
    let numbered =
        "SELECT count(*) AS n FROM (SELECT id, row_number() OVER () AS r FROM 't.csv') WHERE r = id + 1";
    assert_eq!(folder.run(&["sql", numbered, "--threads", "4"]).ok(), "n\n250000\n");
}

#[test]
fn every_kernel_gives_the_same_answer() {
    let folder =
        Folder::with([("t.csv", format!("k,v\n{}", lines(2000, |v| format!("\"k,\"\"{}\",{v}", v % 2))))]);
    let run = |kernel| -> Ran {
        let mut command = folder.command(&["sql", "SELECT sum(v) AS s FROM 't.csv' WHERE k = 'k,\"1'"]);
        command.env("CHUNKMILL_KERNEL", kernel).output().unwrap().into()
    };
    chunkmill::scan::Kernel::available()
        .for_each(|kernel| assert_eq!(run(kernel.name()).ok(), "s\n1000000\n"));
    run("abacus").ends(2, &["CHUNKMILL_KERNEL"]);
}

#[test]
fn limit_stops_before_the_broken_files() {
    let folder = Folder::new();
    for file in 0..40 {
        let tail = if file >= 20 { "{\"cut" } else { "" };
        folder.write(
            &format!("d/{file:02}.jsonl.gz"),
            gzip(lines(9000, |id| format!("{{\"id\":{id}}}")) + tail),
        );
    }
    assert_eq!(
        folder
            .run(&["sql", "SELECT id FROM 'd' WHERE id > 5 LIMIT 100", "--threads", "1"])
            .ok()
            .lines()
            .count(),
        101
    );
    folder.run(&["sql", "SELECT count(*) FROM 'd'"]).ends(1, &["line 9001"]);
}

#[test]
fn many_files_need_few_descriptors() {
    let folder = Folder::new();
    (0..1500).for_each(|file| folder.write(&format!("d/{file}.csv"), format!("v\n{file}\n")));
    let script = "ulimit -n 64 && \"$0\" sql \"SELECT sum(v) AS s FROM 'd'\" --threads 2";
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", script, crate::harness::binary()]).current_dir(folder.root());
    assert_eq!(Ran::from(shell.output().unwrap()).ok(), "s\n1124250\n");
}

#[test]
fn paths_are_taken_as_they_are() {
    let folder =
        Folder::with([("r[1].csv", "v\n1\n"), ("r1.csv", "v\n2\n"), ("it's 50% #2 [x]/a/b.csv", "v\n3\n")]);
    assert_eq!(folder.sql("SELECT v FROM 'r[1].csv'"), "v\n1\n");
    assert_eq!(folder.sql("SELECT b.v FROM 'it''s 50% #2 [x]/**/b.csv'"), "v\n3\n");
    assert_eq!(folder.sql("WITH R AS (SELECT v FROM r1.csv) SELECT v FROM r"), "v\n2\n");
    folder.run(&["sql", "SELECT count(*) FROM '*.cvs'"]).ends(1, &["no file matches '*.cvs'"]);
}

#[test]
fn names_match_in_any_case_unless_that_is_ambiguous() {
    let folder = Folder::with([("a.csv", "Id,Price\n1,5\n2,7\n"), ("b.csv", "id,x,X,filename\n2,3,4,own\n")]);
    assert_eq!(folder.sql("SELECT sum(PRICE) AS price FROM 'a.csv' WHERE price > 5"), "price\n7\n");
    assert_eq!(
        folder.sql("SELECT a.price, X FROM 'a.csv' a JOIN 'b.csv' B ON A.id = b.Id"),
        "Price,X\n7,4\n"
    );
    assert_eq!(folder.sql("SELECT filename FROM 'b.csv'"), "filename\nown\n");
    assert_eq!(
        folder.sql("SELECT * FROM 'a.csv' WHERE filename = 'a.csv' AND raw = '1,5'"),
        "Id,Price\n1,5\n"
    );
    folder
        .run(&["sql", "SELECT prise FROM 'a.csv'"])
        .ends(1, &["there is no column prise; did you mean Price?"]);
}

#[test]
fn the_small_side_of_a_join_is_held_whichever_way_it_is_written() {
    let folder = Folder::with([
        ("big.csv", format!("k,v\n{}", lines(50_000, |v| format!("{},{v}", v % 9)))),
        ("small.csv", "k,w\n1,2\n".into()),
    ]);
    for from in [
        "'big.csv' b JOIN 'small.csv' s",
        "'small.csv' s JOIN 'big.csv' b",
        "'big.csv' b LEFT JOIN 'small.csv' s",
    ] {
        let plan = folder.sql(&format!("EXPLAIN SELECT sum(v * w) FROM {from} ON b.k = s.k"));
        let join = &plan[plan.find("JoinExec").expect(&plan)..];
        assert!(join.find("small.csv") < join.find("big.csv"), "{plan}");
    }
}

#[test]
fn rows_of_a_slow_pipe_come_at_once_and_a_closed_pipe_ends_quietly() {
    let folder = Folder::new();
    let mut child =
        folder.command(&["sql", "SELECT v FROM '-' WHERE v > 1"]).stdin(Stdio::piped()).spawn().unwrap();
    let (mut stdin, mut rows) =
        (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    stdin.write_all(b"{\"v\":1}\n{\"v\":2}\n").unwrap();
    assert_eq!([rows.next().unwrap().unwrap(), rows.next().unwrap().unwrap()], ["v", "2"]);
    drop(rows);
    while stdin.write_all(b"{\"v\":3}\n").is_ok() {}
    assert_eq!(Ran::from(child.wait_with_output().unwrap()).ends(0, &[]).stderr, "");
}

#[test]
fn ctrl_c_exits_130_and_leaves_the_old_file() {
    let folder = Folder::with([("out.csv", "kept\n")]);
    let mut child =
        folder.command(&["sql", "SELECT * FROM '-'", "-o", "out.csv"]).stdin(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    while folder.names("").len() < 2 {
        stdin.write_all("1,2\n".repeat(10_000).as_bytes()).unwrap();
    }
    let pid = nix::unistd::Pid::from_raw(child.id().try_into().unwrap());
    nix::sys::signal::kill(pid, nix::sys::signal::SIGINT).unwrap();
    Ran::from(child.wait_with_output().unwrap()).ends(130, &[]);
    assert_eq!((folder.read("out.csv").as_str(), folder.names("").len()), ("kept\n", 1));
}

#[test]
fn bad_usage_exits_2() {
    let folder = Folder::new();
    folder.run(&["sql"]).ends(2, &["SQL"]);
    folder.run(&["sql", "SELECT 1", "--threads", "0"]).ends(2, &["--threads"]);
    folder.run(&["sql", "SELECT 1", "-o", "out.docx"]).ends(2, &["--format"]);
    folder.run(&["sql", "SELECT 1; SELECT 2", "-o", "out.csv"]).ends(2, &["2 queries"]);
    folder.run(&["sql", "SELEC 1"]).ends(1, &["syntax error"]);
}

#[test]
fn data_cannot_steer_a_terminal_or_a_spreadsheet() {
    let folder = Folder::with([("t.csv", "v,w\n=1+1,1\n\u{1b}[2J,\u{1b}[2J\n-5,3\nx,4\n")]);
    let table = folder.run(&["sql", "SELECT * FROM 't.csv'", "--format", "table"]).ends(0, &["w is text"]);
    assert!(!table.stdout.contains('\u{1b}') && !table.stderr.contains('\u{1b}'), "{table:?}");
    assert_eq!(
        folder.run(&["sql", "SELECT v, -1 AS n FROM 't.csv' LIMIT 1", "--escape-formulas"]).ok(),
        "v,n\n'=1+1,-1\n"
    );
}

#[test]
fn info_shows_dialects_and_types() {
    let folder = Folder::with([
        ("d/a.csv", b"Stock\n\nday;price\n2024-01-02;1,5\n".to_vec()),
        ("d/b.jsonl.gz", gzip("{\"day\":null,\"price\":null,\"by\":{\"id\":1}}\n")),
    ]);
    let info = folder.run(&["info", "d"]).ok();
    let shown: Vec<String> =
        info.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for line in [
        "format: semicolon-separated, with a header, a title down to line 2 (as in d/a.csv)",
        "format: JSON, gzip (as in d/b.jsonl.gz)",
        "day date",
        "price float",
        "by.id integer",
    ] {
        assert!(shown.iter().any(|shown| shown == line), "no {line:?} in {info}");
    }
}

#[test]
fn each_command_completes_and_ends_its_help_with_an_example() {
    let folder = Folder::new();
    let (help, completions) = (folder.run(&["--help"]).ok(), folder.run(&["completions", "zsh"]).ok());
    let listed =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands: Vec<_> = listed
        .filter(|line| !line.starts_with("   "))
        .filter_map(|line| line.split_whitespace().next())
        .collect();
    assert!(commands.contains(&"sql"), "{help}");
    for command in commands.into_iter().filter(|&command| command != "help") {
        let help = folder.run(&[command, "--help"]).ok();
        let example = help.rsplit_once("\nExample").unwrap_or_default().1;
        assert!(example.contains(&format!("chunkmill {command}")) && completions.contains(command), "{help}");
    }
}
