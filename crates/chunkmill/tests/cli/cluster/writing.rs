//! `load`, `stats`, sharded output and `run` on a cluster.

use std::fs;

use super::rig::Site;

#[test]
fn workers_write_stores_and_shards_and_check_what_they_read() {
    let site = Site::with_sales();
    let (scheduler, _workers) = site.cluster();
    let on_cluster = |args: &[&str]| site.run(&[args, &["--cluster", &scheduler.address]].concat());
    let rows = |source: &str| site.sql(&format!("SELECT id, store, note FROM '{source}' ORDER BY id"));
    let expected = rows("sales/*.csv");

    on_cluster(&["load", "sales/*.csv", "-o", "bin", "--chunks", "11"]).ends(0, &["48000 rows in 11 chunks"]);
    on_cluster(&["load", "bin", "-o", "sorted", "--index", "store", "--chunks", "7"]).ok();
    on_cluster(&["sql", "SELECT * FROM 'bin'", "-o", "shards", "--partition-by", "store", "--format", "csv"])
        .ok();
    for source in ["bin", "sorted", "shards"] {
        assert!(rows(source) == expected, "{source}");
    }

    let stats = ["stats", "sales/*.csv", "--select", "units", "--by", "store"];
    let counts = |text: String| -> Vec<_> {
        text.lines().map(|line| line.split('.').next().unwrap().to_owned()).collect()
    };
    assert_eq!(counts(on_cluster(&stats).ok()), counts(site.run(&stats).ok()));

    let chunk = site.folder.names("bin").into_iter().find(|name| name.ends_with(".parquet")).unwrap();
    let mut bytes = fs::read(site.folder.path("bin").join(&chunk)).unwrap();
    bytes[100] ^= 1;
    site.folder.write(&format!("bin/{chunk}"), bytes);
    on_cluster(&["sql", "SELECT sum(id) FROM 'bin'"]).ends(1, &[&chunk, "checksum"]);
}

#[test]
fn workers_calculate_and_store_the_chunks_of_a_signal() {
    let site = Site::new();
    let header = format!("{:<117}\n", "{'descr': '<f8', 'fortran_order': False, 'shape': (2, 5000), }");
    let samples = (0..10_000).flat_map(|at| (f64::from(at) * 0.37).sin().to_le_bytes());
    let start = b"\x93NUMPY\x01\x00\x76\x00".iter().copied().chain(header.bytes());
    site.folder.write("shot.npy", start.chain(samples).collect::<Vec<u8>>());
    let config = |name: &str, step: &str| {
        let source = "source = { path = 'shot.npy', sample_rate = 1000, chunk_size = 250 }";
        let task = "task = [{ name = 'stats', kernel = 'stats' }]";
        let storage = format!("storage = {{ backend = 'npy', path = '{name}' }}");
        site.folder.write(&format!("{name}.toml"), format!("{source}\n{step}\n{task}\n{storage}\n"));
    };
    config("here", "");
    config("there", "");
    site.run(&["run", "here.toml"]).ok();
    site.run(&["run", "there.toml", "--cluster", "local:2"]).ends(0, &["20 chunks, 20 results"]);
    let results = |name: &str| -> Vec<_> {
        let folder = format!("{name}/stats");
        site.folder
            .names(&folder)
            .iter()
            .map(|it| fs::read(site.folder.path(&folder).join(it)).unwrap())
            .collect()
    };
    assert!(results("here") == results("there"));
    site.run(&["run", "there.toml", "--cluster", "local:1", "--resume"]).ends(0, &["20 stored already"]);
}
