//! Whatever we write, we read back equal: random tables of every type, through every format and kind of output.

use std::path::Path;
use std::sync::Arc;

use chunkmill::table::arrow::array::*;
use chunkmill::table::arrow::buffer::{NullBuffer, OffsetBuffer};
use chunkmill::table::arrow::compute::cast;
use chunkmill::table::arrow::datatypes::{DataType, Field, IntervalMonthDayNano, IntervalUnit, TimeUnit};
use chunkmill::table::datafusion::parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use chunkmill::table::output::{Cells, OutputOptions, Writer};
use chunkmill::table::store::{LoadOptions, Shards};
use chunkmill::table::{Session, type_name};
use fastrand::Rng;
use serde_json::Value;

use crate::harness::Folder;

const NAMES: &[&str] = &[
    "a",
    "b c",
    "x,y",
    "q\"",
    "é",
    "1",
    "2024",
    "1.5",
    "-3",
    "true",
    "2024-01-31",
    "NULL",
    "count(*)",
    "#n",
];
const PIECES: &[&str] =
    &["", "", " ", "w", "é", ",", ";", "|", "\t", "\"", "\n", "\r", "\\", "#", "{", "[", "=", "%", "/"];

fn field(name: &str, data_type: DataType) -> Arc<Field> {
    Arc::new(Field::new(name, data_type, true))
}

fn types() -> Vec<DataType> {
    use DataType::*;
    let list = |item| List(field("item", item));
    let map = |value| {
        let entries =
            Struct(vec![Arc::new(Field::new("key", Utf8View, false)), field("value", value)].into());
        Map(Arc::new(Field::new("entries", entries, false)), false)
    };
    let interval = Interval(IntervalUnit::MonthDayNano);
    vec![
        Null,
        Boolean,
        Int8,
        Int32,
        Int64,
        UInt64,
        Float32,
        Float64,
        Decimal128(38, 0),
        Decimal128(12, 3),
        Utf8,
        Utf8View,
        LargeUtf8,
        Dictionary(Int32.into(), Utf8.into()),
        BinaryView,
        Date32,
        Time64(TimeUnit::Microsecond),
        Timestamp(TimeUnit::Second, None),
        Timestamp(TimeUnit::Microsecond, None),
        Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        Duration(TimeUnit::Microsecond),
        interval.clone(),
        list(Utf8View),
        list(list(Int64)),
        list(Null),
        list(interval.clone()),
        Struct(vec![field("n", Float64), field("t", list(Utf8View)), field("i", interval)].into()),
        map(Int64),
        map(list(Utf8View)),
    ]
}

fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}

