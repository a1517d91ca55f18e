use chunkmill_scan::{Kernel, ReadOptions};
use serde_json::{Value, json};

use crate::source::Source;
use crate::{options, text};

fn scan(name: &str, file: &str, options: &ReadOptions) -> Vec<Value> {
    Source::new(name, file).with(|given| given.clone_from(options)).rows()
}

fn random_record(random: &mut fastrand::Rng, depth: usize) -> Value {
    let mut members = vec![("id".to_owned(), json!(random.i64(..) >> random.u32(..64)))];
    let mut maybe = |random: &mut fastrand::Rng, key: &str, value: Value| {
        members.extend(random.bool().then(|| (key.to_owned(), value)));
    };
    let string =
        format!("s{}", text(random, &["\\", "\"", "{", "]", ":", "\n", "🌲", "\u{1}", "aaaaaaa"], 8));
    maybe(random, "a key \"longer\" than sixteen bytes", json!(string));
    let float = f64::from(random.i32(..) >> random.u32(..32)) / 64.0;
    maybe(random, "größe", json!(float));
    maybe(random, "ok", json!(float > 0.0));
    if depth > 0 {
        let child = random_record(random, depth - 1);
        maybe(random, "child", child);
        let items = (0..random.usize(..3)).map(|_| random_record(random, depth - 1)).collect();
        maybe(random, "items", items);
    }
    random.shuffle(&mut members);
    members.into_iter().collect()
}

#[test]
fn every_kernel_agrees_with_serde_json() {
    let mut random = fastrand::Rng::with_seed(5);
    for kernel in Kernel::available() {
        let records: Vec<Value> = (0..8).map(|_| random_record(&mut random, 2)).collect();
        let lines: String = records.iter().map(|record| format!("{record}\n")).collect();
        for file in [lines, serde_json::to_string_pretty(&records).unwrap()] {
            for block_bytes in [1, 64, 100, 1 << 16] {
                assert_eq!(scan("t.json", &file, &options(kernel, block_bytes)), records, "{kernel:?}");
            }
        }
    }
}

#[test]
fn numbers_of_every_length_are_read_as_the_standard_library_reads_them() {
    let mut random = fastrand::Rng::with_seed(6);
    let (mut file, mut expected) = (String::from("i,f\n"), Vec::new());
    for _ in 0..20_000 {
        let integer = random.i64(..) >> random.u32(..64);
        let whole = random.i32(..) >> random.u32(..32);
        let fraction: String = (0..random.usize(..12)).map(|_| random.digit(10)).collect();
        let float = format!("{whole}.{fraction}").replace("-0.", "-.").replace("-.\n", "0");
        file += &format!("{integer},{float}\n");
        expected.push(json!({"i": integer, "f": float.parse::<f64>().unwrap()}));
    }
    assert_eq!(scan("t.csv", &file, &ReadOptions::default()), expected);
}

#[test]
fn every_kernel_reads_short_numbers_among_long_quoted_and_absent_ones() {
    let mut random = fastrand::Rng::with_seed(7);
    let (mut file, mut expected) = (String::from("k,i,f\n"), Vec::new());
    for _ in 0..4000 {
        let mut signed = |most_digits: u32| {
            let end = 10_u64.pow(random.u32(1..=most_digits));
            format!("{}{}", ["", "-"][random.usize(..2)], random.u64(..end))
        };
        let (integer, whole) = (signed(9), signed(4));
        let fraction: String = (0..random.usize(..7)).map(|_| random.digit(10)).collect();
        let float = if fraction.is_empty() { whole } else { format!("{whole}.{fraction}") };
        let row = json!({"k": "a", "i": integer.parse::<i64>().unwrap(), "f": float.parse::<f64>().unwrap()});
        let (line, row) = match random.u32(..200) {
            0 => ("a,,NA\n".to_owned(), json!({"k": "a"})),
            1 => (format!("a,\"{integer}\",\"{float}\"\n"), row),
            _ => (format!("a,{integer},{float}\n"), row),
        };
        file += &line;
        expected.push(row);
    }
    for kernel in Kernel::available() {
        assert_eq!(scan("t.csv", &file, &options(kernel, 5000)), expected, "{kernel:?}");
    }
}

#[test]
fn a_late_value_that_a_quick_reader_might_swallow_widens_the_column() {
    for late in ["007", "-01", "1.2.3", "-", ".", "1e999", "12:30", "0x10", "1 2", "00.5", "9007199254740993"]
    {
        let file = format!("k,v\n{}b,{late}\nc,2\n", "aaaaaaaa,1.5\n".repeat(20));
        let rows = scan("t.csv", &file, &options(Kernel::Portable, 16));
        assert_eq!((&rows[0]["v"], &rows[20]["v"]), (&json!("1.5"), &json!(late)));
    }
}

#[test]
fn dates_are_counted_and_refused_as_chrono_does() {
    for year in [1, 4, 100, 1600, 1900, 1969, 1970, 2000, 2023, 2024, 9999] {
        let (mut file, mut expected) = (String::from("d\n"), Vec::new());
        for (month, day) in (0..=13).flat_map(|month| (0..=32).map(move |day| (month, day))) {
            let written = format!("{year:04}-{month:02}-{day:02}");
            if let Some(date) = chrono::NaiveDate::from_ymd_opt(year, month, day) {
                file += &format!("{written}\n");
                expected.push(json!({"d": date.to_string()}));
            } else if (1..=12).contains(&month) || day == 31 {
                let rows = scan("t.csv", &format!("d\n2024-01-01\n{written}\n"), &ReadOptions::default());
                assert_eq!(rows[1]["d"], json!(written));
            }
        }
        assert_eq!(scan("t.csv", &file, &ReadOptions::default()), expected);
    }
}
