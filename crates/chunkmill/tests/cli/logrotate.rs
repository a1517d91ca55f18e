//! What happens to a log while it is kept.

use std::fs::{self, File};
use std::io::Write;
use std::time::SystemTime;

use crate::harness::{Folder, gzip};

pub fn grow(folder: &Folder, name: &str, bytes: impl AsRef<[u8]>) {
    File::options().append(true).open(folder.path(name)).unwrap().write_all(bytes.as_ref()).unwrap();
}

pub fn rename(folder: &Folder, from: &str, to: &str) {
    fs::rename(folder.path(from), folder.path(to)).unwrap();
}

/// As `gzip` does it, which keeps the time.
pub fn compress(folder: &Folder, from: &str, to: &str) {
    folder.write(to, gzip(folder.read(from)));
    set_time(folder, to, fs::metadata(folder.path(from)).unwrap().modified().unwrap());
    fs::remove_file(folder.path(from)).unwrap();
}

pub fn set_time(folder: &Folder, name: &str, time: SystemTime) {
    File::open(folder.path(name)).unwrap().set_modified(time).unwrap();
}
