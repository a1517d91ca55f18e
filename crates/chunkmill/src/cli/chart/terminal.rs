//! Charts made of characters.

use unicode_width::UnicodeWidthStr;

use super::{Chart, Series, extent};
use crate::cli::stats::profile::{Profile, rounded, shortened};

const EIGHTHS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
const LONGEST_LABEL: usize = 32;
const LEAST_ROOM: usize = 10;
const LINE_ROWS: usize = 12;
const MOST_BINS: usize = 20;
/// The bit of each dot in a Braille character, by its row and column.
const DOTS: [[u32; 2]; 4] = [[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]];
const NO_DOTS: u32 = 0x2800;

pub fn draw(chart: &Chart, width: usize) -> String {
    let panels: Vec<String> = match chart {
        Chart::Bars { labels, lengths } => vec![bars(labels, lengths, width)],
        Chart::Lines { along, series } => series.iter().map(|series| line(along, series, width)).collect(),
        Chart::Histograms(profiles) => profiles.iter().map(|profile| histogram(profile, width)).collect(),
    };
    panels.join("\n")
}

fn widest(texts: &[String]) -> usize {
    texts.iter().map(|text| text.width()).max().unwrap_or(0)
}

fn pad(text: &str, width: usize) -> String {
    " ".repeat(width.saturating_sub(text.width()))
}

fn bars(labels: &[String], Series { name, values, texts }: &Series, width: usize) -> String {
    let labels: Vec<_> = labels.iter().map(|label| shortened(label, LONGEST_LABEL)).collect();
    let (left, right) = (widest(&labels), widest(texts));
    let room = width.saturating_sub(left + right + 4).max(LEAST_ROOM) as f64;
    let (low, high) = extent(values.iter().flatten().copied().chain([0.0]));
    let zero = (-low / (high - low) * room).ceil() as usize;
    let rows = labels.iter().zip(values).zip(texts).map(|((label, value), text)| {
        let eighths = (value.unwrap_or(0.0) / (high - low) * room * 8.0).round() as isize;
        let bar = match eighths.unsigned_abs() {
            length if eighths < 0 => {
                " ".repeat(zero.saturating_sub(length.div_ceil(8))) + &"█".repeat(length.div_ceil(8))
            }
            length => " ".repeat(zero) + &"█".repeat(length / 8) + EIGHTHS[length % 8],
        };
        format!("{label}{}  {}{text} {bar}", pad(label, left), pad(text, right)).trim_end().to_owned() + "\n"
    });
    format!("{name}\n") + &rows.collect::<String>()
}

fn histogram(profile: &Profile, width: usize) -> String {
    let merged = if profile.labels.is_empty() { profile.bars.len().div_ceil(MOST_BINS).max(1) } else { 1 };
    let counts: Vec<u64> = profile.bars.chunks(merged).map(|bins| bins.iter().sum()).collect();
    let label = |at: usize| match profile.span {
        _ if !profile.labels.is_empty() => profile.labels[at].clone(),
        Some((from, to)) => {
            format!("≥ {}", rounded(from + (to - from) * (at * merged) as f64 / profile.bars.len() as f64))
        }
        None if at == 0 => profile.min.clone(),
        None if at + 1 == counts.len() => profile.max.clone(),
        None => String::new(),
    };
    let heights = Series {
        name: format!("{}: {} values, {} null", profile.name, profile.count, profile.nulls),
        values: counts.iter().map(|&count| Some(count as f64)).collect(),
        texts: counts.iter().map(|count| profile.estimate(count.to_string())).collect(),
    };
    bars(&(0..counts.len()).map(label).collect::<Vec<_>>(), &heights, width)
}

fn line(along: &Series, series: &Series, width: usize) -> String {
    let rows = along.ascending();
    let (xs, ys) =
        (extent(rows.iter().map(|row| row.1)), extent(rows.iter().filter_map(|row| series.values[row.0])));
    let marks = [rounded(ys.1), rounded(ys.0)];
    let left = widest(&marks);
    let room = width.saturating_sub(left + 3).max(LEAST_ROOM);
    let scaled =
        |value: f64, (low, high): (f64, f64), dots: usize| (value - low) / (high - low) * (dots - 1) as f64;
    let (mut cells, mut previous) = (vec![vec![NO_DOTS; room]; LINE_ROWS], None);
    for &(row, x) in &rows {
        let point =
            series.values[row].map(|y| (scaled(x, xs, 2 * room), scaled(y, (ys.1, ys.0), 4 * LINE_ROWS)));
        if let Some((x, y)) = point {
            let (from_x, from_y): (f64, f64) = previous.unwrap_or((x, y));
            let steps = (x - from_x).abs().max((y - from_y).abs()).ceil().max(1.0);
            for share in (0..=steps as usize).map(|step| step as f64 / steps) {
                let [x, y] = [from_x + (x - from_x) * share, from_y + (y - from_y) * share]
                    .map(|it| it.round() as usize);
                cells[y / 4][x / 2] |= DOTS[y % 4][x % 2];
            }
        }
        previous = point;
    }
    let mut text = format!("{} by {}\n", series.name, along.name);
    for (at, cells) in cells.iter().enumerate() {
        let mark = if at == 0 {
            &*marks[0]
        } else if at + 1 == LINE_ROWS {
            &*marks[1]
        } else {
            ""
        };
        let dots: String = cells
            .iter()
            .map(|&cell| char::from_u32(cell).filter(|_| cell != NO_DOTS).unwrap_or(' '))
            .collect();
        text += &format!("{}{mark} │{}\n", pad(mark, left), dots.trim_end());
    }
    let [first, last] = [rows.first(), rows.last()].map(|row| row.map_or("", |row| &along.texts[row.0]));
    let (indent, gap) = (" ".repeat(left + 1), pad(last, room.saturating_sub(first.width() + 1)));
    text + &format!("{indent}└{}\n{indent} {first} {gap}{last}\n", "─".repeat(room))
}