fn column(random: &mut Rng, data_type: &DataType, rows: usize) -> ArrayRef {
    use DataType::*;
    let nulls = NullBuffer::from_iter((0..rows).map(|_| random.u8(..4) > 0));
    let mut each = Rng::with_seed(random.u64(..));
    macro_rules! values {
        ($array:ty, $value:expr) => {
            Arc::new(nulls.iter().map(|is_valid| is_valid.then(|| $value)).collect::<$array>()) as ArrayRef
        };
    }
    let lengths: Vec<_> = nulls.iter().map(|is_valid| if is_valid { random.usize(..3) } else { 0 }).collect();
    let (items, offsets) = (lengths.iter().sum(), OffsetBuffer::from_lengths(lengths.clone()));
    let plain = match data_type {
        Null => return Arc::new(NullArray::new(rows)),
        Boolean => values!(BooleanArray, each.bool()),
        Int8 => values!(Int8Array, each.i8(..)),
        Int32 => values!(Int32Array, each.i32(..)),
        Int64 => values!(Int64Array, pick(&mut each, &[0, -1, 2024, i64::MIN, i64::MAX])),
        UInt64 => values!(UInt64Array, each.u64(..)),
        Float32 => values!(Float32Array, each.f32()),
        Float64 => {
            values!(Float64Array, pick(&mut each, &[0.1, -0.0, 2.0, 1e300, 5e-324, f64::NAN, f64::INFINITY]))
        }
        Decimal128(precision, _) => {
            let most = 10_i128.pow((*precision).into());
            let digits = values!(Decimal128Array, each.i128(1 - most..most));
            return Arc::new(
                digits.as_primitive::<types::Decimal128Type>().clone().with_data_type(data_type.clone()),
            );
        }
        Utf8 | Utf8View | LargeUtf8 | Dictionary(..) => {
            values!(StringArray, (0..each.usize(..4)).map(|_| pick(&mut each, PIECES)).collect::<String>())
        }
        // Hexadecimal that starts with a letter cannot pass for a number.
        BinaryView => values!(BinaryArray, [0xff, each.u8(..), 0]),
        Date32 => values!(Int32Array, each.i32(-700_000..2_900_000)),
        Time64(_) => values!(Int64Array, each.i64(0..86_400_000_000)),
        Timestamp(TimeUnit::Second, _) => values!(Int64Array, each.i64(-2_000_000_000..4_000_000_000)),
        Timestamp(..) | Duration(_) => {
            values!(Int64Array, each.i64(-2_000_000_000_000_000..4_000_000_000_000_000))
        }
        Interval(_) => values!(IntervalMonthDayNanoArray, {
            let nanoseconds = pick(&mut each, &[0, 1, -1_000, 1_500_000_000, -86_400_000_000_001]);
            IntervalMonthDayNano::new(
                pick(&mut each, &[0, 14, -1]),
                pick(&mut each, &[0, 3, -40]),
                nanoseconds,
            )
        }),
        List(item) => {
            let items = column(random, item.data_type(), items);
            Arc::new(ListArray::new(item.clone(), offsets, items, Some(nulls)))
        }
        Struct(members) => {
            let columns = members.iter().map(|member| column(random, member.data_type(), rows)).collect();
            Arc::new(StructArray::new(members.clone(), columns, Some(nulls)))
        }
        Map(entries, _) => {
            let Struct(members) = entries.data_type() else { unreachable!() };
            let keys =
                StringViewArray::from_iter_values(lengths.iter().flat_map(|&length| &["j", "k"][..length]));
            let columns = vec![Arc::new(keys) as ArrayRef, column(random, members[1].data_type(), items)];
            let pairs = StructArray::new(members.clone(), columns, None);
            Arc::new(MapArray::new(entries.clone(), offsets, pairs, Some(nulls), false))
        }
        other => unreachable!("{other}"),
    };
    cast(&plain, data_type).unwrap()
}

/// The first column has the type that `seed` stands for, so that a run of seeds meets every one.
fn table(seed: u64) -> RecordBatch {
    let (mut random, types) = (Rng::with_seed(seed), types());
    let (mut names, rows) = (NAMES.to_vec(), pick(&mut random, &[0, 1, 2, 9, 40]));
    random.shuffle(&mut names);
    let columns = names.into_iter().take(random.usize(1..4)).enumerate().map(|(position, name)| {
        let data_type = match position {
            0 => types[seed as usize % types.len()].clone(),
            _ if random.bool() => DataType::Utf8View,
            _ => pick(&mut random, &types),
        };
        (name, column(&mut random, &data_type, rows), true)
    });
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

/// What is left of a value in a format without types: no trailing zeros, and no difference of absent from null.
fn untyped(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(untyped).collect(),
        Value::Object(members) => {
            members.into_iter().filter(|(_, it)| !it.is_null()).map(|(key, it)| (key, untyped(it))).collect()
        }
        other => other,
    }
}

