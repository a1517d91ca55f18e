//! The one step that DataFusion's logical plan lacks.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use datafusion::common::{DFSchemaRef, Result};
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};

/// The rows of each input in turn, as one partition, each input in whatever order it is sorted.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Sequence {
    inputs: Vec<LogicalPlan>,
    schema: DFSchemaRef,
}

impl Sequence {
    /// If `schema` has a column more than the inputs, that one numbers the rows from 1.
    pub(super) fn plan(inputs: Vec<LogicalPlan>, schema: DFSchemaRef) -> LogicalPlan {
        LogicalPlan::Extension(Extension { node: Arc::new(Self { inputs, schema }) })
    }

    /// The name of the last column, if that numbers the rows from 1.
    pub fn number(&self) -> Option<&str> {
        let width = self.inputs.first()?.schema().fields().len();
        self.schema.fields().get(width).map(|field| field.name().as_str())
    }
}

impl PartialOrd for Sequence {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.inputs.partial_cmp(&other.inputs).filter(|order| order.is_ne() || self == other)
    }
}

impl UserDefinedLogicalNodeCore for Sequence {
    fn name(&self) -> &str {
        "Sequence"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        self.inputs.iter().collect()
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Sequence")?;
        self.number().iter().try_for_each(|number| write!(f, ": number={number}"))
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(Self { inputs, schema: self.schema.clone() })
    }
}
