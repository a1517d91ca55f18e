//! `chunkmill plot`

mod grid;
mod scale;
mod svg;

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use chunkmill::table::output::{OutputFile, printable};
use chunkmill::tasks::StoredTask;

use self::grid::Grid;
use self::scale::Scale;
use self::svg::Picture;
use super::Failure;

/// The kernels whose result is the same for a pair in either order.
const SYMMETRIC: [&str; 3] = ["coherence", "cross_power", "phase_locking"];
const MAX_LISTED_PAIRS: usize = 6;

/// Draw one pair's results from `chunkmill run`, frequency against time, as SVG
///
/// Beyond 550 frequencies, or 80,000 values in all, neighbours are averaged. Missing results are grey.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  chunkmill plot results/coh --pair 0,2 -o coh.svg")]
pub struct Args {
    /// The folder of a task's results
    results: PathBuf,
    /// The reference and the compared channel, by index or name [default: the only pair]
    #[arg(long, value_name = "REF,CMP")]
    pair: Option<String>,
    /// Write to this .svg file [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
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
    let axis = task.layout().axis.as_ref().filter(|axis| axis.values.len() > 1 && !task.pairs().is_empty());
    let axis = axis.ok_or_else(|| {
        Failure::Usage(format!("{} has no pairs along a frequency or lag to draw", task.kernel()))
    })?;
    let row = find_row(&stored, args.pair.as_deref()).map_err(Failure::Usage)?;
    let (Some(&first), Some(&last)) = (stored.chunks().first(), stored.chunks().last()) else {
        return Err(Failure::Failed(format!("{} holds no results", args.results.display())));
    };
    let grid = Grid::read(&stored, first..last + 1, row, axis, task.kernel() == "cross_phase")?;
    let (reference, compared) = task.pairs()[row];
    let title = format!("{}: channels {} and {}", task.name(), names[reference], names[compared]);
    let picture = Picture {
        title: printable(&title).into_owned(),
        quantity: if task.kernel() == "cross_phase" { "cross_phase (rad)" } else { task.kernel() },
        scale: Scale::new(task.kernel(), &grid.cells),
        axis,
        grid: &grid,
    };
    let mut file = OutputFile::create(output)?;
    file.write_all(picture.to_svg().map_err(Failure::failed)?.as_bytes())?;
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
    // As in a config, a name wins over an index that is spelt the same.
    let channel = |text: &str| {
        let named = names.iter().position(|name| name == text.trim());
        named.or(text.trim().parse().ok()).ok_or_else(|| format!("no channel is named '{text}'"))
    };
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
