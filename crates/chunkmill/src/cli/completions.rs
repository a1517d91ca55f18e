//! `chunkmill completions`

use std::io::{self, Write};

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, Failure};

/// Print the script that completes chunkmill's commands and flags in a shell
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  chunkmill completions bash > ~/.local/share/bash-completion/completions/chunkmill"
)]
pub struct Args {
    shell: Shell,
}

pub fn run(args: Args) -> Result<(), Failure> {
    // The generator panics on a closed pipe, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "chunkmill", &mut script);
    Ok(io::stdout().write_all(&script)?)
}
