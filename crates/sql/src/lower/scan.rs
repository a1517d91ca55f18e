//! Scans: what each asks of its source, and how the source's columns become ours.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use chunkmill_functions::{self as functions, ColumnId, Expr, Kind};
use datafusion::arrow::datatypes::{DataType, Field, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::common::{Column, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{
    self as logical, LogicalPlan, Projection, TableProviderFilterPushDown, TableScanBuilder,
};

use super::{Lowering, all, schema, with_filter};
use crate::error::error;
use crate::plan::{Scan, ScanColumn};
use crate::{Needs, Result, bind, spelled_name};

/// Terms beyond these go to the source as one, since it joins them into a chain that is walked by recursion.
const SEPARATE_TERMS: usize = 32;

/// A source's table, with our columns as expressions of its own.
struct Opened {
    name: TableReference,
    table: Arc<dyn TableProvider>,
    /// The position of the source's column, and the value.
    columns: HashMap<ColumnId, (usize, logical::Expr)>,
}

impl Lowering<'_> {
    pub(super) fn scan(&mut self, scan: &Scan) -> Result<LogicalPlan> {
        let opened = self.open(scan)?;
        self.read(scan, opened)
    }

    /// The scan alone, in the source's own types, if the query only picks its columns. Otherwise the scan, for a projection to follow.
    pub(super) fn whole_table(
        &mut self,
        scan: &Scan,
        result: &[bind::Column],
    ) -> Result<Result<LogicalPlan, LogicalPlan>> {
        let opened = self.open(scan)?;
        let fields = opened.table.schema().fields().clone();
        let is_whole = scan.columns.len() == result.len() && scan.columns.iter().all(|it| it.path.len() == 1);
        let position = |column: &bind::Column| {
            let (position, _) = opened.columns.get(&column.id)?;
            let field = &fields[*position];
            // In another time zone, an instant has another type.
            let is_as_stored = functions::types::canonical(field) == self.context.info(column.id).data_type;
            (is_whole && is_as_stored && *field.name() == column.name).then_some(*position)
        };
        match result
            .iter()
            .map(position)
            .collect::<Option<Vec<_>>>()
            .filter(|positions| positions.is_sorted_by(|a, b| a < b))
        {
            Some(positions) => {
                Ok(Ok(table_scan(opened.name, opened.table, positions, Vec::new(), scan.fetch)?))
            }
            None => self.read(scan, opened).map(Err),
        }
    }

    fn open(&mut self, scan: &Scan) -> Result<Opened> {
        let table = self.sources.scan(scan.source, &self.needs(scan))?;
        let (name, fields) = (TableReference::bare(self.label(&scan.label)), table.schema());
        let positions: HashMap<&str, usize> =
            fields.fields().iter().map(|field| field.name().as_str()).zip(0..).collect();
        let columns = scan.columns.iter().map(|column| {
            let own_name =
                if column.is_spelled { spelled_name(&column.path[0]) } else { column.path[0].clone() };
            let missing =
                || error!(Name, "{} no longer has the column {}", scan.label, column.path.join("."));
            let position = *positions.get(own_name.as_str()).ok_or_else(missing)?;
            let value = self.value(column, &fields, position).ok_or_else(missing)?;
            let own = logical::Expr::Column(Column::new(Some(name.clone()), own_name));
            Ok((column.id, (position, value.lower(&|_| Ok(own.clone()))?)))
        });
        let columns = columns.collect::<Result<_>>()?;
        Ok(Opened { name, table, columns })
    }

    /// One of our columns, as an expression of the source's column at `position`.
    fn value(&self, column: &ScanColumn, fields: &SchemaRef, position: usize) -> Option<Expr> {
        let mut field = fields.field(position);
        let mut value = Expr::column(column.id, field.data_type().clone());
        if let steps @ [_, ..] = &column.path[1..] {
            for step in steps {
                let DataType::Struct(members) = field.data_type() else { return None };
                field = members.find(step)?.1;
            }
            value = Expr::new(Kind::Field(steps.to_vec()), vec![value], field.data_type().clone());
        }
        Some(functions::convert(value, &self.context.info(column.id).data_type))
    }

    fn needs(&self, scan: &Scan) -> Needs {
        let uses = &self.bound.uses;
        let paths = |is_spelled: bool| {
            scan.columns
                .iter()
                .filter(move |column| column.is_spelled == is_spelled)
                .map(|column| column.path.clone())
        };
        let checked =
            uses.checked.iter().filter(|it| it.source == scan.source).map(|origin| origin.path.clone());
        let typed: Vec<_> = paths(false).chain(checked).collect();
        // A star wants columns that are yet to be seen only if all that it stands for now is used.
        let is_whole = uses.starred.get(&scan.source).is_some_and(|left_out| {
            let whole = paths(false).filter(|path| path.len() == 1).flatten().chain(left_out.iter().cloned());
            let whole: BTreeSet<String> = whole.collect();
            scan.starred.iter().all(|name| whole.contains(name))
        });
        Needs {
            typed,
            spelled: paths(true).collect(),
            watched: uses.watched.get(&scan.source).into_iter().flatten().cloned().collect(),
            is_whole,
            order: scan.order,
            stops_early: scan.stops_early,
        }
    }

    fn read(&mut self, scan: &Scan, Opened { name, table, columns }: Opened) -> Result<LogicalPlan> {
        let value = |id| columns.get(&id).map_or_else(|| self.column(id), |(_, value)| Ok(value.clone()));
        let mut terms = Expr::lower_filter(&scan.filters, &value)?;
        if terms.len() > SEPARATE_TERMS {
            let rest = all(terms.split_off(SEPARATE_TERMS));
            terms.extend(rest);
        }
        // A source is asked in the names of its own columns.
        let asked = logical::expr_rewriter::unnormalize_cols(terms.iter().cloned());
        let support = table.supports_filters_pushdown(&asked.iter().collect::<Vec<_>>())?;
        let (mut pushed, mut left) = (Vec::new(), Vec::new());
        for (term, support) in terms.into_iter().zip(support) {
            pushed.extend((support != TableProviderFilterPushDown::Unsupported).then(|| term.clone()));
            left.extend((support != TableProviderFilterPushDown::Exact).then_some(term));
        }
        let kept: Vec<_> =
            scan.columns.iter().map(|column| column.id).filter(|id| !scan.dropped.contains(id)).collect();
        let read = columns.iter().filter(|(id, _)| !left.is_empty() || !scan.dropped.contains(id));
        let positions: BTreeSet<usize> = read.map(|(_, (position, _))| *position).collect();
        let (fetch, width) = (scan.fetch.filter(|_| left.is_empty()), positions.len());
        let plan =
            with_filter(table_scan(name, table, positions.into_iter().collect(), pushed, fetch)?, left)?;

        let (mut exprs, mut fields, mut is_plain) = (Vec::new(), Vec::new(), width == kept.len());
        for id in kept {
            match columns[&id].1.clone() {
                logical::Expr::Column(column) => {
                    let field = Field::new(&column.name, self.context.info(id).data_type.clone(), true);
                    fields.push((column.relation.clone(), Arc::new(field)));
                    self.names.insert(id, column.clone());
                    exprs.push(logical::Expr::Column(column));
                }
                value => {
                    exprs.push(value.alias(self.name(id)));
                    fields.extend(self.define([id]));
                    is_plain = false;
                }
            }
        }
        if is_plain {
            return Ok(plan);
        }
        Ok(LogicalPlan::Projection(Projection::try_new_with_schema(exprs, plan.into(), schema(fields)?)?))
    }

    /// A scan of a table of our own making. Each column comes with its position there.
    pub(super) fn table(
        &mut self,
        label: &str,
        table: Arc<dyn TableProvider>,
        columns: &[(ColumnId, usize)],
    ) -> Result<LogicalPlan> {
        let (name, fields) = (TableReference::bare(self.label(label)), table.schema());
        let positions: BTreeSet<usize> = columns.iter().map(|column| column.1).collect();
        let plan = table_scan(name.clone(), table, positions.into_iter().collect(), Vec::new(), None)?;
        let value = |&(id, position): &(ColumnId, usize)| {
            logical::Expr::Column(Column::new(Some(name.clone()), fields.field(position).name()))
                .alias(self.name(id))
        };
        let exprs = columns.iter().map(value).collect();
        let schema = schema(self.define(columns.iter().map(|column| column.0)))?;
        Ok(LogicalPlan::Projection(Projection::try_new_with_schema(exprs, plan.into(), schema)?))
    }

    /// A name that no other part of the plan has.
    pub(super) fn label(&mut self, wanted: &str) -> String {
        let uses = self.labels.entry(wanted.to_owned()).or_default();
        *uses += 1;
        if *uses == 1 { wanted.to_owned() } else { format!("{wanted} #{uses}") }
    }
}

fn table_scan(
    name: TableReference,
    table: Arc<dyn TableProvider>,
    positions: Vec<usize>,
    filters: Vec<logical::Expr>,
    fetch: Option<usize>,
) -> Result<LogicalPlan> {
    let scan = TableScanBuilder::new(name, provider_as_source(table));
    Ok(LogicalPlan::TableScan(
        scan.with_projection(Some(positions)).with_filters(filters).with_fetch(fetch).build()?,
    ))
}
