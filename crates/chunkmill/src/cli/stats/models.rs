//! The tables that `stats` gives in place of a profile. Each is one query, with a row for each group and column.

use chunkmill::table::arrow::datatypes::{DataType, Fields};
use chunkmill::table::{Session, Table};

use crate::cli::Failure;
use crate::cli::progress::say;

/// The distinct values up to which the quantiles of SQL are exact.
const EXACT_VALUES: usize = 7000;

#[derive(clap::Args)]
#[command(next_help_heading = "In place of the profile, for the numeric columns")]
pub struct ModelArgs {
    /// The matrix of their correlations, over the rows that have no null
    #[arg(long, group = "model")]
    correlations: bool,
    /// The matrix of their covariances, likewise
    #[arg(long, group = "model")]
    covariances: bool,
    /// The least-squares fit of this column to the others, likewise
    #[arg(long, group = "model", value_name = "COL")]
    regress: Option<String>,
    /// Penalise the fit by this times the sum of its squared coefficients
    #[arg(long, requires = "regress", value_name = "PENALTY")]
    ridge: Option<f64>,
    /// Their mean, deviation and quartiles, where this column says how often each row counts
    #[arg(long, group = "model", value_name = "COL")]
    weight: Option<String>,
    /// Their mean and deviation, where each value weighs 1 - ALPHA times as much as the next
    #[arg(long, group = "model", value_name = "ALPHA")]
    decay: Option<f64>,
    /// Their median, median absolute deviation and geometric mean
    #[arg(long, group = "model")]
    robust: bool,
}

/// A column's name as the user knows it, and as SQL.
struct Column {
    name: String,
    sql: String,
}

/// Writes an aggregate of a column.
type Aggregate<'a> = &'a dyn Fn(&str) -> String;

/// The aggregates of a group, and the fields of the row at each `place`, from 1.
struct Parts {
    aggregates: Vec<String>,
    fields: Vec<String>,
}

impl ModelArgs {
    pub fn is_chosen(&self) -> bool {
        self.is_matrix()
            || self.robust
            || self.regress.is_some()
            || self.weight.is_some()
            || self.decay.is_some()
    }

    fn is_matrix(&self) -> bool {
        self.correlations || self.covariances
    }

    pub fn is_drawn(&self) -> bool {
        self.correlations
    }

    pub fn table(
        &self,
        session: &Session,
        source: &str,
        by: &[String],
        select: &[String],
    ) -> Result<Table, Failure> {
        let mut rows = Table::read(session, source)?;
        // This finds a wrong name, in a message that shows none of our SQL.
        let named: Vec<&String> = select.iter().chain(&self.regress).chain(&self.weight).collect();
        rows.profile(by, &named).check()?;
        let header =
            Table::sql(session, "SELECT * FROM this LIMIT 0", &[("this", &rows)])?.query().batches().next();
        let fields = header.transpose()?.map(|batch| batch.schema().fields().clone()).unwrap_or_default();
        let is_filename = |name: &String| name.eq_ignore_ascii_case("filename");
        if by.iter().any(is_filename) && !fields.iter().any(|field| is_filename(field.name())) {
            rows = Table::read(session, &format!("SELECT *, filename FROM {}", literal(source)))?;
        }
        let column = |name: &String| {
            let is_whole = fields.iter().any(|field| field.name().eq_ignore_ascii_case(name));
            let path: Vec<_> =
                if is_whole { vec![quoted(name)] } else { name.split('.').map(quoted).collect() };
            Column { name: name.clone(), sql: path.join(".") }
        };
        let (keys, special) = (
            by.iter().map(column).collect::<Vec<_>>(),
            self.regress.as_ref().or(self.weight.as_ref()).map(column),
        );
        let mut columns: Vec<_> = select.iter().map(column).collect();
        if select.is_empty() {
            let mut others = Vec::new();
            add_numeric(&fields, None, &mut columns, &mut others);
            let is_key = |name: &str| keys.iter().any(|key| key.name.eq_ignore_ascii_case(name));
            columns.retain(|column| !is_key(&column.name));
            others.retain(|name| !is_key(name));
            if !others.is_empty() {
                say(&format!("note: left out the columns that are not numbers: {}", others.join(", ")));
            }
        }
        columns.retain(|column| {
            special.as_ref().is_none_or(|special| !special.name.eq_ignore_ascii_case(&column.name))
        });
        if columns.is_empty() {
            return Err(Failure::usage("there is no column of numbers to describe"));
        }

        let Parts { aggregates, fields } = self.parts(&columns, special.as_ref().map_or("", |it| &it.sql));
        let (heading, intercept) = if self.regress.is_some() {
            ("term", Some("(0, 'intercept')".to_owned()))
        } else {
            ("column_name", None)
        };
        let names = columns.iter().zip(1..).map(|(it, place)| format!("({place}, {})", literal(&it.name)));
        let each_key = |text: &dyn Fn(usize, &Column) -> String| {
            keys.iter().enumerate().map(|(at, key)| text(at, key)).collect::<String>()
        };
        let sql = format!(
            "SELECT {}name AS {heading}, {} FROM (SELECT {}{} FROM this GROUP BY ALL) groups, (VALUES {}) names (place, name) ORDER BY {}place",
            each_key(&|at, key| format!("key{at} AS {}, ", quoted(&key.name))),
            fields.join(", "),
            each_key(&|at, key| format!("{} AS key{at}, ", key.sql)),
            aggregates.join(", "),
            intercept.into_iter().chain(names).collect::<Vec<_>>().join(", "),
            each_key(&|at, _| format!("groups.key{at}, ")),
        );
        Ok(Table::sql(session, &sql, &[("this", &rows)])?)
    }

