//! The output writers, through their public API.

use std::fs;
use std::io::{self, Read, Write};
use std::sync::Arc;

use arrow::array::*;
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::{DataType, Field, Int8Type, Int32Type, Schema, TimeUnit};
use chunkmill_output::{Compression, Format, OutputError, OutputOptions, Writer, json_field};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use unicode_width::UnicodeWidthStr;

fn batch(columns: Vec<(&str, ArrayRef)>) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|(name, array)| (name, array, true)))
        .unwrap()
}

fn texts(values: &[&str]) -> ArrayRef {
    Arc::new(StringViewArray::from_iter_values(values))
}

fn bytes(batches: &[RecordBatch], options: &OutputOptions) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out");
    let mut writer = Writer::create(&path, batches[0].schema(), options).unwrap();
    batches.iter().for_each(|batch| writer.write(batch).unwrap());
    let written = writer.finish().unwrap();
    let bytes = fs::read(path).unwrap();
    assert_eq!(written.bytes, bytes.len() as u64);
    assert_eq!(written.rows, batches.iter().map(|batch| batch.num_rows() as u64).sum::<u64>());
    bytes
}

fn text_with(batch: &RecordBatch, options: OutputOptions) -> String {
    String::from_utf8(bytes(std::slice::from_ref(batch), &options)).unwrap()
}

fn text(batch: &RecordBatch, format: Format) -> String {
    text_with(batch, OutputOptions::new(format))
}

fn lines(array: impl Array + 'static) -> Vec<String> {
    text(&batch(vec![("a", Arc::new(array))]), Format::Lines).lines().map(String::from).collect()
}

/// Batches of very different sizes, whose text is full of characters that need escaping.
fn awkward_batches() -> Vec<RecordBatch> {
    let mut random = fastrand::Rng::with_seed(7);
    let alphabet: Vec<char> = "abcdefghijklmnopqrstuvwxyz0123456789 ,\t\"\n\r\\é€\u{1}".chars().collect();
    let mut next_id = 0;
    let mut make = |rows: i64| {
        next_id += rows;
        let word = |_| {
            Some((0..random.usize(0..24)).map(|_| *random.choice(&alphabet).unwrap()).collect::<String>())
        };
        let words: StringViewArray = (0..rows).map(word).collect();
        batch(vec![
            ("id", Arc::new(Int64Array::from_iter_values(next_id - rows..next_id))),
            ("word", Arc::new(words)),
        ])
    };
    [3, 9000, 0, 1, 2000, 40, 2500, 7].map(&mut make).into()
}

fn words_of(batches: &[RecordBatch]) -> Vec<(i64, String)> {
    let words = batches.iter().flat_map(|batch| batch.column(1).as_string_view().iter());
    (0..).zip(words.map(|word| word.unwrap().to_owned())).collect()
}

#[test]
fn text_reads_back_in_order_for_any_threads_buffer_and_compression() {
    let batches = awkward_batches();
    let expected = words_of(&batches);
    let settings = [
        (1, 1 << 26, None),
        (3, 0, None),
        (4, 1 << 26, Some(Compression::Gzip)),
        (2, 0, Some(Compression::Zstd)),
    ];
    for (threads, buffer, compression) in settings {
        for format in [Format::Csv, Format::Tsv, Format::JsonLines] {
            let options =
                OutputOptions::new(format).threads(threads).buffer_bytes(buffer).compression(compression);
            let stored = bytes(&batches, &options);
            let mut text = String::new();
            match compression {
                None => stored.as_slice().read_to_string(&mut text),
                Some(Compression::Gzip) => {
                    flate2::read::MultiGzDecoder::new(&stored[..]).read_to_string(&mut text)
                }
                Some(_) => zstd::Decoder::new(&stored[..]).unwrap().read_to_string(&mut text),
            }
            .unwrap();
            let rows: Vec<(i64, String)> = if format == Format::JsonLines {
                let objects =
                    text.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
                objects
                    .map(|row| (row["id"].as_i64().unwrap(), row["word"].as_str().unwrap().into()))
                    .collect()
            } else {
                let separator = if format == Format::Csv { b',' } else { b'\t' };
                let mut reader = csv::ReaderBuilder::new().delimiter(separator).from_reader(text.as_bytes());
                reader.deserialize().map(Result::unwrap).collect()
            };
            assert!(rows == expected, "{options:?}");
        }
    }
}

fn read_parquet(bytes: Vec<u8>) -> (RecordBatch, usize) {
    let reader = ParquetRecordBatchReaderBuilder::try_new(bytes::Bytes::from(bytes)).unwrap();
    let (schema, groups) = (reader.schema().clone(), reader.metadata().num_row_groups());
    let batches: Vec<_> = reader.build().unwrap().map(Result::unwrap).collect();
    (concat_batches(&schema, &batches).unwrap(), groups)
}

