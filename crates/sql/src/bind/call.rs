//! Calls of scalar, aggregate and window functions.

use chunkmill_functions::{self as functions, Arguments, Class, Expr, Kind, Modifiers, SortKey};
use datafusion::arrow::datatypes::DataType;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, DuplicateTreatment, Expr as Sql, Function, FunctionArg, FunctionArgExpr,
    FunctionArgumentClause, FunctionArguments, Ident, NullTreatment, OrderByExpr,
};

use super::Binder;
use super::level::{Collector, Pending};
use crate::Result;
use crate::error::{fail, refuse};
use crate::parse::{NESTING, plain_name};

/// A call, taken apart.
pub(super) struct Call<'a> {
    pub name: String,
    pub arguments: Vec<(Option<&'a Ident>, &'a Sql)>,
    is_distinct: bool,
    order: &'a [OrderByExpr],
    ignores_nulls: bool,
}

impl<'a> Call<'a> {
    pub fn of(call: &'a Function) -> Result<Self> {
        let name = call.name.0.last().and_then(|part| part.as_ident()).map(|name| name.value.to_lowercase());
        let mut parts = Self {
            name: name.unwrap_or_default(),
            arguments: Vec::new(),
            is_distinct: false,
            order: &call.within_group,
            ignores_nulls: call.null_treatment == Some(NullTreatment::IgnoreNulls),
        };
        refuse([(call.parameters != FunctionArguments::None, "a second list of arguments")])?;
        let FunctionArguments::List(list) = &call.args else { return Ok(parts) };
        parts.is_distinct = list.duplicate_treatment == Some(DuplicateTreatment::Distinct);
        for clause in &list.clauses {
            match clause {
                FunctionArgumentClause::OrderBy(order) if parts.order.is_empty() => parts.order = order,
                FunctionArgumentClause::IgnoreOrRespectNulls(nulls) => {
                    parts.ignores_nulls = *nulls == NullTreatment::IgnoreNulls;
                }
                other => fail!(Unsupported, "{other} is not supported in a call"),
            }
        }
        let counts_rows =
            parts.name == "count" && !parts.is_distinct || crate::parse::RANKS.contains(&&*parts.name);
        if !(counts_rows && matches!(list.args[..], [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)])) {
            parts.arguments = list.args.iter().map(argument).collect::<Result<_>>()?;
        }
        parts.ignores_nulls |= parts.arguments.last().is_some_and(|(_, last)| ends_with_ignore_nulls(last));
        Ok(parts)
    }
}

/// The parser gives the words of `lag(nullif(x, 0) IGNORE NULLS)` to the inner call.
fn ends_with_ignore_nulls(argument: &Sql) -> bool {
    match argument {
        Sql::Function(call) => call.over.is_none() && call.null_treatment == Some(NullTreatment::IgnoreNulls),
        Sql::BinaryOp { right: last, .. } | Sql::UnaryOp { expr: last, .. } => ends_with_ignore_nulls(last),
        _ => false,
    }
}

pub(super) fn argument(argument: &FunctionArg) -> Result<(Option<&Ident>, &Sql)> {
    match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Ok((None, value)),
        FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. }
        | FunctionArg::ExprNamed { name: Sql::Identifier(name), arg: FunctionArgExpr::Expr(value), .. } => {
            Ok((Some(name), value))
        }
        other => fail!(Syntax, "{other} cannot be an argument here; only count takes *"),
    }
}

/// The parameters and the body of `lambda x: ...` or `x -> ...`.
///
/// The parser takes the arrow for JSON's, which binds tighter than a comparison. So `x -> x > 1` is known by the
/// arrow at its far left, and the body is the whole of it, with that arrow standing for its right side.
pub(super) fn lambda(expr: &Sql) -> Option<(Vec<&Ident>, &Sql, Option<&Sql>)> {
    if let Sql::Lambda(lambda) = expr {
        return Some((lambda.params.iter().map(|it| &it.name).collect(), &lambda.body, None));
    }
    let mut first = expr;
    loop {
        first = match first {
            Sql::BinaryOp { left, op: BinaryOperator::Arrow, .. }
                if !matches!(**left, Sql::BinaryOp { .. }) =>
            {
                let names = match &**left {
                    Sql::Tuple(names) => names.iter().collect(),
                    Sql::Nested(name) => vec![&**name],
                    name => vec![name],
                };
                let names = names
                    .into_iter()
                    .map(|name| if let Sql::Identifier(name) = name { Some(name) } else { None });
                return Some((names.collect::<Option<_>>()?, expr, Some(first)));
            }
            Sql::BinaryOp { left: inner, .. }
            | Sql::IsNull(inner)
            | Sql::IsNotNull(inner)
            | Sql::IsDistinctFrom(inner, _)
            | Sql::IsNotDistinctFrom(inner, _)
            | Sql::InList { expr: inner, .. }
            | Sql::Between { expr: inner, .. }
            | Sql::Like { expr: inner, .. }
            | Sql::ILike { expr: inner, .. } => inner,
            _ => return None,
        };
    }
}

