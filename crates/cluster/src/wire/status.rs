//! What clients and workers need to know and Ballista's calls do not say. It travels in their headers.

use ballista_core::serde::protobuf::GetJobStatusParams;
use serde::{Deserialize, Serialize};
use tonic::codegen::http::HeaderMap;
use tonic::metadata::MetadataMap;
use tonic::{Request, Status};

/// In a request, the job that the client still wants. In a response, the [`ClusterStatus`] as JSON.
pub const STATUS_HEADER: &str = "chunkmill-status";
/// In any response, the ids of the workers that were lost lately, with spaces between.
pub const LOST_HEADER: &str = "chunkmill-lost";

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ClusterStatus {
    pub workers: usize,
    /// How many tasks they run at once.
    pub slots: usize,
    /// The fraction of the job's input that has been read.
    pub read: f64,
    /// Whether the scheduler cancelled the job because its client was silent, as a suspended process is.
    pub is_abandoned: bool,
}

pub fn lost_workers(headers: &MetadataMap) -> impl Iterator<Item = &str> {
    headers.get(LOST_HEADER).and_then(|ids| ids.to_str().ok()).unwrap_or_default().split_whitespace()
}

impl ClusterStatus {
    pub fn of(headers: &MetadataMap) -> Result<Self, Status> {
        let status = headers.get(STATUS_HEADER).and_then(|it| serde_json::from_slice(it.as_bytes()).ok());
        status.ok_or_else(|| Status::unimplemented("another program listens there"))
    }
}

/// Asks about the cluster and about a job, which may be `""`. A job that nobody asks about is given up.
pub fn request(job: &str) -> Result<Request<GetJobStatusParams>, Status> {
    let mut request = Request::new(GetJobStatusParams { job_id: job.to_owned() });
    let job = job.parse().map_err(|_| Status::internal("a garbled job id"))?;
    request.metadata_mut().insert(STATUS_HEADER, job);
    Ok(request)
}

/// The job that a [`request`] with these headers asks about.
pub fn requested_job(headers: &HeaderMap) -> Option<String> {
    Some(headers.get(STATUS_HEADER)?.to_str().ok()?.to_owned())
}
