//! `TABLESAMPLE`.

use super::{builder, integers};

#[test]
fn a_seed_gives_the_same_sample_on_any_number_of_threads() {
    let sample = |threads, size: &str, seed| {
        let sql =
            format!("SELECT count(*), sum(range) FROM range(10000) TABLESAMPLE ({size}) REPEATABLE ({seed})");
        integers(&builder(threads).build().unwrap(), &sql)
    };
    let tenth = sample(1, "10 PERCENT", 7);
    assert!((850..1150).contains(&tenth[0]), "{tenth:?}");
    assert_eq!(sample(3, "10%", 7), tenth);
    assert_ne!(sample(1, "10%", 8), tenth);

    // The rows with the lowest draws are the same, whether they are asked for by share or by number.
    assert_eq!(sample(2, &format!("{} ROWS", tenth[0]), 7), tenth);
}

#[test]
fn equal_rows_are_drawn_one_by_one() {
    let session = builder(2).build().unwrap();
    for seed in ["", "REPEATABLE (1)"] {
        let sql = format!("SELECT count(*) FROM (SELECT 'same' FROM range(10000)) TABLESAMPLE (50%) {seed}");
        let kept = integers(&session, &sql)[0];
        assert!((4500..5500).contains(&kept), "{kept} with {seed:?}");
    }
}
