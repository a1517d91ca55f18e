//! What is known of the values of one column.

use std::collections::HashMap;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::arrow::row::{RowConverter, SortField};

/// A view, and some text behind it.
const TEXT_BYTES: f64 = 40.0;
pub(super) const VIEW_BYTES: f64 = 16.0;
const NULL_SHARE: f64 = 0.05;
/// A column with this many values for each row may be its table's key, for all that an estimate can tell.
const NEARLY_UNIQUE: f64 = 0.7;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Values {
    pub distinct: f64,
    /// Whether that rests on more than the number of rows.
    pub is_known: bool,
    /// How many there were before the filters on other columns.
    pub domain: f64,
    /// Those of the table that it comes from, before any filter.
    pub table_rows: f64,
    /// Whether there is good evidence that no value repeats in that table.
    pub is_key: bool,
    pub range: Option<(f64, f64)>,
    pub null_share: f64,
    /// The memory that one takes.
    pub bytes: f64,
}

impl Values {
    pub fn unknown(data_type: &DataType, rows: f64) -> Self {
        let distinct = if *data_type == DataType::Boolean { rows.min(2.0) } else { rows };
        Self {
            distinct,
            is_known: false,
            domain: distinct,
            table_rows: rows,
            is_key: false,
            range: None,
            null_share: NULL_SHARE,
            bytes: data_type.primitive_width().map_or(TEXT_BYTES, |width| width as f64),
        }
    }

    /// From a sample of a table of `rows`, and from values that bound the others, as far as there are any.
    pub fn observed(
        data_type: &DataType,
        rows: f64,
        sample: Option<&ArrayRef>,
        bounds: Option<&ArrayRef>,
    ) -> Self {
        let mut values = Self::unknown(data_type, rows);
        values.range = bounds.or(sample).and_then(range);
        if let Some(sample) = sample.filter(|sample| !sample.is_empty()) {
            let count = sample.len() as f64;
            values.null_share = sample.logical_null_count() as f64 / count;
            if let Some(texts) = sample.as_string_view_opt() {
                values.bytes = VIEW_BYTES + texts.total_buffer_bytes_used() as f64 / count;
            }
            if let Some((distinct, is_key)) = distinct(sample, rows) {
                (values.distinct, values.is_key) = (distinct, is_key);
            }
        }
        if let Some((least, most)) = values.range.filter(|_| is_whole(data_type)) {
            values.is_key |= most - least + 1.0 == rows;
            // A sample may miss the ends of a column that is sorted, as keys often are.
            if !values.is_key {
                values.distinct = values.distinct.min(most - least + 1.0);
            }
        }
        values.distinct = values.distinct.clamp(1.0, rows);
        Self {
            domain: values.distinct,
            is_known: sample.is_some() || is_whole(data_type) && values.range.is_some(),
            ..values
        }
    }

