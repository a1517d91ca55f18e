//! The kinds of compression.

/// How a file is compressed. Its first bytes say so, whatever its name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// Stored as it is.
    None,
    /// One or more gzip members.
    Gzip,
    /// One or more Zstandard frames.
    Zstd,
    /// One or more bzip2 streams.
    Bzip2,
    /// One or more xz streams.
    Xz,
    /// One or more LZ4 frames.
    Lz4,
    /// A member of a zip archive.
    Zip,
}

impl Compression {
    /// Whether files with this extension, in any letter case, are usually compressed.
    pub fn is_extension(extension: &str) -> bool {
        let known = ["gz", "gzip", "bgz", "zst", "zstd", "bz2", "xz", "lz4"];
        known.iter().any(|known| extension.eq_ignore_ascii_case(known))
    }
}
