//! What a caller can tell from an error.

use std::sync::Arc;

use chunkmill_table::arrow::array::RecordBatch;
use chunkmill_table::arrow::datatypes::{DataType, SchemaRef};
use chunkmill_table::datafusion::common::DataFusionError;
use chunkmill_table::datafusion::logical_expr::{Volatility, col, create_udf};
use chunkmill_table::datafusion::physical_plan::repartition::RepartitionExec;
use chunkmill_table::datafusion::physical_plan::{Partitioning, execute_stream_partitioned};
use chunkmill_table::{Error, ErrorKind, Operator, Result, Session, Sink, Table};

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("the caller's own failure")]
struct Own(u32);

fn failure(session: &Session, sql: &str) -> Error {
    session.sql(sql).and_then(|query| query.batches().collect::<Result<Vec<_>>>()).expect_err(sql)
}

#[test]
fn each_cause_has_its_kind_and_names_no_flag() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("t.csv"), "price,name\n1,Field zz not found\n").unwrap();
    std::fs::write(folder.path().join("ragged.csv"), "a,b\n1,2\n1,2\n1,2,3\n").unwrap();
    let session = Session::builder().base_dir(folder.path()).memory_limit(100_000_000).build().unwrap();
    for (sql, kind) in [
        ("SELECT * FROM 't.csv' WHERE", ErrorKind::Syntax),
        ("SELECT prize FROM 't.csv'", ErrorKind::Name),
        ("SELECT DATE '2024-01-01' * name FROM 't.csv'", ErrorKind::Type),
        ("SELECT CAST(name AS INT) FROM 't.csv'", ErrorKind::Value),
        ("SELECT price + 9223372036854775807 FROM 't.csv'", ErrorKind::Value),
        ("SELECT * FROM 'no such file'", ErrorKind::File),
        ("SELECT * FROM 'ragged.csv'", ErrorKind::File),
        ("SELECT string_agg(repeat('x', 999) || n) FROM range(50000) AS a(n)", ErrorKind::Memory),
    ] {
        let error = failure(&session, sql);
        assert_eq!(error.kind(), kind, "{sql}: {error:?}");
        assert!(!error.to_string().contains("--"), "{error}");
    }
    for builder in [Session::builder().threads(0), Session::builder().memory_limit(1)] {
        let error = builder.build().unwrap_err();
        assert!(error.kind() == ErrorKind::Usage && !error.to_string().contains("--"), "{error:?}");
    }
    session.interrupt();
    assert_eq!(failure(&session, "SELECT 1").kind(), ErrorKind::Cancelled);
}

#[test]
fn the_step_that_does_not_fit_is_named_by_type() {
    let session = Session::builder().memory_limit(100_000_000).build().unwrap();
    for (sql, step) in [
        ("SELECT string_agg(repeat('x', 999) || n) FROM range(50000) AS a(n)", Operator::Aggregate),
        (
            "SELECT n, sum(n) OVER (ROWS 1 PRECEDING EXCLUDE CURRENT ROW) FROM range(1000000) AS a(n)",
            Operator::Window,
        ),
    ] {
        let error = failure(&session, sql);
        assert!(matches!(error, Error::OutOfMemory { operator } if operator == step), "{sql}: {error:?}");
    }
}

#[test]
fn a_folder_that_cannot_take_spills_is_named_by_type() {
    let folder = tempfile::tempdir().unwrap();
    let session = Session::builder().memory_limit(100_000_000).tmp_dir(folder.path()).build().unwrap();
    let path = folder.path().to_owned();
    folder.close().unwrap();
    let error = failure(
        &session,
        "SELECT n, count(*) FROM (SELECT n % 9999991 AS n FROM range(3000000) AS a(n)) GROUP BY n",
    );
    assert!(matches!(&error, Error::TmpDir { folder, .. } if *folder == path), "{error:?}");
}

#[test]
fn a_name_is_suggested_only_when_it_is_close() {
    let session = Session::new().unwrap();
    let message = |name| failure(&session, &format!("SELECT {name} FROM (SELECT 1 AS price)")).to_string();
    assert!(message("prize").contains("did you mean price"));
    assert!(!message("weight").contains("did you mean"));
}

#[test]
fn a_sink_gets_its_own_error_back() {
    struct Failing;

    impl Sink for Failing {
        fn begin(&mut self, _: SchemaRef) -> Result<()> {
            Ok(())
        }

        fn write(&mut self, _: RecordBatch) -> Result<()> {
            Err(Error::Other(Own(7).into()))
        }
    }

    let error = Session::new().unwrap().sql("SELECT 1").unwrap().write_to(&mut Failing).unwrap_err();
    assert_eq!((error.kind(), error.downcast_ref()), (ErrorKind::Other, Some(&Own(7))));
}

#[test]
fn a_function_gets_its_own_error_back_through_an_exchange() {
    let session = Session::builder().threads(2).build().unwrap();
    let frame = Table::sql(&session, "SELECT n FROM range(100) AS a(n)", &[]).unwrap().data_frame().unwrap();
    let fail = Arc::new(|_: &[_]| Err(Error::Other(Own(7).into()).into()));
    let fail = create_udf("fail", vec![DataType::Int64], DataType::Int64, Volatility::Volatile, fail);
    let failing = frame.select(vec![fail.call(vec![col("n")]).alias("n")]).unwrap();
    let streams = async {
        let (context, input) = (Arc::new(failing.task_ctx()), failing.create_physical_plan().await.unwrap());
        let exchange = RepartitionExec::try_new(input, Partitioning::RoundRobinBatch(2)).unwrap();
        let mut errors = Vec::new();
        for mut stream in execute_stream_partitioned(Arc::new(exchange), context).unwrap() {
            errors.push(futures::TryStreamExt::try_next(&mut stream).await.unwrap_err());
        }
        errors
    };
    let errors = tokio::runtime::Runtime::new().unwrap().block_on(streams);
    // The first is converted while the second still holds the error.
    assert!(matches!(errors[..], [DataFusionError::Shared(_), DataFusionError::Shared(_)]), "{errors:?}");
    for error in errors.into_iter().map(Error::from) {
        assert_eq!(error.downcast_ref(), Some(&Own(7)), "{error:?}");
        assert_eq!(error.to_string(), Own(7).to_string());
    }
}