#[test]
fn parquet_is_the_same_file_for_any_number_of_threads() {
    let batches = awkward_batches();
    let options = OutputOptions::new(Format::Parquet);
    assert!(bytes(&batches, &options) == bytes(&batches, &options.clone().threads(5)));
    let (read, groups) = read_parquet(bytes(&batches, &options.threads(3).buffer_bytes(0)));
    assert!(groups > 2, "a small buffer makes small row groups, not {groups}");
    let expected = concat_batches(&batches[0].schema(), &batches).unwrap();
    assert_eq!(read.column(0), expected.column(0));
    assert_eq!(read.column(1), &cast(expected.column(1), &DataType::Utf8).unwrap());
}

fn every_kind() -> RecordBatch {
    let list = ListArray::from_iter_primitive::<Int32Type, _, _>([Some(vec![Some(1), None]), None]);
    let name = Arc::new(Field::new("na\"me", DataType::Utf8View, true));
    let record =
        StructArray::new(vec![name].into(), vec![texts(&["x", "y"])], Some(vec![true, false].into()));
    let big =
        Decimal128Array::from(vec![Some(10_i128.pow(30)), None]).with_precision_and_scale(38, 0).unwrap();
    batch(vec![
        ("a", Arc::new(big)),
        ("a", Arc::new(DictionaryArray::<Int8Type>::from_iter([Some("p,q"), None]))),
        ("a_1", Arc::new(Float64Array::from(vec![2.0, f64::NAN]))),
        ("list", Arc::new(list)),
        ("record", Arc::new(record)),
        ("when", Arc::new(TimestampSecondArray::from(vec![Some(86_399), None]).with_timezone("UTC"))),
        ("yes", Arc::new(BooleanArray::from(vec![true, false]))),
        ("none", Arc::new(NullArray::new(2))),
    ])
}

#[test]
fn every_kind_of_value_has_a_spelling() {
    let big = format!("1{}", "0".repeat(30));
    assert_eq!(
        text(&every_kind(), Format::Csv),
        format!(
            "a,a,a_1,list,record,when,yes,none\n\
             {big},\"p,q\",2.0,\"[1,null]\",\"{{\"\"na\\\"\"me\"\":\"\"x\"\"}}\",1970-01-01T23:59:59Z,true,\n\
             ,,NaN,,,,false,\n"
        )
    );
    let json = text(&every_kind(), Format::JsonLines);
    let expected = [
        r#"{"a":BIG,"a_2":"p,q","a_1":2.0,"list":[1,null],"record":{"na\"me":"x"},"when":"1970-01-01T23:59:59Z","yes":true,"none":null}"#,
        r#"{"a":null,"a_2":null,"a_1":"NaN","list":null,"record":null,"when":null,"yes":false,"none":null}"#,
    ];
    assert_eq!(json.lines().collect::<Vec<_>>(), expected.map(|line| line.replace("BIG", &big)));
    let (read, _) = read_parquet(bytes(&[every_kind()], &OutputOptions::new(Format::Parquet).threads(2)));
    assert_eq!(text(&read, Format::JsonLines), json);
    assert!(matches!(read.column(5).data_type(), DataType::Timestamp(TimeUnit::Millisecond, _)));
}

#[test]
fn floats_keep_a_point_and_decimals_their_scale() {
    let floats = Float64Array::from(vec![1.0, -0.0, 0.1, 1e300, -1e-300, 1.5e300, f64::NEG_INFINITY]);
    assert_eq!(lines(floats), ["1.0", "-0.0", "0.1", "1.0e+300", "-1.0e-300", "1.5e+300", "-inf"]);
    assert_eq!(lines(Float32Array::from(vec![0.1])), ["0.1"]);
    let decimals = Decimal128Array::from(vec![-5, 0, 12_345, 100]).with_precision_and_scale(10, 2).unwrap();
    assert_eq!(lines(decimals), ["-0.05", "0.00", "123.45", "1.00"]);
}

#[test]
fn dates_and_timestamps_are_spelled_as_a_cast_spells_them() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut micros =
        |_| random.i64(-1 << 58..1 << 58) / 10_i64.pow(random.u32(0..7)) * 10_i64.pow(random.u32(0..2));
    let micros = TimestampMicrosecondArray::from_iter_values((0..2000).map(&mut micros).chain([0, 1000, -1]));
    let arrays: [ArrayRef; 5] = [
        Arc::new(micros.clone()),
        Arc::new(micros.clone().with_timezone("UTC")),
        Arc::new(micros.with_timezone("+05:30")),
        Arc::new(TimestampNanosecondArray::from(vec![i64::MIN, -1, 1_500_000_000, i64::MAX - 1])),
        Arc::new(Date32Array::from_iter_values(
            (-719_530..2_933_000).step_by(991).chain(2_932_895..2_932_899),
        )),
    ];
    for array in arrays {
        let expected = cast(&array, &DataType::Utf8).unwrap();
        assert_eq!(lines(array), expected.as_string::<i32>().iter().flatten().collect::<Vec<_>>());
    }
}

