//! The plans that estimates choose, on tables large enough for the choice to matter.

use std::fmt::Write;

use chunkmill_table::output::{Format, OutputOptions};
use chunkmill_table::store::LoadOptions;
use chunkmill_table::{Session, Table};
use tempfile::TempDir;

use super::texts;

/// A star of `sales` in `shops` of `items`, as CSV and as Parquet.
struct Star {
    _folder: TempDir,
    planned: Session,
    plain: Session,
}

impl Star {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let session = |is_plain| {
            Session::builder()
                .threads(2)
                .base_dir(folder.path())
                .skip_optional_rules(is_plain)
                .build()
                .unwrap()
        };
        let (planned, plain) = (session(false), session(true));
        let write = |name: &str, header: &str, rows: usize, row: fn(usize) -> String| {
            let mut text = format!("{header}\n");
            (0..rows).for_each(|at| writeln!(text, "{}", row(at)).unwrap());
            std::fs::write(folder.path().join(format!("{name}.csv")), text).unwrap();
            let (query, copy) =
                (planned.sql(&format!("FROM '{name}.csv'")).unwrap(), format!("{name}.parquet"));
            query.save(folder.path().join(copy), &OutputOptions::new(Format::Parquet)).unwrap();
        };
        write("sales", "sale,item,shop,units,note", 30_000, |at| {
            let units = if at % 11 == 0 { String::new() } else { (at % 7).to_string() };
            format!("{at},{},{},{units},{:x<70}", at * 7919 % 1990, at * 31 % 50, "")
        });
        write("items", "item,colour,size", 2000, |at| format!("{at},colour{},{}", at * 13 % 100, at % 5));
        write("shops", "shop,town", 60, |at| format!("{at},town{}", at % 4));
        Self { _folder: folder, planned, plain }
    }

    fn script(format: &str, query: &str) -> String {
        let views =
            ["sales", "items", "shops"].map(|name| format!("CREATE VIEW {name} AS FROM '{name}.{format}';"));
        views.concat() + query
    }

    /// The lines of the logical plan.
    fn plan(&self, format: &str, query: &str) -> Vec<String> {
        let plans = texts(&self.planned, &Self::script(format, &format!("EXPLAIN {query}"))).unwrap();
        plans[0][1].split("\\n").map(|line| line.trim().to_owned()).collect()
    }

    /// The tables in the order of the plan, in which each join has first the side that it holds, and the joins.
    fn shape(&self, format: &str, query: &str) -> String {
        let step = |line: &String| match line.split_once(": ").unwrap_or((line, "")) {
            ("TableScan", table) => Some(table.split(['.', ' ']).next()?.trim_matches('"').to_owned()),
            ("Aggregate", _) => Some("group".to_owned()),
            (join, _) => Some(join.trim_end_matches(':').strip_suffix(" Join")?.to_owned()),
        };
        self.plan(format, query).iter().filter_map(step).collect::<Vec<_>>().join(" ")
    }

    /// Checks the shape from each format, and that the answer is the one without the optional rules.
    #[track_caller]
    fn check(&self, formats: &[&str], query: &str, shape: &str) {
        for format in formats {
            assert_eq!(self.shape(format, query), shape, "{format}: {query}");
            let [found, expected] = [&self.planned, &self.plain].map(|session| {
                let mut rows = texts(session, &Self::script(format, query)).unwrap();
                rows.sort();
                rows
            });
            assert!(found == expected && !found.is_empty(), "{format}: {query}");
        }
    }
}

const BOTH: &[&str] = &["csv", "parquet"];

#[test]
fn the_order_in_which_tables_are_written_does_not_matter() {
    let star = Star::new();
    for tables in ["sales, items, shops", "items, shops, sales", "shops, sales, items", "shops, items, sales"]
    {
        let query = |filter| {
            format!(
                "SELECT sale FROM {tables} WHERE sales.item = items.item AND sales.shop = shops.shop AND {filter}"
            )
        };
        for format in BOTH {
            assert_eq!(star.shape(format, &query("colour = 'colour7'")), "Inner shops Inner items sales");
            assert_eq!(
                star.shape(format, &query("shops.shop + 1 = 5 AND town = 'town0'")),
                "Inner Inner shops sales items"
            );
        }
    }
}

