//! Processes that die, join late or are missing.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use super::object_server::ObjectServer;
use super::rig::{Node, Site};
use crate::harness::binary;
use crate::running::{Running, finish, wait_until};

const QUERY: &str = "SELECT note, sum(units) FROM 's3://data/sales/*.csv' GROUP BY 1 ORDER BY 1";

/// A job with one worker, which has written some of its rows and is waiting for the last file.
struct MidJob {
    site: Site,
    objects: ObjectServer,
    scheduler: Node,
    worker: Node,
    client: Running,
}

fn mid_job() -> MidJob {
    let mut site = Site::with_sales();
    let objects = ObjectServer::start(&mut site);
    objects.copy_in(&site, "sales");
    let mut scheduler = site.scheduler();
    let worker = Node::start(site.worker_command(&scheduler).env("AWS_USER_AGENT", "held"));
    objects.hold("held", "sales/7.csv");
    scheduler.wait_for("has joined");
    let client = Running::start(&mut site.command(&["sql", QUERY, "--cluster", &scheduler.address]));
    wait_until(|| objects.is_holding() && site.shuffle_files() > 0);
    MidJob { site, objects, scheduler, worker, client }
}

#[test]
fn a_job_outlives_a_killed_worker_and_uses_one_that_joins() {
    let MidJob { site, objects: _objects, mut scheduler, worker, client } = mid_job();
    let (address, first_folder) = (worker.address.clone(), site.folder.names("tmp"));
    drop(worker);
    let _second = site.worker(&mut scheduler);
    assert_eq!(client.wait().ok(), site.sql(QUERY));
    scheduler.wait_for(&format!("worker {address} has gone"));
    assert!(!site.folder.names("tmp").contains(&first_folder[0]));
    wait_until(|| site.shuffle_files() == 0);
}

#[test]
fn no_task_waits_for_the_rows_of_a_frozen_worker_once_it_is_given_up() {
    let mut site = Site::with_sales();
    let objects = ObjectServer::start(&mut site);
    objects.copy_in(&site, "sales");
    let mut scheduler = site.scheduler();
    let _survivor = Node::start(site.worker_command(&scheduler).env("AWS_USER_AGENT", "held"));
    objects.hold("held", ".csv");
    scheduler.wait_for("has joined");
    let client = Running::start(&mut site.command(&["sql", QUERY, "--cluster", &scheduler.address]));
    wait_until(|| objects.is_holding());

    // It does the rest of the first stage, whose rows the other then tries to fetch.
    let frozen = site.worker(&mut scheduler);
    wait_until(|| site.shuffle_files() > 0);
    std::thread::sleep(Duration::from_secs(1));
    frozen.process.signal(Signal::SIGSTOP);
    objects.release();
    scheduler.wait_for(&format!("worker {} has gone", frozen.address));
    let given_up = Instant::now();
    let rows = client.wait().ok();
    // The timeouts of that fetch would take over 20 seconds more.
    assert!(given_up.elapsed() < Duration::from_secs(15), "{:?}", given_up.elapsed());
    assert_eq!(rows, site.sql(QUERY));
}

#[test]
fn a_job_outlives_a_client_that_was_suspended() {
    let job = mid_job();
    job.client.signal(Signal::SIGSTOP);
    wait_until(|| job.site.shuffle_files() == 0);
    job.objects.release();
    job.client.signal(Signal::SIGCONT);
    assert_eq!(job.client.wait().ok(), job.site.sql(QUERY));
}

#[test]
fn a_full_folder_for_temporary_files_is_named_and_left_empty() {
    let site = Site::with_sales();
    let folder = site.folder.path("tmp").display().to_string();
    // Ballista has one writer for rows that are shuffled, and one for those that are not.
    for query in ["SELECT id, note, count(*) FROM 'sales/*.csv' GROUP BY 1, 2", "SELECT * FROM 'sales/*.csv'"]
    {
        let mut shell = Command::new("sh");
        shell.args(["-c", "trap '' XFSZ; ulimit -f 8; exec \"$0\" \"$@\"", binary()]);
        shell
            .args(["sql", query, "--cluster", "local:2", "--tmp-dir", &folder])
            .current_dir(site.folder.root());
        let complaint = format!("cannot use {folder} for temporary files (File too large");
        finish(&mut shell).ends(1, &["worker 127.0.0.1:", &complaint, "--tmp-dir"]);
        assert_eq!(site.folder.names("tmp"), [""; 0]);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_local_cluster_removes_the_folder_of_its_killed_worker_and_not_that_of_a_live_one() {
    let mut site = Site::with_sales();
    let objects = ObjectServer::start(&mut site);
    objects.copy_in(&site, "sales");
    let mut scheduler = site.scheduler();
    let _bystander = site.worker(&mut scheduler);
    let before = site.folder.names("tmp");

    objects.hold("held", "sales/7.csv");
    let mut command = site.command(&["sql", QUERY, "--cluster", "local:2"]);
    let client = Running::start(command.env("AWS_USER_AGENT", "held"));
    wait_until(|| objects.is_holding() && site.folder.names("tmp").len() == 3);
    nix::sys::signal::kill(client.children()[0], Signal::SIGKILL).unwrap();
    objects.release();
    assert_eq!(client.wait().ok(), site.sql(QUERY));
    assert_eq!(site.folder.names("tmp"), before);
}

#[test]
fn only_its_owner_can_enter_the_folder_of_a_workers_rows() {
    let job = mid_job();
    let folder = job.site.folder.path("tmp").join(&job.site.folder.names("tmp")[0]).join("scratch");
    assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn a_job_fails_when_its_last_worker_is_killed() {
    let job = mid_job();
    drop(job.worker);
    assert_eq!(job.client.wait().ends(1, &["has no workers"]).stdout, "");
}

#[test]
fn a_job_fails_when_its_scheduler_is_killed_and_the_worker_serves_the_next() {
    let MidJob { site, objects, scheduler, mut worker, client } = mid_job();
    let address = scheduler.address.clone();
    drop(scheduler);
    client.wait().ends(1, &[&format!("the scheduler at {address} does not answer")]);
    site.sql_on(&address, "SELECT 1").ends(1, &["does not answer"]);
    objects.release();
    worker.wait_for("Waiting for it");
    let _scheduler = Node::start(&mut site.command(&["scheduler", "--bind", &address]));
    assert_eq!(site.sql_on(&address, QUERY).ok(), site.sql(QUERY));
}

#[test]
fn the_files_of_a_client_that_is_interrupted_or_killed_are_removed() {
    for (signal, code) in [(Signal::SIGINT, Some(130)), (Signal::SIGKILL, None)] {
        let job = mid_job();
        job.client.signal(signal);
        assert_eq!(job.client.wait().code, code);
        wait_until(|| job.site.shuffle_files() == 0);
        job.objects.release();
        job.worker.process.signal(Signal::SIGTERM);
        job.worker.process.wait().ok();
        assert_eq!(job.site.folder.names("tmp"), [""; 0]);
    }
}

#[test]
fn a_cluster_without_workers_says_so() {
    let site = Site::new();
    let scheduler = site.scheduler();
    site.sql_on(&scheduler.address, "SELECT 1").ends(1, &["has no workers", "chunkmill worker --cluster"]);
}
