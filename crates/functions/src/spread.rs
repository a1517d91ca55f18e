//! From values that know their places to a list with each in its place, which is how a pivot fills its columns.

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::Int64Type;

use crate::arrays::{self, NOWHERE};
use crate::{Expr, Kernel};

pub(crate) static KERNELS: &[&Kernel] = &[&SPREAD];

static SPREAD: Kernel = Kernel::new("spread", |a| {
    let width = a.stored(1).as_primitive::<Int64Type>().value(0) as usize;
    arrays::check_batch_items(a.rows * width)?;
    let (items, lengths) = arrays::flatten(&a.array(0)?)?;
    let mut places = vec![NOWHERE; a.rows * width];
    let wanted = items.as_struct().column(0).as_primitive::<Int64Type>().iter();
    for (item, (place, row)) in wanted.zip(arrays::owners(&lengths)).enumerate() {
        if let Some(place) = place.filter(|place| (1..=width as i64).contains(place)) {
            places[row * width + place as usize - 1] = item;
        }
    }
    arrays::lists(arrays::gather(&items, &places)?, &vec![width; a.rows], None)
});

/// A list of `width` items: each struct of `list` at the place, from 1, that is its first field, and null elsewhere.
pub fn spread(list: Expr, width: usize) -> Expr {
    let data_type = list.data_type.clone();
    Expr::call(&SPREAD, vec![list, Expr::literal(width as i64)], data_type)
}
