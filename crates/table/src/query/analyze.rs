//! `EXPLAIN ANALYZE`: the operators that ran, each with its rows, time and memory.

use std::fmt::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::common::Result;
use datafusion::logical_expr::{Analyze, LogicalPlan};
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::{DisplayFormatType, ExecutionPlan};

use super::{Attempt, Event};

/// Runs the query, and gives the one row of its report.
pub(super) fn report(attempt: &Attempt, analyze: &Analyze) -> Result<RecordBatch> {
    let start = Instant::now();
    let (mut rows, mut count) = (attempt.execute(attempt.physical(&analyze.input)?), 0);
    loop {
        match rows.next_event()? {
            Event::Rows(batch) => count += batch.num_rows(),
            Event::Pause => {}
            Event::End => break,
        }
    }
    let mut text = line(["rows", "time", "memory", "spilled"].map(str::to_owned), 0, "operator");
    rows.launched.get().into_iter().for_each(|plan| describe(&**plan, 0, &mut text));
    _ = write!(text, "{count} {} in {}", if count == 1 { "row" } else { "rows" }, time(start.elapsed()));
    let columns =
        ["Plan with Metrics", &text].map(|cell| Arc::new(StringArray::from(vec![cell])) as ArrayRef);
    Ok(RecordBatch::try_new(LogicalPlan::explain_schema(), columns.into())?)
}

fn line([rows, time, memory, spilled]: [String; 4], depth: usize, operator: &str) -> String {
    format!("{rows:>11} {time:>9} {memory:>9} {spilled:>9}  {}{operator}\n", "  ".repeat(depth))
}

fn time(time: Duration) -> String {
    if time.as_secs() > 0 {
        format!("{:.2} s", time.as_secs_f64())
    } else {
        format!("{:.1} ms", time.as_secs_f64() * 1e3)
    }
}

fn describe(plan: &dyn ExecutionPlan, depth: usize, text: &mut String) {
    let metrics = plan.metrics().map(|all| all.aggregate_by_name().sorted_for_display().timestamps_removed());
    let settings = fmt::from_fn(|f| plan.fmt_as(DisplayFormatType::Default, f)).to_string();
    let (first, more) = settings.split_once('\n').unwrap_or((&settings, ""));
    let details = metrics.as_ref().map(|all| format!(", metrics=[{all}]")).unwrap_or_default();
    *text += &line(metrics.as_ref().map(figures).unwrap_or_default(), depth, &format!("{first}{details}"));
    more.lines().for_each(|more| *text += &line(Default::default(), depth, more));
    plan.children().into_iter().for_each(|child| describe(&**child, depth + 1, text));
}

/// Time and memory are summed over the threads.
fn figures(metrics: &MetricsSet) -> [String; 4] {
    let most = |names: &[&str]| {
        let named = metrics.iter().map(|metric| metric.value()).filter(|value| names.contains(&value.name()));
        named.map(|value| value.as_usize() as u64).max()
    };
    let bytes = |names| {
        most(names).filter(|&bytes| bytes > 0).map(|bytes| ByteSize(bytes).display().si().to_string())
    };
    [
        most(&["output_rows"]).map(|rows| rows.to_string()),
        // A scan and an exchange have their own names for it.
        most(&["elapsed_compute", "time_elapsed_processing", "repartition_time"])
            .map(Duration::from_nanos)
            .map(time),
        bytes(&["peak_mem_used", "build_mem_used"]),
        bytes(&["spilled_bytes"]),
    ]
    .map(Option::unwrap_or_default)
}
