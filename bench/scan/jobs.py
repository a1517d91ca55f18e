"""The jobs. In `sql`, `{name}` is a source, which each engine spells its own way."""

from dataclasses import dataclass

SOURCES = {
    "orders": "orders/*.csv",
    "one_file": "orders.csv",
    "products": "products.csv",
    "reviews": "reviews/*.csv",
    "requests": "requests/*.tsv",
    "events": "events/*.jsonl",
    "archives": "archives/*.jsonl.gz",
    "one_archive": "events.jsonl.gz",
}


@dataclass(frozen=True)
class Job:
    sql: str
    polars: str
    """The same job as a Polars expression, in which each source is a function and `c` is `polars.col`."""
    output: str = ""
    """The extension of a file to write the rows to. Then the file's totals are compared, and not the rows."""
    has_one_answer: bool = True


STORE_STATISTICS = "SELECT store, count(*) AS n, sum(units) AS u, avg(price) AS m, stddev_samp(price) AS s FROM {} GROUP BY store"
STORE_STATISTICS_POLARS = "{}().group_by('store').agg(pl.len(), c.units.sum(), c.price.mean(), c.price.std().alias('s'))"
HIGH_SCORES = "SELECT count(*) AS n, avg(score) AS m FROM {} WHERE score > 0.5"
HIGH_SCORES_POLARS = "{}().filter(c.score > 0.5).select(pl.len(), c.score.mean())"

JOBS = {
    "count, wide TSV": Job(
        "SELECT method, count(*) AS n FROM {requests} GROUP BY method",
        "requests().group_by('method').len()",
    ),
    "statistics, 800 CSVs": Job(STORE_STATISTICS.format("{orders}"), STORE_STATISTICS_POLARS.format("orders")),
    "statistics, one CSV": Job(STORE_STATISTICS.format("{one_file}"), STORE_STATISTICS_POLARS.format("one_file")),
    "join, CSV": Job(
        "SELECT aisle, sum(units * price) AS r FROM {orders} o LEFT JOIN {products} i ON o.product = i.product GROUP BY aisle",
        "orders().join(products(), on='product', how='left').group_by('aisle').agg((c.units * c.price).sum())",
    ),
    "3M groups, CSV": Job(
        "SELECT customer, sum(units) AS u FROM {orders} GROUP BY customer ORDER BY u DESC, customer LIMIT 10",
        "orders().group_by('customer').agg(c.units.sum()).sort(['units', 'customer'], descending=[True, False]).head(10)",
    ),
    "search, quoted CSV": Job(
        "SELECT stars, count(*) AS n FROM {reviews} WHERE body LIKE '%w77 %' GROUP BY stars",
        "reviews().filter(c.body.str.contains('w77 ', literal=True)).group_by('stars').len()",
    ),
    "nested field, JSON": Job(
        "SELECT sender.name AS who, count(*) AS n FROM {events} WHERE type = 'push' GROUP BY 1 ORDER BY n DESC, who LIMIT 10",
        "events().filter(c.type == 'push').group_by(c.sender.struct.field('name')).len()"
        ".sort(['len', 'name'], descending=[True, False]).head(10)",
    ),
    "filter, 16 gzip JSON": Job(HIGH_SCORES.format("{archives}"), HIGH_SCORES_POLARS.format("archives")),
    "filter, one gzip JSON": Job(HIGH_SCORES.format("{one_archive}"), HIGH_SCORES_POLARS.format("one_archive")),
    "first 10,000, gzip JSON": Job(
        "SELECT id, score FROM {archives} WHERE score > 0.5 LIMIT 10000",
        "archives().filter(c.score > 0.5).select('id', 'score').head(10000)",
        has_one_answer=False,
    ),
    "CSV to Parquet": Job("SELECT * FROM {orders}", "orders()", output="parquet"),
    "CSV to CSV": Job("SELECT * FROM {orders}", "orders()", output="csv"),
}

WRITTEN_TOTALS = "SELECT count(*), sum(order_id), sum(units), sum(length(memo)), count(DISTINCT store) FROM '{}'"
