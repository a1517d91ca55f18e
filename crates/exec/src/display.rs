//! How our operators show in `EXPLAIN`.

use std::fmt;

use datafusion::physical_plan::{DisplayFormatType, ExecutionPlan};

/// Writes the settings of the `stock` operator under the `name` of ours.
pub(crate) fn renamed(
    name: &str,
    stock: &dyn ExecutionPlan,
    style: DisplayFormatType,
    f: &mut fmt::Formatter,
) -> fmt::Result {
    let text = fmt::from_fn(|f| stock.fmt_as(style, f)).to_string();
    match text.strip_prefix(stock.name()) {
        Some(settings) => write!(f, "{name}{settings}"),
        // The tree format puts the name above the settings itself.
        None => f.write_str(&text),
    }
}
