//! Parquet's encodings, pages and row groups, against the same rows in an Arrow file.

use std::sync::Arc;

use chunkmill::table::arrow::array::{
    ArrayRef, BooleanArray, Date32Array, Decimal128Array, Float32Array, Float64Array, Int8Array, Int64Array,
    ListArray, RecordBatch, StringArray, UInt32Array,
};
use chunkmill::table::arrow::datatypes::Int64Type;
use chunkmill::table::arrow::ipc::writer::FileWriter;
use chunkmill::table::datafusion::parquet::arrow::ArrowWriter;
use chunkmill::table::datafusion::parquet::basic::{Compression, Encoding};
use chunkmill::table::datafusion::parquet::file::properties::{
    WriterProperties, WriterPropertiesBuilder, WriterVersion,
};
use chunkmill::table::{Session, Table};

use crate::harness::Folder;

/// Columns with no nulls, some, and long runs of them, whose numbers need every width of bits.
fn rows(count: usize) -> RecordBatch {
    fn column<T, A: FromIterator<Option<T>>>(
        count: usize,
        value: impl Fn(&mut fastrand::Rng, usize) -> T,
    ) -> A {
        let mut random = fastrand::Rng::with_seed(size_of::<T>() as u64);
        (0..count)
            .map(|row| (row / 700 % 4 != 1 && random.u8(..10) > 0).then(|| value(&mut random, row)))
            .collect()
    }
    let decimals = |digits: u8| {
        let end = 10_i128.pow(digits.into());
        let values: Decimal128Array = column(count, |random, _| random.i128(1 - end..end));
        Arc::new(values.with_precision_and_scale(digits, 2).unwrap()) as ArrayRef
    };
    let text = |random: &mut fastrand::Rng, row| "größe ".repeat(random.usize(..4) << (row / 500 % 5)) + "x";
    let list = |random: &mut fastrand::Rng, row| vec![Some(row as i64); random.usize(..4)];
    let lists: Vec<_> = column(count, list);
    RecordBatch::try_from_iter([
        ("id", Arc::new(Int64Array::from_iter_values(0..count as i64)) as ArrayRef),
        ("wide", Arc::new(column::<_, Int64Array>(count, |random, row| random.i64(..) >> (row / 90 % 64)))),
        ("byte", Arc::new(column::<_, Int8Array>(count, |random, _| random.i8(..)))),
        ("unsigned", Arc::new(column::<_, UInt32Array>(count, |random, _| random.u32(..)))),
        ("day", Arc::new(column::<_, Date32Array>(count, |_, row| row as i32 / 40))),
        ("single", Arc::new(column::<_, Float32Array>(count, |random, _| random.f32()))),
        ("double", Arc::new(column::<_, Float64Array>(count, |random, _| random.f64() - 0.5))),
        ("d9", decimals(9)),
        ("d18", decimals(18)),
        ("d30", decimals(30)),
        ("kind", Arc::new(column::<_, StringArray>(count, |random, _| format!("k{}", random.u8(..7))))),
        (
            "text",
            Arc::new(column::<_, StringArray>(count, |random, row| text(random, row) + &row.to_string())),
        ),
        ("flag", Arc::new(column::<_, BooleanArray>(count, |random, _| random.bool()))),
        ("list", Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(lists))),
    ])
    .unwrap()
}

fn parquet(rows: &RecordBatch, properties: WriterPropertiesBuilder) -> Vec<u8> {
    let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), Some(properties.build())).unwrap();
    writer.write(rows).unwrap();
    writer.into_inner().unwrap()
}

fn small_pages() -> WriterPropertiesBuilder {
    WriterProperties::builder().set_write_batch_size(111).set_data_page_row_count_limit(333)
}

