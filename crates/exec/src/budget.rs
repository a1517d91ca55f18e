//! Sharing out the memory limit, which bounds the whole process.

use std::path::Path;

use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use crate::{Error, Result};

const MB: u64 = 1_000_000;
/// The program's own code and stacks, before any data.
const IDLE_BYTES: u64 = 64 * MB;
const SMALLEST_LIMIT: u64 = 100 * MB;
/// Batches in flight and the allocator's slack are not counted by the pool, and take the rest.
const POOL_PERCENT: u64 = 55;
/// With less than this each, partitions spill runs too short to merge.
const PARTITION_BYTES: usize = 24 << 20;
/// With this much for each partition, speed matters more than thrift.
const AMPLE_BYTES: usize = 256 << 20;

/// What a session may spend, and on what.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// How many partitions run at once.
    pub threads: usize,
    /// The size of DataFusion's memory pool.
    pub pool_bytes: usize,
}

impl Budget {
    pub fn new(threads: Option<usize>, limit: Option<u64>) -> Result<Self> {
        if threads == Some(0) {
            return Err(Error::NoThreads);
        }
        if limit.is_some_and(|limit| limit < SMALLEST_LIMIT) {
            return Err(Error::LimitTooSmall { least_mb: SMALLEST_LIMIT / MB });
        }
        let limit = limit.unwrap_or_else(|| (available_bytes() / 5 * 4).max(SMALLEST_LIMIT));
        let pool_bytes = usize::try_from((limit - IDLE_BYTES) / 100 * POOL_PERCENT).unwrap_or(usize::MAX);
        let threads = threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
        Ok(Self { threads: threads.min(pool_bytes / PARTITION_BYTES).max(1), pool_bytes })
    }

    fn partition_bytes(self) -> usize {
        self.pool_bytes / self.threads
    }

    pub fn is_tight(self) -> bool {
        self.partition_bytes() < AMPLE_BYTES
    }

    /// Sorts and merges hold dozens of batches, so wide rows travel fewer at a time.
    pub fn batch_rows(self, row_bytes: usize) -> usize {
        let most = if self.is_tight() { 4096 } else { 8192 };
        (self.partition_bytes() / 128 / row_bytes.max(1)).clamp(16, most)
    }

    /// Room for each scan to inflate gzip files whole.
    pub fn inflate_bytes(self) -> usize {
        if self.is_tight() { 0 } else { (self.partition_bytes() / 4).min(128 << 20) }
    }

    /// Room for the decoders of a scan: compression windows, a workbook's shared text, or the batches of Arrow files.
    pub fn decoder_bytes(self) -> usize {
        self.pool_bytes / 4 * 3
    }

    /// A record is held as text, as an index of its fields and as columns.
    pub fn max_record_bytes(self) -> usize {
        self.partition_bytes() / 4
    }

    /// Room for the rows that wait in a writer, or are held back from a pipe.
    pub fn output_bytes(self) -> usize {
        (self.pool_bytes / 4).min(64 << 20)
    }
}

/// The machine's memory, or its control group's.
fn available_bytes() -> u64 {
    let memory = MemoryRefreshKind::nothing().with_ram();
    let system = System::new_with_specifics(RefreshKind::nothing().with_memory(memory));
    let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    group_limits(&groups, Path::new("/sys/fs/cgroup")).fold(system.total_memory(), u64::min)
}

/// The memory limits of the control `groups` that a process is in, and of all above them. `sysinfo` reads only the root's.
fn group_limits(groups: &str, root: &Path) -> impl Iterator<Item = u64> {
    let places = groups.lines().filter_map(|line| match line.split_once(':')?.1.split_once(':')? {
        ("", path) => Some(("", path, "memory.max")),
        (kinds, path) => {
            kinds.split(',').any(|it| it == "memory").then_some(("memory", path, "memory.limit_in_bytes"))
        }
    });
    let files = places.flat_map(move |(hierarchy, path, file)| {
        let folders = Path::new(path.trim_start_matches('/')).ancestors();
        folders.map(move |folder| root.join(hierarchy).join(folder).join(file))
    });
    files.filter_map(|file| std::fs::read_to_string(file).ok()?.trim().parse().ok())
}

#[cfg(test)]
mod tests {
    use super::group_limits;

    #[test]
    fn every_group_on_the_way_to_the_root_sets_a_limit() {
        let root = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("jobs/7/step/memory.max", "max\n"),
            ("jobs/7/memory.max", "300\n"),
            ("jobs/8/memory.max", "1\n"),
            ("memory/old/memory.limit_in_bytes", "200\n"),
            ("memory/memory.limit_in_bytes", "900\n"),
        ] {
            let file = root.path().join(file);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, limit).unwrap();
        }
        let limits = |groups| group_limits(groups, root.path()).collect::<Vec<_>>();
        assert_eq!(limits("0::/jobs/7/step\n"), [300]);
        assert_eq!(limits("5:cpu:/jobs/8\n4:memory:/old\n0::/\n"), [200, 900]);
        // A container is told its path on the host, and sees its own group as the root.
        assert_eq!(limits("4:memory:/docker/abc\n"), [900]);
    }
}
