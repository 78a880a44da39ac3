//! What is wrong with one table of a group, or is allowed for it, is not so for the others.

use super::{GROUP, counts, group, order, tables};
use crate::support::lake::present_folder;
use crate::support::{Scene, folder, on_each_target};
use crate::views::export;

/// A line with too few cells in the table's file of folder 2. Returns the file's path and sound text.
fn break_file(s: &Scene, table: &str) -> (String, String) {
    let path = format!("{}/{table}/1.csv", folder(2));
    let sound = std::fs::read_to_string(s.lake.root.join(&path)).unwrap();
    s.lake.write(&path, format!("{sound}too,few\r\n"));
    (path, sound)
}

fn with_two_orders(s: &Scene) {
    s.configure(GROUP);
    order(s, 1, 2);
    s.sync();
    order(s, 2, 2);
}

fn states(s: &Scene) -> [String; 2] {
    ["head", "line"].map(|table| s.state(table)["state"].clone())
}

#[test]
fn table_whose_file_is_mended_waits_when_another_one_stops() {
    on_each_target(|s| {
        with_two_orders(s);
        for (broken, expected) in [
            ("line", ["waiting", "stopped"]),
            ("head", ["stopped", "waiting"]),
        ] {
            let (path, sound) = break_file(s, broken);
            s.run("sync", 1).says(&[&format!("waits for `{broken}`")]);
            assert_eq!(states(s), expected);
            s.lake.write(&path, sound);
        }
        s.sync();
        assert_eq!(counts(s), [2, 4, 2]);
    });
}

#[test]
fn stop_is_still_shown_while_the_group_waits_for_the_export() {
    on_each_target(|s| {
        let now = present_folder();
        s.configure(GROUP);
        order(s, now - 2, 2);
        s.sync();
        order(s, now - 1, 2);
        let path = format!("{}/line/1.csv", folder(now - 1));
        s.lake.write(&path, "too,few\r\n");
        s.run("sync", 1);
        s.lake.remove(&format!("{}/model.json", folder(now - 1)));
        s.run("sync", 1).says(&["waits for the export"]);
        assert_eq!(states(s), ["waiting", "stopped"]);
    });
}

#[test]
fn restore_is_noted_for_every_table_before_the_export_hides_it() {
    on_each_target(|s| {
        with_two_orders(s);
        s.sync();
        s.lake.remove(&folder(2));
        s.lake.open(2);
        s.run("sync", 1);
        s.lake.remove(&folder(1));
        (3..5).for_each(|folder| order(s, folder, 2));
        s.run("sync", 1);
        let gaps = s.query(&format!(
            "SELECT table_name FROM {{rep}}gaps WHERE schema_name = '{}' AND kind = 'new_export'",
            s.schema
        ));
        assert_eq!(gaps.len(), 3);
    });
}

#[test]
fn yes_for_one_table_deletes_nothing_of_another() {
    for command in ["sync --table head --yes", "reload head --force --yes"] {
        on_each_target(|s| {
            s.configure(GROUP);
            let [head, line, _] = tables().map(|it| it.exported(Some(1000)));
            let rows = Vec::from_iter((1..5).map(|n| head.upsert(n, 1, &["1"])));
            export(s, 1, &[(&head, &rows), (&line, &rows)]);
            s.sync();
            let again = line.exported(Some(1900));
            export(s, 2, &[(&head, &[]), (&again, &rows[..1])]);
            s.run(command, 2).says(&["consent is needed"]);
            assert_eq!(s.live("line", "n").len(), 4);
            s.run("sync --table line --yes", 0);
            assert_eq!(s.live("line", "n").len(), 1);
        });
    }
}

#[test]
fn yes_for_one_table_gives_another_no_narrower_filter() {
    on_each_target(|s| {
        with_two_orders(s);
        s.sync();
        s.configure(format!("{GROUP}\n[table.line]\nwhere = 'n = 2'"));
        for command in ["sync --table head", "sync --table head --yes"] {
            s.run(command, 1).says(&["run `tidemark sync --yes`"]);
            assert_eq!(counts(s), [2, 4, 2]);
        }
        s.sync_with_consent();
        assert_eq!(counts(s), [2, 2, 2]);
    });
}

#[test]
fn group_is_not_whole_once_it_moves_on_without_a_table_that_has_left_the_export() {
    on_each_target(|s| {
        s.configure(format!("after_sync = 'SELECT 1'\n{GROUP}"));
        order(s, 1, 2);
        s.sync();
        let [head, _, other] = tables();
        export(
            s,
            2,
            &[(&head, &[head.upsert(2, 2, &["2"])]), (&other, &[])],
        );
        s.sync();
        export(s, 3, &[(&head, &[]), (&other, &[])]);
        s.run("sync", 1).says(&["no longer has this table"]);
        assert_eq!(group(s)["is_whole"], "0");
        export(
            s,
            4,
            &[(&head, &[head.upsert(2, 3, &["3"])]), (&other, &[])],
        );

        s.run("sync", 1).says(&["no longer has this table"]);
        assert_eq!((counts(s)[0], &*group(s)["is_whole"]), (2, "0"));
        let runs = s.query(&format!(
            "SELECT 1 AS n FROM {{rep}}group_runs WHERE schema_key = '{}'",
            s.schema
        ));
        assert_eq!(runs.len(), 2);
        let idle = s.run("sync --json", 1).json();
        let is_head = |table: &serde_json::Value| table["name"] == "head";
        assert!(!idle["tables"].as_array().unwrap().iter().any(is_head));
        order(s, 5, 2);
        s.sync();
        assert_eq!(group(s)["is_whole"], "1");
    });
}
