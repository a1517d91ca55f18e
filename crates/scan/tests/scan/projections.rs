//! Twins, and names that a scan watches for.

use chunkmill_scan::{Error, Selection};
use serde_json::json;

use crate::source::{Source, knowing};

#[test]
fn a_twin_has_the_spelling_of_the_file() {
    let source = Source::csv("k,price\na,1.50\nb,NA\nc,\nd,\"\"\ne,\"2\"\n");
    let shape = source.shape();
    let price = shape.columns(&source.options).remove(1);
    let mut projection = knowing(&shape);
    projection.columns = vec![price.twin("spelled", &Selection::Whole), price];
    assert_eq!(
        json!(source.scan(projection).unwrap()),
        json!([{"price": 1.5, "spelled": "1.50"}, {"spelled": "NA"}, {}, {}, {"price": 2.0, "spelled": "2"}])
    );
}

#[test]
fn a_twin_of_a_nested_column_has_the_selected_leaves() {
    let source = Source::json(
        "{\"u\":{\"v\":1.10,\"V\":7,\"tags\":[\"red\",2024],\"w\":1}}\n{\"U\":{\"v\":\"N/A\"}}\n{\"u\":{\"v\":null}}\n",
    );
    let shape = source.shape();
    let user = shape.columns(&source.options).remove(0);
    let (mut leaves, mut other) = (Selection::default(), Selection::default());
    leaves.add(&["v"]);
    leaves.add(&["tags"]);
    other.add(&["w"]);
    let mut projection = knowing(&shape);
    projection.columns = vec![user.pruned(&other), user.twin("t", &leaves)];
    assert_eq!(
        json!(source.scan(projection).unwrap()),
        json!([
            {"u": {"w": 1}, "t": {"v": "1.10", "tags": ["red", "2024"]}},
            {"u": {}, "t": {"v": "N/A"}},
            {"u": {}, "t": {}},
        ])
    );
}

#[test]
fn a_watched_name_is_a_surprise_and_other_new_names_are_not() {
    let files = [
        ("t.csv", "a\n1\n", "a,Late,other\n2,3,4\n"),
        ("t.json", "{\"a\":1}\n", "{\"other\":4,\"Late\":3}\n"),
    ];
    for (name, first, second) in files {
        let shape = Source::new(name, first).shape();
        let scan = |watched: &str| {
            let mut projection = knowing(&shape);
            projection.watched = vec![watched.into(), "A".into()];
            Source::new(name, first).and(name, second).scan(projection)
        };
        assert_eq!(scan("absent").unwrap().len(), 2);
        let Err(Error::Surprise(surprise)) = scan("LATE") else { panic!("no surprise in {name}") };
        assert!(surprise.shape.names().any(|name| name == "Late"));
    }
}
