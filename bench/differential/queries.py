"""Random queries whose answers SQL fixes.

Whatever depends on an order is given a total one. A float that may differ in its last digits is only ever an
output, where it is compared with a tolerance.
"""

import re
from dataclasses import dataclass, replace
from functools import cache, cached_property
from random import Random

from signatures import Signature, constants, signatures
from tables import COLUMNS, NAMES, SQL_TYPES, quoted
from tree import EXTRA, Node, joined, node, optional

KINDS = ["integer"] * 5 + ["text"] * 2 + ["float", "float", "decimal", "boolean", "date", "timestamp", "integer[]", "interval"]
# JSON and DuckDB's Python values agree on these. All others are compared as text.
SHOWN_AS_THEY_ARE = {"integer", "hugeint", "float", "real", "text", "boolean", "decimal", "number", "float[]", "integer[]"}
COMPARISONS = ["=", "=", "=", "<>", "<", "<=", ">", ">="]

LITERALS = {
    "integer": ["0", "1", "2", "3", "(-1)", "10"],
    "float": ["0e0", "1.5e0", "(-2e0)", "0.25e0"],
    "decimal": ["0.5", "2.50", "(-0.05)", "1.0"],
    "text": ["''", "'a'", "'ab'", "'é'", "' '", "','"],
    "boolean": ["true", "false"],
    "date": ["DATE '2024-01-31'", "DATE '2024-02-01'"],
    "timestamp": ["TIMESTAMP '2024-02-01 08:30:00'", "TIMESTAMP '2000-01-01 00:00:00'"],
    "time": ["TIME '08:30:00'", "TIME '23:59:59.5'"],
    "interval": ["INTERVAL 1 DAY", "INTERVAL 31 DAY", "INTERVAL 90 MINUTE", "INTERVAL 1 MONTH"],
    "integer[]": ["[1, 2]", "[2]", "[1, NULL]"],
    "text[]": ["['a', 'ab']", "['', NULL, 'a']"],
    "json": [quoted(text) + "::JSON" for text in ['{"a":1,"b":[true,null,"x"],"c":{"d":2.5}}', '[1,"a",[]]', "null", '"a"']],
    "lambda": ["lambda x: x IS NULL", "lambda x: x"],
}

