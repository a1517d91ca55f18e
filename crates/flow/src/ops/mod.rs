//! The methods of [`Flow`](crate::Flow), by family.

#[cfg(feature = "async")]
mod asynchronous;
mod calls;
mod consume;
mod flat_map;
mod items;
mod join;
mod keyed;
mod map;
mod reduce;
mod route;
mod source;

pub use self::calls::{Retry, within};
pub use self::items::Items;
pub(crate) use self::join::{Sides, or_none, pairings};
pub(crate) use self::keyed::KeyBudget;
pub(crate) use self::route::partition_of;