    /// `special` is the column of `--regress` or `--weight`.
    fn parts(&self, columns: &[Column], special: &str) -> Parts {
        let each = |call: Aggregate| columns.iter().map(|it| call(&it.sql)).collect::<Vec<_>>();
        let all = each(&str::to_owned).join(", ");
        let complete = each(&|x| format!("{x} IS NOT NULL")).join(" AND ");
        let by_column = |figures: &[(&str, Aggregate)]| Parts {
            aggregates: figures
                .iter()
                .map(|(name, call)| format!("[{}] AS all_{name}", each(call).join(", ")))
                .collect(),
            fields: figures.iter().map(|(name, _)| format!("groups.all_{name}[place] AS {name}")).collect(),
        };
        if self.is_matrix() {
            // Ours gives way where a column has its name.
            let count = if columns.iter().any(|it| it.name.eq_ignore_ascii_case("count")) {
                "row_count"
            } else {
                "count"
            };
            let function = if self.correlations { "corr_matrix" } else { "covar_matrix" };
            let entries = columns
                .iter()
                .zip(1..)
                .map(|(it, at)| format!("groups.matrix[place][{at}] AS {}", quoted(&it.name)));
            Parts {
                aggregates: vec![
                    format!("{function}({all}) AS matrix"),
                    format!("count(*) FILTER (WHERE {complete}) AS complete"),
                ],
                fields: [format!("groups.complete AS {count}")].into_iter().chain(entries).collect(),
            }
        } else if self.regress.is_some() {
            let fields = [
                "CASE place WHEN 0 THEN fit.intercept ELSE fit.coefficients[place] END AS coefficient",
                "CASE place WHEN 0 THEN fit.intercept_error ELSE fit.errors[place] END AS std_error",
                "fit.r2 AS r2",
                "complete AS count",
            ];
            let aggregates = vec![
                format!("ridge_regression('{}'::DOUBLE, {special}, {all}) AS fit", self.ridge.unwrap_or(0.0)),
                format!("count(*) FILTER (WHERE {complete} AND {special} IS NOT NULL) AS complete"),
            ];
            Parts { aggregates, fields: fields.map(String::from).into() }
        } else if let Some(alpha) = self.decay {
            by_column(&[
                ("count", &|x| format!("count({x})")),
                ("mean", &|x| format!("ewm_avg({x}, '{alpha}'::DOUBLE)")),
                ("stddev", &|x| format!("sqrt(ewm_var({x}, '{alpha}'::DOUBLE))")),
            ])
        } else if self.robust {
            by_column(&[
                ("count", &|x| format!("count({x})")),
                ("median", &|x| format!("approx_quantile({x}::DOUBLE, 0.5)")),
                ("mad", &|x| format!("approx_mad({x})")),
                ("geomean", &|x| {
                    format!(
                        "CASE sign(min({x})) WHEN 1 THEN geomean({x}) FILTER (WHERE {x} > 0) WHEN 0 THEN 0 END"
                    )
                }),
                ("approximate", &|x| format!("count({x}) > {EXACT_VALUES}")),
            ])
        } else {
            let quartile = |x: &str, place: u8| {
                format!("approx_weighted_quantile({x}, {special}, [0.25, 0.5, 0.75])[{place}]")
            };
            let count = |x: &str| format!("count({x}) FILTER (WHERE {special} <> 0)");
            by_column(&[
                ("count", &count),
                ("weight", &|x| format!("sum({special}::DOUBLE) FILTER (WHERE {x} IS NOT NULL)")),
                ("mean", &|x| format!("weighted_avg({x}::DOUBLE, {special}::DOUBLE)")),
                ("stddev", &|x| format!("sqrt(weighted_var_samp({x}, {special}))")),
                ("p25", &|x| quartile(x, 1)),
                ("median", &|x| quartile(x, 2)),
                ("p75", &|x| quartile(x, 3)),
                ("approximate", &|x| format!("{} > {EXACT_VALUES}", count(x))),
            ])
        }
    }
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// Nested fields are columns of their own.
fn add_numeric(
    fields: &Fields,
    parent: Option<&Column>,
    numeric: &mut Vec<Column>,
    others: &mut Vec<String>,
) {
    for field in fields {
        let (name, sql) = (field.name().clone(), quoted(field.name()));
        let column = match parent {
            Some(parent) => {
                Column { name: format!("{}.{name}", parent.name), sql: format!("{}.{sql}", parent.sql) }
            }
            None => Column { name, sql },
        };
        match field.data_type() {
            DataType::Struct(inner) => add_numeric(inner, Some(&column), numeric, others),
            other if other.is_numeric() => numeric.push(column),
            _ => others.push(column.name),
        }
    }
}
