//! A store's folder as a prefix in object storage.

use std::fs::File;
use std::future::poll_fn;
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use futures::{TryStreamExt, stream};
use object_store::buffered::BufWriter;
use object_store::path::Path as ObjectPath;
use object_store::{ObjectStore, ObjectStoreExt};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWrite;

use super::backend::{Backend, LOCK, Lock, MANIFEST, PendingWrite};
use super::lease::Lease;
use crate::s3::{self, Location, Pending};

/// Readers of a bucket may have no right to write, so they cannot make themselves known. They get this long.
const HELD_FOR: Duration = Duration::from_secs(6 * 3600);
const RENAMES_AT_ONCE: usize = 16;
/// An upload holds one part that it fills, and those under way.
const PART_BYTES: usize = 8 << 20;
const PARTS_AT_ONCE: usize = 2;
const HANDOVER_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bucket {
    name: String,
    prefix: String,
}

/// Turns "there is no such object" into `None`.
fn found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

impl Bucket {
    /// The prefix that `path` names, if it is an `s3://` address.
    pub fn at(path: &Path) -> io::Result<Option<Self>> {
        let Some(location) = path.to_str().and_then(Location::of) else { return Ok(None) };
        location.objects()?;
        Ok(Some(Self { name: location.bucket.to_owned(), prefix: location.path()?.to_string() }))
    }

    pub fn may_be_folder(&self) -> io::Result<bool> {
        if self.prefix.contains(['*', '?']) {
            return Ok(false);
        }
        let (objects, path) = self.locate("")?;
        match s3::wait(async move { objects.list(Some(&path)).try_next().await }) {
            // Keys that may not list can still read what they are told of.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(self.holds(MANIFEST)),
            first => Ok(first?.is_some()),
        }
    }

    fn location(&self) -> Location<'_> {
        Location { bucket: &self.name, key: &self.prefix }
    }

    pub fn locate(&self, name: &str) -> io::Result<(Arc<dyn ObjectStore>, ObjectPath)> {
        Ok((self.location().objects()?, self.object(name)?))
    }
}

impl Backend for Bucket {
    fn absolute(&self) -> String {
        format!("s3://{}/{}", self.name, self.prefix)
    }

    fn url(&self) -> String {
        self.location().url()
    }

    fn object(&self, name: &str) -> io::Result<ObjectPath> {
        ObjectPath::parse(format!("{}/{name}", self.prefix)).map_err(io::Error::other)
    }

    fn holds(&self, name: &str) -> bool {
        let head =
            |(objects, path): (Arc<dyn ObjectStore>, _)| s3::wait(async move { objects.head(&path).await });
        self.locate(name).and_then(head).is_ok()
    }

    fn read(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        let (objects, path) = self.locate(name)?;
        found(s3::wait(async move { Ok(objects.get(&path).await?.bytes().await?.into()) }))
    }

    fn read_and_hold(&self, name: &str) -> io::Result<Option<(Vec<u8>, Option<File>)>> {
        Ok(self.read(name)?.map(|bytes| (bytes, None)))
    }

    fn is_held(&self, name: &str) -> io::Result<bool> {
        let ((objects, path), lock) = (self.locate(name)?, self.object(LOCK)?);
        s3::wait(async move {
            // The lock has just been renewed, so it tells the time by the server's own clock.
            let (linked, now) =
                (objects.head(&path).await?.last_modified, objects.head(&lock).await?.last_modified);
            Ok(now < linked + HELD_FOR)
        })
    }

    fn link(&self, from: &str, to: &str) -> io::Result<()> {
        let ((objects, from), to) = (self.locate(from)?, self.object(to)?);
        found(s3::wait(async move { objects.copy(&from, &to).await })).map(drop)
    }

    fn list(&self, subfolder: &str) -> io::Result<Vec<String>> {
        let (objects, path) = self.locate(subfolder)?;
        let listing = s3::wait(async move { objects.list_with_delimiter(Some(&path)).await })?;
        let paths = listing.objects.into_iter().map(|object| object.location).chain(listing.common_prefixes);
        let names = paths.filter_map(|path| path.filename().map(str::to_owned));
        Ok(names.filter(|name| !s3::is_folder_marker(name)).collect())
    }

    fn new_file(&self, name: &str) -> io::Result<Box<dyn PendingWrite>> {
        let (objects, path) = self.locate(name)?;
        let writer = BufWriter::with_capacity(objects, path, PART_BYTES).with_max_concurrency(PARTS_AT_ONCE);
        Ok(Box::new(Upload { waiting: Vec::new(), writer: Some(writer).into() }))
    }

    fn rename(&self, moves: &[(String, String)]) -> io::Result<()> {
        let paths = moves.iter().map(|(from, to)| Ok((self.object(from)?, self.object(to)?)));
        let (paths, objects) = (paths.collect::<io::Result<Vec<_>>>()?, self.location().objects()?);
        s3::wait(stream::iter(paths.into_iter().map(Ok)).try_for_each_concurrent(
            RENAMES_AT_ONCE,
            move |(from, to)| {
                let objects = objects.clone();
                async move { objects.rename(&from, &to).await }
            },
        ))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let (objects, path) = self.locate(name)?;
        found(s3::wait(async move { objects.delete(&path).await })).map(drop)
    }

    /// A prefix is gone with its last object.
    fn remove_if_empty(&self, _: &str) {}

    fn lock(&self, name: &str, guarded: &str) -> io::Result<Option<Box<dyn Lock>>> {
        Ok(Lease::take(self.location().objects()?, self.object("")?, name, guarded)?
            .map(|lease| Box::new(lease) as _))
    }
}

/// An object that exists only once it is kept.
struct Upload {
    waiting: Vec<u8>,
    /// Gone after a failure. The mutex only makes this `Sync`.
    writer: Mutex<Option<BufWriter>>,
}

impl Upload {
    fn writer(&mut self) -> &mut Option<BufWriter> {
        self.writer.get_mut()
    }

    fn hand_over(&mut self) -> io::Result<BufWriter> {
        let bytes = std::mem::take(&mut self.waiting);
        let mut writer = self.writer().take().ok_or_else(|| io::Error::other("the upload has failed"))?;
        s3::wait(async move { writer.put(bytes.into()).await.map(|()| writer) })
    }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.waiting.extend_from_slice(bytes);
        if self.waiting.len() >= HANDOVER_BYTES {
            *self.writer() = Some(self.hand_over()?);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl PendingWrite for Upload {
    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn keep(mut self: Box<Self>) -> io::Result<()> {
        let mut writer = self.hand_over()?;
        Pending::start(poll_fn(move |context| Pin::new(&mut writer).poll_shutdown(context)))?.wait()?
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(mut writer) = self.writer().take() {
            // The parts of an upload that cannot be called off now are out of sight.
            _ = s3::wait(async move { writer.abort().await });
        }
    }
}
