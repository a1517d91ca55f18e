//! One table, saved in the ways that people save it, reads the same.

use crate::harness::{Folder, gzip, lines};

const CLEAN: &str = "tree,height,note\nash,3.5,\"young, thin\"\nbirch,12.0,\ncedar,40.25,old\n";

fn utf16(text: &str) -> Vec<u8> {
    "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect()
}

#[test]
fn every_dialect_gives_the_clean_rows() {
    let semicolons = "tree;height;note\nash;3,5;young, thin\nbirch;12;\ncedar;40,25;old\n";
    let tabs = "tree\theight\tnote\nash\t3.5\tyoung, thin\nbirch\t12\t\ncedar\t40.25\told\n";
    let mut members = gzip(&CLEAN[..22]);
    members.extend(gzip(""));
    members.extend(gzip(&CLEAN[22..]));
    let frames = [&CLEAN[..22], &CLEAN[22..]].map(|part| zstd::encode_all(part.as_bytes(), 1).unwrap());
    let folder = Folder::with([
        ("bom.csv", format!("\u{feff}{CLEAN}").into_bytes()),
        ("crlf.csv", CLEAN.replace('\n', "\r\n").into()),
        ("cr.csv", CLEAN.replace('\n', "\r").into()),
        ("mixed.csv", CLEAN.replacen('\n', "\r\n", 2).into()),
        ("unended.csv", CLEAN.trim_end().into()),
        ("blank.csv", format!("\n\n{}\n,,\n", CLEAN.replace("birch", "\n,,\nbirch")).into()),
        ("title.csv", format!("Trees of the park\nMeasured in May\n\n{CLEAN}").into()),
        ("spaces.csv", "tree, height, note\nash, 3.5,\"young, thin\"\nbirch, 12, \ncedar, 40.25, old\n".into()),
        ("case.csv", CLEAN.replace("tree,height", "TREE, Height ").into()),
        ("order.csv", "note,tree,height\n\"young, thin\",ash,3.5\n,birch,12\nold,cedar,40.25\n".into()),
        ("semicolons.csv", semicolons.into()),
        ("declared.csv", format!("sep=;\r\n{semicolons}").into()),
        ("pipes.txt", tabs.replace('\t', "|").into()),
        ("tabs.csv", tabs.into()),
        ("wide.tsv", utf16(tabs)),
        ("members.csv.gz", members),
        ("misnamed.csv", gzip(CLEAN)),
        ("frames.csv.zst", frames.concat()),
        (
            "lines.json",
            "{\"tree\":\"ash\",\"height\":3.5,\"note\":\"young, thin\"}\r\n\n{\"height\":12,\"tree\":\"birch\"}\n\
             {\"Tree\":\"ced\\u0061r\",\"height\":4025e-2,\"note\":\"old\"}"
                .into(),
        ),
        (
            "array.json",
            "[\n {\"tree\": \"ash\", \"height\": 3.5,\n  \"note\": \"young, thin\"},\n {\"tree\": \"birch\", \
             \"height\": 12, \"note\": null},\n {\"tree\": \"cedar\", \"height\": 40.25, \"note\": \"old\"}\n]"
                .into(),
        ),
    ]);
    let names = folder.names("");
    let query =
        |source: &str| format!("SELECT tree AS tree, height AS height, note AS note FROM '{source}';");
    assert_eq!(
        folder.sql(&names.iter().map(|name| query(name)).collect::<String>()),
        CLEAN.repeat(names.len())
    );

    let together = folder.sql("SELECT tree, count(*) AS n, max(height) AS h FROM '*' GROUP BY 1 ORDER BY 1");
    let count = names.len();
    assert_eq!(
        together.to_lowercase(),
        format!("tree,n,h\nash,{count},3.5\nbirch,{count},12.0\ncedar,{count},40.25\n")
    );
}

#[test]
fn odd_headers_lose_no_column_and_no_row() {
    let folder = Folder::with([
        ("none.csv", "ash,3\nbirch,4\n"),
        ("repeats.csv", "id,v,v,,w\n1,2,3,4,5\n"),
        ("parts/a.csv", "cedar,5\n"),
        ("parts/b.csv", "tree,height\nash,3\n"),
    ]);
    assert_eq!(folder.sql("SELECT * FROM 'none.csv'"), "c1,c2\nash,3\nbirch,4\n");
    assert_eq!(folder.sql("SELECT * FROM 'repeats.csv'"), "id,v,v_1,c4,w\n1,2,3,4,5\n");
    assert_eq!(folder.sql("SELECT * FROM 'parts' ORDER BY 1"), "tree,height\nash,3\ncedar,5\n");
}

