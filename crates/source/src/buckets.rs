//! Object storage for DataFusion's own readers.

use std::sync::Arc;

use chunkmill_store::s3::Location;
use datafusion::common::Result;
use datafusion::execution::object_store::{DefaultObjectStoreRegistry, ObjectStoreRegistry};
use object_store::ObjectStore;
use url::Url;

/// Gives DataFusion a bucket when it first asks for it.
#[derive(Debug, Default)]
pub struct Buckets(DefaultObjectStoreRegistry);

impl ObjectStoreRegistry for Buckets {
    fn register_store(&self, url: &Url, store: Arc<dyn ObjectStore>) -> Option<Arc<dyn ObjectStore>> {
        self.0.register_store(url, store)
    }

    fn get_store(&self, url: &Url) -> Result<Arc<dyn ObjectStore>> {
        Location::of(url.as_str()).map_or_else(|| self.0.get_store(url), |location| Ok(location.objects()?))
    }
}
