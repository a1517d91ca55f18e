//! `chunkmill send`

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use chunkmill::tasks::{self, Location, Pace, Sender};

use super::progress::{self, Bar, counted};
use super::run::note_ignored_columns;
use super::{Failure, interrupt};

/// Replay a signal to a listening `chunkmill run`, as an Arrow IPC stream
///
/// Each channel is a float64 column. The receiver has five seconds to start listening, and slows the sender
/// whenever its queue is full. For a receiver that asks for a token, set CHUNKMILL_TOKEN.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  chunkmill send shot.npy --to 127.0.0.1:9000 --realtime")]
pub struct Args {
    /// An .npy file of shape [channels, samples], or a table source with a numeric column for each channel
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
    /// The .npy file has the shape [samples, channels]
    #[arg(long)]
    transpose: bool,
}

fn rate(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&rate: &f64| rate > 0.0 && rate.is_finite()).ok_or("write a number above 0")
}

pub fn run(args: Args) -> Result<(), Failure> {
    if args.transpose && !matches!(Location::of_path(&args.file, Path::new("")), Location::Npy(_)) {
        return Err(Failure::usage("--transpose applies only to an .npy file"));
    }
    // The stream then lacks its end marker, which tells the receiver that it was cut.
    interrupt::on_interrupt(|| interrupt::exit());
    let mut source = tasks::open_path(&args.file, args.transpose)?;
    note_ignored_columns(&*source);
    let pace = match args.sample_rate {
        Some(rate) => Pace::Rate(rate),
        None if args.realtime => Pace::ReceiverRate,
        None => Pace::Unlimited,
    };
    let sent = Arc::new(AtomicU64::new(0));
    let bar = sending_bar(Arc::clone(&sent), source.total_samples());
    let samples = Sender::connect(&args.to)?.send(&mut *source, pace, |count| sent.store(count, Relaxed))?;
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