#[test]
fn maps_and_json_columns_are_embedded() {
    let values = Int32Array::from(vec![1, 2]);
    assert_eq!(
        lines(MapArray::new_from_strings(["k", "l"].into_iter(), &values, &[0, 2]).unwrap()),
        [r#"{"k":1,"l":2}"#]
    );
    let schema = Arc::new(Schema::new(vec![json_field("v")]));
    let marked = RecordBatch::try_new(schema, vec![Arc::new(StringArray::from(vec!["[1,\n2]"]))]).unwrap();
    assert_eq!(text(&marked, Format::JsonLines), "{\"v\":[1, 2]}\n");
}

#[test]
fn a_single_column_cannot_be_mistaken_for_blank_lines_or_several_columns() {
    let values = StringArray::from(vec![None, Some(""), Some("a;b"), Some(" c"), Some("d")]);
    assert_eq!(
        text(&batch(vec![("x|y", Arc::new(values))]), Format::Csv),
        "\"x|y\"\n\"\"\n\"\"\r\n\"a;b\"\n\" c\"\nd\n"
    );
}

#[test]
fn a_row_of_nulls_is_not_a_row_of_bare_separators() {
    let nulls =
        batch(vec![("a", new_null_array(&DataType::Utf8, 1)), ("b", new_null_array(&DataType::Int64, 1))]);
    assert_eq!(text(&nulls, Format::Csv), "a,b\n\"\",\n");
}

#[test]
fn formulas_are_escaped_on_request_and_numbers_are_not() {
    let cells = batch(vec![
        ("=h", texts(&["=1+1", " @x", "-2+3", "-2.5", "a=b"])),
        ("n", Arc::new(Int64Array::from(vec![-1; 5]))),
    ]);
    assert_eq!(
        text_with(&cells, OutputOptions::new(Format::Csv).escape_formulas(true)),
        "'=h,n\n'=1+1,-1\n\"' @x\",-1\n'-2+3,-1\n-2.5,-1\na=b,-1\n"
    );
    assert!(text(&cells, Format::Csv).starts_with("=h,n\n=1+1,-1\n"));
}

#[test]
fn an_empty_result_is_still_a_valid_file_with_its_header() {
    let empty = [batch(vec![("a", texts(&[])), ("b", texts(&[]))])];
    assert_eq!(text(&empty[0], Format::Tsv), "a\tb\n");
    assert_eq!(text(&empty[0], Format::Table), "┌───┬───┐\n│ a │ b │\n├───┼───┤\n└───┴───┘\n0 rows\n");
    assert_eq!(read_parquet(bytes(&empty, &OutputOptions::new(Format::Parquet))).0.num_columns(), 2);
    let packed = bytes(&empty, &OutputOptions::new(Format::JsonLines).compression(Some(Compression::Gzip)));
    assert_eq!(flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut Vec::new()).unwrap(), 0);
}

#[test]
fn control_characters_never_reach_a_terminal() {
    let hostile = batch(vec![("\u{1b}[2J", texts(&["a\u{1b}]0;x\u{7}\r\u{9b}\u{7f}\u{202e}"]))]);
    for format in [Format::Table, Format::Csv, Format::Tsv, Format::JsonLines, Format::Lines] {
        let shown = text_with(&hostile, OutputOptions::new(format).terminal(true));
        assert!(shown.contains(r"a\u001b]0;x\u0007\r\u009b\u007f\u202e"), "{shown:?}");
        assert!(!shown.contains(|c: char| c.is_control() && c != '\n'), "{shown:?}");
    }
    let binary =
        Writer::new(io::sink(), hostile.schema(), &OutputOptions::new(Format::Parquet).terminal(true));
    assert!(matches!(binary, Err(OutputError::BinaryToTerminal)));
}

#[test]
fn a_table_fits_its_width_without_cutting_numbers() {
    let long = "漢字 and more ".repeat(20);
    let wide = batch(vec![
        ("n", Arc::new(Int64Array::from(vec![Some(i64::MAX), None]))),
        ("text", texts(&[&long, "a\nb"])),
        ("more", texts(&[&long, ""])),
    ]);
    for width in 30..120 {
        let table = text_with(&wide, OutputOptions::new(Format::Table).width(Some(width)));
        assert!(table.lines().all(|line| line.width() <= width), "{table}");
        assert!(table.contains("│ 9223372036854775807 │") && table.contains(" NULL │"), "{table}");
        assert_eq!(table.contains("of 3 columns"), width < 53, "{table}");
    }
    assert!(text(&wide, Format::Table).contains(&long));
}

