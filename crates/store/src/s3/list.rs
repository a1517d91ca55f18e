//! From a key, a prefix or a pattern to objects, by the rules for local files.

use std::collections::{HashMap, HashSet};
use std::io;

use chunkmill_scan::{Error, Input, Result, is_hidden, table_with_log};
use futures::TryStreamExt;
use glob::{MatchOptions, Pattern};
use object_store::{ObjectMeta, ObjectStoreExt};

use super::keys::{is_folder_marker, unreadable};
use super::location::{Location, SCHEME};
use super::object::input;
use super::requests::wait;

/// The objects that `source` names, sorted by name. Finding nothing is an error.
pub fn list(source: &str, location: Location) -> Result<Vec<Input>> {
    let (mut found, log) = find(location).map_err(|cause| Error::io(source, cause))?;
    if let Some((log, table)) = log {
        return Err(Error::TableLog { log: format!("{SCHEME}{}/{log}", location.bucket), table });
    }
    if found.is_empty() {
        return Err(Error::NoMatch { pattern: source.to_owned() });
    }
    found.sort_by(|a, b| a.location.as_ref().split('/').cmp(b.location.as_ref().split('/')));
    let name = |object: &ObjectMeta| format!("{SCHEME}{}/{}", location.bucket, object.location);
    if let Some(name) = found.iter().find_map(|object| unreadable(&name(object))) {
        let cause = "a key with //, /./, /../ or a control character cannot be read; name a pattern that leaves it out";
        return Err(Error::io(&name, io::Error::other(cause)));
    }
    Ok(found.into_iter().map(|object| input(name(&object), object.size, object.e_tag)).collect())
}

/// Leaves out the empty objects that stand for folders. Some tools name them with no `/` at the end.
fn without_markers(mut objects: Vec<ObjectMeta>) -> Vec<ObjectMeta> {
    let keys = objects.iter().map(|object| object.location.as_ref());
    let folders: HashSet<_> = keys.flat_map(|key| key.match_indices('/').map(|(at, _)| &key[..at])).collect();
    let is_marker = |key: &str| is_folder_marker(key) || folders.contains(key);
    let is_file: Vec<_> = objects.iter().map(|it| it.size > 0 || !is_marker(it.location.as_ref())).collect();
    let mut is_file = is_file.into_iter();
    objects.retain(|_| is_file.next() == Some(true));
    objects
}

/// The key of a table's log, and the kind of table.
type Log = (String, &'static str);

/// Each log among `objects`, with the folder of its table.
fn logs(objects: &[ObjectMeta]) -> HashMap<String, Log> {
    let log = |object: &ObjectMeta| {
        let steps: Vec<&str> = object.location.as_ref().split('/').collect();
        let (at, table) =
            steps.iter().enumerate().find_map(|(at, step)| Some((at, table_with_log(step)?)))?;
        let root =
            if is_hidden(steps[at]) { &steps[..at] } else { steps[..at].strip_suffix(&["metadata"])? };
        Some((root.iter().map(|step| format!("{step}/")).collect(), (steps[..=at].join("/"), table)))
    };
    objects.iter().filter_map(log).collect()
}

/// The objects that `location` names, and the log of a table if some of them are its Parquet files.
fn find(location: Location) -> io::Result<(Vec<ObjectMeta>, Option<Log>)> {
    let key = location.key.trim_end_matches('/');
    let fixed =
        key.find(['*', '?', '[']).map_or(key, |at| key[..at].rsplit_once('/').map_or("", |(it, _)| it));
    let (objects, prefix) = (location.objects()?, Location { key: fixed, ..location }.path()?);
    let may_be_object = fixed == location.key && !key.is_empty();
    let mut found: Vec<ObjectMeta> = wait(async move {
        let below = objects.list(Some(&prefix)).try_collect().await.map(without_markers);
        // Keys that may not list can still read what they are told of.
        if may_be_object && !below.as_ref().is_ok_and(|below| !below.is_empty()) {
            match objects.head(&prefix).await {
                Err(object_store::Error::NotFound { .. }) => {}
                object => return Ok(vec![object?]),
            }
        }
        below
    })?;
    let names = |pattern: &str| {
        let pattern = Pattern::new(pattern).map_err(|error| io::Error::other(error.msg))?;
        Ok::<_, io::Error>(
            found.iter().map(|it| is_named(it.location.as_ref(), &pattern)).collect::<Vec<_>>(),
        )
    };
    // A name that exists is no pattern, whatever brackets it holds.
    let literal = names(&Pattern::escape(key))?;
    let mut is_wanted = if literal.contains(&true) { literal } else { names(key)? }.into_iter();
    let logs = logs(&found);
    found.retain(|_| is_wanted.next() == Some(true));
    let parquet =
        || found.iter().map(|object| object.location.as_ref()).filter(|key| key.ends_with(".parquet"));
    let log =
        logs.into_iter().find(|(root, _)| parquet().any(|key| key.starts_with(root))).map(|(_, log)| log);
    Ok((found, log))
}

/// Whether the pattern names this key, or a folder that it is in. Markers such as `_SUCCESS` are not data.
fn is_named(key: &str, pattern: &Pattern) -> bool {
    let options = MatchOptions {
        require_literal_separator: true,
        require_literal_leading_dot: true,
        ..MatchOptions::new()
    };
    let last_name = |path| str::rsplit(path, '/').next().unwrap_or_default();
    let last_pattern = last_name(pattern.as_str());
    let asks_for_markers =
        is_hidden(last_pattern) || last_pattern.rsplit_once('.').is_some_and(|(_, ending)| ending != "*");
    let ends = key.match_indices('/').map(|(at, _)| at).chain([0, key.len()]);
    ends.map(|end| key.split_at(end)).any(|(named, below)| {
        // An empty pattern stands for the whole bucket, and nothing else does.
        named.is_empty() == pattern.as_str().is_empty()
            && pattern.matches_with(named, options)
            && (asks_for_markers || !is_hidden(last_name(named)))
            && !below.split('/').any(is_hidden)
    })
}
