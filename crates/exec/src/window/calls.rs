//! Computing one window call, a page at a time.

use std::ops::Range;
use std::sync::Arc;

use chunkmill_functions::{Evaluation, Rank, Sliding, Step, Whole};
use datafusion::arrow::array::{Array, ArrayRef, new_null_array};
use datafusion::arrow::compute::{concat, interleave};
use datafusion::common::Result;
use datafusion::physical_expr::PhysicalExpr;

use super::frames::{Frame, Layout, Sight};
use super::tape::{Page, Tape};
use crate::batches::{Extension, Piece};
use crate::compact::compact_array;
use crate::workspace::Holding;

/// What finding the frames of a whole partition takes for each row.
const WHOLE_ROW_BYTES: usize = 96;

pub(super) enum Call {
    Rank {
        rank: Rank,
        dense: i64,
    },
    Shift {
        value: usize,
        rows: i64,
        default: usize,
    },
    /// With the last row that was picked, which the tape may have forgotten, and its value.
    Pick {
        frame: Frame,
        value: usize,
        place: Option<u64>,
        last: Option<(u64, ArrayRef)>,
    },
    Total {
        frame: Frame,
        total: Total,
    },
    /// With the last partition, and its results.
    Whole {
        operands: Vec<usize>,
        evaluator: Box<Whole>,
        last: Option<(Range<u64>, ArrayRef)>,
    },
}

impl Call {
    pub fn new(evaluation: Evaluation, columns: &mut Extension) -> Result<Self> {
        fn all(operands: &[Arc<dyn PhysicalExpr>], columns: &mut Extension) -> Result<Vec<usize>> {
            operands.iter().map(|operand| columns.column(operand)).collect()
        }
        Ok(match evaluation {
            Evaluation::Rank(rank) => Self::Rank { rank, dense: 0 },
            Evaluation::Shift { value, rows, default } => {
                Self::Shift { value: columns.column(&value)?, rows, default: columns.column(&default)? }
            }
            Evaluation::Pick { frame, value, place } => Self::Pick {
                frame: Frame::new(frame, columns)?,
                value: columns.column(&value)?,
                place,
                last: None,
            },
            Evaluation::Total { frame, operands, kernel } => {
                let total = Total { operands: all(&operands, columns)?, kernel, held: 0..0 };
                Self::Total { frame: Frame::new(frame, columns)?, total }
            }
            Evaluation::Whole { operands, evaluator } => {
                Self::Whole { operands: all(&operands, columns)?, evaluator, last: None }
            }
        })
    }

    pub fn sight(&self) -> Sight {
        match self {
            Self::Rank { rank, .. } => Sight {
                peers: !matches!(rank, Rank::RowNumber | Rank::Bucket(_)),
                end_of_partition: matches!(rank, Rank::Percent | Rank::Cumulative | Rank::Bucket(_)),
                ..Sight::default()
            },
            Self::Shift { rows, .. } => Sight { rows: (*rows).max(0).cast_unsigned(), ..Sight::default() },
            Self::Pick { frame, .. } | Self::Total { frame, .. } => frame.sight(),
            Self::Whole { .. } => Sight { end_of_partition: true, ..Sight::default() },
        }
    }

    /// The first row that the rows from `next` on can need.
    pub fn oldest(&self, next: u64) -> u64 {
        match self {
            Self::Rank { .. } | Self::Whole { .. } => next,
            Self::Shift { rows, .. } => next.saturating_add_signed((*rows).min(0)),
            Self::Pick { frame, .. } | Self::Total { frame, .. } => frame.oldest().min(next),
        }
    }

    /// `memory` is for what this call holds.
    pub fn evaluate(&mut self, layout: &Layout, tape: &Tape, memory: &Holding) -> Result<ArrayRef> {
        let Layout { page, partitions, peers } = layout;
        match self {
            Self::Rank { rank, dense } => rank.of(page.rows.start, partitions, peers, dense),
            Self::Shift { value, rows, default } => {
                let shifted = page.rows.clone().zip(partitions);
                let shifted =
                    shifted.map(|(row, all)| row.checked_add_signed(*rows).filter(|row| all.contains(row)));
                picked(shifted, *value, page.batch.column(*default), &mut None, tape)
            }
            Self::Pick { frame, value, place, last } => {
                let row = |frame: Range<u64>| {
                    place
                        .map_or(frame.end.checked_sub(1), |place| Some(frame.start + place))
                        .filter(|row| frame.contains(row))
                };
                let nulls = new_null_array(page.batch.column(*value).data_type(), page.batch.num_rows());
                picked(frame.of(layout, tape)?.map(row), *value, &nulls, last, tape)
            }
            Self::Total { frame, total } => total.over(frame.of(layout, tape)?, tape, memory),
            Self::Whole { operands, evaluator, last } => {
                let mut parts = Vec::new();
                for partition in partitions.chunk_by(PartialEq::eq).map(|rows| &rows[0]) {
                    let results = match last.take().filter(|(rows, _)| rows == partition) {
                        Some((_, results)) => results,
                        None => {
                            let operands = whole(partition, operands, page, tape, memory)?;
                            evaluator.evaluate(&operands, (partition.end - partition.start) as usize)?
                        }
                    };
                    let (first, end) =
                        (partition.start.max(page.rows.start), partition.end.min(page.rows.end));
                    parts.push(results.slice((first - partition.start) as usize, (end - first) as usize));
                    *last = Some((partition.clone(), results));
                }
                joined(&parts)
            }
        }
    }
}

