//! HDF5 files: one dataset, or one for each channel.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use glob::Pattern;
use hdf5_reader::error::Error as Hdf5Error;
use hdf5_reader::group::Group;
use hdf5_reader::{
    Attribute, Dataset, Datatype, ExternalLinkResolver, FilesystemExternalFileResolver,
    FilesystemExternalLinkResolver, FilterRegistry, Hdf5File, OpenOptions, SliceInfo, SliceInfoElem,
};
use serde_json::Value;

use super::arrays::{Array, Arrays, Named, deinterleave, extent, listed};
use crate::metadata::{SAMPLE_RATE, START_TIME, first_number, number};
use crate::{BoxError, FileOptions, Metadata};

/// h5py's own compression.
const LZF: u16 = 32000;
/// The most that is kept of inflated storage chunks, and the largest one.
const MAX_CACHE_BYTES: usize = 1 << 30;
const MAX_DEPTH: usize = 64;

/// KSTAR's ECEI files have this group, with a `SampleRate` in kilohertz and a `TriggerTime`.
const ECEI: &str = "ECEI";
const ECEI_CHANNELS: &str = "ECEI/*/Voltage";

pub(super) fn open(name: &str, path: &Path, options: &FileOptions) -> Result<Arrays, BoxError> {
    let root = open_file(path, 0, 1)?.root_group()?;
    let ecei =
        root.group(ECEI).and_then(|group| group.attributes()).map(|it| to_metadata(&it)).unwrap_or_default();
    let kilohertz = ecei.get("SampleRate").and_then(first_number);
    let mut options = options.clone();
    options.dataset.iter_mut().for_each(|wanted| *wanted = wanted.trim_matches('/').to_owned());
    if options.dataset.is_empty() && kilohertz.is_some() {
        options.dataset.push(ECEI_CHANNELS.into());
    }
    let Found { signals, others } = find(&root, &options.dataset)?;

    // A storage chunk may reach over many of ours, and is inflated once only if those of all channels are kept.
    let (bytes, slots) = signals.iter().fold((0_usize, 1_usize), |(bytes, slots), (_, dataset)| {
        let (count, each) = chunks_across(dataset, options.transpose);
        (bytes.saturating_add(count.saturating_mul(2 * each)), slots.saturating_add(2 * count))
    });
    let file = open_file(path, bytes.min(MAX_CACHE_BYTES), slots.min(1 << 18))?;
    let mut attributes = BTreeMap::new();
    let mut named = Vec::new();
    for (path, dataset) in find(&file.root_group()?, &options.dataset)?.signals {
        attributes.insert(path.clone(), to_metadata(&dataset.attributes()));
        let shape = dataset.shape().to_vec();
        named.push(Named { path, shape, array: Box::new(Slabs { dataset, transpose: options.transpose }) });
    }
    let mut arrays = Arrays::new(name, named, &options)?;
    arrays.ignored = others;
    arrays.metadata = describe(&root, &arrays, attributes)?;
    if let Some(kilohertz) = kilohertz {
        arrays.metadata.entry(SAMPLE_RATE).or_insert(number(kilohertz * 1e3));
        let start = ecei.get("TriggerTime").and_then(first_number);
        start.into_iter().for_each(|start| _ = arrays.metadata.entry(START_TIME).or_insert(number(start)));
    }
    Ok(arrays)
}

fn open_file(path: &Path, cache_bytes: usize, cache_slots: usize) -> Result<Hdf5File, BoxError> {
    let mut filters = FilterRegistry::new();
    filters.register(
        LZF,
        Box::new(|filter, bytes, _| {
            let size = filter.client_data.get(2).map_or(0, |&size| size as usize).min(MAX_CACHE_BYTES);
            lzf::decompress(bytes, size).map_err(|error| Hdf5Error::InvalidData(error.to_string()))
        }),
    );
    let folder = std::path::absolute(path)?.with_file_name("");
    let options = OpenOptions::default()
        .with_chunk_cache_bytes(cache_bytes)
        .with_chunk_cache_slots(cache_slots)
        .with_max_chunk_bytes(MAX_CACHE_BYTES)
        .with_filter_registry(filters)
        .with_external_file_resolver(Arc::new(FilesystemExternalFileResolver::new(&folder)))
        .with_external_link_resolver(Arc::new(Links(FilesystemExternalLinkResolver::new(&folder))));
    Hdf5File::open_with_options(path, options)
        .map_err(|error| format!("not readable as HDF5: {error}").into())
}

/// Follows links to files in the same folder or below. One that is missing is an error, or its channel would be
/// left out unnoticed.
struct Links(FilesystemExternalLinkResolver);

impl ExternalLinkResolver for Links {
    fn resolve_external_link(&self, name: &str) -> Result<Option<Hdf5File>, Hdf5Error> {
        let missing = || Hdf5Error::InvalidData(format!("it links to {name}, which is missing"));
        self.0.resolve_external_link(name)?.ok_or_else(missing).map(Some)
    }
}

