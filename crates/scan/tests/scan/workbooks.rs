//! Sheets of Excel workbooks, as text.

use chunkmill_scan::{Error, Input, Layout, Precedent, ReadOptions};

use crate::archives::{find_in, zip};
use crate::compressed::records;

/// Each sheet has the attributes of its entry, and its XML. Style 1 is a date, and style 2 a duration.
fn workbook(sheets: &[(&str, &str)], shared: &str) -> Vec<u8> {
    let kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let link =
        |id, role, to: &str| format!(r#"<Relationship Id="r{id}" Type="{kind}/{role}" Target="{to}"/>"#);
    let (mut entries, mut links, mut parts) = (String::new(), String::new(), Vec::new());
    for (id, (attributes, xml)) in sheets.iter().enumerate() {
        entries += &format!(r#"<sheet {attributes} sheetId="{id}" r:id="r{id}"/>"#);
        links += &link(id, "worksheet", &format!("worksheets/{id}.xml"));
        parts.push((format!("xl/worksheets/{id}.xml"), format!("<worksheet>{xml}</worksheet>")));
    }
    let styles = r#"<cellXfs><xf numFmtId="0"/><xf numFmtId="14"/><xf numFmtId="46"/></cellXfs>"#;
    let fixed = [
        ("[Content_Types].xml", "<Types/>".to_owned()),
        (
            "_rels/.rels",
            format!("<Relationships>{}</Relationships>", link(0, "officeDocument", "xl/workbook.xml")),
        ),
        ("xl/_rels/workbook.xml.rels", format!("<Relationships>{links}</Relationships>")),
        ("xl/workbook.xml", format!(r#"<workbook xmlns:r="{kind}"><sheets>{entries}</sheets></workbook>"#)),
        ("xl/styles.xml", format!("<styleSheet>{styles}</styleSheet>")),
        ("xl/sharedStrings.xml", format!("<sst><si><t>{shared}</t></si></sst>")),
    ];
    parts.extend(fixed.map(|(name, xml)| (name.to_owned(), xml)));
    zip(&parts.iter().map(|(name, xml)| (name.as_str(), xml.as_bytes())).collect::<Vec<_>>())
}

/// A sheet from cells such as `B2=text`, `B3:1.5`, and `B4:45322:1` with a style.
fn sheet(cells: &[&str]) -> String {
    let cell = |cell: &&str| match (cell.split_once('='), &cell.split(':').collect::<Vec<_>>()[..]) {
        (Some((at, text)), _) => format!(r#"<c r="{at}" t="inlineStr"><is><t>{text}</t></is></c>"#),
        (None, parts) => {
            format!(r#"<c r="{}" s="{}"><v>{}</v></c>"#, parts[0], parts.get(2).unwrap_or(&"0"), parts[1])
        }
    };
    format!(
        r#"<dimension ref="A1"/><sheetData><row>{}</row></sheetData>"#,
        cells.iter().map(cell).collect::<String>()
    )
}

fn choose(book: &[u8], options: &ReadOptions) -> Result<Input, Error> {
    find_in("t.xlsx", book, "t.xlsx", options).map(|mut found| found.inputs.remove(0))
}

#[test]
fn a_sheet_is_the_csv_of_its_stored_values() {
    let cells = [
        &["B1=Sales of 2024"][..],
        &["B3=item", "C3=units", "D3=day", "E3=took"],
        &["B4=ash, \"young\"", "C4:12", "D4:45322:1", "E4:1.25:2"],
        &["B5=a;b;c;d;e;f", "C5:0.30000000000000004", "D5:45322.5:1", "H5:"],
        &["C7:1e21", "E7:0.5:1"],
    ];
    let book = workbook(&[(r#"name="Sales""#, &sheet(&cells.concat()))], "");
    let mut options = ReadOptions::default();
    (options.delimiter, options.encoding) = (Some(b';'), Some("utf-16le".into()));
    let zipped = find_in("t.zip", &zip(&[("t.xlsx", &book)]), "t.zip", &options).unwrap().inputs.remove(0);
    for input in [choose(&book, &options).unwrap(), zipped] {
        let layout = Layout::sniff(&input, &options, Precedent::default()).unwrap();
        assert_eq!(layout.names(), ["item", "units", "day", "took"]);
        assert_eq!(
            records(&input, &options).unwrap(),
            [
                r#""ash, ""young""",12,2024-01-31,30:00:00"#,
                "a;b;c;d;e;f,0.30000000000000004,2024-01-31 12:00:00,",
                ",1e21,,12:00:00"
            ]
        );
    }
}

#[test]
fn the_only_visible_sheet_with_data_needs_no_choosing() {
    let (filled, empty) = (sheet(&["A1=n", "A2:1"]), sheet(&[]));
    let mut sheets = vec![
        (r#"name="Cover""#, &*empty),
        (r#"name="Old" state="hidden""#, &filled),
        (r#"name="2024""#, &filled),
    ];
    let chosen = |sheets: &[(&str, &str)], wanted: Option<&str>| {
        let mut options = ReadOptions::default();
        options.sheet = wanted.map(String::from);
        let input = choose(&workbook(sheets, ""), &options);
        input.map_or_else(|error| error.to_string(), |input| input.sheet().unwrap().to_owned())
    };
    assert_eq!(chosen(&sheets, None), "2024");
    sheets.push((r#"name="1""#, &filled));
    assert_eq!(chosen(&sheets, None), "t.xlsx has several sheets with data: 2024, 1");
    assert_eq!([Some("old"), Some("3"), Some("1")].map(|it| chosen(&sheets, it)), ["Old", "2024", "1"]);
    assert_eq!(chosen(&sheets, Some("5")), "t.xlsx has no sheet '5', but these: Cover, Old, 2024, 1");
}

#[test]
fn a_workbook_that_would_not_fit_is_refused_before_it_is_opened() {
    let (long, mut options) = ("x".repeat(200_000), ReadOptions::default());
    options.decoder_bytes = 100_000;
    let shared = workbook(&[(r#"name="a""#, &sheet(&["A1=n"]))], &long);
    assert!(matches!(choose(&shared, &options), Err(Error::Memory { .. })));
    options.max_record_bytes = 100_000;
    let inline = workbook(&[(r#"name="a""#, &sheet(&[&format!("A1={long}")]))], "");
    assert!(choose(&inline, &options).unwrap_err().to_string().contains("a cell is longer"));
}

#[test]
fn a_changed_byte_in_a_sheet_is_noticed() {
    let sheets = [(r#"name="a""#, &*sheet(&[])), (r#"name="b""#, &sheet(&["A1=n", "A2:7777"]))];
    let mut book = workbook(&sheets, "");
    let digit = book.windows(4).position(|bytes| bytes == b"7777").unwrap();
    book[digit] = b'8';
    assert!(choose(&book, &ReadOptions::default()).unwrap_err().to_string().contains("checksum"));
}
