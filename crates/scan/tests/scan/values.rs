//! Numbers, dates and times in the spellings that people use.

use chunkmill_scan::{Cause, Remedy};
use serde_json::json;

use crate::source::Source;

#[test]
fn the_decimal_mark_is_what_the_file_shows() {
    let cases = [
        ("v\tw\n1,250\t0.08\n987\t0.07\n", json!([1250, 987])),
        ("v;w\n1.250;0,15\n980;0,08\n", json!([1250, 980])),
        ("v;w\n1,250;0,15\n980;0,08\n", json!([1.25, 980.0])),
        ("v;w\n1.250;0.15\n980;0.08\n", json!([1.25, 980.0])),
        ("v;w\n86.410;a\n1.204.330;b\n", json!([86410, 1204330])),
        ("v\tw\n1.250\ta\n2.375\tb\n", json!([1.25, 2.375])),
        ("v,w\n\"1,250\",a\n1.125,b\n", json!([1250.0, 1.125])),
        ("v,w\n\"1,5\",a\n\"2,250\",b\n", json!([1.5, 2.25])),
        ("v;w\n1 250,50;a\n87,25;b\n12\u{202f}400;c\n", json!([1250.5, 87.25, 12400.0])),
        ("v;w\n1'250.50;a\n-1,5E+02;b\n", json!([1250.5, -150.0])),
        // Each column goes by its own values where they disagree.
        ("v;w\n1,250;52.52\n0,5;13.405\n", json!([1.25, 0.5])),
        // Not numbers.
        ("v,w\n\"1,2\",0.5\n3,1.5\n", json!(["1,2", "3"])),
        ("v;w\n555 123 456;a\n601 000 111;b\n", json!(["555 123 456", "601 000 111"])),
        ("v;w\n192.168.100.200;a\n10.100.100.100;b\n", json!(["192.168.100.200", "10.100.100.100"])),
    ];
    for (file, expected) in cases {
        assert_eq!(Source::csv(file).column("v"), expected, "{file:?}");
    }
}

#[test]
fn each_file_has_its_own_decimal_mark() {
    let source = Source::csv("v;w\n1.250;0,5\n").and("u.tsv", "v\tw\n1.250\t0.5\n");
    assert_eq!(source.column("v"), json!([1250.0, 1.25]));
}

#[test]
fn a_late_value_overturns_the_mark_of_its_column() {
    let rows = "1,250;0.5\n".repeat(2000);
    let rows = Source::csv(format!("v;w\n{rows}0,75;0.5\n")).with(|options| options.block_bytes = 999).rows();
    assert_eq!((&rows[0]["v"], &rows[2000]["v"]), (&json!(1.25), &json!(0.75)));
}

#[test]
fn a_mark_is_looked_for_past_the_first_rows() {
    let rows = format!("{}\t1.250\t3\n", "x".repeat(40)).repeat(500);
    assert_eq!(Source::csv(format!("k\tv\tw\n{rows}y\t7\t0,5\n")).rows()[0]["v"], json!(1250));
}

#[test]
fn a_mark_that_nothing_shows_is_not_guessed() {
    for (file, mark) in [("v\tw\n2,500\ta\n830\tb\n", '.'), ("v;w\n2.500;a\n830;b\n", ',')] {
        let source = Source::csv(file);
        assert_eq!(source.doubt("v").unwrap().cause, Cause::DecimalMark);
        assert_eq!(source.clone().typed("v", "float").error().remedy(), Some(Remedy::DecimalSeparator));
        assert_eq!(
            source.with(|options| options.decimal_separator = Some(mark)).column("v"),
            json!([2500, 830])
        );
    }
    let lakhs = Source::csv("v|w\n1,23,456.5|a\n2,500|b\n").with(|options| options.thousands = Some(','));
    assert_eq!(lakhs.column("v"), json!([123456.5, 2500.0]));
}

/// Each length up to 17 has its place in the words that the quick readers load.
#[test]
fn numbers_of_every_length_are_read_exactly() {
    let mut random = fastrand::Rng::with_seed(4);
    let mut number = |has_mark: bool| {
        let digits = random.u32(1..16);
        let mut text = format!("{:01$}", random.u64(1..10_u64.pow(digits)), digits as usize);
        let whole = if has_mark { random.usize(..text.len()) } else { text.len() };
        let fraction = text.split_off(whole);
        let (sign, whole) = (if random.bool() { "-" } else { "" }, text.parse::<u64>().unwrap_or(0));
        format!("{sign}{whole}{}{fraction}", if has_mark { "." } else { "" })
    };
    let rows: Vec<_> = (0..4000).map(|row| (number(row % 5 != 4), number(false))).collect();
    let floats: Vec<f64> = rows.iter().map(|row| row.0.parse().unwrap()).collect();
    let integers: Vec<i64> = rows.iter().map(|row| row.1.parse().unwrap()).collect();
    let file: String = rows.iter().map(|(float, integer)| format!("{float};{integer}\n")).collect();
    for file in [file.clone(), file.replace('.', ",")] {
        let source = Source::csv(format!("v;w\n{file}"));
        assert_eq!((source.column("v"), source.column("w")), (json!(floats), json!(integers)));
    }
}

#[test]
fn a_late_value_that_only_looks_like_a_long_number_is_none() {
    for odd in ["012345678", "-012345678", "1.2345.678", "1234-56789", "--12345678", "12345678x"] {
        for usual in ["123456789", "1234.56789"] {
            let source = Source::csv(format!("v;w\n{}{odd};a\n", format!("{usual};a\n").repeat(30_000)));
            assert_eq!(source.column("v")[30_000], json!(odd));
        }
    }
}

