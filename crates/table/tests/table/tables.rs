//! Tables from Rust.

use std::collections::HashMap;

use chunkmill_stats::{Extrema, Mean, Statistic};
use chunkmill_table::arrow::util::pretty::pretty_format_batches;
use chunkmill_table::store::{Agg, LoadOptions};
use chunkmill_table::{Error, Join, Result, Session, Table};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Sale {
    id: i64,
    store: String,
    price: Option<f64>,
    tags: Vec<String>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Id {
    id: i64,
}

fn sales(count: i64) -> Vec<Sale> {
    let sale = |id| Sale {
        id,
        store: format!("o'{}", id % 3),
        price: (id > 0).then_some(id as f64),
        tags: vec!["a".into()],
    };
    (0..count).map(sale).collect()
}

fn session() -> (TempDir, Session) {
    let folder = TempDir::new().unwrap();
    let session = Session::builder().threads(3).base_dir(folder.path()).build().unwrap();
    (folder, session)
}

fn rows<Row: DeserializeOwned>(table: &Table) -> Vec<Row> {
    table.rows().collect::<Result<_>>().unwrap()
}

fn ids(table: Result<Table>) -> Vec<i64> {
    let mut ids: Vec<_> = rows(&table.unwrap()).into_iter().map(|row: Id| row.id).collect();
    ids.sort_unstable();
    ids
}

#[test]
fn rows_come_back_from_a_store_as_they_went_in() {
    let (_folder, session) = session();
    for (count, path) in [(100, "some"), (0, "none")] {
        let table = Table::from_rows(&session, &sales(count)).unwrap();
        _ = table.save(path, &LoadOptions::new()).unwrap();
        assert_eq!(rows::<Sale>(&Table::open(&session, path).unwrap()), sales(count));
    }
    assert!(matches!(Table::open(&session, "missing"), Err(Error::Store(_))));
}

#[test]
fn fields_pick_their_columns_and_never_round_them() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Row {
        zip: String,
        price: f64,
        day: String,
    }
    let (folder, session) = session();
    std::fs::write(folder.path().join("a.csv"), "Price,zip,day,id\n2,100,2024-01-31,0.5\n").unwrap();
    let table = Table::read(&session, "a.csv").unwrap();
    assert_eq!(rows::<Row>(&table), [Row { zip: "100".into(), price: 2.0, day: "2024-01-31".into() }]);
    assert!(table.rows::<Id>().next().unwrap().is_err());
    assert!(
        matches!(table.rows::<Sale>().next(), Some(Err(error)) if error.kind() == chunkmill_table::ErrorKind::Name)
    );
}

#[test]
fn reductions_take_closures_and_statistics() {
    let (_folder, session) = session();
    let table = Table::from_rows(&session, &sales(30_000)).unwrap();
    assert_eq!(table.reduce(|row: Id| row.id, |a, b| a + b).unwrap(), Some(29_999 * 15_000));
    assert_eq!(table.at("id", -1).unwrap().reduce(|row: Id| row.id, i64::max).unwrap(), None);
    let both = table.reduce_into((Mean::new(), Extrema::new()), |row: Id| row.id as f64).unwrap();
    assert_eq!(both.value(), (Some(14_999.5), Some((0.0, 29_999.0))));
    let counts = table.group_reduce(|row: Id| (row.id % 2, 1), |a, b| a + b).unwrap();
    assert_eq!(counts, HashMap::from([(0, 15_000), (1, 15_000)]));
    let ranges = table.group_reduce_into(Extrema::<i64>::new(), |row: Sale| (row.store, row.id)).unwrap();
    assert_eq!((ranges.len(), ranges["o'1"].value()), (3, Some((1, 29_998))));
}

#[test]
fn a_reduction_that_starts_again_counts_each_row_once() {
    let (folder, session) = session();
    std::fs::write(folder.path().join("a.csv"), format!("v\n{}0.5\n", "1\n".repeat(200_000))).unwrap();
    #[derive(Deserialize)]
    struct Row {
        v: f64,
    }
    let total = Table::read(&session, "a.csv").unwrap().reduce(|row: Row| row.v, |a, b| a + b);
    assert_eq!(total.unwrap(), Some(200_000.5));
}

#[test]
#[should_panic(expected = "the user's own")]
fn a_panic_in_a_closure_reaches_the_caller() {
    let table = Table::from_rows(&session().1, &sales(3)).unwrap();
    _ = table.reduce(|row: Id| row.id, |_, _| panic!("the user's own"));
}

#[test]
fn an_index_answers_points_and_ranges() {
    let (_folder, session) = session();
    let options = LoadOptions::new().index(["store", "id"]).agg(Agg::Last).chunks(4);
    let table = Table::from_rows(&session, &sales(100)).unwrap().save("bin", &options).unwrap();
    let store = table.at("store", "o'1").unwrap();
    assert_eq!(ids(store.at("id", 4)), [4]);
    assert_eq!(ids(store.within("id", 4..10)), [4, 7]);
    assert_eq!(ids(store.within("id", 94..)), [94, 97]);
    assert_eq!(ids(table.at("price", None::<f64>)), [0]);
    assert!(table.verify().unwrap().is_empty());
}

#[test]
fn every_kind_of_join_gives_the_same_rows_whichever_side_is_broadcast() {
    let session = session().1;
    let table = |ids: &[i64]| {
        Table::from_rows(&session, &ids.iter().map(|&id| Id { id }).collect::<Vec<_>>()).unwrap()
    };
    let (left, right) = (table(&[1, 2]), table(&[2, 2, 3]));
    let (held_left, held_right) = (left.broadcast().unwrap(), right.broadcast().unwrap());
    for (join, expected) in [
        (Join::Inner, &[2, 2][..]),
        (Join::Left, &[1, 2, 2]),
        (Join::Right, &[2, 2, 3]),
        (Join::Full, &[1, 2, 2, 3]),
        (Join::Semi, &[2]),
        (Join::Anti, &[1]),
    ] {
        for (left, right) in [(&left, &right), (&held_left, &right), (&left, &held_right)] {
            assert_eq!(ids(left.join(right, &["id"], join)), expected, "{join:?}");
        }
    }
}

#[tokio::test]
async fn a_data_frame_shows_that_the_broadcast_side_is_built_even_if_it_is_larger() {
    let (folder, session) = session();
    std::fs::write(folder.path().join("a.csv"), "id\n1\n-1\n").unwrap();
    let frame = std::thread::scope(|scope| {
        let frame = scope.spawn(|| {
            let large = Table::from_rows(&session, &sales(1000))?.broadcast()?;
            Table::read(&session, "a.csv")?.join(&large, &["id"], Join::Left)?.data_frame()
        });
        frame.join().unwrap().unwrap()
    });
    assert_eq!(frame.clone().count().await.unwrap(), 2);
    let plan = pretty_format_batches(&frame.explain(false, false).unwrap().collect().await.unwrap())
        .unwrap()
        .to_string();
    assert!(
        plan.contains("JoinExec")
            && plan.find("Broadcast: rows=1000").unwrap() < plan.find("DataSourceExec").unwrap(),
        "{plan}"
    );
}

#[test]
fn sql_takes_tables_by_name() {
    let session = session().1;
    let sales = Table::from_rows(&session, &sales(10)).unwrap();
    let sql = "SELECT max(a.id) AS id FROM sales a JOIN sales b ON a.id = b.id + 1 GROUP BY a.store";
    assert_eq!(ids(Table::sql(&session, sql, &[("sales", &sales)])), [7, 8, 9]);
}
