//! One row of a task's results over time, averaged down to what a picture can show.

use std::ops::Range;

use chunkmill::tasks::{Axis, Result, StoredTask};

/// About a pixel each.
pub const MAX_COLUMNS: usize = 900;
pub const MAX_ROWS: usize = 550;
/// Each takes 90 bytes of SVG.
pub const MAX_CELLS: usize = 80_000;

pub struct Grid {
    /// Where each column starts, in seconds, and where the last one ends.
    pub time_edges: Vec<f64>,
    /// The same for the rows, along the task's axis.
    pub axis_edges: Vec<f64>,
    /// By column and then row. NaN where there is no value.
    pub cells: Vec<Vec<f64>>,
}

impl Grid {
    /// Reads `row` of the stored ones of `chunks`, one at a time.
    pub fn read(
        stored: &StoredTask,
        chunks: Range<u64>,
        row: usize,
        axis: &Axis,
        angles: bool,
    ) -> Result<Self> {
        let per_row = axis.values.len().div_ceil(MAX_ROWS);
        let rows = axis.values.len().div_ceil(per_row);
        let per_column = (chunks.end - chunks.start).div_ceil(MAX_COLUMNS.min(MAX_CELLS / rows) as u64);
        let starts: Vec<u64> = chunks.clone().step_by(per_column as usize).collect();
        let mut means = vec![vec![Mean::default(); rows]; starts.len()];
        for &chunk in stored.chunks().iter().filter(|chunk| chunks.contains(chunk)) {
            let column = &mut means[((chunk - chunks.start) / per_column) as usize];
            for (index, value) in stored.row(chunk, row)?.into_iter().enumerate() {
                column[index / per_row].add(value, angles);
            }
        }
        let edges = (0..axis.values.len()).step_by(per_row).chain([axis.values.len()]);
        Ok(Self {
            time_edges: starts
                .into_iter()
                .chain([chunks.end])
                .map(|at| stored.run().start_time(at))
                .collect(),
            axis_edges: edges.map(|index| edge(&axis.values, index)).collect(),
            cells: means
                .iter()
                .map(|column| column.iter().map(|mean| mean.value(angles)).collect())
                .collect(),
        })
    }
}

/// Half way between the values before and at `index`. The outer edges are the outer values themselves.
pub fn edge(values: &[f64], index: usize) -> f64 {
    values[index.saturating_sub(1)].midpoint(values[index.min(values.len() - 1)])
}

/// Angles are summed as unit vectors, since -π and π average to π and not to 0.
#[derive(Clone, Copy, Default)]
pub struct Mean {
    along: f64,
    across: f64,
    count: u64,
}

impl Mean {
    pub fn add(&mut self, value: f64, angles: bool) {
        if value.is_finite() {
            let (across, along) = if angles { value.sin_cos() } else { (0.0, value) };
            *self = Self { along: self.along + along, across: self.across + across, count: self.count + 1 };
        }
    }

    pub fn value(&self, angles: bool) -> f64 {
        match self.count {
            0 => f64::NAN,
            _ if angles => self.across.atan2(self.along),
            count => self.along / count as f64,
        }
    }
}
