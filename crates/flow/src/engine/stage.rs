//! A stage's lanes, and the three ways items leave them: gathered, dealt out again, or routed.

use std::sync::Arc;

use futures::StreamExt;

use super::interleave::interleave;
use super::pump::{Branch, Channel, Partitions, pump};
use super::ready::Ready;
use super::reorder::Reorder;
use super::{Batch, Gate, Inlet, Lane, Plan, one_by_one};

/// How many lanes a stage has, and the most items in their batches.
#[derive(Clone, Copy)]
pub(crate) struct Width {
    pub(crate) lanes: usize,
    pub(crate) max_batch: usize,
}

impl Width {
    /// How many batches may wait for or after a partition. With single items, a short queue would have one slow
    /// partition leave the others idle.
    fn partition_queue(self) -> usize {
        if self.max_batch == 1 { self.lanes.saturating_mul(4) } else { 2 }
    }
}

/// What a stage inherits from the one before it.
#[derive(Clone, Default)]
pub(crate) struct Layout {
    /// Without one, the stage has the flow's.
    pub(crate) width: Option<Width>,
    /// One for each source, if an ordered flow has several.
    pub(crate) gates: Vec<Arc<Gate>>,
    pub(crate) keys: Keys,
}

/// What became of the last `partition`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Keys {
    #[default]
    Anywhere,
    Together,
    /// A change of width has dealt them out again.
    Scattered,
}

/// What puts the batches of a stage's lanes in order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    None,
    Positions,
    Places,
}

pub(crate) struct Lanes<'a, T> {
    pub(crate) lanes: Vec<Lane<'a, T>>,
    pub(crate) order: Order,
}

type Open<'a, T> = Box<dyn FnOnce(&mut Plan<'a>, Width) -> Lanes<'a, T> + 'a>;

/// Until the first step is added, the number of lanes is still open.
enum Shape<'a, T> {
    Queued(Arc<Inlet<T>>),
    Deferred(Open<'a, T>),
    Lanes(Lanes<'a, T>),
}

pub(crate) struct Stage<'a, T> {
    shape: Shape<'a, T>,
    pub(crate) layout: Layout,
}

