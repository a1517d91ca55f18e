//! What a path in a query stands for: a store, Parquet files or text files.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use chunkmill_scan::{self as scan, Format, Input, ReadOptions, same_name};
use chunkmill_store::{Store, s3};
use datafusion::arrow::datatypes::Fields;
use datafusion::catalog::TableProvider;
use tempfile::TempPath;

use crate::files::{Constants, FILENAME, Files};
use crate::parquet::{Footers, ParquetTable};
use crate::read::sniff;
use crate::store::StoreTable;
use crate::text_source::{RAW, TextSource};
use crate::{Error, Needs, Request, Result, ScanContext, side_outputs};

/// One path of a query, with its reader options. All uses of it share one guess.
#[derive(Debug)]
pub struct Source {
    /// What the bound query calls it.
    pub table: String,
    pub content: Content,
    /// The columns that exist only because the query names them, and that `*` leaves out.
    pub hidden: Vec<&'static str>,
    shows_filename: bool,
    _spooled: Option<TempPath>,
}

#[derive(Debug)]
pub enum Content {
    Store(Store),
    Parquet(Files, Arc<Footers>),
    Text(Box<TextSource>),
}

impl Source {
    /// `stdin` is what the path `-` reads. `likely_files` picks the files to sample, by what their paths say.
    pub fn open(
        request: Request,
        stdin: Option<Input>,
        likely_files: impl FnOnce(&Constants) -> Vec<usize>,
        at: &ScanContext,
    ) -> Result<Self> {
        let Request { table, paths, mut options, reads_folders, shows_filename } = request;
        let source =
            |content, spooled| Self { table, content, hidden: Vec::new(), shows_filename, _spooled: spooled };
        if let [path] = &paths[..]
            && let Some(store) = Store::find(path)?
        {
            side_outputs::check_store(at.side_outputs, &store)?;
            return Ok(source(Content::Store(store), None));
        }
        options.check()?;
        let mut inputs = Vec::new();
        for path in &paths {
            inputs.extend(match (s3::Location::of(path), &stdin) {
                (Some(location), _) => s3::list(path, location)?,
                (None, Some(stdin)) if path == "-" => vec![stdin.clone()],
                (None, _) => scan::list(path)?,
            });
        }
        side_outputs::check_files(at.side_outputs, &inputs)?;
        let mut files = Files::new(inputs, reads_folders, &options);
        files.likely = likely_files(&files.constants(|_| false, true)?);

        let format =
            |input| sniff(input, &options, &[], false).map_or(Some(Format::Delimited), |it| it.format());
        let is_parquet = files.by_likelihood().find_map(format) == Some(Format::Parquet);
        let mut spooled = None;
        if let [pipe] = &files.inputs[..]
            && pipe.size().is_none()
            && (is_parquet || options.sample_all)
        {
            let (input, path) = spool(pipe, &options, at)?;
            (options.encoding, spooled) = (None, Some(path));
            files = Files::new(vec![input], false, &options);
        }
        let content = if is_parquet {
            let footers = at.runtime.block_on(Footers::read(&files))?;
            Content::Parquet(files, Arc::new(footers))
        } else {
            Content::Text(Box::new(TextSource::new(files, options, at)?))
        };
        Ok(source(content, spooled))
    }

    /// The source as a table. With `needs`, it holds only the nested fields that the query uses.
    pub fn provider(
        &self,
        position: usize,
        needs: Option<&Needs>,
        at: &ScanContext,
    ) -> Result<Arc<dyn TableProvider>> {
        let with_filename = self.shows_filename || self.hidden.contains(&FILENAME);
        Ok(match &self.content {
            Content::Store(store) => Arc::new(StoreTable(store.clone())),
            Content::Parquet(files, footers) => {
                let constants = files.constants(|name| has(&footers.fields, name), with_filename)?;
                Arc::new(ParquetTable { footers: footers.clone(), constants })
            }
            Content::Text(text) => {
                Arc::new(text.table(position, needs, with_filename, self.hidden.contains(&RAW), at)?)
            }
        })
    }

    /// Adds `filename` or `raw`, if `name` is one of them and the source can have it but does not.
    pub fn reveal(&mut self, name: &str, columns: &Fields) -> bool {
        let offered: &[&'static str] = match self.content {
            Content::Store(_) => &[],
            Content::Parquet(..) => &[FILENAME],
            Content::Text(_) => &[FILENAME, RAW],
        };
        let column = offered.iter().find(|column| same_name(column, name) && !has(columns, name));
        self.hidden.extend(column);
        column.is_some()
    }

    /// Reads the footers of the Parquet files that did not seem wanted. Says whether there were any.
    pub fn read_all_footers(&mut self, at: &ScanContext) -> Result<bool> {
        let Content::Parquet(files, footers) = &mut self.content else { return Ok(false) };
        if files.likely.len() == files.inputs.len() {
            return Ok(false);
        }
        files.likely = (0..files.inputs.len()).collect();
        *footers = Arc::new(at.runtime.block_on(Footers::read(files))?);
        Ok(true)
    }

    pub fn text(&self) -> Option<&TextSource> {
        match &self.content {
            Content::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn text_mut(&mut self) -> Option<&mut TextSource> {
        match &mut self.content {
            Content::Text(text) => Some(text),
            _ => None,
        }
    }
}

fn has(fields: &Fields, name: &str) -> bool {
    fields.iter().any(|field| same_name(field.name(), name))
}

/// Saves a pipe to a file, for the readers that must go back over it.
fn spool(pipe: &Input, options: &ReadOptions, at: &ScanContext) -> Result<(Input, TempPath)> {
    let failed = |cause| Error::from(scan::Error::io(pipe.name(), cause));
    let file = tempfile::NamedTempFile::with_prefix_in("chunkmill-", &at.scratch.0);
    let mut file = file.map_err(|cause| failed(at.scratch.explain(cause)))?;
    let mut stream = scan::open(pipe, options)?;
    while let Err(cause) = io::copy(&mut stream, &mut file) {
        at.watch.check()?;
        if cause.kind() != ErrorKind::WouldBlock {
            return Err(failed(cause));
        }
    }
    let size = file.as_file().metadata().map_err(failed)?.len();
    Ok((Input::file(pipe.name(), file.path(), size), file.into_temp_path()))
}