/// How many storage chunks one instant lies in, and the bytes of each.
fn chunks_across(dataset: &Dataset, transpose: bool) -> (usize, usize) {
    let Some(sides) = dataset.chunks() else { return (0, 0) };
    let sides = sides.iter().take(dataset.ndim()).map(|&side| u64::from(side.max(1)));
    let counts: Vec<u64> =
        dataset.shape().iter().zip(sides.clone()).map(|(all, side)| all.div_ceil(side)).collect();
    let bytes = sides.fold(dataset.raw_element_size().unwrap_or(8) as u64, u64::saturating_mul);
    (extent(&counts, transpose).0.min(1 << 20) as usize, bytes.min(MAX_CACHE_BYTES as u64) as usize)
}

/// Labels, notes and single numbers may lie beside the channels.
fn is_signal(dataset: &Dataset) -> bool {
    matches!(dataset.dtype(), Datatype::FixedPoint { .. } | Datatype::FloatingPoint { .. })
        && !is_scalar(dataset)
}

fn is_scalar(dataset: &Dataset) -> bool {
    dataset.shape().iter().all(|&extent| extent == 1)
}

#[derive(Default)]
struct Found {
    signals: Vec<(String, Dataset)>,
    /// The arrays that a pattern matched, and that are not of numbers.
    others: Vec<String>,
}

/// The datasets that the patterns name, each pattern's in natural order. With none, all.
fn find(root: &Group, patterns: &[String]) -> Result<Found, BoxError> {
    let mut all = Found::default();
    let everything = patterns.is_empty().then_some(None);
    for pattern in patterns.iter().map(Some).chain(everything) {
        let (steps, mut found) = (pattern.map(|it| it.split('/').collect::<Vec<_>>()), Vec::new());
        walk(root, "", steps.as_deref(), &mut Vec::new(), &mut found)?;
        found.sort_by_cached_key(|(path, _)| natural(path));
        let (signals, others): (Vec<_>, Vec<_>) = found.into_iter().partition(|it| is_signal(&it.1));
        if let Some(pattern) = pattern.filter(|_| signals.is_empty()) {
            if !others.is_empty() {
                return Err(format!("{pattern} is not an array of integers or real floats").into());
            }
            let known = find(root, &[]).map(|all| listed(all.signals.into_iter().map(|it| it.0)));
            let known = known.map(|known| format!(", but has {known}")).unwrap_or_default();
            return Err(format!("it has no dataset `{pattern}`{known}").into());
        }
        all.signals.extend(signals);
        all.others.extend(others.into_iter().filter(|it| !is_scalar(&it.1)).map(|it| it.0));
    }
    Ok(all)
}

/// A pattern that ends at a group takes the datasets in it. `above` has the addresses of the enclosing groups, to
/// which a link may lead back.
fn walk(
    group: &Group,
    prefix: &str,
    steps: Option<&[&str]>,
    above: &mut Vec<u64>,
    found: &mut Vec<(String, Dataset)>,
) -> Result<(), BoxError> {
    if above.contains(&group.address()) || above.len() > MAX_DEPTH {
        return Ok(());
    }
    let (step, rest) = steps.and_then(<[&str]>::split_first).unzip();
    let pattern = Pattern::new(step.unwrap_or(&"*"))?;
    let is_wanted = |name: &&String| pattern.matches(name) || step == Some(&name.as_str());
    let (groups, datasets) = match step.filter(|step| !step.contains(['*', '?', '['])) {
        // Listing a group fails if any member cannot be read, as a virtual dataset cannot.
        Some(&name) => match group.dataset(name) {
            Ok(_) => (Vec::new(), vec![name.to_owned()]),
            Err(Hdf5Error::DatasetNotFound(_)) => {
                (Vec::from_iter(group.group(name).map(|_| name.to_owned())), Vec::new())
            }
            Err(error) => return Err(error.into()),
        },
        None => group.member_names()?,
    };
    for name in datasets.iter().filter(is_wanted).filter(|_| rest.is_none_or(<[&str]>::is_empty)) {
        let dataset = group.dataset(name).map_err(|error| format!("{prefix}{name}: {error}"))?;
        found.push((format!("{prefix}{name}"), dataset));
    }
    above.push(group.address());
    for name in groups.iter().filter(is_wanted).filter(|_| steps != Some(&[])) {
        walk(&group.group(name)?, &format!("{prefix}{name}/"), rest, above, found)?;
    }
    above.pop();
    Ok(())
}

/// Sorts `ch2` before `ch10`.
fn natural(path: &str) -> Vec<Vec<u8>> {
    let runs = path.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let padding = |run: &[u8]| if run[0].is_ascii_digit() { 20_usize.saturating_sub(run.len()) } else { 0 };
    runs.map(|run| [&vec![b'0'; padding(run)], run].concat()).collect()
}

