//! Applying a scan's filters one after the other, each to the rows that the others have left.
//!
//! A column is read when a filter first needs it, and only in those rows. The filters that drop most for their
//! time go first. Those of joins and top-N are hints: the plan is right without them, so they rest while they drop few.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Instant;

use datafusion::arrow::array::{
    Array, ArrayRef, RecordBatch, RecordBatchOptions, UInt32Array, new_null_array,
};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::common::cast::as_boolean_array;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExpr, split_conjunction};
use datafusion::physical_expr_common::physical_expr::is_volatile;

use crate::decode::Values;

pub(super) type Filter = Arc<dyn PhysicalExpr>;

/// How many rows pass between looks at the order of the filters, and how many a hint is judged by.
const REVIEW_ROWS: usize = 32 << 10;
const JUDGED_ROWS: usize = 2 << 10;
/// A hint that keeps more than this share costs more than it saves.
const MOST_KEPT_PERCENT: usize = 75;
/// It then rests for this many rows at first, and twice as long each time.
const REST_ROWS: std::ops::Range<usize> = 8 << 10..512 << 10;

/// A batch whose columns are read when they are asked for.
pub(super) trait Deferred {
    /// A column in the rows of `picks`, which ascend, or else in all. Each is asked for once.
    fn column(&mut self, column: usize, picks: Option<&[u32]>) -> crate::Result<Values>;
}

impl Deferred for &[ArrayRef] {
    fn column(&mut self, column: usize, picks: Option<&[u32]>) -> crate::Result<Values> {
        Ok(Values::Plain(self[column].clone())
            .pick(picks)
            .map_err(datafusion::common::DataFusionError::from)?)
    }
}

pub(super) struct Sieve {
    terms: Vec<Term>,
    /// For each column, the last of the terms that needs it, or `usize::MAX` if the caller does.
    last_uses: foldhash::HashMap<usize, usize>,
    unreviewed_rows: usize,
}

/// The rows that passed, unless all did, and the columns that were read for that.
pub(super) struct Sifted {
    pub picks: Option<Vec<u32>>,
    pub columns: foldhash::HashMap<usize, Values>,
}

/// The conditions on one set of columns.
pub(super) struct Term {
    pub columns: Vec<usize>,
    schema: SchemaRef,
    conditions: Vec<Filter>,
    is_volatile: bool,
    hint: Option<Hint>,
    verdicts: Option<Verdicts>,
    nanos: f64,
    dropped: f64,
}

#[derive(Default)]
struct Hint {
    tested: usize,
    kept: usize,
    rest_left: usize,
    last_rest: usize,
}

/// Which values of a dictionary pass, once it has been met in enough rows to be worth testing.
struct Verdicts {
    dictionary: Weak<dyn Array>,
    rows: usize,
    /// One more for null. `None` also if some value cannot be tested, since no row need have it.
    passes: Option<Vec<bool>>,
    is_tried: bool,
}

fn columns_of(filter: &Filter) -> Vec<usize> {
    let mut columns: Vec<usize> = collect_columns(filter).iter().map(Column::index).collect();
    columns.sort_unstable();
    columns.dedup();
    columns
}

/// `filter` with each column at the position that `place` gives it in `schema`.
pub(super) fn renumbered(filter: &Filter, schema: &Schema, place: impl Fn(usize) -> usize) -> Result<Filter> {
    let renumber = |part: Filter| match part.downcast_ref::<Column>().map(|column| place(column.index())) {
        Some(at) => Ok(Transformed::yes(Arc::new(Column::new(schema.field(at).name(), at)) as Filter)),
        None => Ok(Transformed::no(part)),
    };
    filter.clone().transform_up(renumber).data()
}

/// The terms of a filter, with conditions on the same columns together.
pub(super) fn terms(filter: Option<&Filter>, schema: &Schema) -> Result<Vec<Term>> {
    let mut grouped = BTreeMap::<_, Vec<&Filter>>::new();
    for condition in filter.into_iter().flat_map(split_conjunction) {
        grouped.entry((is_volatile(condition), columns_of(condition))).or_default().push(condition);
    }
    grouped.into_iter().map(|((_, columns), conditions)| Term::new(columns, &conditions, schema)).collect()
}

