//! How a source is read, for people to check.

use chunkmill_output::type_name;
use chunkmill_scan::{Compression, Format, Layout};
use datafusion::arrow::datatypes::{DataType, Field, Schema};

use super::{Content, Source};

/// A source's files and columns.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Description {
    /// How many files there are.
    pub files: usize,
    /// Their stored size, unless one is a pipe.
    pub bytes: Option<u64>,
    /// The different ways in which the sampled text files are written.
    pub layouts: Vec<LayoutDescription>,
    /// The columns, each followed by its nested fields.
    pub columns: Vec<ColumnDescription>,
    /// Whether the types come from all the data, so that no query will widen them.
    pub is_certain: bool,
}

/// How one text file is written.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LayoutDescription {
    /// The first sampled file that is written this way.
    pub file: String,
    /// The kind of file.
    pub format: Option<Format>,
    /// The sheet that is read, if it is a workbook.
    pub sheet: Option<String>,
    /// Its compression.
    pub compression: Compression,
    /// The separator, if it is delimited.
    pub delimiter: Option<u8>,
    /// Whether a row names its columns.
    pub has_header: bool,
    /// How many lines above the header were taken for a title.
    pub title_lines: u64,
}

/// A column, or a field nested in one.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ColumnDescription {
    /// The name, or the path with dots.
    pub name: String,
    /// The [`type_name`].
    pub kind: String,
}

impl Description {
    #[doc(hidden)]
    pub fn new(sources: &[Source], schema: &Schema) -> Self {
        let mut all = Self { bytes: Some(0), is_certain: true, ..Self::default() };
        schema.fields().iter().for_each(|field| add_column(&mut all.columns, "", field));
        for source in sources {
            let sizes: Vec<Option<u64>> = match &source.content {
                Content::Store(store) => store.chunks().map(|chunk| Some(chunk.bytes())).collect(),
                Content::Parquet(files, _) => files.inputs.iter().map(|input| input.size()).collect(),
                Content::Text(text) => {
                    all.is_certain &=
                        text.guess.is_final && text.files.inputs.iter().all(|it| it.size().is_some());
                    text.guess.layouts.iter().for_each(|layout| all.add_layout(layout));
                    text.files.inputs.iter().map(|input| input.size()).collect()
                }
            };
            all.files += sizes.len();
            all.bytes = sizes.into_iter().chain([all.bytes]).sum();
        }
        all
    }

    fn add_layout(&mut self, layout: &Layout) {
        let written = |file: &str| LayoutDescription {
            file: file.to_owned(),
            format: layout.format(),
            sheet: layout.input().sheet().map(str::to_owned),
            compression: layout.compression(),
            delimiter: layout.dialect().map(|dialect| dialect.delimiter),
            has_header: layout.has_header(),
            title_lines: layout.title_lines(),
        };
        if !self.layouts.iter().any(|known| *known == written(&known.file)) {
            self.layouts.push(written(layout.input().name()));
        }
    }
}

fn add_column(columns: &mut Vec<ColumnDescription>, prefix: &str, field: &Field) {
    let name = format!("{prefix}{}", field.name());
    columns.push(ColumnDescription { name: name.clone(), kind: type_name(field) });
    let (members, prefix) = match field.data_type() {
        DataType::Struct(members) => (members, format!("{name}.")),
        DataType::List(item) => match item.data_type() {
            DataType::Struct(members) => (members, format!("{name}[].")),
            _ => return,
        },
        _ => return,
    };
    members.iter().for_each(|member| add_column(columns, &prefix, member));
}
