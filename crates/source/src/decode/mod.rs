//! One Parquet or Arrow file as batches, from any input: compressed, in an archive, or from a pipe.

mod allowance;
mod conform;
pub mod ipc;
pub mod parquet;
pub mod row_group;
mod spool;
mod values;

use std::io;
use std::ops::Range;
use std::sync::Arc;

pub use allowance::{Allowance, Held};
use chunkmill_exec::Watch;
use chunkmill_output::portable::from_parquet;
use chunkmill_scan::{self as scan, Compression, Format, Input, Layout, Precedent, ReadOptions, lattice};
pub use conform::conform;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Fields, SchemaRef};
use datafusion::parquet::arrow::arrow_reader::ArrowReaderMetadata;
#[cfg(feature = "journals")]
pub(crate) use spool::Spooled;
pub use spool::spool;
pub use values::Values;

pub type Batches = Box<dyn Iterator<Item = io::Result<RecordBatch>> + Send>;

/// What decoding a file draws on.
#[derive(Clone, Copy)]
pub struct Decoding<'a> {
    pub options: &'a ReadOptions,
    pub allowance: &'a Arc<Allowance>,
    pub watch: &'a Watch,
}

/// A file whose schema has been read.
pub struct ColumnFile {
    pub content: Columns,
    /// Whether any range of its stored bytes can be read without the others.
    pub is_plain: bool,
}

pub enum Columns {
    Parquet(Input, ArrowReaderMetadata),
    Arrow(ipc::Reader),
}

impl Decoding<'_> {
    /// `None` for an empty file.
    pub fn open(self, input: &Input) -> scan::Result<Option<ColumnFile>> {
        let failed = |cause| scan::Error::io(input.name(), cause);
        let is_named_parquet = input.name().ends_with(".parquet") && input.part().is_none();
        // Such a file is nearly always what it says, which saves fetching its start.
        if is_named_parquet && let Some(footer) = parquet::footer(input).map_err(failed)? {
            return Ok(Some(ColumnFile { content: Columns::Parquet(input.clone(), footer), is_plain: true }));
        }
        let layout = Layout::sniff(input, self.options, Precedent::default())?;
        let is_plain = layout.compression() == Compression::None && input.size().is_some();
        let seekable = || if is_plain { Ok(input.clone()) } else { spool(input, self) };
        let file = |content, is_plain| Ok(Some(ColumnFile { content, is_plain }));
        match layout.format() {
            None => Ok(None),
            Some(Format::Parquet) => {
                let input = seekable()?;
                let footer = parquet::footer(&input).map_err(failed)?;
                let footer = footer.ok_or_else(|| failed(parquet::unsound("it has no footer")))?;
                file(Columns::Parquet(input, footer), is_plain)
            }
            Some(Format::Arrow) => {
                let stream = scan::unpack(input, self.options, None)?;
                match ipc::Reader::of_stream(stream).map_err(failed)? {
                    Some(reader) => file(Columns::Arrow(reader), false),
                    None => {
                        file(Columns::Arrow(ipc::Reader::of_file(&seekable()?).map_err(failed)?), is_plain)
                    }
                }
            }
            Some(_) => Err(scan::Error::Format {
                file: input.name().to_owned(),
                found: "text",
                advice: "it cannot be read together with Parquet or Arrow files",
            }),
        }
    }
}

/// Whether a pipe of this format can be read as it arrives.
pub fn is_streamed(pipe: &Input, format: Option<Format>, options: &ReadOptions) -> scan::Result<bool> {
    match format {
        Some(Format::Parquet) => Ok(false),
        Some(Format::Arrow) => {
            let stream = ipc::Reader::of_stream(scan::unpack(pipe, options, None)?);
            Ok(stream.map_err(|cause| scan::Error::io(pipe.name(), cause))?.is_some())
        }
        _ => Ok(!scan::is_container(pipe, options)?),
    }
}

/// The columns of a file or a store as queries see them.
pub fn canonical(fields: &Fields) -> Fields {
    fields.iter().map(|field| lattice::canonical(&from_parquet(field))).collect()
}

impl ColumnFile {
    /// The columns as they are decoded, before they [`conform`].
    pub fn schema(&self) -> SchemaRef {
        match &self.content {
            Columns::Parquet(_, footer) => footer.schema().clone(),
            Columns::Arrow(reader) => reader.schema(),
        }
    }

    /// Reads `columns`, which ascend, in batches of up to `rows`. Only a plain Arrow file heeds `range`.
    pub fn read(
        self,
        columns: Vec<usize>,
        range: Range<u64>,
        rows: usize,
        allowance: &Arc<Allowance>,
    ) -> io::Result<Batches> {
        match self.content {
            Columns::Parquet(input, footer) => parquet::read(input, footer, columns, rows),
            Columns::Arrow(reader) => Ok(Box::new(reader.read(columns, range, rows, allowance))),
        }
    }
}
