//! Queries from Rust.

use chunkmill_table::arrow::array::{AsArray, RecordBatch};
use chunkmill_table::arrow::datatypes::{DataType, Float64Type};
use chunkmill_table::arrow::util::pretty::pretty_format_batches;
use chunkmill_table::{Result, Session};
use futures::TryStreamExt;

fn file(text: String) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::with_suffix(".csv").unwrap();
    std::fs::write(&file, text).unwrap();
    file
}

#[test]
fn batches_have_the_final_types() {
    let file = file(format!("v\n{}0.5\n", "1\n".repeat(200_000)));
    let query = Session::new().unwrap().source(file.path().to_str().unwrap()).unwrap();
    let batches: Vec<RecordBatch> = query.batches().collect::<Result<_>>().unwrap();
    let values = batches.iter().flat_map(|batch| batch.column(0).as_primitive::<Float64Type>().values());
    assert_eq!(values.sum::<f64>(), 200_000.5);
}

#[tokio::test]
async fn an_empty_result_still_has_its_schema_in_async_code() {
    let query = Session::new().unwrap().sql("SELECT 1.5::DOUBLE AS v WHERE false").unwrap();
    let batches: Vec<RecordBatch> = query.batches().into_stream().try_collect().await.unwrap();
    let [batch] = &batches[..] else { panic!("{batches:?}") };
    assert_eq!((batch.num_rows(), batch.schema().field(0).data_type()), (0, &DataType::Float64));
}

#[test]
fn a_moving_window_lets_go_of_the_text_that_it_has_passed() {
    let rows: String = (0..100_000).map(|row| format!("key {row:0100}\n")).collect();
    let file = file(format!("key\n{rows}"));
    let path = file.path().display();
    let query = format!("SELECT key, lag(key) OVER () AS before, lead(key) OVER () AS after FROM '{path}'");
    let mut row = 0_usize;
    for batch in Session::new().unwrap().sql(&query).unwrap().batches() {
        let batch = batch.unwrap();
        for column in batch.columns() {
            let text: usize = column.as_string_view().data_buffers().iter().map(|buffer| buffer.len()).sum();
            assert!(text < rows.len() / 3, "{text} bytes at row {row}");
        }
        for before in batch.column(1).as_string_view() {
            assert_eq!(before, row.checked_sub(1).map(|row| format!("key {row:0100}")).as_deref());
            row += 1;
        }
    }
    assert_eq!(row, 100_000);
}

#[test]
fn explain_shows_the_operators_that_run() {
    let sql = "SELECT k, sum(c) OVER (PARTITION BY c) FROM (SELECT n % 7 AS k, count(*) AS c FROM range(99) AS a(n) GROUP BY k)";
    for explain in ["EXPLAIN", "EXPLAIN ANALYZE"] {
        let query = Session::new().unwrap().sql(&format!("{explain} {sql}")).unwrap();
        let plan =
            pretty_format_batches(&query.batches().collect::<Result<Vec<_>>>().unwrap()).unwrap().to_string();
        assert!(plan.contains("GroupExec: mode=") && plan.contains("WindowExec: "), "{plan}");
        assert!(!plan.contains("AggregateExec") && !plan.contains("WindowAggExec"), "{plan}");
    }
}
