//! The fastest way through raw files, inside a memory limit.
//!
//! | Module | Feature | What it does |
//! |---|---|---|
//! | [`flow`] | always | Lazy, bounded, parallel pipelines of closures. `async` adds streams and async functions. |
//! | [`files`] | always | Flows of lines, delimited records and JSON records, and a JSON Lines sink. |
//! | [`scan`] | always | Globs, sniffing, decompression and the SIMD scanners. |
//! | `stats` | `stats` | Statistics that are updated item by item, and merged. |
//! | `spectral` | `spectral` | Spectra, coherence and filters on plain slices. |
//! | `effects` | `effects` | One HTTP call or command for each row, with a rate, retries and a journal. |
//! | `tasks` | `tasks` | Analysis tasks on a live stream of chunks. |
//! | `table` | `table` | SQL over raw files and stores, within a memory limit. |
//! | `each` | `effects`, `table` | Those calls for each row of a query, with the results as a table. |
//! | `cluster` | `cluster` | The same queries on several machines. |
//!
//! The default features are all of these and `cli`, which builds the binary. Without `cluster`, that has no
//! `--cluster`, `scheduler` or `worker`.
//! With `default-features = false`, neither Arrow nor DataFusion is compiled.

#[cfg(all(feature = "effects", feature = "table"))]
pub mod each;
pub mod files;
#[cfg(feature = "tasks")]
pub mod tasks;

#[cfg(feature = "cluster")]
pub use chunkmill_cluster as cluster;
#[cfg(feature = "effects")]
pub use chunkmill_effects as effects;
pub use chunkmill_flow as flow;
pub use chunkmill_scan as scan;
#[cfg(feature = "spectral")]
pub use chunkmill_spectral as spectral;
#[cfg(feature = "stats")]
pub use chunkmill_stats as stats;
#[cfg(feature = "table")]
pub use chunkmill_table as table;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/flow.md")]
struct FlowGuide;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/guide-live.md")]
struct LiveGuide;

#[cfg(all(doctest, feature = "effects", feature = "table"))]
#[doc = include_str!("../../../docs/each.md")]
struct EachGuide;

#[cfg(all(doctest, feature = "stats"))]
#[doc = include_str!("../../../docs/stats.md")]
struct StatsGuide;

#[cfg(all(doctest, feature = "table"))]
#[doc = include_str!("../../../docs/store.md")]
#[doc = include_str!("../../../docs/follow.md")]
struct StoreGuide;

#[cfg(all(doctest, feature = "cluster"))]
#[doc = include_str!("../../../docs/cluster.md")]
struct ClusterGuide;

#[cfg(all(doctest, feature = "table"))]
#[doc = include_str!("../../../README.md")]
struct Readme;
