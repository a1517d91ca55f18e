//! What a query does with each column of its sources, traced from the top of its plan down to the scans.
//!
//! The plan is the one before optimising, so that no use is lost to a rule that trusted a guessed type.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use chunkmill_scan::Selection;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result};
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan, Operator};

/// Aggregates whose answer depends on the order of their rows.
const ORDER_SENSITIVE: &[&str] =
    &["first_value", "last_value", "nth_value", "any_value", "array_agg", "string_agg"];
/// Functions that take a date's text and its format.
const DATE_PARSERS: &[&str] = &["strptime", "try_strptime", "to_date", "to_timestamp"];

/// One way of using a column or field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Use {
    /// Returned, grouped by or counted, which any type allows.
    Shown,
    /// Anything in which the type matters.
    Computed,
    /// Compared by `<`, `>` or `BETWEEN`.
    Ranged,
    /// Compared with a quoted literal for equality or inequality.
    Quoted,
    /// Asked to equal a literal that is no number.
    EqualsWord,
    /// Compared with a literal that is a date.
    EqualsDate,
    /// Given to `LIKE` or to a parser of dates.
    Matched,
}

/// What a query needs of one source.
#[derive(Clone, Debug, Default)]
pub struct Needs {
    pub selection: Selection,
    /// By the path of the column or field.
    pub uses: BTreeMap<Vec<String>, BTreeSet<Use>>,
    /// Whether the order of its rows shows in the result.
    pub keeps_order: bool,
    /// Whether a `LIMIT` may end the scan.
    pub stops_early: bool,
    /// Whether columns that are not yet known are wanted too.
    pub is_whole: bool,
}

impl Needs {
    /// By the name of the table.
    pub fn of(plan: &LogicalPlan) -> Result<HashMap<String, Self>> {
        let mut tracer = Tracer::default();
        tracer.trace(plan, every_column(plan, Use::Shown), Flow { keeps_order: true, stops_early: false })?;
        for needs in tracer.needs.values_mut() {
            tracer.outer.iter().for_each(|name| needs.add(vec![name.clone()], Use::Computed));
        }
        Ok(tracer.needs)
    }

    fn add(&mut self, path: Vec<String>, how: Use) {
        self.selection.add(&path.iter().map(String::as_str).collect::<Vec<_>>());
        self.uses.entry(path).or_default().insert(how);
    }
}

/// A use of a field within a column, which is known by its position or its name.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Want<C> {
    column: C,
    path: Vec<String>,
    how: Use,
}

#[derive(Clone, Copy)]
struct Flow {
    keeps_order: bool,
    stops_early: bool,
}

#[derive(Default)]
struct Tracer {
    needs: HashMap<String, Needs>,
    /// Columns that a subquery takes from the query around it.
    outer: BTreeSet<String>,
}

fn every_column(plan: &LogicalPlan, how: Use) -> Vec<Want<usize>> {
    (0..plan.schema().fields().len()).map(|column| Want { column, path: Vec::new(), how }).collect()
}

