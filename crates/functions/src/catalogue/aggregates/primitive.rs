//! The aggregates that plans call, which a worker finds by name.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{ArrayRef, new_empty_array};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::common::{Result, ScalarValue, internal_datafusion_err, internal_err};
use datafusion::functions_aggregate::{approx_distinct, bool_and_or, count, first_last, min_max};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, GroupsAccumulator, Signature, Volatility,
};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion::physical_expr::expressions::{Column, Literal};

use super::method::Started;
use super::sliding::{Motion, Sliding};
use super::sum::Total;
use super::{bins, collect, folds, integers, quantiles, statistics, tally, winner};
use crate::{Expr, SortKey};

/// One of our primitives. Its partial state is one binary column, so it spills and runs on a cluster.
///
/// Its operands are its inputs, its sort keys, its constants and, if it is ordered, the keys' [`directions`].
#[derive(Debug)]
pub(super) struct Definition {
    pub name: &'static str,
    pub inputs: usize,
    pub is_ordered: bool,
    /// Whether its state grows with its rows.
    pub holds_values: bool,
    pub returns: fn(&[DataType]) -> DataType,
    pub start: fn(&Setup) -> Result<Started>,
    /// Its kernel for windows, if it has one that is quicker than an accumulator.
    pub sliding: Option<fn(Motion) -> Box<dyn Sliding>>,
}

impl Definition {
    /// A primitive of one input, with a small state, whose result has the type of the input.
    pub const fn new(name: &'static str, start: fn(&Setup) -> Result<Started>) -> Self {
        let returns = |given: &[DataType]| given[0].clone();
        Self { name, inputs: 1, is_ordered: false, holds_values: false, returns, start, sliding: None }
    }

    pub const fn ordered(self) -> Self {
        Self { is_ordered: true, ..self }
    }

    pub const fn holding_values(self) -> Self {
        Self { holds_values: true, ..self }
    }

    pub const fn returning(self, returns: fn(&[DataType]) -> DataType) -> Self {
        Self { returns, ..self }
    }
}

fn definitions() -> impl Iterator<Item = &'static Definition> {
    let families = [
        bins::DEFINITIONS,
        collect::DEFINITIONS,
        folds::DEFINITIONS,
        integers::DEFINITIONS,
        quantiles::DEFINITIONS,
        tally::DEFINITIONS,
        winner::DEFINITIONS,
    ];
    families.into_iter().chain(statistics::DEFINITIONS).flatten()
}

pub(super) fn is_ordered(name: &str) -> bool {
    definitions().any(|definition| definition.is_ordered && definition.name == name)
}

/// Whether the state of this primitive grows with its rows.
pub(super) fn holds_values(name: &str) -> bool {
    definitions().any(|definition| definition.holds_values && definition.name == name)
}

pub(super) fn typed_sliding(name: &str, motion: Motion) -> Option<Box<dyn Sliding>> {
    Some(definitions().find(|definition| definition.name == name)?.sliding?(motion))
}

/// `None` if the primitive has no definition.
pub(super) fn started(name: &str, call: &AccumulatorArgs) -> Option<Result<Started>> {
    definitions()
        .find(|definition| definition.name == name)
        .map(|definition| Own(definition).start(call, false))
}

/// Every aggregate that a plan may call.
pub fn aggregate_udfs() -> &'static [Arc<AggregateUDF>] {
    static ALL: LazyLock<Vec<Arc<AggregateUDF>>> = LazyLock::new(|| {
        let borrowed = [
            count::count_udaf(),
            min_max::min_udaf(),
            min_max::max_udaf(),
            bool_and_or::bool_and_udaf(),
            bool_and_or::bool_or_udaf(),
            approx_distinct::approx_distinct_udaf(),
            first_last::first_value_udaf(),
            first_last::last_value_udaf(),
        ];
        let own = definitions().map(|definition| AggregateUDF::from(Own(definition)));
        let own = own.chain([Total::Sum.into(), Total::Average.into()]);
        borrowed.into_iter().chain(own.map(Arc::new)).collect()
    });
    &ALL
}

/// The primitive of this name. The names come from our code, never from a query.
pub(crate) fn primitive(name: &str) -> Arc<AggregateUDF> {
    static BY_NAME: LazyLock<HashMap<&str, &Arc<AggregateUDF>>> =
        LazyLock::new(|| aggregate_udfs().iter().map(|function| (function.name(), function)).collect());
    Arc::clone(BY_NAME[name])
}

/// A letter for each key: `a` or `d` for its direction, and a capital if nulls come first.
pub(super) fn directions(order: &[SortKey]) -> Expr {
    let letter =
        |key: &SortKey| [['a', 'A'], ['d', 'D']][usize::from(key.descending)][usize::from(key.nulls_first)];
    Expr::literal(ScalarValue::Utf8View(Some(order.iter().map(letter).collect())))
}

