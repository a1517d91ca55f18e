//! The journal of a run of calls, as a table.

use std::io::{BufWriter, Seek};
use std::path::Path;
use std::sync::Arc;

use chunkmill_effects::{Outcome, is_journal, read_journal};
use chunkmill_scan::{self as scan, Input};
use datafusion::arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::ipc::writer::StreamWriter;

use crate::decode::{Decoding, Spooled};

const BATCH_ROWS: usize = 4096;
const BATCH_BYTES: usize = 1 << 20;

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// A journal's calls as a temporary Arrow file, or else `input` itself. Of the many files that a pattern may match,
/// only those that end in `.db` are looked into.
pub(crate) fn as_table(input: Input, named: &str, decoding: Decoding) -> scan::Result<Input> {
    let is_likely = input.name() == named || input.name().ends_with(".db");
    match input.local_path().filter(|path| is_likely && is_journal(path)) {
        None => Ok(input),
        Some(path) => match copy(path, decoding) {
            Ok(calls) => Ok(Input::ranged(input.name(), Arc::new(calls))),
            Err(cause) => Err(scan::Error::io(input.name(), std::io::Error::other(cause))),
        },
    }
}

fn copy(journal: &Path, decoding: Decoding) -> Result<Spooled, Failure> {
    let mut file = decoding.allowance.scratch.file()?;
    let mut writer = StreamWriter::try_new(BufWriter::new(&file), &batch(&[])?.schema())?;
    let (mut calls, mut bytes) = (Vec::new(), 0);
    read_journal::<Failure>(journal, |key, outcome| {
        bytes += outcome.bytes();
        calls.push((key, outcome));
        if calls.len() >= BATCH_ROWS || bytes >= BATCH_BYTES {
            decoding.watch.check()?;
            writer.write(&batch(&calls)?)?;
            (calls, bytes) = (Vec::new(), 0);
        }
        Ok(())
    })?;
    writer.write(&batch(&calls)?)?;
    writer.into_inner()?.into_inner().map_err(std::io::IntoInnerError::into_error)?;
    Ok(Spooled { size: file.stream_position()?, file })
}

fn batch(calls: &[(String, Outcome)]) -> Result<RecordBatch, ArrowError> {
    let outcomes = || calls.iter().map(|(_, outcome)| outcome);
    let texts = |text: fn(&Outcome) -> Option<&str>| Arc::new(StringArray::from_iter(outcomes().map(text)));
    let integers =
        |number: fn(&Outcome) -> Option<i64>| Arc::new(Int64Array::from_iter(outcomes().map(number)));
    let seconds = outcomes().map(|outcome| outcome.time.map(|time| time.as_secs_f64()));
    let columns: [(&str, ArrayRef); 10] = [
        ("key", Arc::new(StringArray::from_iter_values(calls.iter().map(|(key, _)| key)))),
        ("ok", Arc::new(BooleanArray::from_iter(outcomes().map(Outcome::is_ok)))),
        ("status", integers(|outcome| outcome.status.map(i64::from))),
        ("output", texts(|outcome| outcome.output.as_deref())),
        ("error", texts(|outcome| outcome.error.as_deref())),
        ("cause", texts(Outcome::cause)),
        ("attempts", integers(|outcome| Some(outcome.attempts.into()))),
        ("page", integers(|outcome| outcome.page.map(i64::from))),
        ("seconds", Arc::new(Float64Array::from_iter(seconds))),
        ("stderr", texts(|outcome| outcome.stderr.as_deref())),
    ];
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, values)| (name, values, true)))
}