#[test]
fn stray_quotes_are_literal_where_they_can_be() {
    let late = lines(30_000, |id| format!("{id}\tplain"));
    let folder = Folder::with([
        ("inches.csv", "item,n\npipe 3\" wide,1\nhose 12\",2\n".to_owned()),
        ("tabs/quoted.tsv", "id\titem\n-1\t\"a\tb\"\n".to_owned()),
        ("tabs/late.tsv", format!("id\titem\n{late}-2\t\"Tall\" ladder\n-3\t\"open\n-4\tlast\n")),
        ("late.csv", format!("id,item\n{}-2,\"Tall\" ladder\n", late.replace('\t', ","))),
    ]);
    let items = |query| folder.run(&["sql", query, "--format", "lines"]).ok();
    assert_eq!(items("SELECT item FROM 'inches.csv'"), "pipe 3\" wide\nhose 12\"\n");
    assert_eq!(
        items("SELECT item FROM 'tabs' WHERE id < 0 ORDER BY id DESC"),
        "a\tb\n\"Tall\" ladder\n\"open\nlast\n"
    );
    folder
        .run(&["sql", "SELECT count(*) FROM 'late.csv'"])
        .ends(1, &["late.csv, line 30002", "closing quote"]);
}

#[test]
fn quoted_lines_that_look_like_rows_survive_splitting() {
    let note = lines(20, |row| format!("{row},looks like a row"));
    let folder =
        Folder::with([("t.csv", format!("id,note\n{}", lines(9000, |id| format!("{id},\"{note}0,\""))))]);
    for threads in ["1", "7"] {
        let run = |query| folder.run(&["sql", query, "--threads", threads]).ok();
        let length = note.len() + 2;
        assert_eq!(
            run("SELECT count(*) n, min(length(note)) l FROM 't.csv'"),
            format!("n,l\n9000,{length}\n")
        );
        assert_eq!(run("SELECT id FROM 't.csv'"), format!("id\n{}", lines(9000, |id| id.to_string())));
    }
}

#[test]
fn flags_and_options_override_the_sniffer() {
    let folder = Folder::with([
        ("colons.txt", &b"junk\nmore junk\na:b\n1:-\n2:7\n"[..]),
        ("dump.tsv", b"1\ta\\tb\\nc\n2\t\\N\n"),
        ("latin.csv", b"name,n\ncaf\xe9,1\n"),
        ("years.csv", b"name,2023\nash,5\n"),
        ("words.csv", b"ash,old\nbirch,new\n"),
        ("log.dat", b"{\"a\":1} and more\n"),
    ]);
    let run = |source: &str, flags: &[&str]| {
        let query = format!("SELECT * FROM {source}");
        folder.run(&[&["sql", &query, "--format", "jsonl"], flags].concat()).ok()
    };
    let colons = "{\"a\":\"1\",\"b\":null}\n{\"a\":\"2\",\"b\":7}\n";
    assert_eq!(run("'colons.txt'", &["-d", ":", "--skip", "2", "--null", "-", "--type", "A=text"]), colons);
    assert_eq!(
        run(
            "read_csv('colons.txt', delim => ':', skip = 2, nullstr => ['-'], types => {'a': 'VARCHAR'})",
            &[]
        ),
        colons
    );
    assert_eq!(
        run("'dump.tsv'", &["--escape", "backslash"]),
        "{\"c1\":1,\"c2\":\"a\\tb\\nc\"}\n{\"c1\":2,\"c2\":null}\n"
    );
    assert_eq!(run("'latin.csv'", &["--encoding", "latin1"]), "{\"name\":\"café\",\"n\":1}\n");
    assert_eq!(run("'years.csv'", &["--has-header", "--all-text"]), "{\"name\":\"ash\",\"2023\":\"5\"}\n");
    assert_eq!(run("'words.csv'", &["--no-header"]).lines().count(), 2);
    assert_eq!(
        run("read_csv(['words.csv'], header => false, names => ['t', 'age'], filename => true) LIMIT 1", &[]),
        "{\"t\":\"ash\",\"age\":\"old\",\"filename\":\"words.csv\"}\n"
    );
    assert_eq!(folder.sql("SELECT length(raw) AS n FROM read_lines('log.dat')"), "n\n16\n");
    folder.run(&["sql", "SELECT name FROM 'years.csv'"]).ends(1, &["--has-header"]);
    folder.run(&["sql", "SELECT * FROM 'latin.csv'"]).ends(1, &["latin.csv, line 2", "--encoding"]);
    folder
        .run(&["sql", "SELECT * FROM read_csv('words.csv', heder => true)"])
        .ends(1, &["did you mean header?"]);
    folder.run(&["sql", "SELECT 1", "--encoding", "klingon"]).ends(2, &["klingon"]);
}