    /// These values, if they are a function of the `operands`.
    pub fn computed_from<'a>(self, operands: impl Iterator<Item = &'a Self>) -> Self {
        let (distinct, domain) =
            operands.fold((1.0, 1.0), |all, it| (all.0 * it.distinct, all.1 * it.domain));
        Self { distinct: self.distinct.min(distinct), domain: self.domain.min(domain), ..self }
    }

    /// Those that this many rows can hold.
    pub fn within(self, rows: f64) -> Self {
        Self { distinct: self.distinct.min(rows), ..self }
    }

    /// Those that a filter leaves, which passes the share `own` by this column and `all` by all.
    pub fn filtered(self, own: f64, all: f64) -> Self {
        let (domain, repeats) = ((self.domain * own).max(1.0), self.table_rows / self.domain);
        let by_others = (all / own).min(1.0);
        let distinct = domain * (1.0 - (1.0 - by_others).powf(repeats));
        Self { distinct: distinct.max(1.0), domain, ..self }
    }

    /// Those of two branches of a union, which are taken to overlap.
    pub fn united(self, other: Self) -> Self {
        let constants = if other.distinct <= 1.0 { 1.0 } else { 0.0 };
        Self {
            distinct: self.distinct.max(other.distinct) + constants,
            domain: self.domain.max(other.domain) + constants,
            table_rows: self.table_rows + other.table_rows,
            is_key: false,
            range: self.range.zip(other.range).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1))),
            ..self
        }
    }

    /// Those that are left where a join has made them equal to the `other`.
    pub fn shared_with(self, other: Self) -> Self {
        Self { distinct: self.distinct.min(other.distinct), domain: self.domain.min(other.domain), ..self }
    }

    /// Whether both seem to come from one table.
    pub fn is_beside(&self, other: &Self) -> bool {
        self.table_rows == other.table_rows
    }

    /// A column of a larger table that meets what may be a key is taken to refer to it, and so to have no more values.
    fn meeting(self, other: Self) -> Self {
        let may_be_key = other.is_key || other.domain >= NEARLY_UNIQUE * other.table_rows;
        if self.is_key || !may_be_key || other.table_rows >= self.table_rows {
            return self;
        }
        Self {
            distinct: self.distinct.min(other.table_rows),
            domain: self.domain.min(other.table_rows),
            ..self
        }
    }
}

/// How many values a join's key has, so that one pair of rows in this many matches. Each part of it has two sides.
pub(crate) fn key_count(parts: &[[Values; 2]]) -> f64 {
    let counts = parts.iter().map(|&[left, right]| {
        let (left, right) = (left.meeting(right), right.meeting(left));
        left.distinct.max(right.distinct).max(left.domain.min(right.domain))
    });
    // The parts of a key depend on each other: one table has no more combinations of them than rows.
    let most = |side: usize| match parts.iter().all(|part| part[side].is_beside(&parts[0][side])) {
        true => parts.first().map_or(1.0, |part| part[side].table_rows),
        false => f64::MAX,
    };
    counts.clone().product::<f64>().min(most(0)).min(most(1)).max(counts.fold(1.0, f64::max))
}

fn is_whole(data_type: &DataType) -> bool {
    data_type.is_integer() || *data_type == DataType::Date32
}

/// The least and the greatest of some numbers, dates or times, in their own unit.
pub(super) fn range(values: &ArrayRef) -> Option<(f64, f64)> {
    let numbers = match values.data_type() {
        DataType::Date32 | DataType::Timestamp(..) => &cast(values, &DataType::Int64).ok()?,
        other if other.is_numeric() => values,
        _ => return None,
    };
    let numbers = cast(numbers, &DataType::Float64).ok()?;
    let finite = numbers.as_primitive::<Float64Type>().iter().flatten().filter(|number| number.is_finite());
    finite.map(|number| (number, number)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

/// How many values a table of `rows` has, by the estimator of Haas and Stokes, and whether they seem to be its key.
///
/// The sample is made of consecutive rows, so a run of one value counts as one draw.
fn distinct(sample: &ArrayRef, rows: f64) -> Option<(f64, bool)> {
    let converter = RowConverter::new(vec![SortField::new(sample.data_type().clone())]).ok()?;
    let values = converter.convert_columns(std::slice::from_ref(sample)).ok()?;
    let (mut draws, mut runs, mut rises) = (HashMap::with_capacity(sample.len()), 0.0, 0.0);
    let mut last = None;
    for value in &values {
        if last != Some(value) {
            *draws.entry(value).or_insert(0_u32) += 1;
            runs += 1.0;
            rises += f64::from(last < Some(value));
        }
        last = Some(value);
    }
    let (count, seen) = (sample.len() as f64, draws.len() as f64);
    let (once, sampled) =
        (draws.values().filter(|times| **times == 1).count() as f64, (count / rows).min(1.0));
    // Runs that rise only within themselves may be the second column that the table is sorted by.
    let is_key = seen == count && (sampled == 1.0 || rises == count);
    Some((runs * seen / (runs - once + once * sampled), is_key))
}
