//! `s3://` sources and stores, on one machine and on a cluster.

use std::fs;

use super::object_server::ObjectServer;
use super::rig::Site;
use crate::harness::{gzip, lines};
use crate::running::{Running, finish, wait_until};

fn totals(source: &str) -> String {
    format!("SELECT store, count(*), sum(id), max(note) FROM '{source}' GROUP BY 1 ORDER BY 1")
}

fn sales_in_a_bucket() -> (Site, ObjectServer) {
    let mut site = Site::with_sales();
    let objects = ObjectServer::start(&mut site);
    objects.copy_in(&site, "sales");
    (site, objects)
}

#[test]
fn objects_read_like_files() {
    let (site, objects) = sales_in_a_bucket();
    let all = "SELECT * FROM 'sales/*.csv'";
    ["out/all.csv", "out/all.jsonl.gz", "out/all.parquet"].iter().for_each(|name| {
        fs::create_dir_all(site.folder.path("out")).unwrap();
        site.run(&["sql", all, "-o", name]).ok();
    });
    objects.copy_in(&site, "out");
    objects.put("sales/_SUCCESS", "not, data\nat all");
    let expected = site.sql(&totals("sales/*.csv"));
    let sources = [
        "sales/*.csv",
        "sales",
        "sales/",
        "s*s/[0-7].csv",
        "**/?.csv",
        "out/all.csv",
        "out/*.gz",
        "out/all.parquet",
    ];
    for source in sources {
        assert_eq!(site.sql(&totals(&format!("s3://data/{source}"))), expected, "{source}");
    }
    assert_eq!(site.sql_on("local:2", &totals("s3://data/out/*.parquet")).ok(), expected);
    assert!(site.sql("SELECT * FROM 's3://data/out/all.csv'") == site.folder.read("out/all.csv"));

    objects.put("by/year=2024/a [1] #.csv.gz", gzip("n\n1\n"));
    let named = site.sql("SELECT n, year, filename FROM 's3://data/by/year=2024/a [1] #.csv.gz'");
    assert_eq!(named, "n,year,filename\n1,2024,s3://data/by/year=2024/a [1] #.csv.gz\n");
}

#[test]
fn a_prefix_is_read_by_the_rules_for_folders() {
    let (site, objects) = sales_in_a_bucket();
    let fixtures = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/formats");
    let fixture = |name| std::fs::read(fixtures.join(name)).unwrap();
    objects.put("t/_y=1/a.parquet", fixture("categories-0.parquet"));
    objects.put("t/_y=2/b.parquet.gz", gzip(fixture("categories-100.parquet")));
    objects.put("t/README.md", "# Numbers\n");
    objects.put("t.xlsx", fixture("one-sheet.xlsx"));
    let query =
        "SELECT sum(v * _y) AS s, (SELECT sum(units) FROM 's3://data/t.xlsx') AS units FROM 's3://data/t'";
    assert_eq!(site.sql(query), "s,units\n34850,3\n");
    objects.put("t/_delta_log/0.json", "{}\n");
    finish(&mut site.command(&["sql", query])).ends(1, &["s3://data/t/_delta_log", "Delta"]);
}

#[test]
fn failures_name_their_cause() {
    let (site, objects) = sales_in_a_bucket();
    objects.put("broken.csv", "a,b\n1,2\n3,4\n5,6,7\n");
    let query = |source| site.command(&["sql", &format!("SELECT * FROM 's3://{source}'")]);
    finish(&mut query("data/broken.csv")).ends(1, &["s3://data/broken.csv, line 4"]);
    finish(&mut query("data/none/*.csv")).ends(1, &["no file matches 's3://data/none/*.csv'"]);
    finish(&mut query("other/*.csv")).ends(1, &["no such bucket"]);
    finish(query("data/sales/*").env("AWS_SECRET_ACCESS_KEY", "wrong")).ends(1, &["access is refused"]);
    site.run(&["sql", "SELECT 1", "-o", "s3://data/one.csv"])
        .ends(1, &["only a store can go to object storage"]);
    let mut keyless = query("data/sales/*");
    keyless.env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY");
    finish(&mut keyless).ends(1, &["no credentials"]);
}

#[test]
fn a_limit_on_a_cluster_leaves_most_objects_unopened() {
    let mut site = Site::new();
    let objects = ObjectServer::start(&mut site);
    let rows = lines(2000, |row| format!("{row},{}", row % 2));
    (0..300).for_each(|file| objects.put(&format!("many/{file:03}.csv"), format!("id,odd\n{rows}")));
    let ran = site.sql_on("local:2", "SELECT id FROM 's3://data/many/*.csv' WHERE odd = 1 LIMIT 5000");
    assert_eq!(ran.ok().lines().count(), 5001);
    assert!(objects.fetched() < 100, "{} were opened", objects.fetched());
}

#[test]
fn a_cluster_loads_a_store_into_a_bucket() {
    let (site, objects) = sales_in_a_bucket();
    let (scheduler, _workers) = site.cluster();
    let load = |source, flags: &[&str]| {
        site.run(&[&["load", source, "-o", "s3://data/bin", "--cluster", &scheduler.address], flags].concat())
    };
    let expected = site.sql(&totals("sales/*.csv"));
    load("s3://data/sales/*.csv", &["--chunks", "5"]).ends(0, &["48000 rows in 5 chunks"]);
    assert_eq!(site.sql(&totals("s3://data/bin")), expected);
    load("sales/*.csv", &[]).ends(1, &["is already a store"]);
    load("sales/*.csv", &["--overwrite", "--index", "store,id", "--chunks", "3"]).ends(0, &["in 3 chunks"]);
    assert_eq!(site.sql_on(&scheduler.address, &totals("s3://data/bin")).ok(), expected);
    load("sales/[0-3].csv", &["--overwrite"]).ok();
    load("sales/*.csv", &["--append"]).ends(0, &["added sales/7.csv", "48000 rows"]);
    assert_eq!(site.sql(&totals("s3://data/bin")), expected);
    let staged = fs::read_dir(objects.root.path().join("data/bin/_chunkmill_staging"));
    assert_eq!(staged.map_or(0, Iterator::count), 0);
    site.run(&["load", "sales", "-o", "s3://data/sales"]).ends(1, &["holds files and is not a store"]);
}

#[test]
fn one_writer_at_a_time_commits_to_a_bucket() {
    let (site, objects) = sales_in_a_bucket();
    objects.hold("held", "sales/7.csv");
    let mut slow = site.command(&["load", "s3://data/sales/*.csv", "-o", "s3://data/bin"]);
    let slow = Running::start(slow.env("AWS_USER_AGENT", "held"));
    wait_until(|| objects.is_holding());
    site.run(&["load", "products.csv", "-o", "s3://data/bin"]).ends(1, &["is locked"]);
    site.run(&["sql", "SELECT count(*) FROM 's3://data/bin'"]).ends(1, &["has not finished"]);

    // As if a writer that ignores the lock had got there first.
    site.run(&["load", "products.csv", "-o", "bin"]).ok();
    let manifest = site.folder.names("bin").into_iter().find(|name| name.ends_with(".json")).unwrap();
    for name in site.folder.names("bin").iter().filter(|name| !name.ends_with(".lock")) {
        objects.put(&format!("bin/{name}"), fs::read(site.folder.path("bin").join(name)).unwrap());
    }
    objects.release();
    slow.wait().ends(1, &[&manifest, "another process has written to the store"]);
    assert_eq!(site.sql("SELECT count(*) AS n FROM 's3://data/bin'"), "n\n50\n");
}
