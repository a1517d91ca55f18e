//! Cutting a scan's files into pieces, and dealing those to its partitions.

use std::ops::Range;
use std::sync::Arc;

use chunkmill_scan::{Input, WHOLE_FILE, split_ranges};
use datafusion::common::{Result, ScalarValue, internal_datafusion_err};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::FileGroup;
use datafusion::parquet::arrow::arrow_reader::ArrowReaderMetadata;

/// Each piece costs a look at its file, and the last ones decide how long a thread stands idle.
const PIECE_BYTES: Range<u64> = 1 << 20..8 << 20;
const PIECES_FOR_EACH_THREAD: u64 = 16;
/// DataFusion holds several copies of each entry of a scan, so past this many, small pieces share one.
const SEPARATE_PIECES: usize = 1024;
const LONGEST_RUN: usize = 64;

/// A range of the file at a position among a table's inputs.
pub type Cut = (usize, Range<u64>);

/// A file, or one of its [`split_ranges`].
#[derive(Clone, Debug)]
pub struct Piece {
    pub input: Input,
    pub range: Range<u64>,
    /// The columns that the file's path gives it.
    pub constants: Vec<ScalarValue>,
    /// Whether the file is a chunk of a store, and so is checked against the checksum in its name.
    pub is_chunk: bool,
    /// That of a plain Parquet file, if planning has kept it.
    pub footer: Option<ArrowReaderMetadata>,
}

type MakePiece = Arc<dyn Fn(&Cut) -> Result<Piece> + Send + Sync>;

/// The pieces that an entry of a scan stands for. They are made only as they are read.
#[derive(Clone)]
struct Run(Arc<[Cut]>, MakePiece);

impl Piece {
    pub fn new(input: Input, range: Range<u64>, constants: Vec<ScalarValue>) -> Self {
        Self { input, range, constants, is_chunk: false, footer: None }
    }

    /// The pieces of an entry of a scan.
    pub fn all_of(entry: &PartitionedFile) -> Result<impl Iterator<Item = Result<Self>> + use<>> {
        let run =
            entry.extension::<Run>().ok_or_else(|| internal_datafusion_err!("a file with no pieces"))?;
        let Run(cuts, make) = run.clone();
        Ok((0..cuts.len()).map(move |at| make(&cuts[at])))
    }

    /// An entry for this piece alone. Its size is the number of stored bytes to read.
    pub fn into_entry(self) -> PartitionedFile {
        let cut = (0, self.range.clone());
        let entry =
            PartitionedFile::new(self.input.name(), stored_bytes(&self.input, &self.range).unwrap_or(0));
        entry.with_extension(Run([cut].into(), Arc::new(move |_| Ok(self.clone()))))
    }
}

/// `None` for a pipe.
pub(crate) fn stored_bytes(input: &Input, range: &Range<u64>) -> Option<u64> {
    input.size().map(|size| range.end.min(size).saturating_sub(range.start))
}

/// The entries of a scan, for cuts of `inputs`.
pub(crate) fn entries(
    inputs: &[Input],
    groups: &[Vec<Cut>],
    make: impl Fn(&Cut) -> Result<Piece> + Send + Sync + 'static,
) -> Vec<FileGroup> {
    let make: MakePiece = Arc::new(make);
    let longest = if groups.iter().map(Vec::len).sum::<usize>() > SEPARATE_PIECES { LONGEST_RUN } else { 1 };
    let bytes = |(position, range): &Cut| stored_bytes(&inputs[*position], range).unwrap_or(0);
    let is_small = |cut: &Cut| bytes(cut) < PIECE_BYTES.start;
    let entry = |cuts: &[Cut]| {
        let entry = PartitionedFile::new(inputs[cuts[0].0].name(), cuts.iter().map(bytes).sum());
        entry.with_extension(Run(cuts.into(), make.clone()))
    };
    let group = |cuts: &Vec<Cut>| {
        cuts.chunk_by(|a, b| is_small(a) && is_small(b))
            .flat_map(|run| run.chunks(longest))
            .map(entry)
            .collect()
    };
    groups.iter().map(group).collect()
}

/// Runs of consecutive cuts of `files`, of about equal size. `least_bytes` is the smallest piece that is worth
/// cutting from a file, if that can be cut.
pub(crate) fn deal(
    inputs: &[Input],
    files: &[usize],
    partitions: usize,
    least_bytes: impl Fn(usize) -> Option<u64>,
) -> Vec<Vec<Cut>> {
    let size = |position: usize| inputs[position].size().unwrap_or(0);
    let total: u64 = files.iter().map(|&position| size(position)).sum();
    let target =
        (total / (partitions as u64 * PIECES_FOR_EACH_THREAD)).clamp(PIECE_BYTES.start, PIECE_BYTES.end);
    let mut cuts = Vec::new();
    for &position in files {
        match least_bytes(position).filter(|_| partitions > 1) {
            Some(least) => {
                cuts.extend(split_ranges(size(position), target.max(least)).map(|it| (position, it)))
            }
            None => cuts.push((position, WHOLE_FILE)),
        }
    }
    // Little data is not worth a second thread, and on one it comes in the order of its files.
    let count = if total < PIECE_BYTES.start { 1 } else { partitions.min(cuts.len()) };
    let (mut groups, mut before, mut left) = (vec![Vec::new()], 0, cuts.len());
    for cut in cuts {
        let is_full = before >= total / count as u64 * groups.len() as u64 || left <= count - groups.len();
        if is_full && groups.len() < count && groups.last().is_some_and(|group| !group.is_empty()) {
            groups.push(Vec::new());
        }
        (before, left) = (before + stored_bytes(&inputs[cut.0], &cut.1).unwrap_or(0), left - 1);
        if let Some(group) = groups.last_mut() {
            group.push(cut);
        }
    }
    groups
}
