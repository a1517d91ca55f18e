//! What must hold of the catalogue as a whole.

use std::collections::HashSet;

use chunkmill_functions::{Arguments, ErrorKind, Expr, call, catalogue, scalar_udfs};

#[test]
fn no_name_means_two_functions() {
    let mut names = HashSet::new();
    for function in catalogue() {
        for name in function.aliases.iter().chain([&function.name]) {
            assert!(names.insert(name) && *name == name.to_lowercase(), "{name}");
        }
        for signature in function.signatures {
            assert!(signature.to_string().starts_with(&format!("{}(", function.name)), "{signature}");
        }
    }
}

#[test]
fn a_worker_can_tell_all_kernels_apart() {
    let mut names = HashSet::new();
    for kernel in scalar_udfs() {
        assert!(names.insert(kernel.name()), "{}", kernel.name());
    }
}

#[test]
fn only_a_near_name_is_suggested() {
    let refusal = |name| call(name, Arguments::of(vec![Expr::literal(1_i64)])).unwrap_err();
    assert_eq!(refusal("yeer").message, "there is no function yeer; did you mean year?");
    assert_eq!(refusal("download").message, "there is no function download");
    assert_eq!(refusal("getenv").kind, ErrorKind::Name);
}
