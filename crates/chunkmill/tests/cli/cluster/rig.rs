//! A scheduler and workers as processes of the real binary.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::harness::{Folder, Ran, lines};
use crate::running::{Running, finish};

pub struct Node {
    pub process: Running,
    pub address: String,
}

/// A scratch folder whose processes have these variables, and no others.
pub struct Site {
    pub folder: Folder,
    pub variables: Vec<(&'static str, String)>,
}

impl Site {
    pub fn new() -> Self {
        let folder = Folder::new();
        fs::create_dir(folder.path("tmp")).unwrap();
        // Without HOME, a token would be written to the real one.
        let variables = [("TMPDIR", "tmp"), ("HOME", "home")]
            .map(|(key, name)| (key, folder.path(name).display().to_string()));
        Self { variables: variables.into(), folder }
    }

    /// With 2.4 MB of sales in eight files, which is enough to be shared out, and their products.
    pub fn with_sales() -> Self {
        let site = Self::new();
        for file in 0..8 {
            let sale = |row| {
                let id = file * 6000 + row;
                format!("{id},s{},{},{},a note that is long enough {}", id % 7, id % 50, id % 13, id % 1000)
            };
            site.folder.write(
                &format!("sales/{file}.csv"),
                format!("id,store,product,units,note\n{}", lines(6000, sale)),
            );
        }
        let product = |row| format!("{},kind {}", row + 10, row % 4);
        site.folder.write("products.csv", format!("product,kind\n{}", lines(50, product)));
        site
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.folder.command(args);
        command.env_clear().envs(self.variables.clone());
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        finish(&mut self.command(args))
    }

    #[track_caller]
    pub fn sql(&self, query: &str) -> String {
        self.run(&["sql", query]).ok()
    }

    pub fn sql_on(&self, cluster: &str, query: &str) -> Ran {
        self.run(&["sql", query, "--cluster", cluster])
    }

    pub fn scheduler(&self) -> Node {
        Node::start(&mut self.command(&["scheduler", "--bind", "127.0.0.1:0"]))
    }

    pub fn worker_command(&self, scheduler: &Node) -> Command {
        let mut command = self.command(&["worker", "--cluster", &scheduler.address, "--threads", "1"]);
        // Relative paths must not work by chance.
        command.current_dir(self.folder.path("tmp"));
        command
    }

    /// Returns when the worker has joined.
    pub fn worker(&self, scheduler: &mut Node) -> Node {
        let worker = Node::start(&mut self.worker_command(scheduler));
        scheduler.wait_for(&format!("worker {} has joined", worker.address));
        worker
    }

    /// A scheduler, and two workers.
    pub fn cluster(&self) -> (Node, [Node; 2]) {
        let mut scheduler = self.scheduler();
        let workers = [self.worker(&mut scheduler), self.worker(&mut scheduler)];
        (scheduler, workers)
    }

    pub fn shuffle_files(&self) -> usize {
        fn count(path: &Path) -> usize {
            let within = fs::read_dir(path).into_iter().flatten().flatten().map(|entry| count(&entry.path()));
            usize::from(path.extension().is_some_and(|ending| ending == "arrow")) + within.sum::<usize>()
        }
        count(&self.folder.path("tmp"))
    }
}

impl Node {
    pub fn start(command: &mut Command) -> Self {
        Self::of(Running::start(command))
    }

    pub fn of(process: Running) -> Self {
        let mut node = Self { process, address: String::new() };
        let line = node.wait_for("listening on ");
        node.address = line.split(' ').find(|word| word.contains(':')).unwrap().to_owned();
        node
    }

    /// Reads the log up to the line that holds `news`.
    pub fn wait_for(&mut self, news: &str) -> String {
        std::iter::repeat_with(|| self.process.stderr_line()).find(|line| line.contains(news)).unwrap()
    }
}
