//! What a kernel returns, and what its rows and columns mean.

use serde::{Deserialize, Serialize};

use crate::BoxError;

/// What each row of a task's results stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Rows {
    /// One of [`TaskInfo::pairs`](crate::TaskInfo::pairs).
    Pairs,
    /// One of [`TaskInfo::channels`](crate::TaskInfo::channels).
    Channels,
    /// Whatever the kernel likes, in any number.
    Free,
}

/// The coordinate along the columns of a task's results.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Axis {
    /// For example `frequency`.
    pub name: String,
    /// For example `Hz`.
    pub unit: String,
    /// One finite value per column.
    pub values: Vec<f64>,
}

/// The shape that a kernel promises for its results. Storage records it once, before any result.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Layout {
    /// What the rows stand for.
    pub rows: Rows,
    /// What the columns stand for, unless each [`Output`] names them.
    pub axis: Option<Axis>,
    /// For results of three dimensions, what the one between the rows and the columns stands for. The result of a
    /// short chunk may lack its end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outer_axis: Option<Axis>,
}

impl Layout {
    /// A layout without an axis.
    pub fn new(rows: Rows) -> Self {
        Self { rows, axis: None, outer_axis: None }
    }

    /// Gives the columns a coordinate.
    #[must_use]
    pub fn axis(mut self, name: &str, unit: &str, values: Vec<f64>) -> Self {
        self.axis = Some(Axis { name: name.to_owned(), unit: unit.to_owned(), values });
        self
    }

    /// Gives the middle one of three dimensions a coordinate.
    #[must_use]
    pub fn outer_axis(mut self, name: &str, unit: &str, values: Vec<f64>) -> Self {
        self.outer_axis = Some(Axis { name: name.to_owned(), unit: unit.to_owned(), values });
        self
    }

    /// The coordinates after the rows, the outermost first.
    pub(crate) fn axes(&self) -> impl Iterator<Item = &Axis> {
        self.outer_axis.iter().chain(&self.axis)
    }
}

/// One task's result for one chunk: an array of numbers, mostly a matrix, row after row.
#[derive(Debug, Clone, PartialEq)]
pub struct Output {
    dimensions: Vec<usize>,
    names: Option<Vec<String>>,
    values: Vec<f64>,
}

impl Output {
    /// Rows of `width` values.
    pub fn new(width: usize, values: Vec<f64>) -> Result<Self, BoxError> {
        if values.len().checked_rem(width) != Some(0) {
            return Err(format!("{} values do not make rows of {width}", values.len()).into());
        }
        Self::with_shape(vec![values.len() / width, width], values)
    }

    /// An array of up to 32 dimensions, of which the last varies fastest.
    pub fn with_shape(dimensions: Vec<usize>, values: Vec<f64>) -> Result<Self, BoxError> {
        let count = dimensions.iter().rev().try_fold(1_usize, |count, &extent| count.checked_mul(extent));
        if count != Some(values.len()) || dimensions.len() > 32 {
            return Err(
                format!("{} values do not make an array of shape {dimensions:?}", values.len()).into()
            );
        }
        Ok(Self { dimensions, names: None, values })
    }

    /// Rows with a value for each of `names`, which must be the same for every chunk.
    pub fn named(
        names: impl IntoIterator<Item = impl Into<String>>,
        values: Vec<f64>,
    ) -> Result<Self, BoxError> {
        let names: Vec<String> = names.into_iter().map(Into::into).collect();
        Ok(Self { names: Some(names.clone()), ..Self::new(names.len(), values)? })
    }

    /// The number of rows, and of values in each.
    pub fn shape(&self) -> (usize, usize) {
        let (rows, others) = self.dimensions.split_first().unwrap_or((&1, &[]));
        (*rows, others.iter().rev().product())
    }

    /// The length of each dimension.
    pub fn dimensions(&self) -> &[usize] {
        &self.dimensions
    }

    /// The names of the columns, if they have any.
    pub fn names(&self) -> Option<&[String]> {
        self.names.as_deref()
    }

    /// The values, row after row.
    pub fn values(&self) -> &[f64] {
        &self.values
    }
}
