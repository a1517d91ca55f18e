//! `read_log`.

use crate::harness::{Folder, gzip, lines};

fn rows(log: &str, query: &str) -> String {
    Folder::with([("a.log", log)]).run(&["sql", query, "--no-output-header"]).ok()
}

#[test]
fn access_logs_have_typed_columns() {
    let log = concat!(
        r#"203.0.113.9 - ada l [31/Jan/2024:13:55:36 +0100] "GET /a?q=\"b\" HTTP/1.1" 200 2326 "https://example.com/" "x \"y\"" "-""#,
        "\r\n\n",
        r#"::1 - - [01/Feb/2024:00:00:00 +0000] "\x16\x03\x01" 400 - "-" "-""#,
        "\r",
        r#"host.example - - [01/Feb/2024:00:00:01 -0500] "GET /say "hi" there" 404 0"#,
    );
    let expected = concat!(
        r#"203.0.113.9,,ada l,2024-01-31T12:55:36Z,GET,"/a?q=\""b\""",HTTP/1.1,200,2326,https://example.com/,"x \""y\""""#,
        "\n",
        r"::1,,,2024-02-01T00:00:00Z,,\x16\x03\x01,,400,,,",
        "\n",
        r#"host.example,,,2024-02-01T05:00:01Z,GET,"/say ""hi"" there",,404,0,,"#,
        "\n"
    );
    assert_eq!(rows(log, "FROM read_log('a.log')"), expected);
    assert_eq!(rows(log, "SELECT count(*) FROM (DESCRIBE read_log('a.log', 'common'))"), "9\n");
    assert_eq!(
        rows(log, "SELECT left(raw, 3), filename FROM read_log('a.log') WHERE status = 400"),
        "::1,a.log\n"
    );
    assert_eq!(rows("", "SELECT count(status) FROM read_log('a.log', 'combined')"), "0\n");
}

#[test]
fn syslog_gets_its_year_only_when_it_is_told() {
    let log = "Dec 31 23:59:59 web1 sshd(pam_unix)[812]: session opened: root\n<13>Jan  1 00:00:01 web1 last message repeated\n";
    let dated = "2023-12-31T23:59:59,web1,sshd(pam_unix),812,session opened: root,\n2024-01-01T00:00:01,web1,,,last message repeated,13\n";
    assert_eq!(rows(log, "FROM read_log('a.log', until => '2024-06-30')"), dated);
    assert_eq!(rows(log, "SELECT time FROM read_log('a.log') LIMIT 1"), "Dec 31 23:59:59\n");
    Folder::with([("a.log", log)])
        .run(&["sql", "SELECT max(time) FROM read_log('a.log')"])
        .ends(1, &["cannot be ordered", "until"]);

    let log =
        "2024-01-31T13:55:36.25+01:00 web1 kernel: up\n<38>1 2024-01-31T13:00:00Z - app 7 ID47 - started\n";
    let expected = "2024-01-31T12:55:36.250Z,web1,kernel,,up,\n2024-01-31T13:00:00Z,,app,7,started,38\n";
    assert_eq!(rows(log, "FROM read_log('a.log', 'syslog')"), expected);
}

#[test]
fn logfmt_and_patterns_widen_as_any_file_does() {
    let log = lines(20_000, |n| format!("level=info took={n} msg=ok"))
        + r#"took=0.5 msg="a \"b\" \u00e9" user= late=true"#;
    assert_eq!(rows(&log, "FROM read_log('a.log') WHERE level IS NULL"), ",0.5,\"a \"\"b\"\" é\",,true\n");
    assert_eq!(rows(&log, "SELECT count(late) FROM read_log('a.log', 'logfmt')"), "1\n");
    let query = r"SELECT typeof(max(ms)), sum(ms), count(level) FROM read_log('a.log', pattern => '(level=(?<level>\w+) )?took=(?<ms>\S+)')";
    assert_eq!(rows(&log, query), "float,199990000.5,20000\n");
    assert_eq!(rows("- né 1\n", r"FROM read_log('a.log', pattern => '(?P<word>\w+) (?P<n>\d)')"), "né,1\n");
}

#[test]
fn a_line_that_does_not_fit_is_named_or_set_aside() {
    let line = |n: usize| format!(r#"10.0.0.1 - - [31/Jan/2024:13:55:36 +0000] "GET /{n} HTTP/1.1" 200 {n}"#);
    let folder = Folder::with([("a.log", lines(3, line) + "panic!\n" + &line(3).replace("Jan", "Feb"))]);
    let query = "SELECT count(time) AS n FROM read_log('a.log')";
    folder
        .run(&["sql", query])
        .ends(1, &["a.log", "line 4", "does not fit the format of an access log", "--rejects"]);
    assert_eq!(folder.run(&["sql", query, "--rejects", "bad.csv"]).ok(), "n\n3\n");
    assert_eq!(folder.sql("SELECT line FROM 'bad.csv'"), "line\n4\n5\n");
    folder.write("b.log", "just some words\n");
    folder.run(&["sql", "FROM read_log('b.log')"]).ends(1, &["needs a pattern with named groups"]);
    folder.run(&["sql", "FROM read_log('b.log', pattern => '(.*)')"]).ends(2, &["needs a named group"]);
}

#[test]
fn a_log_is_the_same_however_it_is_read() {
    let log = lines(150_000, |n| {
        format!(r#"10.0.0.{} - - [31/Jan/2024:13:55:36 +0000] "GET /{n} HTTP/1.1" 200 {n} "-" "curl""#, n % 9)
    });
    let folder = Folder::with([("plain/a.log", log.clone().into_bytes()), ("packed/a.log.1.gz", gzip(&log))]);
    let query =
        |path: &str| format!("SELECT count(DISTINCT ip) AS ips, sum(bytes) AS bytes FROM read_log('{path}')");
    let expected = "ips,bytes\n9,11249925000\n";
    assert_eq!(folder.run(&["sql", &query("plain"), "--threads", "7"]).ok(), expected);
    assert_eq!(folder.run(&["sql", &query("plain"), "--cluster", "local:2"]).ok(), expected);
    assert_eq!(folder.sql(&query("packed")), expected);
    assert_eq!(folder.run_with_stdin(&["sql", &query("-")], &log).ok(), expected);
}

#[test]
fn a_plain_log_points_to_read_log() {
    let folder =
        Folder::with([("auth.log", "Jun 14 15:16:01 web1 sshd[1]: a, b\nJun 14 15:16:02 web1 sshd[1]: a\n")]);
    folder
        .run(&["sql", "SELECT host FROM 'auth.log'"])
        .ends(1, &["are one column, raw; read_log splits them"]);
}
