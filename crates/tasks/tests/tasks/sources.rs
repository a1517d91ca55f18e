use std::fs;
use std::io::Cursor;
use std::sync::Arc;

use arrow_array::types::Int8Type;
use arrow_array::{ArrayRef, DictionaryArray, Float32Array, Int16Array, RecordBatch};
use arrow_ipc::writer::StreamWriter;
use chunkmill_tasks::{ArrowSource, FileOptions, Monitor, Registry, Source, TimeColumn, open_file};

use crate::lab::{Lab, SOURCE, STATS, assert_fails, incomplete, noise, pool};

fn npy(dtype: &str, fortran: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let order = if fortran { "True" } else { "False" };
    let header =
        format!("{:117}\n", format!("{{'descr': '{dtype}', 'fortran_order': {order}, 'shape': {shape}, }}"));
    [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), data].concat()
}

fn open(bytes: Vec<u8>, transpose: bool) -> chunkmill_tasks::Result<Box<dyn Source>> {
    let file = tempfile::NamedTempFile::with_suffix(".npy").unwrap();
    fs::write(&file, bytes).unwrap();
    open_file(&file, &FileOptions { transpose, ..FileOptions::default() })
}

#[test]
fn every_real_type_is_read_in_both_byte_orders() {
    for (kind, little, expected) in [
        ("b1", vec![1], 1.0),
        ("u1", vec![200], 200.0),
        ("i1", vec![200], -56.0),
        ("u2", 60_000_u16.to_le_bytes().into(), 60_000.0),
        ("i2", (-300_i16).to_le_bytes().into(), -300.0),
        ("u4", 4_000_000_000_u32.to_le_bytes().into(), 4e9),
        ("i4", (-70_000_i32).to_le_bytes().into(), -7e4),
        ("u8", 10_u64.pow(19).to_le_bytes().into(), 1e19),
        ("i8", (-10_i64.pow(15)).to_le_bytes().into(), -1e15),
        ("f2", 0xc100_u16.to_le_bytes().into(), -2.5),
        ("f4", 0.375_f32.to_le_bytes().into(), 0.375),
        ("f8", 0.1_f64.to_le_bytes().into(), 0.1),
    ] {
        let big = little.iter().rev().copied().collect();
        for (order, bytes) in [('<', little), ('>', big)] {
            let mut source = open(npy(&format!("{order}{kind}"), false, "(1,)", &bytes), false).unwrap();
            assert_eq!(source.read(5).unwrap(), [expected], "{order}{kind}");
        }
    }
}

#[test]
fn every_memory_order_gives_the_same_channels() {
    let (channels, samples) = (3, 7000);
    let value = |channel: u16, sample: u16| channel * 10_000 + sample;
    let planar = (0..channels).flat_map(|c| (0..samples).flat_map(move |s| value(c, s).to_le_bytes()));
    let interleaved = (0..samples).flat_map(|s| (0..channels).flat_map(move |c| value(c, s).to_le_bytes()));
    let (planar, interleaved): (Vec<u8>, Vec<u8>) = (planar.collect(), interleaved.collect());
    for (fortran, transpose, shape, data) in [
        (false, false, "(3, 7000)", &planar),
        (true, false, "(3, 7000)", &interleaved),
        (false, true, "(7000, 3)", &interleaved),
        (true, true, "(7000, 3)", &planar),
    ] {
        let mut source = open(npy("<u2", fortran, shape, data), transpose).unwrap();
        source.skip(10).unwrap();
        for range in [10..6010, 6010..7000, 7000..7000] {
            let expected = (0..channels).flat_map(|c| range.clone().map(move |s| f64::from(value(c, s))));
            assert!(source.read(6000).unwrap().into_iter().eq(expected));
        }
    }
}

#[test]
fn unusable_arrays_say_why() {
    assert_fails(open(npy("<f8", false, "(2, 5)", &[0; 79]), false), "cut short");
    assert_fails(open(npy("<c16", false, "(1,)", &[0; 16]), false), "its type is '<c16'");
    assert_fails(open(npy("|u1", true, "(1, 2, 2)", &[0; 4]), false), "not [channels, samples]");
    assert_fails(open(npy("|u1", false, "(70000, 1)", &[0; 70_000]), false), "set `transpose`");
    assert_fails(open(b"a,b\n1,2\n3,4\n5,6\n".into(), false), "not an .npy file");
}

