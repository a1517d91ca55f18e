//! What Tab offers: paths within quotes, and elsewhere columns, tables, functions and keywords.

use std::path::Path;

use chunkmill::table::arrow::datatypes::{DataType, Fields};
use chunkmill::table::output::printable;
use chunkmill::table::{Script, Step, families};
use rustyline::completion::Pair;

use super::help::{COMMANDS, TABLE_FUNCTIONS};
use super::lexer::{self, Kind, Piece};

/// Columns are typed before their table, so those of the last few tables are offered too.
const REMEMBERED_TABLES: usize = 4;

pub struct Completion {
    pub script: Script,
    /// The latest comes first.
    tables: Vec<String>,
}

impl Completion {
    pub fn new(script: Script) -> Self {
        Self { script, tables: Vec::new() }
    }

    pub fn remember(&mut self, sql: &str) {
        for table in lexer::tables(sql) {
            self.tables.retain(|known| known != table);
            self.tables.insert(0, table.to_owned());
        }
        self.tables.truncate(REMEMBERED_TABLES);
    }

    /// Where the text to replace starts, and what could stand there.
    pub fn at(&self, line: &str, cursor: usize) -> (usize, Vec<Pair>) {
        let before = &line[..cursor];
        if before.starts_with('.') {
            return match before.split_once(' ') {
                None => (0, starting(before, COMMANDS.iter().map(|(name, ..)| (*name).to_owned()))),
                Some((".help", word)) => (cursor - word.len(), starting(word, functions())),
                Some((_, path)) => (cursor - path.len(), paths(path, false)),
            };
        }
        match lexer::pieces(before).pop() {
            Some(Piece { kind: Kind::Text, is_open: true, range }) => {
                (range.start + 1, paths(&before[range.start + 1..], true))
            }
            Some(Piece { kind: Kind::Name, is_open: true, range }) => {
                let line = format!("{}{}", &line[..range.start], line[cursor..].trim_start_matches('"'));
                let quoted = self
                    .columns(&line)
                    .into_iter()
                    .map(|name| if name.contains(['"', '.']) { name } else { format!("\"{name}\"") });
                (range.start, starting(&before[range], quoted))
            }
            Some(Piece { kind: Kind::Comment, range, .. }) if range.end == cursor => (cursor, Vec::new()),
            _ => self.words(line, cursor),
        }
    }

    fn words(&self, line: &str, cursor: usize) -> (usize, Vec<Pair>) {
        let start = line[..cursor].trim_end_matches(|sign| lexer::is_word_part(sign) || sign == '.').len();
        let (word, columns) = (&line[start..cursor], self.columns(line));
        let own = starting(word, columns.iter().cloned().chain(self.script.tables()));
        match word.rsplit_once('.') {
            // What is before the dot is no struct, so it names a table.
            Some((_, last)) if own.is_empty() => (cursor - last.len(), starting(last, columns)),
            // The user's own names would be lost among hundreds of others.
            _ if word.is_empty() || own.iter().any(|name| name.replacement != word) => (start, own),
            _ => {
                let is_lower = word.starts_with(char::is_lowercase);
                let keywords = lexer::KEYWORDS
                    .split(' ')
                    .map(|it| if is_lower { it.to_lowercase() } else { it.to_owned() });
                let calls =
                    functions().chain(self.script.macros()).filter(|_| is_lower).map(|name| name + "(");
                let mut found = starting(word, keywords.chain(calls));
                if found.is_empty() {
                    found = starting(word, functions().map(|name| name + "("));
                }
                (start, found)
            }
        }
    }

    /// The columns and nested fields of the tables in `line`, or else of the last ones, as a query writes them.
    fn columns(&self, line: &str) -> Vec<String> {
        let (mut tables, mut names) = (lexer::tables(line), Vec::new());
        if tables.is_empty() {
            tables.extend(self.tables.iter().map(String::as_str));
        }
        for table in tables {
            let steps = self.script.clone().add(&format!("FROM {table}"), None);
            if let Ok([Step::Query(query)]) = steps.as_deref()
                && let Ok(Some(schema)) = query.guess_schema()
            {
                add_names("", schema.fields(), &mut names);
            }
        }
        names
    }
}

fn add_names(prefix: &str, fields: &Fields, names: &mut Vec<String>) {
    for field in fields {
        let name = field.name();
        let is_plain = name.starts_with(|first: char| first.is_alphabetic() || first == '_')
            && name.chars().all(lexer::is_word_part)
            && !lexer::is_keyword(name);
        let path = if is_plain {
            format!("{prefix}{name}")
        } else {
            format!("{prefix}\"{}\"", name.replace('"', "\"\""))
        };
        if let DataType::Struct(members) = field.data_type() {
            add_names(&format!("{path}."), members, names);
        }
        names.push(path);
    }
}

fn functions() -> impl Iterator<Item = String> {
    let names = families()
        .flat_map(|(_, functions)| functions)
        .flat_map(|it| it.aliases.iter().copied().chain([it.name]));
    let names = names.chain(TABLE_FUNCTIONS.iter().map(|(name, ..)| *name));
    names.filter(|name| name.starts_with(char::is_alphabetic)).map(str::to_owned)
}

/// The candidates that start with `typed`, in any letter case and with or without their opening quote.
fn starting(typed: &str, candidates: impl IntoIterator<Item = String>) -> Vec<Pair> {
    let typed = typed.to_lowercase();
    let fits = |name: &str| name.to_lowercase().starts_with(&typed);
    // A name from a file could otherwise steer the terminal.
    let is_offered =
        |name: &String| (fits(name) || fits(name.trim_start_matches('"'))) && printable(name) == **name;
    let mut found: Vec<_> = candidates.into_iter().filter(is_offered).collect();
    found.sort();
    found.dedup();
    found.into_iter().map(|name| Pair { display: name.clone(), replacement: name }).collect()
}

/// The files and folders that start with `typed`. If it `is_quoted`, the name of a file ends the quote.
fn paths(typed: &str, is_quoted: bool) -> Vec<Pair> {
    let (folder, start) = typed.split_at(typed.rfind('/').map_or(0, |slash| slash + 1));
    let home = folder.strip_prefix("~/").zip(std::env::home_dir()).map(|(rest, home)| home.join(rest));
    let entries =
        home.unwrap_or_else(|| Path::new(".").join(folder)).read_dir().into_iter().flatten().flatten();
    let found = entries.filter_map(|entry| {
        let name = entry.file_name().into_string().ok()?;
        let is_offered = name.starts_with(start)
            && !(start.is_empty() && name.starts_with('.'))
            && printable(&name) == name;
        let (slash, quote) =
            if entry.path().is_dir() { ("/", "") } else { ("", if is_quoted { "'" } else { "" }) };
        let written = if is_quoted { name.replace('\'', "''") } else { name.clone() };
        is_offered
            .then(|| Pair { display: name + slash, replacement: format!("{folder}{written}{slash}{quote}") })
    });
    let mut found: Vec<_> = found.collect();
    found.sort_by(|a, b| a.display.cmp(&b.display));
    found
}
