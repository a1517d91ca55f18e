//! Rewriting an expression on a table's columns for those of one Parquet file.

use std::collections::HashMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use chunkmill_scan::lattice;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr_adapter::{
    DefaultPhysicalExprAdapterFactory, PhysicalExprAdapter, PhysicalExprAdapterFactory,
};

use crate::decode::conform;

type Expr = Arc<dyn PhysicalExpr>;

#[derive(Debug)]
pub(super) struct Adapters;

/// Leaves to DataFusion the columns that it converts rightly, since it can then skip row groups and nested fields.
#[derive(Debug)]
struct Adapter {
    stock: Arc<dyn PhysicalExprAdapter>,
    /// For the other columns, by their names in the table.
    own: HashMap<String, Expr>,
}

impl PhysicalExprAdapterFactory for Adapters {
    fn create(&self, table: SchemaRef, file: SchemaRef) -> Result<Arc<dyn PhysicalExprAdapter>> {
        let names: Vec<&str> = table.fields().iter().map(|field| field.name().as_str()).collect();
        let mut own = HashMap::new();
        for (index, position) in lattice::positions(file.fields(), &names).into_iter().enumerate() {
            let (stored, Some(position)) = (file.field(index), position) else { continue };
            let field = table.fields()[position].clone();
            if stored.name() != field.name() || !is_plain_cast(stored.data_type(), field.data_type()) {
                let column = Arc::new(Column::new(stored.name(), index));
                own.insert(field.name().clone(), Arc::new(Conformed { column, field }) as Expr);
            }
        }
        Ok(Arc::new(Adapter { stock: DefaultPhysicalExprAdapterFactory.create(table, file)?, own }))
    }
}

fn is_plain_cast(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to) {
        (Struct(from), Struct(to)) => from.iter().all(|member| {
            to.find(member.name()).is_some_and(|(_, to)| is_plain_cast(member.data_type(), to.data_type()))
        }),
        (List(from), List(to)) => is_plain_cast(from.data_type(), to.data_type()),
        (Utf8 | LargeUtf8, Utf8View) | (Binary | LargeBinary, BinaryView) => true,
        (Int8 | Int16 | Int32 | UInt8 | UInt16 | UInt32, Int64) => true,
        _ => from == to,
    }
}

impl PhysicalExprAdapter for Adapter {
    fn rewrite(&self, expr: Expr) -> Result<Expr> {
        let own = |expr: &Expr| self.own.get(expr.downcast_ref::<Column>()?.name());
        let rewrite = |expr: Expr| {
            let whole = match own(&expr) {
                Some(conformed) => conformed.clone(),
                None if expr.exists(|part| Ok(own(part).is_some()))? => return Ok(Transformed::no(expr)),
                None => self.stock.rewrite(expr)?,
            };
            Ok(Transformed::new(whole, true, TreeNodeRecursion::Jump))
        };
        expr.transform_down(rewrite).data()
    }
}

/// A column of the file, as its table has it.
#[derive(Debug, Eq)]
struct Conformed {
    column: Expr,
    field: FieldRef,
}

impl PartialEq for Conformed {
    fn eq(&self, other: &Self) -> bool {
        (&self.column, &self.field) == (&other.column, &other.field)
    }
}

impl Hash for Conformed {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.column, &self.field).hash(state);
    }
}

impl fmt::Display for Conformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} AS {}", self.column, self.field.data_type())
    }
}

impl PhysicalExpr for Conformed {
    fn return_field(&self, _: &Schema) -> Result<FieldRef> {
        Ok(self.field.clone())
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        Ok(conform(&self.column.evaluate(batch)?.into_array(batch.num_rows())?, &self.field)?.into())
    }

    fn children(&self) -> Vec<&Expr> {
        vec![&self.column]
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Expr>) -> Result<Expr> {
        let column = children.into_iter().next().unwrap_or_else(|| self.column.clone());
        Ok(Arc::new(Self { column, field: self.field.clone() }))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.column.fmt_sql(f)
    }
}
