//! Runs a program for a row, with no shell.

mod child;
mod script;
pub(crate) mod watchdog;

use std::fmt;
use std::io::{self, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Stdio};

use chunkmill_flow::pace::Pacer;

use self::watchdog::Watchdog;
use crate::action::{Action, Call, Identity, Limits};
use crate::error::{Error, Result, invalid};
use crate::file::Download;
use crate::key::Key;
use crate::outcome::{Attempt, Failure, Outcome, Retry};
use crate::row::Row;
use crate::settings::Settings;
use crate::slot::{Rows, Slot};
use crate::template::{Names, Place, Template, takes_lines};

/// A program to run for each row. Each argument is a template, and stays one argument whatever the row holds.
///
/// In a batch, an argument with a placeholder is repeated for each row.
///
/// By default the program gets no standard input. It succeeds by exiting with 0, and its standard output, which must be
/// UTF-8, is the result. A column inside the script of a shell or a like interpreter is refused, since its value
/// would run as code. If this process is killed, so is the process group of each program that is running.
#[derive(Clone, Debug)]
#[must_use]
pub struct Command {
    words: Vec<String>,
    stdin: Option<String>,
    ok_codes: Vec<u16>,
    retry_codes: Vec<u16>,
    needs_placeholder: bool,
}

impl Command {
    /// Takes the program's name, and then its arguments.
    pub fn new(words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let words = words.into_iter().map(Into::into).collect();
        Self { words, stdin: None, ok_codes: Vec::new(), retry_codes: Vec::new(), needs_placeholder: false }
    }

    /// Gives the program this template, and a line break, as its standard input: once for each row of a batch.
    pub fn stdin(self, template: impl Into<String>) -> Self {
        Self { stdin: Some(template.into()), ..self }
    }

    /// The exit codes that count as success, instead of 0.
    pub fn ok_codes(self, codes: impl IntoIterator<Item = u16>) -> Self {
        Self { ok_codes: codes.into_iter().collect(), ..self }
    }

    /// The exit codes after which it is safe to run the program again.
    pub fn retry_codes(self, codes: impl IntoIterator<Item = u16>) -> Self {
        Self { retry_codes: codes.into_iter().collect(), ..self }
    }

    /// Whether to refuse a command that would be the same for every row. GNU parallel would add the value to it.
    pub fn needs_placeholder(self, needs_placeholder: bool) -> Self {
        Self { needs_placeholder, ..self }
    }

    pub(crate) fn bind(self, columns: &[String], settings: &Settings) -> Result<BoundCommand> {
        if self.words.iter().any(|word| matches!(word.as_str(), ":::" | "::::" | ":::+" | "::::+")) {
            return invalid(
                "values come from the source, not from after :::; pipe them in, or make the source a SELECT",
            );
        }
        let names = Names::new(columns, self.words.iter().chain(&self.stdin));
        let parse = |word: &String| Template::parse(word, names, Place::Argument);
        let mut arguments = self.words.iter().map(parse).collect::<Result<Vec<_>>>()?;
        let stdin = self.stdin.as_ref().map(parse).transpose()?;
        if arguments.is_empty() {
            return invalid("the command is empty");
        }
        script::refuse_columns_in_scripts(&self.words, &arguments, columns)?;
        let program = arguments.remove(0);
        if program.slots().next().is_some() {
            return invalid(
                "a row cannot choose the program; give the program and each argument as separate words",
            );
        }
        // Searching the PATH once finds a mistake before any row fails, and saves each start the search.
        let Ok(path) = which::which(program.prefix()) else {
            return invalid(format!("cannot find the program '{}'", program.prefix()));
        };
        if self.needs_placeholder && arguments.iter().chain(&stdin).flat_map(Template::slots).next().is_none()
        {
            return Err(Error::NoPlaceholder { column: columns.first().cloned().unwrap_or_default() });
        }
        // Journals in which `{}` was text are of another command.
        let key =
            Key::of(["command"].into_iter().chain(self.words.iter().map(String::as_str)).map(str::as_bytes))
                .with("stdin", self.stdin.as_deref())
                .with("lines", takes_lines(self.words.iter().map(String::as_str)).then_some(""));
        let (limits, keeps_stderr) = (settings.limits, settings.keeps_stderr);
        Ok(BoundCommand { key, path, arguments, stdin, limits, keeps_stderr, watchdog: None, given: self })
    }
}

pub(crate) struct BoundCommand {
    given: Command,
    key: Key,
    path: PathBuf,
    arguments: Vec<Template>,
    stdin: Option<Template>,
    limits: Limits,
    keeps_stderr: bool,
    watchdog: Option<std::sync::Arc<Watchdog>>,
}

