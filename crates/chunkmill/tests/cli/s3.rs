//! Buckets as they really are: with folder markers and odd keys, lost replies, throttling and slow copies.

use std::collections::HashSet;
use std::fs;
use std::time::{Duration, Instant};

use crate::fake_s3::{CERTIFICATE, FakeS3, Fault, error};
use crate::harness::Folder;
use crate::running::finish;
use crate::versions::{rows, sum_around};

const TOTAL: &[&str] = &["sql", "SELECT sum(n) AS total FROM 's3://data/in'"];
const LOAD: &[&str] = &["load", "s3://data/in", "-o", "s3://data/bin", "--overwrite"];
const STORED: &[&str] = &["sql", "SELECT sum(n) AS total FROM 's3://data/bin'"];

fn with_three_ones(s3: FakeS3) -> (Folder, FakeS3) {
    s3.put("in/a.csv", rows(1, 3));
    (Folder::new(), s3)
}

fn parquet(folder: &Folder, csv: &str) -> Vec<u8> {
    folder.run_with_stdin(&["sql", "FROM '-'", "-o", "made.parquet"], csv).ok();
    fs::read(folder.path("made.parquet")).unwrap()
}

#[test]
fn a_state_counts_each_object_once() {
    let (folder, s3) = with_three_ones(FakeS3::start());
    let round = [TOTAL, &["--state", "state", "-o", "total.csv"]].concat();
    for (key, content, total) in
        [("in/b.csv", rows(2, 2), 7), ("in/a.csv", rows(1, 4), 8), ("other.csv", rows(9, 1), 8)]
    {
        s3.put(key, content);
        s3.run(&folder, &round).ok();
        assert_eq!(folder.read("total.csv"), format!("total\n{total}\n"));
    }
}

#[test]
fn folder_markers_are_not_files() {
    let (folder, s3) = (Folder::new(), FakeS3::start());
    s3.put("in/y=1/x.parquet/a.parquet", parquet(&folder, "n\n5\n"));
    for marker in
        ["in/", "in/y=1/", "in/y=1_$folder$", "in/y=1/x.parquet/", "in/y=1/x.parquet", "in/y=2/", "bin/"]
    {
        s3.put(marker, "");
    }
    let listed = s3.run(&folder, &["sql", "SELECT n, y FROM 's3://data/in'"]);
    assert_eq!(listed.ok(), "n,y\n5,1\n");
    assert!(s3.run(&folder, &["info", "s3://data/in"]).ok().contains("files:   1,"));
    s3.run(&folder, LOAD).ok();
    assert_eq!(s3.run(&folder, STORED).ok(), "total\n5\n");
}

#[test]
fn a_key_that_is_no_path_fails_only_the_sources_that_name_it() {
    let (folder, s3) = with_three_ones(FakeS3::start());
    for key in ["in//b.txt", "in/Icon\r", "in/../c.txt"] {
        s3.put(key, "n\n1\n");
    }
    assert_eq!(
        s3.run(&folder, &["sql", "SELECT sum(n) AS total FROM 's3://data/in/*.csv'"]).ok(),
        "total\n3\n"
    );
    s3.run(&folder, &["sql", "FROM 's3://data/in/**/*.txt'"])
        .ends(1, &["s3://data/in//b.txt", "cannot be read"]);
}

#[test]
fn a_parquet_object_that_is_replaced_fails_the_query_here_and_on_workers() {
    let (folder, s3) = (Folder::new(), FakeS3::start());
    let [ones, twos] = [1, 2].map(|value| parquet(&folder, &rows(value, 1000)));
    for cluster in [&[][..], &["--cluster", "local:1"]] {
        s3.put("in/a.parquet", &ones);
        let (server, twos) = (s3.clone(), twos.clone());
        // The footer is read from the end, and the pages from the start.
        s3.misbehave(move |request| {
            if request.headers.get("range").is_some_and(|range| range.starts_with("bytes=4-")) {
                server.put("in/a.parquet", &twos);
            }
            None
        });
        s3.run(&folder, &[TOTAL, cluster].concat()).ends(1, &["s3://data/in/a.parquet: it was replaced"]);
    }
}

#[test]
fn a_query_on_a_store_survives_a_commit_whose_leftovers_go_hours_later() {
    let (folder, s3) = with_three_ones(FakeS3::start());
    s3.run(&folder, LOAD).ok();
    s3.put("in/a.csv", rows(2, 3));
    let commit = || drop(s3.run(&folder, LOAD).ok());
    assert_eq!(
        sum_around(&folder, s3.command(&folder, &["sql"]), "s3://data/bin", commit).ok(),
        "total\n3\n"
    );
    let plain = s3.run(&folder, &["sql", "SELECT sum(n) AS total FROM 's3://data/bin/**/*.parquet'"]);
    assert_eq!(plain.ok(), "total\n6\n");
    s3.put("late", "");
    commit();
    assert!(!s3.objects.lock().unwrap().keys().any(|key| key.contains("retired")));
}

