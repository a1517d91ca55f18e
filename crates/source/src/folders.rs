//! The values that `key=value` folders give the files in them.

use std::collections::HashMap;
use std::fmt::Write;
use std::io;
use std::sync::Arc;

use chunkmill_scan::{
    self as scan, Cause, Column, Doubt, Format, Input, Layout, Likeness, Precedent, Projection, ReadOptions,
    Reader, Scanner, Shape, ValueType, WHOLE_FILE, same_name,
};
use datafusion::arrow::array::{Array, ArrayRef, StringViewArray};
use datafusion::arrow::compute::concat;
use datafusion::arrow::datatypes::Field;
use datafusion::common::ScalarValue;
use percent_encoding::percent_decode_str;

/// How Hive, Spark and DuckDB name the folder of a null.
pub const NULL_FOLDERS: [&str; 2] = ["__HIVE_DEFAULT_PARTITION__", "NULL"];

/// The keys and values of a path, from the outermost folder in.
pub(crate) fn pairs(path: &str) -> Vec<(String, Option<String>)> {
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let folders = path.rsplit(std::path::is_separator).skip(1);
    let pairs = folders.filter_map(|folder| folder.split_once('=')).filter(|(key, _)| !key.is_empty());
    // An escaped spelling of a null's name is text, so nulls are told apart before decoding.
    let value = |value| (!NULL_FOLDERS.contains(&value)).then(|| decode(value));
    let mut pairs: Vec<_> = pairs.map(|(key, text)| (decode(key), value(text))).collect();
    pairs.reverse();
    pairs
}

/// A column that no file need have, with the type that `options` give it.
fn column(name: &str, options: &ReadOptions) -> Option<Column> {
    let mut shape = Shape::default();
    shape.add_value(name, "");
    shape.columns(options).into_iter().next()
}

pub(crate) fn forced(name: &str, options: &ReadOptions) -> Option<Field> {
    let is_forced = options.types.iter().any(|(column, _)| same_name(column, name));
    is_forced.then(|| column(name, options)).flatten().map(|column| column.field())
}

/// What a scan reads to [check](FolderValue::check) a file's own column of this name.
pub(crate) fn own_column(key: &str) -> Option<Column> {
    Some(column(key, &ReadOptions::default())?.forced(ValueType::Text))
}

/// The values with the type that they would have in a CSV file, unless that type would hide a difference between them.
/// If they stay text that does not sort as it looks, the doubt says so.
pub(crate) fn typed(
    key: &str,
    texts: &[Option<&str>],
    options: &ReadOptions,
) -> scan::Result<(ArrayRef, Option<Doubt>)> {
    let spelled: ArrayRef = Arc::new(texts.iter().copied().collect::<StringViewArray>());
    // An empty value is null among numbers or dates, and empty text among text.
    let texts: &[&str] = &texts.iter().map(|text| text.unwrap_or_default()).collect::<Vec<_>>();
    let (values, doubt) = match scan_values(key, texts, options) {
        Ok((Some(values), doubt)) if !values.data_type().is_null() => (values, doubt),
        Err(error) if forced(key, options).is_some() => return Err(error),
        _ => return Ok((spelled, None)),
    };
    if values.data_type().is_string() || forced(key, options).is_some() {
        return Ok((if values.data_type().is_string() { spelled } else { values }, doubt));
    }
    // A number would make version 3.10 into 3.1.
    let is_respelled = |text: &str| {
        let has_spare_zero =
            text.ends_with('0') && text.split_once('.').is_some_and(|(_, tail)| tail.len() > 1);
        values.data_type().is_floating() && (has_spare_zero || text.contains(','))
    };
    let mut spellings = HashMap::new();
    let changed = (0..texts.len()).filter(|&row| values.is_valid(row)).find(|&row| {
        let value = ScalarValue::try_from_array(&values, row).ok();
        is_respelled(texts[row]) || *spellings.entry(value).or_insert(texts[row]) != texts[row]
    });
    let Some(row) = changed else { return Ok((values, None)) };
    let likeness = if values.data_type().is_numeric() { Likeness::Numbers } else { Likeness::Dates };
    let (value, line) = (texts[row].to_owned(), row as u64 + 1);
    Ok((spelled, Some(Doubt::new(key.to_owned(), likeness, Cause::Quoted, value, &describe(key), line))))
}

fn describe(key: &str) -> String {
    format!("the folders {key}=")
}

