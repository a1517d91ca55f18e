//! Which files a folder or a zip archive stands for.

use std::fs;
use std::io::{Cursor, Write};

use chunkmill_scan::{Error, Format, Found, Input, ReadOptions, find, list};
use zip::CompressionMethod::{Deflated, Stored};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::compressed::{file, gzip, records};

/// Every other member is stored as it is.
pub fn zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for ((name, content), method) in members.iter().zip([Deflated, Stored].into_iter().cycle()) {
        archive.start_file(*name, SimpleFileOptions::default().compression_method(method)).unwrap();
        archive.write_all(content).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// Finds `source` where the only file is `name`.
pub fn find_in(name: &str, bytes: &[u8], source: &str, options: &ReadOptions) -> Result<Found, Error> {
    let missing = |pattern: &str| Error::NoMatch { pattern: pattern.to_owned() };
    find(source, options, |it| if it == name { Ok(vec![file(name, bytes)]) } else { Err(missing(it)) })
}

fn names(found: &Found) -> Vec<&str> {
    found.inputs.iter().map(Input::name).collect()
}

#[test]
fn each_member_is_a_file_with_its_own_dialect_and_compression() {
    let (options, packed) = (ReadOptions::default(), gzip(b"n\tm\n3\tc\n"));
    let archive = zip(&[
        ("b.csv", b"n;m\n2;b\n"),
        ("a.csv", b"n,m\n1,a\n"),
        ("y=1/c.tsv.gz", &packed),
        ("README.txt", b"Sales.\n"),
        ("__MACOSX/._a.csv", b"\0\x05\x16"),
    ]);
    let found = |source| find_in("t.zip", &archive, source, &options);
    let all = found("t.zip").unwrap();
    assert_eq!((names(&all), all.is_swept), (vec!["t.zip/a.csv", "t.zip/b.csv", "t.zip/y=1/c.tsv.gz"], true));
    let rows: Vec<_> = all.inputs.iter().flat_map(|input| records(input, &options).unwrap()).collect();
    assert_eq!(rows, ["1,a", "2;b", "3\tc"]);

    let some = found("t.zip/*.csv").unwrap();
    assert_eq!((names(&some), some.is_swept), (vec!["t.zip/a.csv", "t.zip/b.csv"], false));
    assert_eq!(names(&found("t.zip/y=1").unwrap()), ["t.zip/y=1/c.tsv.gz"]);
    assert_eq!(names(&found("t.zip/README.txt").unwrap()), ["t.zip/README.txt"]);
    assert!(matches!(found("t.zip/d.csv"), Err(Error::NoMatch { .. })));
    assert_eq!(find_in("download", &archive, "download", &options).unwrap().inputs.len(), 3);
}

#[test]
fn a_damaged_archive_is_refused() {
    let options = ReadOptions::default();
    let mut archive = zip(&[("a.csv", b"n,m\n1,a\n"), ("b.csv", b"n,m\n7777,b\n")]);
    let cut = find_in("t.zip", &archive[..archive.len() - 30], "t.zip", &options);
    assert!(cut.unwrap_err().to_string().contains("t.zip: the zip archive is cut short"));

    let digit = archive.windows(4).position(|bytes| bytes == b"7777").unwrap();
    archive[digit] = b'8';
    let changed = records(&find_in("t.zip", &archive, "t.zip", &options).unwrap().inputs[1], &options);
    let message = changed.unwrap_err().to_string();
    assert!(message.starts_with("t.zip/b.csv") && message.contains("checksum"), "{message}");
}

#[test]
fn archives_that_multiply_their_content_are_refused() {
    let options = ReadOptions::default();
    let mut shared = ZipWriter::new_append(Cursor::new(zip(&[("a.csv", b"n\n1\n")]))).unwrap();
    shared.shallow_copy_file("a.csv", "b.csv").unwrap();
    let shared = shared.finish().unwrap().into_inner();
    assert!(find_in("t.zip", &shared, "t.zip", &options).unwrap_err().to_string().contains("share"));

    let nested = zip(&[("inner.zip", &zip(&[("a.csv", b"n\n1\n")]))]);
    let inner = find_in("t.zip", &nested, "t.zip", &options).unwrap().inputs.remove(0);
    assert!(matches!(records(&inner, &options), Err(Error::Format { .. })));
}

fn folder_of(files: &[&str]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for path in files.iter().map(|name| folder.path().join(name)) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "n\n1\n").unwrap();
    }
    folder
}

#[test]
fn a_folder_is_read_without_its_markers_and_documentation() {
    let folder = folder_of(&["_y=1/a.csv", "_SUCCESS", "_tmp/b.csv", "README", "notes.md", "license.csv"]);
    let (root, mut options) = (format!("{}/", folder.path().display()), ReadOptions::default());
    let found = |pattern: &str, options: &ReadOptions| {
        names(&find(&format!("{root}{pattern}"), options, list).unwrap()).join(" ").replace(&root, "")
    };
    assert_eq!(found("", &options), "_y=1/a.csv license.csv");
    assert_eq!(found("*", &options), "_y=1/a.csv license.csv");
    assert_eq!(found("*.md", &options), "notes.md");
    options.format = Some(Format::Lines);
    assert_eq!(found("", &options), "README _y=1/a.csv license.csv notes.md");
}

#[test]
fn a_table_with_a_log_is_not_read_as_a_folder() {
    for log in ["t/_delta_log/0.json", "t/.hoodie/hoodie.properties", "t/metadata/v1.metadata.json"] {
        let folder = folder_of(&[log, "t/data/y=1/a.parquet"]);
        let found = |source: &str| {
            find(&format!("{}/{source}", folder.path().display()), &ReadOptions::default(), list)
        };
        for source in ["t", "t/data/y=1", "t/**/*.parquet"] {
            assert!(matches!(found(source), Err(Error::TableLog { .. })), "{log}, {source}");
        }
        assert_eq!(found("t/data/y=1/a.parquet").unwrap().inputs.len(), 1);
    }
}
