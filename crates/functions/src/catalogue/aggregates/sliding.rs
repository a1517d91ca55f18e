//! Aggregates over a frame that only moves forward: rows enter at one end, and leave at the other.

use std::collections::VecDeque;
use std::ops::Range;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Decimal128Array, Int64Array, UInt32Array, new_null_array,
};
use datafusion::arrow::compute::{filter, interleave, take};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::Accumulator;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;

use super::integers::{restored, widened};
use super::method::counted;
use super::primitive::{array_of, typed_sliding};
use super::sum::Total;

/// One move of a frame. Its rows are counted in the operands that it comes with.
#[derive(Clone, Debug)]
pub struct Step {
    /// Whether all rows leave first.
    pub clears: bool,
    /// The oldest rows, which leave.
    pub leaving: Range<u32>,
    /// The rows that enter.
    pub entering: Range<u32>,
    /// Whether this is then the frame of the next row.
    pub gives_result: bool,
    /// How many such moves follow, each with the rows after those of the last. None of them clears.
    pub repeats: u32,
}

impl Step {
    /// The moves one by one.
    #[inline(always)]
    fn moves(&self) -> impl Iterator<Item = Self> + use<> {
        let Self { clears, leaving, entering, gives_result, repeats } = self.clone();
        let later = |rows: &Range<u32>, times: u32| {
            let distance = times * (rows.end - rows.start);
            rows.start + distance..rows.end + distance
        };
        (0..repeats + 1).map(move |times| Self {
            clears: clears && times == 0,
            leaving: later(&leaving, times),
            entering: later(&entering, times),
            gives_result,
            repeats: 0,
        })
    }
}

/// Is told how many bytes an aggregate holds, and fails if that is too many.
pub type SizeCheck<'a> = &'a dyn Fn(usize) -> Result<()>;

/// An aggregate whose frame moves.
pub trait Sliding: Send {
    /// Takes these steps.
    fn run(
        &mut self,
        leaving: &[ArrayRef],
        entering: &[ArrayRef],
        steps: &[Step],
        check: SizeCheck,
    ) -> Result<()>;
    /// The results since the last call.
    fn results(&mut self) -> Result<ArrayRef>;
}

/// How a kernel is to be run.
#[derive(Clone, Copy)]
pub(crate) struct Motion {
    /// Whether the first operand says which rows count.
    pub has_filter: bool,
    /// Whether rows leave other than all at once.
    pub slides: bool,
}

impl Motion {
    fn split(self, operands: &[ArrayRef]) -> (Option<&BooleanArray>, &[ArrayRef]) {
        let (filter, values) = operands.split_at(usize::from(self.has_filter));
        (filter.first().map(AsArray::as_boolean), values)
    }
}

/// `None` if rows would have to leave an aggregate that cannot give them back.
pub(crate) fn sliding(
    call: AggregateFunctionExpr,
    input: &DataType,
    motion: Motion,
) -> Option<Box<dyn Sliding>> {
    let is_integer = input.is_integer()
        || matches!(input, DataType::Decimal128(..) | DataType::Date32 | DataType::Timestamp(..));
    let typed = match call.fun().name() {
        _ if call.is_distinct() => None,
        "count" => Some(Count(0).moving(motion)),
        "sum" => Total::Sum.moving(input, motion),
        "avg" => Total::Average.moving(input, motion),
        name @ ("min" | "max") if is_integer => {
            let (data_type, sign) = (input.clone(), if name == "min" { 1 } else { -1 });
            Some(
                Extreme { candidates: VecDeque::new(), sign, slides: motion.slides, data_type }
                    .moving(motion),
            )
        }
        name => typed_sliding(name, motion),
    };
    typed.or_else(|| {
        let accumulator = Accumulating::start(&call, motion).ok()?;
        let (results, places) = Default::default();
        Some(Box::new(Accumulating { call, motion, accumulator, is_used: false, results, places, bytes: 0 }))
    })
}

/// The state of a frame, for one type. It never sees a row that is null.
pub(super) trait Running: Send + Sized + 'static {
    /// How many of the first operands make a row count for nothing by being null.
    const INPUTS: usize = 1;
    type Batch;
    type Value: Send;

    fn read(operands: &[ArrayRef]) -> Result<Self::Batch>;
    fn add(&mut self, batch: &Self::Batch, row: usize);
    fn remove(&mut self, batch: &Self::Batch, row: usize);
    fn clear(&mut self);
    fn value(&self) -> Self::Value;
    fn array(&self, values: Vec<Self::Value>) -> Result<ArrayRef>;

    fn heap_bytes(&self) -> usize {
        0
    }

    fn moving(self, motion: Motion) -> Box<dyn Sliding> {
        Box::new(Typed { state: self, motion, results: Vec::new() })
    }
}

