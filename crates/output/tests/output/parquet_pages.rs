//! Our encoders of Parquet pages, read back by the `parquet` crate.

use std::fs::File;
use std::sync::Arc;

use arrow::array::*;
use arrow::compute::{cast, concat_batches, nullif, sort};
use arrow::datatypes::{DataType, TimeUnit};
use chunkmill_output::{Compression, Format, OutputOptions, ParquetLayout, ParquetWriter, Writer};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::basic::Encoding;

/// Enough for three pages.
const ROWS: usize = 40_000;

struct Stored {
    encodings: Vec<Encoding>,
    least: ArrayRef,
    most: ArrayRef,
}

/// Writes the values in uneven batches, and checks that they come back.
#[track_caller]
fn round_trip(values: &ArrayRef, compression: Option<Compression>) -> Stored {
    let batch = RecordBatch::try_from_iter_with_nullable([("a", values.clone(), true)]).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let (path, options) =
        (folder.path().join("out"), OutputOptions::new(Format::Parquet).compression(compression));
    let mut writer = Writer::create(&path, batch.schema(), &options.threads(2)).unwrap();
    for start in (0..values.len()).step_by(5003) {
        writer.write(&batch.slice(start, 5003.min(values.len() - start))).unwrap();
    }
    writer.finish().unwrap();

    let reader = ParquetRecordBatchReaderBuilder::try_new(File::open(path).unwrap()).unwrap();
    let (schema, groups) = (reader.schema().clone(), reader.metadata().row_groups());
    let statistics = StatisticsConverter::try_new("a", &schema, reader.parquet_schema()).unwrap();
    assert_eq!(statistics.row_group_null_counts(groups).unwrap().values(), &[values.null_count() as u64]);
    let [least, most] =
        [statistics.row_group_mins(groups), statistics.row_group_maxes(groups)].map(Result::unwrap);
    let stored = Stored { encodings: groups[0].column(0).encodings().collect(), least, most };
    let batches: Vec<_> = reader.build().unwrap().map(Result::unwrap).collect();
    assert!(concat_batches(&schema, &batches).unwrap().column(0) == values, "{}", values.data_type());
    stored
}

/// Also with some nulls, and with a first page of nothing else. The bounds must be the least and the greatest value.
#[track_caller]
fn check(values: ArrayRef) -> Vec<Encoding> {
    let with_nulls = |is_null: fn(usize) -> bool| {
        nullif(&values, &(0..values.len()).map(|row| Some(is_null(row))).collect()).unwrap()
    };
    let variants = [with_nulls(|row| row % 7 == 3), with_nulls(|row| row < 16_000), values.clone()];
    let encodings = variants.map(|values| {
        let (stored, sorted) = (round_trip(&values, None), sort(&values, None).unwrap());
        let last = values.len() - 1;
        assert_eq!(
            [&stored.least, &stored.most],
            [&sorted.slice(values.null_count().min(last), 1), &sorted.slice(last, 1)]
        );
        stored.encodings
    });
    encodings[2].clone()
}

fn integers(rows: usize, value: impl FnMut(i64) -> i64) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values((0..rows as i64).map(value)))
}

fn texts(value: impl FnMut(usize) -> String) -> ArrayRef {
    Arc::new(StringArray::from_iter_values((0..ROWS).map(value)))
}

#[test]
fn integers_of_every_width_and_count_come_back() {
    let mut random = fastrand::Rng::with_seed(1);
    for bits in 0..64 {
        let values = integers(600, |_| random.i64(..) >> bits);
        check(cast(&values, &if bits < 32 { DataType::Int64 } else { DataType::Int32 }).unwrap());
    }
    for rows in [1, 2, 7, 8, 9, 31, 32, 33, 64, 65, 66, 256, 257, 258, 513] {
        check(integers(rows, |row| row * row));
        check(integers(rows, |row| (row / 40 + row % 2 * (row / 100 % 2)) << 40));
    }
    check(integers(100, |row| if row % 2 == 0 { i64::MIN + row } else { i64::MAX - row }));
}

