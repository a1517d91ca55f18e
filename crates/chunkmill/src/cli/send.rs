//! `chunkmill send`

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use chunkmill::tasks::{self, FileOptions, Location, Pace, Sender, TimeColumn};

use super::progress::{self, Bar, counted};
use super::run_notes::{self, note};
use super::{Failure, interrupt};

/// Replay a signal to a listening `chunkmill run`, as an Arrow IPC stream
///
/// Each channel is a float64 column, and the file's metadata goes along. The receiver has five seconds to start listening, and slows the sender
/// whenever its queue is full. For a receiver that asks for a token, set CHUNKMILL_TOKEN.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  chunkmill send shot.npy --to 127.0.0.1:9000 --realtime")]
pub struct Args {
    /// An HDF5, .npy, .npz, WAV or Arrow file, raw samples, or a table source with a numeric column for each channel
    file: String,
    /// The receiver's address
    #[arg(long, value_name = "HOST:PORT")]
    to: String,
    /// Send no faster than the signal was sampled, by the receiver's sample_rate
    #[arg(long)]
    realtime: bool,
    /// Send this many samples a second, whatever the receiver's sample_rate
    #[arg(long, value_name = "HZ", value_parser = rate)]
    sample_rate: Option<f64>,
    /// Start at this sample, as an instrument does that has carried on
    #[arg(long, value_name = "N", default_value_t = 0)]
    first_sample: u64,
    /// After a cut, try to go on for this long
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = humantime::parse_duration)]
    reconnect: Duration,
    /// The arrays of an HDF5 or .npz file to send, such as 'ECEI/*/Voltage'
    #[arg(long, value_name = "PATH")]
    dataset: Vec<String>,
    /// The array has the shape [samples, channels]
    #[arg(long)]
    transpose: bool,
    /// The file holds raw samples of this type, such as int16
    #[arg(long, value_name = "TYPE", requires = "channels")]
    dtype: Option<String>,
    /// The number of raw samples in a frame
    #[arg(long, value_name = "N", requires = "dtype")]
    channels: Option<NonZeroUsize>,
    /// The bytes before the first raw sample
    #[arg(long, value_name = "N", requires = "dtype")]
    header_bytes: Option<u64>,
}

fn rate(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&rate: &f64| rate > 0.0 && rate.is_finite()).ok_or("write a number above 0")
}

pub fn run(args: Args) -> Result<(), Failure> {
    let Args { dataset, transpose, dtype, channels, .. } = args;
    let (header_bytes, time_column) = (args.header_bytes.unwrap_or(0), TimeColumn::Find);
    let mut options = FileOptions { dataset, transpose, dtype, channels, header_bytes, time_column };
    let location = Location::of_path_with(&args.file, Path::new(""), &options);
    match location {
        Location::Shots(_) => return Err(Failure::usage("send takes one shot, not a glob")),
        _ if transpose && location.file().is_none() => {
            return Err(Failure::usage("--transpose applies only to an array"));
        }
        // The receiver's config says which column counts the time.
        Location::Table(_) | Location::Stdin => options.time_column = TimeColumn::Absent,
        _ => {}
    }
    // The stream then lacks its end marker, which tells the receiver that it was cut.
    interrupt::on_interrupt(|| interrupt::exit());
    let mut source = tasks::open_location(&location, Path::new(""), &options)?;
    run_notes::of_columns(&*source);
    let pace = match args.sample_rate {
        Some(rate) => Pace::Rate(rate),
        None if args.realtime => Pace::ReceiverRate,
        None => Pace::Unlimited,
    };
    let sent = Arc::new(AtomicU64::new(0));
    let bar = sending_bar(Arc::clone(&sent), source.total_samples());
    let sender =
        Sender { address: args.to, pace, first_sample: args.first_sample, reconnect: args.reconnect };
    let samples = sender.send(&mut *source, |count| sent.store(count, Relaxed), note)?;
    drop(bar);
    let channels = counted(source.channels().len() as u64, "channel");
    progress::say(&format!("sent {channels} of {}", counted(samples, "sample")));
    Ok(())
}

fn sending_bar(sent: Arc<AtomicU64>, total: Option<u64>) -> Bar {
    Bar::start(move |bar| {
        bar.set_style(progress::style(match total {
            Some(_) => "[{bar:30}] {human_pos} of {human_len} samples, {eta} left",
            None => "{spinner} {human_pos} samples",
        }));
        bar.set_length(total.unwrap_or(u64::MAX));
        bar.set_position(sent.load(Relaxed));
    })
}
