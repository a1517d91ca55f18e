//! Logs grow, rotate, are compressed and are deleted, while the process that follows them is killed at random.
//!
//! `FOLLOW_RUNS=500` is the long form, and `FOLLOW_SEED` the first run's seed.

use std::collections::VecDeque;
use std::fs;
use std::time::Duration;

use super::Following;
use crate::harness::Folder;
use crate::logrotate::{compress, grow, rename};

const TOTALS: &str =
    "SELECT kind, count(*) AS n, sum(id) AS ids, count(DISTINCT id) AS own, max(size) AS largest FROM";
const GROUPS: &str = "GROUP BY kind ORDER BY kind";

struct Logs {
    folder: Folder,
    random: fastrand::Rng,
    /// Every whole record so far.
    written: Vec<String>,
    /// The rest of a record that is half written.
    unfinished: Option<(String, usize)>,
    /// The oldest first, each with the number of records that had been written when it was rotated.
    rotated: VecDeque<(String, usize)>,
    rotations: usize,
}

impl Logs {
    fn finish(&mut self) {
        if let Some((record, cut)) = self.unfinished.take() {
            grow(&self.folder, "logs/app.jsonl", &record[cut..]);
            self.written.push(record);
        }
    }

    fn write(&mut self) {
        for _ in 0..self.random.usize(1..5) {
            self.finish();
            let (id, kind, size) = (self.written.len(), self.random.char('a'..='c'), self.random.u8(..));
            let record = format!("{{\"id\": {id}, \"kind\": \"{kind}\", \"size\": {size}}}\n");
            let cut = self.random.usize(..record.len() - 1);
            grow(&self.folder, "logs/app.jsonl", &record[..cut]);
            self.unfinished = Some((record, cut));
        }
    }

    fn rotate(&mut self) {
        self.finish();
        self.rotations += 1;
        let name = format!("logs/app.jsonl.{}", self.rotations);
        match self.random.bool() {
            true => rename(&self.folder, "logs/app.jsonl", &name),
            false => self.folder.write(&name, self.folder.read("logs/app.jsonl")),
        }
        self.folder.write("logs/app.jsonl", "");
        self.rotated.push_back((name, self.written.len()));
    }

    fn compress(&mut self) {
        if let Some((name, _)) = self.rotated.iter_mut().find(|(name, _)| !name.ends_with(".gz")) {
            compress(&self.folder, name, &format!("{name}.gz"));
            name.push_str(".gz");
        }
    }

    /// The oldest file, if it holds only records that are known to have been read.
    fn delete(&mut self, read: usize) {
        if self.rotated.front().is_some_and(|&(_, end)| end <= read) {
            fs::remove_file(self.folder.path(&self.rotated.pop_front().unwrap().0)).unwrap();
        }
    }
}

fn run(seed: u64) {
    let (folder, random) = (Folder::with([("logs/app.jsonl", "")]), fastrand::Rng::with_seed(seed));
    let mut logs = Logs {
        folder,
        random,
        written: Vec::new(),
        unfinished: None,
        rotated: VecDeque::new(),
        rotations: 0,
    };
    let totals = |source: &str| format!("{TOTALS} '{source}' {GROUPS}");
    let (own, way) = (totals("logs"), seed % 3);
    let command: &[&str] = match way {
        0 => &["sql", &own, "--state", "state", "-o", "out.csv"],
        1 => &["sql", "FROM 'logs'", "--state", "state", "-o", "out", "--partition-by", "kind"],
        _ => &["load", "logs", "--append", "-o", "out"],
    };
    let start = |folder: &Folder| {
        Following(folder.command(command).args(["--follow", "--interval", "5ms"]).spawn().unwrap())
    };
    let answer = |folder: &Folder| {
        let answer = match way {
            0 => fs::read_to_string(folder.path("out.csv")).unwrap_or_default(),
            _ => folder.run(&["sql", &totals("out")]).stdout,
        };
        for group in answer.lines().skip(1).map(|line| line.split(',').collect::<Vec<_>>()) {
            assert_eq!(group[1], group[3], "seed {seed}: a record is counted twice in\n{answer}");
        }
        answer
    };
    let (mut following, mut read) = (start(&logs.folder), 0);
    for _ in 0..4 {
        logs.write();
        logs.finish();
        for _ in 0..8 {
            match logs.random.u8(..8) {
                0..3 => logs.write(),
                3 | 4 => logs.rotate(),
                5 => logs.compress(),
                6 => logs.delete(read),
                _ => {
                    if following.0.try_wait().unwrap().is_some() {
                        panic!("seed {seed}: {}", following.said());
                    }
                    drop(following);
                    following = start(&logs.folder);
                }
            }
            std::thread::sleep(Duration::from_micros(logs.random.u64(..25_000)));
        }
        logs.folder.write("all.jsonl", logs.written.concat());
        let wanted = format!("seed {seed}\n{}", logs.folder.sql(&totals("all.jsonl")));
        following.comes_to(&wanted, || format!("seed {seed}\n{}", answer(&logs.folder)));
        read = logs.written.len();
    }
}

#[test]
fn every_record_counts_once_in_a_file_in_shards_and_in_a_store() {
    let number = |name: &str, usual: u64| std::env::var(name).map_or(usual, |text| text.parse().unwrap());
    let first = number("FOLLOW_SEED", 0);
    (first..first + number("FOLLOW_RUNS", 6)).for_each(run);
}
