//! Which lines of a file are rows, and which name the columns.

use chunkmill_scan::{Error, Fault, Kernel, ReadOptions, Reader, WHOLE_FILE};
use serde_json::json;

use crate::source::{Source, knowing};
use crate::{layout, options};

/// The names and the rows, with `|` between fields and ` / ` between rows.
fn read(name: &str, file: &str, options: &ReadOptions) -> Result<String, Error> {
    let layout = crate::try_layout(name, file.as_bytes(), options)?;
    let mut lines = vec![layout.names().join("|")];
    let mut reader = Reader::new(options.clone().into());
    reader.start(layout.clone(), WHOLE_FILE)?;
    while let Some(block) = reader.next_block()? {
        for row in 0..block.len() {
            let fields: Vec<_> = (0..).map_while(|column| block.field(row, column)).collect();
            lines.push(if layout.dialect().is_some() { fields.join("|") } else { block.record(row).into() });
        }
    }
    Ok(lines.join(" / "))
}

/// The same at every block size, with a fault as its line and cause.
#[track_caller]
fn table(name: &str, file: &str, change: impl Fn(&mut ReadOptions)) -> Result<String, (u64, Fault)> {
    let outcome = |block_bytes| {
        let mut options = options(Kernel::Portable, block_bytes);
        change(&mut options);
        read(name, file, &options).map_err(|error| match error {
            Error::Broken { place, fault } => (place.line, fault),
            other => panic!("{other}"),
        })
    };
    let whole = outcome(1 << 16);
    (1..file.len().min(80)).for_each(|size| assert_eq!(outcome(size), whole, "{file:?} in blocks of {size}"));
    whole
}

#[track_caller]
fn check(name: &str, cases: &[(&str, &str)]) {
    for (file, expected) in cases {
        assert_eq!(table(name, file, |_| {}).as_deref(), Ok(*expected), "{file:?}");
    }
}

#[test]
fn years_dates_and_positions_can_name_columns() {
    check(
        "t.csv",
        &[
            ("land,2020,2021\nA,14.5,15\nB,7,8\n", "land|2020|2021 / A|14.5|15 / B|7|8"),
            ("land,1990,2000,2019\nA,1,2,3\n", "land|1990|2000|2019 / A|1|2|3"),
            ("id,2020\n1,5\n2,6\n", "id|2020 / 1|5 / 2|6"),
            ("land,2024-01-01,2024-02-01\nA,1,2\n", "land|2024-01-01|2024-02-01 / A|1|2"),
            (",0,1\n0,0.25,1.5\n1,3.5,4\n", "c1|0|1 / 0|0.25|1.5 / 1|3.5|4"),
            (",0\n0,7\n1,9\n", "c1|0 / 0|7 / 1|9"),
            ("0,1,2\n0.25,1.5,0.5\n", "0|1|2 / 0.25|1.5|0.5"),
            ("nm,400,450,520\n1,0.1,0.2,0.1\n", "nm|400|450|520 / 1|0.1|0.2|0.1"),
            ("0,1\nash,5\n", "0|1 / ash|5"),
            ("k,25%,50%\na,1,2\n", "k|25%|50% / a|1|2"),
            ("k,Jan 2024\na,$5\n", "k|Jan 2024 / a|$5"),
            (",Shares,\nk,a,b\nx,1%,2%\n", "k|a|b / x|1%|2%"),
            ("id,x,y,1\n1,2,3,4\n", "id|x|y|1 / 1|2|3|4"),
        ],
    );
}