# In braces, the kind of an operand. `T` is the template's own kind, and `A` any one kind.
ANY_KIND = [
    "CASE WHEN {boolean} THEN {T} ELSE {T} END",
    "CASE WHEN {boolean} THEN {T} END",
    "coalesce({T}, {T})",
    "nullif({T}, {T})",
    "greatest({T}, {T})",
    "least({T}, {T})",
]
TEMPLATES = {
    "integer": [
        *("({integer} + {integer})", "({integer} - {integer})", "({integer} * {integer})", "({integer} % 3)", "({integer} // 2)"),
        *(
            "abs({integer})",
            "length({text})",
            "year({date})",
            "({date} - {date})",
            "len({integer[]})",
            "({integer[]})[{integer}]",
        ),
        *("CAST({decimal} AS BIGINT)", "CAST({boolean} AS BIGINT)", "TRY_CAST({text} AS BIGINT)", "TRY_CAST({float} AS BIGINT)"),
        "CASE {integer} WHEN {integer} THEN {integer} WHEN 1 THEN 0 END",
    ],
    "float": [
        "({float} + {float})",
        "({float} * {integer})",
        "({integer} / 4)",
        "(-{float})",
        "floor({float})",
        "CAST({integer} AS DOUBLE)",
    ],
    "decimal": ["({decimal} + {decimal})", "({decimal} - {integer})", "round({decimal}, 1)", "(-{decimal})"],
    "text": [
        "({text} || {text})",
        "upper({text})",
        "left({text}, {integer})",
        "trim({text})",
        "CAST({integer} AS VARCHAR)",
        "CAST({date} AS VARCHAR)",
        "concat({text}, {integer})",
    ],
    "boolean": [
        *(f"({{A}} {operator} {{A}})" for operator in [*COMPARISONS, "IS DISTINCT FROM", "IS NOT DISTINCT FROM"]),
        *(
            "({boolean} AND {boolean})",
            "({boolean} OR {boolean})",
            "({boolean} OR {boolean})",
            "(NOT {boolean})",
            "({boolean} IS NOT TRUE)",
        ),
        *("({A} IS NULL)", "({A} IS NOT NULL)", "({A} BETWEEN {A} AND {A})", "({A} IN ({A}, {A}))", "({A} NOT IN ({A}, {A}))"),
        *("({integer} < {float})", "({integer} = {decimal})", "({decimal} >= {float})", "({date} <= {timestamp})"),
        *("({text} LIKE 'a%')", "({text} ILIKE '%A_')", "(({integer}, {text}) = ({integer}, {text}))"),
    ],
    "date": ["({date} + CAST({integer} % 40 AS INTEGER))", "CAST({timestamp} AS DATE)", "last_day({date})"],
    "timestamp": ["({timestamp} + {interval})", "CAST({date} AS TIMESTAMP)", "date_trunc('month', {timestamp})"],
    "time": ["CAST({timestamp} AS TIME)"],
    "interval": ["({timestamp} - {timestamp})", "to_days(CAST({integer} % 20 AS INTEGER))"],
    "integer[]": [
        "[{integer}, {integer}]",
        "list_sort({integer[]})",
        "({integer[]})[2:]",
        "list_transform({integer[]}, lambda x: x + 1)",
    ],
    "text[]": ["[{text}, {text}]", "string_split({text}, ' ')"],
    "json": ["to_json({integer[]})", "to_json({text})"],
    "blob": ["encode({text})"],
    "struct": ["struct_pack(a := {integer}, b := {text})"],
    "map": ["map(['a', 'ab'], [{integer}, {integer}])"],
    "timestamptz": ["CAST({timestamp} AS TIMESTAMPTZ)"],
    "float[]": ["[{float}, {float}]"],
    "boolean[]": ["[{boolean}, {boolean}]"],
}
# The kinds that can stand for a parameter of a signature.
PARAMETERS = {
    "number": ["integer", "float", "decimal"],
    "whole": ["integer"],
    "hugeint": ["integer"],
    "ubigint": ["integer"],
    "real": ["float"],
    "float": ["float", "float", "integer", "decimal"],
    "moment": ["timestamp", "date"],
    "list": ["integer[]", "text[]"],
    "any[]": ["integer[]", "text[]"],
    "number[]": ["integer[]", "float[]"],
    "any": KINDS,
}
# Each of these can be cast to the others of its family, and to and from text.
CASTS = [["integer", "float", "decimal", "boolean"]] * 3 + [
    ["date", "timestamp"],
    ["time"],
    ["interval"],
    ["integer[]", "text[]"],
]
# Window functions have a generator of their own, and DuckDB takes no ORDER BY in its aggregates of JSON.
NOT_AGGREGATED = {
    *("row_number", "rank", "dense_rank", "percent_rank", "cume_dist", "ntile", "lag", "lead"),
    *("first_value", "last_value", "nth_value", "json_group_array", "json_group_object"),
}
GIVE_SETS = {"list_distinct", "list_intersect"}
TAKE_ORDER = {"first", "last", "any_value", "list", "string_agg", "mode"}


@cache
def pieces(template: str) -> list[str]:
    return re.split(r"\{(.*?)\}", template)


@dataclass(frozen=True)
class Name:
    sql: str
    kind: str
    is_extreme: bool = False


@dataclass(frozen=True)
class Scope:
    names: tuple[Name, ...] = ()
    # Those of the queries around this one.
    outer: tuple[Name, ...] = ()
    # Columns that tell the rows apart, if there are such.
    key: tuple[str, ...] | None = ()
    # How many more levels of subqueries there may be.
    depth: int = 0

    def inside(self) -> "Scope":
        return Scope(outer=self.names * 2 + self.outer, depth=self.depth - 1)

    def flat(self) -> "Scope":
        return Scope(self.names, key=self.key)


@dataclass(frozen=True)
class Query:
    tree: Node

    @cached_property
    def sql(self) -> str:
        return self.tree.sql()

    @property
    def is_ordered(self) -> bool:
        return " ORDER BY ALL" in self.sql


