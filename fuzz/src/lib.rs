//! What the fuzz targets share: ways to read a file that must agree.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use chunkmill_scan::{
    Error, Input, Kernel, Layout, Precedent, Projection, ReadOptions, Reader, Reject, Result, Scanner, Shape,
    WHOLE_FILE,
};

/// A file and how to read it.
#[derive(Clone)]
pub struct Case {
    pub input: Input,
    pub options: ReadOptions,
    pub known_names: Vec<String>,
    pub keep_going: bool,
}

/// Each record's text and then its fields.
pub type Rows = Vec<Vec<String>>;

impl Case {
    pub fn new(name: &str, file: &[u8]) -> Self {
        let mut options = ReadOptions::default();
        // Holds any input of the fuzzer's, and is quicker to clear than the default.
        options.block_bytes = 8 << 10;
        let input = Input::ranged(name, Arc::new(file.to_vec()));
        Self { input, options, known_names: Vec::new(), keep_going: false }
    }

    pub fn layout(&self) -> Result<Arc<Layout>> {
        let mut precedent = Precedent::default();
        precedent.names = &self.known_names;
        Layout::sniff(&self.input, &self.options, precedent).map(Arc::new)
    }

    fn reader(&self) -> Reader {
        Reader::new(Arc::new(self.options.clone())).keep_going(self.keep_going).inflate_within(1 << 20)
    }

    pub fn records(&self, layout: &Arc<Layout>, ranges: &[Range<u64>]) -> Result<(Rows, Vec<Reject>)> {
        let (mut reader, mut rows) = (self.reader(), Rows::new());
        for range in ranges {
            reader.start(Arc::clone(layout), range.clone())?;
            while let Some(block) = reader.next_block()? {
                for row in 0..block.len() {
                    let fields = (0..).map_while(|column| block.field(row, column)).map(String::from);
                    rows.push([block.record(row).to_owned()].into_iter().chain(fields).collect());
                }
            }
        }
        Ok((rows, reader.take_rejects()))
    }

    /// Reads typed columns as a query does: from no guess at all, widened by each surprise.
    pub fn batches(&self, layout: &Arc<Layout>) -> Result<Vec<RecordBatch>> {
        let mut shape = Shape::default();
        loop {
            let mut projection = Projection::default();
            projection.columns = shape.columns(&self.options);
            projection.known = shape.names().map(String::from).collect();
            projection.is_whole = true;
            let mut scanner = Scanner::new(self.reader(), Arc::new(projection));
            scanner.start(Arc::clone(layout), WHOLE_FILE)?;
            match std::iter::from_fn(|| scanner.next_batch().transpose()).collect() {
                Err(Error::Surprise(surprise)) => {
                    let (before, message) = (shape.clone(), surprise.to_string());
                    shape.merge(surprise.shape);
                    assert!(!shape.reads_like(&before), "a surprise did not widen the guess: {message}");
                }
                outcome => return outcome,
            }
        }
    }

    /// Every SIMD kernel must give what the portable one gives, errors included.
    pub fn assert_kernels_agree<T: PartialEq + std::fmt::Debug>(&self, read: impl Fn(&Self) -> Result<T>) {
        let outcome = |kernel| {
            let mut case = self.clone();
            case.options.kernel = Some(kernel);
            read(&case).map_err(|error| error.to_string())
        };
        let portable = outcome(Kernel::Portable);
        for kernel in Kernel::available().filter(|&kernel| kernel != Kernel::Portable) {
            assert_eq!(outcome(kernel), portable, "{kernel:?}");
        }
    }

    /// Checks the scanners: on every kernel, in small blocks, cut at `cut`, and into typed columns.
    pub fn check(&self, block_bytes: usize, cut: u64) {
        self.assert_kernels_agree(|case| case.records(&case.layout()?, &[WHOLE_FILE]));
        let Ok(layout) = self.layout() else { return };
        let whole = self.records(&layout, &[WHOLE_FILE]).ok().map(|(rows, _)| rows);

        let mut small = self.clone();
        small.options.block_bytes = block_bytes;
        let in_blocks = small.records(&layout, &[WHOLE_FILE]).ok().map(|(rows, _)| rows);
        assert_eq!(in_blocks, whole, "in blocks of {block_bytes}");

        // Files are read whole when bad records are left out.
        if !self.keep_going {
            match self.records(&layout, &[0..cut, cut..u64::MAX]) {
                Err(Error::Unsplittable { .. }) => {}
                in_splits => assert_eq!(in_splits.ok().map(|(rows, _)| rows), whole, "cut at {cut}"),
            }
        }

        if let Ok(batches) = self.batches(&layout) {
            for column in batches.iter().flat_map(RecordBatch::columns) {
                column.to_data().validate_full().unwrap();
            }
            let rows = batches.iter().map(RecordBatch::num_rows).sum::<usize>();
            assert!(whole.is_some_and(|whole| rows == whole.len() || self.keep_going && rows < whole.len()));
        }
    }
}

/// Whether bit `index` of `flags` is set.
pub fn bit(flags: u8, index: u8) -> bool {
    flags >> index & 1 == 1
}
