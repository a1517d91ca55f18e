use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use chunkmill_scan::{Error, Fault, Kernel, ReadOptions, Reader, WHOLE_FILE};

use crate::{layout, options, text};

type Rows = Vec<Vec<String>>;

fn read(name: &str, bytes: &[u8], options: &ReadOptions, ranges: &[Range<u64>]) -> Result<Rows, Error> {
    // No cut falls where a footer may be, which is all of a small file.
    let mut options = options.clone();
    options.footer = Some(0);
    let layout = layout(name, bytes, &options);
    let mut reader = Reader::new(Arc::new(options)).inflate_within(1 << 20);
    let mut rows = Vec::new();
    for range in ranges {
        reader.start(layout.clone(), range.clone())?;
        while let Some(block) = reader.next_block()? {
            rows.extend((0..block.len()).map(|row| match layout.dialect() {
                Some(_) => (0..).map_while(|column| block.field(row, column)).map(String::from).collect(),
                None => vec![block.record(row).to_owned()],
            }));
        }
    }
    Ok(rows)
}

fn random_csv(random: &mut fastrand::Rng) -> Vec<u8> {
    let mut file = String::from("a,b,c\n");
    for _ in 0..random.usize(1..12) {
        file += "x";
        for _ in 0..2 {
            file += &match random.u8(..4) {
                0 => format!(
                    ",\"{}\"",
                    text(random, &["a", ",", "\n", "\r\n", "\"\"", "é", "bbbbbbbbbbbbbbbb"], 6)
                ),
                1 => format!(",3{}", text(random, &["\"", "w"], 3)),
                _ => format!(",{}", text(random, &["a", "7", "数", "bbbbbbbbbbbbbbbbbbbbbbbb"], 3)),
            };
        }
        file += ["\n", "\n", "\r\n", "\r", "\n\n"][random.usize(..5)];
    }
    if random.bool() { file.trim_end().into() } else { file.into() }
}

fn by_the_csv_crate(bytes: &[u8]) -> Rows {
    csv::Reader::from_reader(bytes)
        .records()
        .map(|row| row.unwrap().iter().map(String::from).collect())
        .collect()
}

#[test]
fn every_kernel_agrees_with_the_csv_crate_at_every_block_size() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..12 {
        let bytes = random_csv(&mut random);
        let expected = by_the_csv_crate(&bytes);
        for kernel in Kernel::available() {
            for block_bytes in 1..=bytes.len() {
                let rows = read("t.csv", &bytes, &options(kernel, block_bytes), &[WHOLE_FILE]);
                assert_eq!(
                    rows.unwrap(),
                    expected,
                    "{kernel:?}, {block_bytes}, {:?}",
                    String::from_utf8_lossy(&bytes)
                );
            }
        }
    }
}

#[test]
fn any_split_point_gives_the_same_rows_or_says_that_it_cannot() {
    let mut random = fastrand::Rng::with_seed(2);
    let (mut cuts, mut refused) = (0, 0);
    for kernel in Kernel::available().cycle().take(30) {
        let bytes = random_csv(&mut random);
        let expected = by_the_csv_crate(&bytes);
        for cut in 1..bytes.len() as u64 {
            cuts += 1;
            match read("t.csv", &bytes, &options(kernel, 64), &[0..cut, cut..u64::MAX]) {
                Err(Error::Unsplittable { .. }) => refused += 1,
                rows => assert_eq!(
                    rows.unwrap(),
                    expected,
                    "cut at {cut} of {:?}",
                    String::from_utf8_lossy(&bytes)
                ),
            }
        }
    }
    assert!(refused * 10 < cuts, "{refused} of {cuts} cuts were refused");
}