#[test]
fn a_first_row_like_the_others_is_data() {
    check(
        "t.csv",
        &[
            ("ash,1990,2000\nelm,1985,2011\n", "c1|c2|c3 / ash|1990|2000 / elm|1985|2011"),
            ("1,2,3\n4,5,6\n", "c1|c2|c3 / 1|2|3 / 4|5|6"),
            ("0,1\n0.5,1.5\n", "c1|c2 / 0|1 / 0.5|1.5"),
            ("ash,1999\nelm,25\n", "c1|c2 / ash|1999 / elm|25"),
            ("ash,--,3\nelm,4,5\n", "c1|c2|c3 / ash|--|3 / elm|4|5"),
            ("08:00:05,open\n08:14:30,close\n", "c1|c2 / 08:00:05|open / 08:14:30|close"),
            (
                "10.0.0.1,up\n10.0.0.20,up\n10.1.0.3,down\n",
                "c1|c2 / 10.0.0.1|up / 10.0.0.20|up / 10.1.0.3|down",
            ),
            ("a@x.org,A\nb@y.org,B\nc@z.org,C\n", "c1|c2 / a@x.org|A / b@y.org|B / c@z.org|C"),
            ("1/22/20,a\n1/23/20,b\n10/1/20,c\n", "c1|c2 / 1/22/20|a / 1/23/20|b / 10/1/20|c"),
            ("a,$5\nb,$17\n", "c1|c2 / a|$5 / b|$17"),
            ("q1,q2\nyes,no\nno,no\n", "q1|q2 / yes|no / no|no"),
        ],
    );
}

#[test]
fn separators_inside_values_make_no_columns() {
    check(
        "t.csv",
        &[
            ("1,Bay,sea|boats\n2,Top,snow|rope\n", "c1|c2|c3 / 1|Bay|sea|boats / 2|Top|snow|rope"),
            ("ash;1,5\nelm;2,25\n", "c1|c2 / ash|1,5 / elm|2,25"),
            (
                "styles\njazz\nfolk;rock\nsoul;funk\npop;punk\n",
                "styles / jazz / folk;rock / soul;funk / pop;punk",
            ),
            ("Our trees\nname;kind\nash;tall\nelm;wide\n", "name|kind / ash|tall / elm|wide"),
        ],
    );
    let piped = Source::csv("styles\nfolk|rock\nsoul|funk\n");
    assert_eq!(piped.column("styles"), json!(["folk|rock", "soul|funk"]));
}

#[test]
fn titles_and_comments_are_no_rows() {
    check(
        "t.csv",
        &[
            ("# logger 7, north\nt,v\n0,1\n1,2\n", "t|v / 0|1 / 1|2"),
            ("#logger 7,north\nt,v\n0,1\n1,2\n", "t|v / 0|1 / 1|2"),
            ("# trees, by name\nname,kind\nash,tall\n", "name|kind / ash|tall"),
            ("t,v\n0,3\n#cleaned\n1,4\n", "t|v / 0|3 / 1|4"),
            ("# gauge\nt,v\n0,3\n# dry,\"very\n1,4\n# wet, cold\n2,5\n", "t|v / 0|3 / 1|4 / 2|5"),
            ("# t,v\n0,1\n1,2\n", "# t|v / 0|1 / 1|2"),
            ("##format\n#at,v\n0,1\n", "#at|v / 0|1"),
            ("#,name\n1,ash\n", "#|name / 1|ash"),
            ("# colours\nhex,n\n#fff,1\nred,2\n", "hex|n / #fff|1 / red|2"),
            (
                "\"Origin\",\"x\",\n\n\"Updated\",\"2024-02-01\",\n\n\"A\",\"B\",\"2001\",\"2002\",\n\"a\",\"b\",\"1.5\",\"2\",\n\"c\",\"d\",\"\",\"3\",\n",
                "A|B|2001|2002 / a|b|1.5|2 / c|d||3",
            ),
        ],
    );
    let cut = table("t.csv", "hex,n\n#fff,1\n#000\n", |_| {});
    assert_eq!(cut, Err((3, Fault::FieldCount { expected: 2, found: 1 })));
    let long = format!("{}t,v\n0,1\n", "## about this file\n".repeat(3000));
    assert_eq!(table("t.csv", &long, |_| {}).unwrap(), "t|v / 0|1");
}

#[test]
fn a_given_comment_runs_to_the_end_of_its_line() {
    let file = "%a,b\nk,v % names\n\"5%\",1 % one, two\n  % alone\nx,\"2\" %\"\ny,3\n";
    let read = table("t.csv", file, |options| options.comment = Some(b'%'));
    assert_eq!(read.unwrap(), "k|v / 5%|1 / x|2 / y|3");
}

