//! `UNPIVOT`: columns become rows.

use chunkmill_functions::{self as functions, Expr};
use datafusion::sql::sqlparser::ast::{Expr as Sql, SelectItem};

use super::star::Item;
use super::{Binder, Column, Relation};
use crate::error::{error, fail};
use crate::parse::Unpivot;
use crate::plan::{Operator, Plan, columns_of};
use crate::{Cause, Result};

impl<'a> Binder<'a> {
    /// The columns of `plan` are in sight.
    pub(super) fn unpivot(&mut self, plan: Plan, unpivot: &'a Unpivot) -> Result<Relation> {
        let (mut open, mut names, mut rows) = (Vec::new(), Vec::new(), Vec::new());
        let mut kept = self.all_columns(&mut open)?;
        for written in &unpivot.columns {
            let (parts, alias) = match written {
                SelectItem::UnnamedExpr(Sql::Tuple(parts)) => (parts, None),
                SelectItem::ExprWithAlias { expr: Sql::Tuple(parts), alias } => {
                    (parts, Some(alias.value.clone()))
                }
                other => {
                    for item in self.select_list(std::slice::from_ref(other))?.0 {
                        names.push(self.unpivoted_name(&item, &kept));
                        rows.push(vec![item.expr]);
                    }
                    continue;
                }
            };
            let mut items = Vec::new();
            for part in parts {
                items.extend(self.item(part, None, false, &mut open)?);
            }
            let own: Vec<_> = items.iter().map(|item| self.unpivoted_name(item, &kept)).collect();
            names.push(alias.unwrap_or(own.join("_")));
            rows.push(items.into_iter().map(|item| item.expr).collect());
        }
        if rows.is_empty() || rows.iter().any(|row| row.len() != unpivot.values.len()) {
            fail!(
                Syntax,
                "UNPIVOT needs as many columns at a time as it has value columns, which is {}",
                unpivot.values.len()
            );
        }
        let last = self.levels.len() - 1;
        let level = &mut self.levels[last];
        level.refuse_calls(rows.iter().flatten(), "UNPIVOT")?;
        let used = level.reach(rows.iter().flatten());
        let plan = level.place(plan, &columns_of(rows.iter().flatten()), None, &self.context)?;
        kept.retain(|item| item.expr.as_column().is_none_or(|id| !used.contains(&id)));

        let mut lists = vec![self.apply("list_value", names.iter().map(Expr::quoted).collect())?];
        for at in 0..unpivot.values.len() {
            let values: Vec<_> = rows.iter().map(|row| row[at].clone()).collect();
            let origins = values.iter().filter_map(|value| self.context.origin(value)).collect();
            let values = functions::unify(values).map_err(|fault| {
                error!(Type, "the columns of UNPIVOT must have one type, but {fault}")
                    .because(Cause::Columns(origins))
            })?;
            lists.push(self.apply("list_value", values)?);
        }
        let lists = lists.into_iter().map(|list| self.item_of(list)).collect::<Result<Vec<_>>>()?;
        let mut columns: Vec<_> = kept
            .into_iter()
            .filter_map(|item| Some(Column { id: item.expr.as_column()?, name: item.name }))
            .collect();
        let named = [&unpivot.name].into_iter().chain(&unpivot.values).zip(&lists);
        columns.extend(named.map(|(name, (id, _))| Column { name: name.value.clone(), id: *id }));
        let present = lists[1..].iter().filter(|_| !unpivot.keeps_nulls);
        let present = present.map(|(id, _)| self.context.column(*id).is_null().negated()).collect();
        let plan = plan.then(Operator::Unnest { lists, keeps_empty: false }).filter(present);
        Ok(Relation { open, ..Relation::new(plan, columns) })
    }

    /// `jan::DOUBLE` is called `jan`.
    fn unpivoted_name(&mut self, item: &Item, columns: &[Item]) -> String {
        let used = self.level().reach([&item.expr]);
        let is_own =
            item.is_aliased || used.len() != 1 || matches!(item.expr.kind, functions::Kind::Field(_));
        let column =
            columns.iter().find(|column| !is_own && column.expr.as_column() == used.first().copied());
        column.unwrap_or(item).name.clone()
    }
}
