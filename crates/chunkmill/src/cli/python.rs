//! `chunkmill python-session`, which the Python package starts.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;

use chunkmill::table::external::Resources;
use chunkmill_python::{Pool, hint, refuse, serve};

use super::Failure;
use super::args::ResourceArgs;
use super::cluster::ClusterArgs;

/// Answer the Python package on the listening socket that is standard input
#[derive(clap::Args)]
pub struct Args {
    /// The interpreter for the workers
    #[arg(long)]
    python: PathBuf,
    /// The package's version, which must be ours
    #[arg(long)]
    package: String,
    #[command(flatten)]
    resources: ResourceArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    let address = listener.local_addr()?;
    let outcome = match env!("CARGO_PKG_VERSION") {
        own if own != args.package => Err(Failure::Usage(format!(
            "the binary is of version {own}, and the package of {}",
            args.package
        ))),
        _ => args.cluster.attach(
            args.resources.builder().hints(hint),
            &args.resources,
            Some(&args.python),
            |builder| {
                let session = builder.build().map_err(Failure::usage)?;
                let budget = Resources::of(&session).budget;
                let pool = Pool::new(&args.python, if budget.is_tight() { 0 } else { budget.threads });
                Ok(serve(&listener, &session, pool)?)
            },
        ),
    };
    if let Err(Failure::Usage(message) | Failure::Failed(message)) = &outcome {
        refuse(&listener, message)?;
    }
    // The package cannot do this if it has been killed.
    if let Some((socket, folder)) = address.as_pathname().and_then(|socket| Some((socket, socket.parent()?)))
    {
        _ = std::fs::remove_file(socket).and_then(|()| std::fs::remove_dir(folder));
    }
    Ok(())
}