#[test]
fn a_header_that_comes_again_is_no_row() {
    check(
        "t.csv",
        &[
            ("k,v\na,1\nk,v\nb,2\n", "k|v / a|1 / b|2"),
            ("\u{feff}k,v\r\na,x\r\n\u{feff}k,v\r\nb,y\r\n\r\nk,v\r\n", "k|v / a|x / b|y"),
            ("v\n1\nv\n2\n", "v / 1 / 2"),
            ("word\nsome\nword\n", "word / some / word"),
        ],
    );
}

#[test]
fn a_short_header_leaves_out_the_row_names() {
    check(
        "t.txt",
        &[
            ("\"h\"\t\"m\"\n\"p1\"\t12\t30\n\"p2\"\t15\t42\n", "c1|h|m / p1|12|30 / p2|15|42"),
            ("\"h\" \"kind\"\n\"1\" 12 \"a b\"\n\"2\" 15 \"c\"\n", "c1|h|kind / 1|12|a b / 2|15|c"),
            ("h\tm\np1\t12\t30\np2\t15\t42\n", "c1|h|m / p1|12|30 / p2|15|42"),
        ],
    );
    assert_eq!(
        table("t.csv", "k,v\na,1,5\nb,2,5\n", |_| {}),
        Err((2, Fault::FieldCount { expected: 2, found: 3 }))
    );
}

#[test]
fn a_row_of_units_is_refused_until_it_is_settled() {
    for units in ["s,m,l/s", ",kg,", "UTC,(m),(m)"] {
        let file = format!("t,d,f\n{units}\n0,9.5,2\n10,10,3\n");
        assert_eq!(table("t.csv", &file, |_| {}), Err((2, Fault::SecondHeader)), "{units}");
        let rows = |count| table("t.csv", &file, |options| options.header_rows = Some(count)).unwrap();
        assert_eq!(rows(2), "t|d|f / 0|9.5|2 / 10|10|3");
        assert_eq!(rows(1).matches(" / ").count(), 3);
    }
    check("t.csv", &[("k,a,b\nx,none,none\ny,1,2\nz,3,4\n", "k|a|b / x|none|none / y|1|2 / z|3|4")]);
}

#[test]
fn totals_and_notes_below_a_table_are_refused_until_they_are_settled() {
    let body = "k,n,w\nquay,12,1.5\nmill,7,2\nyard,21,3\n";
    let note = |text: &str| Fault::Footer(text.into());
    let cases = [
        ("Total,40,6.5\n", 5, Fault::Totals),
        (",40,6.5\n,,\n", 5, Fault::Totals),
        ("All branches,40,2.2\n", 5, Fault::Totals),
        ("TOTAL:,41,\n,,\nSource: our books,,", 5, Fault::Totals),
        (",,\nSource: our books,,\nthanks,,\n", 6, note("Source: our books")),
    ];
    for (below, line, fault) in cases {
        let file = format!("{body}{below}");
        assert_eq!(table("t.csv", &file, |_| {}), Err((line, fault)), "{below:?}");
        let lines = below.lines().filter(|line| *line != ",,").count();
        let rows = |count| table("t.csv", &file, |options| options.footer = Some(count)).unwrap();
        assert_eq!(rows(lines), "k|n|w / quay|12|1.5 / mill|7|2 / yard|21|3");
        assert_eq!(rows(0).matches(" / ").count(), 3 + lines);
    }
    assert_eq!(table("t.csv", "id,k\n1,a\n2,b\nPrinted today,\n", |_| {}), Err((4, note("Printed today"))));
    assert_eq!(
        table("t.csv", "id,k\n1,a\n(1 row)\n", |options| options.footer = Some(1)).unwrap(),
        "id|k / 1|a"
    );
    for rows in
        ["dock,,\n", "New dock,,\n", "Total Recall,4,6\n", "all,41,7\n", "Total,1,1\ndock,2,2\nTotal,3,3\n"]
    {
        assert!(table("t.csv", &format!("{body}{rows}"), |_| {}).is_ok(), "{rows:?}");
    }
}

