//! Profiles on a terminal. Columns that do not fit side by side go on in a further table, so none is left out.

use unicode_width::UnicodeWidthStr;

use super::profile::{Profile, rounded, shortened};

const GAP: usize = 2;
const LONGEST_NAME: usize = 30;
/// Enough for a timestamp, or any 64-bit integer.
const LONGEST_VALUE: usize = 20;
/// The fewest and the most characters that a histogram is given.
const HISTOGRAM: (usize, usize) = (10, 40);
const LEVELS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

struct Column {
    /// The heading first.
    cells: Vec<String>,
    width: usize,
    is_numeric: bool,
}

pub fn draw(page: &[Profile], width: usize) -> String {
    let Some(first) = page.first() else { return String::new() };
    let column = |heading: &str, is_numeric, cell: &dyn Fn(&Profile) -> String| {
        let cells: Vec<_> = [heading.to_owned()].into_iter().chain(page.iter().map(cell)).collect();
        Column { width: cells.iter().map(|cell| cell.width()).max().unwrap_or(0), cells, is_numeric }
    };
    let value = |text: &str| shortened(text, LONGEST_VALUE);
    let figure = |number: Option<f64>| number.map(rounded).unwrap_or_default();
    let keys = first.group.iter().enumerate();
    let mut names: Vec<_> =
        keys.map(|(key, (name, _))| column(&value(name), false, &|it| value(&it.group[key].1))).collect();
    names.push(column("column", false, &|it| shortened(&it.name, LONGEST_NAME)));

    let mut figures = vec![
        column("type", false, &|it| value(&it.kind)),
        column("count", true, &|it| it.count.to_string()),
        column("nulls", true, &|it| it.nulls.to_string()),
        column("distinct", true, &|it| it.estimate(it.distinct.to_string())),
        column("top", false, &|it| value(&it.top)),
    ];
    let room = width.saturating_sub(span(&names) + span(&figures)).clamp(HISTOGRAM.0, HISTOGRAM.1);
    figures.extend([
        column("histogram", false, &|it| sparkline(it, room)),
        column("min", false, &|it| value(&it.min)),
        column("max", false, &|it| value(&it.max)),
        column("mean", true, &|it| figure(it.mean)),
        column("stddev", true, &|it| figure(it.stddev)),
        column("p25", true, &|it| it.estimate(figure(it.quartiles[0]))),
        column("median", true, &|it| it.estimate(figure(it.quartiles[1]))),
        column("p75", true, &|it| it.estimate(figure(it.quartiles[2]))),
    ]);
    figures.retain(|column| column.cells[1..].iter().any(|cell| !cell.is_empty()));

    let (mut tables, mut rest) = (Vec::new(), &figures[..]);
    while !rest.is_empty() {
        let fits = |&count: &usize| span(&names) + span(&rest[..count]) - GAP <= width;
        let (now, later) = rest.split_at((1..=rest.len()).rfind(fits).unwrap_or(1));
        tables.push(table(&names.iter().chain(now).collect::<Vec<_>>()));
        rest = later;
    }
    tables.join("\n")
}

fn span(columns: &[Column]) -> usize {
    columns.iter().map(|column| column.width + GAP).sum()
}

fn table(columns: &[&Column]) -> String {
    let line = |cell: &dyn Fn(&Column) -> String| {
        let cells: Vec<_> = columns.iter().map(|column| cell(column)).collect();
        format!("{}\n", cells.join(&" ".repeat(GAP)).trim_end())
    };
    let row = |row: usize| {
        line(&|column| {
            let (cell, padding) = (&column.cells[row], " ".repeat(column.width - column.cells[row].width()));
            if column.is_numeric { padding + cell } else { format!("{cell}{padding}") }
        })
    };
    let rule = line(&|column| "─".repeat(column.width));
    [row(0), rule].into_iter().chain((1..columns[0].cells.len()).map(row)).collect()
}

/// Bins are merged to fit, and the least frequent values are left out. Only an empty bin is blank.
fn sparkline(profile: &Profile, room: usize) -> String {
    let merged = if profile.labels.is_empty() { profile.bars.len().div_ceil(room).max(1) } else { 1 };
    let mean = |bins: &[u64]| bins.iter().sum::<u64>() as f64 / bins.len() as f64;
    let heights: Vec<f64> = profile.bars.chunks(merged).take(room).map(mean).collect();
    let tallest = heights.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    heights.iter().map(|height| LEVELS[(height / tallest * 8.0).ceil() as usize]).collect()
}