#[test]
fn every_encoding_gives_the_same_rows_under_any_filter() {
    let (rows, folder) = (rows(9000), Folder::new());
    let mut arrow = FileWriter::try_new(Vec::new(), &rows.schema()).unwrap();
    arrow.write(&rows).unwrap();
    folder.write("t.arrow", arrow.into_inner().unwrap());
    let plain = || small_pages().set_dictionary_enabled(false);
    let second = || plain().set_writer_version(WriterVersion::PARQUET_2_0);
    let lengths = second().set_column_encoding("text".into(), Encoding::DELTA_LENGTH_BYTE_ARRAY);
    let ways = [
        WriterProperties::builder().set_compression(Compression::SNAPPY),
        small_pages().set_dictionary_page_size_limit(3000).set_compression(Compression::LZ4),
        small_pages().set_max_row_group_row_count(Some(2500)).set_compression(Compression::LZ4_RAW),
        plain().set_write_page_header_statistics(true).set_compression(Compression::GZIP(Default::default())),
        lengths.set_compression(Compression::ZSTD(Default::default())),
        second().set_column_encoding("double".into(), Encoding::BYTE_STREAM_SPLIT),
        small_pages()
            .set_writer_version(WriterVersion::PARQUET_2_0)
            .set_compression(Compression::BROTLI(Default::default())),
    ];
    let count = ways.len();
    for (index, way) in ways.into_iter().enumerate() {
        folder.write(&format!("{index}.parquet"), parquet(&rows, way));
    }
    let filters = [
        "true",
        "kind = 'k3'",
        "kind IS NULL AND id % 7 = 0",
        "id % 1000 = 999 OR id = 0",
        "day BETWEEN '1970-02-01' AND '1970-05-01' AND byte > 0 AND text LIKE '%ß%e%x%7'",
        "double < 0 AND d9 > d18 AND flag AND len(list) > 1",
    ];
    let read = |name: &str| {
        let selects = filters.map(|filter| format!("SELECT * FROM '{name}' WHERE {filter}"));
        folder.run(&["sql", &selects.join(" UNION ALL "), "--format", "jsonl", "--threads", "1"]).ok()
    };
    let expected = read("t.arrow");
    assert!(expected.lines().count() > 10_000);
    for index in 0..count {
        let found = read(&format!("{index}.parquet"));
        assert_eq!(found.lines().zip(expected.lines()).find(|(a, b)| a != b), None, "file {index}");
        assert_eq!(found.len(), expected.len(), "file {index}");
    }
}

#[test]
fn a_large_dictionary_of_numbers_gives_the_rows_that_are_picked() {
    let value = |id: i64| (id % 9 != 4).then_some(id * 7919 % 30_000 - 5);
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(0..50_000));
    let rows = [("id", ids), ("v", Arc::new((0..50_000).map(value).collect::<Int64Array>()))];
    let snappy = WriterProperties::builder().set_compression(Compression::SNAPPY);
    let folder = Folder::with([("t.parquet", parquet(&RecordBatch::try_from_iter(rows).unwrap(), snappy))]);
    for step in [1, 2, 1000] {
        let total: i64 = (0..50_000).step_by(step).filter_map(|id| Some(id * value(id)?)).sum();
        let query = format!("SELECT sum(id * v) AS s FROM 't.parquet' WHERE id % {step} = 0");
        assert_eq!(folder.sql(&query), format!("s\n{total}\n"));
    }
}

/// Each row group has its own dictionaries, in which the same code means another value.
#[test]
fn groups_by_dictionary_codes_are_those_by_the_values() {
    let (rows, folder) = (rows(9000), Folder::new());
    let groups = small_pages().set_max_row_group_row_count(Some(1300));
    folder.write("coded.parquet", parquet(&rows, groups));
    folder.write("plain.parquet", parquet(&rows, small_pages().set_dictionary_enabled(false)));
    for keys in ["kind", "kind, day", "id // 2000, kind, byte::INT // 9", "text, kind"] {
        for filter in ["true", "id % 7 > 0"] {
            let groups = |name: &str| {
                folder.sql(&format!(
                    "SELECT {keys}, sum(id) FROM '{name}' WHERE {filter} GROUP BY ALL ORDER BY ALL"
                ))
            };
            assert_eq!(groups("coded.parquet"), groups("plain.parquet"), "{keys}");
        }
    }
}

#[test]
fn damage_to_the_pages_of_flat_columns_never_panics() {
    let (rows, folder) = (rows(300).project(&[0, 1, 9, 10, 11]).unwrap(), Folder::new());
    let second = small_pages().set_writer_version(WriterVersion::PARQUET_2_0).set_dictionary_enabled(false);
    let second = second
        .set_encoding(Encoding::PLAIN)
        .set_column_encoding("wide".into(), Encoding::DELTA_BINARY_PACKED);
    let second = second.set_column_encoding("text".into(), Encoding::DELTA_LENGTH_BYTE_ARRAY);
    let (session, mut random, mut refused) = (Session::new().unwrap(), fastrand::Rng::with_seed(1), 0);
    for (index, sound) in
        [parquet(&rows, small_pages()), parquet(&rows, second)].iter().cycle().take(120).enumerate()
    {
        let footer = u32::from_le_bytes(*sound[sound.len() - 8..].first_chunk().unwrap()) as usize;
        let (mut bytes, name) = (sound.clone(), format!("{index}.parquet"));
        (0..8).for_each(|_| bytes[random.usize(4..sound.len() - footer - 8)] = random.u8(..));
        folder.write(&name, bytes);
        let table = Table::read(&session, folder.path(&name).to_str().unwrap()).unwrap();
        if let Some(error) = table.query().batches().find_map(Result::err) {
            assert!(error.to_string().contains(&name), "{error}");
            refused += 1;
        }
    }
    assert!(refused > 30, "{refused}");
}

