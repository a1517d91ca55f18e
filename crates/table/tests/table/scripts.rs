//! Scripts, through the library.

use chunkmill_table::{ErrorKind, Query, Script, Session, Step, Table};

fn numbers(query: &Query) -> Vec<i64> {
    Table::of(query).unwrap().rows().map(|row| row.map(|(number,): (i64,)| number).unwrap()).collect()
}

#[test]
fn actions_run_once_before_the_first_query_that_follows_them() {
    let script = "CREATE TABLE t AS SELECT (random() * 1e15)::BIGINT AS n; FROM t; SET VARIABLE n = (FROM t); SELECT $n";
    let queries = Session::new().unwrap().script(script).unwrap();
    assert_eq!(numbers(&queries[1]), numbers(&queries[0]));
    let error = Session::new().unwrap().script("SELECT 1; COPY (SELECT 1) TO 'never.csv'").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Usage);
}

#[test]
fn a_text_with_a_mistake_defines_nothing() {
    let mut script = Script::new(&Session::new().unwrap());
    assert!(script.add("CREATE VIEW a AS SELECT 1", None).unwrap().is_empty());
    assert_eq!(
        script.add("CREATE VIEW b AS SELECT 2; SELECT (", None).unwrap_err().kind(),
        ErrorKind::Syntax
    );
    assert_eq!(script.tables(), ["a"]);
}

#[test]
fn a_long_chain_of_tables_is_no_deep_query() {
    let steps = "CREATE OR REPLACE TABLE t AS SELECT n + 1 AS n FROM t;".repeat(70);
    let mut script = Script::new(&Session::new().unwrap());
    let steps = script.add(&format!("CREATE TABLE t AS SELECT 0 AS n; {steps} FROM t"), None).unwrap();
    Step::check_all(&steps).unwrap();
    for step in steps {
        match step {
            Step::Action(action) => action.run().unwrap(),
            Step::Query(query) => assert_eq!(numbers(&query), [70]),
        }
    }
}

#[test]
fn macros_that_double_at_each_step_are_refused() {
    let macros: String = (1..40).map(|n| format!("CREATE MACRO m{n}() AS m{0}() + m{0}();", n - 1)).collect();
    let query =
        Session::new().unwrap().sql(&format!("CREATE MACRO m0() AS 0; {macros} SELECT m39()")).unwrap();
    assert!(query.check().unwrap_err().to_string().contains("too large"));
}

#[test]
fn words_of_the_new_statements_can_still_name_columns() {
    let query = "SELECT max(pivot) + (describe) + (summarize IS NULL)::INT + columns \
                 FROM (SELECT 1 AS pivot, 2 AS describe, 3 AS summarize, 4 AS columns) GROUP BY describe, summarize, columns";
    assert_eq!(numbers(&Session::new().unwrap().sql(query).unwrap()), [7]);
}