impl BoundCommand {
    /// How a run that ended with `code` may be repeated, or `None` if it succeeded.
    fn judge(&self, code: Option<i32>) -> Option<Retry> {
        let is_among = |codes: &[u16]| codes.iter().any(|listed| code == Some((*listed).into()));
        match &self.given.ok_codes[..] {
            _ if is_among(&self.given.retry_codes) => Some(Retry::Safe),
            [] if code == Some(0) => None,
            codes => (!is_among(codes)).then_some(Retry::IfAsked),
        }
    }
}

impl Action for BoundCommand {
    fn identity(&self) -> Identity {
        let slots = self.arguments.iter().chain(&self.stdin).flat_map(Template::slots);
        Identity::of_templates(self.key, self.given.words[0].clone(), slots)
    }

    fn start(&mut self) -> Result<()> {
        self.watchdog = Watchdog::start(self.limits.jobs).map_err(Error::Watchdog)?;
        Ok(())
    }

    fn prepare<'a>(&'a self, rows: Rows<'a>) -> Result<Box<dyn Call + 'a>, String> {
        let render = |template: &Template, row: &Row<'_>, forbidden: Option<(char, &str)>| {
            template.render(rows, |_, slot: &Slot, text| {
                let value = slot.text(row).unwrap_or_default();
                if let Some((_, reason)) = forbidden.filter(|(character, _)| value.contains(*character)) {
                    return Err(format!("'{}' holds {reason}", slot.name(row.columns)));
                }
                text.push_str(&value);
                Ok(())
            })
        };
        let mut arguments = Vec::new();
        for template in &self.arguments {
            let copies = if template.slots().next().is_some() { rows.all.len() } else { 1 };
            for row in &rows.all[..copies] {
                arguments.push(render(
                    template,
                    row,
                    Some(('\0', "a NUL character, which an argument cannot")),
                )?);
            }
        }
        let line_break = rows.is_batch.then_some(('\n', "a line break, which a line of a batch cannot"));
        let lines =
            |template| rows.all.iter().map(|row| Ok(render(template, row, line_break)? + "\n")).collect();
        let stdin: Option<Result<String, String>> = self.stdin.as_ref().map(lines);
        Ok(Box::new(Invocation {
            command: self,
            arguments,
            stdin: stdin.transpose()?,
            save_to: rows.save_to,
        }))
    }

    fn is_program(&self) -> bool {
        true
    }

    fn accepts(&self, earlier: &Outcome) -> bool {
        self.judge(earlier.status).is_none()
    }
}

struct Invocation<'a> {
    command: &'a BoundCommand,
    arguments: Vec<String>,
    stdin: Option<String>,
    save_to: Option<&'a Path>,
}

impl Invocation<'_> {
    fn spawn(&self) -> io::Result<process::Child> {
        // A file never blocks its writer, as a pipe to a program that does not read would.
        let stdin = match &self.stdin {
            None => Stdio::null(),
            Some(text) => {
                let mut file = tempfile::tempfile()?;
                file.write_all(text.as_bytes()).and_then(|()| file.rewind())?;
                file.into()
            }
        };
        process::Command::new(&self.command.path)
            .arg0(&self.command.given.words[0])
            .args(&self.arguments)
            .stdin(stdin)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0)
            .spawn()
    }
}

impl Call for Invocation<'_> {
    fn attempt(&self, pacer: &Pacer) -> Attempt {
        let download = self.save_to.map(|path| Download::start(path, self.command.limits.max_reply_bytes));
        let download = match download.transpose() {
            Ok(download) => download,
            Err(failure) => return failure.into(),
        };
        match self.spawn() {
            Ok(child) => child::supervise(child, self.command, pacer, download),
            Err(error) => Failure::new(format!("cannot start the program: {error}"), Retry::IfAsked).into(),
        }
    }
}

/// The command as a shell would need it, so that where each argument ends is plain.
impl fmt::Display for Invocation<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quote = |word: &String| {
            let is_plain = |character: char| character.is_alphanumeric() || "-_./:=,+@%".contains(character);
            if !word.is_empty() && word.chars().all(is_plain) {
                word.clone()
            } else {
                format!("'{}'", word.replace('\'', r"'\''"))
            }
        };
        let words: Vec<_> = self.command.given.words[..1].iter().chain(&self.arguments).map(quote).collect();
        formatter.write_str(&words.join(" "))?;
        self.stdin.iter().flat_map(|text| text.lines()).try_for_each(|line| write!(formatter, "\n  {line}"))
    }
}
