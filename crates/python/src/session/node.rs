//! A table as the package describes it: a tree of queries, functions and rows of its own.

use std::collections::HashMap;
use std::sync::Arc;

use chunkmill_table::external::{self, Locator, Produced, Producer, Resources};
use chunkmill_table::{Result, Script, Session, Table};
use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;

use super::call::Call;
use super::link::Link;
use crate::crew::Host;
use crate::function::Function;
use crate::process::Pool;
use crate::{Scalar, frame};

#[derive(Clone, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(super) enum Node {
    /// The `prelude` sets the variables that are its parameters.
    Sql {
        text: String,
        prelude: String,
        tables: Vec<(String, usize)>,
        functions: Vec<Named>,
    },
    /// Rows that the package gives when it is asked.
    Given,
    /// A row for each file, with its path.
    Files {
        pattern: String,
    },
    Call {
        input: usize,
        function: Function,
        code: usize,
        reads_all: bool,
    },
}

/// A function in SQL, with the attachments that are its code and its types.
#[derive(Clone, Deserialize)]
pub(super) struct Named {
    function: Function,
    code: usize,
    signature: usize,
}

/// The nodes of one request. Each names only earlier ones.
#[derive(Clone)]
pub(super) struct Graph {
    pub nodes: Arc<[Node]>,
    pub link: Arc<Link>,
    pub pool: Arc<Pool>,
}

/// Where a stream's rows are in their files, once that is known.
pub(super) type Whereabouts = Arc<Mutex<Option<Locator>>>;

struct NodeProducer(Graph, usize);

impl Producer for NodeProducer {
    fn start(&self, session: &Session) -> Result<Produced> {
        self.0.stream(self.1, session, false, Whereabouts::default())
    }
}

impl Graph {
    pub fn host(&self, session: &Session) -> Host {
        let Resources { budget, memory, watch, .. } = Resources::of(session);
        Host { pool: self.pool.clone(), memory, threads: budget.threads, watch }
    }

    pub fn function(&self, function: &Function, code: usize) -> Result<Function> {
        let (id, code) = (uuid::Uuid::new_v4().to_string(), self.link.attachment(code)?.to_vec());
        Ok(Function { id, code, ..function.clone() })
    }

    pub fn table(&self, node: usize, session: &Session) -> Result<Table> {
        self.table_among(node, session, &mut HashMap::new())
    }

    /// A node that a query names twice is one table, so that its function is called once for each row.
    fn table_among(&self, node: usize, session: &Session, made: &mut HashMap<usize, Table>) -> Result<Table> {
        if let Some(table) = made.get(&node) {
            return Ok(table.clone());
        }
        let table = match &self.nodes[node] {
            Node::Sql { text, prelude, tables, functions } => {
                let mut script = Script::new(session);
                for Named { function, code, signature } in functions {
                    let (own, signature) =
                        (self.function(function, *code)?, self.link.attachment(*signature)?);
                    script.define_external(
                        &function.name,
                        Scalar::external(own, signature, Some(self.host(session)))?,
                    );
                }
                for (name, node) in tables {
                    script.define(name, self.table_among(*node, session, made)?.query());
                }
                Table::of(&script.query(prelude, text)?)?
            }
            _ => Table::produced(session, Arc::new(NodeProducer(self.clone(), node)))?,
        };
        Ok(made.entry(node).or_insert(table).clone())
    }

    /// The rows in order and at once, each batch with columns of its own.
    pub fn stream(
        &self,
        node: usize,
        session: &Session,
        reads_all: bool,
        whereabouts: Whereabouts,
    ) -> Result<Produced> {
        Ok(match &self.nodes[node] {
            Node::Sql { .. } => {
                let on_locator = move |locator| *whereabouts.lock() = Some(locator);
                Box::new(external::stream(self.table(node, session)?.query(), reads_all, on_locator))
            }
            Node::Given => Box::new(self.given(node, session).map(|bytes| Ok(frame::decode(&bytes?)?))),
            Node::Files { pattern } => {
                let paths = chunkmill_scan::list_paths(pattern)?;
                let paths =
                    Arc::new(StringArray::from_iter_values(paths.iter().map(|it| it.to_string_lossy())));
                Box::new([Ok(RecordBatch::try_from_iter([("path", paths as ArrayRef)])?)].into_iter())
            }
            Node::Call { input, function, code, reads_all } => {
                let function = Arc::new(self.function(function, *code)?);
                Call { graph: self.clone(), node, input: *input, function, reads_all: *reads_all }
                    .start(session)
            }
        })
    }

    /// What the package gives for `node`, from the start.
    pub fn given(
        &self,
        node: usize,
        session: &Session,
    ) -> impl Iterator<Item = Result<Vec<u8>>> + Send + use<> {
        let (link, watch, cursor) = (self.link.clone(), Resources::of(session).watch, self.link.number());
        let next = move || match link.ask(json!({"is": "pull", "node": node, "cursor": cursor}), &[], &watch)
        {
            Ok((answer, bytes)) => answer.refusal.is_none().then_some(Ok(bytes)),
            Err(error) => Some(Err(error)),
        };
        std::iter::from_fn(next).fuse()
    }
}
