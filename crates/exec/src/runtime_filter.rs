//! The filter that a join sends to the scans of its probe side: whether a key may be among those of its build side.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock, Weak};

use datafusion::arrow::array::{BooleanArray, RecordBatch};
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
    /// The least and the greatest, if there is one lane and it has words.
    pub span: Option<(u64, u64)>,
    first_type: DataType,
    /// Made when a scan first asks.
    set: OnceLock<Set>,
}

enum Set {
    /// A bit for each word of the span.
    Bitmap { least: u64, bits: Vec<u64> },
    /// Each key sets three bits of one word.
    Bloom { state: RandomState, words: Vec<u64> },
}

fn bloom_bits(hash: u64, words: &[u64]) -> (usize, u64) {
    ((hash >> 32) as usize & (words.len() - 1), 1 << (hash & 63) | 1 << (hash >> 6 & 63) | 1 << (hash >> 12 & 63))
}

impl BuildKeys {
    pub fn new(batches: Vec<Lanes>, first_type: DataType) -> Self {
        let rows = batches.iter().map(|keys| keys.rows).sum();
        let has_one_lane = batches.first().is_some_and(|keys| keys.all.len() == 1);
        let span = has_one_lane.then(|| span(&batches, 0)).flatten();
        Self { batches, rows, span, first_type, set: OnceLock::new() }
    }

    fn make_set(&self) -> Set {
        let most_bits = CACHED_BITS.max((8 * BYTES_PER_KEY * self.rows) as u64);
        if let Some((least, most)) = self.span.filter(|(least, most)| most - least < most_bits) {
            let mut bits = vec![0; (most - least) as usize / 64 + 1];
            for keys in &self.batches {
                for row in (0..keys.rows).filter(|&row| !keys.all[0].is_null(row)) {
                    let bit = (keys.all[0].word(row) - least) as usize;
                    bits[bit / 64] |= 1 << (bit % 64);
                }
            }
            return Set::Bitmap { least, bits };
        }
        let (state, mut words) = (RandomState::default(), vec![0; (self.rows / 4 + 1).next_power_of_two()]);
        for hash in self.batches.iter().flat_map(|keys| keys.hashes(&state)) {
            let (word, bits) = bloom_bits(hash, &words);
            words[word] |= bits;
        }
        Set::Bloom { state, words }
    }

    fn may_hold(&self, keys: &Lanes) -> BooleanBuffer {
        let found = match self.set.get_or_init(|| self.make_set()) {
            Set::Bitmap { least, bits } => BooleanBuffer::collect_bool(keys.rows, |row| {
                let bit = keys.all[0].word(row).wrapping_sub(*least) as usize;
                bits.get(bit / 64).is_some_and(|word| word >> (bit % 64) & 1 == 1)
            }),
            Set::Bloom { state, words } => {
                let hashes = keys.hashes(state);
                BooleanBuffer::collect_bool(keys.rows, |row| {
                    let (word, bits) = bloom_bits(hashes[row], words);
                    words[word] & bits == bits
                })
            }
        };
        keys.complete().map_or(found.clone(), |complete| &found & complete.inner())
    }

    fn bounds(&self) -> Option<[ScalarValue; 2]> {
        let kind = &self.first_type;
        let is_signed = kind.is_signed_integer() || matches!(kind, DataType::Date32 | DataType::Timestamp(..));
        let (least, most) = self.span.filter(|_| is_signed)?;
        let value = |word| ScalarValue::from(signed(word)).cast_to(kind).ok();
        Some([value(least)?, value(most)?])
    }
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
    join: Arc<Announcement>,
}

impl RuntimeFilter {
    pub(crate) fn new(keys: Vec<Arc<dyn PhysicalExpr>>, join: Arc<Announcement>) -> Self {
        Self { keys, join }
    }
}

impl PartialEq for RuntimeFilter {
    fn eq(&self, other: &Self) -> bool {
        self.keys == other.keys && Arc::ptr_eq(&self.join, &other.join)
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
            Some(build) => build.may_hold(&Lanes::evaluate(&self.keys, batch)?),
            None => BooleanBuffer::new_set(batch.num_rows()),
        };
        Ok(ColumnarValue::Array(Arc::new(BooleanArray::new(kept, None))))
    }

    fn children(&self) -> Vec<&Arc<dyn PhysicalExpr>> {
        self.keys.iter().collect()
    }

    fn with_new_children(self: Arc<Self>, keys: Vec<Arc<dyn PhysicalExpr>>) -> Result<Arc<dyn PhysicalExpr>> {
        Ok(Arc::new(Self::new(keys, self.join.clone())))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }

    fn snapshot(&self) -> Result<Option<Arc<dyn PhysicalExpr>>> {
        let Some([least, most]) = self.join.keys().and_then(|build| build.bounds()) else {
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
