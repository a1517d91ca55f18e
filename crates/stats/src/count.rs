//! The number of items.

use std::fmt;
use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use crate::Statistic;

/// The number of items, of any type.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Count<T: ?Sized> {
    count: u64,
    #[serde(skip)]
    item: PhantomData<fn(&T)>,
}

impl<T: ?Sized> Count<T> {
    /// An empty count.
    pub fn new() -> Self {
        Self { count: 0, item: PhantomData }
    }
}

impl<T: ?Sized> Default for Count<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: ?Sized> Clone for Count<T> {
    fn clone(&self) -> Self {
        Self { count: self.count, item: PhantomData }
    }
}

impl<T: ?Sized> fmt::Debug for Count<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Count").field(&self.count).finish()
    }
}

impl<T: ?Sized> Statistic for Count<T> {
    type Item = T;
    type Value = u64;

    fn update(&mut self, _: &T) {
        self.count += 1;
    }

    fn merge(&mut self, later: Self) {
        self.count += later.count;
    }

    fn count(&self) -> u64 {
        self.count
    }

    fn value(&self) -> u64 {
        self.count
    }
}
