//! `chunkmill info`

use std::io::{self, Write};

use bytesize::ByteSize;
use chunkmill::scan::{Compression, Format};
use chunkmill::table::output::printable;
use chunkmill::table::store::{Chunk, Store};
use chunkmill::table::{self, Description, LayoutDescription, Table};

use super::args::{ReadArgs, ResourceArgs};
use super::progress::counted;
use super::session::{reading_bar, with_session};
use super::{Failure, write_hints};

/// Show how a source is read: its files, dialects, columns and types, or what a store holds
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  chunkmill info 'sales/*.csv'\n  chunkmill info bin --verify")]
pub struct Args {
    /// A file, a glob, a folder, a store, - for standard input, or a SELECT
    source: String,
    /// Read every byte of a store, and fail if a chunk is missing or damaged
    #[arg(long)]
    verify: bool,
    #[command(flatten)]
    resources: ResourceArgs,
    #[command(flatten)]
    read: ReadArgs,
}

pub fn run(args: Args) -> Result<(), Failure> {
    with_session(args.resources.builder(), &args.read, |session| {
        let store = Store::find(&args.source).map_err(table::Error::from)?;
        if args.verify && store.is_none() {
            return Err(Failure::Usage(format!("--verify checks a store, and {} is not one", args.source)));
        }
        let mut bar = reading_bar(session);
        let description = session.describe(&args.source)?;
        let faults = if args.verify { Table::open(session, &args.source)?.verify()? } else { Vec::new() };
        bar.clear();
        let mut lines = store.as_ref().map_or_else(|| file_lines(&description), store_lines);
        lines.extend(column_lines(&description));
        if args.verify && faults.is_empty() {
            lines.push("every chunk matches its checksums".to_owned());
        }
        lines.iter().try_for_each(|line| writeln!(io::stdout(), "{}", printable(line)))?;
        let faults: Vec<_> =
            faults.iter().map(|fault| write_hints::after(fault, write_hints::for_store(fault))).collect();
        if faults.is_empty() { Ok(()) } else { Err(Failure::Failed(faults.join("\nerror: "))) }
    })
}

fn store_lines(store: &Store) -> Vec<String> {
    let rows = || store.chunks().map(Chunk::rows);
    let each = match rows().min().zip(rows().max()) {
        Some((least, most)) if least < most => format!(", of {least} to {most} rows"),
        _ => String::new(),
    };
    let mut lines = vec![
        format!("store:   format {}", store.format_version()),
        format!("rows:    {}", store.rows()),
        format!("chunks:  {}{each}", rows().count()),
        format!("size:    {}", ByteSize(store.chunks().map(Chunk::bytes).sum()).display().si()),
    ];
    if !store.index().is_empty() {
        lines.push(format!("index:   {}", store.index().join(", ")));
    }
    if let files @ 1.. = store.source_files().count() {
        lines.push(format!("source:  {}", counted(files as u64, "file")));
    }
    lines
}

fn file_lines(description: &Description) -> Vec<String> {
    let size =
        description.bytes.map(|bytes| format!(", {}", ByteSize(bytes).display().si())).unwrap_or_default();
    let mut lines = vec![format!("files:   {}{size}", description.files)];
    for layout in &description.layouts {
        let example =
            if description.layouts.len() > 1 { format!(" (as in {})", layout.file) } else { String::new() };
        lines.push(format!("format:  {}{example}", dialect(layout)));
    }
    lines
}

fn column_lines(description: &Description) -> Vec<String> {
    let basis =
        if description.is_certain { "" } else { " (guessed from a sample; a query widens them as it needs)" };
    let mut lines = vec![format!("columns:{basis}")];
    let width =
        description.columns.iter().map(|column| column.name.chars().count()).max().unwrap_or(0).min(60);
    lines.extend(
        description.columns.iter().map(|column| format!("  {:width$}  {}", column.name, column.kind)),
    );
    lines
}

fn dialect(layout: &LayoutDescription) -> String {
    let mut traits = vec![match (layout.format, layout.delimiter) {
        _ if layout.sheet.is_some() => format!("the sheet {}", layout.sheet.as_deref().unwrap_or_default()),
        (_, Some(b',')) => "comma-separated".to_owned(),
        (_, Some(b'\t')) => "tab-separated".to_owned(),
        (_, Some(b';')) => "semicolon-separated".to_owned(),
        (_, Some(b'|')) => "pipe-separated".to_owned(),
        (_, Some(other)) => format!("separated by {:?}", char::from(other)),
        (Some(Format::Json), _) => "JSON".to_owned(),
        (Some(Format::Parquet), _) => "Parquet".to_owned(),
        _ => "lines".to_owned(),
    }];
    if layout.delimiter.is_some() {
        traits.push(if layout.has_header { "with a header" } else { "no header" }.to_owned());
    }
    if layout.title_lines > 0 {
        traits.push(format!("a title down to line {}", layout.title_lines));
    }
    if layout.compression != Compression::None {
        traits.push(format!("{:?}", layout.compression).to_lowercase());
    }
    traits.join(", ")
}
