//! What a path in a query stands for: a store, Parquet or Arrow files, or text files.

use std::collections::HashSet;
use std::sync::Arc;

use chunkmill_scan::{Doubt, Format, Input, LogFormat, ReadOptions, same_name};
use chunkmill_store::Store;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::catalog::TableProvider;

use crate::decode::Decoding;
use crate::files::{Constants, FILENAME, Files};
use crate::in_order::InOrder;
use crate::listing::Listing;
use crate::parquet::{Footers, ParquetTable};
use crate::read::sniff;
use crate::store::StoreTable;
use crate::text_source::{RAW, TextSource};
use crate::{Needs, Order, Recent, Request, Result, ScanContext, Seen, seen, side_outputs, strays};

/// One path of a query, with its reader options. All uses of it share one guess.
#[derive(Debug)]
pub struct Source {
    /// Its first path, as the query wrote it.
    pub table: String,
    pub content: Content,
    shows_filename: bool,
    /// The columns that the request gives a type.
    typed: Vec<String>,
}

#[derive(Clone, Debug)]
pub enum Content {
    Store(Store),
    /// Arrow files too.
    Parquet(Files, Arc<Footers>),
    Text(Box<TextSource>),
}

#[derive(Debug)]
pub struct Columns {
    /// Those that `*` stands for.
    pub shown: Vec<FieldRef>,
    /// Those that exist only when a query names them.
    pub hidden: Vec<FieldRef>,
    /// How many of the first are parsed from text.
    pub parsed: usize,
}

fn options(request: &Request, at: &ScanContext) -> Result<ReadOptions> {
    let mut options = request.options.clone();
    options.check()?;
    options.decoder_bytes = options.decoder_bytes.min(at.budget.decoder_bytes());
    Ok(options)
}

fn files(
    request: &Request,
    listing: Listing,
    earlier: Seen,
    at: &ScanContext,
) -> Result<(Files, ReadOptions)> {
    let options = options(request, at)?;
    let files = Files::new(listing, request.reads_folders, &options, earlier)?;
    side_outputs::check_files(at.side_outputs, &files.inputs)?;
    Ok((files, options))
}

impl Source {
    fn new(request: &Request, content: Content) -> Self {
        let typed = request.options.types.iter().map(|(name, _)| name.clone()).collect();
        Self { table: request.table.clone(), content, shows_filename: request.shows_filename, typed }
    }

    /// Whether the request says what the type of this column is.
    pub fn is_typed(&self, name: &str) -> bool {
        self.typed.iter().any(|typed| same_name(typed, name))
    }

    /// `stdin` is what the path `-` reads. `likely_files` picks the files to sample, by what their paths say.
    pub fn open(
        request: Request,
        stdin: Option<Input>,
        likely_files: impl FnOnce(&Constants) -> Vec<usize>,
        recent: Option<&Recent<Content>>,
        at: &ScanContext,
    ) -> Result<Self> {
        let source = |content| Self::new(&request, content);
        if let [path] = &request.paths[..]
            && let Some(store) = Store::find(path)?
        {
            side_outputs::check_store(at.side_outputs, &store)?;
            return Ok(source(Content::Store(store)));
        }
        let (mut files, options) =
            files(&request, Self::list(&request, stdin.as_ref(), at)?, Seen::default(), at)?;
        files.likely = likely_files(&files.constants(|_| false, true)?);
        let Some(recent) = recent else { return Self::sample(files, options, source, at) };
        if let Some(mut content) = recent.find(&request, &files) {
            if let Content::Text(text) = &mut content {
                text.guess.watch = at.watch.clone();
            }
            return Ok(source(content));
        }
        let source = Self::sample(files.clone(), options, source, at)?;
        recent.keep(request, files, &source.content);
        Ok(source)
    }

    /// The files that `request` names now.
    pub fn list(request: &Request, stdin: Option<&Input>, at: &ScanContext) -> Result<Listing> {
        let decoding =
            Decoding { options: &options(request, at)?, allowance: &at.allowance(), watch: at.watch };
        let listing = Listing::new(&request.paths, stdin, decoding);
        at.watch.check()?;
        listing
    }

    /// The source as if it had only these files, or none, with the columns that it had `earlier` too.
    pub fn of_files(request: &Request, listing: Listing, earlier: Seen, at: &ScanContext) -> Result<Self> {
        let (files, options) = files(request, listing, earlier, at)?;
        Self::sample(files, options, |content| Self::new(request, content), at)
    }

    /// All that is known of its columns, for [`of_files`](Self::of_files).
    pub fn seen(&self) -> Seen {
        let folders = self.files().map(Files::folder_spellings).unwrap_or_default();
        match &self.content {
            Content::Store(_) => Seen::default(),
            Content::Parquet(_, footers) => {
                let columns = Some(seen::Columns(Arc::new(Schema::new(footers.fields.clone()))));
                Seen { columns, folders, ..Seen::default() }
            }
            Content::Text(text) => {
                let log = text.options.log.clone().filter(|format| *format != LogFormat::Auto);
                Seen {
                    shape: text.guess.shape.clone(),
                    header: text.guess.header.clone(),
                    log,
                    columns: None,
                    folders,
                }
            }
        }
    }