/// Each row as the JSON of its values, by the names of `like`.
fn rows(batches: &[RecordBatch], like: &RecordBatch, is_typed: bool) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    for batch in batches {
        for row in 0..batch.num_rows() {
            let value = |wanted: &Arc<Field>| {
                let Some((position, field)) = batch.schema_ref().column_with_name(wanted.name()) else {
                    return format!("no column {}", wanted.name());
                };
                let (cells, mut json, mut text) =
                    (Cells::new(field, batch.column(position)).unwrap(), Vec::new(), Vec::new());
                cells.write_json(row, &mut json).unwrap();
                cells.write_text(row, &mut text).unwrap();
                let (json, text) = (String::from_utf8(json).unwrap(), String::from_utf8(text).unwrap());
                match wanted.data_type() {
                    _ if is_typed || cells.is_null(row) => json,
                    nested if nested.is_nested() => {
                        serde_json::from_str(&text).map_or(text, |it| untyped(it).to_string())
                    }
                    DataType::Decimal128(_, 1..) | DataType::Float32 => format!("{:?}", text.parse::<f64>()),
                    _ => format!("{text:?}"),
                }
            };
            rows.push(like.schema_ref().fields().iter().map(value).collect());
        }
    }
    rows
}

/// Says how what is at `path` differs from `table`, if it does.
fn difference(
    session: &Session,
    path: &Path,
    table: &RecordBatch,
    is_typed: bool,
    is_ordered: bool,
) -> Option<String> {
    let read: Result<Vec<_>, _> = session.source(path.to_str().unwrap()).unwrap().batches().collect();
    let read = match read {
        Ok(read) => read,
        Err(error) => return Some(error.to_string()),
    };
    let [mut found, mut wanted] =
        [&read[..], std::slice::from_ref(table)].map(|it| rows(it, table, is_typed));
    if !is_ordered {
        found.sort();
        wanted.sort();
    }
    let kind = |field: &Field| type_name(field).split(['(', ' ']).next().map(str::to_owned);
    let is_retyped = |field: &&Arc<Field>| {
        let now = read.first().and_then(|batch| batch.schema_ref().field_with_name(field.name()).ok());
        is_typed
            && matches!(field.data_type(), DataType::Interval(_))
            && now.is_some_and(|now| kind(now) != kind(field))
    };
    if let Some(field) = table.schema_ref().fields().iter().find(is_retyped) {
        return Some(format!("{field} has another type"));
    }
    let first = (0..found.len().max(wanted.len())).find(|&row| found.get(row) != wanted.get(row))?;
    Some(format!("row {first} of {} is {:?}, not {:?}", wanted.len(), found.get(first), wanted.get(first)))
}

fn save(table: &RecordBatch, path: &Path) {
    let mut writer =
        Writer::create(path, table.schema(), &OutputOptions::for_path(path, None).unwrap()).unwrap();
    writer.write(table).unwrap();
    writer.finish().unwrap();
}

/// Runs `check` on the table of each seed. `CHUNKMILL_SEEDS` asks for more of them.
fn for_each_table(
    rounds: u64,
    check: impl Fn(&Session, &Folder, &RecordBatch) -> Vec<(&'static str, Option<String>)>,
) {
    let seeds = std::env::var("CHUNKMILL_SEEDS")
        .map_or(rounds * types().len() as u64, |count| count.parse().unwrap());
    let (session, mut faults) = (Session::builder().threads(1).build().unwrap(), Vec::new());
    for seed in 0..seeds {
        let table = table(seed);
        let columns: Vec<_> = table
            .schema_ref()
            .fields()
            .iter()
            .map(|it| format!("{}: {}", it.name(), type_name(it)))
            .collect();
        for (name, fault) in check(&session, &Folder::new(), &table) {
            faults.extend(fault.map(|fault| format!("seed {seed}, {name}, {columns:?}: {fault}")));
        }
    }
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

#[test]
fn files_read_back_equal() {
    for_each_table(5, |session, folder, table| {
        let check = |name: &'static str| {
            save(table, &folder.path(name));
            (name, difference(session, &folder.path(name), table, name.ends_with("parquet"), true))
        };
        ["a.csv", "a.tsv.gz", "a.jsonl.zst", "a.parquet"].map(check).into()
    });
}

#[test]
fn shards_and_stores_read_back_equal() {
    for_each_table(2, |session, folder, table| {
        let keys =
            ["", "NULL", "a/b", " é%"].map(Some).into_iter().chain([None]).cycle().take(table.num_rows());
        let columns =
            table.schema_ref().fields().iter().map(|it| it.name().as_str()).zip(table.columns().to_vec());
        let keyed = columns.chain([("key", Arc::new(keys.collect::<StringArray>()) as ArrayRef)]);
        let table =
            &RecordBatch::try_from_iter_with_nullable(keyed.map(|(name, values)| (name, values, true)))
                .unwrap();
        let source = folder.path("all.parquet");
        save(table, &source);
        let check = |name: &'static str| {
            let (path, source) = (folder.path(name), source.to_str().unwrap());
            let shards = if name.starts_with("keyed") {
                Shards::new().partition_by(["key"])
            } else {
                Shards::new().chunks(2)
            };
            let written = match name {
                "store" => session.load(source, &path, &LoadOptions::new().chunks(2)).map(drop),
                "indexed" => session.load(source, &path, &LoadOptions::new().index(["key"])).map(drop),
                _ => {
                    let options = OutputOptions::for_path(&path, None).unwrap();
                    session.source(source).unwrap().save_shards(&path, &shards, &options).map(drop)
                }
            };
            let (is_typed, is_ordered) = (!name.ends_with("csv"), name == "store");
            (
                name,
                written.map_or_else(
                    |error| Some(error.to_string()),
                    |()| difference(session, &path, table, is_typed, is_ordered),
                ),
            )
        };
        ["store", "indexed", "even.parquet", "keyed.parquet", "keyed.csv"].map(check).into()
    });
}

