//! `chunkmill stats`

use std::io::Read;

use nix::pty::{Winsize, openpty};
use serde_json::Value;

use crate::harness::{Folder, lines};
use crate::load::sales;

const HEADER: &str =
    "column_name,column_type,count,nulls,distinct,min,max,mean,stddev,p25,median,p75,top,approximate";

fn profiles(folder: &Folder, args: &[&str]) -> Vec<Value> {
    let text = folder.run(&[&["stats", "--format", "jsonl"], args].concat()).ok();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn few_values_are_described_exactly() {
    let folder = Folder::with([(
        "a.csv",
        "n,word,day,none\n1,b,2024-01-02,\n3,a,2024-01-01,\n5,b,2024-01-02,\n,,,\n,b,,\n",
    )]);
    let expected = [
        HEADER,
        "n,integer,3,1,3,1,5,3.0,2.0,2.0,3.0,4.0,1,false",
        "word,text,4,0,2,a,b,,,,,,b,false",
        "day,date,3,1,2,2024-01-01,2024-01-02,,,,,,2024-01-02,false",
        "none,null,0,4,0,,,,,,,,,false",
    ];
    assert_eq!(folder.run(&["stats", "a.csv"]).ok().lines().collect::<Vec<_>>(), expected);
}

#[test]
fn groups_come_sorted_with_their_columns_in_the_order_given() {
    let folder = Folder::with([("a.csv", "count,x,y\nb,1,2\na,3,4\n,5,6\nb,7,8\n")]);
    let text = folder.run(&["stats", "a.csv", "--by", "COUNT", "--select", "y,x"]).ok();
    let starts: Vec<_> =
        text.lines().map(|line| line.split(',').take(4).collect::<Vec<_>>().join(",")).collect();
    let rows = "a,y,integer,1 a,x,integer,1 b,y,integer,2 b,x,integer,2 ,y,integer,1 ,x,integer,1";
    assert_eq!(starts.join(" "), format!("by_count,column_name,column_type,count {rows}"));
    assert_eq!(profiles(&folder, &["a.csv", "--by", "filename"])[2]["filename"], "a.csv");
    folder.run(&["stats", "a.csv", "--select", "cuont"]).ends(1, &["did you mean count"]);
    assert_eq!(
        folder.run(&["stats", "SELECT * FROM 'a.csv' WHERE x < 0", "--by", "x"]).ok(),
        format!("x,{HEADER}\n")
    );
}

#[test]
fn many_values_are_estimated_closely_on_any_number_of_threads() {
    let folder = Folder::with([("a.csv", sales(0..100_000))]);
    for threads in ["1", "3"] {
        let [id, units] = &profiles(&folder, &["a.csv", "--select", "id,units", "--threads", threads])[..]
        else {
            panic!()
        };
        let is_near =
            |field: &str, truth: f64, error: f64| (id[field].as_f64().unwrap() / truth - 1.0).abs() <= error;
        assert!(id["approximate"] == true && id["count"] == 100_000 && id["max"] == "99999", "{id}");
        assert!(
            is_near("distinct", 1e5, 0.03)
                && is_near("median", 5e4, 0.01)
                && is_near("mean", 49_999.5, 1e-12),
            "{id}"
        );
        assert!(
            units["approximate"] == false && units["distinct"] == 13 && units["median"] == 6.0,
            "{units}"
        );
    }
}

#[test]
fn a_group_is_profiled_as_its_rows_are_alone() {
    let folder = Folder::with([("a.csv", sales(0..100_000))]);
    let alone = profiles(&folder, &["SELECT units FROM 'a.csv' WHERE store = 's3'"]);
    for threads in ["1", "3"] {
        let groups =
            profiles(&folder, &["a.csv", "--by", "store", "--select", "units", "--threads", threads]);
        assert_eq!((groups.len(), &groups[3]["store"]), (10, &"s3".into()));
        for field in ["count", "distinct", "max", "median", "top"] {
            assert_eq!(groups[3][field], alone[0][field], "{field}");
        }
    }
}

#[test]
fn nested_fields_are_columns_even_if_they_come_late() {
    let early = lines(20_000, |id| format!(r#"{{"who":{{"id":{id}}}}}"#));
    let folder = Folder::with([("a.jsonl", early + r#"{"who":{"id":0.5,"age":3}}"#)]);
    let all = profiles(&folder, &["a.jsonl"]);
    let summary: Vec<_> =
        all.iter().map(|it| format!("{} {} {}", it["column_name"], it["column_type"], it["count"])).collect();
    assert_eq!(summary, [r#""who.id" "float" 20001"#, r#""who.age" "integer" 1"#]);
    assert_eq!(profiles(&folder, &["a.jsonl", "--select", "who.age"]), all[1..]);
}

#[test]
fn a_terminal_gets_histograms_and_every_figure_within_its_width() {
    let folder = Folder::with([("a.csv", sales(0..1000))]);
    for ws_col in [60, 200] {
        let terminal = openpty(&Winsize { ws_row: 24, ws_col, ws_xpixel: 0, ws_ypixel: 0 }, None).unwrap();
        assert!(
            folder
                .command(&["stats", "a.csv", "--select", "units"])
                .stdout(terminal.slave.try_clone().unwrap())
                .status()
                .unwrap()
                .success()
        );
        std::io::Write::write_all(&mut std::fs::File::from(terminal.slave), b"\0").unwrap();
        let bytes = std::io::BufReader::new(std::fs::File::from(terminal.master)).bytes().map(Result::unwrap);
        let text = String::from_utf8(bytes.take_while(|&byte| byte != 0).collect()).unwrap();
        assert!(text.lines().all(|line| line.chars().count() <= ws_col.into()), "{text}");
        assert!(
            ["█████████████", "distinct", "5.994", "p75", "top"].iter().all(|part| text.contains(part)),
            "{text}"
        );
    }
}

#[test]
fn the_plot_has_a_panel_for_each_column_and_keeps_text_as_text() {
    let folder = Folder::with([(
        "a.csv",
        "n,same,word,day,none,wild\n1,2.5,<b>&,2024-01-01,,inf\n2,2.5,x,2024-03-01,,1\n",
    )]);
    folder.run(&["stats", "a.csv", "--plot", "a.png"]).ends(2, &[".svg"]);
    assert!(folder.run(&["stats", "a.csv", "--plot", "a.svg"]).ok().starts_with(HEADER));
    let svg = folder.read("a.svg");
    assert!(
        ["same", "&lt;b&gt;&amp;", "2024-03-01", "no values", "no finite range"]
            .iter()
            .all(|it| svg.contains(it)),
        "{svg}"
    );
}

#[test]
fn models_take_the_place_of_the_profile() {
    let rows = "g,a,b,y,note\np,0,0,1,x\np,1,0,3,x\np,0,1,0,x\np,1,1,2,x\np,,7,7,x\nq,2,4,8,x\n";
    let folder = Folder::with([("t.csv", rows)]);
    let table = |flags: &[&str], columns: &str| {
        folder.write("o.csv", folder.run_with_stdin(&[&["stats", "-"], flags].concat(), rows).ok());
        folder.sql(&format!("SELECT {columns} FROM 'o.csv'")).split_once('\n').unwrap().1.to_owned()
    };
    assert_eq!(
        table(&["--correlations", "--by", "g"], "g, column_name, count, round(a, 3) + 0, round(y, 3)"),
        "p,a,4,1.0,0.894\np,b,4,0.0,-0.447\np,y,4,0.894,1.0\nq,a,1,,\nq,b,1,,\nq,y,1,,\n"
    );
    assert_eq!(table(&["--covariances", "--select", "A"], "round(a, 9)"), "0.7\n");
    assert_eq!(
        table(&["--regress", "y", "--by", "g"], "term, round(coefficient, 9), count"),
        "intercept,1.0,4\na,2.0,4\nb,-1.0,4\nintercept,,1\na,,1\nb,,1\n"
    );
    assert_eq!(
        table(&["--regress", "y", "--ridge", "1.2", "--select", "a"], "round(coefficient, 9)"),
        "0.84\n2.45\n"
    );
    assert_eq!(table(&["--weight", "a", "--select", "y"], "count, weight, mean, median"), "3,4.0,5.25,3.0\n");
    assert_eq!(table(&["--decay", "1", "--select", "y"], "mean"), "8.0\n");
    assert_eq!(table(&["--robust", "--select", "y"], "median, mad, geomean"), "2.5,2.0,0.0\n");

    folder.run(&["stats", "t.csv", "--correlations", "--plot", "c.svg"]).ends(0, &["not numbers: g, note"]);
    assert_eq!(folder.read("c.svg").matches("\n1.00\n").count(), 3);
    assert!(folder.run(&["stats", "t.csv", "--robust", "--by", "filename"]).ok().contains("t.csv,y,6,2.5,"));
    assert!(!folder.run(&["stats", "t.csv", "--regress", "z"]).stderr.contains("SELECT"));
    folder.run(&["stats", "t.csv", "--robust", "--plot", "c.svg"]).ends(2, &["--correlations"]);
}
