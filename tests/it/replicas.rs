//! Table replicas, appended to or rewritten in place, and truncate-and-load.

use serde_json::json;

use crate::support::blobs::Blobs;
use crate::support::db::NULL;
use crate::support::lake::{lines, model};
use crate::support::{Scene, Table, key, on_each_target};

fn replica(s: &Scene, table: Table) -> Table {
    s.lake.write("model.json", model(&[&table]));
    table
}

/// Such a replica has no `IsDelete`.
fn in_place(s: &Scene) -> Table {
    let mut table = Table::plain();
    table.columns.pop();
    replica(s, table)
}

/// Writes a file with one row for each key's number and name.
fn write(s: &Scene, table: &Table, file: &str, rows: &[(u64, &str)]) {
    let rows: Vec<_> = rows
        .iter()
        .map(|(n, name)| table.upsert(*n, 1, &[name]))
        .collect();
    s.lake.write(&format!("t/{file}"), lines(&rows));
}

fn append(s: &Scene, text: &str) {
    let before = std::fs::read_to_string(s.lake.root.join("t/2026.csv")).unwrap_or_default();
    s.lake.write("t/2026.csv", before + text);
}

fn has_no_work(s: &Scene) -> bool {
    s.run("sync --json", 0).json()["tables"] == json!([])
}

#[test]
fn append_only_replica_is_read_onward_from_the_last_whole_row() {
    for (mode, stored) in [("soft", 3), ("hard", 2)] {
        on_each_target(|s| {
            let t = replica(s, Table::plain());
            s.set("TIDEMARK_DELETE_MODE", mode);
            let torn = t.upsert(3, 1, &["two\r\nlines"]);
            let (start, rest) = torn.split_at(torn.find("lines").unwrap());
            append(
                s,
                &(lines(&[t.upsert(1, 1, &["a"]), t.upsert(2, 1, &["b"])]) + start),
            );
            s.sync().says(&["ends within row 3"]);
            assert_eq!(s.live("t", "name"), ["a", "b"]);
            append(
                s,
                &lines(&[rest.into(), t.upsert(1, 2, &["A"]), t.delete(2, 2)]),
            );
            assert_eq!(s.run("sync --json", 0).json()["tables"][0]["records"], 3);
            assert_eq!(s.live("t", "name"), ["A", "two\r\nlines"]);
            assert!(s.rows("t").len() == stored && has_no_work(s));
        });
    }
}

#[test]
fn append_only_file_that_is_rewritten_or_removed_leads_to_a_full_read() {
    on_each_target(|s| {
        let (t, long) = (replica(s, Table::plain()), "x".repeat(400));
        write(s, &t, "2025.csv", &[(9, "z")]);
        write(s, &t, "2026.csv", &[(1, "a"), (2, &long)]);
        s.sync();
        for rows in [
            &[(1, "b"), (2, &*long)][..],
            &[(2, &long), (3, "c"), (4, "d")],
            &[(3, "c")],
        ] {
            write(s, &t, "2026.csv", rows);
            s.sync().says(&["rewritten, not appended to"]);
            assert_eq!(
                s.live("t", "name"),
                rows.iter()
                    .map(|(_, name)| *name)
                    .chain(["z"])
                    .collect::<Vec<_>>()
            );
        }
        s.lake.remove("t/2025.csv");
        s.sync().says(&["2025.csv is gone"]);
        assert_eq!(s.live("t", "name"), ["c"]);
    });
}

#[test]
fn tables_own_model_counts_while_the_root_model_lags() {
    on_each_target(|s| {
        let t = replica(s, Table::plain());
        write(s, &t, "2026.csv", &[(1, "a")]);
        s.sync();
        let wider = t.with("city:string");
        s.lake.write(
            "Microsoft.Athena.TrickleFeedService/t-model.json",
            model(&[&wider]),
        );
        append(s, &lines(&[wider.upsert(2, 1, &["b", "Oslo"])]));
        s.sync();
        assert_eq!(s.live("t", "city"), [NULL, "Oslo"]);
    });
}

