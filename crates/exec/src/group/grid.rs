//! A short cut to the groups of keys whose columns each have few values: dictionary codes, or integers close together.
//!
//! Such a key is a cell of a grid, which remembers its group. Only the first row of each cell is hashed and compared.

use std::sync::Weak;

use datafusion::arrow::array::{Array, ArrayRef, UInt32Array};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::take_arrays;
use datafusion::arrow::datatypes::{ArrowNativeType, DataType};
use datafusion::common::Result;

use crate::codes::Codes;
use crate::lanes::values_as;

/// A grid is drawn anew for each dictionary, so it must have far fewer cells than a row group has rows.
const MOST_CELLS: usize = 32 << 10;
/// Fewer rows are quicker to hash.
const LEAST_ROWS: usize = 256;
/// After this many batches in a row that fit no grid, only every so many is tried.
const PATIENCE: usize = 16;

#[derive(Default)]
pub(super) struct Grid {
    axes: Vec<Axis>,
    /// A group plus one, or 0 if no row has come.
    cells: Vec<u32>,
    misfits: usize,
}

/// One column. Its last place is for null.
#[derive(Clone)]
struct Axis {
    dictionary: Option<Weak<dyn Array>>,
    least: i64,
    places: usize,
}

impl Axis {
    fn is_like(&self, other: &Self) -> bool {
        let address = |axis: &Self| axis.dictionary.as_ref().map(|it| it.as_ptr().cast::<()>());
        address(self) == address(other) && (self.least, self.places) == (other.least, other.places)
    }

    /// `known`, or an axis that has room for `column` too. It moves each row to its cell in a grid that has this axis.
    fn add(known: Option<&Self>, column: &ArrayRef, cells: &mut [u32]) -> Option<Self> {
        let nulls = column.nulls().filter(|nulls| nulls.null_count() > 0);
        match column.data_type() {
            DataType::Int64 => Self::of_integers(known, &values_as::<i64>(column), nulls, cells),
            DataType::Int32 | DataType::Date32 => {
                Self::of_integers(known, &values_as::<i32>(column), nulls, cells)
            }
            _ => {
                let Codes { codes, dictionary, entries } =
                    Codes::of(column).filter(|it| it.entries < MOST_CELLS)?;
                let axis = Self { dictionary: Some(dictionary), least: 0, places: entries + 1 };
                axis.place(codes.values(), nulls, cells);
                Some(axis)
            }
        }
    }

    fn of_integers<T: ArrowNativeType + Into<i64>>(
        known: Option<&Self>,
        values: &[T],
        nulls: Option<&NullBuffer>,
        cells: &mut [u32],
    ) -> Option<Self> {
        let ends =
            known.map_or((i64::MAX, i64::MIN), |axis| (axis.least, axis.least + (axis.places - 2) as i64));
        // Unlike a search for the ends, this is vectorised.
        let margins = |value: i64| value.wrapping_sub(ends.0) | ends.1.wrapping_sub(value);
        let is_within =
            known.is_some() && values.iter().fold(0, |all, &value| all | margins(value.into())) >= 0;
        let widened = |(least, most): (i64, i64), value: T| (least.min(value.into()), most.max(value.into()));
        let (least, most) = match nulls {
            _ if is_within => ends,
            None => values.iter().copied().fold(ends, widened),
            Some(nulls) => nulls.valid_indices().map(|row| values[row]).fold(ends, widened),
        };
        let span = usize::try_from(most.checked_sub(least)?).ok().filter(|&span| span < MOST_CELLS)?;
        let axis = Self { dictionary: None, least, places: span + 2 };
        axis.place(values, nulls, cells);
        Some(axis)
    }

    fn place<T: Copy + Into<i64>>(&self, values: &[T], nulls: Option<&NullBuffer>, cells: &mut [u32]) {
        let places = self.places as u32;
        let own = |value: T| (value.into() as u32).wrapping_sub(self.least as u32);
        for (cell, &value) in cells.iter_mut().zip(values) {
            *cell = cell.wrapping_mul(places).wrapping_add(own(value));
        }
        if let Some(nulls) = nulls {
            for row in (!nulls.inner()).set_indices() {
                cells[row] = cells[row].wrapping_sub(own(values[row])).wrapping_add(places - 1);
            }
        }
    }
}

impl Grid {
    pub fn bytes(&self) -> usize {
        size_of_val(&self.cells[..])
    }

    /// The cell of each row, if the keys fit a grid.
    fn cells_of(&mut self, keys: &[ArrayRef]) -> Option<Vec<u32>> {
        let rows = keys.first()?.len();
        self.misfits += 1;
        if rows < LEAST_ROWS || self.misfits > PATIENCE && !self.misfits.is_multiple_of(PATIENCE) {
            return None;
        }
        let (mut cells, mut axes, mut count) = (vec![0; rows], Vec::new(), 1);
        for (at, column) in keys.iter().enumerate() {
            axes.push(Axis::add(self.axes.get(at), column, &mut cells)?);
            count = Some(count * axes[at].places).filter(|&count| count <= MOST_CELLS)?;
        }
        if self.axes.is_empty() || !axes.iter().zip(&self.axes).all(|(new, old)| new.is_like(old)) {
            (self.axes, self.cells) = (axes, vec![0; count]);
        }
        self.misfits = 0;
        Some(cells)
    }

    /// Replaces `groups` by those of the rows. `search` does that for any rows, and is given as few as can be.
    pub fn intern(
        &mut self,
        keys: &[ArrayRef],
        rows: usize,
        groups: &mut Vec<usize>,
        search: impl FnOnce(&[ArrayRef], usize, &mut Vec<usize>) -> Result<()>,
    ) -> Result<()> {
        let Some(cells) = self.cells_of(keys) else { return search(keys, rows, groups) };
        let look_up = |known: &[u32], groups: &mut Vec<usize>| {
            let mut all = 0;
            groups.resize(rows, 0);
            for (group, &cell) in groups.iter_mut().zip(&cells) {
                *group = (known[cell as usize] as usize).wrapping_sub(1);
                all |= *group;
            }
            all != usize::MAX
        };
        if look_up(&self.cells, groups) {
            return Ok(());
        }
        let (mut firsts, mut count) = (vec![0; rows], 0);
        for (&cell, row) in cells.iter().zip(0..) {
            let known = &mut self.cells[cell as usize];
            firsts[count] = row;
            count += usize::from(*known == 0);
            *known = (*known).max(1);
        }
        firsts.truncate(count);
        let firsts = UInt32Array::from(firsts);
        search(&take_arrays(keys, &firsts, None)?, count, groups)?;
        for (&row, &group) in firsts.values().iter().zip(&*groups) {
            self.cells[cells[row as usize] as usize] = group as u32 + 1;
        }
        look_up(&self.cells, groups);
        Ok(())
    }
}
