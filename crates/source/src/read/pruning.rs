//! Skipping the row groups whose statistics show that no row of theirs passes.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Float64Array, UInt64Array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Float64Type, SchemaRef};
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, Result, ScalarValue};
use datafusion::parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use datafusion::parquet::basic::{SortOrder, Type as Physical};
use datafusion::parquet::file::metadata::RowGroupMetaData;
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_expr_common::physical_expr::{snapshot_generation, snapshot_physical_expr};
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder};

use super::sieve::{Filter, terms};
use crate::decode::conform;
use crate::decode::row_group::{ParquetFile, Wanted};

/// A longer `IN` list is not compared with the ranges: each value costs a pass over them.
const LONGEST_IN_LIST: usize = 200;
/// The function that gives floats one NaN and one zero before they are compared.
const KEY: &str = "key";

/// The test of ranges that `filter` implies, if any. The ends of a range of floats must be [`float_bounds`].
pub(crate) fn range_test(filter: Filter, schema: &SchemaRef) -> Option<Arc<PruningPredicate>> {
    let without_key = |part: Filter| match part.downcast_ref::<ScalarFunctionExpr>() {
        Some(call) if call.name() == KEY && call.return_type().is_floating() => {
            Ok(Transformed::yes(call.args()[0].clone()))
        }
        _ => Ok(Transformed::no(part)),
    };
    let filter = snapshot_physical_expr(filter).and_then(|it| it.transform_up(without_key).data()).ok()?;
    let builder = PruningPredicateBuilder::new().with_max_in_list_size(LONGEST_IN_LIST);
    builder.with_file_schema(schema.clone()).build(filter)
}

/// Floats as they are compared, with NaN as no bound at all. Other values stay as they are.
pub(crate) fn float_bounds(ends: ArrayRef) -> Option<ArrayRef> {
    if !ends.data_type().is_floating() {
        return Some(ends);
    }
    let floats = cast(&ends, &DataType::Float64).ok()?;
    // Adding zero turns -0 into 0.
    let bound = |end: Option<f64>| end.filter(|end| !end.is_nan()).map(|end| end + 0.0);
    cast(&floats.as_primitive::<Float64Type>().iter().map(bound).collect::<Float64Array>(), ends.data_type())
        .ok()
}

pub(super) struct Pruner {
    schema: SchemaRef,
    filter: Option<Arc<PruningPredicate>>,
    /// Each with its test, as of some generation of it.
    hints: Vec<(Filter, Option<u64>, Option<Arc<PruningPredicate>>)>,
    /// The columns of floats in which no NaN passes. Statistics leave NaN out, so the others have no greatest value.
    refusing_nan: Vec<usize>,
}

impl Pruner {
    pub fn new(filter: Option<&Filter>, hints: &[Filter], schema: &SchemaRef) -> Result<Self> {
        let mut refusing_nan = Vec::new();
        for term in terms(filter, schema)? {
            let &[column] = &term.columns[..] else { continue };
            let data_type = schema.field(column).data_type();
            if data_type.is_floating() {
                let nans = cast(&Float64Array::from(vec![f64::NAN, -f64::NAN]), data_type)?;
                let is_refused =
                    term.evaluate(vec![nans], 2).is_ok_and(|passes| passes.count_set_bits() == 0);
                refusing_nan.extend(is_refused.then_some(column));
            }
        }
        Ok(Self {
            schema: schema.clone(),
            filter: filter.and_then(|filter| range_test(filter.clone(), schema)),
            hints: hints.iter().map(|hint| (hint.clone(), None, None)).collect(),
            refusing_nan,
        })
    }

    /// Whether the row group at `index` may hold a row that passes.
    pub fn may_match(&mut self, file: &ParquetFile, index: usize, wanted: &[Wanted]) -> bool {
        for (hint, generation, test) in &mut self.hints {
            let now = Some(snapshot_generation(hint));
            if std::mem::replace(generation, now) != now {
                *test = range_test(hint.clone(), &self.schema);
            }
        }
        let group = Group { pruner: self, file, group: file.footer.metadata().row_group(index), wanted };
        let mut tests = self.filter.iter().chain(self.hints.iter().filter_map(|(.., test)| test.as_ref()));
        tests.all(|test| test.prune(&group).map_or(true, |kept| kept[0]))
    }
}

struct Group<'a> {
    pruner: &'a Pruner,
    file: &'a ParquetFile,
    group: &'a RowGroupMetaData,
    wanted: &'a [Wanted],
}

impl Group<'_> {
    /// The column's place among the wanted ones, and among the leaves of the file.
    fn find(&self, column: &Column) -> Option<(usize, usize)> {
        let place = self.pruner.schema.index_of(&column.name).ok()?;
        let source = self.wanted.get(place)?.source?;
        let is_flat = !self.file.footer.schema().field(source).data_type().is_nested();
        is_flat.then(|| (place, self.file.leaves[source].start))
    }

    fn bound(&self, column: &Column, is_greatest: bool) -> Option<ArrayRef> {
        let (place, leaf) = self.find(column)?;
        let (footer, Wanted { field, source }) = (&self.file.footer, &self.wanted[place]);
        let (own, chunk) = (footer.schema().field((*source)?), self.group.column(leaf));
        let (from, to) = (own.data_type(), field.data_type());
        let keeps_order = from.is_numeric() && to.is_numeric()
            || from.is_string() && to.is_string()
            || matches!(from, DataType::Date32 | DataType::Timestamp(..)) && to.is_temporal()
            || from == to && matches!(to, DataType::Boolean | DataType::Time32(_) | DataType::Time64(_));
        // The first writers ordered every type as if it were signed, and bytes one by one.
        let is_misordered = chunk.statistics()?.is_min_max_deprecated()
            && (chunk.column_descr().sort_order() != SortOrder::SIGNED
                || matches!(chunk.column_type(), Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY));
        let may_hide_nan = is_greatest && from.is_floating() && !self.pruner.refusing_nan.contains(&place);
        if !keeps_order || is_misordered || may_hide_nan || chunk.column_type() == Physical::INT96 {
            return None;
        }
        let statistics = StatisticsConverter::from_column_index(leaf, own, footer.parquet_schema()).ok()?;
        let end = match is_greatest {
            true => statistics.row_group_maxes([self.group]),
            false => statistics.row_group_mins([self.group]),
        };
        float_bounds(conform(&end.ok()?, field).ok()?)
    }
}

impl PruningStatistics for Group<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        self.bound(column, false)
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        self.bound(column, true)
    }

    fn num_containers(&self) -> usize {
        1
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        let nulls = self.group.column(self.find(column)?.1).statistics()?.null_count_opt()?;
        Some(Arc::new(UInt64Array::from(vec![nulls])))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::new(UInt64Array::from(vec![self.group.num_rows() as u64])))
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
