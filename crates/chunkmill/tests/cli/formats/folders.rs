use crate::harness::Folder;

#[test]
fn a_folder_never_replaces_a_column_that_has_other_values() {
    let folder = Folder::with([
        ("csv/rate=0.1/a.csv", "step,Rate\n1,0.10\n2,0.05\n"),
        ("csv/rate=0.2/a.csv", "step\n4\n"),
    ]);
    folder.write("json/rate=0.1/a.jsonl", "{\"step\":1,\"rate\":0.1}\n{\"step\":2,\"rate\":0.05}\n");
    folder.write("json/rate=0.2/a.jsonl", "{\"step\":4}\n");
    folder.save("parquet/rate=0.1/a.parquet", "FROM read_csv('csv/rate=0.1', hive_partitioning => false)");
    folder.save("parquet/rate=0.2/a.parquet", "SELECT 4 AS step");
    for format in ["csv", "json", "parquet"] {
        for query in ["SELECT min(rate) FROM 'F'", "SELECT step FROM 'F' WHERE rate = 0.05"] {
            folder.refuses(
                &query.replace("'F'", &format!("'{format}'")),
                &["rate=0.1/a.", "0.05", "hive_partitioning"],
            );
        }
        assert_eq!(folder.sql(&format!("SELECT sum(step) AS s FROM '{format}'")), "s\n7\n");
        let least = |choice| {
            folder.sql(&format!(
                "SELECT min(rate) AS m FROM read_{format}('{format}', hive_partitioning => {choice})"
            ))
        };
        assert_eq!([least(true), least(false)], ["m\n0.1\n", "m\n0.05\n"]);
    }
    folder
        .run(&["sql", "SELECT min(rate) FROM 'csv'", "--cluster", "local:1"])
        .ends(1, &["hive_partitioning"]);
}

#[test]
fn a_column_that_agrees_with_its_folder_is_read() {
    let folder = Folder::with([
        ("csv/month=01/a.csv", "month,n\n1,1\n01,2\n"),
        ("csv/month=12/a.csv", "month,n\n12,4\n"),
    ]);
    folder.save("parquet/month=01/a.parquet", "SELECT 1 AS month, 3 AS n");
    folder.save("parquet/month=12/a.parquet", "SELECT 12 AS month, 4 AS n");
    for source in ["csv", "parquet"] {
        assert_eq!(folder.sql(&format!("SELECT sum(n) AS n FROM '{source}' WHERE month = '01'")), "n\n3\n");
    }
}

#[test]
fn a_folder_s_value_is_typed_like_a_field_unless_that_would_change_it() {
    let values = |values: &[&str], select: &str| {
        let folder = Folder::new();
        values.iter().for_each(|value| folder.write(&format!("d/_k={value}/a.csv"), "n\n1\n"));
        folder.sql(select).lines().skip(1).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(values(&["3.1", "3.10"], "SELECT _k FROM 'd' WHERE _k = '3.10'"), "3.10");
    assert_eq!(values(&["3.9", "3.10"], "SELECT _k FROM 'd' ORDER BY filename"), "3.10 3.9");
    assert_eq!(values(&["1", "1.0"], "SELECT count(DISTINCT _k) FROM 'd'"), "2");
    assert_eq!(values(&["10.0", "9.5", "1e-4"], "SELECT _k FROM 'd' WHERE _k > 1 ORDER BY _k"), "9.5 10.0");
    assert_eq!(
        values(&["01-02-2024", "25-12-2023"], "SELECT _k FROM 'd' ORDER BY _k"),
        "2023-12-25 2024-02-01"
    );
}

#[test]
fn a_folder_s_text_that_looks_like_numbers_is_ordered_only_with_a_type() {
    let folder = Folder::with([("d/price=9.50/a.csv", "n\n1\n"), ("d/price=10.25/a.csv", "n\n2\n")]);
    folder.refuses("SELECT max(price) FROM 'd'", &["9.50", "--type price="]);
    let ran = folder.run(&["sql", "SELECT max(price) AS p FROM 'd'", "--type", "price=float"]);
    assert_eq!((&*ran.stdout, &*ran.stderr), ("p\n10.25\n", ""));
}

#[test]
fn what_lies_beside_a_table_is_never_counted_as_its_rows() {
    let count = "SELECT count(*) AS n FROM 'd'";
    let with = |name, content| {
        Folder::with([("d/jan.csv", "till,sales\na,4\nb,6\nc,8\nd,10\ne,12\n"), (name, content)])
    };
    assert_eq!(with("d/README.txt", "About\nExports of the tills\n").sql(count), "n\n5\n");
    assert_eq!(with("d/feb.jsonl", "{\"till\":\"a\",\"sales\":5}\n").sql(count), "n\n6\n");
    with("d/manifest.json", "{\"till\":\"all\",\"exported\":\"2024-03-01\",\"files\":2}")
        .refuses(count, &["d/manifest.json"]);
    with("d/towns.csv", "town,people\nEly,20000\n").refuses(count, &["d/towns.csv"]);

    let folder = Folder::with([("d/a.json", "{}\n")]);
    folder.save("d/part-0.parquet", "SELECT 1 AS n");
    folder.refuses(count, &["d/a.json is text"]);
    folder.write("d/_delta_log/0.json", "{}\n");
    folder.refuses(count, &["d/_delta_log", "Delta"]);
}

#[test]
fn lists_and_patterns_of_stores_go_by_their_manifests() {
    let folder = Folder::with([("t.csv", "n\n1\n2\n3\n")]);
    for store in ["st/one", "st/two"] {
        folder.write("st/.keep", "");
        folder.run(&["load", "t.csv", "--output", store]).ok();
    }
    let chunk = folder.names("st/one").into_iter().find(|name| name.starts_with("chunk-")).unwrap();
    let bytes = std::fs::read(folder.path(&format!("st/one/{chunk}"))).unwrap();
    folder.write(&format!("st/one/{}", chunk.replace("chunk-000000", "chunk-000007")), &bytes);
    for source in ["read_parquet(['st/one', 'st/two'])", "'st/*'", "'st'", "'st/*/*.parquet'"] {
        assert_eq!(folder.sql(&format!("SELECT sum(n) AS n FROM {source}")), "n\n12\n", "{source}");
    }
    assert_eq!(folder.sql_anywhere("SELECT count(n) AS n FROM 'st'"), "n\n6\n");

    folder.write(&format!("st/one/{chunk}"), [&bytes[..30], &[!bytes[30]], &bytes[31..]].concat());
    folder.refuses("SELECT sum(n) FROM 'st'", &[&chunk, "damaged"]);
    std::fs::remove_file(folder.path(&format!("st/one/{chunk}"))).unwrap();
    folder.refuses("SELECT count(*) FROM 'st'", &[&chunk]);
}
