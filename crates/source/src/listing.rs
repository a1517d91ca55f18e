//! From the paths of a source to its files.

use std::collections::{HashMap, HashSet};

use chunkmill_scan::{self as scan, Found, Input, ReadOptions};
use chunkmill_store::{Store, s3};
use glob::Pattern;

use crate::Result;
use crate::decode::{self, Decoding};
use crate::read::sniff;

#[derive(Debug, Default)]
pub struct Listing {
    pub inputs: Vec<Input>,
    /// Whether some are whatever a folder or an archive holds.
    pub is_swept: bool,
    /// The names of those that are chunks of stores.
    pub chunks: HashSet<String>,
}

/// Besides what decoders may take, a list of files has this much of the memory that is set aside for the program.
const SPARE_BYTES: usize = 28 << 20;

fn list(path: &str, bytes: usize) -> scan::Result<Vec<Input>> {
    match s3::Location::of(path) {
        Some(location) => s3::list(path, location),
        None => scan::list_within(path, bytes),
    }
}

/// The folder, with its slash, and the name.
fn split(path: &str) -> (&str, &str) {
    path.split_at(path.rfind('/').map_or(0, |slash| slash + 1))
}

impl Listing {
    /// `stdin` is what the path `-` reads.
    pub(crate) fn new(paths: &[String], stdin: Option<&Input>, decoding: Decoding) -> Result<Self> {
        let mut listing = Self::default();
        let list = |path: &str| list(path, decoding.options.decoder_bytes + SPARE_BYTES);
        for path in paths {
            let Found { inputs, is_swept, .. } = scan::find(path, decoding.options, |path| {
                let listed =
                    stdin.filter(|_| path == "-").map_or_else(|| list(path), |it| Ok(vec![it.clone()]));
                listed?.into_iter().map(|input| readable(input, path, decoding)).collect()
            })?;
            listing.is_swept |= is_swept;
            listing.add(path, inputs)?;
        }
        Ok(listing)
    }

    /// Adds what `path` names. In the folder of a store, only the manifest says which files count.
    fn add(&mut self, path: &str, inputs: Vec<Input>) -> Result<()> {
        let is_chunk = |name: &str| name.starts_with("chunk-") && name.ends_with(".parquet");
        let files = inputs.iter().filter(|input| input.name() != path && input.part().is_none());
        let mut stores: HashMap<String, Option<Store>> = HashMap::new();
        for (folder, _) in files.map(|input| split(input.name())).filter(|(_, name)| is_chunk(name)) {
            if !stores.contains_key(folder) {
                stores.insert(folder.to_owned(), Store::find(if folder.is_empty() { "." } else { folder })?);
            }
        }
        let mut done = HashSet::new();
        for run in inputs.chunk_by(|a, b| split(a.name()).0 == split(b.name()).0) {
            let folder = split(run[0].name()).0;
            let Some(Some(store)) = stores.get(folder) else {
                self.inputs.extend_from_slice(run);
                continue;
            };
            if !done.insert(folder) {
                continue;
            }
            let listed: HashMap<&str, &Input> =
                run.iter().map(|input| (split(input.name()).1, input)).collect();
            // A path such as `store/*.parquet` picks files, and one such as `stores/a*` picks whole folders.
            let pattern =
                Pattern::new(split(path).1).ok().filter(|it| listed.keys().any(|name| it.matches(name)));
            for chunk in
                store.chunks().filter(|chunk| pattern.as_ref().is_none_or(|it| it.matches(&chunk.name)))
            {
                let name = format!("{folder}{}", chunk.name);
                match listed.get(chunk.name.as_str()) {
                    Some(&input) => self.inputs.push(input.clone()),
                    None => self.inputs.extend(list(&name, usize::MAX)?),
                }
                self.chunks.insert(name);
            }
        }
        Ok(())
    }
}

/// Saves a pipe to a file if its reader must go back over it.
fn readable(input: Input, _named: &str, decoding: Decoding) -> scan::Result<Input> {
    #[cfg(feature = "journals")]
    let input = crate::journal::as_table(input, _named, decoding)?;
    let options: &ReadOptions = decoding.options;
    if input.size().is_some() {
        return Ok(input);
    }
    // What keeps it from being sniffed is reported when it is sampled.
    let format = sniff(&input, options, &[], false).ok().and_then(|layout| layout.format());
    let is_sampled_whole = options.sample_all && format != Some(scan::Format::Arrow);
    if is_sampled_whole || !decode::is_streamed(&input, format, options)? {
        decode::spool(&input, decoding)
    } else {
        Ok(input)
    }
}
