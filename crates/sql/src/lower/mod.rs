//! From our plan to DataFusion's, operator by operator.

mod join;
mod scan;
mod sequence;

use std::collections::HashMap;
use std::sync::Arc;

use chunkmill_functions::{self as functions, ColumnId, Expr, SortKey, WindowCall, types};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::catalog::TableProvider;
use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::common::display::{PlanType, ToStringifiedPlan};
use datafusion::common::format::ExplainFormat;
use datafusion::common::metadata::FieldMetadata;
use datafusion::common::{
    Column, DFSchema, DFSchemaRef, NullHandling, TableReference, ToDFSchema, UnnestOptions,
    internal_datafusion_err,
};
use datafusion::logical_expr::{
    self as logical, Aggregate, Analyze, EmptyRelation, Filter, Limit, LogicalPlan, Projection,
    RecursiveQuery, Sort, SortExpr, Union, Unnest, Values, Window, lit,
};
pub use sequence::Sequence;

use crate::bind::Bound;
use crate::parse::Explain;
use crate::plan::{ColumnSet, Context, Definition, Operator, Plan, UnionKind};
use crate::{Order, Result, Sources};

/// Fewer shared rows than this are not worth a second thread.
const DEALT_ROWS: f64 = 50_000.0;

/// The table for a definition, with the positions of its columns.
type SharedTable = (Arc<dyn TableProvider>, HashMap<ColumnId, usize>);

struct Lowering<'a> {
    bound: &'a Bound,
    context: &'a Context,
    sources: &'a mut dyn Sources,
    /// What DataFusion calls each column, in the plan that was lowered last of those that have it.
    names: HashMap<ColumnId, Column>,
    shared: HashMap<usize, SharedTable>,
    /// How many scans each name has been given to.
    labels: HashMap<String, usize>,
}

pub(crate) fn lower(
    bound: &Bound,
    explain: Option<Explain>,
    sources: &mut dyn Sources,
) -> Result<LogicalPlan> {
    let (names, shared, labels) = Default::default();
    let mut lowering = Lowering { bound, context: &bound.context, sources, names, shared, labels };
    for definition in crate::rules::used_definitions(&bound.plan, &bound.context).into_iter().rev() {
        lowering.share(definition)?;
    }
    let plan = lowering.result()?;
    let Some(Explain { is_analyzed, is_verbose: verbose }) = explain else { return Ok(plan) };
    let (plan, schema) = (Arc::new(plan), LogicalPlan::explain_schema().to_dfschema_ref()?);
    Ok(match is_analyzed {
        true => LogicalPlan::Analyze(Analyze {
            verbose,
            format: ExplainFormat::Indent,
            input: plan,
            schema,
            analyze_level: None,
            analyze_categories: None,
        }),
        false => LogicalPlan::Explain(logical::Explain {
            verbose,
            explain_format: ExplainFormat::Indent,
            stringified_plans: verbose
                .then(|| plan.to_stringified(PlanType::InitialLogicalPlan))
                .into_iter()
                .collect(),
            plan,
            schema,
            logical_optimization_succeeded: true,
            show_statistics: None,
        }),
    })
}

