use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

/// A lazy value made of independent parts.
///
/// Threads that want it at the same time each compute some of the parts. Behind a single lock, all but one
/// of a chunk's tasks would idle through the costliest step.
pub(crate) struct Parts<T> {
    parts: Box<[OnceLock<T>]>,
    claimed: AtomicUsize,
}

impl<T> Parts<T> {
    pub fn new(count: usize) -> Self {
        Self { parts: (0..count).map(|_| OnceLock::new()).collect(), claimed: AtomicUsize::new(0) }
    }

    pub fn one(&self, index: usize, compute: impl FnOnce(usize) -> T) -> &T {
        self.parts[index].get_or_init(|| compute(index))
    }

    /// Removes the parts that have been computed.
    pub fn take(&mut self) -> impl Iterator<Item = T> {
        self.parts.iter_mut().filter_map(OnceLock::take)
    }

    pub fn all(&self, compute: impl Fn(usize) -> T) -> Vec<&T> {
        let count = self.parts.len();
        let claim = |next: usize| (next < count).then_some(next + 1);
        while let Ok(index) = self.claimed.fetch_update(Ordering::Relaxed, Ordering::Relaxed, claim) {
            self.one(index, &compute);
        }
        (0..count).map(|index| self.one(index, &compute)).collect()
    }
}
