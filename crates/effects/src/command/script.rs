//! Refuses a column inside a script on the command line, where its value would run as code.

use crate::error::{Result, invalid};
use crate::slot::Slot;
use crate::template::Template;

/// How a family of interpreters takes a script among its arguments.
struct Syntax {
    names: &'static [&'static str],
    /// The short options that bring a script.
    script_letters: &'static str,
    script_options: &'static [&'static str],
    /// The options whose value is the next word, which is thus no operand.
    value_letters: &'static str,
    value_options: &'static [&'static str],
    script: Script,
    /// What follows the interpreter's name in a command that passes `{}` safely.
    safe_form: &'static str,
}

#[derive(PartialEq)]
enum Script {
    /// The value of the option. No option follows the first operand.
    Value,
    /// The same, and options may follow operands.
    ValueAnywhere,
    /// All the words after the option.
    Rest,
    /// The first operand, if the option is given.
    OperandIfAsked,
    /// The first operand, unless a file is named with `-f`.
    Operand,
}

const PLAIN: Syntax = Syntax {
    names: &[],
    script_letters: "c",
    script_options: &["--command"],
    value_letters: "",
    value_options: &[],
    script: Script::Value,
    safe_form: "",
};

const INTERPRETERS: &[Syntax] = &[
    Syntax {
        names: &[
            "sh", "ash", "bash", "rbash", "dash", "hush", "ksh", "mksh", "oksh", "pdksh", "posh", "yash",
            "zsh",
        ],
        value_letters: "oO",
        value_options: &["--rcfile", "--init-file"],
        script: Script::OperandIfAsked,
        safe_form: r#"-c 'echo "$1"' sh {}"#,
        ..PLAIN
    },
    Syntax { names: &["csh", "tcsh"], safe_form: "-c 'echo $1:q' {}", ..PLAIN },
    Syntax { names: &["fish"], script_letters: "cC", safe_form: "-c 'echo $argv[1]' -- {}", ..PLAIN },
    Syntax {
        names: &["su", "runuser"],
        script: Script::ValueAnywhere,
        safe_form: r#"-c 'echo "$1"' -- USER sh {}"#,
        ..PLAIN
    },
    Syntax {
        names: &["pwsh", "powershell"],
        script_letters: "",
        script_options: &["-c", "-command", "-Command"],
        script: Script::Rest,
        safe_form: "-File script.ps1 {}",
        ..PLAIN
    },
    Syntax {
        names: &["python", "pypy"],
        value_letters: "WX",
        safe_form: "-c 'import sys; print(sys.argv[1])' {}",
        ..PLAIN
    },
    Syntax {
        names: &["perl"],
        script_letters: "eE",
        value_letters: "IMm",
        safe_form: "-e 'print $ARGV[0]' -- {}",
        ..PLAIN
    },
    Syntax {
        names: &["ruby"],
        script_letters: "e",
        value_letters: "Ir",
        safe_form: "-e 'puts ARGV[0]' -- {}",
        ..PLAIN
    },
    Syntax {
        names: &["node", "nodejs"],
        script_letters: "ep",
        script_options: &["--eval", "--print"],
        value_letters: "r",
        safe_form: "-e 'console.log(process.argv[1])' -- {}",
        ..PLAIN
    },
    Syntax {
        names: &["php"],
        script_letters: "r",
        value_letters: "cd",
        safe_form: "-r 'echo $argv[1];' -- {}",
        ..PLAIN
    },
    Syntax {
        names: &["awk", "gawk", "mawk", "nawk"],
        script_letters: "e",
        script_options: &["--source"],
        value_letters: "Ffv",
        script: Script::Operand,
        safe_form: "-v value={} '$1 == value' FILE",
        ..PLAIN
    },
];

