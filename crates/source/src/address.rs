//! An input as a value that another process can open, at the same version.

use std::path::PathBuf;

use chunkmill_scan::{FileVersion, Input, Part, Resume};
use chunkmill_store::s3;
use datafusion::common::{Result, exec_err};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Address(String, Origin, Resume, u64);

#[derive(Serialize, Deserialize)]
enum Origin {
    File(PathBuf, u64, Option<FileVersion>),
    Object(u64, Option<String>),
    Within(Box<Address>, Part),
}

impl Address {
    pub fn of(input: &Input) -> Result<Self> {
        let Some(size) = input.size() else { return exec_err!("{} is a pipe", input.name()) };
        let origin = match (input.part(), input.local_path()) {
            (Some((whole, part)), _) => Origin::Within(Box::new(Self::of(whole)?), part.clone()),
            (None, Some(path)) => Origin::File(std::path::absolute(path)?, size, input.file_version()),
            _ if s3::Location::of(input.name()).is_some() => {
                Origin::Object(size, input.version().map(str::to_owned))
            }
            _ => return exec_err!("{} is a pipe", input.name()),
        };
        Ok(Self(input.name().to_owned(), origin, input.resume(), input.text_bytes()))
    }

    pub fn into_input(self) -> Input {
        let Self(name, origin, resume, text_bytes) = self;
        let input = match origin {
            Origin::File(path, _, Some(version)) => Input::pinned(name, path, version),
            Origin::File(path, size, None) => Input::file(name, path, size),
            Origin::Object(size, version) => s3::input(name, size, version),
            Origin::Within(whole, part) => Input::within(name, whole.into_input(), part),
        };
        input.resumed(resume).until(text_bytes)
    }
}
