//! `chunkmill plot`

mod grid;
mod planes;
mod scale;
mod svg;

use std::io::{self, IsTerminal, Write};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use chunkmill::table::output::{OutputFile, printable};
use chunkmill::tasks::{Rows, StoredTask};

use self::grid::Grid;
use self::scale::Scale;
use self::svg::Picture;
use super::Failure;

/// The kernels whose result is the same for a pair in either order.
const SYMMETRIC: [&str; 3] = ["coherence", "cross_power", "phase_locking"];
const MAX_LISTED_PAIRS: usize = 6;

/// Draw one pair's or one channel's results from `chunkmill run`, as SVG
///
/// It shows frequency against time, or for bicoherence and skw the mean over time. Beyond 550 frequencies, or 80,000 values in all, neighbours are averaged. Missing results are grey.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  chunkmill plot results/coh --pair 0,2 -o coh.svg")]
pub struct Args {
    /// The folder of a task's results
    results: PathBuf,
    /// The reference and the compared channel, by index or name [default: the only pair]
    #[arg(long, value_name = "REF,CMP")]
    pair: Option<String>,
    /// For a kernel of channels: the channel, by index or name [default: the only one]
    #[arg(long, conflicts_with = "pair")]
    channel: Option<String>,
    /// Draw only this chunk, or a range such as 10-19
    #[arg(long, value_name = "FIRST[-LAST]", value_parser = chunks)]
    chunks: Option<RangeInclusive<u64>>,
    /// Write to this .svg file [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

fn chunks(text: &str) -> Result<RangeInclusive<u64>, std::num::ParseIntError> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Ok(first.parse()?..=last.parse()?)
}

pub fn run(args: Args) -> Result<(), Failure> {
    let output = args.output.as_deref().unwrap_or(Path::new("-"));
    if output == Path::new("-") && io::stdout().is_terminal() {
        return Err(Failure::usage("name a file for the picture: -o plot.svg"));
    }
    if output.extension().is_some_and(|extension| !extension.eq_ignore_ascii_case("svg")) {
        return Err(Failure::usage("the picture is SVG; end the file's name with .svg"));
    }
    let stored = StoredTask::open(&args.results)?;
    let (task, names) = (stored.task(), stored.run().channel_names());
    let layout = task.layout();
    let axis = layout.axis.as_ref().filter(|axis| axis.values.len() > 1 && layout.rows != Rows::Free);
    let axis = axis.ok_or_else(|| {
        Failure::Usage(format!("{} has no pairs or channels along a frequency or lag to draw", task.kernel()))
    })?;
    let (row, subject) = match (layout.rows, &args.pair, &args.channel) {
        (Rows::Pairs, pair, None) => {
            let row = find_row(&stored, pair.as_deref()).map_err(Failure::Usage)?;
            (row, format!("channels {} and {}", names[task.pairs()[row].0], names[task.pairs()[row].1]))
        }
        (Rows::Pairs, ..) => {
            return Err(Failure::Usage(format!("{} is of pairs; choose a --pair", task.kernel())));
        }
        (_, Some(_), _) => {
            return Err(Failure::Usage(format!("{} is of channels; choose a --channel", task.kernel())));
        }
        (_, None, channel) => {
            let row = find_channel(&stored, channel.as_deref()).map_err(Failure::Usage)?;
            (row, format!("channel {}", names[task.channels()[row]]))
        }
    };
    let is_wanted = |chunk: &u64| args.chunks.as_ref().is_none_or(|wanted| wanted.contains(chunk));
    let chunks: Vec<u64> = stored.chunks().iter().copied().filter(is_wanted).collect();
    let (Some(&first), Some(&last)) = (chunks.first(), chunks.last()) else {
        let which = if args.chunks.is_some() { " for those chunks" } else { "" };
        return Err(Failure::Failed(format!("{} holds no results{which}", args.results.display())));
    };
    let (grid, across) = match &layout.outer_axis {
        None => (Grid::read(&stored, first..last + 1, row, axis, task.kernel() == "cross_phase")?, None),
        Some(outer) if outer.unit == "s" => (planes::along_time(&stored, &chunks, row, [outer, axis])?, None),
        Some(outer) => {
            let (factor, prefix) = svg::unit_prefix(outer);
            let across = format!("{} ({prefix}{})", outer.name, outer.unit);
            (planes::mean(&stored, &chunks, row, [outer, axis], factor)?, Some(across))
        }
    };
    let title = format!("{}: {subject}", task.name());
    let picture = Picture {
        title: printable(&title).into_owned(),
        quantity: if task.kernel() == "cross_phase" { "cross_phase (rad)" } else { task.kernel() },
        scale: Scale::new(task.kernel(), &grid.cells),
        axis,
        grid: &grid,
    };
    let mut file = OutputFile::create(output)?;
    let drawn = across.map_or_else(|| picture.to_svg(), |across| picture.to_svg_across(&across));
    file.write_all(drawn.map_err(Failure::failed)?.as_bytes())?;
    Ok(file.commit()?)
}

/// The row of the results that `pair` names.
fn find_row(stored: &StoredTask, pair: Option<&str>) -> Result<usize, String> {
    let (task, names) = (stored.task(), stored.run().channel_names());
    let pairs = task.pairs();
    let listed =
        pairs.iter().take(MAX_LISTED_PAIRS).map(|(reference, compared)| format!("{reference},{compared}"));
    let more = (pairs.len() > MAX_LISTED_PAIRS).then(|| format!("... ({} in all)", pairs.len()));
    let choices = listed.chain(more).collect::<Vec<_>>().join(" ");
    let Some(pair) = pair else {
        return if pairs.len() == 1 { Ok(0) } else { Err(format!("choose a --pair: {choices}")) };
    };
    let channel = |text| channel_named(names, text);
    let (reference, compared) = pair.split_once(',').ok_or("--pair takes two channels, as in 0,2")?;
    let (reference, compared) = (channel(reference)?, channel(compared)?);
    let row = |wanted| pairs.iter().position(|&pair| pair == wanted);
    match (row((reference, compared)), row((compared, reference))) {
        (Some(row), _) => Ok(row),
        (_, Some(row)) if SYMMETRIC.contains(&task.kernel()) => Ok(row),
        (_, Some(_)) => {
            Err(format!("this pair is stored the other way round: --pair {compared},{reference}"))
        }
        _ => Err(format!("the task has no pair {pair}; it has {choices}")),
    }
}

/// The row of the results that `channel` names.
fn find_channel(stored: &StoredTask, channel: Option<&str>) -> Result<usize, String> {
    let (channels, names) = (stored.task().channels(), stored.run().channel_names());
    let listed = channels.iter().take(MAX_LISTED_PAIRS).map(|&index| names[index].clone());
    let more = (channels.len() > MAX_LISTED_PAIRS).then(|| format!("... ({} in all)", channels.len()));
    let choices = listed.chain(more).collect::<Vec<_>>().join(" ");
    let Some(channel) = channel else {
        return if channels.len() == 1 { Ok(0) } else { Err(format!("choose a --channel: {choices}")) };
    };
    let wanted = channel_named(names, channel)?;
    let row = channels.iter().position(|&index| index == wanted);
    row.ok_or_else(|| format!("the task has no channel {channel}; it has {choices}"))
}

/// As in a config, a name wins over an index that is spelt the same.
fn channel_named(names: &[String], text: &str) -> Result<usize, String> {
    let named = names.iter().position(|name| name == text.trim());
    named.or(text.trim().parse().ok()).ok_or_else(|| format!("no channel is named '{text}'"))
}
