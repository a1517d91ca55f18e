//! Members of archives, and sheets of workbooks.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Where an [`Input`](crate::Input) lies within another: a member of an archive, or a sheet of a workbook.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Part(pub(crate) PartKind);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum PartKind {
    Member(Member),
    Sheet(Sheet),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Sheet {
    pub name: String,
    /// From the first column that has a value to the last, counted from 0.
    pub columns: Range<u32>,
    /// The memory that the workbook takes while it is open.
    pub held_bytes: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Member {
    /// Its compressed bytes within the archive.
    pub range: Range<u64>,
    pub size: u64,
    pub crc: u32,
    pub method: Method,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Method {
    Stored,
    Deflate,
    Deflate64,
    /// The same bytes as a `.bz2`, `.xz` or `.zst` file.
    Framed,
}