/// Channels `up` and `down`, and a column of labels, in batches of the given lengths.
fn stream(lengths: &[i16]) -> Vec<u8> {
    let batch = |rows: std::ops::Range<i16>| {
        let labels: DictionaryArray<Int8Type> = rows.clone().map(|_| "x").collect();
        let up = Int16Array::from_iter_values(rows.clone());
        let down = Float32Array::from_iter_values(rows.map(|row| -f32::from(row)));
        let columns: [(_, ArrayRef); 3] =
            [("label", Arc::new(labels)), ("up", Arc::new(up)), ("down", Arc::new(down))];
        RecordBatch::try_from_iter(columns).unwrap()
    };
    let mut writer = StreamWriter::try_new(Vec::new(), &batch(0..0).schema()).unwrap();
    lengths.iter().fold(0, |start, length| {
        writer.write(&batch(start..start + length)).map(|()| start + length).unwrap()
    });
    writer.into_inner().unwrap()
}

fn ipc(bytes: &[u8]) -> chunkmill_tasks::Result<ArrowSource> {
    ArrowSource::from_ipc("wire", Cursor::new(bytes.to_vec()), &TimeColumn::Find)
}

#[test]
fn batches_of_any_length_make_the_same_chunks() {
    for lengths in [&[250][..], &[1, 0, 99, 120, 0, 30], &[50; 5]] {
        let mut source = ipc(&stream(lengths)).unwrap();
        assert_eq!(source.channels(), ["up", "down"]);
        assert_eq!(source.ignored_columns(), ["label"]);
        for range in [0..100, 100..200, 200..250, 250..250] {
            let expected = range.clone().chain(range.map(|row| -row)).map(f64::from);
            assert!(source.read(100).unwrap().into_iter().eq(expected));
        }
    }
}

#[test]
fn a_stream_cut_at_any_byte_is_an_error() {
    let bytes = stream(&[3, 4]);
    for length in 0..bytes.len() {
        assert_fails(ipc(&bytes[..length]).and_then(|mut source| source.read(100)), "the stream was cut");
    }
    assert_fails(ipc(b"time,up\n0,1\n"), "expected an Arrow IPC stream, found \"time\"");
    assert_fails(ipc(b"ARROW1\0\0"), "Arrow's file format");
}

#[test]
fn a_cut_keeps_whole_chunks_and_no_part_of_the_next() {
    let (lab, bytes) = (Lab::new(&noise(1, 1)), stream(&[250]));
    let source = Box::new(ipc(&bytes[..bytes.len() - 8]).unwrap());
    let analysis = lab.analysis(&format!("{SOURCE}{STATS}ref_channels = 'down'"), &Registry::new());
    let report = incomplete(analysis.run(source, &pool(), &Monitor::new()));
    assert!(report.source_error.unwrap().contains("250 samples had arrived"));
    assert_eq!(lab.values("results/stats/000001.npy")[1], -149.5);
    assert!(!lab.path("results/stats/000002.npy").exists());
}

#[test]
fn a_misspelt_channel_names_the_nearest() {
    let analysis =
        Lab::new(&noise(1, 1)).analysis(&format!("{SOURCE}{STATS}ref_channels = ['dwon']"), &Registry::new());
    let result = analysis.run(Box::new(ipc(&stream(&[1])).unwrap()), &pool(), &Monitor::new());
    assert_fails(result, ":7:17: unknown channel `dwon`; did you mean `down`?");
}

#[test]
fn a_null_names_its_channel_and_sample() {
    let batch =
        RecordBatch::try_from_iter([("a", Arc::new(Int16Array::from(vec![Some(1), None])) as ArrayRef)]);
    let schema = batch.as_ref().unwrap().schema();
    let mut source = ArrowSource::new("table", &schema, [batch].into_iter(), &TimeColumn::Find).unwrap();
    assert_fails(source.read(2), "channel `a` has no value at sample 1");
}

#[test]
fn a_column_that_counts_the_time_is_no_channel() {
    let channels = |name: &str, values: [i16; 3], time_column: TimeColumn| {
        let column = |value: i16| Arc::new(Int16Array::from(vec![value])) as ArrayRef;
        let batches =
            values.map(|value| RecordBatch::try_from_iter([(name, column(value)), ("v", column(7))]));
        let schema = batches[0].as_ref().unwrap().schema();
        let mut source = ArrowSource::new("table", &schema, batches.into_iter(), &time_column).unwrap();
        assert_eq!(source.read(9).unwrap().len(), 3 * source.channels().len());
        source.channels().len()
    };
    for name in ["time", "t", "Time (s)", "time_ms", "sampleTime", "TIMESTAMP", "index", ""] {
        assert_eq!(channels(name, [0, 1, 2], TimeColumn::Find), 1, "{name}");
        assert_eq!(channels(name, [0, 1, 2], TimeColumn::Absent), 2, "{name}");
        assert_eq!(channels(name, [21, 20, 22], TimeColumn::Find), 2, "{name}");
    }
    assert_eq!([channels("time", [5; 3], TimeColumn::Find), channels("T", [5; 3], TimeColumn::Find)], [1, 2]);
    assert_eq!(
        [TimeColumn::Find, TimeColumn::Named("x".into())].map(|it| channels("x", [0, 1, 2], it)),
        [2, 1]
    );
}
