//! The functions of lists that take a lambda.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{Column, DFSchema, Result as EngineResult};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::{
    ColumnarValue, Expr as Lowered, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};

use super::scalar;
use crate::arrays::{self, NOWHERE, gather};
use crate::casts::digits;
use crate::coercion::{combine, implicit};
use crate::error::error;
use crate::input::Input;
use crate::kernel::any_operands;
use crate::signature::rewrite;
use crate::types::{TEXT, item_type, list_of, sql_name};
use crate::{ColumnId, Expr, Function, Kernel, Kind, Result, cast, condition, lookup};

pub(super) static FUNCTIONS: &[Function] = &[
    scalar(
        "What a lambda gives for each item, and for its place if it takes two parameters.",
        "list_transform([1, 2], lambda x: x * 10)",
        &[rewrite("list_transform(list, lambda) -> list", |args| {
            let args = with_body(args, |body| cast(body.clone(), &body.data_type))?;
            let data_type = list_of(args[1].data_type.clone());
            Ok(Expr::call(&TRANSFORM, args, data_type))
        })],
    )
    .also(&["list_apply", "array_transform", "array_apply", "apply"]),
    scalar(
        "The items for which a lambda is true.",
        "list_filter([1, 2, 3], lambda x: x > 1)",
        &[rewrite("list_filter(list, lambda) -> list", |args| {
            let data_type = args[0].data_type.clone();
            Ok(Expr::call(&FILTER, with_body(args, condition)?, data_type))
        })],
    )
    .also(&["array_filter", "filter"]),
    scalar(
        "Folds the items from the left, starting with the first or with a given value.",
        "list_reduce([1, 2, 3], lambda total, x: total + x)",
        &[rewrite("list_reduce(list, lambda, any?) -> any", |mut args| {
            let total = total_type(&args[0], args.get(2));
            if let Some(initial) = args.split_off(2).pop() {
                args.push(implicit(initial, &total)?);
            }
            Ok(Expr::call(&REDUCE, with_body(args, |body| as_total(body, &total))?, total))
        })],
    )
    .also(&["array_reduce", "reduce"]),
];

// These only name a call. `with_lambda` gives what runs it, which no worker can find by name.
static TRANSFORM: Kernel = Kernel::new("list_transform", unlowered);
static FILTER: Kernel = Kernel::new("list_filter", unlowered);
static REDUCE: Kernel = Kernel::new("list_reduce", unlowered).fallible();

fn unlowered(_: &Input) -> Result<ArrayRef> {
    Err(error!(Unsupported, "a lambda is needed here"))
}

/// The types of the parameters of the lambda that `name` takes beside the `others`, or `None` if it takes no lambda.
pub fn lambda_parameters(name: &str, others: &[Expr]) -> Result<Option<Vec<DataType>>> {
    let takes_lambda = |function: &&Function| function.signatures[0].parameters().any(|it| it == "lambda");
    let Some(function) = lookup(name).filter(takes_lambda) else { return Ok(None) };
    let list = others.first().filter(|list| matches!(list.data_type, DataType::List(_) | DataType::Null));
    let list = list.ok_or_else(|| error!(Type, "{name} takes a list and then a lambda"))?;
    let total = (function.name == REDUCE.name()).then(|| total_type(list, others.get(1)));
    Ok(Some(total.into_iter().chain([item_of(list).clone(), DataType::Int64]).collect()))
}

fn item_of(list: &Expr) -> &DataType {
    item_type(&list.data_type).unwrap_or(&DataType::Null)
}

/// The type of what `list_reduce` carries along. A decimal has room to grow.
fn total_type(list: &Expr, initial: Option<&Expr>) -> DataType {
    let total = match initial.map(|initial| &initial.data_type) {
        None => item_of(list).clone(),
        Some(&TEXT) => TEXT,
        Some(initial) if *item_of(list) == TEXT && !initial.is_null() => initial.clone(),
        Some(initial) => combine(initial, item_of(list)).unwrap_or(initial.clone()),
    };
    if let DataType::Decimal128(_, scale) = total { DataType::Decimal128(38, scale) } else { total }
}