#[test]
fn each_reading_flag_has_an_option_that_does_the_same() {
    let folder =
        Folder::with([("t.csv", "Tree Name;Mass (kg);At\n;kg;h\nash;1.250;9:05 % young\nelm;2\n2 trees\n")]);
    let rows = "tree_name,mass_kg,at\nash,1250.0,09:05:00\nelm,2.0,\n";
    let flags =
        "--header-rows 2 --footer 1 --comment % --null-padding --normalize-names --type mass_kg=decimal(5,1)";
    let options = "header_rows => 2, footer => 1, comment => '%', null_padding => true, normalize_names => true, \
                   types => {mass_kg: 'DECIMAL(5,1)', \"at\": 'TIME'}";
    for (flag, option) in
        [("--decimal-separator=,", "decimal_separator => ','"), ("--thousands=.", "thousands => '.'")]
    {
        let arguments: Vec<&str> =
            ["sql", "SELECT * FROM 't.csv'", flag].into_iter().chain(flags.split(' ')).collect();
        assert_eq!(folder.run(&arguments).ok(), rows);
        assert_eq!(folder.sql(&format!("SELECT * FROM read_csv('t.csv', {options}, {option})")), rows);
    }
}

#[test]
fn a_line_that_may_be_no_row_is_refused_with_its_flag() {
    let folder = Folder::with([
        ("units.csv", "t,depth\ns,m\n0,9.5\n10,10.25\n"),
        ("totals.csv", "k,n\na,5\nb,7\nTotal,12\n"),
        ("marks.tsv", "k\tn\na\t2,500\nb\t830\n"),
    ]);
    let sum = |name: &str, flags: &[&str]| {
        folder.run(&[&["sql", &format!("SELECT sum(n) AS s FROM '{name}'")], flags].concat())
    };
    folder.run(&["sql", "SELECT * FROM 'units.csv'"]).ends(1, &["units.csv, line 2", "--header-rows"]);
    sum("totals.csv", &[]).ends(1, &["totals.csv, line 4", "--footer"]);
    assert_eq!(sum("totals.csv", &["--rejects", "bad.csv"]).ok(), "s\n12\n");
    sum("marks.tsv", &[]).ends(1, &["decimal mark", "2,500", "--decimal-separator"]);
}

#[test]
fn a_declared_column_that_no_file_has_is_null() {
    let folder =
        Folder::with([("t.jsonl", "{\"secret\":1,\"id\":2}\n"), ("t.csv", "id\n2\n"), ("none.csv", "")]);
    for reader in ["read_json('t.jsonl'", "read_csv('t.csv'"] {
        let query = format!("SELECT * FROM {reader}, columns => {{error: 'TEXT', id: 'INT'}})");
        assert_eq!(folder.sql(&query), "error,id\n,2\n");
    }
    assert_eq!(folder.sql("SELECT * FROM read_csv('t.csv', types => {error: 'TEXT'})"), "id,error\n2,\n");
    for (name, rows) in [("t.jsonl", 1), ("t.csv", 1), ("none.csv", 0), ("-", 0)] {
        let query = format!("SELECT count(*) AS n, count(error) AS e FROM '{name}'");
        let ran = folder.run_with_stdin(&["sql", &query, "--type", "error=text"], "");
        assert_eq!(ran.ok(), format!("n,e\n{rows},0\n"), "{name}");
    }
}

#[test]
fn a_plain_log_keeps_its_first_line() {
    let log = "Dec 10 06:55:46 gate sshd: up\nDec 10 06:55:48 gate sshd: closed, by peer\n";
    let folder = Folder::with([("auth.log", log)]);
    assert_eq!(folder.run(&["sql", "SELECT * FROM 'auth.log'", "--format", "lines"]).ok(), log);
    assert_eq!(folder.sql("SELECT count(*) AS n FROM 'auth.log' WHERE raw LIKE '%sshd%'"), "n\n2\n");
}
