//! The files of a source, and the columns that their paths give them.

use std::collections::HashSet;
use std::sync::Arc;

use chunkmill_scan::{Input, ReadOptions, Shape, Type, same_name};
use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, StringViewArray};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::catalog::Session;
use datafusion::common::cast::as_boolean_array;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::Expr;
use percent_encoding::percent_decode_str;

pub const FILENAME: &str = "filename";
/// How Hive, Spark and DuckDB name the folder of a null.
pub const NULL_FOLDERS: [&str; 2] = ["__HIVE_DEFAULT_PARTITION__", "NULL"];

#[derive(Clone, Debug)]
pub struct Files {
    /// Sorted by name.
    pub inputs: Arc<[Input]>,
    /// The positions of the files that the query seems to want. A guide for sampling, and never for reading.
    pub likely: Vec<usize>,
    folders: Vec<FolderColumn>,
}

/// The values of one `key=value` folder, file by file.
#[derive(Clone, Debug)]
struct FolderColumn {
    key: String,
    values: ArrayRef,
    is_in_every_path: bool,
}

/// Columns that have one value for each file.
#[derive(Clone, Debug)]
pub struct Constants(pub RecordBatch);

impl Files {
    pub fn new(inputs: Vec<Input>, reads_folders: bool, options: &ReadOptions) -> Self {
        let pairs: Vec<Vec<(String, Option<String>)>> =
            inputs.iter().filter(|_| reads_folders).map(|input| folder_pairs(input.name())).collect();
        let mut seen = HashSet::new();
        let keys = pairs.iter().flatten().map(|(key, _)| key).filter(|key| seen.insert(key.to_lowercase()));
        let folders = keys.map(|key| FolderColumn::new(key, &pairs, options)).collect();
        Self { likely: (0..inputs.len()).collect(), inputs: inputs.into(), folders }
    }

    /// A folder's value replaces a column of its name, unless some files are outside such folders.
    pub fn constants(&self, is_in_files: impl Fn(&str) -> bool, with_filename: bool) -> Result<Constants> {
        let folders =
            self.folders.iter().filter(|folder| folder.is_in_every_path || !is_in_files(&folder.key));
        let mut columns: Vec<(&str, ArrayRef)> =
            folders.map(|folder| (folder.key.as_str(), folder.values.clone())).collect();
        if with_filename && !columns.iter().any(|(name, _)| same_name(name, FILENAME)) {
            let names = StringViewArray::from_iter_values(self.inputs.iter().map(Input::name));
            columns.push((FILENAME, Arc::new(names)));
        }
        let fields = columns.iter().map(|(name, values)| Field::new(*name, values.data_type().clone(), true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let rows = RecordBatchOptions::new().with_row_count(Some(self.inputs.len()));
        let values = columns.into_iter().map(|(_, values)| values).collect();
        Ok(Constants(RecordBatch::try_new_with_options(schema, values, &rows)?))
    }

    /// The likely files, and then the others.
    pub fn by_likelihood(&self) -> impl Iterator<Item = &Input> {
        let others = (0..self.inputs.len()).filter(|position| self.likely.binary_search(position).is_err());
        self.likely.iter().copied().chain(others).map(|position| &self.inputs[position])
    }
}

fn folder_pairs(path: &str) -> Vec<(String, Option<String>)> {
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let folders = path.rsplit(std::path::is_separator).skip(1);
    let pairs = folders.filter_map(|folder| folder.split_once('=')).filter(|(key, _)| !key.is_empty());
    // An escaped spelling of a null's name is text, so nulls are told apart before decoding.
    let value = |value| (!NULL_FOLDERS.contains(&value)).then(|| decode(value));
    let mut pairs: Vec<_> = pairs.map(|(key, text)| (decode(key), value(text))).collect();
    pairs.reverse();
    pairs
}

impl FolderColumn {
    fn new(key: &str, pairs: &[Vec<(String, Option<String>)>], options: &ReadOptions) -> Self {
        let found = pairs.iter().map(|pairs| pairs.iter().rfind(|(name, _)| same_name(name, key)));
        let found: Vec<Option<Option<&str>>> =
            found.map(|pair| pair.map(|(_, value)| value.as_deref())).collect();
        let spelled: StringViewArray = found.iter().map(|value| value.flatten()).collect();
        // An empty value is null among numbers or dates, and empty text among text.
        let texts: StringViewArray =
            spelled.iter().map(|value| value.filter(|text| !text.is_empty())).collect();
        let mut shape = Shape::default();
        texts.iter().flatten().for_each(|text| shape.add_value(key, text));
        let kind = shape.columns(options).pop().map_or(Type::Text, |column| column.kind().clone());
        // Spellings that only the scanners know, such as `1,5`, stay text.
        let exact = CastOptions { safe: false, ..CastOptions::default() };
        let typed = cast_with_options(&texts, &kind.data_type(), &exact).ok().filter(|_| kind != Type::Text);
        let values = typed.unwrap_or_else(|| Arc::new(spelled));
        Self { key: key.to_owned(), values, is_in_every_path: found.iter().all(Option::is_some) }
    }
}

impl Constants {
    pub fn has(&self, name: &str) -> bool {
        self.0.schema_ref().fields().iter().any(|field| same_name(field.name(), name))
    }

    /// Whether these columns alone decide `filter`.
    pub fn decide(&self, filter: &Expr) -> bool {
        let columns = filter.column_refs();
        !columns.is_empty() && !filter.is_volatile() && columns.iter().all(|column| self.has(&column.name))
    }

    /// The positions of the files that pass all of `filters` that these columns decide.
    pub fn matching(&self, session: &dyn Session, filters: &[Expr]) -> Result<Vec<usize>> {
        let (schema, files) = (DFSchema::try_from(self.0.schema())?, self.0.num_rows());
        let mut positions: Vec<usize> = (0..files).collect();
        for filter in filters.iter().filter(|filter| self.decide(filter)) {
            let passes = session.create_physical_expr(filter.clone(), &schema)?.evaluate(&self.0)?;
            let passes = passes.into_array(files)?;
            let passes: Vec<Option<bool>> = as_boolean_array(&passes)?.iter().collect();
            positions.retain(|&position| passes[position] == Some(true));
        }
        Ok(positions)
    }

    pub fn of_file(&self, position: usize) -> Result<Vec<ScalarValue>> {
        self.0.columns().iter().map(|values| ScalarValue::try_from_array(values, position)).collect()
    }
}
