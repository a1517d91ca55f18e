//! Which columns of the sources go into each column of a state, and in what way.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use chunkmill_functions::{ColumnId, Expr, Kind, types};
use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::Operator::{Eq, IsDistinctFrom, IsNotDistinctFrom, NotEq};

use super::Kept;
use super::cut::with_definitions;
use super::split::StateColumn;
use crate::plan::{Context, Operator, Plan};

/// The kernels that can make a value of a null.
const NULL_TAKERS: [&str; 10] = [
    "coalesce",
    "concat",
    "concat_ws",
    "greatest",
    "least",
    "hash",
    "list_value",
    "struct",
    "to_json",
    "nullif",
];

/// A column or a nested field of a source, as a state uses it.
#[derive(Clone, Debug, PartialEq)]
pub struct Use {
    /// Its path, and after the first source of the query the source's position.
    pub name: String,
    /// As it is now.
    pub data_type: DataType,
    /// Whether a value would give another result in a wider type, as one that is printed or hashed does.
    pub shows_type: bool,
    /// Whether it is compared for order.
    pub shows_order: bool,
}

/// For each use that goes into a value, whether its null makes the value null.
type Inputs = BTreeMap<String, bool>;

#[derive(Default)]
pub(super) struct Lineage {
    columns: HashMap<ColumnId, Inputs>,
    pub uses: Vec<Use>,
}

impl Lineage {
    /// If the query `divides_wholly`, any number may show its type, since `//` has by now become another operation.
    pub fn of(aggregate: &Plan, context: &Context, divides_wholly: bool) -> Self {
        let (mut lineage, mut nodes, mut types) = (Self::default(), Vec::new(), BTreeMap::new());
        for plan in with_definitions(aggregate, context) {
            plan.for_each(&mut |node| nodes.push(node));
        }
        let (mut used, mut typed, mut ordered) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        for node in nodes.into_iter().rev() {
            lineage.trace(&node.operator, context, &mut types);
            let names = |exprs: &mut dyn Iterator<Item = &Expr>| lineage.inputs(exprs).into_keys();
            node.operator.for_each_expr(&mut |expr| {
                // A column that is only handed on counts where it comes to be used.
                if !matches!(node.operator, Operator::Map(_)) {
                    used.extend(names(&mut [expr].into_iter()));
                }
                expr.any(&mut |part| {
                    match &part.kind {
                        Kind::Call(kernel) if kernel.name() == "hash" || is_text(&part.data_type) => {
                            typed.extend(names(&mut part.args.iter().filter(|it| !is_text(&it.data_type))));
                        }
                        Kind::Compare(Eq | NotEq | IsDistinctFrom | IsNotDistinctFrom) => {}
                        Kind::Compare(_) => ordered.extend(names(&mut part.args.iter())),
                        _ => {}
                    }
                    false
                });
            });
            if let Operator::Aggregate { calls, .. } = &node.operator {
                for (_, call) in calls {
                    let values = call.args.iter().filter(|_| matches!(call.name(), "min" | "max"));
                    ordered.extend(names(&mut values.chain(call.order.iter().map(|key| &key.expr))));
                }
            }
        }
        let uses = types.into_iter().filter(|(name, _)| used.contains(name)).map(|(name, data_type)| Use {
            shows_type: divides_wholly || typed.contains(&name),
            shows_order: ordered.contains(&name),
            name,
            data_type,
        });
        lineage.uses = uses.collect();
        lineage
    }

    /// Notes the inputs of the columns that `operator` makes.
    fn trace(&mut self, operator: &Operator, context: &Context, types: &mut BTreeMap<String, DataType>) {
        let of = |id: &ColumnId| self.columns.get(id).cloned().unwrap_or_default();
        let loosely = |inputs: Inputs| inputs.into_keys().map(|name| (name, false)).collect();
        let made: Vec<(ColumnId, Inputs)> = match operator {
            Operator::Scan(scan) => {
                let made = scan.columns.iter().map(|column| {
                    let path = column.path.join(".").to_lowercase();
                    let name = if scan.source == 0 { path } else { format!("{path}@{}", scan.source) };
                    // A value that is wanted as it is spelled is text whatever its column's type.
                    let data_type = types.entry(name.clone()).or_insert(types::TEXT);
                    if !column.is_spelled {
                        *data_type = context.info(column.id).data_type.clone();
                    }
                    (column.id, Inputs::from([(name, true)]))
                });
                made.collect()
            }
            Operator::Map(values) | Operator::Unnest { lists: values, .. } => {
                values.iter().map(|(id, value)| (*id, self.inputs([value]))).collect()
            }
            Operator::Shared(_, pairs) => pairs.iter().map(|(own, theirs)| (*own, of(theirs))).collect(),
            Operator::Union { columns, branches, .. } => {
                let all = |at: usize| loosely(branches.iter().flat_map(|branch| of(&branch[at])).collect());
                columns.iter().enumerate().map(|(at, id)| (*id, all(at))).collect()
            }
            other => {
                let mut all = Inputs::new();
                other.for_each_expr(&mut |expr| all.extend(loosely(self.inputs([expr]))));
                other.own_columns().into_iter().map(|id| (id, all.clone())).collect()
            }
        };
        self.columns.extend(made);
    }

    fn inputs<'a>(&self, values: impl IntoIterator<Item = &'a Expr>) -> Inputs {
        let mut all = Inputs::new();
        for value in values {
            let takes_nulls = match &value.kind {
                Kind::Call(kernel) => NULL_TAKERS.contains(&kernel.name()),
                Kind::Compare(operator) => matches!(operator, IsDistinctFrom | IsNotDistinctFrom),
                kind => matches!(kind, Kind::IsNull | Kind::Case | Kind::And | Kind::Or),
            };
            let own = value
                .as_column()
                .map_or_else(|| Some(self.inputs(&value.args)), |id| self.columns.get(&id).cloned());
            for (name, is_needed) in own.into_iter().flatten() {
                *all.entry(name).or_default() |= is_needed && !takes_nulls;
            }
        }
        all
    }

    pub fn describe(&self, columns: &[StateColumn], context: &Context) -> Vec<Kept> {
        let mut counts = HashMap::<String, usize>::new();
        let kept = columns.iter().map(|column| {
            let inputs = self.inputs(&column.operands);
            let uses: Vec<_> = inputs.keys().cloned().collect();
            let name = format!("{}({})", column.role, uses.join(", "));
            let count = counts.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
            let field = types::exported(&format!("{name} {count}"), &context.info(column.id).data_type);
            let needs =
                inputs.into_iter().filter(|(_, is_needed)| *is_needed).map(|(name, _)| name).collect();
            Kept { field: Arc::new(field), uses, needs }
        });
        kept.collect()
    }
}

fn is_text(data_type: &DataType) -> bool {
    data_type.is_string() || *data_type == types::BLOB
}
