//! How the allocator takes memory from the system, and gives it back.

use std::time::Duration;

/// Below this limit, the slack of huge pages and of memory that is freed late is too large a share.
const AMPLE_BYTES: u64 = 2_000_000_000;
/// Memory that is freed and not yet given back comes to about 25 MB at this delay.
const PURGE_MILLISECONDS: std::ffi::c_long = 50;
/// Below this limit there is no room for that.
const SCARCE_BYTES: u64 = 200_000_000;
/// A query that has run this long has its buffers, and what it allocates later is large state.
const WARM_UP: Duration = Duration::from_millis(20);

/// Huge pages speed up large hash tables, but clearing one for each small buffer takes a third of a short query.
pub fn tune_for_queries(memory_limit: Option<u64>) {
    allow_huge_pages(false);
    if let Some(limit) = memory_limit.filter(|&limit| limit < AMPLE_BYTES) {
        let delay = if limit < SCARCE_BYTES { 0 } else { PURGE_MILLISECONDS };
        mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, delay);
    } else {
        std::thread::spawn(|| {
            std::thread::sleep(WARM_UP);
            allow_huge_pages(true);
        });
    }
}

/// Child processes inherit this. Only Linux gives huge pages unasked.
pub fn allow_huge_pages(_is_allowed: bool) {
    #[cfg(target_os = "linux")]
    {
        _ = nix::sys::prctl::set_thp_disable(!_is_allowed);
    }
}
