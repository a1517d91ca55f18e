//! Runs the tests of the Python package against the binary, in an environment that is made the first time.

use std::path::Path;
use std::process::Command;

use crate::harness::binary;

#[track_caller]
fn run(command: &mut Command) {
    let output = command.output().unwrap_or_else(|cause| panic!("cannot run {command:?}: {cause}"));
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?}\n{stdout}\n{stderr}");
}

#[test]
fn the_python_package_passes_its_tests() {
    let package = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().join("python");
    let environment = Path::new(env!("CARGO_TARGET_TMPDIR")).join("python");
    let python = environment.join("bin/python");
    if !environment.join("bin/pip").exists() {
        run(Command::new("python3").args(["-m", "venv", "--clear"]).arg(&environment));
    }
    run(Command::new(&python)
        .args(["-m", "pip", "install", "--quiet", "-r"])
        .arg(package.join("tests/requirements.txt")));
    run(Command::new(&python)
        .args(["-m", "pytest", "--quiet"])
        .arg(package.join("tests"))
        .env("PYTHONPATH", &package)
        .env("CHUNKMILL_BINARY", binary()));
}
