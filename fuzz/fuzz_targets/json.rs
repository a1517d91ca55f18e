//! The JSON scanner. Three bytes of settings precede the file.
#![no_main]

use chunkmill_fuzz::{Case, bit};
use chunkmill_scan::WHOLE_FILE;
use serde_json::{Map, Value};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let &[flags, block_bytes, cut, ref file @ ..] = data else { return };
    let mut case = Case::new("fuzz.json", file);
    case.keep_going = bit(flags, 0);
    case.options.all_text = bit(flags, 1);
    case.check(usize::from(block_bytes) + 1, 1 + file.len() as u64 * u64::from(cut) / 256);

    // What serde_json takes for an array of objects, or for lines of them, must be read as the same objects.
    let lines = file.split(|&byte| byte == b'\n').filter(|line| !line.trim_ascii().is_empty());
    let objects = serde_json::from_slice(file).or_else(|_| lines.map(serde_json::from_slice).collect());
    let Ok::<Vec<Map<String, Value>>, _>(objects) = objects else { return };
    let layout = case.layout().unwrap();
    let (rows, _) = case.records(&layout, &[WHOLE_FILE]).unwrap();
    let read: Vec<Map<String, Value>> =
        rows.iter().map(|row| serde_json::from_str(&row[0]).unwrap()).collect();
    assert_eq!(read, objects);
});
