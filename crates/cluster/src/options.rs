//! The settings of a scheduler, a worker or a client.

use std::ffi::OsString;
use std::fmt::{self, Debug};
use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::Result;
use crate::wire::loader::{Loader, Loaders};
use crate::wire::tls::Credentials;
use crate::wire::token::Token;

type Listener = Arc<dyn Fn(&str) + Send + Sync>;

/// How a process takes part in a cluster. A client passes the limits on to the workers of `local:N`.
#[derive(Clone)]
#[must_use]
pub struct Options {
    pub(crate) token: Option<Token>,
    pub(crate) bind: Option<String>,
    pub(crate) threads: Option<usize>,
    pub(crate) memory_limit: Option<u64>,
    pub(crate) tmp_dir: PathBuf,
    pub(crate) loaders: Loaders,
    pub(crate) python: Option<PathBuf>,
    pub(crate) worker_args: Vec<OsString>,
    pub(crate) on_note: Listener,
}

impl Options {
    /// The defaults, with the token in `CHUNKMILL_TOKEN` if that is set.
    pub fn new() -> Self {
        Self {
            token: Token::from_env(),
            bind: None,
            threads: None,
            memory_limit: None,
            tmp_dir: std::env::temp_dir(),
            loaders: Loaders::default(),
            python: None,
            worker_args: Vec::new(),
            on_note: Arc::new(|_| {}),
        }
    }

    /// The secret that all processes of a cluster share. It is never sent.
    ///
    /// Without one, or with an empty one, the token is that in `~/.config/chunkmill/token`, which is made when it is
    /// first needed and which only its owner can read.
    pub fn token(self, token: impl AsRef<[u8]>) -> Self {
        Self { token: Token::new(token.as_ref()), ..self }
    }

    /// Where to listen, as `HOST` or `HOST:PORT`. The default is loopback, with port 50050 for a scheduler and
    /// a free one for a worker. On any other host the token must have 16 bytes or more.
    pub fn bind(self, address: impl Into<String>) -> Self {
        Self { bind: Some(address.into()), ..self }
    }

    /// How many tasks a worker runs at once. By default the workers of a machine's `local:N` share its cores, and
    /// any other takes them all.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// The memory that a worker shares out among its tasks. The default is 80% of the machine's, shared likewise.
    pub fn memory_limit(self, bytes: u64) -> Self {
        Self { memory_limit: Some(bytes), ..self }
    }

    /// Where shuffled and spilled rows are kept. The default is the system's temporary folder.
    pub fn tmp_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { tmp_dir: folder.into(), ..self }
    }

    /// Lets a worker run `loader`, in place of any other of its name.
    pub fn loader<P, I, T>(mut self, loader: Loader<P, I, T>) -> Self
    where
        P: DeserializeOwned + Send + Sync + 'static,
        I: DeserializeOwned + Debug + Send + 'static,
        T: Serialize + Send + 'static,
    {
        self.loaders.add(loader);
        self
    }

    /// Lets a worker run the Python functions of any client that has the token, with this interpreter.
    pub fn allow_python(self, interpreter: impl Into<PathBuf>) -> Self {
        Self { python: Some(interpreter.into()), ..self }
    }

    /// The arguments with which `local:N` starts this program again, by default none. They must lead it to
    /// [`Worker::serve_if_spawned`](crate::Worker::serve_if_spawned).
    pub fn worker_args(self, args: impl IntoIterator<Item: Into<OsString>>) -> Self {
        Self { worker_args: args.into_iter().map(Into::into).collect(), ..self }
    }

    /// Hears of what a log should hold, such as a worker that joins or is lost.
    pub fn on_note(self, listener: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { on_note: Arc::new(listener), ..self }
    }

    pub(crate) fn credentials(&self) -> Result<Credentials> {
        Credentials::new(self.token.clone().map_or_else(Token::of_user, Ok)?)
    }
}

impl Default for Options {
    fn default() -> Self {
        Self::new()
    }
}

impl Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("bind", &self.bind)
            .field("threads", &self.threads)
            .field("memory_limit", &self.memory_limit)
            .field("tmp_dir", &self.tmp_dir)
            .finish_non_exhaustive()
    }
}
