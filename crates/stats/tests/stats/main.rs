//! The statistics, through their public API.

mod bounds;
mod edge_cases;
mod merging;
mod published;
mod recorded;
mod saved;

/// Whether two numbers agree to a relative `tolerance`.
fn close(a: f64, b: f64, tolerance: f64) -> bool {
    a == b || (a - b).abs() <= tolerance * a.abs().max(b.abs())
}

#[track_caller]
fn assert_close(got: Option<f64>, wanted: f64, tolerance: f64) {
    assert!(got.is_some_and(|got| close(got, wanted, tolerance)), "got {got:?}, wanted {wanted}");
}
