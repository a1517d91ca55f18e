use std::sync::Arc;

use chunkmill::table::arrow::datatypes::DataType;
use chunkmill::table::datafusion::parquet::data_type::{ByteArray, ByteArrayType};
use chunkmill::table::datafusion::parquet::file::writer::SerializedFileWriter;
use chunkmill::table::datafusion::parquet::schema::parser::parse_message_type;
use chunkmill::table::{Session, Table};

use super::{fixture, with_fixtures};
use crate::harness::{Folder, gzip};

/// A file with the one column `x`, of bytes with this annotation.
fn annotated(annotation: &str, values: &[&[u8]]) -> Vec<u8> {
    let schema = parse_message_type(&format!("message m {{ required binary x ({annotation}); }}")).unwrap();
    let mut writer = SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    let values: Vec<ByteArray> = values.iter().map(|value| value.to_vec().into()).collect();
    column.typed::<ByteArrayType>().write_batch(&values, None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    writer.into_inner().unwrap()
}

fn replace(mut bytes: Vec<u8>, from: &[u8], to: &[u8]) -> Vec<u8> {
    let at = bytes.windows(from.len()).position(|window| window == from).unwrap();
    bytes[at..at + to.len()].copy_from_slice(to);
    bytes
}

#[test]
fn nan_is_not_skipped_with_its_row_group_or_chunk() {
    let folder = with_fixtures(&["nan.parquet"]);
    folder.run(&["load", "nan.parquet", "--output", "plain"]).ok();
    folder.run(&["load", "nan.parquet", "--output", "indexed", "--index", "x", "--chunks", "2"]).ok();
    for source in ["nan.parquet", "plain", "indexed"] {
        let count = |filter| format!("(SELECT count(*) FROM '{source}' WHERE {filter})");
        let counts = [count("x > 9"), count("x <> 1"), count("x = 'NaN'::DOUBLE")];
        let query = format!("SELECT {} AS a, {} AS b, {} AS c", counts[0], counts[1], counts[2]);
        assert_eq!(folder.sql(&query), "a,b,c\n1,3,1\n", "{source}");
        let top = folder.run(&[
            "sql",
            &format!("SELECT x FROM '{source}' ORDER BY x DESC LIMIT 1"),
            "--threads",
            "1",
        ]);
        assert_eq!(top.ok(), "x\nNaN\n", "{source}");
    }
    assert_eq!(folder.sql_anywhere("SELECT count(*) AS n FROM 'nan.parquet' WHERE x > 9"), "n\n1\n");
    folder.write("signed.csv", "x\nNaN\n1.5\n2.5\n");
    folder.run(&["load", "SELECT -x AS x FROM 'signed.csv'", "--output", "signed", "--index", "x"]).ok();
    assert_eq!(folder.sql("SELECT count(*) AS n FROM 'signed' WHERE x BETWEEN -2 AND 0"), "n\n1\n");
}

#[test]
fn filters_on_other_columns_still_skip_row_groups() {
    let folder = with_fixtures(&["d/categories-0.parquet", "d/categories-100.parquet"]);
    for filter in ["v = 150", "c = 'c150'"] {
        let plan = folder.sql(&format!("EXPLAIN ANALYZE SELECT v FROM 'd' WHERE {filter}"));
        assert!(plan.contains("row_groups_pruned_statistics=2 total → 1 matched"), "{plan}");
    }
}

#[test]
fn spark_s_timestamps_keep_far_years() {
    let folder = with_fixtures(&["int96.parquet"]);
    let query = "SELECT year(ends) AS y, second(ends) AS s FROM 'int96.parquet' ORDER BY ends";
    assert_eq!(folder.sql_anywhere(query), "y,s\n1,1\n9999,0\n");
    assert!(folder.sql("SELECT history FROM 'int96.parquet'").contains("9999-12-31"));
}

#[test]
fn a_writer_s_zone_changes_no_date() {
    let folder = with_fixtures(&["d/new-york.parquet"]);
    let query = "SELECT DISTINCT x::DATE AS d, hour(x) AS h FROM 'd' WHERE x >= '2024-01-01'";
    assert_eq!(folder.sql(query), "d,h\n2024-01-01,2\n");
    folder.save("d/without.parquet", "SELECT TIMESTAMP '2024-01-01 02:00:00' AS x");
    assert_eq!(folder.sql_anywhere(query), "d,h\n2024-01-01,2\n");
}

#[test]
fn uniting_numbers_and_text_keeps_every_digit() {
    const ID: &str = "1234567890123456789";
    let united = |first: &str, second: &str| {
        let folder = Folder::new();
        folder.save("d/a.parquet", &format!("SELECT {first} AS x"));
        folder.save("d/b.parquet", &format!("SELECT {second} AS x"));
        folder.sql("SELECT x FROM 'd' ORDER BY filename").lines().skip(1).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(united("7::BIGINT", "1.5::DOUBLE"), "7.0 1.5");
    assert_eq!(united(ID, "5::DOUBLE"), format!("{ID} 5"));
    assert_eq!(united(ID, "0.1::DOUBLE"), format!("{ID}.00 0.10"));
    assert_eq!(united(ID, "1e300::DOUBLE"), format!("{ID} 1e300"));
    assert_eq!(united("'12345678901234567.89'::DECIMAL(20, 2)", "0.5::DOUBLE"), "12345678901234567.89 0.50");
    assert_eq!(united("40::BIGINT", "'1.5'"), "40.0 1.5");
    assert_eq!(united("40::BIGINT", "'007'"), "40 007");
    assert_eq!(united("0.5::DOUBLE", &format!("'{ID}'")), format!("0.5 {ID}"));

    let folder = with_fixtures(&["d/decimal64.parquet"]);
    folder.save("d/text.parquet", "SELECT '9' AS x");
    folder.save("d/whole.parquet", "SELECT 40::BIGINT AS x");
    assert_eq!(folder.sql_anywhere("SELECT x FROM 'd' ORDER BY x DESC"), "x\n40.00\n9.00\n1.75\n");
    assert_eq!(folder.run(&["sql", "SELECT max(x) AS x FROM 'd'", "--type", "x=text"]).ok(), "x\n9\n");
    folder
        .run(&["sql", "SELECT max(x) FROM 'd'", "--type", "x=integer"])
        .ends(1, &["decimal64.parquet", "1.75"]);
}

#[test]
fn nanoseconds_give_way_to_a_far_date() {
    let folder = with_fixtures(&["d/nanos.parquet"]);
    folder.save("d/far.parquet", "SELECT DATE '9999-12-31' AS x");
    assert_eq!(
        folder.sql("SELECT year(x) AS y, x::TEXT LIKE '%.000001' AS us FROM 'd' ORDER BY x"),
        "y,us\n2024,true\n9999,false\n"
    );
}

#[test]
fn members_of_large_lists_unite_without_rounding() {
    let folder = with_fixtures(&["d/polars-old.parquet", "d/polars-new.parquet"]);
    let query = "SELECT l[1].n AS n, l[1].s AS s FROM 'd' ORDER BY 1";
    assert_eq!(folder.sql_anywhere(query), "n,s\n1.5,a\n16777217.0,\n");
    folder.save("d/scalar.parquet", "SELECT 1 AS l");
    folder.refuses(query, &["d/scalar.parquet", "the column l is integer here", "d/polars-new.parquet"]);
}

#[test]
fn bytes_never_pass_for_text_unchecked() {
    let folder = with_fixtures(&["d/bytes.parquet"]);
    folder.save("d/text.parquet", "SELECT 'a' AS x");
    assert_eq!(folder.sql("SELECT x FROM 'd' ORDER BY x"), "x\n61\nff00\n");
    folder.run(&["sql", "SELECT upper(x) FROM 'd'", "--type", "x=text"]).ends(1, &["bytes.parquet", "UTF-8"]);
    for annotation in ["ENUM", "JSON"] {
        folder.write("bad.parquet", annotated(annotation, &[b"\xff\x00"]));
        folder.refuses("SELECT x FROM 'bad.parquet'", &["bad.parquet", "UTF-8"]);
    }
}

#[test]
fn categories_enums_uuids_json_and_intervals_are_what_they_stand_for() {
    let folder = with_fixtures(&["d/categories-0.parquet", "d/categories-100.parquet", "duckdb.parquet"]);
    let query = "SELECT count(DISTINCT c) AS n, max(c) AS c FROM (SELECT * FROM 'd' WHERE v >= 0 ORDER BY v LIMIT 150)";
    assert_eq!(folder.sql(query), "n,c\n150,c149\n");
    folder.write("enum.parquet", annotated("ENUM", &[b"RED", b"GREEN"]));
    assert_eq!(folder.sql("SELECT lower(x) AS x FROM 'enum.parquet' WHERE x = 'RED'"), "x\nred\n");

    assert_eq!(
        folder.sql("SELECT \"first\", \"last\" FROM 'duckdb.parquet'"),
        "first,last\n-infinity,infinity\n"
    );
    let uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";
    let query = format!(
        "SELECT us[1] AS u, j, i = INTERVAL '14 months 3 days 4 seconds' AS i FROM 'duckdb.parquet' WHERE u = '{uuid}'"
    );
    let row = folder.run(&["sql", &query, "--format", "jsonl"]).ok();
    assert_eq!(row.replace(' ', ""), format!("{{\"u\":\"{uuid}\",\"j\":{{\"a\":1}},\"i\":true}}\n"));
}

#[test]
fn files_and_stores_show_one_type_for_each_kind_of_value() {
    let folder = with_fixtures(&["categories-0.parquet", "decimal64.parquet", "trees.feather"]);
    folder.run(&["load", "trees.feather", "--output", "store"]).ok();
    let session = Session::new().unwrap();
    let kind = |source: &str, column: &str| {
        let table = Table::read(&session, folder.path(source).to_str().unwrap()).unwrap();
        table
            .query()
            .batches()
            .next()
            .unwrap()
            .unwrap()
            .schema()
            .field_with_name(column)
            .unwrap()
            .data_type()
            .clone()
    };
    assert_eq!(kind("categories-0.parquet", "c"), DataType::Utf8View);
    assert_eq!(kind("decimal64.parquet", "x"), DataType::Decimal128(9, 2));
    for source in ["trees.feather", "store"] {
        assert_eq!(kind(source, "kind"), DataType::Utf8View);
        assert_eq!(kind(source, "tags"), DataType::new_list(DataType::Utf8View, true));
        assert!(matches!(kind(source, "at"), DataType::Timestamp(_, Some(zone)) if &*zone == "UTC"));
    }
}

#[test]
fn a_page_that_misses_its_checksum_is_refused_by_its_file() {
    // The value follows the run of levels that says it is there.
    let stored = [&[2, 1][..], &1111111i64.to_le_bytes()].concat();
    let folder = Folder::with([("t.parquet", replace(fixture("checksums.parquet"), &stored, &[2, 1, 0]))]);
    folder.refuses("SELECT sum(v) FROM 't.parquet'", &["t.parquet", "checksum"]);
    folder
        .run(&["sql", "SELECT sum(v) FROM 't.parquet'", "--cluster", "local:1"])
        .ends(1, &["t.parquet", "checksum"]);
}

#[test]
fn rows_are_those_of_the_row_groups_and_empty_files_add_none() {
    // In Thrift: the file's count of 3 rows, and the start of its one row group.
    let uncounted = replace(annotated("UTF8", &[b"a", b"b", b"c"]), &[0x16, 6, 0x19, 0x1c], &[0x16, 0]);
    let folder = Folder::with([("d/a.parquet", Vec::new()), ("d/b.parquet", uncounted)]);
    assert_eq!(folder.sql("SELECT count(*) AS n FROM 'd'"), "n\n3\n");
    assert_eq!(folder.sql("SELECT * FROM 'd'"), "x\na\nb\nc\n");
    assert_eq!(folder.sql("SELECT count(*) AS n FROM read_parquet('d/a.parquet')"), "n\n0\n");
}

#[test]
fn a_store_widens_a_column_as_one_load_would() {
    let folder = Folder::new();
    let append = |name: &str, value: &str| {
        folder.save(name, &format!("SELECT {value} AS x"));
        folder.run(&["load", "d", "--output", "store", "--append"])
    };
    append("d/a.parquet", "DATE '2024-01-31'").ok();
    append("d/b.parquet", "TIMESTAMP '2024-02-01 10:00:00'").ok();
    assert_eq!(folder.sql("SELECT day(x) AS d, hour(x) AS h FROM 'store' ORDER BY x"), "d,h\n31,0\n1,10\n");
    append("d/c.parquet", "'soon'").ends(0, &["'x' has widened from timestamp to text"]);
    assert_eq!(folder.sql("SELECT x[:10] AS day FROM 'store'"), "day\n2024-01-31\n2024-02-01\nsoon\n");
}

#[test]
fn a_column_that_is_text_only_because_files_disagree_is_not_ordered() {
    let folder = Folder::new();
    folder.save("d/a.parquet", "SELECT 40 AS x");
    folder.save("d/b.parquet", "SELECT 'pending' AS x");
    folder.refuses("SELECT max(x) FROM 'd'", &["different types", "pending", "d/b.parquet", "--type x="]);
    let ran = folder.run(&["sql", "SELECT max(x) AS x FROM 'd'", "--type", "x=text"]);
    assert_eq!((&*ran.stdout, &*ran.stderr), ("x\npending\n", ""));
}

#[test]
fn plain_and_compressed_files_keep_their_order() {
    let folder = Folder::new();
    (1..=3).for_each(|number| folder.save(&format!("d/{number}.parquet"), &format!("SELECT {number} AS x")));
    folder.write("d/2.parquet", gzip(std::fs::read(folder.path("d/2.parquet")).unwrap()));
    assert_eq!(folder.sql("SELECT x, row_number() OVER () AS n FROM 'd' ORDER BY x"), "x,n\n1,1\n2,2\n3,3\n");
}
