//! What a window says of itself when it fires.

/// One firing of one window.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Pane<K> {
    /// The key of the window's items: `()` for [`Flow::window`](crate::Flow::window).
    pub key: K,
    /// Where the window starts: an event time, milliseconds on the clock for periodic windows, the index of its first
    /// item among those of all keys for count windows, or 0 for a global one.
    pub start: i64,
    /// Where it ends, exclusive. A session ends one gap after its last item, and a global window at its count.
    pub end: i64,
    /// Why it fired.
    pub trigger: Trigger,
}

/// Why a window fired.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Trigger {
    /// [`Window::trigger_every`](crate::Window::trigger_every).
    Count,
    /// [`Window::trigger_periodically`](crate::Window::trigger_periodically).
    Timer,
    /// [`Windowed::trigger_before`](crate::Windowed::trigger_before) or [`trigger_after`](crate::Windowed::trigger_after).
    Custom,
    /// [`Window::idle_timeout`](crate::Window::idle_timeout) has closed the window. An item that still belongs in it starts it afresh.
    Idle,
    /// The window has closed. Each window fires this or `Idle` once, last.
    Done,
}

pub(super) fn saturate(time: i128) -> i64 {
    time.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}
