//! Channel load: many loaders that push into one bounded channel.

use std::fmt::{self, Debug};
use std::iter::FusedIterator;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::engine::{Feed, InIterator, Inlet, Settings, Stage};
use crate::error::{catch, nonzero};
use crate::sync::cores;
use crate::{Borrows, BoxError, Error, Flow, Items, Result, Stopped};

const DEFAULT_CAPACITY: usize = 4096;

/// Runs `loader` on each input, several at a time, and returns an iterator of everything they send.
///
/// Nothing starts until the first `next`. Each loader has a thread to itself, so it may block. Dropping
/// the iterator makes [`Sender::send`] fail, starts no further input, and waits for the loaders to return.
/// A loader's error or panic does the same, and is the iterator's last item, with the input's `Debug` text.
/// The items of one input keep their order.
///
/// ```
/// # use chunkmill_flow::channel_load;
/// let multiples = channel_load([3, 5], |step, out| {
///     for n in (0u64..).step_by(step) {
///         out.send(n)?;
///     }
///     Ok(())
/// });
/// let sample: Vec<u64> = multiples.capacity(100).take(10).collect::<Result<_, _>>()?;
/// assert_eq!(sample.len(), 10);
/// # Ok::<(), chunkmill_flow::Error>(())
/// ```
pub fn channel_load<I, T>(
    inputs: I,
    loader: impl Fn(I::Item, &Sender<T>) -> Result<(), BoxError> + Send + Sync + 'static,
) -> ChannelLoad<T>
where
    I: IntoIterator<Item: Debug, IntoIter: Send + 'static>,
    T: Send + 'static,
{
    let inputs = inputs.into_iter().fuse();
    let open = move |Limits { loaders, capacity }| {
        let loaders = nonzero("loaders", loaders)?.min(inputs.size_hint().1.unwrap_or(usize::MAX));
        let (feed, inlet) = Inlet::open(Some(nonzero("capacity", capacity)?), false);
        let shared = Arc::new((Mutex::new(inputs), loader));
        let thread = |_| -> Loader {
            let (shared, out) = (Arc::clone(&shared), Sender(feed.clone()));
            Box::new(move |in_iterator| {
                let (inputs, loader) = &*shared;
                let outcome = catch(|| {
                    while !out.is_stopped()
                        && let Some(input) = in_iterator.during(|| inputs.lock().next())
                        && !out.is_stopped()
                    {
                        let name = format!("{input:?}");
                        catch(|| loader(input, &out).map_err(Error::failed)).map_err(|e| e.at(name))?;
                    }
                    Ok(())
                });
                outcome.unwrap_or_else(|error| out.0.fail(error));
            })
        };
        Ok((inlet, (0..loaders).map(thread).collect()))
    };
    let limits = Limits { loaders: cores(), capacity: DEFAULT_CAPACITY };
    ChannelLoad { open: Some(Box::new(open)), limits, items: None }
}

/// A loader's end of the channel.
pub struct Sender<T>(Feed<T>);

impl<T> Sender<T> {
    /// Sends an item, blocking while the channel is full. Return the error with `?`: it is not reported.
    #[inline]
    pub fn send(&self, item: T) -> Result<(), Stopped> {
        self.0.push(item)
    }

    /// Whether no more items are wanted. A loader that goes a long time between sends should check.
    pub fn is_stopped(&self) -> bool {
        self.0.is_stopped()
    }
}

impl<T> Debug for Sender<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sender").finish_non_exhaustive()
    }
}

#[derive(Clone, Copy, Debug)]
struct Limits {
    loaders: usize,
    capacity: usize,
}

type Loader = Box<dyn FnOnce(&InIterator) + Send>;
type Open<T> = Box<dyn FnOnce(Limits) -> Result<(Arc<Inlet<T>>, Vec<Loader>)> + Send>;

fn flow_of<'a, T: Send + 'static>(open: Open<T>, limits: Limits) -> Flow<T, Borrows<'a>> {
    Flow::from_plan(Settings::default(), move |plan| {
        let (inlet, loaders) = open(limits)?;
        plan.halt_on_stop(&inlet);
        for (index, loader) in loaders.into_iter().enumerate() {
            plan.thread(format!("flow-loader-{index}"), loader);
        }
        Ok(Stage::queued(inlet))
    })
}

/// The iterator that [`channel_load`] returns. Its settings take effect only before the first `next`.
#[must_use = "nothing is loaded until the iterator is consumed"]
pub struct ChannelLoad<T> {
    open: Option<Open<T>>,
    limits: Limits,
    items: Option<Items<T>>,
}

impl<T: Send + 'static> ChannelLoad<T> {
    /// How many loaders run at once, by default one for each core.
    pub fn loaders(mut self, loaders: usize) -> Self {
        self.limits.loaders = loaders;
        self
    }

    /// How many items the channel holds, by default 4,096. The consumer holds up to as many again.
    pub fn capacity(mut self, items: usize) -> Self {
        self.limits.capacity = items;
        self
    }

    /// Continues as a flow, for parallel steps on the items that are left.
    pub fn into_flow<'a>(mut self) -> Flow<T, Borrows<'a>> {
        match self.open.take() {
            Some(open) => flow_of(open, self.limits),
            None => Flow::new(self).stop_on_error(),
        }
    }
}

impl<T: Send + 'static> Iterator for ChannelLoad<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        if let Some(open) = self.open.take() {
            self.items = Some(flow_of(open, self.limits).into_iter());
        }
        self.items.as_mut()?.next()
    }
}

impl<T: Send + 'static> FusedIterator for ChannelLoad<T> {}

impl<T> Debug for ChannelLoad<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChannelLoad").field("limits", &self.limits).finish_non_exhaustive()
    }
}