fn joined(parts: &[ArrayRef]) -> Result<ArrayRef> {
    Ok(concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>())?)
}

/// The values of `column` on these rows, and for a row that is `None` its own place in `otherwise`.
fn picked(
    rows: impl Iterator<Item = Option<u64>>,
    column: usize,
    otherwise: &ArrayRef,
    last: &mut Option<(u64, ArrayRef)>,
    tape: &Tape,
) -> Result<ArrayRef> {
    let (mut sources, mut source_rows) = (vec![otherwise.clone()], 0..0);
    if let Some((row, value)) = last {
        sources.push(value.clone());
        source_rows = *row..*row + 1;
    }
    let (mut places, mut latest) = (Vec::with_capacity(otherwise.len()), None);
    for (place, row) in rows.enumerate() {
        let Some(row) = row else {
            places.push((0, place));
            continue;
        };
        if !source_rows.contains(&row) {
            let Page { rows, batch } = tape.page(row)?;
            sources.push(batch.column(column).clone());
            source_rows = rows;
        }
        places.push((sources.len() - 1, (row - source_rows.start) as usize));
        latest = Some((row, place));
    }
    let values =
        compact_array(&interleave(&sources.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &places)?)?;
    if let Some((row, place)) = latest {
        *last = Some((row, compact_array(&values.slice(place, 1))?));
    }
    Ok(values)
}

/// These columns of a partition that begins in `first`.
fn whole(
    partition: &Range<u64>,
    columns: &[usize],
    first: &Page,
    tape: &Tape,
    memory: &Holding,
) -> Result<Vec<ArrayRef>> {
    let part = |page: &Page| {
        let (start, end) = (partition.start.max(page.rows.start), partition.end.min(page.rows.end));
        page.batch.project(columns).map(|batch| batch.slice(page.place(start), (end - start) as usize))
    };
    let (mut parts, mut next, mut bytes) = (vec![part(first)?], first.rows.end, 0);
    while next < partition.end {
        let page = tape.page(next)?;
        let piece = Piece::owned(&part(&page)?)?;
        // The parts, their concatenation, and the results.
        bytes += 3 * piece.bytes + piece.batch.num_rows() * WHOLE_ROW_BYTES;
        memory.require(bytes)?;
        parts.push(piece.batch);
        next = page.rows.end;
    }
    let column = |column| joined(&parts.iter().map(|part| part.column(column).clone()).collect::<Vec<_>>());
    (0..columns.len()).map(column).collect()
}

pub(super) struct Total {
    operands: Vec<usize>,
    kernel: Box<dyn Sliding>,
    /// The rows that the kernel has.
    held: Range<u64>,
}

impl Total {
    /// Moves the kernel from frame to frame, as far at a time as the two pages at hand reach.
    fn over(
        &mut self,
        mut frames: impl Iterator<Item = Range<u64>>,
        tape: &Tape,
        memory: &Holding,
    ) -> Result<ArrayRef> {
        let (mut leaving, mut entering) = (tape.no_page(), tape.no_page());
        let (mut steps, Self { operands, kernel, held }) = (Vec::new(), self);
        let mut run = |steps: &mut Vec<Step>, leaving: &Page, entering: &Page| {
            let (leaving, entering) = (leaving.columns(operands), entering.columns(operands));
            kernel.run(&leaving, &entering, steps, &|bytes| memory.require(bytes)).map(|()| steps.clear())
        };
        // Of the rows from `from` to `to`, those that are in `page`.
        let advance = |from: &mut u64, to: u64, page: &Page| match std::mem::replace(
            from,
            to.min(page.rows.end).max(*from),
        ) {
            start if start == *from => 0..0,
            start => page.place(start) as u32..page.place(*from) as u32,
        };
        let mut next = frames.next();
        while let Some(frame) = next {
            let mut clears = frame.start >= held.end;
            if clears {
                *held = frame.start..frame.start;
            }
            loop {
                let lacks = |from: u64, to: u64, page: &Page| from < to && !page.rows.contains(&from);
                if lacks(held.start, frame.start, &leaving) {
                    run(&mut steps, &leaving, &entering)?;
                    leaving = tape.page(held.start)?;
                }
                if lacks(held.end, frame.end, &entering) {
                    run(&mut steps, &leaving, &entering)?;
                    entering = tape.page(held.end)?;
                }
                let (left, entered) = (
                    advance(&mut held.start, frame.start, &leaving),
                    advance(&mut held.end, frame.end, &entering),
                );
                let gives_result = *held == frame;
                steps.push(Step {
                    clears: std::mem::take(&mut clears),
                    leaving: left,
                    entering: entered,
                    gives_result,
                    repeats: 0,
                });
                if gives_result {
                    break;
                }
            }
            next = frames.next();
            if let Some(step) = steps.last_mut().filter(|step| !step.clears) {
                let (left, entered) = (step.leaving.len() as u64, step.entering.len() as u64);
                let is_repeat = |frame: &Range<u64>, held: &Range<u64>| {
                    *frame == (held.start + left..held.end + entered)
                        && frame.start < held.end
                        && (left == 0 || frame.start <= leaving.rows.end)
                        && (entered == 0 || frame.end <= entering.rows.end)
                };
                while let Some(frame) = next.take_if(|frame| is_repeat(frame, held)) {
                    (*held, next, step.repeats) = (frame, frames.next(), step.repeats + 1);
                }
            }
        }
        run(&mut steps, &leaving, &entering)?;
        kernel.results()
    }
}