#[test]
fn empty_text_alone_in_its_row_and_a_header_of_numbers_read_back() {
    for rows in [
        "{\"a\":\"\"}\n{\"a\":null}\n{\"a\":\"x\"}\n",
        "{\"a\":\"\",\"b\":null}\n{\"a\":null,\"b\":null}\n{\"a\":\"x\",\"b\":1}\n",
        "{\"2023\":2021,\"7\":\"\"}\n{\"2023\":2022,\"7\":\"x\"}\n",
        "{\"v1\":\"v2\"}\n{\"v1\":\"v3\"}\n",
    ] {
        let folder = Folder::with([("a.jsonl", rows)]);
        folder.run(&["sql", "FROM 'a.jsonl'", "-o", "a.csv"]).ok();
        assert_eq!(folder.run(&["sql", "FROM 'a.csv'", "--format", "jsonl"]).ok(), rows);
    }
}

#[test]
fn a_result_with_no_rows_keeps_its_columns() {
    let folder = Folder::new();
    for output in ["out.csv", "out.parquet"] {
        folder.run(&["sql", "SELECT 'a' AS k, 1 AS n WHERE false", "-o", output, "--partition-by", "k"]).ok();
        assert_eq!(folder.sql(&format!("SELECT k, n FROM '{output}' WHERE k = 'a'")), "k,n\n");
    }
}

/// pandas cannot convert views within a list, and Polars cannot open a file with Parquet's own type for intervals.
#[test]
fn parquet_declares_only_types_that_other_programs_open() {
    let (folder, session, mut random) = (Folder::new(), Session::new().unwrap(), Rng::with_seed(1));
    let columns = types()
        .into_iter()
        .enumerate()
        .map(|(at, kind)| (format!("c{at}"), column(&mut random, &kind, 9), true));
    save(&RecordBatch::try_from_iter_with_nullable(columns).unwrap(), &folder.path("a.parquet"));
    session
        .load(folder.path("a.parquet").to_str().unwrap(), folder.path("bin"), &LoadOptions::new())
        .unwrap();
    let chunk = format!("bin/{}", folder.names("bin").pop().unwrap());
    for name in ["a.parquet", &chunk] {
        let file = ParquetRecordBatchReaderBuilder::try_new(std::fs::File::open(folder.path(name)).unwrap())
            .unwrap();
        for field in file.schema().flattened_fields() {
            use DataType::*;
            let is_odd = matches!(
                field.data_type(),
                Utf8View | BinaryView | Interval(_) | Timestamp(TimeUnit::Second, _)
            );
            assert!(!is_odd, "{name}: {field}");
        }
    }
}
