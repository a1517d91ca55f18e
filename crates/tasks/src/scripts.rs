//! The files that a program is made of, so that a resumed run can tell when one was edited.

use std::fs::{self, File};
use std::hash::Hasher;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::Config;
use crate::config::{Step, TaskSettings, to_json};
use crate::description::Files;
use crate::kernels::COMMAND;

/// A larger file is data or a binary, in which no other scripts are looked for.
const MAX_SCRIPT_BYTES: u64 = 1 << 20;
const SCRIPT_EXTENSIONS: [&str; 9] = ["py", "jl", "r", "R", "m", "sh", "js", "rb", "pl"];
/// What a program writes is not part of it.
const OUTPUT_EXTENSIONS: [&str; 4] = ["log", "out", "err", "tmp"];

/// The files of a config's programs, as they were before those started.
pub(crate) struct Scripts {
    pub steps: Files,
    /// By task.
    pub tasks: Vec<Files>,
}

impl Scripts {
    pub fn of(config: &Config) -> Self {
        let of_step = |step: &Step| match step {
            Step::Command { params } => named_by(params, config.folder()),
            _ => Files::new(),
        };
        let of_task = |task: &TaskSettings| match task.kernel.get_ref().as_str() {
            COMMAND => named_by(&to_json(&task.params.clone().into()), config.folder()),
            _ => Files::new(),
        };
        Self {
            steps: config.preprocess.steps.iter().flat_map(of_step).collect(),
            tasks: config.tasks.iter().map(of_task).collect(),
        }
    }
}

/// The files that any text in `params` names, and the scripts beside those that they mention, as an import does.
fn named_by(params: &Value, folder: &Path) -> Files {
    let (mut pending, mut files) = (Vec::new(), Files::new());
    add_words(params, &mut pending);
    while let Some(path) = pending.pop() {
        let (name, full) = (path.to_string_lossy().into_owned(), folder.join(&path));
        let Some(size) = fs::metadata(&full).ok().filter(fs::Metadata::is_file).map(|it| it.len()) else {
            continue;
        };
        if files.contains_key(&name)
            || OUTPUT_EXTENSIONS.iter().any(|it| path.extension() == Some(it.as_ref()))
        {
            continue;
        }
        files.extend(digest(&full).ok().map(|digest| (name, digest)));
        let extension = path.extension().filter(|it| SCRIPT_EXTENSIONS.iter().any(|known| it == known));
        if let Some(extension) = extension.filter(|_| size <= MAX_SCRIPT_BYTES) {
            let text = fs::read_to_string(&full).unwrap_or_default();
            let words = text.split(|c: char| !(c.is_alphanumeric() || matches!(c, '_' | '-' | '.' | '/')));
            for word in words.map(|word| word.trim_start_matches(['.', '/'])).filter(|word| !word.is_empty())
            {
                let module = path.with_file_name(word.replace('.', "/")).with_extension(extension);
                let literal = Some(path.with_file_name(word)).filter(|it| it.extension() == Some(extension));
                pending.extend([module].into_iter().chain(literal).filter(|_| !word.contains("..")));
            }
        }
    }
    files
}

/// Each text whole, its words, for it may be a line of shell, and those as the modules of `python -m`.
fn add_words(value: &Value, words: &mut Vec<PathBuf>) {
    match value {
        Value::String(text) => {
            let parts = text.split(|c: char| c.is_whitespace() || "\"';=&|()".contains(c));
            for word in parts.chain([text.as_str()]).filter(|word| !word.is_empty()) {
                words.extend([word.into(), format!("{}.py", word.replace('.', "/")).into()]);
            }
        }
        Value::Array(values) => values.iter().for_each(|value| add_words(value, words)),
        Value::Object(entries) => entries.values().for_each(|value| add_words(value, words)),
        _ => {}
    }
}

fn digest(path: &Path) -> io::Result<String> {
    let (mut file, mut hasher) = (BufReader::new(File::open(path)?), twox_hash::XxHash64::with_seed(0));
    loop {
        let bytes = file.fill_buf()?;
        if bytes.is_empty() {
            return Ok(format!("{:016x}", hasher.finish()));
        }
        hasher.write(bytes);
        let len = bytes.len();
        file.consume(len);
    }
}
