//! DataFusion's messages, put in the words of the query and of `chunkmill info`.

use std::sync::LazyLock;

use regex::Regex;

/// Patterns and their replacements, applied in order.
const REWORDINGS: &[(&str, &str)] = &[
    (
        r"(?s).*No function matches the given name and argument types '(\w+)(\([^']*\))'.*",
        "$1 cannot take $2",
    ),
    (r"(?s)(\nThis issue was likely caused|\n\tCandidate functions| You might need to add).*", ""),
    (
        r"^((Arrow|Cast|Compute|Execution|Internal|Invalid argument|Parser) error: |Error during planning: )+",
        "",
    ),
    (
        r"^(array_element|array_slice) cannot take \(Utf8.*",
        "text has no subscripts; use substr(text, start, length)",
    ),
    (r"(?s)^Invalid function '(.*)'\..*Did you mean '(.*)'\?", "there is no function $1; did you mean $2?"),
    (r"^table function '(.*)' not found", "there is no table function $1; try read_csv, read_json or range"),
    (r"^Unsupported SQL type (.*)", "there is no type $1"),
    (
        r"^Cannot cast string ('.*') to value of (.*) type$",
        "cannot convert $1 to $2; TRY_CAST gives null instead",
    ),
    (
        r"^Error parsing timestamp from ('.*'): .*",
        "cannot convert $1 to timestamp; strptime reads other formats",
    ),
    (r"^Can't cast value (\S+) to type (.*)", "$1 is out of range for this integer type"),
    (r"^Unsupported CAST from Struct.* to Utf8.*", "a struct cannot be cast to text; use to_json"),
    (r"^Unsupported CAST from", "cannot convert"),
    (r"^Divide by zero error", "division by zero; write nullif(divisor, 0) to get null instead"),
    (r"^\w+Array overflow on", "integer overflow in"),
    (r"^Cannot cast to Interval.*Overflowing.*", "a date is out of range"),
    (r"^Cannot coerce arithmetic expression (.*) to valid types", "cannot compute $1; CAST one side"),
    (r"^Cannot get result type for \w+ operation (.*?): .*", "cannot compute $1; CAST one side"),
    (r"^Cannot infer common argument type for .* operation (.*)", "cannot compute $1; CAST one side"),
    (
        r"^Cannot create filter with non-boolean predicate '(.*)' returning (.*)",
        "a condition must be true or false, but $1 is $2",
    ),
    (
        r#"(?s)^Column in (\w+(?: BY)?) must be in GROUP BY.*?column "(?:[^"]*\.)?([^"]*)" must appear.*"#,
        "$2 in $1 must be in GROUP BY, or inside an aggregate such as any_value($2)",
    ),
    (
        r"^Ambiguous reference to unqualified field (.*)",
        "more than one table has a column $1; put the table's alias before it",
    ),
    (
        r#"^Projections require unique expression names but the expression "(?:[^"]*(?:\.| AS ))?([^"]*)".*"#,
        "two columns are named $1; rename one with AS",
    ),
    (
        r"^Schema contains qualified field name .* and unqualified field name (.*) which would be ambiguous",
        "two columns are named $1; rename one with AS, or write * REPLACE (... AS $1)",
    ),
    (r"^Schema contains duplicate \w+ field name (.*)", "two columns are named $1; rename one with AS"),
    (
        r"^Invalid qualifier (.*)",
        "there is no table $1 for $1.*; the fields of a struct are named one by one",
    ),
    (
        r"(?s)^Physical plan does not support logical expression WindowFunction.*",
        "a window function cannot stand here; filter on one with QUALIFY",
    ),
    (
        r"(?s)^(Physical plan does not support logical expression (Exists|InSubquery|ScalarSubquery|OuterRef)|null_aware anti join|Correlated (scalar subquery|column)).*",
        "this subquery's use of the outer query is not supported; write it as a JOIN, an ASOF JOIN or NOT EXISTS",
    ),
    (
        r"(?s)^Aggregate can not be used as a sliding accumulator.*?: (\w+)\(.*",
        "$1 cannot be used over a moving window, only over one that starts at UNBOUNDED PRECEDING",
    ),
    (r"(?s)^Unsupported ast node in sqltorel: (\w+).*", "this kind of expression ($1) is not supported"),
    (
        r"^Cannot access field at argument \d+: type (.*) is not Struct.*",
        "$1 has no fields; read JSON text with ->>",
    ),
    (
        r"^There is only support Literal types.*",
        "the offset, default or count of a window function must be a constant",
    ),
    (
        r"^(\w+?)(?:_POP)?\(DISTINCT\) .*",
        "$1(DISTINCT ...) is not supported here; use SELECT DISTINCT in a subquery",
    ),
    (
        r"(?s)^In/Exist/SetComparison subquery can only be used.*",
        "a subquery cannot stand here; name it in the select list",
    ),
    (
        r"^Too many columns! The subquery.*",
        "this subquery must have one column; to match several, use EXISTS",
    ),
    (r"^Slice subscript requires.*", "a slice needs both its bounds, as in list[2:4]; for text use substr"),
    // Literals and types.
    (r#"\bUtf8(?:View)?\("([^"]*)"\)"#, "'$1'"),
    (r"\b(?:U?Int|Float)\d+\(([-\d.e]+)\)", "$1"),
    (r"\b(Large)?Utf8(View)?\b", "text"),
    (r"\bU?Int(8|16|32|64)\b", "integer"),
    (r"\bFloat(32|64)\b", "float"),
    (r"\bDecimal128\(38, 0\)", "hugeint"),
    (r"\bDecimal(32|64|128|256)\b", "decimal"),
    (r"\bBoolean\b", "boolean"),
    (r"\bDate(32|64)\b", "date"),
    (r"\bTimestamp\([^),]*\)", "timestamp"),
    (r"\bTimestamp\([^)]*\)", "timestamptz"),
    (r"\bTime(32|64)\([^)]*\)", "time"),
    (r"\b(Interval|Duration)\([^)]*\)", "interval"),
    (r"\bList\(", "list("),
    (r"\bStruct\(", "struct("),
];

pub fn plain(message: &str) -> String {
    static PATTERNS: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
        let compile = |&(pattern, replacement)| (Regex::new(pattern).expect("a valid pattern"), replacement);
        REWORDINGS.iter().map(compile).collect()
    });
    let reword = |message: String, (pattern, replacement): &(Regex, &str)| {
        pattern.replace_all(&message, *replacement).into_owned()
    };
    PATTERNS.iter().fold(message.trim().to_owned(), reword)
}
