//! A running flow, as its consumer sees it.

use std::iter::FusedIterator;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};
use std::{fmt, mem, vec};

use futures::StreamExt;

use crate::engine::{Batch, End, Lane, Plan, Run};
use crate::{Borrows, Error, Flow, Result};

impl<T: Send + 'static> IntoIterator for Flow<T> {
    type Item = Result<T>;
    type IntoIter = Items<T>;

    fn into_iter(self) -> Items<T> {
        Items(Output::new(self))
    }
}

/// The output of a [`Flow`], which starts at the first `next`.
///
/// An error is the last thing it yields, after the flow has stopped. Dropping it stops the flow too,
/// and waits for the calls in progress.
#[must_use = "a flow does nothing until it is consumed"]
pub struct Items<T>(Output<'static, T>);

impl<T: Send + 'static> Items<T> {
    /// Like `next`, but returns [`Poll::Pending`] if nothing comes in time. The flow runs on.
    pub fn next_timeout(&mut self, timeout: Duration) -> Poll<Option<Result<T>>> {
        self.0.next_before(Instant::now().checked_add(timeout))
    }

    #[cfg(feature = "async")]
    pub(super) fn poll_item(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<T>>> {
        self.0.next_with(|run, lane| poll_batch(run, lane, cx))
    }
}

impl<T: Send + 'static> Iterator for Items<T> {
    type Item = Result<T>;

    #[inline]
    fn next(&mut self) -> Option<Result<T>> {
        self.0.next()
    }
}

impl<T: Send + 'static> FusedIterator for Items<T> {}

impl<T> fmt::Debug for Items<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Items").finish_non_exhaustive()
    }
}

/// Unless `'a` is `'static`, callers must never own one: the workers would go on if it were leaked.
pub(super) struct Output<'a, T> {
    ready: vec::IntoIter<T>,
    state: State<'a, T>,
}

enum State<'a, T> {
    NotStarted(Flow<T, Borrows<'a>>),
    Running { run: Box<Run<'a>>, lane: Lane<'a, T> },
    Finished(Option<Error>),
}

impl<'a, T: Send + 'a> Output<'a, T> {
    pub(super) fn new(flow: Flow<T, Borrows<'a>>) -> Self {
        Self { ready: Vec::new().into_iter(), state: State::NotStarted(flow) }
    }

    fn next_before(&mut self, deadline: Option<Instant>) -> Poll<Option<Result<T>>> {
        self.next_with(|run, lane| match run.block_until(deadline, |run, cx| poll_batch(run, lane, cx)) {
            Ok(batch) => batch.map_or(Poll::Pending, Poll::Ready),
            Err(error) => Poll::Ready(Some(Batch::failed(error))),
        })
    }

    fn next_with(
        &mut self,
        mut next_batch: impl FnMut(&mut Run<'a>, &mut Lane<'a, T>) -> Poll<Option<Batch<T>>>,
    ) -> Poll<Option<Result<T>>> {
        loop {
            if let Some(item) = self.ready.next() {
                return Poll::Ready(Some(Ok(item)));
            }
            match &mut self.state {
                State::NotStarted(_) => self.start(),
                State::Finished(error) => return Poll::Ready(error.take().map(Err)),
                State::Running { run, lane } => match std::task::ready!(next_batch(run, lane)) {
                    None => self.state = State::Finished(None),
                    Some(batch) => {
                        self.ready = batch.items.into_iter();
                        if let End::Failed(error) = batch.end {
                            self.state = State::Finished(Some(error));
                        }
                    }
                },
            }
        }
    }

    fn start(&mut self) {
        let State::NotStarted(mut flow) = mem::replace(&mut self.state, State::Finished(None)) else {
            return;
        };
        let started = Plan::new(mem::take(&mut flow.settings)).and_then(|mut plan| {
            let lane = flow.build(&mut plan)?.gather(&mut plan);
            Ok(State::Running { run: Box::new(plan.start()?), lane })
        });
        self.state = started.unwrap_or_else(|error| State::Finished(Some(error)));
    }
}

fn poll_batch<T>(run: &mut Run<'_>, lane: &mut Lane<'_, T>, cx: &mut Context<'_>) -> Poll<Option<Batch<T>>> {
    let has_pool = run.drive(cx);
    match lane.poll_next_unpin(cx) {
        Poll::Pending if !has_pool => Poll::Ready(Some(Batch::failed(Error::ShutDown))),
        polled => polled,
    }
}

impl<'a, T: Send + 'a> Iterator for Output<'a, T> {
    type Item = Result<T>;

    #[inline]
    fn next(&mut self) -> Option<Result<T>> {
        if let Some(item) = self.ready.next() {
            return Some(Ok(item));
        }
        match self.next_before(None) {
            Poll::Ready(item) => item,
            Poll::Pending => unreachable!("a wait without a deadline ends only with an item"),
        }
    }
}
