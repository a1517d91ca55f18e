//! What values and functions mean in chunkmill's SQL: types, casts, comparison, and one catalogue of functions.
//!
//! The binder builds typed [`Expr`]s with [`call`], [`cast`], [`compare`] and [`aggregate`], which settle every
//! operand's type. [`Expr::lower`] then gives DataFusion expressions that need no coercion or simplifying.

mod arrays;
mod calendar;
mod casts;
mod catalogue;
mod coercion;
mod comparison;
mod error;
mod expr;
mod input;
mod json;
mod keys;
mod lower;
mod opaque;
mod plain;
mod spread;
pub mod types;

pub use aggregates::*;
pub use casts::{cast, cast_of, convert, try_cast};
pub use catalogue::{Arguments, Class, Function, TimeZone, call, catalogue, families, lookup, scalar_udfs};
use catalogue::{aggregates, scalars, signature, windows};
pub use coercion::{common_type, condition, unify};
pub use comparison::{comparable, compare, in_list};
pub use error::{Error, ErrorKind, Result};
use expr::kernel;
pub use expr::{ColumnId, Expr, Kind, SortKey};
pub use kernel::Kernel;
pub use keys::{key, sort_key};
pub use opaque::opaque;
pub use plain::{plain_aggregate, row_number};
pub use scalars::{field, json_entries, lambda_parameters, like, single};
pub use signature::Signature;
pub use spread::spread;
pub use windows::*;