#[test]
fn decimals_keep_every_digit_or_are_refused() {
    let read = |file: &str| Source::csv(file).typed("v", "DECIMAL(20, 2)");
    assert_eq!(
        read("v,w\n12345678901234567.89,a\n-.5,b\n\"1,200.100\",c\n1e-2,d\nNA,e\n7,f\n").column("v"),
        json!(["12345678901234567.89", "-0.50", "1200.10", "0.01", null, "7.00"])
    );
    assert_eq!(read("v;w\n1.200;0,5\n0,1;1\n").column("v"), json!(["1200.00", "0.10"]));
    assert_eq!(
        Source::json("{\"v\":0.1}\n{\"v\":\"2\"}").typed("v", "decimal(3,1)").column("v"),
        json!(["0.1", "2.0"])
    );
    for value in ["0.125", "1e18", "NaN", "1.2.3"] {
        let message = read(&format!("v,w\n1,a\n{value},b\n")).error().to_string();
        assert!(message.contains("line 3") && message.contains("decimal(20,2)"), "{message}");
    }
}

#[test]
fn dates_and_times_are_read_as_mail_logs_and_people_write_them() {
    let cases = [
        ("Tue, 16 Apr 2024 09:30:00 +0200", "2024-04-16 07:30:00Z"),
        ("Tue, 16 Apr 2024 09:30:00 GMT", "2024-04-16 09:30:00Z"),
        ("16/Apr/2024:09:30:00 -0700", "2024-04-16 16:30:00Z"),
        ("Tue Apr 16 09:30:00 +0000 2024", "2024-04-16 09:30:00Z"),
        ("Sat Apr  6 09:30:00 2024", "2024-04-06 09:30:00"),
        ("2024-04-16 09:30:00 +0000 UTC", "2024-04-16 09:30:00Z"),
        ("Tuesday, April 16th, 2024", "2024-04-16"),
        ("02.01.2024", "2024-01-02"),
        ("9:05", "09:05:00"),
        ("9:05:01.25 PM", "21:05:01.250"),
    ];
    for (written, expected) in cases {
        assert_eq!(Source::csv(format!("k,v\na,\"{written}\"\n")).column("v"), json!([expected]));
    }
}

#[test]
fn dotted_dates_do_not_show_the_order_of_others() {
    let source = Source::csv("v;n\n13.01.2024;1\n").and("u.csv", "v,n\n03/04/2024,2\n");
    assert_eq!(source.doubt("v").unwrap().cause, Cause::DayOrMonth);
}

#[test]
fn a_date_format_means_what_it_says() {
    let read = |value: &str, format: &str| {
        Source::csv(format!("v,n\n{value},1\n"))
            .with(|options| options.date_formats = vec![format.into()])
            .column("v")
    };
    assert_eq!(read("03/22/21", "%m/%d/%y"), json!(["2021-03-22"]));
    assert_eq!(read("03/22/21", "%m/%d/%Y"), json!(["03/22/21"]));
    assert_eq!(read("Mar 2021", "%b %Y"), json!(["2021-03-01"]));
    assert_eq!(read("22.03.21 10h05 +0100", "%d.%m.%y %Hh%M %z"), json!(["2021-03-22 09:05:00Z"]));
}

#[test]
fn json_strings_are_numbers_or_null_among_numbers() {
    let read = |values: &[&str]| {
        Source::json(values.iter().map(|value| format!("{{\"v\":{value}}}\n")).collect::<String>())
            .column("v")
    };
    assert_eq!(read(&["9", "\"N/A\"", "\"31\""]), json!([9, null, 31]));
    assert_eq!(read(&["\"2\"", "\"9.5\""]), json!([2.0, 9.5]));
    assert_eq!(read(&["[1]", "\"\""]), json!([[1], null]));
    assert_eq!(read(&["\"2\"", "\"17\"", "\"\""]), json!(["2", "17", ""]));
    assert_eq!(read(&["\"1e5\"", "\"true\""]), json!(["1e5", "true"]));
    assert_eq!(read(&["7", "\"007\""]), json!(["7", "\"007\""]));
}

#[test]
fn nested_keys_are_united_in_any_letter_case() {
    let source = Source::json("{\"u\":{\"Name\":\"ash\"}}\n").and("u.json", "{\"u\":{\"name\":\"elm\"}}\n");
    assert_eq!(source.column("u"), json!([{"Name": "ash"}, {"Name": "elm"}]));
    let both = Source::json("{\"u\":{\"e\":1}}\n{\"u\":{\"E\":2,\"e\":3}}\n");
    assert_eq!(both.column("u"), json!([{"e": 1}, {"e": 3, "E": 2}]));
}

#[test]
fn half_an_emoji_is_named_as_such() {
    let message = Source::json("{\"v\":\"fine\"}\n{\"v\":\"nice \\ud83d\"}\n").error().to_string();
    assert!(message.contains("line 2") && message.contains("surrogate"), "{message}");
}

#[test]
fn a_record_with_more_keys_than_there_can_be_columns_is_not_noted_whole() {
    let keys: Vec<String> = (0..100_500).map(|key| format!("\"k{key}\":1")).collect();
    let shape = Source::json(format!("{{{}}}\n", keys.join(","))).shape();
    assert!(shape.has_endless_keys() && shape.names().count() == 4096);
}