class Generator:
    def __init__(self, random: Random, known: set[str]) -> None:
        """`known` are the functions that the peer has."""
        self.random, self.pick = random, random.choice
        self.scalars = [it for it in signatures(of_many_rows=False) if it.name in known]
        self.aggregates = [it for it in signatures(of_many_rows=True) if it.name in known and it.name not in NOT_AGGREGATED]
        self.aliases = 0
        self.common: list[tuple[str, list[str]]] = []

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def maybe(self, share: float, *parts: str | Node) -> Node:
        return optional(*parts) if self.chance(share) else node("")

    def alias(self) -> str:
        self.aliases += 1
        return f"r{self.aliases}"

    def kinds(self, most: int) -> list[str]:
        return [self.pick(KINDS) for _ in range(self.random.randint(1, most))]

    def query(self) -> Query:
        self.aliases, self.common = 0, []
        family = self.pick(["scalar"] * 6 + ["aggregate"] * 3 + ["window"] * 3 + ["relational"] * 8)
        if family == "relational":
            return Query(self.relational())
        source, scope = self.table(Scope(), "t")
        if family == "scalar":
            return Query(
                node("", "SELECT ", scope.names[0].sql, ", ", self.shown(self.scalar_call(scope)), " AS c FROM ", source)
            )
        if family == "window":
            outputs = [self.shown(self.any_window(scope)) for _ in range(self.pick([1, 1, 2]))]
            return Query(node("", "SELECT ", self.outputs([node("", scope.names[0].sql), *outputs]), " FROM ", source))
        outputs = [self.shown(self.aggregate_call(scope)) for _ in range(self.pick([1, 1, 2]))]
        groups = self.maybe(0.7, " GROUP BY ", self.pick(scope.names[1:]).sql)
        extra = node(EXTRA, ", ", self.aggregate(self.pick(KINDS), scope), " AS extra")
        return Query(
            node(
                "",
                "SELECT ",
                self.outputs(outputs),
                extra,
                " FROM ",
                source,
                self.maybe(0.2, " WHERE ", self.value("boolean", scope)),
                groups,
            )
        )

    def shown(self, value: Node) -> Node:
        return node("", value) if value.kind in SHOWN_AS_THEY_ARE else node("", "CAST(", value, " AS VARCHAR)")

    def outputs(self, values: list[Node]) -> Node:
        return node(
            "", values[0], " AS c0", *(optional(", ", value, f" AS c{place}") for place, value in enumerate(values) if place)
        )

    def relational(self) -> Node:
        definitions = []
        for _ in range(self.pick([0, 0, 0, 0, 1, 2])):
            name, kinds = "w" + self.alias(), self.kinds(3)
            hint = self.pick(["", "", "MATERIALIZED ", "NOT MATERIALIZED "])
            definitions.append(node("", f"{name} AS {hint}(", self.rows(kinds, Scope(depth=self.pick([0, 1]))), ")"))
            self.common.append((name, kinds))
        body = self.select(self.kinds(3), Scope(depth=self.pick([0, 1, 1, 1, 2, 2, 3])), is_outermost=True)
        return node(
            "",
            optional("WITH ", joined(definitions), " ") if definitions else "",
            body,
            self.maybe(0.3, " ORDER BY ALL NULLS FIRST", self.maybe(0.3, " LIMIT 3")),
        )

    # Values

    def leaf(self, kind: str, scope: Scope, extremes: bool) -> Node:
        pool = scope.outer if scope.outer and self.chance(0.3) else scope.names
        names = [name for name in pool if name.kind == kind and (extremes or not name.is_extreme)]
        if names and self.chance(0.85):
            return node(kind, self.pick(names).sql)
        if kind not in LITERALS or (kind in ("interval", "time", "text[]") and self.chance(0.6)):
            return self.filled(kind, self.pick(TEMPLATES[kind]), scope, 0)
        return node(kind, f"NULL::{SQL_TYPES[kind]}" if kind in SQL_TYPES and self.chance(0.08) else self.pick(LITERALS[kind]))

    def value(self, kind: str, scope: Scope, size: int = 2, extremes: bool = False) -> Node:
        is_condition = kind == "boolean"
        if scope.depth > 0 and size > 0 and kind in KINDS and self.chance(0.4 if is_condition else 0.15):
            return self.test_of_subquery(scope) if is_condition else self.scalar_subquery(kind, scope.inside())
        if size <= 0 or kind not in TEMPLATES or self.chance(0.1 if is_condition else 0.6):
            return self.leaf(kind, scope, extremes)
        is_generic = kind in KINDS and self.chance(0.1 if is_condition else 0.3)
        return self.filled(kind, self.pick(ANY_KIND if is_generic else TEMPLATES[kind]), scope, size - 1)

    def filled(self, kind: str, template: str, scope: Scope, size: int) -> Node:
        kinds = {"T": kind, "A": self.pick(KINDS)}
        parts = pieces(template)
        return node(
            kind,
            *(
                self.value(kinds.get(it, it), scope, size, extremes=it == "A") if place % 2 else it
                for place, it in enumerate(parts)
            ),
        )

    def scalar_subquery(self, kind: str, scope: Scope) -> Node:
        if self.chance(0.3):
            return node(kind, "(SELECT * FROM (", self.rows([kind], scope), f") ORDER BY 1 {self.direction()} LIMIT 1)")
        source, inner = self.source(scope)
        if self.chance(0.3):
            return node(kind, "(SELECT ", self.value(kind, inner, 1), " FROM ", source, self.where(inner), " ORDER BY 1 LIMIT 1)")
        return node(kind, "(SELECT ", self.aggregate(kind, inner), " FROM ", source, self.where(inner), ")")

    def test_of_subquery(self, scope: Scope) -> Node:
        kinds = [self.pick(KINDS[:-2]) for _ in range(self.pick([1] * 7 + [2]))]
        # DuckDB compares a row only with a subquery that is not correlated.
        inside = scope.inside() if len(kinds) == 1 else Scope(depth=scope.depth - 1)
        rows, negation = self.rows(kinds, inside), self.pick(["", "NOT "])
        if self.chance(0.35):
            return node("boolean", f"({negation}EXISTS (", rows, "))")
        left = joined([self.value(kind, replace(scope, depth=0), 1, extremes=True) for kind in kinds])
        is_membership = len(kinds) > 1 or self.chance(0.5)
        operator = f"{negation}IN" if is_membership else f"{self.pick(COMPARISONS)} {self.pick(['ANY', 'ALL'])}"
        return node("boolean", "((", left, f") {operator} (", rows, "))")

    def arguments(self, signature: Signature, scope: Scope, extremes: float) -> list[Node]:
        words = []
        for parameter in signature.parameters:
            if parameter.endswith("?") and self.chance(0.5):
                break
            words += [parameter.rstrip("?.")] * (self.random.randint(0, 2) if parameter.endswith("...") else 1)
        common = self.pick(["integer", "text"] if "T[]" in words else KINDS)

        def argument(place: int, word: str) -> Node:
            if choices := constants(signature.name).get(place):
                return node("", self.pick(choices))
            kind = self.pick(PARAMETERS.get(word, [word.replace("T", common)]))
            if kind not in TEMPLATES and kind not in LITERALS:
                return node("", "NULL")
            # An `integer` is often a length, and DuckDB often takes only 32 bits for it.
            if word == "integer":
                return node("", "CAST(", self.leaf(kind, scope, extremes=False), " AS INTEGER)")
            return self.value(kind, scope, 1, extremes=self.chance(extremes))

        return [argument(place, word) for place, word in enumerate(words)]

    def scalar_call(self, scope: Scope) -> Node:
        if self.chance(0.15):
            return self.value(self.pick(KINDS), scope, 3, extremes=True)
        if self.chance(0.1):
            family = self.pick(CASTS)
            value = self.value(self.pick([*family, "text"]), scope, 1, extremes=True)
            target = self.pick([SQL_TYPES[kind] for kind in family] + ["VARCHAR"] + ["TINYINT", "FLOAT"] * ("float" in family))
            return node("any", "TRY_CAST(", value, f" AS {target})")
        signature = self.pick(self.scalars)
        call = node("", f"{signature.name}(", joined(self.arguments(signature, scope, 0.5)), ")")
        return node(signature.result, *(["list_sort(", call, ")"] if signature.name in GIVE_SETS else [call]))

    # Aggregates and windows

    def direction(self) -> str:
        return self.pick(["ASC", "ASC", "DESC", "ASC NULLS FIRST", "DESC NULLS FIRST"])

    def column(self, scope: Scope, extremes: bool = True) -> Node:
        name = self.pick([name for name in scope.names if extremes or not name.is_extreme] or scope.names)
        return node(name.kind, name.sql)

    def filter(self, scope: Scope) -> Node:
        return self.maybe(0.15, " FILTER (WHERE ", self.value("boolean", scope.flat(), 1), ")")

    def aggregate(self, kind: str, scope: Scope) -> Node:
        """One whose result is exact. It names a column of its own query, so that it belongs to that."""
        own = [name for name in scope.names if name.kind == kind and not name.is_extreme]
        if kind == "integer" and (not own or self.chance(0.5)):
            counted = self.pick(["*", self.column(scope).sql(), "DISTINCT " + self.column(scope).sql()])
            return node(kind, f"count({counted})", self.filter(scope))
        value = (
            self.pick(own).sql
            if own
            else f"CASE WHEN {self.column(scope).sql()} IS NOT NULL THEN {self.pick(LITERALS[kind])} END"
        )
        calls = [f"min({value})", f"max({value})", f"first({value} ORDER BY {value} {self.direction()})"]
        calls += {"integer": [f"sum({value})"] * 3, "decimal": [f"sum({value})"] * 2, "boolean": [f"bool_or({value})"]}.get(
            kind, []
        )
        call = node("", self.pick(calls), self.filter(scope))
        return node(kind, "CAST(", call, " AS BIGINT)") if kind == "integer" else node(kind, call)

    def aggregate_call(self, scope: Scope, over: Node | None = None) -> Node:
        signature = self.pick(self.aggregates)
        name, picks = signature.name, signature.result.startswith("any")
        args = self.arguments(signature, scope.flat(), 0.5 if picks or name in ("count", "sum") else 0)
        is_distinct = bool(args) and not name.startswith("arg_") and self.chance(0.2)
        order = node("")
        if name.startswith("arg_"):
            args[1] = node("", "row(", args[1], f", {scope.names[0].sql})")
        elif name == "avg" and args[0].kind == "date":
            # DuckDB would give nanoseconds.
            args[0] = node("timestamp", "CAST(", args[0], " AS TIMESTAMP)")
        elif name in TAKE_ORDER:
            # Both uses are the same text, which is not shrunk.
            args[0] = node("", f"coalesce({args[0].sql()})")
            by = f"{args[0].sql()} {self.direction()}"
            order = node(
                "", " ORDER BY ", by if is_distinct or name == "mode" else f"{self.column(scope).sql()} {self.direction()}, {by}"
            )
        kind = (
            "float[]" if name in ("quantile_cont", "median", "mad") and args[0].kind in PARAMETERS["number"] else signature.result
        )
        kind = "any" if kind in ("number", "float[]") and args[0].kind not in PARAMETERS["number"] else kind
        call = node(kind, f"{name}(", "DISTINCT " * is_distinct, joined(args), order, ")", self.filter(scope), over or "")
        # DuckDB's mean of intervals may be some microseconds too long.
        return node("float", "round(epoch(", call, "), 1)") if (name, args and args[0].kind) == ("avg", "interval") else call

    def over(self, scope: Scope, needs_total_order: bool, has_frame: bool) -> Node:
        partition = self.maybe(0.5, "PARTITION BY ", self.column(scope), " ")
        by, units = self.column(scope, extremes=self.chance(0.3)), self.pick(["ROWS", "RANGE", "GROUPS"])
        units = "RANGE" if units == "ROWS" and scope.key is None else units
        keys = [f"{by.sql()} {self.direction()}", *(scope.key or () if needs_total_order or units == "ROWS" else ())]
        if not has_frame or self.chance(0.2):
            return node(
                "", " OVER (", partition, "" if not needs_total_order and self.chance(0.3) else "ORDER BY " + ", ".join(keys), ")"
            )
        distances = ["0", "1", "1", "2", "3", "70"]
        if units == "RANGE":
            times = ["INTERVAL 1 DAY", "INTERVAL 1 MONTH", "INTERVAL 36 HOUR"]
            by_kind = {
                # DuckDB can lose peers at `0 PRECEDING EXCLUDE ...`.
                "integer": distances[1:],
                "float": ["0.5", "2"],
                "decimal": ["1", "1.5"],
                "date": ["1", "29", *times],
                "timestamp": times,
            }
            distances = by_kind.get(by.kind, []) if len(keys) == 1 and not by.sql().endswith(".big") else []
        elif scope.key and self.chance(0.15):
            distances = [f"coalesce({scope.key[0]} % 3, 0)"]
        bounds = ["UNBOUNDED PRECEDING", "{} PRECEDING", "CURRENT ROW", "{} FOLLOWING", "UNBOUNDED FOLLOWING"]
        places = range(5) if distances else (0, 2, 4)
        start, end = self.pick([(start, end) for start in places for end in places if start <= end and start < 4 and end > 0])
        first, last = (bounds[place].format(self.pick(distances or [""])) for place in (start, end))
        exclusion = self.maybe(0.25, " EXCLUDE ", self.pick(["CURRENT ROW", "GROUP", "TIES"]))
        return node("", " OVER (", partition, f"ORDER BY {', '.join(keys)} {units} BETWEEN {first} AND {last}", exclusion, ")")

    def window(self, kind: str, scope: Scope) -> Node:
        """One whose result is exact."""
        if kind == "integer" and self.chance(0.4):
            is_total = bool(scope.key) and self.chance(0.5)
            call = self.pick(["row_number()", "ntile(3)", "ntile(20)"] if is_total else ["rank()", "dense_rank()"])
            return node(kind, call, self.over(scope, is_total, has_frame=False))
        value = self.value(kind, scope.flat(), 1)
        if not scope.key or self.chance(0.3):
            return node(kind, self.pick(["min(", "max("]), value, ")", self.over(scope, needs_total_order=False, has_frame=True))
        name = self.pick(["lag", "lead", "first_value", "last_value", "nth_value"])
        rows = self.pick(["1", "2", "2", "0", f"{scope.key[0]} % 3"])
        is_shift = name in ("lag", "lead")
        rest = (
            self.maybe(0.6, f", {rows}", self.maybe(0.5, ", ", self.leaf(kind, scope.flat(), False)))
            if is_shift
            else f", {rows}" * (name == "nth_value")
        )
        order = (
            ""
            if is_shift
            else self.maybe(0.15, f" ORDER BY {self.column(scope).sql()} {self.direction()}, {', '.join(scope.key)}")
        )
        return node(
            kind,
            f"{name}(",
            value,
            rest,
            order,
            self.maybe(0.3, " IGNORE NULLS"),
            ")",
            self.over(scope, True, has_frame=not is_shift),
        )

    def any_window(self, scope: Scope) -> Node:
        if self.chance(0.55):
            return self.aggregate_call(scope, self.over(scope, needs_total_order=False, has_frame=True))
        if self.chance(0.1):
            return node("float", self.pick(["percent_rank()", "cume_dist()"]), self.over(scope, False, has_frame=False))
        return self.window(self.pick(KINDS), scope)

    # Relations

    def table(self, scope: Scope, name: str) -> tuple[Node, Scope]:
        alias = self.alias()
        names = (Name(f"{alias}.id", "integer"), *(Name(f"{alias}.{it.name}", it.kind, it.is_extreme) for it in COLUMNS))
        return node("", f"{name} AS {alias}"), replace(scope, names=names, key=(f"{alias}.id",))

    def derived(self, rows: Node, kinds: list[str], scope: Scope) -> tuple[Node, Scope]:
        alias = self.alias()
        names = tuple(Name(f"{alias}.c{place}", kind) for place, kind in enumerate(kinds))
        return node("", rows, f" AS {alias}"), replace(scope, names=names, key=None)

    def relation(self, scope: Scope) -> tuple[Node, Scope]:
        if self.common and self.chance(0.5):
            name, kinds = self.pick(self.common)
            return self.derived(node("", name), kinds, scope)
        if scope.depth > 0 and self.chance(0.25):
            kinds = self.kinds(3)
            return self.derived(node("", "(", self.rows(kinds, replace(scope, depth=scope.depth - 1)), ")"), kinds, scope)
        if scope.depth > 0 and self.chance(0.08):
            return self.reshaped(scope)
        # The one table that may be large is kept out of subqueries, whose work multiplies.
        return self.table(scope, self.pick(NAMES[1:] + ["u"] if self.aliases else NAMES + ["t", "t"]))

    def reshaped(self, scope: Scope) -> tuple[Node, Scope]:
        group, key, value = (self.pick(["integer", "text", "date", "boolean"]) for _ in range(3))
        if self.chance(0.5):
            first, second = self.random.sample([*LITERALS[key], "NULL"], 2)
            cell, kind = self.pick([("max(c2)", value), ("count(c2)", "integer"), ("count(*) + 1", "integer")])
            clause = f") ON c1 IN ({first} AS p, {second} AS q) USING {cell} GROUP BY c0))"
            rows = self.rows([group, key, value], Scope())
            return self.derived(node("", "(SELECT c0, p AS c1, q AS c2 FROM (PIVOT (", rows, clause), [group, kind, kind], scope)
        clause = f") UNPIVOT {self.pick(['', 'INCLUDE NULLS '])}(v FOR n IN (c1, c2)))"
        rows = self.rows([group, value, value], Scope())
        return self.derived(node("", "(SELECT c0, n AS c1, v AS c2 FROM (", rows, clause), [group, "text", value], scope)

    def source(self, scope: Scope) -> tuple[Node, Scope]:
        if self.chance(0.08):
            return self.special_join(scope)
        source, left = self.relation(scope)
        for _ in range(self.pick([0, 0, 0, 0, 0, 1] if scope.outer else [0, 0, 1, 1, 1, 2])):
            how = self.pick(["", "", "LEFT ", "LEFT ", "SEMI ", "ANTI ", "CROSS ", *([] if scope.outer else ["RIGHT ", "FULL "])])
            is_lateral = scope.depth > 0 and how in ("", "LEFT ", "CROSS ") and self.chance(0.35)
            if is_lateral:
                kinds = self.kinds(2)
                other, right = self.derived(node("", "LATERAL (", self.rows(kinds, left.inside()), ")"), kinds, scope)
            else:
                other, right = self.relation(scope)
            both = replace(
                scope, names=left.names + right.names, key=None if left.key is None or right.key is None else left.key + right.key
            )
            # DuckDB takes subqueries and outer columns in the conditions of few joins.
            seen = both.flat() if how else replace(both, depth=min(both.depth, self.pick([0, 0, 1])))
            condition = node(
                "boolean",
                self.link(left.names, right.names),
                self.maybe(0.35, self.pick([" AND ", " AND ", " OR "]), self.value("boolean", seen, 1)),
            )
            on = "" if how == "CROSS " else " ON true" if is_lateral and how else node("", " ON ", condition)
            source, left = node("", source, optional(f" {how}JOIN ", other, on)), left if how in ("SEMI ", "ANTI ") else both
        return source, left

    def special_join(self, scope: Scope) -> tuple[Node, Scope]:
        """One with `USING`, `ASOF` or `unnest`."""
        (one, left), (other, right) = self.table(scope, self.pick(NAMES[1:])), self.table(scope, self.pick(NAMES[1:]))
        place, how = self.random.randrange(1, len(left.names)), self.pick(["", "LEFT "])
        both = replace(left, names=left.names + right.names, key=(left.names[0].sql, right.names[0].sql))
        if self.chance(0.4):
            merged = Name(COLUMNS[place - 1].name, left.names[place].kind, left.names[place].is_extreme)
            how = self.pick([how, "RIGHT ", "FULL "]) if not scope.outer else how
            return node("", one, f" {how}JOIN ", other, f" USING ({merged.sql})"), replace(both, names=both.names + (merged,) * 4)
        if self.chance(0.5) and not scope.outer:
            # No two rows on the right have one `id`, so the nearest is fixed.
            nearest = f" ON {left.names[2].sql} {self.pick(['<', '<=', '>', '>='])} {right.names[0].sql}"
            key = self.maybe(0.6, f" AND {left.names[place].sql} = {right.names[place].sql}")
            return node("", one, f" ASOF {how}JOIN ", other, nearest, key), both
        alias = self.alias()
        items = f" {how}JOIN unnest({left.names[-1].sql}) AS {alias} (item) ON true"
        return node("", one, items), replace(left, names=left.names + (Name(f"{alias}.item", "integer"),) * 4, key=None)

    def link(self, some: tuple[Name, ...], others: tuple[Name, ...]) -> Node:
        """A comparison of a column from each side."""
        one = self.pick(some)
        alike = [name for name in others if name.kind == one.kind]
        if not alike:
            return node("boolean", f"({one.sql} IS NULL) = ({self.pick(others).sql} IS NULL)")
        return node(
            "boolean", f"({one.sql} {self.pick([*COMPARISONS, '=', '=', '=', 'IS NOT DISTINCT FROM'])} {self.pick(alike).sql})"
        )

    def where(self, scope: Scope) -> Node:
        if scope.outer and self.chance(0.7):
            return optional(
                " WHERE ",
                node(
                    "boolean",
                    self.link(scope.names, scope.outer),
                    self.maybe(0.4, self.pick([" AND ", " OR "]), self.value("boolean", scope)),
                ),
            )
        return optional(" WHERE ", self.value("boolean", scope)) if self.chance(0.6) else node("")

    def rows(self, kinds: list[str], scope: Scope) -> Node:
        """A query with columns of these kinds, named `c0`, `c1` and so on."""
        rows, shape = self.select(kinds, scope), "rows of " + " ".join(kinds)
        if self.chance(0.15):
            operator = self.pick(["UNION", "UNION", "INTERSECT", "EXCEPT"]) + self.pick(["", " ALL"])
            rows = node(shape, "(", rows, f") {operator} (", self.select(kinds, replace(scope, depth=0)), ")")
        if self.chance(0.04):
            order = ", ".join(f"c{place} {self.direction()}" for place in range(len(kinds)))
            return node(shape, "SELECT DISTINCT ON (c0) * FROM (", rows, f") ORDER BY {order}")
        if self.chance(0.12):
            order = ", ".join(f"{place + 1} {self.direction()}" for place in range(len(kinds)))
            rows = node(shape, rows, f" ORDER BY {order} LIMIT {self.pick([0, 1, 2, 5])}", self.maybe(0.3, " OFFSET 1"))
        return rows

    def select(self, kinds: list[str], scope: Scope, is_outermost: bool = False) -> Node:
        source, inner = self.source(scope)
        tail: list[str | Node] = [self.where(inner)]
        wanted = [*kinds, self.pick(KINDS)] if is_outermost else kinds
        if self.chance(0.25):
            keys = self.random.sample(inner.names, min(len(inner.names), self.pick([0, 1, 1, 2])))
            grouped, listed = replace(inner, names=tuple(keys), depth=0), ", ".join(key.sql for key in keys)
            values = [
                self.value(kind, grouped, 1) if place and self.chance(0.5) else self.aggregate(kind, inner)
                for place, kind in enumerate(wanted)
            ]
            if keys:
                grouping = self.pick(["{}"] * 6 + ["ROLLUP ({})", "CUBE ({})", "GROUPING SETS (({}), ())"])
                tail.append(" GROUP BY " + grouping.format(listed))
                if wanted[0] == "integer" and self.chance(0.2):
                    values[0] = node("integer", f"grouping({listed})")
            tail.append(
                self.maybe(
                    0.25,
                    " HAVING ",
                    self.aggregate("integer", inner),
                    f" {self.pick(COMPARISONS)} ",
                    self.leaf("integer", grouped, False),
                )
            )
        else:
            values = [self.window(kind, inner) if self.chance(0.1) else self.value(kind, inner) for kind in wanted]
            if self.chance(0.05):
                tail.append(optional(" QUALIFY ", self.window("integer", inner), " <= 2"))
        if is_outermost:
            outputs = node(
                "",
                self.outputs([self.shown(value) for value in values[:-1]]),
                node(EXTRA, ", ", self.shown(values[-1]), " AS extra"),
            )
        else:
            outputs = node(
                "", self.maybe(0.1, "DISTINCT "), joined([node("", value, f" AS c{place}") for place, value in enumerate(values)])
            )
        return node("" if is_outermost else "rows of " + " ".join(kinds), "SELECT ", outputs, " FROM ", source, *tail)
