//! The cross-spectral matrix of one block of frequencies: `conj(X) * Xᵀ`, summed over segments.
//!
//! The matrix is Hermitian, so only wanted pairs of its upper triangle are kept. They are covered by tiles
//! of [`GROUP`] x [`GROUP`] channels. A tile's sums stay in registers, its row panel in the first-level
//! cache, and the block's other panels in the second.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};

use fearless_simd::{Level, dispatch, prelude::*};

use crate::Pair;
use crate::lanes::{Bins, GROUP, LANES, load, store};

/// One group's spectra in one block of frequencies, segment by segment.
pub(crate) type Panel<'a> = &'a [[Bins; GROUP]];

const UNWANTED: usize = usize::MAX;

/// Channels of the column group that are multiplied in one pass over the segments.
const COLUMNS: usize = 2;

struct Tile {
    groups: Pair,
    /// Where each pair's value goes in the result.
    slots: [[usize; GROUP]; GROUP],
}

/// Which pairs the product holds, and where.
pub(crate) struct Tiling {
    /// Sorted, each with its lower channel first. A pair's position is its slot.
    pairs: Vec<Pair>,
    /// Each channel's first slot, and the end.
    row_starts: Vec<usize>,
    tiles: Vec<Tile>,
    /// Products that are no longer needed. Writing over one saves clearing fresh memory, twice.
    spare: Mutex<Vec<Vec<Bins>>>,
}

impl Tiling {
    /// Covers `wanted`, and the power of each channel in it.
    pub fn new(channels: usize, wanted: &[Pair]) -> Self {
        let mut used = vec![false; channels];
        wanted.iter().for_each(|&(a, b)| (used[a], used[b]) = (true, true));
        let powers = (0..channels).filter(|&channel| used[channel]).map(|channel| (channel, channel));
        let mut pairs: Vec<Pair> = wanted.iter().map(|&(a, b)| (a.min(b), a.max(b))).chain(powers).collect();
        pairs.sort_unstable();
        pairs.dedup();

        let mut tiles = BTreeMap::new();
        for (slot, &(a, b)) in pairs.iter().enumerate() {
            let groups = (a / GROUP, b / GROUP);
            let tile = tiles.entry(groups).or_insert(Tile { groups, slots: [[UNWANTED; GROUP]; GROUP] });
            tile.slots[a % GROUP][b % GROUP] = slot;
        }
        let row_starts =
            (0..=channels).map(|channel| pairs.partition_point(|pair| pair.0 < channel)).collect();
        Self { pairs, row_starts, tiles: tiles.into_values().collect(), spare: Mutex::default() }
    }

    /// The slot of a pair, in either order.
    pub fn slot(&self, (a, b): Pair) -> Option<usize> {
        let (low, high) = (a.min(b), a.max(b));
        let (start, end) = (*self.row_starts.get(low)?, *self.row_starts.get(low + 1)?);
        Some(start + self.pairs[start..end].binary_search(&(low, high)).ok()?)
    }

    /// The slot of the power of a channel that is part of some pair. It sorts first in the channel's row.
    pub fn power_slot(&self, channel: usize) -> usize {
        self.row_starts[channel]
    }

    /// The groups that hold a channel of some pair, in order.
    pub fn groups(&self) -> impl Iterator<Item = usize> {
        self.tiles.iter().filter(|tile| tile.groups.0 == tile.groups.1).map(|tile| tile.groups.0)
    }

    /// Multiplies the panels, given by group, and scales each frequency.
    pub fn multiply(&self, level: Level, panels: &[Panel], scale: &[f64; LANES]) -> Vec<Bins> {
        dispatch!(level, simd => self.multiply_tiles(simd, panels, scale))
    }

    /// Takes back products, for later ones to use their memory.
    pub fn recycle(&self, products: impl Iterator<Item = Vec<Bins>>) {
        self.spare().extend(products);
    }

    fn spare(&self) -> MutexGuard<'_, Vec<Vec<Bins>>> {
        self.spare.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline(always)]
    fn multiply_tiles<S: Simd>(&self, simd: S, panels: &[Panel], scale: &[f64; LANES]) -> Vec<Bins> {
        let spare = self.spare().pop();
        let mut product = spare.unwrap_or_else(|| vec![Bins::default(); self.pairs.len()]);
        for tile in &self.tiles {
            // Four rows need 16 registers for their sums alone, which only AVX-512 can spare.
            if S::f64s::LEN == 8 {
                tile.multiply::<S, 4>(simd, panels, scale, &mut product);
            } else {
                tile.multiply::<S, 2>(simd, panels, scale, &mut product);
            }
        }
        product
    }
}

impl fmt::Debug for Tiling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tiling").field("pairs", &self.pairs.len()).finish_non_exhaustive()
    }
}

impl Tile {
    #[inline(always)]
    fn multiply<S: Simd, const ROWS: usize>(
        &self,
        simd: S,
        panels: &[Panel],
        scale: &[f64; LANES],
        product: &mut [Bins],
    ) {
        let (left, right) = (panels[self.groups.0], panels[self.groups.1]);
        for row in (0..GROUP / ROWS).map(|step| step * ROWS) {
            for column in (0..GROUP / COLUMNS).map(|step| step * COLUMNS) {
                for lane in (0..LANES / S::f64s::LEN).map(|step| step * S::f64s::LEN) {
                    let sums = sum_products::<S, ROWS>(simd, left, row, right, column, lane);
                    let scale = load(simd, scale, lane);
                    for (sums, slots) in sums.iter().zip(&self.slots[row..]) {
                        for (&(re, im), &slot) in sums.iter().zip(&slots[column..]) {
                            if let Some(bins) = product.get_mut(slot) {
                                store::<S>(re * scale, &mut bins.re, lane);
                                store::<S>(im * scale, &mut bins.im, lane);
                            }
                        }
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn sum_products<S: Simd, const ROWS: usize>(
    simd: S,
    left: Panel,
    row: usize,
    right: Panel,
    column: usize,
    lane: usize,
) -> [[(S::f64s, S::f64s); COLUMNS]; ROWS] {
    let zero = S::f64s::splat(simd, 0.0);
    let mut sums = [[(zero, zero); COLUMNS]; ROWS];
    for (left, right) in left.iter().zip(right) {
        let ys = [right[column].load(simd, lane), right[column + 1].load(simd, lane)];
        for (sums, x) in sums.iter_mut().zip(&left[row..row + ROWS]) {
            let (x_re, x_im) = x.load(simd, lane);
            for ((re, im), (y_re, y_im)) in sums.iter_mut().zip(ys) {
                *re = x_im.mul_add(y_im, x_re.mul_add(y_re, *re));
                *im = (-x_im).mul_add(y_re, x_re.mul_add(y_im, *im));
            }
        }
    }
    sums
}