impl Lowering<'_> {
    /// The query's columns, under their own names and in the types that users get.
    ///
    /// DataFusion finds each column of a projection by a linear search, so none is added that could be spared.
    fn result(&mut self) -> Result<LogicalPlan> {
        let columns = &self.bound.columns;
        let mut computed = HashMap::new();
        let plan = match &self.bound.plan.operator {
            // A value that is selected twice must still be computed once.
            Operator::Project(own)
                if columns.iter().map(|it| it.id).collect::<ColumnSet>().len() == columns.len() =>
            {
                computed.extend(own.iter().map(|(id, value)| (*id, value)));
                self.plan(&self.bound.plan.inputs[0])?
            }
            Operator::Scan(scan) if scan.filters.is_empty() => match self.whole_table(scan, columns)? {
                Ok(table) => return Ok(table),
                Err(plan) => plan,
            },
            _ => self.plan(&self.bound.plan)?,
        };
        let (mut exprs, mut fields) = (Vec::new(), Vec::new());
        let mut is_needless = plan.schema().fields().len() == columns.len();
        for (position, column) in columns.iter().enumerate() {
            let field = types::exported(&column.name, &self.context.info(column.id).data_type);
            let value =
                computed.get(&column.id).map_or_else(|| self.context.column(column.id), |&it| it.clone());
            let value = self.expr(&functions::convert(value, field.data_type()))?;
            is_needless = is_needless
                && value.try_as_col().is_some_and(|own| {
                    own.name == column.name && *own == plan.schema().qualified_field(position).into()
                })
                && *plan.schema().field(position).as_ref() == field;
            let metadata = (!field.metadata().is_empty()).then(|| FieldMetadata::from(field.metadata()));
            exprs.push(value.alias_with_metadata(&column.name, metadata));
            fields.push((None, Arc::new(field)));
        }
        if is_needless {
            return Ok(plan);
        }
        Ok(LogicalPlan::Projection(Projection::try_new_with_schema(exprs, plan.into(), schema(fields)?)?))
    }

    fn plan(&mut self, plan: &Plan) -> Result<LogicalPlan> {
        self.sources.check()?;
        crate::deeper(|| self.operator(plan))
    }

    fn operator(&mut self, plan: &Plan) -> Result<LogicalPlan> {
        let input = match (&plan.operator, &plan.inputs[..]) {
            (Operator::Scan(scan), _) => return self.scan(scan),
            (Operator::Join(kind, on), [left, right]) => return self.join([left, right], *kind, on, false),
            (Operator::FlippedJoin(kind, on), [left, right]) => {
                return self.join([left, right], *kind, on, true);
            }
            (Operator::Union { columns, branches, kind }, inputs) => {
                return self.union(inputs, columns, branches, *kind);
            }
            (operator, []) => return self.leaf(operator),
            (_, [input, ..]) => Arc::new(self.plan(input)?),
        };
        Ok(match &plan.operator {
            Operator::Project(columns) => self.project(input, columns)?,
            Operator::Filter(terms) => self.filter(Arc::unwrap_or_clone(input), terms)?,
            Operator::Aggregate { keys, calls } => {
                let groups = keys.iter().map(|(id, key)| Ok(self.expr(key)?.alias(self.name(*id))));
                let totals = calls
                    .iter()
                    .map(|(id, call)| Ok(call.lower(&|id| self.column(id))?.alias(self.name(*id))));
                let (groups, totals) = (groups.collect::<Result<_>>()?, totals.collect::<Result<_>>()?);
                let fields = self.define(plan.operator.own_columns());
                LogicalPlan::Aggregate(Aggregate::try_new_with_schema(
                    input,
                    groups,
                    totals,
                    schema(fields)?,
                )?)
            }
            Operator::Window(calls) => self.windows(Arc::unwrap_or_clone(input), calls)?,
            Operator::Number(id) => {
                let schema = schema([fields_of(&input), self.define([*id])].concat())?;
                Sequence::plan(vec![Arc::unwrap_or_clone(input)], schema)
            }
            Operator::Unnest { lists, keeps_empty } => {
                let values = lists
                    .iter()
                    .map(|(id, list)| Ok((self.expr(list)?, self.name(*id), list.data_type.clone())));
                let input = extend(input, values.collect::<Result<_>>()?)?;
                self.define(lists.iter().map(|list| list.0));
                let columns = lists.iter().map(|(id, _)| self.names[id].clone()).collect();
                let empty =
                    if *keeps_empty { NullHandling::PreserveAndExpandEmpty } else { NullHandling::Drop };
                LogicalPlan::Unnest(Unnest::try_new(
                    input.into(),
                    columns,
                    UnnestOptions::new().with_null_handling(empty),
                )?)
            }
            Operator::Sort { keys, fetch, is_pinned } => {
                let (expr, schema) = (self.sort_keys(keys)?, input.schema().clone());
                let sort = LogicalPlan::Sort(Sort { expr, input, fetch: *fetch });
                if *is_pinned { Sequence::plan(vec![sort], schema) } else { sort }
            }
            // DataFusion would make a sort below it keep no rows, which panics.
            Operator::Limit { fetch: Some(0), .. } => LogicalPlan::EmptyRelation(EmptyRelation {
                produce_one_row: false,
                schema: input.schema().clone(),
            }),
            Operator::Limit { skip, fetch } => {
                // The sum of the two must fit as well.
                let count = |rows: usize| Box::new(lit(rows.min(usize::MAX >> 2) as i64));
                LogicalPlan::Limit(Limit { skip: Some(count(*skip)), fetch: fetch.map(count), input })
            }
            other => Err(internal_datafusion_err!("{other:?} was left in a plan"))?,
        })
    }

    fn leaf(&mut self, operator: &Operator) -> Result<LogicalPlan> {
        Ok(match operator {
            Operator::Values(columns, rows) => {
                let values = rows.iter().map(|row| row.iter().map(|value| self.expr(value)).collect());
                let values = values.collect::<Result<_>>()?;
                LogicalPlan::Values(Values { values, schema: schema(self.define(columns.iter().copied()))? })
            }
            Operator::Series { id, table, .. } => self.table("series", table.clone(), &[(*id, 0)])?,
            Operator::Shared(definition, pairs) => {
                let (table, positions) = self.shared[definition].clone();
                let columns: Vec<_> = pairs.iter().map(|(own, theirs)| (*own, positions[theirs])).collect();
                self.table("shared", table, &columns)?
            }
            Operator::WorkTable(number, columns) => {
                let fields: Vec<_> = columns.iter().map(|&id| self.field(id)).collect();
                let table =
                    Arc::new(CteWorkTable::new(&recursion_name(*number), Arc::new(Schema::new(fields))));
                self.table("round", table, &columns.iter().copied().zip(0..).collect::<Vec<_>>())?
            }
            _ => LogicalPlan::EmptyRelation(EmptyRelation {
                produce_one_row: true,
                schema: DFSchema::empty().into(),
            }),
        })
    }

    fn share(&mut self, definition: usize) -> Result<()> {
        let Definition { plan: own, order, rows, .. } = &self.context.definitions[definition];
        let (plan, columns) = (self.plan(own)?, own.outputs());
        let columns: Vec<_> = columns.into_iter().map(|id| (id, self.context.column(id))).collect();
        let exprs = columns.iter().map(|(id, value)| Ok(self.expr(value)?.alias(self.name(*id))));
        let exprs = exprs.collect::<Result<_>>()?;
        let fields = self.define(columns.iter().map(|column| column.0));
        let plan =
            LogicalPlan::Projection(Projection::try_new_with_schema(exprs, plan.into(), schema(fields)?)?);
        let positions = columns.iter().map(|column| column.0).zip(0..).collect();
        let is_dealt = *order == Order::Any && *rows >= DEALT_ROWS;
        self.shared.insert(definition, (self.sources.share(plan, is_dealt)?, positions));
        Ok(())
    }

    fn union(
        &mut self,
        inputs: &[Plan],
        columns: &[ColumnId],
        branches: &[Vec<ColumnId>],
        kind: UnionKind,
    ) -> Result<LogicalPlan> {
        let mut plans = Vec::new();
        let value = if kind == UnionKind::Interleaved { functions::opaque } else { std::convert::identity };
        for (input, branch) in inputs.iter().zip(branches) {
            let input = self.plan(input)?;
            let values: Vec<_> =
                columns.iter().zip(branch).map(|(&id, &own)| (id, value(self.context.column(own)))).collect();
            plans.push(self.project(input.into(), &values)?);
        }
        let schema = schema(self.define(columns.iter().copied()))?;
        Ok(match kind {
            _ if plans.len() == 1 => plans.swap_remove(0),
            UnionKind::InOrder => Sequence::plan(plans, schema),
            UnionKind::Interleaved => {
                LogicalPlan::Union(Union { inputs: plans.into_iter().map(Arc::new).collect(), schema })
            }
            UnionKind::Recursive { number, is_distinct } => {
                let (step, seed) = (plans.swap_remove(1).into(), plans.swap_remove(0).into());
                LogicalPlan::RecursiveQuery(RecursiveQuery::try_new(
                    recursion_name(number),
                    seed,
                    step,
                    is_distinct,
                )?)
            }
        })
    }

    /// One step for each way of sorting.
    fn windows(&mut self, mut plan: LogicalPlan, calls: &[(ColumnId, WindowCall)]) -> Result<LogicalPlan> {
        let mut waiting: Vec<_> = calls.iter().collect();
        while let Some(&(_, first)) = waiting.first() {
            let is_alike = |(_, call): &mut &(_, WindowCall)| {
                call.partition == first.partition && call.order == first.order
            };
            let alike: Vec<_> = waiting.extract_if(.., is_alike).collect();
            let exprs =
                alike.iter().map(|(id, call)| Ok(call.lower(&|id| self.column(id))?.alias(self.name(*id))));
            let exprs = exprs.collect::<Result<_>>()?;
            let fields = [fields_of(&plan), self.define(alike.iter().map(|call| call.0))].concat();
            plan = LogicalPlan::Window(Window::try_new_with_schema(exprs, plan.into(), schema(fields)?)?);
        }
        Ok(plan)
    }

    fn project(&mut self, input: Arc<LogicalPlan>, columns: &[(ColumnId, Expr)]) -> Result<LogicalPlan> {
        let (mut exprs, mut fields, mut made) = (Vec::new(), Vec::new(), Vec::new());
        for (id, value) in columns {
            match (self.expr(value)?, value.as_column() == Some(*id)) {
                (logical::Expr::Column(column), true) => {
                    fields.push((
                        column.relation.clone(),
                        Arc::new(Field::new(&column.name, value.data_type.clone(), true)),
                    ));
                    exprs.push(logical::Expr::Column(column));
                }
                (expr, _) => {
                    fields.push((None, self.field(*id)));
                    exprs.push(expr.alias(self.name(*id)));
                    made.push(*id);
                }
            }
        }
        self.define(made);
        Ok(LogicalPlan::Projection(Projection::try_new_with_schema(exprs, input, schema(fields)?)?))
    }

    fn filter(&self, plan: LogicalPlan, terms: &[Expr]) -> Result<LogicalPlan> {
        with_filter(plan, Expr::lower_filter(terms, &|id| self.column(id))?)
    }

    fn sort_keys(&self, keys: &[SortKey]) -> Result<Vec<SortExpr>> {
        keys.iter().map(|key| Ok(self.expr(&key.expr)?.sort(!key.descending, key.nulls_first))).collect()
    }

    fn expr(&self, expr: &Expr) -> Result<logical::Expr> {
        Ok(expr.lower(&|id| self.column(id))?)
    }

    fn column(&self, id: ColumnId) -> functions::Result<logical::Expr> {
        let unplaced = || {
            let message = format!("{} cannot be used at this place in the query", self.context.info(id).name);
            functions::Error::new(functions::ErrorKind::Unsupported, message)
        };
        self.names.get(&id).cloned().map(logical::Expr::Column).ok_or_else(unplaced)
    }

    fn name(&self, id: ColumnId) -> String {
        format!("{}#{}", self.context.info(id).name, id.0)
    }

    fn field(&self, id: ColumnId) -> FieldRef {
        Arc::new(Field::new(self.name(id), self.context.info(id).data_type.clone(), true))
    }

    /// From here on, these columns go by their own names.
    fn define(&mut self, ids: impl IntoIterator<Item = ColumnId>) -> Vec<QualifiedField> {
        let defined = ids.into_iter().map(|id| {
            self.names.insert(id, Column::new_unqualified(self.name(id)));
            (None, self.field(id))
        });
        defined.collect()
    }
}

