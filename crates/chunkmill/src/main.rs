//! The `chunkmill` command.

mod cli;

use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    allow_many_open_files();
    #[cfg(feature = "cluster")]
    cli::serve_if_spawned();
    let command = cli::Cli::parse();
    command.run().map_or_else(cli::Failure::report, |()| ExitCode::SUCCESS)
}

/// Each spill file and connection takes a descriptor, and the usual soft limit is low.
fn allow_many_open_files() {
    use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};
    _ = getrlimit(RLIMIT_NOFILE)
        .and_then(|(soft, hard)| setrlimit(RLIMIT_NOFILE, hard.min(65_536).max(soft), hard));
}
