//! Parquet, Arrow, workbooks, archives and folders. `fixtures/formats/make.py` writes the fixtures.

mod arrow;
mod folders;
mod packed;
mod pages;
mod parquet;
mod reports;

use std::path::Path;

use crate::harness::Folder;

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/formats").join(name)).unwrap()
}

/// A folder with a copy of each fixture, at a path that ends in its name.
fn with_fixtures(paths: &[&'static str]) -> Folder {
    Folder::with(paths.iter().map(|&path| (path, fixture(path.rsplit('/').next().unwrap()))))
}

impl Folder {
    /// Writes the result of a query to a file, in any subfolder.
    #[track_caller]
    fn save(&self, name: &str, query: &str) {
        self.write(name, "");
        self.run(&["sql", query, "-o", name]).ok();
    }

    /// Like `sql`, and checks that workers give the same.
    #[track_caller]
    fn sql_anywhere(&self, query: &str) -> String {
        let rows = self.sql(query);
        assert_eq!(self.run(&["sql", query, "--cluster", "local:2"]).ok(), rows, "on a cluster");
        rows
    }

    #[track_caller]
    fn refuses(&self, query: &str, parts: &[&str]) {
        self.run(&["sql", query]).ends(1, parts);
    }
}
