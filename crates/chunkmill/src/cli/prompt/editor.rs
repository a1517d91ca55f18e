//! Reading input: history, several lines, colours and completion.

use std::borrow::Cow;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use chunkmill::table::Script;
use rustyline::completion::{Completer, Pair};
use rustyline::error::ReadlineError;
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::hint::Hinter;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{ColorMode, CompletionType, Config, Context};

use super::complete::Completion;
use super::lexer::{self, Kind};
use crate::cli::Failure;
use crate::cli::progress::say;

const PROMPT: &str = "> ";
const HISTORY_ENTRIES: usize = 5000;

pub struct Editor {
    lines: rustyline::Editor<Helper, FileHistory>,
    history: Option<PathBuf>,
}

struct Helper(Completion);

impl Editor {
    pub fn new(script: &Script) -> Result<Self, Failure> {
        let is_plain = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        let config = Config::builder()
            .max_history_size(HISTORY_ENTRIES)?
            .history_ignore_space(true)
            .completion_type(CompletionType::List)
            .color_mode(if is_plain { ColorMode::Disabled } else { ColorMode::Enabled });
        let mut lines = rustyline::Editor::with_history(
            config.clone().build(),
            FileHistory::with_config(&config.build()),
        )?;
        lines.set_helper(Some(Helper(Completion::new(script.clone()))));
        let history = history_file();
        // The first time there is none.
        history.iter().for_each(|file| _ = lines.load_history(file));
        Ok(Self { lines, history })
    }

    /// A command, or whole statements. `None` at the end of the input.
    pub fn read(&mut self, script: &Script) -> Result<Option<String>, Failure> {
        self.lines.helper_mut().into_iter().for_each(|helper| helper.0.script = script.clone());
        let input = match self.lines.readline(PROMPT) {
            Err(ReadlineError::Eof) => return Ok(None),
            Err(ReadlineError::Interrupted) => String::new(),
            input => input?,
        };
        if self.lines.add_history_entry(&input)?
            && let Some(Err(error)) = self.history.as_ref().map(|file| self.lines.append_history(file))
        {
            say(&format!("note: the history is not saved: {error}"));
            self.history = None;
        }
        Ok(Some(input))
    }

    /// Offers the columns of the tables in `sql` from now on.
    pub fn remember_tables(&mut self, sql: &str) {
        self.lines.helper_mut().into_iter().for_each(|helper| helper.0.remember(sql));
    }
}

fn history_file() -> Option<PathBuf> {
    let state = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    let folder = state.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("chunkmill");
    // If that fails, so does the first saving, which says why.
    _ = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
    Some(folder.join("history"))
}

impl From<ReadlineError> for Failure {
    fn from(error: ReadlineError) -> Self {
        Self::Failed(format!("cannot read the terminal: {error}"))
    }
}

impl rustyline::Helper for Helper {}

impl Hinter for Helper {
    type Hint = String;
}

impl Completer for Helper {
    type Candidate = Pair;

    fn complete(&self, line: &str, cursor: usize, _: &Context<'_>) -> rustyline::Result<(usize, Vec<Pair>)> {
        Ok(self.0.at(line, cursor))
    }
}

impl Validator for Helper {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let input = context.input().trim();
        let is_command = input.starts_with('.') || matches!(input, "help" | "quit" | "exit");
        Ok(if is_command || lexer::is_complete(input) {
            ValidationResult::Valid(None)
        } else {
            ValidationResult::Incomplete
        })
    }
}

impl Highlighter for Helper {
    fn highlight<'l>(&self, line: &'l str, _: usize) -> Cow<'l, str> {
        let (mut painted, mut end) = (String::new(), 0);
        for piece in lexer::pieces(line) {
            let text = &line[piece.range.clone()];
            let colour = match piece.kind {
                Kind::Word if lexer::is_keyword(text) => "1;34",
                Kind::Text => "32",
                Kind::Number => "35",
                Kind::Comment => "2",
                Kind::Word | Kind::Name | Kind::Sign => continue,
            };
            painted.extend([&line[end..piece.range.start], "\x1b[", colour, "m", text, "\x1b[0m"]);
            end = piece.range.end;
        }
        Cow::Owned(painted + &line[end..])
    }

    fn highlight_char(&self, _: &str, _: usize, kind: CmdKind) -> bool {
        kind != CmdKind::MoveCursor
    }
}