#[test]
fn filters_skip_row_groups_by_floats_by_a_join_and_by_the_top_rows() {
    let numbers = (0..8000).map(|row| if row == 1500 { f64::NAN } else { f64::from(row) });
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(0..8000));
    let rows =
        RecordBatch::try_from_iter([("id", ids), ("x", Arc::new(Float64Array::from_iter_values(numbers)))]);
    let file = parquet(&rows.unwrap(), WriterProperties::builder().set_max_row_group_row_count(Some(1000)));
    let folder = Folder::with([("t.parquet", file), ("keys.csv", b"id\n4100\n4200\n".to_vec())]);
    for (query, count, groups) in [
        ("FROM 't.parquet' WHERE x < 1000", 1000, 1),
        ("FROM 't.parquet' WHERE x BETWEEN 2000 AND 3999", 2000, 2),
        ("FROM 't.parquet' WHERE x >= 7000", 1001, 8),
        ("FROM 't.parquet' WHERE id IN (5, 7005)", 2, 2),
        ("FROM 't.parquet' JOIN 'keys.csv' USING (id)", 2, 1),
    ] {
        assert_eq!(folder.sql(query).lines().count(), 1 + count, "{query}");
        let plan = folder.run(&["sql", &format!("EXPLAIN ANALYZE {query}"), "--threads", "1"]).ok();
        assert!(plan.contains(&format!("row_groups_pruned_statistics=8 total → {groups} matched")), "{plan}");
    }
    let plan =
        folder.run(&["sql", "EXPLAIN ANALYZE FROM 't.parquet' ORDER BY id LIMIT 3", "--threads", "1"]).ok();
    assert!(plan.contains("=8 total") && !plan.contains("8 matched"), "{plan}");
}

#[test]
fn more_columns_than_there_is_room_for_their_pages_take_turns() {
    const ROWS: i64 = 40_000;
    let column = |index: i64| {
        let values = (0..ROWS).map(|row| (row % 11 != index).then_some(row * 1000 + index));
        (format!("c{index}"), Arc::new(values.collect::<Int64Array>()) as ArrayRef)
    };
    // The dictionaries alone have 19 MB, and the readers 15.
    let file =
        parquet(&RecordBatch::try_from_iter((0..60).map(column)).unwrap(), WriterProperties::builder());
    let terms: Vec<String> = (0..60).map(|index| format!("coalesce(c{index}, 0)")).collect();
    let query = format!("SELECT sum({}) AS s FROM 't.parquet' WHERE c59 % 3000 = 59", terms.join(" + "));
    let of_row =
        |row: i64| (0..60).filter(|&index| row % 11 != index).map(|index| row * 1000 + index).sum::<i64>();
    let ran = Folder::with([("t.parquet", file)]).run(&["sql", &query, "--memory-limit", "100MB"]);
    assert_eq!(ran.ok(), format!("s\n{}\n", (0..ROWS).step_by(3).map(of_row).sum::<i64>()));
}

#[test]
fn a_page_that_does_not_fit_is_refused_by_its_file() {
    let texts: ArrayRef = Arc::new(StringArray::from(vec!["x".repeat(20 << 20)]));
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
    let file = parquet(&RecordBatch::try_from_iter([("text", texts)]).unwrap(), properties);
    let (folder, query) = (Folder::with([("t.parquet", file)]), "SELECT length(text) AS n FROM 't.parquet'");
    folder.run(&["sql", query, "--memory-limit", "100MB"]).ends(1, &["t.parquet", "pages", "--memory-limit"]);
    assert_eq!(folder.run(&["sql", query, "--memory-limit", "300MB"]).ok(), format!("n\n{}\n", 20 << 20));
}
