//! The lock of a store in object storage, which has no locks: an object that its holder keeps rewriting, and leaves
//! empty. Each write is conditional on the version before it, and no clocks are compared.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use object_store::path::Path as ObjectPath;
use object_store::{Error, ObjectStore, ObjectStoreExt, PutMode, UpdateVersion};
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

use super::backend::{Lock, random_name};
use crate::s3::{self, Pending};

const RENEWAL: Duration = Duration::from_secs(2);
/// A holder that has not renewed for this long is dead.
const EXPIRY: Duration = Duration::from_secs(20);
/// How often a write is sent that got no answer and has left no trace.
const TRIES: usize = 3;

pub struct Lease {
    objects: Arc<dyn ObjectStore>,
    prefix: ObjectPath,
    holder: Arc<Mutex<Holder>>,
    guarded: Arc<Mutex<Versioned>>,
    _renewing: parking_lot::Mutex<Pending<()>>,
}

/// An object that is written only if nobody else has since we last saw it.
struct Versioned {
    objects: Arc<dyn ObjectStore>,
    path: ObjectPath,
    seen: Option<UpdateVersion>,
}

struct Holder {
    lock: Versioned,
    name: String,
    /// How often the lease was renewed, until it is given back.
    renewals: Option<u64>,
}

fn within(prefix: &ObjectPath, name: &str) -> io::Result<ObjectPath> {
    ObjectPath::parse(format!("{prefix}/{name}")).map_err(io::Error::other)
}

impl Versioned {
    fn new(objects: &Arc<dyn ObjectStore>, prefix: &ObjectPath, name: &str) -> io::Result<Self> {
        Ok(Self { objects: objects.clone(), path: within(prefix, name)?, seen: None })
    }

    /// Returns the size, which is 0 if there is no object.
    async fn look(&mut self) -> object_store::Result<u64> {
        let object = match self.objects.head(&self.path).await {
            Err(Error::NotFound { .. }) => None,
            object => Some(object?),
        };
        let size = object.as_ref().map_or(0, |object| object.size);
        self.seen = object.map(|object| UpdateVersion { e_tag: object.e_tag, version: object.version });
        Ok(size)
    }

    /// Says whether the object was still as we saw it, or else had content that `is_ours`.
    ///
    /// A write whose reply is lost has been applied all the same, and then fails its own retry. So after any failure,
    /// the content says who wrote last.
    async fn put(&mut self, bytes: Bytes, is_ours: impl Fn(&[u8]) -> bool) -> object_store::Result<bool> {
        let mut outcome = Ok(false);
        for _ in 0..TRIES {
            let mode = self.seen.clone().map_or(PutMode::Create, PutMode::Update);
            outcome = match self.objects.put_opts(&self.path, bytes.clone().into(), mode.into()).await {
                Ok(written) => {
                    self.seen = Some(written.into());
                    return Ok(true);
                }
                Err(Error::Precondition { .. } | Error::AlreadyExists { .. }) => Ok(false),
                Err(error) => Err(error),
            };
            let found = match self.objects.get(&self.path).await {
                Err(Error::NotFound { .. }) if self.seen.is_none() => continue,
                Err(Error::NotFound { .. }) => return Ok(false),
                found => found?,
            };
            let version =
                UpdateVersion { e_tag: found.meta.e_tag.clone(), version: found.meta.version.clone() };
            let is_unchanged = self.seen.as_ref().is_some_and(|seen| seen.e_tag == version.e_tag);
            let content = found.bytes().await?;
            if !is_unchanged && content != bytes && !is_ours(&content) {
                return Ok(false);
            }
            self.seen = Some(version);
            if content == bytes {
                return Ok(true);
            }
        }
        outcome
    }
}

impl Holder {
    async fn take(&mut self) -> object_store::Result<bool> {
        let mut size = self.lock.look().await?;
        let (first, start) = (self.lock.seen.clone(), Instant::now());
        while size > 0 && start.elapsed() < EXPIRY {
            if self.lock.seen != first {
                return Ok(false);
            }
            sleep(RENEWAL / 4).await;
            size = self.lock.look().await?;
        }
        Ok((size == 0 || self.lock.seen == first) && self.renew().await?)
    }

    async fn renew(&mut self) -> object_store::Result<bool> {
        // A version may be a hash of the bytes, so these never repeat.
        let Some(renewals) = &mut self.renewals else { return Ok(false) };
        *renewals += 1;
        let text = format!("{} {renewals}\n", self.name);
        self.lock.put(text.into(), |found| found.starts_with(self.name.as_bytes())).await
    }
}

impl Lease {
    /// Gives nothing if another writer is alive.
    pub fn take(
        objects: Arc<dyn ObjectStore>,
        prefix: ObjectPath,
        name: &str,
        guarded: &str,
    ) -> io::Result<Option<Self>> {
        let mut holder =
            Holder { lock: Versioned::new(&objects, &prefix, name)?, name: random_name(), renewals: Some(0) };
        let mut guarded = Versioned::new(&objects, &prefix, guarded)?;
        let taken = s3::wait(async move {
            let is_taken = holder.take().await?;
            guarded.look().await?;
            Ok(is_taken.then(|| (Arc::new(Mutex::new(holder)), Arc::new(Mutex::new(guarded)))))
        })?;
        let Some((holder, guarded)) = taken else { return Ok(None) };
        let renewed = holder.clone();
        let renewing = Pending::start(async move {
            loop {
                sleep(RENEWAL).await;
                // If the lease is lost, the next `confirm` finds out.
                _ = renewed.lock().await.renew().await;
            }
        })?;
        Ok(Some(Self { objects, prefix, holder, guarded, _renewing: renewing.into() }))
    }
}

fn is_ours(is_ours: bool) -> io::Result<()> {
    if is_ours { Ok(()) } else { Err(io::Error::other("another process has written to the store meanwhile")) }
}

impl Lock for Lease {
    fn confirm(&self) -> io::Result<()> {
        let holder = self.holder.clone();
        is_ours(s3::wait(async move { holder.lock().await.renew().await })?)
    }

    fn commit(&self, staged: &str) -> io::Result<()> {
        self.confirm()?;
        let (objects, staged) = (self.objects.clone(), within(&self.prefix, staged)?);
        let bytes = s3::wait(async move { objects.get(&staged).await?.bytes().await })?;
        let guarded = self.guarded.clone();
        is_ours(s3::wait(async move { guarded.lock().await.put(bytes, |_| false).await })?)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let holder = self.holder.clone();
        // A lease that cannot be given back expires.
        _ = s3::wait(async move {
            let release = async {
                let Holder { lock, name, renewals } = &mut *holder.lock().await;
                *renewals = None;
                lock.put(Bytes::new(), |found| found.starts_with(name.as_bytes())).await
            };
            timeout(EXPIRY, release).await.unwrap_or(Ok(false))
        });
    }
}

impl std::fmt::Debug for Lease {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Lease").field(&self.prefix).finish()
    }
}
