//! The unit that moves along a lane.

use std::{mem, vec};

use futures::stream::{self, BoxStream, StreamExt};

use crate::error::catch;
use crate::{Error, Result};

pub(crate) type Lane<'a, T> = BoxStream<'a, Batch<T>>;

/// Where an item of an ordered flow belongs among those of the other partitions.
pub(crate) type Place = (i64, u64);

pub(crate) const FIRST_PLACE: Place = (i64::MIN, 0);
const LAST_PLACE: Place = (i64::MAX, u64::MAX);

/// The position of what a lane emits once its input has ended.
pub(crate) const LAST_POSITION: u64 = u64::MAX;

pub(crate) struct Batch<T> {
    pub(crate) items: Vec<T>,
    pub(crate) label: Label,
    /// The index in the source of the first item, while items still match the source's one to one.
    pub(crate) origin: Option<u64>,
    /// Only in the partitions of an ordered flow.
    pub(crate) places: Option<Places>,
    pub(crate) end: End,
}

/// What steps pass on unchanged, even for an empty batch.
#[derive(Clone, Copy, Default)]
pub(crate) struct Label {
    /// Which of the stage's input batches the items came from.
    pub(crate) position: u64,
    /// Which of the merged sources they came from. Only an ordered flow tells them apart.
    pub(crate) source: usize,
    /// The batch is empty, and says that its source has ended.
    pub(crate) ends_source: bool,
}

pub(crate) struct Places {
    pub(crate) items: Vec<Place>,
    /// Where the failure belongs, if the batch ends in one.
    pub(crate) failure: Place,
}

impl Default for Places {
    fn default() -> Self {
        Self { items: Vec::new(), failure: LAST_PLACE }
    }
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
        Self { items, label: Label::default(), origin: None, places: None, end: End::Complete }
    }

    pub(crate) fn failed(error: Error) -> Self {
        Self { end: End::Failed(error), ..Self::new(Vec::new()) }
    }

    pub(crate) fn is_failed(&self) -> bool {
        matches!(self.end, End::Failed(_))
    }

    /// Whether it matters only to those who count batches.
    pub(crate) fn is_blank(&self) -> bool {
        self.items.is_empty() && !self.is_failed() && !self.label.ends_source
    }

    /// Runs a step over all the items, whose outputs match them one to one if it has any.
    /// If it fails, what it had already produced stays ahead of the error.
    pub(crate) fn apply<U>(
        self,
        step: impl FnOnce(&mut vec::IntoIter<T>, &mut Vec<U>) -> Result<()>,
    ) -> Batch<U> {
        let Self { items, label, origin, mut places, mut end } = self;
        let count = items.len();
        let (mut input, mut output) = (items.into_iter(), Vec::new());
        if let Err(error) = catch(|| step(&mut input, &mut output)) {
            let taken = count - input.len();
            end = End::Failed(blame(error, origin, taken));
            if let Some(places) = &mut places {
                places.failure = places.items.get(taken.saturating_sub(1)).copied().unwrap_or(FIRST_PLACE);
            }
        }
        places.iter_mut().for_each(|places| places.items.truncate(output.len()));
        let origin = origin.filter(|_| output.len() == count);
        Batch { items: output, label, origin, places, end }
    }

    /// Runs a step that has any number of outputs for an item. They take its place.
    pub(crate) fn apply_each<U>(
        mut self,
        mut step: impl FnMut(T, Place, &mut Vec<U>) -> Result<()>,
    ) -> Batch<U> {
        let Some(given) = self.places.take() else {
            return self.apply(|input, output| input.try_for_each(|item| step(item, FIRST_PLACE, output)));
        };
        let (mut places, mut current) = (Vec::with_capacity(given.items.len()), FIRST_PLACE);
        let mut batch = self.apply(|input, output| {
            for (item, place) in input.zip(given.items) {
                current = place;
                step(item, place, output)?;
                places.resize(output.len(), place);
            }
            current = given.failure;
            Ok(())
        });
        batch.items.truncate(places.len());
        Batch { places: Some(Places { items: places, failure: current }), ..batch }
    }

    /// Filters in place. Unlike `Vec::retain` it does not branch on the answer, which is often unpredictable.
    pub(crate) fn retain(mut self, keep: impl Fn(&T) -> bool) -> Self {
        if self.places.is_some() {
            return self.apply_each(|item, _, output| {
                output.extend(Some(item).filter(&keep));
                Ok(())
            });
        }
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

    /// Cuts the batch before each item, but the first, for which `is_cut` is true, given its place and the last one's.
    pub(crate) fn pieces(self, is_cut: fn(Place, Place) -> bool) -> impl Iterator<Item = Self> {
        let Self { items, label, mut origin, places, end } = self;
        let (mut items, mut end, mut done) = (items.into_iter(), Some(end), 0);
        std::iter::from_fn(move || {
            end.as_ref()?;
            let rest = places.as_ref().map_or(&[][..], |places| &places.items[done..]);
            let count = 1 + rest.windows(2).take_while(|pair| !is_cut(pair[0], pair[1])).count();
            let piece: Vec<T> = items.by_ref().take(count).collect();
            done += piece.len();
            let places = places
                .as_ref()
                .map(|places| Places { items: rest[..piece.len()].to_vec(), failure: places.failure });
            let next_origin = origin.map(|origin| origin + piece.len() as u64);
            let end = if items.len() == 0 { end.take()? } else { End::Partial };
            Some(Self { items: piece, label, origin: mem::replace(&mut origin, next_origin), places, end })
        })
    }
}

impl<T> Batch<(Place, T)> {
    /// For a step that gives its outputs places of their own.
    pub(crate) fn into_placed(self) -> Batch<T> {
        let (places, items): (Vec<_>, _) = self.items.into_iter().unzip();
        let places = Some(Places { failure: places.last().copied().unwrap_or(FIRST_PLACE), items: places });
        Batch { items, label: self.label, origin: None, places, end: self.end }
    }
}

/// Passes on one item at a time.
pub(crate) fn one_by_one<'a, T: Send + 'a>(lane: Lane<'a, T>) -> Lane<'a, T> {
    lane.flat_map(|batch| stream::iter(batch.pieces(|_, _| true))).boxed()
}

/// Names the last of the `taken` items of a batch, if their place in the source is known.
pub(crate) fn blame(error: Error, origin: Option<u64>, taken: usize) -> Error {
    match (origin, taken.checked_sub(1)) {
        (Some(origin), Some(index)) => error.at(format_args!("item {}", origin + index as u64)),
        _ => error,
    }
}
