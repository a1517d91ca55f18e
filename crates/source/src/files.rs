//! The files of a source, and the columns that their paths give them.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use chunkmill_scan::{self as scan, Doubt, Input, ReadOptions, same_name};
use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, StringViewArray};
use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::catalog::Session;
use datafusion::common::cast::as_boolean_array;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::Expr;

use crate::listing::Listing;
use crate::{Seen, folders};

pub const FILENAME: &str = "filename";

#[derive(Clone, Debug)]
pub struct Files {
    /// Sorted by name.
    pub inputs: Arc<[Input]>,
    /// The positions of the files that the query seems to want. A guide for sampling, and never for reading.
    pub likely: Vec<usize>,
    /// Whether some are whatever a folder or an archive holds.
    pub(crate) is_swept: bool,
    /// The names of those that are chunks of stores.
    pub(crate) chunks: HashSet<String>,
    folders: Vec<FolderColumn>,
    /// Of the files that earlier runs have read.
    pub(crate) earlier: Arc<Seen>,
}

/// The values of one `key=value` folder, file by file.
#[derive(Clone, Debug)]
struct FolderColumn {
    key: String,
    values: ArrayRef,
    doubt: Option<Doubt>,
    is_in_every_path: bool,
    /// Those of earlier runs too.
    spellings: BTreeSet<String>,
}

/// Columns that have one value for each file.
#[derive(Clone, Debug)]
pub struct Constants(pub RecordBatch);

impl Files {
    pub(crate) fn new(
        listing: Listing,
        reads_folders: bool,
        options: &ReadOptions,
        earlier: Seen,
    ) -> scan::Result<Self> {
        let Listing { inputs, is_swept, chunks } = listing;
        let pairs: Vec<Vec<(String, Option<String>)>> =
            inputs.iter().filter(|_| reads_folders).map(|input| folders::pairs(input.name())).collect();
        let mut seen = HashSet::new();
        let keys =
            earlier.folders.iter().map(|(key, _)| key).chain(pairs.iter().flatten().map(|(key, _)| key));
        let keys = keys.filter(|key| seen.insert(key.to_lowercase()));
        let folders =
            keys.map(|key| FolderColumn::new(key, &pairs, options, &earlier)).collect::<scan::Result<_>>()?;
        let (likely, earlier) = ((0..inputs.len()).collect(), Arc::new(earlier));
        Ok(Self { likely, inputs: inputs.into(), is_swept, chunks, folders, earlier })
    }

    pub(crate) fn folder_spellings(&self) -> Vec<(String, BTreeSet<String>)> {
        self.folders.iter().map(|folder| (folder.key.clone(), folder.spellings.clone())).collect()
    }

    /// The keys of the folders that must agree with any column of their name.
    pub(crate) fn checked_keys(&self, options: &ReadOptions) -> impl Iterator<Item = &str> {
        let is_checked = !options.trusts_folders;
        self.folders.iter().filter(move |it| is_checked && it.is_in_every_path).map(|it| it.key.as_str())
    }

    pub(crate) fn has_folder(&self, key: &str) -> bool {
        self.folders.iter().any(|folder| same_name(&folder.key, key))
    }

    /// If the column at `path` is that of folders, the doubt about it.
    pub(crate) fn doubt(&self, path: &[String]) -> Option<Option<Doubt>> {
        let is_it = |folder: &&FolderColumn| folder.is_in_every_path && path == [folder.key.as_str()];
        self.folders.iter().find(is_it).map(|folder| folder.doubt.clone())
    }

    /// A folder's value stands for a column of its name, unless some files are outside such folders.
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

impl FolderColumn {
    fn new(
        key: &str,
        pairs: &[Vec<(String, Option<String>)>],
        options: &ReadOptions,
        earlier: &Seen,
    ) -> scan::Result<Self> {
        let found = pairs.iter().map(|pairs| pairs.iter().rfind(|(name, _)| same_name(name, key)));
        let mut texts: Vec<Option<&str>> = found.clone().map(|pair| pair?.1.as_deref()).collect();
        let is_in_every_path = found.clone().all(|pair| pair.is_some());
        let earlier = earlier.folders.iter().filter(|(known, _)| known == key).flat_map(|(_, values)| values);
        texts.extend(earlier.map(|value| Some(value.as_str())));
        let (values, doubt) = folders::typed(key, &texts, options)?;
        let spellings =
            BTreeSet::from_iter(texts.into_iter().flatten()).into_iter().map(str::to_owned).collect();
        Ok(Self {
            key: key.to_owned(),
            values: values.slice(0, pairs.len()),
            doubt,
            is_in_every_path,
            spellings,
        })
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
