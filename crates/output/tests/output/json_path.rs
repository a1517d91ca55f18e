use chunkmill_output::json_path::{JsonPath, Step};

fn path(text: &str) -> JsonPath {
    text.parse().unwrap()
}

#[test]
fn the_spellings_of_jsonpath_jq_and_duckdb_mean_the_same() {
    let steps = [Step::Key("a".into()), Step::Index(-1), Step::Key("b.\"c\\d".into())];
    for text in
        [r#"a[-1]["b.\"c\d"]"#, r#"$.a[#-1]."b.\"c\\d""#, r#".a.[-1].["b.\"c\d"]"#, r#"$['a'][-1]['b."c\d']"#]
    {
        assert_eq!(path(text).steps(), steps, "{text}");
    }
    assert_eq!(path("$").steps(), []);
    assert_eq!(path("$ref.a b").steps(), [Step::Key("$ref".into()), Step::Key("a b".into())]);
    for text in ["", ".", "a..b", "$..a", "a[x]", "a[0", "a.", "a.*", "a[*]", "a[#]", "a.\"b", "a[\"b\""] {
        assert!(text.parse::<JsonPath>().is_err(), "{text}");
    }
}

#[test]
fn a_path_prints_as_it_parses() {
    for text in ["$", "a.b[0]", "[-1].a", r#"["$"][""]["*"]["a.\"\\"].b"#] {
        assert_eq!(path(text).to_string(), text);
    }
}

#[test]
fn a_value_is_found_with_its_own_spelling() {
    let json = "\u{feff} {\"a\": [{\"b.c\": 12345678901234567890123}, \"x\\ny\"], \"n\": null, \"7\": 1.50}";
    let find = |text: &str| path(text).find(json);
    assert_eq!(find(r#"$.a[0]["b.c"]"#), Some("12345678901234567890123"));
    assert_eq!([find(".a.1"), find("a[-1]")], [Some(r#""x\ny""#); 2]);
    assert_eq!([find("n"), find("[7]")], [Some("null"), Some("1.50")]);
    assert_eq!([find("a[2]"), find("a[-3]"), find("n.x"), find("z")], [None; 4]);
    assert_eq!(path("a").find(r#"{"a": 1"#), None);
}
