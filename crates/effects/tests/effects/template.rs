//! Data stays text, wherever a template puts it.

use chunkmill_effects::{Command, Each, Effect, Error, Http, Value};

use crate::{each, rows};

fn call(effect: impl Into<Effect>, id: impl Into<Value>) -> Result<String, String> {
    each(effect).dry_run(rows([id])).unwrap().remove(0)
}

fn refusal(effect: impl Into<Effect>) -> String {
    let error: Error = each(effect).dry_run(rows([1])).unwrap_err();
    assert!(error.is_usage());
    error.to_string()
}

fn body(template: &str, id: impl Into<Value>) -> String {
    let shown = call(Http::new("http://a.test/").body(template), id).unwrap();
    shown.rsplit_once("\n  ").unwrap().1.into()
}

#[test]
fn a_value_cannot_change_where_a_url_leads() {
    let url = || Http::new("http://a.test/u/{id}?q={id}");
    assert_eq!(
        call(url(), "../é?x=1&#@").unwrap(),
        format!("GET http://a.test/u/{0}?q={0}", "..%2F%C3%A9%3Fx%3D1%26%23%40")
    );
    assert_eq!(call(url(), "%2e%2e").unwrap(), "GET http://a.test/u/%252e%252e?q=%252e%252e");
    for refused in [Value::Null, "".into(), "..".into(), ".".into()] {
        assert!(call(url(), refused).is_err());
    }
    assert!(call(Http::new("http://a.test/u/{id}{id}/x"), ".").is_err());
    assert_eq!(call(Http::new("http://a.test/?q={id}"), "..").unwrap(), "GET http://a.test/?q=..");
    for host in
        ["http://{id}/", "http://a.test{id}", "http://a.test:{id}/", "http:///{id}", "{id}/x", "http:/{id}/"]
    {
        assert!(refusal(Http::new(host)).contains("host"), "{host}");
    }
}

#[test]
fn slashes_and_whole_urls_are_explicit() {
    let path = || Http::new("http://a.test/{+id}");
    assert_eq!(call(path(), "a b/c..d").unwrap(), "GET http://a.test/a%20b/c..d");
    assert!(call(path(), "a/../b").is_err());
    assert_eq!(call(Http::new("{id}"), "https://b.test/x?y=1").unwrap(), "GET https://b.test/x?y=1");
    assert!(call(Http::new("{id}"), "ftp://b.test/x").unwrap_err().contains("http://"));
}

#[test]
fn bodies_are_escaped_for_their_kind() {
    let text = "a\"b\\\n&<";
    let json = body(r#"{"q\"":{"s":"<{id}>","bare":{id},"typed":{id:json}}}"#, text);
    let expected = serde_json::json!({"q\"": {"s": format!("<{text}>"), "bare": text, "typed": text}});
    assert_eq!(serde_json::from_str::<serde_json::Value>(&json).unwrap(), expected);
    assert_eq!(body(r#"[{id:json},"{id}",{}]"#, Value::Json("1.50".into())), r#"[1.50,"1.50",{}]"#);
    assert_eq!(body(r#"[{id:json},"{id}"]"#, Value::Null), r#"[null,""]"#);
    assert_eq!(body("a={id}&b=1", "x&y=2"), "a=x%26y%3D2&b=1");
    assert_eq!(body("<a>{id}</a>", "</a>"), "<a>&#60;/a&#62;</a>");
    assert_eq!(body("{id}", "a\"b"), "a\"b");
}

#[test]
fn a_line_break_in_a_header_fails_the_row() {
    let http = || Http::new("http://a.test/").header("X-Id", "n {id}");
    assert_eq!(call(http(), "é").unwrap(), "GET http://a.test/\n  x-id: n é");
    assert!(call(http(), "1\r\nX-Admin: yes").unwrap_err().contains("line break"));
}

#[test]
fn braces_around_anything_but_a_name_are_literal() {
    let command = Command::new(["echo", "{print $1}", "${HOME}", "a{3}{}", "{{id}}", "{ID}", "{"]);
    assert_eq!(call(command, "it's").unwrap(), r"echo '{print $1}' '${HOME}' 'a{3}{}' '{id}' 'it'\''s' '{'");
}

#[test]
fn mistakes_are_usage_errors() {
    assert!(refusal(Http::new("http://a.test/{idd}")).contains("did you mean {id}?"));
    assert!(refusal(Http::new("http://a.test/").body(r#"{"a": {name:json}}"#)).contains("'name'"));
    assert!(refusal(Http::new("http://a.test/").header("A", "${PATH}")).contains("{env:PATH}"));
    assert!(refusal(Http::new("http://a.test/").header("A", "{env:CHUNKMILL_UNSET}")).contains("not set"));
    assert!(refusal(Http::new("http://{env:PATH}/")).contains("host"));
    assert!(refusal(Command::new(["echo", "{env:PATH}"])).contains("only in a request"));
    assert!(refusal(Http::new("a.test")).contains("http://"));
    assert!(refusal(Command::new(["{id}"])).contains("program"));
    assert!(refusal(Command::new(["chunkmill-no-such-program"])).contains("cannot find"));
    assert!(Each::new(["id"], Command::new(["true"])).jobs(0).run(rows([1])).is_err());
}

#[test]
fn gnu_parallel_s_placeholders_work_or_are_refused_with_ours() {
    let parts = Command::new(["echo", "{}", "{.}", "{/}", "{//}", "{/.}", "{#}", "{{}}", "${#}"]);
    assert_eq!(
        call(parts, "a.d/b.tar.gz").unwrap(),
        "echo a.d/b.tar.gz a.d/b.tar b.tar.gz a.d b.tar 1 '{}' '${#}'"
    );
    let named = Command::new(["echo", "{id:noext}", "{id:basename}", "{id:dirname}", "{id:stem}", "{.}"]);
    assert_eq!(call(named, ".rc").unwrap(), "echo .rc .rc . .rc .rc");
    assert_eq!(call(Http::new("http://a.test/{}"), "a/b").unwrap(), "GET http://a.test/a%2Fb");

    for (words, advice) in [
        (&["echo", "{1/}"][..], "as in {id:basename}"),
        (&["cp", "{id}", "out/{}"], "as in {id}"),
        (&["echo", "{%}"], "{#}"),
        (&["echo", "{= s/a/b/ =}"], "SELECT"),
        (&["echo", ":::", "a"], "pipe them in"),
        (&["sh", "-c", "echo {}"], "sh {id}"),
        (&["sh", "-c", "echo {@row}"], "sh {@row}"),
    ] {
        assert!(refusal(Command::new(words.iter().copied())).contains(advice), "{words:?}");
    }
    assert!(refusal(Command::new(["wc", "-c"]).needs_placeholder(true)).contains("as in {id}"));
    let two_columns = Each::new(["a", "b"], Command::new(["echo", "{}"])).dry_run(Vec::<[Value; 2]>::new());
    assert!(two_columns.unwrap_err().to_string().contains("the input has a, b"));
}
