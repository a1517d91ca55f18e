//! Files and folders that appear whole, and what their writers leave behind.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::Path;

use chunkmill_output::publish::{StagedFile, StagedFolder, sweep};

fn names(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

#[test]
fn a_sweep_takes_what_dead_writers_left_and_nothing_else() {
    let root = tempfile::tempdir().unwrap();
    let at = |name: &str| root.path().join(name);
    let (file, folder) = (StagedFile::create(&at("a.csv")).unwrap(), StagedFolder::create(&at("b")).unwrap());
    file.file().clone().write_all(b"a").unwrap();
    write(&folder.path().join("part"), "b");
    for name in [
        ".chunkmill-dead.partial",
        ".dead.chunkmill-partial/_chunkmill.lock",
        ".dead.chunkmill-partial/new/part",
        ".moved.chunkmill-partial/_chunkmill.lock",
        ".moved.chunkmill-partial/old/part",
        ".mine.partial",
    ] {
        write(&at(name), "text");
    }
    sweep(root.path());
    file.commit().unwrap();
    folder.commit().unwrap();
    drop(folder);
    assert_eq!(names(root.path()), [".mine.partial", "a.csv", "b", "moved"]);
    assert_eq!(
        ["a.csv", "b/part", "moved/part"].map(|it| fs::read_to_string(at(it)).unwrap()),
        ["a", "b", "text"]
    );
}

#[test]
fn a_folder_has_one_writer_and_is_never_absent_while_it_is_replaced() {
    let root = tempfile::tempdir().unwrap();
    let target = root.path().join("out");
    write(&target.join("part"), "old");
    let first = StagedFolder::create(&target).unwrap();
    assert_eq!(StagedFolder::create(&target).unwrap_err().kind(), ErrorKind::WouldBlock);
    assert_eq!(first.commit().unwrap_err().kind(), ErrorKind::DirectoryNotEmpty);
    drop(first);
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for round in 0..50 {
                let folder = StagedFolder::create(&target).unwrap();
                write(&folder.path().join("part"), &round.to_string());
                folder.replace().unwrap();
            }
        });
        while !writer.is_finished() {
            assert!(target.exists());
            sweep(root.path());
            std::thread::yield_now();
        }
    });
    sweep(root.path());
    assert_eq!(fs::read_to_string(target.join("part")).unwrap(), "49");
    assert_eq!(names(root.path()), ["out"]);
}
