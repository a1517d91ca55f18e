//! The scanners against each other, and against the `csv` and `serde_json` crates.

mod archives;
#[cfg(feature = "arrow")]
mod batches;
mod compressed;
#[cfg(feature = "arrow")]
mod doubts;
mod fuzzed;
#[cfg(feature = "arrow")]
mod generated;
#[cfg(feature = "arrow")]
mod lattice;
#[cfg(feature = "arrow")]
mod projections;
mod records;
#[cfg(feature = "arrow")]
mod rows;
#[cfg(feature = "arrow")]
mod source;
#[cfg(feature = "arrow")]
mod values;
mod versions;
#[cfg(feature = "excel")]
mod workbooks;

use std::sync::Arc;

use chunkmill_scan::{Input, Kernel, Layout, Precedent, ReadOptions};

fn layout(name: &str, bytes: &[u8], options: &ReadOptions) -> Arc<Layout> {
    try_layout(name, bytes, options).unwrap()
}

fn try_layout(name: &str, bytes: &[u8], options: &ReadOptions) -> chunkmill_scan::Result<Arc<Layout>> {
    let input = Input::ranged(name, Arc::new(bytes.to_vec()));
    Layout::sniff(&input, options, Precedent::default()).map(Arc::new)
}

fn options(kernel: Kernel, block_bytes: usize) -> ReadOptions {
    let mut options = ReadOptions::default();
    options.kernel = Some(kernel);
    options.block_bytes = block_bytes;
    options
}

fn text(random: &mut fastrand::Rng, pieces: &[&str], most: usize) -> String {
    (0..random.usize(0..=most)).map(|_| pieces[random.usize(..pieces.len())]).collect()
}
