use std::collections::VecDeque;
use std::io::{BufReader, Read};

use arrow_array::{Array, Float64Array, RecordBatch};
use arrow_schema::Schema;

use super::{clock, protocol};
use crate::config::TimeColumn;
use crate::error::unknown;
use crate::ipc::{self, IpcReader};
use crate::{BoxError, Error, Metadata, Result, Source};

pub(super) enum Piece {
    Batch(RecordBatch),
    /// So many samples were lost.
    Gap(u64),
    End,
}

/// Where batches come from. It is not asked again after its end or an error.
pub(super) trait Feed: Send + 'static {
    fn next(&mut self) -> Result<Piece, BoxError>;
    fn close(&mut self) {}
}

struct Batches<I>(I);

impl<E: Into<BoxError>, I: Iterator<Item = Result<RecordBatch, E>> + Send + 'static> Feed for Batches<I> {
    fn next(&mut self) -> Result<Piece, BoxError> {
        self.0.next().map_or(Ok(Piece::End), |batch| batch.map(Piece::Batch).map_err(Into::into))
    }
}

/// Arrow batches of any length as a signal: each numeric column but a clock is a channel.
pub struct ArrowSource {
    name: String,
    numeric: Vec<String>,
    /// Whether each of those is a channel.
    is_channel: Vec<bool>,
    channels: Vec<String>,
    ignored: Vec<String>,
    clocks: Vec<String>,
    metadata: Metadata,
    feed: Box<dyn Feed>,
    /// What was taken from the feed, and is not yet dealt with.
    ahead: VecDeque<Result<Piece, BoxError>>,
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
        time_column: &TimeColumn,
    ) -> Result<Self> {
        Self::fed_by(name, schema, Box::new(Batches(batches)), time_column)
    }

    /// Reads an Arrow IPC stream, waiting for its schema. The stream must close with its end-of-stream marker.
    pub fn from_ipc(name: &str, input: impl Read + Send + 'static, time_column: &TimeColumn) -> Result<Self> {
        let stream = IpcReader::new(BufReader::new(input)).map_err(|error| Error::stream(name, error))?;
        let schema = stream.schema();
        let first = protocol::first_sample(&schema).map_err(|error| Error::stream(name, error))?;
        let mut source = Self::new(name, &schema, stream, time_column)?;
        first
            .filter(|&first| first > 0)
            .into_iter()
            .for_each(|first| source.ahead.push_front(Ok(Piece::Gap(first))));
        Ok(source)
    }

    pub(super) fn fed_by(
        name: &str,
        schema: &Schema,
        feed: Box<dyn Feed>,
        time_column: &TimeColumn,
    ) -> Result<Self> {
        let names = |numeric: bool| -> Vec<String> {
            let fields = schema.fields().iter().filter(|field| ipc::is_numeric(field) == numeric);
            fields.map(|field| field.name().clone()).collect()
        };
        let mut source = Self {
            name: name.to_owned(),
            numeric: names(true),
            is_channel: Vec::new(),
            channels: Vec::new(),
            ignored: names(false),
            clocks: Vec::new(),
            metadata: protocol::metadata_of(schema),
            feed,
            ahead: VecDeque::new(),
            columns: Vec::new(),
            rows_received: 0,
        };
        if let TimeColumn::Named(given) = time_column
            && schema.index_of(given).is_err()
        {
            return Err(Error::stream(
                name,
                unknown("time_column", given, source.numeric.iter().map(String::as_str)),
            ));
        }
        for (index, column) in source.numeric.clone().into_iter().enumerate() {
            let is_found = *time_column == TimeColumn::Find
                && clock::is_named_so(&column)
                && clock::runs_so(&column, &source.peek(index));
            let is_channel =
                !is_found && !matches!(time_column, TimeColumn::Named(given) if *given == column);
            source.is_channel.push(is_channel);
            source.channels.extend(is_channel.then(|| column.clone()));
            source.clocks.extend(is_found.then_some(column));
        }
        if source.channels.is_empty() {
            let besides = if source.numeric.is_empty() { "" } else { " but the time" };
            return Err(Error::stream(
                name,
                format!("no column{besides} holds numbers, so there is no channel"),
            ));
        }
        Ok(source)
    }

    /// The first samples of one of the numeric columns.
    fn peek(&mut self, index: usize) -> Vec<f64> {
        let mut first = Vec::new();
        for place in 0.. {
            if place == self.ahead.len() {
                self.ahead.push_back(self.feed.next());
            }
            match &self.ahead[place] {
                Ok(Piece::Batch(batch)) => {
                    let column =
                        batch.columns().iter().filter(|column| column.data_type().is_numeric()).nth(index);
                    let floats = column.and_then(|column| ipc::to_floats(column).ok());
                    first.extend(floats.iter().flatten().flatten().take(clock::SAMPLES_SEEN - first.len()));
                }
                Ok(Piece::Gap(_)) => {}
                Ok(Piece::End) | Err(_) => break,
            }
            if first.len() == clock::SAMPLES_SEEN {
                break;
            }
        }
        first
    }

    fn rows_left(&self) -> usize {
        self.columns.first().map_or(0, Array::len)
    }

    /// Returns false at a gap or at the end, which stays ahead.
    fn receive(&mut self) -> Result<bool, BoxError> {
        self.columns.clear();
        let batch = match self.ahead.pop_front().unwrap_or_else(|| self.feed.next()) {
            Ok(Piece::Batch(batch)) => batch,
            Ok(other) => {
                self.ahead.push_front(Ok(other));
                return Ok(false);
            }
            Err(error) => {
                self.ahead.push_front(Err(error.to_string().into()));
                return Err(error);
            }
        };
        let fields = batch.schema_ref().fields().iter().zip(batch.columns());
        let numeric: Vec<_> = fields.filter(|(field, _)| ipc::is_numeric(field)).collect();
        if !numeric.iter().map(|(field, _)| field.name()).eq(&self.numeric) {
            return Err("the numeric columns changed".into());
        }
        for ((field, column), _) in numeric.into_iter().zip(&self.is_channel).filter(|it| *it.1) {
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

    fn time_columns(&self) -> &[String] {
        &self.clocks
    }

    fn gap(&mut self) -> u64 {
        let Some(&Ok(Piece::Gap(lost))) = self.ahead.front() else { return 0 };
        self.ahead.pop_front();
        lost
    }

    fn close(&mut self) {
        self.feed.close();
    }

    fn metadata(&self) -> Metadata {
        self.metadata.clone()
    }
}
