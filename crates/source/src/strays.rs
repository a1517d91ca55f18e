//! Telling the files of a folder's table from others that lie beside them, such as a manifest.

use std::collections::BTreeMap;
use std::sync::Arc;

use chunkmill_exec::Watch;
use chunkmill_scan::{self as scan, Format, Input, ReadOptions, extension, same_name};

use crate::files::Files;
use crate::folders::stray;
use crate::look::Looking;

const SAMPLE_BYTES: u64 = 32 << 10;
/// Rotated logs have an extension each.
const MOST_KINDS: usize = 16;
/// What tools call the files that describe an export.
const DESCRIPTIONS: [&str; 7] =
    ["manifest", "metadata", "meta", "datapackage", "schema", "dataset_info", "state"];

/// The largest of the likely files of each kind, and first that of the kind with the most bytes.
pub(crate) fn kinds(files: &Files) -> Vec<&Input> {
    let mut kinds: BTreeMap<(bool, String), (u64, &Input)> = BTreeMap::new();
    for input in files.likely.iter().map(|&position| &files.inputs[position]) {
        let name = input.name().rsplit('/').next().unwrap_or_default().to_ascii_lowercase();
        let is_description = name.strip_suffix(".json").is_some_and(|stem| DESCRIPTIONS.contains(&stem));
        let kind = if is_description { name } else { extension(&name) };
        let (bytes, largest) = kinds.entry((is_description, kind)).or_insert((0, input));
        *bytes += input.size().unwrap_or(0);
        *largest = if input.size() > largest.size() { input } else { largest };
    }
    let mut kinds: Vec<_> = kinds.into_iter().collect();
    kinds.sort_by_key(|((is_description, _), (bytes, _))| (*is_description, std::cmp::Reverse(*bytes)));
    kinds.into_iter().map(|(_, (_, input))| input).collect()
}

/// Refuses a folder with text files of several kinds, unless the kinds share most of their columns.
pub(crate) fn check(files: &Files, options: &ReadOptions, watch: &Watch) -> scan::Result<()> {
    if !files.is_swept || options.format == Some(Format::Lines) {
        return Ok(());
    }
    let kinds = kinds(files);
    let [main, others @ ..] = &kinds[..kinds.len().min(MOST_KINDS)] else { return Ok(()) };
    let options = &Arc::new(options.clone());
    let look = |input: &Input, header: &[String]| {
        Looking { options, header, named: None, watch }.at(input, SAMPLE_BYTES)
    };
    let columns: Vec<String> =
        others.first().map_or(Vec::new(), |_| look(main, &[]).shape.names().map(String::from).collect());
    for other in others {
        let found = look(other, &columns);
        let own: Vec<&str> = found.shape.names().collect();
        let shared = own.iter().filter(|own| columns.iter().any(|name| same_name(name, own))).count();
        // Parts that were cut from a larger file have no header, and the largest may be such a one.
        let is_comparable = !own.is_empty() && columns.first().is_some_and(|first| first != "c1");
        if is_comparable && 2 * shared <= own.len().min(columns.len()) {
            return Err(stray(other.name(), main.name()));
        }
    }
    Ok(())
}
