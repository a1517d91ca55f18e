//! One call per row, bounded, retried and resumable.
//!
//! [`Each`] makes an [`Http`] request, runs a [`Command`] or calls [a closure](Effect::from_fn) for every row
//! of an iterator, and yields each row with its [`Outcome`]. A failed call is an outcome like any other.
//!
//! ```no_run
//! use chunkmill_effects::{Each, Http, Value};
//!
//! let users = Http::new("http://127.0.0.1:8000/users/{id}").header("Authorization", "Bearer {env:TOKEN}");
//! let each = Each::new(["id"], users).jobs(32).rate("100/s".parse()?).journal("users.db");
//! for call in each.run((1..=1_000_000).map(|id| [Value::from(id)]))? {
//!     let (row, outcome) = call?;
//!     println!("{row:?} {:?}", outcome.status);
//! }
//! # Ok::<(), chunkmill_effects::Error>(())
//! ```

mod action;
mod backlog;
mod calls;
mod closure;
mod command;
mod each;
mod effect;
mod error;
mod file;
mod http;
mod items;
mod journal;
mod key;
mod keyer;
mod matcher;
mod outcome;
mod paging;
mod parallel;
mod retry;
mod row;
mod runner;
mod scratch;
mod settings;
mod slot;
mod split;
mod template;
mod value;
mod widening;
mod work;

pub use calls::{Calls, Progress};
pub use chunkmill_flow::Rate;
pub use chunkmill_output::json_path::JsonPath;
pub use command::Command;
#[doc(hidden)]
pub use command::watchdog::{Watchdog, Watched};
pub use each::Each;
pub use effect::Effect;
pub use error::Error;
pub use http::Http;
pub use items::ItemsPath;
pub use journal::{is_journal, read_journal};
pub use outcome::{Failure, FailureKind, Outcome};
pub use paging::Paging;
pub use row::Row;
pub use split::Split;
pub use template::takes_lines;
pub use value::Value;
