//! The functions of one row, a family to a file.

mod arithmetic;
mod date_format;
mod date_parts;
mod dates;
mod encodings;
mod format;
mod general;
mod hash;
mod json;
mod json_each;
mod json_path;
mod lambdas;
mod like;
mod list_aggregates;
mod lists;
mod maps;
mod maths;
mod patterns;
mod structs;
mod text;
mod to_char;

pub use general::single;
pub use json_each::json_entries;
pub use lambdas::lambda_parameters;
pub(crate) use lambdas::with_lambda;
pub use like::like;
pub(crate) use structs::FIELD;
pub use structs::field;

use crate::{Class, Expr, Function, Kernel, Signature};

/// Each family's heading in the manual, and its functions.
pub(crate) static FAMILIES: &[(&str, &[Function])] = &[
    ("Operators", arithmetic::FUNCTIONS),
    ("Any values", general::FUNCTIONS),
    ("Numbers", maths::FUNCTIONS),
    ("Text", text::FUNCTIONS),
    ("Formatting", format::FUNCTIONS),
    ("Encodings and digests", encodings::FUNCTIONS),
    ("Wildcards", like::FUNCTIONS),
    ("Regular expressions", patterns::FUNCTIONS),
    ("Parts of dates", date_parts::FUNCTIONS),
    ("Dates and intervals", dates::FUNCTIONS),
    ("Dates as text", date_format::FUNCTIONS),
    ("Dates as PostgreSQL writes them", to_char::FUNCTIONS),
    ("Lists", lists::FUNCTIONS),
    ("Lists with lambdas", lambdas::FUNCTIONS),
    ("Aggregates of lists", list_aggregates::FUNCTIONS),
    ("Structs", structs::FUNCTIONS),
    ("Maps", maps::FUNCTIONS),
    ("JSON", json::FUNCTIONS),
];

/// The kernels that functions are rewritten to, which no signature names.
pub(crate) static KERNELS: &[&[&Kernel]] = &[
    crate::opaque::KERNELS,
    arithmetic::KERNELS,
    date_format::KERNELS,
    date_parts::KERNELS,
    format::KERNELS,
    general::KERNELS,
    json::KERNELS,
    json_each::KERNELS,
    like::KERNELS,
    list_aggregates::KERNELS,
    lists::KERNELS,
    maps::KERNELS,
    maths::KERNELS,
    patterns::KERNELS,
    structs::KERNELS,
];

const fn scalar(help: &'static str, example: &'static str, signatures: &'static [Signature]) -> Function {
    Function::new(Class::Scalar, help, example, signatures)
}

/// The arguments of a signature that has exactly `N`.
fn exactly<const N: usize>(args: Vec<Expr>) -> [Expr; N] {
    let mut args = args.into_iter();
    std::array::from_fn(|_| {
        args.next().unwrap_or_else(|| Expr::literal(datafusion::common::ScalarValue::Null))
    })
}

/// The texts of a constant list with no nulls.
fn constant_texts(list: &Expr) -> Option<Vec<String>> {
    use datafusion::arrow::array::AsArray;
    let (items, _) =
        crate::arrays::flatten(&list.as_constant().filter(|it| !it.is_null())?.to_array().ok()?).ok()?;
    items.as_string_view_opt()?.iter().map(|text| text.map(str::to_owned)).collect()
}