#[test]
fn an_object_with_the_bytes_of_one_that_is_still_there_is_new() {
    let (folder, s3) = with_three_ones(FakeS3::start());
    let append = |source| s3.run(&folder, &["load", source, "-o", "bin", "--append"]);
    append("s3://data/in").ok();
    s3.put("other/a.csv", rows(1, 3));
    append("s3://data/other").ends(0, &["added s3://data/other/a.csv", "6 rows"]);
    s3.objects.lock().unwrap().remove("in/a.csv");
    s3.put("moved/a.csv", rows(1, 4));
    append("s3://data/moved").ends(0, &["added the new rows of", "7 rows"]);
}

#[test]
fn a_write_whose_reply_is_lost_keeps_the_lease_and_commits() {
    for fault in [|| Fault::ErrorAfterwards, || Fault::NoReply] {
        let (folder, s3) = with_three_ones(FakeS3::start());
        let mut seen = HashSet::new();
        s3.misbehave(move |request| {
            let condition = request.headers.get("if-match").or(request.headers.get("if-none-match"))?;
            (request.method == "PUT" && seen.insert((request.key.clone(), condition.clone()))).then(fault)
        });
        s3.run(&folder, LOAD).ok();
        assert_eq!(s3.run(&folder, STORED).ok(), "total\n3\n");
        assert_eq!(s3.objects.lock().unwrap()["bin/_chunkmill.lock"], b"");
    }
}

#[test]
fn throttling_is_sat_out_and_a_request_timeout_is_retried() {
    let (folder, s3) = with_three_ones(FakeS3::start());
    let (mut first, mut has_timed_out) = (None, false);
    s3.misbehave(move |request| match &*request.method {
        _ if first.get_or_insert_with(Instant::now).elapsed() < Duration::from_secs(4) => {
            Some(Fault::Reply(503, error("SlowDown")))
        }
        "PUT" if request.key.ends_with(".staged") && !std::mem::replace(&mut has_timed_out, true) => {
            Some(Fault::Reply(400, error("RequestTimeout")))
        }
        _ => None,
    });
    s3.run(&folder, LOAD).ends(0, &["3 rows"]);
}

#[test]
fn a_copy_may_take_longer_than_the_timeout_and_a_silent_read_is_retried() {
    let (folder, s3) = with_three_ones(FakeS3::start());
    let mut has_stalled = false;
    s3.misbehave(move |request| match request.headers.contains_key("x-amz-copy-source") {
        true if request.key.ends_with(".parquet") => Some(Fault::Delay(Duration::from_secs(3))),
        false if request.key == "in/a.csv" && !std::mem::replace(&mut has_stalled, true) => {
            Some(Fault::Delay(Duration::from_secs(3600)))
        }
        _ => None,
    });
    finish(s3.command(&folder, LOAD).env("AWS_TIMEOUT", "2s")).ends(0, &["3 rows"]);
}

#[test]
fn a_bundle_of_certificates_is_trusted_and_its_lack_is_named() {
    let (folder, s3) = with_three_ones(FakeS3::with_tls());
    folder.write("roots.pem", CERTIFICATE);
    assert_eq!(finish(s3.command(&folder, TOTAL).env("AWS_CA_BUNDLE", "roots.pem")).ok(), "total\n3\n");
    s3.run(&folder, TOTAL).ends(1, &["cannot connect to 127.0.0.1", "certificate"]);
    finish(s3.command(&folder, TOTAL).env("AWS_CA_BUNDLE", "none.pem")).ends(1, &["AWS_CA_BUNDLE=none.pem"]);
}

#[test]
fn settings_are_trimmed_or_refused_by_name() {
    let (folder, s3) = with_three_ones(FakeS3::start());
    let with = |name: &str, value: &str| finish(s3.command(&folder, TOTAL).env(name, value));
    assert_eq!(with("AWS_ACCESS_KEY_ID", "test-key\r").ok(), "total\n3\n");
    for (name, value) in [
        ("AWS_ENDPOINT_URL", s3.endpoint.trim_start_matches("http://")),
        ("AWS_ACCESS_KEY_ID", "test\nkey"),
        ("AWS_REGION", "eu west"),
        ("AWS_TIMEOUT", "soon"),
    ] {
        let ran = with(name, value).ends(1, &[name]);
        assert!(!ran.stderr.contains("panicked"), "{}", ran.stderr);
    }
}

#[test]
fn a_containers_token_may_be_given_in_a_variable() {
    let (folder, s3) = with_three_ones(FakeS3::start());
    s3.misbehave(|request| match (&*request.key, request.headers["authorization"].as_str()) {
        ("/role", "the token") => {
            let keys = r#"{"AccessKeyId":"role-key","SecretAccessKey":"s","Token":"t","Expiration":"2999-01-01T00:00:00Z"}"#;
            Some(Fault::Reply(200, keys.to_owned()))
        }
        (_, signature) => (!signature.contains("role-key")).then(|| Fault::Reply(403, error("AccessDenied"))),
    });
    let mut command = s3.command(&folder, TOTAL);
    command.env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY");
    command.env("AWS_CONTAINER_CREDENTIALS_FULL_URI", format!("{}/role", s3.endpoint));
    assert_eq!(finish(command.env("AWS_CONTAINER_AUTHORIZATION_TOKEN", "the token")).ok(), "total\n3\n");
}