/// Any word may name an interpreter, since `env`, `timeout`, `sudo`, `xargs` and their like run what follows them.
pub(super) fn refuse_columns_in_scripts(
    words: &[String],
    templates: &[Template],
    columns: &[String],
) -> Result<()> {
    let mut at = 0;
    while at < words.len() {
        let program = &words[at];
        at += 1;
        let name = program.rsplit('/').next().unwrap_or_default();
        let name = name.trim_end_matches(|last: char| last.is_ascii_digit() || last == '.' || last == '-');
        let Some(syntax) = INTERPRETERS.iter().find(|syntax| syntax.names.contains(&name)) else { continue };
        let scripts = syntax.scripts(&words[at..]);
        let mut slots = scripts.iter().flat_map(|script| templates[at + script].slots());
        if let Some(slot) = slots.find(|slot| slot.is_data() || **slot == Slot::Page) {
            let placeholder = format!("{{{}}}", slot.name(columns));
            return invalid(format!(
                "{placeholder} is inside the script of {program}, where a value would run as code; \
                 pass it as an argument, as in: {program} {}",
                syntax.safe_form.replace("{}", &placeholder)
            ));
        }
        // The word after a shell's script is `$0`, which is "sh" by custom and runs nothing.
        if let Some(script) = scripts.last().filter(|_| syntax.script == Script::OperandIfAsked) {
            at += script + 2;
        }
    }
    Ok(())
}

impl Syntax {
    /// The positions of the arguments that are code.
    fn scripts(&self, arguments: &[String]) -> Vec<usize> {
        let (mut scripts, mut operand_is_script) = (Vec::new(), self.script == Script::Operand);
        let mut at = 0;
        while let Some(word) = arguments.get(at) {
            let is_option =
                word.starts_with('-') || (word.starts_with('+') && self.script == Script::OperandIfAsked);
            if !is_option || word == "--" || word == "-" {
                if matches!(self.script, Script::ValueAnywhere | Script::Rest) {
                    at += 1;
                    continue;
                }
                let operand = at + usize::from(is_option);
                scripts.extend((operand_is_script && operand < arguments.len()).then_some(operand));
                break;
            }
            let option = self.option(word);
            let value = at + usize::from(option.takes_next_word);
            match self.script {
                Script::OperandIfAsked => operand_is_script |= option.brings_script,
                Script::Rest if option.brings_script => return (at..arguments.len()).collect(),
                _ if option.brings_script => {
                    scripts.extend((value < arguments.len()).then_some(value));
                    operand_is_script = false;
                }
                _ => operand_is_script &= !word.starts_with("-f") && !word.starts_with("--file"),
            }
            at = value + 1;
        }
        scripts
    }

    fn option(&self, word: &str) -> Flag {
        let name = word.split_once('=').map_or(word, |(name, _)| name);
        if word.starts_with("--") || self.script_options.contains(&name) {
            let brings_script = self.script_options.contains(&name);
            let takes_value = brings_script || self.value_options.contains(&name);
            return Flag { brings_script, takes_next_word: takes_value && name == word };
        }
        let letters = &word[1..];
        let is_script_letter = |letter| self.script_letters.contains(letter);
        let is_value_letter = |letter| self.value_letters.contains(letter);
        // A shell's letters all count, as in `-ceo pipefail`. Elsewhere, what follows such a letter is its value.
        if self.script == Script::OperandIfAsked {
            return Flag {
                brings_script: letters.contains(is_script_letter),
                takes_next_word: letters.contains(is_value_letter),
            };
        }
        let Some(first) = letters.find(|letter| is_script_letter(letter) || is_value_letter(letter)) else {
            return Flag { brings_script: false, takes_next_word: false };
        };
        let brings_script = letters[first..].starts_with(is_script_letter);
        // Node's `-pe` is two such letters.
        let rest = &letters[first + 1..];
        Flag {
            brings_script,
            takes_next_word: rest.is_empty() || (brings_script && rest.chars().all(is_script_letter)),
        }
    }
}

struct Flag {
    brings_script: bool,
    takes_next_word: bool,
}