#[test]
fn in_place_replica_ends_with_the_active_rows_in_either_mode_and_snapshots_are_ignored() {
    for mode in ["soft", "hard"] {
        on_each_target(|s| {
            let t = in_place(s);
            s.set("TIDEMARK_DELETE_MODE", mode);
            write(s, &t, "2025-12.csv", &[(1, "a")]);
            write(s, &t, "2026-01.csv", &[(2, "b"), (3, "c")]);
            write(s, &t, "Snapshot/2026-01_1767358809.csv", &[(9, "old")]);
            s.sync();
            let idle = s.rows("t").remove(&key(1));
            write(s, &t, "2026-01.csv", &[(3, "C"), (4, "d")]);
            let report = s.run("sync --json", 0).json();
            assert_eq!(
                ["inserted", "updated", "deleted"].map(|count| &report["tables"][0][count]),
                [1, 1, 1]
            );
            assert_eq!(s.live("t", "name"), ["a", "C", "d"]);
            assert_eq!((s.rows("t").len(), s.rows("t").remove(&key(1))), (3, idle));
        });
    }
}

#[test]
fn load_that_fails_or_finds_no_row_leaves_the_table_as_it_was() {
    on_each_target(|s| {
        let t = in_place(s);
        write(s, &t, "2026.csv", &[(1, "a"), (2, "b")]);
        s.sync();
        let before = s.rows("t");
        s.lake.write("t/2026.csv", "");
        s.run("sync", 1).says(&["no row at all", "--force"]);
        assert_eq!(s.rows("t"), before);
        s.lake.write(
            "t/2026.csv",
            lines(&[
                t.upsert(1, 2, &["A"]),
                t.upsert(3, 1, &["passing"]),
                "cut,short".into(),
            ]),
        );
        s.run("sync --batch-rows 1", 1).says(&["t/2026.csv, row 3"]);
        assert_eq!(s.rows("t"), before);
        write(s, &t, "2026.csv", &[(2, "B")]);
        s.sync();
        assert_eq!(s.live("t", "name"), ["B"]);
        s.lake.write("t/2026.csv", "");
        s.run("reload t --force", 0);
        assert!(s.rows("t").is_empty() && has_no_work(s));
    });
}

#[test]
fn unchanged_source_is_not_loaded_again_and_every_sets_how_often_a_changed_one_is() {
    on_each_target(|s| {
        let (t, blobs) = (in_place(s), Blobs::serve(&s.lake.root));
        s.set("TIDEMARK_SOURCE", blobs.url());
        write(s, &t, "2026.csv", &[(1, "a")]);
        s.sync();
        blobs.take_requests();
        assert!(
            has_no_work(s)
                && !blobs
                    .take_requests()
                    .iter()
                    .any(|request| request.ends_with(".csv"))
        );
        write(s, &t, "2026.csv", &[(1, "b")]);
        s.configure("[table.t]\nevery = '8h'");
        s.sync();
        assert!(has_no_work(s) && s.live("t", "name") == ["a"]);
        s.query(&format!(
            "UPDATE {{rep}}tables SET loaded_utc = '2020-01-01T00:00:00' WHERE schema_name = '{}'",
            s.schema
        ));
        s.sync();
        assert_eq!(s.live("t", "name"), ["b"]);
    });
}

#[test]
fn both_kinds_resume_batch_by_batch_and_readers_never_see_an_empty_table() {
    for appended in [true, false] {
        on_each_target(|s| {
            let t = if appended {
                replica(s, Table::plain())
            } else {
                in_place(s)
            };
            write(s, &t, "2025.csv", &[(1, "a")]);
            s.sync();
            write(s, &t, "2026.csv", &[(2, "b"), (3, "c"), (4, "d"), (5, "e")]);
            let mut records = Vec::new();
            while records.len() < 30 {
                let report = s
                    .run("sync --json --time-budget 0 --batch-rows 2", 0)
                    .json();
                let Some(read) = report["tables"][0]["records"].as_u64() else {
                    break;
                };
                records.push(read);
                assert_eq!(s.live("t", "name")[0], "a");
            }
            assert!(
                records.len() > 1 && records.iter().sum::<u64>() == if appended { 4 } else { 5 },
                "{records:?}"
            );
            assert_eq!(s.live("t", "name").concat(), "abcde");
        });
    }
}