impl<'a> Binder<'a> {
    /// `receiver` is what stands before the dot of `x.upper()`.
    pub(super) fn call(&mut self, written: &'a Function, mut receiver: Option<Expr>) -> Result<Expr> {
        if plain_name(&written.name).is_some_and(|name| name.value.eq_ignore_ascii_case("columns")) {
            return self.one_of_columns(written);
        }
        let (call, start) = (Call::of(written)?, self.resolved.len());
        if let FunctionArguments::Subquery(query) = &written.args {
            refuse([(call.name != "array", "a subquery with no brackets of its own")])?;
            return self.list_subquery(query);
        }
        if let [path @ .., _] = &written.name.0[..]
            && !path.is_empty()
        {
            let parts: Vec<_> =
                path.iter().filter_map(|part| Some(part.as_ident()?.value.as_str())).collect();
            receiver = Some(self.name(&parts)?);
        }
        let is_modified = call.is_distinct || !call.order.is_empty() || written.filter.is_some();
        if let Some(definition) = self.find_macro(&call.name, false) {
            refuse([(
                is_modified || written.over.is_some(),
                "OVER, FILTER, DISTINCT or ORDER BY on a macro",
            )])?;
            return self.value_macro((&call.name, definition), receiver, &call.arguments);
        }
        if let Some(external) = self.objects.and_then(|objects| objects.externals.get(&call.name)) {
            refuse([(
                is_modified || written.over.is_some(),
                "OVER, FILTER, DISTINCT or ORDER BY on this function",
            )])?;
            let Arguments { values, names, .. } = self.arguments(&call, receiver)?;
            refuse([(names.iter().any(Option::is_some), "a named argument of this function")])?;
            self.uses.is_external = true;
            return external.call(values);
        }
        let function = functions::lookup(&call.name);
        let class = function.map_or(Class::Scalar, |function| function.class);
        let is_aggregate = class == Class::Aggregate && written.over.is_none();
        // Within an aggregate, a column comes before an alias again.
        let grouped = if is_aggregate { self.level().grouped.take() } else { None };
        let bound = self
            .arguments(&call, receiver)
            .and_then(|arguments| Ok((arguments, self.modifiers(&call, written)?)));
        if is_aggregate {
            self.level().grouped = grouped;
        }
        let (arguments, modifiers) = bound?;
        for position in function.iter().flat_map(|it| it.ordered_arguments(arguments.values.len())) {
            arguments.values.get(position).iter().try_for_each(|value| self.check_order(value))?;
        }
        let name = call.name.as_str();
        match (class, &written.over) {
            (Class::Scalar, over) if function.is_some() && (over.is_some() || is_modified) => {
                fail!(Syntax, "{name} is not an aggregate, so it takes no OVER, FILTER, DISTINCT or ORDER BY")
            }
            (Class::Scalar, _) if name == "unnest" => self.unnest(arguments),
            (Class::Scalar, _) if name == "getvariable" => self.variable(&arguments.values),
            (Class::Scalar, _) if matches!(name, "grouping" | "grouping_id") => {
                let id = self.context.fresh(name, &DataType::Int64);
                self.level().groupings.push((id, arguments.values));
                Ok(self.context.column(id))
            }
            (Class::Scalar, _) => {
                arguments.values.iter().for_each(|value| self.note_textual(value));
                Ok(self.zone().call(name, arguments)?)
            }
            (Class::Window, None) => fail!(Syntax, "{name} is a window function, and needs OVER (...)"),
            (_, None) => {
                // An aggregate of an enclosing query's columns is that query's.
                let owner = self.resolved[start..]
                    .iter()
                    .map(|(level, _)| *level)
                    .filter(|it| *it < self.levels.len());
                let owner = owner.max().unwrap_or(self.levels.len() - 1);
                let level = &mut self.levels[owner];
                level.refuse_calls(operands(&arguments, &modifiers), "an aggregate")?;
                let calls = &mut Collector {
                    context: &mut self.context,
                    calls: &mut level.calls,
                    name,
                    is_window: false,
                };
                Ok(functions::aggregate(name, arguments, modifiers, calls)?)
            }
            (_, Some(window)) => {
                let over = self.window(window)?;
                let keys = over.partition.iter().chain(over.order.iter().map(|key| &key.expr));
                let last = self.levels.len() - 1;
                let level = &mut self.levels[last];
                level
                    .refuse_windows(&level.reach(operands(&arguments, &modifiers).chain(keys)), "a window")?;
                let calls = &mut Collector {
                    context: &mut self.context,
                    calls: &mut level.calls,
                    name,
                    is_window: true,
                };
                Ok(functions::window(name, arguments, modifiers, over, calls)?)
            }
        }
    }

