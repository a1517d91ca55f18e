//! Room for recursion.

/// Expressions and nested values are evaluated by recursion.
pub(crate) const STACK_BYTES: usize = 32 << 20;

/// Runs `work` on the caller's thread, whose own stack may be too small for a deep query.
pub(crate) fn on_deep_stack<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(STACK_BYTES / 2, STACK_BYTES, work)
}
