//! The flags that give a script, and running its steps.

use std::io;
use std::path::{Path, PathBuf};

use chunkmill::scan::{self, Input, ReadOptions};
use chunkmill::table::output::OutputFile;
use chunkmill::table::{Query, Script, Session, SessionBuilder, Step};

use super::Failure;
use super::outputs::check_apart;
use super::session::reading_bar;

#[derive(clap::Args)]
pub struct ScriptArgs {
    /// Run the statements in this file first, or those on standard input with - (may be repeated)
    #[arg(short, long = "file", value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Bind $NAME to a value, which is never read as SQL (may be repeated)
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = parameter)]
    parameters: Vec<(String, String)>,
}

fn parameter(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write NAME=VALUE, such as day=2024-01-01")?;
    Ok((name.trim_start_matches('$').to_owned(), value.to_owned()))
}

impl ScriptArgs {
    /// Refuses `outputs` that would be written over each other or over a script.
    pub fn check_apart(&self, outputs: &[(&str, Option<&Path>)]) -> Result<(), Failure> {
        check_apart(outputs)?;
        let mut files = self.files.iter().filter(|path| path.is_file() && !OutputFile::is_stream(path));
        files.try_for_each(|file| check_apart(&[outputs, &[("--file", Some(file.as_path()))]].concat()))
    }

    pub fn bind(&self, builder: SessionBuilder) -> SessionBuilder {
        self.parameters.iter().fold(builder, |builder, (name, value)| builder.parameter(name, value))
    }

    /// The steps of the files, and then those of `sql`.
    pub fn steps(&self, session: &Session, sql: Option<&str>) -> Result<Vec<Step>, Failure> {
        let (mut script, mut steps) = (Script::new(session), Vec::new());
        for path in &self.files {
            let name = (path != Path::new("-")).then(|| path.to_string_lossy());
            steps.extend(script.add(&read(path)?, name.as_deref())?);
        }
        steps.extend(script.add(sql.unwrap_or_default(), None)?);
        Ok(steps)
    }
}

pub fn read(path: &Path) -> Result<String, Failure> {
    let input =
        if path == Path::new("-") { Input::pipe("standard input", io::stdin()) } else { Input::path(path)? };
    let text = io::read_to_string(scan::open(&input, &ReadOptions::default())?);
    Ok(text.map_err(|cause| scan::Error::io(input.name(), cause))?)
}

/// How many of the steps have rows to show.
pub fn results(steps: &[Step]) -> usize {
    steps.iter().filter(|step| matches!(step, Step::Query(query) if !query.is_check())).count()
}

/// Runs the steps in order, and gives each query that has rows to show to `show`.
pub fn run(
    session: &Session,
    steps: &[Step],
    mut show: impl FnMut(&Query) -> Result<(), Failure>,
) -> Result<(), Failure> {
    // A mistake in the last statement should not wait for the first to run.
    if steps.len() > 1 {
        Step::check_all(steps)?;
    }
    for step in steps {
        match step {
            Step::Query(query) if !query.is_check() => show(query)?,
            Step::Query(check) => {
                let _bar = reading_bar(session);
                check.batches().try_for_each(|batch| batch.map(drop))?;
            }
            Step::Action(action) => {
                let _bar = reading_bar(session);
                action.run()?;
            }
        }
    }
    Ok(())
}
