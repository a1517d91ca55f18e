"""The catalogue's signatures, and what to pass where not just any value will do."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2] / "crates/functions/src"

# These differ from DuckDB on purpose, or have no fixed answer.
UNCOMPARED = {
    *("hash", "typeof", "now", "ago", "today", "error", "version", "random", "uuid"),
    *("approx_count_distinct", "approx_quantile", "approx_top_k", "reservoir_sample"),
}

PARTS = ["'year'", "'quarter'", "'month'", "'week'", "'day'", "'hour'", "'minute'", "'second'", "'millisecond'", "'decade'"]
PATTERNS = ["'a'", "'^a.*'", "'([a-z])(b)?'", "'[ ,]'", "'b*'", "'[0-9]+'", "'^$'"]
FORMATS = ["'%Y-%m-%d'", "'%d/%m/%y %H:%M:%S'", "'%a %b %-d %j'", "'%G-%V %I%p %f'"]
PATHS = ["'$.a'", "'a'", "'$.b[1]'", "'$[0]'", "'$.c.d'", "'$.missing'", "'$'"]
SPELLINGS = ["'2024-02-29'", "'31/01/24 08:30:00'"]
SHARES = ["0", "0.1", "0.25", "0.5", "0.9", "1"]

# For the functions whose names match, the constants to choose from at each place.
CONSTANTS: list[tuple[str, dict[int, list[str]]]] = [
    ("date_?(part|trunc|diff|sub)", {0: PARTS}),
    ("regexp_replace", {1: PATTERNS, 2: ["''", "'-'", r"'<\0>'"], 3: ["'g'", "'i'"]}),
    ("regexp_extract(_all)?", {1: [f"'({pattern[1:-1]})'" for pattern in PATTERNS], 2: ["0", "1"], 3: ["'i'"]}),
    ("regexp_(?!escape).*|.*split_regex", {1: PATTERNS, 2: ["'i'"]}),
    ("strftime", {1: FORMATS}),
    ("(try_)?strptime", {0: SPELLINGS, 1: [*FORMATS[:2], f"[{FORMATS[0]}, {FORMATS[1]}]"]}),
    ("timezone", {0: ["'UTC'", "'Europe/Paris'", "'America/New_York'"]}),
    ("time_bucket", {0: ["INTERVAL 15 MINUTE", "INTERVAL 7 DAY", "INTERVAL 2 MONTH"]}),
    ("json_(extract.*|keys|type|array_length|exists|value)", {1: PATHS}),
    ("printf", {0: ["'%s'", "'<%5s>'", "'%d'", "'%.2f'"]}),
    ("format", {0: ["'{}'", "'<{:>5}>'", "'{0}{0}'"]}),
    ("list_sort", {1: ["'ASC'", "'DESC'"], 2: ["'NULLS FIRST'", "'NULLS LAST'"]}),
    ("list_(reverse_sort)", {1: ["'NULLS FIRST'", "'NULLS LAST'"]}),
    ("list_grade_up", {1: ["'ASC'", "'DESC'"], 2: ["'NULLS FIRST'", "'NULLS LAST'"]}),
    ("list_aggregate", {1: ["'min'", "'count'", "'last'", "'string_agg'", "'max'"]}),
    ("list_reduce", {1: ["lambda a, x: greatest(a, x)"]}),
    ("array_to_string", {1: ["''", "'|'"]}),
    ("json_object", {0: ["'a'"]}),
    ("struct_extract", {1: ["'a'", "'b'"]}),
    ("make_(date|timestamp|timestamptz)", {1: ["1", "2", "12"], 2: ["1", "28"], 3: ["0", "23"], 4: ["59"], 5: ["0", "1.5"]}),
    ("make_time", {0: ["0", "23"], 1: ["0", "59"], 2: ["0", "1.5"]}),
    (".*like_escape", {2: ["'!'", "'_'"]}),
    ("to_base", {1: ["2", "16", "36"]}),
    ("quantile_(cont|disc)", {1: [*SHARES, "-0.25", "[0.25, 0.75]"]}),
    ("string_agg", {1: ["''", "'|'"]}),
    ("histogram", {1: ["[0, 2, 5]"]}),
    ("min|max", {1: ["1", "3"]}),
    ("arg_.*", {2: ["1", "3"]}),
]


@dataclass(frozen=True)
class Signature:
    name: str
    parameters: tuple[str, ...]
    result: str


@cache
def constants(name: str) -> dict[int, list[str]]:
    return next((choices for pattern, choices in CONSTANTS if re.fullmatch(pattern, name)), {})


@cache
def signatures(of_many_rows: bool) -> list[Signature]:
    """Those of the scalar functions, or of the aggregates and window functions. Operators are left out."""
    text = "".join(path.read_text() for path in sorted(SOURCE.rglob("*.rs")))
    maker = "declared" if of_many_rows else "(?:kernel|fallible|rewrite|custom)"
    found = re.findall(maker + r'\(\s*"([a-z_0-9]+)\(([a-zT?.,\[\] ]*)\) -> ([a-zT\[\]]+)"', text)
    # DuckDB indexes JSON only with brackets, and by this name takes a character of its text.
    found = [it for it in found if not (it[0] == "list_extract" and it[1].startswith("json"))]
    every = [Signature(name, tuple(filter(None, parameters.split(", "))), result) for name, parameters, result in found]
    return [signature for signature in every if signature.name not in UNCOMPARED and not signature.name.startswith("current_")]