impl Tracer {
    fn trace(&mut self, plan: &LogicalPlan, mut wants: Vec<Want<usize>>, flow: Flow) -> Result<()> {
        wants.sort();
        wants.dedup();
        let (flow, mut named) = (flow.below(plan), Vec::new());
        match plan {
            LogicalPlan::TableScan(scan) => {
                let needs = self.needs.entry(scan.table_name.table().to_owned()).or_default();
                needs.keeps_order |= flow.keeps_order;
                needs.stops_early |= flow.stops_early;
                for Want { column, mut path, how } in wants {
                    path.insert(0, plan.schema().field(column).name().clone());
                    needs.add(path, how);
                }
                return Ok(());
            }
            LogicalPlan::SubqueryAlias(alias) => return self.trace(&alias.input, wants, flow),
            // A column that is only passed on is needed no more than what it is passed to.
            LogicalPlan::Projection(projection) => {
                for want in wants {
                    if let Some((column, path)) = field_path(&projection.expr[want.column]) {
                        named.push(Want { column, path: [path, want.path].concat(), how: want.how });
                    }
                }
                for expr in projection
                    .expr
                    .iter()
                    .filter(|expr| field_path(expr).is_none_or(|(_, path)| !path.is_empty()))
                {
                    self.read(expr, Use::Shown, &mut named)?;
                }
            }
            LogicalPlan::Filter(_)
            | LogicalPlan::Sort(_)
            | LogicalPlan::Limit(_)
            | LogicalPlan::Window(_)
            | LogicalPlan::Join(_)
            | LogicalPlan::Aggregate(_)
            | LogicalPlan::Unnest(_)
            | LogicalPlan::Distinct(Distinct::On(_)) => {
                for Want { column, path, how } in wants {
                    named.push(Want { column: plan.schema().qualified_field(column).into(), path, how });
                }
                let is_keyed = matches!(plan, LogicalPlan::Aggregate(_) | LogicalPlan::Distinct(_));
                plan.apply_expressions(|expr| {
                    self.read(expr, if is_keyed { Use::Shown } else { Use::Computed }, &mut named)?;
                    Ok(TreeNodeRecursion::Continue)
                })?;
            }
            _ => {
                let is_positional = matches!(plan, LogicalPlan::Union(_) | LogicalPlan::Distinct(_));
                for input in plan.inputs() {
                    let passed = wants
                        .iter()
                        .filter(|want| is_positional && want.column < input.schema().fields().len());
                    self.trace(
                        input,
                        passed.cloned().chain(every_column(input, Use::Shown)).collect(),
                        flow,
                    )?;
                }
                return Ok(());
            }
        }
        for input in plan.inputs() {
            let located = named.iter().filter_map(|Want { column, path, how }| {
                Some(Want {
                    column: input.schema().maybe_index_of_column(column)?,
                    path: path.clone(),
                    how: *how,
                })
            });
            self.trace(input, located.collect(), flow)?;
        }
        Ok(())
    }

    /// Notes the uses within `expr`. If it is a plain column or field, its use is `how`.
    fn read(&mut self, expr: &Expr, how: Use, named: &mut Vec<Want<Column>>) -> Result<()> {
        let mut add = |operand: &Expr, uses: &[Use]| {
            let Some((column, path)) = field_path(operand) else { return false };
            named.extend(uses.iter().map(|&how| Want { column: column.clone(), path: path.clone(), how }));
            true
        };
        if add(expr, &[how]) {
            return Ok(());
        }
        let mut subqueries = Vec::new();
        expr.apply(|part| {
            let is_done = match part {
                Expr::BinaryExpr(operation) => {
                    let (left, right) = (&*operation.left, &*operation.right);
                    match (operation.op, text(right).map(|it| (left, it)).or(text(left).map(|it| (right, it)))) {
                        (op @ (Operator::Eq | Operator::NotEq), Some((operand, literal))) => {
                            add(operand, &comparison(&[literal], op == Operator::Eq))
                        }
                        (Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq, _) => {
                            add(left, &[Use::Ranged]);
                            add(right, &[Use::Ranged]);
                            false
                        }
                        _ => false,
                    }
                }
                Expr::InList(test) => match test.list.iter().map(text).collect::<Option<Vec<_>>>() {
                    Some(literals) => add(&test.expr, &comparison(&literals, !test.negated)),
                    None => false,
                },
                Expr::Between(test) => {
                    add(&test.expr, &[Use::Ranged]);
                    false
                }
                Expr::Like(test) if text(&test.pattern).is_some() => add(&test.expr, &[Use::Matched]),
                Expr::IsNull(operand) | Expr::IsNotNull(operand) => add(operand, &[Use::Shown]),
                Expr::AggregateFunction(call) if call.func.name() == "count" && call.params.filter.is_none() => {
                    matches!(&call.params.args[..], [operand] if add(operand, &[Use::Shown]))
                }
                Expr::ScalarFunction(call) if DATE_PARSERS.contains(&call.name()) => {
                    matches!(&call.args[..], [operand, format] if text(format).is_some() && add(operand, &[Use::Matched]))
                }
                Expr::OuterReferenceColumn(_, column) => self.outer.insert(column.name.clone()),
                other => {
                    subqueries.extend(subquery(other));
                    add(other, &[Use::Computed])
                }
            };
            Ok(if is_done { TreeNodeRecursion::Jump } else { TreeNodeRecursion::Continue })
        })?;
        for (plan, has_output) in subqueries {
            let wants = if has_output { every_column(plan, Use::Computed) } else { Vec::new() };
            self.trace(plan, wants, Flow { keeps_order: false, stops_early: !has_output })?;
        }
        Ok(())
    }
}

