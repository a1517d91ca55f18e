//! The number of distinct items, in bounded memory.

use std::fmt;
use std::hash::Hash;
use std::marker::PhantomData;

use datasketches::hll::{HllSketch, HllType, HllUnion};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Statistic;

/// 2^14 one-byte registers.
const LOG_REGISTERS: u8 = 14;

/// An estimate of the number of distinct items (HyperLogLog), in at most 16 KiB.
///
/// The standard error is 0.8%, and far less below a thousand or so items. The estimate does not depend
/// on the order of the items or on how they were split.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Distinct<T: ?Sized> {
    count: u64,
    sketch: Sketch,
    #[serde(skip)]
    item: PhantomData<fn(&T)>,
}

#[derive(Clone)]
struct Sketch(HllUnion);

impl Sketch {
    fn new() -> Self {
        Self(HllUnion::new(LOG_REGISTERS).expect("the number of registers is in range"))
    }
}

impl<T: ?Sized> Distinct<T> {
    /// An empty state.
    pub fn new() -> Self {
        Self { count: 0, sketch: Sketch::new(), item: PhantomData }
    }

    /// About how many bytes the sketch takes.
    pub fn heap_bytes(&self) -> usize {
        self.sketch.0.estimated_size()
    }
}

impl<T: ?Sized> Default for Distinct<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: ?Sized> Clone for Distinct<T> {
    fn clone(&self) -> Self {
        Self { count: self.count, sketch: self.sketch.clone(), item: PhantomData }
    }
}

impl<T: ?Sized> fmt::Debug for Distinct<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Distinct").field("count", &self.count).field("sketch", &self.sketch.0).finish()
    }
}

impl<T: Hash + ?Sized> Statistic for Distinct<T> {
    type Item = T;
    type Value = u64;

    #[inline]
    fn update(&mut self, item: &T) {
        self.count += 1;
        self.sketch.0.update_value(item);
    }

    fn merge(&mut self, later: Self) {
        self.count += later.count;
        self.sketch.0.update(&later.sketch.0.to_sketch(HllType::Hll8));
    }

    fn count(&self) -> u64 {
        self.count
    }

    fn value(&self) -> u64 {
        (self.sketch.0.composite_estimate().round() as u64).min(self.count)
    }
}

impl Serialize for Sketch {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(HllType::Hll8).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Sketch {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let saved = HllSketch::deserialize(&Vec::deserialize(deserializer)?).map_err(D::Error::custom)?;
        let mut sketch = Self::new();
        sketch.0.update(&saved);
        Ok(sketch)
    }
}
