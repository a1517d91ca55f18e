//! The prompt, through a real pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::sync::{Arc, Mutex};

use nix::pty::{Winsize, openpty};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use regex::Regex;

use crate::harness::{Folder, lines};
use crate::running::wait_until;

/// The line editor asks for bracketed paste each time that it starts to read.
const READY: &str = "\x1b[?2004h";
const NOT_READING: &str = "\x1b[?2004l";

struct Terminal {
    child: std::process::Child,
    keys: File,
    /// All that has been printed and not yet looked at.
    unread: Arc<Mutex<Vec<u8>>>,
}

impl Terminal {
    fn open(folder: &Folder, args: &[&str]) -> Self {
        let size = Winsize { ws_row: 50, ws_col: 100, ws_xpixel: 0, ws_ypixel: 0 };
        let ends = openpty(&size, None).unwrap();
        let end = || ends.slave.try_clone().unwrap();
        let mut command = folder.command(args);
        command.env("TERM", "xterm").env("XDG_STATE_HOME", folder.path("state")).env_remove("NO_COLOR");
        let child = command.stdin(end()).stdout(end()).stderr(end()).spawn().unwrap();
        let (keys, unread) = (File::from(ends.master), Arc::<Mutex<Vec<u8>>>::default());
        let (mut screen, printed, mut piece) = (keys.try_clone().unwrap(), unread.clone(), [0; 4096]);
        std::thread::spawn(move || {
            while let Ok(count @ 1..) = screen.read(&mut piece) {
                printed.lock().unwrap().extend(&piece[..count]);
            }
        });
        let mut terminal = Self { child, keys, unread };
        terminal.until(READY);
        terminal
    }

    /// All that is printed up to the end of `text`.
    #[track_caller]
    fn until(&mut self, text: &str) -> String {
        let find = || self.unread.lock().unwrap().windows(text.len()).position(|it| it == text.as_bytes());
        wait_until(|| find().is_some());
        let end = find().unwrap() + text.len();
        String::from_utf8_lossy(self.unread.lock().unwrap().drain(..end).as_slice()).into_owned()
    }

    fn press(&mut self, keys: &str) {
        self.keys.write_all(keys.as_bytes()).unwrap();
    }

    /// What is printed between the end of the input and the next prompt, without colours.
    #[track_caller]
    fn answer(&mut self, keys: &str) -> String {
        self.press(keys);
        self.until(NOT_READING);
        let controls = Regex::new(r"\x1b\[[0-9;?]*[a-zA-Z]|\r").unwrap();
        controls.replace_all(&self.until(READY), "").trim().to_owned()
    }

    fn leave(&mut self) {
        self.press("\x04");
        wait_until(|| self.child.try_wait().unwrap().is_some());
        assert!(self.child.wait().unwrap().success());
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

fn folder() -> Folder {
    Folder::with([("data/orchard.csv", "tree,height_m,unit price\nash,3,1\nbirch,5,2\nash,4,3\n")])
}

#[test]
fn it_completes_and_outlives_an_error_and_an_interruption() {
    let folder = folder();
    let mut terminal = Terminal::open(&folder, &[]);
    let table = terminal
        .answer("FRO\t 'da\tor\t SELE\t list_reverse_s\t[hei\t, uni\t]) AS pair\rWHERE tree = 'birch';\r");
    assert_eq!(table, "┌───────┐\n│ pair  │\n├───────┤\n│ [5,2] │\n└───────┘\n1 row");

    let error = terminal.answer("SELECT hieght_m FROM 'data/orchard.csv';\r");
    assert!(error.starts_with("error: there is no column hieght_m; did you mean height_m?"), "{error}");

    terminal.press("CREATE TABLE t AS SELECT sum(range % 7) FROM range(1000000000000000);\r");
    // The progress bar shows that the query is under way.
    terminal.until(NOT_READING);
    terminal.until("1s");
    kill(Pid::from_raw(terminal.child.id() as i32), Signal::SIGINT).unwrap();
    terminal.until("interrupted");
    terminal.until(READY);

    assert_eq!(terminal.answer("SELECT 'given up\x03"), "");
    let table = terminal.answer("CREATE TABLE t AS SELECT 6 * 7 AS n; FROM t;\r");
    assert!(table.contains("│ 42 │"), "{table}");
    assert_eq!(terminal.answer(".tables\r"), "t");
    terminal.leave();
}

#[test]
fn keywords_are_coloured_and_the_history_is_kept() {
    let folder = folder();
    let mut terminal = Terminal::open(&folder, &["sql", "--set", "least=4"]);
    terminal.press("SELECT");
    terminal.until("\x1b[1;34mSELECT\x1b[0m");
    let table = terminal.answer(" count(*) AS tall FROM 'data/orchard.csv' WHERE height_m >= $least;\r");
    assert!(table.contains("│    2 │"), "{table}");
    terminal.leave();
    let mut terminal = Terminal::open(&folder, &["sql", "--set", "least=5"]);
    assert!(terminal.answer("\x1b[A\r").contains("│    1 │"));
}

#[test]
fn a_long_result_shows_its_ends_and_can_be_drawn() {
    let folder = Folder::with([("n.csv", format!("n,square\n{}", lines(200, |n| format!("{n},{}", n * n))))]);
    let mut terminal = Terminal::open(&folder, &[]);
    terminal.answer(".rows 3\r");
    let table = terminal.answer("SELECT n FROM 'n.csv';\r");
    assert!(table.ends_with("│   0 │\n│   1 │\n│   ⋮ │\n│ 199 │\n└─────┘\n200 rows (3 shown)"), "{table}");
    // Columns are typed before their table.
    terminal.answer("SELECT n, squ\t FROM 'n.csv';\r");
    assert!(terminal.answer(".line\r").starts_with("square by n\n39601 │"));
    terminal.answer(".histogram h.svg\r");
    assert!(folder.read("h.svg").contains("square"));
    assert!(terminal.answer(".help lpad\r").starts_with("lpad(text, integer"));
    assert!(terminal.answer(".help distance\r").contains("list_cosine_distance"));
}

#[test]
fn a_source_that_changes_is_sampled_again() {
    let folder = folder();
    let mut terminal = Terminal::open(&folder, &[]);
    let mut columns = || terminal.answer("SELECT count(*) AS columns FROM (DESCRIBE 'data');\r");
    assert!(columns().contains(" 3 │") && columns().contains(" 3 │"));
    folder.write("data/orchard.csv", "tree,height_m,unit,price\nash,3,1,1\nbirch,5,2,1\n");
    assert!(columns().contains(" 4 │"));
    folder.write("data/new/more.csv", "tree,height_m,unit,price,age\nelm,1,1,1,1\n");
    assert!(columns().contains(" 5 │"));
}

#[test]
fn with_no_terminal_there_is_no_prompt() {
    Folder::new().run(&[]).ends(2, &["Usage"]);
    Folder::new().run(&["sql"]).ends(2, &["there is no query to run"]);
}
