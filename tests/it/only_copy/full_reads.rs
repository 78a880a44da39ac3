//! A full read changes nothing until it has read all, and one that cannot finish is given up.

use crate::choosing::stored;
use crate::support::lake::{lines, model};
use crate::support::{Scene, Table, folder, on_each_target};

/// Three folders with a row each.
fn loaded(s: &Scene) -> Table {
    let t = Table::plain();
    for (n, name) in (1..).zip(["a", "b", "c"]) {
        s.lake.add(n, &t, &[t.upsert(n.into(), 1, &[name])]);
    }
    s.sync();
    t
}

#[test]
fn reload_deletes_no_row_of_a_folder_that_has_gone_from_the_middle() {
    for line in [
        "reload t",
        "reload t --yes",
        "reload t --force",
        "verify --repair",
    ] {
        on_each_target(|s| {
            let t = loaded(s);
            s.lake.remove(&folder(2));
            s.command(&Vec::from_iter(line.split(' ')))
                .output()
                .unwrap();
            s.lake.add(4, &t, &[t.upsert(4, 1, &["d"])]);
            s.sync();
            assert_eq!(s.live("t", "name"), ["a", "b", "c", "d"], "{line}");
        });
    }
}

#[test]
fn read_of_another_source_leaves_no_version_in_the_history() {
    on_each_target(|s| {
        s.configure("history = true");
        let t = loaded(s);
        let other = crate::support::Lake {
            root: s.path("other"),
        };
        other.add(1, &t, &[7, 8, 9].map(|n| t.upsert(n, 1, &["foreign"])));
        s.run("reload t --source other --batch-rows 1 --time-budget 0", 0);
        assert_eq!(stored(s, "t_history", "name"), ["a", "b", "c"]);
        s.lake.add(4, &t, &[t.upsert(4, 1, &["d"])]);
        s.sync().says(&["given up"]);
        assert_eq!(stored(s, "t_history", "name"), ["a", "b", "c", "d"]);
        assert_eq!(s.state("t")["state"], "ok");
    });
}

#[test]
fn read_that_meets_a_damaged_file_is_given_up_and_the_table_goes_on() {
    on_each_target(|s| {
        let t = loaded(s);
        s.lake
            .write(&format!("{}/t/2026.csv", folder(2)), "too,few\r\n");
        s.run("reload t", 1).says(&["given up"]);
        s.lake.add(4, &t, &[t.upsert(4, 1, &["d"])]);
        s.sync();
        assert_eq!(s.live("t", "name"), ["a", "b", "c", "d"]);
    });
}

#[test]
fn automatic_reload_that_finds_over_half_of_the_rows_gone_waits_for_consent() {
    on_each_target(|s| {
        s.configure("on_reexport = 'reload'");
        let t = Table::plain().exported(Some(1000));
        s.lake
            .add(1, &t, &[1, 2, 3].map(|n| t.upsert(n, 1, &["old"])));
        s.sync();
        s.lake
            .add(3, &t.exported(Some(2800)), &[t.upsert(1, 2, &["new"])]);
        for _ in 0..2 {
            s.run("sync", 2).says(&[
                "lacks 2 live rows of the table's 3",
                "`tidemark sync --table t --yes`",
            ]);
            assert_eq!(
                (s.live("t", "name").len(), &*s.state("t")["state"]),
                (3, "stopped")
            );
        }
        s.run("sync --table t --yes", 0);
        assert_eq!(s.live("t", "name"), ["new"]);
    });
}

#[test]
fn force_says_what_it_has_accepted() {
    let s = Scene::sqlite();
    loaded(&s);
    s.lake.remove(&folder(1));
    s.run("reload t --force", 0).says(&["--force accepts that"]);
}

#[test]
fn reload_from_a_later_folder_deletes_no_row_that_the_lake_has_lost_without_consent() {
    on_each_target(|s| {
        loaded(s);
        s.lake.remove(&folder(1));
        for force in ["", "--force"] {
            s.run(&format!("reload t --from {} {force}", folder(2)), 2)
                .says(&["lacks 1 live row"]);
        }
        s.run(&format!("reload t --from {} --detach", folder(2)), 0);
        s.run("reload t", 2);
        s.sync();
        assert_eq!(s.live("t", "name"), ["a", "b", "c"]);
    });
}

#[test]
fn file_that_was_emptied_counts_as_lost() {
    let s = Scene::sqlite();
    loaded(&s);
    s.lake.write(&format!("{}/t/2026.csv", folder(2)), "");
    s.run("reload t", 1).says(&["given up"]);
    s.run("forget t --drop", 2);
    s.command(&["verify", "--repair"]).output().unwrap();
    assert_eq!(s.live("t", "name"), ["a", "b", "c"]);
}

#[test]
fn new_export_leaves_the_history_its_values_of_a_column_that_the_source_has_lost() {
    on_each_target(|s| {
        s.configure("history = true\non_reexport = 'reload'");
        let old = Table::plain().with("note:string").exported(Some(1000));
        s.lake
            .add(1, &old, &[old.upsert(1, 1, &["a", "only copy"])]);
        s.lake.add(2, &old, &[]);
        s.sync();
        s.lake.remove(&folder(1));
        let new = Table::plain().exported(Some(2800));
        s.lake.add(3, &new, &[new.upsert(1, 1, &["a"])]);
        s.sync();
        s.run("reload t", 0);
        assert_eq!(stored(s, "t_history", "note"), ["only copy"]);
    });
}

#[test]
fn consent_to_a_read_that_has_waited_deletes_no_row_that_the_source_has_again() {
    let (s, t) = (Scene::sqlite(), Table::plain());
    s.configure("strategy = 'truncate-and-load'");
    s.lake.write("model.json", model(&[&t]));
    let export = |rows: u64| {
        let rows = Vec::from_iter((1..=rows).map(|n| t.upsert(n, 1, &["a"])));
        s.lake.write("t/2026.csv", lines(&rows));
    };
    export(4);
    s.sync();
    let before = s.rows("t");
    export(1);
    s.run("sync", 2);
    export(4);
    s.run("sync --yes", 0);
    assert_eq!(s.rows("t"), before);
}
