//! Results with two axes in each row, averaged down to what a picture can show.

use chunkmill::tasks::{Axis, Result, StoredTask};

use super::grid::{Grid, MAX_CELLS, MAX_COLUMNS, MAX_ROWS, Mean, edge};

/// Reads `row` of `chunks`, whose outer axis is a time within the chunk, and lays them end to end.
pub fn along_time(
    stored: &StoredTask,
    chunks: &[u64],
    row: usize,
    [outer, axis]: [&Axis; 2],
) -> Result<Grid> {
    let (first, segments) = (chunks[0], outer.values.len() as u64);
    let count = (chunks[chunks.len() - 1] + 1 - first).saturating_mul(segments);
    // A segment reaches half way to its neighbours, and the outer ones to the ends of their chunk.
    let start = |place: u64| {
        let (chunk, segment) = (first + place / segments, (place % segments) as usize);
        stored.run().start_time(chunk) + if segment == 0 { 0.0 } else { edge(&outer.values, segment) }
    };
    read(stored, chunks, row, axis, count, |chunk| (chunk - first) * segments, start)
}

/// Reads `row` of `chunks`, and takes their mean. The outer axis runs across, in units of `factor`.
pub fn mean(
    stored: &StoredTask,
    chunks: &[u64],
    row: usize,
    [outer, axis]: [&Axis; 2],
    factor: f64,
) -> Result<Grid> {
    let start = |place: u64| edge(&outer.values, place as usize) / factor;
    read(stored, chunks, row, axis, outer.values.len() as u64, |_| 0, start)
}

/// There are `count` places across. A chunk's plane begins at `place_of` it, and each place at its `start`.
fn read(
    stored: &StoredTask,
    chunks: &[u64],
    row: usize,
    axis: &Axis,
    count: u64,
    place_of: impl Fn(u64) -> u64,
    start: impl Fn(u64) -> f64,
) -> Result<Grid> {
    let width = axis.values.len();
    let per_row = width.div_ceil(MAX_ROWS);
    let rows = width.div_ceil(per_row);
    let per_column = count.div_ceil(MAX_COLUMNS.min(MAX_CELLS / rows) as u64);
    let mut means = vec![vec![Mean::default(); rows]; count.div_ceil(per_column) as usize];
    for &chunk in chunks {
        for (place, values) in (place_of(chunk)..count).zip(stored.row(chunk, row)?.chunks(width)) {
            let column = &mut means[(place / per_column) as usize];
            values.iter().enumerate().for_each(|(index, &value)| column[index / per_row].add(value, false));
        }
    }
    Ok(Grid {
        time_edges: (0..count).step_by(per_column as usize).chain([count]).map(start).collect(),
        axis_edges: (0..width)
            .step_by(per_row)
            .chain([width])
            .map(|index| edge(&axis.values, index))
            .collect(),
        cells: means.iter().map(|column| column.iter().map(|mean| mean.value(false)).collect()).collect(),
    })
}
