//! The prompt, which `chunkmill` alone opens on a terminal.

mod complete;
mod editor;
mod help;
mod lexer;

use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use chunkmill::table::arrow::array::RecordBatch;
use chunkmill::table::arrow::datatypes::SchemaRef;
use chunkmill::table::output::{Excerpt, OutputError};
use chunkmill::table::{self, Query, Running, Script, Session, Sink, Step};
use clap::ValueEnum;
use editor::Editor;

use super::args::{OutputArgs, terminal_width};
use super::chart::{self, Chart};
use super::progress::say;
use super::session::reading_bar;
use super::{Failure, interrupt, script, sql};

const DEFAULT_ROWS: usize = 40;
const MOST_ROWS: usize = 100_000;
/// How soon Ctrl-C is noticed.
const TICK: Duration = Duration::from_millis(20);
/// A statement that takes longer is told how long.
const NOTICEABLE: Duration = Duration::from_secs(1);

struct Prompt<'a> {
    session: &'a Session,
    output: &'a OutputArgs,
    script: Script,
    editor: Editor,
    rows: usize,
    last: Option<Query>,
}

pub fn run(session: &Session, output: &OutputArgs) -> Result<(), Failure> {
    interrupt::divert();
    let script = Script::new(session);
    let editor = Editor::new(&script)?;
    let mut prompt = Prompt { session, output, script, editor, rows: DEFAULT_ROWS, last: None };
    say(concat!("chunkmill ", env!("CARGO_PKG_VERSION"), ". End a query with ; and type .help for more."));
    while let Some(input) = prompt.editor.read(&prompt.script)? {
        interrupt::forget();
        let outcome = match input.trim() {
            ".quit" | ".exit" | "quit" | "exit" => break,
            "help" => prompt.command(".help"),
            command if command.starts_with('.') => prompt.command(command),
            _ => prompt.statements(&input),
        };
        match outcome {
            Ok(()) => {}
            Err(Failure::ClosedPipe) => break,
            Err(Failure::Interrupted) => say("\ninterrupted"),
            Err(failure) => _ = failure.report(),
        }
    }
    Ok(())
}

impl Prompt<'_> {
    fn statements(&mut self, input: &str) -> Result<(), Failure> {
        lexer::statements(input).into_iter().try_for_each(|statement| self.run(statement.trim_start(), None))
    }

    /// What fails defines nothing.
    fn run(&mut self, sql: &str, name: Option<&str>) -> Result<(), Failure> {
        let (mut script, start) = (self.script.clone(), Instant::now());
        for step in script.add(sql, name)? {
            match step {
                Step::Action(action) => self.wait(action.start())?,
                Step::Query(query) => self.show(query)?,
            }
        }
        self.script = script;
        self.editor.remember_tables(sql);
        if start.elapsed() >= NOTICEABLE {
            say(&format!("{:.1} s", start.elapsed().as_secs_f64()));
        }
        Ok(())
    }

    fn show(&mut self, query: Query) -> Result<(), Failure> {
        let text = if query.is_explain() {
            self.wait(query.start(sql::plan_text))?
        } else if self.output.format.is_some() {
            let options = self.output.options()?;
            wait(query.start(move |query| query.save("-", &options)))?;
            String::new()
        } else {
            let mut ends = Ends { rows: self.rows, excerpt: None };
            let ends = self.wait(query.start(move |query| query.write_to(&mut ends).map(|()| ends)))?;
            ends.excerpt.ok_or(OutputError::Abandoned)?.draw(terminal_width())?
        };
        self.last = Some(query).filter(|query| !query.is_explain()).or(self.last.take());
        Ok(io::stdout().write_all(text.as_bytes())?)
    }

    fn wait<T: Send + 'static>(&self, work: Running<T>) -> Result<T, Failure> {
        let _bar = reading_bar(self.session);
        wait(work)
    }

    fn command(&mut self, line: &str) -> Result<(), Failure> {
        let line = line.trim_end_matches(';');
        let (name, argument) = line[1..].split_once(char::is_whitespace).unwrap_or((&line[1..], ""));
        let argument = argument.trim().trim_matches('\'');
        let text = match (name, chart::Kind::from_str(name, true)) {
            ("help", _) => help::about(argument)?,
            ("tables", _) => self.script.tables().iter().map(|name| format!("{name}\n")).collect(),
            ("read", _) if !argument.is_empty() => {
                return self.run(&script::read(Path::new(argument))?, Some(argument));
            }
            ("rows", _) => {
                let rows = argument.parse().ok().filter(|rows| (1..=MOST_ROWS).contains(rows));
                self.rows = rows
                    .ok_or_else(|| Failure::Usage(format!(".rows takes a number from 1 to {MOST_ROWS}")))?;
                String::new()
            }
            (_, Ok(kind)) => {
                let query = self
                    .last
                    .as_ref()
                    .ok_or_else(|| Failure::usage("run a query first, and then draw it"))?;
                let target = chart::Target::at(Path::new(if argument.is_empty() { "-" } else { argument }))?;
                return target.draw(&self.wait(query.start(move |query| Chart::of(query, kind)))?);
            }
            _ => return Err(Failure::Usage(format!("there is no command {line}; .help lists them"))),
        };
        Ok(io::stdout().write_all(text.as_bytes())?)
    }
}

/// The outcome of work that Ctrl-C cancels.
fn wait<T: Send + 'static>(work: Running<T>) -> Result<T, Failure> {
    while !work.handle().wait_timeout(TICK) {
        if interrupt::has_come() {
            work.handle().cancel();
        }
    }
    Ok(work.wait()?)
}

struct Ends {
    rows: usize,
    excerpt: Option<Excerpt>,
}

impl Sink for Ends {
    fn begin(&mut self, schema: SchemaRef) -> table::Result<()> {
        self.excerpt = Some(Excerpt::new(schema, self.rows));
        Ok(())
    }

    fn write(&mut self, batch: RecordBatch) -> table::Result<()> {
        self.excerpt.iter_mut().for_each(|excerpt| excerpt.push(&batch));
        Ok(())
    }

    fn can_restart(&self) -> bool {
        true
    }
}
