//! Files that change between being listed and being read.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use chunkmill_scan::{Input, Layout, Precedent, ReadOptions, Reader, Resume, WHOLE_FILE, list};

fn rows(value: u8, count: usize) -> String {
    format!("n\n{}", format!("{value}\n").repeat(count))
}

/// Dated in the past, so that the next write has another time however coarse the clock.
fn write_old(path: &Path, text: &str) {
    fs::write(path, text).unwrap();
    File::open(path).unwrap().set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(1000)).unwrap();
}

/// What reading a file of 10,000 ones gives, after `change` has been made to it.
fn read_after(change: impl FnOnce(&Path)) -> io::Result<String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.csv");
    write_old(&path, &rows(1, 10_000));
    let inputs = list(folder.path().to_str().unwrap()).unwrap();
    change(&path);
    io::read_to_string(inputs[0].bytes(WHOLE_FILE).unwrap())
}

#[test]
fn a_file_that_only_grows_is_read_to_its_listed_size() {
    let append = |path: &Path| File::options().append(true).open(path).unwrap().write_all(b"2\n").unwrap();
    assert!(read_after(append).unwrap() == rows(1, 10_000));
    let link = |path: &Path| fs::hard_link(path, path.with_extension("bak")).unwrap();
    assert!(read_after(link).unwrap() == rows(1, 10_000));
}

#[test]
fn a_file_that_is_rewritten_or_renamed_over_is_an_error() {
    for count in [9_000, 10_000, 11_000] {
        let rewritten = read_after(|path| fs::write(path, rows(2, count)).unwrap());
        let renamed_over = read_after(|path| {
            write_old(&path.with_extension("new"), &rows(2, count));
            fs::rename(path.with_extension("new"), path).unwrap();
        });
        for read in [rewritten, renamed_over] {
            assert!(read.unwrap_err().to_string().contains("replaced or rewritten"), "{count}");
        }
    }
    let edited = rows(1, 5000) + "2\n" + &"1\n".repeat(4999);
    assert!(read_after(|path| fs::write(path, edited).unwrap()).is_err());
}

#[test]
fn a_resumed_file_gives_its_later_records_under_its_header() {
    let text = "\u{feff}a;b\n1;x\n2;y\n3;z;extra\n";
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(text.as_bytes()).unwrap();
    for bytes in [text.as_bytes().to_vec(), gzip.finish().unwrap()] {
        let input = Input::ranged("a.csv", Arc::new(bytes)).resumed(Resume { bytes: 8, lines: 2 });
        let options = Arc::new(ReadOptions::default());
        let layout = Layout::sniff(&input, &options, Precedent::default()).unwrap();
        assert_eq!(layout.names(), ["a", "b"]);
        let mut reader = Reader::new(options).keep_going(true);
        reader.start(Arc::new(layout), WHOLE_FILE).unwrap();
        assert_eq!(reader.next_block().unwrap().unwrap().field(0, 1).unwrap(), "y");
        assert_eq!(reader.take_rejects()[0].place.line, 4);
    }
}