#[test]
fn a_footer_is_found_however_a_long_file_is_cut() {
    let file = format!("k,n\n{}Total,9\n\n", "quay,1\n".repeat(3000));
    let options = options(Kernel::Portable, 1000);
    let (layout, size) = (layout("t.csv", file.as_bytes(), &options), file.len() as u64);
    for cut in (size - 20..size).chain(size - 4110..size - 4090).chain([100]) {
        let mut reader = Reader::new(options.clone().into());
        let mut read = |range| {
            reader.start(layout.clone(), range)?;
            while reader.next_block()?.is_some() {}
            Ok::<(), Error>(())
        };
        let error = read(cut..u64::MAX).and_then(|()| read(0..cut)).unwrap_err();
        assert!(
            matches!(error, Error::Broken { place, fault: Fault::Totals } if place.line == 3002),
            "cut at {cut}"
        );
    }
}

#[test]
fn short_rows_are_padded_when_asked() {
    let pad = |options: &mut ReadOptions| options.null_padding = true;
    let file = "id,a,b\n1\n2,5\n3,7,8\n4,\"x\"\n";
    assert_eq!(table("t.csv", file, pad).unwrap(), "id|a|b / 1|| / 2|5| / 3|7|8 / 4|x|");
    assert_eq!(Source::csv(file).with(pad).column("b"), json!([null, null, 8, null]));
}

#[test]
fn columns_may_be_set_apart_by_spaces() {
    check(
        "t.dat",
        &[
            ("  1.50   20.25   3\n 13.75    4.50  12 \n\n", "c1|c2|c3 / 1.50|20.25|3 / 13.75|4.50|12"),
            ("# made up, all\nname   n\r\n\"a b\"  1\r\nc     22\r\n", "name|n / a b|1 / c|22"),
            ("full name\nAnn Lee\nBo Wu\n", "full name / Ann Lee / Bo Wu"),
            ("due on\n16 Apr 2024\n17 Apr 2024\n", "due on / 16 Apr 2024 / 17 Apr 2024"),
            ("run time\n90 min\n102 min\n", "run time / 90 min / 102 min"),
        ],
    );
    check("t.csv", &[("the flight\nApollo 11\nApollo 12\n", "the flight / Apollo 11 / Apollo 12")]);
    let spaces = |file| table("t.csv", file, |options| options.delimiter = Some(b' ')).unwrap();
    assert_eq!(spaces("a   b\nx  y\n"), "a|b / x|y");
    assert_eq!(spaces("a b c\nx  z\nx y z\n"), "a|b|c / x||z / x|y|z");
    assert_eq!(Source::new("t.dat", " x   y\n 1  -2.5\n10  30\n").column("y"), json!([-2.5, 30.0]));
}

#[test]
fn a_plain_log_is_its_lines() {
    let logs = [
        ("a.log", "starting up\nready, at last\nbye\n"),
        ("a.log.1", "starting\nready\n"),
        ("a.txt", "[Sun Dec 04 04:47:44 2005] [notice] ok\n[Sun Dec 04 04:47:45 2005] [error] a, b\n"),
        ("-", "2024-01-01 10:00:00,123 INFO up\n2024-01-01 10:00:01,500 WARN slow\n"),
        (
            "-",
            "::1 - - [10/Oct/2000:13:55:36 -0700] \"GET /\" 200\n::1 - - [10/Oct/2000:13:55:37 -0700] \"GET /a\" 404\n",
        ),
    ];
    for (name, file) in logs {
        assert_eq!(
            Source::new(name, file).column("raw"),
            json!(file.lines().collect::<Vec<_>>()),
            "{file:?}"
        );
    }
    check(
        "a.log",
        &[
            ("at,ms\n9:00,5\n", "at|ms / 9:00|5"),
            ("9:00,GET,5\n9:01,PUT,6\n", "c1|c2|c3 / 9:00|GET|5 / 9:01|PUT|6"),
        ],
    );
}

