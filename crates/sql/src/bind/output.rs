//! What is made of a query's rows: themselves, some of their columns, or their profile.

use chunkmill_functions::{self as functions, Expr, SortKey, types};
use datafusion::arrow::datatypes::{DataType, FieldRef};

use super::scope::Input;
use super::star::Item;
use super::{Binder, Column, Relation};
use crate::Result;
use crate::error::fail;
use crate::plan::{Operator, Plan};

const NAME: &str = "column_name";
const TYPE: &str = "column_type";

/// What to make of a query's rows. A name with dots is a path, unless a column is called so.
#[derive(Clone, Debug, Default)]
pub enum Output {
    /// The rows as they are.
    #[default]
    Rows,
    /// These columns, under these names.
    Columns(Vec<String>),
    /// A row of statistics for each of the columns `select`, or for all but the keys, in each group of `by`.
    Profile {
        /// The keys.
        by: Vec<String>,
        /// The columns to describe.
        select: Vec<String>,
    },
    /// The rows as a table with these columns takes them: by their names, or else one for each in turn.
    Into {
        /// The table's columns.
        columns: Vec<FieldRef>,
        /// Whether to go by names.
        by_name: bool,
    },
}

impl Output {
    /// Every word in it that may name a column or a nested field.
    pub fn words(&self) -> Vec<String> {
        let names = match self {
            Self::Rows | Self::Into { .. } => Vec::new(),
            Self::Columns(names) => names.iter().collect(),
            Self::Profile { by, select } => by.iter().chain(select).collect(),
        };
        names.into_iter().flat_map(|name| name.split('.').chain([name.as_str()])).map(str::to_owned).collect()
    }
}

