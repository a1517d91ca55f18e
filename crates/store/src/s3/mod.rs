//! Object storage that speaks S3, set up by the usual `AWS_` variables.

mod list;
mod object;

use std::collections::BTreeMap;
use std::io;
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::Duration;

pub use list::list;
pub use object::input;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::client::SpawnedReqwestConnector;
use object_store::path::Path as ObjectPath;
use object_store::{ClientConfigKey, ObjectStore, RetryConfig};
use tokio::runtime::{Builder, Runtime};
use tokio::task::AbortHandle;

const SCHEME: &str = "s3://";
const USE_INSTANCE_ROLE: &str = "CHUNKMILL_INSTANCE_ROLE";

/// Requests have threads of their own, since those of a query wait for them without yielding.
static THREADS: LazyLock<io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().thread_name("chunkmill-s3").enable_all().build());

fn threads() -> io::Result<&'static Runtime> {
    THREADS.as_ref().map_err(|cause| io::Error::new(cause.kind(), cause.to_string()))
}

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
        let mut clients = CLIENTS.lock().unwrap_or_else(PoisonError::into_inner);
        if !clients.contains_key(self.bucket) {
            clients.insert(self.bucket.to_owned(), connect(self.bucket)?);
        }
        Ok(clients[self.bucket].clone())
    }
}

fn connect(bucket: &str) -> io::Result<Arc<dyn ObjectStore>> {
    // The name becomes part of a URL, or of a host's name.
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
    if bucket.is_empty() || !bucket.bytes().all(is_allowed) {
        return Err(io::Error::other("a bucket's name has only letters, digits, dots and hyphens"));
    }
    let settings = AmazonS3Builder::from_env();
    let has = |key| settings.get_config_value(&key).is_some();
    let has_credentials = has(Key::AccessKeyId)
        || has(Key::WebIdentityTokenFile) && has(Key::RoleArn)
        || has(Key::ContainerCredentialsRelativeUri)
        || has(Key::ContainerCredentialsFullUri) && has(Key::ContainerAuthorizationTokenFile)
        || settings.get_config_value(&Key::SkipSignature).is_some_and(|value| value == "true");
    // Anywhere but on EC2, asking for the machine's role ends in a long wait and a puzzling error.
    if !has_credentials && std::env::var_os(USE_INSTANCE_ROLE).is_none_or(|value| value != "true") {
        return Err(io::Error::other(format!(
            "no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, \
             AWS_SKIP_SIGNATURE=true for a public bucket, or {USE_INSTANCE_ROLE}=true on EC2"
        )));
    }
    let endpoint = settings.get_config_value(&Key::S3Endpoint).or(settings.get_config_value(&Key::Endpoint));
    let is_plain = endpoint.is_some_and(|endpoint| endpoint.starts_with("http://"));
    let retries =
        RetryConfig { max_retries: 6, retry_timeout: Duration::from_secs(60), ..RetryConfig::default() };
    let settings = settings
        .with_bucket_name(bucket)
        .with_config(Key::Client(ClientConfigKey::AllowHttp), is_plain.to_string())
        .with_retry(retries)
        .with_http_connector(SpawnedReqwestConnector::new(threads()?.handle().clone()));
    Ok(Arc::new(settings.build().map_err(explain)?))
}

/// Keeps what the user can act on, of a message that may hold a whole response.
pub fn explain(error: object_store::Error) -> io::Error {
    use object_store::Error::{NotFound, PermissionDenied, Precondition, Unauthenticated};
    let text = error.to_string();
    let code =
        text.split_once("<Code>").and_then(|(_, rest)| rest.split_once("</Code>")).map(|(code, _)| code);
    match (&error, code) {
        (_, Some("NoSuchBucket")) => io::Error::other("there is no such bucket"),
        (NotFound { .. }, _) => io::Error::new(io::ErrorKind::NotFound, "there is no such object"),
        (Precondition { .. }, _) => io::Error::other("the object changed while it was in use"),
        (PermissionDenied { .. } | Unauthenticated { .. }, _)
        | (_, Some("AccessDenied" | "InvalidAccessKeyId" | "SignatureDoesNotMatch" | "ExpiredToken")) => {
            let code = code.map(|code| format!(" ({code})")).unwrap_or_default();
            let advice = "check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION";
            io::Error::new(io::ErrorKind::PermissionDenied, format!("access is refused{code}; {advice}"))
        }
        _ => io::Error::other(text),
    }
}

/// Requests under way. Dropping it abandons them.
pub struct Pending<T> {
    outcome: Receiver<T>,
    task: AbortHandle,
}

impl<T: Send + 'static> Pending<T> {
    pub fn start(requests: impl Future<Output = T> + Send + 'static) -> io::Result<Self> {
        let (sender, outcome) = channel();
        let task = threads()?.spawn(async move { drop(sender.send(requests.await)) }).abort_handle();
        Ok(Self { outcome, task })
    }

    pub fn wait(self) -> io::Result<T> {
        self.outcome.recv().map_err(|_| io::Error::other("the request stopped on an internal error"))
    }
}

impl<T> Drop for Pending<T> {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Blocks until the requests are answered.
pub fn wait<T: Send + 'static>(
    requests: impl Future<Output = object_store::Result<T>> + Send + 'static,
) -> io::Result<T> {
    Pending::start(requests)?.wait()?.map_err(explain)
}