/// The attributes and single numbers of the groups that hold all the arrays, and the arrays' own attributes. The
/// innermost of one name wins. Those in which the arrays differ are kept by array, under `channels`.
fn describe(
    root: &Group,
    arrays: &Arrays,
    mut own: BTreeMap<String, Metadata>,
) -> Result<Metadata, BoxError> {
    let paths: Vec<Vec<&str>> = arrays.arrays.iter().map(|it| it.path.split('/').collect()).collect();
    let is_shared =
        |&depth: &usize| paths.iter().all(|path| depth + 1 < path.len() && path[depth] == paths[0][depth]);
    let mut groups = vec![root.clone()];
    for depth in (0..).take_while(is_shared) {
        groups.push(groups[depth].group(paths[0][depth])?);
    }
    let mut metadata = Metadata::new();
    for group in &groups {
        let names =
            group.member_names().map_or_else(|_| vec![SAMPLE_RATE.into(), START_TIME.into()], |it| it.1);
        for name in names.into_iter().filter(|name| !paths[0].contains(&name.as_str())) {
            let scalar = group.dataset(&name).ok().filter(is_scalar);
            let value = scalar.and_then(|it| read(&it, &SliceInfo::all(it.ndim())).ok()?.pop());
            metadata.extend(value.map(|value| (name, number(value))));
        }
        metadata.extend(to_metadata(&group.attributes()?));
    }
    let mut each: Vec<Metadata> =
        arrays.arrays.iter().map(|it| own.remove(&it.path).unwrap_or_default()).collect();
    let mut shared = each[0].clone();
    shared.retain(|key, value| each.iter().all(|other| other.get(key) == Some(value)));
    each.iter_mut().for_each(|own| own.retain(|key, _| !shared.contains_key(key)));
    metadata.extend(shared);
    if each.iter().any(|own| !own.is_empty()) {
        metadata.insert("channels".into(), arrays.labels.iter().cloned().zip(each).collect());
    }
    Ok(metadata)
}

/// Calls `$then!` with the Rust type of a datatype of numbers.
macro_rules! by_type {
    ($datatype:expr, $then:ident) => {
        match $datatype {
            Datatype::FixedPoint { size: 1, signed: true, .. } => $then!(i8),
            Datatype::FixedPoint { size: 2, signed: true, .. } => $then!(i16),
            Datatype::FixedPoint { size: 4, signed: true, .. } => $then!(i32),
            Datatype::FixedPoint { size: 8, signed: true, .. } => $then!(i64),
            Datatype::FixedPoint { size: 1, .. } => $then!(u8),
            Datatype::FixedPoint { size: 2, .. } => $then!(u16),
            Datatype::FixedPoint { size: 4, .. } => $then!(u32),
            Datatype::FixedPoint { size: 8, .. } => $then!(u64),
            Datatype::FloatingPoint { size: 4, .. } => $then!(f32),
            Datatype::FloatingPoint { size: 8, .. } => $then!(f64),
            _ => Err("its type is not an integer, or a float of 32 or 64 bits".into()),
        }
    };
}

/// Numbers, text and lists of those. Other attributes are left out.
fn to_metadata(attributes: &[Attribute]) -> Metadata {
    let values = |attribute: &Attribute| -> Result<Vec<Value>, BoxError> {
        macro_rules! numbers {
            ($type:ty) => {
                Ok(attribute.read_1d::<$type>()?.into_iter().map(Value::from).collect())
            };
        }
        match attribute.read_strings() {
            Ok(texts) => Ok(texts.iter().map(|text| text.trim().into()).collect()),
            Err(_) => by_type!(attribute.datatype, numbers),
        }
    };
    let entry = |attribute: &Attribute| {
        let mut values = values(attribute).ok()?;
        Some((attribute.name.clone(), if attribute.shape.is_empty() { values.pop()? } else { values.into() }))
    };
    attributes.iter().filter_map(entry).collect()
}

fn read(dataset: &Dataset, selection: &SliceInfo) -> Result<Vec<f64>, BoxError> {
    macro_rules! floats {
        ($type:ty) => {
            Ok(dataset
                .read_slice::<$type>(selection)?
                .into_raw_vec_and_offset()
                .0
                .into_iter()
                .map(|it| it as f64)
                .collect())
        };
    }
    by_type!(dataset.dtype(), floats)
}

struct Slabs {
    dataset: Dataset,
    transpose: bool,
}

impl Array for Slabs {
    fn read(&mut self, start: u64, len: usize, values: &mut Vec<f64>) -> Result<(), BoxError> {
        let mut selection = SliceInfo::all(self.dataset.ndim());
        let time = if self.transpose { 0 } else { self.dataset.ndim() - 1 };
        selection.selections[time] = SliceInfoElem::Slice { start, end: start + len as u64, step: 1 };
        let slab = read(&self.dataset, &selection)?;
        match slab.len().checked_div(len) {
            Some(channels @ 2..) if self.transpose => deinterleave(&slab, channels, values),
            _ => values.extend(slab),
        }
        Ok(())
    }
}
