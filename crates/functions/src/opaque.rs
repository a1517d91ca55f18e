//! Hides from DataFusion that a value is constant.
//!
//! It takes a constant on one side of an outer join, or in one branch of a union, to hold for all their rows, and then
//! drops it from the keys of a sort. Any function of constants is a constant to it, but one of no operands is not.

use datafusion::arrow::array::new_null_array;
use datafusion::arrow::datatypes::DataType;

use crate::{Expr, Kernel, Kind};

pub(crate) static KERNELS: &[&Kernel] = &[&OPAQUE, &UNKNOWN];

static OPAQUE: Kernel = Kernel::new("opaque", |a| a.array(0));
static UNKNOWN: Kernel = Kernel::new("unknown", |_| Ok(new_null_array(&DataType::Null, 1)));

/// The same value, of which the physical planner knows nothing.
pub fn opaque(value: Expr) -> Expr {
    let (data_type, unknown) =
        (value.data_type.clone(), Expr::new(Kind::Call(&UNKNOWN), Vec::new(), DataType::Null));
    Expr::new(Kind::Call(&OPAQUE), vec![value, unknown], data_type)
}