impl Sieve {
    /// The caller wants the columns that are `kept`, if a filter has read them.
    pub fn new(filter: Option<&Filter>, hints: &[Filter], schema: &Schema, kept: &[usize]) -> Result<Self> {
        let mut terms = terms(filter, schema)?;
        for hint in hints {
            terms.push(Term { hint: Some(Hint::default()), ..Term::new(columns_of(hint), &[hint], schema)? });
        }
        let has_text = |term: &Term| term.schema.fields().iter().any(|it| !it.data_type().is_primitive());
        terms.sort_by_key(|term| (term.is_volatile, term.columns.len(), has_text(term)));
        let last_uses = kept.iter().map(|&column| (column, usize::MAX)).collect();
        let mut sieve = Self { terms, last_uses, unreviewed_rows: REVIEW_ROWS / 4 * 3 };
        sieve.find_last_uses();
        Ok(sieve)
    }

    fn find_last_uses(&mut self) {
        for (position, term) in self.terms.iter().enumerate() {
            for &column in &term.columns {
                let last = self.last_uses.entry(column).or_default();
                *last = if *last == usize::MAX { usize::MAX } else { position };
            }
        }
    }

    fn review(&mut self) {
        // A term that no row has reached stays behind those that keep rows from it.
        let price = |term: &Term| if term.nanos > 0.0 { term.nanos / (term.dropped + 1.0) } else { f64::MAX };
        self.terms.sort_by(|a, b| a.is_volatile.cmp(&b.is_volatile).then(price(a).total_cmp(&price(b))));
        for term in &mut self.terms {
            (term.nanos, term.dropped) = (term.nanos * 0.875, term.dropped * 0.875);
        }
        self.unreviewed_rows = 0;
        self.find_last_uses();
    }

    pub fn sift(&mut self, batch: &mut dyn Deferred, rows: usize) -> crate::Result<Sifted> {
        self.unreviewed_rows += rows;
        if self.unreviewed_rows >= REVIEW_ROWS + rows {
            self.review();
        }
        let (mut sifted, mut left) = (Sifted { picks: None, columns: Default::default() }, rows);
        for (position, term) in self.terms.iter_mut().enumerate() {
            if left == 0 || term.hint.as_mut().is_some_and(|hint| hint.rests(rows)) {
                continue;
            }
            let (start, mut operands) = (Instant::now(), Vec::with_capacity(term.columns.len()));
            for &column in &term.columns {
                let known = sifted.columns.remove(&column);
                operands.push(known.map_or_else(|| batch.column(column, sifted.picks.as_deref()), Ok)?);
            }
            let passed = match term.test(&mut operands, left) {
                // The operator that gave it may never see the row that it fails on.
                Err(_) if term.hint.is_some() => None,
                passed => passed?,
            };
            let operands = term.columns.iter().copied().zip(operands);
            sifted.columns.extend(operands.filter(|(column, _)| self.last_uses[column] > position));
            let kept = passed.as_ref().map_or(left, Vec::len);
            if let Some(passed) = passed {
                sifted.narrow(passed)?;
            }
            if let Some(hint) = &mut term.hint {
                hint.judge(left, kept);
            }
            term.nanos += start.elapsed().as_nanos() as f64;
            term.dropped += (left - kept) as f64;
            left = kept;
        }
        Ok(sifted)
    }
}

impl Sifted {
    /// Keeps the rows that have these places among those that are left.
    fn narrow(&mut self, passed: Vec<u32>) -> Result<()> {
        if !self.columns.is_empty() {
            let rows = UInt32Array::from(passed.clone());
            for values in self.columns.values_mut() {
                *values = values.take(&rows)?;
            }
        }
        self.picks = Some(match &self.picks {
            Some(picks) => passed.into_iter().map(|place| picks[place as usize]).collect(),
            None => passed,
        });
        Ok(())
    }
}

impl Hint {
    fn rests(&mut self, rows: usize) -> bool {
        let is_resting = self.rest_left > 0;
        self.rest_left = self.rest_left.saturating_sub(rows);
        is_resting
    }

