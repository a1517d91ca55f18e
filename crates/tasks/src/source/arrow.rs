use std::io::{BufReader, Read};

use arrow_array::{Array, Float64Array, RecordBatch};
use arrow_schema::Schema;

use crate::ipc::{self, IpcReader};
use crate::{BoxError, Error, Result, Source};

/// Arrow batches of any length as a signal: each numeric column is a channel.
pub struct ArrowSource {
    name: String,
    channels: Vec<String>,
    ignored: Vec<String>,
    batches: Box<dyn Iterator<Item = Result<RecordBatch, BoxError>> + Send>,
    /// What is left of the latest batch, by channel.
    columns: Vec<Float64Array>,
    rows_received: u64,
}

impl ArrowSource {
    /// Reads `batches`, whose numeric columns are those of `schema`. `name` is for messages.
    pub fn new<E: Into<BoxError>>(
        name: &str,
        schema: &Schema,
        batches: impl Iterator<Item = Result<RecordBatch, E>> + Send + 'static,
    ) -> Result<Self> {
        let names = |numeric: bool| -> Vec<String> {
            let fields = schema.fields().iter().filter(|field| ipc::is_numeric(field) == numeric);
            fields.map(|field| field.name().clone()).collect()
        };
        let (channels, ignored) = (names(true), names(false));
        if channels.is_empty() {
            return Err(Error::stream(name, "no column holds numbers, so there is no channel"));
        }
        let batches = Box::new(batches.fuse().map(|batch| batch.map_err(Into::into)));
        Ok(Self { name: name.to_owned(), channels, ignored, batches, columns: Vec::new(), rows_received: 0 })
    }

    /// Reads an Arrow IPC stream, waiting for its schema. The stream must close with its end-of-stream marker.
    pub fn from_ipc(name: &str, input: impl Read + Send + 'static) -> Result<Self> {
        let stream = IpcReader::new(BufReader::new(input)).map_err(|error| Error::stream(name, error))?;
        Self::new(name, &stream.schema(), stream)
    }

    fn rows_left(&self) -> usize {
        self.columns.first().map_or(0, Array::len)
    }

    /// Returns false at the end.
    fn receive(&mut self) -> Result<bool, BoxError> {
        self.columns.clear();
        let Some(batch) = self.batches.next().transpose()? else { return Ok(false) };
        let fields = batch.schema_ref().fields().iter().zip(batch.columns());
        let numeric: Vec<_> = fields.filter(|(field, _)| ipc::is_numeric(field)).collect();
        if !numeric.iter().map(|(field, _)| field.name()).eq(&self.channels) {
            return Err("the numeric columns changed".into());
        }
        for (field, column) in numeric {
            if let Some(row) = column.nulls().and_then(|nulls| nulls.iter().position(|valid| !valid)) {
                let (name, sample) = (field.name(), self.rows_received + row as u64);
                return Err(format!("channel `{name}` has no value at sample {sample}; fill the gap").into());
            }
            self.columns.push(ipc::to_floats(column)?);
        }
        self.rows_received += batch.num_rows() as u64;
        Ok(true)
    }
}

impl Source for ArrowSource {
    fn name(&self) -> &str {
        &self.name
    }

    fn channels(&self) -> &[String] {
        &self.channels
    }

    fn read(&mut self, samples: usize) -> Result<Vec<f64>> {
        let mut values = vec![0.0; self.channels.len() * samples];
        let mut filled = 0;
        while filled < samples {
            if self.rows_left() == 0 {
                let more = self.receive().map_err(|error| {
                    Error::stream(&self.name, format!("{error} ({} samples had arrived)", self.rows_received))
                });
                if !more? {
                    return Ok(values
                        .chunks(samples)
                        .flat_map(|channel| &channel[..filled])
                        .copied()
                        .collect());
                }
            }
            let rows = self.rows_left().min(samples - filled);
            for (channel, column) in values.chunks_mut(samples).zip(&mut self.columns) {
                channel[filled..][..rows].copy_from_slice(&column.values()[..rows]);
                *column = column.slice(rows, column.len() - rows);
            }
            filled += rows;
        }
        Ok(values)
    }

    fn ignored_columns(&self) -> &[String] {
        &self.ignored
    }
}
