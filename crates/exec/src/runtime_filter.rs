//! The filter that a join sends to the scans of its probe side: whether a key may be among those of its build side.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock, Weak};

use datafusion::arrow::array::{BooleanArray, RecordBatch, new_empty_array};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{ColumnarValue, Operator};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, lit};
use foldhash::quality::RandomState;
use parking_lot::Mutex;

use crate::lanes::{Lanes, signed, span};

/// What the set takes for each key, at most.
pub(crate) const BYTES_PER_KEY: usize = 4;
/// A bitmap of this size stays in the cache, however few keys it has.
const CACHED_BITS: u64 = 8 << 20;
/// A larger set is no quicker to ask than the join itself.
const MOST_KEYS: usize = 8 << 20;

/// The keys of a build side.
pub(crate) struct BuildKeys {
    pub batches: Vec<Lanes>,
    pub rows: usize,
    /// Each of these is made when it is first asked for.
    lanes: Vec<LaneKeys>,
    bloom: OnceLock<Bloom>,
}

#[derive(Default)]
struct LaneKeys {
    span: OnceLock<Option<(u64, u64)>>,
    bitmap: OnceLock<Option<Bitmap>>,
}

/// A bit for each word from the least on, and one that is not set.
struct Bitmap {
    least: u64,
    bits: Vec<u64>,
}

/// Each key sets three bits of one word.
struct Bloom {
    state: RandomState,
    words: Vec<u64>,
}

fn bloom_bits(hash: u64, words: &[u64]) -> (usize, u64) {
    (
        (hash >> 32) as usize & (words.len() - 1),
        1 << (hash & 63) | 1 << (hash >> 6 & 63) | 1 << (hash >> 12 & 63),
    )
}

impl BuildKeys {
    pub fn new(batches: Vec<Lanes>) -> Self {
        let rows = batches.iter().map(|keys| keys.rows).sum();
        let lanes =
            batches.first().into_iter().flat_map(|keys| &keys.all).map(|_| LaneKeys::default()).collect();
        Self { batches, rows, lanes, bloom: OnceLock::new() }
    }

    /// The least and the greatest key, if there is one lane and it has words.
    pub fn span(&self) -> Option<(u64, u64)> {
        (self.lanes.len() == 1).then(|| self.span_of(0)).flatten()
    }

    fn span_of(&self, lane: usize) -> Option<(u64, u64)> {
        *self.lanes.get(lane)?.span.get_or_init(|| span(&self.batches, lane))
    }

    /// `None` if it would be large. One of several lanes has only a small one, beside the Bloom filter of them all.
    fn bitmap(&self, lane: usize) -> Option<&Bitmap> {
        let make = || {
            let own_bits = if self.lanes.len() == 1 { 8 * BYTES_PER_KEY * self.rows } else { 0 };
            let most_bits = CACHED_BITS.max(own_bits as u64);
            let (least, most) = self.span_of(lane).filter(|(least, most)| most - least < most_bits)?;
            let mut bits = vec![0; (most - least) as usize / 64 + 2];
            for keys in &self.batches {
                let (own, (words, flip)) = (&keys.all[lane], keys.all[lane].words()?);
                for (_, word) in words.iter().enumerate().filter(|(row, _)| !own.is_null(*row)) {
                    let bit = ((word ^ flip) - least) as usize;
                    bits[bit / 64] |= 1 << (bit % 64);
                }
            }
            Some(Bitmap { least, bits })
        };
        self.lanes.get(lane)?.bitmap.get_or_init(make).as_ref()
    }

    fn bloom(&self) -> &Bloom {
        self.bloom.get_or_init(|| {
            let (state, mut words) =
                (RandomState::default(), vec![0; (self.rows / 4 + 1).next_power_of_two()]);
            for hash in self.batches.iter().flat_map(|keys| keys.hashes(&state)) {
                let (word, bits) = bloom_bits(hash, &words);
                words[word] |= bits;
            }
            Bloom { state, words }
        })
    }

    /// `keys` has all lanes, or only this one. `None` if nothing can be said.
    fn may_hold(&self, keys: &Lanes, lane: Option<usize>) -> Option<BooleanBuffer> {
        let bitmap = lane.and_then(|lane| self.bitmap(lane)).zip(keys.all[0].words());
        let found = match bitmap {
            Some((Bitmap { least, bits }, (words, flip))) => {
                let last = bits.len() - 1;
                test_each(words, |word| {
                    let bit = (word ^ flip).wrapping_sub(*least) as usize;
                    bits[(bit / 64).min(last)] >> (bit % 64)
                })
            }
            None if keys.all.len() == self.lanes.len() => {
                let Bloom { state, words } = self.bloom();
                test_each(&keys.hashes(state), |hash| {
                    let (word, bits) = bloom_bits(hash, words);
                    u64::from(words[word] & bits == bits)
                })
            }
            None => return None,
        };
        Some(keys.complete().map_or(found.clone(), |complete| &found & complete.inner()))
    }
}