type QualifiedField = (Option<TableReference>, FieldRef);

fn recursion_name(number: usize) -> String {
    format!("recursion {number}")
}

fn schema(fields: Vec<QualifiedField>) -> Result<DFSchemaRef> {
    Ok(Arc::new(DFSchema::new_with_metadata(fields, HashMap::new())?))
}

fn fields_of(plan: &LogicalPlan) -> Vec<QualifiedField> {
    plan.schema().iter().map(|(table, field)| (table.cloned(), field.clone())).collect()
}

/// The columns of `input`, and these, each with its name and type.
fn extend(input: Arc<LogicalPlan>, values: Vec<(logical::Expr, String, DataType)>) -> Result<LogicalPlan> {
    let mut exprs: Vec<_> = input.schema().columns().into_iter().map(logical::Expr::Column).collect();
    let mut fields = fields_of(&input);
    for (value, name, data_type) in values {
        exprs.push(value.alias(&name));
        fields.push((None, Arc::new(Field::new(name, data_type, true))));
    }
    Ok(LogicalPlan::Projection(Projection::try_new_with_schema(exprs, input, schema(fields)?)?))
}

fn with_filter(plan: LogicalPlan, terms: Vec<logical::Expr>) -> Result<LogicalPlan> {
    match all(terms) {
        Some(condition) => Ok(LogicalPlan::Filter(Filter::try_new(condition, plan.into())?)),
        None => Ok(plan),
    }
}

/// A balanced tree, since DataFusion walks expressions by recursion.
fn all(mut terms: Vec<logical::Expr>) -> Option<logical::Expr> {
    if terms.len() <= 1 {
        return terms.pop();
    }
    let second = terms.split_off(terms.len() / 2);
    Some(all(terms)?.and(all(second)?))
}
