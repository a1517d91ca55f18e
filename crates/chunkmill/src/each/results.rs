//! Finished rows as Arrow batches: the input's columns, the outcome's, and the extracted ones.

use std::path::PathBuf;
use std::sync::Arc;

use super::column::{InputColumn, convert};
use super::error::{Error, Result};
use super::input::Input;
use super::rows::Row;
use crate::effects::{Each, JsonPath, Outcome, Value};
use crate::scan::same_name;
use crate::table::arrow::array::{
    Array, ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray,
};
use crate::table::arrow::compute::interleave;
use crate::table::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use crate::table::arrow::error::ArrowError;
use crate::table::output::{Format, OutputOptions, Writer, json_field};

const OUTCOME_COLUMNS: [(&str, DataType, Content); 5] = [
    ("ok", DataType::Boolean, Content::Ok),
    ("status", DataType::Int64, Content::Status),
    ("output", DataType::Utf8, Content::Output),
    ("error", DataType::Utf8, Content::Error),
    ("attempts", DataType::Int64, Content::Attempts),
];

/// Where the results go, and which columns they have.
#[derive(Clone, Debug)]
#[must_use]
pub struct Output {
    pub(super) path: PathBuf,
    options: OutputOptions,
    prefix: String,
    /// Each column's name, and the header that it holds.
    headers: Vec<(String, String)>,
    has_page: bool,
    has_time: bool,
    has_stderr: bool,
    pub(super) extracts: Vec<(String, JsonPath)>,
}

impl Output {
    /// A file, which appears whole or not at all. `-` is standard output.
    ///
    /// [`Format::Lines`] holds only the reply, or only the one extracted field.
    pub fn new(path: impl Into<PathBuf>, options: OutputOptions) -> Self {
        Self {
            path: path.into(),
            options,
            prefix: String::new(),
            headers: Vec::new(),
            has_page: false,
            has_time: false,
            has_stderr: false,
            extracts: Vec::new(),
        }
    }

    /// Puts this before the names `ok`, `status`, `output`, `error` and `attempts`, and `page`, `seconds` and `stderr`.
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    /// Adds a column with a field of the JSON reply, or null where there is none. In Parquet it has the type that
    /// a query would find for it in JSON Lines.
    pub fn extract(mut self, name: impl Into<String>, path: JsonPath) -> Self {
        self.extracts.push((name.into(), path));
        self
    }

    /// Adds a column with a header of the reply, or null where there is none.
    pub fn header(mut self, name: impl Into<String>, header: impl Into<String>) -> Self {
        self.headers.push((name.into(), header.into()));
        self
    }

    /// Whether to add the column `seconds`: how long the call's last attempt took.
    pub fn time(self, has_time: bool) -> Self {
        Self { has_time, ..self }
    }

    /// Whether to add the column `stderr`: what a program wrote there.
    pub fn stderr(self, has_stderr: bool) -> Self {
        Self { has_stderr, ..self }
    }

    /// Has the calls keep what the columns need, and adds the column `page` if they have pages.
    pub(super) fn fit(&mut self, each: Each) -> Each {
        self.has_page = each.has_pages();
        let each = each.keep_time(self.has_time).keep_stderr(self.has_stderr);
        self.headers.iter().fold(each, |each, (_, header)| each.keep_header(header))
    }

    /// Checks that no two columns would have one name, as [`Run::start`](super::Run::start) does.
    pub fn check(&self, input: &Input) -> Result<()> {
        Results::new(&input.columns, self).map(drop)
    }

    pub(super) fn has_typed_columns(&self) -> bool {
        self.options.format().is_binary()
    }

    pub(super) fn create(&self, schema: SchemaRef) -> Result<Writer> {
        Ok(Writer::create(&self.path, schema, &self.options)?)
    }
}

enum Content {
    Input(usize),
    /// An input column that was read as spelled.
    Spelled(usize),
    Ok,
    Status,
    Output,
    /// The output, for a format that ends each value with a line break of its own.
    OutputLine,
    Error,
    Attempts,
    Page,
    Time,
    Stderr,
    Header(String),
    Extracted {
        path: JsonPath,
        found: bool,
    },
}

pub(super) struct Results {
    schema: SchemaRef,
    contents: Vec<Content>,
    is_json: bool,
    extracts_json: bool,
}

