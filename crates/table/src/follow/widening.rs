//! Whether a state still holds once the sources' columns have other types.

use std::sync::Arc;

use chunkmill_functions::types::{self, sql_name};
use chunkmill_sql::{Cut, Use};
use chunkmill_store::manifest::ipc_schema;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use serde::{Deserialize, Serialize};

/// What the state of one cut was made of.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Layout {
    /// The columns of the sources, in the types that they had.
    #[serde(with = "ipc_schema")]
    uses: SchemaRef,
    /// The state's own, each with those that went into it.
    kept: Vec<(String, Vec<String>)>,
}

/// The worse come later.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Verdict {
    Holds,
    /// It holds if the integers that have become text were written plainly, as `5` and not `+5`.
    Likely(String),
    Void(String),
}

impl Layout {
    pub fn of(cut: &Cut) -> Self {
        let uses: Vec<_> =
            cut.uses.iter().map(|it| Field::new(&it.name, it.data_type.clone(), true)).collect();
        let kept = cut.kept.iter().map(|kept| (kept.field.name().clone(), kept.uses.clone())).collect();
        Self { uses: Arc::new(Schema::new(uses)), kept }
    }

    fn type_of(&self, name: &str) -> &DataType {
        self.uses.field_with_name(name).map_or(&DataType::Null, Field::data_type)
    }

    /// Whether a cast of the old state gives what the old rows would give at the cut as it is `now`.
    pub fn judge(&self, now: &Cut) -> Verdict {
        let had_values = |name: &String| !self.type_of(name).is_null();
        let is_known = |name: &String| self.kept.iter().any(|(known, _)| known == name);
        // A column with no value is all but left out of a plan, so the state's columns may come and go with its first.
        let added = now.kept.iter().filter(|kept| !is_known(kept.field.name()));
        let added = added.filter(|kept| kept.needs.iter().all(had_values) && !kept.uses.is_empty());
        let is_left = |name: &String| now.kept.iter().any(|kept| kept.field.name() == name);
        let dropped = self.kept.iter().filter(|(name, uses)| !is_left(name) && uses.iter().any(had_values));
        let changed = added.map(|kept| &kept.uses).chain(dropped.map(|(_, uses)| uses));
        let changed =
            changed.map(|uses| Verdict::Void(format!("the type of {} has changed", uses.join(" or "))));
        let widened = now.uses.iter().map(|now| verdict(self.type_of(&now.name), &now.data_type, now));
        widened.chain(changed).max().unwrap_or(Verdict::Holds)
    }
}

fn verdict(old: &DataType, new: &DataType, used: &Use) -> Verdict {
    use DataType::{Date32, List, Null, Struct, Timestamp};
    let change = || format!("{} has changed from {} to {}", used.name, sql_name(old), sql_name(new));
    let is_wider =
        old.is_numeric() && new.is_numeric() || matches!((old, new), (Date32 | Timestamp(..), Timestamp(..)));
    match (old, new) {
        _ if old == new || *old == Null => Verdict::Holds,
        (List(old), List(new)) => verdict(old.data_type(), new.data_type(), used),
        (Struct(old), Struct(new)) if !used.shows_type => {
            let of = |field: &Arc<Field>| {
                Some(verdict(field.data_type(), new.find(field.name())?.1.data_type(), used))
            };
            old.iter()
                .map(|field| of(field).unwrap_or_else(|| Verdict::Void(change())))
                .max()
                .unwrap_or(Verdict::Holds)
        }
        _ if is_wider && !used.shows_type => Verdict::Holds,
        _ if types::is_whole(old) && new.is_string() && !used.shows_order => Verdict::Likely(change()),
        _ => Verdict::Void(change()),
    }
}
