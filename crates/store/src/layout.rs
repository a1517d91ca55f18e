//! Deals files out to chunks of about equal size.

use std::ops::Range;

/// A cut moves to the end of a file if that is within this share of a chunk's size. Chunks that end with
/// their files can be rebuilt alone when one of the files changes.
const SLACK: f64 = 0.125;

/// How much of its source a chunk holds by default, and how much at least where threads would otherwise idle.
pub const CHUNK_BYTES: u64 = 64_000_000;
const SMALL_CHUNK_BYTES: u64 = 4_000_000;

/// How many chunks `bytes` make, if the user does not say.
pub fn default_chunks(bytes: u64, threads: usize) -> usize {
    match bytes.div_ceil(CHUNK_BYTES) as usize {
        // A last round that some threads sit out takes as long as a full one.
        full if full > threads => full.next_multiple_of(threads),
        full => ((bytes / SMALL_CHUNK_BYTES) as usize).clamp(full.max(1), threads),
    }
}

/// Consecutive files that together fill a whole number of chunks.
#[derive(Debug, PartialEq)]
pub struct Run {
    pub files: Range<usize>,
    pub chunks: usize,
}

/// Groups files of these sizes into runs that have `chunks` chunks in all.
pub fn runs(sizes: &[u64], chunks: usize) -> Vec<Run> {
    let chunk_size = sizes.iter().sum::<u64>().max(1) as f64 / chunks as f64;
    // For each cut that has one, the nearest end of a file: (cut, files before it, distance).
    let mut cuts = vec![(0, 0, 0.0)];
    let mut bytes = 0;
    for (file, size) in sizes.iter().enumerate().take(sizes.len().saturating_sub(1)) {
        bytes += size;
        let position = bytes as f64 / chunk_size;
        let (cut, distance) = (position.round() as usize, (position - position.round()).abs());
        match cuts.last_mut() {
            _ if distance > SLACK || cut >= chunks => {}
            Some(last) if last.0 == cut && distance < last.2 => *last = (cut, file + 1, distance),
            Some(last) if last.0 == cut => {}
            _ => cuts.push((cut, file + 1, distance)),
        }
    }
    cuts.push((chunks, sizes.len(), 0.0));
    cuts.windows(2).map(|pair| Run { files: pair[0].1..pair[1].1, chunks: pair[1].0 - pair[0].0 }).collect()
}

/// The `share`th of `shares` equal parts of `0..total`.
pub fn share_of(total: u64, share: usize, shares: usize) -> Range<u64> {
    let at = |share: usize| (u128::from(total) * share as u128 / shares as u128) as u64;
    at(share)..at(share + 1)
}

/// Lays items of these sizes end to end, and gives the part of each that lies in `wanted`.
pub fn overlaps(
    sizes: impl IntoIterator<Item = u64>,
    wanted: Range<u64>,
) -> impl Iterator<Item = (usize, Range<u64>)> {
    let mut end = 0;
    sizes.into_iter().enumerate().filter_map(move |(item, size)| {
        let start = end;
        end += size;
        let (from, to) = (wanted.start.max(start), wanted.end.min(end));
        (from < to).then(|| (item, from - start..to - start))
    })
}