struct Typed<R: Running> {
    state: R,
    motion: Motion,
    results: Vec<R::Value>,
}

impl<R: Running> Sliding for Typed<R> {
    fn run(
        &mut self,
        leaving: &[ArrayRef],
        entering: &[ArrayRef],
        steps: &[Step],
        check: SizeCheck,
    ) -> Result<()> {
        let read = |operands| {
            let (filter, values) = self.motion.split(operands);
            R::read(values).map(|batch| (batch, counted(values, R::INPUTS, filter)))
        };
        let ((leaving, leaves), (entering, enters)) = (read(leaving)?, read(entering)?);
        let (state, results) = (&mut self.state, &mut self.results);
        results.reserve(steps.iter().map(|step| step.repeats as usize + 1).sum());
        for step in steps {
            // The commonest move by far, in a loop that has no others to allow for.
            let is_plain = leaves.is_none() && enters.is_none() && !step.clears && step.gives_result;
            if is_plain && step.entering.len() == 1 && step.leaving.len() <= 1 {
                results.extend((0..step.repeats + 1).map(|times| {
                    if !step.leaving.is_empty() {
                        state.remove(&leaving, (step.leaving.start + times) as usize);
                    }
                    state.add(&entering, (step.entering.start + times) as usize);
                    state.value()
                }));
                continue;
            }
            for step in step.moves() {
                if step.clears {
                    state.clear();
                }
                for row in step.leaving.start as usize..step.leaving.end as usize {
                    if leaves.as_ref().is_none_or(|rows| rows.is_valid(row)) {
                        state.remove(&leaving, row);
                    }
                }
                for row in step.entering.start as usize..step.entering.end as usize {
                    if enters.as_ref().is_none_or(|rows| rows.is_valid(row)) {
                        state.add(&entering, row);
                    }
                }
                if step.gives_result {
                    results.push(state.value());
                }
            }
        }
        check(self.state.heap_bytes())
    }

    fn results(&mut self) -> Result<ArrayRef> {
        self.state.array(std::mem::take(&mut self.results))
    }
}

struct Count(i64);

impl Running for Count {
    type Batch = ();
    type Value = i64;

    fn read(_: &[ArrayRef]) -> Result<()> {
        Ok(())
    }

    fn add(&mut self, (): &(), _: usize) {
        self.0 += 1;
    }

    fn remove(&mut self, (): &(), _: usize) {
        self.0 -= 1;
    }

    fn clear(&mut self) {
        self.0 = 0;
    }

    fn value(&self) -> i64 {
        self.0
    }

    fn array(&self, counts: Vec<i64>) -> Result<ArrayRef> {
        Ok(std::sync::Arc::new(Int64Array::from(counts)))
    }
}

/// The least or greatest of whole numbers.
struct Extreme {
    /// The values that no later one beats, times the sign. So they ascend, and the first is the result.
    candidates: VecDeque<i128>,
    sign: i128,
    slides: bool,
    data_type: DataType,
}

impl Running for Extreme {
    type Batch = Decimal128Array;
    type Value = Option<i128>;

    fn read(operands: &[ArrayRef]) -> Result<Self::Batch> {
        widened(&operands[0])
    }

    fn add(&mut self, batch: &Self::Batch, row: usize) {
        let value = batch.value(row).wrapping_mul(self.sign);
        while self.candidates.pop_back_if(|last| *last > value).is_some() {}
        if self.slides || self.candidates.is_empty() {
            self.candidates.push_back(value);
        }
    }

    fn remove(&mut self, batch: &Self::Batch, row: usize) {
        self.candidates.pop_front_if(|first| *first == batch.value(row).wrapping_mul(self.sign));
    }

    fn clear(&mut self) {
        self.candidates.clear();
    }

    fn value(&self) -> Self::Value {
        self.candidates.front().map(|first| first.wrapping_mul(self.sign))
    }

    fn array(&self, values: Vec<Self::Value>) -> Result<ArrayRef> {
        restored(values.into(), &self.data_type)
    }

    fn heap_bytes(&self) -> usize {
        self.candidates.capacity() * size_of::<i128>()
    }
}

/// Any aggregate, a value at a time.
struct Accumulating {
    call: AggregateFunctionExpr,
    motion: Motion,
    accumulator: Box<dyn Accumulator>,
    is_used: bool,
    /// One for each different frame, and for each row the place of its own.
    results: Vec<ScalarValue>,
    places: Vec<u32>,
    bytes: usize,
}

