//! `init` and `tables`, and the settings file of the manual.

use serde_json::json;

use super::{KEY, ledger, put};
use crate::support::{Scene, Table};

#[test]
fn init_writes_a_file_that_works_and_never_replaces_one() {
    let s = Scene::sqlite();
    s.lake.add(
        1,
        &ledger(),
        &[put(1, 1, &["a", "usmf"]), put(2, 1, &["b", "demf"])],
    );
    s.run("init --target Server=s;User=u;Password=p", 2);
    s.run("init --companies usmf --history", 0);
    s.run("init", 2).says(&["left as it is"]);
    s.sync();
    assert!(s.live("t", "name") == ["a"] && s.has_table("t_history"));
}

#[test]
fn every_example_that_init_writes_is_a_setting() {
    let s = Scene::sqlite();
    s.run("init", 0);
    let written = std::fs::read_to_string(s.path("tidemark.toml")).unwrap();
    let examples = written.lines().filter_map(|line| line.strip_prefix("# "));
    let examples: Vec<_> = examples
        .filter(|line| line.contains(" = ") || line.starts_with('['))
        .collect();
    assert!(examples.len() > 15, "{examples:?}");
    s.configure(examples.join("\n"));
    s.lake.add(1, &ledger(), &[]);
    s.run("tables", 0);
}

#[test]
fn tables_lists_the_source_and_the_columns_of_one() {
    let s = Scene::sqlite();
    let (t, other) = (ledger(), Table::new("other", &["n:int64"]));
    s.lake
        .folder(1, &[&t, &other], &[("t/1.csv", &[put(1, 1, &["a"])])]);
    s.configure("tables = ['t']\n[mask]\nname = 'null'\n[table.t]\nexclude_columns = ['qty']");
    s.run("tables", 0);
    assert!(!s.path("target.db").exists());
    s.sync();
    assert_eq!(
        s.run("tables --json", 0).json()["tables"],
        json!([
            {"name": "other", "profile": null, "selected": false, "state": null, "rows": null},
            {"name": "t", "profile": null, "selected": true, "state": "ok", "rows": 1},
        ])
    );
    let columns = &s.run("tables T --json --target Server=localhost", 0).json()["columns"];
    assert_eq!(
        [&columns[3], &columns[5]],
        [
            &json!({"name": "name", "selected": true, "source_type": "string(20)", "sql_type": "nvarchar(20)", "mask": "null"}),
            &json!({"name": "qty", "selected": false, "source_type": "int64", "sql_type": null, "mask": null}),
        ]
    );
    s.run("tables other", 0).says(&["int64"]);
    s.run("tables othr", 2).says(&["Did you mean `other`?"]);
}

#[test]
fn settings_file_of_the_manual_works_on_the_sample() {
    let page = include_str!("../../../docs/reference/restrictions.md");
    let (_, rest) = page.split_once("```toml\n").unwrap();
    let mut s = Scene::sqlite();
    s.configure(rest.split("```").next().unwrap());
    s.set(
        "TIDEMARK_SOURCE",
        concat!(env!("CARGO_MANIFEST_DIR"), "/sample"),
    );
    s.set("TIDEMARK_MASK_KEY", KEY);
    assert!(!s.sync().said.contains("warning"));
    assert!(
        s.live("contact", "emailaddress1")
            .iter()
            .any(|email| email.len() == 64)
    );
    s.run("verify", 0);
}
