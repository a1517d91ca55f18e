//! From the paths in a query's `FROM` clauses to the names of tables.

use std::ops::ControlFlow;
use std::path::Path;

use chunkmill_scan::{ReadOptions, same_name};
use chunkmill_source::{Request, Source};
use chunkmill_sql::walk::walk;
use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Ident, ObjectName, Query, Select, SelectItem, SelectItemQualifiedWildcardKind,
    Statement, TableAlias, TableFactor, TableWithJoins, VisitorMut, WildcardAdditionalOptions,
};

use super::{Mentions, options, spelling};
use crate::{Error, Result};

/// Replaces each path and `read_*` call with the name of a table, and returns what those names stand for.
pub(crate) fn name_tables(statement: &mut Statement, defaults: &ReadOptions) -> Result<Vec<Request>> {
    let qualifiers = Mentions::of(statement).qualifiers;
    let mut namer = Namer { defaults, qualifiers, with_names: Vec::new(), requests: Vec::new() };
    walk(statement, &mut namer).break_value().map_or(Ok(namer.requests), Err)
}

struct Namer<'a> {
    defaults: &'a ReadOptions,
    qualifiers: Vec<String>,
    /// The `WITH` names of each enclosing query.
    with_names: Vec<Vec<Ident>>,
    requests: Vec<Request>,
}

impl Namer<'_> {
    fn name(&mut self, table: &mut TableFactor) -> Result<()> {
        let TableFactor::Table { name, alias, args, .. } = table else { return Ok(()) };
        let parts: Vec<&Ident> = name.0.iter().filter_map(|part| part.as_ident()).collect();
        let written = parts.iter().map(|part| part.value.as_str()).collect::<Vec<_>>().join(".");
        let mut request = Request {
            table: String::new(),
            paths: vec![written.clone()],
            options: self.defaults.clone(),
            reads_folders: true,
            shows_filename: false,
        };
        if let Some(arguments) = args {
            let Some(format) = options::format_of(&written) else { return Ok(()) };
            request.options.format = Some(format);
            options::apply(&written, &arguments.args, &mut request)?;
        } else if parts.iter().all(|part| part.quote_style != Some('\''))
            && let Some(with) =
                self.with_names.iter().flatten().rfind(|with| same_name(&with.value, &written))
        {
            *name = ObjectName::from(vec![with.clone()]);
            return Ok(());
        }
        // As in DuckDB, `sales.id` may stand for a column of 'data/sales.csv'.
        let file = Path::new(&request.paths[0]).file_name().unwrap_or_default().to_string_lossy();
        let stem = file.split('.').next().unwrap_or_default();
        if let Some(qualifier) = self.qualifiers.iter().find(|qualifier| same_name(qualifier, stem)) {
            let name = Ident::with_quote('"', qualifier);
            alias.get_or_insert(TableAlias { explicit: true, name, columns: Vec::new(), at: None });
        }
        (*name, *args) = (ObjectName::from(vec![Ident::with_quote('"', self.table_for(request))]), None);
        Ok(())
    }

    fn table_for(&mut self, mut request: Request) -> String {
        let is_same = |known: &&Request| **known == Request { table: known.table.clone(), ..request.clone() };
        if let Some(known) = self.requests.iter().find(is_same) {
            return known.table.clone();
        }
        request.table = request.paths[0].clone();
        let is_taken = |table: &String| {
            self.requests.iter().any(|known| known.table == *table)
                || self.with_names.iter().flatten().any(|with| with.value == *table)
        };
        while is_taken(&request.table) {
            request.table.push('\'');
        }
        self.requests.push(request.clone());
        request.table
    }
}

impl VisitorMut for Namer<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        let tables = query.with.iter().flat_map(|with| &with.cte_tables);
        self.with_names.push(tables.map(|table| table.alias.name.clone()).collect());
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
        self.with_names.pop();
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Error> {
        self.name(table).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }
}

/// The tables that a `FROM` clause names itself, each with what the query calls it.
fn direct_tables<'a>(from: &'a TableWithJoins, found: &mut Vec<(&'a str, &'a str)>) {
    for table in from.joins.iter().map(|join| &join.relation).chain([&from.relation]) {
        match table {
            TableFactor::Table { name, alias, .. } => found.extend(
                last_part(name)
                    .map(|table| (table, alias.as_ref().map_or(table, |alias| alias.name.value.as_str()))),
            ),
            TableFactor::NestedJoin { table_with_joins, .. } => direct_tables(table_with_joins, found),
            _ => {}
        }
    }
}

fn last_part(name: &ObjectName) -> Option<&str> {
    Some(&name.0.last()?.as_ident()?.value)
}

/// Each `*` of a `SELECT`, with the tables whose columns it stands for.
pub(super) fn stars(select: &mut Select) -> Vec<(&mut WildcardAdditionalOptions, Vec<&str>)> {
    let mut tables = Vec::new();
    select.from.iter().for_each(|from| direct_tables(from, &mut tables));
    let stars = select.projection.iter_mut().filter_map(|item| match item {
        SelectItem::Wildcard(options) => Some((options, None)),
        SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options) => {
            Some((options, last_part(name)))
        }
        _ => None,
    });
    let covered = |qualifier: Option<&str>| {
        let tables = tables.iter().filter(|(_, called)| qualifier.is_none_or(|it| same_name(it, called)));
        tables.map(|&(table, _)| table).collect()
    };
    stars.map(|(options, qualifier)| (options, covered(qualifier))).collect()
}

/// The names that a star's `EXCLUDE` or `EXCEPT` lists.
pub(super) fn excluded(options: &mut WildcardAdditionalOptions) -> Vec<&mut Ident> {
    let names = match &mut options.opt_exclude {
        Some(ExcludeSelectItem::Single(name)) => std::slice::from_mut(name),
        Some(ExcludeSelectItem::Multiple(names)) => names.as_mut_slice(),
        None => &mut [],
    };
    let parts = names.iter_mut().flat_map(spelling::parts);
    let excepted = options.opt_except.iter_mut();
    parts
        .chain(excepted.flat_map(|it| it.additional_elements.iter_mut().chain([&mut it.first_element])))
        .collect()
}

/// Keeps `filename` and `raw` out of `*`.
pub(crate) fn hide_from_stars(statement: &mut Statement, sources: &[Source]) {
    struct Hider<'a>(&'a [Source]);

    impl VisitorMut for Hider<'_> {
        type Break = ();

        fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
            for (options, tables) in stars(select) {
                let sources = self.0.iter().filter(|source| tables.contains(&source.table.as_str()));
                for &column in sources.flat_map(|source| &source.hidden) {
                    if excluded(options).iter().any(|name| name.value == column) {
                        continue;
                    }
                    let mut names = match options.opt_exclude.take() {
                        Some(ExcludeSelectItem::Single(name)) => vec![name],
                        Some(ExcludeSelectItem::Multiple(names)) => names,
                        None => Vec::new(),
                    };
                    names.push(ObjectName::from(vec![Ident::new(column)]));
                    options.opt_exclude = Some(ExcludeSelectItem::Multiple(names));
                }
            }
            ControlFlow::Continue(())
        }
    }

    _ = walk(statement, &mut Hider(sources));
}
