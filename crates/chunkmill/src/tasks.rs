//! Analysis tasks on a live stream of chunks.
//!
//! A [`Config`] names a source of many channels, and tasks. For each chunk of the source, an [`Analysis`] hands
//! every task to an [`Executor`] and goes on to the next chunk, waiting only for room in a bounded queue. Each
//! task runs its [`Kernel`] and gives the result to a [`Storage`]. A [`Registry`] adds kernels and backends of
//! your own.
//!
//! ```no_run
//! use chunkmill::flow::Pool;
//! use chunkmill::tasks::{Analysis, Config, Mode, Monitor, Registry, open_source};
//!
//! let analysis = Analysis::new(Config::load("analysis.toml")?, &Registry::new(), Mode::Fresh)?;
//! let source = open_source(analysis.config(), |address| eprintln!("listening on {address}"))?;
//! let report = analysis.run(source, &Pool::new(4)?, &Monitor::new())?;
//! println!("{} chunks", report.chunks);
//! # Ok::<(), chunkmill::tasks::BoxError>(())
//! ```

use std::io::{self, IsTerminal};
use std::net::SocketAddr;
use std::path::Path;

pub use chunkmill_tasks::*;

/// Opens the source that `config` names, and waits until it has named its channels.
///
/// For `listen`, `on_listening` is told the address before the wait for a sender.
pub fn open_source(config: &Config, on_listening: impl FnOnce(SocketAddr)) -> Result<Box<dyn Source>> {
    open_source_reporting(config, on_listening, |_| {})
}

/// As [`open_source`], and tells `on_note` of senders that a port turns away, and of silence, cuts and returns.
pub fn open_source_reporting(
    config: &Config,
    on_listening: impl FnOnce(SocketAddr),
    on_note: impl Fn(&str) + Send + 'static,
) -> Result<Box<dyn Source>> {
    let Location::Listen(address) = config.location() else {
        return open_location(config.location(), config.folder(), &config.file_options());
    };
    let listener = Listener::bind(address, config.allowed_senders())?;
    on_listening(listener.address());
    Ok(Box::new(listener.accept(config, on_note)?))
}

/// Opens a source that is not a port. A table needs the `table` feature.
#[doc(hidden)]
pub fn open_location(location: &Location, folder: &Path, options: &FileOptions) -> Result<Box<dyn Source>> {
    const STDIN: &str = "standard input";
    Ok(match location {
        Location::Npy(path) | Location::File(path) => open_file(path, options)?,
        Location::Shots(glob) => {
            return Err(Error::stream(glob, "each of `Config::shots` needs a run of its own"));
        }
        Location::Stdin if io::stdin().is_terminal() => {
            return Err(Error::stream(STDIN, "it is a terminal; pipe an Arrow IPC stream in"));
        }
        Location::Stdin => Box::new(ArrowSource::from_ipc(STDIN, io::stdin(), &options.time_column)?),
        #[cfg(feature = "table")]
        Location::Table(source) => Box::new(open_table(source, folder, &options.time_column)?),
        _ => return Err(Error::stream(folder.display(), "a table source needs the `table` feature")),
    })
}

#[cfg(feature = "table")]
fn open_table(source: &str, folder: &Path, time_column: &TimeColumn) -> Result<ArrowSource> {
    // A column that starts with whole numbers may turn to floats when chunks are stored already.
    let mut options = crate::scan::ReadOptions::default();
    options.sample_all = true;
    // One thread reads the files in the order of their names.
    let session = crate::table::Session::builder().threads(1).read_options(options).base_dir(folder).build();
    let failed = |error| Error::stream(source, error);
    let mut batches = session.and_then(|session| session.source(source)).map_err(failed)?.batches();
    let first = batches.next().ok_or_else(|| Error::stream(source, "it has no columns"))?.map_err(failed)?;
    ArrowSource::new(source, &first.schema(), std::iter::once(Ok(first)).chain(batches), time_column)
}