#[test]
fn single_quotes_quote_where_all_text_has_them() {
    check(
        "t.csv",
        &[
            ("'id','bird'\n1,'wren, ''common'''\n'2','\"heron'\n", "id|bird / 1|wren, 'common' / 2|\"heron"),
            ("'tis,n\nrock 'n' roll,1\n", "'tis|n / rock 'n' roll|1"),
        ],
    );
}

#[test]
fn backslashes_outside_quotes_escape_only_in_dumps() {
    let read = |file| table("t.csv", file, |options| options.backslash_escapes = true).unwrap();
    assert_eq!(read("a,b\n\"x \\\"y\\\"\",D:\\new\\\nC:\\,1\n"), "a|b / x \"y\"|D:\\new\\ / C:\\|1");
    assert_eq!(read("a,b\nx\\,y,1\nz\\tw,2\n"), "a|b / x,y|1 / z\tw|2");
}

#[test]
fn names_are_normalized_when_asked() {
    let read = table("t.csv", "Unit Price ($),Café,2nd,名前,%\n1,2,3,4,5\n", |options| {
        options.normalize_names = true
    });
    assert_eq!(read.unwrap(), "unit_price|cafe|_2nd|名前|c5 / 1|2|3|4|5");
}

#[test]
fn declared_columns_go_by_name_where_the_header_has_moved_them() {
    let read = |file| {
        let declare = |options: &mut ReadOptions| {
            (options.names, options.only_declared) = (vec!["id".into(), "error".into(), "n".into()], true);
            options.declared = options.names.clone();
        };
        let source = Source::csv(file).with(declare);
        let (shape, mut projection) = (source.shape(), knowing(&source.shape()));
        (projection.columns, projection.is_whole) = (shape.columns(&source.options), true);
        json!(source.scan(projection).unwrap())
    };
    assert_eq!(read("id,n\n1,5\n"), json!([{"id": 1, "n": 5}]));
    assert_eq!(read("n,secret,ID\n5,x,1\n"), json!([{"ID": 1, "n": 5}]));
    assert_eq!(read("a,b,c,d\n1,x,5,y\n"), json!([{"id": 1, "error": "x", "n": 5}]));
}

#[test]
fn a_json_document_may_break_its_lines_anywhere() {
    for file in [
        "{\"f\":[{\"id\":1},\n{\"id\":2}]}",
        "{\"f\": [\n{\"id\":1},\n{\"id\":2}\n]}\n",
        "{\"f\":[{\"id\":1}\n,{\"id\":2}]}",
        "{\n\n\"f\":[{\"id\":1},{\"id\":2}]}",
    ] {
        assert_eq!(Source::new("t.geojson", file).column("f"), json!([[{"id": 1}, {"id": 2}]]), "{file:?}");
    }
}

#[test]
fn bytes_that_their_encoding_lacks_are_an_error_on_their_line() {
    let with =
        |label: &str, file: &[u8]| Source::csv(file).with(|options| options.encoding = Some(label.into()));
    let cases: [(&str, &[u8], &str); 4] = [
        ("cp932", b"k,v\n1,\x82\xa0\n2,x\x81\n3,y\n", "t.csv, line 3: the text is not valid Shift_JIS"),
        ("euc_kr", b"k,v\n1,caf\xe9\n", "t.csv, line 2: the text is not valid EUC-KR"),
        ("utf-8", b"\xff\xfek\0\n\x001\0\n\x002", "t.csv, line 3: the text is not valid UTF-16LE"),
        ("ascii", b"k,v\n1,caf\xe9\n", "t.csv, line 2: the text is not valid UTF-8"),
    ];
    for (label, file, message) in cases {
        assert_eq!(with(label, file).error().to_string(), message);
    }
    let names: [(&str, &[u8]); 5] = [
        ("cp437", b"v\n\x82\n"),
        ("latin-1", b"v\n\xe9\n"),
        ("utf-8-sig", b"\xef\xbb\xbfv\n\xc3\xa9\n"),
        ("utf16", b"v\0\n\0\xe9\0"),
        ("mac_roman", b"v\n\x8e\n"),
    ];
    for (label, file) in names {
        assert_eq!(with(label, file).column("v"), json!(["é"]), "{label}");
    }
}
