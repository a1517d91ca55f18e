//! The methods of [`Flow`](crate::Flow), by family.

#[cfg(feature = "async")]
mod asynchronous;
mod consume;
mod flat_map;
mod join;
mod keyed;
mod map;
mod reduce;
mod route;
mod source;

pub use self::consume::Items;
pub(crate) use self::keyed::KeyBudget;
pub(crate) use self::reduce::stateful;
pub(crate) use self::route::partition_of;