    fn files(&self) -> Option<&Files> {
        match &self.content {
            Content::Store(_) => None,
            Content::Parquet(files, _) => Some(files),
            Content::Text(text) => Some(&text.files),
        }
    }

    /// Its files. A store has none.
    pub fn inputs(&self) -> &[Input] {
        self.files().map_or(&[], |files| &files.inputs)
    }

    fn sample(
        files: Files,
        mut options: ReadOptions,
        source: impl FnOnce(Content) -> Self,
        at: &ScanContext,
    ) -> Result<Self> {
        let format =
            |input| sniff(input, &options, &[], false).map_or(Some(Format::Delimited), |it| it.format());
        let typical = strays::kinds(&files).into_iter().take(1).chain(files.by_likelihood()).find_map(format);
        let typical = files.earlier.columns.as_ref().map_or(typical, |_| Some(Format::Parquet));
        if !matches!(typical, Some(Format::Parquet | Format::Arrow)) {
            // Empty files are of no format, whichever was asked for.
            options.format = options.format.filter(|it| typical.is_some() || *it == Format::Lines);
            strays::check(&files, &options, at.watch)?;
            return Ok(source(Content::Text(Box::new(TextSource::new(files, options, at)?))));
        }
        let footers = Footers::read(&files, Arc::new(options), at)?;
        // Folders can rule files out only if no file's own column says otherwise.
        let is_contested = files.checked_keys(&footers.options).any(|key| footers.has(key));
        let needs_all = is_contested || footers.fields.is_empty();
        let mut source = source(Content::Parquet(files, Arc::new(footers)));
        if needs_all {
            source.read_all_footers(at)?;
        }
        Ok(source)
    }

    /// The columns, as far as they are known.
    pub fn columns(&self, at: &ScanContext) -> Result<Columns> {
        let shown: Vec<_> = self.provider(0, &Needs::default(), at)?.schema().fields().to_vec();
        let offered: &[&str] = match self.content {
            Content::Store(_) => &[],
            Content::Parquet(..) => &[FILENAME],
            Content::Text(_) => &[FILENAME, RAW],
        };
        let hidden = offered.iter().filter(|name| !shown.iter().any(|field| same_name(field.name(), name)));
        let hidden = hidden.map(|name| Arc::new(Field::new(*name, DataType::Utf8View, true))).collect();
        let parsed: HashSet<_> =
            self.text().iter().flat_map(|text| text.columns()).map(|it| it.name().to_owned()).collect();
        let parsed = shown.iter().take_while(|field| parsed.contains(field.name())).count();
        Ok(Columns { shown, hidden, parsed })
    }

    /// The source as a table for one scan. `position` is its place among the query's sources.
    pub fn provider(
        &self,
        position: usize,
        needs: &Needs,
        at: &ScanContext,
    ) -> Result<Arc<dyn TableProvider>> {
        let with_filename = self.shows_filename || needs.selection.get(FILENAME).is_some();
        let table: Arc<dyn TableProvider> = match &self.content {
            Content::Store(store) => Arc::new(StoreTable::new(store.clone(), position, at)),
            Content::Parquet(files, footers) => {
                let constants = files.constants(|name| footers.has(name), with_filename)?;
                Arc::new(ParquetTable::new(footers.clone(), constants, position, at))
            }
            Content::Text(text) => return Ok(Arc::new(text.table(position, needs, with_filename, at)?)),
        };
        Ok(if needs.order == Order::OfAllFiles { Arc::new(InOrder(table)) } else { table })
    }

    /// Reads the footers of the Parquet files that did not seem wanted. Says whether there were any.
    pub fn read_all_footers(&mut self, at: &ScanContext) -> Result<bool> {
        let Content::Parquet(files, footers) = &mut self.content else { return Ok(false) };
        if files.likely.len() == files.inputs.len() {
            return Ok(false);
        }
        files.likely = (0..files.inputs.len()).collect();
        *footers = Arc::new(Footers::read(files, footers.options.clone(), at)?);
        Ok(true)
    }

    /// Whether the source has a column of this name that the options can give a type.
    pub fn takes_type(&self, name: &str) -> bool {
        match &self.content {
            Content::Store(store) => store.manifest.doubts.iter().any(|doubt| same_name(&doubt.column, name)),
            Content::Parquet(files, footers) => files.has_folder(name) || footers.has(name),
            Content::Text(text) => {
                text.files.has_folder(name) || text.columns().iter().any(|it| same_name(it.name(), name))
            }
        }
    }

    /// Why the column or field at `path` is text, if it does not sort as its values would.
    pub fn doubt(&self, path: &[String]) -> Option<Doubt> {
        match &self.content {
            Content::Store(store) => {
                let is_it = |doubt: &&Doubt| path == [doubt.column.as_str()] && !self.is_typed(&doubt.column);
                store.manifest.doubts.iter().find(is_it).cloned()
            }
            Content::Parquet(files, footers) => files.doubt(path).unwrap_or_else(|| {
                footers.doubts.iter().find(|doubt| doubt.column == path.join(".")).cloned()
            }),
            Content::Text(text) => text.files.doubt(path).unwrap_or_else(|| text.doubt(path)),
        }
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