/// Refuses a cast that would round each step.
fn as_total(body: Expr, total: &DataType) -> Result<Expr> {
    let keeps_decimals = digits(&body.data_type).zip(digits(total)).is_some_and(|(from, to)| from.1 <= to.1);
    if keeps_decimals
        || *total == TEXT
        || combine(&body.data_type, total).as_ref() == Some(total) && body.data_type != TEXT
    {
        return cast(body, total);
    }
    let (gives, takes) = (sql_name(&body.data_type), sql_name(total));
    Err(error!(
        Type,
        "the lambda of list_reduce takes {takes} but gives {gives}; cast the list or the starting value to that"
    ))
}

fn with_body(mut args: Vec<Expr>, change: impl FnOnce(Expr) -> Result<Expr>) -> Result<Vec<Expr>> {
    let body = change(args[1].args.remove(0))?;
    args[1].data_type = body.data_type.clone();
    args[1].args.push(body);
    Ok(args)
}

/// An expression that is ready to run on columns in memory.
#[derive(Debug)]
pub(super) struct Compiled {
    schema: SchemaRef,
    physical: Arc<dyn PhysicalExpr>,
}

/// The schema of these columns, in which [`column_named`] finds each.
pub(super) fn schema_of(columns: &[(ColumnId, DataType)]) -> SchemaRef {
    let fields =
        columns.iter().map(|(id, data_type)| Field::new(format!("c{}", id.0), data_type.clone(), true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

pub(super) fn column_named(id: ColumnId) -> Result<Lowered> {
    Ok(Lowered::Column(Column::new_unqualified(format!("c{}", id.0))))
}

impl PartialEq for Compiled {
    fn eq(&self, other: &Self) -> bool {
        self.schema == other.schema && *self.physical == *other.physical
    }
}

impl Eq for Compiled {}

impl Hash for Compiled {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.physical.hash(state);
    }
}

impl Compiled {
    pub fn new(expr: &Expr, columns: &[(ColumnId, DataType)]) -> Result<Self> {
        let (schema, lowered) = (schema_of(columns), expr.lower(&column_named)?);
        let names = DFSchema::try_from(Arc::clone(&schema))?;
        Ok(Self {
            physical: create_physical_expr(&lowered, &names, &ExecutionProps::new(), &Default::default())?,
            schema,
        })
    }

    pub fn run(&self, columns: Vec<ArrayRef>, rows: usize) -> Result<ArrayRef> {
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(Arc::clone(&self.schema), columns, &options)?;
        Ok(self.physical.evaluate(&batch)?.into_array(rows)?)
    }
}

/// If `call` has a lambda: the function that runs it, and its operands, which end with the columns that the body uses.
pub(crate) fn with_lambda(kernel: &'static Kernel, call: &Expr) -> Result<Option<(ScalarUDF, Vec<Expr>)>> {
    let Some(lambda @ Expr { kind: Kind::Lambda(parameters), .. }) = call.args.get(1) else {
        return Ok(None);
    };
    let total = (*kernel == REDUCE).then(|| call.data_type.clone());
    let types = total.into_iter().chain([item_of(&call.args[0]).clone(), DataType::Int64]);
    let mut columns: Vec<_> = parameters.iter().copied().zip(types).collect();
    let (mut operands, mut free): (Vec<Expr>, Vec<ColumnId>) =
        ([&call.args[..1], &call.args[2..]].concat(), Vec::new());
    let (own, parameters) = (operands.len(), columns.len());
    lambda.for_each_column(&mut |id| free.push(id));
    lambda.any(&mut |part| {
        if let Some(id) =
            part.as_column().filter(|id| free.contains(id) && columns.iter().all(|(known, _)| known != id))
        {
            columns.push((id, part.data_type.clone()));
            operands.push(part.clone());
        }
        false
    });
    let (body, is_volatile) = (Compiled::new(&lambda.args[0], &columns)?, lambda.is_volatile());
    let function = WithLambda { kernel, body, parameters, own, is_volatile, result: call.data_type.clone() };
    Ok(Some((ScalarUDF::new_from_impl(function), operands)))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct WithLambda {
    kernel: &'static Kernel,
    body: Compiled,
    /// How many parameters the lambda names.
    parameters: usize,
    /// How many operands come before the columns that the body uses.
    own: usize,
    is_volatile: bool,
    result: DataType,
}

impl WithLambda {
    /// The body's values for these parameters, each of which belongs to one of `rows` of the operands.
    fn apply(
        &self,
        mut parameters: Vec<ArrayRef>,
        operands: &[ArrayRef],
        rows: &[usize],
    ) -> Result<ArrayRef> {
        parameters.truncate(self.parameters);
        let captured = operands[self.own..].iter().map(|column| gather(column, rows));
        self.body.run(parameters.into_iter().map(Ok).chain(captured).collect::<Result<_>>()?, rows.len())
    }

    fn evaluate(&self, operands: &[ArrayRef]) -> Result<ArrayRef> {
        let ((items, mut lengths), valid) = (arrays::flatten(&operands[0])?, operands[0].nulls().cloned());
        if *self.kernel == REDUCE {
            return arrays::masked(&self.reduce(operands, &items, &lengths)?, valid.as_ref());
        }
        let places = Int64Array::from_iter_values(lengths.iter().flat_map(|&length| 1..=length as i64));
        let owners = arrays::owners(&lengths);
        let values = self.apply(vec![Arc::clone(&items), Arc::new(places)], operands, &owners)?;
        if *self.kernel == TRANSFORM {
            return arrays::lists(values, &lengths, valid);
        }
        let kept: Vec<usize> =
            (0..items.len()).filter(|&at| values.is_valid(at) && values.as_boolean().value(at)).collect();
        lengths.fill(0);
        kept.iter().for_each(|&at| lengths[owners[at]] += 1);
        arrays::lists(gather(&items, &kept)?, &lengths, valid)
    }

    /// Takes one step for all the lists at once, until the longest ends.
    fn reduce(&self, operands: &[ArrayRef], items: &ArrayRef, lengths: &[usize]) -> Result<ArrayRef> {
        let starts: Vec<usize> =
            lengths.iter().scan(0, |end, length| Some(std::mem::replace(end, *end + length))).collect();
        let mut rows: Vec<usize> = (0..lengths.len()).filter(|&row| operands[0].is_valid(row)).collect();
        let nth = |rows: &[usize], step| {
            gather(items, &rows.iter().map(|&row| starts[row] + step).collect::<Vec<_>>())
        };
        let (mut totals, mut step) = match self.own {
            2 => (gather(&operands[1], &rows)?, 0),
            _ if rows.iter().any(|&row| lengths[row] == 0) => {
                return Err(error!(
                    Value,
                    "list_reduce met an empty list; give it a starting value after the lambda"
                ));
            }
            _ => (crate::casts::cast_array(&nth(&rows, 0)?, &self.result)?, 1),
        };
        let (mut finished, mut places, mut count) = (Vec::new(), vec![NOWHERE; lengths.len()], 0);
        loop {
            let (going, done): (Vec<usize>, Vec<usize>) =
                (0..rows.len()).partition(|&at| lengths[rows[at]] > step);
            done.iter().zip(count..).for_each(|(&at, place)| places[rows[at]] = place);
            count += done.len();
            if !done.is_empty() || going.is_empty() {
                finished.push(gather(&totals, &done)?);
            }
            if going.is_empty() {
                return gather(&arrays::joined(&finished)?.0, &places);
            }
            rows = going.iter().map(|&at| rows[at]).collect();
            let place = Arc::new(Int64Array::from_value(step as i64 + 1, rows.len()));
            totals = self.apply(vec![gather(&totals, &going)?, nth(&rows, step)?, place], operands, &rows)?;
            step += 1;
        }
    }
}

impl ScalarUDFImpl for WithLambda {
    fn name(&self) -> &str {
        "with_lambda"
    }

    fn signature(&self) -> &Signature {
        any_operands(self.is_volatile)
    }

    fn coerce_types(&self, given: &[DataType]) -> EngineResult<Vec<DataType>> {
        Ok(given.to_vec())
    }

    fn return_type(&self, _: &[DataType]) -> EngineResult<DataType> {
        Ok(self.result.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> EngineResult<ColumnarValue> {
        let operands = call.args.iter().map(|operand| operand.to_array(call.number_rows));
        Ok(self.evaluate(&operands.collect::<EngineResult<Vec<_>>>()?)?.into())
    }
}
