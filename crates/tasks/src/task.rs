//! Kernels, and the tasks that dispatch them.

use std::fmt;

use crate::error::catch_panic;
use crate::{BoxError, Chunk, Layout, Output, Rows, Storage, TaskInfo};

/// A calculation on one chunk. It is called from many threads at once, in no fixed order of chunks.
///
/// A kernel reads its `[task.params]` when it is made: see [`Registry::kernel`](crate::Registry::kernel).
pub trait Kernel: Send + Sync + 'static {
    /// The shape of every result.
    fn layout(&self) -> Layout;

    /// Calculates one result, for the channels or pairs of `task`.
    fn calculate(&self, chunk: &Chunk, task: &TaskInfo) -> Result<Output, BoxError>;
}

type Dispatch = dyn Fn(&Job) -> Result<(), BoxError> + Send + Sync;

/// What the executor runs for each chunk.
///
/// A [`Kernel`] converts into a task that calculates and then stores. [`Task::with_dispatch`] serves
/// functions of any other signature.
pub struct Task {
    pub(crate) layout: Layout,
    dispatch: Box<Dispatch>,
}

impl Task {
    /// A task that runs `dispatch` on each chunk. It may call [`Job::store`] once, or not at all; a resumed
    /// run dispatches again the chunks for which nothing was stored.
    pub fn with_dispatch(
        layout: Layout,
        dispatch: impl Fn(&Job) -> Result<(), BoxError> + Send + Sync + 'static,
    ) -> Self {
        Self { layout, dispatch: Box::new(dispatch) }
    }

    /// Runs one job, and says why it failed or panicked.
    pub(crate) fn run(&self, chunk: &Chunk, task: &TaskInfo, storage: &dyn Storage) -> Result<(), String> {
        catch_panic(|| (self.dispatch)(&Job { chunk, task, storage }).map_err(|error| error.to_string()))
            .flatten()
    }
}

impl<K: Kernel> From<K> for Task {
    fn from(kernel: K) -> Self {
        Self::with_dispatch(kernel.layout(), move |job| job.store(&kernel.calculate(job.chunk, job.task)?))
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task").field("layout", &self.layout).finish_non_exhaustive()
    }
}

/// One task's work on one chunk.
pub struct Job<'a> {
    /// The chunk.
    pub chunk: &'a Chunk,
    /// The task's name and channels.
    pub task: &'a TaskInfo,
    pub(crate) storage: &'a dyn Storage,
}

impl Job<'_> {
    /// Checks `output` against the task's layout and hands it to the storage backend.
    pub fn store(&self, output: &Output) -> Result<(), BoxError> {
        let layout = self.task.layout();
        let shape = output.dimensions();
        let rows = match layout.rows {
            Rows::Pairs => self.task.pairs().len(),
            Rows::Channels => self.task.channels().len(),
            Rows::Free => output.shape().0,
        };
        let mut promised: Vec<usize> =
            [rows].into_iter().chain(layout.axes().map(|axis| axis.values.len())).collect();
        if layout.outer_axis.is_some() && self.chunk.meta().short {
            promised[1] = promised[1].min(shape.get(1).copied().unwrap_or(0));
        }
        if layout.axis.is_none() {
            promised.extend(shape.iter().skip(promised.len()));
        }
        if promised != shape && !(shape.is_empty() && promised == [1]) {
            let show = |shape: &[usize]| format!("{shape:?}").replace('[', "(").replace(']', ")");
            return Err(format!(
                "the result has shape {}, but its layout has {}",
                show(shape),
                show(&promised)
            )
            .into());
        }
        if layout.axis.is_some() && output.names().is_some() {
            return Err("the result names its columns, but its layout gives them an axis".into());
        }
        self.storage
            .store(self.task, self.chunk.meta(), output)
            .map_err(|error| format!("not stored: {error}").into())
    }
}
