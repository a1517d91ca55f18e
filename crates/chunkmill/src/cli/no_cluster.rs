//! What stands in for `cluster.rs` in a binary that is built without that feature: no `--cluster`.

use chunkmill::table::{Session, SessionBuilder};

use super::Failure;
use super::args::{ReadArgs, ResourceArgs};
use super::session::with_session;

#[derive(clap::Args, Clone, Default)]
pub struct ClusterArgs {}

impl ClusterArgs {
    pub fn with_session<T>(
        &self,
        builder: SessionBuilder,
        _: &ResourceArgs,
        read: &ReadArgs,
        work: impl FnOnce(&Session) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        with_session(builder, read, work)
    }

    pub fn attach<T>(
        &self,
        builder: SessionBuilder,
        _: &ResourceArgs,
        _: Option<&std::path::Path>,
        work: impl FnOnce(SessionBuilder) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        work(builder)
    }
}
