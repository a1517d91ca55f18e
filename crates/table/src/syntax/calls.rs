//! Calls, operators and literals: DuckDB's names, and the modifiers that DataFusion would drop.

use std::collections::HashSet;
use std::sync::LazyLock;

use datafusion::common::{Result, plan_err};
use datafusion::execution::SessionStateDefaults;
use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, CaseWhen, CastKind, DataType, Expr, Function, FunctionArg, FunctionArgExpr,
    FunctionArgumentList, FunctionArguments, Ident, ObjectName, UnaryOperator, Value,
};

use super::clauses::{number, refuse};
use super::tokens::{IS_DISTINCT_FROM, IS_NOT_DISTINCT_FROM};
use super::unsupported;

/// DuckDB's names for functions that we or DataFusion have under another.
const SYNONYMS: &[(&str, &str)] = &[
    ("approx_count_distinct", "approx_distinct"),
    ("argmax", "arg_max"),
    ("argmin", "arg_min"),
    ("countif", "count_if"),
    ("datediff", "date_diff"),
    ("dayofmonth", "day"),
    ("first", "first_value"),
    ("group_concat", "string_agg"),
    ("json_extract_path", "json_extract"),
    ("json_extract_path_text", "json_extract_string"),
    ("last", "last_value"),
    ("lcase", "lower"),
    ("length", "len"),
    ("list", "array_agg"),
    ("list_contains", "array_has"),
    ("max_by", "arg_max"),
    ("min_by", "arg_min"),
    ("regexp_matches", "regexp_like"),
    ("sign", "signum"),
    ("split", "string_to_array"),
    ("str_split", "string_to_array"),
    ("string_split", "string_to_array"),
    ("strlen", "octet_length"),
    ("ucase", "upper"),
    ("variance", "var_samp"),
    ("weekday", "dayofweek"),
    ("weekofyear", "week"),
];

pub(super) fn rewrite(expr: &mut Expr) -> Result<()> {
    match expr {
        Expr::Function(call) => {
            if let Some(replacement) = function(call)? {
                *expr = replacement;
            }
        }
        Expr::BinaryOp { op: op @ BinaryOperator::BitwiseXor, .. } => *op = BinaryOperator::PGExp,
        Expr::BinaryOp { left, op: BinaryOperator::Custom(operator), right } => {
            let comparison = match operator.as_str() {
                IS_DISTINCT_FROM => Expr::IsDistinctFrom,
                IS_NOT_DISTINCT_FROM => Expr::IsNotDistinctFrom,
                other => return unsupported(&format!("the operator {other}")),
            };
            let [left, right] = [left, right].map(|operand| std::mem::replace(operand, Box::new(number(0))));
            *expr = comparison(left, right);
        }
        // Only the least integer needs its sign to be read as 64 bits.
        Expr::UnaryOp { op: UnaryOperator::Minus, expr: operand } if **operand == number(1_u64 << 63) => {
            *expr = number(i64::MIN);
        }
        // DataFusion would round a long integer to a double.
        Expr::Value(literal) => {
            if let Value::Number(digits, _) = &literal.value
                && let Ok(long) = digits.replace('_', "").parse::<i128>()
                && i64::try_from(long).is_err()
                && long < 10_i128.pow(38)
            {
                let text = Box::new(Expr::value(Value::SingleQuotedString(long.to_string())));
                let data_type = DataType::HugeInt;
                *expr =
                    Expr::Cast { kind: CastKind::Cast, expr: text, data_type, array: false, format: None };
            }
        }
        // Without ESCAPE a backslash is an ordinary character, but DataFusion always takes it for the escape.
        Expr::Like { pattern, escape_char: None, .. } | Expr::ILike { pattern, escape_char: None, .. } => {
            if let Expr::Value(literal) = &mut **pattern
                && let Value::SingleQuotedString(text) = &mut literal.value
            {
                *text = text.replace('\\', r"\\");
            }
        }
        // A negative start counts from the end.
        Expr::Substring { expr: text, substring_from: Some(start), .. } => {
            if let Expr::UnaryOp { op: UnaryOperator::Minus, expr: from_end } = &**start {
                **text = call("right", [(**text).clone(), (**from_end).clone()]);
                **start = number(1);
            }
        }
        _ => {}
    }
    Ok(())
}

fn call<const N: usize>(name: &str, arguments: [Expr; N]) -> Expr {
    let args = arguments.map(|argument| FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))).into();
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

fn function(call: &mut Function) -> Result<Option<Expr>> {
    let mut name = call.name.to_string().to_lowercase();
    if let Some((_, ours)) = SYNONYMS.iter().find(|(theirs, _)| *theirs == name) {
        name = (*ours).to_owned();
        call.name = ObjectName::from(vec![Ident::new(*ours)]);
    }
    refuse([(call.parameters != FunctionArguments::None, "a second list of arguments")])?;
    let list = match &mut call.args {
        FunctionArguments::List(list) => list,
        FunctionArguments::None => return Ok(None),
        FunctionArguments::Subquery(_) => {
            return plan_err!("{name}(SELECT ...) is not supported: write (SELECT list(x) FROM ...)");
        }
    };

    let (filter, distinct) = (call.filter.is_some(), list.duplicate_treatment.is_some());
    let others = call.over.is_some()
        || call.null_treatment.is_some()
        || !call.within_group.is_empty()
        || !list.clauses.is_empty();
    if (filter || distinct || others) && (name == "if" || name == "unnest" || SCALARS.contains(&name)) {
        return plan_err!(
            "{name} is not an aggregate, so it takes no DISTINCT, ORDER BY, FILTER or OVER; \
             put that on the aggregate itself, as in round(avg(x) OVER (), 2)"
        );
    }
    if (filter || distinct) && call.over.is_some() && WINDOW_FUNCTIONS.contains(&name) {
        return unsupported(&format!("FILTER or DISTINCT on the window function {name}"));
    }

    let plain = |argument: &FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr.clone()),
        _ => None,
    };
    match (name.as_str(), list.args.as_slice()) {
        ("if", [condition, result, otherwise]) => {
            Ok(plain(condition).zip(plain(result)).map(|(condition, result)| Expr::Case {
                case_token: AttachedToken::empty(),
                end_token: AttachedToken::empty(),
                operand: None,
                conditions: vec![CaseWhen { condition, result }],
                else_result: plain(otherwise).map(Box::new),
            }))
        }
        ("string_agg", [_]) => {
            let comma = Expr::value(Value::SingleQuotedString(",".to_owned()));
            list.args.push(FunctionArg::Unnamed(FunctionArgExpr::Expr(comma)));
            Ok(None)
        }
        _ => Ok(None),
    }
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
