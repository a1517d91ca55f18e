//! The priority queue that a pool's threads work through.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::Error;
use crate::error::catch;

/// What a pool's tasks are doing and have done. The workers of flows are not counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Tasks waiting for a thread.
    pub queued: usize,
    /// Tasks on a thread.
    pub running: usize,
    /// Tasks that returned.
    pub completed: u64,
    /// Tasks that panicked, or that [`Pool::execute`](crate::Pool::execute) ran and that returned an error.
    pub failed: u64,
    /// Tasks taken out of the queue.
    pub cancelled: u64,
}

pub(super) type Handler = Box<dyn Fn(Error) + Send + Sync>;

/// Highest priority first, then first come.
pub(super) type Ticket = (Reverse<i64>, u64);

pub(super) enum Job {
    Task(Box<dyn FnOnce(&Queue) + Send>),
    /// Takes no room in the queue: a flow has a fixed number of them, and waking one must never block.
    Coroutine(Arc<dyn Resumable>),
}

/// Work that runs in turns.
pub(super) trait Resumable: Send + Sync {
    fn priority(&self) -> i64;

    /// Takes one turn, and says whether it wants another.
    fn resume(self: Arc<Self>) -> bool;

    /// Says that there will be no other turn, though one is wanted.
    fn abandon(&self);
}

#[derive(Default)]
pub(super) struct State {
    jobs: BTreeMap<Ticket, Job>,
    tickets: u64,
    /// Tasks that are queued, running, or still handing over their outcome.
    unsettled: usize,
    idle_threads: usize,
    waiting_callers: usize,
    pub(super) closed: bool,
    pub(super) counters: Counters,
    /// The first error that had neither a handle nor a handler to go to.
    pub(super) unclaimed: Option<Error>,
}

pub(super) struct Queue {
    state: Mutex<State>,
    has_work: Condvar,
    /// Signalled when a task leaves the queue or settles.
    progress: Condvar,
    capacity: usize,
    handler: Option<Handler>,
}

impl Queue {
    pub(super) fn new(capacity: usize, handler: Option<Handler>) -> Self {
        Self {
            state: Mutex::default(),
            has_work: Condvar::new(),
            progress: Condvar::new(),
            capacity,
            handler,
        }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub(super) fn is_full(&self, state: &State) -> bool {
        state.counters.queued >= self.capacity
    }

    pub(super) fn wait_for_room(&self) -> MutexGuard<'_, State> {
        self.wait_while(|state| !state.closed && self.is_full(state))
    }

    pub(super) fn wait_until_settled(&self) {
        drop(self.wait_while(|state| state.unsettled > 0));
    }

    fn wait_while(&self, blocked: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let mut state = self.state();
        while blocked(&state) {
            state.waiting_callers += 1;
            self.progress.wait(&mut state);
            state.waiting_callers -= 1;
        }
        state
    }

    fn note_progress(&self, state: &State) {
        if state.waiting_callers > 0 {
            self.progress.notify_all();
        }
    }

    pub(super) fn push(&self, mut state: MutexGuard<'_, State>, priority: i64, job: Job) -> Ticket {
        let ticket = state.insert(priority, job);
        let someone_is_idle = state.idle_threads > 0;
        drop(state);
        if someone_is_idle {
            self.has_work.notify_one();
        }
        ticket
    }

    /// Runs an admitted job on this thread, with the lock released meanwhile.
    fn run(&self, mut state: MutexGuard<'_, State>, job: Job) -> MutexGuard<'_, State> {
        match job {
            Job::Task(task) => {
                state.counters.queued -= 1;
                state.counters.running += 1;
                self.note_progress(&state);
                drop(state);
                // The task catches its own panic; this one would come from dropping an unwanted result.
                if let Err(error) = catch(|| {
                    task(self);
                    Ok(())
                }) {
                    self.report(error);
                }
                let mut state = self.state();
                state.unsettled -= 1;
                self.note_progress(&state);
                state
            }
            Job::Coroutine(coroutine) => {
                drop(state);
                if !Arc::clone(&coroutine).resume() {
                    drop(coroutine);
                    return self.state();
                }
                let mut state = self.state();
                if state.closed {
                    drop(state);
                    coroutine.abandon();
                    return self.state();
                }
                // No other thread is woken: this one is about to look at the queue.
                state.insert(coroutine.priority(), Job::Coroutine(coroutine));
                state
            }
        }
    }

    /// Runs a job without queueing it, for a caller that must not wait for a thread.
    pub(super) fn run_now(&self, mut state: MutexGuard<'_, State>, job: Job) {
        state.admit(&job);
        drop(self.run(state, job));
    }

    /// The life of a pool thread: until the pool is closed and drained.
    pub(super) fn serve(&self) {
        let mut state = self.state();
        loop {
            if let Some((_, job)) = state.jobs.pop_first() {
                state = self.run(state, job);
            } else if state.closed {
                return;
            } else {
                state.idle_threads += 1;
                self.has_work.wait(&mut state);
                state.idle_threads -= 1;
            }
        }
    }

    pub(super) fn count_finished(&self, failed: bool) {
        let counters = &mut self.state().counters;
        counters.running -= 1;
        *if failed { &mut counters.failed } else { &mut counters.completed } += 1;
    }

    /// Hands over an error that no handle will see.
    pub(super) fn report(&self, error: Error) {
        let unclaimed = match &self.handler {
            Some(handler) => catch(|| {
                handler(error);
                Ok(())
            }),
            None => Err(error),
        };
        if let Err(error) = unclaimed {
            self.state().unclaimed.get_or_insert(error);
        }
    }

    pub(super) fn cancel(&self, ticket: Ticket) -> bool {
        let mut state = self.state();
        let Some(task) = state.jobs.remove(&ticket) else { return false };
        state.counters.queued -= 1;
        state.counters.cancelled += 1;
        state.unsettled -= 1;
        self.note_progress(&state);
        // The task's captures may have destructors that use the pool.
        drop(state);
        drop(task);
        true
    }

    pub(super) fn queued_tasks(&self) -> Vec<Ticket> {
        let state = self.state();
        state.jobs.iter().filter(|(_, job)| matches!(job, Job::Task(_))).map(|(ticket, _)| *ticket).collect()
    }

    pub(super) fn close(&self) {
        self.state().closed = true;
        self.has_work.notify_all();
        self.progress.notify_all();
    }
}

impl State {
    fn admit(&mut self, job: &Job) {
        if let Job::Task(_) = job {
            self.counters.queued += 1;
            self.unsettled += 1;
        }
    }

    fn insert(&mut self, priority: i64, job: Job) -> Ticket {
        self.admit(&job);
        self.tickets += 1;
        let ticket = (Reverse(priority), self.tickets);
        self.jobs.insert(ticket, job);
        ticket
    }
}