/// Reads the values as a column of a CSV file, since only the scanners know all spellings of dates.
fn scan_values(
    key: &str,
    texts: &[&str],
    given: &ReadOptions,
) -> scan::Result<(Option<ArrayRef>, Option<Doubt>)> {
    let mut options = ReadOptions::default();
    (options.format, options.delimiter) = (Some(Format::Delimited), Some(b','));
    (options.header, options.skip) = (Some(true), Some(0));
    options.nulls.clone_from(&given.nulls);
    options.date_formats.clone_from(&given.date_formats);
    options.types = given.types.iter().filter(|(column, _)| same_name(column, key)).cloned().collect();
    let quoted = |text: &str| match text.contains([',', '"', '\r', '\n']) {
        true => format!("\"{}\"", text.replace('"', "\"\"")),
        false => text.to_owned(),
    };
    // The numbers keep a null from being a blank line.
    let mut csv = format!("{},{}\n", quoted(&format!("{key} number")), quoted(key));
    texts.iter().enumerate().for_each(|(row, text)| _ = writeln!(csv, "{row},{}", quoted(text)));
    let input = Input::ranged(describe(key), Arc::new(csv.into_bytes()));
    let layout = Arc::new(Layout::sniff(&input, &options, Precedent::default())?);

    let (mut reader, mut shape) = (Reader::new(Arc::new(options.clone())), Shape::default());
    reader.start(layout.clone(), WHOLE_FILE)?;
    while let Some(block) = reader.next_block()? {
        shape.observe(&block, None);
    }
    let mut projection = Projection::default();
    projection.known = shape.names().map(str::to_owned).collect();
    projection.columns.extend(shape.columns(&options).into_iter().nth(1));
    let (mut scanner, mut parts) = (Scanner::new(reader, Arc::new(projection)), Vec::new());
    scanner.start(layout, WHOLE_FILE)?;
    while let Some(batch) = scanner.next_batch()? {
        parts.extend(batch.columns().first().cloned());
    }
    let values = concat(&parts.iter().map(Arc::as_ref).collect::<Vec<_>>());
    Ok((values.ok().filter(|values| values.len() == texts.len()), shape.doubt(&[key], &options)))
}

/// A file has a column named like its folder, with another value.
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "its column {key} has the value {value}, and its folder says {folder}; \
     set hive_partitioning => false to read the column, or true to read the folder"
)]
pub(crate) struct Dispute {
    file: String,
    pub key: String,
    value: String,
    folder: String,
}

impl From<Dispute> for scan::Error {
    fn from(dispute: Dispute) -> Self {
        Self::io(&dispute.file.clone(), io::Error::new(io::ErrorKind::InvalidData, dispute))
    }
}

/// What a file's folder says of one column.
#[derive(Clone, Debug)]
pub(crate) struct FolderValue {
    file: String,
    key: String,
    text: String,
    /// The last other spelling that was found to mean the same.
    also: String,
}

impl FolderValue {
    pub fn new(file: &str, key: &str) -> Self {
        let text = pairs(file)
            .into_iter()
            .rfind(|(name, _)| same_name(name, key))
            .and_then(|pair| pair.1)
            .unwrap_or_default();
        Self { file: file.to_owned(), key: key.to_owned(), text, also: String::new() }
    }

    /// Makes sure that the folder's value can stand in for the file's `own`. It does for a null.
    pub fn check(&mut self, own: &StringViewArray) -> Result<(), Dispute> {
        if own.null_count() == own.len() {
            return Ok(());
        }
        for value in own.iter().flatten() {
            if value != self.text && value != self.also {
                if !self.means(value) {
                    return Err(self.dispute(value));
                }
                value.clone_into(&mut self.also);
            }
        }
        Ok(())
    }

    fn means(&self, value: &str) -> bool {
        // Leading zeros, as in `month=01`, keep a column of a file text.
        let both = [self.text.as_str(), value].map(|text| match text.trim_start_matches('0') {
            digits if text.bytes().all(|byte| byte.is_ascii_digit()) && !digits.is_empty() => digits,
            "" if !text.is_empty() => "0",
            _ => text,
        });
        let values = scan_values(&self.key, &both, &ReadOptions::default());
        values.is_ok_and(|(values, _)| {
            values.is_some_and(|it| it.slice(0, 1).to_data() == it.slice(1, 1).to_data())
        })
    }

    pub fn dispute(&self, value: &str) -> Dispute {
        let folder = if self.text.is_empty() { "nothing" } else { &self.text };
        let value = value[..value.floor_char_boundary(60)].to_owned();
        Dispute { file: self.file.clone(), key: self.key.clone(), value, folder: folder.to_owned() }
    }
}

/// A file lies in a folder beside those of a table.
pub(crate) fn stray(file: &str, others: &str) -> scan::Error {
    let message = format!(
        "its columns are not those of {others}; name the table's files with a pattern, such as *.csv"
    );
    scan::Error::io(file, io::Error::new(io::ErrorKind::InvalidData, message))
}
