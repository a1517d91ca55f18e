//! The commands, a file each, and what they share.

mod allocator;
mod args;
mod chart;
#[cfg_attr(not(feature = "cluster"), path = "no_cluster.rs")]
mod cluster;
mod completions;
mod each;
mod failure;
mod follow;
mod hints;
mod info;
mod interrupt;
mod load;
mod outputs;
mod plot;
mod progress;
mod prompt;
mod python;
mod run;
#[cfg(feature = "cluster")]
mod run_cluster;
mod run_notes;
#[cfg(feature = "cluster")]
mod scheduler;
mod script;
mod send;
mod session;
mod shards;
mod sql;
mod stats;
#[cfg(feature = "cluster")]
mod worker;
mod write_hints;

use clap::{CommandFactory, Parser, Subcommand};
#[cfg(feature = "cluster")]
pub use cluster::serve_if_spawned;
pub use failure::Failure;

/// The fastest way through raw files, inside a memory limit.
///
/// With no command, on a terminal, it opens a prompt for SQL.
#[derive(Parser)]
#[command(name = "chunkmill", version, max_term_width = 110)]
#[command(
    after_help = "Example:\n  chunkmill sql \"SELECT store, sum(units) FROM 'sales/*.csv' GROUP BY store\""
)]
pub struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    /// Draw no progress bar
    #[arg(long, global = true, display_order = 900)]
    no_progress: bool,
}

#[derive(Subcommand)]
enum Command {
    Sql(sql::Args),
    Info(info::Args),
    Stats(stats::Args),
    Load(load::Args),
    Each(Box<each::Args>),
    Run(run::Args),
    Send(send::Args),
    Plot(plot::Args),
    #[cfg(feature = "cluster")]
    Scheduler(scheduler::Args),
    #[cfg(feature = "cluster")]
    Worker(worker::Args),
    Completions(completions::Args),
    #[command(hide = true)]
    PythonSession(python::Args),
}

impl Cli {
    pub fn run(self) -> Result<(), Failure> {
        if self.no_progress {
            progress::disable();
        }
        let Some(command) = self.command else {
            if args::is_interactive() {
                return Self::parse_from(["chunkmill", "sql"]).run();
            }
            return Err(Failure::Usage(format!("name a command\n\n{}", Self::command().render_help())));
        };
        match command {
            Command::Sql(args) => sql::run(args),
            Command::Info(args) => info::run(args),
            Command::Stats(args) => stats::run(args),
            Command::Load(args) => load::run(args),
            Command::Each(args) => each::run(*args),
            Command::Run(args) => run::run(args),
            Command::Send(args) => send::run(args),
            Command::Plot(args) => plot::run(args),
            #[cfg(feature = "cluster")]
            Command::Scheduler(args) => scheduler::run(args),
            #[cfg(feature = "cluster")]
            Command::Worker(args) => worker::run(args),
            Command::Completions(args) => completions::run(args),
            Command::PythonSession(args) => python::run(args),
        }
    }
}