#[test]
fn escaped_dumps_survive_runs_of_backslashes_across_chunks() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut field = || format!("x{}", text(&mut random, &["\\", "\\", "\t", "\n", "\"", "a"], 40));
    let expected: Rows = (0..50).map(|_| vec![field(), field()]).collect();
    let escape = |field: &str| field.replace('\\', "\\\\").replace('\t', "\\\t").replace('\n', "\\n");
    let file: String =
        expected.iter().map(|row| format!("{}\t{}\n", escape(&row[0]), escape(&row[1]))).collect();
    for kernel in Kernel::available() {
        for block_bytes in [1, 63, 64, 65, 1000] {
            let mut options = options(kernel, block_bytes);
            (options.backslash_escapes, options.header) = (true, Some(false));
            assert_eq!(read("t.tsv", file.as_bytes(), &options, &[WHOLE_FILE]).unwrap(), expected);
        }
    }
}

#[test]
fn json_records_are_whole_at_every_block_size_and_split_point() {
    let mut random = fastrand::Rng::with_seed(4);
    let mut string = || text(&mut random, &["\\", "\"", "{", "]", ",", "\n", "é", "aaaaaaaaa"], 9);
    let records: Vec<String> =
        (0..5).map(|_| serde_json::json!({"a": string(), string(): [{"b": string()}]}).to_string()).collect();
    let expected: Rows = records.iter().map(|record| vec![record.clone()]).collect();
    for file in [records.join("\n"), records.join("\r\n\r\n"), format!("[\n {}\n]\n", records.join(",\n "))] {
        for kernel in Kernel::available() {
            for size in 1..file.len() {
                let ranges = [0..size as u64, size as u64..u64::MAX];
                assert_eq!(
                    read("t.json", file.as_bytes(), &options(kernel, size), &ranges).unwrap(),
                    expected
                );
            }
        }
    }
}

#[test]
fn a_fault_has_the_same_line_however_the_file_is_cut() {
    let csv = "a,b\r\n1,\"two\r\nlines\"\r\n\r\n3,4\r\n5,6,7\r\n8,9\r\n";
    let json = "{\"a\":1}\n\n{\"a\":2}\n{\"a\":\"open}\n{\"a\":3}\n";
    for (name, file, line) in [("t.csv", csv, 6), ("t.jsonl", json, 4)] {
        for cut in 1..file.len() as u64 {
            // The later split goes first, as it may on another thread.
            match read(
                name,
                file.as_bytes(),
                &options(Kernel::Portable, cut as usize),
                &[cut..u64::MAX, 0..cut],
            ) {
                Err(Error::Broken { place, .. }) => assert_eq!(place.line, line, "{name} cut at {cut}"),
                Err(Error::Unsplittable { .. }) => {}
                other => panic!("{name} cut at {cut}: {other:?}"),
            }
        }
    }
}

#[test]
fn going_on_past_a_stray_quote_loses_only_its_line() {
    let bytes = b"a,b\n1,\"stray\n2,x\n3,\"y\"\n4,\xff\n5\n6,z\n7,\"cut";
    for block_bytes in 1..bytes.len() {
        let options = options(Kernel::Portable, block_bytes);
        let mut reader = Reader::new(Arc::new(options.clone())).keep_going(true);
        reader.start(layout("t.csv", bytes, &options), WHOLE_FILE).unwrap();
        let mut kept = Vec::new();
        while let Some(block) = reader.next_block().unwrap() {
            kept.extend((0..block.len()).map(|row| block.record(row).to_owned()));
        }
        assert_eq!(kept, ["2,x", "3,\"y\"", "6,z"]);
        let rejects: Vec<_> =
            reader.take_rejects().into_iter().map(|reject| (reject.place.line, reject.fault)).collect();
        let ragged = Fault::FieldCount { expected: 2, found: 1 };
        assert_eq!(
            rejects,
            [(2, Fault::TextAfterQuote), (5, Fault::InvalidUtf8), (6, ragged), (8, Fault::UnclosedQuote)]
        );
    }
}

#[test]
fn identical_gzip_members_are_all_read() {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all("1,2\n".repeat(500).as_bytes()).unwrap();
    let member = encoder.finish().unwrap();
    for count in 1..4 {
        let rows = read("t.csv.gz", &member.repeat(count), &ReadOptions::default(), &[WHOLE_FILE]).unwrap();
        assert_eq!(rows.len(), 500 * count);
    }
}
