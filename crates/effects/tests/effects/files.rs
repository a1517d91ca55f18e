//! Replies that are saved, and bodies that come from files.

use std::fs;
use std::io::Write;
use std::path::Path;

use chunkmill_effects::{Command, Each, Value};

use crate::server::{Server, reply};
use crate::{each, outcomes, request, rows};

fn names(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> =
        fs::read_dir(folder).unwrap().map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn only_whole_successful_replies_become_files() {
    let folder = tempfile::tempdir().unwrap();
    let image: Vec<u8> = (0..300_000).map(|n| (n % 251) as u8).collect();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(&image).unwrap();
    let (plain, packed) = (image.clone(), gzip.finish().unwrap());
    let server = Server::new(move |request| match request.line.as_str() {
        "GET /plain" => reply(200, &[], &plain),
        "GET /packed" => reply(200, &["Content-Encoding: gzip"], &packed),
        "GET /cut" => reply(200, &["Content-Encoding: gzip"], &packed[..packed.len() / 2]),
        "GET /stalled" => reply(200, &[], &plain)[..1000].to_vec(),
        _ => reply(404, &[], "gone"),
    });
    let target = folder.path().join("new/{id}.png").display().to_string();
    let save = || each(request(&server, "/{id}")).save(&target).retries(0);
    let done = outcomes(save(), rows(["plain", "packed", "cut", "gone"]));
    assert_eq!(done.iter().map(|done| done.is_ok()).collect::<Vec<_>>(), [true, true, false, false]);
    assert_eq!(
        (fs::read(done[0].output.as_ref().unwrap()).unwrap() == image, done[3].output.as_deref()),
        (true, Some("gone"))
    );
    assert!(fs::read(folder.path().join("new/packed.png")).unwrap() == image);
    assert!(!outcomes(save().timeout(std::time::Duration::from_millis(200)), rows(["stalled"]))[0].is_ok());
    assert!(!outcomes(save().max_reply_bytes(1000), rows(["plain"]))[0].is_ok());
    assert_eq!(names(&folder.path().join("new")), ["packed.png", "plain.png"]);
}

#[test]
fn a_value_cannot_leave_the_folder() {
    let folder = tempfile::tempdir().unwrap();
    let saved = |name: &str, values: &[&str]| {
        let target = format!("{}/in/{name}", folder.path().display());
        let done = outcomes(each(Command::new(["echo"])).save(target), rows(values.iter().copied()));
        done.iter().map(|done| done.attempts).collect::<Vec<_>>()
    };
    assert_eq!(saved("{id}", &["../a", "..", "a/b", "", "a\0"]), [0; 5]);
    assert_eq!(saved("{id}/x", &[".."]), [0]);
    assert_eq!(saved("{+id}", &["a/../../b", "deep/er"]), [0, 1]);
    assert_eq!(
        (names(folder.path()), names(&folder.path().join("in"))),
        (vec!["in".into()], vec!["deep".into()])
    );
    let absolute = each(Command::new(["echo"])).save("{+id}").dry_run(rows(["/a"])).unwrap();
    assert!(absolute[0].as_ref().unwrap_err().contains("outside"));
}

#[test]
fn two_replies_never_share_a_file_and_a_lost_file_is_fetched_again() {
    let folder = tempfile::tempdir().unwrap();
    let server = Server::new(|request| reply(200, &[], &request.line));
    let run = || {
        let save = Each::new(["id", "name"], request(&server, "/{id}"))
            .save(format!("{}/{{name}}", folder.path().display()));
        let rows = [(1, "a"), (2, "a"), (3, "b")].map(|(id, name)| [Value::from(id), name.into()]);
        let calls = save.jobs(1).journal(folder.path().join("j.db")).run(rows).unwrap();
        calls.map(|call| call.unwrap().1.cause().map(String::from)).collect::<Vec<_>>()
    };
    let causes = [None, Some("another row is saved to the same file".to_owned()), None];
    assert_eq!(run(), causes);
    fs::remove_file(folder.path().join("b")).unwrap();
    assert_eq!(run(), causes);
    assert_eq!(server.lines(), ["GET /1", "GET /3", "GET /3"]);
    assert_eq!(fs::read_to_string(folder.path().join("a")).unwrap(), "GET /1");
}

#[test]
fn a_program_s_bytes_are_saved_if_it_succeeds() {
    let folder = tempfile::tempdir().unwrap();
    let program = Command::new(["sh", "-c", r#"printf '\377\376'; exit "$1""#, "sh", "{id}"]);
    outcomes(each(program).save(format!("{}/{{id}}", folder.path().display())), rows([0, 1]));
    assert_eq!(
        (names(folder.path()), fs::read(folder.path().join("0")).unwrap()),
        (vec!["0".into()], vec![255, 254])
    );
}

#[test]
fn a_file_is_sent_as_it_is() {
    let (folder, server) = (tempfile::tempdir().unwrap(), Server::new(|_| reply(200, &[], "")));
    fs::write(folder.path().join("a"), "{id}\n").unwrap();
    let upload = request(&server, "/").body_file(format!("{}/{{id}}", folder.path().display()));
    let done = outcomes(each(upload), rows(["a", "b"]));
    assert_eq!((done[1].cause(), done[1].attempts), (Some("cannot read the body"), 1));
    let [sent] = &server.requests()[..] else { panic!("{:?}", server.lines()) };
    assert_eq!(
        (&*sent.line, &*sent.body, sent.header("content-type")),
        ("POST /", "{id}\n", Some("application/octet-stream"))
    );
}