#[test]
fn a_long_table_streams_and_widens_for_later_values() {
    let numbers = batch(vec![("n", Arc::new(Int64Array::from_iter_values(0..50_000)))]);
    let options = OutputOptions::new(Format::Table).width(Some(80));
    let mut writer = Writer::new(io::sink(), numbers.schema(), &options).unwrap();
    writer.write(&numbers).unwrap();
    assert!(writer.buffered_bytes() < 100_000);
    let table = text_with(&numbers, options);
    assert_eq!(table.matches(" n │").count(), 3);
    assert!(table.ends_with("│ 49999 │\n└───────┘\n50000 rows\n"));
}

#[test]
fn buffers_stay_near_their_limit() {
    let rows = &awkward_batches()[1];
    for format in [Format::Csv, Format::Parquet] {
        let options = OutputOptions::new(format).threads(3).buffer_bytes(1 << 20);
        let mut writer = Writer::new(io::sink(), rows.schema(), &options).unwrap();
        let write = |_| writer.write(rows).map(|()| writer.buffered_bytes()).unwrap();
        let peak = (0..30).map(write).max().unwrap();
        // Of about 9 MB in all. Parquet may hold two row groups and their dictionaries at once.
        assert!((1..3 << 20).contains(&peak), "{format}: {peak}");
    }
}

#[test]
fn names_choose_format_and_compression() {
    let extension = |name, format| OutputOptions::for_path(name, format).map(|options| options.extension());
    assert_eq!(extension("a.b/OUT.2024.CSV.GZ", None).unwrap(), "csv.gz");
    assert_eq!(extension("x.ndjson.zst", None).unwrap(), "jsonl.zst");
    assert_eq!(extension("x.csv.gz", Some("tsv".parse().unwrap())).unwrap(), "tsv.gz");
    assert_eq!(extension("/dev/stdout", None).unwrap(), "csv");
    for name in ["csv", "x.docx", "x.gz", "x.parquet.gz"] {
        assert!(extension(name, None).unwrap_err().is_usage(), "{name}");
    }
    assert!(Format::NAMES.iter().all(|name| name.parse::<Format>().unwrap().name() == *name));
}

#[test]
fn a_dropped_writer_leaves_the_old_file_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out");
    fs::write(&path, "old").unwrap();
    let rows = &awkward_batches()[1];
    for format in [Format::Csv, Format::Parquet] {
        let mut writer =
            Writer::create(&path, rows.schema(), &OutputOptions::new(format).threads(2)).unwrap();
        writer.write(rows).and_then(|()| writer.flush()).unwrap();
        drop(writer);
        assert_eq!(fs::read_to_string(&path).unwrap(), "old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}

#[test]
fn links_permissions_and_fifos_survive() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = tempfile::tempdir().unwrap();
    let [real, link, fifo] = ["real", "link", "fifo"].map(|name| folder.path().join(name));
    let row = batch(vec![("a", texts(&["x"]))]);
    let save = |path| {
        let mut writer = Writer::create(path, row.schema(), &OutputOptions::new(Format::Csv)).unwrap();
        writer.write(&row).and_then(|()| writer.finish()).unwrap();
    };
    fs::write(&real, "old").unwrap();
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&real, &link).unwrap();
    save(&link);
    assert_eq!(fs::read_to_string(&real).unwrap(), "a\nx\n");
    assert_eq!(fs::metadata(&real).unwrap().permissions().mode() & 0o777, 0o640);

    assert!(std::process::Command::new("mkfifo").arg(&fifo).status().unwrap().success());
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| fs::read_to_string(&fifo).unwrap());
        save(&fifo);
        assert_eq!(reader.join().unwrap(), "a\nx\n");
    });
}

/// Takes this many bytes and then acts as a closed pipe.
struct ClosesAfter(usize);

impl Write for ClosesAfter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 = self.0.checked_sub(bytes.len()).ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_closed_pipe_is_told_apart_in_every_format() {
    let batches = awkward_batches();
    for format in [Format::Table, Format::Csv, Format::JsonLines, Format::Parquet] {
        for (threads, room) in [(1, 0), (4, 0), (4, 100_000)] {
            let options = OutputOptions::new(format).threads(threads).buffer_bytes(0);
            let mut writer = Writer::new(ClosesAfter(room), batches[0].schema(), &options).unwrap();
            let written = batches.iter().try_for_each(|batch| writer.write(batch));
            let finished = writer.finish();
            assert!(finished.is_err(), "{options:?}");
            assert!(written.and(finished).unwrap_err().is_closed_pipe(), "{options:?}");
        }
    }
}
