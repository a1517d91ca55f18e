//! Why a task failed, on its way from a worker to the client.
//!
//! Ballista carries only a string, and puts its own words around it. So a fault is encoded behind a mark, in
//! hexadecimal, which no quoting changes.

use std::path::PathBuf;

use ballista_core::serde::protobuf::failed_task::FailedReason;
use ballista_core::serde::protobuf::{ExecutionError, FailedTask};
use chunkmill_python::Failure;
use chunkmill_table::remote::{pack_error, unpack_error};
use datafusion::common::DataFusionError;
use serde::{Deserialize, Serialize};

use crate::error::Error;

const MARK: &str = "chunkmill-task-fault:";

#[derive(Serialize, Deserialize)]
pub enum Fault {
    /// An error of the query itself, as `table` packs it.
    Query(String),
    TmpDir {
        worker: String,
        folder: PathBuf,
        cause: String,
    },
    NotDistributable,
    Python(Box<Failure>),
}

impl Fault {
    pub fn of_query(error: DataFusionError, worker: &str) -> Self {
        match chunkmill_exec::cause::<Failure>(&error) {
            Some(failure) => Self::Python(failure.clone().into()),
            None => Self::Query(pack_error(error, worker)),
        }
    }
}

/// None is worth another try.
impl From<Fault> for FailedTask {
    fn from(fault: Fault) -> Self {
        Self {
            error: format!("{MARK}{}", hex::encode(serde_json::to_vec(&fault).unwrap_or_default())),
            retryable: false,
            count_to_failures: false,
            failed_reason: Some(FailedReason::ExecutionError(ExecutionError {})),
        }
    }
}

/// The error of a job that Ballista reports as failed with `message`.
pub fn job_error(message: &str) -> DataFusionError {
    let unpack = || {
        let digits = message.split_once(MARK)?.1.split(|next: char| !next.is_ascii_hexdigit()).next()?;
        match serde_json::from_slice(&hex::decode(digits).ok()?).ok()? {
            Fault::Query(packed) => unpack_error(&packed),
            Fault::TmpDir { worker, folder, cause } => Some(Error::TmpDir { worker, folder, cause }.into()),
            Fault::Python(failure) => Some((*failure).into()),
            Fault::NotDistributable => Some(Error::NotDistributable.into()),
        }
    };
    unpack().unwrap_or_else(|| Error::JobFailed { message: message.trim().to_owned() }.into())
}