impl Accumulating {
    fn start(call: &AggregateFunctionExpr, motion: Motion) -> Result<Box<dyn Accumulator>> {
        if motion.slides { call.create_sliding_accumulator() } else { call.create_accumulator() }
    }

    fn rows(&self, operands: &[ArrayRef], rows: &Range<u32>) -> Result<Vec<ArrayRef>> {
        let sliced: Vec<_> = operands.iter().map(|it| it.slice(rows.start as usize, rows.len())).collect();
        match self.motion.split(&sliced) {
            (Some(chosen), values) => values.iter().map(|values| Ok(filter(values, chosen)?)).collect(),
            (None, _) => Ok(sliced),
        }
    }
}

impl Sliding for Accumulating {
    fn run(
        &mut self,
        leaving: &[ArrayRef],
        entering: &[ArrayRef],
        steps: &[Step],
        check: SizeCheck,
    ) -> Result<()> {
        const STEPS_PER_CHECK: usize = 64;
        // The first step may finish a move that the last run began.
        let (mut has_moved, mut last_bytes) = (true, 0);
        let steps: Vec<_> = steps.iter().flat_map(Step::moves).collect();
        for steps in steps.chunks(STEPS_PER_CHECK) {
            for step in steps {
                if step.clears && std::mem::take(&mut self.is_used) {
                    (self.accumulator, has_moved) = (Self::start(&self.call, self.motion)?, true);
                }
                if !step.leaving.is_empty() {
                    self.accumulator.retract_batch(&self.rows(leaving, &step.leaving)?)?;
                }
                if !step.entering.is_empty() {
                    self.accumulator.update_batch(&self.rows(entering, &step.entering)?)?;
                    self.is_used = true;
                }
                has_moved |= !step.leaving.is_empty() || !step.entering.is_empty();
                if step.gives_result {
                    if std::mem::take(&mut has_moved) {
                        let result = self.accumulator.evaluate()?;
                        last_bytes = result.size();
                        self.results.push(result);
                    }
                    self.places.push(self.results.len() as u32 - 1);
                    self.bytes += last_bytes;
                }
            }
            // Both are copied on their way to an array.
            check(2 * (self.accumulator.size() + self.bytes))?;
        }
        Ok(())
    }

    fn results(&mut self) -> Result<ArrayRef> {
        let results = array_of(std::mem::take(&mut self.results), self.call.field().data_type())?;
        self.bytes = 0;
        Ok(take(&results, &UInt32Array::from(std::mem::take(&mut self.places)), None)?)
    }
}

/// The value on the latest row of a growing frame that is set: by a second operand, or else by not being null.
pub(crate) struct Latest {
    /// A null, and the operands that results come from.
    sources: Vec<ArrayRef>,
    latest: (usize, usize),
    results: Vec<(usize, usize)>,
}

impl Latest {
    pub fn new(data_type: &DataType) -> Self {
        Self { sources: vec![new_null_array(data_type, 1)], latest: (0, 0), results: Vec::new() }
    }
}

impl Sliding for Latest {
    fn run(&mut self, _: &[ArrayRef], entering: &[ArrayRef], steps: &[Step], _: SizeCheck) -> Result<()> {
        let set =
            counted(entering, usize::from(entering.len() == 1), entering.get(1).map(AsArray::as_boolean));
        let last = self.sources.len() - 1;
        if last > 0 && self.latest.0 != last && self.results.last().is_none_or(|result| result.0 != last) {
            self.sources.pop_if(|_| !self.results.iter().any(|result| result.0 == last));
        }
        self.sources.push(entering[0].clone());
        for step in steps.iter().flat_map(Step::moves) {
            if step.clears {
                self.latest = (0, 0);
            }
            let mut rows = step.entering.start as usize..step.entering.end as usize;
            if let Some(row) = rows.rfind(|&row| set.as_ref().is_none_or(|set| set.is_valid(row))) {
                self.latest = (self.sources.len() - 1, row);
            }
            if step.gives_result {
                self.results.push(self.latest);
            }
        }
        Ok(())
    }

    fn results(&mut self) -> Result<ArrayRef> {
        let sources: Vec<&dyn Array> = self.sources.iter().map(AsRef::as_ref).collect();
        let results = interleave(&sources, &std::mem::take(&mut self.results))?;
        let kept = self.sources[self.latest.0].slice(self.latest.1, 1);
        self.sources.splice(1.., [kept]);
        self.latest = (1, 0);
        Ok(results)
    }
}
