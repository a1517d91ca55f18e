//! Keeping the files that a run writes beside its result off the files that it reads.

use std::path::{Path, PathBuf};

use chunkmill_output::OutputError;
use chunkmill_output::collision::{file_id, lands_on};
use chunkmill_scan::Input;
use chunkmill_store::{Store, StoreError};

fn refuse(output: &Path, input: impl ToString) -> Result<(), StoreError> {
    Err(OutputError::LandsOnInput { output: output.to_owned(), input: input.to_string() }.into())
}

fn outermost(input: &Input) -> &Input {
    input.part().map_or(input, |(whole, _)| outermost(whole))
}

pub(crate) fn check_files(outputs: &[PathBuf], inputs: &[Input]) -> Result<(), StoreError> {
    for (output, id) in outputs.iter().filter_map(|output| Some((output, file_id(output)?))) {
        let is_hit = |input: &&Input| match outermost(input).local_path() {
            Some(path) => file_id(path) == Some(id),
            // The shell may have opened a file as standard input.
            None => input.size().is_none() && file_id(Path::new("/dev/stdin")) == Some(id),
        };
        if let Some(input) = inputs.iter().find(is_hit) {
            return refuse(output, input.name());
        }
    }
    Ok(())
}

pub(crate) fn check_store(outputs: &[PathBuf], store: &Store) -> Result<(), StoreError> {
    match outputs.iter().find(|output| lands_on(output, Path::new(&store.folder.absolute()))) {
        Some(output) => refuse(output, &store.folder),
        None => Ok(()),
    }
}
