//! Text that looks like numbers, dates or times is in doubt, and other text is not.

use chunkmill_scan::Cause::*;
use chunkmill_scan::Likeness::*;
use chunkmill_scan::Remedy;

use crate::source::Source;

/// A file whose column `v` has the values between the bars.
fn column(values: &str) -> Source {
    let rows: String = values.split('|').map(|value| format!("a\t{value}\n")).collect();
    Source::new("t.tsv", format!("k\tv\n{rows}")).with(|options| options.header = Some(true))
}

#[test]
fn each_cause_is_named_with_a_value_that_shows_it() {
    let cases = [
        ("9|--|14|--|--", Numbers, OddValue, "--"),
        ("1|none|none|none|2|none|none", Numbers, OddValue, "none"),
        ("15/01/2024|pending|20/10/2023", Dates, OddValue, "pending"),
        ("2024-01-15|0000-00-00|2024-02-01", Dates, OddValue, "0000-00-00"),
        ("9:05|closed|10:30", Times, OddValue, "closed"),
        ("$9.50|$1,200.00|-$35", Numbers, Unit, "$9.50"),
        ("5%|12%", Numbers, Unit, "5%"),
        ("3|<5|12", Numbers, Unit, "<5"),
        ("90 min|102 min", Numbers, Unit, "90 min"),
        ("1.2M|300K", Numbers, Unit, "1.2M"),
        ("9,50 €|(1.200,00 €)", Numbers, Unit, "9,50 €"),
        ("05|90|120", Numbers, LeadingZero, "05"),
        ("5|9|10|07", Numbers, LeadingZero, "07"),
        ("830|2,500|11,040", Numbers, DecimalMark, "2,500"),
        ("0.5|9007199254740993", Numbers, TooPrecise, "9007199254740993"),
        ("01/02/2024|03/04/2024", Dates, DayOrMonth, "01/02/2024"),
        ("13/02/2024|03/14/2024", Dates, DayOrMonth, "03/14/2024"),
        ("1/22/20|10/3/20", Dates, DateSpelling, "1/22/20"),
        ("31.01.24|01.02.24", Dates, DateSpelling, "31.01.24"),
        ("22-Jan-20|3-Feb-20", Dates, DateSpelling, "22-Jan-20"),
        ("Jan 2024|Feb 2024", Dates, DateSpelling, "Jan 2024"),
        ("1/22/2020 10:00 EST|1/23/2020 9:00 EST", Dates, DateSpelling, "1/22/2020 10:00 EST"),
        ("2024-03-30 12:00:00|2024-03-30T09:00:00Z", Dates, MixedZones, "2024-03-30T09:00:00Z"),
        ("9:45|26:10", Times, Duration, "26:10"),
    ];
    for (values, likeness, cause, value) in cases {
        let doubt = column(values).doubt("v").unwrap_or_else(|| panic!("no doubt about {values}"));
        assert_eq!((doubt.likeness, doubt.cause, doubt.value.as_str()), (likeness, cause, value), "{values}");
    }
    let doubt = column("9|--|14").doubt("v").unwrap();
    assert_eq!(
        doubt.to_string(),
        "v is text, though it looks like numbers, because of \"--\" (t.tsv, line 3)"
    );
    assert_eq!(doubt.remedy(), Some(Remedy::Null("--".into())));
}

#[test]
fn words_codes_and_typed_columns_are_not_in_doubt() {
    let cases = [
        "ash|birch|1984",
        "02134|90210|10001",
        "00420|0420|420|90000|00420",
        "+4930123456|+12125550100",
        "2024-01|2024-02",
        "2019-20|2020-21",
        "12A|7C|30F",
        "1.2.10|1.10.3",
        "10.0.0.1|10.0.0.2|192.168.100.200",
        "10 Downing Street|221 Baker Street",
        "Jan|Feb",
        "18-24|25-34|65+",
        "1|2|3",
    ];
    for values in cases {
        assert_eq!(column(values).doubt("v"), None, "{values}");
    }
    assert_eq!(column("9|--|14").typed("V", "text").doubt("v"), None);
}

#[test]
fn json_fields_are_in_doubt_as_columns_are() {
    let source = Source::json(
        "{\"a\":{\"n\":9},\"id\":\"9\",\"key\":\"41\",\"all\":[1,\"x\",2]}\n{\"a\":{\"n\":\"soon\"},\"id\":\"10\",\"key\":\"17\"}\n",
    );
    let causes = ["a.n", "id", "key", "all", "a"].map(|path| source.doubt(path).map(|doubt| doubt.cause));
    assert_eq!(causes, [Some(OddValue), Some(Quoted), None, Some(OddValue), None]);
}

#[test]
fn numbers_after_nothing_but_placeholders_raise_the_doubt() {
    let source = column(&format!("{}9|14", "--|".repeat(50))).with(|options| options.block_bytes = 1);
    assert_eq!(source.settle().unwrap().0.doubt(&["v"], &source.options).unwrap().cause, OddValue);
}
