//! `reload` reads a table afresh, and applies only the differences.

mod erase;
mod lakes;

use crate::operate::{abc, first_table, follow_remedy, news};
use crate::support::{Scene, Table, folder, key, on_each_target};

#[test]
fn unchanged_rows_keep_their_stamps_and_the_users_index_and_view_survive() {
    on_each_target(|s| {
        let t = abc(s);
        s.query("CREATE INDEX mine ON {s}t (name)");
        s.query("CREATE VIEW {s}my_view AS SELECT name FROM {s}t");
        s.query("UPDATE {s}t SET name = 'wrong' WHERE name = 'b'");
        let before = s.rows("t");
        let report = first_table(s, "reload T", 0);
        assert_eq!(
            [&report["inserted"], &report["updated"], &report["deleted"]],
            [0, 1, 0]
        );
        let after = s.rows("t");
        assert_eq!(
            [&after[&key(1)], &after[&key(3)]],
            [&before[&key(1)], &before[&key(3)]]
        );
        assert_eq!(
            after[&key(2)]["_created_utc"],
            before[&key(2)]["_created_utc"]
        );
        assert!(after[&key(2)]["_updated_utc"] > before[&key(2)]["_updated_utc"]);
        assert_eq!(
            s.query("SELECT name FROM {s}my_view WHERE name = 'b'")
                .len(),
            1
        );
        s.query(if s.is_sql_server() {
            "DROP INDEX mine ON {s}t"
        } else {
            "DROP INDEX mine"
        });
        s.lake.add(2, &t, &[t.upsert(4, 1, &["d"])]);
        s.sync();
        assert_eq!(s.live("t", "name"), ["a", "b", "c", "d"]);
    });
}

#[test]
fn reload_in_single_batches_touches_nothing_until_all_is_read_and_deletes_last() {
    on_each_target(|s| {
        let t = abc(s);
        s.lake.add(
            1,
            &t,
            &[
                t.upsert(2, 1, &["B"]),
                t.upsert(3, 5, &["c"]),
                t.upsert(4, 1, &["D"]),
            ],
        );
        s.set("TIDEMARK_BATCH_ROWS", 2);
        s.set("TIDEMARK_TIME_BUDGET", 0);
        s.run("reload t", 0).says(&["Work is left"]);
        assert_eq!(
            first_table(s, "status", 0)["pending"],
            "a full read, 2 records so far"
        );
        let mut seen = vec![s.live("t", "name").concat()];
        while s.state("t")["state"] != "ok" {
            s.sync();
            seen.push(s.live("t", "name").concat());
            assert!(seen.len() < 20, "{seen:?}");
        }
        assert_eq!(seen[..2], ["abc", "abc"]);
        seen.dedup();
        assert_eq!(seen, ["abc", "aBc", "aBcD", "BcD"]);
        assert_eq!(s.state("t")["row_count"], "3");
    });
}

#[test]
fn detached_reload_of_all_tables_is_done_by_the_next_sync_with_what_came_since() {
    on_each_target(|s| {
        let (t, u) = (Table::plain(), Table::new("u", &["name:string"]));
        let row = [t.upsert(1, 1, &["a"])];
        s.lake
            .folder(1, &[&t, &u], &[("t/1.csv", &row), ("u/1.csv", &row)]);
        s.sync();
        s.query("DELETE FROM {s}t");
        s.query("DELETE FROM {s}u");
        let report = s.run("reload --all --detach --json", 0).json();
        assert!(
            report["work_left"] == true && report["tables"][1]["work_left"] == true,
            "{report}"
        );
        s.run("reload t --detach", 0).says(&["starts over"]);
        s.run("verify t", 1).says(&["in the middle of a read"]);
        assert!(s.rows("t").is_empty());
        s.lake
            .folder(2, &[&t, &u], &[("u/1.csv", &[u.upsert(2, 1, &["b"])])]);
        s.sync();
        assert_eq!(
            [s.live("t", "name").concat(), s.live("u", "name").concat()],
            ["a", "ab"]
        );
        s.run("sync", 0).says(&["Nothing new"]);
    });
}

#[test]
fn restored_environment_is_followed_down_to_lower_versions_and_past_tombstones() {
    for mode in ["soft", "hard"] {
        on_each_target(|s| {
            s.set("TIDEMARK_DELETE_MODE", mode);
            let t = abc(s);
            s.lake.add(
                2,
                &t,
                &[
                    t.upsert(1, 90, &["later"]),
                    t.delete(2, 91),
                    t.upsert(4, 92, &["d"]),
                    t.delete(5, 93),
                ],
            );
            s.sync();
            news(s);
            s.lake.remove(&folder(2));
            s.lake.remove(&folder(3));
            s.lake.open(2);
            let error = first_table(s, "sync", 1)["error"].take();
            assert_eq!(error["kind"], "reinitialised");
            follow_remedy(s, &error);
            assert_eq!(s.live("t", "name"), ["a", "b", "c"]);
            assert_eq!(
                news(s),
                [("delete", 4), ("upsert", 1), ("upsert", 2)]
                    .map(|(op, n)| (op.to_owned(), key(n)))
            );
            s.lake
                .add(2, &t, &[1, 4, 5].map(|n| t.upsert(n, 6, &["new"])));
            s.sync();
            assert_eq!(s.live("t", "name"), ["new", "b", "c", "new", "new"]);
        });
    }
}

