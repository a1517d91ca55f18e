//! Reading a piece of an Arrow file, or a Parquet file that DataFusion cannot open, as filtered batches.

use std::io;

use chunkmill_exec::compact;
use chunkmill_scan::{self as scan, lattice};
use datafusion::arrow::array::{RecordBatch, new_null_array};
use datafusion::common::{Result, ScalarValue};
use futures::{Stream, StreamExt, stream};

use super::{Piece, ScanFailure, TextScan};
use crate::decode::{Decoding, conform};

pub(super) fn read(
    scan: TextScan,
    piece: &Piece,
    constants: Vec<ScalarValue>,
) -> Result<impl Stream<Item = Result<RecordBatch>> + use<>> {
    let (reading, allowance, name) =
        (scan.reading.clone(), scan.allowance()?.clone(), piece.input.name().to_owned());
    let origin = reading.source;
    let failure = move |error| ScanFailure { origin, error, doubts_quotes: false };
    let file =
        Decoding { options: &reading.options, allowance: &allowance, watch: &scan.watch }.open(&piece.input);
    let failed = move |cause: io::Error| failure(scan::Error::io(&name, cause));
    let file = file.map_err(failure)?.ok_or_else(|| failed(scan::changed_while_read()))?;

    // The file's columns are matched with all of the table's, as they were when it was united.
    let known: Vec<&str> = reading.projection.known.iter().map(String::as_str).collect();
    let fields = scan.row_schema.fields()[..scan.row_schema.fields().len() - constants.len()].to_vec();
    let wanted: foldhash::HashMap<&str, usize> =
        fields.iter().map(|field| field.name().as_str()).zip(0..).collect();
    let (mut columns, mut sources) = (Vec::new(), vec![None; fields.len()]);
    for (column, position) in lattice::positions(file.schema().fields(), &known).into_iter().enumerate() {
        if let Some(&field) = position.and_then(|position| wanted.get(known[position])) {
            sources[field] = Some(columns.len());
            columns.push(column);
        }
    }
    let batches =
        file.read(columns, piece.range.clone(), scan.batch_rows.max(1), &allowance).map_err(&failed)?;
    let conformed = batches.map(move |batch| {
        scan.watch.check()?;
        let batch = batch.map_err(&failed)?;
        let columns = fields.iter().zip(&sources).map(|(field, source)| match source {
            Some(column) => conform(batch.column(*column), field),
            None => Ok(new_null_array(field.data_type(), batch.num_rows())),
        });
        let columns = columns.collect::<io::Result<_>>().map_err(&failed)?;
        Ok(compact(&scan.select(columns, batch.num_rows(), &constants)?)?)
    });
    // The rows before a pause in a pipe may be waiting for this thread.
    Ok(stream::iter(conformed).then(|batch| async {
        tokio::task::yield_now().await;
        batch
    }))
}
