//! A real S3-compatible server on loopback, which notes what is fetched and can keep a request waiting.

use std::collections::BTreeSet;
use std::fs;
use std::sync::{Arc, Mutex};

use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use s3s::access::{S3Access, S3AccessContext};
use s3s::auth::SimpleAuth;
use s3s::service::S3ServiceBuilder;
use s3s::{S3Result, s3_error};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::rig::Site;

const KEY_ID: &str = "test-key";
const SECRET: &str = "test-secret";

pub struct ObjectServer {
    _threads: Runtime,
    /// Has a folder for the one bucket, `data`.
    pub root: TempDir,
    watch: Watch,
}

#[derive(Clone, Default)]
struct Watch(Arc<Mutex<Seen>>);

#[derive(Default)]
struct Seen {
    fetched: BTreeSet<String>,
    /// The user agent and the end of the path of the requests to keep waiting.
    to_hold: Option<(&'static str, &'static str)>,
    is_holding: bool,
}

#[async_trait::async_trait]
impl S3Access for Watch {
    async fn check(&self, request: &mut S3AccessContext<'_>) -> S3Result<()> {
        request.credentials().ok_or_else(|| s3_error!(AccessDenied))?;
        let path = request.uri().path();
        if request.s3_op().name() == "GetObject" {
            self.0.lock().unwrap().fetched.insert(path.to_owned());
        }
        let is_held = |(agent, end)| request.headers()["user-agent"] == agent && path.ends_with(end);
        while self.0.lock().unwrap().to_hold.is_some_and(is_held) {
            self.0.lock().unwrap().is_holding = true;
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
        Ok(())
    }
}

impl ObjectServer {
    /// Starts a server, and gives the site's processes its address and keys.
    pub fn start(site: &mut Site) -> Self {
        let (root, watch, threads) = (TempDir::new().unwrap(), Watch::default(), Runtime::new().unwrap());
        fs::create_dir(root.path().join("data")).unwrap();
        let mut service = S3ServiceBuilder::new(s3s_fs::FileSystem::new(root.path()).unwrap());
        service.set_auth(SimpleAuth::from_single(KEY_ID, SECRET));
        service.set_access(watch.clone());
        let service = service.build();
        let listener = threads.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        threads.spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let service = service.clone();
                _ = socket.set_nodelay(true);
                tokio::spawn(async move {
                    Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(socket), service).await
                });
            }
        });
        site.variables.extend([
            ("AWS_ENDPOINT_URL", endpoint.clone()),
            // Whatever a test leaves out, no request can go anywhere else.
            ("AWS_METADATA_ENDPOINT", endpoint),
            ("AWS_ACCESS_KEY_ID", KEY_ID.into()),
            ("AWS_SECRET_ACCESS_KEY", SECRET.into()),
        ]);
        Self { _threads: threads, root, watch }
    }

    pub fn put(&self, key: &str, content: impl AsRef<[u8]>) {
        let path = self.root.path().join("data").join(key);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Copies the files of one of the site's folders to the prefix of that name.
    pub fn copy_in(&self, site: &Site, folder: &str) {
        for key in site.folder.names(folder).iter().map(|name| format!("{folder}/{name}")) {
            self.put(&key, fs::read(site.folder.path(&key)).unwrap());
        }
    }

    /// How many different objects have been fetched.
    pub fn fetched(&self) -> usize {
        self.watch.0.lock().unwrap().fetched.len()
    }

    pub fn hold(&self, agent: &'static str, end_of_path: &'static str) {
        self.watch.0.lock().unwrap().to_hold = Some((agent, end_of_path));
    }

    pub fn is_holding(&self) -> bool {
        self.watch.0.lock().unwrap().is_holding
    }

    pub fn release(&self) {
        self.watch.0.lock().unwrap().to_hold = None;
    }
}
