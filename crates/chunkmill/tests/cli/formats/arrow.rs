use std::sync::Arc;

use chunkmill::table::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use chunkmill::table::arrow::ipc::writer::FileWriter;

use super::{fixture, with_fixtures};
use crate::harness::{Folder, gzip};

const TREES: &str = "id,kind,n,h\n1,ash,1,0\n2,birch,0,1\n3,ash,,\n";

fn trees(source: &str) -> String {
    format!("SELECT id, kind, len(tags) AS n, hour(\"at\") AS h FROM {source} ORDER BY id")
}

#[test]
fn files_and_streams_are_read_from_a_file_or_a_pipe_compressed_or_not() {
    for name in ["trees.feather", "trees.arrows"] {
        for bytes in [fixture(name), gzip(fixture(name))] {
            let folder = Folder::with([("t", &bytes)]);
            assert_eq!(folder.sql(&trees("'t'")), TREES, "{name}");
            assert_eq!(
                folder.run_with_stdin(&["sql", &trees("read_arrow('-')")], &bytes).ok(),
                TREES,
                "{name}"
            );
        }
    }
}

#[test]
fn arrow_and_parquet_files_unite_by_name() {
    let folder = with_fixtures(&["d/y=1/trees.feather", "d/y=2/polars.arrow", "d/y=2/trees.arrows"]);
    folder.save("d/y=3/more.parquet", "SELECT 5 AS id, 'elm' AS kind");
    let query = "SELECT kind, count(*) AS n, sum(y) AS y, max(note) AS note FROM 'd' WHERE id > 2 GROUP BY 1 ORDER BY 1";
    assert_eq!(
        folder.sql_anywhere(query),
        "kind,n,y,note\nash,2,3,\ncedar,1,2,longer than a view holds\nelm,1,3,\n"
    );
    assert_eq!(folder.sql("SELECT count(*) AS n FROM 'd'"), "n\n8\n");
    folder.run(&["load", "d", "--output", "store"]).ok();
    assert_eq!(folder.sql("SELECT sum(price) AS s FROM 'store'"), "s\n16.0\n");
}

#[test]
fn joined_streams_are_all_read_and_a_cut_one_is_refused() {
    let (stream, file) = (fixture("trees.arrows"), fixture("trees.feather"));
    let count =
        |bytes: &[u8]| Folder::new().run_with_stdin(&["sql", "SELECT count(id) AS n FROM '-'"], bytes);
    assert_eq!(count(&stream.repeat(2)).ok(), "n\n6\n");
    // The first cut is between the last batch and the end marker.
    for cut in [&stream[..stream.len() - 8], &stream[..stream.len() - 12], &file[..file.len() - 1]] {
        count(cut).ends(1, &["standard input", "cut short"]);
    }
}

#[test]
fn only_the_wanted_columns_of_a_batch_must_fit_in_memory() {
    let column: ArrayRef = Arc::new(Int64Array::from(vec![1; 500_000]));
    let batch = RecordBatch::try_from_iter(["a", "b", "c", "d"].map(|name| (name, column.clone()))).unwrap();
    let mut writer = FileWriter::try_new(Vec::new(), &batch.schema()).unwrap();
    writer.write(&batch).unwrap();
    let folder = Folder::with([("t.arrow", writer.into_inner().unwrap())]);
    let sum = |of| {
        folder.run(&["sql", &format!("SELECT sum({of}) AS s FROM 't.arrow'"), "--memory-limit", "100MB"])
    };
    assert_eq!(sum("b + d").ok(), "s\n1000000\n");
    sum("a + b + c + d").ends(1, &["t.arrow", "a record batch takes 16 MB", "--memory-limit"]);
}
