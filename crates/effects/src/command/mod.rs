//! Runs a program for a row, with no shell.

mod child;
mod script;
mod watchdog;

use std::fmt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{self, Stdio};

use self::watchdog::Watchdog;
use crate::action::{Action, Call, Identity, Limits};
use crate::error::{Error, Result, invalid};
use crate::key::Key;
use crate::outcome::{Attempt, Failure, Retry};
use crate::pacer::Pacer;
use crate::row::Row;
use crate::template::{Place, Slot, Template};

/// A program to run for each row. Each argument is a template, and stays one argument whatever the row holds.
///
/// The program gets no standard input. It succeeds by exiting with 0, and its standard output, which must be
/// UTF-8, is the result. A column inside the script of a shell or a like interpreter is refused, since its value
/// would run as code. If this process is killed, so is the process group of each program that is running.
#[derive(Clone, Debug)]
#[must_use]
pub struct Command {
    words: Vec<String>,
}

impl Command {
    /// Takes the program's name, and then its arguments.
    pub fn new(words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { words: words.into_iter().map(Into::into).collect() }
    }

    pub(crate) fn bind(self, columns: &[String], limits: Limits) -> Result<BoundCommand> {
        let parse = |word: &String| Template::parse(word, columns, Place::Argument);
        let mut arguments = self.words.iter().map(parse).collect::<Result<Vec<_>>>()?;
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
        Ok(BoundCommand { words: self.words, path, arguments, limits, watchdog: None })
    }
}

pub(crate) struct BoundCommand {
    words: Vec<String>,
    path: PathBuf,
    arguments: Vec<Template>,
    limits: Limits,
    watchdog: Option<Watchdog>,
}

impl Action for BoundCommand {
    fn identity(&self) -> Identity {
        let slots = || self.arguments.iter().flat_map(Template::slots);
        Identity {
            key: Key::of(
                ["command"].into_iter().chain(self.words.iter().map(String::as_str)).map(str::as_bytes),
            ),
            description: self.words[0].clone(),
            columns: Some(slots().filter_map(Slot::column).collect()),
            uses_row_key: slots().any(|slot| slot == Slot::Key),
        }
    }

    fn start(&mut self) -> Result<()> {
        self.watchdog = Watchdog::start(self.limits.jobs).map_err(Error::Watchdog)?;
        Ok(())
    }

    fn prepare<'a>(&'a self, row: Row<'a>) -> Result<Box<dyn Call + 'a>, String> {
        let fill = |slot: Slot, argument: &mut String| {
            let text = slot.text(&row).unwrap_or_default();
            if text.contains('\0') {
                return Err(format!("'{}' holds a NUL character, which an argument cannot", slot.name(&row)));
            }
            argument.push_str(&text);
            Ok(())
        };
        let arguments =
            self.arguments.iter().map(|template| template.render(fill)).collect::<Result<_, _>>()?;
        Ok(Box::new(Invocation { command: self, arguments }))
    }
}

struct Invocation<'a> {
    command: &'a BoundCommand,
    arguments: Vec<String>,
}

impl Call for Invocation<'_> {
    fn attempt(&self, pacer: &Pacer) -> Attempt {
        let spawned = process::Command::new(&self.command.path)
            .arg0(&self.command.words[0])
            .args(&self.arguments)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0)
            .spawn();
        match spawned {
            Ok(child) => child::supervise(child, self.command.limits, pacer, self.command.watchdog.as_ref()),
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
        let words: Vec<_> = self.command.words[..1].iter().chain(&self.arguments).map(quote).collect();
        formatter.write_str(&words.join(" "))
    }
}