#[test]
fn many_tables_are_joined_by_their_keys() {
    let star = Star::new();
    for count in [9, 18, 140] {
        let tables: Vec<_> = (0..count).map(|at| format!("shops t{}", at * 11 % count)).collect();
        let links: Vec<_> = (1..count).map(|at| format!("t{}.shop = t{at}.shop", at - 1)).collect();
        let query = format!("SELECT count(*) FROM {} WHERE {}", tables.join(", "), links.join(" AND "));
        assert!(!star.shape("csv", &query).contains("Cross"), "{count}");
        assert_eq!(texts(&star.planned, &Star::script("csv", &query)).unwrap(), [["60"]]);
    }
}

#[test]
fn every_kind_of_join_holds_its_smaller_side() {
    let star = Star::new();
    for (kind, own) in [("LEFT", "Left"), ("SEMI", "LeftSemi"), ("ANTI", "LeftAnti"), ("FULL", "Full")] {
        let query = |first, second| {
            format!("SELECT a.shop FROM {first} a {kind} JOIN {second} b ON a.shop = b.shop + 5")
        };
        star.check(&["csv"], &query("shops", "sales"), &format!("{own} shops sales"));
        star.check(
            &["csv"],
            &query("sales", "shops"),
            &format!("{} shops sales", own.replace("Left", "Right")),
        );
    }
    let marked =
        |first, second| format!("SELECT EXISTS (FROM {second} b WHERE a.shop = b.shop + 5) FROM {first} a");
    star.check(BOTH, &marked("shops", "sales"), "LeftMark shops sales");
    star.check(BOTH, &marked("sales", "shops"), "RightMark shops sales");
}

#[test]
fn a_selective_semi_join_goes_below_the_joins_that_it_spares() {
    let query = "SELECT sale, size FROM sales JOIN items USING (item) WHERE shop IN (SELECT shop FROM shops WHERE shop < 2)";
    Star::new().check(BOTH, query, "Inner RightSemi shops sales items");
}

#[test]
fn a_correlated_aggregate_is_computed_only_for_the_keys_that_are_asked_for() {
    let query = "SELECT sale FROM sales s JOIN items i USING (item) \
                 WHERE colour = 'colour7' AND units < (SELECT 0.5 * avg(units) FROM sales WHERE item = i.item)";
    let star = Star::new();
    assert!(
        star.shape("parquet", query).contains("group RightSemi items sales"),
        "{}",
        star.shape("parquet", query)
    );
    star.check(&["parquet"], query, &star.shape("parquet", query));
}

#[test]
fn rows_are_grouped_before_a_join_or_a_rollup_that_would_only_pass_them_on() {
    let star = Star::new();
    let totals = "count(*), count(units), sum(units), min(units), avg(units) FILTER (WHERE units > 2)";
    let by_town = format!("SELECT town, {totals} FROM sales JOIN shops USING (shop) GROUP BY town");
    star.check(BOTH, &by_town, "group Inner shops group sales");
    let padded = "SELECT shops.shop, count(*), count(units), sum(units) FROM shops LEFT JOIN sales USING (shop) GROUP BY 1";
    star.check(BOTH, padded, "group Left shops group sales");
    let rollup = format!("SELECT shop, item % 2, {totals} FROM sales GROUP BY ROLLUP (shop, item % 2)");
    star.check(BOTH, &rollup, "Full group group sales");
    // The row of nulls for a shop with no sales counts here, which a group of its sales would not show.
    let filled = "SELECT town, sum(coalesce(units, 1)) FROM shops LEFT JOIN sales USING (shop) GROUP BY town";
    star.check(BOTH, filled, "group Left shops sales");
}

