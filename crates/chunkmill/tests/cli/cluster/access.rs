//! The token, on each port.

use super::rig::{Node, Site};
use crate::running::finish;

const TOKEN: &str = "CHUNKMILL_TOKEN";
const QUERY: &str = "SELECT store, count(*) FROM 'sales/*.csv' GROUP BY 1 ORDER BY 1";

#[test]
fn every_port_refuses_a_wrong_or_missing_token() {
    let mut site = Site::with_sales();
    site.variables.push((TOKEN, "right, with späces".into()));
    let (scheduler, [worker, _other]) = site.cluster();
    assert_eq!(site.sql_on(&scheduler.address, QUERY).ok(), site.sql(QUERY));
    for (token, complaint) in [("wrong", "CHUNKMILL_TOKEN is wrong"), ("", "CHUNKMILL_TOKEN is not set")] {
        for port in [&scheduler.address, &worker.address] {
            finish(site.command(&["sql", QUERY, "--cluster", port]).env(TOKEN, token)).ends(1, &[complaint]);
        }
        finish(site.worker_command(&scheduler).env(TOKEN, token)).ends(1, &[complaint]);
    }
}

#[test]
fn a_worker_with_a_token_keeps_its_rows_from_a_client_without() {
    let site = Site::with_sales();
    let scheduler = site.scheduler();
    let worker = Node::start(site.worker_command(&scheduler).env(TOKEN, "secret"));
    let ran = site.sql_on(&scheduler.address, QUERY);
    assert_eq!(ran.ends(1, &[&worker.address, "CHUNKMILL_TOKEN is not set"]).stdout, "");
}

#[test]
fn only_loopback_is_bound_without_a_token() {
    let site = Site::new();
    let scheduler = site.scheduler();
    site.run(&["scheduler", "--bind", "0.0.0.0:0"]).ends(2, &["needs a token"]);
    finish(site.worker_command(&scheduler).args(["--bind", "0.0.0.0"])).ends(2, &["needs a token"]);
    assert!(Node::start(&mut site.worker_command(&scheduler)).address.starts_with("127.0.0.1:"));
}
