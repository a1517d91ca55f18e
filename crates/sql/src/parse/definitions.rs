//! What the statements of a script define for those that follow.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use chunkmill_functions::{Expr, Kind, TimeZone, cast, convert, types};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::catalog::TableProvider;
use datafusion::logical_expr::ScalarUDF;
use datafusion::sql::sqlparser::ast::Ident;

use super::Statement;

/// Where the outcome of a statement is put once it has run.
pub type Slot<T> = Arc<OnceLock<T>>;

/// The latest view comes first, and each sees those that were there when it was made.
#[derive(Clone, Debug, Default)]
pub(crate) struct Views(Option<Arc<(String, Option<Statement>, Views)>>);

/// All but views, by their names in lower case. They are looked up when a statement runs, also from within a view.
#[derive(Clone, Debug, Default)]
pub(crate) struct Objects {
    pub tables: BTreeMap<String, Kept<Arc<dyn TableProvider>>>,
    /// Each value is one row of one column.
    pub variables: BTreeMap<String, Kept<RecordBatch>>,
    /// Given outside the script.
    pub parameters: Arc<[(String, String)]>,
    pub macros: BTreeMap<String, Arc<Macro>>,
    pub externals: BTreeMap<String, External>,
    pub zone: TimeZone,
    /// The spelling of each statement that has defined something.
    pub said: Vec<Arc<str>>,
}

/// A scalar function of the caller's. It is called once for each row, and never while a query is planned.
#[derive(Clone, Debug)]
pub struct External {
    /// It takes operands of any type.
    pub function: Arc<ScalarUDF>,
    /// What each argument is cast to, if anything. There may be more arguments.
    pub parameters: Vec<Option<DataType>>,
    /// That of its result.
    pub result: FieldRef,
}

impl External {
    pub(crate) fn call(&self, values: Vec<Expr>) -> crate::Result<Expr> {
        let wanted = self.parameters.iter().map(Option::as_ref).chain(std::iter::repeat(None));
        let operands = values.into_iter().zip(wanted).map(|(value, wanted)| {
            let wanted = wanted.map(|it| types::canonical(&Field::new("", it.clone(), true)));
            // A hint of whole numbers must not round a fraction.
            let wanted = wanted.filter(|it| !(it.is_integer() && value.data_type.is_numeric()));
            let exported = types::exported("", wanted.as_ref().unwrap_or(&value.data_type));
            let value = wanted.iter().try_fold(value, cast)?;
            Ok(convert(value, exported.data_type()))
        });
        let (kind, result) = (Kind::External(self.function.clone()), self.result.data_type().clone());
        let call = Expr::new(kind, operands.collect::<crate::Result<_>>()?, result);
        Ok(convert(call, &types::canonical(&self.result)))
    }
}

/// The outcome of a statement. Until there is one, the query stands in for it, so that later statements can be checked.
#[derive(Clone, Debug)]
pub(crate) struct Kept<T> {
    pub outcome: Slot<T>,
    pub query: Option<Statement>,
}

#[derive(Debug)]
pub(crate) struct Macro {
    /// A default is a statement that selects it.
    pub parameters: Vec<(Ident, Option<Statement>)>,
    /// Unless it `is_table`, it selects the one value.
    pub body: Statement,
    pub is_table: bool,
}

impl Views {
    pub fn get(&self, name: &str) -> Option<&Statement> {
        let name = name.to_lowercase();
        self.entries().find(|entry| entry.0 == name)?.1.as_ref()
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &String> {
        self.entries().map(|entry| &entry.0).filter(|name| self.get(name).is_some())
    }

    pub(super) fn set(&mut self, name: &str, view: Option<Statement>) {
        *self = Self(Some(Arc::new((name.to_lowercase(), view, self.clone()))));
    }

    fn entries(&self) -> impl Iterator<Item = &Arc<(String, Option<Statement>, Views)>> {
        std::iter::successors(self.0.as_ref(), |entry| entry.2.0.as_ref())
    }
}

impl Objects {
    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters.iter().rfind(|(given, _)| given.eq_ignore_ascii_case(name)).map(|(_, value)| &**value)
    }

    /// Lets go of the queries that have run, and with them of the tables that only they still name.
    pub(super) fn settle(&mut self) {
        fn settle<T>(kept: &mut Kept<T>) {
            kept.query.take_if(|_| kept.outcome.get().is_some());
        }
        self.tables.values_mut().for_each(settle);
        self.variables.values_mut().for_each(settle);
    }
}
