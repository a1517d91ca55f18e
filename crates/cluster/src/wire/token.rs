//! The secret that all processes of a cluster share, and the file that keeps it when none is given.

use std::fs::{DirBuilder, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ring::rand::SystemRandom;
use tempfile::NamedTempFile;

use crate::error::{Error, Result};

pub const TOKEN_VARIABLE: &str = "CHUNKMILL_TOKEN";

#[derive(Clone)]
pub struct Token {
    pub secret: Arc<[u8]>,
    /// The file that it was read from.
    pub file: Option<PathBuf>,
}

impl Token {
    /// An empty secret is none.
    pub fn new(secret: &[u8]) -> Option<Self> {
        (!secret.is_empty()).then(|| Self { secret: secret.into(), file: None })
    }

    pub fn from_env() -> Option<Self> {
        Self::new(std::env::var_os(TOKEN_VARIABLE)?.as_encoded_bytes())
    }

    /// This user's own token, which is made at the first call.
    pub fn of_user() -> Result<Self> {
        let config = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let home = || std::env::home_dir().filter(|path| path.is_absolute()).map(|home| home.join(".config"));
        let folder = config.or_else(home).ok_or(Error::NoHome)?.join("chunkmill");
        let path = folder.join("token");
        let secret = match read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                create(&folder, &path).and_then(|()| read(&path))
            }
            found => found,
        };
        match secret {
            Ok(secret) => Ok(Self { secret, file: Some(path) }),
            Err(cause) => Err(Error::TokenFile { path, cause }),
        }
    }
}

/// 256 random bits, as text.
pub fn random_secret() -> io::Result<String> {
    let bytes = ring::rand::generate::<[u8; 32]>(&SystemRandom::new());
    Ok(hex::encode(bytes.map_err(|_| io::Error::other("the system gives no random bytes"))?.expose()))
}

fn read(path: &Path) -> io::Result<Arc<[u8]>> {
    let (mut file, mut text) = (File::open(path)?, Vec::new());
    if file.metadata()?.permissions().mode() & 0o077 != 0 {
        return Err(io::Error::new(
            ErrorKind::PermissionDenied,
            "other users have access; run chmod 600 on it",
        ));
    }
    file.read_to_end(&mut text)?;
    match text.trim_ascii() {
        [] => Err(io::Error::new(ErrorKind::InvalidData, "it is empty; remove it to have a new one made")),
        secret => Ok(secret.into()),
    }
}

/// A scheduler and its workers may all start at once. The first to publish its whole file wins.
fn create(folder: &Path, path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    // Only its owner can read a temporary file.
    let mut file = NamedTempFile::new_in(folder)?;
    writeln!(file, "{}", random_secret()?)?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        Err(failed) if failed.error.kind() != ErrorKind::AlreadyExists => Err(failed.error),
        _ => Ok(()),
    }
}
