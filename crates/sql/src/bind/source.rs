//! Files as tables.

use std::path::Path;
use std::sync::Arc;

use chunkmill_functions::{Expr, types};
use datafusion::arrow::datatypes::Schema;
use datafusion::catalog::TableProvider;
use datafusion::logical_expr::{self as logical, LogicalPlan};
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr as Sql, FunctionArg, ObjectName, UnaryOperator, Value,
};

use super::scope::Input;
use super::{Binder, Column, Relation, call, expr};
use crate::error::{error, fail};
use crate::plan::{ColumnInfo, Operator, Plan, Scan, ScanColumn};
use crate::{Doubt, Needs, Origin, Request, Result, Setting, SourceId, Sources, Table};

impl<'a> Binder<'a> {
    pub(super) fn path(&mut self, name: &ObjectName) -> Result<(Relation, Option<String>)> {
        let parts: Vec<_> = name.0.iter().filter_map(|part| Some(part.as_ident()?.value.as_str())).collect();
        self.source(Request { function: None, paths: vec![parts.join(".")], options: Vec::new() })
    }

    /// `read_csv` and the like.
    pub(super) fn reader(
        &mut self,
        function: String,
        arguments: &[FunctionArg],
    ) -> Result<(Relation, Option<String>)> {
        let form = || {
            error!(
                Syntax,
                "{function} takes a path or a list of paths, and then options such as name => value"
            )
        };
        let mut arguments = arguments.iter().map(call::argument);
        let Some(Ok((None, paths))) = arguments.next() else { return Err(form()) };
        let path = |path| if let Setting::Value(path) = path { Some(path) } else { None };
        let paths = match setting(paths).ok_or_else(form)? {
            Setting::List(paths) => paths.into_iter().map(path).collect(),
            other => path(other).map(|path| vec![path]),
        };
        let paths = paths.filter(|paths: &Vec<_>| !paths.is_empty()).ok_or_else(form)?;
        let options = arguments.map(|argument| {
            let (name, value) = match argument? {
                (Some(name), value) => (name, value),
                // `delim = ';'` names an option here, though it compares in any other call.
                (None, Sql::BinaryOp { left, op: BinaryOperator::Eq, right }) => match &**left {
                    Sql::Identifier(name) => (name, &**right),
                    _ => return Err(form()),
                },
                _ => return Err(form()),
            };
            let Some(value) = setting(value) else { fail!(Type, "{function} cannot take {name} => {value}") };
            Ok((name.value.to_lowercase(), value))
        });
        let options = options.collect::<Result<_>>()?;
        self.source(Request { function: Some(function), paths, options })
    }

    fn source(&mut self, request: Request) -> Result<(Relation, Option<String>)> {
        let (conditions, now) = (&self.conditions, self.now);
        let on =
            |columns: &Schema| conditions.iter().map(|condition| terms_on(condition, columns, now)).collect();
        let Table { source, columns, hidden, spelled } = self.sources.open(&request, &on)?;
        let starred = columns.iter().map(|field| field.name().clone()).collect();
        let mut scan = Scan { source, label: request.paths[0].clone(), starred, ..Scan::default() };
        let mut named = Vec::new();
        for (position, field) in columns.iter().chain(&hidden).enumerate() {
            let (name, path) = (field.name().clone(), vec![field.name().clone()]);
            let (data_type, origin) = (types::canonical(field), Some(Origin { source, path: path.clone() }));
            let id = self.context.add(ColumnInfo {
                name: name.clone(),
                data_type,
                origin,
                is_guessed: position < spelled,
            });
            scan.columns.push(ScanColumn { id, path, is_spelled: false });
            named.push(Column { name, id });
        }
        let hidden = named.split_off(columns.len());
        let rows = Relation {
            plan: Plan::leaf(Operator::Scan(scan.into())),
            columns: named,
            hidden,
            open: vec![source],
        };
        // As in DuckDB, `sales.id` may stand for a column of 'data/sales.csv'.
        let file = Path::new(&request.paths[0]).file_name().unwrap_or_default().to_string_lossy();
        Ok((rows, file.split('.').next().map(str::to_owned)))
    }
}

fn setting(value: &Sql) -> Option<Setting> {
    Some(match value {
        Sql::Value(literal) => Setting::Value(match &literal.value {
            Value::Number(digits, _) => digits.replace('_', ""),
            Value::Boolean(flag) => flag.to_string(),
            other => other.clone().into_string()?,
        }),
        Sql::Identifier(word) => Setting::Value(word.value.clone()),
        Sql::Nested(inner) => setting(inner)?,
        Sql::UnaryOp { op: UnaryOperator::Minus, expr } => Setting::Value(format!("-{expr}")),
        Sql::Array(list) => Setting::List(list.elem.iter().map(setting).collect::<Option<_>>()?),
        Sql::Dictionary(fields) => {
            let fields = fields.iter().map(|field| Some((field.key.value.clone(), setting(&field.value)?)));
            Setting::Fields(fields.collect::<Option<_>>()?)
        }
        _ => return None,
    })
}

/// The terms of a condition that make sense with these columns alone.
fn terms_on(condition: &Sql, columns: &Schema, now: i64) -> Vec<logical::Expr> {
    let mut none = NoSources;
    let mut binder = Binder::new(&mut none, now);
    let named = columns.fields().iter().map(|field| Column {
        name: field.name().clone(),
        id: binder.context.fresh(field.name(), field.data_type()),
    });
    let mut scope = Input::new(Relation::new(Plan::default(), named.collect()), None).scope;
    scope.ignores_tables = true;
    let terms = binder.within(scope, |binder| {
        let terms = expr::chain(condition, &BinaryOperator::And).into_iter();
        Ok(terms.filter_map(|term| binder.condition(term).ok()).collect::<Vec<Expr>>())
    });
    let column = |id: chunkmill_functions::ColumnId| match columns.fields().get(id.0) {
        Some(field) => Ok(logical::ident(field.name())),
        None => Err(chunkmill_functions::Error::new(crate::ErrorKind::Name, "not a column of the paths")),
    };
    let terms = terms.into_iter().flat_map(|(terms, _)| terms).filter(|term| term.as_constant().is_none());
    terms.filter_map(|term| term.lower(&column).ok()).collect()
}

/// For expressions that stand alone.
struct NoSources;

impl Sources for NoSources {
    fn open(&mut self, request: &Request, _: &dyn Fn(&Schema) -> Vec<Vec<logical::Expr>>) -> Result<Table> {
        fail!(Name, "there is no table {}", request.paths[0])
    }

    fn doubt(&self, _: &Origin) -> Option<Doubt> {
        None
    }

    fn scan(&mut self, source: SourceId, _: &Needs) -> Result<Arc<dyn TableProvider>> {
        fail!(Name, "there is no source {source}")
    }

    fn share(&mut self, _: LogicalPlan, _: bool) -> Result<Arc<dyn TableProvider>> {
        fail!(Unsupported, "no table can be shared here")
    }

    fn check(&self) -> Result<()> {
        Ok(())
    }
}
