//! Calls: DuckDB's names and arguments, and the modifiers that DataFusion would drop.

use std::collections::HashSet;
use std::sync::LazyLock;

use datafusion::common::{Result, plan_err};
use datafusion::execution::SessionStateDefaults;
use datafusion::sql::sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArgumentList,
    FunctionArguments, Ident, ObjectName, Value, ValueWithSpan,
};

use super::clauses::{refuse, text};
use super::operators::take;
use super::synonyms::{self, fill};
use super::unsupported;

/// DataFusion's functions whose first argument is text, and may here be a number or a date.
const OF_TEXT: &str = "ascii btrim char_length character_length contains ends_with initcap instr left \
    levenshtein lower lpad ltrim md5 octet_length regexp_count regexp_like regexp_match regexp_replace repeat \
    replace reverse right rpad rtrim sha256 split_part starts_with strpos translate upper";

fn positional(argument: Expr) -> FunctionArg {
    FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))
}

pub(super) fn call(name: &str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    let args = arguments.into_iter().map(positional).collect();
    Expr::Function(Function {
        name: ObjectName::from(vec![Ident::new(name)]),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args,
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

/// Lets a function of text see the text of a number or a date.
pub(super) fn as_text(operand: &mut Expr) {
    *operand = call("as_text", [take(operand)]);
}

/// Keeps the point between two whole numbers from being rounded to one.
fn as_float(operand: &mut Expr) {
    *operand = call("as_float", [take(operand)]);
}

/// Adjusts a call, or returns the expression that takes its place.
pub(super) fn rewrite(function: &mut Function) -> Result<Option<Expr>> {
    let mut name = function.name.to_string().to_lowercase();
    if let Some(ours) = synonyms::registered_name(&name) {
        name = ours.to_owned();
        function.name = ObjectName::from(vec![Ident::new(ours)]);
    }
    check_modifiers(function, &name)?;
    let FunctionArguments::List(FunctionArgumentList { args, clauses, .. }) = &mut function.args else {
        return Ok(None);
    };
    match (name.as_str(), &mut function.within_group[..]) {
        ("mode" | "quantile_disc", [by]) if by.options.asc != Some(false) => {
            args.insert(0, positional(take(&mut by.expr)));
            function.within_group.clear();
        }
        ("percentile_cont" | "quantile_cont", [by]) => as_float(&mut by.expr),
        ("min" | "max", _) => clauses.retain(|clause| !matches!(clause, FunctionArgumentClause::OrderBy(_))),
        ("any_value", _) if !clauses.is_empty() => {
            return plan_err!("any_value takes no ORDER BY; write first(x ORDER BY ...) or arg_min(x, ...)");
        }
        ("string_agg", _) if args.len() == 1 => args.push(positional(text(","))),
        ("struct_pack", _) => return struct_of(args).map(Some),
        _ => {}
    }

    let arguments = args.iter_mut().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    let Some(mut arguments) = arguments.collect::<Option<Vec<&mut Expr>>>() else { return Ok(None) };
    let is_format = |expr: &Expr| literal(expr).is_some_and(|format| format.contains('%'));
    match (name.as_str(), &mut arguments[..]) {
        ("if", [condition, result, otherwise]) => {
            let parts = [take(condition), take(result), take(otherwise)];
            return fill("CASE WHEN $1 THEN $2 ELSE $3 END", &parts).map(Some);
        }
        ("json_object", members) => {
            return Ok(Some(call("to_json", [call("named_struct", members.iter_mut().map(|it| take(it)))])));
        }
        ("median", [values]) | ("percentile_cont" | "quantile_cont", [values, _]) => as_float(values),
        // DataFusion turns a constant pattern into a LIKE that may mean something else.
        ("regexp_like", [_, pattern, ..]) if literal(pattern).is_some() => {
            function.name = ObjectName::from(vec![Ident::new("regexp_matches")]);
        }
        ("strftime", [first, second]) if is_format(first) => std::mem::swap(*first, *second),
        // Groups are `\1`. DataFusion would take `$5` for one too, and drop it.
        ("regexp_replace", [_, _, replacement, ..]) => {
            **replacement = call("replace", [take(replacement), text("$"), text("$$")]);
        }
        (name, arguments) if synonyms::is_expression(name) => {
            return synonyms::expression(
                name,
                &arguments.iter().map(|it| (**it).clone()).collect::<Vec<_>>(),
            );
        }
        _ => {}
    }
    if let Some(first) = arguments.first_mut().filter(|_| OF_TEXT.split(' ').any(|known| known == name)) {
        as_text(first);
    }
    Ok(None)
}

/// DataFusion's ranks are unsigned, which few of its functions take and which cannot be negated.
pub(super) fn make_count_signed(expr: &mut Expr) -> Result<()> {
    if let Expr::Function(function) = expr
        && let "row_number" | "rank" | "dense_rank" | "ntile" | "approx_distinct" =
            function.name.to_string().to_lowercase().as_str()
    {
        *expr = fill("CAST($1 AS BIGINT)", &[take(expr)])?;
    }
    Ok(())
}

fn literal(expr: &Expr) -> Option<&str> {
    let Expr::Value(ValueWithSpan { value: Value::SingleQuotedString(text), .. }) = expr else { return None };
    Some(text)
}

fn struct_of(arguments: &mut [FunctionArg]) -> Result<Expr> {
    let members = arguments.iter_mut().map(|argument| match argument {
        FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => {
            Ok([text(&name.value), take(value)])
        }
        FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Identifier(name))) => {
            Ok([text(&name.value), Expr::Identifier(name.clone())])
        }
        _ => plan_err!("struct_pack takes columns, or arguments such as name := value"),
    });
    Ok(call("named_struct", members.collect::<Result<Vec<_>>>()?.concat()))
}

fn check_modifiers(function: &Function, name: &str) -> Result<()> {
    refuse([(function.parameters != FunctionArguments::None, "a second list of arguments")])?;
    let list = match &function.args {
        FunctionArguments::List(list) => list,
        FunctionArguments::None => return Ok(()),
        FunctionArguments::Subquery(_) => {
            return plan_err!("{name}(SELECT ...) is not supported: write (SELECT list(x) FROM ...)");
        }
    };
    let picks_rows = function.filter.is_some() || list.duplicate_treatment.is_some();
    let others = function.over.is_some()
        || function.null_treatment.is_some()
        || !function.within_group.is_empty()
        || !list.clauses.is_empty();
    let is_scalar = || {
        matches!(name, "if" | "json_object" | "struct_pack" | "unnest")
            || synonyms::is_expression(name)
            || SCALARS.contains(name)
    };
    if (picks_rows || others) && is_scalar() {
        return plan_err!(
            "{name} is not an aggregate, so it takes no DISTINCT, ORDER BY, FILTER or OVER; \
             put that on the aggregate itself, as in round(avg(x) OVER (), 2)"
        );
    }
    let is_of_pairs = name == "corr" || name.starts_with("covar") || name.starts_with("regr_");
    if is_of_pairs && list.duplicate_treatment.is_some() {
        return unsupported(&format!("{name}(DISTINCT ...)"));
    }
    if picks_rows && function.over.is_some() && WINDOW_FUNCTIONS.contains(name) {
        return unsupported(&format!("FILTER or DISTINCT on the window function {name}"));
    }
    Ok(())
}

static SCALARS: LazyLock<HashSet<String>> = LazyLock::new(|| {
    let functions =
        SessionStateDefaults::default_scalar_functions().into_iter().chain(crate::functions::scalars());
    functions.flat_map(|function| [function.aliases(), &[function.name().to_owned()]].concat()).collect()
});

static WINDOW_FUNCTIONS: LazyLock<HashSet<String>> = LazyLock::new(|| {
    SessionStateDefaults::default_window_functions()
        .iter()
        .map(|function| function.name().to_owned())
        .collect()
});
