//! Loads sales into a store, opens it again, reduces it by group and joins it to a small table.
//!
//! ```sh
//! cargo run --release --example out_of_core -- 'sample/sales/*.csv' sample/products.csv /tmp/sales
//! ```

use std::collections::BTreeMap;
use std::error::Error;
use std::io::{self, Write};

use chunkmill::stats::{Mean, Statistic, Variance};
use chunkmill::table::store::{IfExists, LoadOptions};
use chunkmill::table::{Join, Session, Table};
use serde::Deserialize;

#[derive(Deserialize)]
struct Price {
    store: String,
    price: f64,
}

#[derive(Deserialize)]
struct Sold {
    category: Option<String>,
    units: i64,
}

/// Loads the files `sales` into `store`, and prints prices by store and units by category.
pub fn run(sales: &str, products: &str, store: &str, out: &mut impl Write) -> Result<(), Box<dyn Error>> {
    let session = Session::builder().memory_limit(500_000_000).build()?;
    let loaded = session.load(sales, store, &LoadOptions::new().chunks(4).if_exists(IfExists::Append))?;
    writeln!(out, "{} rows in {} chunks", loaded.store.rows(), loaded.store.chunks().count())?;

    let sales = Table::open(&session, store)?;
    let prices =
        sales.group_reduce_into((Mean::new(), Variance::new()), |row: Price| (row.store, row.price))?;
    for (store, (mean, variance)) in BTreeMap::from_iter(prices) {
        let (mean, stddev) = (mean.value().unwrap_or(f64::NAN), variance.stddev().unwrap_or(f64::NAN));
        writeln!(out, "{store}: mean price {mean:.2}, standard deviation {stddev:.2}")?;
    }

    let products = Table::read(&session, products)?.broadcast()?;
    let sold = sales.join(&products, &["product"], Join::Left)?;
    let units = sold.group_reduce(|row: Sold| (row.category, row.units), |a, b| a + b)?;
    for (category, units) in BTreeMap::from_iter(units) {
        writeln!(out, "{}: {units} units", category.as_deref().unwrap_or("no category"))?;
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    match &std::env::args().collect::<Vec<_>>()[1..] {
        [sales, products, store] => run(sales, products, store, &mut io::stdout().lock()),
        _ => Err("usage: out_of_core SALES PRODUCTS STORE".into()),
    }
}
