//! `chunkmill info`

use std::io::{self, Write};

use bytesize::ByteSize;
use chunkmill::scan::{Compression, Format};
use chunkmill::table::output::printable;
use chunkmill::table::{Description, LayoutDescription};

use super::Failure;
use super::args::{ReadArgs, ResourceArgs};
use super::session::{reading_bar, with_session};

/// Show how a source is read: its files, dialects, columns and types
#[derive(clap::Args)]
#[command(after_help = "Example:\n  chunkmill info 'sales/*.csv'")]
pub struct Args {
    /// A file, a glob, a folder, a store, - for standard input, or a SELECT
    source: String,
    #[command(flatten)]
    resources: ResourceArgs,
    #[command(flatten)]
    read: ReadArgs,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let description = with_session(args.resources.builder(), &args.read, |session| {
        let _bar = reading_bar(session);
        Ok(session.describe(&args.source)?)
    })?;
    let mut out = io::stdout().lock();
    lines(&description).iter().try_for_each(|line| Ok(writeln!(out, "{}", printable(line))?))
}

fn lines(description: &Description) -> Vec<String> {
    let size =
        description.bytes.map(|bytes| format!(", {}", ByteSize(bytes).display().si())).unwrap_or_default();
    let mut lines = vec![format!("files:   {}{size}", description.files)];
    for layout in &description.layouts {
        let example =
            if description.layouts.len() > 1 { format!(" (as in {})", layout.file) } else { String::new() };
        lines.push(format!("format:  {}{example}", dialect(layout)));
    }
    let basis =
        if description.is_certain { "" } else { " (guessed from a sample; a query widens them as it needs)" };
    lines.push(format!("columns:{basis}"));
    let width =
        description.columns.iter().map(|column| column.name.chars().count()).max().unwrap_or(0).min(60);
    lines.extend(
        description.columns.iter().map(|column| format!("  {:width$}  {}", column.name, column.kind)),
    );
    lines
}

fn dialect(layout: &LayoutDescription) -> String {
    let mut traits = vec![match (layout.format, layout.delimiter) {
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
