//! A worker's error, as text that survives any quoting and becomes the same error on the client.

use std::io::{self, ErrorKind};

use chunkmill_exec::{Operator, cause};
use chunkmill_scan::{self as scan, Place, Surprise};
use chunkmill_source::read::ScanFailure;
use chunkmill_store::StoreError;
use datafusion::common::DataFusionError;
use serde::{Deserialize, Serialize};

use crate::Error;

const MARK: &str = "chunkmill-fault:";

#[derive(Serialize, Deserialize)]
enum Fault {
    ScanFailure { origin: usize, doubts_quotes: bool, error: ReadFault },
    OutOfMemory(Operator),
    Query(crate::ErrorKind, String),
    Other(String),
}

#[derive(Serialize, Deserialize)]
enum ReadFault {
    Broken(Place, scan::Fault),
    Unsplittable(String),
    Surprise(Box<Surprise>),
}

/// Describes `error`. Where the machine may be the cause, it names the `worker`.
pub fn pack_error(error: DataFusionError, worker: &str) -> String {
    let fault = Fault::of(error, worker);
    format!("{MARK}{}", hex::encode(serde_json::to_vec(&fault).unwrap_or_default()))
}

/// The error that was packed somewhere in `text`.
pub fn unpack_error(text: &str) -> Option<DataFusionError> {
    let digits = text.split_once(MARK)?.1.split(|next: char| !next.is_ascii_hexdigit()).next()?;
    Some(match serde_json::from_slice(&hex::decode(digits).ok()?).ok()? {
        Fault::ScanFailure { origin, doubts_quotes, error } => {
            let error = match error {
                ReadFault::Broken(place, fault) => scan::Error::Broken { place, fault },
                ReadFault::Unsplittable(file) => scan::Error::Unsplittable { file },
                ReadFault::Surprise(surprise) => scan::Error::Surprise(surprise),
            };
            ScanFailure { origin, error, doubts_quotes }.into()
        }
        Fault::OutOfMemory(operator) => chunkmill_exec::Error::OutOfMemory(operator).into(),
        Fault::Query(kind, message) => Error::Query { kind, message }.into(),
        Fault::Other(message) => Error::Other(message.into()).into(),
    })
}

impl Fault {
    fn of(error: DataFusionError, worker: &str) -> Self {
        let unseen = |file: &str| {
            Self::Other(format!("worker {worker} cannot see {file}; every worker needs it at the same path"))
        };
        if let Some(ScanFailure { origin, error, doubts_quotes }) = cause::<ScanFailure>(&error).cloned() {
            let error = match error {
                scan::Error::Broken { place, fault } => ReadFault::Broken(place, fault),
                scan::Error::Unsplittable { file } => ReadFault::Unsplittable(file),
                scan::Error::Surprise(surprise) => ReadFault::Surprise(surprise),
                scan::Error::Io { file, cause } if cause.kind() == ErrorKind::NotFound => {
                    return unseen(&file);
                }
                other => return Self::Other(format!("worker {worker}: {other}")),
            };
            return Self::ScanFailure { origin, doubts_quotes, error };
        }
        if let Some(scan::Error::Io { file, cause }) = cause(&error) {
            let is_unseen = cause.kind() == ErrorKind::NotFound;
            return if is_unseen {
                unseen(file)
            } else {
                Self::Other(format!("worker {worker}: {file}: {cause}"))
            };
        }
        let storage = cause::<object_store::Error>(&error);
        match (storage, cause::<StoreError>(&error)) {
            (Some(object_store::Error::NotFound { path, .. }), _)
            | (_, Some(StoreError::MissingChunk { path })) => unseen(path),
            (_, Some(StoreError::Io { path, cause })) if cause.kind() == ErrorKind::NotFound => unseen(path),
            (None, None) if cause::<io::Error>(&error).is_none() => match Error::from(error) {
                Error::OutOfMemory { operator } => Self::OutOfMemory(operator),
                other => Self::Query(other.kind(), other.to_string()),
            },
            _ => Self::Other(format!("worker {worker}: {}", Error::from(error))),
        }
    }
}