impl Results {
    pub(super) fn new(input: &[InputColumn], output: &Output) -> Result<Self> {
        let (format, Output { prefix, extracts, .. }) = (output.options.format(), output);
        let is_json = matches!(format, Format::JsonLines | Format::JsonArray);
        let mut columns = Vec::new();
        if format != Format::Lines {
            columns.extend(input.iter().enumerate().map(|(index, column)| match column.guess {
                Some(_) => {
                    let field = value_field(column.field.name(), is_json);
                    let data_type = column.converts_to.clone().unwrap_or(DataType::Utf8);
                    (field.with_data_type(data_type), Content::Spelled(index))
                }
                None => (column.field.clone(), Content::Input(index)),
            }));
            let optional = [
                output.has_page.then_some(("page", DataType::Int64, Content::Page)),
                output.has_time.then_some(("seconds", DataType::Float64, Content::Time)),
                output.has_stderr.then_some(("stderr", DataType::Utf8, Content::Stderr)),
            ];
            for (name, data_type, content) in
                OUTCOME_COLUMNS.into_iter().chain(optional.into_iter().flatten())
            {
                let field = Field::new(format!("{prefix}{name}"), data_type, true);
                if let Some(taken) = find(&columns, field.name()) {
                    return Err(Error::OutcomeNameTaken(taken.clone()));
                }
                columns.push((field, content));
            }
        } else if extracts.is_empty() && output.headers.is_empty() {
            columns.push((Field::new("output", DataType::Utf8, true), Content::OutputLine));
        }
        for (name, header) in &output.headers {
            if let Some(taken) = find(&columns, name) {
                return Err(Error::ExtractNameTaken(taken.clone()));
            }
            columns.push((Field::new(name, DataType::Utf8, true), Content::Header(header.clone())));
        }
        let extracts_json = is_json || output.has_typed_columns();
        for (name, path) in extracts {
            if let Some(taken) = find(&columns, name) {
                return Err(Error::ExtractNameTaken(taken.clone()));
            }
            columns.push((
                value_field(name, extracts_json),
                Content::Extracted { path: path.clone(), found: false },
            ));
        }
        let (fields, contents): (Vec<_>, _) = columns.into_iter().unzip();
        Ok(Self { schema: Arc::new(Schema::new(fields)), contents, is_json, extracts_json })
    }

    pub(super) fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    /// The paths to extract that no reply has had so far.
    pub(super) fn paths_never_found(&self) -> impl Iterator<Item = &JsonPath> {
        self.contents.iter().filter_map(|content| match content {
            Content::Extracted { path, found: false } => Some(path),
            _ => None,
        })
    }

    /// `finished` must not be empty.
    pub(super) fn batch(&mut self, finished: &[(Row, Outcome)]) -> Result<RecordBatch, ArrowError> {
        let outcomes = || finished.iter().map(|(_, outcome)| outcome);
        let outputs = || outcomes().map(|outcome| outcome.output.as_deref());
        let arrays = self.contents.iter_mut().zip(self.schema.fields()).map(|(content, field)| {
            Ok(match content {
                Content::Input(column) => gather(finished, *column)?,
                Content::Spelled(column) => {
                    let values = finished.iter().map(|(row, _)| Some(&row.values[*column]));
                    convert(&value_array(values, self.is_json), field.data_type())?
                }
                Content::Ok => Arc::new(outcomes().map(Outcome::is_ok).collect::<BooleanArray>()),
                Content::Status => integers(outcomes().map(|outcome| outcome.status.map(i64::from))),
                Content::Output => texts(outputs()),
                Content::OutputLine => {
                    texts(outputs().map(|output| output.map(|text| text.strip_suffix('\n').unwrap_or(text))))
                }
                Content::Error => texts(outcomes().map(|outcome| outcome.error.as_deref())),
                Content::Attempts => integers(outcomes().map(|outcome| Some(outcome.attempts.into()))),
                Content::Page => integers(outcomes().map(|outcome| outcome.page.map(i64::from))),
                Content::Time => {
                    let seconds =
                        outcomes().map(|outcome| outcome.time.map(|time| time.as_micros() as f64 / 1e6));
                    Arc::new(seconds.collect::<Float64Array>())
                }
                Content::Stderr => texts(outcomes().map(|outcome| outcome.stderr.as_deref())),
                Content::Header(name) => texts(outcomes().map(|outcome| outcome.header(name))),
                Content::Extracted { path, found } => {
                    let values: Vec<Option<Value>> =
                        outputs().map(|output| path.find(output?).map(Value::from_json)).collect();
                    *found |= values.iter().any(Option::is_some);
                    let present =
                        values.iter().map(|value| value.as_ref().filter(|value| **value != Value::Null));
                    value_array(present, self.extracts_json)
                }
            })
        });
        RecordBatch::try_new(Arc::clone(&self.schema), arrays.collect::<Result<_, ArrowError>>()?)
    }
}

fn find<'a>(columns: &'a [(Field, Content)], name: &str) -> Option<&'a String> {
    columns.iter().map(|(field, _)| field.name()).find(|taken| same_name(taken, name))
}

/// One column of the finished rows, from the batches that they came in.
fn gather(finished: &[(Row, Outcome)], column: usize) -> Result<ArrayRef, ArrowError> {
    let (mut batches, mut places) = (Vec::<&Arc<RecordBatch>>::new(), Vec::new());
    for (row, _) in finished {
        let known = batches.iter().rposition(|batch| Arc::ptr_eq(batch, &row.batch));
        places.push((known.unwrap_or(batches.len()), row.index));
        batches.extend(known.is_none().then_some(&row.batch));
    }
    let arrays: Vec<&dyn Array> = batches.iter().map(|batch| batch.column(column).as_ref()).collect();
    interleave(&arrays, &places)
}

/// A column whose values each have their own type, which only JSON can show.
fn value_field(name: &str, is_json: bool) -> Field {
    if is_json { json_field(name) } else { Field::new(name, DataType::Utf8, true) }
}

fn value_array<'a>(values: impl Iterator<Item = Option<&'a Value>>, is_json: bool) -> ArrayRef {
    if is_json {
        texts(values.map(|value| value.map(Value::json)))
    } else {
        texts(values.map(|value| value?.text()))
    }
}

fn texts(values: impl Iterator<Item = Option<impl AsRef<str>>>) -> ArrayRef {
    Arc::new(values.collect::<StringArray>())
}

fn integers(values: impl Iterator<Item = Option<i64>>) -> ArrayRef {
    Arc::new(values.collect::<Int64Array>())
}
