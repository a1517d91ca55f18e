//! Values keep their meaning, or the user is told why they are text.

use crate::harness::{Folder, lines};

fn json(folder: &Folder, query: &str) -> String {
    folder.run(&["sql", query, "--format", "jsonl"]).ok()
}

#[test]
fn no_value_is_rounded_or_dropped_to_fit_a_type() {
    let folder = Folder::with([(
        "t.csv",
        "zip,id,amount,country,count,flag,day\n\
         00420,9223372036854775808,\"1,234.5\",NA,N/A,TRUE,2024/01/31\n\
         420,12,7,NO,3,false,1 Feb 2024\n",
    )]);
    assert_eq!(
        json(&folder, "SELECT * FROM 't.csv'"),
        "{\"zip\":\"00420\",\"id\":9223372036854775808,\"amount\":1234.5,\"country\":\"NA\",\"count\":null,\"flag\":true,\"day\":\"2024-01-31\"}\n\
         {\"zip\":\"420\",\"id\":12,\"amount\":7.0,\"country\":\"NO\",\"count\":3,\"flag\":false,\"day\":\"2024-02-01\"}\n"
    );
}

#[test]
fn a_column_kept_as_text_says_why() {
    let folder = Folder::with([("t.csv", "v,price\n1,$5.50\n***,$12\n3,$7\n")]);
    let odd = ["\"***\"", "t.csv, line 3", "--null"];
    let shown = folder.run(&["sql", "SELECT v FROM 't.csv'"]).ends(0, &odd);
    assert_eq!(shown.stderr.lines().count(), 1);
    folder.run(&["sql", "SELECT sum(v) FROM 't.csv'"]).ends(1, &odd);
    let told = folder.run(&["sql", "SELECT sum(v) AS s FROM 't.csv'", "--null", "***"]);
    assert_eq!((told.stdout.as_str(), told.stderr.as_str()), ("s\n4\n", ""));
    folder.run(&["sql", "SELECT max(price) FROM 't.csv'"]).ends(1, &["price is text", "$5.50"]);
}

#[test]
fn dates_of_unknown_order_are_never_guessed() {
    let unclear = lines(40_000, |_| "01/02/2024,1".into());
    let folder = Folder::with([
        ("t.csv", "d,v\n01/02/2024,1\n".to_owned()),
        ("late.csv", format!("d,v\n{unclear}13/02/2024,1\n")),
    ]);
    assert_eq!(folder.sql("SELECT d FROM 't.csv'"), "d\n01/02/2024\n");
    for used in ["month(d)", "CAST(d AS DATE)", "d > '2024-01-15'", "d = '2024-02-01'"] {
        folder
            .run(&["sql", &format!("SELECT {used} FROM 't.csv'")])
            .ends(1, &["day or the month", "--date-format"]);
    }
    assert_eq!(
        folder.run(&["sql", "SELECT month(d) AS m FROM 't.csv'", "--date-format", "%m/%d/%Y"]).ok(),
        "m\n1\n"
    );
    assert_eq!(
        folder.sql("SELECT count(*) AS n FROM 'late.csv' WHERE d > '2024-01-15' AND month(d) = 2"),
        "n\n40001\n"
    );
}

#[test]
fn a_quoted_literal_reads_a_column_as_text_unless_it_is_also_a_number() {
    let folder = Folder::with([("t.csv", "code,day\n9,2024-01-05\n10,2024-02-05\n")]);
    assert_eq!(folder.sql("SELECT count(*) AS n FROM 't.csv' WHERE code IN ('09', 'X17')"), "n\n0\n");
    assert_eq!(folder.sql("SELECT max(code) AS m FROM 't.csv' WHERE code <> '5'"), "m\n10\n");
    assert_eq!(folder.sql("SELECT code FROM 't.csv' WHERE day LIKE '2024-02%'"), "code\n10\n");
    assert_eq!(folder.sql("SELECT code FROM 't.csv' WHERE day = '2024-01-05'"), "code\n9\n");
}

#[test]
fn keys_that_are_text_in_one_file_join_as_text() {
    let folder = Folder::with([("a.csv", "k,v\n1,2\n2,3\n"), ("b.csv", "k,w\n1,5\nX,6\n02,7\n")]);
    for condition in ["ON a.k = b.k", "USING (k)"] {
        assert_eq!(
            folder.sql(&format!("SELECT v, w FROM 'a.csv' a JOIN 'b.csv' b {condition}")),
            "v,w\n2,5\n"
        );
    }
}