#[test]
fn folder_of_the_same_name_needs_consent_unless_the_first_has_moved() {
    on_each_target(|s| {
        let (t, first) = (abc(s), s.lake.root.clone());
        s.lake.root = s.path("test/lake");
        s.lake.add(1, &t, &[t.upsert(1, 1, &["x"])]);
        s.lake.add(2, &t, &[t.upsert(2, 9, &["y"])]);
        s.set("TIDEMARK_SOURCE", "test/lake");
        for (command, code) in [
            ("sync", 2),
            ("reload t", 2),
            ("verify --repair", 1),
            ("forget t --drop", 2),
        ] {
            s.run(command, code)
                .says(&["as if that were the same export"]);
            assert_eq!(s.live("t", "name").concat(), "abc");
        }
        let new = Table::new("new", &["name:string"]);
        s.lake.folder(3, &[&t, &new], &[]);
        s.run("sync --table new", 2);
        assert!(!s.has_table("new"));
        std::fs::create_dir(s.path("moved")).unwrap();
        std::fs::rename(first, s.path("moved/lake")).unwrap();
        s.set("TIDEMARK_SOURCE", "moved/lake");
        s.sync();
        s.set("TIDEMARK_SOURCE", "test/lake");
        s.sync_with_consent();
        assert_eq!(s.live("t", "name").concat(), "ayc");
    });
}

#[test]
fn link_that_is_pointed_at_a_folder_of_the_same_name_needs_consent() {
    let mut s = Scene::sqlite();
    let (t, link) = (abc(&s), s.path("link"));
    s.set("TIDEMARK_SOURCE", "link");
    std::os::unix::fs::symlink(&s.lake.root, &link).unwrap();
    s.sync();
    s.lake.root = s.path("test/lake");
    s.lake.add(2, &t, &[t.upsert(2, 9, &["y"])]);
    std::fs::remove_file(&link).unwrap();
    std::os::unix::fs::symlink(&s.lake.root, &link).unwrap();
    s.run("sync", 2).says(&["as if that were the same export"]);
}

#[test]
fn truncate_and_load_on_a_purged_lake_names_the_strategy() {
    on_each_target(|s| {
        let t = abc(s);
        s.lake.add(2, &t, &[t.upsert(2, 9, &["y"])]);
        s.lake.remove(&folder(1));
        s.configure("strategy = 'truncate-and-load'");
        s.run("sync", 1).says(&["Take `strategy` out"]);
        s.run("status", 1).says(&["it is stopped"]);
        s.configure("");
        s.sync();
        assert_eq!(s.live("t", "name").concat(), "ayc");
    });
}

#[test]
fn another_source_is_refused_until_the_table_is_reloaded() {
    on_each_target(|s| {
        let t = abc(s);
        s.lake.root = s.path("other");
        s.lake.add(1, &t, &[t.upsert(1, 1, &["x"])]);
        s.set("TIDEMARK_SOURCE", "other");
        for command in ["status", "plan", "verify --repair", "doctor"] {
            s.run(command, 1)
                .says(&["folder lake", "folder other", "tidemark reload t"]);
        }
        let error = first_table(s, "sync", 1)["error"].take();
        assert_eq!(
            (&error["kind"], s.live("t", "name").concat()),
            (&"other_source".into(), "abc".into())
        );
        assert!(
            error["remedy"]
                .as_str()
                .unwrap()
                .contains("`tidemark reload t`")
        );
        s.run("reload t", 2)
            .says(&["lacks 3 live rows", "repeat the `reload` with `--yes`"]);
        assert_eq!(s.live("t", "name").concat(), "abc");
        s.run("reload t --yes", 0);
        assert_eq!(s.live("t", "name"), ["x"]);
        s.sync();
        s.run("sync --source lake", 1).says(&["other_source"]);
    });
}

#[test]
fn dropped_column_or_table_stops_the_sync_and_a_reload_makes_it_again() {
    on_each_target(|s| {
        let t = abc(s);
        for (n, damage) in [
            (2, "ALTER TABLE {s}t DROP COLUMN name"),
            (3, "DROP TABLE {s}t"),
        ] {
            s.query(damage);
            s.lake
                .add(n, &t, &[t.upsert(3, 10 + i64::from(n), &[&n.to_string()])]);
            let error = first_table(s, "sync", 1)["error"].take();
            assert_eq!(error["kind"], "schema");
            follow_remedy(s, &error);
            assert_eq!(s.live("t", "name"), ["a", "b", &n.to_string()]);
            assert_eq!(
                [&s.state("t")["state"], &s.state("t")["row_count"]],
                ["ok", "3"]
            );
        }
    });
}