/// What a primitive is called with.
pub(super) struct Setup {
    /// The type of the first input.
    pub input: DataType,
    order: Vec<SortField>,
    /// How many operands vary by row.
    columns: usize,
    constants: Vec<ScalarValue>,
    pub returns: DataType,
    /// Whether the oldest rows will be taken out again.
    pub slides: bool,
}

impl Setup {
    fn of(definition: &Definition, call: &AccumulatorArgs, slides: bool) -> Result<Self> {
        let constant = |operand: &Arc<dyn PhysicalExpr>| match operand.downcast_ref::<Literal>() {
            Some(literal) => Ok(literal.value().clone()),
            None => internal_err!("{} is set up by constants", definition.name),
        };
        let directions = call.exprs.last().filter(|_| definition.is_ordered).map(constant).transpose()?;
        let letters = directions.as_ref().and_then(|it| it.try_as_str()?).unwrap_or_default().chars();
        let order = letters.zip(&call.expr_fields[definition.inputs..]).map(|(letter, key)| {
            let (descending, nulls_first) = (letter.eq_ignore_ascii_case(&'d'), letter.is_uppercase());
            SortField::new_with_options(key.data_type().clone(), SortOptions { descending, nulls_first })
        });
        let order: Vec<_> = order.collect();
        let columns = definition.inputs + order.len();
        let constants = &call.exprs[columns..call.exprs.len() - usize::from(definition.is_ordered)];
        Ok(Self {
            input: call.expr_fields[0].data_type().clone(),
            order,
            columns,
            constants: constants.iter().map(constant).collect::<Result<_>>()?,
            returns: call.return_type().clone(),
            slides,
        })
    }

    pub fn constant(&self) -> Result<&ScalarValue> {
        self.constants.first().ok_or_else(|| internal_datafusion_err!("an aggregate lacks its constant"))
    }

    /// The constant, where it says how many values are wanted.
    pub fn how_many(&self) -> usize {
        match self.constants.first() {
            Some(&ScalarValue::Int64(Some(count))) => usize::try_from(count).unwrap_or(usize::MAX),
            _ => usize::MAX,
        }
    }

    /// Turns the first input into bytes that sort as it does, with nulls last.
    pub fn values(&self) -> Result<RowConverter> {
        let options = SortOptions { descending: false, nulls_first: false };
        Ok(RowConverter::new(vec![SortField::new_with_options(self.input.clone(), options)])?)
    }

    pub fn sort_keys(&self) -> Result<super::method::SortKeys> {
        super::method::SortKeys::new(&self.order)
    }
}

/// The one column of the partial state.
pub(super) fn binary_state(call: &StateFieldsArgs) -> Vec<FieldRef> {
    vec![Arc::new(Field::new(format_state_name(call.name, "state"), DataType::LargeBinary, true))]
}

/// A call outside any plan, whose accumulators are given arrays. Only the constants of `operands` are used.
pub(crate) fn standalone(
    function: Arc<AggregateUDF>,
    operands: &[Arc<dyn PhysicalExpr>],
    fields: &[FieldRef],
    distinct: bool,
) -> Result<AggregateFunctionExpr> {
    let operands = operands.iter().zip(fields).enumerate().map(|(place, (operand, field))| {
        if operand.is::<Literal>() { Arc::clone(operand) } else { Arc::new(Column::new(field.name(), place)) }
    });
    let name = function.name().to_owned();
    let call = AggregateExprBuilder::new(function, operands.collect());
    call.schema(Arc::new(Schema::new(fields))).alias(name).with_distinct(distinct).build()
}

pub(crate) fn array_of(values: Vec<ScalarValue>, data_type: &DataType) -> Result<ArrayRef> {
    if values.is_empty() { Ok(new_empty_array(data_type)) } else { ScalarValue::iter_to_array(values) }
}

#[derive(Debug)]
struct Own(&'static Definition);

impl PartialEq for Own {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Eq for Own {}

impl Hash for Own {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name().hash(state);
    }
}

impl Own {
    fn start(&self, call: &AccumulatorArgs, slides: bool) -> Result<Started> {
        let setup = Setup::of(self.0, call, slides)?;
        if call.is_distinct {
            tally::distinct(self.name(), call, setup.columns)
        } else {
            (self.0.start)(&setup)
        }
    }
}

impl AggregateUDFImpl for Own {
    fn name(&self) -> &str {
        self.0.name
    }

    fn signature(&self) -> &Signature {
        static ANY: LazyLock<Signature> = LazyLock::new(|| Signature::variadic_any(Volatility::Immutable));
        &ANY
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        Ok((self.0.returns)(given))
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(binary_state(&call))
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(self.start(&call, false)?.alone())
    }

    fn create_sliding_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(self.start(&call, true)?.alone())
    }

    fn groups_accumulator_supported(&self, call: AccumulatorArgs) -> bool {
        matches!(self.start(&call, false), Ok(Started::Either(_)))
    }

    fn create_groups_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        self.start(&call, false)?.grouped()
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}
