//! The dictionary codes that a column was expanded from.
//!
//! A plan's columns have plain types, so a scan cannot hand on codes. But it runs on the thread of the operator that
//! reads it, which can ask here for the codes of the very array that it was given, and group by those.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use datafusion::arrow::array::{Array, ArrayRef, UInt32Array};
use datafusion::arrow::compute::take;
use datafusion::arrow::error::Result;

/// The codes of so many columns are kept on each thread.
const REMEMBERED: usize = 16;

thread_local! {
    /// A weak reference frees the array, and keeps its address from being used again.
    static RECENT: RefCell<VecDeque<(Weak<dyn Array>, Codes)>> = RefCell::default();
}

/// Rows with the same code and dictionary have the same value.
#[derive(Clone)]
pub(crate) struct Codes {
    pub codes: UInt32Array,
    pub dictionary: Weak<dyn Array>,
    pub entries: usize,
}

/// The values that `codes` stand for.
pub fn expand(codes: UInt32Array, dictionary: &ArrayRef) -> Result<ArrayRef> {
    let values = take(dictionary, &codes, None)?;
    if dictionary.null_count() == 0 && !dictionary.data_type().is_primitive() {
        let codes = Codes { codes, dictionary: Arc::downgrade(dictionary), entries: dictionary.len() };
        RECENT.with_borrow_mut(|recent| {
            recent.retain(|(values, _)| values.strong_count() > 0);
            recent.truncate(REMEMBERED - 1);
            recent.push_front((Arc::downgrade(&values), codes));
        });
    }
    Ok(values)
}

impl Codes {
    pub fn of(values: &ArrayRef) -> Option<Self> {
        let is_same = |known: &Weak<dyn Array>| std::ptr::addr_eq(known.as_ptr(), Arc::as_ptr(values));
        RECENT.with_borrow(|recent| Some(recent.iter().find(|(known, _)| is_same(known))?.1.clone()))
    }
}