#[test]
fn every_flat_type_comes_back() {
    use DataType::*;
    let small = cast(&integers(ROWS, |row| row * 7919 % 120), &Int32).unwrap();
    let signed = cast(&integers(ROWS, |row| row * 7919 % 200 - 100), &Int32).unwrap();
    for data_type in [UInt8, UInt16, UInt32, UInt64, Boolean, Time32(TimeUnit::Millisecond)] {
        check(cast(&small, &data_type).unwrap());
    }
    let decimals =
        [Decimal32(9, 2), Decimal64(12, 2), Decimal128(5, 2), Decimal128(18, 2), Decimal128(30, 2)];
    let others = [Int8, Int16, Float32, Float64, Date32, Timestamp(TimeUnit::Microsecond, None), Utf8];
    decimals.into_iter().chain(others).for_each(|it| _ = check(cast(&signed, &it).unwrap()));
    check(cast(&cast(&signed, &Utf8).unwrap(), &Binary).unwrap());
}

#[test]
fn a_dictionary_is_used_for_as_long_as_it_pays() {
    let uses = |values| {
        let encodings = check(values);
        let others = [Encoding::DELTA_BINARY_PACKED, Encoding::DELTA_LENGTH_BYTE_ARRAY];
        (encodings.contains(&Encoding::RLE_DICTIONARY), others.iter().any(|it| encodings.contains(it)))
    };
    assert_eq!(uses(integers(ROWS, |row| row * 7919 % 50 * 1_000_003)), (true, false));
    assert_eq!(uses(integers(ROWS, |row| row / 4)), (false, true));
    assert_eq!(
        uses(integers(ROWS, |row| if row < 16_000 { row % 5 * 1000 } else { row * 31 })),
        (true, true)
    );
    assert_eq!(uses(texts(|row| "é".repeat(row % 20))), (true, false));
    assert_eq!(uses(texts(|row| format!("https://example.org/{}", row * 7919))), (false, true));
    assert_eq!(uses(texts(|row| format!("{:020}", row.max(16_000)))), (true, true));
}

#[test]
fn bounds_of_floats_leave_out_nan_and_cover_both_zeros() {
    let bounds = |values: &[f64]| {
        let stored = round_trip(&(Arc::new(Float64Array::from(values.to_vec())) as _), None);
        [stored.least, stored.most]
            .map(|end| format!("{:?}", end.as_primitive::<types::Float64Type>().iter().next().unwrap()))
    };
    assert_eq!(bounds(&[f64::NAN, -2.0, -1.0, -f64::NAN]), ["Some(-2.0)", "Some(-1.0)"]);
    assert_eq!(bounds(&[0.0]), ["Some(-0.0)", "Some(0.0)"]);
    assert_eq!(bounds(&[f64::INFINITY]), ["Some(inf)", "Some(inf)"]);
    assert_eq!(bounds(&[f64::NAN]), ["None", "None"]);
}

#[test]
fn long_texts_have_short_bounds_in_every_compression() {
    let values = texts(|row| format!("a{}{}", "€".repeat(30), row % 3));
    for compression in [None, Some(Compression::Gzip), Some(Compression::Zstd)] {
        let Stored { least, most, .. } = round_trip(&values, compression);
        assert_eq!(least.as_string::<i32>().value(0), format!("a{}", "€".repeat(21)));
        assert_eq!(most.as_string::<i32>().value(0), format!("a{}₭", "€".repeat(20)));
    }
}

/// The counts are on both sides of those at which the footer needs another byte for them.
#[test]
fn the_footer_lists_any_number_of_row_groups_and_takes_little_memory_until_then() {
    const COLUMNS: usize = 20;
    for groups in [0, 1, 14, 15, 63, 64, 127, 128] {
        let columns = (0..COLUMNS).map(|n| (format!("c{n}"), integers(groups, |row| row * n as i64), true));
        let batch = RecordBatch::try_from_iter_with_nullable(columns).unwrap();
        let layout = ParquetLayout { group_rows: 1, ..(&OutputOptions::new(Format::Parquet)).into() };
        let mut writer = ParquetWriter::new(tempfile::tempfile().unwrap(), &batch.schema(), layout).unwrap();
        writer.write(batch.clone()).unwrap();
        let kept = writer.buffered_bytes();
        let file = writer.into_file().unwrap().finish(None).unwrap();

        let reader = ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
        let footer = reader.metadata();
        assert_eq!((footer.num_row_groups(), footer.file_metadata().num_rows()), (groups, groups as i64));
        let batches: Vec<_> = reader.build().unwrap().map(Result::unwrap).collect();
        assert_eq!(concat_batches(&batch.schema(), &batches).unwrap(), batch);
        assert!(kept <= groups * COLUMNS * 200, "{kept} bytes for {groups} groups");
    }
}
