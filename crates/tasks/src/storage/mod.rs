//! Where results go.

mod backend;
mod files;
mod folder;
mod manifest;
mod npy;
mod parquet;
mod signal;
mod stored;

pub(crate) use self::backend::Null;
pub use self::backend::{Earlier, Mode, Storage};
pub(crate) use self::files::Format;
pub(crate) use self::folder::{Folder, FolderSettings};
pub use self::stored::StoredTask;
