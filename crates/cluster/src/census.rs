//! What a client needs to know and Ballista's calls do not say. It rides in the headers of the call for a job's status.

use ballista_core::serde::protobuf::{GetJobStatusParams, job_status};
use serde::{Deserialize, Serialize};
use tonic::{Request, Status};

use crate::peers::SchedulerLine;

/// In a request, the job that the client still wants. In a response, the [`Census`] as JSON.
pub(crate) const HEADER: &str = "chunkmill-census";

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Census {
    pub workers: usize,
    /// How many tasks they run at once.
    pub slots: usize,
    /// The share of the job's input that has been read.
    pub read: f64,
}

impl Census {
    /// Asks about the cluster and about a job, which may be `""`. A job that nobody asks about is given up.
    pub async fn ask(line: &SchedulerLine, job: &str) -> Result<(Self, Option<job_status::Status>), Status> {
        let mut request = Request::new(GetJobStatusParams { job_id: job.to_owned() });
        request.metadata_mut().insert(HEADER, job.parse().map_err(|_| Status::internal("a garbled job id"))?);
        let response = line.clone().get_job_status(request).await?;
        let census =
            response.metadata().get(HEADER).and_then(|it| serde_json::from_slice(it.as_bytes()).ok());
        let census = census.ok_or_else(|| Status::unimplemented("another program listens there"))?;
        Ok((census, response.into_inner().status.and_then(|job| job.status)))
    }
}