/// The lowest bit that `test` gives for each word.
#[inline(always)]
fn test_each(words: &[u64], test: impl Fn(u64) -> u64) -> BooleanBuffer {
    let bits = |words: &[u64]| words.iter().rev().fold(0, |all, &word| all << 1 | test(word) & 1);
    let bits: Vec<u64> = words.chunks(64).map(|words| bits(words).to_le()).collect();
    BooleanBuffer::new(bits.into(), 0, words.len())
}

/// Where a join tells of its keys. It is weak, so that a scan does not keep them in memory after the join has ended.
#[derive(Debug, Default)]
pub(crate) struct Announcement(Mutex<Weak<BuildKeys>>);

impl Announcement {
    pub fn set(&self, keys: Weak<BuildKeys>) {
        *self.0.lock() = keys;
    }

    fn keys(&self) -> Option<Arc<BuildKeys>> {
        self.0.lock().upgrade()
    }
}

/// False only for rows that a join would drop, and never null. A scan may apply it or not.
///
/// It is true for all rows until the build side is complete, and if that has spilled. Its children are plain columns.
/// Its [snapshot](PhysicalExpr::snapshot) is the range of the keys, by which row groups can be skipped.
#[derive(Debug)]
pub struct RuntimeFilter {
    keys: Vec<Arc<dyn PhysicalExpr>>,
    /// If it tests one lane, its place among those of the join's keys, and the type of its key.
    lane: Option<(usize, DataType)>,
    join: Arc<Announcement>,
}

impl RuntimeFilter {
    /// One for all `keys`. Each of several also has its own, which is quicker, and can go to a table that lacks the others.
    pub(crate) fn all_of(
        keys: &[Arc<dyn PhysicalExpr>],
        schema: &Schema,
        join: &Arc<Announcement>,
    ) -> Result<Vec<Self>> {
        let (mut filters, mut lane) = (Vec::new(), 0);
        for key in keys {
            let data_type = key.data_type(schema)?;
            let lanes = Lanes::of(&[new_empty_array(&data_type)], 0)?.all;
            if matches!(&lanes[..], [only] if only.words().is_some()) {
                filters.push(Self {
                    keys: vec![key.clone()],
                    lane: Some((lane, data_type)),
                    join: join.clone(),
                });
            }
            lane += lanes.len();
        }
        if lane > 1 || filters.is_empty() {
            filters.push(Self { keys: keys.to_vec(), lane: None, join: join.clone() });
        }
        Ok(filters)
    }

    fn bounds(&self) -> Option<[ScalarValue; 2]> {
        let (lane, kind) = self.lane.as_ref()?;
        let is_signed =
            kind.is_signed_integer() || matches!(kind, DataType::Date32 | DataType::Timestamp(..));
        let (least, most) = self.join.keys().filter(|_| is_signed)?.span_of(*lane)?;
        let value = |word| ScalarValue::from(signed(word)).cast_to(kind).ok();
        Some([value(least)?, value(most)?])
    }
}

impl PartialEq for RuntimeFilter {
    fn eq(&self, other: &Self) -> bool {
        self.keys == other.keys && self.lane == other.lane && Arc::ptr_eq(&self.join, &other.join)
    }
}

impl Eq for RuntimeFilter {}

impl Hash for RuntimeFilter {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.keys.hash(state);
    }
}

impl fmt::Display for RuntimeFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "joins({})", self.keys.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "))
    }
}

impl PhysicalExpr for RuntimeFilter {
    fn data_type(&self, _: &Schema) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn nullable(&self, _: &Schema) -> Result<bool> {
        Ok(false)
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        let kept = match self.join.keys().filter(|build| build.rows <= MOST_KEYS) {
            Some(build) => {
                build.may_hold(&Lanes::evaluate(&self.keys, batch)?, self.lane.as_ref().map(|it| it.0))
            }
            None => None,
        };
        let kept = kept.unwrap_or_else(|| BooleanBuffer::new_set(batch.num_rows()));
        Ok(ColumnarValue::Array(Arc::new(BooleanArray::new(kept, None))))
    }

    fn children(&self) -> Vec<&Arc<dyn PhysicalExpr>> {
        self.keys.iter().collect()
    }

    fn with_new_children(self: Arc<Self>, keys: Vec<Arc<dyn PhysicalExpr>>) -> Result<Arc<dyn PhysicalExpr>> {
        Ok(Arc::new(Self { keys, lane: self.lane.clone(), join: self.join.clone() }))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }

    fn snapshot(&self) -> Result<Option<Arc<dyn PhysicalExpr>>> {
        let Some([least, most]) = self.bounds() else {
            return Ok(Some(lit(true)));
        };
        let side = |operator, bound| Arc::new(BinaryExpr::new(self.keys[0].clone(), operator, lit(bound)));
        let between = BinaryExpr::new(side(Operator::GtEq, least), Operator::And, side(Operator::LtEq, most));
        Ok(Some(Arc::new(between)))
    }

    fn snapshot_generation(&self) -> u64 {
        1 + u64::from(self.join.keys().is_some())
    }
}