#[test]
fn operators_commands_work_on_both_kinds() {
    for appended in [true, false] {
        on_each_target(|s| {
            let t = if appended {
                replica(s, Table::plain())
            } else {
                in_place(s)
            };
            write(s, &t, "2026.csv", &[(1, "a"), (2, "b")]);
            s.run("doctor", 0).says(&["table replicas"]);
            s.run("plan", 0).says(&["CREATE TABLE", "the first load"]);
            s.run("sync --strategy watermark", 1)
                .says(&["does not suit"]);
            s.sync();
            for mend in ["verify --repair", "reload t"] {
                s.query("UPDATE {s}t SET name = 'wrong' WHERE name = 'a'");
                assert_eq!(
                    s.run("verify --json", 1).json()["tables"][0]["differing"]["keys"],
                    json!([key(1)])
                );
                s.run(mend, 0);
                assert_eq!(s.live("t", "name"), ["a", "b"]);
            }
            append(s, &lines(&[t.upsert(3, 1, &["c"])]));
            let status = &s.run("status --json", 0).json()["tables"][0];
            assert_eq!(
                (&status["state"], &status["rows"]),
                (&json!("behind"), &json!(2))
            );
            if appended {
                s.run("verify", 0);
            } else {
                s.run("verify", 1).says(&["Sync, then verify again"]);
            }
        });
    }
}

#[test]
fn truncate_and_load_of_folders_keeps_active_rows_only() {
    on_each_target(|s| {
        let t = Table::plain();
        s.lake.add(
            1,
            &t,
            &[
                t.upsert(1, 1, &["a"]),
                t.upsert(2, 1, &["b"]),
                t.upsert(3, 1, &["c"]),
                t.delete(3, 2),
            ],
        );
        s.sync();
        s.set("TIDEMARK_STRATEGY", "truncate-and-load");
        s.sync_with_consent();
        assert_eq!(s.rows("t").len(), 2);
        s.lake.add(2, &t, &[t.delete(1, 2), t.upsert(4, 1, &["d"])]);
        assert_eq!(s.run("sync --json", 0).json()["tables"][0]["records"], 6);
        assert_eq!(
            s.rows("t").into_keys().collect::<Vec<_>>(),
            [key(2), key(4)]
        );
        s.lake.folder(3, &[&t], &[]);
        assert!(has_no_work(s));
        s.run("verify", 0);
    });
}

#[test]
fn purged_file_of_an_append_only_replica_deletes_no_row() {
    on_each_target(|s| {
        let t = replica(s, Table::plain());
        s.lake.name_files(
            "model.json",
            &["t/Snapshot/2025_1767358809.csv", "t/2026.csv"],
        );
        write(s, &t, "2025.csv", &[(1, "a")]);
        write(s, &t, "2026.csv", &[(2, "b")]);
        s.sync();
        s.run("reload t", 0);
        s.lake.remove("t/2025.csv");
        s.run("sync", 1)
            .says(&["2025.csv, which is not there", "reload t --force"]);
        s.run("reload t", 1);
        s.run("reload t --force", 0);
        append(s, &lines(&[t.upsert(3, 1, &["c"])]));
        s.sync();
        assert_eq!(s.live("t", "name").concat(), "abc");
    });
}

#[test]
fn file_that_was_cut_off_in_its_last_row_is_refused() {
    let s = Scene::sqlite();
    let t = replica(&s, in_place(&s).with("qty:int64").with("note:string"));
    let whole = [1, 2]
        .map(|n| t.upsert(n, 1, &["a", "12345", "note"]))
        .join("\r\n");
    s.lake.write("t/2026.csv", &whole);
    s.sync();
    s.lake
        .write("t/2026.csv", whole.strip_suffix("345,\"note\"").unwrap());
    s.run("sync", 1).says(&["row 2", "cut off"]);
    assert_eq!(s.live("t", "qty"), ["12345", "12345"]);
}
