//! Uniting declared types.

use arrow_schema::DataType::{self, *};
use arrow_schema::TimeUnit::{Microsecond, Millisecond, Nanosecond};
use arrow_schema::{Field, Fields};
use chunkmill_scan::lattice::{candidates, canonical, unite};
use chunkmill_scan::{ReadOptions, Shape};

#[test]
fn types_that_always_hold_each_other_s_values_have_one_candidate() {
    let utc = || Some("UTC".into());
    for (a, b, united) in [
        (Int8, Int32, Int32),
        (UInt32, Int8, Int64),
        (UInt64, Int64, Decimal128(38, 0)),
        (Decimal128(9, 2), Int64, Decimal128(21, 2)),
        (Decimal128(9, 2), Float32, Float64),
        (Int32, Float32, Float64),
        (Date32, Timestamp(Millisecond, None), Timestamp(Millisecond, None)),
        (Timestamp(Microsecond, None), Timestamp(Millisecond, utc()), Timestamp(Microsecond, utc())),
        (BinaryView, Utf8View, BinaryView),
    ] {
        assert_eq!([candidates(&[&a, &b]), candidates(&[&b, &a])], [[united.clone()], [united]]);
    }
    assert_eq!(candidates(&[&Int64, &DataType::new_list(Int64, true)]), []);
    assert_eq!(candidates(&[&Int64, &BinaryView]), []);
}

#[test]
fn where_the_values_decide_text_is_the_last_resort() {
    for (a, b, best) in [
        (Int64, Float64, Float64),
        (Decimal128(20, 2), Float64, Float64),
        (Int32, Utf8View, Int64),
        (Date32, Timestamp(Nanosecond, None), Timestamp(Nanosecond, None)),
    ] {
        let candidates = candidates(&[&a, &b]);
        assert_eq!((candidates.first(), candidates.last()), (Some(&best), Some(&Utf8View)));
    }
}

#[test]
fn the_best_candidate_is_the_type_that_the_same_values_get_as_text() {
    let guessed = |values: &[&str]| {
        let mut shape = Shape::default();
        values.iter().for_each(|value| shape.add_value("x", value));
        shape.columns(&ReadOptions::default())[0].kind().data_type()
    };
    let values = ["true", "7", "1.5", "2024-01-31", "2024-01-31 10:00:00", "2024-01-31 10:00:00.123456789"];
    for (a, b) in values.iter().flat_map(|a| values.map(|b| (*a, b))) {
        assert_eq!(candidates(&[&guessed(&[a]), &guessed(&[b])])[0], guessed(&[a, b]), "{a} and {b}");
    }
}

#[test]
fn members_unite_by_name_within_any_kind_of_list_and_within_maps() {
    let field = |name: &str, kind| Field::new(name, kind, false);
    let record = |members: Vec<Field>| field("element", Struct(members.into()));
    let (old, new) = (record(vec![field("n", Int8)]), record(vec![field("s", LargeUtf8), field("N", Int64)]));
    let map = |value: &Field| Field::new_map("m", "key_value", field("k", Utf8), value.clone(), false, true);
    let schema = |fields: [Field; 2]| fields.iter().map(canonical).collect::<Fields>();
    let old = schema([field("l", FixedSizeList(old.clone().into(), 2)), map(&old)]);
    let new = schema([map(&new), field("L", LargeList(new.into()))]);

    let mut paths = Vec::new();
    let united = unite(&[&old, &new], &mut |mut mixed| {
        paths.push(mixed.path.join("."));
        mixed.candidates.pop().ok_or(())
    });
    let both = record(vec![field("n", Int64), field("s", Utf8View)]);
    assert_eq!(united, Ok(schema([field("l", List(both.clone().into())), map(&both)])));
    assert_eq!(paths, ["l.n", "m.value.n"]);
}