    fn arguments(&mut self, call: &Call<'a>, receiver: Option<Expr>) -> Result<Arguments> {
        let mut arguments = Arguments { now: self.now, ..Arguments::of(receiver.into_iter().collect()) };
        for (position, &(name, written)) in call.arguments.iter().enumerate() {
            if super::columns::unpacked(written).is_some() {
                arguments.values.extend(self.unpack(written)?);
                arguments.names.resize(arguments.values.len(), None);
                continue;
            }
            let later = &call.arguments[position + 1..];
            let value = match lambda(written).filter(|_| !arguments.values.is_empty()) {
                Some(parts) if takes_lambda(&call.name) => {
                    let mut others = arguments.values.clone();
                    others.extend(self.exprs(later.iter().map(|(_, value)| *value))?);
                    let types = functions::lambda_parameters(&call.name, &others)?.unwrap_or_default();
                    self.lambda(&call.name, parts, &types)?
                }
                _ => self.expr(written)?,
            };
            arguments.values.push(value);
            // `struct_pack(a, b)` names its fields after the columns.
            let implied = if let (Sql::Identifier(own), "struct_pack") = (written, &*call.name) {
                Some(own)
            } else {
                None
            };
            arguments.names.push(name.or(implied).map(|name| name.value.clone()));
        }
        Ok(arguments)
    }

    fn lambda(
        &mut self,
        function: &str,
        (names, body, arrow): (Vec<&'a Ident>, &'a Sql, Option<&'a Sql>),
        types: &[DataType],
    ) -> Result<Expr> {
        if names.len() > types.len() {
            fail!(Type, "the lambda of {function} takes at most {} parameters", types.len());
        }
        let ids: Vec<_> =
            names.iter().zip(types).map(|(name, it)| self.context.fresh(&name.value, it)).collect();
        let parameters: Vec<_> =
            names.iter().zip(&ids).map(|(name, &id)| (&*name.value, self.context.column(id))).collect();
        let before = self.level().parameters.len();
        self.level().parameters.extend(parameters);
        self.arrows.extend(arrow);
        let body = self.expr(body);
        self.level().parameters.truncate(before);
        let body = body?;
        let data_type = body.data_type.clone();
        Ok(Expr::new(Kind::Lambda(ids), vec![body], data_type))
    }

    fn modifiers(&mut self, call: &Call<'a>, written: &'a Function) -> Result<Modifiers> {
        let filter = written.filter.as_deref().map(|filter| self.condition(filter)).transpose()?;
        let order = self.sort_keys(call.order)?;
        Ok(Modifiers { distinct: call.is_distinct, filter, order, ignores_nulls: call.ignores_nulls })
    }

    pub(super) fn sort_keys(&mut self, terms: &'a [OrderByExpr]) -> Result<Vec<SortKey>> {
        let keys = terms.iter().map(|term| {
            let value = self.expr(&term.expr)?;
            self.sort_key(value, term.options)
        });
        keys.collect()
    }

    /// A column with a row for each item.
    fn unnest(&mut self, Arguments { mut values, names, .. }: Arguments) -> Result<Expr> {
        let mut depth = 1;
        for (name, value) in names.iter().zip(&values).skip(1) {
            depth = match (name.as_deref(), value.as_bool(), super::literal::as_integer(value)) {
                (Some("recursive"), Some(is_recursive), _) => {
                    if is_recursive {
                        NESTING as i64
                    } else {
                        1
                    }
                }
                (Some("max_depth"), _, Some(depth @ 1..)) => depth,
                _ => fail!(Type, "unnest takes one list, and then recursive := true or max_depth := N"),
            };
        }
        refuse([(!self.level().parameters.is_empty(), "unnest within a lambda")])?;
        values.truncate(1);
        let Some(mut value) = values.pop() else { fail!(Type, "unnest takes a list") };
        loop {
            let (id, list) = self.item_of(value)?;
            self.level().defer([id], Pending::Unnest(id, list));
            (value, depth) = (self.context.column(id), depth - 1);
            if depth == 0 || !matches!(value.data_type, DataType::List(_)) {
                return Ok(value);
            }
        }
    }
}

fn operands<'e>(arguments: &'e Arguments, modifiers: &'e Modifiers) -> impl Iterator<Item = &'e Expr> {
    arguments.values.iter().chain(&modifiers.filter).chain(modifiers.order.iter().map(|key| &key.expr))
}

fn takes_lambda(function: &str) -> bool {
    functions::lookup(function).is_some_and(|it| it.signatures[0].parameters().any(|it| it == "lambda"))
}