impl Binder<'_> {
    pub(super) fn output(&mut self, rows: Relation, output: &Output) -> Result<Relation> {
        let shown: Vec<_> = rows.columns.iter().map(|column| Item::of(column, &self.context)).collect();
        let (by, select) = match output {
            Output::Rows => return Ok(rows),
            Output::Into { columns, by_name } => return self.inserted(rows.plan, shown, columns, *by_name),
            Output::Columns(names) => (&Vec::new(), names),
            Output::Profile { by, select } => (by, select),
        };
        let Input { plan, scope } = Input::new(rows, None);
        let ((keys, selected), _) =
            self.within(scope, |binder| Ok((binder.items_named(by)?, binder.items_named(select)?)))?;
        if let Output::Columns(_) = output {
            let named =
                selected.into_iter().zip(select).map(|(item, name)| Item { name: name.clone(), ..item });
            return Ok(self.computed(plan, named.collect()));
        }
        let mut subjects = Vec::new();
        for item in if select.is_empty() { shown } else { selected } {
            // Using a struct whole makes the scan look out for fields that the sample lacked.
            self.uses.checked.extend(self.context.origin(&item.expr));
            add_leaves(item, &mut subjects)?;
        }
        subjects.retain(|subject| !select.is_empty() || keys.iter().all(|key| key.expr != subject.expr));
        if subjects.is_empty() {
            let besides = if by.is_empty() { "" } else { " besides the keys" };
            fail!(Name, "there is no column to profile{besides}");
        }
        self.profile(plan, keys, subjects)
    }

    /// Casts each value to its column's type, unless that would round it. The column then widens instead.
    fn inserted(
        &mut self,
        plan: Plan,
        items: Vec<Item>,
        columns: &[FieldRef],
        by_name: bool,
    ) -> Result<Relation> {
        if !by_name && items.len() != columns.len() {
            let names: Vec<_> = columns.iter().map(|column| column.name().as_str()).collect();
            fail!(Type, "INSERT gives {} values for the columns {}", items.len(), names.join(", "));
        }
        let items = items.into_iter().enumerate().map(|(position, item)| {
            let named = || columns.iter().find(|column| super::same_name(column.name(), &item.name));
            let Some(column) = (if by_name { named() } else { columns.get(position) }) else {
                return Ok(item);
            };
            let (own, wanted) =
                (item.expr.data_type.clone(), self.zone().apply_to(&types::canonical(column)));
            let to = match (&own, &wanted) {
                (_, DataType::Null) | (DataType::Timestamp(..), DataType::Date32) => &own,
                (DataType::Decimal128(_, own), DataType::Decimal128(_, scale)) if own <= scale => &wanted,
                (DataType::Decimal128(..), DataType::Decimal128(..)) => &own,
                _ if own.is_numeric() && wanted.is_numeric() && !types::is_whole(&own) => &DataType::Float64,
                _ => &wanted,
            };
            let to = if wanted.is_floating() { &wanted } else { to };
            Ok(Item { name: column.name().clone(), expr: functions::cast(item.expr, to)?, ..item })
        });
        let items = items.collect::<Result<_>>()?;
        Ok(self.computed(plan, items))
    }

    fn items_named(&mut self, names: &[String]) -> Result<Vec<Item>> {
        let items = names.iter().map(|name| {
            let is_column = self.level().scope.find(None, name)?.is_some();
            let path: Vec<_> = if is_column { vec![name.as_str()] } else { name.split('.').collect() };
            let expr = self.name(&path)?;
            let scope = &self.level().scope;
            let column = scope.find(None, path[0])?.map_or(path[0], |at| &scope.entries()[at].name);
            let steps = if let functions::Kind::Field(steps) = &expr.kind { &steps[..] } else { &[] };
            let name = steps.iter().fold(column.to_owned(), |name, step| format!("{name}.{step}"));
            Ok(Item { name, expr, is_aliased: false })
        });
        items.collect()
    }

    pub(super) fn computed(&mut self, plan: Plan, items: Vec<Item>) -> Relation {
        let pairs = items.into_iter().map(|Item { name, expr, .. }| {
            let id = self.context.column_for(&name, &expr);
            (Column { name, id }, (id, expr))
        });
        let (columns, values) = pairs.unzip();
        Relation::new(plan.map(values), columns)
    }

    /// One `profile` for each subject, and then one row for each.
    fn profile(&mut self, plan: Plan, by: Vec<Item>, subjects: Vec<Item>) -> Result<Relation> {
        let (mut keys, mut calls, mut profiles) = (Vec::new(), Vec::new(), Vec::new());
        let ids: Vec<_> =
            by.iter().map(|key| self.add_key(&key.name, key.expr.clone(), &mut keys, &mut calls)).collect();
        for subject in &subjects {
            let call = functions::profile(subject.expr.clone());
            let id = self.context.fresh("profile", &call.data_type);
            profiles.push(self.context.column(id));
            calls.push((id, call));
        }
        let lists = [
            (0_i64..).take(subjects.len()).map(Expr::literal).collect(),
            subjects.iter().map(|subject| Expr::quoted(&subject.name)).collect(),
            subjects.iter().map(|subject| Expr::quoted(types::sql_name(&subject.expr.data_type))).collect(),
            profiles,
        ];
        let lists = lists.into_iter().map(|values| self.item_of(self.apply("list_value", values)?));
        let lists = lists.collect::<Result<Vec<_>>>()?;
        let [position, name, data_type, profile] = [0, 1, 2, 3].map(|at| self.context.column(lists[at].0));
        let values = || ids.iter().map(|&id| self.context.column(id));
        let order = values().map(functions::key).chain([position]).map(SortKey::ascending).collect();
        let plan =
            plan.aggregate(keys, calls).then(Operator::Unnest { lists, keeps_empty: false }).sort(order);

        let item = |name: &str, expr| Item { name: name.to_owned(), expr, is_aliased: false };
        let mut described = vec![item(NAME, name), item(TYPE, data_type)];
        if let DataType::Struct(fields) = &profile.data_type {
            for field in fields {
                described.push(item(field.name(), functions::field(profile.clone(), field.name())?));
            }
        }
        // A key gives way where its name is taken, as `count` and `min` are.
        let keys = by.iter().zip(values()).map(|(key, value)| {
            match described.iter().any(|it| it.name == key.name) {
                true => item(&format!("by_{}", key.name), value),
                false => item(&key.name, value),
            }
        });
        let items = keys.collect::<Vec<_>>().into_iter().chain(described).collect();
        Ok(self.computed(plan, items))
    }
}

fn add_leaves(item: Item, leaves: &mut Vec<Item>) -> Result<()> {
    match item.expr.data_type.clone() {
        DataType::Struct(fields) if !fields.is_empty() => fields.iter().try_for_each(|field| {
            let expr = functions::field(item.expr.clone(), field.name())?;
            add_leaves(
                Item { name: format!("{}.{}", item.name, field.name()), expr, is_aliased: false },
                leaves,
            )
        }),
        _ => {
            leaves.push(item);
            Ok(())
        }
    }
}