impl<'a, T: Send + 'a> Stage<'a, T> {
    pub(crate) fn queued(inlet: Arc<Inlet<T>>) -> Self {
        Self { shape: Shape::Queued(inlet), layout: Layout::default() }
    }

    pub(crate) fn ready(items: impl Iterator<Item = T> + Send + 'a) -> Self {
        let open =
            |_: &mut Plan<'a>, width| Lanes { lanes: Ready::deal(items, width), order: Order::Positions };
        Self { shape: Shape::Deferred(Box::new(open)), layout: Layout::default() }
    }

    pub(crate) fn single(lane: Lane<'a, T>, layout: Layout) -> Self {
        Self { shape: Shape::Lanes(Lanes { lanes: vec![lane], order: Order::None }), layout }
    }

    pub(crate) fn width(&self, plan: &Plan<'a>) -> Width {
        self.layout.width.unwrap_or(plan.width)
    }

    /// Whether the items of an ordered flow are in partitions.
    pub(crate) fn has_places(&self) -> bool {
        match &self.shape {
            Shape::Lanes(lanes) => lanes.order == Order::Places,
            Shape::Queued(_) | Shape::Deferred(_) => self.layout.keys == Keys::Together,
        }
    }

    fn into_lanes(self, plan: &mut Plan<'a>) -> Lanes<'a, T> {
        let width = self.width(plan);
        if self.layout.width.is_some() && !matches!(self.shape, Shape::Lanes(_)) {
            plan.add_threads(width.lanes);
        }
        match self.shape {
            Shape::Queued(inlet) => Lanes { lanes: inlet.deal(width), order: Order::Positions },
            Shape::Deferred(open) => open(plan, width),
            Shape::Lanes(lanes) => lanes,
        }
    }

    /// Adds a step to each lane. `step` also gets the stage's largest batch size and its order.
    pub(crate) fn map_lanes<U>(
        self,
        plan: &mut Plan<'a>,
        mut step: impl FnMut(Lane<'a, T>, usize, Order) -> Lane<'a, U>,
    ) -> Stage<'a, U> {
        let (layout, max_batch) = (self.layout.clone(), self.width(plan).max_batch);
        let Lanes { lanes, order } = self.into_lanes(plan);
        let lanes = lanes.into_iter().map(|lane| step(lane, max_batch, order)).collect();
        Stage { shape: Shape::Lanes(Lanes { lanes, order }), layout }
    }

    /// The lanes to pump onward: one, in input order, if the flow is ordered.
    fn outputs(self, plan: &mut Plan<'a>) -> Vec<Lane<'a, T>> {
        if plan.ordered { vec![self.gather(plan)] } else { self.into_lanes(plan).lanes }
    }

    /// Joins the lanes into one, which runs none of the caller's code when it is polled.
    pub(crate) fn gather(self, plan: &mut Plan<'a>) -> Lane<'a, T> {
        let width = self.width(plan);
        if let Shape::Queued(inlet) = self.shape {
            return inlet.deal(Width { lanes: 1, ..width }).remove(0);
        }
        let Lanes { lanes, order } = self.into_lanes(plan);
        let capacity = plan.read_ahead.unwrap_or(2 * lanes.len());
        match order {
            Order::Positions if plan.ordered => {
                let (entrances, gathered) = Reorder::open(lanes.len(), capacity);
                lanes.into_iter().zip(entrances).for_each(|(lane, to)| plan.coroutine(pump(lane, to)));
                gathered
            }
            Order::Places => {
                let capacity = plan.read_ahead.unwrap_or(width.partition_queue());
                let queue = |lane| {
                    let (channel, queued) = Channel::open(capacity, true);
                    plan.coroutine(pump(lane, channel));
                    queued
                };
                interleave(lanes.into_iter().map(queue).collect())
            }
            Order::Positions | Order::None => {
                let (channel, gathered) = Channel::open(capacity, false);
                lanes.into_iter().for_each(|lane| plan.coroutine(pump(lane, channel.clone())));
                gathered
            }
        }
    }

    /// Runs `step` on one lane that sees every item, and deals its output out again.
    pub(crate) fn serially<U: Send + 'a>(
        self,
        plan: &mut Plan<'a>,
        step: impl FnOnce(Lane<'a, T>) -> Lane<'a, U>,
    ) -> Stage<'a, U> {
        let layout = Layout { keys: Keys::Anywhere, ..self.layout.clone() };
        Stage::spread(vec![step(self.gather(plan))], layout, plan)
    }

    /// Puts the items of `lanes` in one queue, to be dealt out to whichever lane is free.
    pub(crate) fn spread(lanes: Vec<Lane<'a, T>>, layout: Layout, plan: &mut Plan<'a>) -> Self {
        let (feed, inlet) = plan.inlet(None, false);
        lanes.into_iter().for_each(|lane| plan.coroutine(pump(lane, feed.clone())));
        Self { shape: Shape::Queued(inlet), layout }
    }

    /// Deals the items out again, to whichever lane is free.
    pub(crate) fn requeue(mut self, plan: &mut Plan<'a>) -> Self {
        self.layout.keys = Keys::Anywhere;
        if matches!(self.shape, Shape::Queued(_)) {
            return self;
        }
        let layout = self.layout.clone();
        Self::spread(self.outputs(plan), layout, plan)
    }

    /// After a step that partitions for its own ends: a few keys must not leave the workers that were asked for idle.
    pub(crate) fn restore_width(mut self, plan: &mut Plan<'a>) -> Self {
        self.layout.keys = Keys::Anywhere;
        if self.layout.width.is_some() { self.requeue(plan) } else { self }
    }

    /// Gives the steps that follow this width.
    pub(crate) fn with_width(mut self, width: Width, plan: &mut Plan<'a>) -> Self {
        if matches!(self.shape, Shape::Lanes(_)) {
            let keys = if self.layout.keys == Keys::Anywhere { Keys::Anywhere } else { Keys::Scattered };
            self = self.requeue(plan);
            self.layout.keys = keys;
        }
        self.layout.width = Some(width);
        self
    }

    /// Puts the items of several stages in one queue. The first that has a width passes it on.
    pub(crate) fn merge(stages: Vec<Self>, plan: &mut Plan<'a>) -> Self {
        let stages = match <[Self; 1]>::try_from(stages) {
            Ok([only]) => return only.requeue(plan),
            Err(stages) => stages,
        };
        let (feed, inlet) = plan.inlet(None, false);
        let mut layout = Layout::default();
        for mut stage in stages {
            layout.width = layout.width.or(stage.layout.width);
            if plan.ordered {
                let (first, mut gates) = (layout.gates.len(), std::mem::take(&mut stage.layout.gates));
                let gate = gates.is_empty().then(Arc::<Gate>::default);
                gates.extend(gate.clone());
                layout.gates.extend(gates);
                let branch = Branch { feed: feed.clone(), sources: first..layout.gates.len(), gate };
                let lane = stage.gather(plan);
                plan.coroutine(pump(lane, branch));
            } else {
                let is_queued = matches!(stage.shape, Shape::Queued(_));
                let lanes = if is_queued { vec![stage.gather(plan)] } else { stage.outputs(plan) };
                lanes.into_iter().for_each(|lane| plan.coroutine(pump(lane, feed.clone())));
            }
        }
        Self { shape: Shape::Queued(inlet), layout }
    }

    /// Sends each item to a lane of the next stage. `sorter` makes, for each lane and a number of partitions,
    /// the step that turns a batch into one for each of those.
    pub(crate) fn route<U: Send + 'a, F>(
        self,
        plan: &mut Plan<'a>,
        sorter: impl Fn(usize) -> F + 'a,
    ) -> Stage<'a, U>
    where
        F: FnMut(Batch<T>) -> Batch<Batch<U>> + Send + 'a,
    {
        let layout = Layout { keys: Keys::Together, ..self.layout.clone() };
        let lanes = self.outputs(plan);
        let open = move |plan: &mut Plan<'a>, width: Width| {
            let routed = lanes.into_iter().map(|lane| lane.map(sorter(width.lanes)).boxed()).collect();
            let Lanes { lanes, order } = partitions(routed, width, plan);
            let cut = |lane| if width.max_batch == 1 { one_by_one(lane) } else { lane };
            Lanes { lanes: lanes.into_iter().map(cut).collect(), order }
        };
        Stage { shape: Shape::Deferred(Box::new(open)), layout }
    }

    /// The partitions for a lane whose batches each hold a batch for each of them.
    pub(crate) fn routed(lane: Lane<'a, Batch<T>>, width: Option<Width>, plan: &mut Plan<'a>) -> Self {
        let lanes = partitions(vec![lane], width.unwrap_or(plan.width), plan);
        Self { shape: Shape::Lanes(lanes), layout: Layout { width, ..Layout::default() } }
    }
}

fn partitions<'a, T: Send + 'a>(
    routed: Vec<Lane<'a, Batch<T>>>,
    width: Width,
    plan: &mut Plan<'a>,
) -> Lanes<'a, T> {
    let (channels, lanes): (Vec<_>, _) =
        (0..width.lanes).map(|_| Channel::open(width.partition_queue(), plan.ordered)).unzip();
    routed.into_iter().for_each(|lane| plan.coroutine(pump(lane, Partitions(channels.clone()))));
    Lanes { lanes, order: if plan.ordered { Order::Places } else { Order::None } }
}
