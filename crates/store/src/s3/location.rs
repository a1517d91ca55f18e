//! `s3://` addresses.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use object_store::ObjectStore;
use object_store::path::Path as ObjectPath;
use parking_lot::Mutex;

use super::client::connect;
use super::requests::threads;

pub const SCHEME: &str = "s3://";

/// A bucket, and a key or a prefix within it.
#[derive(Clone, Copy)]
pub struct Location<'a> {
    pub bucket: &'a str,
    pub key: &'a str,
}

impl<'a> Location<'a> {
    /// The parts of `s3://bucket/key`. The key is taken as it is spelled.
    pub fn of(path: &'a str) -> Option<Self> {
        let rest = path.strip_prefix(SCHEME)?;
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        Some(Self { bucket, key })
    }

    pub fn path(self) -> io::Result<ObjectPath> {
        ObjectPath::parse(self.key).map_err(io::Error::other)
    }

    /// What a scan calls the bucket.
    pub fn url(self) -> String {
        format!("{SCHEME}{}", self.bucket)
    }

    pub fn objects(self) -> io::Result<Arc<dyn ObjectStore>> {
        static CLIENTS: Mutex<BTreeMap<String, Arc<dyn ObjectStore>>> = Mutex::new(BTreeMap::new());
        let mut clients = CLIENTS.lock();
        if !clients.contains_key(self.bucket) {
            clients
                .insert(self.bucket.to_owned(), Arc::new(connect(self.bucket, threads()?.handle().clone())?));
        }
        Ok(clients[self.bucket].clone())
    }
}
