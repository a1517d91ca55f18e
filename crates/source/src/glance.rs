//! The cheapest way to tell whether anything has happened to a source.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use chunkmill_scan::{self as scan};
use chunkmill_store::s3;
use twox_hash::XxHash3_128;

/// A hash of the names, sizes and times of the files at `paths`. No file is opened.
pub fn glance(paths: &[String]) -> scan::Result<String> {
    let mut hasher = XxHash3_128::new();
    for path in paths {
        match add(path, &mut hasher) {
            Err(scan::Error::NoMatch { .. }) => {}
            added => added?,
        }
    }
    Ok(format!("{:032x}", hasher.finish_128()))
}

fn add(path: &str, hasher: &mut XxHash3_128) -> scan::Result<()> {
    if let Some(location) = s3::Location::of(path) {
        for object in s3::list(path, location)? {
            hasher
                .write(format!("{} {:?} {:?}\n", object.name(), object.size(), object.version()).as_bytes());
        }
        return Ok(());
    }
    // The path may go on into an archive.
    let file = Path::new(path).ancestors().find(|it| it.is_file());
    for file in file.map_or_else(|| scan::list_paths(path), |file| Ok(vec![file.to_owned()]))? {
        hasher.write(file.as_os_str().as_encoded_bytes());
        for it in file.metadata().iter() {
            let numbers =
                [it.len() as i64, it.ino() as i64, it.ctime(), it.ctime_nsec(), it.mtime(), it.mtime_nsec()];
            hasher.write(numbers.map(i64::to_le_bytes).as_flattened());
        }
    }
    Ok(())
}
