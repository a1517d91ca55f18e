//! Keeps DataFusion's two window operators inside the memory limit. Neither accounts for what it holds.

mod flat_text;
mod whole_partitions;

pub(crate) use flat_text::FlatText;
pub(crate) use whole_partitions::WholePartitionsExec;
