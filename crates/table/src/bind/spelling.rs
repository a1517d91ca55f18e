//! Names match as the file spells them, and in any letter case where that is unambiguous.

use std::collections::{BTreeSet, HashMap};
use std::ops::ControlFlow;

use chunkmill_sql::walk::walk;
use datafusion::arrow::datatypes::{DataType, Fields};
use datafusion::common::Span;
use datafusion::sql::sqlparser::ast::{
    Expr, Ident, JoinConstraint, JoinOperator, ObjectName, ObjectNamePart, Select, SelectItem,
    SelectItemQualifiedWildcardKind, Statement, TableFactor, TableWithJoins, VisitorMut,
};

use super::tables::excluded;

/// The quote that marks a name as settled by its scope, which knows better than the list of all names.
const SETTLED: Option<char> = Some('[');

/// The dotted paths of `fields` and of all that is nested in them.
pub(crate) fn paths(fields: &Fields) -> Vec<Vec<String>> {
    fn members(kind: &DataType) -> Vec<Vec<String>> {
        match kind {
            DataType::Struct(fields) => paths(fields),
            DataType::List(item) | DataType::LargeList(item) => members(item.data_type()),
            _ => Vec::new(),
        }
    }
    let with_members = fields.iter().flat_map(|field| {
        let tails = std::iter::once(Vec::new()).chain(members(field.data_type()));
        tails.map(|tail| std::iter::once(field.name().clone()).chain(tail).collect())
    });
    with_members.collect()
}

/// Respells each name that differs only in letter case from one of the `columns` or `aliases`.
pub(crate) fn respell<'a>(
    statement: &mut Statement,
    columns: impl IntoIterator<Item = &'a String>,
    aliases: &'a [String],
) {
    fn spellings<'a>(names: impl IntoIterator<Item = &'a String>) -> HashMap<String, BTreeSet<&'a String>> {
        let mut spellings: HashMap<_, BTreeSet<_>> = HashMap::new();
        names
            .into_iter()
            .for_each(|name| _ = spellings.entry(name.trim().to_lowercase()).or_default().insert(name));
        spellings
    }
    let (columns, aliases) = (spellings(columns), spellings(aliases));
    visit_names(statement, |name, is_first_part| {
        let folded = name.value.trim().to_lowercase();
        let (column, alias) = (columns.get(&folded), aliases.get(&folded));
        let is_exact = column.is_some_and(|column| column.contains(&name.value))
            || is_first_part && alias.is_some_and(|alias| alias.contains(&name.value));
        if let Some(spellings) =
            column.or(alias).filter(|it| it.len() == 1 && !is_exact && name.quote_style != SETTLED)
        {
            spellings.first().into_iter().for_each(|spelling| name.value.clone_from(spelling));
        }
    });
}

/// Gives `written` the spelling of its scope, at `span` if that is known. Says whether anything changed.
pub(crate) fn settle(statement: &mut Statement, written: &str, spelling: &str, span: Option<Span>) -> bool {
    let mut has_changed = false;
    visit_names(statement, |name, _| {
        let is_there = span
            .zip(Span::try_from_sqlparser_span(name.span))
            .is_none_or(|(span, own)| span.start <= own.start && own.end <= span.end);
        if name.value == written && name.quote_style != SETTLED && is_there {
            (name.value, name.quote_style, has_changed) = (spelling.to_owned(), SETTLED, true);
        }
    });
    has_changed
}

/// Offers each name, and whether it is the first part of a dotted one.
fn visit_names(statement: &mut Statement, visit: impl FnMut(&mut Ident, bool)) {
    struct Names<F>(F);

    impl<F: FnMut(&mut Ident, bool)> VisitorMut for Names<F> {
        type Break = ();

        fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
            names_in_select(select).into_iter().for_each(|name| self.0(name, true));
            ControlFlow::Continue(())
        }

        fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
            names_in_expr(expr).iter_mut().zip(0..).for_each(|(name, part)| self.0(name, part == 0));
            ControlFlow::Continue(())
        }
    }

    _ = walk(statement, &mut Names(visit));
}

pub(super) fn names_in_expr(expr: &mut Expr) -> &mut [Ident] {
    match expr {
        Expr::Identifier(name) => std::slice::from_mut(name),
        Expr::CompoundIdentifier(parts) => parts,
        _ => &mut [],
    }
}

/// The names that are not expressions: those beside a star, and in `USING`.
pub(super) fn names_in_select(select: &mut Select) -> Vec<&mut Ident> {
    let mut names = Vec::new();
    for item in &mut select.projection {
        let options = match item {
            SelectItem::Wildcard(options) => options,
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), options) => {
                names.extend(parts(table));
                options
            }
            _ => continue,
        };
        if options.opt_replace.is_some() {
            let replaced = options.opt_replace.iter_mut().flat_map(|replace| &mut replace.items);
            names.extend(replaced.map(|item| &mut item.column_name));
        } else {
            names.extend(excluded(options));
        }
    }
    select.from.iter_mut().for_each(|from| names_in_joins(from, &mut names));
    names
}

fn names_in_joins<'a>(from: &'a mut TableWithJoins, names: &mut Vec<&'a mut Ident>) {
    let mut tables = vec![&mut from.relation];
    for join in &mut from.joins {
        tables.push(&mut join.relation);
        if let JoinOperator::Join(JoinConstraint::Using(columns))
        | JoinOperator::Inner(JoinConstraint::Using(columns))
        | JoinOperator::Left(JoinConstraint::Using(columns))
        | JoinOperator::LeftOuter(JoinConstraint::Using(columns))
        | JoinOperator::Right(JoinConstraint::Using(columns))
        | JoinOperator::RightOuter(JoinConstraint::Using(columns))
        | JoinOperator::FullOuter(JoinConstraint::Using(columns))
        | JoinOperator::LeftSemi(JoinConstraint::Using(columns))
        | JoinOperator::LeftAnti(JoinConstraint::Using(columns)) = &mut join.join_operator
        {
            names.extend(columns.iter_mut().flat_map(parts));
        }
    }
    for table in tables {
        if let TableFactor::NestedJoin { table_with_joins, .. } = table {
            names_in_joins(table_with_joins, names);
        }
    }
}

pub(super) fn parts(name: &mut ObjectName) -> impl Iterator<Item = &mut Ident> {
    name.0.iter_mut().filter_map(|part| match part {
        ObjectNamePart::Identifier(name) => Some(name),
        ObjectNamePart::Function(_) => None,
    })
}
