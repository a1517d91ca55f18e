//! Keeping the files of one command off each other.

use std::path::Path;

use chunkmill::table::output::OutputFile;
use chunkmill::table::output::collision::lands_on;

use super::Failure;

/// Refuses any two of the flags that name the same file, or a file within the other's folder. `-` is standard output.
pub fn check_apart(flags: &[(&str, Option<&Path>)]) -> Result<(), Failure> {
    let stdout = Path::new("/dev/stdout");
    let given = flags.iter().filter_map(|&(flag, path)| Some((flag, path?)));
    let given: Vec<_> = given.map(|(flag, path)| (flag, if path == "-" { stdout } else { path })).collect();
    for (position, &(flag, path)) in given.iter().enumerate() {
        for &(other_flag, other) in &given[..position] {
            let collides = match OutputFile::is_stream(path) && OutputFile::is_stream(other) {
                true => path == stdout && other == stdout,
                false => lands_on(path, other) || lands_on(other, path),
            };
            if collides {
                let place = if lands_on(path, other) && lands_on(other, path) { "file" } else { "folder" };
                return Err(Failure::Usage(format!("{flag} and {other_flag} name the same {place}")));
            }
        }
    }
    Ok(())
}