#[test]
fn filters_cross_chains_of_equalities_and_leave_choices() {
    let query = "SELECT 1 FROM sales a, shops b, shops c, items WHERE a.shop = b.shop AND b.shop = c.shop AND c.shop IN (1, 2) \
                 AND (a.item = items.item AND size = 1 AND units = 2 OR a.item = items.item AND size = 3 AND units = 4)";
    let plan = Star::new().plan("csv", query);
    let scan =
        |table: &str| plan.iter().find(|line| line.starts_with("TableScan") && line.contains(table)).unwrap();
    assert!(
        scan("sales.csv").contains("shop = Int64(2)") && scan("sales.csv").contains("units ="),
        "{plan:#?}"
    );
    assert!(scan("items.csv").contains("size ="), "{plan:#?}");
    assert!(!plan.iter().any(|line| line.starts_with("Cross")), "{plan:#?}");
}

#[test]
fn text_that_is_named_twice_is_parsed_once() {
    let star = Star::new();
    let query = "SELECT sum(units) FROM sales WHERE shop = 1 UNION ALL SELECT max(item) FROM sales WHERE shop > 40 AND units > 2";
    star.check(&["csv"], query, "group shared group shared");
    star.check(&["parquet"], query, "group sales group sales");
    // Holding long texts would cost more than reading them again, and a limit reads little.
    star.check(
        &["csv"],
        "SELECT max(note) FROM sales UNION ALL SELECT min(note) FROM sales",
        "group sales group sales",
    );
    star.check(
        &["csv"],
        "(SELECT sale FROM sales LIMIT 1) UNION ALL SELECT max(sale) FROM sales",
        "sales group sales",
    );
}

#[test]
fn an_aggregate_that_is_written_out_twice_is_run_once() {
    let (star, totals) =
        (Star::new(), "SELECT shop, sum(units) AS n FROM sales WHERE item < 900 GROUP BY shop");
    let query = |inner: &str| format!("FROM ({totals}) WHERE n = (SELECT max(n) FROM ({inner}))");
    star.check(&["parquet"], &query(totals), "Inner group shared shared");
    for (old, new) in [("900", "900 + 0 * shop"), ("sum(units)", "sum(units + 0)")] {
        assert!(!star.shape("parquet", &query(&totals.replace(old, new))).contains("shared"), "{new}");
    }
    let other =
        "SELECT shop, max(item) FROM sales GROUP BY 1 UNION ALL SELECT shop, max(sale) FROM sales GROUP BY 1";
    star.check(&["parquet"], other, "group sales group sales");
}

#[test]
fn a_shared_query_leaves_out_only_the_rows_that_none_of_its_uses_wants() {
    let totals = "WITH t AS (SELECT shop, units, count(*) AS n FROM sales GROUP BY ALL)";
    let star = Star::new();
    for filter in ["b.units = 2", "b.units IS NULL AND b.n > 1", "b.shop = 3", "true"] {
        let query =
            format!("{totals} SELECT a.n, b.n FROM t a JOIN t b USING (shop) WHERE a.units = 1 AND {filter}");
        star.check(&["csv"], &query, "Inner shared shared");
    }
}

#[test]
fn a_store_is_not_sorted_again_by_its_index() {
    let star = Star::new();
    let sales = Table::read(&star.planned, "sales.csv").unwrap();
    _ = sales.save("store", &LoadOptions::new().index(["units", "sale"]).chunks(5)).unwrap();
    for (order, is_sorted) in [
        ("units, sale", false),
        ("units, sale LIMIT 9", false),
        ("units NULLS FIRST, sale", true),
        ("sale", true),
    ] {
        let query = format!("SELECT sale FROM 'store' WHERE shop > 3 ORDER BY {order}");
        assert_eq!(
            star.plan("csv", &query).iter().any(|line| line.starts_with("Sort")),
            is_sorted,
            "{order}"
        );
        assert!(texts(&star.planned, &query).unwrap() == texts(&star.plain, &query).unwrap(), "{order}");
    }
}
