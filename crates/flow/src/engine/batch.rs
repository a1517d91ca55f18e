//! The unit that moves along a lane.

use std::vec;

use futures::stream::BoxStream;

use crate::error::catch;
use crate::{Error, Result};

pub(crate) type Lane<T> = BoxStream<'static, Batch<T>>;

pub(crate) struct Batch<T> {
    pub(crate) items: Vec<T>,
    /// Which of the stage's input batches these came from. Steps pass on even an empty batch, to keep the count.
    pub(crate) position: u64,
    /// The index in the source of the first item, while items still match the source's one to one.
    pub(crate) origin: Option<u64>,
    pub(crate) end: End,
}

/// What follows the items of a batch.
pub(crate) enum End {
    /// More batches with the same position.
    Partial,
    Complete,
    Failed(Error),
}

impl<T> Batch<T> {
    /// A batch outside any order.
    pub(crate) fn new(items: Vec<T>) -> Self {
        Self { items, position: 0, origin: None, end: End::Complete }
    }

    pub(crate) fn failed(error: Error) -> Self {
        Self { end: End::Failed(error), ..Self::new(Vec::new()) }
    }

    pub(crate) fn is_failed(&self) -> bool {
        matches!(self.end, End::Failed(_))
    }

    /// For a step whose output need not match its input item for item.
    pub(crate) fn without_origin(self) -> Self {
        Self { origin: None, ..self }
    }

    /// Runs a step over the items. If it fails, what it had already produced stays ahead of the error.
    pub(crate) fn apply<U>(
        self,
        step: impl FnOnce(&mut vec::IntoIter<T>, &mut Vec<U>) -> Result<()>,
    ) -> Batch<U> {
        let Self { items, position, origin, mut end } = self;
        let count = items.len();
        let (mut input, mut output) = (items.into_iter(), Vec::new());
        if let Err(error) = catch(|| step(&mut input, &mut output)) {
            end = End::Failed(blame(error, origin, count - input.len()));
        }
        let origin = origin.filter(|_| output.len() == count);
        Batch { items: output, position, origin, end }
    }

    /// Filters in place. Unlike `Vec::retain` it does not branch on the answer, which is often unpredictable.
    pub(crate) fn retain(mut self, keep: impl Fn(&T) -> bool) -> Self {
        let (items, mut taken, mut kept) = (&mut self.items[..], 0, 0);
        let outcome = catch(|| {
            for index in 0..items.len() {
                taken = index + 1;
                let is_kept = keep(&items[index]);
                items.swap(kept, index);
                kept += usize::from(is_kept);
            }
            Ok(())
        });
        if let Err(error) = outcome {
            self.end = End::Failed(blame(error, self.origin, taken));
        }
        self.origin = self.origin.filter(|_| kept == self.items.len());
        self.items.truncate(kept);
        self
    }
}

/// Names the last of the `taken` items of a batch, if their place in the source is known.
pub(crate) fn blame(error: Error, origin: Option<u64>, taken: usize) -> Error {
    match (origin, taken.checked_sub(1)) {
        (Some(origin), Some(index)) => error.at(format_args!("item {}", origin + index as u64)),
        _ => error,
    }
}