#[test]
fn nested_json_is_structs_and_lists_and_the_rest_is_json_text() {
    let folder = Folder::with([
        (
            "t.jsonl",
            "{\"actor\":{\"login\":\"a\",\"id\":1},\"tags\":[1,2],\"any\":5}\n{\"actor\":null,\"login\":\"b\",\"any\":{\"k\":[true]}}\n"
                .to_owned(),
        ),
        ("map.jsonl", lines(3000, |id| format!("{{\"id\":{id},\"by_user\":{{\"u{id}\":{id}}}}}"))),
        ("flat.jsonl", lines(9000, |id| format!("{{\"u{id}\":{id}}}"))),
    ]);
    assert_eq!(
        json(&folder, "SELECT Actor.LOGIN AS who, array_length(tags) AS n, \"any\" FROM 't.jsonl'"),
        "{\"who\":\"a\",\"n\":2,\"any\":5}\n{\"who\":null,\"n\":null,\"any\":{\"k\":[true]}}\n"
    );
    assert_eq!(folder.sql("SELECT unnest(tags) AS tag FROM 't.jsonl'"), "tag\n1\n2\n");
    assert_eq!(
        json(&folder, "SELECT a FROM (SELECT actor AS a, actor.id AS i FROM 't.jsonl') WHERE i = 1"),
        "{\"a\":{\"login\":\"a\",\"id\":1}}\n"
    );
    assert_eq!(
        json(&folder, "SELECT * FROM 'map.jsonl' WHERE id = 2999"),
        "{\"id\":2999,\"by_user\":{\"u2999\":2999}}\n"
    );
    assert_eq!(folder.sql("SELECT sum(u8999) AS s FROM 'flat.jsonl'"), "s\n8999\n");
    folder.run(&["sql", "SELECT * FROM 'flat.jsonl'"]).ends(1, &["too many different keys"]);
}

#[test]
fn output_reads_back_as_the_same_values() {
    let folder = Folder::with([(
        "t.jsonl",
        "{\"t\":\"a,\\\"b\\\"\\n\\tc \",\"n\":-1,\"f\":0.1,\"d\":\"2024-02-29\",\"at\":\"2024-01-01T10:00:00.25Z\",\"b\":true}\n\
         {\"t\":\"\",\"n\":null,\"f\":1e300,\"d\":null,\"at\":null,\"b\":null}\n{\"t\":null}\n",
    )]);
    let original = json(&folder, "SELECT * FROM 't.jsonl'");
    for name in ["o.csv", "o.tsv.gz", "o.jsonl.zst", "o.parquet"] {
        folder.run(&["sql", "SELECT * FROM 't.jsonl'", "-o", name]).ok();
        assert_eq!(json(&folder, &format!("SELECT * FROM '{name}'")), original, "{name}");
    }
}

#[test]
fn totals_and_products_are_exact_on_both_sides_of_64_bits() {
    for bits in [10, 46, 47, 48, 62] {
        let large = 1_i128 << bits;
        let values = || (0..3000).map(|row| if row % 7 == 0 { -large } else { large - row % 2 });
        let rows: String =
            values().enumerate().map(|(row, value)| format!("{},{value}\n", row % 2)).collect();
        let query = "SELECT sum(v) AS s, avg(k) AS k, sum(v::HUGEINT * 4 * 3 - 1) AS p FROM 't.csv' GROUP BY k ORDER BY 2";
        let line = |k: usize| {
            let sum: i128 = values().skip(k).step_by(2).sum();
            format!("{sum},{k}.0,{}\n", sum * 12 - 1500)
        };
        let folder = Folder::with([("t.csv", format!("k,v\n{rows}"))]);
        assert_eq!(folder.sql(query), format!("s,k,p\n{}{}", line(0), line(1)), "{bits}");
    }
}

#[test]
fn like_finds_several_words_in_their_order() {
    let folder = Folder::with([("t.csv", "id,t\n1,größe ab ba\n2,aba\n3,ba ab\n4,\n5,abba!\n6,abba\n")]);
    let ids = |test: &str| {
        folder.sql(&format!("SELECT string_agg(id::TEXT, '') AS ids FROM 't.csv' WHERE t {test}"))
    };
    assert_eq!(ids("LIKE '%ab%ba%'"), "ids\n156\n");
    assert_eq!(ids("LIKE '%ab%%ba'"), "ids\n16\n");
    assert_eq!(ids("NOT LIKE '%ß%b%'"), "ids\n2356\n");
}