impl Flow {
    fn below(self, plan: &LogicalPlan) -> Self {
        let unordered = Self { keeps_order: false, stops_early: false };
        let depends_on_order = |expr: &Expr| {
            let is_sensitive = |part: &Expr| match part {
                Expr::AggregateFunction(call) => {
                    ORDER_SENSITIVE.contains(&call.func.name()) && call.params.order_by.is_empty()
                }
                Expr::WindowFunction(call) => call.params.order_by.is_empty(),
                _ => false,
            };
            expr.exists(|part| Ok(is_sensitive(part))).unwrap_or(true)
        };
        match plan {
            LogicalPlan::Limit(limit) => {
                Self { keeps_order: true, stops_early: self.stops_early || limit.fetch.is_some() }
            }
            LogicalPlan::Sort(_) => unordered,
            LogicalPlan::Aggregate(groups) if !groups.aggr_expr.is_empty() => {
                Self { keeps_order: groups.aggr_expr.iter().any(depends_on_order), ..unordered }
            }
            LogicalPlan::Window(window) => {
                Self { keeps_order: window.window_expr.iter().any(depends_on_order), ..self }
            }
            LogicalPlan::Distinct(Distinct::On(first)) => {
                Self { keeps_order: first.sort_expr.is_none(), ..unordered }
            }
            LogicalPlan::Aggregate(_) | LogicalPlan::Distinct(_) | LogicalPlan::Join(_) => {
                Self { keeps_order: false, ..self }
            }
            _ => self,
        }
    }
}

/// A subquery's plan, and whether its columns are used.
fn subquery(expr: &Expr) -> Option<(&LogicalPlan, bool)> {
    match expr {
        Expr::Exists(test) => Some((&test.subquery.subquery, false)),
        Expr::InSubquery(test) => Some((&test.subquery.subquery, true)),
        Expr::SetComparison(test) => Some((&test.subquery.subquery, true)),
        Expr::ScalarSubquery(value) => Some((&value.subquery, true)),
        _ => None,
    }
}

fn text(expr: &Expr) -> Option<&str> {
    expr.as_literal()?.try_as_str()?
}

fn comparison(literals: &[&str], asks_for_them: bool) -> Vec<Use> {
    let is_date =
        |literal: &&str| literal.get(..10).is_some_and(|day| day.parse::<chrono::NaiveDate>().is_ok());
    let is_word = |literal: &&str| literal.parse::<f64>().is_err();
    let uses = [
        (Use::Quoted, true),
        (Use::EqualsWord, asks_for_them && literals.iter().any(is_word)),
        (Use::EqualsDate, literals.iter().any(is_date)),
    ];
    uses.into_iter().filter_map(|(how, applies)| applies.then_some(how)).collect()
}

/// The column and the steps into it, if `expr` is no more than that.
fn field_path(expr: &Expr) -> Option<(Column, Vec<String>)> {
    match expr {
        Expr::Column(column) => Some((column.clone(), Vec::new())),
        Expr::Alias(alias) => field_path(&alias.expr),
        Expr::ScalarFunction(call) if call.name() == "get_field" => {
            let (base, steps) = call.args.split_first()?;
            let (column, mut path) = field_path(base)?;
            for step in steps {
                path.push(text(step)?.to_owned());
            }
            Some((column, path))
        }
        _ => None,
    }
}
