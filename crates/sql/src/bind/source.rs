//! Files as tables.

use std::path::Path;
use std::sync::Arc;

use chunkmill_functions::{Expr, cast, types};
use datafusion::arrow::datatypes::Schema;
use datafusion::catalog::TableProvider;
use datafusion::logical_expr::{self as logical, LogicalPlan};
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr as Sql, FunctionArg, ObjectName, UnaryOperator, Value,
};

use super::path::Purpose;
use super::scope::Input;
use super::{Binder, Column, Relation, call, expr, literal};
use crate::error::{error, fail};
use crate::parse::{Objects, PATH};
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
        arguments: &'a [FunctionArg],
    ) -> Result<(Relation, Option<String>)> {
        let form = || {
            error!(
                Syntax,
                "{function} takes a path or a list of paths, and then options such as name => value"
            )
        };
        let mut arguments = arguments.iter().map(call::argument);
        let Some(Ok((None, paths))) = arguments.next() else { return Err(form()) };
        let paths =
            Some(self.paths(paths, Purpose::Reading)?).filter(|paths| !paths.is_empty()).ok_or_else(form)?;
        let options = arguments.map(|argument| {
            let (name, value) = match argument? {
                (Some(name), value) => (name.value.as_str(), value),
                (None, value @ Sql::Value(_)) if function == "read_log" => ("format", value),
                // `delim = ';'` names an option here, though it compares in any other call.
                (None, Sql::BinaryOp { left, op: BinaryOperator::Eq, right }) => match &**left {
                    Sql::Identifier(name) => (name.value.as_str(), &**right),
                    _ => return Err(form()),
                },
                _ => return Err(form()),
            };
            let is_argument = matches!(value, Sql::Identifier(word) if self.is_argument(&word.value));
            let Some(value) = setting(value)
                .filter(|_| !is_argument)
                .map_or_else(|| self.computed_setting(value), |it| Ok(Some(it)))?
            else {
                fail!(Type, "{function} cannot take {name} => {value}")
            };
            Ok((name.to_lowercase(), value))
        });
        let options = options.collect::<Result<_>>()?;
        self.source(Request { function: (function != PATH).then_some(function), paths, options })
    }

    fn computed_setting(&mut self, written: &'a Sql) -> Result<Option<Setting>> {
        let value = self.constant(written, "an option")?;
        Ok(match literal::texts(&value) {
            Some(texts) => Some(Setting::List(texts.into_iter().map(Setting::Value).collect())),
            None if value.data_type.is_nested() => None,
            None => cast(value, &types::TEXT)?.as_text().map(|text| Setting::Value(text.to_owned())),
        })
    }

    fn source(&mut self, request: Request) -> Result<(Relation, Option<String>)> {
        let (conditions, around) = (&self.conditions, (self.now, self.objects));
        let on = |columns: &Schema| {
            conditions.iter().map(|condition| terms_on(condition, columns, around)).collect()
        };
        let table = self.sources.open(&request, &on)?;
        // As in DuckDB, `sales.id` may stand for a column of 'data/sales.csv'.
        let file = Path::new(&request.paths[0]).file_name().unwrap_or_default().to_string_lossy();
        Ok((self.scan_of(table, &request.paths[0]), file.split('.').next().map(str::to_owned)))
    }

    pub(super) fn scan_of(
        &mut self,
        Table { source, columns, hidden, spelled }: Table,
        label: &str,
    ) -> Relation {
        let zone = self.zone();
        self.labels.insert(source, label.to_owned());
        let starred = columns.iter().map(|field| field.name().clone()).collect();
        let mut scan = Scan { source, label: label.to_owned(), starred, ..Scan::default() };
        let mut named = Vec::new();
        for (position, field) in columns.iter().chain(&hidden).enumerate() {
            let (name, path) = (field.name().clone(), vec![field.name().clone()]);
            let data_type = zone.apply_to(&types::canonical(field));
            let origin = Some(Origin { source, path: path.clone() });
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
        Relation { plan: Plan::leaf(Operator::Scan(scan.into())), columns: named, hidden, open: vec![source] }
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
fn terms_on(
    condition: &Sql,
    columns: &Schema,
    (now, objects): (i64, Option<&Objects>),
) -> Vec<logical::Expr> {
    let mut none = NoSources;
    let mut binder = Binder { objects, ..Binder::new(&mut none, now) };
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
pub(super) struct NoSources;

impl Sources for NoSources {
    fn open(&mut self, request: &Request, _: &dyn Fn(&Schema) -> Vec<Vec<logical::Expr>>) -> Result<Table> {
        fail!(Name, "there is no table {}", request.paths[0])
    }

    fn adopt(&mut self, _: Arc<dyn TableProvider>) -> Result<Table> {
        fail!(Unsupported, "no table can be read here")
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
