//! Runs the `console` blocks of README.md and docs/*.md, each page in one folder that holds a copy of `sample/`.
//!
//! A line that starts with `$ ` is a command for `sh`, which must succeed. It goes on while a quote, a pipe, a
//! backslash or a here-document leaves it open. The lines after it, if any, are what it must print.
//!
//! `MANUAL_PAGE=sql` runs only the pages whose names contain `sql`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::harness::{Folder, Ran, binary};

#[derive(Debug, PartialEq)]
struct Example {
    line: usize,
    command: String,
    output: String,
}

fn is_open(command: &str) -> bool {
    let first_line = command.lines().next().unwrap_or_default();
    let awaits_eof = first_line.contains("<<") && first_line.contains("EOF") && !command.ends_with("\nEOF");
    let parses = || Command::new("sh").args(["-nc", command]).output().unwrap().status.success();
    command.ends_with('\\') || awaits_eof || !parses()
}

fn examples(page: &str) -> Vec<Example> {
    let (mut examples, mut lines) = (Vec::new(), (1..).zip(page.lines()));
    while let Some((start, fence)) = lines.find(|(_, line)| line.trim() == "```console") {
        let indent = fence.len() - fence.trim_start().len();
        let block = lines.by_ref().take_while(|(_, line)| line.trim() != "```");
        let mut block =
            block.map(|(number, line)| (number, line.get(indent..).unwrap_or_default())).peekable();
        while let Some((line, first)) = block.next() {
            let command = first.strip_prefix("$ ");
            let mut command =
                command.unwrap_or_else(|| panic!("the block at line {start} needs a $")).to_owned();
            while is_open(&command) {
                let (_, more) =
                    block.next().unwrap_or_else(|| panic!("the command at line {line} never ends"));
                command = format!("{command}\n{more}");
            }
            let output = std::iter::from_fn(|| block.next_if(|(_, text)| !text.starts_with("$ ")));
            let output = output.map(|(_, text)| format!("{text}\n")).collect();
            examples.push(Example { line, command, output });
        }
    }
    examples
}

/// The first example of a page that does not do what the page shows. Later ones may depend on it.
fn first_fault(project: &Path, page: &Path) -> Option<String> {
    let folder = Folder::new();
    assert!(
        Command::new("cp")
            .arg("-R")
            .arg(project.join("sample"))
            .arg(folder.root())
            .status()
            .unwrap()
            .success()
    );
    let path =
        format!("{}:{}", Path::new(binary()).parent().unwrap().display(), std::env::var("PATH").unwrap());
    examples(&fs::read_to_string(page).unwrap()).into_iter().find_map(|Example { line, command, output }| {
        let mut shell = Command::new("sh");
        shell.args(["-c", &command]).current_dir(folder.root()).stdin(Stdio::null());
        let Ran { code, stdout, stderr } = shell.env("PATH", &path).env("LC_ALL", "C").output().unwrap().into();
        let is_as_shown = output.trim().is_empty() || output.trim_end() == stdout.trim_end();
        (code != Some(0) || !is_as_shown).then(|| {
            let page = page.strip_prefix(project).unwrap().display();
            format!("{page}:{line}: $ {command}\n-- shown:\n{output}-- printed:\n{stdout}-- exit {code:?}: {stderr}")
        })
    })
}

#[test]
fn the_examples_in_the_manual_print_what_it_shows() {
    let project = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap();
    let wanted = std::env::var("MANUAL_PAGE").unwrap_or_default();
    let files = [project.to_owned(), project.join("docs")].map(|folder| fs::read_dir(folder).unwrap());
    let is_wanted = |name: &str| name.ends_with(".md") && name.contains(&wanted);
    let pages = files.into_iter().flatten().map(|file| file.unwrap());
    let pages = pages.filter(|file| is_wanted(&file.file_name().to_string_lossy()));
    let pages: Vec<PathBuf> = pages.map(|file| file.path()).collect();
    assert!(!pages.is_empty(), "no page is named like {wanted:?}");

    let faults: Vec<String> = pages.iter().filter_map(|page| first_fault(project, page)).collect();
    assert!(faults.is_empty(), "\n{}", faults.join("\n\n"));
}

#[test]
fn a_command_goes_on_until_the_shell_would_run_it() {
    let page = "```sh\n$ not run\n```\n```console\n$ echo 'a\nb' |\n  sort \\\n  -r\nb\na\n$ cat <<'EOF'\nc\nEOF\n```";
    let example =
        |line, command: &str, output: &str| Example { line, command: command.into(), output: output.into() };
    assert_eq!(
        examples(page),
        [example(5, "echo 'a\nb' |\n  sort \\\n  -r", "b\na\n"), example(11, "cat <<'EOF'\nc\nEOF", "")]
    );
}