    fn judge(&mut self, tested: usize, kept: usize) {
        (self.tested, self.kept) = (self.tested + tested, self.kept + kept);
        if self.tested >= JUDGED_ROWS {
            let is_idle = self.kept * 100 > self.tested * MOST_KEPT_PERCENT;
            let rest = if is_idle { (2 * self.last_rest).clamp(REST_ROWS.start, REST_ROWS.end) } else { 0 };
            *self = Self { tested: 0, kept: 0, rest_left: rest, last_rest: rest };
        }
    }
}

impl Term {
    fn new(columns: Vec<usize>, conditions: &[&Filter], schema: &Schema) -> Result<Self> {
        let schema = Arc::new(schema.project(&columns)?);
        let place = |column| columns.partition_point(|&it| it < column);
        Ok(Self {
            is_volatile: conditions.iter().copied().any(is_volatile),
            conditions: conditions.iter().map(|it| renumbered(it, &schema, place)).collect::<Result<_>>()?,
            columns,
            schema,
            hint: None,
            verdicts: None,
            nanos: 0.0,
            dropped: 0.0,
        })
    }

    /// Which of the `rows` of the term's own columns pass.
    pub fn evaluate(&self, columns: Vec<ArrayRef>, rows: usize) -> Result<BooleanBuffer> {
        let counted = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(self.schema.clone(), columns, &counted)?;
        let mut all: Option<BooleanBuffer> = None;
        for condition in &self.conditions {
            let outcome: ColumnarValue = condition.evaluate(&batch)?;
            let (values, nulls) = as_boolean_array(&outcome.into_array(rows)?)?.clone().into_parts();
            let passes = nulls.map_or(values.clone(), |nulls| &values & nulls.inner());
            all = Some(all.map_or(passes.clone(), |all| &all & &passes));
        }
        Ok(all.unwrap_or_else(|| BooleanBuffer::new_set(rows)))
    }

    /// The rows that pass, unless all do.
    fn test(&mut self, operands: &mut [Values], rows: usize) -> Result<Option<Vec<u32>>> {
        if let [Values::Coded { codes, dictionary }] = operands
            && let Some(passes) = self.verdicts_on(dictionary, rows)
        {
            return Ok(Some(passing_codes(codes, passes)).filter(|passed| passed.len() < rows));
        }
        let mut columns = Vec::with_capacity(operands.len());
        for operand in operands {
            columns.push(operand.clone().into_array()?);
            *operand = Values::Plain(columns[columns.len() - 1].clone());
        }
        let passes = self.evaluate(columns, rows)?;
        let count = passes.count_set_bits();
        Ok((count < rows).then(|| {
            let mut passed = Vec::with_capacity(count);
            passed.extend(passes.set_indices_u32());
            passed
        }))
    }

    fn verdicts_on(&mut self, dictionary: &ArrayRef, rows: usize) -> Option<&[bool]> {
        let own = Arc::downgrade(dictionary);
        let known = self.verdicts.take().filter(|known| known.dictionary.ptr_eq(&own));
        let mut verdicts =
            known.unwrap_or(Verdicts { dictionary: own, rows: 0, passes: None, is_tried: false });
        verdicts.rows += rows;
        if !verdicts.is_tried && !self.is_volatile && 2 * verdicts.rows >= dictionary.len() {
            let test = |values: ArrayRef| self.evaluate(vec![values.clone()], values.len()).ok();
            let both = test(dictionary.clone()).zip(test(new_null_array(dictionary.data_type(), 1)));
            verdicts.passes = both.map(|(values, null)| values.iter().chain(null.iter()).collect());
            verdicts.is_tried = true;
        }
        self.verdicts.insert(verdicts).passes.as_deref()
    }
}

/// The rows whose codes pass. Each is written, and kept by moving on, so that nothing branches.
fn passing_codes(codes: &UInt32Array, passes: &[bool]) -> Vec<u32> {
    let (mut rows, mut count) = (vec![0; codes.len()], 0);
    let mut note = |row: u32, code: usize| {
        rows[count] = row;
        count += usize::from(passes[code]);
    };
    if codes.null_count() == 0 {
        codes.values().iter().zip(0..).for_each(|(&code, row)| note(row, code as usize));
    } else {
        codes
            .iter()
            .zip(0..)
            .for_each(|(code, row)| note(row, code.map_or(passes.len() - 1, |it| it as usize)));
    }
    rows.truncate(count);
    rows
}
