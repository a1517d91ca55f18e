//! Seeded jumbles of what the sniffer looks for. None may panic, or read otherwise in smaller blocks.

use crate::source::Source;
use crate::text;

const FILES: usize = 1000;
const VALUES: [&str; 36] = [
    "1",
    "2",
    "3",
    "2020",
    "2021",
    "1,250",
    "1.250",
    "0,5",
    "0.5",
    "1.234.567",
    "1 250",
    "007",
    "-",
    "NA",
    "",
    "",
    "a",
    "b c",
    "Total",
    "Source: x",
    "#",
    "# c",
    "(m)",
    "\"q\"",
    "\"",
    "'s'",
    "'",
    "\\",
    "9:05",
    "1/2/2024",
    "13/2/2024",
    "é",
    "\u{feff}",
    " ",
    "$5",
    "9007199254740993",
];

fn delimited(random: &mut fastrand::Rng) -> Source {
    let (delimiter, width) = ([",", ";", "\t", " ", "  ", "|"][random.usize(..6)], random.usize(1..4));
    let few: Vec<&str> = (0..random.usize(2..9)).map(|_| VALUES[random.usize(..VALUES.len())]).collect();
    let header = ["a", "b", "c"][..width].join(delimiter);
    let mut file = String::new();
    for line in 0..random.usize(..8) {
        let width = if random.u8(..12) == 0 { random.usize(..5) } else { width };
        let fields: Vec<&str> = (0..width).map(|_| few[random.usize(..few.len())]).collect();
        let is_header = random.u8(..10) < if line == 0 { 7 } else { 1 };
        file += &if is_header { header.clone() } else { fields.join(delimiter) };
        file += ["\n", "\n", "\r\n", "\r", "\n\n"][random.usize(..5)];
    }
    let file = if random.bool() { file.trim_end() } else { &file };
    let source = Source::new(["t", "t.csv", "t.log"][random.usize(..3)], file).with(|options| {
        let mut rarely = || random.u8(..8) == 0;
        (options.null_padding, options.backslash_escapes) = (rarely(), rarely());
        (options.comment, options.footer) = (rarely().then_some(b'#'), rarely().then_some(1));
        (options.delimiter, options.header_rows) = (rarely().then_some(b' '), rarely().then_some(2));
    });
    println!("{file:?} {:?}", source.options);
    source
}

fn json(random: &mut fastrand::Rng) -> Source {
    let values = [
        "1",
        "1.5",
        "\"7\"",
        "\"0.5\"",
        "\"NA\"",
        "\"--\"",
        "\"9:05\"",
        "null",
        "[1]",
        "[\"x\"]",
        "{\"k\":1}",
        "{\"K\":\"2\"}",
        "{\"k\":1,\"K\":2}",
        "true",
    ];
    let records = (0..random.usize(1..6)).map(|_| {
        let (key, value) = (["a", "A"][random.usize(..2)], values[random.usize(..values.len())]);
        format!("{{\"a0\":1,\"{key}\":{}{value}}}\n", text(random, &[" ", " ", " ", "\n"], 1))
    });
    let file: String = records.collect();
    println!("{file:?}");
    Source::json(file)
}

#[test]
fn the_block_size_changes_no_value_and_no_refusal() {
    let mut random = fastrand::Rng::with_seed(8);
    let mut read = 0;
    for index in 0..FILES {
        let source = if index % 5 == 0 { json(&mut random) } else { delimited(&mut random) };
        let rows = |block_bytes| {
            source
                .clone()
                .with(|options| options.block_bytes = block_bytes)
                .settle()
                .ok()
                .map(|(_, rows)| rows)
        };
        let whole = rows(1 << 10);
        assert_eq!(rows(random.usize(1..12)), whole);
        read += usize::from(whole.is_some());
    }
    assert!(2 * read > FILES, "only {read} files were read");
}
