//! Queries from Rust.

use std::sync::mpsc::channel;

use chunkmill_table::arrow::array::{AsArray, RecordBatch};
use chunkmill_table::arrow::datatypes::{DataType, Float64Type};
use chunkmill_table::{Error, Result, Session};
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
    let query = Session::new().unwrap().sql("SELECT 1.5 AS v WHERE false").unwrap();
    let batches: Vec<RecordBatch> = query.batches().into_stream().try_collect().await.unwrap();
    let [batch] = &batches[..] else { panic!("{batches:?}") };
    assert_eq!((batch.num_rows(), batch.schema().field(0).data_type()), (0, &DataType::Float64));
}

#[test]
fn errors_are_typed_and_come_last() {
    let file = file("price\n1\n".into());
    let session = Session::new().unwrap();
    let outcome = |sql: String| session.sql(&sql).unwrap().batches().collect::<Vec<_>>();
    let unknown = outcome(format!("SELECT prize FROM '{}'", file.path().display()));
    assert!(
        matches!(&unknown[..], [Err(Error::UnknownColumn { nearest: Some(name), .. })] if name == "price")
    );
    assert!(matches!(outcome("SELECT * FROM 'no such file'".into())[..], [Err(Error::Read(_))]));
    session.interrupt();
    assert!(matches!(outcome("SELECT 1".into())[..], [Err(Error::Interrupted)]));
}

#[test]
fn dropping_the_batches_ends_an_endless_query() {
    // The listener is dropped with the session, which the query holds for as long as it runs.
    let (alive, ended) = channel();
    let session =
        Session::builder().on_note(move |note| alive.send(note.to_owned()).unwrap()).build().unwrap();
    drop(session.sql("SELECT max(value) FROM range(1000000000000000)").unwrap().batches());
    drop(session);
    assert!(ended.recv().is_err());
}
