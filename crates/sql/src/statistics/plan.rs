//! The plan behind `chunkmill stats`: one `profile` for each column, and then one row for each.

use chunkmill_output::type_name;
use chunkmill_scan::same_name;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Column, DFSchema, Result, UnnestOptions};
use datafusion::functions::core::expr_fn::get_field;
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::functions_nested::expr_fn::make_array;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ident, lit};

use super::profile::{DEFINITION, FIELDS};
use crate::{Error, ErrorKind, columns};

const NAME: &str = "column_name";
const TYPE: &str = "column_type";

/// A column, or a field nested in one.
struct Subject {
    /// Its path, with dots.
    name: String,
    value: Expr,
    field: FieldRef,
}

impl Subject {
    fn column(schema: &DFSchema, position: usize) -> Self {
        let field = schema.field(position).clone();
        Self { name: field.name().clone(), value: Expr::Column(columns::at(schema, position)), field }
    }

    /// A name with dots is a path, unless a column is called so.
    fn named(schema: &DFSchema, name: &str) -> Result<Self> {
        let mut steps = name.split('.');
        if columns::find(schema, name)?.is_none()
            && let Some(column) = columns::find(schema, steps.next().unwrap_or_default())?
            && let Some(field) =
                steps.try_fold(Self::column(schema, column), |parent, step| parent.member(step))
        {
            return Ok(field);
        }
        Ok(Self::column(schema, columns::position(schema, name)?))
    }

    fn members(&self) -> Vec<Self> {
        let DataType::Struct(fields) = self.field.data_type() else { return Vec::new() };
        let member = |field: &FieldRef| Self {
            name: format!("{}.{}", self.name, field.name()),
            value: get_field(self.value.clone(), field.name().as_str()),
            field: field.clone(),
        };
        fields.iter().map(member).collect()
    }

    fn member(&self, name: &str) -> Option<Self> {
        let alike = self.members().into_iter().filter(|member| same_name(member.field.name(), name));
        alike.min_by_key(|member| member.field.name() != name)
    }

    fn leaves(self) -> Vec<Self> {
        let members = self.members();
        if members.is_empty() { vec![self] } else { members.into_iter().flat_map(Self::leaves).collect() }
    }
}

/// Profiles the columns `select` of `rows`, or all that are not keys, in each group of `by`.
pub fn profile(rows: LogicalPlan, by: &[String], select: &[String]) -> Result<LogicalPlan> {
    let shown = rows.schema().clone();
    // `filename` is a column of the scan that `*` leaves out.
    let rows = match rows {
        LogicalPlan::Projection(star)
            if matches!(*star.input, LogicalPlan::TableScan(_))
                && star.expr.iter().all(|column| matches!(column, Expr::Column(_))) =>
        {
            star.input.as_ref().clone()
        }
        other => other,
    };
    let named = |names: &[String]| -> Result<Vec<_>> {
        names.iter().map(|name| Subject::named(rows.schema(), name)).collect()
    };
    let keys = named(by)?;
    let subjects = match select {
        [] => (0..shown.fields().len()).map(|position| Subject::column(&shown, position)).collect(),
        _ => named(select)?,
    };
    // Using a struct whole makes the scan look out for fields that the sample lacked. The optimiser drops the count.
    let structs = subjects.iter().filter(|subject| matches!(subject.field.data_type(), DataType::Struct(_)));
    let whole: Vec<_> = structs.map(|subject| count(subject.value.clone())).collect();
    let mut subjects: Vec<_> = subjects.into_iter().flat_map(Subject::leaves).collect();
    subjects.retain(|subject| !select.is_empty() || keys.iter().all(|key| key.name != subject.name));
    if subjects.is_empty() {
        let besides = if by.is_empty() { "" } else { " besides those to group by" };
        return Err(Error::new(ErrorKind::Name, format!("there is no column to profile{besides}")).into());
    }

    let (key, total) = (|at| format!("#key {at}"), |at| format!("#total {at}"));
    let function = DEFINITION.function();
    let totals = subjects.iter().map(|subject| function.call(vec![subject.value.clone()])).chain(whole);
    let grouped = LogicalPlanBuilder::from(rows.clone()).aggregate(
        keys.iter().enumerate().map(|(at, subject)| subject.value.clone().alias(key(at))),
        totals.enumerate().map(|(at, value)| value.alias(total(at))),
    )?;

    let list = |item: &dyn Fn(usize) -> Expr| make_array((0..subjects.len()).map(item).collect());
    let lists = [
        ("position", list(&|at| lit(at as u64))),
        (NAME, list(&|at| lit(&subjects[at].name))),
        (TYPE, list(&|at| lit(type_name(&subjects[at].field)))),
        ("profile", list(&|at| ident(total(at)))),
    ];
    let unnested = lists.iter().map(|(name, _)| Column::from_name(*name)).collect();
    let key_columns = || (0..keys.len()).map(|at| ident(key(at)));
    let field = |field: &Field| get_field(ident("profile"), field.name().as_str()).alias(field.name());
    let output = key_columns().zip(&keys).map(|(column, subject)| column.alias(heading(&subject.name)));
    grouped
        .project(key_columns().chain(lists.into_iter().map(|(name, list)| list.alias(name))))?
        .unnest_columns_with_options(unnested, UnnestOptions::new())?
        .sort(key_columns().chain([ident("position")]).map(|column| column.sort(true, false)))?
        .project(output.chain([ident(NAME), ident(TYPE)]).chain(FIELDS.iter().map(|it| field(it))))?
        .build()
}

/// What a key is called in the result, where `count` and `min` are taken.
fn heading(name: &str) -> String {
    let is_taken = [NAME, TYPE].contains(&name) || FIELDS.find(name).is_some();
    if is_taken { format!("by_{name}") } else { name.to_owned() }
}
